//! The one way out: decide, ask, resolve, check, dial, and record what happened.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::Broker;
use super::address::{Class, classify};
use super::dial::{self, Resolved};
use super::inside::{Client, loopbacks};
use super::meter::Flow;
use super::rules::{Decision, Refusal};
use super::upstream::Proxy;
use crate::agent;
use crate::event::meta::Denial;
use crate::event::{Body, Proc};
use crate::policy::hosts::{Host, Invalid, Target};
use crate::policy::{Rule, Source};
use crate::sys::lock;

/// Who wants a connection, and how it asked.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub protocol: &'static str,
    pub proc: Option<&'a Proc>,
    /// If this is closed, a request for approval is withdrawn.
    pub stream: Option<&'a TcpStream>,
}

impl Client {
    pub fn caller(&self, protocol: &'static str) -> Caller<'_> {
        Caller { protocol, proc: self.proc.as_ref(), stream: Some(&self.stream) }
    }
}

/// Why there is no connection, in words for the agent.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Already recorded as a denial.
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error("vetto could not reach {0}: {1}")]
    Unreachable(Target, std::io::Error),
}

impl Failure {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Refused(_) => StatusCode::FORBIDDEN,
            Self::Unreachable(..) => StatusCode::BAD_GATEWAY,
        }
    }
}

/// An allowed connection.
pub struct Opened {
    pub stream: TcpStream,
    pub flow: Arc<Flow>,
    /// The stream leads to this proxy, which expects whole URLs.
    pub proxy: Option<Proxy>,
}

/// What a connection will carry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Tunnel,
    PlainHttp,
    /// The relay's requests to a host that the user gave a key for. TLS proves the host, so its
    /// address may be private.
    Relay,
}

pub fn denial_for(why: &str) -> Denial {
    Denial { rule: why.into(), ..Denial::default() }
}

impl Broker {
    /// Whether this is the agent's own background traffic, and not a command that it ran. Where
    /// the process is unknown, the host alone decides.
    fn is_foreseen(&self, refusal: &Refusal, proc: Option<&Proc>) -> bool {
        let is_agent =
            |proc: &Proc| agent::is_itself(&self.policy, proc.comm.as_str(), proc.pid, proc.ppid);
        refusal.expected && proc.is_none_or(is_agent)
    }

    /// Records a denial.
    pub(super) fn deny(&self, refusal: impl Into<Box<Refusal>>, proc: Option<&Proc>) -> Failure {
        let refusal = refusal.into();
        let denial = Denial {
            host: (!refusal.host.is_empty()).then(|| refusal.host.as_str().into()),
            port: refusal.port,
            source: refusal.rule.source,
            fix: refusal.fix.as_deref().map(Into::into),
            expected: self.is_foreseen(&refusal, proc),
            ..denial_for(&refusal.rule.value)
        };
        self.bus.emit(Body::NetDenial(denial).by(proc.cloned()));
        Failure::Refused(refusal)
    }

    /// Records the denial of a malformed request.
    pub(super) fn reject(&self, why: Invalid, host: String, proc: Option<&Proc>) -> Failure {
        let rule = Rule { value: why.to_string(), source: Source::Default };
        self.deny(Refusal { host, rule, ..Refusal::default() }, proc)
    }

    /// Turns a decision into the last word, asking the user where the policy says so.
    pub(super) async fn settle(&self, decision: Decision, by: Caller<'_>) -> Result<Rule, Failure> {
        let mut refusal = match decision {
            Ok(rule) => return Ok(rule),
            Err(refusal) => refusal,
        };
        if let Some(grant) = refusal.ask.take().filter(|_| !self.is_foreseen(&refusal, by.proc)) {
            let rule = Rule { value: format!("allow {}", grant.target()), source: Source::Live };
            let (reply, answer) = oneshot::channel();
            let reply = Box::new(move |scope| reply.send(scope).unwrap_or_default());
            let _ticket = self.asker.ask(grant, by.proc.cloned(), reply);
            let approved = tokio::select! {
                scope = answer => matches!(scope, Ok(Some(_))),
                () = self.abandoned(by.stream) => false,
            };
            if approved {
                return Ok(rule);
            }
        }
        Err(self.deny(refusal, by.proc))
    }

