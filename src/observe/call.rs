//! A call on a file as the observer describes it to the guard, and the guard's answer.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, Mode, SealFlags};
use rustix::io::Errno;

use crate::event::meta::Denial;
use crate::event::{Body, Draft, Proc};
use crate::policy::{Access, Refusal, Verdict};
use crate::sys::HostPid;

/// What a system call does to one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Open {
        flags: i32,
        mode: u32,
    },
    RenameOnto {
        from: PathBuf,
    },
    RenameAway {
        to: PathBuf,
    },
    Delete,
    MakeDir,
    Symlink {
        target: PathBuf,
    },
    /// `mode` is absent for a change of owner, times or attributes.
    Chmod {
        mode: Option<u32>,
    },
    Exec,
    /// A hard link, a special file or a truncation.
    Other,
}

/// What becomes of a [`Call`].
#[derive(Debug)]
pub enum Ruling {
    /// The kernel carries it out.
    Proceed,
    /// The supervisor has carried it out, and it returns 0.
    Done,
    /// The open returns this file.
    Give(OwnedFd),
    /// It fails with this errno.
    Fail(Errno),
}

impl Ruling {
    /// Fails the call with the errno of `error`, or with `EACCES` if it has none.
    pub fn failure(error: &io::Error) -> Self {
        Self::Fail(Errno::from_io_error(error).unwrap_or(Errno::ACCESS))
    }

    /// Answers an open with a read-only file that holds `content`.
    pub fn give_content(content: &[u8]) -> Self {
        sealed_file(content).map_or_else(|error| Self::failure(&error), |it| Self::Give(it.into()))
    }
}

fn sealed_file(content: &[u8]) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(rustix::fs::memfd_create("stand-in", flags)?);
    file.write_all_at(content, 0)?;
    // Programs that copy or save a file carry its mode over.
    rustix::fs::fchmod(&file, Mode::from_raw_mode(0o644))?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file)
}

/// A call on a path whose verdict is [`Verdict::Covered`] or [`Verdict::Protected`].
#[derive(Clone, Debug)]
pub struct Guarded {
    pub path: PathBuf,
    /// The link that led to `path`, if the verdict goes by that link's name.
    pub link: Option<PathBuf>,
    pub call: Call,
    pub verdict: Verdict,
    pub proc: Proc,
    pub host_pid: HostPid,
    /// The step of a call that would change a protected file.
    pub step: Option<u32>,
}

impl Guarded {
    /// The access to judge and record. Any open that could create the file counts as a write,
    /// because the file that the process sees may be a stand-in or a held change.
    pub fn access(&self) -> Access {
        match self.call {
            Call::Open { flags, .. } if open_access(flags, false) == Access::Read => Access::Read,
            Call::Open { .. } | Call::Other => Access::Write,
            Call::RenameOnto { .. } | Call::RenameAway { .. } => Access::Rename,
            Call::Delete => Access::Delete,
            Call::MakeDir | Call::Symlink { .. } => Access::Create,
            Call::Chmod { .. } => Access::Chmod,
            Call::Exec => Access::Exec,
        }
    }

    /// Any process can call itself `git`. Use this only for exceptions that are safe if it lies.
    pub fn is_git(&self) -> bool {
        self.proc.comm.as_str() == "git"
    }

    /// The event that records this call as refused, or as answered with a stand-in if `covered`.
    pub fn denial(&self, refusal: &Refusal, covered: bool) -> Draft {
        denial(&self.path, self.access(), refusal, covered).by(self.proc.clone())
    }

    /// Whether the call is an open that changes nothing if the file exists.
    pub fn only_reads(&self) -> bool {
        matches!(self.call, Call::Open { flags, .. } if open_access(flags, true) == Access::Read)
    }

    /// Whether the call is an open with `flag`.
    pub fn has(&self, flag: i32) -> bool {
        matches!(self.call, Call::Open { flags, .. } if flags & flag == flag)
    }
}

/// The event for a refused access to `path`.
pub(super) fn denial(path: &Path, access: Access, refusal: &Refusal, covered: bool) -> Body {
    let denial = Denial {
        path: Some(path.into()),
        access: Some(access),
        rule: refusal.rule.value.as_str().into(),
        source: refusal.rule.source,
        fix: refusal.advice(|| path.exists()).map(Into::into),
        expected: refusal.expected,
        covered,
        ..Denial::default()
    };
    if refusal.secret { Body::SecretDenial(denial) } else { Body::FsDenial(denial) }
}

/// The access that an open with `flags` makes, given whether the file `exists`.
pub fn open_access(flags: i32, exists: bool) -> Access {
    if flags & libc::O_CREAT != 0 && !exists {
        Access::Create
    } else if flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0 {
        Access::Write
    } else {
        Access::Read
    }
}

#[cfg(test)]
mod tests {
    use libc::{O_APPEND, O_CREAT, O_DIRECTORY, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY};

    use super::Access::{Create, Read, Write};
    use super::open_access;

    #[test]
    fn an_open_is_a_read_only_if_it_can_change_nothing() {
        for (flags, if_present, if_missing) in [
            (O_RDONLY | O_DIRECTORY, Read, Read),
            (O_RDONLY | O_CREAT, Read, Create),
            (O_RDONLY | O_TRUNC, Write, Write),
            (O_RDWR, Write, Write),
            (O_WRONLY | O_APPEND | O_CREAT, Write, Create),
        ] {
            let found = [true, false].map(|exists| open_access(flags, exists));
            assert_eq!(found, [if_present, if_missing], "{flags:o}");
        }
    }
}
