//! Notes what each pending path holds once its change is over. vetto sees neither the end of a call
//! nor a write, so it looks a moment later, and asks the kernel whether the file is still open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::store::Store;
use super::{Call, Pending, Shared, State};
use crate::sys::{HostPid, lock, procfs};
use crate::undo::disk::has_writer;
use crate::undo::git_files::{Part, part_at};
use crate::undo::node::{FileState, Node, SMALL};

pub(super) const FIRST_LOOK: Duration = Duration::from_millis(30);
/// The longest time between two looks at a file that stays open, and so between two signs of life.
const LAST_LOOK: Duration = Duration::from_millis(250);
/// The guard may write a protected file this long after it has answered the call.
const GUARD_DELAY: Duration = Duration::from_millis(300);
/// A thread that is still running this long after its call was answered is past it.
const LONGEST_CALL: Duration = Duration::from_secs(2);
/// How much of what a step leaves is saved, for its diff and for merging. The rest is known by its
/// version, and is read from the project.
const MAX_FILES: u32 = 5000;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Round {
    /// Looks at what is due.
    Regular,
    /// Looks at everything, while the processes are paused.
    Flush,
    /// No process is left.
    Last,
}

/// A pending path to look at.
struct Due {
    path: PathBuf,
    /// The step that is about to be reported. If the file is still open, its changes so far count as
    /// that step's.
    reported: Option<u32>,
}

impl Shared {
    /// The thread's work, until the session is over.
    pub(super) fn serve(&self) {
        let mut state = self.state();
        while !state.closed {
            let next = state.pending.values().map(|pending| pending.due).min();
            let wait = match next {
                _ if !state.progress.is_empty() => FIRST_LOOK,
                Some(due) => due.saturating_duration_since(Instant::now()).max(FIRST_LOOK),
                None => Duration::from_secs(3600),
            };
            state.is_idle = wait > FIRST_LOOK;
            drop(self.work.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner));
            self.run_round(Round::Regular);
            state = self.state();
        }
    }

    pub(super) fn run_round(&self, round: Round) {
        let Some(store) = self.store() else { return };
        let _round = lock(&self.round);
        if round == Round::Regular && self.state().closed {
            return;
        }
        let (mut progress, due) = self.state().take_due(round);
        let mut deferred = Vec::new();
        for due in due {
            if !self.settle(store, &due, round) {
                deferred.extend(due.reported.and_then(|step| progress.remove_entry(&step)));
            }
        }
        let mut journal = lock(&store.journal);
        // The lines stay in the buffer, and the session's end reports a failure that lasts.
        let _ = journal.flush();
        journal.touch();
        drop(journal);
        for (step, has_ended) in progress {
            self.summarise(store, step, has_ended);
        }
        let mut state = self.state();
        for (step, has_ended) in deferred {
            *state.progress.entry(step).or_default() |= has_ended;
        }
        let State { pending, latest_calls, .. } = &mut *state;
        if latest_calls.len() > pending.len() {
            let waiting: HashSet<_> = pending.values().map(|it| it.call.tid).collect();
            latest_calls.retain(|tid, _| waiting.contains(tid));
        }
    }

    /// Ends the change of a path if it is over. Returns false if its call may not be.
    fn settle(&self, store: &Store, Due { path, reported }: &Due, round: Round) -> bool {
        let Ok(_claim) = self.claim(path, round != Round::Regular) else { return false };
        let mut state = self.state();
        let State { pending, latest_calls, .. } = &mut *state;
        let Some(pending) = pending.get_mut(path) else { return true };
        let is_latest =
            latest_calls.get(&pending.call.tid).is_none_or(|it| *it == pending.call.number);
        if round == Round::Regular && pending.is_under_way(is_latest) {
            return false;
        }
        let (call, before, written) =
            (pending.call.clone(), pending.before.clone(), pending.written);
        pending.due = Instant::now() + (pending.active.elapsed() / 2).min(LAST_LOOK);
        // Another step may have taken the path over since it was found due.
        let is_orphan = written && !state.steps.contains_key(&call.step);
        let step = reported.filter(|_| is_orphan).unwrap_or(call.step);
        drop(state);

        let look = || self.disk.look(path, &*self.setup.rules);
        let mut node = look();
        let mut is_open = false;
        if let Some(file) = node.file().filter(|_| written && round != Round::Last) {
            is_open = has_writer(path, file);
            // A last write may have come just before the close.
            node = look();
        }
        if is_open && reported.is_none() {
            return true;
        }
        if let Some(inode) = before.file().map(|file| file.version.inode) {
            if node.file().is_some_and(|file| file.version.inode == inode) {
                self.unshare(store, inode);
            } else {
                self.state().linked.remove(&inode);
            }
        }
        if let Node::File(file) = &mut node {
            self.save_result(store, step, path, file, before.file());
        }
        let blob = |node: &Node| node.file().map(|file| file.blob);
        let is_same = node.is_still(&before) && blob(&node) == blob(&before);
        if is_open && is_same {
            return true;
        }
        let mut state = self.state();
        let Some(pending) = state.pending.remove(path) else { return true };
        if pending.is_in_journal {
            store.end_change(step, path, &node);
        }
        if step != call.step && !is_same {
            state.steps.entry(step).or_default().note_before(path, &before, None, false);
        }
        state.end_change(step, path, node.clone());
        if is_open {
            let (call, is_in_journal) =
                (Call { step, ..call }, store.begin_change(step, path, &node));
            state
                .pending
                .insert(path.into(), Pending { call, before: node, is_in_journal, ..pending });
        }
        true
    }

    /// Saves what a step left in `file`, where that is worth it.
    fn save_result(
        &self,
        store: &Store,
        step: u32,
        path: &Path,
        file: &mut FileState,
        before: Option<&FileState>,
    ) {
        let (len, modified) = (file.version.len, file.version.modified);
        let looks_same =
            before.filter(|it| (it.version.len, it.version.modified) == (len, modified));
        let mut state = self.state();
        let is_wanted = match part_at(path) {
            // Its entries are compared, since `git status` rewrites the rest.
            Some(Part::Index) => true,
            Some(Part::Object) => false,
            _ if len > SMALL => false,
            // Only its content can show whether it changed.
            _ if looks_same.is_some_and(|it| it.blob.is_some()) => true,
            _ => state.steps.get_mut(&step).is_none_or(|files| {
                files.saved_after = (files.saved_after.0 + 1, files.saved_after.1 + len);
                files.saved_after.0 <= MAX_FILES && files.saved_after.1 <= MAX_BYTES
            }),
        };
        let unchanged = looks_same.filter(|it| file.is_untouched_since(it) && len > SMALL);
        file.blob = unchanged.and_then(|it| it.blob).or(state.copy_of(file));
        drop(state);
        if is_wanted && file.blob.is_none() {
            // Without it, undo cannot merge this file.
            file.blob = self.copy(store, path, file).ok();
        }
    }
}

