//! Deletions of protected files, and of the folders among them.

use std::io;
use std::path::Path;

use rustix::io::Errno;

use super::{DONE, Execution};
use crate::fs::{Folder, parent_and_name};
use crate::protect::Content;
use crate::protect::guard::decide::{Action, Guarding, Request, Seen, State, decide};
use crate::protect::guard::{Outcome, facts, git};

impl Execution<'_> {
    /// Decides a deletion or a move of `path`.
    pub(super) fn removal(&mut self, path: &Path, request: Request) -> io::Result<(Action, State)> {
        let mut state = facts::state(self.files, self.attempt, path);
        if state.guarding == Guarding::Protected
            && matches!(state.seen, Seen::HostFile | Seen::Draft { on_host: true })
        {
            state.may_go = facts::may_go(self.files, self.attempt, path)?;
        }
        Ok((decide(request, &state), state))
    }

    pub(super) fn remove(&mut self, path: &Path, request: Request) -> io::Result<Outcome> {
        let (action, state) = self.removal(path, request)?;
        let view = self.files.session.view.load_full();
        match action {
            Action::Withdraw => self.files.withdraw(path)?,
            Action::DeleteOnHost | Action::DeleteProvisionally => {
                let old = self.files.on_host(path)?;
                if action == Action::DeleteProvisionally {
                    self.files.journal.deleted(path, old, &facts::owner(&view, path))?;
                } else if self.attempt.is_git() {
                    git::note_removal(self.files, self.attempt, path, old)?;
                    self.events.watch_exit(self.attempt.host_pid);
                }
                self.files.land(path, &Content::Absent, None)?;
            }
            Action::Hold => {
                self.prepare(path, &state)?;
                self.copy_folder_around(path)?;
                self.files.set_draft(path, &Content::Absent, None)?;
                return self.hold(path, Content::Absent, None).and(DONE);
            }
            Action::AskFirst => {
                self.files.drop_draft(path)?;
                self.hold(path, Content::Absent, None)?;
                return Ok(Outcome::WaitFor(vec![path.to_owned()]));
            }
            Action::DeleteFolderOnHost => return self.remove_folder(path).and(DONE),
            action => return self.answer(action, path),
        }
        self.files.drop_draft(path).and(DONE)
    }

    fn remove_folder(&mut self, path: &Path) -> io::Result<()> {
        let copied = self.files.drafts.copied_folder(path);
        if copied.is_some_and(|top| top != path) {
            std::fs::remove_dir(self.files.drafts.file(path))?;
        } else if copied.is_some() && self.files.drafts.file(path).read_dir()?.next().is_some() {
            return Err(Errno::NOTEMPTY.into());
        }
        let (parent, name) = parent_and_name(path)?;
        match Folder::open(parent)?.remove(name) {
            Ok(()) => self.files.drafts.forget_folder(path),
            // The host's folder keeps the files whose deletion is held.
            Err(_) if copied.is_some_and(|top| top != path) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
