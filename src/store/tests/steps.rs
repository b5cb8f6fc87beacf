//! Steps, bursts and the cap, from a live session's events to the fold of its log.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::event::Sink;
use crate::state::{MAX_STEPS, Step};

/// A session whose command is process 2.
struct Live {
    _home: TempDir,
    recorder: Arc<Recorder>,
    steps: Arc<LiveSteps>,
    session: SessionFiles,
    running: BTreeMap<u32, Proc>,
}

impl Live {
    fn new(agent: &str, cap: u64) -> Self {
        let (_home, writer, session) = writer();
        let hooks = RecorderHooks { on_change: Arc::new(|| {}), on_failure: Arc::new(|| {}) };
        let recorder = Recorder::start(writer, hooks).unwrap();
        let (project, agent) = ("/p".into(), agent.into());
        let started = SessionStarted { project, agent, steps: true, ..SessionStarted::default() };
        let steps = LiveSteps::with_cap(recorder.clone(), &started, None, Redactor::default(), cap);
        steps.emit(Body::SessionStarted(started).into());
        let mut live = Self { _home, recorder, steps, session, running: BTreeMap::new() };
        live.fork(1, 2);
        live
    }

    fn fork(&mut self, ppid: u32, pid: u32) {
        self.running.insert(pid, Proc { pid, ppid, ..Proc::default() });
        self.emit(pid, Body::ChildStarted(ChildStarted {}));
    }

    fn exec(&mut self, pid: u32, line: &str) {
        let argv = shlex::split(line).unwrap();
        let proc = self.running.get_mut(&pid).unwrap();
        proc.comm = argv[0].as_str().into();
        let exec = Exec { argv0: proc.comm.clone(), ..Exec::default() };
        self.steps.executed(proc, exec, &argv);
    }

    fn run(&mut self, ppid: u32, pid: u32, line: &str) {
        self.fork(ppid, pid);
        self.exec(pid, line);
    }

    fn exit(&mut self, pid: u32, code: i32) {
        self.emit(pid, Body::ChildExited(ChildExited { exit_code: Some(code), signaled: false }));
        self.running.remove(&pid);
    }

    fn emit(&self, pid: u32, body: Body) {
        self.steps.emit(body.by(self.running[&pid].clone()));
    }

    fn access(&self, pid: u32, access: Access, path: &str) {
        let file = FileObserved { path: path.into(), access: Some(access), to: None };
        self.emit(pid, Body::FileObserved(file));
    }

    fn finish(&self) -> SessionState {
        self.steps.close();
        self.recorder.close([ended()]);
        let mut state = SessionState::default();
        assert_eq!(fold(&self.session, &mut state, |_| {}).unwrap().exit_code(), 0);
        state
    }
}

fn rows(state: &SessionState) -> Vec<String> {
    let row = |step: &Step| {
        let results = step.results(false, ToString::to_string).into_iter().map(|(text, _)| text);
        let results = results.filter(|text| !text.starts_with(|c: char| c.is_ascii_digit()));
        let results: String = results.map(|text| format!("; {text}")).collect();
        format!("{} {} {}{results}", step.number, step.mark(false).0, step.name())
    };
    state.steps.iter().map(row).collect()
}

#[test]
fn launchers_and_housekeeping_take_no_number_unless_they_do_something() {
    let mut live = Live::new("claude", u64::MAX);
    live.exec(2, "npx claude");
    live.run(2, 3, "sh -c claude");
    live.run(3, 4, "claude");
    live.run(4, 5, "git status");
    live.access(5, Access::Create, "/p/.git/index.lock");
    live.access(4, Access::Write, "/p/a");
    live.access(4, Access::Write, "/p/b");
    live.run(4, 6, "bash -c 'npm run dev'");
    live.run(6, 7, "npm run dev");
    live.run(7, 8, "vite");
    live.exit(6, 0);
    live.run(4, 9, "bash -c 'x'");
    live.run(9, 10, "git push -f");
    live.emit(8, Body::FsDenial(denial("/etc/x")));
    live.exit(10, 0);
    live.exit(9, 0);
    live.access(5, Access::Delete, "/p/c");
    live.exit(5, 0);
    live.emit(4, Body::SecretDenial(denial("/key")));
    let expected = [
        "1 ✓ edit; touched a and more",
        "2 … npm run dev; DENIED /etc/x; running in the background",
        "3 ✓ git push -f; ! force push",
        "4 ✓ git status; touched c",
        "5 ✗ claude; SECRET /key",
    ];
    assert_eq!(rows(&live.finish()), expected);
    assert_eq!(live.steps.command(2).unwrap().as_str(), "npm run dev");
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// With the cap reached from the start, and without.
    #[test]
    fn the_fold_gives_each_action_the_step_that_the_live_session_gave_it(
        actions in prop::collection::vec((0..8u8, any::<prop::sample::Index>(), 3..12u32), 0..120),
        capped in any::<bool>(),
    ) {
        let mut live = Live::new("codex", if capped { 0 } else { u64::MAX });
        live.exec(2, "codex");
        let mut expected = BTreeMap::<u32, u64>::new();
        for (n, (action, which, new)) in actions.into_iter().enumerate() {
            let pid = *which.get(&Vec::from_iter(live.running.keys().copied()));
            match action {
                0 | 1 if !live.running.contains_key(&new) => live.fork(pid, new),
                2 if pid != 2 => live.exec(pid, ["git status", "bash -c x", "codex", "make"][n % 4]),
                3 if pid != 2 => live.exit(pid, 0),
                4 => live.steps.emit(Body::PromptSubmitted(PromptSubmitted {}).into()),
                5 => {
                    let step = live.steps.changing(&live.running[&pid], "/p/a".as_ref()).unwrap();
                    live.emit(pid, Body::FsDenial(denial(format!("/{n}"))));
                    *expected.entry(step).or_default() += 1;
                }
                _ => {}
            }
        }
        Vec::from_iter(live.running.keys().copied()).into_iter().for_each(|pid| live.exit(pid, 0));
        let state = live.finish();
        let refused = state.steps.iter().filter(|step| step.denials > 0);
        prop_assert_eq!(BTreeMap::from_iter(refused.map(|step| (step.number, step.denials))), expected);
        for number in 1..=state.steps.latest {
            prop_assert_eq!(state.steps.get(number).map(|step| step.running), Some(0));
        }
    }
}

