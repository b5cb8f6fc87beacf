//! What the home reports when a session ends.

use std::io;
use std::path::PathBuf;

/// A change that the agent made to its own settings, as the host's file would be with it.
#[derive(Debug)]
pub struct Change {
    pub path: PathBuf,
    /// `None` removes the file.
    pub content: Option<Vec<u8>>,
    pub reason: String,
}

/// It also covers earlier sessions that were killed.
#[derive(Debug, Default)]
pub struct Outcome {
    pub held: Vec<Change>,
    pub notes: Vec<String>,
}

impl Outcome {
    /// Turns an error into a note, so that one path's failure does not stop the others.
    pub(super) fn note_failure<T>(
        &mut self,
        action: &str,
        subject: &str,
        result: io::Result<T>,
    ) -> Option<T> {
        result
            .map_err(|cause| self.notes.push(format!("could not {action} {subject}: {cause}")))
            .ok()
    }
}
