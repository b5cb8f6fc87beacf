//! What the formats promise: their schemas, and that text stays text.

use std::fs;

use serde_json::Value;

use super::{every_view, incident, json};
use crate::support::World;

/// Checks `instances` against docs/schema/`name`, which must be what the types give.
/// `UPDATE_SCHEMAS=1` writes it anew.
fn check(name: &str, schema: schemars::Schema, instances: Vec<Value>, spoil: fn(&mut Value)) {
    let path = format!("{}/docs/schema/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        fs::write(&path, format!("{:#}\n", schema.as_value())).unwrap();
    }
    let stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert!(&stored == schema.as_value(), "{path} is stale: run this test with UPDATE_SCHEMAS=1");
    let mut schemas = boon::Schemas::new();
    let schema = boon::Compiler::new().compile(&path, &mut schemas).unwrap();
    assert!(!instances.is_empty());
    for mut instance in instances {
        schemas.validate(&instance, schema).unwrap_or_else(|error| panic!("{error:#}"));
        spoil(&mut instance);
        assert!(schemas.validate(&instance, schema).is_err());
    }
}

#[test]
fn real_output_fits_the_published_schemas() {
    let world = World::new();
    let id = incident(&world);
    world.write("older.jsonl", include_str!("legacy/network.jsonl"));
    let older = world.vetto(&["events", "older.jsonl", "--json"]).ok();
    let events = world
        .events()
        .into_iter()
        .chain(older.lines().map(|line| serde_json::from_str(line).unwrap()));
    check("audit-event", vetto::event::Event::schema(), events.collect(), |event| {
        match event["type"].as_str() {
            Some(kind) if kind.ends_with("_denial") => event["decision"] = "allow".into(),
            _ => event["seq"] = "seven".into(),
        }
    });
    let reports =
        [&id, "older.jsonl"].map(|session| json(&world, &["report", session, "--format", "json"]));
    check("session-stats", vetto::report::Report::schema(), reports.into(), |report| {
        report.as_object_mut().unwrap().remove("protections");
    });
}

#[test]
fn hostile_names_are_plain_text_in_every_view() {
    let world = World::new();
    let name = "<script>alert(1)<x> [a](b) {0} | \u{1b}]0;x\u{7}\u{1b}[2J\u{9b}\u{7f}\u{202e}\r\n#";
    world.write("name", name);
    let script =
        r#"name=$(cat name); cp /bin/touch "$name"; "./$name" "/etc/$name" "$name" 2>/dev/null"#;
    let recap = world.inside(&["--include-argv"], script).stderr;
    assert_eq!(world.alarms()[0]["meta"]["path"], format!("/etc/{name}"));
    let log = fs::read_to_string(world.latest().join("events.jsonl")).unwrap();
    // What is left of a log that someone else wrote, with nothing escaped that JSON lets stand.
    let raw: String = world.events().iter().map(|event| format!("{event}\n")).collect();
    world.write("raw.jsonl", format!("{raw}{name}\n"));

    let lists = ["--query=script", "--digest"].map(|option| world.vetto(&["audit", option]).ok());
    let views =
        [every_view(&world, world.latest().to_str().unwrap()), every_view(&world, "raw.jsonl")];
    for text in views.concat().into_iter().chain(lists).chain([recap, log]) {
        let stray = text.chars().find(|&c| c != '\n' && (c.is_control() || c == '\u{202e}'));
        assert_eq!(stray, None, "in {text}");
    }
    let report = |format| world.vetto(&["report", "--format", format]).ok();
    assert!(!report("html").contains("<script") && report("html").contains("alert(1)"));
    assert!(report("md").contains(r"/etc/\<script\>alert(1)\<x\> \[a\](b) {0} \| \\x1b"));
    let sarif: Value = serde_json::from_str(&report("sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert!(result["message"]["text"].as_str().unwrap().contains(r"\[a\](b) {{0}}"));
    let uri = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert!(uri.as_str().unwrap().starts_with("file:///etc/%3Cscript%3Ealert%281%29"));
}

#[test]
fn sarif_has_a_result_for_each_denial_and_for_what_was_not_watched() {
    let world = World::new();
    let rules = |world: &World| {
        let sarif = json(world, &["report", "--format", "sarif"]);
        assert_eq!(sarif["version"], "2.1.0");
        let run = &sarif["runs"][0];
        let rule = |result: &Value| {
            let index = result["ruleIndex"].as_u64().unwrap() as usize;
            let rule = &run["tool"]["driver"]["rules"][index];
            assert_eq!(rule["id"], result["ruleId"]);
            // What GitHub's code scanning requires of an upload.
            let place = &result["locations"][0]["physicalLocation"];
            for text in [
                &rule["shortDescription"]["text"],
                &rule["fullDescription"]["text"],
                &rule["help"]["text"],
                &result["message"]["text"],
                &result["partialFingerprints"]["primaryLocationLineHash"],
                &place["artifactLocation"]["uri"],
            ] {
                assert!(text.as_str().is_some_and(|text| !text.is_empty()), "{rule} {result}");
            }
            for key in ["startLine", "startColumn", "endLine", "endColumn"] {
                assert!(place["region"][key].as_u64() >= Some(1), "{result}");
            }
            result["ruleId"].as_str().unwrap().to_owned()
        };
        run["results"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|result| result["level"] != "note")
            .map(rule)
            .collect::<Vec<_>>()
    };
    incident(&world);
    assert_eq!(rules(&world), ["secret-denial", "fs-denial", "syscall-denial", "net-denial"]);
    world.inside(&["--observe", "off"], "true").ok();
    assert_eq!(rules(&world)[0], "degraded");
}
