//! Random days of git, played with and without the sandbox. Each command must answer alike, and
//! once the held changes are applied the two projects must be the same.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` play more days, or others.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::REAL;
use crate::support::World;

/// A project with branches of its own, `../up` with two more, and `../lib` to use as a submodule.
const SETUP: &str = r#"
    printf '[user]\nname = T\nemail = t@example.com\n[protocol "file"]\nallow = always\n' > ~/.gitconfig
    git config --global $SETTING; git init -q -b main $INIT; git init -q -b main $INIT ../lib
    (cd ../lib; echo lib > .mcp.json; git add .; git commit -qm lib)
    mkdir -p src .claude/commands .vscode; printf '.env\n*.local.json\n/tree\n' > .gitignore
    seq 9 | tee a src/b .mcp.json .envrc .claude/commands/c.md > .vscode/tasks.json
    echo //r.example/:_authToken=$REAL > .npmrc; git add .; git commit -qm first
    vary() { git switch -qc $1; sed -i $2s/$/$1/ a .mcp.json; eval "$3"; git add .; git commit -qm $1; git switch -q main; }
    vary one 1 'git rm -q .envrc; echo 1 > .claude/commands/d.md'
    vary two 1 'git rm -qr .vscode; chmod +x .envrc; echo >> .npmrc'
    vary three 9 'git mv .claude/commands/c.md .claude/commands/e.md'
    git clone -q . ../up; git remote add origin ../up; git remote add hub https://me:$REAL@example.com/a
    echo API_KEY=$REAL > .env; echo {} > .claude/settings.local.json; cd ../up
    vary four 5 'mkdir .husky; echo 4 > .husky/pre-commit'
    vary five 9 'echo 5 | tee src/.envrc > .claude/settings.json; git rm -q .envrc'"#;

/// `$p` is a protected file, `$b` a branch of the project, `$u` one of `../up`, and `$n` is new.
/// Left out is what the manual says differs, such as `git clean` of an untracked protected file.
const COMMANDS: &str = r#"echo $n >> a
    echo $n >> src/b; echo $n > new$n
    git add -A
    git commit -qam $n >/dev/null
    git commit -qm $n . >/dev/null
    git commit -q --amend -m $n >/dev/null
    git stash -q
    git stash pop -q
    git status -s | grep -q '^?? .*[./]' || git stash -qu
    git status -s | grep -q '^?? .*[./]' || git clean -fdq
    git switch -q $b
    git checkout -qf $b
    git merge -q --no-edit $b || git merge --abort
    git pull -q --no-rebase --no-edit origin $u || git merge --abort
    git pull -q --rebase origin $u || git rebase --abort
    git rebase -q $b || git rebase --abort
    git rebase -q -Xtheirs $b
    git cherry-pick $b >/dev/null || git cherry-pick --abort
    git reset -q
    git reset -q --soft @~ && git commit -qm $n >/dev/null
    git reset -q --hard $b
    git restore .
    git checkout -q $b -- $p
    git mv a moved$n
    git mv .vscode/tasks.json moved$n
    git rm -q $p
    git worktree add -q --detach tree $b
    git worktree remove --force tree
    git submodule -q add ../lib lib
    git submodule -q update --init
    git submodule -q deinit -f lib
    git remote set-url --push hub https://example.com/$n
    git config user.name N$n
    git gc -q
    git sparse-checkout set src .claude
    git sparse-checkout disable
    cat $p"#;

const STATE: &str = r"git fsck --no-dangling && git for-each-ref && git ls-files -sv && git status -sb && cat .git/config &&
    find . -name .git -prune -o -type f -printf '%m ' -exec cksum {} \; | sort";

const DATES: &str =
    "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'";

fn command() -> impl Strategy<Value = String> {
    let protected = select(&[".mcp.json", ".envrc", ".claude/commands/c.md", ".vscode/tasks.json"]);
    let branches = (select(&["main", "one", "two", "three"]), select(&["four", "five"]));
    (select(Vec::from_iter(COMMANDS.lines())), protected, branches, 0..1000)
        .prop_map(|(command, p, (b, u), n)| format!("p={p} b={b} u={u} n={n}; {}", command.trim()))
}

/// All that is printed when each of `sessions` runs after `setup`, and how the project ends.
fn play(setup: &str, sessions: &[Vec<String>], sandboxed: bool) -> String {
    let world = World::new();
    world.outside(&format!("set -e; {DATES}; REAL={REAL} {setup}; {SETUP}")).ok();
    let mut printed = String::new();
    for commands in sessions {
        let script = format!("{DATES}; {}; :", commands.join("; echo $?; git status -s\n"));
        if sandboxed {
            printed +=
                &world.inside(&["--allow-read", "~/up", "--allow-read", "~/lib"], &script).ok();
            assert_eq!(world.alarms(), [] as [Value; 0]);
        } else {
            printed += &world.outside(&script).ok();
        }
    }
    world.vetto(&["review", "apply", "--all"]).ok();
    (printed + &world.outside(STATE).ok()).replace(world.home.to_str().unwrap(), "~")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5, max_shrink_iters: 50, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
    })]

    #[test]
    fn git_does_inside_what_it_does_outside(
        init in select(&["", "--object-format=sha256"]),
        setting in select(&["index.version 2", "index.version 4", "core.untrackedCache true"]),
        sessions in prop::collection::vec(prop::collection::vec(command(), 1..16), 1..4),
    ) {
        let setup = format!("INIT={init} SETTING='{setting}'");
        prop_assert_eq!(play(&setup, &sessions, true), play(&setup, &sessions, false));
    }
}
