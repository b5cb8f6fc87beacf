//! The thread behind a [`super::Log`]. It reads each new line once, and while the file keeps
//! changing it reads the old ones again now and then, so that an edit anywhere breaks the chain.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::chain::ChainChecker;
use super::lines::{Lines, Position};
use super::log::{IndexedLog, STRIDE};
use super::row::RowPosition;
use super::{Error, Fault, Rows, SessionFiles, Waker, locate, verify};
use crate::event::Digest;
use crate::state::{ChainStatus, SessionState};

/// Rows that are read before the log opens: more than a screen holds.
const FIRST_ROWS: usize = 256;
/// How often to poll the log of a session that another process runs, and to wake the view during a
/// long read.
const POLL: Duration = Duration::from_millis(100);
/// How often to poll a live log without being asked, so that an edit shows in a quiet session too.
const IDLE: Duration = Duration::from_secs(1);
/// After rechecking the old lines, wait this many times as long as that took, and at least a
/// second.
const BACKOFF_FACTOR: u32 = 50;

/// A file's inode, length and ctime. Any change to the file alters one of them.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    len: u64,
    changed: (i64, i64),
}

impl FileVersion {
    fn of(found: fs::Metadata) -> Self {
        Self { inode: found.ino(), len: found.len(), changed: (found.ctime(), found.ctime_nsec()) }
    }
}

/// A second check of the first `events` lines, whose last hash must still be `head`.
struct Recheck {
    lines: Lines,
    checker: ChainChecker,
    events: u64,
    head: Digest,
    took: Duration,
}

/// One reading of the file from its start.
struct Pass {
    file: Arc<File>,
    version: Option<FileVersion>,
    rows: Rows,
    checker: ChainChecker,
    state: SessionState,
    complete: bool,
}

impl Pass {
    fn new(session: &SessionFiles) -> Result<Self, Error> {
        let file = session.open()?;
        let rows = Rows::new(Arc::clone(&file), RowPosition::default(), locate::is_running(&file));
        let version = file.metadata().ok().map(FileVersion::of);
        let mut checker = ChainChecker::default();
        checker.expect(session.head());
        Ok(Self { file, version, rows, checker, state: SessionState::default(), complete: false })
    }
}

pub(super) struct LogFollower {
    session: SessionFiles,
    live: bool,
    waker: Waker,
    known: Arc<RwLock<IndexedLog>>,
    pass: Pass,
    recheck: Option<Recheck>,
    /// The file has changed since the last recheck began.
    unchecked: bool,
    next_recheck: Instant,
    /// Once lines that were read have changed, the chain stays broken whatever the file says later.
    tampered: Option<Fault>,
}

impl LogFollower {
    pub fn new(session: SessionFiles, waker: Waker, live: bool) -> Result<Self, Error> {
        let pass = Pass::new(&session)?;
        let known = Arc::new(RwLock::new(IndexedLog::new(Arc::clone(&pass.file))));
        let next_recheck = Instant::now();
        Ok(Self {
            session,
            live,
            waker,
            known,
            pass,
            recheck: None,
            unchecked: false,
            next_recheck,
            tampered: None,
        })
    }

    pub fn known(&self) -> Arc<RwLock<IndexedLog>> {
        Arc::clone(&self.known)
    }

    /// Reads the first rows, and says whether [`Self::run`] has work left.
    pub fn begin(&mut self) -> bool {
        self.known.write().unwrap_or_else(PoisonError::into_inner).verdict.running =
            self.pass.rows.lines.growing;
        // The screen recording can be long, so the thread checks it.
        if self.read(FIRST_ROWS) < FIRST_ROWS && (self.live || self.session.cast().is_none()) {
            self.conclude();
        }
        self.wants_more()
    }

    fn wants_more(&self) -> bool {
        self.live || !self.pass.complete || self.pass.rows.lines.growing
    }

    pub fn run(mut self, poll_requests: &Receiver<()>) {
        let mut woken = Instant::now();
        loop {
            let (mut changed, mut at_end) = (false, false);
            match self.read(STRIDE) {
                STRIDE => changed |= woken.elapsed() > POLL,
                rows => (changed, at_end) = (self.conclude() | (rows > 0), true),
            }
            self.recheck();
            if changed {
                (self.waker)();
                woken = Instant::now();
            }
            if !self.wants_more() {
                return;
            }
            let wait = if !at_end || !self.pass.complete || self.recheck.is_some() {
                Duration::ZERO
            } else if !self.live {
                POLL
            } else if self.known.read().unwrap_or_else(PoisonError::into_inner).is_resting {
                Duration::MAX
            } else if self.unchecked {
                self.next_recheck.saturating_duration_since(Instant::now())
            } else {
                IDLE
            };
            if poll_requests.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
            if at_end && self.pass.complete {
                self.poll_file();
            }
        }
    }

