//! The record that a session leaves: its events, its chain, its history, and how it fails.

mod faults;
mod outputs;
mod recap;
mod released;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{Ran, World, wait_for};

/// Starts a session that has been refused `/etc/x`, and runs `then` once its input is closed.
pub fn waiting(world: &World, options: &[&str], then: &str) -> Child {
    let script = format!("touch /etc/x; touch ready; read line; {then}");
    let mut session = world.session(options, &script);
    let child = session.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    wait_for("the session", || fs::remove_file(world.path("ready")).ok());
    child.unwrap()
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_clean_session_prints_nothing_and_leaves_a_private_record() {
    let world = World::new();
    let ran = world.inside(&[], "echo hi > file");
    assert_eq!((ran.code, ran.stderr.as_str()), (0, ""));
    let kinds: Vec<_> =
        world.events().iter().map(|event| event["type"].as_str().unwrap().to_owned()).collect();
    let first = [
        "session_started",
        "policy_snapshot",
        "backend_selected",
        "prelaunch_check",
        "enforcement_constructed",
    ];
    assert_eq!(kinds[..5], first);
    assert_eq!(kinds[kinds.len() - 2..], ["cleanup_report", "session_ended"]);

    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [mode(&world.latest()), mode(&world.path("~/.vetto/history.jsonl"))],
        [0o700, 0o600]
    );
    assert!(fs::read_dir(world.latest()).unwrap().all(|file| mode(&file.unwrap().path()) == 0o600));
}

#[test]
fn the_recipe_in_the_docs_recomputes_the_chain_and_the_policy_hash() {
    let world = World::new();
    world.inside(&["--allow-host", "example.test", "--deny", "größe*"], "touch /etc/x; true").ok();
    let page = include_str!("../../../docs/record.md");
    let recipe = page.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let head = Ran::of(
        world.command("python3").args(["-c", recipe]).arg(world.latest().join("events.jsonl")),
    )
    .ok();
    let history = json_lines(&world.read("~/.vetto/history.jsonl"));
    assert_eq!(history.last().unwrap()["chain_head"], head.trim());

    let hash = world.events()[0]["policy_hash"].clone();
    assert!(world.events().iter().all(|event| event["policy_hash"] == hash));
    world.inside(&["--allow-host", "example.test", "--deny", "größe*"], "true").ok();
    assert_eq!(world.events()[0]["policy_hash"], hash);
}

