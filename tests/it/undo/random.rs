//! Seeded sessions of random file operations and git commands. `UNDO_SEEDS=100..200` runs others.

use std::collections::BTreeSet;
use std::ops::Range;

use proptest::prelude::{
    RngExt,
    prop::test_runner::{RngAlgorithm, TestRng},
};

use super::{Live, Tree, await_settled, git_state, store, tree};
use crate::support::World;

const STEPS: usize = 10;
const NAMES: [&str; 10] = ["a", "b", "big", "d", "d/a", "d/e", "d/e/b", "'s p'", "ignored", "new"];

/// `A` and `B` stand for names, and `N` for a number.
const FILE_OPERATIONS: [&str; 22] = [
    "echo N >> A",
    "seq N N9 > A",
    ": > A",
    "sed -i 1s/^/N/ A",
    "truncate -s N A",
    "cp big A",
    "rm A",
    "rm -rf A",
    "mkdir -p A",
    "mv A B",
    "mv -T A B",
    "cp -a A B",
    "ln A B",
    "ln -f A B; echo N >> B",
    "ln -sfn A B",
    "chmod 755 A",
    "chmod -R go-r,u-w A; chmod u+w A",
    "rm -rf A; mkdir A; echo N > A/a",
    "rm -rf A; echo N > A",
    "exec 3>> A; mv A B; echo N >&3",
    "python3 -Sc 'import mmap, os, sys; f = os.open(sys.argv[1], 2); m = mmap.mmap(f, 0); os.close(f); m[:1] = b\"N\"[:1]' A",
    "python3 -Sc 'import sqlite3; d = sqlite3.connect(\"db\"); d.executescript(\"pragma journal_mode = wal; insert into t values (N)\")'",
];

const GIT_OPERATIONS: [&str; 11] = [
    "git add -A; git commit -m N",
    "git add A",
    "git reset --hard",
    "git reset --hard HEAD~",
    "git clean -fdx",
    "git stash -u",
    "git stash clear",
    "git checkout -b bN",
    "git checkout side",
    "git pack-refs --all",
    "git branch -D side; git reflog expire --expire=now --all; git gc --prune=now",
];

fn seeds() -> Range<u64> {
    let range = std::env::var("UNDO_SEEDS").unwrap_or("0..3".into());
    let (first, end) = range.split_once("..").expect("UNDO_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

struct Case {
    world: World,
    random: TestRng,
    /// What has happened, for a failure's message.
    log: Vec<String>,
}

impl Case {
    fn new(seed: u64, kind: u8) -> Self {
        let world = World::new();
        world.git_init();
        world.outside(
            "mkdir -p d/e; seq 20 > a; seq 5 > d/a; seq 9 > d/e/b; echo ignored > .gitignore
             git add -A; git commit -qm second; git checkout -qb side; echo side > b; git add b
             git commit -qm side; git checkout -q main; echo stashed >> a; git stash -q
             echo edited >> d/a; seq 3 > ignored; ln ignored b; yes | head -c 1100000 > big
             python3 -Sc 'import sqlite3; sqlite3.connect(\"db\").executescript(\"create table t (n)\")'",
        ).ok();
        let mut bytes = [kind; 32];
        bytes[..8].copy_from_slice(&seed.to_le_bytes());
        Self {
            world,
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &bytes),
            log: vec![format!("seed {seed}")],
        }
    }

    fn pick<'a>(&mut self, among: &[&'a str]) -> &'a str {
        among[self.random.random_range(..among.len())]
    }

    fn fill(&mut self, template: &str) -> String {
        let (a, b, n) =
            (self.pick(&NAMES), self.pick(&NAMES), self.random.random_range(1..50).to_string());
        let word = |word: &str| match word {
            "A" | "A;" | "A/a" => word.replace('A', a),
            "B" | "B;" => word.replace('B', b),
            _ => word.replace('N', &n),
        };
        let script = Vec::from_iter(template.split(' ').map(word)).join(" ");
        self.log.push(script.clone());
        script
    }

    fn script(&mut self) -> String {
        let operations = (0..self.random.random_range(1..4)).map(|_| {
            let among: &[_] =
                if self.random.random_ratio(1, 4) { &GIT_OPERATIONS } else { &FILE_OPERATIONS };
            // In a subshell, since a failed `exec` ends its shell.
            format!("({} )", self.pick(among)).replacen('(', "( ", 1)
        });
        let template = Vec::from_iter(operations).join(" ; ");
        self.fill(&template)
    }

    fn start(&mut self) -> Live {
        let tier = self.pick(&["full", "fs-only"]);
        self.log.push(tier.into());
        Live::start(&self.world, &["--tier", tier])
    }

    fn state(&self) -> (Tree, String) {
        (tree(&self.world), git_state(&self.world))
    }

    /// Runs vetto, which must leave nothing alone and bring the project to `expected`.
    #[track_caller]
    fn expect(&mut self, args: &[&str], expected: &(Tree, String)) -> String {
        let ran = self.world.vetto(args);
        self.log.push(format!("{args:?}: {}{}", ran.stdout, ran.stderr));
        let now = self.state();
        let differing = now
            .0
            .keys()
            .chain(expected.0.keys())
            .filter(|it| now.0.get(*it) != expected.0.get(*it));
        let differing =
            BTreeSet::from_iter(differing.map(|it| (it, now.0.get(it), expected.0.get(it))));
        assert!(differing.is_empty() && ran.code == 0, "{differing:#?}\n{}", self.log.join("\n"));
        assert_eq!(now.1, expected.1, "{}", self.log.join("\n"));
        ran.stdout
    }

    /// Undoes as `args` say, which must give `expected`, and redoes that.
    #[track_caller]
    fn there_and_back(&mut self, args: &[&str], expected: &(Tree, String)) {
        let before = self.state();
        if !self.expect(args, expected).starts_with("nothing") {
            self.expect(&["redo"], &before);
        }
    }
}

