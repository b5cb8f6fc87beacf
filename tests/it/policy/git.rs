//! Everyday git inside the sandbox.

use super::{PAUSE, held, meanwhile, paused, quietly, repository};
use crate::support::{Ran, World};

#[test]
fn add_commit_branch_stash_and_rebase_work() {
    for tier in ["full", "fs-only"] {
        let world = repository();
        let script = "git switch -qc config; echo a > a; git add a; git commit -qm a; git switch -q main
            echo b >> README; git stash -q; git stash pop -q; git commit -qam b; git rebase -q main config
            git branch -qm config hooks; git config user.name Other; git init -q; git gc -q; git log --format=%s";
        assert_eq!(quietly(&world, &["--tier", tier], script), "a\nb\nfirst\n");
        assert_eq!(
            world.outside("git config user.name; git config core.filemode").ok(),
            "Other\ntrue\n"
        );
    }
}

#[test]
fn after_push_the_host_sees_the_tracking_branch() {
    let world = repository();
    world.outside("git init -q --bare ../remote.git").ok();
    let script = "git remote add origin ../remote.git; git push -qu origin main; git rev-parse --abbrev-ref @{u}";
    assert_eq!(quietly(&world, &["--allow-write", "../remote.git"], script), "origin/main\n");
    assert_eq!(world.outside("git rev-parse --abbrev-ref @{u}").ok(), "origin/main\n");
}

#[test]
fn init_clone_worktree_and_submodule_work() {
    for tier in ["full", "fs-only"] {
        let world = World::new();
        world.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        let script = "git init -q -b main; git commit -q --allow-empty -m first; git clone -q --bare . remote
            git clone -q remote copy; git worktree add -q tree; git -C tree commit -q --allow-empty -m second
            git -c protocol.file.allow=always submodule -q add ./remote libs/a; git commit -qm module
            git worktree remove tree; rm -rf copy";
        quietly(&world, &["--tier", tier], script);
        let again =
            "git -C libs/a commit -q --allow-empty -m inner; git -C libs/a config user.name X
            git commit -qam bump; git submodule -q update --init; git worktree add -q tree tree";
        quietly(&world, &["--tier", tier], again);
        assert_eq!(
            world.outside("git -C libs/a log -1 --format=%s; git -C tree log -1 --format=%s").ok(),
            "inner\nsecond\n"
        );
        quietly(&world, &["--tier", tier], "git worktree remove tree");
    }
}

#[test]
fn a_project_opened_in_a_subfolder_is_the_whole_repository() {
    let world = repository();
    world.write("app/main.c", "");
    let mut session =
        world.session(&[], "git add . && git commit -qam app && git status -s && basename $PWD");
    assert_eq!(Ran::of(session.current_dir(world.path("app"))).ok(), "app\n");
    assert_eq!(world.outside("git ls-files").ok(), "README\napp/main.c\n");
}

#[test]
fn a_linked_worktree_commits_and_harms_no_other() {
    let world = repository();
    world.outside("git worktree add -q ../tree; git worktree add -q ../third").ok();
    let script = "git commit -q --allow-empty -m inside; git worktree prune; cat ../project/README
        echo x > ../project/.git/hooks/pre-commit; git status -s; echo gitdir: /tmp > .git";
    let mut session = world.session(&[], script);
    assert_eq!(Ran::of(session.current_dir(world.path("~/tree"))).ok(), "");
    assert_eq!(
        world.outside("git -C ../tree log -1 --format=%s; git -C ../third status -s").ok(),
        "inside\n"
    );
    assert!(!world.path(".git/hooks/pre-commit").exists());
}

#[test]
fn a_submodule_opened_alone_commits() {
    let world = repository();
    world
        .outside(
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ~/lib lib",
        )
        .ok();
    Ran::of(
        world.session(&[], "git commit -q --allow-empty -m inside").current_dir(world.path("lib")),
    )
    .ok();
    assert_eq!(world.outside("git -C lib log -1 --format=%s").ok(), "inside\n");
}

#[test]
fn a_forged_pointer_grants_nothing() {
    let world = World::new();
    world.git_init();
    world
        .outside("git worktree add -q ../tree; mkdir ../forged; cp ../tree/.git ../forged/.git")
        .ok();
    let script = "git log --format=%s";
    assert_eq!(world.outside(&format!("cd ../forged; {script}")).ok(), "first\n");
    let ran = Ran::of(world.session(&[], script).current_dir(world.path("~/forged")));
    assert!(ran.stdout.is_empty() && ran.stderr.contains("does not point back"), "{ran:?}");
}

#[test]
fn switching_branches_that_differ_in_tracked_settings_completes() {
    let world = repository();
    let branches = "git branch bare; mkdir -p .claude/commands; echo 1 | tee .claude/settings.json > .claude/commands/a.md
        git add .; git commit -qm one; git gc -q; git switch -qc other; echo 2 > .claude/settings.json; git rm -q .claude/commands/a.md
        mkdir -p .claude/commands/deep; echo b > .claude/commands/deep/b.md; ln -s ../docs .claude/skills; echo x >> README
        git add .; git commit -qm two; git switch -q main";
    world.outside(branches).ok();
    for tier in ["full", "fs-only"] {
        let script = "for b in other main bare other main; do git switch -q $b; git status -s; cat .claude/settings.json || echo none; done";
        assert_eq!(quietly(&world, &["--tier", tier], script), "2\n1\nnone\n2\n1\n");
    }
    world.write(".claude/settings.json", "mine\n");
    assert_eq!(
        quietly(
            &world,
            &[],
            "git stash -q; cat .claude/settings.json; git stash pop -q; cat .claude/settings.json"
        ),
        "1\nmine\n"
    );
}

