//! The thread behind a [`super::Log`]. It reads each new line once, and while the file keeps
//! changing it reads the old ones again now and then, so that an edit anywhere breaks the chain.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::chain::Checker;
use super::lines::{Lines, Position};
use super::log::{Known, STRIDE};
use super::row::Cursor;
use super::{Error, Fault, Located, Rows, Waker, locate, verify};
use crate::event::Digest;
use crate::state::{ChainStatus, SessionState};

/// Rows that are read before the log opens: more than a screen holds.
const FIRST_ROWS: usize = 256;
/// How often another process's running session is looked at, and a view woken during a long read.
const POLL: Duration = Duration::from_millis(100);
/// How often a live log is looked at with no nudge, so that an edit shows in a quiet session too.
const IDLE: Duration = Duration::from_secs(1);
/// After reading the old lines again, rest this many times as long as that took, and at least a second.
const REST: u32 = 50;

/// What any change to a file changes.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    len: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(found: fs::Metadata) -> Self {
        Self { inode: found.ino(), len: found.len(), changed: (found.ctime(), found.ctime_nsec()) }
    }
}

/// A second reading of the first `events` lines, which must come to `head` again.
struct Recheck {
    lines: Lines,
    checker: Checker,
    events: u64,
    head: Digest,
    took: Duration,
}

/// One reading of the file from its start.
struct Pass {
    file: Arc<File>,
    stamp: Option<Stamp>,
    rows: Rows,
    checker: Checker,
    state: SessionState,
    complete: bool,
}

impl Pass {
    fn new(session: &Located) -> Result<Self, Error> {
        let file = session.open()?;
        let rows = Rows::new(Arc::clone(&file), Cursor::default(), locate::is_running(&file));
        let stamp = file.metadata().ok().map(Stamp::of);
        let mut checker = Checker::default();
        checker.expect(session.head());
        Ok(Self { file, stamp, rows, checker, state: SessionState::default(), complete: false })
    }
}

pub(super) struct Follower {
    session: Located,
    live: bool,
    waker: Waker,
    known: Arc<RwLock<Known>>,
    pass: Pass,
    recheck: Option<Recheck>,
    /// The file has changed since the last recheck began.
    unchecked: bool,
    rest_until: Instant,
    /// Once lines that were read have changed, the chain stays broken whatever the file says later.
    tampered: Option<Fault>,
}

impl Follower {
    pub fn new(session: Located, waker: Waker, live: bool) -> Result<Self, Error> {
        let pass = Pass::new(&session)?;
        let known = Arc::new(RwLock::new(Known::new(Arc::clone(&pass.file))));
        let rest_until = Instant::now();
        Ok(Self {
            session,
            live,
            waker,
            known,
            pass,
            recheck: None,
            unchecked: false,
            rest_until,
            tampered: None,
        })
    }

    pub fn known(&self) -> Arc<RwLock<Known>> {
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

    pub fn run(mut self, nudges: &Receiver<()>) {
        let mut woken = Instant::now();
        loop {
            let (mut news, mut at_end) = (false, false);
            match self.read(STRIDE) {
                STRIDE => news |= woken.elapsed() > POLL,
                rows => (news, at_end) = (self.conclude() | (rows > 0), true),
            }
            self.recheck();
            if news {
                (self.waker)();
                woken = Instant::now();
            }
            if !self.wants_more() {
                return;
            }
            let wait = match () {
                _ if !at_end || !self.pass.complete || self.recheck.is_some() => Duration::ZERO,
                _ if !self.live => POLL,
                _ if self.unchecked => self.rest_until.saturating_duration_since(Instant::now()),
                _ => IDLE,
            };
            if nudges.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
            if at_end && self.pass.complete {
                self.look();
            }
        }
    }

    /// Reads and publishes up to `limit` more rows, and says how many there were.
    fn read(&mut self, limit: usize) -> usize {
        let Pass { rows, checker, state, .. } = &mut self.pass;
        let (mut found, mut states) = (Vec::new(), Vec::new());
        // A file that cannot be read any further ends here, and its head says that it is cut.
        while found.len() < limit
            && let Ok(Some(unread)) = rows.read()
        {
            checker.check(unread.line);
            let marks = if self.live {
                unread.marks()
            } else {
                let row = unread.parse();
                row.apply_to(state);
                states.extend((unread.index() + 1).is_multiple_of(STRIDE).then(|| state.clone()));
                row.marks()
            };
            found.push((unread.before, unread.time, marks));
        }
        if !found.is_empty() {
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            found.iter().for_each(|&(start, time, marks)| known.index.push(start, time, marks));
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
        let mut verdict = match self.live || running {
            true => checker.verdict(running),
            false => verify::conclude(checker, &self.session, running),
        };
        if let Some(fault) = &self.tampered {
            verdict.break_at(fault.clone());
        } else if verdict.status == ChainStatus::Broken && self.was_intact() {
            // An edit that moved the lines has spoiled the index, and hides its own place.
            self.start_over("the log changed after it was read");
            return true;
        }
        self.pass.complete = true;
        let shown = &mut self.known.write().unwrap_or_else(PoisonError::into_inner).verdict;
        let news = (shown.status, shown.running) != (verdict.status, verdict.running)
            || shown.fault != verdict.fault;
        *shown = verdict;
        news
    }

    fn was_intact(&self) -> bool {
        let shown = self.known.read().unwrap_or_else(PoisonError::into_inner).verdict.status;
        self.pass.complete && shown != ChainStatus::Broken
    }

    /// Looks at the file before reading on. The order matters: each thing is written after the next.
    fn look(&mut self) {
        self.pass.rows.set_growing(locate::is_running(&self.pass.file));
        if let Some(head) = self.session.saved_head() {
            self.pass.checker.expect(Some(head));
        }
        let stamp = fs::metadata(&self.session.log).ok().map(Stamp::of);
        match (std::mem::replace(&mut self.pass.stamp, stamp), stamp) {
            (old, new) if old == new => {}
            (_, None) => self.start_over("the log was deleted"),
            (Some(old), Some(new)) if old.inode == new.inode && old.len <= new.len => {
                self.unchecked = self.tampered.is_none();
                if old.len == new.len {
                    // Nothing was appended, so something else happened.
                    self.rest_until = Instant::now();
                }
            }
            _ => self.start_over("the log was cut or replaced after it was read"),
        }
    }

    /// Does a slice of the second reading, if one is due.
    fn recheck(&mut self) {
        let start = Instant::now();
        if self.recheck.is_none() && self.unchecked && start >= self.rest_until {
            self.unchecked = false;
            self.recheck = Some(Recheck {
                lines: Lines::new(Arc::clone(&self.pass.file), Position::default(), true),
                checker: Checker::default(),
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
            self.rest_until = Instant::now() + (again.took * REST).max(Duration::from_secs(1));
        } else {
            self.recheck = Some(again);
        }
    }

    /// Marks the chain broken, and reads the file anew: that finds the line, and mends the index.
    fn start_over(&mut self, what: &str) {
        let fault = self.tampered.get_or_insert(Fault { line: 0, what: what.into() }).clone();
        (self.recheck, self.unchecked) = (None, false);
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if let Ok(pass) = Pass::new(&self.session) {
            *known = Known::new(Arc::clone(&pass.file));
            known.verdict.running = pass.rows.lines.growing;
            self.pass = pass;
        }
        known.verdict.break_at(fault);
        drop(known);
        (self.waker)();
    }
}
