//! What each kind of call does to one protected file.

use std::io;
use std::path::Path;

use rustix::fs::Mode;
use rustix::io::Errno;

use super::changes::{Changes, Step, complete, in_folder};
use super::{Guard, State};
use crate::fs::key;
use crate::git::{self, Index, Repository};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::{Access, Protection, Verdict};
use crate::protect::{Change, Content};

/// A call, and how its file stands.
pub struct Case<'a> {
    pub attempt: &'a Guarded,
    pub protection: Protection,
    pub reason: &'a str,
    pub on_host: Content,
    /// The held change that the sandbox takes to be in place.
    unapplied: Option<Change>,
}

impl Case<'_> {
    /// What the sandbox takes the file to hold.
    pub fn seen(&self) -> &Content {
        self.unapplied.as_ref().map_or(&self.on_host, |change| &change.content)
    }
}

const PROCEED: io::Result<Step> = Ok(Step::Rule(Ruling::Proceed));
const DONE: io::Result<Step> = Ok(Step::Rule(Ruling::Done));
/// The answer across file systems, upon which `mv` copies and deletes, in sight.
const COPY_INSTEAD: io::Result<Step> = fail(Errno::XDEV);

const fn fail(errno: Errno) -> io::Result<Step> {
    Ok(Step::Rule(Ruling::Fail(errno)))
}

impl Guard {
    pub(super) fn on_file(
        &self,
        state: &mut State,
        attempt: &Guarded,
        protection: Protection,
        reason: &str,
    ) -> io::Result<Step> {
        let (path, changes) = (&attempt.path, &mut state.changes);
        let (on_host, unapplied) = (Content::at(path)?, self.unapplied(changes, attempt, path));
        let case = &Case { attempt, protection, reason, on_host, unapplied };
        match &attempt.call {
            Call::MakeDir if self.0.parts.view.load().read_only_mount(path).is_some() => {
                in_folder(path, |folder, name| rustix::fs::mkdirat(folder, name, Mode::from(0o777)))
                    .map(Step::Rule)
            }
            Call::MakeDir | Call::Exec => PROCEED,
            Call::Other => Err(io::ErrorKind::PermissionDenied.into()),
            Call::RenameOnto { from } => self.rename_onto(changes, case, from),
            Call::Symlink { target } => self.link(changes, case, target),
            // A plain file in a folder's place brings nothing with it.
            _ if protection == Protection::Ancestor => PROCEED,
            Call::Open { .. } => self.open(state, case).map(Step::Rule),
            Call::Chmod { mode } => self.chmod(changes, case, *mode),
            Call::Delete => self.delete(changes, case),
            Call::RenameAway { to } => self.rename_away(case, to),
        }
    }

    fn rename_onto(&self, changes: &mut Changes, case: &Case, from: &Path) -> io::Result<Step> {
        if from.symlink_metadata().is_ok_and(|it| it.is_dir())
            || !self.0.parts.view.load().is_writable(from)
        {
            return COPY_INSTEAD;
        }
        if case.protection == Protection::Ancestor && !from.is_symlink() {
            return PROCEED;
        }
        let new = match self.unapplied(changes, case.attempt, from) {
            Some(draft) => self.withdraw(changes, &draft).map(|()| draft.content)?,
            None => Content::at(from)?,
        };
        if new == Content::Absent { fail(Errno::NOENT) } else { self.replace(changes, case, new) }
    }

    fn rename_away(&self, case: &Case, to: &Path) -> io::Result<Step> {
        let path = &case.attempt.path;
        if case.on_host == Content::Absent || self.is_new(path) {
            return PROCEED;
        }
        if case.unapplied.is_some() || !self.git_can_restore(case) {
            return COPY_INSTEAD;
        }
        // `git mv` does not copy, and the kernel does not move a file that has a mount.
        self.accept(case)?;
        match self.0.parts.view.load().check(to, Access::Rename, "git") {
            Verdict::Allow { record: true } => {
                case.on_host.put(to)?;
                Content::Absent.put(path).and(DONE)
            }
            // The call is judged again, for its other end.
            _ => PROCEED,
        }
    }

