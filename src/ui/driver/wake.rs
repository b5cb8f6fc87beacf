//! Lets the thread that reads a log wake the screen.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use crate::store::Waker;

/// A waker and the descriptor that it makes readable, for a screen with no session.
pub struct WakePipe {
    pub waker: Waker,
    readable: UnixStream,
}

/// Writes to `fd`, a socket that does not block.
fn waker(fd: OwnedFd) -> Waker {
    // If the write would block, a wake-up is already pending.
    Arc::new(move || _ = rustix::io::write(&fd, &1u64.to_ne_bytes()))
}

impl WakePipe {
    pub fn new() -> io::Result<Self> {
        let (readable, writable) = UnixStream::pair()?;
        readable.set_nonblocking(true)?;
        writable.set_nonblocking(true)?;
        Ok(Self { waker: waker(writable.into()), readable })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.readable.as_fd()
    }
}
