//! Protected files that git checks out: the user's own, and those that come from elsewhere.

use super::{PAUSE, held, meanwhile, quietly, repository};
use crate::support::World;

const UPSTREAM: [&str; 2] = ["--allow-read", "~/upstream"];

/// A project that was cloned from `~/upstream`, which has since gained two commits with settings.
fn behind() -> World {
    let world = repository();
    let script = "echo 0 > .mcp.json; git add .; git commit -qm zero; git clone -q . ../upstream
        git remote add origin ../upstream; cd ../upstream; mkdir .vscode .claude; ln -s ../docs .claude/skills
        for n in 1 2; do echo $n | tee .mcp.json .envrc > .vscode/tasks.json; git add .; git commit -qm $n; git branch v$n; done";
    world.outside(script).ok();
    world
}

#[test]
fn after_a_pull_git_commits_no_deletion_and_the_host_has_nothing_new() {
    for tier in ["full", "fs-only"] {
        let world = behind();
        let options = [&UPSTREAM[..], &["--tier", tier]].concat();
        let work = "git status -s; cat .mcp.json .envrc .vscode/tasks.json; echo x >> README; git stash -q; git stash pop -q
            git add -A; git commit -qam work; echo y >> README; git commit -q --amend -m work .; git show --format= --name-status";
        for (version, pull) in
            [(1, "git pull -q origin v1"), (2, "git pull -q --rebase origin v2"), (2, ":")]
        {
            let seen = world.inside(&options, &format!("set -e; {pull}; {work}")).ok();
            assert_eq!(seen, format!("{version}\n").repeat(3) + "M\tREADME\n", "{tier} {pull}");
        }
        assert_eq!(held(&world), [".claude/skills", ".envrc", ".mcp.json", ".vscode/tasks.json"]);
        assert_eq!(
            world.outside("git fsck --no-dangling; git status -s; cat .mcp.json").ok(),
            " D .claude/skills\n D .envrc\n M .mcp.json\n D .vscode/tasks.json\n0\n"
        );
        world.vetto(&["review", "apply", "--all"]).ok();
        assert_eq!(world.outside("git status -s").ok(), "");
        let again =
            "git switch -q --detach $(git rev-list --max-parents=0 main); git switch -q main";
        quietly(&world, &options, again);
    }
}

#[test]
fn two_pulls_in_a_row_and_the_way_back_leave_nothing_held() {
    let world = behind();
    let script = "set -e; git pull -q origin v1; git pull -q origin v2; git reset -q --hard @~2; git status -s; cat .mcp.json";
    assert_eq!(world.inside(&UPSTREAM, script).ok(), "0\n");
    assert!(held(&world).is_empty() && world.outside("git status -s").ok().is_empty());
}

#[test]
fn what_was_only_fetched_does_not_pass_in_a_later_session() {
    let world = behind();
    quietly(&world, &["--allow-write", "~/upstream"], "git fetch -q");
    world.outside("git gc -q").ok();
    world.inside(&[], "git merge -q origin/v1").ok();
    assert_eq!((held(&world).len(), world.read(".mcp.json")), (4, "0\n".into()));
}

#[test]
fn a_clone_is_clean_inside_and_can_be_thrown_away() {
    let world = behind();
    let script = "set -e; for to in kept gone; do git clone -q file://$HOME/upstream $to; git -C $to status -s; done; rm -rf gone";
    assert_eq!(world.inside(&UPSTREAM, script).ok(), "");
    let held = held(&world);
    assert!(held.len() == 4 && held.iter().all(|it| it.starts_with("kept/")), "{held:?}");
    assert_eq!(world.outside("find kept ! -type d ! -path '*/.git/*'").ok(), "kept/README\n");
}

#[test]
fn the_users_branches_pass_after_any_repacking_and_after_a_commit_during_a_session() {
    let world = repository();
    world.outside("git switch -qc old; echo old > .envrc; git add .; git commit -qm old; git switch -q main").ok();
    meanwhile(
        &world,
        &[],
        PAUSE,
        "git switch -qc new; echo new > .envrc; git add .envrc; git commit -qm new",
    )
    .ok();
    quietly(&world, &[], "git switch -q main; git gc -q");
    let script = "for b in old new; do git switch -q $b; cat .envrc; done";
    assert_eq!(quietly(&world, &[], script), "old\nnew\n");
}

#[test]
fn an_unwatched_session_says_at_its_start_what_git_cannot_check_out() {
    let world = repository();
    let warns =
        |observe| world.inside(&["--observe", observe], "true").stderr.contains("stops halfway");
    world.write(".envrc", "use flake\n");
    assert!(!warns("off"));
    world.outside("git add .envrc").ok();
    assert!(warns("off") && warns("partial") && !warns("full"));
}
