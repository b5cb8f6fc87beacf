//! The model APIs that an agent uses: the preset's, and those that the user chose in their place.

use super::host_files::unwritable_path;
use super::preset::{ConfiguredProvider, Provider};
use super::{Preset, add, path_inside, path_on_host};
use crate::policy::hosts::{BaseUrl, ProviderKey};
use crate::policy::toml_file::TomlFile;
use crate::policy::{Places, Policy};

/// Carries the relay's address for a provider that has no variable of its own.
const CONFIGURED_URL: &str = "VETTO_PROVIDER_URL";

/// Adds to `preset` the provider and the arguments that follow from its `main-settings` on the host.
pub fn add_configured(preset: &mut Preset, policy: &Policy, places: &Places) {
    let settings = read_settings(preset, policy, places).unwrap_or_default();
    let unset = preset.unless_configured.iter().filter(|(key, _)| !settings.contains_key(*key));
    preset.arguments.extend(unset.flat_map(|(_, arguments)| arguments.clone()));
    if let Some(keys) = &preset.configured_provider
        && let Some(provider) = configured_provider(keys, &settings)
    {
        preset.env.extend(provider.keys.iter().cloned());
        preset.providers.push(provider);
    }
}

/// A file that does not parse counts as missing: the agent reports that in its own words.
fn read_settings(preset: &Preset, policy: &Policy, places: &Places) -> Option<toml::Table> {
    let path = path_on_host(preset, &path_inside(preset.main_settings.as_ref()?, places), places);
    // The agent must not be able to choose which variable passes and where it is sent.
    let path = unwritable_path(&path, policy, places)?;
    TomlFile::read(&path).ok()??.text.parse().ok()
}

fn configured_provider(keys: &ConfiguredProvider, settings: &toml::Table) -> Option<Provider> {
    let name = settings.get(&keys.name_at)?.as_str()?;
    let table = settings.get(&keys.tables_at)?.get(name)?;
    let key_variable = table.get(&keys.key_variable_at).and_then(toml::Value::as_str);
    Some(Provider {
        keys: Vec::from_iter(key_variable.map(str::to_owned)),
        url_variable: CONFIGURED_URL.into(),
        url: table.get(&keys.url_at)?.as_str()?.parse().ok()?,
        arguments: keys.arguments.iter().map(|text| text.replace("{name}", name)).collect(),
    })
}

/// Lists each provider's keys for the relay. Where the user chose a base URL and has no key to
/// relay, the agent connects by itself, so this allows that host, or that port of the loopback.
pub fn add_rules(preset: &Preset, policy: &mut Policy) {
    for provider in &preset.providers {
        policy.keys.extend(provider.keys.iter().map(|variable| ProviderKey {
            variable: variable.clone(),
            url_variable: provider.url_variable.clone(),
            url: provider.url.clone(),
        }));
        if provider.keys.iter().any(|key| std::env::var_os(key).is_some()) {
            continue;
        }
        match chosen_url(provider) {
            Some(url) if url.target.host.is_loopback() => {
                add(&mut policy.host_ports, [url.target.port])
            }
            Some(url) => add(&mut policy.hosts, url.target.to_string().parse()),
            None => {}
        }
    }
}

/// The base URL that the user chose, in the provider's variable or in the agent's settings.
fn chosen_url(provider: &Provider) -> Option<BaseUrl> {
    let in_variable = std::env::var(&provider.url_variable).ok().and_then(|url| url.parse().ok());
    in_variable.or_else(|| (provider.url_variable == CONFIGURED_URL).then(|| provider.url.clone()))
}
