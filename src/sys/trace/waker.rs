//! Interrupts a thread that waits for its tracees, since `waitpid` cannot also wait on a channel.

use std::io;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Pid, getpid, gettid};

/// The kernel never sends this signal, and vetto has no other use for it.
const WAKE: Signal = Signal::SIGSTKFLT;

#[derive(Clone, Copy)]
pub struct WaitWaker(Pid);

impl WaitWaker {
    /// A waker for the calling thread.
    pub fn new() -> io::Result<Self> {
        extern "C" fn nothing(_: libc::c_int) {}
        let action =
            SigAction::new(SigHandler::Handler(nothing), SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler does nothing.
        unsafe { sigaction(WAKE, &action) }?;
        SigSet::from(WAKE).thread_unblock()?;
        Ok(Self(gettid()))
    }

    /// Has no effect on a thread that is just about to wait, so repeat it until the thread answers.
    pub fn wake(self) {
        // SAFETY: `tgkill` takes only numbers.
        unsafe { libc::syscall(libc::SYS_tgkill, getpid().as_raw(), self.0.as_raw(), WAKE as i32) };
    }
}
