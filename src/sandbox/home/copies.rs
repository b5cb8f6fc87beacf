//! The project's copies of the user's settings. The host's edits come in and win; the agent's stay
//! inside, and are offered for review.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Change;
use super::folder::name_for;
use super::json::Json;
use super::merge::merge;
use super::store::Store;
use crate::policy::agent::{self, State};
use crate::policy::git::changed_at;
use crate::policy::hosts::stand_in;

/// Holds, for each file, the digest of the last change that was offered, so that none is offered twice.
const OFFERED: &str = "offered";
const SETTINGS: &str = "changed its own settings";
const MAX_FILES: usize = 20_000;
/// Claude Code remembers an approved key by this many of its last characters.
const KEY_TAIL: usize = 20;

impl Store {
    /// Brings in what the host changed in the file `path` since the last time.
    pub fn import(
        &self,
        path: &Path,
        source: Option<&Path>,
        filter: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>,
    ) -> io::Result<()> {
        let known = self.base.metadata(path).filter(|known| known.is_file());
        let found = source.and_then(|source| Some((source, fs::metadata(source).ok()?)));
        let Some((source, found)) = found.filter(|(_, found)| found.is_file()) else {
            return known.map_or(Ok(()), |_| self.files.remove(path).and(self.base.remove(path)));
        };
        // The base carries the source's time of change, which no edit or replacement keeps.
        let changed = changed_at(&found);
        if known.is_some_and(|known| known.modified().is_ok_and(|time| time == changed)) {
            return Ok(());
        }
        let Some(new) = self.host.read(source)?.and_then(filter) else { return Ok(()) };
        let merged = match self.files.read(path) {
            Ok(Some(inside)) => merge(path, self.base.read(path)?.as_deref(), &inside, &new),
            _ => new.clone(),
        };
        self.files.write(path, &merged[..], found.mode(), None)?;
        self.base.write(path, &new[..], 0, Some(changed))
    }

    /// Brings in a file or a folder of settings.
    pub fn import_settings(&self, top: &Path) -> io::Result<()> {
        let mut sources =
            BTreeMap::from_iter(self.base.files(top)?.into_iter().map(|path| (path, None)));
        let mut pending =
            Vec::from_iter(self.source(top).map(|real| (top.to_owned(), real, Vec::new())));
        while let Some((path, real, mut above)) = pending.pop() {
            if !real.is_dir() {
                sources.insert(path, Some(real));
            } else if !above.contains(&real) && !self.generated(&path) {
                above.push(real.clone());
                for entry in
                    fs::read_dir(&real)?.flatten().filter(|entry| entry.file_name() != ".git")
                {
                    let real = agent::source(&entry.path(), &self.host.policy, &self.host.places);
                    pending.extend(
                        real.map(|real| (path.join(entry.file_name()), real, above.clone())),
                    );
                }
            }
            if sources.len() + pending.len() > MAX_FILES {
                return Err(io::Error::other(format!("more than {MAX_FILES} files")));
            }
        }
        let imported =
            sources.iter().map(|(path, source)| self.import(path, source.as_deref(), Some));
        // One file that cannot be read does not keep out the others.
        Vec::from_iter(imported).into_iter().collect()
    }

    fn generated(&self, path: &Path) -> bool {
        self.preset.generated.iter().any(|top| path.starts_with(self.inside(top)))
    }

    /// Brings in a state file, without what it says of other projects.
    pub fn import_state(&self, state: &State) -> io::Result<()> {
        let path = self.inside(&state.path);
        let project = &self.host.places.project;
        self.import(&path, self.source(&path).as_deref(), |text| {
            let near = |folder: &str| {
                Path::new(folder).starts_with(project) || project.starts_with(folder)
            };
            let json = Json::parse(&text)?.filter(|key, value| match key {
                _ if lists(&state.withhold, key) => None,
                _ if lists(&state.by_project, key) => {
                    Some(value.filter(|folder, entry| near(folder).then(|| entry.clone())))
                }
                _ => Some(value.clone()),
            });
            // What the user answered about a key holds for its stand-in.
            let mut text = String::from_utf8(json.text(&text)).ok()?;
            for name in self.host.policy.keys.iter().map(|key| &key.variable) {
                let tail = |key: &str| {
                    Some(format!("\"{}\"", key.get(key.len().saturating_sub(KEY_TAIL)..)?))
                };
                let key = std::env::var(name).ok().filter(|key| key.len() >= KEY_TAIL);
                if let Some((real, shown)) =
                    key.and_then(|key| tail(&key).zip(tail(&stand_in(name))))
                {
                    text = text.replace(&real, &shown);
                }
            }
            Some(text.into_bytes())
        })
    }

