//! Decides how many threads answer watched calls, and on which processors.
//!
//! A caller and the thread that answers it hand one processor back and forth. So one thread would
//! draw all the callers of a parallel search onto its own, and there is a lane for each, pinned to
//! a processor. But every call wakes every idle lane, so the extra ones last only while calls crowd.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::sys::lock;

const MOST: usize = 4;
/// Calls crowd if this many come within `CROWDED`, and `TURNS` of them follow another thread's.
/// The start-up of a few compilers is too short and too sparse for that.
const WINDOW: u32 = 512;
const CROWDED: Duration = Duration::from_millis(20);
const TURNS: u32 = WINDOW / 4;

pub struct Lanes {
    allowed: CpuSet,
    /// The processor of each lane that there could be.
    processors: Vec<usize>,
    /// How many threads crowded in the latest window, or 1.
    crowd: AtomicUsize,
    state: Mutex<(Traffic, [bool; MOST])>,
}

/// The calls of the present window.
struct Traffic {
    since: Instant,
    calls: u32,
    turns: u32,
    latest: u32,
    /// A bit for each calling thread.
    callers: u64,
}

impl Traffic {
    fn new(since: Instant) -> Self {
        Self { since, calls: 0, turns: 0, latest: 0, callers: 0 }
    }

    /// Counts a call. At the end of a window, gives the number of threads that crowded in it, or 1.
    fn count(&mut self, tid: u32, now: impl FnOnce() -> Instant) -> Option<usize> {
        self.calls += 1;
        self.turns += u32::from(std::mem::replace(&mut self.latest, tid) != tid);
        self.callers |= 1 << (tid % u64::BITS);
        let now = (self.calls == WINDOW).then(now)?;
        let Self { since, turns, callers, .. } = std::mem::replace(self, Self::new(now));
        let crowded = turns >= TURNS && now - since < CROWDED;
        Some(if crowded { callers.count_ones() as usize } else { 1 })
    }
}

impl Lanes {
    pub fn new() -> Self {
        let (allowed, here) = (sched_getaffinity(None).unwrap_or_default(), sched_getcpu());
        // From here on, so that sessions side by side do not all choose the same.
        let in_turn = (here..CpuSet::MAX_CPU).chain(0..here);
        let processors = in_turn.filter(|cpu| allowed.is_set(*cpu)).take(MOST).collect();
        let state = Mutex::new((Traffic::new(Instant::now()), [false; MOST]));
        Self { allowed, processors, crowd: AtomicUsize::new(1), state }
    }

    fn wanted(&self) -> usize {
        self.crowd.load(Ordering::Relaxed).min(self.processors.len()).max(1)
    }

    /// Whether several threads call, and each can have a lane of its own.
    pub fn one_each(&self) -> bool {
        (2..=self.processors.len()).contains(&self.crowd.load(Ordering::Relaxed))
    }

    /// Counts a call of thread `tid`, and gives a lane that the caller must now start.
    pub fn count(&self, tid: u32) -> Option<Lane> {
        let (traffic, open) = &mut *lock(&self.state);
        self.crowd.store(traffic.count(tid, Instant::now)?, Ordering::Relaxed);
        let number = (1..self.wanted()).find(|number| !open[*number])?;
        open[number] = true;
        Some(Lane { number, pinned: false })
    }

    /// Moves the calling thread to where `lane` belongs, and says whether it is still wanted.
    pub fn keep(&self, lane: &mut Lane) -> bool {
        let wanted = self.wanted();
        if lane.number >= wanted {
            lock(&self.state).1[lane.number] = false;
            return false;
        }
        if std::mem::replace(&mut lane.pinned, wanted > 1) != lane.pinned {
            let mut own = CpuSet::new();
            own.set(self.processors[lane.number]);
            // A lane that cannot move is only slower.
            let _ = sched_setaffinity(None, if lane.pinned { &own } else { &self.allowed });
        }
        if lane.pinned {
            // While it waits for the processor and not for a call, the other lanes' calls do not wake it.
            std::thread::yield_now();
        }
        true
    }
}

/// One answering thread. The default is the first, which is always wanted.
#[derive(Default)]
pub struct Lane {
    number: usize,
    pinned: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quick_calls_of_threads_in_turns_crowd() {
        let crowd = |tid: fn(u32) -> u32, took: Duration| {
            let start = Instant::now();
            let mut traffic = Traffic::new(start);
            (0..WINDOW).find_map(|call| traffic.count(tid(call), || start + took))
        };
        assert_eq!(crowd(|call| 100 + call % 3, CROWDED / 2), Some(3));
        assert_eq!(crowd(|call| 100 + call % 3, CROWDED * 2), Some(1));
        assert_eq!(crowd(|_| 100, CROWDED / 2), Some(1));
        // The programs of a script, one after another.
        assert_eq!(crowd(|call| 100 + call / 32, CROWDED / 2), Some(1));
    }
}
