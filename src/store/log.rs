//! A log by row, for the live pane and for replay. It opens at once; a thread indexes the rest,
//! checks the chain and follows the file, and every question is answered from what is known so far.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use jiff::Timestamp;

use super::follow::Follower;
use super::index::Index;
use super::{Error, Located, Output, Query, Row, Rows, Unread, Verdict, Waker, cannot};
use crate::event::meta::ScreenCheckpoint;
use crate::state::{ChainStatus, Select, SessionState};

/// A state is kept every so many rows, so a seek folds no more than this.
pub(super) const STRIDE: usize = 3072;

/// What the follower has found.
pub(super) struct Known {
    pub file: Arc<File>,
    pub index: Index,
    /// After each multiple of [`STRIDE`] rows, and after the last row.
    pub states: Vec<SessionState>,
    pub latest: SessionState,
    pub checkpoints: Vec<ScreenCheckpoint>,
    pub verdict: Verdict,
}

impl Known {
    pub fn new(file: Arc<File>) -> Self {
        let (index, states, latest, checkpoints, verdict) = Default::default();
        Self { file, index, states, latest, checkpoints, verdict }
    }
}

pub struct Log {
    known: Arc<RwLock<Known>>,
    /// Dropping it ends the follower.
    nudge: SyncSender<()>,
}

impl Log {
    /// For replay. A session that is still running is followed until it ends.
    pub fn open(session: &Located, waker: Waker) -> Result<Self, Error> {
        Self::start(session.clone(), waker, false)
    }

    /// For the session that this process records, whose state the recorder has. The file is looked
    /// at on [`Self::refresh`] and once a second, and no states are kept.
    pub fn live(folder: &Path, waker: Waker) -> Result<Self, Error> {
        Self::start(Located::in_folder(folder, None), waker, true)
    }

