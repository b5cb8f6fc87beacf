//! The sandbox's side of the network: sockets in its namespace, and whose they are.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rustix::net::{self, AddressFamily, Protocol, SocketFlags, SocketType, netlink};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};
use tokio::task::AbortHandle;

use super::Broker;
use crate::event::{Body, Proc};
use crate::sys::lock;
use crate::sys::socket::{Diag, add_to_loopback};

/// Makes a socket in another network namespace.
pub type MakeSocket =
    Box<dyn Fn(AddressFamily, SocketType, Option<Protocol>) -> io::Result<OwnedFd> + Send + Sync>;

/// The process of the sandbox that holds the socket with this inode.
pub type OwnerLookup = Box<dyn Fn(u64) -> Option<Proc> + Send + Sync>;

const BACKLOG: u32 = 4096;

/// `port` on both loopback addresses.
pub fn loopbacks(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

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

pub struct Inside {
    pub net: Namespace,
    pub host: Namespace,
    owner: OnceLock<OwnerLookup>,
    /// The inodes of the broker's listeners on the sandbox's loopback.
    own: Mutex<HashSet<u64>>,
}

impl Inside {
    pub fn new(make: Option<MakeSocket>) -> Self {
        let net = Namespace { make, diag: OnceLock::new() };
        Self { net, host: Namespace::default(), owner: OnceLock::new(), own: Mutex::default() }
    }

    /// Whether the sandbox has a network namespace of its own.
    pub fn is_apart(&self) -> bool {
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

    /// Whether this listener is one of a process in the sandbox.
    pub fn is_server(&self, inode: u64) -> bool {
        if self.is_apart() {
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

/// A connection from a process.
pub struct Client {
    pub stream: TcpStream,
    pub proc: Option<Proc>,
}

/// Ends a task when it is dropped.
pub struct Task(pub AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Broker {
    /// Serves each connection from inside to `listener` in a task of its own.
    pub(super) fn accept<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(Arc<Self>, Client) -> F + Send + 'static,
    ) -> AbortHandle {
        self.accept_any(listener, move |broker, stream| {
            let inode = broker.inside.peer(&stream);
            let proc = inode.and_then(|inode| broker.inside.owner(inode));
            serve(broker, Client { stream, proc })
        })
    }

    pub(super) fn accept_any<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(Arc<Self>, TcpStream) -> F + Send + 'static,
    ) -> AbortHandle {
        let broker = self.clone();
        let task = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => broker.spawn(serve(broker.clone(), stream)),
                    // Out of descriptors, most likely: let some connections end.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        task.abort_handle()
    }

    /// Runs one connection, or drops it if too many are open.
    pub(super) fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        match self.slots.clone().try_acquire_owned() {
            Ok(slot) => drop(self.runtime.spawn(async move {
                connection.await;
                drop(slot);
            })),
            Err(_) => {
                let why = "too many connections are open at once";
                self.bus.emit(Body::NetDenial(super::gate::denial_for(why)).into());
            }
        }
    }
}
