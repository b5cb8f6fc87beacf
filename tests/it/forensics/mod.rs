//! The commands that read a record.

mod foreign;
mod formats;
mod steps;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::record::waiting;
use crate::support::{VETTO, World};

/// What every reading command prints for `session`, in every format.
pub fn every_view(world: &World, session: &str) -> Vec<String> {
    let commands = [
        "events",
        "events --json",
        "replay",
        "audit",
        "audit --json",
        "audit --recap",
        "reconstruct --tree",
        "reconstruct --tree --json",
        "reconstruct --policy",
        "reconstruct --policy --json",
        "why-denied /",
        "why-denied / --json",
        "report --format json",
        "report --format md",
        "report --format html",
        "report --format sarif",
    ];
    let view = |command: &str| {
        let ran = world.vetto(&command.split(' ').chain([session]).collect::<Vec<_>>());
        assert_eq!(ran.code, 0, "{command}: {ran:#?}");
        if command.ends_with("json") {
            let values = serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>();
            assert!(values.map(Result::unwrap).count() > 0);
        }
        ran.stdout + &ran.stderr
    };
    commands.map(view).into()
}

#[track_caller]
fn json(world: &World, args: &[&str]) -> Value {
    serde_json::from_str(&world.vetto(args).ok()).unwrap()
}

fn latest_id(world: &World) -> String {
    world.latest().file_name().unwrap().to_str().unwrap().into()
}

/// A session that reaches for a secret, a file outside, a namespace and a host, and leaves a process behind.
fn incident(world: &World) -> String {
    world.write("~/.ssh/id_rsa", "key");
    world.write("~/docs/notes", "notes");
    let script = "cat ~/.ssh/id_rsa; (cat ~/docs/notes; true); unshare -U true; curl -s http://example.test/
        echo x > made; mkfifo up; sh -c 'echo > up; exec sleep 100' >/dev/null 2>&1 & read line < up";
    world.inside(&[], script).ok();
    latest_id(world)
}

