//! The server name in a TLS ClientHello (RFC 8446, RFC 6066). Nothing is decrypted.

use super::{ParseError, Parsed, Reader};
use crate::policy::hosts::Host;

/// The first bytes of a handshake record.
pub const HANDSHAKE: [u8; 2] = [22, 3];
/// A fatal `access_denied` alert.
pub const ACCESS_DENIED: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];

/// The name that a connection's first bytes ask for: none if they are not TLS, or name no server.
/// Consumes no bytes, since they must still be forwarded.
pub fn server_name(bytes: &[u8]) -> Parsed<Option<Host>> {
    if bytes.iter().zip(HANDSHAKE).any(|(byte, expected)| *byte != expected) {
        return Ok((None, 0));
    }
    let malformed = || ParseError::refused("malformed TLS hello");
    // A hello may be split over any number of records.
    let (mut records, mut message) = (Reader(bytes), Vec::new());
    loop {
        if !records.take(3)?.starts_with(&HANDSHAKE) {
            return Err(malformed());
        }
        message.extend(records.sized(2)?);
        if let Some((&kind, rest)) = message.split_first()
            && let Ok(hello) = Reader(rest).sized(3)
        {
            let names = names(hello).ok().filter(|names| kind == 1 && names.len() < 2);
            let name = names.ok_or_else(malformed)?.pop().map(String::from_utf8_lossy);
            let host = name.map(|name| name.parse().map_err(ParseError::for_host(&name)));
            return Ok((host.transpose()?, 0));
        }
    }
}

fn names(hello: &[u8]) -> Result<Vec<&[u8]>, ParseError> {
    let (mut hello, mut names) = (Reader(hello), Vec::new());
    // Version and random; session, cipher suites and compression methods.
    hello.take(34)?;
    for width in [1, 2, 1] {
        hello.sized(width)?;
    }
    let mut extensions = Reader(if hello.0.is_empty() { &[] } else { hello.sized(2)? });
    while !extensions.0.is_empty() {
        if let (0, extension) = (extensions.number(2)?, extensions.sized(2)?) {
            let mut list = Reader(Reader(extension).sized(2)?);
            while !list.0.is_empty() {
                list.take(1)?;
                names.push(list.sized(2)?);
            }
        }
    }
    Ok(names)
}
