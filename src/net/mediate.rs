//! Answers for a `connect` that the observer has stopped.
//!
//! With a namespace of its own, the sandbox is confined whatever is answered here, and this only
//! widens what works. With none, this is the boundary: the broker has no port on the host, and
//! serves a process by handing it one end of a new connection.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::io::Errno;

use super::gate::{Caller, Failure, Purpose};
use super::inside::{Client, Task, loopbacks};
use super::rules::localhost;
use super::{Broker, PROXY, proxy, stub};
use crate::event::{Proc, Ticket};
use crate::policy::hosts::{Host, Target};
use crate::sys::lock;
use crate::sys::socket::Route;

enum Service {
    Proxy,
    Dns,
    Remote(Target),
}

impl Broker {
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
        let (broker, proc) = (self.clone(), proc.clone());
        let task = self.runtime.spawn(async move {
            done(broker.hand_over(service, proc, to).await.map_or_else(Route::Fail, Route::Socket));
        });
        Some(Box::new(Task(task.abort_handle())))
    }

    /// What the broker must serve for `to`, or else the answer.
    fn service(&self, to: SocketAddr) -> Result<Service, Route> {
        let (apart, port) = (self.inside.is_apart(), to.port());
        let target = self.named(&Target { host: to.ip().into(), port });
        if to == PROXY {
            return if apart { Err(Route::AsAsked) } else { Ok(Service::Proxy) };
        }
        if port == stub::PORT && matches!(target.host, Host::Address(_)) {
            return Ok(Service::Dns);
        }
        if !target.host.is_loopback() {
            let listens = lock(&self.stand_ins).listens(to);
            return if listens { Err(Route::AsAsked) } else { Ok(Service::Remote(target)) };
        }
        self.loopback(to)
    }

    /// The same for the loopback, where a server inside comes before one of the host.
    fn loopback(&self, mut to: SocketAddr) -> Result<Service, Route> {
        let (inside, apart, port) = (&self.inside, self.inside.is_apart(), to.port());
        if to.ip().is_unspecified() {
            to = loopbacks(port)[usize::from(to.is_ipv6())];
        }
        // At `localhost`, the host's service may be on either address.
        let usual = loopbacks(port).contains(&to);
        let on_host = || match inside.host.diag() {
            Some(_) if usual => inside.host.listening_on(port).next().is_some(),
            Some(diag) => diag.listener(to).is_some(),
            // With no way to look, only a port that is granted is taken to be there.
            None => lock(&self.rules).name(&localhost(port)).is_ok(),
        };
        let refused = Route::Fail(Errno::CONNREFUSED);
        // Waiting for a server of one's own to start is no attempt on the host.
        let is_for_host =
            || on_host() && inside.server(port).is_none() && !lock(&self.ports).is_published(port);
        match inside.net.diag().and_then(|diag| diag.listener(to)) {
            Some(inode) if inside.is_server(inode) => Err(Route::AsAsked),
            // The broker's own listener for a host port would accept even with nothing behind it.
            Some(_) if apart => Err(if on_host() { Route::AsAsked } else { refused }),
            _ if !is_for_host() => Err(if apart { Route::AsAsked } else { refused }),
            _ if usual => Ok(Service::Remote(localhost(port))),
            _ => Ok(Service::Remote(Target { host: to.ip().into(), port })),
        }
    }

    async fn hand_over(
        self: Arc<Self>,
        service: Service,
        proc: Proc,
        to: SocketAddr,
    ) -> Result<OwnedFd, Errno> {
        let errno =
            |error: &std::io::Error| Errno::from_io_error(error).unwrap_or(Errno::HOSTUNREACH);
        let pair = async || {
            let (theirs, stream) = self.inside.pair(to).await.map_err(|error| errno(&error))?;
            Ok::<_, Errno>((theirs, Client { stream, proc: Some(proc.clone()) }))
        };
        let Service::Remote(target) = service else {
            let (theirs, client) = pair().await?;
            match service {
                Service::Proxy => self.spawn(proxy::serve(self.clone(), client)),
                _ => self.spawn(stub::serve(self.clone(), client)),
            }
            return Ok(theirs);
        };
        let by = Caller { protocol: "direct", proc: Some(&proc), stream: None };
        let opened =
            self.open(&target, Purpose::Tunnel, by).await.map_err(|failure| match failure {
                Failure::Refused(_) if target.host.is_loopback() => Errno::CONNREFUSED,
                Failure::Refused(_) => Errno::ACCESS,
                Failure::Unreachable(_, error) => errno(&error),
            })?;
        let ((theirs, client), broker) = (pair().await?, self.clone());
        self.spawn(
            async move { proxy::tunnel(&broker, &client, &target, opened, Vec::new()).await },
        );
        Ok(theirs)
    }
}
