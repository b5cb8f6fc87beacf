//! Job control: the dispositions of signals, which no safe library can read or change for a moment.

use std::ptr;

/// Gives `signal` the action `new`, if any, and returns the one that it had.
fn exchange(signal: i32, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = default_action();
    // SAFETY: `old` is valid for the call, and `new` is null, the default action, or an action that
    // this signal had before.
    unsafe { libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old) };
    old
}

fn default_action() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`: SIG_DFL with no flags and an empty mask.
    unsafe { std::mem::zeroed() }
}

/// Whether this process was started with `signal` ignored, as `nohup` does.
pub fn is_ignored(signal: i32) -> bool {
    exchange(signal, None).sa_sigaction == libc::SIG_IGN
}

/// Stops this process as Ctrl-Z would, and with `whole_job` the rest of its group. Returns once it
/// is continued, or at once where no shell could continue it: the kernel then discards SIGTSTP,
/// which it would not do with SIGSTOP.
pub fn suspend(whole_job: bool) {
    use rustix::process::{Signal, getpid, kill_current_process_group, kill_process};
    let handler = exchange(libc::SIGTSTP, Some(&default_action()));
    let _ = if whole_job {
        kill_current_process_group(Signal::TSTP)
    } else {
        kill_process(getpid(), Signal::TSTP)
    };
    exchange(libc::SIGTSTP, Some(&handler));
}
