//! One pass over a whole record: its chain, its head and the screen recording that it pins.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use sha2::{Digest as _, Sha256};

use super::chain::Checker;
use super::lines::{self, Lines, Position};
use super::{CAST, Error, Fault, Head, Located, Row, Unread, Verdict, cannot, locate};
use crate::event::meta::ScreenCheckpoint;
use crate::state::{ChainStatus, SessionState};

/// Checks a record against `head`, or else against the head that was saved for it.
pub fn verify(session: &Located, head: Option<Head>) -> Result<Verdict, Error> {
    let file = session.open()?;
    let running = locate::is_running(&file);
    let mut checker = Checker::default();
    checker.expect(head.or_else(|| session.head()));
    let mut lines = Lines::new(file, Position::default(), running);
    while lines.advance().map_err(cannot("read", &session.log))? {
        checker.check(lines.current());
    }
    Ok(conclude(&checker, session, running))
}

/// Shows `visit` every row, not yet parsed, and checks the record on the way.
pub fn scan(session: &Located, mut visit: impl FnMut(&Unread)) -> Result<Verdict, Error> {
    let mut checker = Checker::default();
    let mut rows = session.rows()?;
    checker.expect(session.head());
    while let Some(unread) = rows.read().map_err(cannot("read", &session.log))? {
        checker.check(unread.line);
        visit(&unread);
    }
    Ok(conclude(&checker, session, rows.lines.growing))
}

/// Folds every row into `state`, showing each to `visit`, and checks the record on the way.
pub fn fold(
    session: &Located,
    state: &mut SessionState,
    mut visit: impl FnMut(&Row),
) -> Result<Verdict, Error> {
    scan(session, |unread| {
        let row = unread.parse();
        row.apply_to(state);
        visit(&row);
    })
}

pub(super) fn conclude(checker: &Checker, session: &Located, running: bool) -> Verdict {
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
