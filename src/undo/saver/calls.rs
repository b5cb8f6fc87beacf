//! Which paths a call may change, and what each needs saved.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::before::Need;
use super::names::linked_file;
use super::store::Store;
use super::{Call, Shared, State, TooSlow};
use crate::observe::{Change, Effect};
use crate::sys::{HostPid, lock};
use crate::undo::disk::{entries, entry_at, inode_at};
use crate::undo::git_files::{GitFile, Part, part_at};
use crate::undo::journal::{Carried, Record};
use crate::undo::node::Node;

/// The most protected files whose step is remembered.
const MAX_GUARDED: usize = 10_000;

/// Whether a path's changes are saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place<'a> {
    Covered,
    /// It is or lies in this folder, which a tool can make again.
    Skipped(&'a Path),
    /// It is not the user's, or it is one of git's locks.
    Outside,
}

/// The saving for one call.
pub(super) struct Saving<'a> {
    pub shared: &'a Shared,
    pub store: &'a Store,
    pub call: Call,
}

impl Shared {
    /// It may be run again for the same call.
    pub(super) fn save_for(
        self: &Arc<Self>,
        change: &Change,
        may_wait: bool,
    ) -> Result<(), TooSlow> {
        let Change { effect, path, proc, tid, guarded, unanswered } = change;
        if *effect == Effect::SetAttributes && self.state().owed.is_empty() {
            return Ok(());
        }
        let place = self.place(path);
        let subject = match effect {
            _ if place != Place::Outside => path,
            Effect::Rename { from, .. } if self.place(from) != Place::Outside => from,
            _ => return Ok(()),
        };
        let step = self.setup.steps.changing(proc, subject);
        let Some((step, store)) = step.and_then(|step| Some((step, self.make_store()?))) else {
            return Ok(());
        };
        self.make_room_for_lines(store, step);
        let mut state = self.state();
        let call = Call {
            unanswered: unanswered.clone(),
            guarded: *guarded,
            by_git: proc.comm.as_str() == "git",
            may_wait,
            ..state.begin_call(step, *tid)
        };
        state.steps.entry(step).or_default();
        if *guarded && state.guarded.len() < MAX_GUARDED {
            state.guarded.insert(path.clone(), step);
        }
        drop(state);
        Saving { shared: self, store, call }.save_all(effect, path, place)?;
        let flushed = lock(&store.journal).flush();
        if let Err(cause) = flushed {
            self.report_unsaved(step, subject, &cause);
        }
        Ok(())
    }

    pub(super) fn save_approved(&self, path: &Path) {
        let mut state = self.state();
        if let Some((&step, store)) = state.guarded.get(path).zip(self.store()) {
            let call = Call { guarded: true, ..state.begin_call(step, HostPid::default()) };
            drop(state);
            let _ = Saving { shared: self, store, call }.save(path, Need::Copy, false);
        }
    }

    pub(super) fn place<'a>(&self, path: &'a Path) -> Place<'a> {
        let Some(root) = self.setup.rules.writable_root(path) else { return Place::Outside };
        match part_at(path) {
            Some(Part::Lock) => Place::Outside,
            Some(_) => Place::Covered,
            None => {
                let State { scope, history, .. } = &mut *self.state();
                let project = &self.setup.policy.project;
                let skipped = scope.skipped(path, root, project, history, self.began);
                skipped.map_or(Place::Covered, Place::Skipped)
            }
        }
    }
}

impl State {
    fn begin_call(&mut self, step: u32, tid: HostPid) -> Call {
        self.calls += 1;
        self.latest_calls.insert(tid, self.calls);
        let (number, unanswered) = (self.calls, Weak::new());
        Call { step, number, tid, unanswered, guarded: false, by_git: false, may_wait: true }
    }
}

