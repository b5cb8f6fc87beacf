//! The merged policy. Its JSON form is what the snapshot stores and `policy_hash` covers, so it
//! holds nothing that differs between identical runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Grant;
use super::PortMapping;
use super::hosts::{CredentialRoute, HostRule, ProviderKey, SecretRoute, ServerUrl};
use super::pattern::starts_like;

/// Gives a command-line enum the `Display` of its flag value.
macro_rules! display_as_value {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
            }
        }
    )*};
}
display_as_value!(Tier, Observation, NetMode, Source);

/// How much the kernel isolates, weakest first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    /// seccomp alone: no file isolation
    Seccomp,
    /// Landlock and seccomp, without namespaces
    FsOnly,
    /// Namespaces, Landlock and seccomp
    #[default]
    Full,
}

/// How closely the sandbox is watched, least first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Observation {
    /// Only the start, the end and connections; no undo
    Off,
    /// Also processes, by polling; no file events and no undo
    Partial,
    /// Every process, file and refusal
    #[default]
    Full,
}

/// What happens to a connection to an unlisted host, strictest first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum NetMode {
    /// No host is reachable, listed or not
    Off,
    /// Unlisted hosts are refused
    #[default]
    Allowlist,
    /// Unlisted hosts wait for an answer
    Ask,
}

/// What becomes of a `vetto tui` session when its terminal goes away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum OnHangup {
    /// Pause it until `vetto attach`, and end it after a day
    Pause,
    Continue,
    End,
}

/// The layer that a rule came from, lowest first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[default]
    Default,
    Preset,
    User,
    Project,
    Saved,
    Flag,
    /// Granted while the session ran.
    Live,
}

/// A setting with the layer that set it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sourced<T> {
    pub value: T,
    pub source: Source,
}

impl<T> Sourced<T> {
    /// Something made from this value, with the same source.
    pub fn map<U>(&self, make: impl FnOnce(&T) -> U) -> Sourced<U> {
        Sourced { value: make(&self.value), source: self.source }
    }
}

/// The rule that decided something, in the words shown to the user, such as `deny *.pem`.
pub type Rule = Sourced<String>;

impl Rule {
    /// A rule that no policy file states.
    pub fn built_in(text: impl Into<String>) -> Self {
        Self { value: text.into(), source: Source::Default }
    }
}

/// Quotas. Times are in seconds and sizes in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout: Option<u64>,
    /// The session works out `timeout` from the project's history.
    pub auto_timeout: bool,
    pub memory: Option<u64>,
    pub max_procs: Option<u64>,
    pub cpu_time: Option<u64>,
    pub disk: Option<u64>,
    pub net_quota: Option<u64>,
    /// For the saved content of all sessions together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo_size: Option<u64>,
}

/// Refusals that are foreseen: these programs look at these paths unasked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    /// Process names, where a final `*` matches any rest.
    pub programs: Vec<String>,
    /// Patterns as in `deny`; `../NAME` is that name in any folder above the project.
    pub paths: Vec<String>,
}

/// Everything that decides what a session may do. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub project: PathBuf,
    pub home: PathBuf,
    /// The preset in use.
    pub agent: Option<String>,
    pub tier: Tier,
    pub observe: Observation,
    /// Arguments are recorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub include_argv: bool,
    /// The user told the agent to change no file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only_project: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_hangup: Option<OnHangup>,
    pub net: NetMode,
    pub read: Vec<Sourced<PathBuf>>,
    pub write: Vec<Sourced<PathBuf>>,
    /// Home paths of which the sandbox has its own copy, such as caches. A file that is missing
    /// there is no denial, even if the host has one.
    pub private: Vec<Sourced<PathBuf>>,
    pub deny: Vec<Sourced<String>>,
    /// Exceptions to the `deny` rules of the same and lower layers.
    pub uncover: Vec<Sourced<PathBuf>>,
    /// Home files that are shown with their credentials taken out.
    pub cover: Vec<Sourced<PathBuf>>,
    /// Patterns of files that the host runs later.
    pub protect: Vec<Sourced<String>>,
    pub expected: Vec<Probe>,
    /// Programs that may list a folder of which they see only a part, or nothing.
    #[serde(skip)]
    pub lists_parents: Vec<String>,
    /// The commands and scripts of the agent's hooks that can forbid an action.
    #[serde(skip)]
    pub guard_hooks: Vec<String>,
    pub hosts: Vec<Sourced<HostRule>>,
    /// Background traffic that a preset foresees: refused without a prompt or an alarm.
    pub expected_hosts: Vec<Sourced<HostRule>>,
    pub host_ports: Vec<Sourced<u16>>,
    pub publish: Vec<Sourced<PortMapping>>,
    /// Names of variables that pass, where a final `*` matches any rest.
    pub env: Vec<Sourced<String>>,
    pub secrets: Vec<Sourced<SecretRoute>>,
    /// The keys of model providers, which the relay adds outside the sandbox.
    pub keys: Vec<ProviderKey>,
    /// Where a server's credential may go besides the URL that is configured beside it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<Sourced<CredentialRoute>>,
    /// Beneath these URLs, a registry's credential is added to writes too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub registry_writes: Vec<Sourced<ServerUrl>>,
    /// `HOST:REPOSITORY`, which git may read with the user's ssh key.
    pub git_fetch: Vec<Sourced<String>>,
    /// `HOST:REPOSITORY`, which git may also push to.
    pub git_push: Vec<Sourced<String>>,
    pub limits: Limits,
    /// The layer that set each single-valued setting, by its key in a policy file.
    pub sources: BTreeMap<String, Source>,
}

impl Policy {
    /// Whether the broker puts the real value of the variable `name` in its stand-in's place.
    pub fn is_provider_key(&self, name: &str) -> bool {
        name.contains("_CUSTOM_HEADERS") || self.keys.iter().any(|key| key.variable == name)
    }

    /// Those of the host's variables that pass into the sandbox. vetto's own never do.
    pub fn environment(
        &self,
        vars: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Vec<(OsString, OsString)> {
        // A wildcard that the user did not write lets no key in. `MAX_TOKENS` is a count.
        let sweeps_up = |rule: &Sourced<String>, name: &str| {
            rule.source <= Source::Preset
                && rule.value != name
                && crate::redact::is_secret_name(name)
                && !name.ends_with("_TOKENS")
        };
        let passes = |name: &str| {
            !matches!(name, "VETTO_MASTER_KEY" | "VETTO_HOME")
                && self
                    .env
                    .iter()
                    .any(|rule| starts_like(&rule.value, name) && !sweeps_up(rule, name))
        };
        vars.into_iter().filter(|(name, _)| name.to_str().is_some_and(passes)).collect()
    }

    /// Whether `program` is one of [`Self::lists_parents`].
    pub fn may_list_parents(&self, program: &str) -> bool {
        self.lists_parents.iter().any(|name| starts_like(name, program))
    }

    /// Whether a rule already allows this use of the user's ssh key.
    pub fn grants(&self, grant: &Grant) -> bool {
        let Grant::GitOverSsh { push, .. } = grant else { return false };
        let (target, fetch) = (grant.target(), self.git_fetch.iter().filter(|_| !push));
        self.git_push.iter().chain(fetch).any(|rule| rule.value == target)
    }
}
