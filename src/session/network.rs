//! A session's network: what the sandbox's environment needs for it, and the running broker.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use super::api::Handle;
use super::api::messages::InnerServer;
use super::{Error, SessionContext};
use crate::agent::{self, Preset};
use crate::event::{Proc, Ticket};
use crate::net::keys::Keys;
use crate::net::{Broker, Credentials, MakeSocket, Setup, Upstream};
use crate::observe::{Done, Sockets};
use crate::policy::hosts::BROKER_PORT;
use crate::policy::{Grant, Places, Policy, PortMapping};
use crate::redact::Redactor;
use crate::sandbox::plan::{Action, OWN_PROGRAM, Step};
use crate::secrets::Servers;
use crate::sys::socket::Route;

/// What is prepared before the launch.
pub struct Prepared {
    /// Variables to set inside, over those of the host.
    env: Vec<(String, String)>,
    /// Variables to set inside, unless the policy passes the host's.
    defaults: Vec<(String, String)>,
    keys: Keys,
    credentials: Credentials,
    upstream: Upstream,
}

#[derive(Clone)]
pub struct Network(Arc<Broker>);

/// How programs inside find the broker.
fn variables(policy: &Policy) -> Vec<(String, String)> {
    let can = policy.capabilities();
    let proxy = format!("http://127.0.0.1:{BROKER_PORT}");
    let mut local = String::from("localhost,127.0.0.1,::1");
    local.extend(crate::sandbox::local_names().iter().map(|(_, name)| format!(",{name}")));
    let local = local.as_str();
    let own = match std::env::current_exe() {
        Ok(path) if !can.mounts => path.to_string_lossy().replace('\'', r"'\''"),
        _ => OWN_PROGRAM.to_owned(),
    };
    let ssh = format!("'{own}' __ssh");
    let mut variables = vec![("GIT_SSH_COMMAND", ssh.as_str()), ("GIT_SSH_VARIANT", "ssh")];
    // A browser started inside has no screen. The URL is for the user's own.
    variables.push(("BROWSER", "echo"));
    variables.retain(|(name, _)| !agent::is_passed(policy, name));
    let proxies = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
    variables.extend(proxies.map(|name| (name, proxy.as_str())));
    variables.extend([("no_proxy", local), ("NO_PROXY", local)]);
    if !can.own_network {
        // There are no datagrams on these tiers. This makes glibc ask the DNS stub over TCP.
        variables.push(("RES_OPTIONS", "use-vc"));
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl Prepared {
    /// Puts the files that make tools trust the broker in the session's `temporary` folder. Where
    /// there is none, it returns the mounts that put them beside vetto's own program.
    pub fn place_trust_files(&mut self, temporary: Option<&Path>) -> io::Result<Vec<Step>> {
        let mut steps = Vec::new();
        for file in self.credentials.trust_files() {
            let mounted = || Path::new(OWN_PROGRAM).with_file_name(file.name);
            let path = temporary.map_or_else(mounted, |folder| folder.join(file.name));
            let value = path.to_string_lossy();
            self.env
                .extend(file.variables.iter().map(|name| (name.to_string(), value.to_string())));
            match temporary {
                Some(_) => std::fs::write(path, file.content)?,
                None => steps.push(Step::new(path, Action::File(file.content))),
            }
        }
        Ok(steps)
    }

    /// Adds the network's variables to those that pass from the host.
    pub fn environment(&self, env: &mut Vec<(OsString, OsString)>) {
        env.retain(|(name, _)| self.env.iter().all(|(replaced, _)| name != replaced.as_str()));
        env.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        for (name, value) in &self.defaults {
            if env.iter().all(|(known, _)| known != name.as_str()) {
                env.push((name.into(), value.into()));
            }
        }
    }

    /// Starts the broker. The command must not have begun.
    pub fn start(self, context: &SessionContext) -> io::Result<Network> {
        let control = context.control.clone();
        let make: MakeSocket =
            Box::new(move |family, kind, protocol| control.socket(family, kind, protocol));
        let setup = Setup {
            policy: context.policy.clone(),
            keys: self.keys,
            credentials: self.credentials,
            upstream: self.upstream,
            bus: context.bus.clone(),
            asker: context.asker.clone(),
            namespace: context.policy.capabilities().own_network.then_some(make),
        };
        Broker::start(setup).map(Network)
    }
}

/// How many of a session's latest ports its status covers. A test suite may have used thousands.
const MAX_SERVERS: usize = 32;

impl Handle {
    /// The URL at which the host reaches the server on `port`, or would if it were published now.
    pub fn url_of(&self, port: u16) -> String {
        self.grants.network.get().map_or(PortMapping::from(port), |it| it.0.mapping(port)).url()
    }

    /// The servers that still listen on the latest of `ports`, without the agent's own.
    pub(super) fn servers(&self, ports: &[u16]) -> Vec<InnerServer> {
        let Some(Network(broker)) = self.grants.network.get() else { return Vec::new() };
        let latest = &ports[ports.len().saturating_sub(MAX_SERVERS)..];
        let server = |&port: &u16| {
            let url = broker.reachable_at(port).map(PortMapping::url);
            let is_wanted = url.is_some() || self.is_worth_publishing(port);
            (is_wanted && broker.has_server(port)).then_some(InnerServer { port, url })
        };
        latest.iter().filter_map(server).collect()
    }
}

impl Network {
    /// Finds the keys that stay outside, and tells the redactor of them.
    pub fn prepare(
        policy: &Policy,
        preset: Option<&Preset>,
        places: &Places,
        servers: Servers,
        redactor: &Redactor,
    ) -> Result<Prepared, Error> {
        let variable = |name: &str| std::env::var(name).ok();
        let agents = preset.map(|it| it.api_keys.clone()).unwrap_or_default();
        let mut keys = Keys::find(policy, agents, &variable, &places.vetto_home, redactor)
            .map_err(Error::part)?;
        let mut env = variables(policy);
        env.append(&mut keys.variables);
        let Servers { settings, variables: defaults } = servers;
        let credentials =
            Credentials::new(policy, settings, &keys.tls_hosts()).map_err(Error::part)?;
        Ok(Prepared {
            env,
            defaults,
            keys,
            credentials,
            upstream: Upstream::new(&variable, redactor),
        })
    }

    /// Puts a grant of a host, a port or a repository in force for the rest of the session.
    pub fn grant(&self, grant: &Grant) -> io::Result<()> {
        self.0.grant(grant)
    }

    /// When the agent last talked to its model. That is now, while it waits for an answer.
    pub fn model_traffic_at(&self) -> Option<jiff::Timestamp> {
        self.0.model_traffic_at()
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
