//! The session record: what `report.json` holds.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize, de};

use super::findings::{self, SuspiciousActivity};
use crate::event::field::Field;
use crate::event::meta::*;
use crate::event::{Digest, Json, Operational};
use crate::policy::Observation;
use crate::redact::{METHOD, Redactor};
use crate::state::{
    Capped, ChainStatus, DenialCounts, DenialSummary, FileUse, HostUse, SessionState, Step,
};
use crate::store::{self, ChainVerdict, SessionFiles};

const SCHEMA: &str = "vetto.session-stats/1";
/// One search reads thousands, which would make the report larger than the log.
const MAX_READ_FILES: usize = 500;

/// What one vetto session did, and how much of that is proven. Where nothing watched, a value is
/// `null`, never zero. A list that reached its cap says how many events it `omitted`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SessionStats")]
#[serde(default)]
pub struct Report {
    #[schemars(extend("const" = SCHEMA))]
    pub schema: Operational,
    /// Of the vetto that wrote this report.
    pub version: Operational,
    pub session_id: Operational,
    /// What names the session in the commands that the report suggests.
    #[serde(skip)]
    pub(super) argument: Operational,
    pub backend: Option<Operational>,
    pub policy_hash: Option<Digest>,
    /// The hash of the log's last line, for `vetto audit --verify-chain --head`.
    pub chain_head: Option<Digest>,
    pub chain: ChainVerdict,
    /// The badges of the session's screen.
    pub badges: Vec<Operational>,
    pub session: SessionSummary,
    /// What the agent did. `omitted` counts steps, of which the oldest are left out first.
    pub steps: Capped<Step>,
    pub host: Option<BackendSelected>,
    pub observation: Observation,
    pub protections: Protections,
    pub verification: Verification,
    pub losses: Losses,
    /// Routine events that were only counted, because the log had reached its cap.
    pub counted: Option<EventsCounted>,
    pub redaction: Redaction,
    pub denials: DenialCounts,
    pub denied: Capped<DenialSummary>,
    /// See [`SessionState::fatal_fix`].
    #[serde(skip)]
    pub(super) fatal_fix: Option<Operational>,
    pub suspicious: Vec<SuspiciousActivity>,
    pub recommendations: Vec<Operational>,
    /// Allowed attempts, in the project and on granted paths.
    pub files: Capped<FileUse>,
    pub hosts: Capped<HostUse>,
    pub processes: Option<u64>,
    pub execs: Option<u64>,
    pub masked: Capped<SecretMasked>,
    pub held: Capped<ChangeHeld>,
    pub grants: Capped<ApprovalResolved>,
    pub declined: Capped<ApprovalResolved>,
    pub downgrades: Capped<Downgrade>,
    pub errors: Capped<BackendError>,
    pub quotas: Capped<QuotaExceeded>,
    pub notices: Capped<Notice>,
    pub cleanup: Option<CleanupReport>,
    /// Whether `policy_hash` is the hash of the snapshot's effective policy.
    pub policy_hash_recomputes: Option<bool>,
    pub policy: Option<Arc<PolicySnapshot>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Session")]
pub struct SessionSummary {
    pub started: Option<SessionStarted>,
    #[schemars(with = "Option<String>")]
    pub first_event: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub last_event: Option<Timestamp>,
    pub ended: Option<SessionEnded>,
    pub timed_out: bool,
    /// Above 1 for an older log that holds several sessions, which are then counted together.
    pub sessions_in_log: u64,
}

/// What each protection rested on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Protections {
    /// The kernel held it, even with the supervisor dead.
    pub enforced: Vec<Capability>,
    /// It rested on watching, which stops mistakes and plain attempts but not a deliberate race.
    pub observed: Vec<Capability>,
    /// Nothing held or watched it, or the log does not say.
    pub no_signal: Vec<Capability>,
}

