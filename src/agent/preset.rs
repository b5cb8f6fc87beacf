//! The format of a preset, which the toolchains' file shares.
//!
//! A path starts with `~/`, and inside a session it is always there. On the host, a variable named
//! under `moved` may have put it elsewhere. A path may hold these placeholders:
//!
//! - `{project-slug}`, `{cwd-slug}`: that folder's path, with `-` for all but letters and digits
//! - `{port:VARIABLE}`: the port number in that variable, or 0

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::keys::{ApiKeys, KeyRules, Provider};
use super::setup::{SetupRules, UsersSetup};
use super::told::ToldRules;
use crate::policy::Probe;
use crate::policy::hosts::{BaseUrl, HostRule, Target};

/// Keys of a JSON or TOML file.
pub type Keys = BTreeSet<String>;

/// What an agent, or the set of toolchains, needs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Preset {
    /// The name of its file, which is also that of the agent's command.
    #[serde(skip)]
    pub name: &'static str,
    /// Put before the user's own arguments.
    pub(super) arguments: Vec<String>,
    /// Put before `arguments`, unless the user gave them too.
    pub(super) flags: Vec<String>,
    /// The process names of an agent that keeps its interpreter's name. A final `*` matches any
    /// rest. They count as the agent only for the command and its direct children.
    pub(super) interpreter_names: Vec<String>,
    /// The agent runs servers for its own use, which vetto should not offer to publish.
    pub(super) own_servers: bool,
    /// Hosts that are allowed.
    pub(super) hosts: Vec<HostRule>,
    /// Hosts that are refused without a prompt or an alarm when the agent itself asks.
    pub(super) background_hosts: Vec<HostRule>,
    /// Ports that are published, on which a browser calls back after a login.
    pub(super) publish: Vec<u16>,
    /// Variables that pass. A final `*` matches any rest.
    pub(super) env: Vec<String>,
    /// For the toolchains only: variables that hold URLs, and pass without the logins in those.
    pub mirrors: Vec<String>,
    /// For the toolchains only: variables that name certificate authorities. They pass, their files
    /// are readable, and the broker trusts those too.
    pub certificates: Vec<String>,
    /// Programs that list each folder above the files that they load, and so must be able to.
    pub(super) lists_parents: Vec<String>,
    /// Variables that are set inside.
    pub set: BTreeMap<String, String>,
    /// Paths that are shown read-only. These may also start with `$VARIABLE`.
    pub(super) read: Vec<String>,
    /// Paths of which each project has its own, empty at first. In an agent's preset they are
    /// folders, and only that agent's sessions see them.
    pub private: Vec<String>,
    /// Folders where the host's content shows through and changes stay with the project.
    pub(super) caches: Vec<String>,
    /// Files that are copied in without their credentials.
    pub config: Vec<String>,
    /// The first lines of these files, which exist inside even if the host has none.
    pub preambles: BTreeMap<String, String>,
    /// Files and folders that are copied in, and whose changes are held for review.
    pub settings: Vec<String>,
    /// The protected file of a project in which the agent saves the user's answers to its own
    /// prompts. A change is held with no question, and later sessions of this agent see it.
    pub answers_file: Option<std::path::PathBuf>,
    /// Folders among the settings that the agent fills by itself.
    pub generated: Vec<String>,
    /// Tables of TOML settings in which the agent notes what it has shown. They need no review.
    pub bookkeeping: Keys,
    /// Where the user's own set-up lies. `setup/mod.rs` describes the keys.
    pub setup: SetupRules,
    /// What those lead to on this host.
    #[serde(skip)]
    pub users: UsersSetup,
    /// The agent's options and settings that change the policy. `told.rs` describes the keys.
    pub(super) told: ToldRules,
    pub(super) sandbox: super::own_sandbox::SandboxRules,
    pub without_mounts: WithoutMounts,
    pub steps: StepRules,
    pub titles: Titles,
    pub state: Vec<State>,
    pub login: Vec<Login>,
    pub transcripts: Vec<Transcripts>,
    /// Where the agent finds its API keys and base URLs. `keys/schema.rs` describes both.
    pub(super) keys: KeyRules,
    #[serde(rename = "provider")]
    pub(super) providers: Vec<Provider>,
    /// The keys that those two lead to on this host.
    #[serde(skip)]
    pub api_keys: ApiKeys,
    /// For a table of the settings, the arguments that are added unless the user has that table.
    pub(super) unless_configured: BTreeMap<String, Vec<String>>,
    /// Files that the agent tries to read unasked. Their denials raise no alarm.
    pub(super) expect: Vec<Probe>,
    /// For a path, where the host has it when the variable is set.
    pub(super) moved: BTreeMap<String, String>,
}

