//! The DNS stub, for clients that ignore proxy variables. It looks nothing up: a name that might be
//! allowed gets a stand-in address, and a connection to that address is a request for the name.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::address::{STAND_INS, is_stand_in};
use super::inside::{Client, Task};
use super::pump::{receive, send};
use super::wire::dns::{self, Answer, Query};
use super::{Broker, proxy};
use crate::event::Proc;
use crate::policy::Observation;
use crate::policy::hosts::{Host, Target};
use crate::sys::lock;

pub const PORT: u16 = 53;
/// The name server in the sandbox's resolv.conf.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
const MAX_NAMES: usize = 65_000;
/// The oldest listener closes for a newer one, and opens again at its name's next lookup.
const MAX_LISTENERS: usize = 256;

#[derive(Default)]
pub struct StandIns {
    names: Vec<String>,
    numbers: HashMap<String, usize>,
    listeners: VecDeque<(SocketAddr, Task)>,
}

impl StandIns {
    const FIRST: u32 = STAND_INS.0.to_bits() + 1;

    /// A name keeps its address for the whole session.
    fn address(&mut self, name: &str) -> Option<Ipv4Addr> {
        if !self.numbers.contains_key(name) && self.names.len() < MAX_NAMES {
            self.numbers.insert(name.to_owned(), self.names.len());
            self.names.push(name.to_owned());
        }
        Some(Ipv4Addr::from_bits(Self::FIRST + *self.numbers.get(name)? as u32))
    }

    pub fn name(&self, address: IpAddr) -> Option<&String> {
        match address.to_canonical() {
            IpAddr::V4(own) if is_stand_in(address) => {
                self.names.get(own.to_bits().checked_sub(Self::FIRST)? as usize)
            }
            _ => None,
        }
    }

    pub fn listens(&self, at: SocketAddr) -> bool {
        self.listeners.iter().any(|(own, _)| *own == at)
    }
}

pub fn start(broker: &Arc<Broker>) -> io::Result<()> {
    let address = SocketAddr::from((ADDRESS, PORT));
    broker.inside.add_network(STAND_INS)?;
    let socket = broker.inside.udp(address)?;
    let broker = broker.clone();
    tokio::spawn(async move {
        let mut packet = [0; 512];
        loop {
            let Ok((length, peer)) = socket.recv_from(&mut packet).await else { continue };
            let asker = || broker.inside.owner(broker.inside.net.diag()?.udp(peer, address)?);
            if let Some(answer) = answer(&broker, &packet[..length], asker) {
                let _ = socket.send_to(&answer, peer).await;
            }
        }
    });
    Ok(())
}

/// Answers queries over TCP.
pub async fn serve(broker: Arc<Broker>, Client { stream, proc }: Client) {
    let mut buffer = Vec::new();
    while let Ok(query) = receive(&stream, &mut buffer, dns::framed).await
        && let Some(answer) = answer(&broker, &query, || proc.clone())
        && send(&stream, &[&(answer.len() as u16).to_be_bytes(), &answer[..]].concat())
            .await
            .is_ok()
    {}
}

fn answer(
    broker: &Arc<Broker>,
    packet: &[u8],
    asker: impl FnOnce() -> Option<Proc>,
) -> Option<Vec<u8>> {
    let query = Query::parse(packet).ok()?;
    let Some(name) = query.name.clone().filter(|_| query.kind != Query::PTR) else {
        return Some(query.answer(Answer::NoSuchName));
    };
    let host = Host::Name(name.clone());
    let decision = if host.is_loopback() { Ok(()) } else { lock(&broker.rules).lookup(&host) };
    let answer = match decision {
        Err(refusal) => {
            // Resolvers ask for both kinds of address at once: that is one attempt.
            if query.kind != Query::AAAA {
                broker.deny(refusal, asker().as_ref());
            }
            Answer::NoSuchName
        }
        Ok(()) if query.kind != Query::A => Answer::NoSuchRecord,
        Ok(()) if host.is_loopback() => Answer::Address(Ipv4Addr::LOCALHOST),
        Ok(()) => {
            let address = lock(&broker.stand_ins).address(&name);
            address.inspect(|address| listen(broker, host, *address));
            address.map_or(Answer::Failure, Answer::Address)
        }
    };
    Some(query.answer(answer))
}

/// Listens at a stand-in address, on the ports that a client is likely to use. Where each `connect`
/// is seen, other ports need no listener, and one would keep servers inside from binding that port.
fn listen(broker: &Arc<Broker>, host: Host, address: Ipv4Addr) {
    if !broker.inside.is_apart() {
        return;
    }
    let mut ports = vec![80, 443];
    if broker.policy.observe != Observation::Full {
        ports.extend(lock(&broker.rules).ports(&host));
    }
    let mut stand_ins = lock(&broker.stand_ins);
    for port in ports {
        let at = SocketAddr::from((address, port));
        if !stand_ins.listens(at)
            && let Ok(listener) = broker.inside.net.listen(at)
        {
            let target = Target { host: host.clone(), port };
            let serve = move |broker, client| proxy::direct(broker, client, target.clone());
            stand_ins.listeners.push_front((at, Task(broker.accept(listener, serve))));
            stand_ins.listeners.truncate(MAX_LISTENERS);
        }
    }
}

impl Broker {
    /// `target`, with the name in place of a stand-in address.
    pub(super) fn named(&self, target: &Target) -> Target {
        let name = match target.host {
            Host::Address(address) => lock(&self.stand_ins).name(address).cloned(),
            Host::Name(_) => None,
        };
        Target { host: name.map_or_else(|| target.host.clone(), Host::Name), port: target.port }
    }
}