/// Filled only by the probes of `vetto verify`. Without them the rating is at most `partial`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verification {
    pub rating: Strength,
    pub reason: Operational,
    pub probes: Capped<VerificationResult>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Losses {
    pub events_lost: u64,
    pub malformed_lines: u64,
    /// Events whose details were left out because they held a key.
    pub withheld: u64,
    /// Why the log could not be written.
    pub unrecorded: Option<Operational>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Redaction {
    pub method: Operational,
    /// `--no-redact` was given, which affects the live screen and never the record.
    pub live_output_unredacted: bool,
}

impl Report {
    /// The JSON Schema of what is written, which has every field.
    pub fn schema() -> schemars::Schema {
        SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<Self>()
    }

    /// Reads and checks the whole record.
    pub fn read(session: &SessionFiles) -> Result<Self, store::Error> {
        let mut state = SessionState::default();
        let chain = store::fold(session, &mut state, |_| {})?;
        Ok(Self::of(session, &state, chain))
    }

    /// The report that `json` holds, redacted again.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        let mut json: Json = serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
        if json.0["schema"] != SCHEMA {
            return Err(de::Error::custom(format_args!("its `schema` is not {SCHEMA}")));
        }
        if json.scrub(&Redactor::default()).is_err() {
            return Err(de::Error::custom("it holds a private key"));
        }
        serde_json::from_value(json.0)
    }

    /// The head that a report in any format names.
    pub fn head_in(text: &str) -> Option<(Digest, Option<u64>)> {
        let Ok(json) =
            serde_json::from_str::<serde_json::Value>(text.trim_start_matches('\u{feff}'))
        else {
            let cell = ["| Chain head | ", "<td>Chain head</td><td>"]
                .iter()
                .filter_map(|label| text.rsplit_once(label));
            return cell.filter_map(|(_, rest)| Some((rest.get(..71)?.parse().ok()?, None))).next();
        };
        let report = json.pointer("/runs/0/properties").unwrap_or(&json);
        Some((report["chain_head"].as_str()?.parse().ok()?, report["chain"]["seq_max"].as_u64()))
    }

    pub fn of(session: &SessionFiles, state: &SessionState, chain: ChainVerdict) -> Self {
        let (denied, counted) = (state.denials(), state.counted.clone().unwrap_or_default());
        let mut report = Self {
            schema: SCHEMA.into(),
            version: crate::VERSION.into(),
            session_id: session.id.clone(),
            argument: session.argument(),
            backend: state.backend.clone(),
            policy_hash: state.policy_hash,
            chain_head: chain.chain_head,
            badges: state
                .badges(chain.status)
                .iter()
                .map(|badge| badge.to_string().into())
                .collect(),
            session: SessionSummary {
                started: state.started.as_deref().cloned(),
                first_event: state.first_ts,
                last_event: state.last_ts,
                ended: state.ended.clone(),
                timed_out: state.timeout.is_some(),
                sessions_in_log: state.sessions,
            },
            steps: state.steps.list(),
            host: state.selected.as_deref().cloned(),
            observation: state.observation(),
            protections: protections(state),
            verification: verification(state, chain.status),
            losses: Losses {
                events_lost: state.lost,
                malformed_lines: state.malformed,
                withheld: state.withheld,
                unrecorded: state.unrecorded.clone(),
            },
            counted: state.counted.clone(),
            redaction: Redaction {
                method: METHOD.into(),
                live_output_unredacted: state
                    .started
                    .as_ref()
                    .is_some_and(|started| started.no_redact),
            },
            denials: state.denial_counts(),
            suspicious: findings::suspicious(state, &denied),
            recommendations: Vec::new(),
            denied,
            fatal_fix: state.fatal_fix().cloned(),
            files: used_files(state),
            hosts: state.hosts(),
            processes: state
                .sees_calls()
                .then_some(state.processes.total.saturating_add(counted.processes)),
            execs: state
                .sees_calls()
                .then_some(state.processes.execs.saturating_add(counted.execs)),
            masked: state.masked.clone(),
            held: state.held.clone(),
            grants: state.grants.clone(),
            declined: state.declined.clone(),
            downgrades: state.downgrades.clone(),
            errors: state.errors.clone(),
            quotas: state.quotas.clone(),
            notices: state.notices.clone(),
            cleanup: state.cleanup.clone(),
            policy_hash_recomputes: state
                .snapshot
                .as_ref()
                .map(|snapshot| Some(snapshot.effective.digest()) == state.policy_hash),
            policy: state.snapshot.clone(),
            chain,
        };
        report.recommendations = findings::recommendations(&report);
        report
    }
}

/// Every changed file that the state has, and the first of those that were only read.
fn used_files(state: &SessionState) -> Capped<FileUse> {
    let files = state.files();
    let changed = files.iter().filter(|file| file.changed()).count();
    let (listed, rest) = files.split_at(files.len().min(changed + MAX_READ_FILES));
    Capped::new(
        listed.to_vec(),
        rest.iter().map(|file| file.count).fold(files.omitted, u64::saturating_add),
    )
}

/// Sorts the protections by standing. None counts unless the log shows that the sandbox was built.
fn protections(state: &SessionState) -> Protections {
    let mut sorted = Protections::default();
    let silent = |name: &Operational, evidence: &str| Capability {
        name: name.clone(),
        standing: Standing::NoSignal,
        evidence: evidence.into(),
    };
    for capability in state.snapshot.iter().flat_map(|snapshot| &snapshot.capabilities) {
        match capability.standing {
            Standing::NoSignal => sorted.no_signal.push(capability.clone()),
            _ if state.enforcement.is_none() => {
                sorted.no_signal.push(silent(
                    &capability.name,
                    "the log does not show that the sandbox was built",
                ));
            }
            Standing::Enforced => sorted.enforced.push(capability.clone()),
            Standing::Observed => sorted.observed.push(capability.clone()),
        }
    }
    if state.snapshot.is_none() {
        sorted.no_signal.push(silent(&"every protection".into(), "the log has no policy snapshot"));
    }
    sorted
}

fn verification(state: &SessionState, chain: ChainStatus) -> Verification {
    let probes = &state.probes;
    let proven = |probe: &VerificationResult| {
        probe.verdict == ProbeVerdict::Pass && probe.strength == Strength::Strong
    };
    let on_macos =
        state.backend.as_ref().is_some_and(|backend| backend.as_str().starts_with("macos/"));
    let (rating, reason) = match state.capabilities() {
        _ if chain == ChainStatus::Broken => (Strength::Unsupported, "the record was changed"),
        _ if probes.iter().any(|probe| probe.verdict == ProbeVerdict::Fail) => {
            (Strength::Unsupported, "a probe failed")
        }
        Some(can) if !can.confines_files => {
            (Strength::Unsupported, "tier seccomp isolates no files")
        }
        None if on_macos => (Strength::Partial, "a macOS back end, whose log proves no refusal"),
        None => (Strength::Unsupported, "the log names no back end that is known to isolate"),
        _ if chain == ChainStatus::None => {
            (Strength::Partial, "an older log, with no chain and no probes")
        }
        _ if probes.is_empty() => {
            (Strength::Partial, "no probes ran, and a session alone proves no more; add --verify")
        }
        _ if probes.omitted == 0 && probes.iter().all(proven) => {
            (Strength::Strong, "every probe passed on host facts")
        }
        _ => (Strength::Partial, "not every probe passed on host facts"),
    };
    Verification { rating, reason: reason.into(), probes: probes.clone() }
}