    fn start(session: Located, waker: Waker, live: bool) -> Result<Self, Error> {
        let path = session.log.clone();
        let mut follower = Follower::new(session, waker, live)?;
        let known = follower.known();
        let (nudge, nudges) = sync_channel(1);
        if follower.begin() {
            let thread = std::thread::Builder::new().name("log".into());
            thread.spawn(move || follower.run(&nudges)).map_err(cannot("follow", &path))?;
        }
        Ok(Self { known, nudge })
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has the file looked at for new rows and for edits. The waker is called if there are any.
    pub fn refresh(&self) {
        // If the channel is full, a look is due already.
        let _ = self.nudge.try_send(());
    }

    /// How many rows are known. It can fall, when an edited file is read anew.
    pub fn len(&self) -> usize {
        self.count(Select::All)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the first pass over the file is complete.
    pub fn indexed(&self) -> bool {
        self.chain() != ChainStatus::Checking
    }

    pub fn running(&self) -> bool {
        self.known().verdict.running
    }

    pub fn chain(&self) -> ChainStatus {
        self.known().verdict.status
    }

    /// Where and how the chain is broken.
    pub fn chain_break(&self) -> Option<String> {
        self.known().verdict.fault.as_ref().map(ToString::to_string)
    }

    pub fn checkpoints(&self) -> Vec<ScreenCheckpoint> {
        self.known().checkpoints.clone()
    }

    pub fn count(&self, set: impl Into<Select>) -> usize {
        self.known().index.count(set.into())
    }

    /// The row of the member of `set` that has `n` others before it.
    pub fn nth(&self, set: impl Into<Select>, n: usize) -> Option<usize> {
        self.known().index.nth(set.into(), n)
    }

    /// How many members of `set` come before `row`.
    pub fn rank(&self, set: impl Into<Select>, row: usize) -> usize {
        self.known().index.rank(set.into(), row)
    }

    /// Shows `visit` each of `wanted`, which ascend. Rows that the file has lost are left out.
    fn visit(&self, wanted: impl IntoIterator<Item = usize>, mut visit: impl FnMut(&Unread)) {
        let mut reader: Option<(Rows, usize)> = None;
        for row in wanted {
            let known = self.known();
            let Some(cursor) =
                known.index.cursor(row).filter(|_| row < known.index.count(Select::All))
            else {
                return;
            };
            reader.take_if(|(_, next)| !(cursor.row as usize..=row).contains(next));
            let (rows, next) = reader.get_or_insert_with(|| {
                (Rows::new(Arc::clone(&known.file), cursor, false), cursor.row as usize)
            });
            drop(known);
            while *next <= row {
                let Ok(Some(unread)) = rows.read() else { return };
                if *next == row {
                    visit(&unread);
                }
                *next += 1;
            }
        }
    }

    pub fn row(&self, row: usize) -> Option<Row> {
        let mut found = None;
        self.visit([row], |unread| found = Some(unread.parse()));
        found
    }

    /// Each of `wanted`, which ascend, with its time. Neighbours share a read.
    pub fn rows(&self, wanted: impl IntoIterator<Item = usize>) -> Vec<(usize, Timestamp, Row)> {
        let mut found = Vec::new();
        self.visit(wanted, |unread| found.push((unread.index(), unread.time, unread.parse())));
        found
    }

    pub fn time(&self, row: usize) -> Option<Timestamp> {
        let mut found = None;
        self.visit([row], |unread| found = Some(unread.time));
        found
    }

    /// How many rows had happened at `time`.
    pub fn row_at(&self, time: Timestamp) -> usize {
        let around = self.known().index.around(time);
        let mut later = None;
        self.visit(around.clone(), |unread| {
            later = later.or((unread.time > time).then(|| unread.index()))
        });
        later.unwrap_or(around.end)
    }

    /// The rows of `range` that match. It reads them all, so a view asks for a slice at a time.
    pub fn scan(&self, query: &Query, range: Range<usize>) -> Vec<usize> {
        let members = self.rank(query.select, range.start)..self.rank(query.select, range.end);
        let (matches, mut found) = (query.matcher(), Vec::new());
        let rows = members.map_while(|n| self.nth(query.select, n));
        self.visit(rows, |unread| found.extend(matches(unread).then(|| unread.index())));
        found
    }

    /// The state after the first `rows` rows.
    pub fn state_at(&self, rows: usize) -> SessionState {
        let mut state = {
            let known = self.known();
            let kept = known.states[..known.states.len().min(rows / STRIDE)].last();
            let nearest = if rows as u64 >= known.latest.rows { Some(&known.latest) } else { kept };
            nearest.cloned().unwrap_or_default()
        };
        self.advance(&mut state, rows);
        state
    }

    /// Moves `state`, which came from this log, to where it is after `rows` rows. Short steps forward
    /// cost only the rows between.
    pub fn seek(&self, state: &mut SessionState, rows: usize) {
        match rows.checked_sub(state.rows as usize) {
            Some(ahead) if ahead <= rows % STRIDE => self.advance(state, rows),
            _ => *state = self.state_at(rows),
        }
    }

    fn advance(&self, state: &mut SessionState, rows: usize) {
        self.visit(state.rows as usize..rows, |unread| unread.parse().apply_to(state));
    }

    /// Writes `rows`, which ascend, to a 0600 file as JSON lines, and says how many there were.
    pub fn export(
        &self,
        rows: impl IntoIterator<Item = usize>,
        path: &Path,
    ) -> Result<usize, Error> {
        let mut count = 0;
        Output::prepare(path)?.replace_with(|file| {
            let (mut file, mut line, mut result) = (io::BufWriter::new(file), Vec::new(), Ok(()));
            self.visit(rows, |unread| {
                if result.is_ok() {
                    line.clear();
                    count += 1;
                    result = unread
                        .write_json(&unread.parse(), &mut line)
                        .and_then(|()| file.write_all(&line));
                }
            });
            result.and_then(|()| file.flush())
        })?;
        Ok(count)
    }
}
