//! Finds the files that the host runs later, and makes those that exist read-only.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::secrets::is_dependency;
use super::walk::Hit;
use super::{View, Zone, built_in};
use crate::fs::{key, real_path};
use crate::git::{self, Index, Repository, Role, config};
use crate::policy::pattern::literal;
use crate::policy::{Entry, Error, Exposure, Observation, Rule, Source};

/// Git's own limit on nested includes.
const MAX_INCLUDES: usize = 10;

/// Why a change to a path needs a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Git(Role),
    /// It matches a `protect` rule, or git's configuration names it.
    File,
    /// A folder that was moved or linked here could bring protected files with it.
    Way,
}

impl View {
    pub(super) fn add_protected(&mut self, pattern: &str, rule: Rule) -> Result<(), Error> {
        let project = literal(&self.places.project);
        let folders = pattern.match_indices('/').map(|(at, _)| &pattern[..at]);
        for folder in folders.filter(|it| !it.ends_with('*') && !project.starts_with(it)) {
            self.protected_ways.add(folder, rule.clone())?;
        }
        self.protected.add(pattern, rule)
    }

    pub(super) fn may_be_protected(&self, name: &[u8]) -> bool {
        git::is_notable(name)
            || self.protected.may_match(name)
            || self.protected_ways.may_match(name)
    }

    /// Why `path` is protected on the disk as it is now.
    pub fn protection(&self, path: &Path) -> Option<(Protection, Rule)> {
        let (node, floor) = self.node(key(path));
        let writable = node.zone == Zone::Shared { write: true };
        // Packages ship their authors' editor settings, which nothing on the host reads.
        let applies =
            |rule: &&Rule| rule.source > Source::Default || !is_dependency(&key(path)[floor..]);
        writable.then(|| self.protection_if(key(path), floor, git::looks_bare, applies)).flatten()
    }

    /// Why `path` may be protected, now or once a folder above it has moved or become a repository.
    /// `floor` is the length of the shared folder's path. Does no I/O.
    pub(super) fn possible_protection(
        &self,
        path: &[u8],
        floor: usize,
    ) -> Option<(Protection, Rule)> {
        self.protection_if(path, floor, |_| true, |_| true)
    }

    fn protection_if(
        &self,
        path: &[u8],
        floor: usize,
        is_bare: impl Fn(&[u8]) -> bool,
        applies: impl Fn(&&Rule) -> bool + Copy,
    ) -> Option<(Protection, Rule)> {
        if let Some(rule) = self.protected.find_above(path, floor).filter(applies) {
            return Some((Protection::File, rule.clone()));
        }
        if let Some(role) = git::role(path, is_bare) {
            return Some((
                Protection::Git(role),
                built_in("git runs hooks and obeys configuration"),
            ));
        }
        match self.protected_ways.find(path).filter(applies) {
            Some(rule) => Some((Protection::Way, rule.clone())),
            None => git::is_git_dir_place(path)
                .then(|| (Protection::Way, built_in("a repository's folder"))),
        }
    }

    /// The read-only mount that keeps the sandbox from changing `path` in a writable folder.
    pub fn shield(&self, path: &Path) -> Option<&Entry> {
        let innermost = path.ancestors().find_map(|start| self.entry(start));
        innermost.filter(|entry| entry.exposure == Exposure::Read && self.has_mounts())
    }

