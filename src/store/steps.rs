//! The steps of a live session. [`LiveSteps`] stands before the recorder, and writes a
//! `step_started` ahead of the first event of each step.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::Recorder;
use super::cap::{ROUTINE_BYTES, RoutineCap};
use crate::agent::{Preset, find_preset};
use crate::event::field::Field;
use crate::event::meta::{Exec, SessionStarted};
use crate::event::{Body, Draft, Proc, Sensitive, Sink};
use crate::redact::Redactor;
use crate::state::{CommandLine, Decided, Progress, Tracker};
use crate::sys::lock;

/// A step that has changed no file for this long has paused.
const QUIET: Duration = Duration::from_secs(1);
/// A step that keeps changing files is reported this often, so that an alarm does not wait for it.
const BUSY: Duration = Duration::from_secs(3);
/// The most bytes of command lines that are kept in memory. The oldest go first.
const COMMAND_BYTES: usize = 2 << 20;
/// About what the map needs for each of them.
const ENTRY_BYTES: usize = 64;

pub type ProgressHook = Box<dyn Fn(u32, Progress) + Send + Sync>;

#[derive(Default)]
struct Tracking {
    tracker: Tracker,
    /// When each step first and last changed a file since its progress was reported.
    changed_at: BTreeMap<u32, (Instant, Instant)>,
    /// Each step's redacted command line, and their size.
    commands: BTreeMap<u32, Sensitive>,
    command_bytes: usize,
    closed: bool,
}

impl Tracking {
    fn keep_command(&mut self, step: u32, command: Sensitive) {
        let size = |command: &Sensitive| command.as_str().len() + ENTRY_BYTES;
        self.command_bytes += size(&command);
        self.command_bytes -= self.commands.insert(step, command).as_ref().map_or(0, size);
        while self.command_bytes > COMMAND_BYTES
            && let Some((_, oldest)) = self.commands.pop_first()
        {
            self.command_bytes -= size(&oldest);
        }
    }
}

pub struct LiveSteps {
    recorder: Arc<Recorder>,
    /// The size of the log past which routine events are only counted.
    routine_bytes: u64,
    cap: Mutex<RoutineCap>,
    project: PathBuf,
    preset: Option<Preset>,
    redactor: Redactor,
    tracking: Mutex<Tracking>,
    changed: Condvar,
    on_progress: OnceLock<ProgressHook>,
}

impl LiveSteps {
    /// `preset` is the session's, with what the user's settings add to it.
    pub fn new(
        recorder: Arc<Recorder>,
        started: &SessionStarted,
        preset: Option<&Preset>,
        redactor: Redactor,
    ) -> Arc<Self> {
        Self::with_cap(recorder, started, preset, redactor, ROUTINE_BYTES)
    }

    pub(super) fn with_cap(
        recorder: Arc<Recorder>,
        started: &SessionStarted,
        preset: Option<&Preset>,
        redactor: Redactor,
        routine_bytes: u64,
    ) -> Arc<Self> {
        Arc::new(Self {
            recorder,
            routine_bytes,
            cap: Mutex::default(),
            project: started.project.as_str().into(),
            preset: preset.or_else(|| find_preset(started.agent.as_str())).cloned(),
            redactor,
            tracking: Mutex::default(),
            changed: Condvar::new(),
            on_progress: OnceLock::new(),
        })
    }

    /// Has `hook` called, on any thread, whenever a step pauses or ends. It must not block. Only the
    /// first hook is kept.
    pub fn on_progress(self: &Arc<Self>, hook: ProgressHook) -> io::Result<()> {
        if self.on_progress.set(hook).is_ok() {
            let this = Arc::clone(self);
            std::thread::Builder::new().name("steps".into()).spawn(move || this.report_pauses())?;
        }
        Ok(())
    }

    /// The step in which `proc` is about to change `path`, one of the user's files. `None` for
    /// housekeeping that only refreshes git's index.
    pub fn changing(&self, proc: &Proc, path: &Path) -> Option<u32> {
        let mut tracking = lock(&self.tracking);
        let decided = tracking.tracker.changing(proc.pid, path);
        let step = decided.step?;
        if self.on_progress.get().is_some() {
            let now = Instant::now();
            let first = || {
                self.changed.notify_one();
                (now, now)
            };
            tracking.changed_at.entry(step).or_insert_with(first).1 = now;
        }
        self.record(tracking, decided, Some(proc));
        Some(step)
    }

