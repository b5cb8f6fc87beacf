//! The format of a preset, which the toolchains' file shares.
//!
//! A path starts with `~/`, and inside a session it is always there. On the host, a variable named
//! under `moved` may have put it elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Deserialize;

use crate::policy::Probe;
use crate::policy::hosts::{BaseUrl, HostRule, Target};

/// Keys of a JSON or TOML file.
pub type Keys = BTreeSet<String>;

/// What an agent, or the set of toolchains, needs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Preset {
    #[serde(skip)]
    pub name: &'static str,
    /// Put before the user's own arguments.
    pub(super) arguments: Vec<String>,
    pub(super) hosts: Vec<HostRule>,
    /// Refused without a prompt or an alarm when the agent itself asks.
    pub(super) background_hosts: Vec<HostRule>,
    /// Where a browser calls back after a login.
    pub(super) publish: Vec<u16>,
    pub(super) env: Vec<String>,
    /// Variables that pass only if their URL holds no password.
    pub(super) mirrors: Vec<String>,
    /// Variables that are set inside.
    pub set: BTreeMap<String, String>,
    /// Shown read-only. These may also start with `$VARIABLE`.
    pub(super) read: Vec<String>,
    /// The project has its own, which starts empty. An agent's are folders that only it sees.
    pub private: Vec<String>,
    /// Folders where the host's content shows through and changes stay with the project.
    pub(super) caches: Vec<String>,
    /// Files that are copied in without their credentials.
    pub config: Vec<String>,
    /// The first lines of these files, which exist inside even if the host has none.
    pub preambles: BTreeMap<String, String>,
    /// Files and folders that are copied in, and whose changes are held for review.
    pub settings: Vec<String>,
    /// Folders among the settings that the agent fills by itself.
    pub generated: Vec<String>,
    /// Tables of TOML settings in which the agent notes what it has shown. They need no review.
    pub bookkeeping: Keys,
    pub without_mounts: WithoutMounts,
    pub state: Vec<State>,
    pub login: Vec<Login>,
    pub transcripts: Vec<Transcripts>,
    #[serde(rename = "provider")]
    pub providers: Vec<Provider>,
    /// A TOML file whose `model_provider` and `model_providers` may name one more provider.
    pub(super) providers_in: Option<String>,
    /// Arguments that are added unless that file has this key.
    pub(super) unless_configured: BTreeMap<String, Vec<String>>,
    pub(super) expect: Vec<Probe>,
    /// For a path, where the host has it when the variable is set.
    pub(super) moved: BTreeMap<String, String>,
}

/// What differs where the home and `/tmp` are not at their usual places.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WithoutMounts {
    /// Variables that are set inside. `{home}` and `{tmp}` stand for those folders.
    pub set: BTreeMap<String, String>,
    /// For a cache, the only parts of it that show through, each as a real folder. A final `*`
    /// stands for every folder there.
    pub(super) cache_parts: BTreeMap<String, Vec<String>>,
    /// Files that a tool reads in `$HOME` and again in each folder above the project. The host's
    /// read as empty, since the tool stops at one that is refused.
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
}

/// A file of credentials that is copied in.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Login {
    pub path: String,
    /// The JSON keys that a refresh changes. Only their values return to the host.
    pub refreshed: Keys,
    /// Where a refresh connects to: base URLs, or `$VARIABLE`s that may hold one. A URL among the
    /// tokens, as an MCP server's have, counts for those.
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

/// A folder of JSON Lines files that only grow, and that go both ways.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Transcripts {
    pub path: String,
    /// Where projects share the folder: the JSON pointer to the working folder in a first line.
    pub folder_at: Option<String>,
    /// Where `path` holds a folder for each working folder: the file in it that says which that is,
    /// and the folder of transcripts beside it.
    pub marked_by: Option<(String, String)>,
}

/// A model's API, whose key a relay on the host can add.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Provider {
    /// The variables that may hold a key.
    pub keys: Vec<String>,
    /// The variable from which the agent takes the API's base URL.
    pub url_variable: String,
    /// The base URL when that variable is not set.
    pub url: BaseUrl,
    /// For an agent that ignores the variable: arguments that give it the `{url}`.
    #[serde(default)]
    pub(super) arguments: Vec<String>,
}

/// The path that `$VARIABLE` or `$VARIABLE/rest` names, if the variable holds an absolute one.
pub(super) fn from_variable(text: &str) -> Option<PathBuf> {
    let (name, rest) = variable(text)?;
    let value = std::env::split_paths(&std::env::var_os(name)?).next()?;
    value.is_absolute().then(|| value.join(rest).components().collect())
}

/// The name and the rest of `$VARIABLE/rest`.
pub(super) fn variable(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('$')?;
    Some(text.split_once('/').unwrap_or((text, "")))
}
