//! The look for protected files that changed although no change was let through. It runs at the
//! end of a session, or at the next start if vetto was killed.
//!
//! What the sandbox was seen to write is undone and held. Where nothing watched, the kernel tells
//! an ordinary user nothing of who wrote a file. An edit is then left in place, with the earlier
//! content kept, and only a new file is moved among the held changes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::journal::{Baseline, Known, Notes, Stamp, folder_of, stamp};
use super::origins::Origins;
use super::rules::{is_by_name, protection};
use super::{Change, Content, Held, host, list_paths};
use crate::fs::born_at;
use crate::git::{Index, Repository, rebase};
use crate::policy::{Error, Places, Protection, View};

pub(super) struct Sweep<'a> {
    view: &'a View,
    baseline: &'a Baseline,
    notes: &'a Notes,
    origins: &'a Origins,
    /// If the session was killed, a time by which it was dead.
    killed_by: Option<SystemTime>,
    held: Held,
    /// See [`Baseline::mounts`].
    mounts: HashMap<&'a Path, u64>,
}

/// What a sweep found.
#[derive(Debug, Default)]
pub struct Swept {
    /// Undone.
    pub held: Vec<Change>,
    /// Left as they are, with their earlier content kept.
    edited: Vec<PathBuf>,
    /// Left as they are.
    left: Vec<PathBuf>,
}

impl<'a> Sweep<'a> {
    pub fn new(
        view: &'a View,
        baseline: &'a Baseline,
        notes: &'a Notes,
        origins: &'a Origins,
        killed_by: Option<SystemTime>,
    ) -> Self {
        let mounts =
            baseline.mounts.iter().map(|(path, folder)| (Path::new(path), *folder)).collect();
        Self { view, baseline, notes, origins, killed_by, held: Held::of(&view.places), mounts }
    }

    /// `files` are the protected files that exist now.
    pub fn run(&self, files: &[PathBuf]) -> Result<Swept, Error> {
        let mut swept = Swept::default();
        // By name, not by path: a folder above a file may have been renamed.
        let mut gone: HashMap<_, _> = (self.baseline.files.iter())
            .map(|known| ((Path::new(&known.path).file_name(), known.stamp), known))
            .collect();
        let stamped = files.iter().filter_map(|path| Some((path, stamp(path)?)));
        let (unchanged, changed): (Vec<_>, Vec<_>) =
            stamped.partition(|(path, now)| gone.contains_key(&(path.file_name(), *now)));
        unchanged.iter().for_each(|(path, now)| _ = gone.remove(&(path.file_name(), *now)));
        let gone: HashMap<_, _> = gone.into_values().map(|it| (Path::new(&it.path), it)).collect();
        for (path, now) in changed {
            self.judge(path, now, gone.get(path.as_path()).copied(), &mut swept)?;
        }
        for (path, (content, folder)) in &self.notes.deleted {
            self.judge_deletion(path, content, folder, &mut swept)?;
        }
        self.undo_rebase_commands(files, &mut swept)?;
        self.origins.list_gains(files)?;
        Ok(swept)
    }

    /// Git writes the state of a rebase all the time, so that is not guarded, and is looked at only here.
    fn undo_rebase_commands(&self, files: &[PathBuf], swept: &mut Swept) -> Result<(), Error> {
        let git_dirs =
            files.iter().filter(|it| it.ends_with("config")).filter_map(|it| it.parent());
        for (path, safe) in
            rebase::left_with_commands(&Vec::from_iter(git_dirs), self.baseline.began)
        {
            if stamp(&path)
                .is_some_and(|(_, changed)| self.killed_by.is_none_or(|end| changed <= end))
            {
                let left = Content::at(&path).unwrap_or(Content::EMPTY_FILE);
                let file = |bytes| Content::File { bytes, executable: left.is_executable() };
                self.undo(&path, &safe.map_or(Content::Absent, file), left.clone(), swept)?;
            }
        }
        Ok(())
    }

