//! The sandbox's side of the network: sockets in its namespace, and whose they are.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Mutex, OnceLock};

use rustix::net::{self, AddressFamily, Protocol, SocketFlags, SocketType, netlink};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};

use super::address::loopbacks;
use crate::event::Proc;
use crate::policy::hosts::Target;
use crate::sys::lock;
use crate::sys::socket::{Diag, add_to_loopback};

/// Makes a socket in another network namespace.
pub type MakeSocket =
    Box<dyn Fn(AddressFamily, SocketType, Option<Protocol>) -> io::Result<OwnedFd> + Send + Sync>;

/// Finds the sandboxed process that owns the socket with this inode.
pub type OwnerLookup = Box<dyn Fn(u64) -> Option<Proc> + Send + Sync>;

const BACKLOG: u32 = 4096;

/// One network namespace: the sandbox's own, or else the host's.
#[derive(Default)]
pub struct Namespace {
    make: Option<MakeSocket>,
    diag: OnceLock<Option<Diag>>,
}

impl Namespace {
    fn socket(
        &self,
        family: AddressFamily,
        kind: SocketType,
        protocol: Option<Protocol>,
    ) -> io::Result<OwnedFd> {
        let Some(make) = &self.make else {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            return Ok(net::socket_with(family, kind, flags, protocol)?);
        };
        let socket = make(family, kind, protocol)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }

    /// A socket for the loopback, of the family of `like`. Accepted sockets inherit its options.
    pub fn tcp(&self, like: SocketAddr) -> io::Result<TcpSocket> {
        let family = if like.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = self.socket(family, SocketType::STREAM, None)?;
        net::sockopt::set_tcp_nodelay(&socket, true)?;
        // The loopback is never congested, and the pacing of a default such as BBR only slows it.
        let _ = net::sockopt::set_tcp_congestion(&socket, "reno");
        Ok(TcpSocket::from_std_stream(socket.into()))
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.tcp(address)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    }

    /// `None` on a kernel without sock_diag.
    pub fn diag(&self) -> Option<&Diag> {
        let open =
            || self.socket(AddressFamily::NETLINK, SocketType::DGRAM, Some(netlink::SOCK_DIAG));
        self.diag.get_or_init(|| open().ok().map(Diag::new)).as_ref()
    }

    /// The inodes of the listeners that take connections to `port` of the loopback.
    pub fn listening_on(&self, port: u16) -> impl Iterator<Item = (SocketAddr, u64)> {
        loopbacks(port).into_iter().filter_map(|at| Some((at, self.diag()?.listener(at)?)))
    }
}

/// The sandbox's network, and the host's beside it. Without namespaces they are the same.
pub struct Inside {
    pub net: Namespace,
    pub host: Namespace,
    owner: OnceLock<OwnerLookup>,
    /// The inodes of the broker's listeners on the sandbox's loopback.
    own: Mutex<HashSet<u64>>,
    /// The ports of the sandbox's loopback that lead to the same port of the host's.
    host_ports: Mutex<HashSet<u16>>,
}

impl Inside {
    pub fn new(make: Option<MakeSocket>) -> Self {
        let net = Namespace { make, diag: OnceLock::new() };
        Self {
            net,
            host: Namespace::default(),
            owner: OnceLock::new(),
            own: Mutex::default(),
            host_ports: Mutex::default(),
        }
    }

    /// Whether the sandbox has a network namespace of its own.
    pub fn has_own_network(&self) -> bool {
        self.net.make.is_some()
    }

    pub fn set_owner_lookup(&self, owner: OwnerLookup) {
        self.owner.get_or_init(|| owner);
    }

    pub fn owner(&self, inode: u64) -> Option<Proc> {
        self.owner.get()?(inode)
    }

    /// Listens on the sandbox's loopback.
    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let listener = self.net.listen(address)?;
        lock(&self.own).insert(rustix::fs::fstat(&listener)?.st_ino);
        Ok(listener)
    }

    pub fn udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        let socket = self.net.socket(AddressFamily::INET, SocketType::DGRAM, None)?;
        net::bind(&socket, &address)?;
        UdpSocket::from_std(socket.into())
    }

    pub fn add_network(&self, (address, bits): (Ipv4Addr, u8)) -> io::Result<()> {
        let route = self.net.socket(AddressFamily::NETLINK, SocketType::DGRAM, None)?;
        add_to_loopback(&route, address, bits)
    }

    /// Whether the listener with this inode belongs to a sandboxed process, not the broker or the host.
    pub fn is_server(&self, inode: u64) -> bool {
        if self.has_own_network() {
            return !lock(&self.own).contains(&inode);
        }
        // With SO_REUSEPORT, a service of the host could share the address and its connections.
        let all = self.net.diag().map(Diag::listeners).unwrap_or_default();
        all.iter().find(|(_, own)| *own == inode).is_some_and(|(address, _)| {
            all.iter().all(|(at, inode)| at != address || self.owner(*inode).is_some())
        })
    }

    /// The loopback address at which a server in the sandbox has `port`.
    pub fn server(&self, port: u16) -> Option<SocketAddr> {
        self.net.listening_on(port).find(|(_, inode)| self.is_server(*inode)).map(|(at, _)| at)
    }

    pub fn add_host_port(&self, port: u16) {
        lock(&self.host_ports).insert(port);
    }

    pub fn is_host_port(&self, port: u16) -> bool {
        lock(&self.host_ports).contains(&port)
    }

    /// Connects to `target` if it is a server on the sandbox's loopback.
    pub async fn connect_to_server(&self, target: &Target) -> Option<TcpStream> {
        if !target.host.is_loopback() || self.is_host_port(target.port) {
            return None;
        }
        let at = self.server(target.port)?;
        self.net.tcp(at).ok()?.connect(at).await.ok()
    }

    /// Finds the process at the other end of an accepted connection.
    pub fn identify(&self, stream: TcpStream) -> Client {
        let proc = self.peer(&stream).and_then(|inode| self.owner(inode));
        Client { stream, proc }
    }

    /// The inode of the other end of `stream`, while some process has it open.
    pub fn peer(&self, stream: &TcpStream) -> Option<u64> {
        self.net.diag()?.tcp(stream.peer_addr().ok()?, stream.local_addr().ok()?)
    }

    /// The two ends of a new connection, of the family of `like`: one for a process, one to serve.
    pub async fn pair(&self, like: SocketAddr) -> io::Result<(OwnedFd, TcpStream)> {
        let address: IpAddr = match like.ip() {
            IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            // This works even where the loopback has no IPv6 address.
            IpAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        };
        let listener = self.net.listen((address, 0).into())?;
        let theirs = self.net.tcp(like)?.connect(listener.local_addr()?).await?;
        loop {
            // With no namespace, any process of the host could have connected first.
            let (ours, peer) = listener.accept().await?;
            if peer == theirs.local_addr()? {
                return Ok((theirs.into_std()?.into(), ours));
            }
        }
    }
}

/// A connection from a sandboxed process, and that process if it is known.
pub struct Client {
    pub stream: TcpStream,
    pub proc: Option<Proc>,
}
