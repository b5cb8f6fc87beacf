//! Decides how many worker threads answer intercepted calls, and on which processors.
//!
//! An answer pulls its caller onto the worker's processor, so a single worker would run all the
//! threads of a parallel search on one. Under contention there is a worker for each calling thread,
//! pinned to its own processor. Every call wakes every idle worker, so the extra ones then exit.
//! They also exit if a [`Trial`] shows them to be no quicker than one.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::sys::{HostPid, lock};

const MAX_WORKERS: usize = 4;
/// There is contention if this many calls come within `CONTENTION_TIME`, and `MIN_SWITCHES` of them
/// follow a call of another thread. The start-up of a few compilers is too short and too sparse for
/// that.
const WINDOW: u32 = 512;
const CONTENTION_TIME: Duration = Duration::from_millis(20);
const MIN_SWITCHES: u32 = WINDOW / 4;
/// The windows in which several workers must beat one, and how many one keeps if they do not.
const TRIAL_WINDOWS: u32 = 3;
const REST_WINDOWS: u32 = 64;
/// A longer window spans the end of one command, so it says nothing of the next.
const PAUSE: Duration = Duration::from_millis(200);

pub struct WorkerPool {
    allowed: CpuSet,
    /// The processor of each worker that there could be.
    processors: Vec<usize>,
    /// How many threads contended in the latest window, or 1 while one worker is enough.
    contention: AtomicUsize,
    state: Mutex<State>,
}

struct State {
    traffic: Traffic,
    trial: Trial,
    /// Which of the extra workers are running.
    running: [bool; MAX_WORKERS],
}

/// The calls of the present window.
struct Traffic {
    since: Instant,
    calls: u32,
    switches: u32,
    latest: u32,
    /// A bit for each calling thread.
    callers: u64,
}

impl Traffic {
    fn new(since: Instant) -> Self {
        Self { since, calls: 0, switches: 0, latest: 0, callers: 0 }
    }

    /// Counts a call. At the end of a window, gives the number of threads that contended in it, or
    /// 1, and how long it took.
    fn count(&mut self, tid: u32, now: impl FnOnce() -> Instant) -> Option<(usize, Duration)> {
        self.calls += 1;
        self.switches += u32::from(std::mem::replace(&mut self.latest, tid) != tid);
        self.callers |= 1 << (tid % u64::BITS);
        if self.calls < WINDOW {
            return None;
        }
        let now = now();
        let Self { since, switches, callers, .. } = std::mem::replace(self, Self::new(now));
        let contended = switches >= MIN_SWITCHES && now - since < CONTENTION_TIME;
        Some((if contended { callers.count_ones() as usize } else { 1 }, now - since))
    }
}

/// Whether several workers pay. They need a yield to reach the caller, and on some kernels it does
/// not if the sandbox is in a scheduling group of its own, as with autogroups.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trial {
    /// One worker answers, for at least this many more windows.
    Resting(u32),
    /// Several have `left` more windows to be quicker than one was in the window before them.
    Running {
        alone: Duration,
        left: u32,
    },
    Passed,
}

impl Trial {
    /// What follows a window that `took` this long.
    fn after(self, is_contended: bool, took: Duration) -> Self {
        match self {
            _ if took > PAUSE => Self::Resting(0),
            Self::Resting(left @ 1..) => Self::Resting(left - 1),
            // Several workers can be so slow that the calls no longer count as contention.
            Self::Running { alone, .. } if !is_contended && took > alone => {
                Self::Resting(REST_WINDOWS)
            }
            _ if !is_contended => Self::Resting(0),
            Self::Resting(_) => Self::Running { alone: took, left: TRIAL_WINDOWS },
            Self::Running { alone, .. } if took < alone.mul_f32(0.9) => Self::Passed,
            Self::Running { left: 1, .. } => Self::Resting(REST_WINDOWS),
            Self::Running { alone, left } => Self::Running { alone, left: left - 1 },
            Self::Passed => Self::Passed,
        }
    }
}

