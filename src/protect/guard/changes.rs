//! Calls that change a file which the host runs later. The sandbox writes to a copy, and the
//! supervisor writes the file once the change has proved harmless or has been approved.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, OFlags};
use rustix::io::Errno;

use super::checkouts::Checkouts;
use super::closes::Watch;
use super::writes::Writing;
use super::{Guard, State, failure, give};
use crate::event::Ticket;
use crate::fs::{key, open_no_symlinks, set_executable};
use crate::git::{self, OwnFile};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::{Access, Protection, Refusal};
use crate::protect::{Change, Content};

pub enum Step {
    Rule(Ruling),
    /// The change is held, and the call waits for the user.
    Ask(Change),
}

#[derive(Default)]
pub struct Changes {
    pub writing: HashMap<Watch, Writing>,
    /// The id of the latest change to each path that was held in this session.
    pub proposed: HashMap<PathBuf, String>,
    /// The open questions about changes whose calls have already returned.
    pub tickets: HashMap<PathBuf, Ticket>,
    /// What git took out of the working tree, in the checkout that is under way.
    pub removed: HashMap<PathBuf, Content>,
    /// The links that git is checking out and that will be held, each with what was there before.
    pub links: Vec<(Guarded, Change, Content)>,
    pub checkouts: Checkouts,
}

impl Guard {
    pub(super) fn on_protected(
        &self,
        state: &mut State,
        attempt: &Guarded,
        refusal: &Refusal,
    ) -> Step {
        let (path, view) = (&attempt.path, self.0.parts.view.load());
        if attempt.access() == Access::Read {
            return Step::Rule(self.on_read(state, attempt).unwrap_or(Ruling::Proceed));
        }
        let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let step = match crate::protect::protection(&view, path) {
            _ if let Call::RenameOnto { from } = &attempt.call
                && OwnFile::at(key(path)) == Some(OwnFile::Index)
                && *from == path.with_extension("lock") =>
            {
                self.end_checkout(&mut state.changes);
                state
                    .changes
                    .checkouts
                    .save_index(attempt, from)
                    .map(|()| Step::Rule(Ruling::Proceed))
            }
            _ if is_folder && attempt.call == Call::Delete => {
                self.delete_folder(path).map(Step::Rule)
            }
            None => self.on_unprotected(attempt).map(Step::Rule),
            Some((Protection::Ancestor, _)) if git::is_sample(key(path)) => {
                self.on_unprotected(attempt).map(Step::Rule)
            }
            Some(_) if is_folder => Ok(Step::Rule(self.on_folder(attempt))),
            Some((protection, rule)) => self.on_file(state, attempt, protection, &rule.value),
        };
        step.unwrap_or_else(|error| match error.raw_os_error() {
            Some(_) => Step::Rule(failure(&error)),
            None => Step::Rule(self.refuse(attempt, refusal)),
        })
    }

    /// The file that a read gets, if that is not the host's.
    fn on_read(
        &self,
        State { changes, secrets, .. }: &mut State,
        attempt: &Guarded,
    ) -> Option<Ruling> {
        let path = &attempt.path;
        match OwnFile::at(key(path)) {
            Some(OwnFile::Config) => None,
            Some(OwnFile::Index) => self.read_index(&mut changes.checkouts, attempt),
            Some(OwnFile::Exclusions) => self.read_exclusions(secrets, attempt),
            Some(OwnFile::Alternates) => self.read_alternates(attempt),
            None if super::is_agents_own(&self.0.parts.view.load(), attempt, path) => {
                self.unapplied(changes, attempt, path).map(|it| give(it.content.bytes()))
            }
            None => self.read_checkout(&mut changes.checkouts, attempt),
        }
    }