    /// What the agent changed in the settings at `top`.
    pub fn changed_settings(&self, top: &Path) -> io::Result<Vec<Change>> {
        let mut paths = [self.files.files(top)?, self.base.files(top)?].concat();
        paths.retain(|path| !self.generated(path) && !path.iter().any(|name| name == ".git"));
        paths.sort();
        paths.dedup();
        let mut changes = Vec::new();
        for path in paths {
            let (base, inside) = (self.base.read(&path)?, self.files.read(&path)?);
            if base != inside && !self.means_the_same(&path, &base, &inside) {
                changes.extend(self.change(&path, base.as_deref(), inside.as_deref(), SETTINGS)?);
            }
        }
        Ok(changes)
    }

    /// Whether two versions of a file differ only in layout and in the agent's bookkeeping.
    fn means_the_same(&self, path: &Path, a: &Option<Vec<u8>>, b: &Option<Vec<u8>>) -> bool {
        let meaning = |text: &Option<Vec<u8>>| match path.extension()?.to_str()? {
            "json" => Json::parse(text.as_deref().unwrap_or(b"{}"))?.value(),
            "toml" => {
                let mut table: toml::Table =
                    toml::from_slice(text.as_deref().unwrap_or_default()).ok()?;
                table.retain(|key, _| !lists(&self.preset.bookkeeping, key));
                serde_json::to_value(table).ok()
            }
            _ => None,
        };
        meaning(a).is_some_and(|a| Some(a) == meaning(b))
    }

    /// What the agent changed under the keys of a state file that are worth a review. With a new
    /// login, those that describe it are.
    pub fn changed_state(&self, state: &State, logged_in: bool) -> io::Result<Option<Change>> {
        let path = self.inside(&state.path);
        let reviewed = |json: Json| {
            let filled = |json: Json| {
                let empty = |value: Value| {
                    value.as_object().is_some_and(|map| map.is_empty())
                        || value.as_array().is_some_and(Vec::is_empty)
                };
                (!json.value().is_none_or(empty)).then_some(json)
            };
            let keep = |key: &str, value: &Json| {
                let listed =
                    lists(&state.review, key) || logged_in && lists(&state.with_login, key);
                listed.then(|| value.clone()).and_then(filled)
            };
            json.filter(|key, value| match lists(&state.by_project, key) {
                true => filled(value.filter(|_, entry| filled(entry.filter(keep)))),
                false => keep(key, value),
            })
        };
        let [base, inside] = [&self.base, &self.files].map(|side| side.json(&path).map(reviewed));
        let text = |json: &Option<Json>| json.as_ref().map(|json| json.text(b""));
        let meaning =
            |json: &Option<Json>| json.clone().unwrap_or(Json::Object(Vec::new())).value();
        if inside.is_none() || meaning(&base) == meaning(&inside) {
            return Ok(None);
        }
        self.change(&path, text(&base).as_deref(), text(&inside).as_deref(), SETTINGS)
    }

    /// The host's file as it would be with the agent's change, unless that was offered before.
    pub fn change(
        &self,
        path: &Path,
        base: Option<&[u8]>,
        inside: Option<&[u8]>,
        what: &str,
    ) -> io::Result<Option<Change>> {
        let host = self.read_on_host(path)?;
        let content = match (inside, &host) {
            (Some(inside), Some(host)) => Some(merge(path, base, inside, host)),
            _ if host.as_deref() == base => inside.map(Vec::from),
            _ => host.clone(),
        };
        let marker = Path::new(OFFERED).join(name_for(path.as_os_str().as_encoded_bytes()));
        let digest = Sha256::digest(inside.unwrap_or_default());
        if content == host || self.top.read(&marker)?.as_deref() == Some(&digest[..]) {
            return Ok(None);
        }
        self.top.write(&marker, &digest[..], 0, None)?;
        let path = self.source(path).unwrap_or_else(|| self.on_host(path));
        Ok(Some(Change { path, content, reason: format!("{} {what}", self.preset.name) }))
    }
}

fn lists(keys: &[String], key: &str) -> bool {
    keys.iter().any(|listed| listed == key)
}
