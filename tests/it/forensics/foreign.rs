//! Logs that this version did not write: older, newer, damaged, or from another system.

use serde_json::{Value, json};

use super::{every_view, json};
use crate::support::{World, token};

const SAMPLES: [&str; 4] = [
    include_str!("legacy/clean.jsonl"),
    include_str!("legacy/denials.jsonl"),
    include_str!("legacy/network.jsonl"),
    include_str!("legacy/two-sessions-one-file.jsonl"),
];

fn report(world: &World, log: &str) -> Value {
    world.write("log.jsonl", log);
    json(world, &["report", "log.jsonl", "--format", "json"])
}

#[test]
fn older_logs_open_in_every_command_and_claim_nothing() {
    let world = World::new();
    for sample in SAMPLES {
        let report = report(&world, sample);
        assert_eq!(
            report["badges"],
            json!(["observation: off", "chain: none", "gaps: 0", "tier: full"])
        );
        assert!(
            report["denials"]["files"].is_null() && report["protections"]["enforced"] == json!([])
        );
        assert_eq!(report["verification"]["rating"], "partial");
        let views = every_view(&world, "log.jsonl");
        assert!(views[0].contains("chain: none"));
        let ran = world.vetto(&["audit", "--verify-chain", "log.jsonl"]);
        assert!(ran.code == 3 && ran.stdout.starts_with("chain: none"), "{ran:?}");
        let tree = json(&world, &["reconstruct", "--tree", "--json", "log.jsonl"]);
        assert!(
            tree["processes"].as_array().unwrap().iter().all(|process| process["orphan"] == true)
        );

        world.write(
            "log.jsonl",
            format!("\u{feff}\r\n{}", sample.trim_end().replace('\n', "\r\n \r\n")),
        );
        assert_eq!(every_view(&world, "log.jsonl")[..6], views[..6]);
    }
    assert_eq!(report(&world, SAMPLES[2])["denials"]["network"], 3);
    assert_eq!(report(&world, SAMPLES[3])["session"]["sessions_in_log"], 2);
}

