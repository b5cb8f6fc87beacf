//! Finds the user's credentials for git servers and package registries, for the broker to add.
//!
//! The user's own files and the host's variables say where a credential goes. A session can write
//! the project's files, so those say it only for a credential that is written beside the URL. Any
//! other pair needs the user's approval.

mod cargo;
mod git;
mod npm;
mod python;
mod search;

use std::ffi::OsString;

use crate::agent::TOOLCHAINS;
use crate::policy::hosts::ServerSettings;
use crate::policy::{NetMode, View};
use crate::redact::Redactor;
use search::Search;

#[derive(Default)]
pub struct Servers {
    pub settings: ServerSettings,
    /// What tools need inside in order to use the same servers: URLs without their logins, and
    /// stand-ins for tokens. A variable that the policy passes comes first.
    pub variables: Vec<(String, String)>,
}

impl Servers {
    /// Reads the settings that `view` covers, and the host's `variables`.
    pub fn find(view: &View, variables: &[(OsString, OsString)], redactor: &Redactor) -> Self {
        let mut search = Search::new(view, variables);
        for find in [cargo::find, python::find, npm::find, git::find] {
            find(&mut search);
        }
        TOOLCHAINS.mirrors.iter().for_each(|name| search.pass_urls(name));
        let mut found = search.found;
        // Otherwise a session could have any variable's value masked on the user's screen.
        let certain = found.settings.credentials.iter().filter(|it| !it.needs_approval);
        certain.flat_map(|it| it.secrets()).for_each(|secret| redactor.add_known(&secret));
        if view.policy.net == NetMode::Off {
            found.settings.credentials.retain(|it| it.base.target.host.is_loopback());
        }
        found
    }
}
