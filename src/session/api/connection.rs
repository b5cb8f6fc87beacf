//! One end of a connection between a supervisor and a client.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::sandbox::Channel;
use crate::sys::lock;
use crate::term::readable;

/// A peer that takes no message for this long, such as a stopped one, loses its connection.
const SEND_TIME: Duration = Duration::from_millis(250);

/// Any thread may send on it, and one may receive.
#[derive(Clone)]
pub struct Connection(Arc<(Channel, Mutex<()>)>);

impl Connection {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_write_timeout(Some(SEND_TIME))?;
        Ok(Self(Arc::new((OwnedFd::from(stream).into(), Mutex::default()))))
    }

    /// Sends `message`. If the peer has gone, the next [`Self::receive`] says so.
    pub fn send(&self, message: &impl Serialize) {
        self.send_with(message, &[]);
    }

    pub fn send_with(&self, message: &impl Serialize, fds: &[BorrowedFd<'_>]) {
        let (channel, sending) = &*self.0;
        let _sending = lock(sending);
        // Part of the message may have left, so nothing can follow it.
        if channel.send(message, fds).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        {
            channel.close();
        }
    }

    /// The next message, or `None` once the connection is closed.
    /// One that cannot be understood gives the default, which is `Unknown`.
    pub fn receive<T: DeserializeOwned + Default>(&self) -> Option<T> {
        Some(self.receive_with()?.0)
    }

    pub fn receive_with<T: DeserializeOwned + Default>(&self) -> Option<(T, Vec<OwnedFd>)> {
        let (message, fds) = self.0.0.receive::<Box<RawValue>>().ok()?;
        Some((serde_json::from_str(message.get()).unwrap_or_default(), fds))
    }

    pub fn has_peer_gone(&self) -> bool {
        poll(&mut [PollFd::new(self, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
    }

    /// Whether a message, or the end, comes within `time`.
    pub fn is_ready_within(&self, time: Duration) -> bool {
        let time = Timespec::try_from(time).unwrap_or_default();
        poll(&mut [readable(self.as_fd())], Some(&time)) == Ok(1)
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}
