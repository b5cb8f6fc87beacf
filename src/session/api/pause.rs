//! Pauses a session's processes for as long as the user, a hang-up or an undo wants that.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::git::Repository;
use crate::sandbox::Control;
use crate::session::lifecycle::Lifecycle;
use crate::sys::lock;

/// How long git gets to drop its locks. Paused with one, it would block git on the host.
const GIT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PauseCause {
    User,
    /// The terminal was closed.
    HangUp,
    /// The command stopped itself, as on Ctrl-Z.
    Suspended,
}

#[derive(Default)]
struct Wanted {
    paused: Option<(PauseCause, Timestamp)>,
    holds: usize,
    held_since: Timestamp,
    /// What the sandbox was last told.
    in_force: bool,
}

pub struct Pauses {
    control: Control,
    lifecycle: Arc<Lifecycle>,
    project: PathBuf,
    wanted: Mutex<Wanted>,
}

/// Keeps the session paused until it is dropped.
pub struct Hold(Arc<Pauses>);

impl Pauses {
    pub fn new(control: Control, lifecycle: Arc<Lifecycle>, project: PathBuf) -> Arc<Self> {
        Arc::new(Self { control, lifecycle, project, wanted: Mutex::default() })
    }

    /// Why and since when the session is paused. A [`Hold`] does not count.
    pub fn paused(&self) -> Option<(PauseCause, Timestamp)> {
        lock(&self.wanted).paused
    }

    pub fn is_held(&self) -> bool {
        self.held_since().is_some()
    }

    pub fn held_since(&self) -> Option<Timestamp> {
        let wanted = lock(&self.wanted);
        (wanted.holds > 0).then_some(wanted.held_since)
    }

    /// Pauses the session as soon as git allows, without waiting for that.
    pub fn pause(self: &Arc<Self>, cause: PauseCause) {
        let mut wanted = lock(&self.wanted);
        // Only the user ends the user's pause.
        if wanted.paused.is_none_or(|(earlier, _)| earlier != PauseCause::User) {
            wanted.paused = Some((cause, Timestamp::now()));
        }
        drop(wanted);
        let this = self.clone();
        let later = move || {
            this.wait_for_git();
            this.apply();
        };
        if !self.is_git_locked() || std::thread::Builder::new().spawn(later).is_err() {
            self.apply();
        }
        self.lifecycle.wake();
    }

    pub fn resume(&self) {
        // The command may have stopped itself, which no pause of ours has recorded as in force.
        if lock(&self.wanted).paused.take().is_some() && !self.is_held() {
            self.control.signal(libc::SIGCONT);
        }
        self.apply();
    }

    /// Waits for git, and tells the sandbox to pause.
    pub fn hold(self: &Arc<Self>) -> Hold {
        self.wait_for_git();
        let mut wanted = lock(&self.wanted);
        (wanted.holds, wanted.held_since) = (wanted.holds + 1, Timestamp::now());
        drop(wanted);
        self.apply();
        Hold(self.clone())
    }

    fn apply(&self) {
        let mut wanted = lock(&self.wanted);
        let stops_all = |(cause, _)| cause != PauseCause::Suspended;
        let paused = wanted.holds > 0 || wanted.paused.is_some_and(stops_all);
        if std::mem::replace(&mut wanted.in_force, paused) != paused {
            // Our own pause must not be taken for a command that stopped itself.
            self.lifecycle.status().stopped = false;
            self.control.pause(paused);
        }
        self.lifecycle.wake();
    }

    fn is_git_locked(&self) -> bool {
        let Some(Repository { git_dir, common_dir, .. }) = Repository::at(&self.project) else {
            return false;
        };
        let own = ["index.lock", "HEAD.lock"].map(|name| git_dir.join(name));
        let shared = ["packed-refs.lock", "config.lock"].map(|name| common_dir.join(name));
        own.iter().chain(&shared).any(|lock| lock.symlink_metadata().is_ok())
    }

    fn wait_for_git(&self) {
        let began = Instant::now();
        while !lock(&self.wanted).in_force && self.is_git_locked() && began.elapsed() < GIT_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        lock(&self.0.wanted).holds -= 1;
        self.0.apply();
    }
}
