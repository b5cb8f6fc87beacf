//! The broker's decisions, with no I/O: first on the name that was asked for, then on each address
//! that an allowed name has.

use std::fmt;
use std::net::IpAddr;

use super::address::{Class, classify, is_metadata_name};
use crate::policy::hosts::{self, Host, HostRule, Target};
use crate::policy::{Grant, NetMode, Policy, Rule, Source, Sourced};

/// Why a connection is not made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refusal {
    pub host: String,
    pub port: Option<u16>,
    pub rule: Rule,
    /// The option that would allow it.
    pub fix: Option<String>,
    /// A preset lists this host as the agent's background traffic, so the agent's own attempt is no alarm.
    pub expected: bool,
    /// What to ask the user for, if anything.
    pub ask: Option<Grant>,
}

impl Refusal {
    pub fn new(target: &Target, why: impl Into<String>) -> Self {
        let rule = Rule { value: why.into(), source: Source::Default };
        Self { host: target.host.to_string(), port: Some(target.port), rule, ..Self::default() }
    }
}

/// What the agent is told.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "vetto refused {}:{port}: {}.", self.host, self.rule.value),
            None => write!(f, "vetto refused the request: {}.", self.rule.value),
        }?;
        self.fix.iter().try_for_each(|fix| write!(f, " The user can allow it with {fix}"))
    }
}

pub type Decision = Result<Rule, Box<Refusal>>;

/// The policy's network rules and the grants made since.
#[derive(Clone, Debug)]
pub struct Rules {
    mode: NetMode,
    /// Ports of the host's loopback are here too, as `localhost:PORT`.
    allowed: Vec<Sourced<HostRule>>,
    expected: Vec<Sourced<HostRule>>,
    git_push: Vec<Sourced<String>>,
    git_fetch: Vec<Sourced<String>>,
}

pub fn localhost(port: u16) -> Target {
    Target { host: Host::Name("localhost".into()), port }
}

impl Rules {
    pub fn new(policy: &Policy) -> Self {
        let ports = policy.host_ports.iter();
        let ports = ports.map(|p| Sourced { value: localhost(p.value).into(), source: p.source });
        Self {
            mode: policy.net,
            allowed: policy.hosts.iter().cloned().chain(ports).collect(),
            expected: policy.expected_hosts.clone(),
            git_push: policy.git_push.clone(),
            git_fetch: policy.git_fetch.clone(),
        }
    }

    pub fn allow(&mut self, target: Target) {
        self.allowed.push(Sourced { value: target.into(), source: Source::Live });
    }

    pub fn allow_git(&mut self, repository: String, push: bool) {
        let list = if push { &mut self.git_push } else { &mut self.git_fetch };
        list.push(Sourced { value: repository, source: Source::Live });
    }

    pub fn is_off(&self) -> bool {
        self.mode == NetMode::Off
    }

    /// The ports that rules name for `host`.
    pub fn ports(&self, host: &Host) -> Vec<u16> {
        let rules = self.allowed.iter().filter(|rule| rule.value.covers(host));
        rules.filter_map(|rule| rule.value.port()).collect()
    }

    /// Whether `target` may be looked up.
    pub fn name(&self, target: &Target) -> Decision {
        if self.is_off() && !target.host.is_loopback() {
            return Err(self.refuse(target, "the network is off", None));
        }
        match &target.host {
            host if host.is_loopback() => self.loopback(target),
            Host::Address(address) if classify(*address, &[]) != Class::Public => {
                self.address(target, *address, &[])
            }
            Host::Name(name) if is_metadata_name(name) => {
                let named = self.find(target, |rule| rule.host().is_some());
                named.ok_or_else(|| self.refuse(target, Class::Metadata.description(), None))
            }
            host => self.find(target, |_| true).ok_or_else(|| {
                let listed = self.allowed.iter().any(|rule| rule.value.covers(host));
                let why = if listed { "this port is not allowed" } else { "not an allowed host" };
                self.refuse(target, why, Some(target))
            }),
        }
    }

