//! The operations on protected files: keep a draft, hold it, land it, or delete the host's file.
//! Nothing here decides; see `decide`.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::FileType;

use super::Context;
use super::drafts::{Draft, Drafts, mode_of};
use super::git::GitState;
use super::questions::Questions;
use crate::fs::{Folder, walk};
use crate::observe::Guarded;
use crate::policy::{Access, Verdict};
use crate::protect::journal::{Journal, stamp};
use crate::protect::{Change, Content, Held, host};
use crate::secrets;

pub struct Files {
    pub session: Context,
    pub secrets: secrets::Guard,
    pub journal: Journal,
    pub held: Held,
    pub drafts: Drafts,
    pub questions: Questions,
    pub git: GitState,
}

impl Files {
    /// What the host has at `path`. A placeholder counts as nothing.
    pub fn on_host(&self, path: &Path) -> io::Result<Content> {
        let content = Content::at(path)?;
        let is_placeholder = self.drafts.all.get(path).is_some_and(|draft| draft.placeholder);
        Ok(if is_placeholder && content.is_empty_file() { Content::Absent } else { content })
    }

    /// What the sandbox takes `path` to hold, and its mode.
    pub fn seen(&mut self, path: &Path) -> io::Result<(Content, Option<u32>)> {
        if self.drafts.all.contains_key(path) {
            return self.drafts.read(path);
        }
        Ok((self.stand_in(path).map_or_else(|| Content::at(path), Ok)?, mode_of(path)))
    }

    /// What the sandbox gets in place of the host's file, if that is a secret.
    pub fn stand_in(&mut self, path: &Path) -> Option<Content> {
        if let Some(draft) = self.drafts.all.get(path) {
            return draft.stand_in.clone();
        }
        let executable = mode_of(path).is_some_and(|mode| mode & 0o100 != 0);
        self.secrets.stand_in_of(path).map(|bytes| Content::File { bytes, executable })
    }

    /// Makes `content` what the sandbox sees at `path`.
    pub fn set_draft(
        &mut self,
        path: &Path,
        content: &Content,
        mode: Option<u32>,
    ) -> io::Result<&mut Draft> {
        if self.drafts.all.contains_key(path) {
            self.drafts.write(path, content, mode)?;
        } else {
            let base = (stamp(path), Content::at(path)?, self.stand_in(path));
            let draft = self.drafts.write(path, content, mode)?;
            (draft.base_stamp, draft.base, draft.stand_in) = base;
        }
        self.drafts.show(path);
        Ok(self.drafts.entry(path))
    }

    /// Gives the host an empty file at `path` if it has none, so that the draft can be mounted.
    pub fn add_placeholder(&mut self, path: &Path) -> io::Result<()> {
        let Some(draft) = self.drafts.all.get(path) else { return Ok(()) };
        let is_needed = draft.base == Content::Absent && self.drafts.copied_folder(path).is_none();
        if is_needed && path.symlink_metadata().is_err() {
            let before = self.git.removed.get(path).map(|it| it.content.clone());
            self.journal.unjudged(path, before.unwrap_or_default())?;
            self.put(path, &Content::EMPTY_FILE, None)?;
            self.journal.written(path)?;
        }
        self.drafts.entry(path).placeholder = is_needed;
        self.drafts.show(path);
        Ok(())
    }

    pub fn remove_placeholder(&mut self, path: &Path) -> io::Result<()> {
        let draft = self.drafts.all.get_mut(path);
        if draft.is_some_and(|draft| std::mem::take(&mut draft.placeholder)) {
            if Content::at(path).is_ok_and(|it| it.is_empty_file()) {
                self.put(path, &Content::Absent, None)?;
            }
            self.journal.settled(path)?;
        }
        Ok(())
    }

