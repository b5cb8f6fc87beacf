//! What the observer needs from the rest of a session.
//!
//! Hooks run on the threads that answer every watched call. Short I/O is fine there; to wait for
//! the user, keep the [`Done`] and return a [`Ticket`]. Only the calling thread of the sandbox
//! waits.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::OFlags;

use super::call::{Guarded, Ruling};
use super::change::{Change, SlowWork};
use crate::event::{Proc, Ticket};
use crate::policy::{Access, Grant, View};
use crate::sys::socket::Route;

/// Takes a hook's answer: once, on any thread, perhaps before the hook returns. It does not block.
/// Dropping it refuses the call.
pub type Done<T> = Box<dyn FnOnce(T) + Send>;

pub trait Hooks: Send + Sync {
    /// Decides a `connect` to an IP address, and records any denial. The ticket is dropped if the
    /// call is abandoned.
    fn connect(&self, proc: &Proc, to: SocketAddr, done: Done<Route>) -> Option<Ticket>;

    /// A TCP server has begun to listen inside.
    fn listening(&self, proc: &Proc, at: SocketAddr);

    /// A call that changes a file is about to be judged. The view may be replaced now.
    fn before_change(&self);

    /// Waits until a grant that is being mounted is in the view.
    fn wait_for_grant(&self);

    /// Saves what a call is about to change. It comes before [`Self::guard`].
    fn save(&self, change: Change) -> Option<SlowWork>;

    /// Decides an attempt on a secret or on a file that the host runs later, and records it.
    fn guard(&self, attempt: Guarded, done: Done<Ruling>) -> Option<Ticket>;

    /// Without mounts: a call is about to change `path`. If that lies in one of the host's caches,
    /// makes the name lead to the session's own copy, and returns true.
    fn copy_on_write(&self, path: &Path, access: Access) -> bool;

    /// Without mounts: whether `path` is a settings file of the host that the private home has a
    /// copy of. It then reads as empty, since a tool may open it after its own copy.
    fn reads_as_empty(&self, path: &Path) -> bool;

    /// The view that the sandbox would have with `grant`.
    fn view_with(&self, grant: &Grant) -> io::Result<View>;

    /// Opens a regular file of the host for a grant that lasts one call.
    fn open_once(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd>;
}
