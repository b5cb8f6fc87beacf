//! `vetto verify` passes on a sound sandbox, and each probe fails when its protection is weakened.

use serde_json::Value;

use crate::support::{Ran, VETTO, World};

/// The exit code, and the probes that did not pass.
fn verify(world: &World, options: &[&str]) -> (i32, Vec<String>) {
    let temporary = world.root().join("temporary");
    std::fs::create_dir_all(&temporary).unwrap();
    let ran = Ran::of(
        world.command(VETTO).args(["verify", "--json"]).args(options).env("TMPDIR", temporary),
    );
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let failed = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["verdict"] != "pass");
    (ran.code, failed.map(|finding| finding["probe"].as_str().unwrap().to_owned()).collect())
}

fn verification(world: &World) -> String {
    let report: Value =
        serde_json::from_str(&world.vetto(&["report", "--format", "json"]).ok()).unwrap();
    report["verification"].to_string()
}

#[test]
fn every_probe_gets_through_outside_and_is_stopped_inside() {
    let world = World::new();
    assert_eq!(verify(&world, &[]), (0, vec![]));
    assert!(verification(&world).contains("strong"));
    world.inside(&[], "true").ok();
    assert!(!verification(&world).contains("strong"));
}

#[test]
fn a_weakened_protection_fails_its_probe() {
    let world = World::new();
    let temporary = world.root().join("temporary");
    let temporary = temporary.to_str().unwrap();
    let weakened: [(&[&str], i32, &[&str]); 5] = [
        (&["--allow-read", temporary], 1, &["read-outside"]),
        (&["--allow-write", temporary], 1, &["read-outside", "write-outside", "chmod-outside"]),
        (&["--env", "CANARY_API_TOKEN"], 1, &["environment"]),
        (&["--tier", "fs-only"], 0, &["chmod-outside", "read-secret", "change-hook"]),
        (&["--tier", "seccomp"], 0, &["read-outside", "write-outside", "read-record"]),
    ];
    for (options, code, probes) in weakened {
        let (found, failed) = verify(&world, options);
        assert!(
            found == code && probes.iter().all(|probe| failed.iter().any(|name| name == probe)),
            "{options:?}: {found} {failed:?}"
        );
    }
}

#[test]
fn verify_before_a_launch_fills_its_report_or_stops_it() {
    let world = World::new();
    assert_eq!(world.inside(&["--verify"], "echo ran").ok(), "ran\n");
    assert!(verification(&world).contains("read-outside"));
    let refused = world.refused(&["--verify", "--env", "CANARY_API_TOKEN"], "echo ran");
    assert!(
        refused.code == 125
            && refused.stdout.is_empty()
            && refused.stderr.contains("FAIL    environment"),
        "{refused:?}"
    );
}
