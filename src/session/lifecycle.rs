//! Follows a session's life: the reaper's notes, the time limit, and failures that end it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags};

use crate::event::meta::{QuotaExceeded, SessionTimeout};
use crate::event::{Body, Bus};
use crate::sandbox::{Cleanup, Control, Quota, Report};
use crate::sys::lock;

#[derive(Clone, Copy, Default)]
pub struct Status {
    /// The command has stopped itself, and nobody has been told yet.
    pub stopped: bool,
    pub timed_out: bool,
    /// A part of vetto failed, and the session was ended for it.
    pub failed: bool,
    /// The command never began, and this is the exit code for that.
    pub refused: Option<u8>,
    pub end: Option<End>,
}

#[derive(Clone, Copy)]
pub struct End {
    pub exit_code: i32,
    pub signaled: bool,
    /// Nothing if the reaper died before it could tell.
    pub cleanup: Option<Cleanup>,
}

pub struct Lifecycle {
    control: Control,
    status: Mutex<Status>,
    waker: OwnedFd,
    /// Counts the wake-ups, for the threads that report the session's status.
    changes: (Mutex<u64>, Condvar),
}

impl Lifecycle {
    pub fn new(control: Control) -> io::Result<Arc<Self>> {
        let waker = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Arc::new(Self { control, status: Mutex::default(), waker, changes: Default::default() }))
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    pub fn waker(&self) -> BorrowedFd<'_> {
        self.waker.as_fd()
    }

    /// Tells the screen that something has changed.
    pub fn wake(&self) {
        // A counter that is full wakes it just as well.
        let _ = rustix::io::write(&self.waker, &1u64.to_ne_bytes());
        self.wake_watchers();
    }

    /// Tells only those who watch the session's status.
    pub fn wake_watchers(&self) {
        *lock(&self.changes.0) += 1;
        self.changes.1.notify_all();
    }

    pub fn changes(&self) -> u64 {
        *lock(&self.changes.0)
    }

    /// Waits until [`Self::changes`] is no longer `seen`.
    pub fn wait_for_change(&self, seen: u64) {
        drop(self.changes.1.wait_while(lock(&self.changes.0), |changes| *changes == seen));
    }

    /// The command's exit code, once every process has ended.
    pub fn exited(&self) -> Option<i32> {
        self.status().end.map(|end| end.exit_code)
    }

    /// True once after each time that the command stops itself, as on Ctrl-Z.
    pub fn take_stopped(&self) -> bool {
        std::mem::take(&mut self.status().stopped)
    }

    /// Ends the session at once, because it cannot go on recorded and watched.
    pub fn fail(&self) {
        self.status().failed = true;
        self.control.kill();
    }

    /// `act` as a callback for another part.
    pub fn on(self: &Arc<Self>, act: fn(&Self)) -> crate::store::Waker {
        let lifecycle = self.clone();
        Arc::new(move || act(&lifecycle))
    }

    /// Starts the thread that lasts until every process has ended.
    pub fn follow(self: &Arc<Self>, bus: Bus, limit: Option<u64>) -> io::Result<JoinHandle<()>> {
        let lifecycle = self.clone();
        std::thread::Builder::new().name("lifecycle".into()).spawn(move || {
            let end = lifecycle.wait_for_end(&bus, limit);
            lifecycle.status().end = Some(end);
            lifecycle.wake();
        })
    }

    fn wait_for_end(&self, bus: &Bus, limit: Option<u64>) -> End {
        let mut deadline =
            limit.and_then(|limit| Instant::now().checked_add(Duration::from_secs(limit)));
        loop {
            if deadline.is_some_and(|deadline| !self.note_comes_by(deadline)) {
                deadline = None;
                self.status().timed_out = true;
                bus.emit(
                    Body::SessionTimeout(SessionTimeout { limit_secs: limit.unwrap_or(0) }).into(),
                );
                self.control.end();
            }
            match self.control.next_report() {
                Ok(Report::Stopped) => {
                    self.status().stopped = true;
                    self.wake();
                }
                Ok(Report::Exceeded { quota, limit, used }) => {
                    bus.emit(exceeded(quota, limit, used).into())
                }
                Ok(Report::Ended { exit_code, signaled, cleanup }) => {
                    return End { exit_code, signaled, cleanup: Some(cleanup) };
                }
                Err(error) => {
                    bus.emit(Body::error("hear from the reaper", error).into());
                    self.status().failed = true;
                    return End { exit_code: 128 + libc::SIGKILL, signaled: true, cleanup: None };
                }
            }
        }
    }

    fn note_comes_by(&self, deadline: Instant) -> bool {
        let ready = rustix::io::retry_on_intr(|| {
            let left = deadline.saturating_duration_since(Instant::now()).try_into().ok();
            rustix::event::poll(&mut [PollFd::new(&self.control, PollFlags::IN)], left.as_ref())
        });
        ready != Ok(0)
    }
}

pub fn exceeded(quota: Quota, limit: u64, used: u64) -> Body {
    Body::QuotaExceeded(QuotaExceeded { quota: quota.option().into(), limit, used, host: None })
}
