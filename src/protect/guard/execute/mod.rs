//! Carries out the decision on a call to a protected file.

mod open;
mod remove;
mod rename;
mod save;

use std::io;
use std::path::Path;

use rustix::io::Errno;

use super::decide::{Action, Guarding, Request, Seen, State, decide};
use super::events::Events;
use super::files::Files;
use super::{Outcome, facts};
use crate::fs::{Folder, key, parent_and_name};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::Access;
use crate::protect::Content;
use save::Save;

const PROCEED: io::Result<Outcome> = Ok(Outcome::Rule(Ruling::Proceed));
const DONE: io::Result<Outcome> = Ok(Outcome::Rule(Ruling::Done));

pub struct Execution<'a> {
    pub files: &'a mut Files,
    pub events: &'a mut Events,
    pub attempt: &'a Guarded,
}

impl Execution<'_> {
    pub fn call(&mut self) -> io::Result<Outcome> {
        let (attempt, path) = (self.attempt, &self.attempt.path);
        let state = facts::state(self.files, attempt, path);
        let State { guarding, seen, .. } = state;
        let exists = !matches!(seen, Seen::Nothing | Seen::Deleted);
        let has_draft = matches!(seen, Seen::Draft { .. } | Seen::Deleted);
        let is_unprotected = matches!(guarding, Guarding::NotYet | Guarding::History) && !has_draft;
        let mode_matters = match seen {
            Seen::HostFile => guarding != Guarding::ByContent,
            _ => matches!(seen, Seen::Draft { .. }),
        };
        let write = Request::Write { create: true, exclusive: false };
        // The calls that bring content are decided in `save`, once its origin is known.
        let request = match &attempt.call {
            Call::Open { .. } if attempt.access() == Access::Read => Request::Read,
            Call::Open { .. } if attempt.only_reads() && exists => Request::Read,
            Call::Open { .. } => Request::Write {
                create: attempt.has(libc::O_CREAT),
                exclusive: attempt.has(libc::O_CREAT | libc::O_EXCL),
            },
            Call::Delete => return self.remove(path, Request::Delete),
            Call::RenameAway { to } => return self.rename_away(to),
            Call::MakeDir => Request::MakeFolder,
            Call::Exec | Call::Chmod { mode: None } => Request::Touch,
            Call::Other => Request::Other,
            _ if is_unprotected => write,
            Call::Chmod { mode: Some(mode) } if mode_matters => return self.chmod(&state, *mode),
            Call::Chmod { .. } => Request::Touch,
            Call::RenameOnto { from } if from.is_dir() && !from.is_symlink() => {
                Request::MoveFolderHere
            }
            Call::RenameOnto { from } if guarding == Guarding::Ancestor && !from.is_symlink() => {
                write
            }
            Call::RenameOnto { from } => return self.rename_onto(&state, from),
            Call::Symlink { .. } if exists => Request::Write { create: true, exclusive: true },
            Call::Symlink { target } => {
                let content = Content::Link(target.into());
                return self.save(&state, Save { content, mode: None, is_drafted: false });
            }
        };
        match decide(request, &state) {
            Action::ReadDraft => self.read_draft(),
            Action::WriteDraft => self.write_draft(&state),
            Action::WriteThrough => self.write_through(&state),
            Action::MakeFolderOnHost => self.make_folder(path).and(DONE),
            action => self.answer(action, path),
        }
    }

    /// The actions that change no file.
    fn answer(&self, action: Action, path: &Path) -> io::Result<Outcome> {
        match action {
            Action::Proceed => PROCEED,
            Action::ProceedAndNote => self.files.journal.written(path).and(PROCEED),
            Action::Succeed => DONE,
            Action::Fail(errno) => Err(errno.into()),
            _ => Ok(Outcome::Deny),
        }
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        Folder::create(path, 0o777)?;
        if self.files.drafts.copied_folder(path).is_some() {
            Folder::create(&self.files.drafts.file(path), 0o755)?;
        }
        Ok(())
    }

    /// Gets the folders ready for a draft at `path`. Fails where the kernel would fail to make a file.
    fn prepare(&mut self, path: &Path, state: &State) -> io::Result<()> {
        Folder::open(parent_and_name(path)?.0)?;
        if !self.files.drafts.all.contains_key(path) && self.files.held.is_full() {
            return Err(Errno::DQUOT.into());
        }
        // To git, copies of the folder's other files would all look changed. An agent keeps a
        // descriptor of the folder, through which it would not find the copy.
        if self.looks_again(state) { Ok(()) } else { self.copy_folder_around(path) }
    }

    fn copy_folder_around(&mut self, path: &Path) -> io::Result<()> {
        let folder = facts::protected_folder(&self.files.session.view.load(), path);
        folder.map_or(Ok(()), |it| self.files.copy_folder(it))
    }

    /// Whether the caller will check its write with `stat`, as git in a checkout and an agent do.
    fn looks_again(&self, state: &State) -> bool {
        state.checks_out || self.files.session.is_agent(&self.attempt.proc)
    }

    /// `stat` finds a new file only if it is mounted, and a mount needs a file to lie on.
    fn add_placeholder_if_needed(&mut self, state: &State) -> io::Result<()> {
        let path = &self.attempt.path;
        // A hook manager takes the new hook's mode from `stat`. Git runs no empty placeholder.
        let is_unmounted_hook =
            !state.has_mounts && state.in_protected_folder && crate::git::is_internal(key(path));
        if self.looks_again(state) || is_unmounted_hook || self.files.session.is_answers_file(path)
        {
            self.files.add_placeholder(path)?;
        }
        Ok(())
    }
}