#[test]
fn git_does_not_carry_a_new_setting_past_review() {
    let world = repository();
    world.outside("echo old > .mcp.json; git add .; git commit -qm one").ok();
    let script = "git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.mcp.json; git checkout .mcp.json";
    world.inside(&[], script).ok();
    assert_eq!((world.read(".mcp.json"), held(&world)), ("old\n".into(), vec![".mcp.json".into()]));
}

#[test]
fn status_is_the_same_before_during_and_after_a_kill() {
    let world = repository();
    world.write(".env", "A=b\n");
    world.write(".git/info/exclude", "ready\ngo\n");
    let status = "git status -s --ignored -- . :!ready :!go; ls -A .git .git/hooks";
    let before = world.outside(status).ok();
    assert_eq!(
        meanwhile(&world, &[], &format!("{status}; {PAUSE}"), &format!("({status}) > ~/during"))
            .ok(),
        before
    );
    assert_eq!(world.read("~/during"), before);
    let mut child = paused(&world, &[], PAUSE);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(world.outside(status).ok(), before);
}

#[test]
fn a_worktree_with_tracked_settings_can_be_removed_in_a_later_session() {
    let world = repository();
    world.write(".vscode/tasks.json", "{}");
    world.write(".claude/commands/a.md", "a");
    world.outside("git add .; git commit -qm settings").ok();
    assert_eq!(quietly(&world, &[], "git clone -q . copy; git -C copy status -s"), "");
    quietly(
        &world,
        &[],
        "git worktree add -q .claude/worktrees/w; git -C .claude/worktrees/w sparse-checkout set .claude",
    );
    quietly(&world, &[], "git worktree remove .claude/worktrees/w");
    assert!(!world.path(".claude/worktrees/w").exists());
}

#[test]
fn gc_works_beside_a_worktree_that_is_out_of_sight() {
    for tier in ["full", "fs-only"] {
        let world = repository();
        world.outside("git worktree add -q ../tree").ok();
        let ran = world.inside(&["--tier", tier], "git gc -q && git worktree prune");
        assert_eq!((ran.code, world.alarms().len()), (0, 0), "{ran:?}");
        assert_eq!(world.outside("git -C ../tree log --format=%s").ok(), "first\n");
    }
}

#[test]
fn a_nested_repository_can_be_deleted_whole_and_made_again() {
    for tier in ["full", "fs-only"] {
        let world = repository();
        let nest = "for d in a vendor/b c d; do git clone -q . $d; echo x | tee $d/.git/hooks/pre-push > $d/.envrc; done
            git clone -q --bare . bare; git -c protocol.file.allow=always submodule -q add ./ module; git commit -qm module";
        world.outside(nest).ok();
        let script = "rm -rf a vendor bare; git clone -q . a; git -C a log -1 --format=%s; rm -rf c/.git; git clean -ffdxq a d
            git submodule -q deinit module; git rm -q module; rm -rf .git/modules/module; ls -A . c .git/modules";
        assert_eq!(
            quietly(&world, &["--tier", tier], script),
            "module\n.:\n.git\n.gitmodules\nREADME\nc\n\n.git/modules:\n\nc:\n.envrc\nREADME\n"
        );
    }
}

#[test]
fn a_hook_that_is_deleted_without_its_repository_comes_back() {
    let world = repository();
    world
        .outside(
            "git init -q nested; echo mine | tee .git/hooks/pre-push > nested/.git/hooks/pre-push",
        )
        .ok();
    world.inside(&[], "rm .git/hooks/pre-push nested/.git/hooks/pre-push");
    assert_eq!(held(&world), [".git/hooks/pre-push", "nested/.git/hooks/pre-push"]);
    assert_eq!(world.outside("cat .git/hooks/pre-push */.git/hooks/pre-push").ok(), "mine\nmine\n");
}

#[test]
fn a_repository_that_is_out_of_sight_is_a_denial_that_names_the_grant() {
    let world = repository();
    world.outside("git clone -q . ../other; git remote add origin ../other").ok();
    let denied = |script: &str, path: &str| {
        assert_ne!(world.inside(&[], script).code, 0);
        assert_eq!(world.alarms()[0]["meta"]["fix"], format!("--allow-read {path}"), "{script}");
        quietly(&world, &["--allow-read", path], script);
    };
    denied("git fetch -q", "~/other");
    denied("git ls-remote file://$HOME/other", "~/other");
    world.outside("git clone -q --shared ~/other shared").ok();
    denied("git -C shared log", "~/other/.git/objects");
}

#[test]
fn a_branch_may_have_the_name_of_a_secret() {
    let world = repository();
    world.outside("git branch fix/load.env; git branch api.key").ok();
    let script = "for b in fix/load.env api.key; do git switch -q $b; git commit -q --allow-empty -m $b; git log -1 --format=%s; done";
    assert_eq!(quietly(&world, &[], script), "fix/load.env\napi.key\n");
}

#[test]
fn husky_installs_again_over_its_own_files() {
    let world = repository();
    world.write(".husky/_/husky.sh", "stub\n");
    quietly(&world, &[], "rm .husky/_/husky.sh; echo stub > .husky/_/husky.sh");
    world.inside(&[], "rm .husky/_/husky.sh; echo planted > .husky/_/husky.sh").ok();
    assert_eq!((world.read(".husky/_/husky.sh"), held(&world).len()), ("stub\n".into(), 1));
}