    fn link(&self, changes: &mut Changes, case: &Case, target: &Path) -> io::Result<Step> {
        let (attempt, link) = (case.attempt, Content::Link(target.into()));
        let is_internal = git::is_internal(key(&attempt.path));
        if case.on_host != Content::Absent {
            fail(Errno::EXIST)
        } else if is_internal && case.protection == Protection::Ancestor && target == "testing" {
            // This is how `git init` finds out whether the file system has links.
            PROCEED
        } else if attempt.is_git() && !is_internal {
            self.check_out_link(changes, attempt, case.reason, link).map(Step::Rule)
        } else {
            self.replace(changes, case, link)
        }
    }

    fn chmod(&self, changes: &mut Changes, case: &Case, mode: Option<u32>) -> io::Result<Step> {
        let (Some(mode), Content::File { bytes, .. }) = (mode, case.seen()) else {
            return if case.unapplied.is_some() { DONE } else { PROCEED };
        };
        let new = Content::File { bytes: bytes.clone(), executable: mode & 0o100 != 0 };
        match self.replace(changes, case, new)? {
            // It belongs to a write, which did not wait either.
            Step::Ask(change) if case.unapplied.is_some() => {
                self.ask_later(changes, change, &case.attempt.proc);
                DONE
            }
            step => Ok(step),
        }
    }

    fn delete(&self, changes: &mut Changes, case: &Case) -> io::Result<Step> {
        let (path, view) = (&case.attempt.path, self.0.parts.view.load());
        if case.on_host == Content::Absent {
            return case
                .unapplied
                .as_ref()
                .map_or(PROCEED, |draft| self.withdraw(changes, draft).and(DONE));
        }
        // What is still being written has not been judged, and must not come to count as known.
        if changes.writing.values().any(|it| it.attempt.path == *path) {
            return fail(Errno::BUSY);
        }
        if self.git_can_restore(case) {
            self.accept(case)?;
            self.withdraw_checkout(changes, case)?;
            Content::Absent.put(path)?;
            changes.removed.insert(path.clone(), case.on_host.clone());
            return DONE;
        }
        match crate::protect::nested_repository(&view, path) {
            _ if self.is_new(path) => PROCEED,
            Some(repository) => self.delete_with(repository, path).map(Step::Rule),
            // Husky deletes this and writes it again at each `npm install`, which must not fail.
            None if path.ends_with(".husky/_/husky.sh") => DONE,
            None => self.replace(changes, case, Content::Absent),
        }
    }

    /// Ends a call that makes `new` the file's content, or has it wait for the user.
    fn replace(&self, changes: &mut Changes, case: &Case, new: Content) -> io::Result<Step> {
        match self.propose(changes, case.attempt, case.reason, &case.on_host, new)? {
            Some(change) => Ok(Step::Ask(change)),
            None => complete(case.attempt).map(Step::Rule),
        }
    }

    /// Lets go of what git checked out here before, unless that may be the user's only copy.
    pub(super) fn withdraw_checkout(&self, changes: &mut Changes, case: &Case) -> io::Result<()> {
        let checkout = case.unapplied.as_ref().filter(|it| it.checked_out.is_some() && !it.swept);
        checkout.map_or(Ok(()), |checkout| self.withdraw(changes, checkout))
    }

    /// Lets git bring back what it takes away, if that is the user's.
    fn accept(&self, Case { attempt, on_host, .. }: &Case) -> io::Result<()> {
        if self.0.journal.is_suspect(&attempt.path) {
            return Ok(());
        }
        self.0.held.accept(&attempt.path, on_host).map_err(io::Error::other)
    }

    /// Whether the file came after the start, and has no mount over it.
    fn is_new(&self, path: &Path) -> bool {
        let view = self.0.parts.view.load();
        !view.findings.protected_files.iter().any(|it| it == path)
            && view.read_only_mount(path).is_none()
    }

    fn git_can_restore(&self, Case { attempt, on_host, .. }: &Case) -> bool {
        let path = &attempt.path;
        let is_tracked = || Repository::around(path).is_some_and(|it| Index::of(&it).tracks(path));
        attempt.is_git() && (is_tracked() || self.0.journal.origins.is_committed(path, on_host))
    }
}
