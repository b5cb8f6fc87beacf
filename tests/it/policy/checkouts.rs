//! Protected files that git checks out: the user's own, and those that come from elsewhere.

use super::{PAUSE, held, meanwhile, quietly, repository};
use crate::support::{VETTO, World};

const UPSTREAM: [&str; 2] = ["--allow-read", "~/upstream"];

/// A project that was cloned from `~/upstream`, which has since gained two commits with settings.
/// The user has not made that a remote, so nothing confirms its content.
fn behind() -> World {
    let world = repository();
    let script = "echo 0 > .mcp.json; git add .; git commit -qm zero; git clone -q . ../upstream
        cd ../upstream; mkdir .vscode .claude; ln -s ../docs .claude/skills
        for n in 1 2; do echo $n | tee .mcp.json .envrc > .vscode/tasks.json; git add .; git commit -qm $n; git branch v$n; done";
    world.outside(script).ok();
    world.inside(&[], "git remote add origin ../upstream").ok();
    world
}

#[test]
fn after_a_pull_git_commits_no_deletion_and_the_host_has_nothing_new() {
    let world = behind();
    let work = "git status -s; cat .mcp.json .envrc .vscode/tasks.json; echo x >> README; git stash -q; git stash pop -q
        git add -A; git commit -qam work; echo y >> README; git commit -q --amend -m work .; git show --format= --name-status";
    for (version, pull) in
        [(1, "git pull -q origin v1"), (2, "git pull -q --rebase origin v2"), (2, ":")]
    {
        let seen = world.inside(&UPSTREAM, &format!("set -e; {pull}; {work}")).ok();
        assert_eq!(seen, format!("{version}\n").repeat(3) + "M\tREADME\n", "{pull}");
    }
    assert_eq!(held(&world), [".claude/skills", ".envrc", ".mcp.json", ".vscode/tasks.json"]);
    assert_eq!(
        world.outside("git fsck --no-dangling; git status -s; cat .mcp.json").ok(),
        " D .claude/skills\n D .envrc\n M .mcp.json\n D .vscode/tasks.json\n0\n"
    );
    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(world.outside("git status -s").ok(), "");
    let again = "git switch -q --detach $(git rev-list --max-parents=0 main); git switch -q main";
    quietly(&world, &UPSTREAM, again);
}

#[test]
fn without_mounts_git_is_refused_a_commit_that_would_undo_a_held_checkout() {
    let world = behind();
    let options = [&UPSTREAM[..], &["--tier", "fs-only"]].concat();
    let script = "git pull -q origin v1; cat .mcp.json; echo x >> README; git commit -qam all || git commit -qm one README; git show --format=%s --name-status";
    assert_eq!(world.inside(&options, script).ok(), "1\none\n\nM\tREADME\n");
    assert_eq!(world.alarms()[0]["meta"]["fix"], "vetto review");
    assert_eq!((held(&world).len(), world.read(".mcp.json")), (4, "0\n".into()));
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
    assert_eq!(held(&world), ["kept"]);
    assert_eq!(world.outside("find kept ! -type d ! -path '*/.git/*'").ok(), "kept/README\n");
    world.vetto(&["review", "apply", "kept"]).ok();
    assert_eq!(world.outside("git -C kept status -s").ok(), "");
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

/// A project whose branch `other` changed the first line of `.mcp.json`.
fn forked() -> World {
    let world = repository();
    let script = "seq 9 > .mcp.json; git add .; git commit -qm nine; git switch -qc other
        sed -i 1s/1/other/ .mcp.json; git commit -qam other; git switch -q main";
    world.outside(script).ok();
    world
}

#[test]
fn the_users_edit_outlives_a_stash_that_is_popped_on_another_branch() {
    let world = forked();
    world.outside("echo mine >> .mcp.json").ok();
    let script = "git stash -q; git switch -q other; git stash pop -q; git switch -q main; git switch -q other";
    world.inside(&[], script).ok();
    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(world.outside("sed -n '1p;$p' .mcp.json").ok(), "other\nmine\n");
}

#[test]
fn a_conflict_in_a_protected_file_shows_and_is_not_committed_one_sided() {
    let world = forked();
    world.outside("sed -i 1s/1/main/ .mcp.json; git commit -qam main").ok();
    world.inside(&[], "git merge other || git merge --abort").ok();
    assert_eq!(held(&world), [] as [String; 0]);
    let script =
        "git merge other; grep other .mcp.json; echo both > .mcp.json; git commit -qam merged";
    let ran = world.inside(&[], script);
    assert!(ran.stderr.contains("git cannot stage .mcp.json while it is held"), "{ran:?}");
    assert!(ran.code != 0 && ran.stdout.ends_with(">>>>>>> other\n"), "{ran:?}");
    assert_eq!(world.alarms()[0]["meta"]["fix"], "vetto review");
    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(quietly(&world, &[], "git commit -qam merged; git show @:.mcp.json"), "both\n");
}

#[test]
fn a_session_commits_no_deletion_of_what_another_has_just_pulled() {
    let world = behind();
    let script = format!(
        "git status -s; {PAUSE}; echo x >> README; git commit -qam work; git show --format= --name-status"
    );
    let pull = format!("'{VETTO}' run --allow-read ~/upstream -- git pull -q origin v1 || exit");
    assert_eq!(meanwhile(&world, &[], &script, &pull).ok(), "M\tREADME\n");
}

#[test]
fn a_sparse_checkout_leaves_out_a_held_file_for_good() {
    let world = behind();
    let script = "set -e; git pull -q origin v1; git sparse-checkout set docs; git status -s; git ls-files -t .vscode";
    assert_eq!(world.inside(&UPSTREAM, script).ok(), "S .vscode/tasks.json\n");
}

#[test]
fn git_moves_a_tracked_file_but_not_into_a_new_role_with_new_content() {
    for tier in ["full", "fs-only"] {
        let world = forked();
        let options = ["--tier", tier];
        let script =
            "git mv .mcp.json old.json; git status -s; git mv old.json .mcp.json; git status -s";
        assert_eq!(quietly(&world, &options, script), "R  .mcp.json -> old.json\n");
        let script =
            "git mv .mcp.json old.json; echo planted >> old.json; git mv old.json .mcp.json";
        world.inside(&options, script).ok();
        assert!(held(&world) == [".mcp.json"] && !world.path(".mcp.json").exists());
    }
}

#[test]
fn an_emptied_submodule_leaves_nothing_held() {
    let script = "git -c protocol.file.allow=always submodule -q add ~/upstream lib; test -s lib/.envrc; git submodule -q deinit -f lib";
    quietly(&behind(), &UPSTREAM, script);
}
