//! `vetto audit` over many sessions: their list, or their digest.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::print;
use crate::cli::Exit;
use crate::cli::failure::say;
use crate::event::Operational;
use crate::policy::{units, vetto_home};
use crate::report::digest::SessionsDigest;
use crate::report::{self, columns};
use crate::state::{duration, plural, word};
use crate::store::history::{self, ListedSession, SessionStatus};
use crate::store::{SessionFiles, subject_finder};

const LISTED: usize = 20;

#[derive(clap::Args)]
#[group(id = "many")]
pub struct Args {
    /// Only sessions since then: an age such as 2h or 7d, a date, or a time
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,
    /// Only sessions of this agent or program
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// At most this many sessions, newest first; 0 for all [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only sessions that ran this command, or changed, used or were refused this path or host
    #[arg(long, value_name = "TEXT")]
    query: Option<String>,
    /// Summarise the sessions, by default those of the last 24 hours
    #[arg(long)]
    digest: bool,
}

fn since(text: &str) -> Result<Timestamp, &'static str> {
    let local = || {
        text.parse::<jiff::civil::DateTime>()
            .ok()?
            .to_zoned_datetime(TimeZone::system())
            .ok()
            .map(|time| time.timestamp())
    };
    let ago = || Timestamp::now().checked_sub(Duration::from_secs(units::seconds(text).ok()?)).ok();
    text.parse()
        .ok()
        .or_else(local)
        .or_else(ago)
        .ok_or("write it like 2h, 7d, 2026-03-01 or 2026-03-01T09:00")
}

#[derive(Serialize)]
struct MatchedSession {
    #[serde(flatten)]
    listed: ListedSession,
    /// The first event that matches `--query`. A read counts only if nothing else does.
    #[serde(skip_serializing_if = "Option::is_none")]
    r#match: Option<String>,
}

pub fn run(args: Args, json: bool) -> Exit {
    let mut damaged = 0;
    let exit = list(args, json, &vetto_home()?, || damaged += 1);
    if damaged > 0 {
        let lines = plural(damaged, "damaged line");
        say(&format!(
            "passed over {lines} of history.jsonl, so sessions may be missing or out of date"
        ));
    }
    exit
}

fn list(args: Args, json: bool, home: &Path, damaged: impl FnMut()) -> Exit {
    let day =
        (args.digest && args.limit.is_none()).then(|| Timestamp::now() - Duration::from_hours(24));
    let since = args.since.or(day);
    let limit = match args.limit {
        None if !args.digest => LISTED,
        None | Some(0) => usize::MAX,
        Some(limit) => limit,
    };
    let is_agent = |listed: &ListedSession| {
        let agent = listed.entry.agent.as_str();
        let names = [agent, agent.rsplit('/').next().unwrap_or(agent)];
        args.agent
            .as_ref()
            .is_none_or(|wanted| names.iter().any(|name| name.eq_ignore_ascii_case(wanted)))
    };
    let search = args.query.as_deref().map(search);
    let is_recent = |listed: &ListedSession| since.is_none_or(|since| listed.entry.ts >= since);
    // Sessions that start together can reach the history slightly out of order.
    let may_precede_recent = |listed: &ListedSession| {
        since.is_none_or(|since| {
            listed.entry.v == 0 || since.duration_since(listed.entry.ts).as_hours() < 1
        })
    };
    let mut found = history::sessions_reporting_damage(home, damaged)?
        .take_while(may_precede_recent)
        .filter(is_recent)
        .filter(is_agent)
        .filter_map(|listed| {
            let r#match = match &search {
                Some(search) => Some(search(&listed.locate(home))?),
                None => None,
            };
            Some(MatchedSession { listed, r#match })
        });
    if args.digest {
        return digest(found.take(limit), home, since, json);
    }
    let shown: Vec<_> = found.by_ref().take(limit).collect();
    if json {
        return print(&report::json(&shown)?, 0);
    } else if shown.is_empty() {
        say("no recorded session matches");
        return Ok(0);
    }
    let code = print(&table(&shown), 0)?;
    if args.limit.is_none() && found.next().is_some() {
        say(&format!("these are the newest {LISTED}; --limit 0 lists all"));
    }
    Ok(code)
}

/// Gives the description of a session's first event that names `text`, passing over reads if it can.
fn search(text: &str) -> impl Fn(&SessionFiles) -> Option<String> {
    let home = std::env::home_dir().zip(text.strip_prefix("~/"));
    let text =
        home.map_or(text.into(), |(home, rest)| home.join(rest).to_string_lossy().into_owned());
    let find = subject_finder(&text);
    move |session| {
        let mut rows = session.rows().ok()?;
        let mut first_read = None;
        while let Ok(Some(raw)) = rows.read() {
            let Some(found) = find(&raw) else { continue };
            let row = raw.parse();
            let files = row.event().and_then(|event| event.body.observed_files());
            if files.is_none_or(|(access, _)| access.changes()) {
                return Some(found);
            }
            first_read.get_or_insert(found);
        }
        first_read
    }
}

fn table(found: &[MatchedSession]) -> String {
    let zone = TimeZone::system();
    let last = if found.iter().any(|found| found.r#match.is_some()) { "MATCH" } else { "PROJECT" };
    let header =
        ["SESSION", "STARTED", "AGENT", "END", "TIME", "DENIALS", "TIER", last].map(String::from);
    let row =
        |MatchedSession { listed: ListedSession { status, entry }, r#match }: &MatchedSession| {
            let end = match (status, entry.exit_code) {
                _ if entry.timed_out => "timed out".into(),
                (SessionStatus::Ended, Some(code)) => format!("exit {code}"),
                _ => word(status),
            };
            let denials = match (entry.denials.alarms(), entry.denials.files) {
                (count, Some(_)) => count.to_string(),
                (0, None) => "no signal".into(),
                (count, None) => format!("{count}, files: no signal"),
            };
            let gaps = (entry.gaps > 0).then(|| format!(", gaps: {}", entry.gaps));
            let older = (entry.v == 0).then(|| ", chain: none".into());
            let remark =
                gaps.or(entry.degraded.then(|| ", degraded".into())).or(older).unwrap_or_default();
            vec![
                entry.session_id.to_string(),
                entry.ts.to_zoned_datetime(zone.clone()).strftime("%F %R").to_string(),
                Operational::from(entry.agent.as_str().rsplit('/').next().unwrap_or_default())
                    .to_string(),
                end,
                entry
                    .duration_secs
                    .map(|secs| duration(Duration::from_secs(secs)).replace(".0s", "s"))
                    .unwrap_or_default(),
                denials,
                format!("{}{remark}", entry.tier),
                r#match.clone().unwrap_or_else(|| entry.with_name(entry.project.to_string())),
            ]
        };
    columns("", &[header.into()].into_iter().chain(found.iter().map(row)).collect::<Vec<_>>())
}

fn digest(
    found: impl Iterator<Item = MatchedSession>,
    home: &Path,
    since: Option<Timestamp>,
    json: bool,
) -> Exit {
    let mut digest = SessionsDigest::default();
    found.for_each(|MatchedSession { listed, .. }| {
        digest.add(&listed.entry.agent, &listed.locate(home))
    });
    let title =
        since.map_or("vetto digest".into(), |since| format!("vetto digest since {since:.0}"));
    print(&if json { report::json(&digest)? } else { digest.text(&title) }, 0)
}
