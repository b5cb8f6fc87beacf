//! The network broker: the sandbox's only way out.
//!
//! It runs on one thread of the supervisor and accepts directly on sockets inside the sandbox's
//! network namespace. However a connection arrives ([`proxy`], a stand-in address from [`stub`], a
//! host port in [`ports`], a `connect` that [`mediate`] was asked about), it leaves through
//! [`gate`]: decide on the name, resolve it, check the addresses, dial one that was checked.
//!
//! Imports run one way: this file, the mediator, the servers, their shared [`context`], the gate.

pub mod address;
pub mod authority;
mod connections;
mod context;
mod credentials;
mod dial;
mod error;
mod forward;
mod gate;
mod inside;
mod intercept;
pub mod keys;
mod mask;
mod mediate;
mod meter;
mod ports;
mod proxy;
mod pump;
mod rewrite;
mod roots;
pub mod rules;
mod secure;
mod server_connection;
pub mod ssh;
mod stand_ins;
mod stub;
mod tunnel;
mod upstream;
pub mod vault;
pub mod wire;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::event::{Asker, Bus, Proc, Ticket};
use crate::policy::hosts::Target;
use crate::policy::{Grant, Policy, PortMapping};
use crate::sys::lock;
use crate::sys::socket::Route;
use connections::Connections;
use context::Context;
pub use credentials::Credentials;
use error::cannot;
use gate::Gate;
use inside::Inside;
pub use inside::{MakeSocket, OwnerLookup};
use mediate::Mediator;
use ports::Ports;
use stub::DnsStub;
pub use upstream::Upstream;

/// How long bytes that a process sent just before the session ended may take to leave.
const LAST_BYTES: Duration = Duration::from_secs(2);

/// What a broker is made from.
pub struct Setup {
    pub policy: Arc<Policy>,
    pub keys: keys::Keys,
    pub credentials: Credentials,
    pub upstream: Upstream,
    pub bus: Bus,
    pub asker: Asker,
    /// Makes sockets in the sandbox's network namespace, if it has one.
    pub namespace: Option<MakeSocket>,
}

pub struct Broker {
    context: Arc<Context>,
    ports: Arc<Ports>,
    mediator: Arc<Mediator>,
    /// The broker's thread, which stops when the sender is dropped.
    thread: Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
}

impl Broker {
    /// Listens inside, and serves until [`Broker::finish`].
    pub fn start(setup: Setup) -> io::Result<Arc<Self>> {
        let Setup { policy, keys, credentials, upstream, bus, asker, namespace } = setup;
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().max_blocking_threads(32).build()?;
        let inside = Arc::new(Inside::new(namespace));
        let context = Arc::new(Context {
            gate: Gate::new(policy, keys, upstream, inside.clone(), bus.clone(), asker),
            inside,
            credentials,
            connector: Default::default(),
            stand_ins: Default::default(),
            connections: Connections::new(runtime.handle().clone(), bus.clone()),
            sending: Default::default(),
        });
        let entered = context.connections.runtime.enter();
        let stub = DnsStub::new(context.clone());
        if context.inside.has_own_network() {
            let listener =
                context.inside.listen(address::PROXY).map_err(cannot("start the proxy"))?;
            context.accept(listener, proxy::serve);
            stub.clone().serve_udp().map_err(cannot("start the DNS stub"))?;
        }
        let ports = Ports::start(context.clone(), bus)?;
        tokio::spawn(context.gate.meter.clone().report());
        drop(entered);

        let (stop, stopped) = oneshot::channel();
        let served = context.clone();
        let thread = std::thread::Builder::new().name("broker".into());
        let thread = thread.spawn(move || run(runtime, &served, stopped))?;
        let mediator = Arc::new(Mediator { context: context.clone(), stub, ports: ports.clone() });
        Ok(Arc::new(Self { context, ports, mediator, thread: Some((stop, thread)).into() }))
    }

    /// Decides `proc`'s TCP `connect` to `to`. Dropping the ticket abandons it.
    pub fn connect(
        &self,
        proc: &Proc,
        to: SocketAddr,
        done: impl FnOnce(Route) + Send + 'static,
    ) -> Option<Ticket> {
        self.mediator.connect(proc, to, done)
    }

    /// Takes the news that a server has begun to listen inside.
    pub fn listening(&self, proc: Option<&Proc>, at: SocketAddr) {
        self.ports.listening(proc, at);
    }

    /// Puts a grant in force for the rest of the session. Ignores grants of files.
    pub fn grant(&self, grant: &Grant) -> io::Result<()> {
        let _entered = self.context.connections.runtime.enter();
        let target = match *grant {
            Grant::Host { ref name, port } => {
                Target { host: name.parse().map_err(io::Error::other)?, port }
            }
            Grant::HostPort(port) => rules::localhost(port),
            Grant::Publish(port) => return self.ports.publish_on_free_port(port).map(drop),
            Grant::GitOverSsh { push, .. } => {
                self.context.gate.rules().allow_git(grant.target(), push);
                return Ok(());
            }
            Grant::Credential(_) | Grant::RegistryWrite(_) => {
                self.context.credentials.allow(grant.clone());
                return Ok(());
            }
            _ => return Ok(()),
        };
        if target.host.is_loopback() {
            self.ports.open_host_port(target.port)?;
        }
        self.context.gate.rules().allow(target);
        Ok(())
    }

    /// Where the host reaches the server on `port`, or would if it were published now.
    pub fn mapping(&self, port: u16) -> PortMapping {
        self.ports.mapping(port)
    }

    /// See [`Ports::reachable_at`].
    pub fn reachable_at(&self, port: u16) -> Option<PortMapping> {
        self.ports.reachable_at(port)
    }

    /// Whether a server of the sandbox listens on `port` now.
    pub fn has_server(&self, port: u16) -> bool {
        self.ports.has_server(port)
    }

    pub fn model_traffic_at(&self) -> Option<jiff::Timestamp> {
        self.context.gate.meter.model_traffic_at()
    }

    /// Says how to find the process that owns a socket.
    pub fn set_owner_lookup(&self, owner: OwnerLookup) {
        self.context.inside.set_owner_lookup(owner);
    }

    /// Closes every connection and records the last counts.
    pub fn finish(&self) {
        if let Some((stop, thread)) = lock(&self.thread).take() {
            drop(stop);
            let _ = thread.join();
            self.context.gate.meter.flush();
        }
    }
}

/// The broker's thread: runs every task until `stopped`, then lets the last bytes leave.
fn run(runtime: Runtime, context: &Context, stopped: oneshot::Receiver<()>) {
    runtime.block_on(async {
        let _ = stopped.await;
        // Let the listeners accept the connections that are still queued.
        for _ in 0..3 {
            tokio::task::yield_now().await;
        }
        let _ = tokio::time::timeout(LAST_BYTES, context.sending.write()).await;
    });
    runtime.shutdown_background();
}
