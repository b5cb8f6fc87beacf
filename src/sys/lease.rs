//! Asks the kernel whether any process has a file open. It grants a lease only if none has, which
//! also covers memory mappings and the processes of the host.

use std::fs::File;
use std::os::fd::AsRawFd;

use nix::errno::Errno;

const F_SETSIG: i32 = 10;

/// Whether anything can write to `file`, which is open for reading. `None` if the file is another
/// user's or its file system has no leases.
pub fn has_writer(file: &File) -> Option<bool> {
    is_refused(file, libc::F_RDLCK)
}

/// As [`has_writer`], for any descriptor but `file`.
pub fn is_open_elsewhere(file: &File) -> Option<bool> {
    is_refused(file, libc::F_WRLCK)
}

fn is_refused(file: &File, lease: i32) -> Option<bool> {
    // SAFETY: both commands take an integer, and the descriptor is open.
    let set =
        |command, to: i32| Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, to) });
    // An open during the lease would otherwise send SIGIO, which kills. SIGURG is ignored.
    set(F_SETSIG, libc::SIGURG).ok()?;
    match set(libc::F_SETLEASE, lease) {
        Ok(_) => set(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|_| false),
        Err(Errno::EAGAIN) => Some(true),
        Err(_) => None,
    }
}