    /// Reads and publishes up to `limit` more rows, and says how many there were.
    fn read(&mut self, limit: usize) -> usize {
        let Pass { rows, checker, state, .. } = &mut self.pass;
        let (mut found, mut states) = (Vec::new(), Vec::new());
        // A file that cannot be read any further ends here, and its head says that it is cut.
        while found.len() < limit
            && let Ok(Some(raw)) = rows.read()
        {
            checker.check(raw.line);
            let tags = if self.live {
                raw.tags()
            } else {
                let row = raw.parse();
                row.apply_to(state);
                states.extend((raw.index() + 1).is_multiple_of(STRIDE).then(|| state.clone()));
                row.tags()
            };
            found.push((raw.before, raw.time, tags));
        }
        if !found.is_empty() {
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            found.iter().for_each(|&(start, time, tags)| known.index.push(start, time, tags));
            known.states.append(&mut states);
            known.latest = state.clone();
            let new = &checker.checkpoints[known.checkpoints.len()..];
            known.checkpoints.extend(new.iter().map(|(point, _)| point.clone()));
        }
        found.len()
    }

    /// Publishes the verdict at the end of the file, and says whether a view would show it differently.
    fn conclude(&mut self) -> bool {
        let (checker, running) = (&self.pass.checker, self.pass.rows.lines.growing);
        let mut verdict = if self.live || running {
            checker.verdict(running)
        } else {
            verify::conclude(checker, &self.session, running)
        };
        if let Some(fault) = &self.tampered {
            verdict.break_at(fault.clone());
        } else if verdict.status == ChainStatus::Broken && self.was_intact() {
            // The edit may have shifted earlier lines, which invalidates the index and the fault's
            // line number.
            self.start_over("the log changed after it was read");
            return true;
        }
        self.pass.complete = true;
        let shown = &mut self.known.write().unwrap_or_else(PoisonError::into_inner).verdict;
        let changed = (shown.status, shown.running) != (verdict.status, verdict.running)
            || shown.fault != verdict.fault;
        *shown = verdict;
        changed
    }

    fn was_intact(&self) -> bool {
        let shown = self.known.read().unwrap_or_else(PoisonError::into_inner).verdict.status;
        self.pass.complete && shown != ChainStatus::Broken
    }

    /// Polls the session's lock, saved head and log, in that order. The writer updates them in the
    /// opposite order, so the log is never older than the head that it is checked against.
    fn poll_file(&mut self) {
        self.pass.rows.set_growing(locate::is_running(&self.pass.file));
        if let Some(head) = self.session.saved_head() {
            self.pass.checker.expect(Some(head));
        }
        let version = fs::metadata(&self.session.log).ok().map(FileVersion::of);
        match (std::mem::replace(&mut self.pass.version, version), version) {
            (old, new) if old == new => {}
            (_, None) => self.start_over("the log was deleted"),
            (Some(old), Some(new)) if old.inode == new.inode && old.len <= new.len => {
                self.unchecked = self.tampered.is_none();
                if old.len == new.len {
                    // Nothing was appended, so something else happened.
                    self.next_recheck = Instant::now();
                }
            }
            _ => self.start_over("the log was cut or replaced after it was read"),
        }
    }

    /// Rechecks the next slice of the old lines, if a recheck is due.
    fn recheck(&mut self) {
        let start = Instant::now();
        if self.recheck.is_none() && self.unchecked && start >= self.next_recheck {
            self.unchecked = false;
            self.recheck = Some(Recheck {
                lines: Lines::new(Arc::clone(&self.pass.file), Position::default(), true),
                checker: ChainChecker::default(),
                events: self.pass.checker.events,
                head: self.pass.checker.head,
                took: Duration::ZERO,
            });
        }
        let Some(mut again) = self.recheck.take() else { return };
        let until = again.events.min(again.checker.events + 8 * STRIDE as u64);
        while again.checker.events < until && again.lines.advance().unwrap_or(false) {
            again.checker.check(again.lines.current());
        }
        again.took += start.elapsed();
        let done = again.checker.events == again.events;
        if again.checker.fault.is_some()
            || again.checker.events < until
            || done && again.checker.head != again.head
        {
            self.start_over("the log changed after it was read");
        } else if done {
            self.next_recheck =
                Instant::now() + (again.took * BACKOFF_FACTOR).max(Duration::from_secs(1));
        } else {
            self.recheck = Some(again);
        }
    }

    /// Marks the chain broken and reads the file again from its start, which locates the edit and
    /// rebuilds the index.
    fn start_over(&mut self, what: &str) {
        let fault = self.tampered.get_or_insert(Fault { line: 0, what: what.into() }).clone();
        (self.recheck, self.unchecked) = (None, false);
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if let Ok(pass) = Pass::new(&self.session) {
            *known = IndexedLog::new(Arc::clone(&pass.file));
            known.verdict.running = pass.rows.lines.growing;
            self.pass = pass;
        }
        known.verdict.break_at(fault);
        drop(known);
        (self.waker)();
    }
}
