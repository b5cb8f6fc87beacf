//! Loopback ports across the boundary: the host's that the sandbox may reach, and those of servers
//! inside, which are reported and can be published.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use super::address::{is_stand_in, loopbacks};
use super::connections::AbortOnDrop;
use super::context::Context;
use super::error::cannot;
use super::inside::Inside;
use super::rules::localhost;
use super::{pump, tunnel};
use crate::agent;
use crate::event::meta::Notice;
use crate::event::{Body, Bus, Proc};
use crate::policy::hosts::BROKER_PORT;
use crate::policy::{PortMapping, Source};
use crate::sys::{InnerPid, lock};

const FIRST_UNPRIVILEGED: u16 = 1024;
const POLL: Duration = Duration::from_millis(250);
/// A test suite may start servers without end.
const MAX_REPORTED: usize = 1000;

pub struct Ports {
    context: Arc<Context>,
    bus: Bus,
    /// Its lock also keeps a port from being opened in both directions at once.
    published: Mutex<Vec<Published>>,
    /// The servers that were reported, by port and process.
    reported: Mutex<HashSet<(u16, Option<InnerPid>)>>,
}

struct Published {
    ports: PortMapping,
    /// The tasks that accept on the host.
    _tasks: Vec<AbortOnDrop>,
}

impl Ports {
    /// Opens the ports that the policy names.
    pub fn start(context: Arc<Context>, bus: Bus) -> io::Result<Arc<Self>> {
        let policy = context.gate.policy.clone();
        let host_ports = context.gate.rules().ports(&localhost(0).host);
        let ports = Arc::new(Self {
            context,
            bus,
            published: Mutex::default(),
            reported: Mutex::default(),
        });
        host_ports.into_iter().try_for_each(|port| ports.open_host_port(port))?;
        // Many sessions share a policy file, so its ports are published only while a server listens.
        for port in policy.publish.iter().filter(|port| port.source == Source::Flag) {
            ports.publish(port.value)?;
        }
        if !policy.capabilities().intercepts_calls {
            tokio::spawn(ports.clone().poll_for_servers());
        }
        Ok(ports)
    }

    /// Whether `port` is at either end of a published pair.
    pub fn is_published(&self, port: u16) -> bool {
        lock(&self.published).iter().any(|it| it.ports.host == port || it.ports.inside == port)
    }

    /// Makes `port` of the sandbox's loopback lead to the host's.
    pub fn open_host_port(&self, port: u16) -> io::Result<()> {
        let (inside, published) = (&self.context.inside, lock(&self.published));
        if !inside.has_own_network() || inside.is_host_port(port) {
            return Ok(());
        }
        let listeners = if published.iter().any(|it| it.ports.inside == port) {
            Err(io::Error::other("it is published"))
        } else {
            listen_on_loopbacks(port, |at| inside.listen(at))
        };
        let serve = move |context, client| tunnel::serve_direct(context, client, localhost(port));
        for listener in listeners.map_err(cannot(format_args!("open host port {port} inside")))? {
            self.context.accept(listener, serve);
        }
        inside.add_host_port(port);
        Ok(())
    }

    /// Makes a port of the host's loopback lead to the sandbox's. Returns false if it did already.
    fn publish(&self, ports: PortMapping) -> io::Result<bool> {
        let Context { inside, connections, .. } = &*self.context;
        let mut published = lock(&self.published);
        let is_shared = !inside.has_own_network() && ports.is_same_port();
        if is_shared || published.iter().any(|it| it.ports == ports) {
            return Ok(false);
        }
        let listeners = if ports.inside == BROKER_PORT || inside.is_host_port(ports.inside) {
            Err(io::Error::other("inside, it leads out of the sandbox"))
        } else {
            listen_on_loopbacks(ports.host, |at| inside.host.listen(at))
        };
        let listeners = listeners.map_err(cannot(format_args!("publish port {ports}")))?;
        let tasks = listeners.into_iter().map(|listener| {
            let inside = inside.clone();
            let serve = move |visitor| forward_inside(inside.clone(), visitor, ports.inside);
            AbortOnDrop(connections.accept(listener, serve))
        });
        published.push(Published { ports, _tasks: tasks.collect() });
        let message = format!("{} leads to port {} of the sandbox", ports.url(), ports.inside);
        self.notice("published", message, ports, None);
        Ok(true)
    }

