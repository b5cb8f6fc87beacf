//! Looking names up and connecting, on the host.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::error::cannot;
use super::inside::Namespace;
use super::upstream::{Proxy, Upstream};
use super::wire::{MAX_MESSAGE, ParseError, http};
use crate::policy::hosts::{Host, Target};
use crate::sys::lock;

/// How long a lookup, a connection or a proxy's answer may take.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for a lookup that a proxy will make again.
pub const BRIEF_LOOKUP: Duration = Duration::from_secs(1);
/// The head start of each address over the next (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
const CACHE_TTL: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 1024;
const MAX_ADDRESSES: usize = 16;

pub type Resolved = io::Result<Arc<[IpAddr]>>;
type Lookup = Arc<OnceCell<Arc<[IpAddr]>>>;

pub struct Dialer {
    pub upstream: Upstream,
    /// Recent lookups by name. Connections that ask at the same time share one.
    names: Mutex<HashMap<String, (Instant, Lookup)>>,
    /// The addresses of the host's devices, and when they were read.
    own: Mutex<Option<(Instant, Arc<[IpAddr]>)>>,
}

impl Dialer {
    pub fn new(upstream: Upstream) -> Self {
        Self { upstream, names: Mutex::default(), own: Mutex::default() }
    }

    /// Resolves `name` as the host does. `announce` is told how many addresses a new lookup found.
    pub async fn resolve(&self, name: &str, announce: impl FnOnce(u32)) -> Resolved {
        let lookup = {
            let mut names = lock(&self.names);
            if names.len() >= MAX_NAMES {
                names.clear();
            }
            let new = || (Instant::now(), Lookup::default());
            let entry = names.entry(name.to_owned()).or_insert_with(new);
            if entry.0.elapsed() > CACHE_TTL {
                *entry = new();
            }
            entry.1.clone()
        };
        let found = lookup.get_or_try_init(|| async {
            let found = tokio::net::lookup_host((name, 0)).await?.take(MAX_ADDRESSES);
            let found: Arc<[_]> = found.map(|at| at.ip().to_canonical()).collect();
            announce(found.len() as u32);
            io::Result::Ok(found)
        });
        timeout(TIMEOUT, found).await?.cloned()
    }

    /// The addresses of the host's devices.
    pub fn own_addresses(&self) -> Arc<[IpAddr]> {
        let mut own = lock(&self.own);
        own.take_if(|(read, _)| read.elapsed() > CACHE_TTL);
        let read = || {
            let devices = nix::ifaddrs::getifaddrs().into_iter().flatten();
            let addresses = devices.filter_map(|device| {
                let address = device.address?;
                let v4 = address.as_sockaddr_in().map(|at| IpAddr::V4(at.ip()));
                v4.or_else(|| address.as_sockaddr_in6().map(|at| IpAddr::V6(at.ip())))
            });
            (Instant::now(), addresses.collect())
        };
        own.get_or_insert_with(read).1.clone()
    }

    /// Connects to the user's own proxy, wherever it is.
    pub async fn connect_to_proxy(&self, proxy: &Proxy) -> io::Result<TcpStream> {
        let connect = async {
            let found = match &proxy.at.host {
                Host::Address(address) => [*address].into(),
                Host::Name(name) => self.resolve(name, |_| {}).await?,
            };
            race(&found, proxy.at.port).await
        };
        connect.await.map_err(cannot(format!("connect to the proxy {}", proxy.at)))
    }

    /// Opens a tunnel to `target` through `proxy`.
    pub async fn tunnel(&self, proxy: &Proxy, target: &Target) -> io::Result<TcpStream> {
        let mut stream = self.connect_to_proxy(proxy).await?;
        let login = proxy.login.iter().map(|login| format!("Proxy-Authorization: {login}\r\n"));
        let login: String = login.collect();
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n");
        stream.write_all(request.as_bytes()).await?;
        match timeout(TIMEOUT, read_status(&stream)).await?? {
            200..300 => Ok(stream),
            status => Err(io::Error::other(format!("the proxy {} answered {status}", proxy.at))),
        }
    }
}

/// Reads a response's head and no more: what follows it belongs to the tunnel.
async fn read_status(stream: &TcpStream) -> io::Result<u16> {
    let (mut head, mut chunk) = (Vec::new(), [0; 1024]);
    loop {
        let (seen, before) = (stream.peek(&mut chunk).await?, head.len());
        head.extend(&chunk[..seen]);
        match http::status(&head) {
            Ok((status, length)) => {
                return stream.try_read(&mut chunk[..length - before]).map(|_| status);
            }
            Err(ParseError::Incomplete) if seen > 0 && head.len() < MAX_MESSAGE => {
                stream.try_read(&mut chunk[..seen])?
            }
            Err(_) => return Err(io::Error::other("the proxy did not answer in HTTP")),
        };
    }
}

/// Connects to the first of `addresses` that answers.
pub async fn race(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let mut waiting = addresses.iter();
    let connect = async {
        let mut attempts = JoinSet::new();
        let mut failure = io::Error::other("it has no address");
        loop {
            match waiting.next() {
                Some(only) if addresses.len() == 1 => {
                    return dial((*only, port).into()).await;
                }
                Some(address) => drop(attempts.spawn(dial((*address, port).into()))),
                None => {}
            }
            match timeout(HEAD_START, attempts.join_next()).await {
                Ok(Some(Ok(Ok(stream)))) => return Ok(stream),
                Ok(Some(Ok(Err(error)))) => failure = error,
                Ok(None) => return Err(failure),
                _ => {}
            }
        }
    };
    timeout(TIMEOUT, connect).await?
}

async fn dial(to: SocketAddr) -> io::Result<TcpStream> {
    if to.ip().is_loopback() {
        return Namespace::default().tcp(to)?.connect(to).await;
    }
    let stream = TcpStream::connect(to).await?;
    stream.set_nodelay(true).map(|()| stream)
}
