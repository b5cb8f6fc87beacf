//! Finds a session's files from the id or path that the user gave.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::head::HeadFile;
use super::history::{self, ListedSession, SessionStatus};
use super::row::RowPosition;
use super::{
    CAST, EVENTS, Error, HEAD, Head, LogRow, Rows, cannot, legacy, lines, sessions_folder,
};
use crate::event::Operational;

/// The files of one session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionFiles {
    pub id: Operational,
    pub log: PathBuf,
    /// Absent for a lone log.
    pub folder: Option<PathBuf>,
    /// The vetto home whose history may hold the session's head.
    pub(super) vetto_home: Option<PathBuf>,
    /// The head from the history, if it has been read already.
    pub(super) listed_head: Option<Head>,
}

/// Finds the session with this id, start or last part of an id, name, folder or log file, or else the latest.
pub fn locate(vetto_home: &Path, name: Option<&str>) -> Result<SessionFiles, Error> {
    let sessions = sessions_folder(vetto_home);
    let at = |folder: &Path| SessionFiles::in_folder(folder, Some(vetto_home));
    let with_log = |listed: ListedSession| match listed.status {
        SessionStatus::Pruned => Err(Error::Pruned(listed.entry.session_id.to_string())),
        _ => Ok(listed.locate(vetto_home)),
    };
    let Some(name) = name else {
        // If the latest log was deleted, an earlier one must not pass for it.
        let listed = history::sessions(vetto_home)?
            .find(|listed| listed.entry.v > 0 || listed.status != SessionStatus::Pruned);
        let newest = || ids(&sessions).max().map(|id| at(&sessions.join(id)));
        let found = listed.map(with_log).transpose()?.or_else(newest);
        return found.ok_or_else(|| Error::NoSessions(vetto_home.into()));
    };
    let path = &crate::policy::expand_home(name);
    if is_id(name) && sessions.join(name).is_dir() {
        return Ok(at(&sessions.join(name)));
    } else if !path.is_file()
        && !path.join(EVENTS).exists()
        && let Some(listed) = history::named(vetto_home, name)
    {
        return with_log(listed);
    } else if path.exists() {
        return from_path(path, vetto_home);
    }
    let is_named = |id: &String| {
        let parts = [id.get(..name.len()), id.rsplit('-').next()];
        is_id(name) && parts.into_iter().flatten().any(|part| part.eq_ignore_ascii_case(name))
    };
    let mut matching: Vec<_> = ids(&sessions).filter(is_named).collect();
    matching.sort_unstable();
    match matching.as_slice() {
        [id] => Ok(at(&sessions.join(id))),
        [.., last] => Err(Error::Ambiguous {
            prefix: name.into(),
            count: matching.len(),
            example: last.clone(),
        }),
        [] => match history::sessions(vetto_home)?
            .find(|listed| listed.entry.session_id.as_str() == name)
        {
            Some(listed) => with_log(listed),
            None => Err(Error::Unknown(name.into())),
        },
    }
}

/// Whether `name` has the form of a session id, and so is safe as one path component.
pub(super) fn is_id(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

pub(super) fn ids(sessions: &Path) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(sessions).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| is_id(name))
}

fn from_path(path: &Path, vetto_home: &Path) -> Result<SessionFiles, Error> {
    let parent =
        path.parent().filter(|parent| path.ends_with(EVENTS) && parent.join(HEAD).exists());
    let mut found = match if path.is_dir() { Some(path) } else { parent } {
        Some(folder) => SessionFiles::in_folder(folder, Some(vetto_home)),
        None => SessionFiles { vetto_home: Some(vetto_home.into()), ..SessionFiles::lone(path) },
    };
    let mut rows = found.rows()?;
    let mut seen = 0;
    while seen < 1000
        && let Some(raw) = rows.read().map_err(cannot("read", path))?
    {
        if let LogRow::Event(event) = raw.parse() {
            if !event.session_id.as_str().is_empty() {
                found.id = event.session_id;
            }
            return Ok(found);
        }
        // A line that starts like vetto's own does not count against the file, even if it is
        // damaged.
        let line = raw.line.bytes;
        seen += u32::from(!line.starts_with(br#"{"v":"#) || line.contains(&b'\r'));
    }
    if seen > 0 && found.folder.is_none() { Err(Error::NotALog(path.into())) } else { Ok(found) }
}

/// The writer locks its log for as long as it lives, and the kernel lets go when it dies.
pub(super) fn is_running(log: &File) -> bool {
    match log.try_lock_shared() {
        Ok(()) => log.unlock().is_err(),
        Err(error) => matches!(error, TryLockError::WouldBlock),
    }
}

fn redacted(name: Option<&std::ffi::OsStr>) -> Operational {
    let name = name.unwrap_or_default().to_string_lossy();
    crate::redact::Redactor::default().redact(&name).into_owned().into()
}

impl SessionFiles {
    pub fn in_folder(folder: &Path, vetto_home: Option<&Path>) -> Self {
        Self {
            id: redacted(folder.file_name()),
            log: folder.join(EVENTS),
            folder: Some(folder.into()),
            vetto_home: vetto_home.map(Into::into),
            listed_head: None,
        }
    }

    pub fn lone(log: &Path) -> Self {
        Self {
            id: redacted(log.file_stem()),
            log: log.into(),
            folder: None,
            vetto_home: None,
            listed_head: None,
        }
    }

    /// The argument that names this session on a command line: its id if it is in `$VETTO_HOME`, or
    /// else its path.
    pub fn argument(&self) -> Operational {
        let path = self.folder.as_ref().unwrap_or(&self.log);
        let home = self.vetto_home.as_ref();
        if home.is_some_and(|home| *path == sessions_folder(home).join(self.id.as_str())) {
            return self.id.clone();
        }
        let named =
            redacted(Some(if path.as_os_str().is_empty() { &self.log } else { path }.as_os_str()));
        shlex::try_quote(named.as_str())
            .map_or_else(|_| self.id.clone(), |word| word.as_ref().into())
    }

    /// The screen recording, if there is one.
    pub fn cast(&self) -> Option<PathBuf> {
        let cast = self.folder.as_ref()?.join(CAST);
        cast.is_file().then_some(cast)
    }

    pub(super) fn open(&self) -> Result<Arc<File>, Error> {
        lines::open(&self.log)
            .and_then(legacy::as_log)
            .map(Arc::new)
            .map_err(cannot("read", &self.log))
    }

    pub fn running(&self) -> bool {
        self.open().is_ok_and(|file| is_running(&file))
    }

    /// A reader at the first row.
    pub fn rows(&self) -> Result<Rows, Error> {
        let file = self.open()?;
        let running = is_running(&file);
        Ok(Rows::new(file, RowPosition::default(), running))
    }

    /// The head in the history, or else the last one that the writer saved.
    pub fn head(&self) -> Option<Head> {
        let in_history = || history::head(self.vetto_home.as_ref()?, self.id.as_str());
        self.listed_head.clone().or_else(in_history).or_else(|| self.saved_head())
    }

    pub(super) fn saved_head(&self) -> Option<Head> {
        Some(HeadFile::read(self.folder.as_ref()?)?.head())
    }
}
