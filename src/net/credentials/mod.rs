//! Credentials for git servers and package registries, which stay outside. Tools use a server's
//! real URL, and the broker adds the credential to each request that it is meant for.

mod choice;
#[cfg(test)]
mod tests;

use std::sync::Mutex;

use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, StatusCode};
use tokio_rustls::TlsAcceptor;

use super::authority::{self, Authority, TrustFile};
use super::gate::{Caller, Gate};
use super::rules::Refusal;
use super::secure::Connector;
use crate::policy::hosts::{Host, STAND_IN, ServerCredential, ServerSettings, Target, basic_login};
use crate::policy::{Grant, NetMode, Policy};
use crate::sys::lock;
use choice::{Choice, Wanted};

#[derive(Default)]
pub struct Credentials {
    credentials: Vec<ServerCredential>,
    grants: Mutex<Vec<Grant>>,
    /// Absent if no credential goes over TLS.
    authority: Option<Authority>,
    /// Also trusts the authorities that the user's settings name.
    pub(super) connector: Connector,
}

/// What [`Credentials::add`] did to a request.
#[derive(Default)]
pub struct Added {
    /// What was added, so that the response can be masked.
    pub secrets: Vec<String>,
    pub withheld: Option<Withheld>,
}

/// A credential for the request's server that was not added.
pub struct Withheld {
    pub refusal: Box<Refusal>,
    /// The request is beneath the credential's URL.
    in_scope: bool,
}

impl Withheld {
    /// The status with which to explain the server's `answer`, if the missing credential is its
    /// likely cause. Registries say 404 for a private package, but beyond the credential's URL that
    /// is an everyday answer. npm shows the reason for a 403, and none for a 401.
    pub fn status_for(&self, answer: StatusCode) -> Option<StatusCode> {
        match (answer, self.in_scope) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, true) => Some(StatusCode::FORBIDDEN),
            (StatusCode::NOT_FOUND, true) | (StatusCode::UNAUTHORIZED, false) => Some(answer),
            _ => None,
        }
    }
}

impl Credentials {
    /// The broker must also answer for `key_hosts`, to which API keys go over TLS.
    pub fn new(
        policy: &Policy,
        settings: ServerSettings,
        key_hosts: &[Host],
    ) -> Result<Self, authority::Error> {
        let ServerSettings { credentials, authorities } = settings;
        let over_tls = credentials.iter().filter(|it| it.base.tls);
        let mut hosts = over_tls.map(|it| &it.base.target.host).chain(key_hosts).peekable();
        let authority = if hosts.peek().is_some() { Some(Authority::new(hosts)?) } else { None };
        let routes = policy.credentials.iter().map(|it| Grant::Credential(it.value.clone()));
        let writes = policy.registry_writes.iter().map(|it| Grant::RegistryWrite(it.value.clone()));
        let grants = Mutex::new(routes.chain(writes).collect());
        Ok(Self { credentials, grants, authority, connector: Connector::new(authorities) })
    }

    /// The files that make the sandbox's tools trust the broker for these servers.
    pub fn trust_files(&self) -> Vec<TrustFile> {
        let files = |authority: &Authority| authority.trust_files(&self.connector.authorities);
        self.authority.iter().flat_map(files).collect()
    }

    pub(super) fn acceptor(&self) -> Option<&TlsAcceptor> {
        self.authority.as_ref().map(|authority| &authority.acceptor)
    }

    pub(super) fn allow(&self, grant: Grant) {
        lock(&self.grants).push(grant);
    }

    /// Whether there is a credential for `target`, over TLS or in the clear.
    pub(super) fn has_server(&self, target: &Target, tls: bool) -> bool {
        self.credentials.iter().any(|it| it.base.target == *target && it.base.tls == tls)
    }

    /// Adds to `request` the credentials that are meant for it, and asks for an approval where the
    /// policy says so. A header in which the client has a credential of its own is left alone.
    pub(super) async fn add<B>(
        &self,
        request: &mut Request<B>,
        (target, tls): (&Target, bool),
        gate: &Gate,
        by: Caller<'_>,
    ) -> Added {
        remove_stand_ins(request.headers_mut());
        let wanted = Wanted::new(target, tls, request);
        let mut added = Added::default();
        for credential in wanted.candidates(&self.credentials) {
            let name = HeaderName::try_from(&credential.header);
            let (Ok(name), Ok(value)) = (name, HeaderValue::try_from(&credential.value)) else {
                continue;
            };
            if request.headers().contains_key(&name) {
                continue;
            }
            match self.permit(credential, &wanted, gate, by).await {
                Ok(()) => {
                    request.headers_mut().insert(name, value);
                    added.secrets.extend(credential.secrets());
                }
                Err(withheld) => added.withheld = added.withheld.or(Some(withheld)),
            }
        }
        if !added.secrets.is_empty() {
            added.withheld.take_if(|withheld| !withheld.in_scope);
        }
        added
    }

    async fn permit(
        &self,
        credential: &ServerCredential,
        wanted: &Wanted,
        gate: &Gate,
        by: Caller<'_>,
    ) -> Result<(), Withheld> {
        let mut grants = lock(&self.grants).clone();
        loop {
            let Choice::Withhold { why, grant, in_scope } = wanted.choose(credential, &grants)
            else {
                return Ok(());
            };
            if let Some(grant) = &grant
                && in_scope
                && gate.policy.net == NetMode::Ask
                && gate.ask(grant.clone(), by).await
            {
                grants.push(grant.clone());
                continue;
            }
            let mut refusal = Refusal::new(&wanted.target, why);
            refusal.fix = grant.map(|grant| {
                let target = grant.target();
                let quoted = shlex::try_quote(&target).unwrap_or_default();
                format!("--{} {quoted}", grant.kind().replace('_', "-"))
            });
            return Err(Withheld { refusal: refusal.into(), in_scope });
        }
    }
}

/// Removes what a tool sends in place of a credential, since a server would refuse it even where
/// it needs none. Stars are a credential that a response quoted, as Git LFS servers do.
fn remove_stand_ins(headers: &mut HeaderMap) {
    let is_made_up = |(name, value): &(&HeaderName, &HeaderValue)| {
        let value = value.to_str().unwrap_or_default();
        value.contains(STAND_IN)
            || basic_login(value).is_some_and(|login| login.contains(STAND_IN))
            || (*name == AUTHORIZATION && value.ends_with("********"))
    };
    let names = Vec::from_iter(headers.iter().filter(is_made_up).map(|(name, _)| name.clone()));
    for name in names {
        headers.remove(name);
    }
}