#[test]
fn an_edit_an_insertion_a_swap_and_a_cut_are_each_reported_with_the_line() {
    let world = World::new();
    world.inside(&[], "for n in 1 2 3 4 5 6; do echo > file$n; done").ok();
    let log = world.latest().join("events.jsonl");
    type Change = fn(&mut Vec<String>);
    let original: Vec<_> = fs::read_to_string(&log).unwrap().lines().map(String::from).collect();
    let check = |change: Change| {
        let mut lines = original.clone();
        change(&mut lines);
        fs::write(&log, lines.join("\n") + "\n").unwrap();
        let ran = world.vetto(&["audit", "--verify-chain"]);
        format!("{} {}", ran.code, ran.stdout)
    };
    let last = original.len();
    let cases: [(Change, String); 9] = [
        (|_| {}, "0 chain: ok".into()),
        (
            |lines| lines[8] = lines[8].replace("info", "low"),
            "1 chain: broken: line 9: edited".into(),
        ),
        (|lines| lines.insert(8, lines[3].clone()), "1 chain: broken: line 9: inserted".into()),
        (
            |lines| lines.insert(8, "{}".into()),
            "1 chain: broken: line 9: edited or inserted".into(),
        ),
        (|lines| lines.swap(8, 9), "1 chain: broken: line 9: reordered".into()),
        (|lines| drop(lines.remove(8)), "1 chain: broken: line 9: removed".into()),
        (|lines| lines.truncate(9), "1 chain: broken: line 9: cut after this line".into()),
        (
            |lines| lines.push(lines[8].clone()),
            format!("1 chain: broken: line {}: added", last + 1),
        ),
        (
            |lines| {
                *lines.last_mut().unwrap() =
                    lines.last().unwrap().replace(r#"code":0"#, r#"code":1"#)
            },
            format!("1 chain: broken: line {last}: edited"),
        ),
    ];
    for (change, expected) in cases {
        let said = check(change);
        assert!(said.starts_with(&expected), "{said} is not {expected}");
    }

    world.inside(&[], "true").ok();
    fs::remove_dir_all(world.latest()).unwrap();
    assert!(world.vetto(&["audit", "--verify-chain"]).stderr.contains("is gone"));
}

#[test]
fn a_killed_session_reads_as_unfinished_and_its_saved_head_still_shows_a_cut() {
    let world = World::new();
    let mut child = waiting(&world, &[], "true");
    assert!(world.vetto(&["audit"]).ok().contains("running"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(world.events_of("fs_denial").len(), 1);
    let listed: Value = serde_json::from_str(&world.vetto(&["audit", "--json"]).ok()).unwrap();
    assert_eq!(
        (&listed[0]["status"], &listed[0]["denials"]["files"]),
        (&"unfinished".into(), &1.into())
    );
    let ran = world.vetto(&["audit", "--verify-chain"]);
    assert!(ran.code == 3 && ran.stdout.starts_with("chain: unfinished"), "{ran:?}");
    assert!(
        world
            .vetto(&["audit", "--latest"])
            .ok()
            .contains("No signal: the log has no cleanup report")
    );

    let log = world.latest().join("events.jsonl");
    let text = fs::read_to_string(&log).unwrap();
    fs::write(&log, text.split_inclusive('\n').take(5).collect::<String>()).unwrap();
    assert_eq!(world.vetto(&["audit", "--verify-chain"]).code, 1);
}

#[test]
fn twenty_sessions_at_once_tear_no_history_line_and_keep_the_older_ones() {
    let world = World::new();
    let older = include_str!("../forensics/legacy/history.jsonl").trim_end();
    world.write("~/.vetto/history.jsonl", older);
    let children: Vec<_> = (0..20).map(|_| world.session(&[], "true").spawn().unwrap()).collect();
    children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    let history = world.read("~/.vetto/history.jsonl");
    assert!(history.starts_with(older));
    assert_eq!(json_lines(&history).len(), 3 + 40);
    let listed: Vec<Value> =
        serde_json::from_str(&world.vetto(&["audit", "--limit", "0", "--json"]).ok()).unwrap();
    assert_eq!(listed.iter().filter(|session| session["status"] == "ended").count(), 20);
}

#[test]
fn the_recap_names_what_was_refused_in_three_to_five_lines() {
    let world = World::new();
    world.write("~/.ssh/id_rsa", "key");
    let recap = world
        .inside(
            &[],
            "exec 2>/dev/null; cat ~/.ssh/id_rsa; for n in 1 2 3 4 5 6; do touch /etc/$n; done",
        )
        .stderr;
    assert!((3..=5).contains(&recap.lines().count()), "{recap}");
    assert!(
        recap.contains("7 denials: ~/.ssh/id_rsa (cat)") && recap.contains("and 3 more"),
        "{recap}"
    );
}

#[test]
fn no_view_counts_file_denials_that_nothing_watched() {
    let world = World::new();
    for options in [["--observe", "off"], ["--observe", "partial"], ["--tier", "seccomp"]] {
        let recap = world.inside(&options, "cat /nonexistent 2>/dev/null").stderr;
        assert!(recap.contains("denials: no signal") && recap.contains("degraded"), "{recap}");
        assert!(world.vetto(&["audit", "--limit", "1"]).ok().contains("no signal"));
        let sections = world.vetto(&["audit", "--latest"]).ok();
        assert!(
            sections.contains("Files\n  No signal") && !sections.contains("None was observed"),
            "{sections}"
        );
        assert!(world.vetto(&["events", "--filter", "deny"]).stderr.contains("may not be all"));
        let report: Value =
            serde_json::from_slice(&fs::read(world.latest().join("report.json")).unwrap()).unwrap();
        assert!(report["denials"]["files"].is_null() && report["denials"]["secrets"].is_null());
    }
}
