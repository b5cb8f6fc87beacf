//! The one place where a session's loop sleeps: until a signal, a descriptor or a deadline.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

/// The signals that a session reacts to, as something to poll.
pub struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (read, write) = UnixStream::pair()?;
        let all = [SIGWINCH, SIGCONT, SIGTSTP, SIGINT, SIGQUIT, SIGTERM, SIGHUP].into_iter();
        let wanted = all.filter(|signal| !crate::sys::tty::is_ignored(*signal));
        SignalDelivery::with_pipe(read, write, SignalOnly, wanted).map(Self)
    }

    /// Waits until a signal comes, `waker` or one of `others` is ready, or `deadline` passes.
    pub fn wait<const N: usize>(
        &mut self,
        waker: Option<BorrowedFd<'_>>,
        others: [Option<PollFd<'_>>; N],
        deadline: Option<Instant>,
    ) -> io::Result<Woken<N>> {
        let own = [Some(readable(self.0.get_read().as_fd())), waker.map(readable)];
        let mut polled: Vec<_> = own.iter().chain(&others).flatten().cloned().collect();
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut results = polled.iter().map(|fd| !fd.revents().is_empty());
        let mut is_ready = |fd: Option<PollFd>| fd.is_some() && results.next() == Some(true);
        let [signalled, woken] = own.map(&mut is_ready);
        let ready = others.map(is_ready);
        if woken && let Some(waker) = waker {
            let _ = rustix::io::read(waker, &mut [0; 512]);
        }
        let signals = if signalled { self.0.pending().collect() } else { Vec::new() };
        Ok(Woken { signals, waker: woken, ready })
    }
}

pub fn readable(fd: BorrowedFd<'_>) -> PollFd<'_> {
    PollFd::from_borrowed_fd(fd, PollFlags::IN)
}

pub struct Woken<const N: usize = 2> {
    pub signals: Vec<i32>,
    pub waker: bool,
    pub ready: [bool; N],
}