#[test]
fn a_burst_is_a_few_small_events_in_which_every_path_is_found() {
    let mut live = Live::new("sh", u64::MAX);
    live.run(2, 3, "grep -r x");
    let path =
        |n: u32| format!("/home/someone/work/app/packages/part{}/src/component{n}.tsx", n / 8);
    (0..25_000).for_each(|n| live.access(3, Access::Read, &path(n)));
    let key =
        format!("/p/-----BEGIN {}-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSj", "PRIVATE KEY");
    [&key, "/p/last"].into_iter().for_each(|path| live.access(3, Access::Read, path));
    live.exit(3, 0);
    live.finish();
    assert!(fs::metadata(&live.session.log).unwrap().len() < 1_000_000);
    assert!(!fs::read_to_string(&live.session.log).unwrap().contains("MIIEvQ"));

    let events = events(&live.session);
    let files = events.iter().filter_map(|event| event.body.observed_files());
    let found: BTreeSet<_> = files.flat_map(|(_, paths)| paths.map(|path| path.as_str())).collect();
    assert!((0..25_000).all(|n| found.contains(&*path(n))) && found.contains("/p/last"));
    assert_eq!(events[events.len() - 2].body.kind(), "child_exited");

    let wanted = "part1543/src/Component12345.tsx";
    let matches = RowQuery { text: wanted.into(), ..RowQuery::default() }.matcher();
    let (find, mut hits) = (subject_finder(wanted), Vec::new());
    scan(&live.session, |raw| hits.extend(find(raw).filter(|_| matches(raw)))).unwrap();
    assert_eq!(hits, [format!("read {}", path(12_345))]);
}

#[test]
fn past_the_cap_routine_events_are_counted_and_steps_and_denials_are_kept() {
    let mut live = Live::new("sh", 0);
    live.run(2, 3, "make test");
    for pid in 4..1004 {
        live.run(3, pid, "cc");
        live.access(pid, Access::Read, "/p/a.c");
        if pid == 500 {
            live.emit(pid, Body::FsDenial(denial("/etc/x")));
        }
        live.exit(pid, 0);
    }
    live.exit(3, 2);
    let state = live.finish();
    assert_eq!(rows(&state), ["1 ✗ make test; DENIED /etc/x; exit 2"]);
    assert_eq!(state.counted, Some(EventsCounted { files: 1000, processes: 1000, execs: 1000 }));
    assert!(state.rows < 30 && state.gaps() == 0);
}

#[test]
fn only_the_latest_steps_are_kept_and_the_destructive_ones() {
    let mut live = Live::new("sh", u64::MAX);
    let total = MAX_STEPS as u32 + 500;
    for step in 1..=total {
        live.run(2, 3, if step == 7 { "git push -f" } else { "true" });
        live.exit(3, 0);
    }
    let steps = live.finish().steps.list();
    assert_eq!((steps.len(), steps.total()), (MAX_STEPS + 1, total.into()));
    assert_eq!([steps[0].number, steps[1].number], [7, 501]);
}

#[test]
fn a_force_push_is_never_housekeeping_and_only_tried_if_it_failed_itself() {
    let mut live = Live::new("claude", u64::MAX);
    live.exec(2, "claude");
    live.run(2, 3, "git push -f");
    live.exit(3, 1);
    live.run(2, 4, "bash -c x");
    for (pid, line, code) in [(5, "git push -f", 0), (6, "make", 2)] {
        live.run(4, pid, line);
        live.exit(pid, code);
    }
    live.exit(4, 2);
    let expected = [
        "1 ✗ git push -f; ! tried a force push; exit 1",
        "2 ✗ git push -f, make; ! force push; exit 2",
    ];
    assert_eq!(rows(&live.finish()), expected);
}

#[test]
fn the_steps_of_a_second_session_in_one_file_follow_the_firsts() {
    let mut state = SessionState::default();
    for program in ["make", "cc"] {
        let mut live = Live::new("sh", u64::MAX);
        live.run(2, 3, program);
        live.exit(3, 0);
        live.finish();
        events(&live.session).iter().for_each(|event| state.apply(event));
    }
    assert_eq!(rows(&state), ["1 ✓ make", "2 ✓ cc"]);
}

#[test]
fn a_burst_of_renames_has_no_more_paths_than_any_other() {
    let live = Live::new("sh", u64::MAX);
    for n in 0..1500 {
        let (path, to) = (format!("/p/a{n}").into(), Some(format!("/p/b{n}").into()));
        live.emit(2, Body::FileObserved(FileObserved { path, access: Some(Access::Rename), to }));
    }
    live.finish();
    let events = events(&live.session);
    let counts = events.iter().filter_map(|event| Some(event.body.observed_files()?.1.count()));
    let counts = Vec::from_iter(counts);
    assert!(counts.iter().all(|count| *count <= 1000) && counts.iter().sum::<usize>() == 3000);
}
