//! SOCKS5 (RFC 1928): CONNECT, with no authentication.

use std::net::IpAddr;

use super::{ParseError, Parsed, Reader};
use crate::policy::hosts::Target;

pub const VERSION: u8 = 5;

#[derive(Clone, Copy)]
pub enum Reply {
    Succeeded = 0,
    NotAllowed = 2,
    HostUnreachable = 4,
}

impl Reply {
    pub fn bytes(self) -> [u8; 10] {
        [VERSION, self as u8, 0, 1, 0, 0, 0, 0, 0, 0]
    }
}

/// The answer to a client's greeting.
pub fn greeting(bytes: &[u8]) -> Parsed<[u8; 2]> {
    let mut reader = Reader(bytes);
    reader.take(1)?;
    let methods = reader.sized(1)?;
    Ok(([VERSION, if methods.contains(&0) { 0 } else { 0xff }], 2 + methods.len()))
}

/// Where a request wants to go.
pub fn request(bytes: &[u8]) -> Parsed<Target> {
    let mut reader = Reader(bytes);
    let [VERSION, 1, _, kind] = reader.array()? else {
        return Err(ParseError::refused("of SOCKS5, only CONNECT is served"));
    };
    let host = match kind {
        1 => IpAddr::from(reader.array::<4>()?).into(),
        4 => IpAddr::from(reader.array::<16>()?).into(),
        3 => {
            let name = String::from_utf8_lossy(reader.sized(1)?);
            name.parse().map_err(ParseError::for_host(&name))?
        }
        _ => return Err(ParseError::refused("unknown kind of SOCKS5 address")),
    };
    match u16::from_be_bytes(reader.array()?) {
        0 => Err(ParseError::refused("a port is a number from 1 to 65535")),
        port => Ok((Target { host, port }, bytes.len() - reader.0.len())),
    }
}
