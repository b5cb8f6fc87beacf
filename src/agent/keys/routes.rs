//! Decides where each key may go. A base URL counts if the user chose it, if it is written in the
//! same file as the key, or if the user approved it for that key.

use std::collections::BTreeSet;

use super::found::{Found, between, find_keys};
use super::schema::Provider;
use super::settings::{Holder, Inputs, Setting, Settings};
use super::{ApiKey, ApiKeys, is_passed};
use crate::policy::Error;
use crate::policy::hosts::{BaseUrl, Invalid, ProviderKey, STAND_IN, ServerUrl, stand_in};

/// A base URL, as far as the user's own settings tell it.
enum UsersUrl {
    Known(BaseUrl),
    Unknown(String),
}

pub struct Router<'a> {
    inputs: Inputs<'a>,
    settings: &'a Settings,
    out: ApiKeys,
    /// The keys for which some provider has no base URL, each with the reason.
    unknown: Vec<(String, String)>,
}

impl<'a> Router<'a> {
    pub fn new(inputs: Inputs<'a>, settings: &'a Settings) -> Self {
        Self { inputs, settings, out: ApiKeys::default(), unknown: Vec::new() }
    }

    pub fn run(mut self) -> Result<ApiKeys, Error> {
        for provider in &self.inputs.preset.providers {
            let Some(table) = &provider.for_each else {
                self.add_provider(provider)?;
                continue;
            };
            let names = self.settings.beneath(table).filter_map(|(_, key)| key.split('.').next());
            for name in BTreeSet::from_iter(names) {
                self.add_provider(&provider.named(name))?;
            }
        }
        self.drop_ambiguous();
        for (name, why) in &self.unknown {
            if !self.out.keys.iter().any(|key| key.name == *name) {
                self.out.notes.insert(format!(
                    "the key in {name} is sent nowhere, since {why}; name its base URL with \
                     --credential {name}@URL"
                ));
            }
        }
        Ok(self.out)
    }

    fn add_provider(&mut self, provider: &Provider) -> Result<(), Error> {
        let mut found = find_keys(provider, self.settings, self.inputs);
        found.retain(|it| !is_passed(self.inputs.policy, &it.setting.name));
        for key in &found {
            if key.asked_by.is_none() || !self.approved(&key.setting.name).is_empty() {
                self.out.replacements.add(key);
            }
        }
        let holds = |all: &String| all.split(" and ").all(|it| self.holds(it));
        let is_used = provider.when.is_empty() || provider.when.iter().any(holds);
        let users = if is_used { Some(self.users_url(provider, found.first())?) } else { None };
        if let Some(UsersUrl::Known(url)) = &users {
            let variables = provider.keys.iter().filter(|name| is_variable(name));
            self.out.providers.extend(variables.map(|variable| ProviderKey {
                variable: variable.clone(),
                url_variable: provider.url_from.first().cloned().unwrap_or_default(),
                url: url.clone(),
            }));
            let written = self.url_setting(provider, true).map_or("", |it| &it.value);
            let reference = between(written, &self.inputs.preset.keys.variable_between);
            self.out.url_variables.extend(reference.map(|(_, name, _)| name.to_owned()));
            // A key in the project opens no host, since an agent can write one there.
            let has_users_key = found.iter().any(|it| it.setting.trusted && it.asked_by.is_none());
            if Some(url) != provider.url.as_ref() || has_users_key {
                self.out.allowed.push(url.clone());
            }
        }
        let projects = self.url_setting(provider, false).filter(|it| !it.trusted && is_used);
        let projects = projects.and_then(|it| Some((it, self.url_in(it).ok()?)));
        for (index, key) in found.iter().enumerate() {
            // A file in the project cannot take the user's own key out of use.
            let overrides = |later: &Found| {
                later.setting.name == key.setting.name
                    && (later.setting.trusted || !key.setting.trusted)
            };
            if !found[index + 1..].iter().any(overrides) {
                self.route(key, users.as_ref(), projects.as_ref());
            }
        }
        Ok(())
    }

