//! The project's copies of the user's settings. The host's edits are merged in and win a conflict.
//! The agent's edits stay inside: nothing here writes to the host.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::host::{HostFiles, read_source};
use super::json::Json;
use super::merge::merge;
use crate::agent::{self, State};
use crate::fs::{FileMode, Folder, changed_at, regular_files};
use crate::redact::Redactor;
use crate::secrets::without_credentials;

const MAX_FILES: usize = 20_000;

/// The three sides of each copied file.
#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub host: HostFiles<'a>,
    /// The copies that the agent reads and edits.
    pub files: &'a Folder,
    /// Each file as it last came from the host: the base of a three-way merge.
    pub base: &'a Folder,
}

impl Copies<'_> {
    /// Merges in what the host changed in `source` since the last import of `path`. `filter`
    /// transforms the host's content, or returns `None` to skip it.
    pub fn import(
        &self,
        path: &Path,
        source: Option<&Path>,
        filter: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>,
    ) -> io::Result<()> {
        let base = self.base.metadata(path).filter(|base| base.is_file());
        let (source, found) = match source.map(|source| (source, fs::metadata(source))) {
            Some((source, Ok(found))) if found.is_file() => (source, found),
            // The host no longer has the file.
            _ if base.is_some() => return self.files.remove(path).and(self.base.remove(path)),
            _ => return Ok(()),
        };
        // The base's mtime is set to the source's ctime, which every edit or replacement changes.
        let changed = changed_at(&found);
        if base.is_some_and(|base| base.modified().is_ok_and(|time| time == changed)) {
            return Ok(());
        }
        let Some(new) = read_source(source)?.and_then(filter) else { return Ok(()) };
        let merged = match self.files.read(path) {
            Ok(Some(inside)) => merge(path, self.base.read(path)?.as_deref(), &inside, &new),
            _ => new.clone(),
        };
        self.files.write_with(path, &merged[..], FileMode::private_like(found.mode()), None)?;
        self.base.write_with(path, &new[..], FileMode::Private, Some(changed))
    }

    /// Imports one of the preset's `config` files: with its preamble, and without its credentials.
    pub fn import_config(&self, spelled: &str, redactor: &Redactor) -> io::Result<()> {
        let path = self.host.inside(spelled);
        self.import(&path, self.host.source(&path).as_deref(), |text| {
            let preamble = self.host.preset.preambles.get(spelled).cloned().unwrap_or_default();
            let made = without_credentials(&text);
            made.teach(redactor);
            Some((preamble + &made.content).into_bytes())
        })
    }

    pub fn create_if_missing(&self, spelled: &str, text: &str) -> io::Result<()> {
        let path = self.host.inside(spelled);
        if self.files.metadata(&path).is_some() {
            return Ok(());
        }
        self.files.write(path, text.as_bytes())
    }

    /// Imports one of the preset's `settings`, which is a file or a folder.
    pub fn import_settings(&self, spelled: &str) -> io::Result<()> {
        let path = self.host.inside(spelled);
        if self.host.preset.may_hold_keys(spelled) {
            return self.import_with_stand_ins(&path);
        }
        let sources = self.sources_beneath(&path)?;
        // One file that cannot be read does not keep out the others.
        let results = sources.iter().map(|(path, real)| self.import(path, real.as_deref(), Some));
        results.fold(Ok(()), Result::and)
    }

    /// Removes the copies in the agent's folder of the user's files that no longer come in.
    pub fn remove_unlisted(&self, folder: &str) -> io::Result<()> {
        let (preset, top) = (self.host.preset, self.host.inside(folder));
        let listed = preset.listed_paths().chain(&preset.users.copies);
        let mut listed = BTreeSet::from_iter(listed.map(|path| self.host.inside(path)));
        listed.remove(&top);
        let is_listed = |path: &Path| path.ancestors().any(|it| listed.contains(it));
        let Ok(folder) = self.base.writable_subfolder(&top) else { return Ok(()) };
        for (name, _) in folder.list()? {
            let entry = top.join(name);
            // Such an entry may be large, or hold what belongs to another working folder.
            if listed.iter().any(|it| it.starts_with(&entry) && !preset.users.has_copy(it)) {
                continue;
            }
            for path in regular_files(self.base, &entry)?.iter().filter(|it| !is_listed(it)) {
                self.import(path, None, Some)?;
            }
        }
        Ok(())
    }

    /// Imports a file of settings with stand-ins for its API keys.
    fn import_with_stand_ins(&self, path: &Path) -> io::Result<()> {
        let shown =
            |text: Vec<u8>| self.host.preset.api_keys.replacements.with_stand_ins(path, &text);
        // Which values are keys can change while the file stays the same. A new mtime on the base
        // makes it be imported again.
        if let (Some(base), Some(new)) =
            (self.base.read(path)?, self.host.read(path)?.and_then(shown))
            && base != new
        {
            self.base.write(path, &base)?;
        }
        self.import(path, self.host.source(path).as_deref(), shown)
    }

    /// Each file at or beneath `top` with its real path on the host, or with `None` if it was
    /// imported before and the host no longer has it.
    fn sources_beneath(&self, top: &Path) -> io::Result<BTreeMap<PathBuf, Option<PathBuf>>> {
        let HostFiles { policy, places, .. } = self.host;
        let imported = regular_files(self.base, top)?;
        let mut sources = BTreeMap::from_iter(imported.into_iter().map(|path| (path, None)));
        // Each entry has the real folders above it, so that a cycle of links ends.
        let start = self.host.source(top).map(|real| (top.to_owned(), real, Vec::new()));
        let mut pending = Vec::from_iter(start);
        while let Some((path, real, mut above)) = pending.pop() {
            if !real.is_dir() {
                sources.insert(path, Some(real));
            } else if !above.contains(&real) && !self.host.is_generated(&path) {
                above.push(real.clone());
                let via_link = real != self.host.location(&path);
                let entries = fs::read_dir(&real)?.flatten();
                for entry in entries.filter(|entry| entry.file_name() != ".git") {
                    let child = entry.path();
                    let source = if entry.file_type()?.is_symlink() {
                        agent::source(&child, policy, places)
                    } else {
                        agent::may_copy(&child, via_link, policy, places).then_some(child)
                    };
                    if let Some(source) = source {
                        pending.push((path.join(entry.file_name()), source, above.clone()));
                    }
                }
            }
            if sources.len() + pending.len() > MAX_FILES {
                return Err(io::Error::other(format!("more than {MAX_FILES} files")));
            }
        }
        Ok(sources)
    }

    /// Imports a state file, without what it says of other projects.
    pub fn import_state(&self, state: &State) -> io::Result<()> {
        let (path, checkouts) = (self.host.inside(&state.path), self.host.places.sharing());
        let is_related = |folder: &str| {
            let mut projects = checkouts.iter().map(|it| &it.project);
            projects.any(|project| {
                Path::new(folder).starts_with(project) || project.starts_with(folder)
            })
        };
        self.import(&path, self.host.source(&path).as_deref(), |text| {
            let json = Json::parse(&text)?.filter_map(|key, value| {
                if state.withhold.contains(key) {
                    None
                } else if state.by_project.contains(key) {
                    Some(value.filter_map(|folder, it| is_related(folder).then(|| it.clone())))
                } else {
                    Some(value.clone())
                }
            });
            let mut text = String::from_utf8(json.text(&text)).ok()?;
            if let Some(length) = state.api_key_suffix {
                text = self.with_stand_in_suffixes(text, length);
            }
            Some(text.into_bytes())
        })
    }

    /// Makes what the user answered about an API key hold for the key's stand-in.
    fn with_stand_in_suffixes(&self, mut json: String, length: usize) -> String {
        let quoted_suffix =
            |key: &str| Some(format!("\"{}\"", key.get(key.len().saturating_sub(length)..)?));
        for key in self.host.preset.api_keys.keys.iter().filter(|key| key.value.len() >= length) {
            if let Some((real, shown)) = quoted_suffix(&key.value).zip(quoted_suffix(&key.stand_in))
            {
                json = json.replace(&real, &shown);
            }
        }
        json
    }
}
