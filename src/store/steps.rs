//! The steps of a live session. [`LiveSteps`] stands before the recorder, and writes a
//! `step_started` ahead of the first event of each step.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::event::meta::SessionStarted;
use crate::event::{Body, Bus, Draft, Proc, Sink};
use crate::state::{Decided, Progress, Tracker};
use crate::sys::lock;

/// A step that has changed no file for this long has paused.
const QUIET: Duration = Duration::from_secs(1);

pub type ProgressHook = Box<dyn Fn(u32, Progress) + Send + Sync>;

#[derive(Default)]
struct Tracking {
    tracker: Tracker,
    /// When each step last changed a file, unless its progress has been reported since.
    changed_at: BTreeMap<u32, Instant>,
    closed: bool,
}

pub struct LiveSteps {
    recorder: Bus,
    project: PathBuf,
    tracking: Mutex<Tracking>,
    changed: Condvar,
    on_progress: OnceLock<ProgressHook>,
}

impl LiveSteps {
    pub fn new(recorder: Bus, started: &SessionStarted) -> Arc<Self> {
        Arc::new(Self {
            recorder,
            project: started.project.as_str().into(),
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
        if self.on_progress.get().is_some()
            && tracking.changed_at.insert(step, Instant::now()).is_none()
        {
            self.changed.notify_one();
        }
        self.record(tracking, decided, Some(proc));
        Some(step)
    }

    /// Stops reporting pauses.
    pub fn close(&self) {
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
            let oldest = tracking.changed_at.iter().min_by_key(|(_, at)| **at);
            tracking = match oldest.map(|(&step, at)| (step, QUIET.saturating_sub(at.elapsed()))) {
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
        let proc = draft.proc.as_ref();
        if let Body::FileObserved(file) = &draft.body {
            if let Some((proc, path)) = proc.zip(file.changes_in(&self.project)) {
                self.changing(proc, path);
            }
        } else {
            let mut tracking = lock(&self.tracking);
            let decided = tracking.tracker.apply(&draft.body, proc);
            self.record(tracking, decided, proc);
        }
        self.recorder.emit(draft);
    }
}
