//! A running session's journal, blobs and share of the space, and the report of what did not fit.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use super::Shared;
use crate::event::Body;
use crate::event::meta::{UndoLevel, UndoStatus};
use crate::fs::{Blob, Blobs};
use crate::state::plural;
use crate::sys::lock;
use crate::undo::disk::{identity_at, save_by_copy, save_by_link};
use crate::undo::journal::{self, FORMAT, Header, Record, Writer};
use crate::undo::node::{FileState, Node};
use crate::undo::room::{Room, stores};

/// How many files that could not be saved are named at once. The steps' summaries name more.
const MAX_NAMED: usize = 5;

pub struct Store {
    pub journal: Mutex<Writer>,
    pub blobs: Blobs,
    room: Mutex<Room>,
    /// Why the journal had no more room. From then on nothing is saved.
    stopped: OnceLock<String>,
}

impl Store {
    /// Buffers `record` until the journal is flushed.
    pub fn add(&self, record: &Record) {
        if !self.is_stopped() {
            lock(&self.journal).add(record);
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.get().is_some()
    }

    /// Says whether the journal has taken it.
    pub fn begin_change(&self, step: u32, path: &Path, before: &Node) -> bool {
        self.add(&Record::Before { step, path: path.into(), node: before.clone() });
        !self.is_stopped()
    }

    /// Even a journal that has stopped takes the end of a change that it has begun.
    pub fn end_change(&self, step: u32, path: &Path, after: &Node) {
        lock(&self.journal).add(&Record::After { step, path: path.into(), node: after.clone() });
    }

    fn take_room(&self, len: u64) -> io::Result<()> {
        match self.stopped.get() {
            Some(cause) => Err(io::Error::other(cause.clone())),
            None => lock(&self.room).take(len),
        }
    }

    pub fn copy(&self, path: &Path, file: &FileState) -> io::Result<Blob> {
        let mut taken = 0;
        let admit = |len| self.take_room(len).map(|()| taken = len);
        save_by_copy(&self.blobs, path, file, admit)
            .inspect_err(|_| lock(&self.room).give_back(taken))
    }

    /// See [`save_by_link`].
    pub fn link(&self, path: &Path, file: &FileState) -> io::Result<Option<Blob>> {
        self.take_room(file.version.len)?;
        let blob = save_by_link(&self.blobs, path, file);
        if blob.is_none() {
            lock(&self.room).give_back(file.version.len);
        }
        Ok(blob)
    }
}

impl Shared {
    /// The store, which the first call makes.
    pub(super) fn make_store(self: &Arc<Self>) -> Option<&Store> {
        let setup = &self.setup;
        let create = || {
            let folder = stores(&setup.vetto_home).join(&setup.session);
            let header = Header {
                version: FORMAT,
                began: self.began,
                project_identity: identity_at(&setup.policy.project),
                policy: (*setup.policy).clone(),
                session: setup.session.clone(),
                undid: Vec::new(),
            };
            let (journal, blobs) = journal::create(&folder, &header)
                .inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))?;
            let this = self.clone();
            std::thread::Builder::new().name("undo".into()).spawn(move || this.serve())?;
            let room = Room::new(&setup.vetto_home, &folder, setup.limit).into();
            io::Result::Ok(Store { journal: journal.into(), blobs, room, stopped: OnceLock::new() })
        };
        let report =
            |error: &io::Error| self.report(UndoLevel::Off, format!("any file: {error}"), true);
        self.store.get_or_init(|| create().inspect_err(report).ok()).as_ref()
    }

    pub(super) fn store(&self) -> Option<&Store> {
        self.store.get()?.as_ref()
    }

    /// Stops the journal before a call of `step` if it has outgrown its room.
    pub(super) fn make_room_for_lines(&self, store: &Store, step: u32) {
        if store.is_stopped() {
            return;
        }
        let len = lock(&store.journal).size();
        let fits = lock(&store.room).fit_journal(len);
        if let Err(cause) = fits
            && store.stopped.set(cause.to_string()).is_ok()
        {
            lock(&store.journal).add(&Record::Stopped { step });
            self.report(UndoLevel::Partial, format!("any more changes: {cause}"), true);
        }
    }

    /// Says at once that the content of `path` cannot be brought back.
    pub(super) fn report_unsaved(&self, step: u32, path: &Path, cause: &io::Error) {
        if let Some(files) = self.state().steps.get_mut(&step) {
            files.note_unsaved(path, cause.to_string());
        }
        self.report(UndoLevel::Partial, format!("{}: {cause}", self.shown(path).display()), false);
    }

    /// What `is_last` is named however many were before it.
    fn report(&self, level: UndoLevel, what: String, is_last: bool) {
        let mut state = self.state();
        let (named, count) = &mut state.unsaved;
        let cause = format!("undo could not save {what}");
        if named.contains(&cause) {
            return;
        }
        *count += 1;
        if named.len() < MAX_NAMED || is_last {
            named.push(cause.clone());
            drop(state);
            let status = UndoStatus { level, cause: Some(cause.into()) };
            self.setup.bus.emit(Body::UndoStatus(status).into());
        }
    }

    /// `path` as events name it: relative if it lies in the project.
    pub(super) fn shown<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.setup.policy.project).unwrap_or(path)
    }

    /// Returns what could not be saved.
    pub(super) fn close_store(&self) -> Vec<String> {
        let (mut notes, count) = std::mem::take(&mut self.state().unsaved);
        if count > notes.len() as u64 {
            let more = plural(count - notes.len() as u64, "more file");
            notes.push(format!("undo could not save {more}"));
        }
        if let Some(store) = self.store() {
            let mut journal = lock(&store.journal);
            let closed = journal.flush().and(lock(&store.room).close(journal.size()));
            notes.extend(
                closed.err().map(|error| format!("the undo journal is incomplete: {error}")),
            );
            journal.unlock();
        }
        notes
    }
}
