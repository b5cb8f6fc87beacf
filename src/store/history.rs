//! `history.jsonl`: a line when a session starts and another when it ends. It is only ever appended
//! to, and read from its end, so that the newest sessions cost the same however many there are.
//! The older program's lines, which have no `v`, are listed too.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::head::HeadFile;
use super::lines::{self, ReverseLines};
use super::{Error, Head, SessionFiles, cannot, locate, sessions_folder};
use crate::event::field::Field;
use crate::event::{Digest, FORMAT, Operational, inert_json};
use crate::fs::open_private;
use crate::policy::Observation;
use crate::redact::Redactor;
use crate::state::{DenialCounts, SessionState};

const FILE: &str = "history.jsonl";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Started,
    #[default]
    Ended,
    /// The session's folder was deleted; the line keeps its head.
    Pruned,
}

/// One line. Every line of a session is complete by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HistoryEntry {
    /// 0 for a line of the older program.
    pub v: u32,
    pub phase: Phase,
    /// When the session started; for the older program, when it ended.
    pub ts: Timestamp,
    pub session_id: Operational,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Operational>,
    pub agent: Operational,
    pub project: Operational,
    pub tier: Operational,
    pub backend: Option<Operational>,
    pub observation: Option<Observation>,
    pub policy_hash: Option<Digest>,
    pub log_path: Option<Operational>,
    pub report_path: Option<Operational>,
    pub seq_max: Option<u64>,
    pub chain_head: Option<Digest>,
    pub exit_code: Option<i32>,
    pub duration_secs: Option<u64>,
    pub denials: DenialCounts,
    pub gaps: u64,
    pub degraded: bool,
    pub timed_out: bool,
}

impl HistoryEntry {
    /// The line for a session in `folder` that has reached `state`.
    pub fn of(state: &SessionState, folder: &Path) -> Self {
        let started = state.started.as_deref().cloned().unwrap_or_default();
        let path = |name| Some(folder.join(name).as_path().into());
        Self {
            v: FORMAT,
            phase: Phase::Started,
            ts: state.first_ts.unwrap_or_default(),
            session_id: state.session_id.clone(),
            name: started.name,
            agent: started.agent,
            project: started.project,
            tier: state.tier().map(|tier| tier.to_string().into()).unwrap_or_default(),
            backend: state.backend.clone(),
            observation: Some(state.observation()),
            policy_hash: state.policy_hash,
            log_path: path(super::EVENTS),
            report_path: state.ended.as_ref().and_then(|_| path(super::REPORT)),
            seq_max: None,
            chain_head: None,
            exit_code: state.ended.as_ref().map(|ended| ended.exit_code),
            duration_secs: state.ended.as_ref().map(|ended| ended.duration_ms / 1000),
            denials: state.denial_counts(),
            gaps: state.gaps(),
            degraded: state.degraded(),
            timed_out: state.timeout.is_some(),
        }
    }

    /// This `started` entry, completed with the head and the counts from the session's `head.json`.
    pub(super) fn with(self, saved: Option<HeadFile>) -> Self {
        let denials = saved.as_ref().map(|saved| saved.denials).unwrap_or_default();
        let (seq_max, chain_head) = saved.map(|saved| (saved.seq_max, saved.chain_head)).unzip();
        Self { denials, seq_max, chain_head, ..self }
    }

    /// `project`, with the session's name unless that is just the project's.
    pub fn with_name(&self, project: String) -> String {
        let folder = self.project.as_str().rsplit('/').next().unwrap_or_default();
        match &self.name {
            Some(name) if !name.as_str().eq_ignore_ascii_case(folder) => {
                format!("{project} ({name})")
            }
            _ => project,
        }
    }

    fn head(&self) -> Option<Head> {
        Some(Head { hash: self.chain_head?, seq: self.seq_max, source: FILE.into() })
    }

    fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line)
            .ok()
            .filter(|entry: &Self| !entry.session_id.as_str().is_empty())
    }

    fn scrubbed(mut self, redactor: &Redactor) -> Self {
        let texts = [&mut self.session_id, &mut self.agent, &mut self.project, &mut self.tier];
        let optional =
            [&mut self.name, &mut self.backend, &mut self.log_path, &mut self.report_path];
        for text in texts.into_iter().chain(optional.into_iter().flatten()) {
            if text.scrub(redactor).is_err() {
                *text = Operational::default();
            }
        }
        self
    }
}

/// Adds a line, whole, however many sessions do so at once.
pub fn append(vetto_home: &Path, entry: HistoryEntry, redactor: &Redactor) -> Result<(), Error> {
    let path = vetto_home.join(FILE);
    let write = || {
        let mut line =
            format!("{}\n", inert_json(&serde_json::to_string(&entry.scrubbed(redactor))?));
        let mut file =
            open_private(&path, OpenOptions::new().read(true).append(true).create(true))?;
        file.lock()?;
        // If a full disk or an editor left the last line unterminated, end it first.
        let (len, mut last) = (file.metadata()?.len(), [b'\n']);
        file.read_at(&mut last, len.saturating_sub(1))?;
        if last != [b'\n'] {
            line.insert(0, '\n');
        }
        let written = file.write_all(line.as_bytes());
        // A child that was forked meanwhile shares the lock, so closing would not release it.
        file.unlock().and(written)
    };
    write().map_err(cannot("write", &path))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionStatus {
    Running,
    Ended,
    /// vetto was killed before it could record the end.
    Unfinished,
    /// Its log is gone, by `prune` or otherwise.
    #[serde(rename = "no_log")]
    Pruned,
}

/// A session with the latest that the history knows of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ListedSession {
    pub status: SessionStatus,
    #[serde(flatten)]
    pub entry: HistoryEntry,
}

impl ListedSession {
    pub fn locate(&self, vetto_home: &Path) -> SessionFiles {
        let id = &self.entry.session_id;
        let name = if locate::is_id(id.as_str()) { id.as_str() } else { "-" };
        if self.entry.v > 0 {
            let folder = sessions_folder(vetto_home).join(name);
            let listed_head =
                if self.entry.phase == Phase::Started { None } else { self.entry.head() };
            return SessionFiles {
                listed_head,
                ..SessionFiles::in_folder(&folder, Some(vetto_home))
            };
        }
        let usual = vetto_home.join(format!("logs/{name}.jsonl"));
        let named = self.entry.log_path.as_ref().map(|path| PathBuf::from(path.as_str()));
        let log = if usual.exists() { usual } else { named.unwrap_or(usual) };
        SessionFiles { id: id.clone(), ..SessionFiles::lone(&log) }
    }

    fn new(entry: HistoryEntry, vetto_home: &Path) -> Self {
        let mut listed =
            Self { status: SessionStatus::Ended, entry: entry.scrubbed(&Redactor::default()) };
        let session = listed.locate(vetto_home);
        if listed.entry.phase == Phase::Pruned || !session.log.exists() {
            listed.status = SessionStatus::Pruned;
            if listed.entry.phase == Phase::Started {
                listed.entry = listed.entry.with(None);
            }
        } else if listed.entry.phase == Phase::Started {
            listed.status =
                if session.running() { SessionStatus::Running } else { SessionStatus::Unfinished };
            listed.entry = listed.entry.with(session.folder.as_deref().and_then(HeadFile::read));
        }
        listed
    }
}

fn backwards(vetto_home: &Path) -> Result<Option<ReverseLines>, Error> {
    let path = vetto_home.join(FILE);
    match lines::open(&path).and_then(ReverseLines::new) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).map_err(cannot("read", &path)),
    }
}

/// The lines that hold `text`, newest first: each an entry, or `None` if it is damaged.
fn entries(
    mut lines: Option<ReverseLines>,
    text: &str,
) -> impl Iterator<Item = Option<HistoryEntry>> + Send + use<> {
    let finder = memmem::Finder::new(text).into_owned();
    std::iter::from_fn(move || {
        loop {
            let line = lines.as_mut()?.previous().ok()??;
            if finder.find(line).is_some() {
                return Some(HistoryEntry::parse(line));
            }
        }
    })
}

