//! Deletes old sessions. Their heads stay in the history, and nothing is touched that vetto did not write.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::head::HeadFile;
use super::history::{self, HistoryEntry, Phase};
use super::{
    CAST, EVENTS, Error, HEAD, REPORT, SIGNATURE, SessionFiles, cannot, locate, sessions_folder,
};
use crate::event::FORMAT;
use crate::redact::Redactor;

/// The log comes last, so that a prune that is interrupted can be run again.
const SESSION_FILES: [&str; 5] = [CAST, REPORT, SIGNATURE, HEAD, EVENTS];

pub struct StoredSession {
    pub session: SessionFiles,
    pub written: SystemTime,
}

impl StoredSession {
    /// What [`delete`] removes.
    pub fn files(&self) -> Vec<PathBuf> {
        self.session.folder.iter().flat_map(|it| SESSION_FILES.map(|name| it.join(name))).collect()
    }
}

fn stored(folder: &Path, vetto_home: &Path) -> Option<StoredSession> {
    if !fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir()) {
        return None;
    }
    Some(StoredSession {
        written: fs::symlink_metadata(folder.join(EVENTS))
            .ok()
            .filter(fs::Metadata::is_file)?
            .modified()
            .ok()?,
        session: SessionFiles::in_folder(folder, Some(vetto_home)),
    })
}

/// Whether `name` is an id as the writer makes them.
fn is_ours(name: &str) -> bool {
    name.split_once('-').is_some_and(|(time, rest)| {
        rest.len() == 8 && jiff::civil::DateTime::strptime("%Y%m%dT%H%M%S", time).is_ok()
    })
}

/// The sessions that vetto wrote.
pub fn sessions(vetto_home: &Path) -> Vec<StoredSession> {
    let sessions = sessions_folder(vetto_home);
    let ours = locate::ids(&sessions).filter(|id| is_ours(id));
    ours.filter_map(|id| stored(&sessions.join(id), vetto_home)).collect()
}

pub fn delete(vetto_home: &Path, sessions: &[&StoredSession]) -> Result<(), Error> {
    let mut known: HashMap<_, _> =
        sessions.iter().map(|one| (one.session.id.clone(), None)).collect();
    for entry in history::all(vetto_home)? {
        if let Some(latest @ None) = known.get_mut(&entry.session_id) {
            *latest = Some(entry);
        }
    }
    for StoredSession { session, written } in sessions {
        let Some(folder) = &session.folder else { continue };
        let ts = jiff::Timestamp::try_from(*written).unwrap_or_default();
        let unlisted = || HistoryEntry {
            v: FORMAT,
            ts,
            session_id: session.id.clone(),
            ..HistoryEntry::default()
        };
        let mut entry = known.remove(&session.id).flatten().unwrap_or_else(unlisted);
        if let (None, Some(saved)) = (entry.chain_head, HeadFile::read(folder)) {
            entry.phase = Phase::Pruned;
            history::append(vetto_home, entry.with(Some(saved)), &Redactor::default())?;
        }
        for path in SESSION_FILES.map(|name| folder.join(name)) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed.map_err(cannot("delete", &path))?,
            }
        }
        match fs::remove_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            removed => removed.map_err(cannot("delete", folder))?,
        }
    }
    Ok(())
}
