//! `--worktree` makes or reuses a worktree, or says why it cannot.

use std::process::Stdio;

use super::{outside_in, repository};
use crate::support::{Ran, VETTO, World};

const WHERE: &str = "echo ${PWD#*/project.worktrees/} $(git branch --show-current)";

#[test]
fn a_worktree_is_made_once_and_keeps_its_work() {
    let world = repository("mkdir src new; touch src/a; git add src; git commit -qm src");
    let from = |folder: &str, name: &str, script: &str| {
        Ran::of(world.session(&["--worktree", name], script).current_dir(world.path(folder)))
    };
    let ran = from("src", "fix/a", &format!("{WHERE}; echo work >b"));
    assert_eq!(ran.stdout, "fix/a/src fix/a\n");
    let recap =
        "vetto: the work is in ~/project.worktrees/fix/a, on branch fix/a; when it is merged: ";
    let removal = ran.stderr.strip_prefix(recap).unwrap_or_else(|| panic!("{ran:#?}"));
    assert_eq!(from("new", "fix/a", &format!("{WHERE}; cat src/b")).ok(), "fix/a fix/a\nwork\n");
    assert_eq!(from("~/project.worktrees/fix/a/src", "b", WHERE).ok(), "b/src b\n");
    assert_eq!(from("~/project.worktrees/b", "fix/a", WHERE).ok(), "fix/a fix/a\n");
    assert_eq!(world.outside("git status --short; git branch --show-current").ok(), "main\n");
    // Git's own sessions are not among them.
    assert_eq!(world.path("~/.vetto/sessions").read_dir().unwrap().count(), 4);
    assert!(world.vetto(&["undo"]).stderr.contains("no session has run in"));

    assert_ne!(world.outside(removal).code, 0, "git removed uncommitted work");
    outside_in(&world, "fix/a", "git add . && git commit -qm work");
    world.outside(removal).ok();
    assert_eq!(from("", "fix/a", "cat src/b").ok(), "work\n");
}

#[test]
fn three_launches_at_once_each_get_theirs_and_leave_the_others_alone() {
    let world = repository("");
    let script = format!("git worktree prune; git commit -q --allow-empty -m $$ || true; {WHERE}");
    let sessions = ["a", "b", "c", "c"].map(|name| {
        let mut session = world.session(&["--worktree", name], &script);
        (name, session.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    });
    for (name, session) in sessions {
        assert_eq!(Ran::from(session.wait_with_output().unwrap()).ok(), format!("{name} {name}\n"));
    }
    for name in ["a", "b", "c"] {
        assert_eq!(outside_in(&world, name, WHERE), format!("{name} {name}\n"));
    }
}

#[test]
fn hooks_and_filters_run_in_a_sandbox_and_protected_files_arrive() {
    let world = repository(
        r#"mkdir .claude .husky; echo '{}' >.claude/settings.json; echo true >.husky/pre-commit
        git config filter.up.smudge 'tr a-z A-Z'; git config filter.up.clean 'tr A-Z a-z'
        echo 'loud filter=up' >.gitattributes; echo QUIET >loud; git add .; git commit -qm more
        printf '#!/bin/sh\necho $1 >.hooked; cat ~/notes >>.hooked; true' >.git/hooks/post-checkout
        chmod +x .git/hooks/post-checkout; echo private >~/notes; echo .hooked >.git/info/exclude
        git worktree add -q ../plain"#,
    );
    assert!(world.read("~/plain/.hooked").contains("private"));
    let settings = ["--tier=full", "--tier=fs-only", "--observe=off"];
    for (setting, name) in settings.into_iter().zip(["a", "b", "c"]) {
        let script = "git status --short; cat .claude/* .husky/* loud .hooked";
        let expected = format!("{{}}\ntrue\nQUIET\n{}\n", "0".repeat(40));
        assert_eq!(
            world.inside(&[setting, "--worktree", name], script).ok(),
            expected,
            "{setting}"
        );
        assert_eq!(outside_in(&world, name, script), expected, "{setting}");
    }
    assert_eq!(world.vetto(&["review"]).ok(), outside_in(&world, "a", &format!("{VETTO} review")));
    assert!(!world.vetto(&["review"]).ok().contains(".claude"));
}

#[test]
fn what_stands_in_the_way_is_named_and_nothing_is_left_behind() {
    let refusal =
        |world: &World, name: &str| world.refused(&[&format!("--worktree={name}")], "true").stderr;
    let world = World::new();
    assert!(refusal(&world, "a").contains("needs a git repository"));
    world.outside("git init -q -b main").ok();
    assert!(refusal(&world, "a").contains("has no commit yet"));
    world.git_init();
    for name in ["", "../a", "-f", "a b", "a/", "a.lock", ".a", "a..b", "HEAD", "@{-1}"] {
        assert!(refusal(&world, name).contains("give a branch's name"), "{name}");
    }
    let said = refusal(&world, "main");
    assert!(said.contains("'main' is already"), "{said}");
    assert!(
        world.vetto(&["run", "--dry-run", "--worktree=a", "true"]).stderr.contains("would be made")
    );
    world.vetto(&["tui", "--detach", "--name=taken", "--", "cat"]).ok();
    assert!(world.refused(&["--name=taken", "--worktree=a"], "true").stderr.contains("is already"));
    assert!(!world.path("~/project.worktrees").exists());

    world.write("~/project.worktrees/a/notes", "mine");
    assert!(refusal(&world, "a").contains("is not a worktree of this repository"));
    world.outside("mkdir ~/elsewhere; ln -s ~/elsewhere ../project.worktrees/b").ok();
    assert!(refusal(&world, "b").contains("it is a file or a link"));
    assert_eq!(world.outside("git branch; ls ~/elsewhere; cat ../*/a/notes").ok(), "* main\nmine");
}

#[test]
fn a_relative_vetto_home_stays_where_the_user_started() {
    let world = repository("true");
    let mut session = world.session(&["--worktree=a", "--name=mine"], "true");
    Ran::of(session.env("VETTO_HOME", "../.vetto")).ok();
    assert!(!world.path("~/project.worktrees/.vetto").exists());
}