    /// `projects` is the base URL that a file in the project sets, with its setting.
    fn route(
        &mut self,
        key: &Found,
        users: Option<&UsersUrl>,
        projects: Option<&(&Setting, BaseUrl)>,
    ) {
        let (name, approved) = (&key.setting.name, self.approved(&key.setting.name));
        for url in &approved {
            self.out.allowed.push(url.clone());
            self.add_key(key, url, true);
        }
        let users_url = match users {
            Some(UsersUrl::Known(url)) => Some(url),
            _ => None,
        };
        let asked = match (projects, &key.asked_by) {
            (Some((setting, url)), None) if setting.file == key.setting.file => {
                return self.add_key(key, url, false);
            }
            (Some((setting, url)), _) => setting.file.as_ref().zip(Some(url)),
            (None, asked_by) => asked_by.as_ref().zip(users_url),
        };
        let is_users_own = key.asked_by.is_none();
        if let Some((file, url)) = asked
            && !(is_users_own && Some(url) == users_url)
            && !approved.contains(url)
        {
            self.out.notes.insert(format!(
                "{file} would send the key in {name} to {url}, but an agent can write that file; \
                 to allow it, add --credential {name}@{url}"
            ));
        }
        match users {
            Some(UsersUrl::Known(url)) if is_users_own => self.add_key(key, url, true),
            Some(UsersUrl::Unknown(why)) if asked.is_none() => {
                self.unknown.push((name.clone(), why.clone()));
            }
            _ => {}
        }
    }

    fn add_key(&mut self, key: &Found, url: &BaseUrl, is_users_url: bool) {
        let Setting { name, value, holder, .. } = &key.setting;
        self.out.keys.push(ApiKey {
            name: name.clone(),
            value: value.clone(),
            // In the project's files, all secrets have the same stand-in.
            stand_in: if *holder == Holder::File { STAND_IN.into() } else { stand_in(name) },
            header: key.header.clone(),
            url: url.clone(),
            is_users_url,
        });
    }

    /// Drops the keys that a request could not tell apart.
    fn drop_ambiguous(&mut self) {
        let all = self.out.keys.clone();
        self.out.keys.retain(|key| {
            let is_twin = |it: &&ApiKey| {
                (&it.stand_in, &it.url, &it.header) == (&key.stand_in, &key.url, &key.header)
                    && it.value != key.value
            };
            let Some(twin) = all.iter().find(is_twin) else { return true };
            let (first, second) = ((&key.name).min(&twin.name), (&key.name).max(&twin.name));
            self.out.notes.insert(format!(
                "{first} and {second} are two keys for {} with one stand-in, so neither is sent; \
                 export the one that you need, or show it with --uncover FILE:KEY",
                key.url
            ));
            false
        });
    }

    fn approved(&self, name: &str) -> Vec<BaseUrl> {
        let routes = self.inputs.policy.credentials.iter().map(|rule| &rule.value);
        routes.filter(|it| it.name == name).map(|it| it.to.0.clone()).collect()
    }

    fn holds(&self, condition: &str) -> bool {
        let value = |name| self.settings.get(name, true).map_or("", |it| &it.value);
        match condition.split_once('=') {
            Some((name, expected)) => value(name) == expected,
            None => !value(condition).is_empty(),
        }
    }

    fn url_setting(&self, provider: &Provider, trusted_only: bool) -> Option<&'a Setting> {
        provider.url_from.iter().find_map(|name| self.settings.get(name, trusted_only))
    }

    /// The URL in `setting`. Only the user's own settings may take it from a variable.
    fn url_in(&self, setting: &Setting) -> Result<BaseUrl, Invalid> {
        let text = match between(&setting.value, &self.inputs.preset.keys.variable_between) {
            Some((before, name, after)) if setting.trusted => {
                [before, self.settings.get(name, true).map_or("", |it| &it.value), after].concat()
            }
            _ => setting.value.clone(),
        };
        text.parse().map(|ServerUrl(url)| url)
    }

    /// Fails if there is a `key`, and a base URL that cannot be used with it.
    fn users_url(&self, provider: &Provider, key: Option<&Found>) -> Result<UsersUrl, Error> {
        if let Some((file, _)) = self.settings.unread.first() {
            return Ok(UsersUrl::Unknown(format!("{file} may name its host")));
        }
        if let Some(setting) = self.url_setting(provider, true) {
            return match (self.url_in(setting), key) {
                (Ok(url), _) => Ok(UsersUrl::Known(url)),
                (Err(why), Some(key)) if setting.file.is_none() => Err(Error::Invalid(format!(
                    "{} cannot be used with the key in {}: {why}",
                    setting.name, key.setting.name
                ))),
                (Err(why), _) => {
                    Ok(UsersUrl::Unknown(format!("{} is unusable: {why}", setting.name)))
                }
            };
        }
        let skipped = self.settings.skipped.iter().find(|it| provider.url_from.contains(&it.name));
        Ok(match (skipped.and_then(|it| it.file.as_ref()), &provider.url) {
            (Some(file), _) => UsersUrl::Unknown(format!(
                "{file} names its host, and a file that an agent can write comes before that"
            )),
            (None, Some(url)) => UsersUrl::Known(url.clone()),
            (None, None) => UsersUrl::Unknown("your settings name no base URL for it".into()),
        })
    }
}

fn is_variable(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}
