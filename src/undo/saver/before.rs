//! Saves what one path holds before a call changes it.

use std::path::Path;
use std::time::{Instant, SystemTime};

use super::after::FIRST_LOOK;
use super::calls::Saving;
use super::store::Store;
use super::{Pending, Shared, State, TooSlow};
use crate::fs::Blob;
use crate::undo::disk::{entry_at, has_writer};
use crate::undo::journal::Record;
use crate::undo::node::{CLOCK_TICK, FileState, Node, SMALL, nanoseconds};

/// How many small files of a step are copied even where a link or nothing would do. A copy is
/// hashed, and a file that is deleted is then really gone for the programs that watch it.
const EAGER_FILES: u32 = 256;
/// Past this many files that were moved and not saved, each is copied when it moves.
const MAX_OWED: usize = 200_000;
const MAX_COPIES: usize = 1000;

/// What a call does to a file's content, and so how that can be saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// It stays, perhaps under another name. It can be saved when that changes.
    Stays,
    /// It loses its name, so a hard link can keep it.
    Unlink,
    /// It may change in place.
    Copy,
}

impl Saving<'_> {
    /// Makes `path` pending for the call. `written` says that the file will be open for writing.
    pub(super) fn save(&self, path: &Path, need: Need, written: bool) -> Result<(), TooSlow> {
        let Self { shared, store, call } = self;
        let _claim = shared.claim(path, call.may_wait)?;
        let mut node = shared.disk.look(path, &*shared.setup.rules);
        let mut is_owed = false;
        if let Node::File(file) = &mut node {
            self.unshare(path, file)?;
            is_owed = need != Need::Stays && shared.state().owed.contains(&file.version);
            if is_owed {
                file.blob = self.save_owed(path, file, need)?;
            }
        }
        let mut state = shared.state();
        if let Some(pending) = state.pending.get_mut(path).filter(|it| it.call.step == call.step) {
            (pending.call, pending.active) = (call.clone(), Instant::now());
            pending.due = pending.active + FIRST_LOOK;
            pending.written |= written;
            pending.is_in_journal &= !store.is_stopped();
            return Ok(());
        }
        if let Node::File(file) = &mut node
            && !is_owed
        {
            // What the step itself left here need not be brought back.
            let own = state.steps.get(&call.step).and_then(|files| files.after(path)?.file());
            if let Some(own) = own.filter(|own| file.is_untouched_since(own)) {
                file.blob = own.blob;
            } else {
                let is_open = state.pending.get(path).is_some_and(|pending| pending.written);
                drop(state);
                file.blob =
                    self.save_content(path, file, if is_open { Need::Copy } else { need })?;
                state = shared.state();
            }
        }
        let is_in_journal = store.begin_change(call.step, path, &node);
        let (call, active) = (call.clone(), Instant::now());
        state.begin_change(
            path,
            Pending {
                call,
                before: node,
                active,
                due: active + FIRST_LOOK,
                written,
                is_in_journal,
            },
        );
        if std::mem::take(&mut state.is_idle) {
            shared.work.notify_one();
        }
        Ok(())
    }

    /// Saves a moved file whose time is about to be set, since its version would no longer find it.
    pub(super) fn save_if_owed(&self, path: &Path) -> Result<(), TooSlow> {
        let is_owed = |file: &FileState| self.shared.state().owed.contains(&file.version);
        if entry_at(path).file().is_some_and(is_owed) {
            self.save(path, Need::Copy, false)
        } else {
            Ok(())
        }
    }

    fn save_owed(
        &self,
        path: &Path,
        file: &FileState,
        need: Need,
    ) -> Result<Option<Blob>, TooSlow> {
        let blob = self.save_content(path, file, need)?;
        self.shared.state().owed.remove(&file.version);
        Ok(blob.inspect(|&blob| self.store.add(&Record::Content { version: file.version, blob })))
    }

    /// If the file was saved by a link for a call that then failed, saves it by a copy.
    fn unshare(&self, path: &Path, file: &mut FileState) -> Result<(), TooSlow> {
        if file.linked && self.shared.state().linked.contains_key(&file.version.inode) {
            if !self.call.may_wait {
                return Err(TooSlow);
            }
            self.shared.unshare(self.store, file.version.inode);
            *file = entry_at(path).file().copied().unwrap_or(*file);
        }
        Ok(())
    }

    fn save_content(
        &self,
        path: &Path,
        file: &FileState,
        need: Need,
    ) -> Result<Option<Blob>, TooSlow> {
        let Self { shared, store, call } = self;
        let is_small = file.version.len <= SMALL;
        let mut state = shared.state();
        if let Some(blob) = state.copy_of(file) {
            return Ok(Some(blob));
        }
        let is_eager = is_small
            && state.steps.get_mut(&call.step).is_some_and(|files| {
                files.saved_before += 1;
                files.saved_before <= EAGER_FILES
            });
        let may_owe = need == Need::Stays && state.owed.len() < MAX_OWED;
        if may_owe && !is_eager {
            state.owed.insert(file.version);
            return Ok(None);
        }
        drop(state);
        // The guard may refuse the call, and the link would then stay beside the file's name.
        let may_link = need == Need::Unlink && !call.guarded;
        let link = || if may_link { store.link(path, file) } else { Ok(None) };
        let note_link = |blob: &Blob| _ = shared.state().linked.insert(file.version.inode, *blob);
        let saved = match if is_eager { Ok(None) } else { link() } {
            Ok(Some(blob)) => Ok(blob).inspect(note_link),
            Ok(None) if !is_small && !call.may_wait => return Err(TooSlow),
            Ok(None) => shared
                .copy(store, path, file)
                .or_else(|cause| link().ok().flatten().inspect(note_link).ok_or(cause)),
            Err(cause) => Err(cause),
        };
        match &saved {
            Err(_) if may_owe => _ = shared.state().owed.insert(file.version),
            Err(cause) => shared.report_unsaved(call.step, path, cause),
            Ok(_) => {}
        }
        Ok(saved.ok())
    }
}

