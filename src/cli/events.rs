//! `vetto events`: a session's events as lines of text or of JSON.

use std::io::{self, Write};
use std::time::Duration;

use jiff::tz::TimeZone;

use super::Exit;
use super::audit::locate;
use super::failure::say;
use crate::state::{Filter, RowSet, SessionState, Tone, join};
use crate::store::{self, LogRow, SessionFiles, cannot};

/// How often `--follow` looks for more.
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or its start or last eight digits, a session folder or a JSONL file [default: the latest]
    session: Option<String>,
    /// Only these events
    #[arg(long, value_name = "F", ignore_case = true)]
    filter: Option<Filter>,
    /// Keep printing until the session ends
    #[arg(long, short)]
    follow: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Exit {
    print(&locate(args.session.as_deref())?, args.filter, args.follow, args.json)
}

pub(super) fn print(
    session: &SessionFiles,
    filter: Option<Filter>,
    follow: bool,
    json: bool,
) -> Exit {
    let (set, zone) = (RowSet::from(filter), TimeZone::system());
    let mut rows = session.rows()?;
    let (mut out, mut has_match) = (Vec::new(), false);
    // This state is used only for the badges, which routine events do not affect, so those are
    // skipped.
    let mut state = SessionState::default();
    loop {
        let running = follow && session.running();
        if follow {
            rows.set_growing(running);
        }
        while let Some(raw) = rows.read().map_err(cannot("read", &session.log))? {
            let routine = raw.routine_tags();
            if routine.is_some_and(|tags| !tags.has(set)) {
                continue;
            }
            let row = raw.parse();
            has_match |= row.tags().has(set);
            match (row.tags().has(set), json) {
                (true, true) => raw.write_json(&row, &mut out)?,
                (true, false) => write_text(&mut out, &row, &zone)?,
                (false, _) => {}
            }
            if !json && routine.is_none() {
                row.apply_to(&mut state);
            }
            if out.len() >= 64 << 10 {
                flush(&mut out)?;
            }
        }
        flush(&mut out)?;
        if !running {
            break;
        }
        std::thread::sleep(POLL);
    }
    if !has_match {
        say("no event of this session matches");
    }
    if !json {
        let verdict = store::verify(session, None)?;
        let badges = state.badges(verdict.status);
        let doubts = join(badges.iter().filter(|badge| badge.tone > Tone::Good));
        if !doubts.is_empty() {
            say(&format!("this may not be all that happened ({doubts})"));
        }
    }
    Ok(0)
}

fn flush(out: &mut Vec<u8>) -> io::Result<()> {
    io::stdout().write_all(out)?;
    out.clear();
    Ok(())
}

fn write_text(out: &mut Vec<u8>, row: &LogRow, zone: &TimeZone) -> io::Result<()> {
    let proc = row.event().and_then(|event| event.proc.as_ref());
    let who = proc.map(|proc| format!("{}[{}]", proc.comm, proc.pid)).unwrap_or_default();
    let time = zone.to_datetime(row.ts()).time();
    row.describe_each().iter().try_for_each(|line| writeln!(out, "{time:.3} {who:<16} {line}"))
}
