//! Keeps secret stores and `$VETTO_HOME` out of sight, however wide a grant is.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::{Masked, View, Zone, built_in};
use crate::fs::{key, real_path};
use crate::git::{Index, Repository};
use crate::policy::pattern::literal;
use crate::policy::{Entry, Exposure, Rule, Source};

/// How many entries of a store are looked at for links that lead out of it.
const MAX_CHILDREN: usize = 200;

/// A denied path.
#[derive(Clone, Debug)]
pub struct Store {
    path: PathBuf,
    rule: Rule,
    /// Its files that have other names too, by device and inode.
    pub linked: Vec<(u64, u64)>,
}

impl Store {
    pub fn rule(&self) -> &Rule {
        &self.rule
    }
}

/// What is empty, or what the system's own permissions keep from this user, needs no mount.
fn has_something_to_read(path: &Path) -> bool {
    let may = |access| rustix::fs::access(path, access).is_ok();
    match may(Access::READ_OK) {
        true => !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()),
        false => may(Access::EXEC_OK) && path.is_dir(),
    }
}

impl View {
    /// Denies `path`, and what it or the links in it lead to: dotfiles are often kept elsewhere.
    pub(super) fn add_store(&mut self, path: &Path, rule: Rule) {
        let (mut paths, mut linked) = (vec![path.to_owned()], Vec::new());
        let in_home = path.starts_with(&self.places.home);
        if (in_home || rule.source > Source::Default) && path.symlink_metadata().is_ok() {
            let children = fs::read_dir(path).into_iter().flatten().flatten().take(MAX_CHILDREN);
            let children = children.filter(|_| rule.source == Source::Default);
            for member in children.map(|child| child.path()).chain([path.to_owned()]) {
                let Ok(found) = member.metadata() else { continue };
                linked.extend(super::secrets::identity_if_linked(&found));
                if member == path || (found.is_file() && member.is_symlink()) {
                    paths.push(real_path(&member));
                }
            }
            // A history file is often a link to /dev/null.
            paths.retain(|path| !path.starts_with("/dev"));
            paths.dedup();
        }
        for path in paths {
            self.stores.push(Store {
                path,
                rule: rule.clone(),
                linked: std::mem::take(&mut linked),
            });
        }
    }

    /// The rule that makes `path` a secret to a grant from `source`. A preset knows which files
    /// of a built-in store are harmless.
    pub(super) fn store_around(&self, path: &Path, source: Source) -> Option<&Rule> {
        let applies = |store: &&Store| {
            key(path).starts_with(key(&store.path))
                && path.starts_with(&store.path)
                && !(source == Source::Preset
                    && store.rule.source == Source::Default
                    && store.path != path)
                && !self.is_uncovered(path, &store.rule)
        };
        self.stores.iter().find(applies).map(Store::rule)
    }

    /// The hidden path that `path` stands for, if it lies in the redirected home. Dot-entries
    /// there are the sandbox's own, but for the secret stores.
    pub fn store_behind(&self, path: &Path) -> Option<PathBuf> {
        let real = self.places.home.join(path.strip_prefix(self.own_home.as_ref()?).ok()?);
        let (node, floor) = self.node(key(&real));
        let plain = node.zone == Zone::Home
            && !self.leads_out(&real)
            && !key(&real)[floor..].starts_with(b"/.");
        (plain || node.zone == Zone::Secret).then_some(real)
    }

    pub(super) fn is_uncovered(&self, path: &Path, rule: &Rule) -> bool {
        // What was uncovered as a secret file does not extend to a folder moved to its place.
        let reaches = |top: &Path| {
            path == top || (path.starts_with(top) && self.secret_name(key(top)).is_none())
        };
        self.uncovered.iter().any(|it| it.source >= rule.source && reaches(&it.value))
    }

    pub(super) fn hide_stores(&mut self) {
        for Store { path, rule, .. } in self.stores.clone() {
            let zone = self.zone(&path);
            if zone == Zone::Own && rule.source == Source::Default
                || self.is_uncovered(&path, &rule)
            {
                continue;
            }
            // A file that git tracks is never covered, so the walk takes those one by one.
            let tracked = |found| Index::of(&found).tracks(&path);
            if rule.source > Source::Default
                && self.is_writable(&path)
                && Repository::around(&path).is_some_and(tracked)
                && self.denied.add(&literal(&path), rule.clone()).is_ok()
            {
                continue;
            }
            self.hide(&path, Zone::Secret, rule);
        }
        self.hide(&self.places.vetto_home.clone(), Zone::Sealed, built_in("vetto's own folder"));
    }

    /// Puts `path` in a zone that refuses all, and mounts over it if it would be in sight.
    pub(super) fn hide(&mut self, path: &Path, zone: Zone, rule: Rule) {
        let around = self.zone(path);
        if self.is_exposed(path) && path.symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
            if around != Zone::System || has_something_to_read(path) {
                self.insert(Entry {
                    path: path.to_owned(),
                    exposure: Exposure::Hidden,
                    rule: rule.clone(),
                });
            }
            if zone == Zone::Secret && around != Zone::System {
                let enforced = self.has_mounts();
                self.masked.push(Masked {
                    path: path.to_owned(),
                    rule: rule.clone(),
                    enforced,
                    tracked: false,
                });
            }
        }
        self.set(path, zone, rule);
    }

    /// Landlock cannot subtract, so without mounts a folder that holds a store is allowed child
    /// by child. Not so for what a user denies in the project, which could then gain no file.
    pub(super) fn carve_around_stores(&mut self) {
        let is_hole = |entry: &&Entry| {
            let store = self.stores.iter().find(|store| store.path == entry.path);
            let spared = |store: &Store| {
                store.rule.source > Source::Default
                    && entry.path.parent().is_some_and(|it| self.is_writable(it))
            };
            entry.exposure == Exposure::Hidden
                && (entry.path == self.places.vetto_home
                    || store.is_some_and(|store| !spared(store)))
        };
        let mut holes: Vec<_> =
            self.entries.iter().filter(is_hole).map(|entry| entry.path.clone()).collect();
        holes.push(self.places.home.clone());
        let mut pending = std::mem::take(&mut self.entries);
        while let Some(entry) = pending.pop() {
            let allows = matches!(entry.exposure, Exposure::Read | Exposure::Write);
            if !allows || !holes.iter().any(|hole| hole.starts_with(&entry.path)) {
                self.entries.push(entry);
                continue;
            }
            for child in fs::read_dir(&entry.path).into_iter().flatten().flatten() {
                if !holes.contains(&child.path())
                    && child.file_type().is_ok_and(|kind| !kind.is_symlink())
                {
                    pending.push(Entry { path: child.path(), ..entry.clone() });
                }
            }
        }
        self.entries.sort_by(|a, b| a.path.cmp(&b.path));
    }
}
