//! A live session's record, from its first event to its report.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use jiff::Timestamp;

use crate::event::field::Field;
use crate::event::meta::{
    BackendSelected, Capability, CleanupReport, PolicySnapshot, SessionEnded, SessionStarted,
};
use crate::event::{Body, Bus, Json};
use crate::fs::real_path;
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::report::signature::{self, Signer};
use crate::report::{Format, RecordOptions, Report};
use crate::state::SessionState;
use crate::store::history::{self, HistoryEntry, Phase};
use crate::store::{
    self, ChainVerdict, LiveSteps, LogCopy, Output, Recorder, RecorderHooks, SessionFiles,
    SessionIdentity, SystemLog, Waker, Writer, cannot,
};
use crate::sys::lock;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Signature(#[from] signature::Error),
    #[error("the policy cannot be recorded: {0}")]
    Policy(String),
    #[error("the session could not be recorded: {0}")]
    Unrecorded(String),
    #[error("--jsonl and --report both name {}; give each its own file", .0.display())]
    SameOutput(PathBuf),
}

pub struct Begin<'a> {
    pub vetto_home: &'a Path,
    pub redactor: Redactor,
    pub requested: &'a Policy,
    pub effective: &'a Policy,
    pub preset: Option<&'a crate::agent::Preset>,
    pub started: SessionStarted,
    pub capabilities: Vec<Capability>,
    pub backend: BackendSelected,
    pub outputs: RecordOptions,
    /// Called, on any thread, when the log has grown.
    pub on_change: Waker,
    /// Called once, on any thread, when the log is deleted or cannot be written: end the session.
    pub on_failure: Waker,
}

/// How a recorded session went.
#[derive(Debug)]
pub struct Summary {
    /// Denials that no preset foresaw.
    pub alarms: u64,
    /// Every denial could be seen, and none was lost.
    pub denials_observable: bool,
    /// What could not be written. vetto itself has then failed, whatever the command did.
    pub failure: Option<Error>,
}

pub struct Record {
    vetto_home: PathBuf,
    /// Holds the session's folder and the history that lists it. Usually `vetto_home`.
    listed_in: PathBuf,
    id: String,
    folder: PathBuf,
    redactor: Redactor,
    recorder: Arc<Recorder>,
    steps: Arc<LiveSteps>,
    state: Arc<Mutex<SessionState>>,
    jsonl: Option<Output>,
    report: Option<ReportFile>,
    signer: Option<Signer>,
    /// Set when the log is closed.
    chain: OnceLock<ChainVerdict>,
}

/// Where a report goes, and its signature if it gets one.
struct ReportFile(Output, Option<Output>);

impl ReportFile {
    fn prepare(path: &Path, signed: bool) -> Result<Self, store::Error> {
        let signature = signed.then(|| Output::prepare(&signature::beside(path)));
        Ok(Self(Output::prepare(path)?, signature.transpose()?))
    }
}

/// The redacted snapshot, with the hash of each policy as it is stored.
fn snapshot(begin: &Begin) -> Result<PolicySnapshot, Error> {
    let holds_key = |_| Error::Policy("one of its values holds a key".into());
    let stored = |policy: &Policy| {
        let json = serde_json::to_value(policy).map_err(|error| Error::Policy(error.to_string()));
        let mut json = Json(json?);
        json.scrub(&begin.redactor).map_err(holds_key)?;
        Ok::<_, Error>((json.digest(), Arc::new(json)))
    };
    let (effective_hash, effective) = stored(begin.effective)?;
    let (requested_hash, requested) = if begin.requested == begin.effective {
        (effective_hash, Arc::clone(&effective))
    } else {
        stored(begin.requested)?
    };
    let (mut capabilities, version) = (begin.capabilities.clone(), crate::VERSION.into());
    capabilities.scrub(&begin.redactor).map_err(holds_key)?;
    Ok(PolicySnapshot {
        requested,
        effective,
        requested_hash,
        effective_hash,
        capabilities,
        version,
    })
}

