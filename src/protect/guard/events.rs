//! What the guard's thread waits for besides calls: a file's close after writing, which no watched
//! call shows, and the exit of a git process.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::observe::Guarded;
use crate::sys::HostPid;
use crate::sys::procfs::own_name;

/// A file that the sandbox has opened for writing.
#[derive(Clone)]
pub struct Opened {
    pub attempt: Guarded,
    /// What the host's file held before, if the sandbox writes that file and not a draft.
    pub before: Option<crate::protect::Content>,
}

#[derive(Default)]
pub struct Events {
    /// Made on first use, since closing one slows the session's exit.
    inotify: Option<OwnedFd>,
    files: HashMap<i32, Opened>,
    processes: HashMap<HostPid, Option<OwnedFd>>,
}

impl Events {
    pub fn watch_close(&mut self, file: &File, opened: Opened) -> io::Result<()> {
        let inotify = match &self.inotify {
            Some(inotify) => inotify,
            None => {
                self.inotify.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)
            }
        };
        self.files
            .insert(inotify::add_watch(inotify, own_name(file), WatchFlags::CLOSE_WRITE)?, opened);
        Ok(())
    }

    pub fn watch_exit(&mut self, pid: HostPid) {
        let open = || pidfd_open(Pid::from_raw(pid.0 as i32)?, PidfdFlags::empty()).ok();
        self.processes.entry(pid).or_insert_with(open);
    }

    /// Waits until `inbox` is readable, something here has happened, or it is the `deadline`.
    pub fn wait(&self, inbox: BorrowedFd, deadline: Option<Instant>) {
        let own = self.inotify.iter().chain(self.processes.values().flatten()).map(AsFd::as_fd);
        let mut fds = Vec::from_iter(
            own.chain([inbox]).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)),
        );
        let left =
            deadline.and_then(|it| it.saturating_duration_since(Instant::now()).try_into().ok());
        // An interruption only brings the next look forward.
        let _ = poll(&mut fds, left.as_ref());
    }

    /// The files that were closed after writing since the last call, in that order.
    pub fn closed(&mut self) -> Vec<Opened> {
        let Some(inotify) = &self.inotify else { return Vec::new() };
        let (mut buffer, mut closed) = ([MaybeUninit::uninit(); 4096], Vec::new());
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::CLOSE_WRITE) {
                closed.extend(self.files.get(&event.wd()).cloned());
            } else if event.events().contains(ReadFlags::IGNORED) {
                self.files.remove(&event.wd());
            } else if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                closed.extend(self.files.values().cloned());
            }
        }
        closed
    }

    /// The processes that have exited since the last call.
    pub fn exited(&mut self) -> Vec<HostPid> {
        let has_exited = |fd: &OwnedFd| {
            poll(&mut [PollFd::new(fd, PollFlags::IN)], Some(&Default::default())) == Ok(1)
        };
        let gone = self.processes.extract_if(|_, fd| fd.as_ref().is_none_or(has_exited));
        gone.map(|(pid, _)| pid).collect()
    }

    /// Stops watching the host's file that was opened by `attempt`, now that it has been judged.
    pub fn forget(&mut self, attempt: &Guarded) {
        let is_judged =
            |_: &i32, it: &mut Opened| it.before.is_some() && it.attempt.path == attempt.path;
        for (watch, _) in self.files.extract_if(is_judged) {
            self.inotify.iter().for_each(|inotify| _ = inotify::remove_watch(inotify, watch));
        }
    }
}
