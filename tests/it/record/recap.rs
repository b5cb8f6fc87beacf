//! The lines that follow a session agree with its exit code and with `vetto review`.

use crate::support::{VETTO, World};

#[test]
fn a_session_that_timed_out_shows_no_other_exit_code() {
    let world = World::new();
    let ran = world.inside(&["--timeout", "1"], "sleep 60");
    assert!(world.vetto(&["audit"]).ok().contains("timed out"));
    assert_eq!(ran.code, 124);
    assert!(ran.stderr.starts_with("vetto: timed out after"), "{}", ran.stderr);
}

#[test]
fn changes_to_one_file_count_once_as_in_review() {
    let world = World::new();
    world.git_init();
    let ran = world.inside(&[], "git config core.editor a; git config core.pager b");
    let line = "1 change held back (vetto review): ./.git/config";
    assert!(ran.stderr.contains(line), "{}", ran.stderr);
    assert_eq!(world.vetto(&["review"]).ok().matches(".git/config").count(), 1);
    assert!(!world.vetto(&["audit", "--latest"]).ok().contains("needs it: vetto review"));
}

#[test]
fn refusals_are_not_listed_as_what_had_no_signal() {
    let ran = World::new().inside(&["--observe", "off"], "curl -s http://unlisted.test/");
    let line = "1 denial; files: no signal; refused: unlisted.test:80";
    assert!(ran.stderr.contains(line), "{}", ran.stderr);
}

#[test]
fn the_command_for_details_works_for_a_lone_log_too() {
    let (world, other) = (World::new(), World::new());
    world.inside(&["--jsonl", "run.jsonl"], "touch /etc/x; true").ok();
    other.write("a run.jsonl", world.read("run.jsonl"));
    let recap = other.vetto(&["audit", "--recap", "a run.jsonl"]).ok();
    let command = recap.split("details: vetto").nth(1).unwrap().split(" | ").next().unwrap();
    assert!(other.outside(&format!("{VETTO} {command}")).ok().contains("REFUSED create"));
}

#[test]
fn the_hint_is_for_the_denial_that_a_program_failed_after_or_there_is_none() {
    let world = World::new();
    for name in ["fonts", "themes", "needed"] {
        world.write(&format!("~/{name}/a"), "");
    }
    let harmless = "sh -c 'true < ~/fonts/a; true < ~/themes/a; true'";
    let recap = world.inside(&[], &format!("{harmless}; cat ~/needed/a; {harmless}")).stderr;
    assert!(recap.contains("to allow: --allow-read ~/needed/a"), "{recap}");
    let recap = world.inside(&[], &format!("{harmless}; false")).stderr;
    assert!(recap.contains("2 denials") && !recap.contains("to allow"), "{recap}");
}

#[test]
fn the_step_that_made_a_held_change_names_it() {
    for undo in [&[][..], &["--no-undo"]] {
        let world = World::new();
        world.git_init();
        let hook = "sh -c 'echo x > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit'";
        world.inside(undo, &format!("{hook}; ls; true")).ok();
        let audit = world.vetto(&["audit", "--latest"]).ok();
        let marked = Vec::from_iter(audit.lines().filter(|line| line.contains("✓")));
        assert!(marked[0].contains("HELD ./.git/hooks/pre-commit"), "{audit}");
        assert!(!marked[1].contains("HELD"), "{audit}");
    }
}

#[test]
fn a_reset_is_said_to_overwrite_what_was_uncommitted() {
    let world = World::new();
    world.git_init();
    world.write("README", "edited\n");
    let recap = world.inside(&[], "git reset -q --hard").stderr;
    assert!(recap.contains("overwrote uncommitted content in README"), "{recap}");
}

#[test]
fn a_path_that_is_refused_in_two_ways_is_listed_once() {
    let world = World::new();
    world.write("customers/list", "names\n");
    world.write("vetto.toml", "deny = ['customers']\n");
    let recap = world.inside(&[], "rm -rf customers").stderr;
    assert_eq!(recap.matches("./customers (rm)").count(), 1, "{recap}");
}
