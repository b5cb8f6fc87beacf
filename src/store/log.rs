//! A log by row, for the live pane and for replay. It opens at once; a thread indexes the rest,
//! checks the chain and follows the file, and every question is answered from what is known so far.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use jiff::Timestamp;

use super::follow::LogFollower;
use super::index::RowIndex;
use super::{
    ChainVerdict, Error, LogRow, Output, RawRow, RowQuery, Rows, SessionFiles, Waker, cannot,
};
use crate::event::meta::ScreenCheckpoint;
use crate::state::{ChainStatus, RowSet, SessionState};

/// A state is kept every so many rows, so a seek folds no more than this.
pub(super) const STRIDE: usize = 3072;

/// What the follower thread has read so far.
pub(super) struct IndexedLog {
    pub file: Arc<File>,
    pub index: RowIndex,
    /// The state after each multiple of [`STRIDE`] rows. `latest` is the state after the last row.
    pub states: Vec<SessionState>,
    pub latest: SessionState,
    pub checkpoints: Vec<ScreenCheckpoint>,
    pub verdict: ChainVerdict,
    /// The follower does not look at the file by itself.
    pub is_resting: bool,
}

impl IndexedLog {
    pub fn new(file: Arc<File>) -> Self {
        let (index, states, latest, checkpoints, verdict) = Default::default();
        Self { file, index, states, latest, checkpoints, verdict, is_resting: false }
    }
}

pub struct Log {
    known: Arc<RwLock<IndexedLog>>,
    /// Asks the follower thread to poll the file. Dropping it ends the thread.
    poll_request: SyncSender<()>,
}

impl Log {
    /// For replay. A session that is still running is followed until it ends.
    pub fn open(session: &SessionFiles, waker: Waker) -> Result<Self, Error> {
        Self::start(session.clone(), waker, false)
    }

    /// For the session that this process records, whose state the recorder has. The file is looked
    /// at on [`Self::refresh`] and once a second, and no states are kept.
    pub fn live(folder: &Path, waker: Waker) -> Result<Self, Error> {
        Self::start(SessionFiles::in_folder(folder, None), waker, true)
    }

    fn start(session: SessionFiles, waker: Waker, live: bool) -> Result<Self, Error> {
        let path = session.log.clone();
        let mut follower = LogFollower::new(session, waker, live)?;
        let known = follower.known();
        let (poll_request, poll_requests) = sync_channel(1);
        if follower.begin() {
            let thread = std::thread::Builder::new().name("log".into());
            thread.spawn(move || follower.run(&poll_requests)).map_err(cannot("follow", &path))?;
        }
        Ok(Self { known, poll_request })
    }

    fn known(&self) -> RwLockReadGuard<'_, IndexedLog> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks the follower thread to check the file for new rows and edits. The waker is called if
    /// there are any.
    pub fn refresh(&self) {
        // If the channel is full, a poll is already pending.
        let _ = self.poll_request.try_send(());
    }

    /// Stops or starts looking at an idle file once a second, as no screen or one shows it.
    pub fn set_resting(&self, is_resting: bool) {
        self.known.write().unwrap_or_else(PoisonError::into_inner).is_resting = is_resting;
        self.refresh();
    }

    /// How many rows are known. It can fall, when an edited file is read anew.
    pub fn len(&self) -> usize {
        self.count(RowSet::All)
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

    pub fn count(&self, set: impl Into<RowSet>) -> usize {
        self.known().index.count(set.into())
    }

    /// The row number of member `n` of `set`, counted from 0.
    pub fn nth(&self, set: impl Into<RowSet>, n: usize) -> Option<usize> {
        self.known().index.nth(set.into(), n)
    }

    /// How many members of `set` come before `row`.
    pub fn rank(&self, set: impl Into<RowSet>, row: usize) -> usize {
        self.known().index.rank(set.into(), row)
    }

    /// Calls `visit` with each of the rows `wanted`, which must ascend. Rows that are no longer in
    /// the file are skipped.
    fn visit(&self, wanted: impl IntoIterator<Item = usize>, mut visit: impl FnMut(&RawRow)) {
        let mut reader: Option<(Rows, usize)> = None;
        for row in wanted {
            let known = self.known();
            if row >= known.index.count(RowSet::All) {
                return;
            }
            let Some(cursor) = known.index.cursor(row) else { return };
            reader.take_if(|(_, next)| !(cursor.row as usize..=row).contains(next));
            let (rows, next) = reader.get_or_insert_with(|| {
                (Rows::new(Arc::clone(&known.file), cursor, false), cursor.row as usize)
            });
            drop(known);
            while *next <= row {
                let Ok(Some(raw)) = rows.read() else { return };
                if *next == row {
                    visit(&raw);
                }
                *next += 1;
            }
        }
    }

    pub fn row(&self, row: usize) -> Option<LogRow> {
        let mut found = None;
        self.visit([row], |raw| found = Some(raw.parse()));
        found
    }

    /// Reads the rows `wanted`, which must ascend, each with its number and time.
    pub fn rows(&self, wanted: impl IntoIterator<Item = usize>) -> Vec<(usize, Timestamp, LogRow)> {
        let mut found = Vec::new();
        self.visit(wanted, |raw| found.push((raw.index(), raw.time, raw.parse())));
        found
    }

    pub fn time(&self, row: usize) -> Option<Timestamp> {
        let mut found = None;
        self.visit([row], |raw| found = Some(raw.time));
        found
    }

    /// How many rows had happened at `time`.
    pub fn row_at(&self, time: Timestamp) -> usize {
        let around = self.known().index.around(time);
        let mut later = None;
        self.visit(around.clone(), |raw| later = later.or((raw.time > time).then(|| raw.index())));
        later.unwrap_or(around.end)
    }

    /// The rows of `range` that match. It reads them all, so a view asks for a slice at a time.
    pub fn scan(&self, query: &RowQuery, range: Range<usize>) -> Vec<usize> {
        let members = self.rank(query.select, range.start)..self.rank(query.select, range.end);
        let (matches, mut found) = (query.matcher(), Vec::new());
        let rows = members.map_while(|n| self.nth(query.select, n));
        self.visit(rows, |raw| found.extend(matches(raw).then(|| raw.index())));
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
        self.visit(state.rows as usize..rows, |raw| raw.parse().apply_to(state));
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
            self.visit(rows, |raw| {
                if result.is_ok() {
                    line.clear();
                    count += 1;
                    result = raw
                        .write_json(&raw.parse(), &mut line)
                        .and_then(|()| file.write_all(&line));
                }
            });
            result.and_then(|()| file.flush())
        })?;
        Ok(count)
    }
}