    /// Publishes `port` at the same port of the host or the next free one, unless the host can
    /// reach it already. Returns the pair that it opened.
    pub fn publish_on_free_port(&self, port: u16) -> io::Result<Option<PortMapping>> {
        if self.reachable_at(port).is_some() {
            return Ok(None);
        }
        for ports in self.candidates(port) {
            match self.publish(ports) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                Err(error)
                    if error.kind() == io::ErrorKind::PermissionDenied
                        && ports.host < FIRST_UNPRIVILEGED => {}
                opened => return Ok(opened?.then_some(ports)),
            }
        }
        Err(io::Error::other(format!("cannot publish port {port}: the host has no free port")))
    }

    /// Where the host reaches `port`, or would if it were published now. This binds nothing.
    pub fn mapping(&self, port: u16) -> PortMapping {
        let host = &self.context.inside.host;
        let is_free = |ports: &PortMapping| {
            (ports.host >= FIRST_UNPRIVILEGED || rustix::process::geteuid().is_root())
                && host.listening_on(ports.host).next().is_none()
        };
        self.reachable_at(port)
            .or_else(|| self.candidates(port).find(is_free))
            .unwrap_or(port.into())
    }

    pub fn has_server(&self, port: u16) -> bool {
        self.context.inside.server(port).is_some()
    }

    /// Where the host reaches `port`, if it can.
    pub fn reachable_at(&self, port: u16) -> Option<PortMapping> {
        let published =
            lock(&self.published).iter().map(|it| it.ports).rfind(|it| it.inside == port);
        published.or((!self.context.inside.has_own_network()).then(|| port.into()))
    }

    /// The pairs to try for `port`, in order. They leave out host ports that have another purpose.
    fn candidates(&self, port: u16) -> impl Iterator<Item = PortMapping> {
        let Context { gate, inside, .. } = &*self.context;
        let is_reserved = move |host: u16| {
            inside.is_host_port(host) || gate.policy.publish.iter().any(|it| it.value.host == host)
        };
        let next = (port.max(FIRST_UNPRIVILEGED)..=u16::MAX).chain(FIRST_UNPRIVILEGED..port);
        let others = next.filter(move |&host| host != port && !is_reserved(host));
        std::iter::once(port).chain(others).map(move |host| PortMapping { host, inside: port })
    }

    /// Reports a server that has begun to listen inside, and publishes it if the policy says so.
    pub fn listening(self: &Arc<Self>, proc: Option<&Proc>, at: SocketAddr) {
        let Context { gate, inside, connections, .. } = &*self.context;
        let port = at.port();
        let mut reported = lock(&self.reported);
        let new = reported.len() < MAX_REPORTED
            && reported.insert((port, proc.map(|proc| InnerPid(proc.pid))));
        drop(reported);
        let mut wanted =
            Vec::from_iter(gate.policy.publish.iter().filter(|it| it.value.inside == port));
        // What the user named exactly comes before a saved answer.
        wanted.sort_by_key(|rule| rule.source == Source::Saved);
        if new {
            let place = if inside.has_own_network() { "inside" } else { "on the host's network" };
            let own = wanted.is_empty()
                && proc.is_some_and(|proc| agent::is_own_server(proc.comm.as_str()));
            let kind = if own { "own_server" } else { "listening" };
            self.notice(kind, format!("listening on {at} {place}"), port.into(), proc);
        }
        let _entered = connections.runtime.enter();
        for rule in wanted {
            // A saved answer serves every session of the project, and several may run at once.
            let opened = if rule.source == Source::Saved && rule.value.is_same_port() {
                self.publish_on_free_port(port)
            } else {
                self.publish(rule.value).map(|opened| opened.then_some(rule.value))
            };
            match opened {
                Ok(Some(ports)) => drop(tokio::spawn(self.clone().unpublish_when_closed(ports))),
                Ok(None) => {}
                Err(error) => self.notice("not_published", error.to_string(), rule.value, proc),
            }
        }
    }

    /// Finds new servers when the observer does not intercept `listen`.
    async fn poll_for_servers(self: Arc<Self>) {
        let inside = &self.context.inside;
        let mut seen = HashSet::new();
        loop {
            tokio::time::sleep(POLL).await;
            let Some(diag) = inside.net.diag() else { return };
            let listeners = diag.listeners();
            for &(at, inode) in &listeners {
                if !seen.contains(&inode) && !is_stand_in(at.ip()) && inside.is_server(inode) {
                    self.listening(inside.owner(inode).as_ref(), at);
                }
            }
            seen = listeners.into_iter().map(|(_, inode)| inode).collect();
        }
    }

    async fn unpublish_when_closed(self: Arc<Self>, ports: PortMapping) {
        loop {
            tokio::time::sleep(POLL).await;
            if self.context.inside.server(ports.inside).is_none() {
                break;
            }
        }
        lock(&self.published).retain(|it| it.ports != ports);
        self.notice(
            "unpublished",
            format!("{} no longer leads to the sandbox", ports.url()),
            ports,
            None,
        );
    }

    fn notice(&self, kind: &str, message: String, ports: PortMapping, proc: Option<&Proc>) {
        let (port, host_port) = (Some(ports.inside), (!ports.is_same_port()).then_some(ports.host));
        let notice = Notice { kind: kind.into(), message: message.into(), port, host_port };
        self.bus.emit(Body::Notice(notice).by(proc.cloned()));
    }
}

/// Joins a connection from the host to the sandbox's server on `port`.
async fn forward_inside(inside: Arc<Inside>, visitor: TcpStream, port: u16) {
    match inside.connect_to_server(&localhost(port)).await {
        Some(server) => pump::join(&visitor, &server).await,
        None => pump::reset(&visitor),
    }
}

/// Listens on both loopback addresses, or on IPv4 alone where there is no IPv6.
fn listen_on_loopbacks(
    port: u16,
    listen: impl Fn(SocketAddr) -> io::Result<TcpListener>,
) -> io::Result<Vec<TcpListener>> {
    match loopbacks(port).map(listen) {
        [Ok(v4), Ok(v6)] => Ok(vec![v4, v6]),
        [Ok(v4), Err(error)] if error.kind() != io::ErrorKind::AddrInUse => Ok(vec![v4]),
        [Err(error), _] | [_, Err(error)] => Err(error),
    }
}
