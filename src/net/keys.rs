//! Keys that stay outside. The sandbox has a stand-in, and the broker puts the real key in its place
//! on the way to that key's URL, and to no other. An agent's key travels to the real URL, whose
//! tunnel the broker opens. A `--secret` travels to the relay's `/HOST/PATH`.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderMap, HeaderValue};
use hyper::{Method, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::address::PROXY;
use super::vault::{self, Vault};
use super::wire::ParseError;
use crate::agent::{ApiKey, ApiKeys, is_passed};
use crate::policy::hosts::{BaseUrl, Host, Invalid, SecretRoute, Target, basic_login, stand_in};
use crate::policy::{Policy, Rule, Source};
use crate::redact::Redactor;

/// The headers that carry keys. In any other, a server might repeat the key to its sender.
const KEY_HEADERS: [&str; 6] =
    ["authorization", "x-api-key", "x-goog-api-key", "api-key", "private-token", "x-auth-token"];

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no value for the secret {0}: set {name}, or run `vetto secret set {0}`", name = .0.name)]
    Missing(SecretRoute),
    #[error("the key in {0} has characters that cannot be sent in an HTTP header")]
    Unsendable(String),
    #[error(transparent)]
    Vault(#[from] vault::Error),
}

struct Key {
    route: SecretRoute,
    source: Source,
    value: String,
}

#[derive(Default)]
pub struct Keys {
    /// Those of `--secret`.
    keys: Vec<Key>,
    agents: Vec<ApiKey>,
    /// What the sandbox's environment gets.
    pub variables: Vec<(String, String)>,
}

impl Keys {
    /// Takes the agent's keys, and finds the policy's in the host's environment. A missing one of
    /// either kind may be in the store under `vetto_home`.
    pub fn find(
        policy: &Policy,
        agents: ApiKeys,
        variable: &dyn Fn(&str) -> Option<String>,
        vetto_home: &Path,
        redactor: &Redactor,
    ) -> Result<Self, Error> {
        let set = |name: &str| {
            let value = variable(name)?.trim().to_owned();
            if value.is_empty() { None } else { Some(value) }
        };
        let master = set(vault::MASTER_KEY);
        let stored = |route: &SecretRoute| Vault::read(vetto_home)?.get(route, master.as_deref());
        agents.replacements.keys().for_each(|value| redactor.add_known(value));
        let mut keys = Self { keys: Vec::new(), agents: agents.keys, variables: agents.variables };
        for provider in policy.keys.iter().filter(|_| master.is_some()) {
            let (name, url) = (provider.variable.clone(), provider.url.clone());
            let is_set = keys.agents.iter().any(|key| key.name == name);
            let route = SecretRoute { name: name.clone(), to: url.clone() };
            if !is_set
                && !is_passed(policy, &name)
                && let Some(value) = stored(&route)?
            {
                redactor.add_known(&value);
                let stand_in = stand_in(&name);
                keys.variables.push((name.clone(), stand_in.clone()));
                keys.agents.push(ApiKey {
                    name,
                    value,
                    stand_in,
                    header: None,
                    url,
                    is_users_url: true,
                });
            }
        }
        if let Some(key) = keys.agents.iter().find(|key| HeaderValue::try_from(&key.value).is_err())
        {
            return Err(Error::Unsendable(key.name.clone()));
        }

        let mut git = Vec::new();
        for secret in &policy.secrets {
            let route = secret.value.clone();
            let value = set(&route.name).map_or_else(|| stored(&route), |value| Ok(Some(value)))?;
            let value = value.ok_or_else(|| Error::Missing(route.clone()))?;
            let (url, relayed) = (&route.to, route.to.relayed());
            if !git.iter().any(|setting: &String| setting.contains(&format!("{relayed}/"))) {
                let login =
                    BASE64_STANDARD.encode(format!("x-access-token:{}", stand_in(&route.name)));
                git.push(format!("'url.{relayed}/.insteadOf={url}/'"));
                git.push(format!("'http.{relayed}/.extraHeader=Authorization: Basic {login}'"));
            }
            keys.add(Key { route, source: secret.source, value }, redactor)?;
        }
        if !git.is_empty() {
            keys.variables.push(("GIT_CONFIG_PARAMETERS".into(), git.join(" ")));
            keys.variables.push(("VETTO_RELAY".into(), format!("http://{}", PROXY)));
        }
        Ok(keys)
    }

    fn add(&mut self, key: Key, redactor: &Redactor) -> Result<(), Error> {
        let name = &key.route.name;
        HeaderValue::try_from(&key.value).map_err(|_| Error::Unsendable(name.clone()))?;
        redactor.add_known(&key.value);
        self.variables.retain(|(known, _)| known != name);
        self.variables.push((name.clone(), stand_in(name)));
        self.keys.push(key);
        Ok(())
    }

    /// The hosts to which the agent's keys go over TLS.
    pub fn tls_hosts(&self) -> Vec<Host> {
        self.agents
            .iter()
            .filter(|key| key.url.tls)
            .map(|key| key.url.target.host.clone())
            .collect()
    }

    fn agents_for(&self, target: &Target, tls: bool) -> impl Iterator<Item = &ApiKey> {
        self.agents.iter().filter(move |key| key.url.target == *target && key.url.tls == tls)
    }

    /// Whether one of the agent's keys is for `target`, over TLS or in the clear.
    pub(super) fn has_server(&self, target: &Target, tls: bool) -> bool {
        self.agents_for(target, tls).next().is_some()
    }

    /// Whether the user chose `target` for one of the agent's keys, over TLS.
    pub(super) fn is_users_server(&self, target: &Target) -> bool {
        self.agents_for(target, true).any(|key| key.is_users_url)
    }

    /// Puts the agent's keys in their stand-ins' places in a request to `target`. Returns each key
    /// that may go there, plain and as encoded, so that the response can be masked.
    pub(super) fn put_in<B>(
        &self,
        request: &mut Request<B>,
        (target, tls): (&Target, bool),
    ) -> Vec<String> {
        let (uri, mut sent) = (request.uri().clone(), Vec::new());
        let mut keys = Vec::from_iter(self.agents_for(target, tls));
        // The answer to TRACE is the request, key and all.
        keys.retain(|key| key.url.contains(uri.path()) && request.method() != Method::TRACE);
        // Of two with one stand-in, the key for the longer path counts.
        keys.sort_by_key(|key| std::cmp::Reverse(key.url.rest.len()));
        for (name, value) in request.headers_mut() {
            let fits = |key: &&&ApiKey| match &key.header {
                Some(header) => name == header.as_str(),
                None => KEY_HEADERS.contains(&name.as_str()),
            };
            let mut keys = keys.iter().filter(fits);
            if let Some(real) = keys.find_map(|key| replace(value, &key.stand_in, &key.value)) {
                sent.extend(last_word(&real));
                *value = real;
            }
        }
        for key in keys {
            // Google's API also takes the key as a parameter.
            let encoded = utf8_percent_encode(&key.value, IN_QUERY).to_string();
            let (from, to) = (format!("key={}", key.stand_in), format!("key={encoded}"));
            let query = request.uri().query().unwrap_or_default().split('&');
            if key.header.is_none() && query.clone().any(|pair| pair == from) {
                let query = Vec::from_iter(query.map(|pair| if pair == from { &to } else { pair }));
                if let Ok(real) = format!("{}?{}", uri.path(), query.join("&")).parse() {
                    *request.uri_mut() = real;
                    sent.push(encoded);
                }
            }
            sent.push(key.value.clone());
        }
        sent
    }

    /// The rule by which the relay reaches `target`.
    pub(super) fn rule(&self, target: &Target) -> Rule {
        let key = self.keys.iter().find(|key| key.route.to.target == *target);
        key.map(|key| Rule { value: format!("relay {}", key.route), source: key.source })
            .unwrap_or_default()
    }

    /// Parses a relay request's `/HOST/PATH` and replaces that host's stand-ins in `headers` with
    /// the real keys. Returns the host's URL and the path there. `sent` collects each key, plain and
    /// as encoded in a header, so that the response can be masked.
    pub(super) fn apply(
        &self,
        request: &str,
        headers: &mut HeaderMap,
        sent: &mut Vec<String>,
    ) -> Result<(&BaseUrl, String), ParseError> {
        let request = request.strip_prefix('/').unwrap_or(request);
        let (host, path) = request.split_at(request.find(['/', '?']).unwrap_or(request.len()));
        let fits = |key: &&Key| key.route.to.authority() == host && key.route.to.contains(path);
        let mut keys: Vec<_> = self.keys.iter().filter(fits).collect();
        let no_key = || ParseError::for_host(host)(Invalid("the relay has no key for this URL"));
        let url = &keys.first().ok_or_else(no_key)?.route.to;
        keys.retain(|key| key.route.to.tls == url.tls);
        for (_, value) in
            headers.iter_mut().filter(|(name, _)| KEY_HEADERS.contains(&name.as_str()))
        {
            let replaced = |key: &&Key| replace(value, &stand_in(&key.route.name), &key.value);
            if let Some(real) = keys.iter().find_map(replaced) {
                sent.extend(last_word(&real));
                *value = real;
            }
        }
        sent.extend(keys.iter().map(|key| key.value.clone()));
        Ok((url, format!("/{}", path.strip_prefix('/').unwrap_or(path))))
    }
}

/// `header` with `key` in the place of `stand_in`, if it has that. One stand-in may begin another.
fn replace(header: &HeaderValue, stand_in: &str, key: &str) -> Option<HeaderValue> {
    let header = header.to_str().ok()?;
    let swap = |text: &str| {
        let (before, after) = text.split_once(stand_in)?;
        let goes_on = after.starts_with(|it: char| it.is_alphanumeric() || "-_.".contains(it));
        (!goes_on).then(|| [before, key, after].concat())
    };
    let real = match basic_login(header) {
        Some(login) => format!("Basic {}", BASE64_STANDARD.encode(swap(&login)?)),
        None => swap(header)?,
    };
    real.try_into().ok()
}

/// The credential in a header, without its scheme.
fn last_word(header: &HeaderValue) -> Option<String> {
    header.to_str().ok()?.rsplit(' ').next().map(String::from)
}
