//! Furnishes a home that has no mounts. The store's files are the home itself, and a link stands
//! where a mount would. Unlike a mount it outlasts the session, so the next start takes it away.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::layout::Fixture;
use super::store::{Store, Stores};
use crate::agent::Cache;
use crate::fs::{move_tree, parent_and_name};
use crate::policy::{Entry, Exposure, Source};

/// Lists the links that were made.
const LINKS: &str = "links";
/// Holds what the project had of its own where a link is.
const COVERED: &str = "covered";

impl Stores {
    /// Gives the caches that no link is in the way of. A session that runs `alone` removes the
    /// links that it does not need.
    pub fn furnish_with_links(&self, entries: &[Entry], alone: bool) -> io::Result<Vec<Cache>> {
        let store = &self.shared;
        let mut caches = Vec::from_iter(self.all().flat_map(Store::caches));
        let is_cache = |entry: &Entry| {
            entry.rule.source == Source::Preset && caches.iter().any(|it| it.host == entry.path)
        };
        let entries = Vec::from_iter(entries.iter().filter(|entry| !is_cache(entry)).cloned());
        let mut links = Vec::new();
        for (path, fixture) in self.fixtures(&entries) {
            caches.retain(|cache| !cache.inside.starts_with(&path));
            match fixture {
                Fixture::Shown(Entry { exposure: Exposure::Hidden, .. }) => {}
                Fixture::Shown(Entry { exposure: Exposure::StandIn(content), .. }) => {
                    // Fails only on a folder that the project has of that name, which stays.
                    let _ = store.files.write(&path, &content[..]);
                }
                _ if self.holds_agents_state(&path) => {}
                Fixture::Shown(entry) => links.push((path, entry.path.clone())),
                Fixture::Link(target) => links.push((path, target)),
            }
        }

        let before = store.top.read(LINKS)?.unwrap_or_default();
        let mut listed = Vec::from_iter(links.iter().map(|(path, _)| path.as_os_str().as_bytes()));
        for name in before.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            match listed.contains(&name) {
                true => {}
                false if alone => store.uncover(Path::new(OsStr::from_bytes(name)))?,
                false => listed.push(name),
            }
        }
        if listed.join(&0) != before {
            store.top.write(LINKS, &listed.join(&0)[..])?;
        }
        links.iter().try_for_each(|(path, target)| store.cover(path, target))?;
        Ok(caches)
    }

    /// With a link there, the agent would seem to have deleted its settings.
    fn holds_agents_state(&self, path: &Path) -> bool {
        let own = |agent: &Store| -> Vec<PathBuf> {
            agent.preset.own_paths().map(|own| agent.inside(own)).collect()
        };
        self.agent.as_deref().is_some_and(|agent| own(agent).iter().any(|it| it.starts_with(path)))
    }
}

impl Store {
    fn cover(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (above, name) = parent_and_name(path)?;
        if self.files.metadata(path).is_some_and(|found| !found.is_symlink()) {
            let covered = self.top.ensure_subfolder(Path::new(COVERED).join(above))?;
            move_tree(&self.files.writable_subfolder(above)?, name, &covered)?;
        }
        self.files.ensure_symlink(path, target)
    }

    fn uncover(&self, path: &Path) -> io::Result<()> {
        let ((above, name), covered) = (parent_and_name(path)?, Path::new(COVERED));
        if !self.files.metadata(path).is_some_and(|found| found.is_symlink()) {
            return Ok(());
        }
        self.files.remove(path)?;
        match self.top.metadata(covered.join(path)) {
            Some(_) => move_tree(
                &self.top.writable_subfolder(covered.join(above))?,
                name,
                &self.files.writable_subfolder(above)?,
            ),
            None => Ok(()),
        }
    }
}