    /// `known` is the file that this one took the place of.
    fn judge(
        &self,
        path: &Path,
        (inode, changed): Stamp,
        known: Option<&Known>,
        swept: &mut Swept,
    ) -> Result<(), Error> {
        let in_time = self.killed_by.is_none_or(|end| changed <= end);
        let unjudged = self.notes.unjudged.get(path);
        let seen = in_time && self.notes.is_suspect(path);
        if !seen && self.notes.settled.contains(path) {
            return Ok(());
        }
        let is_watched = self.baseline.policy.capabilities().intercepts_calls;
        // It is as it was, and only a setting that names it is new.
        let is_named = || {
            protection(self.view, path)
                .is_some_and(|(why, rule)| why == Protection::File && !is_by_name(&rule))
        };
        if !seen && is_watched && changed < self.baseline.began && is_named() {
            return Ok(());
        }
        // A save by rename detaches a file's mount, after which the sandbox could write too.
        let replaced = known.is_some_and(|it| it.stamp.0 != inode && it.content.is_some());
        let mounted = !replaced && self.is_mounted(path);
        let unseen = in_time && !mounted && !is_watched;
        if !seen && !unseen && (mounted || known.is_some()) {
            return Ok(());
        }
        let old = unjudged.or(known.and_then(|known| known.content.as_ref()));
        let Ok(new) = Content::at(path) else {
            swept.left.push(path.to_owned());
            return Ok(());
        };
        let before = old.unwrap_or(&Content::Absent);
        if seen && new.is_empty_file() {
            // A placeholder, or a checkout that had not begun.
            return host::put(&self.view.places, path, before, None).map_err(Error::at(path));
        } else if known.is_none() && new.is_empty_file() {
            // It runs nothing, and may be another session's placeholder.
            return Ok(());
        } else if self.is_harmless(path, before, &new) {
            let is_sessions = (seen || unseen) && path.ends_with("config");
            return if is_sessions {
                self.origins.note_remotes(self.view, before, &new)
            } else {
                Ok(())
            };
        } else if self.origins.lists.is_accepted(path, &new) || self.origins.is_users(path, &new) {
            return Ok(());
        }
        match old {
            _ if seen || (unseen && known.is_none()) => self.undo(path, before, new, swept),
            Some(old) if unseen => self.offer(path, old, &new, swept),
            _ => {
                swept.left.push(path.to_owned());
                Ok(())
            }
        }
    }

    fn is_harmless(&self, path: &Path, old: &Content, new: &Content) -> bool {
        self.origins.is_harmless(self.view, path, old, new)
    }

    /// Whether a read-only mount of the start still lies over `path`.
    fn is_mounted(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|mount| self.mounts.get(mount).is_some_and(|it| folder_of(mount) == Some(*it)))
    }

    /// A file that the sandbox deleted comes back if the rest of its `folder` stayed.
    fn judge_deletion(
        &self,
        path: &Path,
        old: &Content,
        folder: &Path,
        swept: &mut Swept,
    ) -> Result<(), Error> {
        let is_empty = folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let stayed = !is_empty
            && folder.symlink_metadata().is_ok_and(|it| born_at(&it) < self.baseline.began);
        match Content::at(path) {
            Ok(Content::Absent) if stayed => self.undo(path, old, Content::Absent, swept),
            Ok(new)
                if stayed
                    && !self.is_harmless(path, old, &new)
                    && !self.origins.is_users(path, &new) =>
            {
                self.offer(path, old, &new, swept)
            }
            _ => Ok(()),
        }
    }

    fn undo(&self, path: &Path, old: &Content, new: Content, out: &mut Swept) -> Result<(), Error> {
        let checked_out = Repository::around(path).and_then(|repository| {
            Index::cached(&repository)
                .blob(path)
                .filter(|id| *id == repository.blob_id(new.bytes()))
        });
        let change =
            Change::new(path, old, new, "found after the session, and taken out of the project");
        let change = Change { only_copy: true, checked_out, ..change };
        self.held.keep(&change)?;
        match host::put(&self.view.places, path, old, None) {
            Ok(()) => out.held.push(change),
            Err(_) => out.left.push(path.to_owned()),
        }
        Ok(())
    }

    /// Leaves `new` in place, and holds the way back to `old`.
    fn offer(
        &self,
        path: &Path,
        old: &Content,
        new: &Content,
        out: &mut Swept,
    ) -> Result<(), Error> {
        let reason = "its content before a change that nothing watched";
        let change = Change::new(path, new, old.clone(), reason);
        out.edited.push(path.to_owned());
        self.held.keep(&Change { only_copy: true, restores: true, ..change })
    }
}

impl Swept {
    /// What to tell the user of the changes that were taken out of the project.
    pub fn held_note(&self, places: &Places) -> Option<String> {
        let names = list_paths(self.held.iter().map(Change::path), places)?;
        Some(format!(
            "held back what your machine would run: {names}; if that is your work, `vetto review apply` puts it back"
        ))
    }

    /// What to tell the user of the files that were left.
    pub fn left_notes(&self, places: &Places) -> impl Iterator<Item = String> + use<> {
        let note = |paths: &[PathBuf], advice: &str| {
            let names = list_paths(paths.iter().map(PathBuf::as_path), places)?;
            Some(format!(
                "your machine may run these, which changed with no approval: {names}; {advice}"
            ))
        };
        let way_back = "if the change is not yours, `vetto review` shows it and can undo it";
        note(&self.edited, way_back)
            .into_iter()
            .chain(note(&self.left, "check that the change is yours"))
    }
}