    /// Writes the host's file, and keeps its draft up to date with that.
    pub fn put(&mut self, path: &Path, content: &Content, mode: Option<u32>) -> io::Result<()> {
        host::put(&self.session.view.load().places, path, content, mode)?;
        self.drafts.unmount(path);
        if let Some(draft) = self.drafts.all.get_mut(path) {
            draft.base_stamp = stamp(path);
        }
        Ok(())
    }

    /// Mounts a copy of the protected `folder`, so that new and deleted drafts in it show.
    pub fn copy_folder(&mut self, folder: &Path) -> io::Result<()> {
        if !self.session.control.has_mounts() || self.drafts.copied_folder(folder).is_some() {
            return Ok(());
        }
        for hit in walk(&[folder.to_owned()], None, |_, _| true, |_| true).hits {
            if hit.kind == FileType::Directory {
                Folder::create(&self.drafts.file(&hit.path), 0o755)?;
            } else if !self.drafts.all.contains_key(&hit.path) {
                self.copy_from_host(&hit.path);
            }
        }
        self.drafts.show_folder(folder)
    }

    /// Gives `path` a draft that is as the host's file, unless the sandbox may not see that file.
    fn copy_from_host(&mut self, path: &Path) {
        let stand_in = self.stand_in(path);
        let verdict = self.session.view.load().check(path, Access::Read, "");
        let content = match verdict {
            _ if stand_in.is_some() => stand_in.clone(),
            Verdict::Allow { .. } | Verdict::Protected(_) => Content::at(path).ok(),
            _ => None,
        };
        let (base_stamp, base) = (stamp(path), Content::at(path).unwrap_or_default());
        if let Some(content) = content.filter(|it| *it != Content::Absent)
            && let Ok(draft) = self.drafts.write(path, &content, mode_of(path))
        {
            (draft.base_stamp, draft.base, draft.stand_in) = (base_stamp, base, stand_in);
        }
    }

    /// Drops the draft of `path`, so that the sandbox sees what the host has. A held change stays.
    pub fn drop_draft(&mut self, path: &Path) -> io::Result<()> {
        self.remove_placeholder(path)?;
        let is_secret = self.drafts.is_secret(path);
        self.drafts.remove(path);
        self.show_hosts_file(path, is_secret)
    }

    /// Gives `path` a draft that is as the host's file, where no mount shows the host's file: in a
    /// copied folder, and for a secret, whose mounted stand-in may be out of date.
    pub fn show_hosts_file(&mut self, path: &Path, is_secret: bool) -> io::Result<()> {
        if !self.drafts.all.contains_key(path)
            && (is_secret || self.drafts.copied_folder(path).is_some())
        {
            self.copy_from_host(path);
        }
        self.drafts.show(path);
        Ok(())
    }

    /// Takes back the change that the draft of `path` holds, unless that may be the user's only copy.
    pub fn withdraw(&mut self, path: &Path) -> io::Result<()> {
        match self.drafts.all.get_mut(path).and_then(|draft| draft.held.take()) {
            Some(change) if !change.only_copy => {
                self.questions.withdraw(path);
                self.held.discard(&change).map_err(io::Error::other)
            }
            _ => Ok(()),
        }
    }

    /// Writes `content` to the host, in place of any held change to `path`.
    pub fn land(&mut self, path: &Path, content: &Content, mode: Option<u32>) -> io::Result<()> {
        let (old, view) = (self.on_host(path)?, self.session.view.load_full());
        if *content != old || mode.is_some_and(|mode| Some(mode) != mode_of(path)) {
            if path.ends_with("config") {
                self.journal
                    .origins
                    .note_remotes(&view, &old, content)
                    .map_err(io::Error::other)?;
            }
            self.put(path, content, mode)?;
        }
        self.withdraw(path)?;
        if let Some(draft) = self.drafts.all.get_mut(path) {
            (draft.base, draft.placeholder) = (content.clone(), false);
        }
        self.journal.settled(path)?;
        self.session.refresher.settings_changed(path);
        Ok(())
    }

