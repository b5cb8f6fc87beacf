//! Opens of protected files, and the closes after which what was written is judged.

use std::fs::File;
use std::io;

use rustix::fs::{Mode, OFlags, fchmod};

use super::save::Save;
use super::{Execution, PROCEED};
use crate::fs::open_no_symlinks;
use crate::observe::{Call, Ruling};
use crate::protect::guard::decide::{Guarding, Origin, Seen, State};
use crate::protect::guard::drafts::mode_of;
use crate::protect::guard::events::Opened;
use crate::protect::guard::{Outcome, facts, git};
use crate::protect::journal::stamp;
use crate::protect::{Content, host, judge};
use crate::sys::procfs::umask;

impl Execution<'_> {
    pub(super) fn read_draft(&self) -> io::Result<Outcome> {
        let path = &self.attempt.path;
        if git::stages_held_write(self.files, self.attempt) {
            return Ok(Outcome::Deny);
        }
        // The kernel would look the path up again, and a save on the host may have bared a secret by then.
        let is_secret = self.files.drafts.is_secret(path);
        if self.files.drafts.is_shown(path) && !is_secret {
            return PROCEED;
        }
        give(open_no_symlinks(&self.files.drafts.file(path), OFlags::RDONLY)?)
    }

    /// The flags of the open that matter to the file, and the mode for a file that it creates.
    fn flags_and_mode(&self) -> (OFlags, u32) {
        let Call::Open { flags, mode } = self.attempt.call else { return (OFlags::RDONLY, 0) };
        let kept = OFlags::ACCMODE | OFlags::APPEND | OFlags::TRUNC;
        (OFlags::from_bits_retain(flags as u32) & kept, mode & !umask(Some(self.attempt.host_pid)))
    }

    pub(super) fn write_draft(&mut self, state: &State) -> io::Result<Outcome> {
        let (attempt, path, (flags, mode)) =
            (self.attempt, &self.attempt.path, self.flags_and_mode());
        self.prepare(path, state)?;
        if state.checks_out {
            git::wait_out_second();
        }
        let is_new = matches!(state.seen, Seen::Nothing | Seen::Deleted);
        if is_new {
            // Writable until it is open, since the open that creates a file may always write it.
            self.files.set_draft(path, &Content::EMPTY_FILE, Some(0o600))?;
        } else if !self.files.drafts.all.contains_key(path) {
            let (content, mode) = self.files.seen(path)?;
            self.files.set_draft(path, &content, mode)?;
        }
        self.add_placeholder_if_needed(state)?;
        let file = open_no_symlinks(&self.files.drafts.file(path), flags)?;
        if is_new {
            fchmod(&file, Mode::from_raw_mode(mode & 0o777))?;
        }
        self.files.drafts.entry(path).writer = Some(attempt.clone());
        if state.checks_out {
            self.events.watch_exit(attempt.host_pid);
        }
        if flags & OFlags::ACCMODE == OFlags::RDONLY {
            // No close after writing will come.
            self.save_draft()?;
        } else {
            let watch = self.events.watch_close(&file, attempt, None)?.watch;
            self.files.drafts.entry(path).open = Some(watch);
        }
        give(file)
    }

    /// Lets the sandbox write the host's own file, and remembers what that held.
    pub(super) fn write_through(&mut self, state: &State) -> io::Result<Outcome> {
        let (path, (flags, mode)) = (&self.attempt.path, self.flags_and_mode());
        if state.seen == Seen::Nothing && !self.attempt.has(libc::O_CREAT) {
            return PROCEED;
        }
        if state.checks_out {
            self.files.drop_draft(path)?;
        }
        let (now, removed) = (Content::at(path)?, self.files.git.removed.remove(path));
        let before = removed.map_or(now.clone(), |it| it.content);
        if state.checks_out {
            self.files.journal.unjudged(path, before.clone())?;
        }
        let file = open_no_symlinks(path, flags | OFlags::CREATE)?;
        if now == Content::Absent {
            fchmod(&file, Mode::from_raw_mode(mode & 0o777))?;
        }
        if flags & OFlags::ACCMODE != OFlags::RDONLY {
            self.events.watch_close(&file, self.attempt, Some(before))?;
        }
        give(file)
    }

    /// Judges a file that the sandbox has closed after writing.
    pub fn closed(&mut self, opened: &Opened) -> io::Result<()> {
        let path = &self.attempt.path;
        if let Some(before) = &opened.before {
            return self.closed_hosts_file(opened, before);
        }
        if self.files.drafts.all.get(path).is_none_or(|it| it.open != Some(opened.watch)) {
            // The file was deleted or replaced while it was open.
            return Ok(());
        }
        self.files.revalidate(path)?;
        if opened.writers == 0 {
            self.files.drafts.entry(path).open = None;
        }
        self.save_draft()
    }

    /// Puts `before` back and makes a draft of what the sandbox wrote, unless that may stay.
    fn closed_hosts_file(&mut self, opened: &Opened, before: &Content) -> io::Result<()> {
        let (attempt, path) = (self.attempt, &self.attempt.path);
        if stamp(path).is_some_and(|(inode, _)| inode != opened.inode) {
            self.events.forget(opened.watch);
            return Ok(());
        }
        let (content, mode) = (Content::at(path)?, mode_of(path));
        let state = facts::state(self.files, attempt, path);
        let is_harmless = if state.guarding == Guarding::Protected && state.checks_out {
            // Git remembers this inode, so it stays in place while a remote is asked.
            facts::origin(self.files, attempt, &state, before, &content).0 != Origin::Session
        } else {
            judge::is_harmless_dotenv(before, &content)
        };
        if is_harmless && opened.writers > 0 {
            return Ok(());
        }
        self.events.forget(opened.watch);
        if is_harmless || content == Content::Absent {
            self.files.session.refresher.settings_changed(path);
            return self.files.journal.settled(path);
        }
        host::put(&self.files.session.view.load().places, path, before, None)?;
        self.files.journal.settled(path)?;
        self.files.set_draft(path, &content, mode)?;
        if state.checks_out {
            self.events.watch_exit(attempt.host_pid);
        }
        self.hold_draft(&state, Save { content, mode, is_drafted: true })
    }

    fn save_draft(&mut self) -> io::Result<()> {
        let state = facts::state(self.files, self.attempt, &self.attempt.path);
        let (content, mode) = self.files.drafts.read(&self.attempt.path)?;
        self.save(&state, Save { content, mode, is_drafted: true }).map(drop)
    }
}

/// Answers an open with `file`, which vetto's own open has made non-blocking.
fn give(file: File) -> io::Result<Outcome> {
    rustix::fs::fcntl_setfl(&file, rustix::fs::fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
    Ok(Outcome::Rule(Ruling::Give(file.into())))
}
