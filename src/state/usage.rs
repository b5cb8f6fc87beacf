//! The files and hosts that a session was allowed to use.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::{Capped, CowMap, PageKey};
use crate::event::Operational;
use crate::policy::Access;

/// The most files that are kept, of those changed and again of those only read.
pub const MAX_FILES: usize = 4096;
pub const MAX_HOSTS: usize = 500;

/// A file that the policy allowed a process to use. Whether the call succeeded is not known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileUse {
    pub path: Operational,
    pub accesses: Vec<Access>,
    pub count: u64,
    /// The place of its first event among the log's events.
    pub row: u64,
}

impl FileUse {
    pub fn changed(&self) -> bool {
        self.accesses.iter().copied().any(Access::changes)
    }

    /// Whether it is one of git's own files, of which one commit touches dozens.
    pub fn is_bookkeeping(&self) -> bool {
        let inside = self.path.as_str().split_once("/.git/").map(|(_, rest)| rest);
        inside.is_some_and(|rest| !rest.contains("hooks") && !rest.contains("config"))
    }
}

/// `files` for a reader: the changed ones first, and git's own last among those and among the rest.
pub fn work_first(files: &[FileUse]) -> Vec<&FileUse> {
    let mut sorted: Vec<_> = files.iter().collect();
    sorted.sort_by_key(|file| (!file.changed(), file.is_bookkeeping()));
    sorted
}

const ACCESSES: [Access; 9] = {
    use Access::*;
    [Read, Write, Create, Rename, Delete, Chmod, Exec, Connect, Unknown]
};

#[derive(Clone, Copy, Debug, PartialEq)]
struct FileCounts {
    row: u64,
    count: u32,
    accesses: u16,
}

impl PageKey for Operational {}

/// Changed files have their own limit, so that one `grep -r` cannot push them out.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Files {
    changed: CowMap<Arc<Operational>, FileCounts>,
    read: CowMap<Arc<Operational>, FileCounts>,
    omitted: u64,
}

impl Files {
    pub fn add<'a>(
        &mut self,
        access: Access,
        paths: impl Iterator<Item = &'a Operational>,
        row: u64,
    ) {
        for path in paths {
            let mut counts = FileCounts { row, count: 0, accesses: 0 };
            let note = |counts: &mut FileCounts| {
                counts.count = counts.count.saturating_add(1);
                counts.accesses |= 1 << access as u16;
            };
            if let Some(known) = self.changed.get_mut(path) {
                note(known);
            } else if access.changes() && self.changed.len() < MAX_FILES {
                counts = self.read.remove(path).unwrap_or(counts);
                note(&mut counts);
                self.changed.insert(path.clone(), counts);
            } else if let Some(known) = self.read.get_mut(path) {
                note(known);
            } else if !access.changes() && self.read.len() < MAX_FILES {
                note(&mut counts);
                self.read.insert(path.clone(), counts);
            } else {
                self.omitted += 1;
            }
        }
    }

    pub fn list(&self) -> Capped<FileUse> {
        let entry = |(path, counts): &(Arc<Operational>, FileCounts)| FileUse {
            path: Operational::clone(path),
            accesses: ACCESSES
                .into_iter()
                .filter(|&a| counts.accesses & 1 << a as u16 != 0)
                .collect(),
            count: counts.count.into(),
            row: counts.row,
        };
        let mut list: Vec<_> = self.changed.iter().chain(self.read.iter()).map(entry).collect();
        let (changed, read) = list.split_at_mut(self.changed.len());
        for part in [changed, read] {
            part.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        }
        Capped::new(list, self.omitted)
    }
}

/// A host and port that the broker let a process reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostUse {
    pub host: Operational,
    pub port: u16,
    pub connections: u64,
    pub bytes_tx: u64,
    pub bytes_rx: u64,
    /// The place of its first event among the log's events.
    pub row: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hosts {
    table: CowMap<Arc<Operational>, Arc<HostUse>>,
    omitted: u64,
}

impl Hosts {
    /// Adds the counts of `more`.
    pub fn add(&mut self, more: HostUse) {
        let key = super::endpoint(&more.host, more.port);
        if let Some(known) = self.table.get_mut(&key).map(Arc::make_mut) {
            known.connections = known.connections.saturating_add(more.connections);
            known.bytes_tx = known.bytes_tx.saturating_add(more.bytes_tx);
            known.bytes_rx = known.bytes_rx.saturating_add(more.bytes_rx);
        } else if self.table.len() < MAX_HOSTS {
            self.table.insert(key, Arc::new(more));
        } else {
            self.omitted += 1;
        }
    }

    pub fn list(&self) -> Capped<HostUse> {
        let mut list: Vec<_> = self.table.iter().map(|(_, host)| HostUse::clone(host)).collect();
        list.sort_unstable_by_key(|host| host.row);
        Capped::new(list, self.omitted)
    }
}
