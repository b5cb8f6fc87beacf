//! What is known of a session after some of its events. [`SessionState::apply`] is the one fold:
//! the live screen, replay, audit, the recap and reports all read its result.
//!
//! Every aggregate is bounded and says what it left out. A clone shares what has not changed.

mod badges;
mod collections;
mod denials;
mod describe;
mod detail;
mod filter;
mod processes;
mod steps;
mod subjects;
#[cfg(test)]
mod tests;
mod usage;
mod words;

use std::sync::Arc;

use jiff::Timestamp;

pub use badges::{Badge, ChainStatus, DenialCounts, Tone};
pub use collections::Capped;
pub use denials::{DenialKind, DenialSummary, MAX_DENIALS, endpoint, target};
pub use describe::{Description, describe, describe_each};
pub use detail::{detail, how_to_allow, rule};
pub use filter::{Filter, RowSet, RowTags};
pub use processes::{MAX_PROCESSES, ProcessNode, ProcessTree};
pub use steps::{
    CommandLine, Decided, MAX_STEPS, Progress, Step, StepDenial, Steps, Tracker, line_counts,
};
pub use subjects::subjects;
pub use usage::{FileUse, HostUse, MAX_FILES, MAX_HOSTS, work_first};
pub use words::{bytes, duration, join, number, plural, word};

use crate::event::meta::*;
use crate::event::{Body, Digest, Event, Operational, Outcome};

/// The most entries in each of the shorter lists, such as the notices.
pub const MAX_LISTED: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionState {
    /// Events and malformed lines so far, which is also the next one's row.
    pub rows: u64,
    pub malformed: u64,
    /// The sum of every `events_lost`, and how many of those were denials.
    pub lost: u64,
    pub lost_denials: u64,
    /// The routine events that were only counted. Absent while the log is below its cap.
    pub counted: Option<EventsCounted>,
    /// How many events were replaced by a `redaction_drop`.
    pub withheld: u64,
    /// Why the log could not be written. Set by the writer, since no event may be able to say so.
    pub unrecorded: Option<Operational>,
    /// How many sessions the log holds. A file in the older format can hold several.
    pub sessions: u64,
    pub session_id: Operational,
    pub first_ts: Option<Timestamp>,
    pub last_ts: Option<Timestamp>,
    pub policy_hash: Option<Digest>,
    /// Such as `linux/full`.
    pub backend: Option<Operational>,

    pub started: Option<Arc<SessionStarted>>,
    pub snapshot: Option<Arc<PolicySnapshot>>,
    pub selected: Option<Arc<BackendSelected>>,
    pub enforcement: Option<Arc<EnforcementConstructed>>,
    pub undo: Option<UndoStatus>,
    pub timeout: Option<SessionTimeout>,
    pub cleanup: Option<CleanupReport>,
    pub ended: Option<SessionEnded>,

    pub downgrades: Capped<Downgrade>,
    pub errors: Capped<BackendError>,
    pub masked: Capped<SecretMasked>,
    pub probes: Capped<VerificationResult>,
    pub notices: Capped<Notice>,
    pub quotas: Capped<QuotaExceeded>,
    pub held: Capped<ChangeHeld>,
    /// Grants approved during the session, in addition to the policy in `snapshot`.
    pub grants: Capped<ApprovalResolved>,
    /// Requests that were denied, expired or cancelled.
    pub declined: Capped<ApprovalResolved>,
    /// Ports on which a server inside began to listen.
    pub listening: Capped<u16>,
    pub processes: ProcessTree,
    pub steps: Steps,

    counts: [u64; RowSet::COUNT],
    denials: denials::Denials,
    files: usage::Files,
    hosts: usage::Hosts,
}

impl SessionState {
    /// A state that keeps every process, so its memory grows with the log.
    pub fn with_every_process() -> Self {
        let mut state = Self::default();
        state.processes.limit = usize::MAX;
        state
    }

    pub fn apply(&mut self, event: &Event) {
        let tags = RowTags::of(&event.body);
        let row = self.add_row(tags);
        if self.first_ts.is_none() {
            self.first_ts = Some(event.ts);
            self.session_id = event.session_id.clone();
        }
        self.last_ts = self.last_ts.max(Some(event.ts));
        self.policy_hash = self.policy_hash.or(event.policy_hash);
        if self.backend.is_none() {
            self.backend = event.backend.clone();
        }
        let alarms = if tags.has(Filter::Deny.into()) { self.denials.add(event, row) } else { 0 };
        if let (Body::ChildExited(exit), Some(proc)) = (&event.body, &event.proc) {
            self.denials.exited(proc.pid, exit);
        }
        self.processes.apply(event, row, alarms);
        self.steps.apply(event, row, alarms, self.saves_content());
        self.apply_body(&event.body, row);
    }

    /// Whether undo is on, so that each step says what it really changed.
    pub fn saves_content(&self) -> bool {
        self.undo.as_ref().is_some_and(|status| status.level != UndoLevel::Off)
    }

