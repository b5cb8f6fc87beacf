//! `vetto audit`: the list of sessions, one session's sections, or the check of its chain.

mod list;

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::{Exit, Failure};
use crate::fs::read_no_symlinks;
use crate::policy::{expand_home, vetto_home};
use crate::report::{self, Report};
use crate::state::SessionState;
use crate::store::{self, Head, SessionFiles};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("one").multiple(true).conflicts_with("many"))]
pub struct Args {
    /// A name, an id or its start or last eight digits, a session folder or a JSONL file
    #[arg(group = "one")]
    session: Option<String>,
    /// Look into the latest session
    #[arg(long, group = "one", conflicts_with = "session")]
    latest: bool,
    /// Print only the session's recap
    #[arg(long, group = "one", conflicts_with = "verify_chain")]
    recap: bool,
    /// Check the session's chain. Exits 0 if intact, 1 if edited or cut, 3 if intact only as far as it goes
    #[arg(long, group = "one")]
    verify_chain: bool,
    /// The hash of the log's last line, or a report that has it
    #[arg(long, value_name = "HASH|REPORT", requires = "verify_chain")]
    head: Option<String>,
    #[command(flatten)]
    many: list::Args,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The session that the user named, or the latest.
pub fn locate(session: Option<&str>) -> Result<SessionFiles, Failure> {
    Ok(store::locate(&vetto_home()?, session)?)
}

/// Reads and checks the whole record, and marks the steps that have been undone since.
pub fn report_of(session: &SessionFiles) -> Result<Report, Failure> {
    let mut state = SessionState::default();
    let chain = store::fold(session, &mut state, |_| {})?;
    #[cfg(target_os = "linux")]
    crate::session::undo::mark_undone(&mut state, &vetto_home()?);
    Ok(Report::of(session, &state, chain))
}

/// Writes `text` to stdout and returns `code`, even if the reader has closed the pipe.
pub fn print(text: &str, code: u8) -> Exit {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

/// The text of a report file.
pub fn read_report(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_no_symlinks(&expand_home(path).canonicalize()?, 256 << 20)?)
        .into_owned())
}

pub fn run(args: Args) -> Exit {
    if args.session.is_none() && !(args.latest || args.recap || args.verify_chain) {
        return list::run(args.many, args.json);
    }
    let session = locate(args.session.as_deref())?;
    if args.verify_chain {
        let verdict = store::verify(&session, args.head.as_deref().map(head).transpose()?)?;
        let pinned = verdict.checkpoints.map(|count| {
            format!("screen recording: intact at each of its checkpoints ({count})\n")
        });
        let head = match verdict.chain_head {
            Some(head) if verdict.fault.is_none() => format!("head: {head}\n"),
            _ => String::new(),
        };
        let text =
            format!("{verdict}\nsession: {}\n{}{}", session.id, pinned.unwrap_or_default(), head);
        return print(&if args.json { report::json(&verdict)? } else { text }, verdict.exit_code());
    }
    let report = report_of(&session)?;
    let text = match (args.recap, args.json) {
        (true, true) => report::json(
            &json!({"session_id": report.session_id, "clean": report.is_clean(), "recap": report.recap()}),
        )?,
        (true, false) => report.recap().join("\n") + "\n",
        (false, true) => report::json(&report)?,
        (false, false) => report.text(),
    };
    print(&text, 0)
}

fn head(given: &str) -> Result<Head, Failure> {
    if let Ok(hash) = given.trim().parse() {
        return Ok(Head { hash, seq: None, source: "--head".into() });
    }
    let wrong = |why: String| {
        Failure::usage(format!(
            "--head {given} is neither a SHA-256 hash nor a report with a chain head{why}"
        ))
    };
    let text = read_report(Path::new(given)).map_err(|error| wrong(format!(": {error}")))?;
    let (hash, seq) = Report::head_in(&text).ok_or_else(|| wrong(String::new()))?;
    Ok(Head { hash, seq, source: crate::redact::Redactor::default().redact(given).into() })
}
