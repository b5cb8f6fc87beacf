//! Protected files that the sandbox opens for writing. Their content is known, and judged, only
//! when they are closed.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::changes::Changes;
use super::closes::Watch;
use super::files::Case;
use super::git::Command;
use super::{Guard, State};
use crate::event::Body;
use crate::fs::{key, open_no_symlinks, set_executable};
use crate::git::{self, Repository, Role};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::Protection;
use crate::protect::{Change, Content};

/// The most files that are open for a change.
const MAX_OPEN: usize = 10_000;

/// A file that the sandbox has open for writing.
pub struct Writing {
    pub attempt: Guarded,
    reason: String,
    target: Target,
}

enum Target {
    Copy(tempfile::TempPath),
    /// Git reads back what it writes, so it gets the file itself, which held `before`.
    Real {
        before: Content,
        unstashed: bool,
    },
}

impl Guard {
    /// Opens a file for the sandbox to write, whose content is judged when it is closed.
    pub(super) fn open(&self, state: &mut State, case: &Case) -> io::Result<Ruling> {
        let &Case { attempt, protection, reason, ref on_host, .. } = case;
        let (path, seen, absent) = (&attempt.path, case.seen(), *on_host == Content::Absent);
        let Call::Open { flags, mode } = attempt.call else { return Ok(Ruling::Proceed) };
        match seen {
            Content::Absent if !attempt.has(libc::O_CREAT) => {
                return Ok(Ruling::Fail(Errno::NOENT));
            }
            _ if !absent && attempt.has(libc::O_CREAT | libc::O_EXCL) => {
                return Ok(Ruling::Fail(Errno::EXIST));
            }
            _ if state.changes.writing.len() >= MAX_OPEN => return Ok(Ruling::Fail(Errno::NFILE)),
            _ => {}
        }
        let kept = OFlags::from_bits_retain(flags as u32) & (OFlags::RDWR | OFlags::APPEND);
        let flags = if kept.contains(OFlags::RDWR) { kept } else { kept | OFlags::WRONLY };
        let checks_out = absent && attempt.has(libc::O_EXCL) && !git::is_internal(key(path));
        let points = protection == Protection::Git(Role::Pointer) && attempt.has(libc::O_TRUNC);
        let fresh = absent && (checks_out || *seen == Content::Absent);
        let executable = if fresh { mode & 0o100 != 0 } else { seen.is_executable() };
        let (file, target) = if attempt.is_git() && (checks_out || points) {
            let before = state.changes.removed.remove(path).unwrap_or_else(|| on_host.clone());
            self.withdraw_checkout(&mut state.changes, case)?;
            self.0.journal.unjudged(path, before.clone())?;
            // A new inode, so that no other name shares what is written.
            Content::Absent.put(path)?;
            let unstashed = Command::is(attempt, "stash");
            (
                open_no_symlinks(path, flags | OFlags::CREATE | OFlags::EXCL)?,
                Target::Real { before, unstashed },
            )
        } else {
            let mut copy = self.0.held.stage()?;
            if !attempt.has(libc::O_TRUNC) && !attempt.has(libc::O_EXCL) {
                let shown = self.without_credentials(path, seen.bytes());
                copy.write_all(shown.as_deref().unwrap_or(seen.bytes()))?;
            }
            let copy = copy.into_temp_path();
            (open_no_symlinks(&copy, flags)?, Target::Copy(copy))
        };
        set_executable(&file, executable)?;
        let writing = Writing { attempt: attempt.clone(), reason: reason.to_owned(), target };
        state.changes.writing.insert(self.watch(&mut state.closes, &file)?, writing);
        Ok(Ruling::Give(file.into()))
    }

    /// Judges a file that the sandbox has closed.
    pub(super) fn closed(&self, changes: &mut Changes, watch: Watch) {
        let Some(Writing { attempt, reason, target }) = changes.writing.remove(&watch) else {
            return;
        };
        let judged = match target {
            Target::Copy(copy) => self.judge_copy(changes, &attempt, &reason, &copy),
            Target::Real { before, unstashed } => {
                self.judge_in_place(changes, &attempt, &reason, &before, unstashed)
            }
        };
        self.conclude(changes, &attempt, judged);
    }

