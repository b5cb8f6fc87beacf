//! What the user told the agent, on its command line or in their own settings, and what follows from
//! that for the sandbox: more folders, a profile, a cloud's credentials.

use std::path::Path;

use serde::Deserialize;

use super::Preset;
use super::keys::{Inputs, Settings};
use crate::policy::{Places, Policy, Source, Sourced};

/// The table `[told]` of a preset. A name is that of a setting or an option, as in `keys/schema.rs`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ToldRules {
    /// These name more folders to work in, perhaps with commas between them.
    folders: Vec<String>,
    /// Options that take every word up to the next option.
    pub variadic: Vec<String>,
    /// Options that choose a profile, and the file of settings of the profile `{name}`.
    profile: Option<(Vec<String>, String)>,
    cloud: Vec<Cloud>,
}

/// A cloud through which the agent can reach its model, with credentials that open much more.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Cloud {
    /// The setting that chooses it.
    when: String,
    /// Its host. `{SETTING}` stands for that setting's value.
    host: String,
    /// Settings that name another host.
    unless_url: Vec<String>,
    /// Settings with which the agent needs none of the credentials below.
    unless_key: Vec<String>,
    /// The variables and the secret stores that hold its credentials.
    variables: Vec<String>,
    stores: Vec<String>,
}

/// Makes the file of the profile that `arguments` choose one of the preset's settings.
pub fn add_profile(preset: &mut Preset, arguments: &[String]) {
    let Some((options, file)) = &preset.told.profile else { return };
    let mut given = Settings::default();
    given.add_arguments(arguments, &[]);
    let is_name = |name: &&str| !name.is_empty() && !name.contains('/');
    if let Some(name) = given.values(options).filter(is_name).last() {
        let file = file.replace("{name}", name);
        preset.setup.add_command_file(&file);
        preset.keys.add_source(&file);
        preset.settings.push(file);
    }
}

/// Grants the folders that the user gave the agent. Returns whether there are any.
pub fn grant_folders(
    rules: &ToldRules,
    settings: &Settings,
    policy: &mut Policy,
    places: &Places,
) -> bool {
    let grants = if policy.read_only_project { &mut policy.read } else { &mut policy.write };
    let before = grants.len();
    for name in &rules.folders {
        let source = if name.starts_with('-') { Source::Flag } else { Source::User };
        for value in settings.values(std::slice::from_ref(name)) {
            let folder = |text: &str| places.expand(Path::new(text.trim()), &places.cwd);
            let parts =
                if folder(value).is_dir() { vec![value] } else { value.split(',').collect() };
            let folders = parts.into_iter().filter(|it| !it.is_empty()).map(folder);
            grants.extend(folders.filter(|it| it.is_dir()).map(|value| Sourced { value, source }));
        }
    }
    grants.len() > before
}

/// For each cloud in use, the options that the session still needs.
pub fn cloud_notes(inputs: Inputs, settings: &Settings) -> Vec<String> {
    let Inputs { preset, policy, places, environment, .. } = inputs;
    let value = |name: &str| settings.get(name, true).map(|it| &*it.value);
    let is_on = |name: &String| value(name).is_some_and(|it| !["0", "false"].contains(&it));
    let mut notes = Vec::new();
    for cloud in preset.told.cloud.iter().filter(|cloud| is_on(&cloud.when)) {
        let mut options = Vec::new();
        let parts = cloud.host.split(['{', '}']).enumerate();
        let filled =
            parts.map(|(at, part)| if at % 2 == 0 { part } else { value(part).unwrap_or(part) });
        // Vertex AI's global endpoint has no region in its name.
        let host = String::from_iter(filled).replace("global-", "");
        let is_allowed = policy.hosts.iter().any(|it| it.value.to_string().starts_with(&host));
        if !is_allowed && !cloud.unless_url.iter().any(is_on) {
            options.push(format!("--allow-host {host}"));
        }
        if !cloud.unless_key.iter().any(is_on) {
            let is_dropped = |name: &&String| {
                environment.contains_key(*name)
                    && policy.environment([(name.into(), "".into())]).is_empty()
            };
            let dropped = cloud.variables.iter().filter(is_dropped);
            options.extend(dropped.map(|name| format!("--env {name}")));
            let is_hidden = |store: &&String| {
                let path = places.expand(Path::new(store), &places.home);
                path.exists() && policy.uncover.iter().all(|rule| rule.value != path)
            };
            let has_variables = cloud.variables.iter().any(|it| environment.contains_key(it));
            let hidden = cloud.stores.iter().filter(is_hidden).filter(|_| !has_variables);
            options.extend(hidden.map(|store| format!("--uncover {store}")));
        }
        if !options.is_empty() {
            let (name, when) = (preset.name, &cloud.when);
            notes.push(format!("with {when}, {name} needs {}", options.join(" ")));
        }
    }
    notes
}
