//! A running session's journal, blobs and share of the space, and the report of what did not fit.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::Shared;
use crate::event::Body;
use crate::event::meta::{UndoLevel, UndoStatus};
use crate::fs::{Blob, Blobs};
use crate::state::plural;
use crate::sys::lock;
use crate::undo::disk::{save_by_copy, save_by_link};
use crate::undo::journal::{self, FORMAT, Header, Record, Writer};
use crate::undo::node::FileState;
use crate::undo::room::{Room, stores};

/// How many files that could not be saved are named at once. The steps' summaries name more.
const MAX_NAMED: usize = 5;

pub struct Store {
    pub journal: Mutex<Writer>,
    pub blobs: Blobs,
    room: Mutex<Room>,
}

impl Store {
    /// Buffers `record` until the journal is flushed.
    pub fn add(&self, record: &Record) {
        lock(&self.journal).add(record);
    }

    pub fn copy(&self, path: &Path, file: &FileState) -> io::Result<Blob> {
        let mut taken = 0;
        let admit = |len| lock(&self.room).take(len).map(|()| taken = len);
        save_by_copy(&self.blobs, path, file, admit)
            .inspect_err(|_| lock(&self.room).give_back(taken))
    }

    /// See [`save_by_link`].
    pub fn link(&self, path: &Path, file: &FileState) -> io::Result<Option<Blob>> {
        lock(&self.room).take(file.version.len)?;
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
                policy: (*setup.policy).clone(),
                session: setup.session.clone(),
                undid: Vec::new(),
            };
            let (journal, blobs) = journal::create(&folder, &header)
                .inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))?;
            let this = self.clone();
            std::thread::Builder::new().name("undo".into()).spawn(move || this.serve())?;
            let room = Room::new(&setup.vetto_home, &folder, setup.limit).into();
            io::Result::Ok(Store { journal: journal.into(), blobs, room })
        };
        let report = |error: &io::Error| self.report(UndoLevel::Off, format!("any file: {error}"));
        self.store.get_or_init(|| create().inspect_err(report).ok()).as_ref()
    }

    pub(super) fn store(&self) -> Option<&Store> {
        self.store.get()?.as_ref()
    }

    /// Says at once that the content of `path` cannot be brought back.
    pub(super) fn report_unsaved(&self, step: u32, path: &Path, cause: &io::Error) {
        if let Some(files) = self.state().steps.get_mut(&step) {
            files.note_unsaved(path, cause.to_string());
        }
        self.report(UndoLevel::Partial, format!("{}: {cause}", self.shown(path).display()));
    }

    fn report(&self, level: UndoLevel, what: String) {
        let mut state = self.state();
        let (named, count) = &mut state.unsaved;
        let cause = format!("undo could not save {what}");
        if named.contains(&cause) {
            return;
        }
        *count += 1;
        if named.len() < MAX_NAMED {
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
            let closed = journal.flush().and(lock(&store.room).close(journal.bytes_written()));
            notes.extend(
                closed.err().map(|error| format!("the undo journal is incomplete: {error}")),
            );
            journal.unlock();
        }
        notes
    }
}