#[test]
fn each_step_goes_back_exactly_and_comes_again() {
    for seed in seeds() {
        let mut case = Case::new(seed, 0);
        let (mut live, mut steps) = (case.start(), Vec::new());
        for _ in 0..STEPS {
            let (before, script) = (case.state(), case.script());
            steps.push((live.step(&script), before));
        }
        live.end();
        let started = case.world.events_of("step_started");
        let number = |pid: &str| {
            let mut metas = started.iter().map(|event| &event["meta"]);
            metas.find(|meta| meta["pids"][0] == pid.parse::<u64>().unwrap()).unwrap()["step"]
                .to_string()
        };
        case.there_and_back(&["undo"], &steps[0].1);
        let (pid, before) = &steps[case.random.random_range(..STEPS)];
        case.there_and_back(&["undo", "--from", &number(pid)], before);
        for (pid, before) in steps.iter().rev() {
            case.expect(&["undo", "--step", &number(pid)], before);
        }
    }
}

#[test]
fn overlapping_steps_go_back_exactly_even_after_a_kill() {
    for seed in seeds() {
        let mut case = Case::new(seed, 1);
        let (first, mut live) = (case.state(), case.start());
        live.send("go=${TMPDIR:-/tmp}/go; export go; mkfifo $go; echo");
        let writer = case.fill("command exec 3>> A; echo N >&3; echo; read x < $go; echo late >&3");
        live.send(&format!("sh -c {} 2>/dev/null & writer=$!", shlex::try_quote(&writer).unwrap()));
        for _ in 0..STEPS / 2 {
            let [a, b] = [case.script(), case.script()]
                .map(|it| shlex::try_quote(&it).unwrap().into_owned());
            // Git is not safe beside a change of the files that it reads.
            let joint = if a.contains("git ") || b.contains("git ") { ";" } else { "&" };
            live.send(&format!("sh -c {a} >/dev/null 2>&1 {joint} sh -c {b} >/dev/null 2>&1; [ $! = $writer ] || wait $!; echo"));
        }
        if seed % 2 == 0 {
            live.kill();
        } else {
            live.send("echo > $go; wait; echo");
            live.end();
        }
        case.there_and_back(&["undo"], &first);
        case.expect(&["undo"], &first);
    }
}

#[test]
fn no_edit_of_the_host_is_lost() {
    for seed in seeds() {
        let mut case = Case::new(seed, 2);
        let (first, mut live) = (case.state(), case.start());
        let edit = |case: &mut Case, number: usize| {
            let script = case.fill(&format!(
                "[ ! -h A ] && [ $(stat -c %s A || echo 0) -lt 500 ] && echo host-{number}- >> A"
            ));
            case.world.outside(&script);
        };
        let is_concurrent = seed % 2 == 0;
        for number in 0..STEPS {
            live.step(&case.script());
            if is_concurrent && number % 3 == 0 {
                await_settled(&store(&case.world));
                edit(&mut case, number);
            }
        }
        live.end();
        let ended = tree(&case.world);
        (STEPS..STEPS + 2).for_each(|number| edit(&mut case, number));
        let (edited, ran) = (case.state(), case.world.vetto(&["undo"]));
        let (undone, _) = case.state();
        let story = format!("{}\n{ran:#?}\n{:#?}\n{undone:#?}", case.log.join("\n"), edited.0);
        assert!(ran.code <= 1, "{story}");
        for mark in (0..STEPS + 2).map(|number| format!("host-{number}-")) {
            let has_it = |tree: &Tree| tree.values().any(|content| content.contains(&mark));
            assert!(!has_it(&edited.0) || has_it(&undone), "{mark} is lost: {story}");
        }
        if !is_concurrent {
            let touched =
                Vec::from_iter(edited.0.keys().filter(|it| edited.0.get(*it) != ended.get(*it)));
            for path in first.0.keys().chain(undone.keys()) {
                let is_near = touched.iter().any(|it| it.starts_with(path) || path.starts_with(it));
                let is_named = ran.stdout.contains(&format!("left {} alone", path.display()));
                assert!(
                    is_near || is_named || first.0.get(path) == undone.get(path),
                    "{path:?}: {story}"
                );
            }
        }
        if !ran.stdout.starts_with("nothing") {
            case.expect(&["redo"], &edited);
        }
    }
}
