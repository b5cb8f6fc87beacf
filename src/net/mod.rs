//! The network broker: the sandbox's only way out.
//!
//! It runs on one thread of the supervisor and accepts directly on sockets inside the sandbox's
//! network namespace. However a connection arrives ([`proxy`], a stand-in address from [`stub`], a
//! host port in [`ports`], a `connect` that [`mediate`] was asked about), it leaves through
//! [`gate`]: decide on the name, resolve it, check the addresses, dial one that was checked.

pub mod address;
mod dial;
mod forward;
mod gate;
mod inside;
pub mod keys;
mod mask;
mod mediate;
mod meter;
mod ports;
mod proxy;
mod pump;
pub mod rules;
mod secure;
pub mod ssh;
mod stub;
mod upstream;
pub mod vault;
pub mod wire;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Handle;
use tokio::sync::{RwLock, Semaphore, oneshot};

use crate::event::{Asker, Bus};
use crate::policy::hosts::{BROKER_PORT, Target};
use crate::policy::{Grant, Policy};
use crate::sys::lock;
pub use inside::{MakeSocket, OwnerLookup};

pub use upstream::Upstream;

/// Where the proxy answers inside.
const PROXY: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), BROKER_PORT);
const MAX_CONNECTIONS: u64 = 8192;
/// How long bytes that a process sent just before the session ended may take to leave.
const LAST_BYTES: Duration = Duration::from_secs(2);

/// What a broker is made from.
pub struct Setup {
    pub policy: Arc<Policy>,
    pub keys: keys::Keys,
    pub upstream: Upstream,
    pub bus: Bus,
    pub asker: Asker,
    /// Makes sockets in the sandbox's network namespace, if it has one.
    pub namespace: Option<MakeSocket>,
}

pub struct Broker {
    policy: Arc<Policy>,
    rules: Mutex<rules::Rules>,
    keys: keys::Keys,
    bus: Bus,
    asker: Asker,
    inside: inside::Inside,
    dialer: dial::Dialer,
    meter: Arc<meter::Meter>,
    stand_ins: Mutex<stub::StandIns>,
    ports: Mutex<ports::Ports>,
    slots: Arc<Semaphore>,
    /// Read-locked for each connection whose client may have sent bytes that have not left yet.
    sending: RwLock<()>,
    runtime: Handle,
    thread: Mutex<Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>>,
}

/// Puts what was being done before an error.
fn doing(what: impl std::fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {what}: {error}"))
}

impl Broker {
    /// Listens inside, and serves until [`Broker::finish`].
    pub fn start(setup: Setup) -> io::Result<Arc<Self>> {
        let Setup { policy, keys, upstream, bus, asker, namespace } = setup;
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().max_blocking_threads(32).build()?;
        let broker = Arc::new(Self {
            rules: rules::Rules::new(&policy).into(),
            meter: meter::Meter::new(bus.clone(), policy.limits.net_quota),
            inside: inside::Inside::new(namespace),
            dialer: dial::Dialer::new(upstream),
            stand_ins: Mutex::default(),
            ports: Mutex::default(),
            slots: Semaphore::new(most_connections()).into(),
            sending: RwLock::default(),
            runtime: runtime.handle().clone(),
            thread: Mutex::default(),
            policy,
            keys,
            bus,
            asker,
        });
        let _entered = broker.runtime.enter();
        if broker.inside.is_apart() {
            let listener = broker.inside.listen(PROXY).map_err(doing("start the proxy"))?;
            broker.accept(listener, proxy::serve);
            stub::start(&broker).map_err(doing("start the DNS stub"))?;
        }
        ports::start(&broker)?;
        tokio::spawn(broker.meter.clone().report());

        let (stop, stopped) = oneshot::channel();
        let served = broker.clone();
        let thread = std::thread::Builder::new().name("broker".into()).spawn(move || {
            runtime.block_on(async {
                let _ = stopped.await;
                // Take what is still waiting to be accepted.
                for _ in 0..3 {
                    tokio::task::yield_now().await;
                }
                let _ = tokio::time::timeout(LAST_BYTES, served.sending.write()).await;
            });
            runtime.shutdown_background();
        })?;
        *lock(&broker.thread) = Some((stop, thread));
        drop(_entered);
        Ok(broker)
    }

    /// Puts a grant in force for the rest of the session. Grants of files are none of its business.
    pub fn grant(self: &Arc<Self>, grant: &Grant) -> io::Result<()> {
        let _entered = self.runtime.enter();
        let target = match *grant {
            Grant::Host { ref name, port } => {
                Target { host: name.parse().map_err(io::Error::other)?, port }
            }
            Grant::HostPort(port) => rules::localhost(port),
            Grant::Publish(port) => return ports::publish(self, port),
            Grant::GitOverSsh { push, .. } => {
                lock(&self.rules).allow_git(grant.target(), push);
                return Ok(());
            }
            _ => return Ok(()),
        };
        if target.host.is_loopback() {
            ports::lend(self, target.port)?;
        }
        lock(&self.rules).allow(target);
        Ok(())
    }

    /// Says how to find the process that holds a socket.
    pub fn set_owner_lookup(&self, owner: OwnerLookup) {
        self.inside.set_owner_lookup(owner);
    }

    /// Closes every connection and records the last counts.
    pub fn finish(&self) {
        if let Some((stop, thread)) = lock(&self.thread).take() {
            drop(stop);
            let _ = thread.join();
            self.meter.flush();
        }
    }
}

/// Raises the limit on open files, and leaves enough of them for the rest of the supervisor.
fn most_connections() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let files = if raised.is_ok() { maximum } else { current };
    files.map_or(MAX_CONNECTIONS, |files| (files / 3).min(MAX_CONNECTIONS)) as usize
}