    /// Counts a line that is no event.
    pub fn apply_malformed(&mut self, tags: RowTags) {
        self.add_row(tags);
        self.malformed += 1;
    }

    fn add_row(&mut self, tags: RowTags) -> u64 {
        tags.indices().for_each(|index| self.counts[index] += 1);
        self.rows += 1;
        self.rows - 1
    }

    fn apply_body(&mut self, body: &Body, row: u64) {
        let host = |host: &Operational, port| HostUse {
            host: host.clone(),
            port,
            row,
            ..HostUse::default()
        };
        match body {
            Body::SessionStarted(started) => {
                self.sessions += 1;
                self.started.get_or_insert_with(|| Arc::new(started.clone()));
                (self.cleanup, self.ended) = (None, None);
                self.processes.forget_pids();
            }
            Body::PolicySnapshot(snapshot) => self.snapshot = Some(Arc::clone(snapshot)),
            Body::BackendSelected(selected) => self.selected = Some(selected.clone().into()),
            Body::EnforcementConstructed(built) => self.enforcement = Some(built.clone().into()),
            Body::CapabilityDowngrade(downgrade) => self.downgrades.push(downgrade, MAX_LISTED),
            Body::BackendError(error) => self.errors.push(error, MAX_LISTED),
            Body::SecretMasked(masked) => self.masked.push(masked, MAX_LISTED),
            Body::VerificationResult(probe) => self.probes.push(probe, MAX_LISTED),
            Body::QuotaExceeded(quota) => self.quotas.push(quota, MAX_LISTED),
            Body::ChangeHeld(held) if held.released => {
                self.held.withdraw(|it| it.path == held.path)
            }
            Body::ChangeHeld(held) => self.held.push(held, MAX_LISTED),
            Body::Notice(notice) => {
                self.notices.push(notice, MAX_LISTED);
                if notice.kind.as_str() == "listening"
                    && let Some(port) = notice.port
                {
                    self.listening.push_new(&port, MAX_LISTED);
                }
            }
            Body::ApprovalResolved(answer) if answer.outcome == Outcome::Approved => {
                self.grants.push(answer, MAX_HOSTS);
            }
            Body::ApprovalResolved(answer) => self.declined.push(answer, MAX_LISTED),
            _ if let Some((access, paths)) = body.observed_files() => {
                self.files.add(access, paths, row)
            }
            Body::EventsCounted(counted) => {
                let EventsCounted { files, processes, execs } =
                    self.counted.get_or_insert_default();
                *files = files.saturating_add(counted.files);
                *processes = processes.saturating_add(counted.processes);
                *execs = execs.saturating_add(counted.execs);
            }
            Body::NetRequest(request) => {
                let connections = request.count.max(1);
                self.hosts.add(HostUse { connections, ..host(&request.host, request.port) });
            }
            Body::NetEgress(moved) => {
                let (bytes_tx, bytes_rx) = (moved.bytes_tx, moved.bytes_rx);
                self.hosts.add(HostUse { bytes_tx, bytes_rx, ..host(&moved.host, moved.port) });
            }
            Body::EventsLost(lost) => {
                self.lost = self.lost.saturating_add(lost.missed);
                self.lost_denials = self.lost_denials.saturating_add(lost.denials);
            }
            Body::UndoStatus(status) => self.undo = Some(status.clone()),
            Body::RedactionDrop(_) => self.withheld += 1,
            Body::SessionTimeout(timeout) => self.timeout = Some(timeout.clone()),
            Body::CleanupReport(cleanup) => self.cleanup = Some(cleanup.clone()),
            Body::SessionEnded(ended) => self.ended = Some(ended.clone()),
            _ => {}
        }
    }

    /// The distinct denials: alarms before expected ones, then secrets first, then oldest first.
    pub fn denials(&self) -> Capped<DenialSummary> {
        self.denials.list()
    }

    /// The fix for the latest denial after which its process failed.
    pub fn fatal_fix(&self) -> Option<&Operational> {
        self.denials.fatal_fix.as_ref()
    }

    /// The files that were allowed: changed ones first, then by path.
    pub fn files(&self) -> Capped<FileUse> {
        self.files.list()
    }

    /// The hosts that were allowed, oldest first.
    pub fn hosts(&self) -> Capped<HostUse> {
        self.hosts.list()
    }

    /// How many rows are in `set`, or `None` where a number would claim more than was watched.
    pub fn count(&self, set: impl Into<RowSet>) -> Option<u64> {
        let set = set.into();
        let known = match set {
            RowSet::Alarms | RowSet::Filter(Filter::Deny | Filter::Files | Filter::Secret) => {
                self.sees_files()
            }
            RowSet::Filter(Filter::Exec) => self.sees_calls(),
            _ => true,
        };
        known.then_some(self.counts[set.index()])
    }
}
