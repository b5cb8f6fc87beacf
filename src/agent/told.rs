//! What the user told the agent, on its command line or in their own settings, and what follows from
//! that for the sandbox: more folders, a read-only project, a profile, a cloud's credentials.

use std::path::Path;

use serde::Deserialize;

use super::Preset;
use super::keys::{Inputs, Settings, format_of, parse};
use crate::formats;
use crate::fs::read_no_symlinks;
use crate::git::Repository;
use crate::policy::{Places, Policy, Source, Sourced};

/// The table `[told]` of a preset. A name is that of a setting or an option, as in `keys/schema.rs`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ToldRules {
    /// These name more folders to work in, perhaps with commas between them.
    folders: Vec<String>,
    /// Options that take every word up to the next option.
    pub variadic: Vec<String>,
    /// These choose the mode of the agent's own sandbox. The first one that is set counts.
    sandbox_mode: Vec<String>,
    /// The mode in which the agent changes no file.
    read_only: String,
    /// A setting, and the value of it that means that mode too.
    read_only_profile: Option<(String, String)>,
    /// Options with which the agent writes, whatever its settings say.
    writes_with: Vec<String>,
    /// The project's file of settings. It can choose the read-only mode, and no other.
    project_settings: Option<String>,
    /// Subcommands that are read-only when no mode is set, unless one of `trusted_by` is set.
    read_only_commands: Vec<String>,
    /// `{folder}` stands for the working folder, the project or its main checkout.
    trusted_by: Vec<String>,
    /// The mode that turns that sandbox off. It replaces any other on the command line.
    sandbox_off: String,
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

/// A note for the user, if the agent's own sandbox would let it change no file.
pub fn why_read_only(inputs: Inputs, settings: &Settings) -> Option<String> {
    let Inputs { preset, places, arguments, .. } = inputs;
    let rules = &preset.told;
    if settings.values(&rules.writes_with).next().is_some() {
        return None;
    }
    let mode = rules.sandbox_mode.iter().find_map(|name| settings.get(name, true));
    let is_typed = mode.is_some_and(|mode| mode.file.is_none());
    let command = arguments.iter().find(|word| rules.read_only_commands.contains(word));
    let has_profile = rules
        .read_only_profile
        .as_ref()
        .is_some_and(|(name, value)| settings.get(name, true).is_some_and(|it| it.value == *value));
    let why = match (mode, command, &rules.project_settings) {
        (Some(mode), ..) if mode.value == rules.read_only => "as you set it".to_owned(),
        _ if has_profile && !is_typed => "as you set it".to_owned(),
        (.., Some(file)) if !is_typed && sets_read_only(rules, &places.project.join(file)) => {
            format!("as {file} sets it")
        }
        (None, Some(command), _) if !is_trusted(rules, settings, places) => {
            format!("the default of `{command}` in a project that it does not trust yet")
        }
        _ => return None,
    };
    let (name, mode) = (preset.name, &rules.read_only);
    Some(format!("the project is read-only, since {name} is in {mode} mode, {why}"))
}

fn sets_read_only(rules: &ToldRules, file: &Path) -> bool {
    let content = read_no_symlinks(file, formats::MAX_BYTES).unwrap_or_default();
    let values = parse(&content, format_of(file)).map(|(_, values)| values).unwrap_or_default();
    let profile = rules.read_only_profile.as_ref();
    values.iter().any(|it| {
        rules.sandbox_mode.contains(&it.key) && it.text == rules.read_only
            || profile.is_some_and(|(name, value)| it.key == *name && it.text == *value)
    })
}

fn is_trusted(rules: &ToldRules, settings: &Settings, places: &Places) -> bool {
    let repository = Repository::at(&places.project);
    let main = repository.as_ref().and_then(|it| it.common_dir.parent());
    let folders = [&*places.cwd, &places.project].into_iter().chain(main);
    let named = |folder: &Path| {
        Vec::from_iter(
            rules.trusted_by.iter().map(|it| it.replace("{folder}", &folder.to_string_lossy())),
        )
    };
    folders.map(named).any(|names| settings.values(&names).next().is_some())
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

/// The agent's `arguments` with its own sandbox off, which could not start in a session.
pub fn with_sandbox_off(rules: &ToldRules, arguments: &mut [std::ffi::OsString]) {
    let is_mode = |name: &str| rules.sandbox_mode.iter().any(|it| it == name);
    let mut is_value = false;
    for word in arguments.iter_mut().take_while(|word| *word != "--") {
        let text = word.to_string_lossy().into_owned();
        let name = text.rsplit_once('=').map(|(name, _)| name);
        if std::mem::replace(&mut is_value, text.starts_with('-') && is_mode(&text)) {
            *word = (&rules.sandbox_off).into();
        } else if let Some(name) = name.filter(|it| it.rsplit('=').next().is_some_and(is_mode)) {
            *word = format!("{name}={}", rules.sandbox_off).into();
        }
    }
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