    /// Names and records the program that `proc` has begun to run. Nothing of `argv` is recorded
    /// unless `exec` holds it already.
    pub fn executed(&self, proc: &Proc, mut exec: Exec, argv: &[String]) {
        let path = exec.path.clone();
        let line = CommandLine::new(path.as_str(), proc.comm.as_str(), argv, self.preset.as_ref());
        line.describe(&mut exec);
        let script = line.script();
        let mut tracking = lock(&self.tracking);
        let decided = tracking.tracker.executed(proc, &mut exec, script.is_some());
        if let Some(step) = decided.step.filter(|_| decided.gives_command) {
            let words = script.map_or_else(|| line.words(), |script| vec![script]);
            let mut command = Sensitive::from(self.redactor.redact_args(&words).join(" "));
            if command.scrub(&self.redactor).is_ok() {
                exec.command = exec.argv.is_some().then(|| command.clone());
                tracking.keep_command(step, command);
            }
        }
        self.record(tracking, decided, Some(proc));
        self.pass_on(Body::ExecObserved(exec).by(proc.clone()), None);
    }

    /// The redacted command line of `step`, if it is still in memory.
    pub fn command(&self, step: u32) -> Option<Sensitive> {
        lock(&self.tracking).commands.get(&step).cloned()
    }

    /// Gives `draft` to the recorder, or counts it if it is routine and the log has reached its cap.
    fn pass_on(&self, draft: Draft, nested_in: Option<u32>) {
        if self.recorder.size() < self.routine_bytes {
            self.recorder.emit(draft);
        } else {
            lock(&self.cap).admit(draft, nested_in, |draft| self.recorder.emit(draft));
        }
    }

    /// Records what was only counted, and stops reporting pauses.
    pub fn close(&self) {
        lock(&self.cap).take().into_iter().for_each(|counted| self.recorder.emit(counted));
        lock(&self.tracking).closed = true;
        self.changed.notify_one();
    }

    /// Records the start of a step while `tracking` is still locked, so that the numbers are in
    /// order. Then reports the progress.
    fn record(&self, mut tracking: MutexGuard<Tracking>, decided: Decided, proc: Option<&Proc>) {
        if let Some(started) = decided.started {
            self.recorder.emit(Body::StepStarted(started).by(proc.cloned()));
        }
        if let Some(((step, progress), hook)) = decided.progress.zip(self.on_progress.get()) {
            tracking.changed_at.remove(&step);
            drop(tracking);
            hook(step, progress);
        }
    }

    fn report_pauses(&self) {
        let mut tracking = lock(&self.tracking);
        while !tracking.closed {
            let left = |(&step, (first, last)): (&u32, &(Instant, Instant))| {
                (step, (*first + BUSY).min(*last + QUIET).saturating_duration_since(Instant::now()))
            };
            tracking = match tracking.changed_at.iter().map(left).min_by_key(|(_, left)| *left) {
                None => self.changed.wait(tracking).unwrap_or_else(PoisonError::into_inner),
                Some((step, Duration::ZERO)) => {
                    let progress = Some((step, Progress::Paused));
                    self.record(tracking, Decided { progress, ..Decided::default() }, None);
                    lock(&self.tracking)
                }
                Some((_, left)) => {
                    let woken = self.changed.wait_timeout(tracking, left);
                    woken.unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
    }
}

impl Sink for LiveSteps {
    fn emit(&self, draft: Draft) {
        let (proc, mut nested_in) = (draft.proc.as_ref(), None);
        if let Body::FileObserved(file) = &draft.body {
            if let Some((proc, path)) = proc.zip(file.changes_in(&self.project)) {
                self.changing(proc, path);
            }
        } else {
            let mut tracking = lock(&self.tracking);
            let decided = tracking.tracker.apply(&draft.body, proc);
            nested_in = decided.step.filter(|_| decided.nested);
            self.record(tracking, decided, proc);
        }
        self.pass_on(draft, nested_in);
    }
}
