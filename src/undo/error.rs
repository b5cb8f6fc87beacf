//! Why a diff, an undo or a redo could not be done. None of these leaves a change behind.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("nothing is saved for session {0}")]
    NothingSaved(String),
    #[error("the undo journal {} {cause}; nothing was changed", path.display())]
    Journal { path: PathBuf, cause: String },
    #[error("there is no undo to take back in this project")]
    NothingToRedo,
    #[error(
        "{} exists, so git may be at work; nothing was changed\n\
         try again, or delete that file if no git is running",
        .0.display()
    )]
    GitLocked(PathBuf),
    #[error("{} changed while the restore was being prepared; nothing was changed", .0.display())]
    Changed(PathBuf),
    #[error("cannot {action} {}: {cause}; nothing was changed", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

/// For `map_err`: names what could not be done to `path`.
pub fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}
