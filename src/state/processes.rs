//! The process tree. A process is known by the row of its first event, since pids are reused.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::collections::CowMap;
use crate::event::{Body, Event, Operational, Proc};

/// The most processes that are kept. Old ones that ended without incident make room for new ones.
pub const MAX_PROCESSES: usize = 8192;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ProcessNode {
    /// The row of its first event.
    pub row: u64,
    /// The `row` of its parent.
    pub parent: Option<u64>,
    /// No event links it to a parent, and it is not the session's command.
    pub orphan: bool,
    pub pid: u32,
    pub ppid: u32,
    pub comm: Operational,
    /// The file of the last program that it ran; absent if it only forked.
    pub program: Option<Operational>,
    /// The row of its `child_exited`.
    pub exit_row: Option<u64>,
    pub exit_code: Option<i32>,
    /// Its denials that no preset foresaw.
    pub alarms: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessTree {
    all: CowMap<u64, Arc<ProcessNode>>,
    /// From the pid of each process that has not exited to its row.
    running: CowMap<u64, u64>,
    pub(super) limit: usize,
    next_sweep: u64,
    /// How many were seen.
    pub total: u64,
    /// How many programs they began to run.
    pub execs: u64,
    /// How many were dropped from the tree, or never entered it.
    pub omitted: u64,
}

impl Default for ProcessTree {
    fn default() -> Self {
        let (all, running) = Default::default();
        Self { all, running, limit: MAX_PROCESSES, next_sweep: 0, total: 0, execs: 0, omitted: 0 }
    }
}

impl ProcessTree {
    pub(super) fn apply(&mut self, event: &Event, row: u64, alarms: u64) {
        let Some(proc) = &event.proc else { return };
        let pid = u64::from(proc.pid);
        let is_fork = matches!(event.body, Body::ChildStarted(_));
        self.execs += u64::from(matches!(event.body, Body::ExecObserved(_)));
        let known = if is_fork { None } else { self.running.get(&pid).copied() };
        let Some(id) = known.or_else(|| self.admit(event, proc, row, alarms)) else { return };
        let changes = matches!(event.body, Body::ExecObserved(_) | Body::ChildExited(_));
        if !changes && alarms == 0 {
            return;
        }
        let Some(process) = self.all.get_mut(&id).map(Arc::make_mut) else { return };
        process.alarms = process.alarms.saturating_add(alarms);
        match &event.body {
            Body::ExecObserved(exec) => {
                process.comm = proc.comm.clone();
                let named = if exec.path.as_str().is_empty() { &exec.argv0 } else { &exec.path };
                process.program = Some(named.clone());
            }
            Body::ChildExited(exit) => {
                (process.exit_row, process.exit_code) = (Some(row), exit.exit_code);
                self.running.remove(&pid);
            }
            _ => {}
        }
    }

    /// Adds the process of `event` to the tree, if the event is its start or the first sign of it.
    /// Returns its row.
    fn admit(&mut self, event: &Event, proc: &Proc, row: u64, alarms: u64) -> Option<u64> {
        let pid = u64::from(proc.pid);
        let is_fork = matches!(event.body, Body::ChildStarted(_));
        let starts = is_fork || matches!(event.body, Body::ExecObserved(_));
        let repeat = event.body.denial().is_some_and(|denial| denial.count.is_some());
        if !starts {
            // A merged repeat, or a refusal after an approval, can follow the process's exit.
            if alarms == 0 {
                return None;
            }
            let mut recent = self.all.iter().rev().take(1024);
            match recent.find(|(_, process)| process.pid == proc.pid) {
                Some(&(id, _)) => return Some(id),
                None if repeat => return None,
                None => {}
            }
        }
        if !is_fork && self.omitted > 0 && self.all.len() >= self.limit {
            return None;
        }
        self.total += 1;
        if self.all.len() >= self.limit && self.total >= self.next_sweep {
            self.sweep();
        }
        if self.all.len() >= self.limit {
            self.running.remove(&pid);
            self.omitted += 1;
            return None;
        }
        let parent =
            if proc.ppid == 0 { None } else { self.running.get(&u64::from(proc.ppid)).copied() };
        let is_command = self.total == 1 && starts && event.prev_hash.is_some();
        let process = ProcessNode {
            row,
            parent,
            orphan: parent.is_none() && !is_command,
            pid: proc.pid,
            ppid: proc.ppid,
            comm: proc.comm.clone(),
            program: None,
            exit_row: None,
            exit_code: None,
            alarms: 0,
        };
        self.all.insert(row, Arc::new(process));
        self.running.insert(pid, row);
        Some(row)
    }

    /// Drops the processes of the older half that ended with no alarm and have no child left.
    fn sweep(&mut self) {
        let mut parents = foldhash::HashSet::default();
        let mut dropped = Vec::new();
        for (age, &(id, ref process)) in self.all.iter().rev().enumerate() {
            let uneventful = process.exit_row.is_some() && process.alarms == 0;
            if age >= self.limit / 2 && uneventful && !parents.contains(&id) {
                dropped.push(id);
            } else {
                parents.extend(process.parent);
            }
        }
        self.omitted += dropped.len() as u64;
        self.next_sweep = self.total + self.limit as u64 / 4;
        for id in dropped {
            self.all.remove(&id);
        }
    }

    /// A new session in the same file starts its pids afresh.
    pub(super) fn forget_pids(&mut self) {
        self.running = CowMap::default();
    }

    /// The process whose first event is at `row`.
    pub fn get(&self, row: u64) -> Option<&ProcessNode> {
        self.all.get(&row).map(Arc::as_ref)
    }

    /// The process that had `pid` at `row`.
    pub fn at(&self, pid: u32, row: u64) -> Option<&ProcessNode> {
        self.iter().rev().find(|process| process.pid == pid && process.row <= row)
    }

    /// In the order of their starts.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &ProcessNode> {
        self.all.iter().map(|(_, process)| process.as_ref())
    }

    /// Each process after its parent, with its depth.
    pub fn tree(&self) -> Vec<(usize, &ProcessNode)> {
        let mut children: HashMap<Option<u64>, Vec<&ProcessNode>> = HashMap::new();
        for process in self.iter().rev() {
            children.entry(process.parent).or_default().push(process);
        }
        let mut below = |parent, depth| {
            children.remove(&parent).into_iter().flatten().map(move |child| (depth, child))
        };
        let mut stack: Vec<_> = below(None, 0).collect();
        let mut tree = Vec::with_capacity(self.all.len());
        while let Some((depth, process)) = stack.pop() {
            tree.push((depth, process));
            stack.extend(below(Some(process.row), depth + 1));
        }
        tree
    }

    /// The names of the processes that had not exited when the session's command did.
    pub fn outlived(&self) -> Vec<&Operational> {
        let command = self.iter().next().filter(|process| !process.orphan);
        let Some(end) = command.and_then(|command| command.exit_row) else { return Vec::new() };
        let late = self.iter().filter(|process| process.exit_row.is_none_or(|exit| exit > end));
        let mut seen = HashSet::new();
        late.map(|process| &process.comm).filter(|comm| seen.insert(*comm)).collect()
    }
}
