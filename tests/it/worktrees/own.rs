//! An agent's own `git worktree add`.

use super::repository;
use crate::support::tmux::{PREFIX, Tmux};

const PROTECTED: &str =
    "mkdir .claude; echo '{}' >.claude/settings.json; git add .; git commit -qm more";

#[test]
fn it_asks_for_just_the_new_folder_and_then_succeeds() {
    let world = repository(&format!("{PROTECTED}; mkdir ~/trees; echo private >~/trees/notes"));
    let tmux = Tmux::start(&world, 200, 40, "$VETTO tui -- env PS1='ready> ' sh");
    tmux.wait("ready>");
    for (path, shown) in [("../x", "~/x"), ("../trees/y", "~/trees/y")] {
        let work = "echo work >README && git commit -qam work && echo done$((1+1))";
        tmux.enter(&format!("clear; git worktree add -q {path} && (cd {path} && {work} {path})"));
        assert_eq!(tmux.answer(&format!("write in {shown}"), &[PREFIX, "s"]), "approved");
        tmux.wait(&format!("done2 {path}"));
        let state = format!("cd {path}; git status --short; git log -1 --format=%s; cat .claude/*");
        assert_eq!(world.outside(&state).ok(), "work\n{}\n");
    }
    tmux.enter("clear; test -e ../trees/notes || git worktree add -q ../no; echo code $?");
    assert_eq!(tmux.answer("write in ~/no", &[PREFIX, "n"]), "denied");
    tmux.wait("code 128");
    assert!(!world.path("~/no").exists());
}

#[test]
fn with_nobody_to_ask_the_denial_says_what_works() {
    let world = repository(PROTECTED);
    for (tier, name) in [("--tier=full", "x"), ("--tier=fs-only", "y")] {
        let script = format!("git worktree add -q --detach ../{name} && cat ../{name}/.claude/*");
        let ran = world.inside(&[tier], &script);
        let fix =
            format!("--allow-write ~/{name} after `mkdir -p ~/{name}`, or start with --worktree");
        assert!(ran.code != 0 && ran.stderr.contains(&fix), "{ran:#?}");
        world.outside(&format!("mkdir -p ~/{name}")).ok();
        assert_eq!(world.inside(&[tier, &format!("--allow-write=~/{name}")], &script).ok(), "{}\n");
    }
}
