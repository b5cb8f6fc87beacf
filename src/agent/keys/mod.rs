//! An agent's API keys, which stay outside.
//!
//! The agent gets its settings as they are, with a stand-in for each key, and so chooses its
//! credential and its host as it would outside. This module finds the keys, and the base URLs
//! beneath which the broker may put each in its stand-in's place.

mod found;
mod replacements;
mod routes;
mod schema;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use replacements::Replacements;
use routes::Router;
pub use schema::{KeyRules, Provider};
use settings::Holder;
pub use settings::{Inputs, Setting, Settings, format_of, parse};

use super::{Preset, add};
use crate::policy::hosts::{BaseUrl, ProviderKey};
use crate::policy::{Error, Places, Policy, Source};

/// A key, and one base URL that it may go to.
#[derive(Clone)]
pub struct ApiKey {
    /// The variable or setting that holds it.
    pub name: String,
    pub value: String,
    /// What the agent sends in its place.
    pub stand_in: String,
    /// The header that the user chose for it, in lower case.
    pub header: Option<String>,
    pub url: BaseUrl,
    /// The URL is the user's or the preset's choice, and not the project's.
    pub is_users_url: bool,
}

#[derive(Clone, Default)]
pub struct ApiKeys {
    pub keys: Vec<ApiKey>,
    /// What the sandbox's environment gets: stand-ins, and the variables of the user's dotenv files.
    pub variables: Vec<(String, String)>,
    /// What the user should know at the start.
    pub notes: BTreeSet<String>,
    pub replacements: Replacements,
    /// The base URLs whose hosts the policy should allow.
    allowed: Vec<BaseUrl>,
    /// The variables that those URLs refer to, which must pass.
    url_variables: BTreeSet<String>,
    /// Where each provider's variable would go, whether or not it is set.
    providers: Vec<ProviderKey>,
}

impl fmt::Debug for ApiKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.keys.iter().map(|key| (&key.name, &key.url))).finish()
    }
}

/// Whether the user's own rules name this variable, so that it passes into the sandbox unchanged.
pub fn is_passed(policy: &Policy, name: &str) -> bool {
    policy.env.iter().any(|rule| rule.value == name && rule.source > Source::Preset)
}

/// Adds to `preset` and `policy` what follows from the agent's settings on the host. `policy` must
/// have the preset's other rules.
pub fn apply(
    preset: &mut Preset,
    policy: &mut Policy,
    places: &Places,
    environment: &BTreeMap<String, String>,
    settings: &Settings,
) -> Result<(), Error> {
    let inputs = Inputs { preset, policy, places, environment, arguments: &[] };
    let mut keys = Router::new(inputs, settings).run()?;
    keys.variables = keys.variables_inside(settings, inputs);
    for (file, why) in &settings.unread {
        keys.notes.insert(format!("{file} stays outside, since it may hold a key and {why}"));
    }
    for url in &keys.allowed {
        allow(url, policy);
    }
    add(&mut policy.env, keys.url_variables.clone());
    policy.keys.clone_from(&keys.providers);
    let unset = preset.unless_configured.iter().filter(|(table, _)| !settings.has_table(table));
    preset.arguments.extend(unset.flat_map(|(_, arguments)| arguments.clone()));
    preset.api_keys = keys;
    Ok(())
}

fn allow(url: &BaseUrl, policy: &mut Policy) {
    let target = &url.target;
    if target.host.is_loopback() {
        if policy.host_ports.iter().all(|rule| rule.value != target.port) {
            add(&mut policy.host_ports, [target.port]);
        }
    } else if !policy
        .hosts
        .iter()
        .any(|rule| [target.host.to_string(), target.to_string()].contains(&rule.value.to_string()))
    {
        add(&mut policy.hosts, target.to_string().parse());
    }
}

impl ApiKeys {
    fn variables_inside(&self, settings: &Settings, inputs: Inputs) -> Vec<(String, String)> {
        let mut inside = Vec::new();
        for (name, value) in &settings.variables {
            let shown = self.replacements.hide(&Holder::Variable(name.clone()), value);
            let is_from_file = inputs.environment.get(name) != Some(value);
            let passes = || !inputs.policy.environment([(name.into(), value.into())]).is_empty();
            if shown != *value || is_from_file && passes() {
                inside.push((name.clone(), shown));
            }
        }
        inside
    }
}

impl KeyRules {
    /// Adds a file that overrides the other sources.
    pub fn add_source(&mut self, spelled: &str) {
        self.sources.push(schema::Source::Named(spelled.to_owned()));
    }
}

impl Preset {
    /// Whether the agent may find a key in the file that the preset spells so.
    pub fn may_hold_keys(&self, spelled: &str) -> bool {
        self.keys.sources.iter().any(|it| matches!(it, schema::Source::Named(it) if it == spelled))
    }
}