impl WorkerPool {
    pub fn new() -> Self {
        let (allowed, here) = (sched_getaffinity(None).unwrap_or_default(), sched_getcpu());
        // Start at the current processor, so that concurrent sessions do not all choose the same
        // ones.
        let in_turn = (here..CpuSet::MAX_CPU).chain(0..here);
        let processors = in_turn.filter(|cpu| allowed.is_set(*cpu)).take(MAX_WORKERS).collect();
        let state = Mutex::new(State {
            traffic: Traffic::new(Instant::now()),
            trial: Trial::Resting(0),
            running: [false; MAX_WORKERS],
        });
        Self { allowed, processors, contention: AtomicUsize::new(1), state }
    }

    fn wanted(&self) -> usize {
        self.contention.load(Ordering::Relaxed).min(self.processors.len()).max(1)
    }

    /// Whether several threads call, and each can have a worker of its own.
    pub fn one_per_caller(&self) -> bool {
        (2..=self.processors.len()).contains(&self.contention.load(Ordering::Relaxed))
    }

    /// Counts a call of thread `tid`, and gives a worker that the caller must now start.
    pub fn count(&self, tid: HostPid) -> Option<Worker> {
        let State { traffic, trial, running } = &mut *lock(&self.state);
        let (callers, took) = traffic.count(tid.0, Instant::now)?;
        *trial = trial.after(callers > 1, took);
        let contention = if matches!(trial, Trial::Resting(_)) { 1 } else { callers };
        self.contention.store(contention, Ordering::Relaxed);
        let number = (1..self.wanted()).find(|number| !running[*number])?;
        running[number] = true;
        Some(Worker { number, pinned: false })
    }

    /// Moves the calling thread to where `worker` belongs, and says whether it is still wanted.
    pub fn keep(&self, worker: &mut Worker) -> bool {
        let wanted = self.wanted();
        if worker.number >= wanted {
            lock(&self.state).running[worker.number] = false;
            return false;
        }
        let pinned = wanted > 1;
        if worker.pinned != pinned {
            worker.pinned = pinned;
            let mut own = CpuSet::new();
            own.set(self.processors[worker.number]);
            // A worker that cannot move is only slower.
            let _ = sched_setaffinity(None, if worker.pinned { &own } else { &self.allowed });
        }
        if worker.pinned {
            // Yield first: a worker that is runnable, not asleep in `receive`, is not woken by the
            // calls that are meant for the others.
            std::thread::yield_now();
        }
        true
    }
}

/// One answering thread. The default is the first, which is always wanted.
#[derive(Default)]
pub struct Worker {
    number: usize,
    pinned: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quick_calls_of_threads_in_turns_contend() {
        let contention = |tid: fn(u32) -> u32, took: Duration| {
            let start = Instant::now();
            let mut traffic = Traffic::new(start);
            (0..WINDOW).find_map(|call| traffic.count(tid(call), || start + took)).map(|it| it.0)
        };
        assert_eq!(contention(|call| 100 + call % 3, CONTENTION_TIME / 2), Some(3));
        assert_eq!(contention(|call| 100 + call % 3, CONTENTION_TIME * 2), Some(1));
        assert_eq!(contention(|_| 100, CONTENTION_TIME / 2), Some(1));
        // The programs of a script, one after another.
        assert_eq!(contention(|call| 100 + call / 32, CONTENTION_TIME / 2), Some(1));
    }

    #[test]
    fn several_workers_stay_only_if_they_are_quicker() {
        let after = |windows: &[u64]| {
            let took = windows.iter().map(|took| Duration::from_millis(*took));
            took.fold(Trial::Resting(0), |trial, took| trial.after(true, took))
        };
        assert_eq!(after(&[9, 10, 5, 12, 12]), Trial::Passed);
        assert_eq!(after(&[9, 12, 9, 12, 5]), Trial::Resting(REST_WINDOWS - 1));
        assert_eq!(after(&[9]).after(false, CONTENTION_TIME), Trial::Resting(REST_WINDOWS));
        assert_eq!(after(&[9]).after(false, PAUSE * 2), Trial::Resting(0));
        assert_eq!(Trial::Passed.after(false, CONTENTION_TIME), Trial::Resting(0));
    }
}