    /// Waits until the process has closed `stream`. One that has only finished sending still waits.
    async fn abandoned(&self, stream: Option<&TcpStream>) {
        let Some(stream) = stream else { return std::future::pending().await };
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let ended = stream.ready(Interest::READABLE).await.is_ok_and(|r| r.is_read_closed());
            if ended && self.inside.peer(stream).is_none() {
                return;
            }
        }
    }

    /// The addresses among `found` that may be dialled for `target`.
    pub(super) async fn check(
        &self,
        target: &Target,
        found: &[IpAddr],
        by: Caller<'_>,
    ) -> Result<Vec<IpAddr>, Failure> {
        let own = self.dialer.own_addresses();
        let decide = |address: &IpAddr| lock(&self.rules).address(target, *address, &own);
        let allowed: Vec<_> = found.iter().copied().filter(|a| decide(a).is_ok()).collect();
        match found.first() {
            Some(first) if allowed.is_empty() => {
                self.settle(decide(first), by).await?;
                let local = |address: &IpAddr| first.is_loopback() && address.is_loopback();
                Ok(found.iter().copied().filter(|a| a == first || local(a)).collect())
            }
            _ => Ok(allowed),
        }
    }

    /// The addresses of a name that was allowed.
    pub(super) async fn resolve(&self, host: &Host, proc: Option<&Proc>) -> Resolved {
        let name = match host {
            Host::Address(address) => return Ok([*address].into()),
            _ if host.is_loopback() => return Ok(loopbacks(0).map(|at| at.ip()).into()),
            Host::Name(name) => name,
        };
        let announce = |addresses| {
            let resolved =
                crate::event::meta::DnsResolved { host: name.as_str().into(), addresses };
            self.bus.emit(Body::DnsResolved(resolved).by(proc.cloned()));
        };
        self.dialer.resolve(name, announce).await
    }

    /// Refuses once the session has used its quota.
    pub(super) fn within_quota(&self, target: &Target, by: Caller<'_>) -> Result<(), Failure> {
        if !self.meter.is_spent() {
            return Ok(());
        }
        let mut refusal = Refusal::new(target, "the session's network quota is used up");
        refusal.fix = Some("a larger --net-quota".into());
        Err(self.deny(refusal, by.proc))
    }

    /// Connects to `target`, if it is allowed.
    pub(super) async fn open(
        &self,
        target: &Target,
        purpose: Purpose,
        by: Caller<'_>,
    ) -> Result<Opened, Failure> {
        let unreachable = |error| Failure::Unreachable(target.clone(), error);
        self.within_quota(target, by)?;
        let keyed = purpose == Purpose::Relay && !lock(&self.rules).is_off();
        let rule = if keyed {
            self.keys.rule(target)
        } else {
            let decision = lock(&self.rules).name(target);
            self.settle(decision, by).await?
        };

        let proxy = self.dialer.upstream.choose(target, purpose == Purpose::PlainHttp);
        let proxy = proxy.map_err(unreachable)?;
        let found = match proxy {
            None => self.resolve(&target.host, by.proc).await.map_err(unreachable)?,
            // Behind a proxy, the machine often cannot resolve outside names at all.
            Some(_) => {
                let found = self.resolve(&target.host, by.proc);
                let found = tokio::time::timeout(dial::BRIEF_LOOKUP, found).await;
                found.ok().and_then(Result::ok).unwrap_or_default()
            }
        };
        // An address that was asked for as such has been decided on, by a rule or by the user.
        let settled = match &target.host {
            Host::Address(address) => {
                rule.source == Source::Live || classify(*address, &[]) != Class::Public
            }
            host => host.is_loopback(),
        };
        let proven = keyed && found.iter().all(|at| classify(*at, &[]) != Class::Metadata);
        let checked = match settled && !keyed || proven {
            true => found.to_vec(),
            false => self.check(target, &found, by).await?,
        };

        let flow = self.meter.request(target, &rule, by);
        let stream = match &proxy {
            None => dial::race(&checked, target.port).await,
            Some(proxy) if purpose == Purpose::PlainHttp => self.dialer.reach(proxy).await,
            Some(proxy) => self.dialer.tunnel(proxy, target).await,
        };
        let proxy = proxy.filter(|_| purpose == Purpose::PlainHttp);
        Ok(Opened { stream: stream.map_err(unreachable)?, flow, proxy })
    }
}
