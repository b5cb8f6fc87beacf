//! Arguments that a call passes in memory. The process may change them after they were read.
//! So vetto may show them, or refuse a call because of them, but must never rely on them to let the
//! kernel do more than the sandbox allows.

use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};

use rustix::io::Errno;

use crate::sys::HostPid;
use crate::sys::trace::read_memory;

const PATH_MAX: usize = libc::PATH_MAX as usize;
const PAGE: u64 = 4096;

/// The string at `address`, without its NUL.
pub fn string(tid: HostPid, mut address: u64) -> Result<Vec<u8>, Errno> {
    let mut text = Vec::new();
    let mut chunk = [0; 256];
    while text.len() < PATH_MAX {
        // Each page touched costs as much as the whole call, and the next may not be mapped.
        let wanted = chunk.len().min((PAGE - address % PAGE) as usize);
        let length = read_memory(tid, address, &mut chunk[..wanted])?;
        let end = memchr::memchr(0, &chunk[..length]);
        text.extend_from_slice(&chunk[..end.unwrap_or(length)]);
        if end.is_some() {
            return Ok(text);
        }
        address = address.wrapping_add(wanted as u64);
    }
    Err(Errno::NAMETOOLONG)
}

/// The first `most` strings of the array at `address`, as far as they can be read.
pub fn strings(tid: HostPid, address: u64, most: usize) -> Vec<Vec<u8>> {
    let read = |index: u64| {
        let mut pointer = [0; 8];
        read_memory(tid, address.wrapping_add(8 * index), &mut pointer).ok()?;
        string(tid, u64::from_ne_bytes(pointer)).ok()
    };
    (0..).take(most).map_while(read).collect()
}

/// The flags, mode and `RESOLVE_*` bits of an `open_how`.
pub fn open_how(tid: HostPid, address: u64) -> Result<[u64; 3], Errno> {
    let mut fields = [[0; 8]; 3];
    read_memory(tid, address, fields.as_flattened_mut())?;
    Ok(fields.map(u64::from_ne_bytes))
}

#[derive(Debug, PartialEq, Eq)]
pub enum Address {
    Ip(SocketAddr),
    Path(Vec<u8>),
    Abstract(Vec<u8>),
    Netlink,
    Other,
}

impl Address {
    pub fn read(tid: HostPid, address: u64, length: i32) -> Result<Self, Errno> {
        let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
        let bytes = usize::try_from(length).ok().and_then(|length| bytes.get_mut(..length));
        let bytes = bytes.ok_or(Errno::INVAL)?;
        if read_memory(tid, address, bytes)? < bytes.len() {
            return Err(Errno::FAULT);
        }
        Self::parse(bytes).ok_or(Errno::INVAL)
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let port = rest.first_chunk().copied().map(u16::from_be_bytes);
        Some(match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_INET, _) => Self::Ip((*rest.get(2..)?.first_chunk::<4>()?, port?).into()),
            (libc::AF_INET6, _) => {
                let ip = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?);
                let scope = rest.get(22..)?.first_chunk().copied().map_or(0, u32::from_ne_bytes);
                Self::Ip(SocketAddrV6::new(ip, port?, 0, scope).into())
            }
            (libc::AF_UNIX, []) => return None,
            (libc::AF_UNIX, [0, name @ ..]) => Self::Abstract(name.to_vec()),
            (libc::AF_UNIX, _) => Self::Path(rest.split(|byte| *byte == 0).next()?.to_vec()),
            (libc::AF_NETLINK, _) => Self::Netlink,
            _ => Self::Other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(family: i32, rest: &[u8]) -> Option<Address> {
        Address::parse(&[&(family as u16).to_ne_bytes(), rest].concat())
    }

    #[test]
    fn addresses_read_as_the_kernel_reads_them() {
        let ip = |text: &str| Some(Address::Ip(text.parse().unwrap()));
        assert_eq!(parse(libc::AF_INET, &[1, 187, 127, 0, 0, 9]), ip("127.0.0.9:443"));
        let six = [&[0, 80, 0, 0, 0, 0][..], &Ipv6Addr::LOCALHOST.octets()].concat();
        assert_eq!(parse(libc::AF_INET6, &six), ip("[::1]:80"));
        assert_eq!(parse(libc::AF_UNIX, b"/a\0junk"), Some(Address::Path(b"/a".into())));
        assert_eq!(parse(libc::AF_UNIX, b"\0a\0b"), Some(Address::Abstract(b"a\0b".into())));
        assert_eq!(parse(libc::AF_INET, &[1, 187, 127]), None);
        assert_eq!(parse(libc::AF_INET6, &six[..21]), None);
    }

    #[test]
    fn a_string_may_span_pages_but_not_exceed_a_path() {
        let me = HostPid::current();
        let text = [vec![b'x'; 5000], vec![0]].concat();
        assert_eq!(string(me, text[1000..].as_ptr() as u64), Ok(vec![b'x'; 4000]));
        assert_eq!(string(me, text.as_ptr() as u64), Err(Errno::NAMETOOLONG));
        assert_eq!(string(me, 0), Err(Errno::FAULT));
    }
}
