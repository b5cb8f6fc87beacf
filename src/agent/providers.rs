//! Model APIs that the user chose in place of an agent's own.

use super::{Preset, Provider, add};
use crate::policy::hosts::{BaseUrl, ProviderKey};
use crate::policy::toml_file::TomlFile;
use crate::policy::{Places, Policy};

/// Carries the relay's address for a provider that has no variable of its own.
const CONFIGURED_URL: &str = "VETTO_PROVIDER_URL";

/// Adds the provider and the arguments that follow from the agent's settings on the host.
pub fn add_configured(preset: &mut Preset, policy: &Policy, places: &Places) {
    let settings = settings(preset, policy, places).unwrap_or_default();
    let unused = preset.unless_configured.iter().filter(|(key, _)| !settings.contains_key(*key));
    preset.arguments.extend(unused.flat_map(|(_, arguments)| arguments.clone()));
    if let Some(provider) = configured(&settings) {
        preset.env.extend(provider.keys.iter().cloned());
        preset.providers.push(provider);
    }
}

/// A file that does not parse gives nothing: the agent reports it in its own words.
fn settings(preset: &Preset, policy: &Policy, places: &Places) -> Option<toml::Table> {
    let path = preset.on_host(&Preset::inside(preset.providers_in.as_ref()?, places), places);
    // The agent must not choose which variable passes and where it goes.
    let path = super::programs::fixed(&path, policy, places)?;
    TomlFile::read(&path).ok()??.text.parse().ok()
}

fn configured(settings: &toml::Table) -> Option<Provider> {
    let name = settings.get("model_provider")?.as_str()?;
    let table = settings.get("model_providers")?.get(name)?;
    Some(Provider {
        keys: Vec::from_iter(table.get("env_key").and_then(|key| key.as_str()).map(str::to_owned)),
        url_variable: CONFIGURED_URL.into(),
        url: table.get("base_url")?.as_str()?.parse().ok()?,
        arguments: vec!["-c".into(), format!("model_providers.{name}.base_url=\"{{url}}\"")],
    })
}

/// Lists each provider's keys for the relay. Where the user chose a base URL and has no key to
/// relay, allows its host, or its port of the host's loopback.
pub fn apply(preset: &Preset, policy: &mut Policy) {
    for Provider { keys, url_variable, url, .. } in &preset.providers {
        policy.keys.extend(keys.iter().map(|variable| ProviderKey {
            variable: variable.clone(),
            url_variable: url_variable.clone(),
            url: url.clone(),
        }));
        let chosen = std::env::var(url_variable).ok().and_then(|url| url.parse::<BaseUrl>().ok());
        let chosen = chosen.as_ref().or((url_variable == CONFIGURED_URL).then_some(url));
        match chosen.filter(|_| keys.iter().all(|key| std::env::var_os(key).is_none())) {
            Some(url) if url.target.host.is_loopback() => {
                add(&mut policy.host_ports, [url.target.port])
            }
            Some(url) => add(&mut policy.hosts, url.target.to_string().parse()),
            None => {}
        }
    }
}
