//! What earlier releases stored opens whole. `tests/samples/stored-by-VERSION` is a `$VETTO_HOME` as
//! that release left it, less the private key, and is never made again. `make-stored-home` beside
//! them makes the next one.

mod held;

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::tmux::Tmux;
use crate::support::{Ran, VETTO, World};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");
/// The project's own folder in each sample.
const STORE: &str = "~/.vetto/projects/project-021cad9ad85803a3";
/// A project's files are keyed by its path, so a namespace puts the home where it was.
const AT_THE_OLD_PATH: &str = r#"mkdir -p "$1/demo/home" && touch "$1/demo/vetto" &&
    mount --bind "$HOME" "$1/demo/home" && mount --bind "$0" "$1/demo/vetto" &&
    mount --rbind "$1" /var/tmp && export HOME=/var/tmp/demo/home && cd ~/project &&
    shift && exec /var/tmp/demo/vetto "$@""#;

/// A release, and the ids of the sessions in its sample.
struct Release {
    version: &'static str,
    /// A `run` with denials of each kind and a signed report.
    signed: &'static str,
    /// A `tui` with a grant.
    recorded: &'static str,
    others: &'static [&'static str],
}

const V0_0_1: Release = Release {
    version: "0.0.1",
    signed: "20270102T102945-69d5ad14",
    recorded: "20270102T102945-c8ee8282",
    others: &["20270102T102945-a28b9fb3"],
};
const V0_0_2: Release = Release {
    version: "0.0.2",
    signed: "20270102T142209-8dffdccf",
    recorded: "20270102T142209-b6661b3a",
    others: &["20270102T142209-a8d891f6", "20270102T142209-aef2a90e"],
};
const RELEASES: [Release; 2] = [V0_0_1, V0_0_2];

impl Release {
    /// The host as the sample's sessions knew it, with the sample as its `$VETTO_HOME`.
    fn restore(&self) -> World {
        let world = World::new();
        world.write("vetto.toml", "allow-read = [\"~/shared\"]\n");
        world.git_init();
        world.write("~/shared/data", "shared\n");
        world.write("~/notes/todo", "note\n");
        world.write("~/.claude/settings.json", "{\"model\":\"host\"}\n");
        let sample = format!("{SAMPLES}/stored-by-{}", self.version);
        world.outside(&format!("cp -r '{sample}' ~/.vetto && chmod -R u+w,go= ~/.vetto")).ok();
        world
    }
}

/// The output of `vetto ARGS`, which must succeed, with the home at the sample's path.
#[track_caller]
fn in_place(world: &World, args: &[&str]) -> String {
    let mut command = world.command("unshare");
    command.args(["-rm", "sh", "-c", AT_THE_OLD_PATH, VETTO]).arg(world.root().join("var"));
    Ran::of(command.args(args).env("VETTO_MASTER_KEY", "07".repeat(32))).ok()
}

#[track_caller]
fn run_in_place(world: &World, options: &[&str], script: &str) -> String {
    in_place(world, &[&["run"], options, &["--", "sh", "-c", script]].concat())
}

/// Later versions may add fields, but keep each one that `old` has.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, at: &str) {
    match old {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, old)| assert_keeps(&new[key], old, key));
        }
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{at}");
            (0..items.len()).for_each(|n| assert_keeps(&new[n], &items[n], at));
        }
        _ => assert_eq!(new, old, "{at}"),
    }
}

#[test]
fn sessions_verify_and_give_the_same_events_and_reports() {
    for release in RELEASES {
        let world = release.restore();
        let list = world.vetto(&["audit"]).ok();
        for &id in [release.signed, release.recorded].iter().chain(release.others) {
            let stored = |name| world.read(&format!("~/.vetto/sessions/{id}/{name}"));
            assert!(
                list.lines().any(|line| line.starts_with(id) && line.contains("exit")),
                "{list}"
            );
            assert!(world.vetto(&["audit", "--verify-chain", id]).ok().contains("history.jsonl"));
            assert_opens(&world, id);
            let new = serde_json::from_str(&world.vetto(&["audit", id, "--json"]).ok()).unwrap();
            let mut old: Value = serde_json::from_str(&stored("report.json")).unwrap();
            for reworded in ["version", "redaction", "recommendations"] {
                old.as_object_mut().unwrap().remove(reworded);
            }
            assert_keeps(&new, &old, id);
            let report = format!("../.vetto/sessions/{id}/report.json");
            world.vetto(&["report", "--compare", &report, id]).ok();
        }
        fs::remove_file(world.path("~/.vetto/history.jsonl")).unwrap();
        assert!(
            world.vetto(&["audit", "--verify-chain", release.recorded]).ok().contains("head.json")
        );
    }
}