    /// Whether a DNS query for `host` gets a stand-in: it does if some port might be allowed.
    pub fn lookup(&self, host: &Host) -> Result<(), Box<Refusal>> {
        let port = self.ports(host).pop().unwrap_or(443);
        match self.name(&Target { host: host.clone(), port }) {
            Err(mut refusal) if refusal.ask.is_none() => {
                refusal.port = None;
                refusal.fix = refusal.fix.map(|_| format!("--allow-host {host}"));
                Err(refusal)
            }
            _ => Ok(()),
        }
    }

    /// Whether `address`, which the allowed `target` has, may be dialled. Allowing a name never
    /// opens an address that is not public: a rule must name the address itself.
    pub fn address(&self, target: &Target, address: IpAddr, own: &[IpAddr]) -> Decision {
        let class = classify(address, own);
        let direct = Target { host: address.into(), port: target.port };
        let found = match class {
            Class::Public => Some(Rule::default()),
            Class::Metadata => self.find(&direct, |rule| rule.host().is_some()),
            _ => self.find(&direct, HostRule::is_explicit),
        };
        found.ok_or_else(|| {
            let why = match target.host {
                Host::Name(_) => format!("it resolves to {}, {}", direct.host, class.description()),
                Host::Address(_) => class.description().to_owned(),
            };
            let grantable = matches!(class, Class::Loopback | Class::Own | Class::Private);
            self.refuse(target, &why, grantable.then_some(&direct))
        })
    }

    /// Whether the user's ssh key may be used for `grant`, a [`Grant::GitOverSsh`] at `target`.
    /// Permission to push includes permission to fetch.
    pub fn git(&self, target: &Target, grant: Grant, push: bool) -> Decision {
        if self.is_off() {
            return Err(self.refuse(target, "the network is off", None));
        }
        let (kind, repository) = (grant.kind(), grant.target());
        let mut allowed = self.git_push.iter().chain(self.git_fetch.iter().filter(|_| !push));
        if let Some(rule) = allowed.find(|rule| rule.value == repository) {
            return Ok(Rule { value: format!("{kind} {repository}"), source: rule.source });
        }
        let why = format!("your ssh key is not granted for {repository}");
        let mut refusal = self.refuse(target, &why, None);
        refusal.expected &= !push;
        refusal.fix =
            Some(format!("{} = [\"{repository}\"] in the policy", kind.replace('_', "-")));
        refusal.ask = (self.mode == NetMode::Ask).then_some(grant);
        Err(refusal)
    }

    fn loopback(&self, target: &Target) -> Decision {
        let found = self.find(target, |_| true);
        let why = "a service of the host's loopback";
        found.ok_or_else(|| self.refuse(&localhost(target.port), why, Some(target)))
    }

    fn find(&self, target: &Target, fits: impl Fn(&HostRule) -> bool) -> Option<Rule> {
        let matching = |rule: &&Sourced<HostRule>| {
            fits(&rule.value) && rule.value.matches(&target.host, target.port)
        };
        let rule = self.allowed.iter().filter(matching).max_by_key(|rule| rule.source)?;
        Some(Rule { value: format!("allow {}", rule.value), source: rule.source })
    }

    /// The refusal of `target`. `missing` is what the user could allow to let it through.
    fn refuse(&self, target: &Target, why: &str, missing: Option<&Target>) -> Box<Refusal> {
        let mut refusal = Refusal::new(target, why);
        if let Some(rule) = hosts::find(&self.expected, &target.host, target.port) {
            (refusal.expected, refusal.rule.source) = (true, rule.source);
        }
        if let Some(missing @ &Target { ref host, port }) = missing {
            let (fix, grant) = if host.is_loopback() {
                (format!("--host-port {port}"), Grant::HostPort(port))
            } else {
                (format!("--allow-host {missing}"), Grant::Host { name: host.to_string(), port })
            };
            refusal.fix = Some(fix);
            refusal.ask = (self.mode == NetMode::Ask).then_some(grant);
        }
        refusal.into()
    }
}

#[cfg(test)]
mod tests;