impl Record {
    /// Writes the first three events and the history's line. Every output is checked first.
    pub fn begin(begin: Begin) -> Result<Self, Error> {
        let snapshot = snapshot(&begin)?;
        let Begin { vetto_home, redactor, outputs, backend, .. } = begin;
        let report =
            outputs.report.as_deref().map(|path| ReportFile::prepare(path, outputs.sign_reports));
        let report = report.transpose()?;
        let jsonl = outputs.jsonl.as_deref().map(Output::prepare).transpose()?;
        let place = |output: &Output| real_path(&Path::new(".").join(&output.path));
        if let (Some(jsonl), Some(ReportFile(report, _))) = (&jsonl, &report)
            && place(jsonl) == place(report)
        {
            return Err(Error::SameOutput(jsonl.path.clone()));
        }
        let signer = outputs.sign_reports.then(|| Signer::of(vetto_home)).transpose()?;
        let mut copies: Vec<Box<dyn LogCopy>> = Vec::new();
        if outputs.system_log {
            let socket =
                std::env::var_os("VETTO_JOURNAL_SOCKET").unwrap_or(SystemLog::SOCKET.into());
            copies.push(Box::new(SystemLog::connect(socket.as_ref())?));
        }
        if let Some(jsonl) = &jsonl {
            copies.push(Box::new(jsonl.replace(io::empty())?));
        }

        let identity = SessionIdentity {
            policy_hash: snapshot.effective_hash,
            backend: format!("linux/{}", backend.tier).into(),
        };
        let listed_in = outputs.unlisted_in.unwrap_or_else(|| vetto_home.into());
        let mut writer = Writer::create(&listed_in, identity, redactor.clone(), copies)?;
        writer.stage(Timestamp::now(), Body::SessionStarted(begin.started.clone()).into());
        writer.stage_snapshot(snapshot);
        writer.stage(Timestamp::now(), Body::BackendSelected(backend).into());
        writer.commit();
        let (id, folder, state) =
            (writer.id().to_owned(), writer.folder().to_owned(), writer.state());
        let first = lock(&state).clone();
        if let Some(cause) = &first.unrecorded {
            return Err(Error::Unrecorded(cause.as_str().into()));
        }
        history::append(&listed_in, HistoryEntry::of(&first, &folder), &redactor)?;
        let hooks = RecorderHooks { on_change: begin.on_change, on_failure: begin.on_failure };
        let recorder =
            Recorder::start(writer, hooks).map_err(cannot("start the writer of", &folder))?;
        Ok(Self {
            steps: LiveSteps::new(recorder.clone(), &begin.started, begin.preset, redactor.clone()),
            vetto_home: vetto_home.into(),
            listed_in,
            id,
            folder,
            redactor,
            recorder,
            state,
            jsonl,
            report,
            signer,
            chain: OnceLock::new(),
        })
    }

    pub fn bus(&self) -> Bus {
        self.steps.clone()
    }

    pub fn steps(&self) -> Arc<LiveSteps> {
        self.steps.clone()
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The fold of the log so far. The writer waits while it is locked, so take a clone: it is cheap.
    pub fn state(&self) -> Arc<Mutex<SessionState>> {
        Arc::clone(&self.state)
    }

    /// Writes the last two events, the history's line and the reports. Later events are ignored.
    pub fn finish(&self, cleanup: CleanupReport, ended: SessionEnded) -> Result<Summary, Error> {
        self.steps.close();
        let closed = self.recorder.close([Body::CleanupReport(cleanup), Body::SessionEnded(ended)]);
        let (writer, failure) =
            closed.ok_or_else(|| Error::Unrecorded("it has ended already".into()))?;
        let state = self.current_state();
        let (seq_max, chain_head) = writer.head().unzip();
        let entry = HistoryEntry {
            phase: Phase::Ended,
            seq_max,
            chain_head,
            ..HistoryEntry::of(&state, &self.folder)
        };
        let listed = history::append(&self.listed_in, entry, &self.redactor);
        drop(writer);

        let session = self.files();
        let chain = store::verify(&session, None)?;
        let report = Report::of(&session, &state, self.chain.get_or_init(|| chain).clone());
        let written = self.write_outputs(&session, &report);
        Ok(Summary {
            alarms: report.denials.alarms(),
            denials_observable: state.sees_files() && state.lost_denials == 0 && failure.is_none(),
            failure: failure
                .map(Error::Unrecorded)
                .or(listed.err().map(Error::from))
                .or(written.err()),
        })
    }

    /// Escaped lines for the user, once the record is finished; none for a clean, fully observed
    /// session. They take in what was undone since the end, as under `--hold`.
    pub fn recap(&self) -> Vec<String> {
        let Some(chain) = self.chain.get() else { return Vec::new() };
        let report = Report::of(&self.files(), &self.current_state(), chain.clone());
        if report.is_clean() { Vec::new() } else { report.recap() }
    }

    fn files(&self) -> SessionFiles {
        SessionFiles::in_folder(&self.folder, Some(&self.vetto_home))
    }

    /// The fold of the log, with the steps that are undone now.
    fn current_state(&self) -> SessionState {
        let mut state = lock(&self.state).clone();
        super::undo::mark_undone(&mut state, &self.vetto_home);
        state
    }

    fn write_outputs(&self, session: &SessionFiles, report: &Report) -> Result<(), Error> {
        let write = |ReportFile(output, signature): &ReportFile| {
            let text = report.render(Format::of(&output.path), session)?;
            output.replace(text.as_bytes())?;
            if let Some((signer, signature)) = self.signer.as_ref().zip(signature.as_ref()) {
                signature.replace(&signer.sign(text.as_bytes())[..])?;
            }
            Ok(())
        };
        // The agent may have written to the live copy, so it is made again from the log.
        let copied = self.jsonl.iter().try_for_each(|jsonl| {
            jsonl.replace(File::open(&session.log).map_err(cannot("read", &session.log))?).map(drop)
        });
        let asked = self.report.iter().try_for_each(write);
        let own = ReportFile::prepare(&self.folder.join(store::REPORT), self.signer.is_some())?;
        Ok(write(&own).and(copied).and(asked)?)
    }
}

/// A record that is dropped without an end keeps what it was given, and reads as unfinished.
impl Drop for Record {
    fn drop(&mut self) {
        self.steps.close();
        self.recorder.close([]);
    }
}
