//! Deletes old sessions. Their heads stay in the history, and nothing is touched that vetto did not write.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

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
    pub bytes: u64,
    written: SystemTime,
}

/// What a prune would do.
pub struct PrunePlan {
    /// The sessions to delete, oldest first.
    pub to_delete: Vec<StoredSession>,
    pub kept_bytes: u64,
    /// Sessions that would go, but are running.
    pub still_running: u64,
}

fn stored(folder: &Path, vetto_home: &Path) -> Option<StoredSession> {
    if !fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir()) {
        return None;
    }
    let file =
        |name: &str| fs::symlink_metadata(folder.join(name)).ok().filter(fs::Metadata::is_file);
    Some(StoredSession {
        written: file(EVENTS)?.modified().ok()?,
        bytes: SESSION_FILES.into_iter().filter_map(file).map(|found| found.len()).sum(),
        session: SessionFiles::in_folder(folder, Some(vetto_home)),
    })
}

/// Whether `name` is an id as the writer makes them.
fn is_ours(name: &str) -> bool {
    name.split_once('-').is_some_and(|(time, rest)| {
        rest.len() == 8 && jiff::civil::DateTime::strptime("%Y%m%dT%H%M%S", time).is_ok()
    })
}

/// Picks the sessions last written more than `older_than` ago, and then the oldest others until the
/// rest fit in `max_size` bytes.
pub fn plan(vetto_home: &Path, older_than: Option<Duration>, max_size: Option<u64>) -> PrunePlan {
    let sessions = sessions_folder(vetto_home);
    let ours = locate::ids(&sessions).filter(|id| is_ours(id));
    let mut all: Vec<_> = ours.filter_map(|id| stored(&sessions.join(id), vetto_home)).collect();
    all.sort_by(|a, b| (a.written, &a.session.id).cmp(&(b.written, &b.session.id)));
    let mut plan = PrunePlan {
        to_delete: Vec::new(),
        kept_bytes: all.iter().map(|one| one.bytes).sum(),
        still_running: 0,
    };
    for one in all {
        let old =
            older_than.is_some_and(|limit| one.written.elapsed().is_ok_and(|age| age > limit));
        if !old && max_size.is_none_or(|size| plan.kept_bytes <= size) {
            break;
        } else if one.session.running() {
            plan.still_running += 1;
        } else {
            plan.kept_bytes -= one.bytes;
            plan.to_delete.push(one);
        }
    }
    plan
}

impl PrunePlan {
    pub fn execute(&self, vetto_home: &Path) -> Result<(), Error> {
        let mut known: HashMap<_, _> =
            self.to_delete.iter().map(|one| (one.session.id.clone(), None)).collect();
        for entry in history::all(vetto_home)? {
            if let Some(latest @ None) = known.get_mut(&entry.session_id) {
                *latest = Some(entry);
            }
        }
        for StoredSession { session, written, .. } in &self.to_delete {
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
}