#[track_caller]
fn assert_opens(world: &World, id: &str) {
    let stored = world.read(&format!("~/.vetto/sessions/{id}/events.jsonl"));
    assert_eq!(world.vetto(&["events", id, "--json"]).ok(), stored);
    for view in crate::forensics::every_view(world, id) {
        assert!(!view.contains("is malformed"), "{view}");
    }
}

#[test]
fn a_killed_session_reads_as_intact_and_unfinished() {
    let (world, id) = (V0_0_2.restore(), "20270102T142209-ed303470");
    let list = world.vetto(&["audit"]).ok();
    assert!(list.lines().any(|line| line.starts_with(id) && line.contains("unfinished")), "{list}");
    let checked = world.vetto(&["audit", "--verify-chain", id]);
    assert!(checked.code == 3 && checked.stdout.contains("events intact"), "{checked:?}");
    assert_opens(&world, id);
}

#[test]
fn a_recording_replays() {
    for release in RELEASES {
        let world = release.restore();
        let tmux =
            Tmux::start(&world, 120, 40, &format!("$VETTO replay {} --paused", release.recorded));
        tmux.wait("chain: ok");
        tmux.keys(&["G"]);
        tmux.wait("on the screen");
        tmux.wait("~/.ssh/id_rsa");
    }
}

#[test]
fn the_key_signs_the_same_and_its_signature_holds() {
    let der = [hex::decode("302e020100300506032b657004220420").unwrap(), vec![7; 32]].concat();
    let pem = format!(
        "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n",
        "PRIVATE KEY",
        BASE64_STANDARD.encode(der)
    );
    for release in RELEASES {
        let world = release.restore();
        world.write("~/.vetto/signing.key", &pem);
        world.vetto(&["report", release.signed, "-o", "new.json", "--sign-reports"]).ok();
        let key = format!("{SAMPLES}/stored-by-{}/signing.pub", release.version);
        for report in ["new.json", &format!("../.vetto/sessions/{}/report.json", release.signed)] {
            world.vetto(&["report", "--verify-signature", report, "--key", &key]).ok();
        }
    }
}

#[test]
fn secrets_grants_trust_private_state_and_held_changes_are_in_force() {
    for release in RELEASES {
        let world = release.restore();
        assert_eq!(in_place(&world, &["secret", "list"]), "DEMO_KEY@api.example.test  …wxyz\n");
        let kept = run_in_place(&world, &[], "cat ~/shared/data ~/notes/todo ~/.toolrc");
        assert_eq!(kept, "shared\nnote\nkept\n");
        let own = "cat ~/.claude/settings.json ~/.claude/CLAUDE.md";
        let own = run_in_place(&world, &["--agent", "claude"], own);
        assert!(own.contains("inside") && own.ends_with("remembered\n"), "{own}");

        in_place(&world, &["review", "apply", "6bdca1b4cf06", "ac45f7ae4785", "71d6fc6d58f9"]);
        assert_eq!(world.read(".git/hooks/pre-commit"), "echo held\n");
        assert_eq!(world.read("~/.claude/settings.json"), "{\"model\":\"inside\"}\n");
        assert_eq!(world.read("~/.claude/CLAUDE.md"), "remembered\n");
    }
}

#[test]
fn an_agents_login_and_transcript_are_there_for_that_agent_alone() {
    let world = V0_0_2.restore();
    let transcript = ".claude/projects/-var-tmp-demo-home-project/a.jsonl";
    let script = format!("cat ~/.claude/.credentials.json ~/{transcript} || true");
    assert_eq!(
        run_in_place(&world, &["--agent", "claude"], &script),
        "{\"claudeAiOauth\":{\"accessToken\":\"made-up-login\"}}\nsaid\n"
    );
    assert_eq!(run_in_place(&world, &[], &script), "");
}

#[test]
fn a_file_that_was_covered_stays_covered_when_it_is_tracked() {
    let shown = |forget: bool| {
        let world = V0_0_2.restore();
        world.write(".env", "DB_PASSWORD=plum7orchard4lantern9\n");
        world.outside("touch -d @0 .env && git add .env && git commit -qm env && touch .env").ok();
        if forget {
            fs::remove_file(world.path(&format!("{STORE}/covered.json"))).unwrap();
        }
        run_in_place(&world, &["--observe", "off", "--deny", ".env"], "cat .env || true")
            .contains("plum7")
    };
    // Without watching, a denied file is hidden only if it counts as untracked.
    assert_eq!([false, true].map(shown), [false, true]);
}
