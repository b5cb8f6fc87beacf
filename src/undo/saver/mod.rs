//! Saves what a running session changes.
//!
//! While a call is stopped, [`calls`] finds the paths that it may change, and [`before`] saves each.
//! The path is then *pending*. Once the call is over and nothing has the file open for writing,
//! [`after`] notes what it holds, so that a later edit by the user is not taken for the step's.
//! [`summary`] reports a step's net changes when it pauses or ends.

mod after;
mod before;
mod calls;
mod history;
mod losses;
mod names;
mod scope;
mod store;
mod summary;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Instant, SystemTime};

use foldhash::{HashMap, HashSet};

use super::Rules;
use super::disk::Disk;
use super::node::{FileState, Node, Version, nanoseconds};
use crate::event::Bus;
use crate::fs::Blob;
use crate::observe::{Change, SlowWork};
use crate::policy::Policy;
use crate::state::Progress;
use crate::store::LiveSteps;
use crate::sys::{HostPid, lock};
use after::Round;
use summary::StepFiles;

pub struct Setup {
    pub vetto_home: PathBuf,
    pub session: String,
    pub policy: Arc<Policy>,
    /// The most bytes that all stores may take together.
    pub limit: u64,
    pub rules: Arc<dyn Rules>,
    pub steps: Arc<LiveSteps>,
    pub bus: Bus,
}

#[derive(Clone)]
pub struct Saver(Arc<Shared>);

struct Shared {
    setup: Setup,
    began: i64,
    disk: Disk,
    /// Made at the first change, so that a launch costs nothing. `None` if that failed.
    store: OnceLock<Option<store::Store>>,
    state: Mutex<State>,
    /// Signalled when a path's claim is released.
    released: Condvar,
    /// Signalled when the thread of [`after`] has work.
    work: Condvar,
    /// Held for each round of [`after`].
    round: Mutex<()>,
}

#[derive(Default)]
struct State {
    pending: HashMap<PathBuf, Pending>,
    steps: HashMap<u32, StepFiles>,
    /// The steps to report on, each with whether it has ended.
    progress: BTreeMap<u32, bool>,
    /// The paths that a thread is saving now.
    claimed: HashSet<PathBuf>,
    claims_awaited: usize,
    /// The number of each thread's latest call.
    latest_calls: HashMap<HostPid, u64>,
    calls: u64,
    /// The files that were moved without being saved. Each is saved before it changes.
    owed: HashSet<Version>,
    /// By inode, the files saved by a link whose other name is not known to be gone.
    linked: HashMap<u64, Blob>,
    /// By inode, the latest copies of large files.
    copies: HashMap<u64, FileState>,
    /// The step that last changed each protected file, which the user may approve later.
    guarded: HashMap<PathBuf, u32>,
    scope: scope::Scope,
    names: names::Names,
    history: history::History,
    /// What could not be saved: the first few in words, and how many in all.
    unsaved: (Vec<String>, u64),
    /// The thread of [`after`] sleeps for long, unless it is signalled.
    is_idle: bool,
    closed: bool,
}

/// One call, as far as saving needs it.
#[derive(Clone)]
struct Call {
    step: u32,
    number: u64,
    tid: HostPid,
    /// Alive until the call has been answered.
    unanswered: Weak<()>,
    guarded: bool,
    by_git: bool,
    /// It has a thread of its own, so saving may take long.
    may_wait: bool,
}

/// A path whose change is not known to be over.
struct Pending {
    call: Call,
    before: Node,
    /// When the call was last known to be under way.
    active: Instant,
    /// When to look at the path next.
    due: Instant,
    /// The file was opened for writing.
    written: bool,
    /// The journal has the change's beginning, and has missed no call since.
    is_in_journal: bool,
}

/// Saving would hold up other calls.
struct TooSlow;

impl Saver {
    pub fn start(setup: Setup) -> std::io::Result<Self> {
        let steps = setup.steps.clone();
        let shared = Arc::new(Shared {
            setup,
            began: nanoseconds(SystemTime::now()),
            disk: Disk::default(),
            store: OnceLock::new(),
            state: Mutex::default(),
            released: Condvar::new(),
            work: Condvar::new(),
            round: Mutex::default(),
        });
        let weak = Arc::downgrade(&shared);
        steps.on_progress(Box::new(move |step, progress| {
            if let Some(shared) = weak.upgrade() {
                shared.on_progress(step, progress == Progress::Ended);
            }
        }))?;
        Ok(Self(shared))
    }

    /// Saves what a stopped call is about to change. If that takes long, it returns the work, which
    /// must be done before the call goes on.
    pub fn before_change(&self, change: Change) -> Option<SlowWork> {
        if self.0.save_for(&change, false).is_ok() {
            return None;
        }
        let shared = self.0.clone();
        Some(Box::new(move || _ = shared.save_for(&change, true)))
    }

    /// Saves a protected file whose held change the user approves, for the step that made it.
    pub fn before_approval(&self, path: &Path) {
        self.0.save_approved(path);
    }

    /// Brings the journal up to date. The session's processes should be paused.
    pub fn flush(&self) {
        self.0.run_round(Round::Flush);
    }

    /// Closes the journal, once no process is left. Returns what to tell the user.
    pub fn finish(&self) -> Vec<String> {
        self.0.state().closed = true;
        self.0.work.notify_one();
        self.0.run_round(Round::Last);
        self.0.close_store()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn on_progress(&self, step: u32, has_ended: bool) {
        let mut state = self.state();
        // A step may have written through a descriptor that an earlier one opened.
        if state.steps.contains_key(&step) || !state.pending.is_empty() {
            *state.progress.entry(step).or_default() |= has_ended;
            self.work.notify_one();
        }
    }

    /// Keeps other threads from saving `path` until the claim is dropped.
    fn claim<'a>(&'a self, path: &'a Path, may_wait: bool) -> Result<Claim<'a>, TooSlow> {
        let mut state = self.state();
        while !state.claimed.insert(path.to_owned()) {
            if !may_wait {
                return Err(TooSlow);
            }
            state.claims_awaited += 1;
            state = self.released.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.claims_awaited -= 1;
        }
        Ok(Claim(self, path))
    }
}

struct Claim<'a>(&'a Shared, &'a Path);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.claimed.remove(self.1);
        if state.claims_awaited > 0 {
            self.0.released.notify_all();
        }
    }
}
