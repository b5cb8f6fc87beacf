//! Calls that change a file which the host runs later. The sandbox writes to a copy, and the
//! supervisor writes the file once the change has proved harmless or has been approved.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};

use super::checkouts::Checkouts;
use super::closes::Watch;
use super::writes::Writing;
use super::{Attempt, Guard, State, failure, give};
use crate::approval::held::{Change, Content, set_executable};
use crate::event::Ticket;
use crate::policy::git::{self, Index, OwnFile, Repository};
use crate::policy::pattern::key;
use crate::policy::{Access, Call, Protection, Refusal, Ruling, open_plain};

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
    pub links: Vec<(Attempt, Change, Content)>,
    pub checkouts: Checkouts,
}

impl Guard {
    pub(super) fn on_protected(
        &self,
        state: &mut State,
        attempt: &Attempt,
        refusal: &Refusal,
    ) -> Step {
        let (path, view) = (&attempt.path, self.0.parts.view.load());
        if attempt.access() == Access::Read {
            return Step::Rule(self.on_read(state, attempt).unwrap_or(Ruling::Proceed));
        }
        if self
            .secret_at(&mut state.secrets, path)
            .is_some_and(|it| !(it.tracked && attempt.is_git()))
        {
            return Step::Rule(self.on_secret(
                state,
                attempt,
                &Refusal { secret: true, ..refusal.clone() },
            ));
        }
        let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let step = match view.protection(path) {
            _ if let Call::RenameOnto { from } = &attempt.call
                && OwnFile::at(key(path)) == Some(OwnFile::Index)
                && *from == path.with_extension("lock") =>
            {
                self.end_checkout(&mut state.changes);
                state.changes.checkouts.save_index(from).map(|()| Step::Rule(Ruling::Proceed))
            }
            _ if is_folder && attempt.call == Call::Delete => {
                self.delete_folder(path).map(Step::Rule)
            }
            None => self.on_unprotected(attempt).map(Step::Rule),
            Some((Protection::Way, _)) if git::is_sample(key(path)) => {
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
        attempt: &Attempt,
    ) -> Option<Ruling> {
        let (path, held) = (&attempt.path, &self.0.held);
        match OwnFile::at(key(path)) {
            Some(OwnFile::Config) => self.read_config(secrets, attempt),
            Some(OwnFile::Index) => self.read_index(&mut changes.checkouts, attempt),
            Some(OwnFile::Exclusions) => self.read_exclusions(secrets, attempt),
            Some(OwnFile::Alternates) => self.read_alternates(attempt),
            None if self.0.parts.view.load().is_agents_own(path, attempt.proc.comm.as_str()) => {
                self.unapplied(changes, attempt, path).map(|it| give(it.content.bytes()))
            }
            None => changes.checkouts.read(held, attempt),
        }
    }

    /// A change to a file that the host would not run as things stand.
    fn on_unprotected(&self, attempt: &Attempt) -> io::Result<Ruling> {
        let (path, view) = (&attempt.path, self.0.parts.view.load());
        let is_sample = git::is_sample(key(path));
        match (&attempt.call, view.shield(path)) {
            (Call::Delete, Some(_)) if is_sample => {
                Content::Absent.put(path).map(|()| Ruling::Done)
            }
            // A bare repository is no longer known for one when its `HEAD` has gone.
            (Call::Delete, Some(_)) if let Some(repository) = view.nested_repository(path) => {
                self.delete_with(repository, path)
            }
            // `git init` copies its sample hooks like this.
            (Call::Open { mode, .. }, Some(_))
                if is_sample && attempt.has(libc::O_CREAT | libc::O_EXCL) =>
            {
                let file = open_plain(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
                set_executable(&file, mode & 0o100 != 0).map(|()| Ruling::Give(file.into()))
            }
            (_, Some(_)) if is_sample => Err(io::ErrorKind::PermissionDenied.into()),
            (Call::Delete | Call::RenameAway | Call::MakeDir | Call::Chmod { mode: None }, _) => {
                Ok(Ruling::Proceed)
            }
            _ => self.0.journal.written(path).map(|()| Ruling::Proceed),
        }
    }

    /// A folder runs nothing. Moving one is answered as across file systems, so that `mv` copies
    /// its files one by one, in sight.
    fn on_folder(&self, attempt: &Attempt) -> Ruling {
        let view = self.0.parts.view.load();
        let holds_files = || view.protected_files().iter().any(|it| it.starts_with(&attempt.path));
        match attempt.call {
            Call::RenameOnto { .. } => Ruling::Fail(libc::EXDEV),
            Call::RenameAway if holds_files() => Ruling::Fail(libc::EXDEV),
            _ => Ruling::Proceed,
        }
    }

    /// An empty folder may go in spite of its mount, unless the project's repository needs it.
    fn delete_folder(&self, path: &Path) -> io::Result<Ruling> {
        let view = self.0.parts.view.load();
        let mounted = view.shield(path).or(view.entry(path)).is_some();
        let may_go = view.nested_repository(path).is_some() || !git::is_internal(key(path));
        if !mounted || !may_go {
            return Ok(Ruling::Proceed);
        }
        in_folder(path, |folder, name| rustix::fs::unlinkat(folder, name, AtFlags::REMOVEDIR))
    }

    /// Deletes a file of a nested repository. `rm -r` goes in any order, so only the sweep can tell
    /// whether all of the repository went. It puts the file back if not.
    fn delete_with(&self, repository: &Path, path: &Path) -> io::Result<Ruling> {
        match Content::at(path)? {
            Content::Absent => return Ok(Ruling::Fail(libc::ENOENT)),
            content => self.0.journal.deleted(path, content, repository)?,
        }
        Content::Absent.put(path).map(|()| Ruling::Done)
    }

    fn on_file(
        &self,
        state: &mut State,
        attempt: &Attempt,
        protection: Protection,
        reason: &str,
    ) -> io::Result<Step> {
        let (path, view) = (&attempt.path, self.0.parts.view.load());
        let rule = |ruling| Ok(Step::Rule(ruling));
        let on_host = Content::at(path)?;
        let unapplied = self.unapplied(&mut state.changes, attempt, path);
        let seen = unapplied.as_ref().map_or(&on_host, |change| &change.content);
        let is_new = !view.protected_files().contains(path) && view.shield(path).is_none();
        let new = match (&attempt.call, seen) {
            (Call::MakeDir, _) if view.shield(path).is_some() => {
                return in_folder(path, |folder, name| {
                    rustix::fs::mkdirat(folder, name, Mode::from(0o777))
                })
                .map(Step::Rule);
            }
            (Call::RenameOnto { from }, _)
                if from.symlink_metadata().is_ok_and(|it| it.is_dir())
                    || !view.is_writable(from) =>
            {
                return rule(Ruling::Fail(libc::EXDEV));
            }
            (Call::RenameOnto { from }, _)
                if protection == Protection::Way && !from.is_symlink() =>
            {
                return rule(Ruling::Proceed);
            }
            (Call::RenameOnto { from }, _) => {
                match self.unapplied(&mut state.changes, attempt, from) {
                    Some(draft) => {
                        self.withdraw(&mut state.changes, &draft)?;
                        draft.content
                    }
                    None => Some(Content::at(from)?)
                        .filter(|it| *it != Content::Absent)
                        .ok_or(rustix::io::Errno::NOENT)?,
                }
            }
            (Call::Symlink { .. }, _) if on_host != Content::Absent => {
                return rule(Ruling::Fail(libc::EEXIST));
            }
            // This is how `git init` finds out whether the file system has links.
            (Call::Symlink { target }, _)
                if protection == Protection::Way
                    && git::is_internal(key(path))
                    && target == "testing" =>
            {
                return rule(Ruling::Proceed);
            }
            (Call::Symlink { target }, _) if attempt.is_git() && !git::is_internal(key(path)) => {
                let link = Content::Link(target.into());
                return self
                    .check_out_link(&mut state.changes, attempt, reason, link)
                    .map(Step::Rule);
            }
            (Call::Symlink { target }, _) => Content::Link(target.into()),
            (Call::MakeDir | Call::Exec, _) => return rule(Ruling::Proceed),
            _ if protection == Protection::Way && attempt.call != Call::Other => {
                return rule(Ruling::Proceed);
            }
            (Call::Open { .. }, _) => {
                return self
                    .open(state, attempt, protection, reason, on_host.clone(), seen)
                    .map(Step::Rule);
            }
            (Call::Chmod { mode: Some(mode) }, Content::File { bytes, .. }) => {
                Content::File { bytes: bytes.clone(), executable: mode & 0o100 != 0 }
            }
            (Call::Chmod { .. }, _) => {
                return rule(if unapplied.is_some() { Ruling::Done } else { Ruling::Proceed });
            }
            (Call::Delete, _) if let (Some(draft), Content::Absent) = (&unapplied, &on_host) => {
                return self.withdraw(&mut state.changes, draft).map(|()| Step::Rule(Ruling::Done));
            }
            (Call::Delete | Call::RenameAway, _) if on_host == Content::Absent => {
                return rule(Ruling::Proceed);
            }
            // What is still being written has not been judged, and must not come to count as known.
            (Call::Delete, _)
                if state.changes.writing.values().any(|it| it.attempt.path == *path) =>
            {
                return rule(Ruling::Fail(libc::EBUSY));
            }
            (Call::Delete, _) if attempt.is_git() && self.git_can_restore(path, &on_host) => {
                if !self.0.journal.is_suspect(path) {
                    self.0.held.accept(path, &on_host).map_err(io::Error::other)?;
                }
                if let Some(checkout) = unapplied.filter(|it| it.checked_out.is_some()) {
                    self.withdraw(&mut state.changes, &checkout)?;
                }
                Content::Absent.put(path)?;
                state.changes.removed.insert(path.clone(), on_host);
                return rule(Ruling::Done);
            }
            (Call::Delete | Call::RenameAway, _) if is_new => return rule(Ruling::Proceed),
            (Call::Delete, _) if let Some(repository) = view.nested_repository(path) => {
                return self.delete_with(repository, path).map(Step::Rule);
            }
            (Call::Delete, _) => Content::Absent,
            (Call::RenameAway, _) => return rule(Ruling::Fail(libc::EXDEV)),
            (Call::Other, _) => return Err(io::ErrorKind::PermissionDenied.into()),
        };
        let waits = !matches!(attempt.call, Call::Chmod { .. }) || unapplied.is_none();
        match self.propose(&mut state.changes, attempt, reason, &on_host, new)? {
            Some(change) if waits => return Ok(Step::Ask(change)),
            Some(change) => self.ask_later(&mut state.changes, change, &attempt.proc),
            None => {}
        }
        complete(attempt).map(Step::Rule)
    }

    fn git_can_restore(&self, path: &Path, content: &Content) -> bool {
        Repository::around(path).is_some_and(|it| Index::of(&it).tracks(path))
            || self.0.journal.origins.is_committed(path, content)
    }

    /// The held change to `path` that the sandbox takes to be in place.
    fn unapplied(&self, changes: &mut Changes, attempt: &Attempt, path: &Path) -> Option<Change> {
        let own = self.0.parts.view.load().is_agents_own(path, attempt.proc.comm.as_str());
        let change = match own || changes.proposed.contains_key(path) {
            true => self.0.held.latest(path),
            false => changes.checkouts.at(&self.0.held, path),
        }?;
        (change.content != Content::Absent && !change.is_stale(&Content::at(path).ok()?))
            .then_some(change)
    }

    fn withdraw(&self, changes: &mut Changes, change: &Change) -> io::Result<()> {
        self.0.held.discard(change).map_err(io::Error::other)?;
        changes.proposed.remove(change.path());
        changes.tickets.remove(change.path());
        Ok(())
    }
}

/// Does the rest of a call whose change has been applied.
pub fn complete(attempt: &Attempt) -> io::Result<Ruling> {
    if let Call::RenameOnto { from } = &attempt.call
        && *from != attempt.path
    {
        Content::Absent.put(from)?;
    }
    Ok(Ruling::Done)
}

/// Does for the sandbox what its read-only mount would refuse.
fn in_folder(
    path: &Path,
    act: impl FnOnce(&File, &std::ffi::OsStr) -> rustix::io::Result<()>,
) -> io::Result<Ruling> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(rustix::io::Errno::INVAL)?;
    act(&open_plain(folder, OFlags::PATH)?, name)?;
    Ok(Ruling::Done)
}
