//! Adds the preset's layer on top of a resolved policy.

use std::ffi::OsString;
use std::path::PathBuf;

use super::additions::ADDITIONS;
use super::builtin::NAMES;
use super::command::{own_arguments, program_name};
use super::host_files::may_show;
use super::keys::{Inputs, Settings};
use super::own_sandbox::Promises;
use super::paths::{path_from_variable, path_inside, path_on_host};
use super::{Preset, TOOLCHAINS, add, find_preset, keys, programs, setup, told};
use crate::policy::{Error, Places, Policy, Resolved, Source, Sourced};

/// The outcome of [`apply`].
#[derive(Clone, Debug, Default)]
pub struct Applied {
    /// With what the agent's settings on the host add to it.
    pub preset: Option<Preset>,
    /// The command's file, if it was found.
    pub program: Option<PathBuf>,
}

/// Adds what the toolchains, the agent and `command` itself need. The agent is the one that the
/// policy names, or else the one that `command` starts. `command` may be empty.
pub fn apply(
    resolved: &mut Resolved,
    places: &Places,
    command: &[OsString],
) -> Result<Applied, Error> {
    let Resolved { requested, effective, has_untrusted_rules, notes, .. } = resolved;
    ADDITIONS.as_ref().map_err(|error| Error::Invalid(error.to_string()))?;
    let applied = apply_to(effective, places, command)?;
    if let Some(preset) = &applied.preset {
        notes.extend(preset.api_keys.notes.iter().chain(&preset.users.notes).cloned());
        if !command.is_empty() {
            preset.users.require_guards()?;
        }
    }
    if *has_untrusted_rules {
        // An untrusted file may name an agent that does not exist; that must not stop the session.
        let _ = apply_to(requested, places, command);
    } else {
        *requested = Policy { net: requested.net, ..effective.clone() };
    }
    Ok(applied)
}

fn apply_to(policy: &mut Policy, places: &Places, command: &[OsString]) -> Result<Applied, Error> {
    add_certificates(policy, places);
    let mut preset = choose_preset(policy, command)?.cloned();
    policy.agent = preset.as_ref().map(|preset| preset.name.to_owned());
    add_rules(&TOOLCHAINS, policy, places);
    #[cfg(target_os = "linux")]
    super::git::add_named_files(policy, places);
    if let Some(preset) = &mut preset {
        add_agent(preset, policy, places, command)?;
    }
    let program = command.first().and_then(|name| programs::find(name, places));
    let named = preset.iter().flat_map(|preset| &preset.users.programs);
    let needed = programs::needed(program.iter().chain(named), policy, places);
    add(&mut policy.read, needed);
    Ok(Applied { preset, program })
}

/// Adds the preset's rules, and what follows from the user's arguments and settings for the agent.
fn add_agent(
    preset: &mut Preset,
    policy: &mut Policy,
    places: &Places,
    command: &[OsString],
) -> Result<(), Error> {
    let text = |word: &OsString| word.to_string_lossy().into_owned();
    let arguments = own_arguments(preset, command).unwrap_or_default().iter().map(text);
    let arguments = &Vec::from_iter(arguments);
    let environment = &std::env::vars_os().map(|(name, it)| (text(&name), text(&it))).collect();
    told::add_profile(preset, arguments);
    add_rules(preset, policy, places);
    let mut settings = Settings::read(Inputs { preset, policy, places, environment, arguments });
    let inputs = Inputs { preset, policy, places, environment, arguments };
    let promises = Promises::of(inputs, &settings);
    let unreadable = promises.unreadable.clone();
    let kept = promises.keep(preset, policy, places);
    if told::grant_folders(&preset.told, &settings, policy, places) {
        // A file in one of those folders is no longer the user's alone.
        settings = Settings::read(Inputs { preset, policy, places, environment, arguments });
    }
    keys::apply(preset, policy, places, environment, &settings)?;
    setup::apply(preset, policy, places, &settings);
    let inputs = Inputs { preset, policy, places, environment, arguments };
    let notes = told::cloud_notes(inputs, &settings);
    preset.users.lost_guards.extend(unreadable);
    preset.users.notes.extend(notes.into_iter().chain(kept));
    Ok(())
}

fn choose_preset(policy: &Policy, command: &[OsString]) -> Result<Option<&'static Preset>, Error> {
    match policy.agent.as_deref() {
        None => Ok(command.first().and_then(|name| program_name(name)).and_then(find_preset)),
        Some("none") => Ok(None),
        Some(name) => find_preset(name).map(Some).ok_or_else(|| {
            Error::Invalid(format!("there is no preset for `{name}`; choose {NAMES} or none"))
        }),
    }
}

fn add_rules(preset: &Preset, policy: &mut Policy, places: &Places) {
    add(&mut policy.hosts, preset.hosts.iter().cloned());
    add(&mut policy.publish, preset.publish.iter().map(|&port| port.into()));
    add(&mut policy.expected_hosts, preset.background_hosts.iter().cloned());
    add(&mut policy.env, preset.env.iter().cloned());

    let read = preset.read.iter().filter_map(|path| {
        if path.starts_with('$') {
            return path_from_variable(path);
        }
        Some(path_on_host(preset, &path_inside(path, places), places))
    });
    let read = Vec::from_iter(read.filter(|path| may_show(path, policy, places)));
    add(&mut policy.read, read);

    // `setup` tells which entries of the agent's folder are its own, so that a miss of another shows.
    let own = preset.own_paths().filter(|path| Some(*path) != preset.setup.folder.as_ref());
    for path in own.map(|path| places.home.join(path_inside(path, places))) {
        if !policy.private.iter().any(|known| path.starts_with(&known.value)) {
            add(&mut policy.private, [path]);
        }
    }
    policy.lists_parents.extend_from_slice(&preset.lists_parents);
    policy.expected.extend(preset.expect.iter().cloned());
}

/// Passes the variables that name certificate authorities, and makes their files readable.
fn add_certificates(policy: &mut Policy, places: &Places) {
    for name in &TOOLCHAINS.certificates {
        let Some(value) = std::env::var_os(name) else { continue };
        for path in std::env::split_paths(&value) {
            if path.is_absolute() && !places.home.starts_with(&path) {
                add_default(&mut policy.read, places.expand(&path, &places.cwd));
            }
        }
        add_default(&mut policy.env, name.clone());
    }
}

/// Adds a rule at the end of the lowest layer.
fn add_default<T>(rules: &mut Vec<Sourced<T>>, value: T) {
    let end = rules.iter().take_while(|rule| rule.source == Source::Default).count();
    rules.insert(end, Sourced { value, source: Source::Default });
}
