//! Keeps an agent's login the same inside and on the host. A refresh invalidates the old token, so
//! the new one has to reach the host and every other session soon.
//!
//! Most tokens cannot be verified, so a refresh is recognised by what comes before it: a connection
//! to the token's server while the session still has the host's tokens. Any other new login waits
//! for a review.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::context::{HomeContext, hashed_name};
use super::copies::Copies;
use super::host::read_source;
use super::json::Json;
use super::outcome::Change;
use super::proposals::Proposals;
use super::{session_home, tokens};
use crate::agent::Login;
use crate::fs::{Folder, changed_at, remove_older_than, replace_private};
use crate::policy::hosts::Target;

/// Holds an empty file for each set of tokens, made when a session last connected to its server.
const CONNECTIONS: &str = "sent";
/// How long after that connection the new tokens may be saved.
const REFRESH_TIME: Duration = Duration::from_secs(120);
/// Holds the host's logins as they were before a session's replaced them.
const BACKUPS: &str = "replaced";
/// How long the files in both folders are kept.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// A file's inode and ctime. It changes whenever the file is replaced.
pub type Version = (u64, SystemTime);

/// One login file. On the host it changes only that file, and only the values of its tokens.
pub struct LoginSync<'a> {
    login: &'a Login,
    /// The file, relative to the home.
    path: PathBuf,
    copies: Copies<'a>,
    /// Where [`CONNECTIONS`] and [`BACKUPS`] are.
    notes: &'a Folder,
    context: &'a HomeContext,
}

impl<'a> LoginSync<'a> {
    pub fn new(
        login: &'a Login,
        copies: Copies<'a>,
        notes: &'a Folder,
        context: &'a HomeContext,
    ) -> Self {
        Self { login, path: copies.host.inside(&login.path), copies, notes, context }
    }

    /// Writes tokens that were refreshed inside to the host, then imports the host's.
    pub fn sync(&self) -> io::Result<()> {
        let Copies { host, files, base } = self.copies;
        let is_changed = base.read(&self.path)? != files.read(&self.path)?;
        if !is_changed || !self.has_other_account()? {
            let source = host.source(&self.path);
            if is_changed && let Some(source) = &source {
                self.export_tokens(source)?;
            }
            self.copies.import(&self.path, source.as_deref(), Some)?;
        }
        if let Some(inside) = self.inside() {
            for secret in tokens::secrets(&inside, Some(self.login)) {
                self.context.redactor.add_known(&secret);
            }
        }
        Ok(())
    }

    /// The login inside, if it has a credential that the host lacks and is not for another account.
    pub fn propose(&self, proposals: &Proposals) -> io::Result<Option<Change>> {
        let (base, inside) =
            (self.copies.base.read(&self.path)?, self.copies.files.read(&self.path)?);
        let secrets = |text: &Option<Vec<u8>>| {
            Some(tokens::secrets(&Json::parse(text.as_deref().unwrap_or(b"{}"))?, Some(self.login)))
        };
        let has_only_known_secrets = match (secrets(&base), secrets(&inside)) {
            (Some(old), Some(new)) => new.iter().all(|secret| old.contains(secret)),
            _ => false,
        };
        if base == inside || has_only_known_secrets || self.has_other_account()? {
            return Ok(None);
        }
        let what = match base {
            None => "logged in; apply this to be logged in on the host and in other projects",
            Some(_) => "saved a new login; apply it only if you logged in yourself",
        };
        let change = proposals.change(&self.path, base.as_deref(), inside.as_deref(), what)?;
        if let (Some(base), Some(_)) = (&base, &change) {
            self.back_up(base)?;
        }
        Ok(change)
    }

    /// When the copy inside was last saved.
    pub fn saved_at(&self) -> Option<SystemTime> {
        self.copies.files.metadata(&self.path).map(|found| changed_at(&found))
    }

    /// The version of the login as it last came from the host, on which [`Self::servers`] depends.
    pub fn base_version(&self) -> Option<Version> {
        self.copies.base.metadata(&self.path).map(|found| (found.ino(), changed_at(&found)))
    }

    /// The servers that may refresh any of the tokens.
    pub fn servers(&self) -> Vec<Target> {
        self.base().map(|base| tokens::servers(self.login, &base)).unwrap_or_default()
    }

    /// Records that the session connects to `server`, for each set of tokens that it could refresh.
    pub fn record_connection(&self, server: &Target) -> io::Result<()> {
        let (Some(base), Some(inside)) = (self.base(), self.inside()) else { return Ok(()) };
        for set in tokens::refreshable_at(server, self.login, &base, &inside) {
            let connections = self.notes.ensure_subfolder(CONNECTIONS)?;
            remove_older_than(&connections, KEPT_FOR)?;
            connections.write(self.marker_name(set), b"")?;
        }
        Ok(())
    }

    /// Whether the login was saved soon after a connection to the server of the tokens in `set`.
    fn follows_connection(&self, set: &Json) -> bool {
        let marker = self.notes.metadata(Path::new(CONNECTIONS).join(self.marker_name(set)));
        let times = marker.map(|marker| changed_at(&marker)).zip(self.saved_at());
        times.is_some_and(|(connected, saved)| saved <= connected + REFRESH_TIME)
    }

    fn marker_name(&self, set: &Json) -> String {
        hashed_name(tokens::values(&self.login.refreshed, set))
    }

    /// Whether a session of this project, running or not, has logged in to another account.
    fn has_other_account(&self) -> io::Result<bool> {
        let inside = self.inside();
        let on_host = self.copies.host.read(&self.path)?.and_then(|text| Json::parse(&text));
        let differs_from = |old: Option<Json>| match (&old, &inside) {
            (Some(old), Some(new)) => tokens::names_other_account(self.login, old, new),
            _ => false,
        };
        if differs_from(self.base()) && differs_from(on_host) {
            return Ok(true);
        }
        let Some((state_file, pointer)) = &self.login.account_in else { return Ok(false) };
        let state_file = self.copies.host.inside(state_file);
        let account = |home: &Folder| {
            Json::read(home, &state_file)?.value()?.pointer(pointer)?.as_str().map(str::to_owned)
        };
        let Some(host_account) = account(self.copies.base) else { return Ok(false) };
        let homes = session_home::all_homes(&self.context.top)?;
        let mut accounts = homes.iter().chain([self.copies.files]).filter_map(account);
        Ok(accounts.any(|name| name != host_account))
    }

    fn export_tokens(&self, source: &Path) -> io::Result<()> {
        let text = read_source(source)?.unwrap_or_default();
        let (Some(base), Some(inside), Some(host)) =
            (self.base(), self.inside(), Json::parse(&text))
        else {
            return Ok(());
        };
        let was_sent = |set: &Json| self.follows_connection(set);
        let new = tokens::with_refreshed(self.login, [&base, &inside, &host], &was_sent);
        if new.value() != host.value() {
            self.back_up(&text)?;
            replace_private(source, &new.text(&text))?;
        }
        Ok(())
    }

    fn back_up(&self, text: &[u8]) -> io::Result<()> {
        let backups = self.notes.ensure_subfolder(BACKUPS)?;
        remove_older_than(&backups, KEPT_FOR)?;
        backups.write(jiff::Timestamp::now().to_string(), text)
    }

    fn base(&self) -> Option<Json> {
        Json::read(self.copies.base, &self.path)
    }

    fn inside(&self) -> Option<Json> {
        Json::read(self.copies.files, &self.path)
    }
}