#[test]
fn older_logs_are_redacted_and_their_losses_counted() {
    let (world, token, password) = (World::new(), token(), "Xk29vLq7TzR4mWb8");
    let more = [
        json!({"event": "exec_observed", "ts": "2026-01-01T00:00:00Z", "pid": 9, "argv": ["tool", token, "--password", password]}),
        json!({"event": "blocked_attempt", "ts": "2026-01-01T00:00:01Z", "pid": 9, "comm": "tool", "path": format!("/x/{token}"), "source": "audit"}),
        json!({"event": "blocked_attempt", "ts": "2026-01-01T00:00:01Z", "pid": 9, "comm": "tool", "path": "syscall:101", "source": "seccomp"}),
        json!({"event": "novel", "ts": "2026-01-01T00:00:02Z", "api_key": password, "kept": "yes"}),
        json!({"_vetto": "sink-lagged", "missed": 42}),
    ];
    let log = more
        .iter()
        .fold(format!("{}broken {token}\n", SAMPLES[0]), |log, line| format!("{log}{line}\n"));
    let report = report(&world, &log);
    assert_eq!(
        (&report["losses"]["events_lost"], &report["losses"]["malformed_lines"]),
        (&42.into(), &1.into())
    );
    assert_eq!(report["denied"]["items"].as_array().unwrap().len(), 2);
    let views = every_view(&world, "log.jsonl");
    assert!(views[1].contains(r#""kept":"yes""#));
    for view in views {
        assert!(!view.contains(&token[4..]) && !view.contains(password), "{view}");
    }
}

#[test]
fn the_older_report_opens_like_a_log_and_claims_nothing() {
    let (world, sample) = (World::new(), include_str!("legacy/report.json"));
    let read = |name| json(&world, &["report", name, "--format", "json"]);
    world.write("old.json", sample);
    let report = read("old.json");
    assert_eq!(
        report["badges"],
        json!(["observation: off", "chain: none", "gaps: 0", "tier: full"])
    );
    assert!(report["denials"]["files"].is_null() && report["protections"]["enforced"] == json!([]));
    assert_eq!(report["denials"]["network"], 1);
    assert_eq!(report["session"]["ended"]["exit_code"], 125);
    let views = every_view(&world, "old.json");
    assert!(views[0].contains("chain: none") && views[0].contains("localhost:9"), "{}", views[0]);
    world.write("old.json", format!("\u{feff}{}\r\n", sample.replace('\n', "\r\n")));
    assert_eq!(read("old.json"), report);
    world.vetto(&["report", "--compare", "old.json", "old.json"]).ok();

    let mut other: Value = serde_json::from_str(sample).unwrap();
    other["blocked_attempts"] = json!([{"what": "/etc/shadow", "with": token()}]);
    world.write("other.json", other.to_string());
    let compared = world.vetto(&["report", "--compare", "old.json", "other.json"]);
    assert!(compared.code == 1 && compared.stdout.contains("/etc/shadow"), "{compared:?}");
    assert_eq!(read("other.json")["denials"]["other"], 1);
    assert!(!every_view(&world, "other.json").concat().contains(&token()[4..]));
}

#[test]
fn the_older_history_lists_and_opens_its_sessions() {
    let world = World::new();
    world.write(
        "~/.vetto/history.jsonl",
        include_str!("legacy/history.jsonl").replace("app.py", &token()),
    );
    world.write("~/.vetto/logs/session-72.jsonl", SAMPLES[0]);
    let list = world.vetto(&["audit"]).ok();
    assert!(
        list.lines().skip(1).all(|line| line.contains("no signal") && line.contains("chain: none"))
    );
    assert_eq!(list.lines().count(), 4);
    assert!(!world.vetto(&["audit", "--json"]).ok().contains(&token()));
    assert_eq!(world.vetto(&["events", "session-72"]).ok(), world.vetto(&["events"]).ok());
}

#[test]
fn other_systems_rate_no_higher_than_they_prove() {
    let world = World::new();
    for (tier, rating) in [
        ("macos-seatbelt", "partial"),
        ("windows-appcontainer", "unsupported"),
        ("seccomp", "unsupported"),
    ] {
        let log = SAMPLES[0].replace(r#""tier":"full""#, &format!(r#""tier":"{tier}""#));
        assert_eq!(report(&world, &log)["verification"]["rating"], rating, "{tier}");
    }
}

#[test]
fn what_a_later_version_adds_is_kept_and_a_broken_line_spoils_no_other() {
    let world = World::new();
    world.inside(&[], "touch /etc/a /etc/b /etc/c; true").ok();
    let mut events = world.events();
    let denials: Vec<_> =
        (0..events.len()).filter(|&row| events[row]["type"] == "fs_denial").collect();
    events[denials[0]]["meta"]["access"] = "teleport".into();
    events[denials[0]]["novel"] = json!({"deep": [1]});
    events[denials[1]]["type"] = "gpu_denial".into();
    events[denials[2]]["severity"] = "info".into();
    let log: String = events.iter().map(|event| format!("{event}\n")).collect();
    let report = report(&world, &log);
    assert_eq!(
        [
            &report["denials"]["files"],
            &report["denials"]["other"],
            &report["losses"]["malformed_lines"]
        ],
        [1; 3]
    );
    assert_eq!(report["verification"]["rating"], "unsupported");

    let shown = world.vetto(&["events", "log.jsonl", "--filter", "deny", "--json"]).ok();
    let shown: Vec<Value> = shown.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!([&shown[0], &shown[1]], [&events[denials[0]], &events[denials[1]]]);
    assert_eq!(shown[2]["line"], denials[2] + 1);
}

#[test]
fn a_file_that_is_no_log_is_named_as_such() {
    let world = World::new();
    world.write("notes.txt", "hello\n");
    world.outside("mkfifo pipe").ok();
    for (name, cause) in
        [("notes.txt", "is not a vetto log"), ("pipe", "not a regular file"), (".", "events.jsonl")]
    {
        let ran = world.vetto(&["events", name]);
        assert!(ran.code == 125 && ran.stderr.contains(cause), "{ran:?}");
    }
    assert!(world.vetto(&["events"]).stderr.contains("no session is recorded"));
}

#[test]
fn a_damaged_history_or_baseline_is_named_as_such() {
    let world = World::new();
    world.inside(&["--report", "base.json"], "true").ok();
    assert_eq!(world.vetto(&["audit"]).stderr, "");
    let history = world.read("~/.vetto/history.jsonl");
    world.write("~/.vetto/history.jsonl", format!("{{\"v\":1,\n{history}"));
    let ran = world.vetto(&["audit"]);
    assert!(ran.stdout.contains("exit 0") && ran.stderr.contains("1 damaged line"), "{ran:?}");

    let report = world.read("base.json");
    for (text, cause) in
        [(&report[..200], "JSON report: EOF"), ("{}", "`schema`"), ("", "is empty")]
    {
        world.write("other.json", text);
        let ran = world.vetto(&["report", "--compare", "other.json", "base.json"]);
        assert!(ran.code == 125 && ran.stderr.contains(cause), "{ran:?}");
    }
}
