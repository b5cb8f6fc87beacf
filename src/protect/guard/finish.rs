//! The end of a session: what still waits is held, the sweep runs, and the user is told what is left.

use std::path::{Path, PathBuf};

use super::worker::Worker;
use super::{Context, git};
use crate::event::Body;
use crate::fs::real_path;
use crate::git::Repository;
use crate::home::Change as Proposal;
use crate::policy::Error;
use crate::protect::{Change, Content, list_paths};

impl Worker {
    pub fn finish(mut self, proposed: Vec<Proposal>) -> Vec<String> {
        self.catch_up();
        let shown = self.remove_drafts();
        self.close_questions(None);
        for proposal in proposed {
            match from_proposal(proposal) {
                Ok(Some(change)) => self.hold(&change),
                Ok(None) => {}
                Err(error) => self.notes.push(error.to_string()),
            }
        }
        self.hold_removals();
        let Context { view, refresher, .. } = &self.files.session;
        if view.load().capabilities.intercepts_calls && !refresher.has_seen_change() {
            // A session that made no call which could change a file has left nothing to sweep for.
            self.notes.extend(self.files.journal.close().err().map(|error| error.to_string()));
        } else {
            refresher.refresh();
            self.sweep();
        }
        self.files.questions.record_releases();
        self.notes.extend(self.files.secrets.finish());
        self.notes.extend(self.recap(&shown));
        self.notes
    }

    /// Returns the held changes that the drafts showed.
    fn remove_drafts(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        for path in Vec::from_iter(self.files.drafts.all.keys().cloned()) {
            let removed = self.files.remove_placeholder(&path);
            self.report("remove a placeholder", removed);
            changes.extend(self.files.drafts.remove(&path).and_then(|draft| draft.held));
        }
        for orphan in changes.iter().filter(|it| git::is_orphan(it)) {
            // One that stays is only one more to review.
            let _ = self.files.held.discard(orphan);
        }
        changes
    }

    fn hold(&mut self, change: &Change) {
        match self.files.held.keep(change) {
            Ok(()) => self.files.questions.record(change),
            Err(error) => self.notes.push(error.to_string()),
        }
    }

    /// Holds the way back to each uncommitted file that git deleted, and that is still missing.
    fn hold_removals(&mut self) {
        let mut removals = std::mem::take(&mut self.files.git.kept_removals);
        removals.retain(|it| {
            it.path().symlink_metadata().is_err() && Repository::around(it.path()).is_some()
        });
        removals.iter().for_each(|change| self.hold(change));
        if let Some(names) = self.list(removals.iter().map(Change::path)) {
            self.notes.push(format!("git deleted {names}, which no commit of yours has; `vetto review` can put that back"));
        }
    }

    /// Says what came from remotes, and how the held changes leave git. `shown` are those that the
    /// session saw at its end.
    fn recap(&self, shown: &[Change]) -> Vec<String> {
        let (files, mut notes) = (&self.files, Vec::new());
        for (remote, paths) in &files.git.from_remotes {
            notes.extend(self.list(paths.iter().map(PathBuf::as_path).filter(|it| it.symlink_metadata().is_ok())).map(|names| {
                format!("git brought these from {remote}, as your own pull would, and your machine may run them: {names}")
            }));
        }
        for effect in ["delete", "revert"] {
            let has_it =
                |it: &&Change| files.held.contains(it) && it.effect_of_commit() == Some(effect);
            notes.extend(self.list(shown.iter().filter(has_it).map(Change::path)).map(|names| {
                format!("git checked out {names}, but your working tree gets that only with `vetto review apply`; until then a `git commit -a` there would {effect} it")
            }));
        }
        let unstaged =
            files.git.passed_over.iter().filter(|path| files.held.latest(path).is_some());
        notes.extend(self.list(unstaged.map(PathBuf::as_path)).map(|names| {
            format!("git did not stage these held changes, so no commit has them: {names}")
        }));
        let refused = files.git.unstageable.iter().filter(|path| files.held.latest(path).is_some());
        notes.extend(self.list(refused.map(PathBuf::as_path)).map(|names| {
            format!("git cannot stage {names} while it is held; run `vetto review apply`, then `git add` again")
        }));
        notes
    }

    fn list<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> Option<String> {
        list_paths(paths, &self.files.session.view.load().places)
    }

    fn sweep(&mut self) {
        let Context { view, bus, .. } = &self.files.session;
        let view = view.load();
        let places = &view.places;
        match self.files.journal.finish(&view) {
            Ok(swept) => {
                swept.held.iter().for_each(|change| self.files.questions.record(change));
                let record = |note: &String| bus.emit(Body::notice("sweep", note).into());
                self.notes.extend(
                    swept
                        .held_note(places)
                        .into_iter()
                        .chain(swept.left_notes(places).inspect(record)),
                );
            }
            Err(error) => {
                bus.emit(Body::error("sweep", &error).into());
                self.notes.push(format!("the sweep for planted files failed: {error}"));
            }
        }
    }
}

/// The change that a proposal makes to one of the host's files, if it makes any.
fn from_proposal(proposal: Proposal) -> Result<Option<Change>, Error> {
    let path = real_path(&proposal.path);
    let base = Content::at(&path).map_err(Error::at(&path))?;
    let file = |bytes| Content::File { bytes, executable: base.is_executable() };
    let change =
        Change::new(&path, &base, proposal.content.map_or(Content::Absent, file), &proposal.reason);
    Ok((change.content != base).then_some(change))
}