    /// Lands the draft of `path`, which is closed, by moving its inode to the
    /// host. Git's index then still matches the file, provided that its ctime keeps its second.
    /// Returns whether that could be done.
    pub fn land_inode(&mut self, path: &Path) -> io::Result<bool> {
        let (file, places) = (self.drafts.file(path), &self.session.view.load_full().places);
        let second = |time: SystemTime| time.duration_since(UNIX_EPOCH).ok().map(|it| it.as_secs());
        let soon = second(SystemTime::now() + Duration::from_millis(50));
        if stamp(&file).is_none_or(|(_, changed)| second(changed) != soon)
            || self.drafts.copied_folder(path).is_some()
            || host::put_inode(places, path, &file).is_err()
        {
            return Ok(false);
        }
        self.withdraw(path)?;
        // The rename has detached the draft's mount, and the same inode now has the read-only one.
        self.drafts.all.remove(path);
        self.journal.settled(path)?;
        self.session.refresher.settings_changed(path);
        Ok(true)
    }

    /// Keeps `change` for review, as the latest save of its draft.
    pub fn hold(&mut self, change: Change, attempt: &Guarded) -> io::Result<()> {
        let path = change.path().to_owned();
        let before = self.drafts.all.get(&path).and_then(|draft| draft.held.as_ref());
        if before.is_some_and(|it| it.id == change.id && it.mode == change.mode) {
            return Ok(());
        }
        self.held.keep(&change).map_err(io::Error::other)?;
        if before.is_some_and(|it| it.id != change.id) {
            self.withdraw(&path)?;
        }
        self.git.listed.insert(change.id.clone());
        self.drafts.all.entry(path).and_modify(|draft| draft.held = Some(change.clone()));
        self.questions.add(change, attempt);
        Ok(())
    }

    /// Shows a change that is already held, unless the host's file was edited since.
    pub fn show_held(&mut self, change: &Change, with_placeholder: bool) -> io::Result<()> {
        let (path, now) = (change.path(), Content::at(change.path())?);
        let is_over = now == change.content || !self.held.contains(change);
        if is_over || change.is_stale(&now) || self.drafts.is_open(path) {
            return Ok(());
        }
        let draft = self.set_draft(path, &change.content, change.mode.or(mode_of(path)))?;
        draft.held = Some(change.clone());
        if now.is_empty_file() && change.is_new_file() {
            // Another session's placeholder.
            (draft.base, draft.stand_in) = (Content::Absent, None);
        }
        if with_placeholder { self.add_placeholder(path) } else { Ok(()) }
    }

    /// Brings the draft of `path` in line with what the user has done on the host meanwhile.
    pub fn revalidate(&mut self, path: &Path) -> io::Result<()> {
        let Some(draft) = self.drafts.all.get(path) else {
            return self.show_hosts_file(path, false);
        };
        let is_over = draft.held.as_ref().is_some_and(|change| !self.held.contains(change));
        if !is_over && !self.drafts.is_outdated(path) {
            return Ok(());
        }
        let (now, had_placeholder) = (self.on_host(path).ok(), draft.placeholder);
        let is_same = now.as_ref() == Some(&draft.base);
        let was_applied = draft.held.as_ref().is_some_and(|it| Some(&it.content) == now.as_ref());
        if !is_same {
            self.journal.settled(path)?;
            self.session.refresher.settings_changed(path);
        }
        if draft.open.is_none() && (is_over || !is_same) {
            self.questions.withdraw(path);
            return self.drop_draft(path);
        }
        self.drafts.unmount(path);
        let draft = self.drafts.entry(path);
        draft.base_stamp = stamp(path);
        if is_over {
            draft.held = None;
        }
        if was_applied {
            (draft.base, draft.placeholder) = (now.unwrap_or_default(), false);
        }
        if had_placeholder && is_same {
            return self.add_placeholder(path);
        }
        self.drafts.show(path);
        Ok(())
    }
}