    /// A change to a file that the host would not run as things stand.
    fn on_unprotected(&self, attempt: &Guarded) -> io::Result<Ruling> {
        let (path, view) = (&attempt.path, self.0.parts.view.load());
        let is_sample = git::is_sample(key(path));
        match (&attempt.call, view.read_only_mount(path)) {
            (Call::Delete, Some(_)) if is_sample => {
                Content::Absent.put(path).map(|()| Ruling::Done)
            }
            // A bare repository is no longer known for one when its `HEAD` has gone.
            (Call::Delete, Some(_))
                if let Some(repository) = crate::protect::nested_repository(&view, path) =>
            {
                self.delete_with(repository, path)
            }
            // `git init` copies its sample hooks like this.
            (Call::Open { mode, .. }, Some(_))
                if is_sample && attempt.has(libc::O_CREAT | libc::O_EXCL) =>
            {
                let file = open_no_symlinks(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
                set_executable(&file, mode & 0o100 != 0).map(|()| Ruling::Give(file.into()))
            }
            (_, Some(_)) if is_sample => Err(io::ErrorKind::PermissionDenied.into()),
            (
                Call::Delete | Call::RenameAway { .. } | Call::MakeDir | Call::Chmod { mode: None },
                _,
            ) => Ok(Ruling::Proceed),
            _ => self.0.journal.written(path).map(|()| Ruling::Proceed),
        }
    }

    /// A folder runs nothing. Moving one is answered as across file systems, so that `mv` copies
    /// its files one by one, in sight.
    fn on_folder(&self, attempt: &Guarded) -> Ruling {
        let view = self.0.parts.view.load();
        let holds_files =
            || view.findings.protected_files.iter().any(|it| it.starts_with(&attempt.path));
        match attempt.call {
            Call::RenameOnto { .. } => Ruling::Fail(Errno::XDEV),
            Call::RenameAway { .. } if holds_files() => Ruling::Fail(Errno::XDEV),
            _ => Ruling::Proceed,
        }
    }

    /// An empty folder may go in spite of its mount, unless the project's repository needs it.
    fn delete_folder(&self, path: &Path) -> io::Result<Ruling> {
        let view = self.0.parts.view.load();
        let mounted = view.read_only_mount(path).or(view.entry(path)).is_some();
        let may_go = crate::protect::nested_repository(&view, path).is_some()
            || !git::is_internal(key(path));
        if !mounted || !may_go {
            return Ok(Ruling::Proceed);
        }
        in_folder(path, |folder, name| rustix::fs::unlinkat(folder, name, AtFlags::REMOVEDIR))
    }

    /// Deletes a file of a nested repository. `rm -r` goes in any order, so only the sweep can tell
    /// whether all of the repository went. It puts the file back if not.
    pub(super) fn delete_with(&self, repository: &Path, path: &Path) -> io::Result<Ruling> {
        match Content::at(path)? {
            Content::Absent => return Ok(Ruling::Fail(Errno::NOENT)),
            content => self.0.journal.deleted(path, content, repository)?,
        }
        Content::Absent.put(path).map(|()| Ruling::Done)
    }

    /// The held change to `path` that the sandbox takes to be in place.
    pub(super) fn unapplied(
        &self,
        changes: &mut Changes,
        attempt: &Guarded,
        path: &Path,
    ) -> Option<Change> {
        let own = super::is_agents_own(&self.0.parts.view.load(), attempt, path);
        let change = match own || changes.proposed.contains_key(path) {
            true => self.0.held.latest(path),
            false => changes.checkouts.at(&self.0.held, path),
        }?;
        (change.content != Content::Absent && !change.is_stale(&Content::at(path).ok()?))
            .then_some(change)
    }

    pub(super) fn withdraw(&self, changes: &mut Changes, change: &Change) -> io::Result<()> {
        self.0.held.discard(change).map_err(io::Error::other)?;
        changes.proposed.remove(change.path());
        changes.tickets.remove(change.path());
        Ok(())
    }
}

/// Does the rest of a call whose change has been applied.
pub fn complete(attempt: &Guarded) -> io::Result<Ruling> {
    if let Call::RenameOnto { from } = &attempt.call
        && *from != attempt.path
    {
        Content::Absent.put(from)?;
    }
    Ok(Ruling::Done)
}

/// Does for the sandbox what its read-only mount would refuse.
pub fn in_folder(
    path: &Path,
    act: impl FnOnce(&File, &std::ffi::OsStr) -> rustix::io::Result<()>,
) -> io::Result<Ruling> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    act(&open_no_symlinks(folder, OFlags::PATH)?, name)?;
    Ok(Ruling::Done)
}
