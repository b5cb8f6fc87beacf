//! The record on disk: the one writer, the readers, the chain and the history.
//!
//! Whatever is read back is distrusted: it is redacted again, and a line that is no event is
//! reported as such while the rest still reads. Files are read by offset and never mapped, so one
//! that is cut meanwhile only ends early.

mod bursts;
mod cap;
mod chain;
mod copies;
mod follow;
mod head;
pub mod history;
mod index;
mod legacy;
mod lines;
mod locate;
mod log;
mod output;
pub mod prune;
mod query;
mod recorder;
mod repeats;
mod row;
mod steps;
#[cfg(test)]
mod tests;
mod verdict;
mod verify;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use copies::{LogCopy, SystemLog};
pub use head::Head;
pub use locate::{SessionFiles, locate};
pub use log::Log;
pub use output::Output;
pub use query::{RowQuery, subject_finder};
pub use recorder::{Recorder, RecorderHooks};
pub use row::{LogRow, Malformed, RawRow, Rows};
pub use steps::{LiveSteps, ProgressHook};
pub use verdict::{ChainVerdict, Fault};
pub use verify::{fold, scan, verify};
pub use writer::{SessionIdentity, Writer};

/// The names of a session's files.
pub const EVENTS: &str = "events.jsonl";
pub const CAST: &str = "screen.cast";
pub const REPORT: &str = "report.json";
const SIGNATURE: &str = "report.json.sig";
const HEAD: &str = "head.json";

/// Called from any thread when there is something new; it must not block.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("no session is recorded in {} yet; start one with `vetto run -- COMMAND`", .0.display())]
    NoSessions(PathBuf),
    #[error("no session, folder or file is called {0}; `vetto audit` lists the sessions")]
    Unknown(String),
    #[error("{prefix} begins {count} sessions' ids, such as {example}; give more of it")]
    Ambiguous { prefix: String, count: usize, example: String },
    #[error("the log of session {0} is gone; only its lines in history.jsonl are left")]
    Pruned(String),
    #[error("{} is not a vetto log: it must be UTF-8 with one JSON event on each line", .0.display())]
    NotALog(PathBuf),
}

/// For `map_err`: names what could not be done to `path`.
pub fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}

/// The folder that holds a folder for each session.
pub fn sessions_folder(vetto_home: &Path) -> PathBuf {
    vetto_home.join("sessions")
}
