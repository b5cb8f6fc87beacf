//! Saves what a session changes, and brings it back.
//!
//! While a session runs, the [`Saver`] writes a [`journal`]: what each path held before a step
//! changed it, and what it held afterwards. [`Saved`] reads that back, for a diff or for a [`Plan`],
//! which compares it with what is there now. Applying a plan ([`restore`]) writes a journal of its
//! own, so a redo is the undo of that.

mod contents;
mod diff;
mod disk;
mod error;
mod git_files;
mod journal;
mod lines;
mod node;
mod patch;
mod plan;
mod restore;
mod room;
mod saved;
mod saver;

use std::io;
use std::path::Path;

pub use diff::{DiffBody, DiffKind, FileDiff};
pub use error::Error;
pub use plan::{Plan, Request};
pub use restore::{Outcome, finish_interrupted, is_interrupted};
pub use room::{Stored, delete_store, stored};
pub use saved::{Saved, Selection, undone};
pub use saver::{Saver, Setup};

/// What undo must know of the policy, which the modules above it decide.
pub trait Rules: Send + Sync {
    /// The project or writable grant that `path` lies in.
    fn writable_root<'a>(&self, path: &'a Path) -> Option<&'a Path>;

    /// Whether the file at `path` is a secret, which is never saved, replaced or removed.
    fn is_secret(&self, path: &Path) -> bool;

    /// Whether the host would run a file at `path`, or with `is_link` a symbolic link there.
    fn is_protected(&self, path: &Path, is_link: bool) -> bool;

    /// Puts `content` at a protected path and returns true, or else holds it for review.
    /// `is_users` says that it was there before the session or before an undo.
    fn write_protected(&self, path: &Path, content: Protected, is_users: bool) -> io::Result<bool>;
}

/// What a protected path is to hold.
pub enum Protected<'a> {
    Absent,
    File { bytes: Vec<u8>, executable: bool },
    Link(&'a Path),
}
