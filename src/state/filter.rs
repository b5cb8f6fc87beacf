//! The eight ways to narrow a list of events.

use std::fmt;

use clap::ValueEnum;

use crate::event::{Body, Decision};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Filter {
    /// Everything that was refused
    Deny,
    /// Lost protection, failures of vetto and gaps in the record
    Degraded,
    /// Secret files, and attempts to read them
    Secret,
    /// How the session ended
    Cleanup,
    /// Connections, lookups and refused hosts
    Net,
    /// Files used, refused or held back
    Files,
    /// Processes and programs
    Exec,
    /// Notices, approvals, quotas and probes
    Notice,
}

impl Filter {
    pub const ALL: [Self; 8] = [
        Self::Deny,
        Self::Degraded,
        Self::Secret,
        Self::Cleanup,
        Self::Net,
        Self::Files,
        Self::Exec,
        Self::Notice,
    ];

    /// The filter after `current` in a cycle that includes no filter at all.
    pub fn next(current: Option<Self>) -> Option<Self> {
        Self::ALL.get(current.map_or(0, |filter| filter as usize + 1)).copied()
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

/// A set of rows that is counted and indexed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum RowSet {
    #[default]
    All,
    Filter(Filter),
    /// Denials that no preset foresaw.
    Alarms,
}

impl RowSet {
    /// How many sets there are.
    pub const COUNT: usize = Filter::ALL.len() + 2;

    /// A number below [`Self::COUNT`].
    pub fn index(self) -> usize {
        match self {
            Self::Filter(filter) => filter as usize,
            Self::Alarms => Filter::ALL.len(),
            Self::All => Filter::ALL.len() + 1,
        }
    }
}

impl From<Filter> for RowSet {
    fn from(filter: Filter) -> Self {
        Self::Filter(filter)
    }
}

impl From<Option<Filter>> for RowSet {
    fn from(filter: Option<Filter>) -> Self {
        filter.map_or(Self::All, Self::Filter)
    }
}

/// The [`RowSet`]s that one row belongs to, as a bit set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTags(u16);

impl RowTags {
    pub fn new(filters: &[Filter]) -> Self {
        filters.iter().fold(Self(0).with(RowSet::All), |tags, &filter| tags.with(filter.into()))
    }

    fn with(self, set: RowSet) -> Self {
        Self(self.0 | 1 << set.index())
    }

    pub fn of(body: &Body) -> Self {
        let mut tags = Self::of_type(body.kind());
        match body {
            Body::RedactionDrop(dropped) => tags.0 |= Self::of_type(dropped.r#type.as_str()).0,
            Body::QuotaExceeded(quota) if quota.quota.as_str() == "net-quota" => {
                tags = tags.with(Filter::Net.into());
            }
            Body::Notice(notice) if notice.port.is_some() => tags = tags.with(Filter::Net.into()),
            _ => {}
        }
        if body.decision() == Some(Decision::Deny) {
            tags = tags.with(Filter::Deny.into());
        }
        if tags.has(Filter::Deny.into()) && !body.denial().is_some_and(|denial| denial.expected) {
            tags = tags.with(RowSet::Alarms);
        }
        tags
    }

    /// Whether `body` is a denial that no preset foresaw, and not the repeat of one.
    pub fn is_first_alarm(body: &Body) -> bool {
        body.denial().is_some_and(|denial| !denial.expected && denial.count.is_none())
    }

    /// The tags of a routine event type. These types make up most of a log, and their tags follow
    /// from the type alone, without parsing the event.
    pub fn of_routine(kind: &str) -> Option<Self> {
        let routine = matches!(
            kind,
            "file_observed"
                | "files_observed"
                | "child_started"
                | "exec_observed"
                | "child_exited"
                | "net_request"
                | "net_egress"
        );
        routine.then(|| Self::of_type(kind))
    }

    fn of_type(kind: &str) -> Self {
        use Filter::*;
        Self::new(match kind {
            "file_observed" | "files_observed" | "change_held" | "step_changed"
            | "steps_undone" => &[Files],
            "child_started" | "exec_observed" | "child_exited" | "step_started" => &[Exec],
            "net_request" | "dns_resolved" | "net_egress" => &[Net],
            "fs_denial" => &[Deny, Files],
            "secret_denial" => &[Deny, Files, Secret],
            "net_denial" => &[Deny, Net],
            "secret_masked" => &[Secret],
            "capability_downgrade" | "backend_error" | "events_lost" | "redaction_drop" => {
                &[Degraded]
            }
            "session_timeout" | "cleanup_report" | "session_ended" => &[Cleanup],
            "notice"
            | "prompt_submitted"
            | "undo_status"
            | "events_counted"
            | "approval_requested"
            | "approval_resolved"
            | "quota_exceeded"
            | "verification_result" => &[Notice],
            _ if kind.ends_with("_denial") => &[Deny],
            _ => &[],
        })
    }

    pub fn has(self, set: RowSet) -> bool {
        self.0 & 1 << set.index() != 0
    }

    /// The [`RowSet::index`] of each set.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        (0..RowSet::COUNT).filter(move |index| self.0 & 1 << index != 0)
    }
}
