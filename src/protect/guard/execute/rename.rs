//! Renames. The observer asks about the old name first, and then about the new one.

use std::io;
use std::path::Path;

use rustix::io::Errno;

use super::save::Save;
use super::{DONE, Execution, PROCEED};
use crate::agent::hooks::is_dotenv;
use crate::observe::Ruling;
use crate::policy::{Access, Protection, Verdict};
use crate::protect::guard::Outcome;
use crate::protect::guard::decide::{Action, Guarding, Request, State};
use crate::protect::{Content, host, protection};

impl Execution<'_> {
    pub(super) fn rename_onto(&mut self, state: &State, from: &Path) -> io::Result<Outcome> {
        if !self.files.session.view.load().is_writable(from) {
            return Err(Errno::XDEV.into());
        }
        let (content, mode) = self.files.seen(from)?;
        if content == Content::Absent {
            return Err(Errno::NOENT.into());
        } else if from == self.attempt.path {
            return DONE;
        }
        let is_guards = self.files.drafts.all.contains_key(from)
            || protection(&self.files.session.view.load(), from).is_some();
        let mut state = *state;
        // The kernel cannot move a file that only the guard has, or may have to keep.
        if is_guards && state.guarding == Guarding::ByContent {
            state.guarding = Guarding::Protected;
        }
        match self.save(&state, Save { content, mode, is_drafted: false })? {
            Outcome::Rule(Ruling::Done) => self.remove_source(from),
            other => Ok(other),
        }
    }

    /// Removes the old name of a file that was renamed.
    fn remove_source(&mut self, from: &Path) -> io::Result<Outcome> {
        if let Outcome::Rule(Ruling::Proceed) = self.remove(from, Request::MoveAway)? {
            host::put(&self.files.session.view.load().places, from, &Content::Absent, None)?;
        }
        DONE
    }

    pub(super) fn rename_away(&mut self, to: &Path) -> io::Result<Outcome> {
        let (path, view) = (&self.attempt.path, self.files.session.view.load_full());
        let action = self.removal(path, Request::MoveAway)?.0;
        if matches!(action, Action::Proceed | Action::Fail(_) | Action::Deny) {
            return self.answer(action, path);
        }
        let is_judged = protection(&view, to).is_some_and(|(it, _)| it != Protection::Ancestor)
            || is_dotenv(to)
            || self.files.drafts.all.contains_key(to);
        match view.check(to, Access::Rename, self.attempt.proc.comm.as_str()) {
            // The call is judged again for its other end, which then moves the content.
            Verdict::Protected(_) | Verdict::Covered(_) if is_judged => PROCEED,
            Verdict::Allow { record: true } if to.parent().is_some_and(Path::is_dir) => {
                let (content, mode) = self.files.seen(path)?;
                host::put(&view.places, to, &content, mode)?;
                self.remove_source(path)
            }
            _ => Err(Errno::XDEV.into()),
        }
    }
}
