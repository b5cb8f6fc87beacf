//! Steps, as the commands that read a record show them.

use serde_json::Value;

use super::{json, latest_id};
use crate::support::World;

const TASK: &str = "echo more >> README; git commit -qam hunter2; (sleep 100 >/dev/null 2>&1 &)
    git init -q --bare /tmp/remote; git push -q --force /tmp/remote main; cat missing; true";

fn worked(options: &[&str]) -> (World, String) {
    let world = World::new();
    world.git_init();
    let recap = world.inside(options, TASK).stderr;
    (world, recap)
}

fn steps(world: &World, session: &str) -> Vec<Value> {
    json(world, &["audit", session, "--json"])["steps"]["items"].as_array().unwrap().clone()
}

#[test]
fn reports_lead_with_the_steps_and_alarm_at_a_force_push_but_not_at_a_server() {
    let (world, recap) = worked(&[]);
    let id = latest_id(&world);
    assert!(recap.contains("(git push -q --force): force push"), "{recap}");
    let mut names: Vec<_> =
        steps(&world, &id).iter().map(|step| step["programs"]["items"][0].to_string()).collect();
    // The background process starts at its own pace.
    names.retain(|name| name != r#""sleep""#);
    assert_eq!(names.join(" "), r#"null "git commit" "git init" "git push -q --force" "cat""#);

    let suspicious = &json(&world, &["audit", &id, "--json"])["suspicious"];
    assert_eq!(suspicious.as_array().unwrap().len(), 1);
    assert_eq!(suspicious[0]["kind"], "destructive_step");
    for format in ["md", "html"] {
        let report = world.vetto(&["report", "--format", format]).ok();
        let at = |text| report.find(text).unwrap_or_else(|| panic!("no {text} in {report}"));
        assert!(at("git commit") < at("unexpected denial") && at("exit 1") < at("Chain head"));
    }
    let sarif = json(&world, &["report", "--format", "sarif"]);
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "destructive-step");
}

#[test]
fn a_query_finds_commands_and_files_but_not_vettos_own_words() {
    let finds =
        |world: &World, text| json(world, &["audit", "--json", "--query", text])[0].is_object();
    let (world, _) = worked(&[]);
    for text in ["git push", "GIT COMMIT", "README", "~/project/README"] {
        assert!(finds(&world, text), "{text}");
    }
    for text in ["hunter2", "git reset", "session", "exit", "write", "enforced", "arguments"] {
        assert!(!finds(&world, text), "{text}");
    }
    for (script, verb) in [("cat plan.md", "read"), ("cat plan.md; rm plan.md", "delete")] {
        world.write("plan.md", "a plan\n");
        world.inside(&[], script).ok();
        let found = &json(&world, &["audit", "--json", "--query", "plan.md"])[0]["match"];
        assert!(found.as_str().unwrap().starts_with(verb), "{found}");
    }
    let (world, _) = worked(&["--include-argv"]);
    assert!(finds(&world, "commit -qam hunter2"));
    assert!(world.vetto(&["audit", "--latest"]).ok().contains("✓   git commit -qam hunter2"));
}

#[test]
fn a_log_without_step_events_gets_the_same_steps() {
    let (world, _) = worked(&["--include-argv"]);
    let mut older = String::new();
    for mut event in world.events().into_iter().filter(|event| event["type"] != "step_started") {
        let meta = event["meta"].as_object_mut().unwrap();
        meta.retain(|key, _| {
            !["steps", "name", "role", "force_push", "command"].contains(&key.as_str())
        });
        older += &format!("{event}\n");
    }
    world.write("older.jsonl", older);
    let brief = |session: &str| -> Vec<_> {
        let fields = ["number", "programs", "command", "exit_code", "force_push"];
        steps(&world, session).iter().map(|step| fields.map(|key| step[key].clone())).collect()
    };
    assert_eq!(brief("older.jsonl"), brief(&latest_id(&world)));
}

#[test]
fn only_your_own_or_a_trusted_policy_has_arguments_recorded() {
    let world = World::new();
    let records = || {
        world.inside(&[], "/bin/echo hunter2; true").ok();
        world.events().iter().any(|event| event.to_string().contains("hunter2"))
    };
    world.write("vetto.toml", "include-argv = true\n");
    assert!(!records());
    world.vetto(&["policy", "trust"]).ok();
    assert!(records());
    std::fs::remove_file(world.path("vetto.toml")).unwrap();
    assert!(!records());
    world.write("~/.vetto/policy.toml", "include-argv = true\n");
    assert!(records());
}

#[test]
fn a_step_that_is_stopped_just_before_a_normal_exit_has_not_failed() {
    let world = World::new();
    for (rest, has_failed) in [("true", false), ("exit 1", true), ("sleep 1.1; true", true)] {
        world.inside(&[], &format!("sh -c 'kill $$'; {rest}"));
        let audit = world.vetto(&["audit", "--latest"]).ok();
        assert_eq!(audit.contains("1 ✗"), has_failed, "{audit}");
        assert_eq!(audit.contains("exit 143 as the session ended"), !has_failed, "{audit}");
    }
}