impl Shared {
    /// Copies a file. A large one, such as a database that every step opens, is copied again only
    /// if it has changed.
    pub(super) fn copy(
        &self,
        store: &Store,
        path: &Path,
        file: &FileState,
    ) -> std::io::Result<Blob> {
        let has_fine_times = file.changed % 1_000_000_000 != 0;
        let is_at_rest = file.version.len > SMALL
            && has_fine_times
            && nanoseconds(SystemTime::now()) - file.changed > CLOCK_TICK
            && !has_writer(path, file);
        let blob = store.copy(path, file)?;
        if is_at_rest {
            let copies = &mut self.state().copies;
            if copies.len() >= MAX_COPIES {
                copies.clear();
            }
            copies.insert(file.version.inode, FileState { blob: Some(blob), ..*file });
        }
        Ok(blob)
    }

    /// Ends the sharing of `inode` between the user's file and its blob.
    pub(super) fn unshare(&self, store: &Store, inode: u64) {
        let blob = self.state().linked.get(&inode).copied();
        // If it fails, a later write shows as damage when the blob is read.
        let _ = blob.map(|blob| store.blobs.unshare(&blob));
        self.state().linked.remove(&inode);
    }
}

impl State {
    pub(super) fn copy_of(&self, file: &FileState) -> Option<Blob> {
        self.copies.get(&file.version.inode).filter(|copy| file.is_untouched_since(copy))?.blob
    }

    /// Makes `path` pending, which ends any other step's change of it.
    fn begin_change(&mut self, path: &Path, mut pending: Pending) {
        if let Some(earlier) = self.pending.remove(path) {
            pending.written |= earlier.written;
            self.end_change(earlier.call.step, path, pending.before.clone());
        }
        let original = self.history.note_before(path, &pending.before);
        if let Some(files) = self.steps.get_mut(&pending.call.step) {
            files.note_before(path, &pending.before, original, pending.call.by_git);
        }
        self.pending.insert(path.to_owned(), pending);
    }

    pub(super) fn end_change(&mut self, step: u32, path: &Path, after: Node) {
        self.history.note_after(path, &after);
        if let Some(files) = self.steps.get_mut(&step) {
            files.note_after(path, after);
        }
    }
}
