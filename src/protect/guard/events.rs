//! What the guard's thread waits for besides calls: a file's close after writing, which no watched
//! call shows, and the exit of a git process.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::observe::Guarded;
use crate::protect::Content;
use crate::sys::HostPid;
use crate::sys::procfs::own_name;

/// A file that the sandbox has opened for writing.
#[derive(Clone)]
pub struct Opened {
    pub attempt: Guarded,
    /// What the host's file held before, if the sandbox writes that file and not a draft.
    pub before: Option<Content>,
    pub inode: u64,
    /// Names this inode's watch. Unlike an inode's number, it is never used again.
    pub watch: i32,
    /// How many opens have not been seen to close. It may count too many, since inotify merges events.
    pub writers: u32,
}

#[derive(Default)]
pub struct Events {
    /// Made on first use, since closing one slows the session's exit.
    inotify: Option<OwnedFd>,
    files: HashMap<i32, Opened>,
    processes: HashMap<HostPid, Option<OwnedFd>>,
}

impl Events {
    /// Counts one more writer of `file`. While there is one already, the first `before` stands.
    pub fn watch_close(
        &mut self,
        file: &File,
        attempt: &Guarded,
        before: Option<Content>,
    ) -> io::Result<&Opened> {
        let inotify = match &self.inotify {
            Some(inotify) => inotify,
            None => {
                self.inotify.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)
            }
        };
        let watch = inotify::add_watch(inotify, own_name(file), WatchFlags::CLOSE_WRITE)?;
        let first = Opened {
            attempt: attempt.clone(),
            before,
            inode: file.metadata()?.ino(),
            watch,
            writers: 0,
        };
        let opened = self.files.entry(watch).or_insert(first);
        (opened.attempt, opened.writers) = (attempt.clone(), opened.writers + 1);
        Ok(opened)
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
                if let Some(opened) = self.files.get_mut(&event.wd()) {
                    opened.writers = opened.writers.saturating_sub(1);
                    closed.push(opened.clone());
                }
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

    /// Stops watching a file of the host's, so that the user's own saves are not judged.
    pub fn forget(&mut self, watch: i32) {
        self.files.remove(&watch);
        self.inotify.iter().for_each(|inotify| _ = inotify::remove_watch(inotify, watch));
    }
}