impl Saving<'_> {
    fn save_all(&self, effect: &Effect, path: &Path, place: Place) -> Result<(), TooSlow> {
        match effect {
            Effect::Write => self.save_other_names(path, place, Need::Copy)?,
            Effect::Chmod => self.save_other_names(path, place, Need::Stays)?,
            Effect::Create { link_to: Some(original) } => self.note_link(original, path),
            _ => {}
        }
        match (effect, place) {
            (Effect::Rename { from, exchange }, _) => {
                self.save_packed_refs(path, Some(from))?;
                self.save_move(from, path, if *exchange { Need::Copy } else { Need::Unlink })?;
                if *exchange { self.save_move(path, from, Need::Copy) } else { Ok(()) }
            }
            (Effect::Write | Effect::Create { .. } | Effect::Delete, Place::Skipped(folder)) => {
                self.skip(folder, 1);
                // The folder itself goes.
                self.shared.state().scope.forget(path);
                Ok(())
            }
            (_, Place::Skipped(_) | Place::Outside) => Ok(()),
            (Effect::SetAttributes, _) => self.save_if_owed(path),
            (Effect::Delete, _) => self.save_existing(path, Need::Unlink),
            (Effect::Chmod, _) => self.save_in_place(path, Need::Stays),
            (Effect::Write, _) => self.save_in_place(path, Need::Copy),
            (Effect::Create { link_to }, _) => {
                self.shared.state().scope.forget(path);
                // A file that had no name until now is still open.
                self.save(path, Need::Stays, link_to.is_none())
            }
        }
    }

    fn save_existing(&self, path: &Path, need: Need) -> Result<(), TooSlow> {
        self.save_packed_refs(path, None)?;
        self.save(path, need, false)
    }

    fn note_link(&self, original: &Path, link: &Path) {
        let mut covered = vec![original, link];
        covered.retain(|it| GitFile::at(link).is_none() && self.shared.place(it) == Place::Covered);
        if !covered.is_empty()
            && let Node::File(file) = entry_at(original)
        {
            self.shared.state().names.add(&file, &covered);
        }
    }

    /// A write or a change of mode reaches every name of the file, even if `path` itself is skipped.
    fn save_other_names(&self, path: &Path, place: Place, need: Need) -> Result<(), TooSlow> {
        let Some(file) = linked_file(path) else { return Ok(()) };
        let others = self.other_names(path, place, &file)?;
        others.iter().try_for_each(|other| self.save(other, need, need == Need::Copy))
    }

    fn save_in_place(&self, path: &Path, need: Need) -> Result<(), TooSlow> {
        let (node, written) = (entry_at(path), need == Need::Copy);
        if written && (node.is_folder() || node == Node::Special) {
            return Ok(());
        }
        self.save_packed_refs(path, None)?;
        self.save(path, need, written)?;
        if node.is_absent() {
            let mut state = self.shared.state();
            let State { scope, history, .. } = &mut *state;
            let marked = scope.note_marker(path, history);
            drop(state);
            marked.into_iter().for_each(|folder| self.skip(folder, 0));
        }
        Ok(())
    }

    /// Saves the refs that a change of `packed-refs` at `path` affects: those that differ in the file
    /// at `replacement`, or else all.
    fn save_packed_refs(&self, path: &Path, replacement: Option<&Path>) -> Result<(), TooSlow> {
        let Some(file @ GitFile { part: Part::PackedRefs, .. }) = GitFile::at(path) else {
            return Ok(());
        };
        let new = replacement.map(|it| self.shared.disk.packed_refs(it)).unwrap_or_default();
        let old = self.shared.disk.packed_refs(path);
        let changed = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name));
        // The sandbox wrote these names.
        let is_plain = |name: &&String| name.starts_with("refs/") && !name.contains("..");
        changed
            .filter(is_plain)
            .try_for_each(|name| self.save(&file.dir.join(name), Need::Stays, false))
    }

    /// Saves both ends of a rename, and of all that moves with it. `replaced` is what a file at the
    /// new name needs.
    fn save_move(&self, from: &Path, to: &Path, replaced: Need) -> Result<(), TooSlow> {
        let (shared, is_folder) = (self.shared, entry_at(from).is_folder());
        if is_folder && !self.call.may_wait {
            return Err(TooSlow);
        }
        let mut moves = vec![(from.to_owned(), to.to_owned(), is_folder)];
        while let Some((from, to, is_folder)) = moves.pop() {
            shared.state().scope.forget(&to);
            // The place of an entry says whether the folder itself is skipped.
            let probe = if is_folder { from.join("-") } else { from.clone() };
            let (source, target) = (shared.place(&probe), shared.place(&to));
            if let Place::Skipped(folder) = source {
                self.skip(folder, 0);
                if folder == from && target == Place::Covered {
                    shared.state().scope.forget(&from);
                    shared.state().scope.set(&to, true);
                    self.skip(&to, 0);
                    self.note_carried(&from, &to);
                    continue;
                }
            }
            let (is_covered, stays_covered) = (source == Place::Covered, target == Place::Covered);
            let written = shared.state().pending.get(&from).is_some_and(|it| it.written);
            // A covered secret is no writable place itself, but its folder is.
            let rules = &shared.setup.rules;
            let is_inside = |path: &Path| rules.writable_root(&path.with_file_name("-")).is_some();
            if !is_folder && is_inside(&from) && is_inside(&to) && rules.is_secret(&from) {
                self.note_carried(&from, &to);
            }
            if is_covered {
                // Nothing tells of a later change to a file that is open, or that leaves the project.
                self.save_existing(
                    &from,
                    if stays_covered && !written { Need::Stays } else { Need::Copy },
                )?;
            }
            match target {
                Place::Covered => self.save(&to, replaced, written)?,
                Place::Skipped(folder) => self.skip(folder, 0),
                Place::Outside => {}
            }
            let mut state = shared.state();
            if is_covered {
                state.history.note_move(&from, &to);
            }
            if stays_covered
                && !state.names.is_empty()
                && let Some(file) = linked_file(&from)
            {
                state.names.add(&file, &[&to]);
            }
            if is_folder && (is_covered || stays_covered) {
                // Whatever its new name, no tool can make it again.
                state.scope.set(&to, false);
                drop(state);
                let beneath = |(path, is_folder): (PathBuf, bool)| {
                    let to = to.join(path.file_name().unwrap_or_default());
                    (path, to, is_folder)
                };
                moves.extend(entries(&from).unwrap_or_default().into_iter().map(beneath));
            }
        }
        Ok(())
    }

    fn note_carried(&self, from: &Path, to: &Path) {
        if from.file_name() == to.file_name()
            && let Some(inode) = inode_at(from)
        {
            let (step, from, to) = (self.call.step, from.into(), to.into());
            self.store.add(&Record::Carried(Carried { step, from, to, inode }));
        }
    }

    /// Counts `files` changes in a folder that is not saved.
    fn skip(&self, folder: &Path, files: u64) {
        let step = self.call.step;
        if self.shared.state().steps.entry(step).or_default().note_skipped(folder, files) {
            self.store.add(&Record::Skipped { step, folder: folder.into() });
        }
    }
}
