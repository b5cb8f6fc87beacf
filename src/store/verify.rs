//! One pass over a whole record: its chain, its head and the screen recording that it pins.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use sha2::{Digest as _, Sha256};

use super::chain::ChainChecker;
use super::lines::{self, Lines, Position};
use super::{CAST, ChainVerdict, Error, Fault, Head, LogRow, RawRow, SessionFiles, cannot, locate};
use crate::event::meta::ScreenCheckpoint;
use crate::state::{ChainStatus, SessionState};

/// The fewest bytes that are worth a thread of their own.
const PART: u64 = 1 << 20;

/// Checks a record against `head`, or else against the head that was saved for it.
pub fn verify(session: &SessionFiles, head: Option<Head>) -> Result<ChainVerdict, Error> {
    let file = session.open()?;
    let running = locate::is_running(&file);
    let mut checker = ChainChecker::default();
    checker.expect(head.or_else(|| session.head()));
    let checked = file.metadata().and_then(|found| {
        let cores = || thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let parts = if found.len() < 2 * PART { 1 } else { cores().min(found.len() / PART) };
        let cuts = (1..parts).map(|part| found.len() / parts * part);
        check_in_parts(&file, running, &mut checker, cuts)
    });
    checked.map_err(cannot("read", &session.log))?;
    Ok(conclude(&checker, session, running))
}

/// Checks the whole file, with a thread for what follows each of the offsets `cuts`, which ascend.
pub(super) fn check_in_parts(
    file: &Arc<File>,
    growing: bool,
    checker: &mut ChainChecker,
    cuts: impl Iterator<Item = u64>,
) -> io::Result<()> {
    let lines = |from| Lines::new(Arc::clone(file), from, growing);
    // Gives the place of the first line at or after `end`, unless the file ends before it.
    let check = |checker: &mut ChainChecker, from, end: Option<&(u64, ChainChecker)>| {
        let mut lines = lines(from);
        while lines.advance()? {
            let line = lines.current();
            if end.is_some_and(|(end, _)| line.at.offset >= *end) {
                return Ok(Some(line.at));
            }
            checker.check(line);
        }
        io::Result::Ok(None)
    };
    let next_line = |offset| {
        let mut lines = lines(Position { offset, lines: 0 });
        let line = (lines.advance().ok()? && lines.advance().ok()?).then(|| lines.current())?;
        Some((line.at.offset, checker.ahead(line)?))
    };
    let mut starts: Vec<_> = cuts.filter_map(next_line).collect();
    starts.dedup_by_key(|(offset, _)| *offset);
    thread::scope(|scope| {
        let spawn = |(part, (offset, from)): (usize, &(u64, ChainChecker))| {
            let (mut to, at, end) =
                (from.clone(), Position { offset: *offset, lines: 0 }, starts.get(part + 1));
            thread::Builder::new()
                .spawn_scoped(scope, move || Some((check(&mut to, at, end).ok()?, to)))
        };
        let parts: Vec<_> = starts.iter().enumerate().map(spawn).collect();
        let mut next = check(checker, Position::default(), starts.first())?;
        for ((offset, from), part) in starts.iter().zip(parts) {
            let Some(at) = next.filter(|at| at.offset == *offset) else { break };
            let Some((end, to)) = part.ok().and_then(|part| part.join().ok()?) else { break };
            if !checker.join(from, to, at.lines) {
                break;
            }
            next = end.map(|end| Position { lines: at.lines + end.lines, ..end });
        }
        next.map_or(Ok(()), |rest| check(checker, rest, None).map(drop))
    })
}

/// Calls `visit` with every unparsed row, and verifies the record in the same pass.
pub fn scan(session: &SessionFiles, mut visit: impl FnMut(&RawRow)) -> Result<ChainVerdict, Error> {
    let mut checker = ChainChecker::default();
    let mut rows = session.rows()?;
    checker.expect(session.head());
    while let Some(raw) = rows.read().map_err(cannot("read", &session.log))? {
        checker.check(raw.line);
        visit(&raw);
    }
    Ok(conclude(&checker, session, rows.lines.growing))
}

/// Folds every row into `state`, showing each to `visit`, and checks the record on the way.
pub fn fold(
    session: &SessionFiles,
    state: &mut SessionState,
    mut visit: impl FnMut(&LogRow),
) -> Result<ChainVerdict, Error> {
    scan(session, |raw| {
        let row = raw.parse();
        row.apply_to(state);
        visit(&row);
    })
}

pub(super) fn conclude(
    checker: &ChainChecker,
    session: &SessionFiles,
    running: bool,
) -> ChainVerdict {
    let mut verdict = checker.verdict(running);
    if let Some(folder) = &session.folder
        && matches!(verdict.status, ChainStatus::Ok | ChainStatus::Unfinished)
    {
        match check_cast(&folder.join(CAST), &checker.checkpoints, verdict.ended) {
            Ok(checked) => verdict.checkpoints = checked,
            Err((line, what)) => {
                verdict.break_at(Fault {
                    line: line.unwrap_or(verdict.events),
                    what: format!("{CAST} {what}"),
                });
            }
        }
    }
    verdict
}

/// How many checkpoints hold, or the line of the one that does not and what is wrong.
fn check_cast(
    path: &Path,
    checkpoints: &[(ScreenCheckpoint, u64)],
    ended: bool,
) -> Result<Option<u64>, (Option<u64>, String)> {
    let first = checkpoints.first().map(|(_, line)| *line);
    let unreadable = |error: io::Error| (first, format!("cannot be read: {error}"));
    let mut cast = match lines::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && first.is_none() => {
            return Ok(None);
        }
        opened => BufReader::with_capacity(128 << 10, opened.map_err(unreadable)?),
    };
    let mut from = 0;
    for (point, line) in checkpoints {
        let mut part = cast.by_ref().take(point.offset.saturating_sub(from));
        let mut hasher = Sha256::new();
        while let chunk @ [_, ..] = part.fill_buf().map_err(unreadable)? {
            let len = chunk.len();
            hasher.update(chunk);
            part.consume(len);
        }
        if part.limit() > 0 {
            return Err((
                Some(*line),
                format!("was cut: this checkpoint is at byte {}", point.offset),
            ));
        } else if hasher.finalize()[..] != point.digest.0 {
            let what = format!(
                "was edited between bytes {from} and {}, which this checkpoint pins",
                point.offset
            );
            return Err((Some(*line), what));
        }
        from = point.offset;
    }
    if ended && !cast.fill_buf().map_err(unreadable)?.is_empty() {
        let last = checkpoints.last().map(|(_, line)| *line);
        return Err((last, format!("goes on after byte {from}, where no checkpoint pins it")));
    }
    Ok(Some(checkpoints.len() as u64))
}
