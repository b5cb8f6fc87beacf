//! Many sessions summed up: who ran, what was refused most, and where traffic went.

use std::collections::BTreeMap;

use serde::Serialize;

use super::document::{self, Section, cells};
use crate::event::Operational;
use crate::state::{Capped, ChainStatus, DenialKind, MAX_DENIALS, SessionState, endpoint, plural};
use crate::store::{self, SessionFiles};

/// The types that make up most of a log's bytes, and add nothing to a digest.
const NOT_COUNTED: [&str; 8] = [
    "file_observed",
    "files_observed",
    "step_started",
    "step_changed",
    "child_started",
    "exec_observed",
    "child_exited",
    "policy_snapshot",
];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    pub name: Operational,
    pub sessions: u64,
    pub times: u64,
}

#[derive(Debug, Default)]
struct Tallies {
    /// Each tally, with the number of the last session that added to it.
    by_name: BTreeMap<Operational, (Tally, u64)>,
    omitted: u64,
}

impl Tallies {
    /// Counts `name` `times` more, in the session with this number.
    fn add(&mut self, name: Operational, times: u64, session: u64) {
        if self.by_name.len() >= MAX_DENIALS && !self.by_name.contains_key(&name) {
            return self.omit(times);
        }
        let new = (Tally { name: name.clone(), ..Tally::default() }, 0);
        let (tally, last) = self.by_name.entry(name).or_insert(new);
        tally.sessions += u64::from(std::mem::replace(last, session) != session);
        tally.times = tally.times.saturating_add(times);
    }

    fn omit(&mut self, times: u64) {
        self.omitted = self.omitted.saturating_add(times);
    }

    /// The most widespread first.
    fn list(&self) -> Capped<Tally> {
        let mut list: Vec<_> = self.by_name.values().map(|(tally, _)| tally.clone()).collect();
        list.sort_by_key(|tally| std::cmp::Reverse((tally.sessions, tally.times)));
        Capped::new(list, self.omitted)
    }
}

impl Serialize for Tallies {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.list().serialize(serializer)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct SessionsDigest {
    sessions: u64,
    /// In how many of them refused file access could be seen.
    observed: u64,
    /// Sessions whose log is gone or cannot be read. They are in no other count.
    unreadable: u64,
    broken: Vec<Operational>,
    agents: Tallies,
    secrets: Tallies,
    denied: Tallies,
    hosts: Tallies,
}

impl SessionsDigest {
    /// Reads and checks a session's record, and counts it.
    pub fn add(&mut self, agent: &Operational, session: &SessionFiles) {
        let mut state = SessionState::default();
        let chain = store::scan(session, |raw| {
            if !raw.kind().is_some_and(|kind| NOT_COUNTED.contains(&kind)) {
                raw.parse().apply_to(&mut state);
            }
        });
        let Ok(chain) = chain else {
            self.unreadable += 1;
            return;
        };
        self.sessions += 1;
        self.observed += u64::from(state.sees_files());
        self.broken.extend((chain.status == ChainStatus::Broken).then(|| session.id.clone()));
        self.agents.add(agent.clone(), 1, self.sessions);
        let (denied, hosts) = (state.denials(), state.hosts());
        for refused in denied.iter().filter(|refused| !refused.first.expected) {
            let secret = refused.kind == DenialKind::Secret;
            let tallies = if secret { &mut self.secrets } else { &mut self.denied };
            tallies.add(refused.target.clone(), refused.count, self.sessions);
        }
        for host in hosts.iter() {
            self.hosts.add(endpoint(&host.host, host.port), host.connections, self.sessions);
        }
        self.denied.omit(denied.omitted);
        self.hosts.omit(hosts.omitted);
    }

    pub fn text(&self, title: &str) -> String {
        let table = |title, header, tallies: &Tallies| {
            let list = tallies.list();
            let rows = list.iter().map(|tally| cells![tally.name, tally.sessions, tally.times]);
            Section::new(title).table(header, rows, list.omitted)
        };
        let Self { sessions, observed, unreadable, .. } = *self;
        let (unobserved, agents) = (sessions - observed, self.agents.list());
        let agents = agents.iter().map(|agent| cells![agent.name, agent.sessions]);
        let summary = Section::new("Sessions")
            .note(format!("{}, {observed} with file access observed.", plural(sessions, "session")))
            .note(
                (unobserved > 0)
                    .then(|| format!("No signal on refused files from the other {unobserved}.")),
            )
            .note((unreadable > 0).then(|| format!("{unreadable} more had no log to read.")))
            .table(["Agent", "Sessions"], agents, 0);
        let broken = self.broken.iter().map(|id| cells![id]);
        let mut sections = vec![
            summary,
            Section::new("Changed records").table(["Session"], broken, 0),
            table("Attempts to read secrets", ["Path", "Sessions", "Times"], &self.secrets),
            table("Other denials", ["Target", "Sessions", "Times"], &self.denied),
            table("Allowed hosts", ["Host", "Sessions", "Connections"], &self.hosts),
        ];
        sections.retain(|section| !section.is_empty());
        document::text(title, &sections, Some("--json"))
    }
}
