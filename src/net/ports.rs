//! Loopback ports across the boundary: the host's that are lent to the sandbox, and servers inside,
//! which are reported and can be published.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use super::address::is_stand_in;
use super::inside::{Task, loopbacks};
use super::rules::localhost;
use super::{Broker, doing, proxy, pump};
use crate::event::meta::Notice;
use crate::event::{Body, Proc};
use crate::policy::hosts::{BROKER_PORT, Target};
use crate::policy::{Observation, Source};
use crate::sys::lock;

const POLL: Duration = Duration::from_millis(250);
/// A test suite may start servers without end.
const MAX_REPORTED: usize = 1000;

#[derive(Default)]
pub struct Ports {
    lent: HashSet<u16>,
    published: HashMap<u16, Vec<Task>>,
    reported: HashSet<(u16, Option<u32>)>,
}

impl Ports {
    pub fn is_published(&self, port: u16) -> bool {
        self.published.contains_key(&port)
    }
}

pub fn start(broker: &Arc<Broker>) -> io::Result<()> {
    let lent = lock(&broker.rules).ports(&localhost(0).host);
    lent.into_iter().try_for_each(|port| lend(broker, port))?;
    // A port from a lower layer is shared by many sessions, so it is taken only while it is in use.
    let mut now = broker.policy.publish.iter().filter(|port| port.source == Source::Flag);
    now.try_for_each(|port| publish(broker, port.value))?;
    if broker.policy.observe != Observation::Full {
        tokio::spawn(look_for_servers(broker.clone()));
    }
    Ok(())
}

/// Listens on both loopback addresses, or on IPv4 alone where there is no IPv6.
fn listen_twice(
    port: u16,
    listen: impl Fn(SocketAddr) -> io::Result<TcpListener>,
) -> io::Result<Vec<TcpListener>> {
    match loopbacks(port).map(listen) {
        [Ok(v4), Ok(v6)] => Ok(vec![v4, v6]),
        [Ok(v4), Err(error)] if error.kind() != io::ErrorKind::AddrInUse => Ok(vec![v4]),
        [Err(error), _] | [_, Err(error)] => Err(error),
    }
}

/// Makes `port` of the sandbox's loopback lead to the host's.
pub fn lend(broker: &Arc<Broker>, port: u16) -> io::Result<()> {
    let mut ports = lock(&broker.ports);
    if !broker.inside.is_apart() || ports.lent.contains(&port) {
        return Ok(());
    }
    let listeners = match ports.is_published(port) {
        true => Err(io::Error::other("it is published")),
        false => listen_twice(port, |at| broker.inside.listen(at)),
    };
    for listener in listeners.map_err(doing(format_args!("open host port {port} inside")))? {
        broker
            .accept(listener, move |broker, client| proxy::direct(broker, client, localhost(port)));
    }
    ports.lent.insert(port);
    Ok(())
}

/// Makes `port` of the host's loopback lead to the sandbox's. With no namespace it does already.
pub fn publish(broker: &Arc<Broker>, port: u16) -> io::Result<()> {
    let mut ports = lock(&broker.ports);
    if !broker.inside.is_apart() || ports.is_published(port) {
        return Ok(());
    }
    let listeners = match port == BROKER_PORT || ports.lent.contains(&port) {
        true => Err(io::Error::other("inside, it leads out of the sandbox")),
        false => listen_twice(port, |at| broker.inside.host.listen(at)),
    };
    let serve = move |broker: Arc<Broker>, visitor: TcpStream| async move {
        match broker.dial_inside(&localhost(port)).await {
            Some(server) => join(&visitor, &server).await,
            None => pump::reset(&visitor),
        }
    };
    let listeners = listeners.map_err(doing(format_args!("publish port {port}")))?;
    let tasks = listeners.into_iter().map(|listener| Task(broker.accept_any(listener, serve)));
    ports.published.insert(port, tasks.collect());
    broker.notice("published", format!("localhost:{port} leads to the sandbox"), port, None);
    Ok(())
}

/// Joins a client to a server in the sandbox. Nothing leaves the machine, so nothing is counted.
pub async fn join(client: &TcpStream, server: &TcpStream) {
    let (there, back) = (pump::copy(client, server, None), pump::copy(server, client, None));
    pump::both([client, server], there, back).await;
}

/// Stands in for the observer's reports.
async fn look_for_servers(broker: Arc<Broker>) {
    let mut seen = HashSet::new();
    loop {
        tokio::time::sleep(POLL).await;
        let Some(diag) = broker.inside.net.diag() else { return };
        let listeners = diag.listeners();
        for &(at, inode) in &listeners {
            if !seen.contains(&inode) && !is_stand_in(at.ip()) && broker.inside.is_server(inode) {
                broker.listening(broker.inside.owner(inode).as_ref(), at);
            }
        }
        seen = listeners.into_iter().map(|(_, inode)| inode).collect();
    }
}

impl Broker {
    /// A server has begun to listen inside.
    pub fn listening(self: &Arc<Self>, proc: Option<&Proc>, at: SocketAddr) {
        let port = at.port();
        let mut ports = lock(&self.ports);
        let room = ports.reported.len() < MAX_REPORTED;
        let new = room && ports.reported.insert((port, proc.map(|proc| proc.pid)));
        let wanted =
            !ports.is_published(port) && self.policy.publish.iter().any(|p| p.value == port);
        drop(ports);
        if new {
            let place = if self.inside.is_apart() { "inside" } else { "on the host's network" };
            // Codex starts a server for its own use each time, which nobody wants to publish.
            let own = !wanted && proc.is_some_and(|proc| proc.comm.as_str() == "codex");
            let kind = if own { "own_server" } else { "listening" };
            self.notice(kind, format!("listening on {at} {place}"), port, proc);
        }
        if wanted && self.inside.is_apart() {
            let _entered = self.runtime.enter();
            match publish(self, port) {
                Ok(()) => drop(tokio::spawn(self.clone().withdraw_when_closed(port))),
                Err(error) => self.notice("not_published", error.to_string(), port, proc),
            }
        }
    }

    async fn withdraw_when_closed(self: Arc<Self>, port: u16) {
        while {
            tokio::time::sleep(POLL).await;
            self.inside.server(port).is_some()
        } {}
        lock(&self.ports).published.remove(&port);
    }

    fn notice(&self, kind: &str, message: String, port: u16, proc: Option<&Proc>) {
        let notice = Notice { kind: kind.into(), message: message.into(), port: Some(port) };
        self.bus.emit(Body::Notice(notice).by(proc.cloned()));
    }

    /// Connects to `target` if it is a server on the sandbox's loopback.
    pub(super) async fn dial_inside(&self, target: &Target) -> Option<TcpStream> {
        let is_lent = || lock(&self.ports).lent.contains(&target.port);
        let at = (target.host.is_loopback() && !is_lent())
            .then(|| self.inside.server(target.port))??;
        self.inside.net.tcp(at).ok()?.connect(at).await.ok()
    }
}
