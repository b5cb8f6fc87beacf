//! The DNS stub, for clients that ignore proxy variables. It looks nothing up: a name that might be
//! allowed gets a stand-in address, and a connection to that address is a request for the name.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use super::address::STAND_INS;
use super::connections::AbortOnDrop;
use super::context::Context;
use super::inside::Client;
use super::pump::{receive, send};
use super::tunnel;
use super::wire::dns::{self, Answer, Query};
use crate::event::Proc;
use crate::policy::hosts::{Host, Target};
use crate::sys::lock;

pub const PORT: u16 = 53;
/// The name server in the sandbox's resolv.conf.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
/// The oldest listener closes for a newer one, and opens again at its name's next lookup.
const MAX_LISTENERS: usize = 256;

pub struct DnsStub {
    context: Arc<Context>,
    /// The listeners on stand-in addresses, newest first.
    listeners: Mutex<VecDeque<(SocketAddr, AbortOnDrop)>>,
}

impl DnsStub {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context, listeners: Mutex::default() })
    }

    /// Answers queries over UDP, in the sandbox's own network.
    pub fn serve_udp(self: Arc<Self>) -> io::Result<()> {
        let address = SocketAddr::from((ADDRESS, PORT));
        let inside = self.context.inside.clone();
        inside.add_network(STAND_INS)?;
        let socket = inside.udp(address)?;
        tokio::spawn(async move {
            let mut packet = [0; 512];
            loop {
                let Ok((length, peer)) = socket.recv_from(&mut packet).await else { continue };
                let sender = || inside.owner(inside.net.diag()?.udp(peer, address)?);
                if let Some(answer) = self.answer(&packet[..length], sender) {
                    let _ = socket.send_to(&answer, peer).await;
                }
            }
        });
        Ok(())
    }

    /// Answers the queries of one TCP connection.
    pub async fn serve_tcp(self: Arc<Self>, Client { stream, proc }: Client) {
        let mut buffer = Vec::new();
        while let Ok(query) = receive(&stream, &mut buffer, dns::framed).await
            && let Some(answer) = self.answer(&query, || proc.clone())
        {
            let framed = [&(answer.len() as u16).to_be_bytes(), &answer[..]].concat();
            if send(&stream, &framed).await.is_err() {
                return;
            }
        }
    }

    /// Whether the broker listens at this stand-in address and port.
    pub fn listens_at(&self, at: SocketAddr) -> bool {
        lock(&self.listeners).iter().any(|(own, _)| *own == at)
    }

    /// The reply to `packet`, unless it is malformed. `sender` is only needed for a denial.
    fn answer(&self, packet: &[u8], sender: impl FnOnce() -> Option<Proc>) -> Option<Vec<u8>> {
        let Context { gate, stand_ins, .. } = &*self.context;
        let query = Query::parse(packet).ok()?;
        let name = match &query.name {
            Some(name) if query.kind != Query::PTR => name.clone(),
            _ => return Some(query.answer(Answer::NoSuchName)),
        };
        let host = Host::Name(name.clone());
        let decision = if host.is_loopback() { Ok(()) } else { gate.rules().lookup(&host) };
        let answer = match decision {
            Err(refusal) => {
                // Resolvers ask for both kinds of address at once: that is one attempt.
                if query.kind != Query::AAAA {
                    gate.deny(refusal, sender().as_ref());
                }
                Answer::NoSuchName
            }
            Ok(()) if query.kind != Query::A => Answer::NoSuchRecord,
            Ok(()) if host.is_loopback() => Answer::Address(Ipv4Addr::LOCALHOST),
            Ok(()) => match stand_ins.address(&name) {
                Some(address) => {
                    self.listen(&host, address);
                    Answer::Address(address)
                }
                None => Answer::Failure,
            },
        };
        Some(query.answer(answer))
    }

    /// Listens at a stand-in address, on the ports that a client is likely to use.
    fn listen(&self, host: &Host, address: Ipv4Addr) {
        let Context { gate, inside, .. } = &*self.context;
        if !inside.has_own_network() {
            return;
        }
        let mut ports = vec![80, 443];
        // An intercepted `connect` needs no listener, and a listener would keep servers inside from
        // binding its port.
        if !gate.policy.capabilities().intercepts_calls {
            ports.extend(gate.rules().ports(host));
        }
        let mut listeners = lock(&self.listeners);
        for port in ports {
            let at = SocketAddr::from((address, port));
            if listeners.iter().all(|(own, _)| *own != at)
                && let Ok(listener) = inside.net.listen(at)
            {
                let target = Target { host: host.clone(), port };
                let serve =
                    move |context, client| tunnel::serve_direct(context, client, target.clone());
                listeners.push_front((at, AbortOnDrop(self.context.accept(listener, serve))));
                listeners.truncate(MAX_LISTENERS);
            }
        }
    }
}
