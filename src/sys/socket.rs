//! The outcome of an intercepted `connect`, and two uses of netlink: finding TCP and UDP sockets by
//! their addresses (sock_diag(7)), and giving the loopback device a network (rtnetlink(7)). A
//! netlink request acts in its socket's network namespace.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::lock;

/// What becomes of an intercepted `connect` to an IP address. The broker chooses it, and the
/// observer carries it out.
#[derive(Debug)]
pub enum Route {
    /// Connect to the address that was asked for. With no network namespace, that is the host's.
    AsAsked,
    /// Put this connected socket in the place of the process's own.
    Socket(OwnedFd),
    Fail(Errno),
}

const HEADER: usize = 16;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;

/// Sends one request and hands the body of each reply to `each`. The kernel answers within the
/// call that asks, so nothing waits.
fn exchange(
    socket: &OwnedFd,
    kind: u16,
    flags: i32,
    body: &[u8],
    mut each: impl FnMut(&[u8]),
) -> io::Result<()> {
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let flags = ((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes();
    let request = [&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], body].concat();
    send(socket, &request, SendFlags::empty())?;
    let mut buffer = [0; 8192];
    loop {
        let (received, _) = recv(socket, &mut buffer[..], RecvFlags::DONTWAIT)?;
        let mut rest = &buffer[..received];
        while let Some(length) = field(rest, 0).map(u32::from_ne_bytes) {
            let body = rest.get(HEADER..length as usize).ok_or(io::ErrorKind::InvalidData)?;
            let half = |at| i32::from(field(rest, at).map_or(0, u16::from_ne_bytes));
            if matches!(half(4), libc::NLMSG_DONE | libc::NLMSG_ERROR) {
                return match field(body, 0).map_or(0, i32::from_ne_bytes) {
                    0 => Ok(()),
                    code => Err(io::Error::from_raw_os_error(-code)),
                };
            }
            each(body);
            if half(6) & libc::NLM_F_MULTI == 0 {
                return Ok(());
            }
            rest = rest.get((length as usize).next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Makes every address of a network local, through a `NETLINK_ROUTE` socket.
pub fn add_to_loopback(route: &OwnedFd, address: Ipv4Addr, bits: u8) -> io::Result<()> {
    let loopback_index = 1u32.to_ne_bytes();
    let body = [
        &[libc::AF_INET as u8, bits, 0, libc::RT_SCOPE_HOST][..],
        &loopback_index,
        &8u16.to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        &address.octets(),
    ];
    exchange(route, libc::RTM_NEWADDR, libc::NLM_F_ACK | libc::NLM_F_CREATE, &body.concat(), |_| {})
}

/// The sockets of one network namespace, by inode.
pub struct Diag(Mutex<OwnedFd>);

impl Diag {
    /// Takes a `NETLINK_SOCK_DIAG` socket.
    pub fn new(socket: OwnedFd) -> Self {
        Self(Mutex::new(socket))
    }

    /// The TCP socket at `local` that is connected to `remote`, while some process has it open.
    pub fn tcp(&self, local: SocketAddr, remote: SocketAddr) -> Option<u64> {
        self.one(libc::IPPROTO_TCP, local, remote)
    }

    /// The UDP socket at `local` that would get a datagram from `remote`.
    pub fn udp(&self, local: SocketAddr, remote: SocketAddr) -> Option<u64> {
        // For UDP the kernel reads the pair as that of an arriving packet.
        self.one(libc::IPPROTO_UDP, remote, local)
    }

    /// The listener that would take a connection to `address`.
    pub fn listener(&self, address: SocketAddr) -> Option<u64> {
        self.tcp(address, SocketAddr::new(address.ip(), 0))
    }

    /// Every TCP listener.
    pub fn listeners(&self) -> Vec<(SocketAddr, u64)> {
        let any = [IpAddr::from(Ipv4Addr::UNSPECIFIED), Ipv6Addr::UNSPECIFIED.into()];
        let of =
            |any| self.query(libc::IPPROTO_TCP, libc::NLM_F_DUMP, [SocketAddr::new(any, 0); 2]);
        any.into_iter().flat_map(of).collect()
    }

    fn one(&self, protocol: i32, source: SocketAddr, destination: SocketAddr) -> Option<u64> {
        let (_, inode) = self.query(protocol, 0, [source, destination]).pop()?;
        (inode != 0).then_some(inode)
    }

    /// Sends an `inet_diag_req_v2`. An error, such as "no such socket", gives nothing.
    fn query(&self, protocol: i32, flags: i32, ends: [SocketAddr; 2]) -> Vec<(SocketAddr, u64)> {
        let family = if ends[0].is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let mut request = vec![family as u8, protocol as u8, 0, 0];
        request.extend((1u32 << TCP_LISTEN).to_ne_bytes());
        request.extend(ends.iter().flat_map(|end| end.port().to_be_bytes()));
        request.extend(ends.iter().flat_map(|end| match end.ip() {
            IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(address) => address.octets(),
        }));
        // Any device, and no cookie.
        request.extend([0; 4].into_iter().chain([0xff; 8]));
        let mut found = Vec::new();
        let socket = lock(&self.0);
        let read = |reply: &[u8]| found.extend(read_diag(reply));
        let _ = exchange(&socket, SOCK_DIAG_BY_FAMILY, flags, &request, read);
        found
    }
}

/// The local address and the inode in an `inet_diag_msg`.
fn read_diag(reply: &[u8]) -> Option<(SocketAddr, u64)> {
    let address = match i32::from(*reply.first()?) {
        libc::AF_INET => IpAddr::from(field::<4>(reply, 8)?),
        _ => IpAddr::from(field::<16>(reply, 8)?),
    };
    let port = u16::from_be_bytes(field(reply, 4)?);
    Some((SocketAddr::new(address, port), u32::from_ne_bytes(field(reply, 68)?).into()))
}
