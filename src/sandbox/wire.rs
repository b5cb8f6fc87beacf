//! The messages between the supervisor and the processes that it starts, with the descriptors
//! that they carry. No sandboxed program ever holds one of these channels.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::StepError;
use super::plan::Step;
use super::quotas::Quota;
use super::raw_path;

/// The result of a stage of the set-up, or of a [`HelperRequest`].
pub type Answer = Result<(), StepError>;

/// From the supervisor to the helper.
#[derive(Serialize, Deserialize)]
pub enum HelperRequest {
    Socket {
        family: u16,
        kind: u32,
        protocol: u32,
    },
    Mount(Vec<Step>),
    /// Removes the mount at a path; if an inode is given, only a mount that shows that inode.
    Unmount(#[serde(with = "raw_path")] PathBuf, Option<u64>),
    Open {
        #[serde(with = "raw_path")]
        path: PathBuf,
        flags: u32,
    },
}

/// From the supervisor to the reaper, once the command runs.
#[derive(Serialize, Deserialize)]
pub enum ReaperRequest {
    /// Signal the command's process group.
    Signal(i32),
    /// Stop or continue every process.
    Pause(bool),
    /// End every process: SIGTERM first, then SIGKILL.
    End,
    /// End every process at once.
    Kill,
}

/// From the reaper to the supervisor, once the command runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Report {
    /// The command stopped itself, as on Ctrl-Z.
    Stopped,
    Exceeded {
        quota: Quota,
        limit: u64,
        used: u64,
    },
    /// The last report. The code is 128 plus the signal's number if `signaled`.
    Ended {
        exit_code: i32,
        signaled: bool,
        cleanup: Cleanup,
    },
}

/// What became of the processes that were left at the end.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cleanup {
    pub killed: u32,
    pub reaped: u32,
    pub survivors: u32,
    pub budget_ms: u64,
}

const MAX_FDS: usize = 3;

/// Length-prefixed JSON over a Unix socket.
pub struct Channel(UnixStream);

impl Channel {
    /// A channel, and the descriptor of its other end.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        UnixStream::pair().map(|(ours, theirs)| (Self(ours), theirs.into()))
    }

    pub fn send(&self, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut bytes = vec![0; 4];
        serde_json::to_writer(&mut bytes, message)?;
        let length = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(fds));
        }
        let sent = rustix::io::retry_on_intr(|| {
            rustix::net::sendmsg(
                &self.0,
                &[IoSlice::new(&bytes)],
                &mut control,
                SendFlags::NOSIGNAL,
            )
        })?;
        (&self.0).write_all(&bytes[sent..])
    }

    /// The next message. A closed channel gives `UnexpectedEof`.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut length = [0; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let got = rustix::io::retry_on_intr(|| {
            rustix::net::recvmsg(
                &self.0,
                &mut [IoSliceMut::new(&mut length)],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )
        })?;
        if got.bytes == 0 {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the sandbox's helper process is gone",
            ));
        }
        let mut fds = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                fds.extend(received);
            }
        }
        (&self.0).read_exact(&mut length[got.bytes..])?;
        let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
        (&self.0).read_exact(&mut bytes)?;
        Ok((serde_json::from_slice(&bytes)?, fds))
    }

    /// Sends the [`Answer`] for `result`, with its descriptor.
    pub fn answer(&self, result: &Result<Option<OwnedFd>, StepError>) -> io::Result<()> {
        let fd = result.iter().flatten().map(AsFd::as_fd).collect::<Vec<_>>();
        self.send(&result.as_ref().map(drop), &fd)
    }

    /// Ends the channel for both sides, whoever else holds it.
    pub fn close(&self) {
        // It fails only if it is closed already.
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

impl From<OwnedFd> for Channel {
    fn from(fd: OwnedFd) -> Self {
        Self(fd.into())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
