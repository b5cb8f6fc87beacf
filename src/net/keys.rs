//! Keys that stay outside. The sandbox has a stand-in and a base URL that leads to the relay, which
//! puts the real key in the stand-in's place on the way to that key's host, and to no other.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderMap, HeaderValue};

use super::address::PROXY;
use super::vault::{self, Vault};
use super::wire::ParseError;
use crate::policy::hosts::{BaseUrl, Invalid, SecretRoute, Target, basic_login, stand_in};
use crate::policy::{Policy, Rule, Source};
use crate::redact::Redactor;

/// The headers that carry keys. In any other, a server might repeat the key to its sender.
const KEY_HEADERS: [&str; 6] =
    ["authorization", "x-api-key", "x-goog-api-key", "api-key", "private-token", "x-auth-token"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{url_variable} cannot be used with the key in {variable}: {why}")]
    BaseUrl { url_variable: String, variable: String, why: Invalid },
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
    keys: Vec<Key>,
    /// What the sandbox's environment gets.
    pub variables: Vec<(String, String)>,
}

/// Whether the user's own settings name this variable, so that it passes into the sandbox unchanged.
pub fn is_passed(policy: &Policy, name: &str) -> bool {
    policy.env.iter().any(|rule| rule.value == name && rule.source > Source::Preset)
}

impl Keys {
    /// Finds the policy's keys in the host's environment, or else in the store under `vetto_home`.
    pub fn find(
        policy: &Policy,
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
        let mut keys = Self::default();
        for provider in &policy.keys {
            let (name, url_variable) = (&provider.variable, &provider.url_variable);
            if is_passed(policy, name) {
                continue;
            }
            let url = set(url_variable).map_or_else(|| Ok(provider.url.clone()), |url| url.parse());
            let route = url.map(|to| SecretRoute { name: name.clone(), to });
            let value = match (set(name), &route) {
                (None, Ok(route)) if master.is_some() => stored(route)?,
                (value, _) => value,
            };
            let Some(value) = value else { continue };
            let route = route.map_err(|why| Error::BaseUrl {
                url_variable: url_variable.clone(),
                variable: name.clone(),
                why,
            })?;
            keys.variables.push((url_variable.clone(), route.to.relayed()));
            keys.add(Key { route, source: Source::Preset, value }, redactor)?;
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
        self.variables.push((name.clone(), stand_in(name)));
        self.keys.push(key);
        Ok(())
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
        // Longest name first, since one stand-in may be a prefix of another.
        keys.sort_by_key(|key| std::cmp::Reverse(key.route.name.len()));
        for (_, value) in
            headers.iter_mut().filter(|(name, _)| KEY_HEADERS.contains(&name.as_str()))
        {
            if let Some(real) = keys.iter().find_map(|key| key.replace(value)) {
                sent.extend(
                    real.to_str().ok().and_then(|real| real.rsplit(' ').next()).map(String::from),
                );
                *value = real;
            }
        }
        sent.extend(keys.iter().map(|key| key.value.clone()));
        Ok((url, format!("/{}", path.strip_prefix('/').unwrap_or(path))))
    }
}

impl Key {
    /// `header` with the key in place of its stand-in, if it has that.
    fn replace(&self, header: &HeaderValue) -> Option<HeaderValue> {
        let (header, stand_in) = (header.to_str().ok()?, stand_in(&self.route.name));
        let swap =
            |text: &str| text.contains(&stand_in).then(|| text.replacen(&stand_in, &self.value, 1));
        let real = match basic_login(header) {
            Some(login) => format!("Basic {}", BASE64_STANDARD.encode(swap(&login)?)),
            None => swap(header)?,
        };
        real.try_into().ok()
    }
}
