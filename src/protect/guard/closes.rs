//! Learns when a file has been written and closed, which no watched call shows. Nothing is set up
//! until the first file needs it.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::{Guard, State};
use crate::sys::lock;
use crate::sys::procfs::own_name;

/// Names one watched file or folder.
pub type Watch = i32;

#[derive(Default)]
pub struct Closes {
    inotify: Option<Arc<OwnedFd>>,
}

impl Closes {
    pub fn stop(&mut self) {
        self.inotify = None;
    }
}

impl Guard {
    /// Watches `file` for being closed after writing; if it is a folder, each file in it.
    pub(super) fn watch(&self, closes: &mut Closes, file: &File) -> io::Result<Watch> {
        let inotify = match &closes.inotify {
            Some(inotify) => inotify,
            None => {
                let inotify =
                    Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
                let (guard, polled) = (self.clone(), inotify.clone());
                std::thread::Builder::new()
                    .name("guard".into())
                    .spawn(move || guard.follow(&polled))?;
                closes.inotify.insert(inotify)
            }
        };
        let path = own_name(file);
        Ok(inotify::add_watch(inotify, path, WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO)?)
    }

    fn follow(&self, inotify: &OwnedFd) {
        loop {
            // An interruption only brings the next look forward.
            let _ = rustix::event::poll(&mut [PollFd::new(inotify, PollFlags::IN)], None);
            let mut state = lock(&self.0.state);
            if state.closes.inotify.is_none() {
                return;
            }
            self.catch_up(&mut state);
        }
    }

    /// Handles every close so far. Each decision starts with this, so it sees what came before it.
    pub(super) fn catch_up(&self, state: &mut State) {
        let Some(inotify) = state.closes.inotify.clone() else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&inotify, &mut buffer);
        while let Ok(event) = events.next() {
            match event.file_name() {
                None if event.events().contains(ReadFlags::CLOSE_WRITE) => {
                    // The kernel has dropped the watch itself if the file is gone.
                    let _ = inotify::remove_watch(&inotify, event.wd());
                    self.closed(&mut state.changes, event.wd());
                }
                _ => {}
            }
        }
    }
}
