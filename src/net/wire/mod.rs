//! Parsers for what a client inside sends. They do no I/O, and are public so that they can be fuzzed.

pub mod dns;
pub mod http;
pub mod socks;
#[cfg(test)]
mod tests;
pub mod tls;

use std::time::Duration;

use crate::policy::hosts::Invalid;

/// The most bytes that are read to parse one message.
pub const MAX_MESSAGE: usize = 64 * 1024;

/// How long a client may take to send a request.
pub const REQUEST_TIME: Duration = Duration::from_secs(120);

/// A message and its length in bytes.
pub type Parsed<T> = Result<(T, usize), ParseError>;

/// Why there is no message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParseError {
    /// More bytes may complete the message.
    Incomplete,
    /// The message is malformed or unsupported. `host` is the host that it named, if that is known.
    Refused { why: Invalid, host: String },
}

impl ParseError {
    fn refused(why: &'static str) -> Self {
        Self::Refused { why: Invalid(why), host: String::new() }
    }

    /// Makes the error for the host in `text`, leaving out any credentials before an `@`.
    pub fn for_host(text: &str) -> impl FnOnce(Invalid) -> Self {
        move |why| Self::Refused {
            why,
            host: text.rsplit('@').next().unwrap_or_default().to_owned(),
        }
    }
}

/// Reads big-endian fields from the front of a message.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], ParseError> {
        self.0.split_off(..count).ok_or(ParseError::Incomplete)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], ParseError> {
        self.take(N)?.try_into().map_err(|_| ParseError::Incomplete)
    }

    fn number(&mut self, width: usize) -> Result<usize, ParseError> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// The bytes after a length of `width` bytes.
    fn sized(&mut self, width: usize) -> Result<&'a [u8], ParseError> {
        let length = self.number(width)?;
        self.take(length)
    }
}
