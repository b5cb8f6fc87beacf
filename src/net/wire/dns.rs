//! DNS queries with one question, and their answers (RFC 1035).

use std::net::Ipv4Addr;

use super::{ParseError, Parsed, Reader};
use crate::policy::hosts::Host;

const HEADER: usize = 12;
const SECONDS_TO_LIVE: u8 = 30;

#[derive(Debug, PartialEq, Eq)]
pub struct Query {
    /// `None` if the question is not about a well-formed host name.
    pub name: Option<String>,
    /// The type of record, such as [`Query::A`].
    pub kind: u16,
    /// The header and the question, which the answer repeats.
    asked: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Address(Ipv4Addr),
    NoSuchRecord,
    NoSuchName,
    Failure,
}

/// A message with a two-byte length prefix, as DNS over TCP sends it.
pub fn framed(bytes: &[u8]) -> Parsed<Vec<u8>> {
    Reader(bytes).sized(2).map(|message| (message.to_vec(), 2 + message.len()))
}

impl Query {
    pub const A: u16 = 1;
    pub const PTR: u16 = 12;
    pub const AAAA: u16 = 28;

    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        let mut reader = Reader(bytes);
        let [_, _, 0..8, _, 0, 1, ..] = reader.array::<HEADER>()? else {
            return Err(ParseError::refused("not a standard query with one question"));
        };
        let mut labels = Vec::new();
        while let label @ [_, ..] = reader.sized(1)? {
            if label.len() > 63 || bytes.len() - reader.0.len() > HEADER + 254 {
                return Err(ParseError::refused("the name is compressed or too long"));
            }
            // A dot inside a label must not pass for a boundary.
            labels.push(String::from_utf8_lossy(label).replace('.', "\\."));
        }
        let [high, low, ..] = reader.array::<4>()?;
        let name = match labels.join(".").parse() {
            Ok(Host::Name(name)) => Some(name),
            _ => None,
        };
        let asked = bytes[..bytes.len() - reader.0.len()].to_vec();
        Ok(Self { name, kind: u16::from_be_bytes([high, low]), asked })
    }

    pub fn answer(self, answer: Answer) -> Vec<u8> {
        let mut message = self.asked;
        // A response, with recursion available.
        message[2] = 0x80 | message[2] & 1;
        message[3] = match answer {
            Answer::Failure => 0x82,
            Answer::NoSuchName => 0x83,
            _ => 0x80,
        };
        message[6..HEADER].fill(0);
        if let Answer::Address(address) = answer {
            message[7] = 1;
            message.extend([0xc0, HEADER as u8, 0, 1, 0, 1, 0, 0, 0, SECONDS_TO_LIVE, 0, 4]);
            message.extend(address.octets());
        }
        message
    }
}
