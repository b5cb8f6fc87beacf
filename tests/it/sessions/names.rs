//! Names, `vetto ps` and `vetto stop`.

use std::process::Stdio;

use super::{detached, ps, status_with};
use crate::support::{Ran, VETTO, World};

#[test]
fn each_running_session_has_a_name_of_its_own() {
    let world = World::new();
    let start = || world.vetto(&["tui", "--detach", "--", "cat"]).ok();
    assert_eq!([start(), start()], ["project\n", "project-2\n"]);
    for (arguments, code, words) in [
        (
            &["tui", "--detach", "--name", "Project", "--", "cat"][..],
            125,
            "named project is already running",
        ),
        (&["run", "--name", "project", "--", "true"], 125, "named project is already running"),
        (&["run", "--name", "../x", "--", "true"], 2, "a name has up to 40 letters"),
        (&["tui", "--detach", "--", "no-such-program"], 127, "command not found"),
        (&["stop"], 2, "one of project, project-2"),
        (&["stop", "nobody"], 125, "no session is called nobody"),
        (&["attach", "project"], 2, "needs a terminal"),
    ] {
        let ran = if arguments.contains(&"--") {
            Ran::refused(world.command(VETTO).args(arguments))
        } else {
            world.vetto(arguments)
        };
        assert!(ran.code == code && ran.stderr.contains(words), "{arguments:?}: {}", ran.stderr);
    }
    let id = status_with(&world, "project-2", "attached", false)["id"].as_str().unwrap().to_owned();
    world.vetto(&["stop", &id[id.len() - 8..]]).ok();
    world.vetto(&["stop"]).ok();
    assert!(ps(&world).is_empty());
    assert!(world.vetto(&["audit", "project-2", "--json"]).ok().contains(&id));
}

#[test]
fn ps_says_what_each_session_is_doing() {
    let world = World::new();
    world.git_init();
    world.write("~/.ssh/id_rsa", "key");
    detached(&world, "busy", &[], "touch one two; cat ~/.ssh/id_rsa; sleep 300; :");
    let serve = "python3 -m http.server --bind 127.0.0.1 8123 & read -r _";
    detached(&world, "serving", &[], serve);
    // A server that keeps running is not work.
    status_with(&world, "serving", "state", "waiting");
    status_with(&world, "busy", "changed_files", 2);
    let busy = status_with(&world, "busy", "step", "3 … sleep");
    assert_eq!(
        [&busy["state"], &busy["branch"], &busy["project"]],
        ["working", "main", "~/project"]
    );
    assert_eq!(busy["denials"]["secrets"], 1);
    let table = world.vetto(&["ps"]).ok();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row[..4], ["busy", "sh", "main", "working"], "{table}");
}

#[test]
fn a_run_is_listed_and_can_be_stopped_and_undone_by_its_name() {
    let world = World::new();
    let mut run = world.session(&["--name", "job"], "touch made; exec sleep 300");
    let mut run = run.stderr(Stdio::null()).spawn().unwrap();
    assert_eq!(status_with(&world, "job", "changed_files", 1)["foreground"], true);
    world.vetto(&["stop", "job"]).ok();
    assert!(run.wait().unwrap().code().is_some_and(|code| code > 128));
    world.inside(&[], "touch later").ok();
    world.vetto(&["undo", "job"]).ok();
    assert!(!world.path("made").exists() && world.path("later").exists());
}

#[test]
fn an_undo_from_a_shell_reaches_the_running_session_and_redo_finds_its_project() {
    let world = World::new();
    world.git_init();
    world.write("src/a", "one\n");
    world.outside("git add . && git commit -qm a").ok();
    detached(&world, "src", &["--worktree", "side"], "sed -i s/one/two/ src/a; read -r _");
    status_with(&world, "src", "changed_files", 1);
    assert!(world.vetto(&["diff", "src", "--", "src/a"]).ok().contains("+two"));
    assert!(world.vetto(&["undo", "src", "--step", "9"]).stderr.contains("has no step 9"));
    let id = ps(&world)[0]["id"].as_str().unwrap().to_owned();
    assert!(world.vetto(&["undo", "src"]).ok().contains(&format!("`vetto redo {id}`")));
    status_with(&world, "src", "changed_files", 0);
    world.vetto(&["redo", "src"]).ok();
    assert_eq!(world.read("~/project.worktrees/side/src/a"), "two\n");
    status_with(&world, "src", "changed_files", 1);
    status_with(&world, "src", "state", "waiting");
    assert!(world.vetto(&["audit"]).ok().contains("side (src)"));
}

#[test]
fn a_session_whose_worktree_was_removed_still_gets_its_report() {
    let world = World::new();
    world.git_init();
    detached(&world, "w1", &["--worktree", "w1"], "touch made; sleep 300");
    let status = status_with(&world, "w1", "changed_files", 1);
    world.outside("git worktree unlock w1 && git worktree remove --force w1").ok();
    let ran = world.vetto(&["stop", "w1"]);
    let said = format!("{}{}", ran.stdout, ran.stderr);
    assert!(ran.code == 0 && !said.contains("cannot") && !said.contains("the work is"), "{said}");
    let id = status["id"].as_str().unwrap();
    assert!(world.read(&format!("~/.vetto/sessions/{id}/report.json")).contains(id));
}
