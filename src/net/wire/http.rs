//! The first request on a connection to the proxy, and the broker's own responses.

use hyper::StatusCode;

use super::{ParseError, Parsed};
use crate::policy::hosts::Target;

/// The method with which `vetto __ssh` asks for a git connection.
pub const GIT_METHOD: &str = "VETTO-GIT";
pub const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";
const MAX_HEADERS: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Connect(Target),
    /// The encoded arguments of `vetto __ssh`.
    Git(String),
    /// Any other method. Parsing consumes none of it, since the HTTP server reads it again.
    Plain,
}

fn complete(status: httparse::Result<usize>) -> Result<usize, ParseError> {
    match status.map_err(|_| ParseError::refused("malformed HTTP"))? {
        httparse::Status::Complete(length) => Ok(length),
        httparse::Status::Partial => Err(ParseError::Incomplete),
    }
}

pub fn request(bytes: &[u8]) -> Parsed<Request> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let length = complete(head.parse(bytes))?;
    let path = head.path.unwrap_or_default();
    Ok(match head.method {
        Some("CONNECT") => (
            Request::Connect(Target::parse(path, None).map_err(ParseError::for_host(path))?),
            length,
        ),
        Some(GIT_METHOD) => (Request::Git(path.to_owned()), length),
        _ => (Request::Plain, 0),
    })
}

/// The status of a response.
pub fn status(bytes: &[u8]) -> Parsed<u16> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let length = complete(head.parse(bytes))?;
    Ok((head.code.unwrap_or_default(), length))
}

/// An error response that closes the connection. The message is also its reason phrase, since
/// most clients show nothing else after a CONNECT.
pub fn failure(status: StatusCode, message: &str) -> Vec<u8> {
    let message = message.replace(char::is_control, " ");
    let (status, length) = (status.as_u16(), message.len() + 1);
    let headers =
        format!("Content-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close");
    format!("HTTP/1.1 {status} {message}\r\n{headers}\r\n\r\n{message}\n").into_bytes()
}
