//! The project's copies of the user's settings. The host's edits come in and win; the agent's stay
//! inside.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::json::Json;
use super::merge::merge;
use super::store::{Host, Store};
use crate::agent::{self, State};
use crate::fs::changed_at;
use crate::fs::{FileMode, regular_files};
use crate::policy::hosts::stand_in;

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
        self.files.write_with(path, &merged[..], FileMode::private_like(found.mode()), None)?;
        self.base.write_with(path, &new[..], FileMode::Private, Some(changed))
    }

    /// Brings in a file or a folder of settings.
    pub fn import_settings(&self, top: &Path) -> io::Result<()> {
        let mut sources = BTreeMap::from_iter(
            regular_files(&self.base, top)?.into_iter().map(|path| (path, None)),
        );
        let Host { policy, places, .. } = &*self.host;
        let mut pending =
            Vec::from_iter(self.source(top).map(|real| (top.to_owned(), real, Vec::new())));
        while let Some((path, real, mut above)) = pending.pop() {
            if !real.is_dir() {
                sources.insert(path, Some(real));
            } else if !above.contains(&real) && !self.generated(&path) {
                above.push(real.clone());
                let linked = real != self.on_host(&path);
                let entries = fs::read_dir(&real)?.flatten();
                for entry in entries.filter(|entry| entry.file_name() != ".git") {
                    let real = match entry.file_type()?.is_symlink() {
                        true => agent::source(&entry.path(), policy, places),
                        false => Some(entry.path())
                            .filter(|real| agent::may_copy(real, linked, policy, places)),
                    };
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

    pub fn generated(&self, path: &Path) -> bool {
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
                _ if state.withhold.contains(key) => None,
                _ if state.by_project.contains(key) => {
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
}
