//! Distinct denials with their counts. The kinds share the capacity evenly, so a flood of one kind
//! cannot push out another.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::{Capped, CowMap, PageKey};
use crate::event::meta::{ChildExited, Denial};
use crate::event::{Body, Event, Operational};
use crate::policy::Access;

/// The most distinct denials that are kept.
pub const MAX_DENIALS: usize = 4096;
const MAX_PROGRAMS: usize = 8;
/// How many refused processes are followed to their exit.
const MAX_FOLLOWED: usize = 16;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum DenialKind {
    Secret,
    File,
    Syscall,
    Network,
    /// Its details were withheld, or its type is newer than this version.
    Other,
}

impl DenialKind {
    pub fn of(event_type: &str) -> Self {
        match event_type {
            "secret_denial" => Self::Secret,
            "fs_denial" => Self::File,
            "syscall_denial" => Self::Syscall,
            "net_denial" => Self::Network,
            _ => Self::Other,
        }
    }
}

/// One thing that was refused, however often.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Refused")]
pub struct DenialSummary {
    pub kind: DenialKind,
    /// The path, `host:port` or system call.
    pub target: Operational,
    /// The `meta` of its first event.
    pub first: Denial,
    /// That event's place among the log's events, from 0.
    pub row: u64,
    #[schemars(with = "String")]
    pub ts: Timestamp,
    /// The first few programs that tried it.
    pub programs: Vec<Operational>,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct DenialKey(Operational, Option<Access>, bool);

impl PageKey for DenialKey {}

/// The count is kept outside the `Arc`, so that counting a repeat copies no text.
type DenialGroup = CowMap<Arc<DenialKey>, (Arc<DenialSummary>, u64)>;

/// A group for each kind of denial, and one more for reads of secrets. A process can invent endless
/// names to write to, but can read only secrets that exist, so that group cannot be flooded.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Denials {
    groups: [DenialGroup; 6],
    omitted: u64,
    /// Attempts by kind that no preset foresaw.
    pub alarms: [u64; 5],
    pub expected: u64,
    /// The latest alarm of each of the last few processes that had one and still run.
    latest: VecDeque<(u32, Option<Operational>)>,
    /// The fix for the latest alarm that was a process's last before it failed.
    pub fatal_fix: Option<Operational>,
}

impl Denials {
    /// Counts the denial `event`, and returns the attempts in it that are alarms.
    pub fn add(&mut self, event: &Event, row: u64) -> u64 {
        let opaque;
        let (kind, denial, target) = match (&event.body, event.body.denial()) {
            (body, Some(denial)) => (DenialKind::of(body.kind()), denial, target(denial)),
            (body, None) => {
                opaque = Denial::default();
                let name = match body {
                    Body::RedactionDrop(dropped) => dropped.r#type.as_str(),
                    _ => body.kind(),
                };
                (DenialKind::Other, &opaque, format!("({name}, no details)").into())
            }
        };
        let count = denial.count.unwrap_or(1);
        let total =
            if denial.expected { &mut self.expected } else { &mut self.alarms[kind as usize] };
        *total = total.saturating_add(count);

        if let Some(proc) = event.proc.as_ref().filter(|_| !denial.expected) {
            self.latest.retain(|(pid, _)| *pid != proc.pid);
            let fix = if kind == DenialKind::Secret { None } else { denial.fix.clone() };
            self.latest.push_front((proc.pid, fix));
            self.latest.truncate(MAX_FOLLOWED);
        }

        let secret_read = kind == DenialKind::Secret && denial.access == Some(Access::Read);
        let group = if secret_read { self.groups.len() - 1 } else { kind as usize };
        let key = DenialKey(target, denial.access, denial.expected);
        let program = event.proc.as_ref().map(|proc| &proc.comm);
        if let Some((refused, total)) = self.groups[group].get_mut(&key) {
            *total = total.saturating_add(count);
            if let Some(program) = program.filter(|program| !refused.programs.contains(program))
                && refused.programs.len() < MAX_PROGRAMS
            {
                Arc::make_mut(refused).programs.push(program.clone());
            }
        } else if self.make_room(group) {
            let refused = DenialSummary {
                kind,
                target: key.0.clone(),
                first: Denial { count: None, ..denial.clone() },
                row,
                ts: event.ts,
                programs: program.cloned().into_iter().collect(),
                count: 0,
            };
            self.groups[group].insert(key, (Arc::new(refused), count));
        } else {
            self.omitted = self.omitted.saturating_add(count);
        }
        if denial.expected { 0 } else { count }
    }

    pub fn exited(&mut self, pid: u32, exit: &ChildExited) {
        let index = self.latest.iter().position(|(refused, _)| *refused == pid);
        if let Some((_, fix @ Some(_))) = index.and_then(|index| self.latest.remove(index))
            && exit.exit_code.is_some_and(|code| code != 0)
            && !exit.signaled
        {
            self.fatal_fix = fix;
        }
    }

    /// Returns whether `group` can take another entry. When all are full, evicts one from the
    /// largest group if that is larger than `group`.
    fn make_room(&mut self, group: usize) -> bool {
        if self.groups.iter().map(CowMap::len).sum::<usize>() < MAX_DENIALS {
            return true;
        }
        let own = self.groups[group].len();
        let larger = self.groups.iter_mut().filter(|table| table.len() > own + 1);
        let evicted = larger.max_by_key(|table| table.len()).and_then(|table| {
            let newest = table.iter().rev().take(64).max_by_key(|(_, (refused, _))| refused.row);
            let key = Arc::clone(&newest?.0);
            table.remove(&*key)
        });
        let Some((_, count)) = evicted else { return false };
        self.omitted = self.omitted.saturating_add(count);
        true
    }

    pub fn list(&self) -> Capped<DenialSummary> {
        let entries = self.groups.iter().flat_map(CowMap::iter);
        let mut list: Vec<_> = entries
            .map(|(_, (refused, count))| DenialSummary {
                count: *count,
                ..DenialSummary::clone(refused)
            })
            .collect();
        list.sort_unstable_by_key(|refused| (refused.first.expected, refused.kind, refused.row));
        Capped::new(list, self.omitted)
    }
}

/// What `denial` is about: a path, `host:port` or system call.
pub fn target(denial: &Denial) -> Operational {
    match (&denial.path, &denial.host, denial.port, &denial.syscall) {
        (Some(path), ..) => path.clone(),
        (_, Some(host), Some(port), _) => endpoint(host, port),
        (_, Some(name), ..) | (.., Some(name)) => name.clone(),
        _ => "(unknown)".into(),
    }
}

/// `host:port`, with brackets around an IPv6 address.
pub fn endpoint(host: &Operational, port: u16) -> Operational {
    match host.as_str() {
        host if host.contains(':') && !host.starts_with('[') => format!("[{host}]:{port}").into(),
        host => format!("{host}:{port}").into(),
    }
}