impl State {
    /// Takes the steps to report on, and gives them with the paths to look at.
    fn take_due(&mut self, round: Round) -> (BTreeMap<u32, bool>, Vec<Due>) {
        let (mut progress, now) = (std::mem::take(&mut self.progress), Instant::now());
        if round != Round::Regular {
            for step in self.steps.keys() {
                *progress.entry(*step).or_default() |= round == Round::Last;
            }
        }
        let latest = progress.keys().next_back().copied();
        let due = |(path, pending): (&PathBuf, &Pending)| {
            let step = pending.call.step;
            // Once its step has ended, what is written through a descriptor counts as the next one's.
            let reported = if self.steps.contains_key(&step) {
                progress.contains_key(&step).then_some(step)
            } else {
                latest.or((round != Round::Regular).then_some(step))
            };
            (reported.is_some() || pending.due <= now).then(|| Due { path: path.clone(), reported })
        };
        let due = self.pending.iter().filter_map(due).collect();
        (progress, due)
    }
}

impl Pending {
    /// Whether the call may still change the path. `is_latest` says that its thread has made no
    /// other change since.
    fn is_under_way(&mut self, is_latest: bool) -> bool {
        if self.call.unanswered.strong_count() > 0 {
            self.active = Instant::now();
            return true;
        }
        let age = self.active.elapsed();
        (self.call.guarded && age < GUARD_DELAY)
            || (is_latest && age < LONGEST_CALL && is_running(self.call.tid))
    }
}

/// Whether the thread runs, waits for a processor or waits for the disk.
fn is_running(tid: HostPid) -> bool {
    let stat = procfs::read(tid, "stat").unwrap_or_default();
    let state = memchr::memrchr(b')', &stat).and_then(|end| stat.get(end + 2));
    matches!(state, Some(b'R' | b'D'))
}
