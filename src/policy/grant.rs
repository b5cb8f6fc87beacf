//! What the user can allow while a session runs.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hosts::{CredentialRoute, ServerUrl};

/// One thing beyond the policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Grant {
    Read(PathBuf),
    Write(PathBuf),
    /// Show a covered secret's real content, or as `FILE:KEY` one of its values.
    Uncover(PathBuf),
    Host {
        name: String,
        port: u16,
    },
    /// Reach this port of the host's loopback.
    HostPort(u16),
    /// Let the host reach this port inside: at the same port of its loopback, or the next free one.
    Publish(u16),
    /// Use the user's ssh key, which stays outside, for one repository.
    GitOverSsh {
        host: String,
        repository: String,
        push: bool,
    },
    /// Add one of the user's credentials to the requests beneath a URL.
    Credential(CredentialRoute),
    /// Add a registry's credential to requests that change something there, too.
    RegistryWrite(ServerUrl),
    /// Apply a change to a file that the host runs later.
    Change {
        path: PathBuf,
        diff: String,
        /// The held changes that are applied.
        ids: Vec<String>,
    },
}

/// How long a grant lasts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Once,
    Session,
    /// Saved for this project.
    Always,
    /// Saved for all projects.
    Everywhere,
}

impl Grant {
    /// The grant that shows the value of `key` in the secret file at `path`.
    pub fn uncover_key(path: &Path, key: &str) -> Self {
        let mut target = path.as_os_str().to_owned();
        target.push(format!(":{key}"));
        Self::Uncover(target.into())
    }

    /// The file and key of what is to be uncovered, if `target` is `FILE:KEY`.
    pub fn file_and_key(target: &Path) -> Option<(PathBuf, &str)> {
        let (name, key) = target.file_name()?.to_str()?.split_once(':')?;
        (!name.is_empty() && !key.is_empty()).then(|| (target.with_file_name(name), key))
    }

    /// The word for this kind of grant in events.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Write(_) => "write",
            Self::Uncover(_) => "uncover",
            Self::Host { .. } => "host",
            Self::HostPort(_) => "host_port",
            Self::Publish(_) => "publish",
            Self::GitOverSsh { push: true, .. } => "git_push",
            Self::GitOverSsh { push: false, .. } => "git_fetch",
            Self::Credential(_) => "credential",
            Self::RegistryWrite(_) => "registry_write",
            Self::Change { .. } => "change",
        }
    }

    /// The path, host or port that the grant is about.
    pub fn target(&self) -> String {
        match self {
            Self::Read(path)
            | Self::Write(path)
            | Self::Uncover(path)
            | Self::Change { path, .. } => path.display().to_string(),
            Self::Host { name, port } => format!("{name}:{port}"),
            Self::HostPort(port) => format!("localhost:{port}"),
            Self::Publish(port) => format!("port {port}"),
            Self::GitOverSsh { host, repository, .. } => format!("{host}:{repository}"),
            Self::Credential(route) => route.to_string(),
            Self::RegistryWrite(url) => url.to_string(),
        }
    }

    /// What allowing it means, for the banner.
    pub fn consequence(&self) -> &'static str {
        match self {
            Self::Read(_) => "the agent and its model can read it",
            Self::Write(_) => "the agent can read, change and delete what is there",
            Self::Uncover(_) => "the agent and its model see the real secret",
            Self::Host { .. } => "the agent can send anything it has read to this host",
            Self::HostPort(_) => "the agent can use this service of your machine",
            Self::Publish(_) => "programs on your machine can reach this server",
            Self::GitOverSsh { push: true, .. } => {
                "the agent pushes to this repository with your ssh key"
            }
            Self::GitOverSsh { push: false, .. } => {
                "the agent reads this repository with your ssh key"
            }
            Self::Credential(_) => "this server gets your credential, as the project asks",
            Self::RegistryWrite(_) => "the agent can publish and delete packages there as you",
            Self::Change { .. } => "your machine may run this later, outside the sandbox",
        }
    }
}
