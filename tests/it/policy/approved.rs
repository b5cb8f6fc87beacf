//! Random file calls and git commands on protected paths, played outside, inside with every change
//! approved, and inside with none approved.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` play more, or others.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{held, repository};
use crate::support::tmux::Tmux;
use crate::support::{World, wait_for};

const SETUP: &str = "mkdir -p .claude/commands .vscode; seq 3 | tee .mcp.json .vscode/tasks.json .claude/commands/a.md > .git/hooks/pre-push
    git add .; git commit -qm settings; git switch -qc other; seq 4 | tee .mcp.json > .claude/commands/b.md; git add .; git commit -qm other
    git switch -q main; mkdir ~/steps";

/// The first four exist at the start.
const PATHS: [&str; 8] = [
    ".mcp.json",
    ".vscode/tasks.json",
    ".claude/commands/a.md",
    ".git/hooks/pre-push",
    ".claude/commands/b.md",
    ".git/hooks/post-rewrite.d",
    ".vscode/launch.json",
    "opencode.json",
];

/// `$p` and `$q` are protected paths. Whatever the session writes holds the word `agent`.
const COMMANDS: &str = r#"echo agent $n > $p
    echo agent $n >> $p
    (cat $p; echo agent $n) > draft; mv draft $p
    echo agent $n > $p.tmp; python3 -c "import os; os.rename('$p.tmp', '$p')"
    sed -i "1s/^/agent $n /" $p
    (set -C; echo agent $n > $p)
    python3 -c "import os; print(os.read(os.open('$p', os.O_RDONLY | os.O_CREAT, 0o644), 99))"
    python3 -c "f = open('$p', 'r+'); f.seek(1); f.write('agent'); f.seek(0); print(f.read())"
    cp $p $q
    mv $p $q
    mv $p plain
    rm $p
    chmod 600 $p
    chmod +x $p
    cat $p; wc -c < $p; stat -c '%s %a' $p
    git add -A; git commit -qm $n
    git checkout -q other -- $p
    git checkout -q -- .
    git switch -q other
    git switch -q main
    git stash -q
    git stash pop -q
    git reset -q --hard
    git config alias.a$n '!echo agent'
    git update-index --add --cacheinfo 100644,$(echo agent $n | git hash-object -w --stdin),$p; git checkout -q -- $p"#;

const TREE: &str = r"git status -s; git log --all --format=%T | sort; cat .git/config; find . .git/hooks -name .git -prune -o -type f -printf '%m ' -exec cksum {} \; | sort";

fn command() -> impl Strategy<Value = String> {
    (select(Vec::from_iter(COMMANDS.lines())), select(&PATHS), select(&PATHS), 0..1000)
        .prop_map(|(command, p, q, n)| format!("p={p} q={q} n={n}; {}", command.trim()))
}

/// A world with a script that plays `commands`. After each it waits for the file `~/steps/N.go`.
fn world_with(commands: &[String], waits: bool) -> World {
    let world = repository();
    world.outside(SETUP).ok();
    let step = |(index, command): (usize, &String)| {
        let wait =
            format!("touch ~/steps/{index}; until [ -e ~/steps/{index}.go ]; do sleep 0.01; done");
        format!(
            "({command}; echo $?) </dev/null >> ~/steps/printed 2>/dev/null\n{}\n",
            if waits { &wait } else { "" }
        )
    };
    world.write("~/steps/script", String::from_iter(commands.iter().enumerate().map(step)));
    world
}

fn outcome(world: &World) -> String {
    world.read("~/steps/printed") + &world.outside(TREE).ok()
}

/// Says yes to every question, until the held changes of each command are applied.
fn play_approving(commands: &[String]) -> String {
    let world = world_with(commands, true);
    let tmux =
        Tmux::start(&world, 140, 40, "$VETTO tui --allow-write ~/steps -- sh ~/steps/script");
    // The record has its place by the time that the screen opens.
    tmux.wait("chain:");
    let count = |kind| world.events_of(kind).len();
    for (index, command) in commands.iter().enumerate() {
        let done = world.path(&format!("~/steps/{index}"));
        wait_for(command, || {
            let (is_done, answered) = (done.exists(), count("approval_resolved"));
            if tmux.screen().contains(" REQUEST ") {
                tmux.keys(&["C-\\", "y"]);
                wait_for("the answer", || {
                    (count("approval_resolved") > answered
                        || count("approval_requested") == answered)
                        .then_some(())
                });
                return None;
            }
            (is_done && held(&world).is_empty()).then_some(())
        });
        world.write(&format!("~/steps/{index}.go"), "");
    }
    tmux.wait("exit=0");
    outcome(&world)
}

fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |it| it.parse().unwrap());
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |it| it.parse().unwrap());
    ProptestConfig {
        cases,
        max_shrink_iters: 30,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(seed),
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(4))]

    #[test]
    fn with_everything_approved_inside_is_as_outside(commands in prop::collection::vec(command(), 4..14)) {
        let outside = world_with(&commands, false);
        outside.outside("sh ~/steps/script").ok();
        prop_assert_eq!(play_approving(&commands), outcome(&outside));
    }
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn with_nothing_approved_no_content_of_the_session_reaches_the_host(
        tier in select(&["full", "fs-only"]),
        commands in prop::collection::vec(command(), 4..30),
    ) {
        let commands = [commands, vec!["echo agent > vetto.toml".into()]].concat();
        let search = format!("grep -ls agent {} vetto.toml .git/config .git/hooks/* .claude/commands/*; :", PATHS.join(" "));
        let (inside, outside) = (world_with(&commands, false), world_with(&commands, false));
        inside.inside(&["--tier", tier, "--allow-write", "~/steps"], "sh ~/steps/script").ok();
        outside.outside("sh ~/steps/script").ok();
        prop_assert!(outside.outside(&search).ok().contains("vetto.toml"));
        prop_assert_eq!(inside.outside(&search).ok(), "");
        prop_assert!(held(&inside).contains(&"vetto.toml".to_owned()));
    }
}