impl Preset {
    /// The paths of which a session has its own.
    pub fn own_paths(&self) -> impl Iterator<Item = &String> {
        let lists = [&self.private, &self.caches, &self.config, &self.settings];
        lists.into_iter().flatten().chain(self.state.iter().map(|state| &state.path))
    }

    /// As [`Self::own_paths`], with its logins and transcripts.
    pub fn listed_paths(&self) -> impl Iterator<Item = &String> {
        let logins = self.login.iter().map(|login| &login.path);
        self.own_paths().chain(logins).chain(self.transcripts.iter().map(|kind| &kind.path))
    }

    /// The settings that the preset lists, and the user's other files that are copied in.
    pub fn all_settings(&self) -> impl Iterator<Item = &String> {
        self.settings.iter().chain(&self.users.copies)
    }

    /// The variables under `moved`. They must not pass, since inside each path is at its usual place.
    pub fn relocating_variables(&self) -> impl Iterator<Item = &str> {
        self.moved.values().filter_map(|moved| Some(split_variable(moved)?.0))
    }
}

/// How to tell the model's commands from what the agent runs for itself. A command that these do
/// not describe is shown as a step.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct StepRules {
    /// Programs that are housekeeping when the agent starts them directly.
    pub housekeeping: Vec<String>,
    /// A shell that the agent starts is housekeeping if its script holds one of these texts, and no
    /// command of the model.
    pub housekeeping_scripts: Vec<String>,
    /// The texts before and after the model's command in such a script. After `eval `, the command
    /// is one quoted word.
    pub command_between: Option<(String, String)>,
}

/// How the terminal's title starts while the agent works, and while it is the user's turn.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Titles {
    pub working: Vec<String>,
    pub waiting: Vec<String>,
}

/// What differs where the home and `/tmp` are not at their usual places.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WithoutMounts {
    /// Variables that are set inside. `{home}` and `{tmp}` stand for those folders, and
    /// `{host-home}` for the user's real home.
    pub set: BTreeMap<String, String>,
    /// For a cache, the only parts of it that show through, each as a real folder. A final `*`
    /// stands for every folder there.
    pub(super) cache_parts: BTreeMap<String, Vec<String>>,
    /// Files that a tool reads in `$HOME` and again in each folder above the project, where it
    /// finds the host's. That one reads as empty, because the tool would stop at a denial.
    pub(super) read_twice: Vec<String>,
}

/// A JSON file that is copied in, and that the agent rewrites all the time.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct State {
    pub path: String,
    /// Top-level objects whose keys are folders. Other projects' entries stay outside.
    pub by_project: Keys,
    /// Top-level keys that stay outside.
    pub withhold: Keys,
    /// Keys, at the top or in a project's entry, whose changes are held for review.
    pub review: Keys,
    /// Keys that describe the login, and are held for review together with a new one.
    pub with_login: Keys,
    /// The agent remembers an approved API key by this many of its last characters. In the copy
    /// they are replaced with those of the key's stand-in.
    pub api_key_suffix: Option<usize>,
}

/// A file of credentials that is copied in.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Login {
    pub path: String,
    /// The JSON keys that a refresh changes. Only their values return to the host.
    pub refreshed: Keys,
    /// The keys among `refreshed` whose text is no secret, and so is not redacted.
    pub not_secret: Keys,
    /// Where a refresh connects to: base URLs, or `$VARIABLE`s that may hold one. A URL that is
    /// stored beside a set of tokens, as an MCP server's is, also counts for that set.
    token_servers: Vec<String>,
    /// The JSON keys that name the account. A token for another account does not return.
    pub account: Keys,
    /// Where a state file names the account instead: its path, and a JSON pointer.
    pub account_in: Option<(String, String)>,
}

impl Login {
    pub fn token_servers(&self) -> impl Iterator<Item = Target> {
        self.token_servers.iter().filter_map(|text| {
            let url = text.strip_prefix('$').map_or(Ok(text.clone()), std::env::var).ok()?;
            Some(url.parse::<BaseUrl>().ok()?.target)
        })
    }
}

/// A folder of JSON Lines files that only grow, and that are copied in and out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Transcripts {
    pub path: String,
    /// Subfolders that hold no transcripts.
    pub skip: Vec<String>,
    /// If projects share the folder: the JSON pointer to the working folder in a file's first line.
    pub folder_at: Option<String>,
    /// If `path` has a subfolder for each working folder: the name of the file in it that holds the
    /// working folder's path, and the name of the folder of transcripts beside that file.
    pub marked_by: Option<(String, String)>,
    /// Another folder beside that file, with the agent's notes on the project. It is only copied in.
    pub memory: Option<String>,
}

/// The name and the rest of `$VARIABLE/rest`.
pub(super) fn split_variable(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('$')?;
    Some(text.split_once('/').unwrap_or((text, "")))
}
