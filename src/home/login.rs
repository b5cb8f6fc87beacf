//! Keeps an agent's login the same on both sides. A refresh ends the token before it, so the new
//! one has to reach the host and every other session soon.
//!
//! Most tokens cannot be checked, so a refresh is known by what comes before it: a connection to
//! the token's server while the session still has the host's tokens. Any other new login waits for
//! a review.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use super::json::Json;
use super::json::read_json;
use super::name_for;
use super::store::Store;
use super::{Change, tokens};
use crate::agent::{Keys, Login};
use crate::event::{Body, Bus, Draft, Sink};
use crate::fs::changed_at;
use crate::fs::replace_private;
use crate::fs::{Folder, remove_older_than};
use crate::policy::hosts::Target;
use crate::redact::is_secret_name;

const INTERVAL: Duration = Duration::from_secs(1);
/// Shorter values, such as a token's type, are no secrets.
const SHORTEST_SECRET: usize = 16;
/// Holds an empty file for each set of tokens, made when a session last connected to its server.
const SENT: &str = "sent";
/// How long after that connection the new tokens may be saved.
const REFRESH_TIME: Duration = Duration::from_secs(120);
/// Holds the host's logins as they were before a session's replaced them.
const REPLACED: &str = "replaced";
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Exchanges the logins at intervals, until the sender is dropped.
pub fn keep_fresh(store: Arc<Store>) -> io::Result<Sender<()>> {
    let (sender, stop) = mpsc::channel();
    thread::Builder::new().name("login".into()).spawn(move || {
        while stop.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            for login in store.preset.login.iter().filter(|login| store.has_settled(login)) {
                // The exchange at the end of the session reports what still fails then.
                let _ = store.host.lock().and_then(|_lock| store.exchange_login(login));
            }
        }
    })?;
    Ok(sender)
}

/// Passes events on, and notes the connections among them that a refresh would make.
pub struct Overhearing(pub Arc<Store>, pub Bus);

impl Sink for Overhearing {
    fn emit(&self, draft: Draft) {
        let Self(store, bus) = self;
        if let Body::NetRequest(request) = &draft.body
            && let Ok(host) = request.host.as_str().parse()
        {
            let server = Target { host, port: request.port };
            for login in &store.preset.login {
                // Without its mark, a refresh waits for a review.
                let _ = store.mark_sent(login, &server);
            }
        }
        bus.emit(draft);
    }
}

impl Store {
    /// A new login names its account only a moment after it has saved its tokens.
    fn has_settled(&self, login: &Login) -> bool {
        let saved = self.files.metadata(self.inside(&login.path)).map(|found| changed_at(&found));
        saved.and_then(|time| time.elapsed().ok()).is_none_or(|age| age >= 2 * INTERVAL)
    }

    fn mark_sent(&self, login: &Login, server: &Target) -> io::Result<()> {
        let path = self.inside(&login.path);
        let Some((base, inside)) = read_json(&self.base, &path).zip(read_json(&self.files, &path))
        else {
            return Ok(());
        };
        for set in tokens::refreshed_by(server, login, &base, &inside) {
            let marks = self.top.ensure_subfolder(SENT)?;
            remove_older_than(&marks, KEPT_FOR)?;
            marks.write(name_for(tokens::values(&login.refreshed, set)), b"")?;
        }
        Ok(())
    }

    /// Whether the login was saved soon after a connection to the server of the tokens in `set`.
    fn was_sent(&self, login: &Login, set: &Json) -> bool {
        let mark = Path::new(SENT).join(name_for(tokens::values(&login.refreshed, set)));
        let times = self.top.metadata(mark).zip(self.files.metadata(self.inside(&login.path)));
        times.is_some_and(|(sent, saved)| changed_at(&saved) <= changed_at(&sent) + REFRESH_TIME)
    }

