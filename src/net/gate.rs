//! The one way out: decide, ask, resolve, check, dial, and record what happened.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hyper::StatusCode;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::address::{Class, classify, loopbacks};
use super::dial::{self, Dialer, Resolved};
use super::inside::{Client, Inside};
use super::keys::Keys;
use super::meter::{Flow, Meter};
use super::rules::{Decision, Refusal, Rules};
use super::upstream::{Proxy, Upstream};
use crate::agent;
use crate::event::meta::{Denial, DnsResolved};
use crate::event::{Asker, Body, Bus, Proc};
use crate::policy::hosts::{Host, Invalid, Target};
use crate::policy::{Grant, Policy, Rule, Source};
use crate::sys::lock;

/// Who wants a connection, and how it asked.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub protocol: &'static str,
    pub proc: Option<&'a Proc>,
    /// If this is closed, a request for approval is withdrawn.
    pub stream: Option<&'a TcpStream>,
}

impl<'a> Caller<'a> {
    pub fn new(client: &'a Client, protocol: &'static str) -> Self {
        Self { protocol, proc: client.proc.as_ref(), stream: Some(&client.stream) }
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

pub struct Gate {
    pub policy: Arc<Policy>,
    pub keys: Keys,
    pub meter: Arc<Meter>,
    rules: Mutex<Rules>,
    dialer: Dialer,
    inside: Arc<Inside>,
    bus: Bus,
    asker: Asker,
}

impl Gate {
    pub fn new(
        policy: Arc<Policy>,
        keys: Keys,
        upstream: Upstream,
        inside: Arc<Inside>,
        bus: Bus,
        asker: Asker,
    ) -> Self {
        let rules = Rules::new(&policy).into();
        let meter = Meter::new(bus.clone(), policy.limits.net_quota);
        Self { policy, keys, meter, rules, dialer: Dialer::new(upstream), inside, bus, asker }
    }

    /// The policy's rules and the grants made since.
    pub fn rules(&self) -> MutexGuard<'_, Rules> {
        lock(&self.rules)
    }

    /// Whether this is the background traffic of the agent itself, or of a known tool. Where the
    /// process is unknown, the host alone decides.
    fn is_expected(&self, refusal: &Refusal, proc: Option<&Proc>) -> bool {
        let is_tools = agent::is_tools_background_host(&refusal.host);
        refusal.expected && (is_tools || proc.is_none_or(|proc| self.is_agent(proc)))
    }

    pub fn is_agent(&self, proc: &Proc) -> bool {
        agent::is_itself(&self.policy, proc.comm.as_str(), proc.pid, proc.ppid)
    }

    /// Records a denial.
    pub fn deny(&self, refusal: impl Into<Box<Refusal>>, proc: Option<&Proc>) -> Failure {
        let refusal = refusal.into();
        let denial = Denial {
            host: (!refusal.host.is_empty()).then(|| refusal.host.as_str().into()),
            port: refusal.port,
            source: refusal.rule.source,
            fix: refusal.fix.as_deref().map(Into::into),
            expected: self.is_expected(&refusal, proc),
            rule: refusal.rule.value.as_str().into(),
            ..Denial::default()
        };
        self.bus.emit(Body::NetDenial(denial).by(proc.cloned()));
        Failure::Refused(refusal)
    }

    /// Records the denial of a malformed request.
    pub fn reject(&self, why: Invalid, host: String, proc: Option<&Proc>) -> Failure {
        let rule = Rule { value: why.to_string(), source: Source::Default };
        self.deny(Refusal { host, rule, ..Refusal::default() }, proc)
    }

    /// Acts on a decision of the rules: asks the user about a refusal where the policy says so, and
    /// records the denial if it stands.
    pub async fn confirm(&self, decision: Decision, by: Caller<'_>) -> Result<Rule, Failure> {
        let mut refusal = match decision {
            Ok(rule) => return Ok(rule),
            Err(refusal) => refusal,
        };
        if let Some(grant) = refusal.ask.take()
            && !self.is_expected(&refusal, by.proc)
        {
            let rule = Rule { value: format!("allow {}", grant.target()), source: Source::Live };
            if self.ask(grant, by).await {
                return Ok(rule);
            }
        }
        Err(self.deny(refusal, by.proc))
    }

    /// Whether the user approves `grant`.
    pub async fn ask(&self, grant: Grant, by: Caller<'_>) -> bool {
        let (reply, answer) = oneshot::channel();
        let reply = Box::new(move |scope| reply.send(scope).unwrap_or_default());
        let _ticket = self.asker.ask(grant, by.proc.cloned(), reply);
        tokio::select! {
            scope = answer => matches!(scope, Ok(Some(_))),
            () = self.abandoned(by.stream) => false,
        }
    }

    /// Waits until the process has closed `stream`. Shutting down its sending side does not count.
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
    pub async fn check_addresses(
        &self,
        target: &Target,
        found: &[IpAddr],
        by: Caller<'_>,
    ) -> Result<Vec<IpAddr>, Failure> {
        let own = self.dialer.own_addresses();
        let decide = |address: &IpAddr| self.rules().address(target, *address, &own);
        let allowed: Vec<_> = found.iter().copied().filter(|a| decide(a).is_ok()).collect();
        match found.first() {
            Some(first) if allowed.is_empty() => {
                self.confirm(decide(first), by).await?;
                let local = |address: &IpAddr| first.is_loopback() && address.is_loopback();
                Ok(found.iter().copied().filter(|a| a == first || local(a)).collect())
            }
            _ => Ok(allowed),
        }
    }

    /// The addresses of a name that was allowed.
    pub async fn resolve(&self, host: &Host, proc: Option<&Proc>) -> Resolved {
        let name = match host {
            Host::Address(address) => return Ok([*address].into()),
            _ if host.is_loopback() => return Ok(loopbacks(0).map(|at| at.ip()).into()),
            Host::Name(name) => name,
        };
        let announce = |addresses| {
            let resolved = DnsResolved { host: name.as_str().into(), addresses };
            self.bus.emit(Body::DnsResolved(resolved).by(proc.cloned()));
        };
        self.dialer.resolve(name, announce).await
    }

    /// Refuses once the session has used its quota.
    pub fn within_quota(&self, target: &Target, by: Caller<'_>) -> Result<(), Failure> {
        if !self.meter.is_spent() {
            return Ok(());
        }
        let mut refusal = Refusal::new(target, "the session's network quota is used up");
        refusal.fix = Some("a larger --net-quota".into());
        Err(self.deny(refusal, by.proc))
    }

    /// Connects to `target`, if it is allowed.
    pub async fn open(
        &self,
        target: &Target,
        purpose: Purpose,
        by: Caller<'_>,
    ) -> Result<Opened, Failure> {
        let unreachable = |error| Failure::Unreachable(target.clone(), error);
        self.within_quota(target, by)?;
        let keyed = purpose == Purpose::Relay && !self.rules().is_off();
        let rule = if keyed {
            self.keys.rule(target)
        } else {
            let decision = self.rules().name(target);
            self.confirm(decision, by).await?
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
        // A literal address needs no second check if a rule or the user has just allowed exactly it.
        let already_checked = match &target.host {
            Host::Address(address) => {
                rule.source == Source::Live || classify(*address, &[]) != Class::Public
            }
            host => host.is_loopback(),
        };
        // TLS proves the host that the user gave a key for, so only a metadata service is out of bounds.
        let proven = (keyed || self.keys.is_users_server(target))
            && found.iter().all(|at| classify(*at, &[]) != Class::Metadata);
        let checked = if (already_checked && !keyed) || proven {
            found.to_vec()
        } else {
            self.check_addresses(target, &found, by).await?
        };

        let flow = self.meter.request(target, &rule, by.protocol, by.proc);
        if keyed || by.proc.is_some_and(|proc| self.is_agent(proc)) {
            flow.count_as_model();
        }
        let stream = match &proxy {
            None => dial::race(&checked, target.port).await,
            Some(proxy) if purpose == Purpose::PlainHttp => {
                self.dialer.connect_to_proxy(proxy).await
            }
            Some(proxy) => self.dialer.tunnel(proxy, target).await,
        };
        let proxy = if purpose == Purpose::PlainHttp { proxy } else { None };
        Ok(Opened { stream: stream.map_err(unreachable)?, flow, proxy })
    }
}
