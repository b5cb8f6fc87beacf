//! Chooses the route of a `connect` that the observer has intercepted.
//!
//! With a namespace of its own, the sandbox is confined whatever is answered here, and this only
//! widens what works. With none, this is the boundary: the broker has no port on the host, and
//! serves a process by handing it one end of a new connection.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::io::Errno;

use super::address::{PROXY, loopbacks};
use super::connections::AbortOnDrop;
use super::context::Context;
use super::gate::{Caller, Failure, Purpose};
use super::inside::Client;
use super::ports::Ports;
use super::rules::localhost;
use super::stub::{self, DnsStub};
use super::{proxy, tunnel};
use crate::event::{Proc, Ticket};
use crate::policy::hosts::{Host, Target};
use crate::sys::socket::Route;

/// What the broker serves on a connection that it hands to a process.
enum Service {
    Proxy,
    Dns,
    Remote(Target),
}

pub struct Mediator {
    pub context: Arc<Context>,
    pub stub: Arc<DnsStub>,
    pub ports: Arc<Ports>,
}

impl Mediator {
    /// Decides `proc`'s TCP `connect` to `to`. Dropping the ticket abandons it.
    pub fn connect(
        self: &Arc<Self>,
        proc: &Proc,
        to: SocketAddr,
        done: impl FnOnce(Route) + Send + 'static,
    ) -> Option<Ticket> {
        let service = match self.service(SocketAddr::new(to.ip().to_canonical(), to.port())) {
            Ok(service) => service,
            Err(route) => {
                done(route);
                return None;
            }
        };
        let (this, proc) = (self.clone(), proc.clone());
        let task = self.context.connections.runtime.spawn(async move {
            done(this.hand_over(service, proc, to).await.map_or_else(Route::Fail, Route::Socket));
        });
        Some(Box::new(AbortOnDrop(task.abort_handle())))
    }

    /// The service for a connection to `to`, or the route if the broker has no part in it.
    fn service(&self, to: SocketAddr) -> Result<Service, Route> {
        let (own_network, port) = (self.context.inside.has_own_network(), to.port());
        let target = self.context.stand_ins.restore_name(&Target { host: to.ip().into(), port });
        if to == PROXY {
            return if own_network { Err(Route::AsAsked) } else { Ok(Service::Proxy) };
        }
        if port == stub::PORT && matches!(target.host, Host::Address(_)) {
            return Ok(Service::Dns);
        }
        if !target.host.is_loopback() {
            let listens = self.stub.listens_at(to);
            return if listens { Err(Route::AsAsked) } else { Ok(Service::Remote(target)) };
        }
        self.loopback(to)
    }

    /// As [`Self::service`] for a loopback address, where a server inside comes before one of the host.
    fn loopback(&self, mut to: SocketAddr) -> Result<Service, Route> {
        let (inside, own_network, port) =
            (&self.context.inside, self.context.inside.has_own_network(), to.port());
        if to.ip().is_unspecified() {
            to = loopbacks(port)[usize::from(to.is_ipv6())];
        }
        // At `localhost`, the host's service may be on either address.
        let is_localhost = loopbacks(port).contains(&to);
        let on_host = || match inside.host.diag() {
            Some(_) if is_localhost => inside.host.listening_on(port).next().is_some(),
            Some(diag) => diag.listener(to).is_some(),
            // Without sock_diag, assume that the host listens on the granted ports only.
            None => self.context.gate.rules().name(&localhost(port)).is_ok(),
        };
        let refused = Route::Fail(Errno::CONNREFUSED);
        // A process that polls for its own server to start must not cause a denial.
        let is_for_host =
            || on_host() && inside.server(port).is_none() && !self.ports.is_published(port);
        match inside.net.diag().and_then(|diag| diag.listener(to)) {
            Some(inode) if inside.is_server(inode) => Err(Route::AsAsked),
            // The broker's own listener for a host port would accept even with nothing behind it.
            Some(_) if own_network => Err(if on_host() { Route::AsAsked } else { refused }),
            _ if !is_for_host() => Err(if own_network { Route::AsAsked } else { refused }),
            _ if is_localhost => Ok(Service::Remote(localhost(port))),
            _ => Ok(Service::Remote(Target { host: to.ip().into(), port })),
        }
    }

    /// Starts `service` on one end of a new connection, and returns the other end for the process.
    async fn hand_over(
        self: Arc<Self>,
        service: Service,
        proc: Proc,
        to: SocketAddr,
    ) -> Result<OwnedFd, Errno> {
        let errno =
            |error: &std::io::Error| Errno::from_io_error(error).unwrap_or(Errno::HOSTUNREACH);
        let pair = async || {
            let (theirs, stream) =
                self.context.inside.pair(to).await.map_err(|error| errno(&error))?;
            Ok::<_, Errno>((theirs, Client { stream, proc: Some(proc.clone()) }))
        };
        let Service::Remote(target) = service else {
            let (theirs, client) = pair().await?;
            match service {
                Service::Proxy => {
                    self.context.connections.spawn(proxy::serve(self.context.clone(), client))
                }
                _ => self.context.connections.spawn(self.stub.clone().serve_tcp(client)),
            }
            return Ok(theirs);
        };
        let by = Caller { protocol: "direct", proc: Some(&proc), stream: None };
        let opened =
            self.context.gate.open(&target, Purpose::Tunnel, by).await.map_err(|failure| {
                match failure {
                    Failure::Refused(_) if target.host.is_loopback() => Errno::CONNREFUSED,
                    Failure::Refused(_) => Errno::ACCESS,
                    Failure::Unreachable(_, error) => errno(&error),
                }
            })?;
        let ((theirs, client), context) = (pair().await?, self.context.clone());
        self.context.connections.spawn(async move {
            tunnel::run(&context, &client, &target, opened, Vec::new()).await
        });
        Ok(theirs)
    }
}