#[test]
fn audit_shows_each_section_of_a_session() {
    let world = World::new();
    incident(&world);
    let report = json(&world, &["audit", "--latest", "--json"]);
    let kinds: Vec<_> = report["suspicious"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| found["kind"].clone())
        .collect();
    assert_eq!(kinds, ["secret_access", "isolation_call"]);
    assert_eq!(report["verification"]["rating"], "partial");
    assert_eq!(
        report,
        serde_json::from_slice::<Value>(&fs::read(world.latest().join("report.json")).unwrap())
            .unwrap()
    );
    let text = world.vetto(&["audit", "--latest"]).ok();
    for part in [
        "~/.ssh/id_rsa",
        "./made",
        "example.test:80",
        "unshare",
        "--allow-read ~/docs/notes",
        "ENFORCED",
        "OBSERVED",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(!text.contains("--uncover"));
    let (summary, rest) = text.split_once("\nSteps\n").unwrap();
    assert!(!summary.contains("Rating") && rest.contains("Rating: Partial"), "{text}");
}

#[test]
fn only_probes_rate_a_session_strong() {
    let world = World::new();
    world.inside(&["--verify"], "true").ok();
    let verification = &json(&world, &["report", "--format", "json"])["verification"];
    assert_eq!(
        verification["probes"]["items"].as_array().unwrap().len(),
        world.events_of("verification_result").len()
    );
    assert_eq!(verification["rating"], "strong", "{verification:#}");
}

#[test]
fn the_list_is_narrowed_and_summed_up() {
    let world = World::new();
    let id = incident(&world);
    world.vetto(&["run", "--", "true"]).ok();
    let count = |options: &[&str]| {
        json(&world, &[&["audit", "--json"], options].concat()).as_array().unwrap().len()
    };
    let counts = [
        &[][..],
        &["--limit", "1"],
        &["--agent", "TRUE"],
        &["--since", "1h"],
        &["--since", "2999-01-01"],
    ]
    .map(count);
    assert_eq!(counts, [2, 1, 1, 2, 0]);
    for query in ["~/.ssh/id_rsa", "example.test", "mkfifo", "made"] {
        let found = json(&world, &["audit", "--json", "--query", query]);
        assert_eq!(
            (found.as_array().unwrap().len(), &found[0]["session_id"]),
            (1, &id.as_str().into()),
            "{query}"
        );
    }
    let digest = json(&world, &["audit", "--digest", "--json"]);
    assert_eq!(
        (&digest["sessions"], &digest["secrets"]["items"][0]["times"]),
        (&2.into(), &1.into())
    );

    assert!(world.vetto(&["audit", &id[..id.len() - 2]]).ok().contains(&id));
    for name in [&id[id.len() - 8..], &id.to_uppercase(), &format!("~/.vetto/sessions/{id}/")] {
        assert!(world.vetto(&["audit", name]).ok().contains(&id), "{name}");
    }
    assert!(world.vetto(&["audit", &id[..2]]).stderr.contains("give more of it"));
    assert!(world.vetto(&["audit", "nonsense"]).stderr.contains("no session, folder or file"));
}

#[test]
fn each_filter_selects_its_events() {
    let world = World::new();
    incident(&world);
    let kinds = |filter| {
        let lines = world.vetto(&["events", "--json", "--filter", filter]).ok();
        let kind = |line| {
            serde_json::from_str::<Value>(line).unwrap()["type"].as_str().unwrap().to_owned()
        };
        Vec::from_iter(lines.lines().map(kind).collect::<std::collections::BTreeSet<_>>()).join(" ")
    };
    assert_eq!(kinds("deny"), "fs_denial net_denial secret_denial syscall_denial");
    assert_eq!(kinds("secret"), "secret_denial");
    assert_eq!(kinds("files"), "file_observed fs_denial secret_denial step_changed");
    assert_eq!(kinds("net"), "net_denial");
    assert_eq!(kinds("exec"), "child_exited child_started exec_observed step_started");
    assert_eq!(kinds("cleanup"), "cleanup_report session_ended");
    assert_eq!(kinds("degraded"), "");
    world.inside(&["--observe", "off", "--verify"], "true");
    assert_eq!(kinds("degraded"), "capability_downgrade");
    assert!(kinds("notice").contains("verification_result"));
}

#[test]
fn follow_prints_events_as_they_happen_and_ends_with_the_session() {
    let world = World::new();
    let mut session = waiting(&world, &[], "touch /etc/later");
    let mut follow = world.command(VETTO);
    let mut follow = follow
        .args(["events", "--follow", "--filter", "deny"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("DENIED   /etc/x"));
    session.wait().unwrap();
    assert!(lines.next().unwrap().contains("/etc/later"));
    assert!(follow.wait().unwrap().success());
}

#[test]
fn why_denied_gives_the_rule_its_source_and_a_fix_that_works() {
    let world = World::new();
    incident(&world);
    let why = |target| world.vetto(&["why-denied", target]).ok();
    assert!(why("id_rsa").contains("deny ~/.ssh (built in)"));
    assert!(why("https://Example.test/path").contains("--allow-host example.test"));
    let answer = why("../docs");
    let fix = answer.lines().find_map(|line| line.strip_prefix("  to allow  ")).unwrap();
    assert_eq!(world.inside(&fix.split(' ').collect::<Vec<_>>(), "cat ~/docs/notes").ok(), "notes");

    // The policy of that session answers, not today's.
    world.write("plans", "");
    world.inside(&["--deny", "plans"], "true").ok();
    let answer = why("plans");
    assert!(answer.contains("No denial of plans") && answer.contains("layer: flag"), "{answer}");
}

#[test]
fn reconstruct_links_each_process_and_shows_the_policy() {
    let world = World::new();
    world.inside(&["--allow-host", "example.test"], "sh -c '/bin/echo; true'; true").ok();
    let tree = json(&world, &["reconstruct", "--tree", "--json"]);
    let shape =
        |process: &Value| format!("{} {} {}", process["depth"], process["comm"], process["orphan"]);
    let shapes: Vec<_> = tree["processes"].as_array().unwrap().iter().map(shape).collect();
    assert_eq!(shapes, [r#"0 "sh" false"#, r#"1 "sh" false"#, r#"2 "echo" false"#]);
    let policy = world.vetto(&["reconstruct", "--policy"]).ok();
    assert!(policy.contains("recomputes from the snapshot"));
    assert!(
        policy.lines().any(|line| line.split_whitespace().eq([
            "hosts",
            "flag",
            "in",
            "force",
            "example.test"
        ])),
        "{policy}"
    );
}

#[test]
fn compare_fails_only_for_what_is_new_even_from_another_checkout() {
    let (world, other) = (World::new(), World::new());
    let run = |world: &World, options: &[&str], script| {
        world.write("~/notes", "");
        world.inside(options, script);
        latest_id(world)
    };
    run(&other, &["--report", "base.json"], "cat ~/notes; touch /etc/x");
    world.write("base.json", other.read("base.json"));
    let compare = |id: String| world.vetto(&["report", "--compare", "base.json", &id]);
    assert!(compare(run(&world, &[], "cat ~/notes")).ok().contains("Gone"));
    for (options, script, new) in
        [(&[][..], "touch /etc/y", "create /etc/y"), (&["--observe", "off"], "true", "downgrade")]
    {
        let ran = compare(run(&world, options, script));
        assert!(ran.code == 1 && ran.stdout.contains(new), "{ran:#?}");
    }
}

#[test]
fn prune_keeps_heads_running_sessions_and_what_is_not_ours() {
    let world = World::new();
    let age = |folder: &std::path::Path| {
        let log = fs::File::options().append(true).open(folder.join("events.jsonl")).unwrap();
        log.set_modified(SystemTime::now() - Duration::from_hours(240)).unwrap();
        folder.to_owned()
    };
    let mut child = waiting(&world, &["--jsonl", "killed.jsonl"], "true");
    child.kill().unwrap();
    child.wait().unwrap();
    let killed = age(&world.latest());
    world.inside(&["--jsonl", "ended.jsonl"], "true").ok();
    let ended = age(&world.latest());
    fs::write(ended.join("notes.txt"), "mine").unwrap();
    world.inside(&[], "true").ok();
    let recent = world.latest();
    let mut child = waiting(&world, &[], "true");
    let running = age(&world.latest());
    let foreign = world.write("~/.vetto/sessions/0-backup/events.jsonl", "mine");
    let logs =
        || [&killed, &ended, &recent, &running].map(|folder| folder.join("events.jsonl").exists());

    assert_eq!(
        [&["prune"][..], &["prune", "--older-than", "30"]].map(|args| world.vetto(args).code),
        [2, 2]
    );
    assert!(
        world
            .vetto(&["prune", "--older-than", "7d", "--dry-run"])
            .ok()
            .contains("would delete 2 sessions")
    );
    assert_eq!(logs(), [true; 4]);
    world.vetto(&["prune", "--older-than", "7d"]).ok();
    assert_eq!(logs(), [false, false, true, true]);
    world.vetto(&["prune", "--max-size", "1k"]).ok();
    assert_eq!(logs(), [false, false, false, true]);
    assert!(foreign.exists() && ended.join("notes.txt").exists() && !killed.exists());
    child.wait().unwrap();

    assert_eq!(world.vetto(&["audit", "--verify-chain", "ended.jsonl"]).code, 0);
    world.write(
        "killed.jsonl",
        world.read("killed.jsonl").split_inclusive('\n').take(4).collect::<String>(),
    );
    assert_eq!(world.vetto(&["audit", "--verify-chain", "killed.jsonl"]).code, 1);
}

#[test]
fn the_digest_names_a_log_that_was_cut_or_edited_in_a_line_that_it_does_not_count() {
    let world = World::new();
    let changes: [fn(String) -> String; 3] = [
        |log| log,
        |log| log.replace("/made", "/mode"),
        |log| log.split_inclusive('\n').take(6).collect(),
    ];
    let ids = changes.map(|change| {
        world.inside(&[], "echo > made").ok();
        let log = world.latest().join("events.jsonl");
        fs::write(&log, change(fs::read_to_string(&log).unwrap())).unwrap();
        fs::remove_file(world.latest().join("head.json")).unwrap();
        latest_id(&world)
    });
    let digest = json(&world, &["audit", "--digest", "--json"]);
    assert_eq!(digest["broken"], serde_json::json!([ids[2], ids[1]]));
}
