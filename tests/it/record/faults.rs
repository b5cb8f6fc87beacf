//! An agent never goes on unrecorded.

use std::fs;

use super::waiting;
use crate::support::{Ran, VETTO, World};

/// Ends only if something stops it.
const BUSY: &str = "n=0; while :; do n=$((n+1)); true > /etc/x$n; done 2>/dev/null";

#[test]
fn a_deleted_log_ends_the_session_and_is_restored() {
    let world = World::new();
    let child = waiting(&world, &[], BUSY);
    fs::remove_file(world.latest().join("events.jsonl")).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("events.jsonl was deleted"));
    assert_eq!(world.events_of("backend_error")[0]["meta"]["step"], "record");
    world.vetto(&["audit", "--verify-chain"]).ok();
}

#[test]
fn a_full_disk_ends_the_session_and_leaves_a_log_that_reads() {
    let world = World::new();
    let script = format!(
        "mkdir -p ~/.vetto/sessions && mount -t tmpfs -o size=200k none ~/.vetto/sessions || exit 1
         {VETTO} run -- sh -c '{BUSY}'; echo run=$?
         {VETTO} audit --verify-chain; {VETTO} audit --latest"
    );
    let ran = Ran::of(world.command("unshare").args(["-rm", "sh", "-c", &script]));
    assert!(
        ran.stdout.contains("run=125") && ran.stderr.contains("No space left on device"),
        "{ran:#?}"
    );
    assert!(ran.stderr.contains("record: failed"), "{ran:#?}");
    assert!(ran.stdout.contains("events intact") && !ran.stdout.contains("malformed"), "{ran:#?}");
}

#[test]
fn a_planted_link_or_fifo_is_refused_before_the_command_starts() {
    for plant in ["ln -s ~/victim", "ln ~/victim", "mkfifo"] {
        for (name, options) in [
            ("~/.vetto/history.jsonl", &[][..]),
            ("out", &["--jsonl", "out"]),
            ("out", &["--report", "out"]),
        ] {
            let world = World::new();
            world.write("~/victim", "mine");
            world.outside(&format!("mkdir ~/.vetto; {plant} {name}")).ok();
            let ran = world.refused(options, "touch ran");
            assert!(
                ran.code == 125 && ran.stderr.contains("refusing to write"),
                "{plant} {name}: {ran:#?}"
            );
            assert!(!world.path("ran").exists() && world.read("~/victim") == "mine");
        }
    }
}
