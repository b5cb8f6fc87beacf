//! What every server of the broker shares.

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::RwLock;
use tokio::task::AbortHandle;

use super::connections::Connections;
use super::credentials::Credentials;
use super::gate::Gate;
use super::inside::{Client, Inside};
use super::secure::Connector;
use super::stand_ins::StandIns;
use crate::policy::hosts::Target;

pub struct Context {
    pub gate: Gate,
    pub inside: Arc<Inside>,
    pub credentials: Credentials,
    /// For the servers that take no credential.
    pub connector: Connector,
    pub stand_ins: StandIns,
    pub connections: Connections,
    /// Read-locked by each connection whose client may have sent bytes that have not left yet. The
    /// end of the session waits for the write lock.
    pub sending: RwLock<()>,
}

impl Context {
    /// Whether the user has a credential for `target`. One for the host's loopback is never for a
    /// server inside that took the same port.
    pub fn has_credential(&self, target: &Target, tls: bool) -> bool {
        (self.credentials.has_server(target, tls) || self.gate.keys.has_server(target, tls))
            && !(target.host.is_loopback() && self.inside.server(target.port).is_some())
    }

    /// Serves each connection from a sandboxed process to `listener` in a task of its own.
    pub fn accept<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(Arc<Self>, Client) -> F + Send + 'static,
    ) -> AbortHandle {
        let context = self.clone();
        let serve = move |stream| serve(context.clone(), context.inside.identify(stream));
        self.connections.accept(listener, serve)
    }
}