    fn conclude(
        &self,
        changes: &mut Changes,
        attempt: &Guarded,
        judged: io::Result<Option<Change>>,
    ) {
        match judged {
            Ok(Some(change)) => self.ask_later(changes, change, &attempt.proc),
            Ok(None) => {}
            Err(error) => {
                let cause = format!("{} was left as it was: {error}", attempt.path.display());
                self.0.parts.bus.emit(Body::error("hold a change", cause).into());
            }
        }
    }

    fn judge_copy(
        &self,
        changes: &mut Changes,
        attempt: &Guarded,
        reason: &str,
        copy: &Path,
    ) -> io::Result<Option<Change>> {
        let (old, mut new) = (Content::at(&attempt.path)?, Content::at(copy)?);
        // `chmod +x` finds no file while a new script is held.
        if let (Content::Absent, Content::File { bytes, executable }) = (&old, &mut new) {
            *executable |= bytes.starts_with(b"#!");
        }
        self.propose(changes, attempt, reason, &old, new)
    }

    /// Lets what git wrote stay, or puts back what was there `before` and holds it.
    fn judge_in_place(
        &self,
        changes: &mut Changes,
        attempt: &Guarded,
        reason: &str,
        before: &Content,
        unstashed: bool,
    ) -> io::Result<Option<Change>> {
        let path = &attempt.path;
        let new = Content::at(path);
        if new.as_ref().is_ok_and(|new| {
            *new == Content::Absent || self.needs_no_approval(attempt, before, new)
        }) {
            return self.settle(path).map(|()| None);
        }
        self.put_back(path, before)?;
        // A stash holds the user's uncommitted work, and git is about to drop it.
        let mut change = Change::new(path, before, new?, reason);
        change.swept = unstashed;
        self.hold_checkout(changes, change)
    }

    /// Git fails unless it finds something where it has made a link. So one that needs approval
    /// leads nowhere until the checkout ends, and is held then.
    pub(super) fn check_out_link(
        &self,
        changes: &mut Changes,
        attempt: &Guarded,
        reason: &str,
        link: Content,
    ) -> io::Result<Ruling> {
        let path = &attempt.path;
        let before = changes.removed.remove(path).unwrap_or_default();
        if self.needs_no_approval(attempt, &before, &link) {
            link.put(path)?;
            self.0.journal.settled(path)?;
        } else if changes.links.len() < MAX_OPEN {
            self.0.journal.unjudged(path, before.clone())?;
            Content::Link("/dev/null".into()).put(path)?;
            changes.links.push((attempt.clone(), Change::new(path, &before, link, reason), before));
        } else {
            return Ok(Ruling::Fail(Errno::NFILE));
        }
        Ok(Ruling::Done)
    }

    /// Git saves its index, or the session is over.
    pub(super) fn end_checkout(&self, changes: &mut Changes) {
        changes.removed.clear();
        for (attempt, change, before) in std::mem::take(&mut changes.links) {
            let put = self.put_back(&attempt.path, &before);
            let judged = put.and_then(|()| self.hold_checkout(changes, change));
            self.conclude(changes, &attempt, judged);
        }
    }

    fn put_back(&self, path: &Path, before: &Content) -> io::Result<()> {
        before.put(path)?;
        if let Content::File { .. } = before {
            // Git looks into a file that is as new as its index, whatever it is told to assume.
            let earlier = SystemTime::now() - Duration::from_secs(2);
            open_no_symlinks(path, OFlags::RDONLY)?.set_modified(earlier)?;
        }
        self.settle(path)
    }

    fn hold_checkout(
        &self,
        changes: &mut Changes,
        mut change: Change,
    ) -> io::Result<Option<Change>> {
        let repository =
            Repository::around(change.path()).filter(|_| !git::is_internal(key(change.path())));
        change.checked_out = repository.map(|it| it.blob_id(change.content.bytes()));
        self.keep(changes, &change).map(|()| Some(change))
    }
}
