//! Carries out the decision on a call to a protected file.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::decide::{Action, Guarding, Origin, Request, Seen, State, decide};
use super::drafts::mode_of;
use super::events::{Events, Opened};
use super::files::Files;
use super::{Outcome, facts, git};
use crate::fs::{Folder, open_no_symlinks, parent_and_name};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::{Access, Protection, Verdict};
use crate::protect::host::{self, with_executable};
use crate::protect::journal::stamp;
use crate::protect::{Change, Content, judge, protection};
use crate::sys::procfs::umask;

const PROCEED: io::Result<Outcome> = Ok(Outcome::Rule(Ruling::Proceed));
const DONE: io::Result<Outcome> = Ok(Outcome::Rule(Ruling::Done));

pub struct Execution<'a> {
    pub files: &'a mut Files,
    pub events: &'a mut Events,
    pub attempt: &'a Guarded,
}

/// New content for the call's path.
struct Save {
    content: Content,
    mode: Option<u32>,
    /// The draft holds it already.
    is_drafted: bool,
}

impl Execution<'_> {
    pub fn call(&mut self) -> io::Result<Outcome> {
        let (attempt, path) = (self.attempt, &self.attempt.path);
        let state = facts::state(self.files, attempt, path);
        let is_unjudged = matches!(state.guarding, Guarding::NotYet | Guarding::History)
            && !matches!(state.seen, Seen::Draft { .. } | Seen::Deleted);
        let plain_write = Request::Write { create: true, exclusive: false };
        let request = match &attempt.call {
            Call::Open { .. }
                if attempt.only_reads()
                    && (state.seen != Seen::Nothing || !attempt.has(libc::O_CREAT))
                    && state.seen != Seen::Deleted =>
            {
                Request::Read
            }
            Call::Open { .. } if attempt.access() == Access::Read => Request::Read,
            Call::Open { .. } => Request::Write {
                create: attempt.has(libc::O_CREAT),
                exclusive: attempt.has(libc::O_CREAT | libc::O_EXCL),
            },
            Call::Delete => return self.remove(path, Request::Delete),
            Call::RenameAway { to } => return self.rename_away(to),
            Call::MakeDir => Request::MakeFolder,
            Call::Exec | Call::Chmod { mode: None } => Request::Touch,
            Call::Other => Request::Other,
            _ if is_unjudged => plain_write,
            Call::Chmod { .. }
                if state.guarding == Guarding::ByContent && state.seen == Seen::HostFile =>
            {
                Request::Touch
            }
            Call::Chmod { .. } if !matches!(state.seen, Seen::HostFile | Seen::Draft { .. }) => {
                Request::Touch
            }
            Call::Chmod { mode: Some(mode) } => return self.chmod(&state, *mode),
            Call::RenameOnto { from } if from.symlink_metadata().is_ok_and(|it| it.is_dir()) => {
                Request::MoveFolderHere
            }
            Call::RenameOnto { from }
                if state.guarding == Guarding::Ancestor && !from.is_symlink() =>
            {
                plain_write
            }
            Call::RenameOnto { from } => return self.rename_onto(&state, from),
            Call::Symlink { .. } if !matches!(state.seen, Seen::Nothing | Seen::Deleted) => {
                Request::Write { create: true, exclusive: true }
            }
            Call::Symlink { target } => {
                return self.save(
                    &state,
                    Save { content: Content::Link(target.into()), mode: None, is_drafted: false },
                );
            }
        };
        match decide(request, &state) {
            Action::ReadDraft => self.read_draft(),
            Action::WriteDraft => self.write_draft(&state),
            Action::WriteThrough => self.write_through(&state),
            Action::MakeFolderOnHost => {
                Folder::create(path, 0o777)?;
                if self.files.drafts.copied_folder(path).is_some() {
                    Folder::create(&self.files.drafts.file(path), 0o755)?;
                }
                DONE
            }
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

    fn read_draft(&self) -> io::Result<Outcome> {
        let path = &self.attempt.path;
        if git::stages_held_write(self.files, self.attempt) {
            return Ok(Outcome::Deny);
        }
        // The kernel would look the path up again, and a save on the host may have bared a secret by then.
        let is_secret = self.files.drafts.all.get(path).is_some_and(|it| it.stand_in.is_some());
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

    /// Gets the folders ready for a draft at `path`. Fails where the kernel would fail to make a file.
    fn prepare(&mut self, path: &Path, state: &State) -> io::Result<()> {
        Folder::open(parent_and_name(path)?.0)?;
        if !self.files.drafts.all.contains_key(path) && self.files.held.is_full() {
            return Err(Errno::DQUOT.into());
        }
        // To git in mid-checkout, copies of the folder's other files would all look changed.
        let folder = facts::protected_folder(&self.files.session.view.load(), path);
        folder.filter(|_| !state.checks_out).map_or(Ok(()), |it| self.files.copy_folder(it))
    }

    fn write_draft(&mut self, state: &State) -> io::Result<Outcome> {
        let (attempt, path, (flags, mode)) =
            (self.attempt, &self.attempt.path, self.flags_and_mode());
        self.prepare(path, state)?;
        let is_new = matches!(state.seen, Seen::Nothing | Seen::Deleted);
        if is_new {
            // Writable until it is open, since the open that creates a file may always write it.
            self.files.set_draft(path, &Content::EMPTY_FILE, Some(0o600))?;
        } else if !self.files.drafts.all.contains_key(path) {
            let (content, mode) = self.files.seen(path)?;
            self.files.set_draft(path, &content, mode)?;
        }
        if state.checks_out || self.files.session.is_answers_file(path) {
            self.files.add_placeholder(path)?;
        }
        let file = open_no_symlinks(&self.files.drafts.file(path), flags)?;
        if is_new {
            rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(mode & 0o777))?;
        }
        self.files.drafts.all.entry(path.clone()).or_default().writer = Some(attempt.clone());
        if state.checks_out {
            self.events.watch_exit(attempt.host_pid);
        }
        if flags & OFlags::ACCMODE == OFlags::RDONLY {
            // No close after writing will come.
            self.save_draft()?;
        } else {
            let watch = self.events.watch_close(&file, attempt, None)?.watch;
            self.files.drafts.all.entry(path.clone()).or_default().open = Some(watch);
        }
        give(file)
    }

    fn write_through(&mut self, state: &State) -> io::Result<Outcome> {
        let (path, (flags, mode)) = (&self.attempt.path, self.flags_and_mode());
        if state.seen == Seen::Nothing && !self.attempt.has(libc::O_CREAT) {
            return PROCEED;
        }
        if state.checks_out {
            self.files.drop_draft(path)?;
        }
        let (now, removed) = (Content::at(path)?, self.files.removed.remove(path));
        let before = removed.map_or(now.clone(), |it| it.content);
        if state.checks_out {
            self.files.journal.unjudged(path, before.clone())?;
        }
        let file = open_no_symlinks(path, flags | OFlags::CREATE)?;
        if now == Content::Absent {
            rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(mode & 0o777))?;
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
        let is_current = |files: &Files| {
            files.drafts.all.get(path).is_some_and(|it| it.open == Some(opened.watch))
        };
        // Otherwise the file was deleted or replaced while it was open.
        if !is_current(self.files) {
            return Ok(());
        }
        self.files.revalidate(path)?;
        if opened.writers == 0 {
            self.files.drafts.all.entry(path.clone()).or_default().open = None;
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
        let is_harmless = match state.guarding {
            Guarding::Protected if state.checks_out => {
                git::is_known(self.files, path, before, &content)
            }
            _ => judge::is_harmless_dotenv(before, &content),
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
        let state = State { seen: Seen::Draft { on_host: *before != Content::Absent }, ..state };
        self.save(&state, Save { content, mode, is_drafted: true }).map(drop)
    }

    fn save_draft(&mut self) -> io::Result<()> {
        let state = facts::state(self.files, self.attempt, &self.attempt.path);
        let (content, mode) = self.files.drafts.read(&self.attempt.path)?;
        self.save(&state, Save { content, mode, is_drafted: true }).map(drop)
    }

    fn chmod(&mut self, state: &State, mode: u32) -> io::Result<Outcome> {
        let (path, mode) = (&self.attempt.path, mode & 0o777);
        let (Content::File { bytes, .. }, _) = self.files.seen(path)? else { return PROCEED };
        let is_drafted = self.files.drafts.all.contains_key(path);
        if is_drafted {
            let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
            std::fs::set_permissions(self.files.drafts.file(path), permissions)?;
        }
        let content = Content::File { bytes, executable: mode & 0o100 != 0 };
        self.save(state, Save { content, mode: Some(mode), is_drafted })
    }

    fn rename_onto(&mut self, state: &State, from: &Path) -> io::Result<Outcome> {
        if !self.files.session.view.load().is_writable(from) {
            return Err(Errno::XDEV.into());
        }
        let (content, mode) = self.files.seen(from)?;
        if content == Content::Absent {
            return Err(Errno::NOENT.into());
        } else if from == self.attempt.path {
            return DONE;
        }
        let is_kernels = !self.files.drafts.all.contains_key(from)
            && protection(&self.files.session.view.load(), from).is_none();
        // The kernel cannot move a file that only the guard has, or may have to keep.
        let guarding = if state.guarding == Guarding::ByContent && !is_kernels {
            Guarding::Protected
        } else {
            state.guarding
        };
        match self.save(&State { guarding, ..*state }, Save { content, mode, is_drafted: false })? {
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

    fn rename_away(&mut self, to: &Path) -> io::Result<Outcome> {
        let (path, view) = (&self.attempt.path, self.files.session.view.load_full());
        let action = self.removal(path, Request::MoveAway)?.0;
        if matches!(action, Action::Proceed | Action::Fail(_) | Action::Deny) {
            return self.answer(action, path);
        }
        let is_judged = protection(&view, to).is_some_and(|(it, _)| it != Protection::Ancestor)
            || judge::is_dotenv(to)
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

    fn removal(&mut self, path: &Path, request: Request) -> io::Result<(Action, State)> {
        let mut state = facts::state(self.files, self.attempt, path);
        if state.guarding == Guarding::Protected
            && matches!(state.seen, Seen::HostFile | Seen::Draft { on_host: true })
        {
            state.may_go = facts::may_go(self.files, self.attempt, path)?;
        }
        Ok((decide(request, &state), state))
    }

    fn remove(&mut self, path: &Path, request: Request) -> io::Result<Outcome> {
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

    fn save(
        &mut self,
        state: &State,
        Save { content, mode, is_drafted }: Save,
    ) -> io::Result<Outcome> {
        let (attempt, path) = (self.attempt, &self.attempt.path);
        let removed = self.files.removed.get(path).map(|it| it.content.clone());
        let old = removed.map_or_else(|| self.files.on_host(path), Ok)?;
        let (origin, real) = facts::origin(self.files, attempt, state, &old, &content);
        let is_secret = self.files.stand_in(path).is_some();
        // The mode of a stand-in says nothing of its file's.
        let mode =
            mode.filter(|_| !is_secret).map(|mode| with_executable(mode, content.is_executable()));
        let action = decide(Request::Save(origin), state);
        if state.checks_out {
            self.events.watch_exit(attempt.host_pid);
        }
        match action {
            Action::Land => {
                self.files.removed.remove(path);
                if origin == Origin::Remote {
                    self.files
                        .journal
                        .origins
                        .lists
                        .accept(path, &real)
                        .map_err(io::Error::other)?;
                }
                let is_open = self.files.drafts.is_open(path);
                let is_checkout = is_drafted && state.checks_out && state.has_mounts;
                if is_checkout && !is_open && !is_secret && self.files.land_inode(path)? {
                    return DONE;
                }
                self.files.land(path, &real, mode)?;
                // Git remembers the inode that it wrote, so it is shown that one until it exits.
                if is_checkout || (is_drafted && is_open) {
                    self.files.drafts.show(path)?;
                } else {
                    self.files.drop_draft(path)?;
                    self.files.show_hosts_file(path, is_secret)?;
                }
            }
            Action::Hold => {
                if !is_drafted {
                    self.prepare(path, state)?;
                    self.files.set_draft(path, &content, mode)?;
                }
                self.files.drafts.all.entry(path.clone()).or_default().writer =
                    Some(attempt.clone());
                self.files.put_back(path)?;
                self.hold(path, content, mode)?;
                if state.checks_out || self.files.session.is_answers_file(path) {
                    self.files.add_placeholder(path)?;
                }
            }
            action => return self.answer(action, path),
        }
        DONE
    }

    fn hold(&mut self, path: &Path, mut content: Content, mut mode: Option<u32>) -> io::Result<()> {
        let (view, proc) = (self.files.session.view.load_full(), &self.attempt.proc);
        let draft = self.files.drafts.all.get(path);
        let base = draft.map_or_else(|| Content::at(path), |draft| Ok(draft.base.clone()))?;
        let reason = match protection(&view, path) {
            Some((_, rule)) => rule.value,
            None if draft.is_some_and(|it| it.stand_in.is_some()) => {
                "it changes a secret file".into()
            }
            None => "it configures an agent".into(),
        };
        // `chmod +x` looks for the file first, and misses a new one that no mount shows.
        if let (Content::Absent, Content::File { bytes, executable }) = (&base, &mut content)
            && bytes.starts_with(b"#!")
            && !self.attempt.is_git()
            && !self.files.drafts.is_found_by(path, self.attempt.host_pid)
        {
            (*executable, mode) = (true, mode.map(|mode| with_executable(mode, true)));
        }
        let earlier = draft.and_then(|draft| draft.held.as_ref());
        let mut change = Change::new(path, &base, content, &reason);
        change.process = Some(format!("{} (pid {})", proc.comm.as_str(), proc.pid));
        (change.mode, change.stand_in) = (mode, draft.and_then(|it| it.stand_in.clone()));
        change.checked_out = earlier.and_then(|it| it.checked_out);
        git::describe_checkout(self.files, self.attempt, &mut change);
        self.files.hold(change, self.attempt)
    }
}

/// Answers an open with `file`, which vetto's own open has made non-blocking.
fn give(file: File) -> io::Result<Outcome> {
    rustix::fs::fcntl_setfl(&file, rustix::fs::fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
    Ok(Outcome::Rule(Ruling::Give(file.into())))
}
