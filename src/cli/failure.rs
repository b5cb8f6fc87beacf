//! How a command ends.

use std::io::{self, Write};

use crate::redact::{Redactor, escape};

/// A command's exit code, or why it could not do its work.
pub type Exit = Result<u8, Failure>;

/// The exit code of a wrong command line.
pub const USAGE: u8 = 2;
/// The exit code when vetto itself refused or failed.
pub const FAILED: u8 = 125;
/// The exit code when a session's command is not there.
#[cfg(target_os = "linux")]
pub const NOT_FOUND: u8 = 127;

/// A message for stderr and an exit code. Any error converts to one, with [`FAILED`].
pub struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    pub fn new(code: u8, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(USAGE, message)
    }

    #[cfg(target_os = "linux")]
    pub fn code(&self) -> u8 {
        self.code
    }

    #[cfg(target_os = "linux")]
    pub fn into_message(self) -> String {
        self.message
    }

    /// Appends `line` to the message.
    #[cfg(target_os = "linux")]
    pub fn and(self, line: &str) -> Self {
        Self::new(self.code, format!("{}\n{line}", self.message))
    }

    /// Prints the message and returns the exit code.
    pub fn print(self) -> u8 {
        if !self.message.is_empty() {
            say(&self.message);
        }
        self.code
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let as_io = (&error as &dyn std::error::Error).downcast_ref::<io::Error>();
        // The reader has all that it wants, as with `| head`.
        if as_io.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return Self::new(0, "");
        }
        Self::new(FAILED, error.to_string())
    }
}

/// Writes vetto's own words to stderr, redacted and escaped.
pub fn say(message: &str) {
    let message = Redactor::default().redact(message);
    let lines: Vec<_> = message.lines().map(escape).collect();
    // With stderr gone there is nowhere left to report to.
    let _ = writeln!(io::stderr(), "vetto: {}", lines.join("\n"));
}
