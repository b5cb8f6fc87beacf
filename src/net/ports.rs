//! Loopback ports across the boundary: the host's that the sandbox may reach, and those of servers
//! inside, which are reported and can be published.

use std::collections::{HashMap, HashSet};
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
use crate::policy::Source;
use crate::policy::hosts::BROKER_PORT;
use crate::sys::{InnerPid, lock};

const POLL: Duration = Duration::from_millis(250);
/// A test suite may start servers without end.
const MAX_REPORTED: usize = 1000;

pub struct Ports {
    context: Arc<Context>,
    bus: Bus,
    /// The tasks that accept on the host for each published port. Its lock also keeps a port from
    /// being opened in both directions at once.
    published: Mutex<HashMap<u16, Vec<AbortOnDrop>>>,
    /// The servers that were reported, by port and process.
    reported: Mutex<HashSet<(u16, Option<InnerPid>)>>,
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

    pub fn is_published(&self, port: u16) -> bool {
        lock(&self.published).contains_key(&port)
    }

    /// Makes `port` of the sandbox's loopback lead to the host's.
    pub fn open_host_port(&self, port: u16) -> io::Result<()> {
        let (inside, published) = (&self.context.inside, lock(&self.published));
        if !inside.has_own_network() || inside.is_host_port(port) {
            return Ok(());
        }
        let listeners = if published.contains_key(&port) {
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

    /// Makes `port` of the host's loopback lead to the sandbox's. With no namespace it does already.
    pub fn publish(&self, port: u16) -> io::Result<()> {
        let Context { inside, connections, .. } = &*self.context;
        let mut published = lock(&self.published);
        if !inside.has_own_network() || published.contains_key(&port) {
            return Ok(());
        }
        let listeners = if port == BROKER_PORT || inside.is_host_port(port) {
            Err(io::Error::other("inside, it leads out of the sandbox"))
        } else {
            listen_on_loopbacks(port, |at| inside.host.listen(at))
        };
        let listeners = listeners.map_err(cannot(format_args!("publish port {port}")))?;
        let tasks = listeners.into_iter().map(|listener| {
            let inside = inside.clone();
            let serve = move |visitor| forward_inside(inside.clone(), visitor, port);
            AbortOnDrop(connections.accept(listener, serve))
        });
        published.insert(port, tasks.collect());
        self.notice("published", format!("localhost:{port} leads to the sandbox"), port, None);
        Ok(())
    }

    /// Reports a server that has begun to listen inside, and publishes it if the policy says so.
    pub fn listening(self: &Arc<Self>, proc: Option<&Proc>, at: SocketAddr) {
        let Context { gate, inside, connections, .. } = &*self.context;
        let port = at.port();
        let mut reported = lock(&self.reported);
        let new = reported.len() < MAX_REPORTED
            && reported.insert((port, proc.map(|proc| InnerPid(proc.pid))));
        drop(reported);
        let wanted =
            !self.is_published(port) && gate.policy.publish.iter().any(|p| p.value == port);
        if new {
            let place = if inside.has_own_network() { "inside" } else { "on the host's network" };
            let own = !wanted && proc.is_some_and(|proc| agent::is_own_server(proc.comm.as_str()));
            let kind = if own { "own_server" } else { "listening" };
            self.notice(kind, format!("listening on {at} {place}"), port, proc);
        }
        if wanted && inside.has_own_network() {
            let _entered = connections.runtime.enter();
            match self.publish(port) {
                Ok(()) => drop(tokio::spawn(self.clone().unpublish_when_closed(port))),
                Err(error) => self.notice("not_published", error.to_string(), port, proc),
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

    async fn unpublish_when_closed(self: Arc<Self>, port: u16) {
        loop {
            tokio::time::sleep(POLL).await;
            if self.context.inside.server(port).is_none() {
                break;
            }
        }
        lock(&self.published).remove(&port);
    }

    fn notice(&self, kind: &str, message: String, port: u16, proc: Option<&Proc>) {
        let notice = Notice { kind: kind.into(), message: message.into(), port: Some(port) };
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
