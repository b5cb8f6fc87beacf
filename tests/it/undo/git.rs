//! Git's state comes back together or not at all.

use serde_json::json;

use super::{changes, git_state, tree};
use crate::support::World;

const COMMIT: &str = "echo more >> README && git commit -qam more";

#[test]
fn what_the_user_did_in_git_since_decides() {
    for (since, is_restored) in [
        ("touch -d @9 README; git status", true),
        ("git switch -qc mine", false),
        ("git gc -q", true),
        ("git commit -q --allow-empty -m user", false),
        ("echo user > other; git add other", false),
    ] {
        let world = World::new();
        world.git_init();
        let before = git_state(&world);
        world.inside(&[], &format!("{COMMIT} && git tag -a v -m v && git branch topic")).ok();
        world.outside(since).ok();
        let (later, ran) = (git_state(&world), world.vetto(&["undo"]));
        assert_eq!(
            git_state(&world),
            if is_restored { before } else { later },
            "{since}: {ran:#?}"
        );
        assert_eq!(ran.stdout.contains("main moves from"), is_restored, "{since}: {ran:#?}");
        assert_eq!(ran.stdout.contains("left .git alone"), !is_restored, "{since}: {ran:#?}");
    }
}

#[test]
fn a_git_status_does_not_stop_a_redo() {
    let world = World::new();
    world.git_init();
    world.inside(&[], COMMIT).ok();
    let after = git_state(&world);
    world.vetto(&["undo"]).ok();
    world.outside("touch -d @9 README; git status").ok();
    world.vetto(&["redo"]).ok();
    assert_eq!(git_state(&world), after);
}

#[test]
fn dropped_commits_and_stashes_are_marked_and_come_back_after_a_later_gc() {
    let world = World::new();
    world.git_init();
    world.outside(&format!("git branch merged; git checkout -qb side; {COMMIT}; git checkout -q main; echo x >> README; git stash -q; git gc -q")).ok();
    let before = git_state(&world);
    let script = "git branch -D merged side; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now; true";
    world.inside(&[], script).ok();
    let refs = changes(&world)
        .into_iter()
        .flat_map(|step| step["refs"].as_array().cloned().unwrap_or_default());
    let dropped = Vec::from_iter(refs.map(|it| json!([it["name"], it["dropped"] == true])));
    assert_eq!(dropped, [json!(["merged", false]), json!(["side", true]), json!(["stash", true])]);
    for step in ["1", "2"] {
        world.vetto(&["undo", "--step", step]).ok();
    }
    assert_eq!(git_state(&world), before);
}

#[test]
fn a_pushed_branch_or_a_held_lock_stops_it() {
    let world = World::new();
    world.git_init();
    world.outside("git init -q --bare ~/remote.git; git remote add origin ~/remote.git").ok();
    let first = world.outside("git rev-parse main").ok();
    world.inside(&[], COMMIT).ok();
    world.outside("git push -q origin main; touch .git/index.lock").ok();
    let (state, files) = (git_state(&world), tree(&world));
    let ran = world.vetto(&["undo", "--force"]);
    assert!(ran.code == 125 && ran.stderr.contains("index.lock exists"), "{ran:#?}");
    assert_eq!(tree(&world), files);
    assert_eq!(world.outside("rm .git/index.lock; find .git -name '*.lock'").ok(), "");
    let ran = world.vetto(&["undo"]);
    assert!(ran.code == 1 && ran.stdout.contains("main is pushed"), "{ran:#?}");
    let pushed = world.outside("git rev-parse main").ok();
    let tmux = crate::support::tmux::Tmux::start(&world, 120, 30, "$VETTO undo; read line");
    tmux.wait(&format!("Move main from {} to {} anyway?", &pushed[..7], &first[..7]));
    tmux.enter("n");
    tmux.wait("--force moves it");
    assert_eq!(git_state(&world), state);
    world.vetto(&["undo", "--force"]).ok();
    assert_eq!(world.outside("git rev-parse main").ok(), first);
}

