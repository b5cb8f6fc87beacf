//! Layers, trust, and what a mistake in a file is told.

use serde_json::json;

use super::json;
use crate::support::{Ran, World};

fn shown(world: &World, options: &[&str]) -> serde_json::Value {
    json(world, &[&["policy", "show", "--json"], options].concat())
}

#[test]
fn each_rule_keeps_its_layer_and_the_highest_setting_wins() {
    let world = World::new();
    world
        .write("~/.vetto/policy.toml", "allow-host = ['a.example']\ntimeout = '2h'\nmemory = '1G'");
    world.write("vetto.toml", "deny = 'data/*.csv'\ntimeout = '1h'");
    world.write("~/.vetto/grants.toml", "version = 1\nallow-host = ['b.example:443']");
    let policy = &shown(&world, &["--allow-host", "c.example", "--memory", "2G"])["effective"];
    let layers: Vec<_> =
        policy["hosts"].as_array().unwrap().iter().map(|it| &it["source"]).collect();
    assert_eq!(layers, ["user", "saved", "flag"]);
    assert_eq!(
        (&policy["limits"]["timeout"], &policy["sources"]["timeout"]),
        (&json!(3600), &json!("project"))
    );
    assert_eq!(
        (&policy["limits"]["memory"], &policy["sources"]["memory"]),
        (&json!(2u64 << 30), &json!("flag"))
    );
    let text = world.vetto(&["policy", "show"]).ok();
    assert!(text.contains("# layer: project\ntimeout = 3600\ndeny = ["), "{text}");
}

#[test]
fn a_project_file_widens_only_while_its_content_is_trusted() {
    let world = World::new();
    world.write("~/notes/a", "note\n");
    world.write("plans", "plan\n");
    let file = "allow-read = ['~/notes']\nobserve = 'off'\ndeny = ['plans']\n";
    world.write("vetto.toml", file);
    let script = "cat ~/notes/a plans";
    let untrusted = world.inside(&[], script);
    assert!(
        untrusted.stdout.is_empty() && untrusted.stderr.contains("vetto policy trust"),
        "{untrusted:?}"
    );
    let both = shown(&world, &[]);
    assert_eq!(
        (&both["requested"]["observe"], &both["effective"]["observe"]),
        (&json!("off"), &json!("full"))
    );
    assert_eq!(world.inside(&["--policy", "vetto.toml"], script).stdout, "note\n");

    world.vetto(&["policy", "trust"]).ok();
    assert_eq!(world.inside(&[], script).stdout, "note\n");
    world.write("vetto.toml", format!("{file}env = ['*']\n"));
    assert_eq!(world.inside(&[], script).stdout, "");
    world.write("vetto.toml", file);
    world.vetto(&["policy", "trust", "--revoke"]).ok();
    assert_eq!(world.inside(&[], script).stdout, "");
}

#[test]
fn a_trusted_deny_outlasts_a_checkout_that_drops_it() {
    let world = World::new();
    world.git_init();
    world.write("vetto.toml", "deny = ['plans']\n");
    world.outside("git add vetto.toml; git commit -qm policy; echo plan >plans").ok();
    world.vetto(&["policy", "trust"]).ok();
    world.inside(&[], "git checkout -q HEAD~1").ok();
    assert!(!world.path("vetto.toml").exists());
    let ran = world.inside(&[], "cat plans");
    assert!(ran.stdout.is_empty() && ran.stderr.contains("its rules for plans"), "{ran:?}");
    world.vetto(&["policy", "trust", "--revoke"]).ok();
    assert_eq!(world.inside(&[], "cat plans").stdout, "");
    assert!(world.vetto(&["policy", "trust"]).ok().contains("no longer apply: plans"));
    assert_eq!(world.inside(&[], "cat plans").ok(), "plan\n");
}

#[test]
fn a_mistake_is_told_with_file_line_and_suggestion() {
    let world = World::new();
    for (text, told) in [
        ("\n\nalow-read = []", "vetto.toml:3: unknown key `alow-read`; did you mean `allow-read`?"),
        (
            "net = 'allowlst'",
            "vetto.toml:1: net: unknown value `allowlst`; did you mean `allowlist`?",
        ),
        ("deny = [\n'a',\n'[x',\n]", "vetto.toml:3: deny:"),
        ("memory = 'lots'", "write it like 512M"),
        ("publish = [70000]", "from 1 to 65535"),
        ("version = 2", "reads version 1"),
        ("net = off", "vetto.toml:1:"),
    ] {
        world.write("vetto.toml", text);
        let ran = world.refused(&[], "touch started");
        assert!(ran.code == 125 && ran.stderr.contains(told), "{text}: {ran:?}");
    }
    assert!(!world.path("started").exists());
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let world = World::new();
    world.write("vetto.toml", "net = 'off'\nmax-procs = 50\n");
    let clean = shown(&world, &[]);
    world.write("vetto.toml", "\u{feff}\r\nNet = 'OFF'\r\n\r\nmax_procs = '50'\r\n");
    assert_eq!(shown(&world, &[]), clean);
}

#[test]
fn only_listed_variables_pass() {
    let world = World::new();
    let mut session = world.session(&["--env", "APP_*", "--env", "VETTO_*"], "env");
    let vars =
        [("APP_MODE", "shown"), ("GITHUB_TOKEN", super::REAL), ("VETTO_MASTER_KEY", super::REAL)];
    let seen = Ran::of(session.envs(vars)).ok();
    assert!(seen.contains("APP_MODE=shown") && !seen.contains(super::REAL), "{seen}");
}

#[test]
fn explain_names_the_rule_and_the_way_to_allow() {
    let world = World::new();
    world.write(".env", "A=b\n");
    world.write("~/.ssh/id_rsa", "key");
    for (target, outcome, fix) in [
        (".env", "stand-in", json!("--uncover ~/project/.env")),
        ("./.env.local", "secret by name", json!("--uncover ~/project/.env.local")),
        ("~/.ssh/id_rsa", "hidden", json!("--uncover ~/.ssh/id_rsa")),
        ("./lefthook.yml", "allowed", json!(null)),
        ("src/main.rs", "allowed", json!(null)),
        ("localhost:5432", "refused", json!("--host-port 5432")),
        ("https://a.example/x", "allowed", json!(null)),
    ] {
        let found =
            &json(&world, &["policy", "explain", target, "--json", "--allow-host", "a.example"])[0];
        assert_eq!((&found["outcome"], &found["fix"]), (&json!(outcome), &fix), "{target}");
    }
}

#[test]
fn a_leading_slash_anchors_a_pattern_in_the_project_unless_the_host_has_that_folder() {
    let world = World::new();
    world.write("vetto.toml", "deny = ['/accounts', '/*.db', '/usr/local/src']\n");
    for path in ["accounts/a", "b.db", "sub/accounts/a", "sub/b.db", "usr/local/src/c"] {
        world.write(path, format!("{path}\n"));
    }
    let ran = world.inside(&[], "cat accounts/a b.db sub/accounts/a sub/b.db usr/local/src/c");
    assert_eq!(ran.stdout, "sub/accounts/a\nsub/b.db\nusr/local/src/c\n");
}

#[test]
fn a_presets_wildcard_passes_no_key() {
    let world = World::new();
    let mut session = world.session(&["--agent", "claude"], "env");
    let vars = [("ANTHROPIC_ADMIN_KEY", super::REAL), ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "4321")];
    let seen = Ran::of(session.envs(vars)).ok();
    assert!(seen.contains("_TOKENS=4321") && !seen.contains(super::REAL), "{seen}");
}
