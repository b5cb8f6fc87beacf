//! Git's part of a plan. A repository's refs, index and stash come back together or not at all.
//!
//! A repository that the session made or deleted is restored *whole*, file by file. In any other,
//! refs are compared by value and written as loose files, and objects are only added.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::rewind::Manner;
use super::{Edit, Planner};
use crate::fs::{Folder, read_no_symlinks};
use crate::git::{self, Objects, Oid, Repository};
use crate::undo::contents::State;
use crate::undo::disk::{MAX_PACKED_REFS_BYTES, entries, entry_at};
use crate::undo::git_files::{GitFile, Part, short_value};
use crate::undo::node::Node;
use crate::undo::saved::Change;

type Selected<'a> = [(&'a Path, Vec<&'a Change>)];

impl Planner<'_> {
    /// The folders of the repositories that are to appear or to disappear.
    pub(super) fn whole_repositories(&self, selected: &Selected) -> Vec<PathBuf> {
        let whole = |(path, changes): &(&Path, Vec<&Change>)| {
            let head = GitFile::at(path).filter(GitFile::is_head)?;
            (changes[0].before.is_absent() || entry_at(path).is_absent())
                .then(|| head.dir.to_owned())
        };
        selected.iter().filter_map(whole).collect()
    }

    /// Adds git's files to the plan, and then fits the whole plan to the folders.
    pub(super) fn plan_git(&mut self, selected: &Selected, whole: &[PathBuf]) {
        let is_whole = |path: &Path| whole.iter().any(|dir| path.starts_with(dir));
        let root_of =
            |path: &Path| GitFile::at(&path.join("HEAD")).map(|file| file.root.to_owned());
        // By repository, why it is left alone.
        let mut refused = BTreeMap::<PathBuf, String>::new();
        let mut secrets = Vec::new();
        for (path, changes) in selected {
            let Some(root) = root_of(path) else { continue };
            let planned = match GitFile::at(path).filter(|_| !is_whole(path)) {
                _ if !self.request.paths.is_empty()
                    && !self.request.paths.iter().any(|it| root.starts_with(it)) =>
                {
                    Err("is restored only with all of git's folder".into())
                }
                Some(file) => self.plan_git_file(path, file, changes),
                None => {
                    let now = self.disk.look(path, self.rules);
                    let now = if now.has_no_entry() { Node::Absent } else { now };
                    self.plan_path(path, changes, now, Manner::Files)
                }
            };
            if let Err(cause) = planned {
                // A repository is worth having without the configuration that held a credential.
                if changes[0].before == Node::Secret {
                    secrets.push((path.to_path_buf(), cause));
                    continue;
                }
                let name = path.strip_prefix(&root).unwrap_or(path).display();
                refused.entry(root.clone()).or_insert(format!("{name}: {cause}"));
            }
        }
        let roots = BTreeSet::from_iter(selected.iter().filter_map(|(path, _)| root_of(path)));
        for root in roots.iter().filter(|root| !whole.contains(root)) {
            let since =
                selected.iter().filter(|it| it.0.starts_with(root)).map(|it| it.1[0].line).min();
            if !refused.contains_key(root)
                && let Err(cause) = self.complete_repository(root, since.unwrap_or(0), &is_whole)
            {
                refused.insert(root.clone(), cause);
            }
        }
        self.fit_to_folders();
        let is_tied = |path: &Path| {
            is_whole(path) || GitFile::at(path).is_some_and(|it| it.part != Part::Other)
        };
        for (path, cause) in self.plan.left.extract_if(.., |path, _| is_tied(path)) {
            // Git leaves empty folders behind anyway.
            if is_whole(&path) || !entry_at(&path).is_folder() || self.saved.was_file(&path) {
                let root = root_of(&path).unwrap_or_default();
                let name =
                    path.strip_prefix(root.parent().unwrap_or(&root)).unwrap_or(&path).display();
                refused.entry(root.clone()).or_insert(format!("{name}: {cause}"));
            }
        }
        if !refused.is_empty() {
            let is_refused =
                |path: &Path| is_tied(path) && refused.keys().any(|root| path.starts_with(root));
            self.plan.edits.retain(|path, _| !is_refused(path));
            self.plan.left.extend(refused);
            self.fit_to_folders();
        }
        self.plan.left.extend(secrets);
    }

    fn plan_git_file(
        &mut self,
        path: &Path,
        file: GitFile,
        changes: &[&Change],
    ) -> Result<(), String> {
        let now = self.disk.look(path, self.rules);
        let only_adds =
            file.part == Part::Object || (file.tracks_remote() && !self.saved.is_undo());
        let mirrors = only_adds && file.part != Part::Object && !now.is_absent();
        if file.part == Part::PackedRefs || mirrors || (only_adds && changes[0].before.is_absent())
        {
            return Ok(());
        }
        let is_needed = match file.part {
            Part::Log => false,
            Part::Object => now.is_absent(),
            _ => !only_adds && (self.saved.was_file(path) || !(now.is_folder() || now.is_absent())),
        };
        self.plan_path(path, changes, now, Manner::Exact)
            .or_else(|cause| if is_needed { Err(cause) } else { Ok(()) })
    }

    /// Adds what the edits in `root` imply, or says why they cannot be made. `since` is the line of the
    /// first of its selected changes.
    fn complete_repository(
        &mut self,
        root: &Path,
        since: usize,
        is_whole: &dyn Fn(&Path) -> bool,
    ) -> Result<(), String> {
        let saved = self.saved;
        let is_part = |path: &Path, part| {
            GitFile::at(path).is_some_and(|it| it.root == root && it.part == part)
        };
        let edits = &self.plan.edits;
        if !edits.keys().any(|path| path.starts_with(root)) {
            return Ok(());
        }
        let moves = edits.iter().filter(|(path, _)| is_part(path, Part::Ref) && !is_whole(path));
        let moves = Vec::from_iter(
            moves.map(|(path, edit)| (path.clone(), edit.now.clone(), edit.to.node.clone())),
        );
        // A later step may have pruned what the earlier refs need.
        for (path, changes) in saved.changes.iter().filter(|(path, _)| is_part(path, Part::Object))
        {
            let later = Vec::from_iter(changes.iter().filter(|change| change.line >= since));
            if later.first().is_some_and(|it| it.before.file().is_some())
                && !is_whole(path)
                && entry_at(path).is_absent()
            {
                let planned = self.plan_path(path, &later, Node::Absent, Manner::Exact);
                if later.last().is_some_and(|it| it.after.is_absent()) {
                    planned.map_err(|cause| format!("an object is needed, and {cause}"))?;
                }
            }
        }
        let adds_objects = self.plan.edits.keys().any(|path| is_part(path, Part::Object));
        let mut dropped = BTreeMap::<PathBuf, BTreeSet<String>>::new();
        for (path, now, to) in &moves {
            let Some(file) = GitFile::at(path) else { continue };
            if let Some(id) = to.ref_value().and_then(|value| Oid::from_hex(value.as_bytes()))
                && !adds_objects
                && !self.request.force
                && ![file.dir, root].iter().any(|dir| {
                    Objects::open(dir)
                        .is_ok_and(|it| it.commit(&id).is_ok() || it.blob(&id).is_ok())
                })
            {
                return Err(format!("git has pruned the commit that {} was at", file.short_name()));
            }
            if let Some(value) = now.ref_value() {
                if let Some(why) = self.why_shared(file, value).filter(|_| !saved.is_undo()) {
                    let (from, to) =
                        (short_value(value), to.ref_value().map_or("nothing", short_value));
                    self.plan
                        .shared
                        .push((why, format!("{} from {from} to {to}", file.short_name())));
                }
                if to.ref_value().is_none() {
                    let names = dropped.entry(file.dir.join("packed-refs")).or_default();
                    names.insert(file.name.to_string_lossy().into_owned());
                }
            }
        }
        self.check_head(root, &moves)?;
        dropped.iter().for_each(|(packed, names)| self.unpack(packed, names));
        match self.plan.shared.first().filter(|_| !self.request.move_shared && !self.request.force)
        {
            Some((why, _)) => Err(format!("{why}; --force moves it")),
            None => Ok(()),
        }
    }

    /// Fails if the index would go back with a branch that the user has since left for a new one.
    fn check_head(&self, root: &Path, moves: &[(PathBuf, Node, Node)]) -> Result<(), String> {
        let (edits, head) = (&self.plan.edits, root.join("HEAD"));
        if self.request.force
            || !edits.contains_key(&root.join("index"))
            || edits.contains_key(&head)
        {
            return Ok(());
        }
        let value_at = |path: &Path| self.disk.look_at_any(path).ref_value().map(str::to_owned);
        let Some(value) = value_at(&head) else { return Ok(()) };
        let current = value.strip_prefix("ref: ").map_or(head, |name| root.join(name));
        let commit = value_at(&current);
        let leaves_commit = |(path, now, to): &(PathBuf, Node, Node)| {
            path.starts_with(root.join("refs/heads"))
                && now.ref_value().is_some_and(|it| Some(it) == commit.as_deref())
                && to.ref_value().is_some()
        };
        if !edits.contains_key(&current) && moves.iter().any(leaves_commit) {
            return Err(format!("HEAD has moved to {} since", short_value(&value)));
        }
        Ok(())
    }

    /// Why others may rely on the `value` of a branch.
    fn why_shared(&self, file: GitFile, value: &str) -> Option<String> {
        let branch = file.name.strip_prefix("refs/heads").ok()?.to_str()?;
        let refs = git::refs(&Folder::open(file.dir).ok()?);
        let is_pushed = refs.iter().any(|(name, id)| {
            let upstream = name.strip_prefix("refs/remotes/").and_then(|rest| rest.split_once('/'));
            let was_moved = || self.saved.changes.contains_key(&file.dir.join(name));
            upstream.is_some_and(|(_, name)| name == branch)
                && (id.to_string() == value || was_moved())
        });
        if is_pushed {
            return Some(format!("{branch} is pushed"));
        }
        let own =
            Repository::at(&self.saved.policy().project).filter(|it| it.common_dir == file.dir);
        let own = own.map_or(file.dir.to_owned(), |it| it.git_dir);
        let worktrees =
            entries(&file.dir.join("worktrees")).unwrap_or_default().into_iter().map(|it| it.0);
        let checked_out = format!("ref: refs/heads/{branch}");
        let has_it = |dir: &PathBuf| {
            let head = dir.join("HEAD");
            *dir != own
                && !self.plan.edits.contains_key(&head)
                && self.disk.look_at_any(&head).ref_value() == Some(&checked_out)
        };
        worktrees
            .chain([file.dir.to_owned()])
            .find(has_it)
            .map(|_| format!("another worktree is on {branch}"))
    }

    /// Takes `names` out of the `packed-refs` at `path`.
    fn unpack(&mut self, path: &Path, names: &BTreeSet<String>) {
        let (Node::File(file), Ok(text)) =
            (entry_at(path), read_no_symlinks(path, MAX_PACKED_REFS_BYTES))
        else {
            return;
        };
        let mut keeps = true;
        let is_kept = |line: &&[u8]| {
            // The line after an annotated tag's gives its commit.
            if !line.starts_with(b"^") {
                let line = String::from_utf8_lossy(line);
                keeps =
                    !line.split_once(' ').is_some_and(|(_, name)| names.contains(name.trim_end()));
            }
            keeps
        };
        let kept =
            Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n').filter(is_kept)).concat();
        if kept != text {
            let to = State::merged(&file, kept);
            let edit = Edit { now: Node::File(file), to, keeps_content: false, is_users: false };
            self.plan.edits.insert(path.to_owned(), edit);
        }
    }
}
