//! A session's network: what the sandbox's environment needs for it, and the running broker.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use super::Parts;
use crate::event::{Proc, Ticket};
use crate::net::keys::{self, Keys};
use crate::net::{Broker, MakeSocket, Setup, Upstream};
use crate::observe::{Done, Sockets};
use crate::policy::hosts::BROKER_PORT;
use crate::policy::{Grant, Places, Policy, Tier};
use crate::redact::Redactor;
use crate::sandbox::plan::OWN_PROGRAM;
use crate::sys::socket::Route;

/// What is settled before the launch.
pub struct Prepared {
    /// Variables to set inside, over those of the host.
    pub env: Vec<(String, String)>,
    keys: Keys,
    upstream: Upstream,
}

#[derive(Clone)]
pub struct Network(Arc<Broker>);

/// How programs inside find the broker.
fn variables(policy: &Policy) -> Vec<(String, String)> {
    let tier = policy.tier;
    let proxy = format!("http://127.0.0.1:{BROKER_PORT}");
    let local = "localhost,127.0.0.1,::1";
    let own = match std::env::current_exe() {
        Ok(path) if tier != Tier::Full => path.to_string_lossy().replace('\'', r"'\''"),
        _ => OWN_PROGRAM.to_owned(),
    };
    let ssh = format!("'{own}' __ssh");
    let mut variables = vec![("GIT_SSH_COMMAND", ssh.as_str()), ("GIT_SSH_VARIANT", "ssh")];
    // A browser started inside has no screen. The URL is for the user's own.
    variables.push(("BROWSER", "echo"));
    variables.retain(|(name, _)| !keys::is_passed(policy, name));
    let proxies = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
    variables.extend(proxies.map(|name| (name, proxy.as_str())));
    variables.extend([("no_proxy", local), ("NO_PROXY", local)]);
    if tier != Tier::Full {
        // There are no datagrams on these tiers. This makes glibc ask the DNS stub over TCP.
        variables.push(("RES_OPTIONS", "use-vc"));
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl Prepared {
    /// Starts the broker. The command must not have begun.
    pub fn start(self, parts: &Parts) -> io::Result<Network> {
        let control = parts.control.clone();
        let make: MakeSocket =
            Box::new(move |family, kind, protocol| control.socket(family, kind, protocol));
        let setup = Setup {
            policy: parts.policy.clone(),
            keys: self.keys,
            upstream: self.upstream,
            bus: parts.bus.clone(),
            asker: parts.asker.clone(),
            namespace: (parts.policy.tier == Tier::Full).then_some(make),
        };
        Broker::start(setup).map(Network)
    }
}

impl Network {
    /// Finds the keys that stay outside, and tells the redactor of them.
    pub fn prepare(
        policy: &Policy,
        places: &Places,
        redactor: &Redactor,
    ) -> Result<Prepared, keys::Error> {
        let variable = |name: &str| std::env::var(name).ok();
        let mut keys = Keys::find(policy, &variable, &places.vetto_home, redactor)?;
        let mut env = variables(policy);
        env.append(&mut keys.variables);
        Ok(Prepared { env, keys, upstream: Upstream::new(&variable, redactor) })
    }

    /// Puts a grant of a host, a port or a repository in force for the rest of the session.
    pub fn grant(&self, grant: &Grant) -> io::Result<()> {
        self.0.grant(grant)
    }

    /// Lets the broker name the process behind each connection.
    pub fn watch(&self, sockets: Sockets) {
        self.0.set_owner_lookup(Box::new(move |inode| sockets.owner(inode)));
    }

    /// Decides a TCP `connect` that the observer has stopped.
    pub fn connect(&self, proc: &Proc, to: SocketAddr, done: Done<Route>) -> Option<Ticket> {
        self.0.connect(proc, to, done)
    }

    pub fn listening(&self, proc: &Proc, at: SocketAddr) {
        self.0.listening(Some(proc), at);
    }

    /// Ends every connection and records the last counts.
    pub fn finish(&self) {
        self.0.finish();
    }
}
