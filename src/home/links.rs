//! Builds a home without mounts. The stored files are the home itself, and a symbolic link stands
//! where a mount would. Unlike a mount, a link outlasts the session, so a later start removes it.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::shown::{self, Shown};
use super::state::HomeStates;
use crate::agent::{Cache, Caches};
use crate::fs::{FileMode, Folder, move_tree, parent_and_name};
use crate::policy::{Entry, Exposure, Source};

/// Lists the paths of the links that were made, separated by NUL.
const LIST: &str = "links";
/// Holds the project's own files that were moved aside to make room for a link.
const DISPLACED: &str = "covered";

/// Makes the links, and returns the caches that are not beneath one. Links that this session does
/// not need are removed only if it `is_alone`, since another session may need them.
pub fn populate(
    states: &HomeStates,
    entries: &[Entry],
    caches: Caches,
    is_alone: bool,
) -> io::Result<Vec<Cache>> {
    let home = Links { files: &states.shared.files, notes: &states.shared.top };
    let mut caches = Vec::from_iter(caches.toolchains.into_iter().chain(caches.agent));
    let is_cache = |entry: &Entry| {
        entry.rule.source == Source::Preset && caches.iter().any(|it| it.host == entry.path)
    };
    let entries = Vec::from_iter(entries.iter().filter(|entry| !is_cache(entry)).cloned());
    let mut links = Vec::new();
    for (path, shown) in shown::outermost(&entries, &states.context().policy) {
        caches.retain(|cache| !cache.inside.starts_with(&path));
        match shown {
            Shown::Entry(Entry { exposure: Exposure::Hidden, .. }) => {}
            Shown::Entry(Entry { exposure: Exposure::StandIn(content), .. }) => {
                // This fails only if the project has a folder of that name, which then stays.
                let _ = home.files.write_with(&path, &content[..], FileMode::Private, None);
            }
            // With a link there, the agent would seem to have deleted its settings.
            _ if holds_agent_state(states, &path) => {}
            Shown::Entry(entry) => links.push((path, entry.path.clone())),
            Shown::Link(target) => links.push((path, target)),
        }
    }
    states.make_log_folders();
    home.update(&links, is_alone)?;
    Ok(caches)
}

fn holds_agent_state(states: &HomeStates, path: &Path) -> bool {
    let Some(agent) = &states.agent else { return false };
    let is_original = agent.preset.users.originals.contains(&agent.context.places.home.join(path));
    is_original || agent.preset.own_paths().any(|own| agent.host().inside(own).starts_with(path))
}

/// The links that vetto has made in a home.
struct Links<'a> {
    files: &'a Folder,
    /// Where [`LIST`] and [`DISPLACED`] are.
    notes: &'a Folder,
}

impl Links<'_> {
    /// Makes each path in `wanted` a link to its target.
    fn update(&self, wanted: &[(PathBuf, PathBuf)], remove_others: bool) -> io::Result<()> {
        let before = self.notes.read(LIST)?.unwrap_or_default();
        let mut listed = Vec::from_iter(wanted.iter().map(|(path, _)| path.as_os_str().as_bytes()));
        for path in before.split(|&byte| byte == 0) {
            if path.is_empty() || listed.contains(&path) {
                continue;
            }
            if remove_others {
                self.remove(Path::new(OsStr::from_bytes(path)))?;
            } else {
                listed.push(path);
            }
        }
        let after = listed.join(&0);
        if after != before {
            self.notes.write(LIST, &after)?;
        }
        wanted.iter().try_for_each(|(path, target)| self.add(path, target))
    }

    /// Moves aside what the project has at `path`, and makes the link.
    fn add(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = parent_and_name(path)?;
        if self.files.metadata(path).is_some_and(|found| !found.is_symlink()) {
            let aside = self.notes.ensure_subfolder(Path::new(DISPLACED).join(parent))?;
            move_tree(&self.files.writable_subfolder(parent)?, name, &aside)?;
        }
        self.files.ensure_symlink(path, target)
    }

    /// Removes the link at `path`, and restores what it displaced.
    fn remove(&self, path: &Path) -> io::Result<()> {
        let (parent, name) = parent_and_name(path)?;
        if !self.files.metadata(path).is_some_and(|found| found.is_symlink()) {
            return Ok(());
        }
        self.files.remove(path)?;
        if self.notes.metadata(Path::new(DISPLACED).join(path)).is_some() {
            let aside = self.notes.writable_subfolder(Path::new(DISPLACED).join(parent))?;
            move_tree(&aside, name, &self.files.writable_subfolder(parent)?)?;
        }
        Ok(())
    }
}