    /// Whether a session of this project, running or not, has logged in to another account.
    fn has_other_account(&self, login: &Login) -> io::Result<bool> {
        let path = self.inside(&login.path);
        let (base, inside) = (read_json(&self.base, &path), read_json(&self.files, &path));
        let host = self.read_on_host(&path)?.and_then(|text| Json::parse(&text));
        let differs = |old: &Option<Json>| {
            let sides = old.as_ref().zip(inside.as_ref());
            sides.is_some_and(|(old, new)| tokens::names_other_account(login, old, new))
        };
        if differs(&base) && differs(&host) {
            return Ok(true);
        }
        let Some((path, pointer)) = &login.account_in else { return Ok(false) };
        let path = self.inside(path);
        let account = |folder: &Folder| {
            read_json(&folder, &path)?.value()?.pointer(pointer)?.as_str().map(str::to_owned)
        };
        let Some(hosts) = account(&self.base) else { return Ok(false) };
        let slots = self.host.top.ensure_subfolder("slots")?;
        let homes = slots.list()?.into_iter();
        let homes =
            homes.flat_map(|(name, _)| slots.writable_subfolder(Path::new(&name).join("home")));
        let mut accounts = homes.filter_map(|home| account(&home)).chain(account(&self.files));
        Ok(accounts.any(|name| name != hosts))
    }

    pub fn exchange_login(&self, login: &Login) -> io::Result<()> {
        let path = self.inside(&login.path);
        let changed = self.base.read(&path)? != self.files.read(&path)?;
        if !changed || !self.has_other_account(login)? {
            let source = self.source(&path);
            if let Some(source) = source.as_ref().filter(|_| changed) {
                self.return_tokens(login, &path, source)?;
            }
            self.import(&path, source.as_deref(), Some)?;
        }
        self.learn_secrets(&path, &login.refreshed);
        Ok(())
    }

    fn return_tokens(&self, login: &Login, path: &Path, source: &Path) -> io::Result<()> {
        let text = self.host.read(source)?.unwrap_or_default();
        let (Some(base), Some(inside), Some(host)) =
            (read_json(&self.base, path), read_json(&self.files, path), Json::parse(&text))
        else {
            return Ok(());
        };
        let new =
            tokens::refreshed(login, [&base, &inside, &host], &|set| self.was_sent(login, set));
        if new.value() != host.value() {
            self.keep_replaced(&text)?;
            replace_private(source, &new.text(&text))?;
        }
        Ok(())
    }

    fn keep_replaced(&self, text: &[u8]) -> io::Result<()> {
        let folder = self.top.ensure_subfolder(REPLACED)?;
        remove_older_than(&folder, KEPT_FOR)?;
        folder.write(jiff::Timestamp::now().to_string(), text)
    }

    /// The login inside, if it has a credential that the host lacks and is not for another account.
    pub fn changed_login(&self, login: &Login) -> io::Result<Option<Change>> {
        let path = self.inside(&login.path);
        let (base, inside) = (self.base.read(&path)?, self.files.read(&path)?);
        let secrets = |text: &Option<Vec<u8>>| {
            Some(secrets(&Json::parse(text.as_deref().unwrap_or(b"{}"))?, &login.refreshed))
        };
        let is_known = secrets(&inside).zip(secrets(&base));
        let is_known = is_known.is_some_and(|(new, old)| new.iter().all(|it| old.contains(it)));
        if base == inside || is_known || self.has_other_account(login)? {
            return Ok(None);
        }
        let what = match base {
            None => "logged in; apply this to be logged in on the host and in other projects",
            Some(_) => "saved a login that is no refresh; apply it only if you logged in yourself",
        };
        let change = self.change(&path, base.as_deref(), inside.as_deref(), what)?;
        if let Some(base) = base.filter(|_| change.is_some()) {
            self.keep_replaced(&base)?;
        }
        Ok(change)
    }

    /// Tells the redactor the credentials in a JSON file that the agent can read.
    pub fn learn_secrets(&self, path: &Path, keys: &Keys) {
        for secret in read_json(&self.files, path).iter().flat_map(|json| secrets(json, keys)) {
            self.host.redactor.add_known(&secret);
        }
    }
}

/// The values under `keys`, but for the time of the last refresh, and under secrets' names.
fn secrets(json: &Json, keys: &Keys) -> Vec<String> {
    let mut found = Vec::new();
    json.leaves(&mut |key, value| {
        let is_listed = keys.contains(key) && !key.starts_with("last");
        if is_listed || is_secret_name(key) {
            found.extend(value.string().filter(|secret| secret.len() >= SHORTEST_SECRET));
        }
    });
    found
}