    /// The `.git`, or the bare folder, of the innermost repository around `path` that lay within
    /// the project when the view was built. The project's own is not one.
    pub fn nested_repository(&self, path: &Path) -> Option<&Path> {
        let top = |git: &'_ Path| {
            if git.ends_with(".git") {
                git.parent().map(Path::to_owned)
            } else {
                Some(git.to_owned())
            }
        };
        let around =
            self.nested.iter().filter(|git| top(git).is_some_and(|it| path.starts_with(it)));
        around.max_by_key(|git| git.components().count()).map(PathBuf::as_path)
    }

    /// The protected files and links that existed when the view was built.
    pub fn protected_files(&self) -> &[PathBuf] {
        &self.protected_files
    }

    /// The protected files and links that exist now. Costs a walk.
    pub fn find_protected_files(&self) -> Vec<PathBuf> {
        let writable =
            self.zones.iter().filter(|(_, node)| node.zone == Zone::Shared { write: true });
        let roots: Vec<_> = writable.map(|(start, _)| super::to_path(start).to_owned()).collect();
        let hits = self.walk(&roots, |name, _| self.may_be_protected(name)).hits;
        self.files_in(&self.outermost_protected(&hits))
    }

    /// Those of `hits` that are protected, and lie in no other that is. `.git` only if it is a file.
    fn outermost_protected(&self, hits: &[Hit]) -> Vec<(Hit, Rule)> {
        let mut tops: Vec<(Hit, Rule)> = Vec::new();
        for hit in hits {
            let folder = hit.kind == FileType::Directory;
            match self.protection(&hit.path) {
                _ if tops.last().is_some_and(|(top, _)| hit.path.starts_with(&top.path)) => {}
                None | Some((Protection::Way, _)) => {}
                Some((Protection::Git(Role::Pointer | Role::Config), _)) if folder => {}
                Some((_, rule)) => tops.push((hit.clone(), rule)),
            }
        }
        tops
    }

    fn files_in(&self, tops: &[(Hit, Rule)]) -> Vec<PathBuf> {
        let tops = tops.iter().map(|(hit, _)| hit.clone());
        let (folders, files): (Vec<_>, Vec<_>) =
            tops.partition(|hit| hit.kind == FileType::Directory);
        let folders: Vec<_> = folders.into_iter().map(|hit| hit.path).collect();
        let all =
            files.into_iter().chain(self.walk(&folders, |name, _| !git::is_sample(name)).hits);
        let kept = all.filter(|hit| matches!(hit.kind, FileType::RegularFile | FileType::Symlink));
        kept.map(|hit| hit.path).filter(|path| self.protection(path).is_some()).collect()
    }

    pub(super) fn protect(&mut self, hits: &[Hit]) -> Result<(), Error> {
        let mut hits = hits.to_vec();
        let mut named = Vec::new();
        for hit in &hits {
            if hit.path.ends_with(".git") && self.is_writable(&hit.path) {
                named.extend(
                    hit.path
                        .parent()
                        .and_then(Repository::at)
                        .iter()
                        .flat_map(|it| self.named_by(it)),
                );
            } else if hit.path.ends_with("commondir") && git::is_internal(key(&hit.path)) {
                self.shield_other_worktree(&hit.path);
            } else if hit.kind == FileType::Symlink
                && let Some((Protection::Way, rule)) = self.protection(&hit.path)
            {
                named.extend(
                    Some(real_path(&hit.path))
                        .filter(|it| self.can_protect(it))
                        .map(|target| (target, rule)),
                );
            }
        }
        // What a protected link leads to runs in its place. That may hold further links.
        let (tops, files) = loop {
            for (path, rule) in named.drain(..) {
                self.add_protected(&literal(&path), rule)?;
                let found = rustix::fs::lstat(&path).ok();
                hits.extend(
                    found.map(|found| Hit { path, kind: FileType::from_raw_mode(found.st_mode) }),
                );
            }
            hits.sort_by(|a, b| a.path.cmp(&b.path));
            let tops = self.outermost_protected(&hits);
            let files = self.files_in(&tops);
            for link in files.iter().filter(|path| path.is_symlink() && !path.ends_with(".git")) {
                let rule = built_in(format!("{} links to it", self.shorten(link)));
                let target = link
                    .read_link()
                    .ok()
                    .zip(link.parent())
                    .map(|(to, from)| real_path(&from.join(to)));
                named.extend(target.filter(|it| self.can_protect(it)).map(|target| (target, rule)));
            }
            if named.is_empty() {
                break (tops, files);
            }
        };
        self.protected_files.extend(files);
        for (Hit { path, kind }, rule) in tops {
            self.note_repository(&path);
            if self.has_mounts()
                && matches!(kind, FileType::RegularFile | FileType::Directory | FileType::Symlink)
            {
                self.pin_folders_above(&path, &rule);
                self.insert(Entry { path, exposure: Exposure::Read, rule });
            }
        }
        Ok(())
    }

    /// Notes the nested repository that the protected file at `path` belongs to, if it marks one.
    fn note_repository(&mut self, path: &Path) {
        let git = match self.protection(path) {
            Some((Protection::Git(Role::Config), _)) if path.ends_with("config") => path.parent(),
            _ => path.ends_with(".git").then_some(path),
        };
        let project = &self.places.project;
        let is_nested = |git: &&Path| {
            git.strip_prefix(project).is_ok_and(|it| it != Path::new(".git") && it != Path::new(""))
        };
        self.nested.extend(git.filter(is_nested).map(Path::to_owned));
    }

    /// Tells the user if git is going to run into mounts that only watching gets it past.
    pub(super) fn warn_of_unwatched_checkouts(&mut self) {
        if !self.has_mounts() || self.policy.observe == Observation::Full {
            return;
        }
        let mut files =
            self.protected_files.iter().filter(|it| !git::is_internal(key(it))).peekable();
        let repository = files.peek().and_then(|_| Repository::at(&self.places.project));
        let index = repository.map(|it| Index::of(&it)).unwrap_or_default();
        if let Some(path) = files.find(|path| index.tracks(path)) {
            self.notes.push(format!(
                "without full observation git cannot replace protected files such as {}; a switch, merge or pull that changes one stops halfway, so do it on the host",
                path.strip_prefix(&self.places.project).unwrap_or(path).display()
            ));
        }
    }

    fn can_protect(&self, path: &Path) -> bool {
        self.is_writable(path)
            && !self.zones.contains_key(key(path))
            && path.to_str().is_some()
            && matches!(self.protection(path), None | Some((Protection::Way, _)))
    }

    /// The hooks folders and included files that configuration names for `repository`.
    fn named_by(&self, repository: &Repository) -> Vec<(PathBuf, Rule)> {
        let home = &self.places.home;
        let files = [
            repository.common_dir.join("config"),
            repository.git_dir.join("config.worktree"),
            home.join(".gitconfig"),
            home.join(".config/git/config"),
        ];
        let mut pending = Vec::from(files.map(|file| (file, 0)));
        let (mut named, mut seen) = (Vec::new(), foldhash::HashSet::default());
        while let Some((file, depth)) = pending.pop() {
            if depth > MAX_INCLUDES || !seen.insert(file.clone()) || !file.exists() {
                continue;
            }
            for config::Setting { name, value, .. } in config::read(&real_path(&file)) {
                let base = match name.as_str() {
                    "core.hookspath" => &repository.top,
                    "include.path" | "includeif.*.path" => file.parent().unwrap_or(home),
                    // Git needs the token in an address or header, but no screen or record does.
                    _ => {
                        self.redactor.add_variable("", value.as_deref().unwrap_or_default());
                        continue;
                    }
                };
                let path = self.places.expand(Path::new(&value.unwrap_or_default()), base);
                let rule = built_in(format!("git's {name} names it"));
                named.extend([(real_path(&path), rule.clone()), (path.clone(), rule)]);
                pending.extend((name != "core.hookspath").then_some((path, depth + 1)));
            }
        }
        named.retain(|(path, _)| self.can_protect(path) && *path != repository.top);
        named.dedup();
        named
    }

    /// `git worktree prune` would take a worktree that is out of sight for one that is gone, so
    /// an empty file stands where its `.git` is.
    fn shield_other_worktree(&mut self, commondir: &Path) {
        let Some(path) = git::follow(&commondir.with_file_name("gitdir")) else { return };
        let unseen = matches!(self.zone(&path), Zone::Outside | Zone::Home | Zone::Scratch);
        if self.has_mounts() && unseen && path.ends_with(".git") && path.is_file() {
            let rule = built_in("another worktree");
            self.set(&path, Zone::System, rule.clone());
            self.insert(Entry { path, exposure: Exposure::StandIn(Vec::new()), rule });
        }
    }

    /// A mount point cannot be renamed, so `.git` or `.claude` cannot be swapped for a copy.
    /// Other folders stay as they are, since nothing can be renamed across a mount's edge.
    fn pin_folders_above(&mut self, path: &Path, rule: &Rule) {
        let floor = self.node(key(path)).1;
        for folder in path.ancestors().skip(1).take_while(|folder| key(folder).len() > floor) {
            let dotted =
                folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let holds = match git::is_named_git_dir(key(folder)) {
                true => !folder.ancestors().take(2).any(|it| it.ends_with("worktrees")),
                false => dotted && self.protected_ways.find(key(folder)).is_some(),
            };
            if holds && self.entry(folder).is_none() {
                self.insert(Entry {
                    path: folder.to_owned(),
                    exposure: Exposure::Write,
                    rule: rule.clone(),
                });
            }
        }
    }
}