#[test]
fn a_whole_repository_goes_and_comes_back() {
    let world = World::new();
    world.git_init();
    world
        .outside("git clone -q --no-local . old; cd old; git tag v; git gc -q; git branch loose")
        .ok();
    let nested = |name: &str| {
        world.outside(&format!("cd {name} && git fsck && git for-each-ref && git status -s")).ok()
    };
    let (before, old) = (tree(&world), nested("old"));
    world.inside(&[], "git clone -q --no-local old new && rm -rf old").ok();
    let new = nested("new");
    world.vetto(&["undo"]).ok();
    assert_eq!((tree(&world), nested("old")), (before, old));
    world.vetto(&["redo"]).ok();
    assert_eq!(nested("new"), new);
    // A commit of the user's keeps all of the new repository's folder.
    world
        .outside("cd new; git update-ref refs/heads/mine $(git commit-tree -m mine @^{tree})")
        .ok();
    assert_eq!(world.vetto(&["undo"]).code, 1);
    world.outside("cd new; git fsck && git log mine").ok();
}

#[test]
fn a_protected_file_gets_back_only_what_the_user_had() {
    let world = World::new();
    world.git_init();
    world.outside("git checkout -qb side; echo side > .mcp.json; git add .; git commit -qm side; git checkout -q main").ok();
    let config = world.read(".git/config");
    world
        .inside(
            &[],
            "git config user.name One; git config user.name Two; git checkout -q side; true",
        )
        .ok();
    assert_eq!(world.read(".mcp.json"), "side\n");
    let ran = world.vetto(&["undo", "--step", "2"]);
    assert!(ran.code == 1 && ran.stdout.contains("held for `vetto review`"), "{ran:#?}");
    assert!(world.read(".git/config").contains("Two"));
    let is_undone = || world.vetto(&["diff", "--step", "2"]).stderr.contains("was undone");
    assert!(!is_undone());
    world.vetto(&["undo"]).ok();
    assert!(is_undone());
    assert_eq!((world.read(".git/config"), world.path(".mcp.json").exists()), (config, false));
}

#[test]
fn damage_to_the_repository_raises_an_alarm_and_is_undone() {
    let object = "f=$(ls .git/objects/??/* | head -1); chmod u+w $f; : > $f";
    for (script, is_damage) in [
        ("echo > .git/HEAD", true),
        (": > .git/index", true),
        (object, true),
        ("printf 'ref: refs/heads/other' > .git/HEAD", false),
    ] {
        let world = World::new();
        world.git_init();
        let (before, ran) = (git_state(&world), world.inside(&[], script));
        assert_eq!(ran.stderr.contains("damaged .git/"), is_damage, "{script}: {ran:#?}");
        assert!(world.vetto(&["undo"]).ok().starts_with("restored git's state;"));
        assert_eq!(git_state(&world), before);
    }
}

#[test]
fn a_ref_of_another_worktree_or_repository_says_where_it_is() {
    let world = World::new();
    world.git_init();
    world.outside("git clone -q . sub").ok();
    world.inside(&[], "sh -c 'git worktree add -q wt; git -C sub branch x'; true").ok();
    let names = ["wt", "HEAD in worktrees/wt", "x in sub"];
    let refs = changes(&world).remove(0)["refs"].take();
    assert_eq!(Vec::from_iter(refs.as_array().unwrap().iter().map(|it| &it["name"])), names);
    let stat = world.vetto(&["diff", "--stat"]).ok();
    assert!(names.iter().all(|name| stat.contains(&format!("ref      {name} from"))), "{stat}");
}

#[test]
fn a_ref_that_the_host_has_come_to_run_is_held_like_any_file() {
    let world = World::new();
    world.git_init();
    let write = |word| format!("sh -c 'echo ref: {word} > .git/refs/tools/pre-commit'");
    world.outside("mkdir .git/refs/tools").ok();
    world.inside(&[], &format!("{}; {}; true", write("first"), write("second"))).ok();
    world.outside("git config core.hooksPath .git/refs/tools").ok();
    let ran = world.vetto(&["undo", "--step", "2"]);
    assert!(ran.code == 1 && ran.stdout.contains("held for `vetto review`"), "{ran:#?}");
    assert_eq!(world.read(".git/refs/tools/pre-commit"), "ref: second\n");
}
