//! Context for I/O errors.

use std::{fmt, io};

/// Prefixes an error with the action that failed: "cannot ACTION: CAUSE".
pub fn cannot(action: impl fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action}: {error}"))
}