/// Every entry, newest first.
pub(super) fn all(vetto_home: &Path) -> Result<impl Iterator<Item = HistoryEntry> + use<>, Error> {
    Ok(entries(backwards(vetto_home)?, "").flatten())
}

/// The sessions, last started first, read as far as they are asked for.
pub fn sessions(
    vetto_home: &Path,
) -> Result<impl Iterator<Item = ListedSession> + Send + use<>, Error> {
    sessions_reporting_damage(vetto_home, || {})
}

/// Like [`sessions`], and calls `damaged` for each unreadable line that it passes.
pub fn sessions_reporting_damage<F: FnMut()>(
    vetto_home: &Path,
    mut damaged: F,
) -> Result<impl Iterator<Item = ListedSession> + use<F>, Error> {
    let lines = entries(backwards(vetto_home)?, "").fuse();
    let mut entries = lines.filter_map(move |entry| entry.ok_or_else(&mut damaged).ok());
    let vetto_home = vetto_home.to_owned();
    // The file is read backwards, so a session's later entries are kept here until its `started`
    // entry is reached.
    let mut later: HashMap<Operational, HistoryEntry> = HashMap::new();
    let mut startless: Vec<HistoryEntry> = Vec::new();
    let latest = std::iter::from_fn(move || {
        for entry in entries.by_ref() {
            if entry.v == 0 || entry.phase == Phase::Started {
                return Some(later.remove(&entry.session_id).unwrap_or(entry));
            }
            later.entry(entry.session_id.clone()).or_insert(entry);
        }
        if !later.is_empty() {
            startless.extend(std::mem::take(&mut later).into_values());
            startless.sort_unstable_by_key(|entry| entry.ts);
        }
        startless.pop()
    });
    Ok(latest.map(move |entry| ListedSession::new(entry, &vetto_home)))
}

/// The head on the latest line about the session `id`.
pub(super) fn head(vetto_home: &Path, id: &str) -> Option<Head> {
    latest_about(vetto_home, id)?.head()
}

pub fn name_of(vetto_home: &Path, id: &str) -> Option<Operational> {
    latest_about(vetto_home, id)?.name
}

fn latest_about(vetto_home: &Path, id: &str) -> Option<HistoryEntry> {
    entries(backwards(vetto_home).ok()?, id).flatten().find(|entry| entry.session_id.as_str() == id)
}

pub fn has_name(vetto_home: &Path, name: &str) -> bool {
    named(vetto_home, name).is_some()
}

/// The session that was last started under `name`.
pub(super) fn named(vetto_home: &Path, name: &str) -> Option<ListedSession> {
    let field = format!("\"name\":{}", serde_json::json!(name.to_lowercase()));
    let entry = entries(backwards(vetto_home).ok()?, &field).flatten().next()?;
    Some(ListedSession::new(entry, vetto_home))
}

/// The entries of the sessions in `project`, newest first.
fn of_project(vetto_home: &Path, project: &Path) -> impl Iterator<Item = HistoryEntry> + use<> {
    let project = HistoryEntry { project: project.into(), ..HistoryEntry::default() }
        .scrubbed(&Redactor::default())
        .project;
    let quoted = serde_json::json!(project).to_string();
    entries(backwards(vetto_home).ok().flatten(), &inert_json(&quoted))
        .flatten()
        .filter(move |entry| entry.project == project)
}

/// The id of the session that started last in `project`.
pub fn latest_in(vetto_home: &Path, project: &Path) -> Option<Operational> {
    let mut all = of_project(vetto_home, project);
    all.find(|entry| entry.phase == Phase::Started).map(|entry| entry.session_id)
}

/// The seconds that the project's last 200 sessions took, without those that a time limit ended.
pub fn durations(vetto_home: &Path, project: &Path) -> Vec<u64> {
    of_project(vetto_home, project)
        .filter(|entry| entry.phase == Phase::Ended && !entry.timed_out)
        .filter_map(|entry| entry.duration_secs)
        .take(200)
        .collect()
}
