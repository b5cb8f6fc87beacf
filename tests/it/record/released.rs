//! What version 0.0.1 stored opens whole. `tests/samples/stored-by-0.0.1` is a `$VETTO_HOME` as that
//! release left it, less the private key, and is never made again.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::tmux::Tmux;
use crate::support::{Ran, VETTO, World};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/stored-by-0.0.1");
/// A signed `run` with denials of each kind, a `run` with Claude's preset, and a `tui` with a grant.
const SESSIONS: [&str; 3] =
    ["20270102T102945-69d5ad14", "20270102T102945-a28b9fb3", "20270102T102945-c8ee8282"];
/// A project's files are keyed by its path, so a namespace puts the home where it was.
const AT_THE_OLD_PATH: &str = r#"mkdir -p "$1/demo/home" && touch "$1/demo/vetto" &&
    mount --bind "$HOME" "$1/demo/home" && mount --bind "$0" "$1/demo/vetto" &&
    mount --rbind "$1" /var/tmp && export HOME=/var/tmp/demo/home && cd ~/project &&
    shift && exec /var/tmp/demo/vetto "$@""#;

fn upgraded() -> World {
    let world = World::new();
    world.write("vetto.toml", "allow-read = [\"~/shared\"]\n");
    world.git_init();
    world.write("~/shared/data", "shared\n");
    world.write("~/notes/todo", "note\n");
    world.write("~/.claude/settings.json", "{\"model\":\"host\"}\n");
    world.outside(&format!("cp -r '{STORED}' ~/.vetto && chmod -R u+w,go= ~/.vetto")).ok();
    world
}

fn in_place(world: &World, args: &[&str]) -> Command {
    let mut command = world.command("unshare");
    command.args(["-rm", "sh", "-c", AT_THE_OLD_PATH, VETTO]).arg(world.root().join("var"));
    command.args(args).env("VETTO_MASTER_KEY", "07".repeat(32));
    command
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
fn its_sessions_verify_and_give_the_same_events_and_reports() {
    let world = upgraded();
    let list = world.vetto(&["audit"]).ok();
    for id in SESSIONS {
        let stored = |name| world.read(&format!("~/.vetto/sessions/{id}/{name}"));
        assert!(list.lines().any(|line| line.starts_with(id) && line.contains("exit")), "{list}");
        assert!(world.vetto(&["audit", "--verify-chain", id]).ok().contains("history.jsonl"));
        assert_eq!(world.vetto(&["events", id, "--json"]).ok(), stored("events.jsonl"));
        for view in crate::forensics::every_view(&world, id) {
            assert!(!view.contains("is malformed"), "{view}");
        }
        let new = serde_json::from_str(&world.vetto(&["audit", id, "--json"]).ok()).unwrap();
        let mut old: Value = serde_json::from_str(&stored("report.json")).unwrap();
        for reworded in ["version", "redaction", "recommendations"] {
            old.as_object_mut().unwrap().remove(reworded);
        }
        assert_keeps(&new, &old, id);
        world
            .vetto(&["report", "--compare", &format!("../.vetto/sessions/{id}/report.json"), id])
            .ok();
    }
    fs::remove_file(world.path("~/.vetto/history.jsonl")).unwrap();
    assert!(world.vetto(&["audit", "--verify-chain", SESSIONS[2]]).ok().contains("head.json"));
}

#[test]
fn its_recording_replays() {
    let world = upgraded();
    let tmux = Tmux::start(&world, 120, 40, &format!("$VETTO replay {} --paused", SESSIONS[2]));
    tmux.wait("chain: ok");
    tmux.keys(&["G"]);
    tmux.wait("on the screen");
    tmux.wait("~/.ssh/id_rsa");
}

#[test]
fn its_key_signs_the_same_and_its_signature_holds() {
    let world = upgraded();
    let der = [hex::decode("302e020100300506032b657004220420").unwrap(), vec![7; 32]].concat();
    let pem = format!(
        "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n",
        "PRIVATE KEY",
        BASE64_STANDARD.encode(der)
    );
    world.write("~/.vetto/signing.key", pem);
    world.vetto(&["report", "-o", "new.json", "--sign-reports"]).ok();
    for report in ["new.json", &format!("../.vetto/sessions/{}/report.json", SESSIONS[0])] {
        let key = format!("{STORED}/signing.pub");
        world.vetto(&["report", "--verify-signature", report, "--key", &key]).ok();
    }
}

#[test]
fn its_secrets_grants_trust_private_state_and_held_changes_are_in_force() {
    let world = upgraded();
    let vetto = |args: &[&str]| Ran::of(&mut in_place(&world, args)).ok();
    assert_eq!(vetto(&["secret", "list"]), "DEMO_KEY@api.example.test  …wxyz\n");
    let kept = "cat ~/shared/data ~/notes/todo ~/.toolrc";
    assert_eq!(vetto(&["run", "--", "sh", "-c", kept]), "shared\nnote\nkept\n");
    let own = "cat ~/.claude/settings.json ~/.claude/CLAUDE.md";
    let own = vetto(&["run", "--agent", "claude", "--", "sh", "-c", own]);
    assert!(own.contains("inside") && own.ends_with("remembered\n"), "{own}");

    vetto(&["review", "apply", "6bdca1b4cf06", "ac45f7ae4785", "71d6fc6d58f9"]);
    assert_eq!(world.read(".git/hooks/pre-commit"), "echo held\n");
    assert_eq!(world.read("~/.claude/settings.json"), "{\"model\":\"inside\"}\n");
    assert_eq!(world.read("~/.claude/CLAUDE.md"), "remembered\n");
}
