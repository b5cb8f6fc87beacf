//! What becomes of a finished change to a protected file: it is applied if it is harmless, and
//! else held while the user is asked.

use std::io;
use std::path::Path;

use super::changes::{Changes, complete};
use super::{Guard, State, answers, failure};
use crate::event::{Proc, Ticket};
use crate::observe::{Done, Guarded, Ruling};
use crate::policy::{Grant, Refusal};
use crate::protect::{Change, Content, is_harmless};

/// A held change that the user is being asked about. However the question ends, a change that is
/// still held then is recorded as such.
struct Question(Guard, Change);

impl Drop for Question {
    fn drop(&mut self) {
        if self.0.0.held.contains(&self.1) {
            self.0.report_held(&self.1);
        }
    }
}

impl Guard {
    pub(super) fn needs_no_approval(
        &self,
        attempt: &Guarded,
        old: &Content,
        new: &Content,
    ) -> bool {
        let path = &attempt.path;
        is_harmless(&self.0.parts.view.load(), path, old, new)
            || (attempt.is_git() && *new != Content::Absent && self.0.journal.is_users(path, new))
    }

    /// Notes that `path` is as it should be. If git made it anew, it gets its read-only mount back.
    pub(super) fn settle(&self, path: &Path) -> io::Result<()> {
        self.0.journal.settled(path)?;
        let view = self.0.parts.view.load();
        match view.read_only_mount(path).filter(|entry| entry.path == path && path.is_file()) {
            Some(entry) => {
                self.0.parts.control.expose(std::slice::from_ref(entry)).map_err(io::Error::other)
            }
            None => Ok(()),
        }
    }

    /// Applies a change that needs no approval. Holds any other, and returns it if the user
    /// should be asked.
    pub(super) fn propose(
        &self,
        changes: &mut Changes,
        attempt: &Guarded,
        reason: &str,
        old: &Content,
        mut new: Content,
    ) -> io::Result<Option<Change>> {
        let path = &attempt.path;
        if let Content::File { bytes, .. } = &mut new
            && self.without_credentials(path, old.bytes()).is_some()
        {
            *bytes =
                crate::secrets::restore("config", old.bytes(), bytes).map_err(io::Error::other)?;
        }
        if self.needs_no_approval(attempt, old, &new) {
            if *old != new {
                new.put(path)?;
                self.0.journal.settled(path)?;
            }
            return Ok(None);
        }
        let own = super::is_agents_own(&self.0.parts.view.load(), attempt, path);
        let missed = (own && *old == Content::Absent).then(|| self.0.held.latest(path)).flatten();
        let new = missed.and_then(|earlier| answers::added(&earlier.content, &new)).unwrap_or(new);
        let mut change = Change::new(path, old, new, reason);
        change.checked_out = changes.checkouts.at(&self.0.held, path).and_then(|it| it.checked_out);
        self.keep(changes, &change)?;
        if own {
            self.report_held(&change);
            return Ok(None);
        }
        Ok(Some(change))
    }

    pub(super) fn keep(&self, changes: &mut Changes, change: &Change) -> io::Result<()> {
        let held = &self.0.held;
        held.keep(change).map_err(io::Error::other)?;
        if change.checked_out.is_some() {
            changes.checkouts.all(held).insert(change.path().to_owned(), change.clone());
        }
        Ok(())
    }

    /// Asks about a change whose call has already returned.
    pub(super) fn ask_later(&self, changes: &mut Changes, change: Change, proc: &Proc) {
        let path = change.path().to_owned();
        if let Some(ticket) = self.ask(changes, change, proc, |_| ()) {
            changes.tickets.insert(path, ticket);
        }
    }

    /// Asks about a change while its call waits.
    pub(super) fn ask_first(
        &self,
        state: &mut State,
        attempt: &Guarded,
        refusal: &Refusal,
        change: Change,
        reply: Done<Ruling>,
    ) -> Option<Ticket> {
        let (guard, waiting, refusal) = (self.clone(), attempt.clone(), refusal.clone());
        state.changes.proposed.remove(change.path());
        self.ask(&mut state.changes, change, &attempt.proc, move |applied| {
            reply(match applied {
                true => complete(&waiting).unwrap_or_else(|error| failure(&error)),
                false => guard.refuse(&waiting, &refusal),
            });
        })
    }

    /// `then` learns whether the change was applied. The same change is not asked about twice in a
    /// row, since programs try a plain write when their rename fails.
    fn ask(
        &self,
        changes: &mut Changes,
        change: Change,
        proc: &Proc,
        then: impl FnOnce(bool) + Send + 'static,
    ) -> Option<Ticket> {
        let path = change.path().to_owned();
        if changes
            .proposed
            .insert(path.clone(), change.id.clone())
            .is_some_and(|id| id == change.id)
        {
            return None;
        }
        changes.tickets.remove(&path);
        let diff =
            Content::at(&path).unwrap_or_default().diff(&change.content, &self.0.parts.redactor);
        let grant = Grant::Change { path, diff };
        let question = Question(self.clone(), change);
        let answered = move |scope: Option<_>| {
            let Question(Guard(shared), change) = &question;
            let applied = scope.is_some() && shared.held.apply(change, false).is_ok();
            if applied {
                // Without the note, the sweep only names the file.
                let _ = shared.journal.settled(change.path());
            }
            drop(question);
            then(applied);
        };
        Some(self.0.parts.asker.ask(grant, Some(proc.clone()), Box::new(answered)))
    }
}
