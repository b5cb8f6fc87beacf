//! The sweep at the end of a session, or after a kill.

use super::protected::with_existing;
use super::{PAUSE, held, meanwhile, paused, repository};

#[test]
fn the_users_own_edits_stay() {
    let edits = "echo mine > .git/hooks/post-commit; git config alias.st status; echo mine >> .envrc; echo mine > new; mv new vetto.toml";
    for (observe, more) in [("full", "echo mine > .mcp.json"), ("off", "")] {
        let world = with_existing();
        meanwhile(
            &world,
            &["--observe", observe],
            PAUSE,
            &format!("{edits}; {more}").replace("mine", "'# mine too'"),
        )
        .ok();
        assert_eq!(
            world
                .outside(
                    "git config alias.st; cat .git/hooks/post-commit vetto.toml; tail -1 .envrc"
                )
                .ok(),
            format!("status\n{}", "# mine too\n".repeat(3))
        );
        assert_eq!(world.path(".mcp.json").exists(), !more.is_empty());
        let waiting = super::json(&world, &["review", "--json"]);
        assert!(
            waiting.as_array().unwrap().iter().all(|it| observe == "off" && it["restores"] == true)
        );
    }
}

#[test]
fn the_sweep_catches_what_nothing_watched() {
    let world = with_existing();
    let script = "echo x > .mcp.json; mv nested renamed; mkdir -p nested/.git/hooks; echo x > nested/.git/hooks/pre-push; git init -q fresh";
    world.inside(&["--observe", "off"], script).ok();
    assert_eq!(held(&world), [".mcp.json", "nested/.git/hooks/pre-push"]);
    assert!(
        !world.path(".mcp.json").exists() && world.path("renamed/.git/hooks/pre-push").exists()
    );
}

#[test]
fn the_next_start_sweeps_for_a_killed_session() {
    let world = repository();
    let mut child = paused(&world, &["--observe", "off"], &format!("echo x > .envrc; {PAUSE}"));
    world.inside(&[], "test -e .envrc").ok();
    child.kill().unwrap();
    child.wait().unwrap();
    let ran = world.inside(&[], "test ! -e .envrc");
    assert!(ran.code == 0 && ran.stderr.contains("vetto review"), "{ran:?}");
    assert_eq!(held(&world), [".envrc"]);
}

#[test]
fn an_edit_that_nothing_watched_stays_and_can_be_undone() {
    let save = "echo edited > new; mv new .envrc";
    for (tier, inside, host) in [("fs-only", save, ""), ("fs-only", "", save), ("full", "", save)] {
        let world = with_existing();
        let options = ["--observe", "off", "--tier", tier];
        let ran = meanwhile(&world, &options, &format!("{inside}\n{PAUSE}"), host);
        assert!(ran.stderr.contains(".envrc; if the change is not yours"), "{ran:?}");
        assert!(world.vetto(&["review"]).ok().contains("-edited\n    +# mine\n"));
        world.vetto(&["review", "apply", "--all"]).ok();
        assert_eq!(world.read(".envrc"), "edited\n");
        for content in ["# mine\n", "edited\n"] {
            world.vetto(&["review", "apply", ".envrc"]).ok();
            assert_eq!(world.read(".envrc"), content);
        }
    }
}

#[test]
fn what_slips_past_the_watch_is_held_also_after_a_kill() {
    let slip = "mkdir -p bare/hooks bare/objects node_modules/x/.vscode; echo x > bare/hooks/update
        echo x > bare/HEAD; echo x > node_modules/x/.vscode/tasks.json; mv node_modules/x app";
    // A program called git gets a placeholder on the host, or without mounts the real file.
    let keep_open =
        "cp /bin/sh git; ./git -c 'set -C; exec > .mcp.json; echo x; touch ready; sleep 300'";
    let world = repository();
    let mut child = paused(&world, &[], &format!("{slip}; {keep_open}"));
    world.write("vetto.toml", "# mine\n");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(held(&world), ["app/.vscode/tasks.json", "bare/hooks/update"]);
    assert_eq!(
        world.outside("ls .mcp.json app/.vscode/* bare/hooks/* *.toml").stdout,
        "vetto.toml\n"
    );

    let world = repository();
    world.inside(&[], slip).ok();
    assert_eq!(held(&world), ["app/.vscode/tasks.json", "bare/hooks/update"]);
}
