//! New content for a protected file: it lands on the host, or is held.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{DONE, Execution, PROCEED};
use crate::protect::guard::decide::{Action, Request, State, decide};
use crate::protect::guard::{Outcome, facts, git};
use crate::protect::host::with_executable;
use crate::protect::{Change, Content, protection};

/// New content for the call's path.
pub struct Save {
    pub content: Content,
    pub mode: Option<u32>,
    /// The draft holds it already.
    pub is_drafted: bool,
}

impl Execution<'_> {
    pub(super) fn chmod(&mut self, state: &State, mode: u32) -> io::Result<Outcome> {
        let (path, mode) = (&self.attempt.path, mode & 0o777);
        let (Content::File { bytes, .. }, _) = self.files.seen(path)? else { return PROCEED };
        let is_drafted = self.files.drafts.all.contains_key(path);
        if is_drafted {
            let permissions = PermissionsExt::from_mode(mode);
            std::fs::set_permissions(self.files.drafts.file(path), permissions)?;
        }
        let content = Content::File { bytes, executable: mode & 0o100 != 0 };
        self.save(state, Save { content, mode: Some(mode), is_drafted })
    }

    pub(super) fn save(
        &mut self,
        state: &State,
        Save { content, mode, is_drafted }: Save,
    ) -> io::Result<Outcome> {
        let (attempt, path) = (self.attempt, &self.attempt.path);
        let removed = self.files.git.removed.get(path).map(|it| it.content.clone());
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
            Action::Land => self.land(state, Save { content: real, mode, is_drafted })?,
            Action::Hold => self.hold_draft(state, Save { content, mode, is_drafted })?,
            action => return self.answer(action, path),
        }
        DONE
    }

    pub(super) fn hold_draft(&mut self, state: &State, save: Save) -> io::Result<()> {
        let path = &self.attempt.path;
        if !save.is_drafted {
            self.prepare(path, state)?;
            self.files.set_draft(path, &save.content, save.mode)?;
        }
        self.files.drafts.entry(path).writer = Some(self.attempt.clone());
        git::put_back(self.files, path)?;
        self.hold(path, save.content, save.mode)?;
        self.add_placeholder_if_needed(state)
    }

    fn land(&mut self, state: &State, save: Save) -> io::Result<()> {
        let (files, path) = (&mut *self.files, &self.attempt.path);
        files.git.removed.remove(path);
        let (is_open, is_secret) = (files.drafts.is_open(path), files.stand_in(path).is_some());
        let is_checkout = save.is_drafted && state.checks_out && state.has_mounts;
        if is_checkout && !is_open && !is_secret && files.land_inode(path)? {
            return Ok(());
        }
        files.land(path, &save.content, save.mode)?;
        // Git remembers the inode that it wrote, so it goes on seeing that one.
        if is_checkout || (save.is_drafted && is_open) {
            files.drafts.show(path);
            return Ok(());
        }
        files.drop_draft(path)?;
        files.show_hosts_file(path, is_secret)
    }

    pub(super) fn hold(
        &mut self,
        path: &Path,
        mut content: Content,
        mut mode: Option<u32>,
    ) -> io::Result<()> {
        let (view, proc) = (self.files.session.view.load_full(), &self.attempt.proc);
        let draft = self.files.drafts.all.get(path);
        let base = draft.map_or_else(|| Content::at(path), |draft| Ok(draft.base.clone()))?;
        let reason = match protection(&view, path) {
            Some((_, rule)) => rule.value,
            None if self.files.drafts.is_secret(path) => "it changes a secret file".into(),
            None => "it configures an agent".into(),
        };
        let by_agent = self.files.session.is_agent(proc);
        // `chmod +x` looks for the file first, and misses a new one that no mount shows.
        if let (Content::Absent, Content::File { bytes, executable }) = (&base, &mut content)
            && bytes.starts_with(b"#!")
            && !self.attempt.is_git()
            && !by_agent
            && !self.files.drafts.is_found_by(path, self.attempt.host_pid)
        {
            (*executable, mode) = (true, mode.map(|mode| with_executable(mode, true)));
        }
        let earlier = draft.and_then(|draft| draft.held.as_ref());
        let mut change = Change::new(path, &base, content, &reason);
        change.process = Some(format!("{} (pid {})", proc.comm.as_str(), proc.pid));
        (change.mode, change.stand_in) = (mode, draft.and_then(|it| it.stand_in.clone()));
        change.by_agent = by_agent;
        change.checked_out = earlier.and_then(|it| it.checked_out);
        git::describe_checkout(self.files, self.attempt, &mut change);
        self.files.hold(change, self.attempt)
    }
}
