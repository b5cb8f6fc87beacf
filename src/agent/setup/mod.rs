//! Brings in the user's set-up of an agent, beyond the files that its preset lists: what else lies in
//! the agent's folder, and what the user's settings and instructions name elsewhere.
//!
//! Only files that no session can write decide what is shown.

mod changed;
mod code;
mod commands;
mod configured;
mod folder;
mod instructions;
mod needs;
mod scripts;
mod shown;
mod uses;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use configured::ConfiguredCommands;
use serde::Deserialize;
use shown::Shown;

use super::keys::Settings;
use super::{Preset, add, path_inside};
use crate::policy::{Error, Places, Policy, Source, Sourced};

/// The table `[setup]` of a preset.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SetupRules {
    /// The agent's folder. The user's scripts, instructions and settings in it are copied in.
    pub folder: Option<String>,
    /// The names in that folder which stay outside: other projects' data, history, logs and caches.
    /// One `*` matches any text. A miss of any other entry that the host has is a denial.
    private: Vec<String>,
    /// The files whose commands the agent runs. A relative path is in the project.
    commands_in: Vec<String>,
    /// Options whose value is one more such file.
    command_options: Vec<String>,
    /// Options whose value is a file or folder that the agent reads.
    read_options: Vec<String>,
    /// The tables of hooks that can forbid an action.
    guards: Vec<String>,
    /// The files of instructions that the agent reads in each folder above the project.
    above_project: Vec<String>,
    /// The user's instructions in the home, in which `@PATH` imports a file.
    imports_in: Vec<String>,
}

impl SetupRules {
    pub(super) fn add_command_file(&mut self, spelled: &str) {
        self.commands_in.push(spelled.to_owned());
    }

    /// Whether the agent runs the commands in `file`, a path relative to the project.
    pub fn has_commands_in(&self, file: &Path) -> bool {
        self.commands_in.iter().any(|name| file == Path::new(name))
    }
}

/// What the user's set-up adds on this host.
#[derive(Clone, Debug, Default)]
pub struct UsersSetup {
    /// More files to copy in, as a preset spells them.
    pub copies: BTreeSet<String>,
    /// Folders in which hooks keep their logs, relative to the home.
    pub log_folders: BTreeSet<PathBuf>,
    /// The host's files of which the home has a copy, but which a command names by their whole path.
    pub originals: BTreeSet<PathBuf>,
    pub commands: ConfiguredCommands,
    /// Programs whose installations must be readable.
    pub(super) programs: BTreeSet<PathBuf>,
    /// What the user should know at the start.
    pub(super) notes: BTreeSet<String>,
    /// Why each hook or setting that can forbid an action would not work.
    pub(super) lost_guards: BTreeSet<String>,
}

impl UsersSetup {
    /// Whether `inside`, a path relative to the home, is among the copies.
    pub fn has_copy(&self, inside: &Path) -> bool {
        self.copies.contains(&format!("~/{}", inside.display()))
    }

    /// Fails if a session would lack a guard that the user has outside.
    pub(super) fn require_guards(&self) -> Result<(), Error> {
        if self.lost_guards.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(Vec::from_iter(self.lost_guards.iter().cloned()).join("\n")))
    }
}

/// Adds the user's set-up to `preset` and `policy`, which must have the preset's other rules.
pub fn apply(preset: &mut Preset, policy: &mut Policy, places: &Places, settings: &Settings) {
    let mut shown = Shown::new(preset, policy, places, settings);
    shown.private = folder::show_users_files(&mut shown);
    commands::show_named(&mut shown, settings);
    instructions::show_all(&mut shown);
    let Shown { setup, files, folders, private, guard_hooks, .. } = shown;

    let copies = setup.copies.iter().map(|path| places.home.join(path_inside(path, places)));
    add(&mut policy.private, private.into_iter().chain(copies));
    add(&mut policy.read, files);
    // As the user's own grants, these are searched for secrets.
    policy.read.extend(folders.into_iter().map(|value| Sourced { value, source: Source::User }));
    policy.guard_hooks.extend(guard_hooks);
    preset.users = setup;
}
