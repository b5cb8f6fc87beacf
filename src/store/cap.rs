//! The cap on routine events. Once a log has reached it, allowed file accesses and the processes
//! deep within a step are only counted. Everything else is still written.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::event::meta::{EventsCounted, StepStarted};
use crate::event::{Body, Draft};

/// The size of a log at which the cap takes effect.
pub const ROUTINE_BYTES: u64 = 100_000_000;
/// The least time between two `events_counted`.
const INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct RoutineCap {
    /// By pid, the step of each running process whose start was only counted.
    unrecorded: HashMap<u32, u32>,
    counted: EventsCounted,
    written_at: Option<Instant>,
}

impl RoutineCap {
    /// Passes `write` what is to be written in place of `draft`. `nested_in` is the step, if the
    /// draft is the fork of a process that is not needed to name that step.
    pub fn admit(&mut self, draft: Draft, nested_in: Option<u32>, mut write: impl FnMut(Draft)) {
        let pid = draft.proc.as_ref().map_or(0, |proc| proc.pid);
        let step = self.unrecorded.get(&pid).copied();
        match (&draft.body, step, nested_in) {
            (Body::FileObserved(_), ..) => self.counted.files += 1,
            (Body::ChildStarted(_), _, Some(step)) => {
                self.unrecorded.insert(pid, step);
                self.counted.processes += 1;
            }
            (Body::ExecObserved(exec), Some(_), _) if !exec.force_push => self.counted.execs += 1,
            (Body::ChildExited(_), Some(_), _) => drop(self.unrecorded.remove(&pid)),
            (_, Some(step), _) => {
                // The process has done something of note, so the log must say which step it is in.
                self.unrecorded.remove(&pid);
                let joined = StepStarted { step, pids: vec![pid], ..StepStarted::default() };
                write(Body::StepStarted(joined).by(draft.proc.clone()));
                write(draft);
            }
            _ => write(draft),
        }
        if self.written_at.is_none_or(|at| at.elapsed() >= INTERVAL) {
            self.take().into_iter().for_each(write);
        }
    }

    /// The event for what was counted since the last one.
    pub fn take(&mut self) -> Option<Draft> {
        if self.counted == EventsCounted::default() {
            return None;
        }
        self.written_at = Some(Instant::now());
        Some(Body::EventsCounted(std::mem::take(&mut self.counted)).into())
    }
}
