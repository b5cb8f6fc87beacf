//! `vetto why-denied`: which rule refused a path or host in a session, and how to allow it.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Exit;
use super::audit::{locate, print};
use crate::event::meta::Denial;
use crate::event::{Json, Operational};
use crate::fs::real_path;
use crate::policy::Places;
use crate::policy::hosts::Target;
use crate::redact::Redactor;
use crate::report::{self, Report};
use crate::state::{DenialSummary, SessionState, how_to_allow, join, plural, rule, word};
use crate::store::{self, LogRow};

#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder, a host, a system call or a variable
    #[arg(value_name = "PATH|HOST|NAME")]
    target: String,
    /// A name, an id or its start or last eight digits, a session folder or a JSONL file [default: the latest]
    session: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The paths and the host that the user's argument may mean.
struct DenialQuery {
    /// As typed, but redacted as the log's names are.
    text: String,
    paths: Vec<PathBuf>,
    host: Option<(String, Option<u16>)>,
}

impl DenialQuery {
    fn new(text: &str, places: &Places) -> Self {
        let text = Redactor::default().redact(text).into_owned();
        let path = places.expand(Path::new(&text), &places.cwd);
        let address = text
            .split_once("://")
            .map_or(&*text, |(_, rest)| rest.split('/').next().unwrap_or(rest));
        let host = match (Target::parse(address, None), Target::parse(address, Some(443))) {
            (Ok(target), _) => Some((target.host.to_string(), Some(target.port))),
            (_, target) => target.ok().map(|target| (target.host.to_string(), None)),
        };
        Self { paths: vec![real_path(&path), path], host, text }
    }

    fn matches(&self, denial: &Denial) -> bool {
        let is_path = |path: &Operational| {
            let path = Path::new(path.as_str());
            self.paths.iter().any(|query| path.starts_with(query))
                || path.ends_with(self.text.trim_start_matches("~/"))
        };
        let is_host = |host: &Operational| {
            self.host.as_ref().is_some_and(|(name, port)| {
                name.eq_ignore_ascii_case(host.as_str())
                    && port.is_none_or(|_| *port == denial.port)
            })
        };
        denial.path.as_ref().is_some_and(is_path)
            || denial.host.as_ref().is_some_and(is_host)
            || denial.port.is_some_and(|port| self.text.parse() == Ok(port))
            || [&denial.syscall, &denial.host]
                .into_iter()
                .flatten()
                .any(|name| name.as_str() == self.text)
    }
}

pub fn run(args: Args) -> Exit {
    let (session, here) = (locate(args.session.as_deref())?, Places::find()?);
    let query = DenialQuery::new(&args.target, &here);
    // Fold the matching denials into a state of their own, so that the cap on denials cannot hide
    // them.
    let (mut state, mut matching) = (SessionState::default(), SessionState::default());
    let chain = store::fold(&session, &mut state, |row| match row {
        LogRow::Event(event) if event.body.denial().is_some_and(|denial| query.matches(denial)) => {
            matching.apply(event)
        }
        _ => matching.rows += 1,
    })?;
    let (report, denied) = (Report::of(&session, &state, chain), matching.denials());
    let explained = denied.is_empty().then(|| explain(&state, &here, &query.text)).flatten();
    if args.json {
        let policy = explained.map(|(_, json)| json);
        let answer = json!({"session_id": report.session_id, "badges": report.badges, "denied": denied, "policy": policy});
        return print(&report::json(&answer)?, 0);
    }
    let mut text = format!("vetto session {}\n{}\n", session.id, join(&report.badges));
    text.extend(denied.iter().map(|refused| paragraph(refused, &report)));
    if denied.omitted > 0 {
        text += &format!("\nand {}; name a narrower path\n", plural(denied.omitted, "more denial"));
    }
    if denied.is_empty() {
        text += &format!("\nNo denial of {} is recorded.\n", Operational::from(&*query.text));
        if !state.sees_files() || state.gaps() > 0 {
            text += "There may have been one, since this session did not record every refusal.\n";
        }
        if let Some((lines, _)) = explained {
            text += "The session's policy, applied to the files as they are now:\n";
            text.extend(lines.iter().map(|line| format!("  {line}\n")));
        }
        let covers = |target: &str| {
            query.paths.iter().any(|path| path.starts_with(target))
                || query.host.as_ref().is_some_and(|(name, _)| {
                    target.rsplit_once(':').is_some_and(|(host, _)| host == name)
                })
        };
        for grant in report.grants.iter().filter(|grant| covers(grant.target.as_str())) {
            text += &format!(
                "Beyond that policy, {} {} was granted during the session.\n",
                grant.kind, grant.target
            );
        }
    }
    print(&text, 0)
}

fn paragraph(refused: &DenialSummary, report: &Report) -> String {
    let DenialSummary { first, target, programs, .. } = refused;
    let result = if first.covered { "got a stand-in" } else { "refused" };
    let remark = if first.expected { ", which is expected of this agent" } else { "" };
    let granted = report
        .grants
        .iter()
        .find(|grant| Path::new(target.as_str()).starts_with(grant.target.as_str()));
    let granted = granted
        .map(|grant| format!("  granted   {} {} during the session\n", grant.kind, grant.target));
    format!(
        "\n{}: {result}{remark}\n  by        {}, {} from {:.0}\n  rule      {}\n  to allow  {}\n{}",
        format!("{} {target}", word(&first.access)).trim_start(),
        if programs.is_empty() { "an unknown process".into() } else { join(programs) },
        plural(refused.count, "time"),
        refused.ts,
        rule(first),
        how_to_allow(first),
        granted.unwrap_or_default(),
    )
}

/// What the session's own policy says of `target`, if its project is on this machine.
#[cfg(target_os = "linux")]
fn explain(state: &SessionState, here: &Places, target: &str) -> Option<(Vec<Operational>, Json)> {
    use crate::event::field::Field;
    use crate::policy::Policy;

    let policy: Policy =
        serde_json::from_value(state.snapshot.as_ref()?.effective.0.clone()).ok()?;
    let (project, home) = (policy.project.clone(), policy.home.clone());
    let cwd = if here.cwd.starts_with(&project) { here.cwd.clone() } else { project.clone() };
    let places = Places { project, home, cwd, vetto_home: here.vetto_home.clone() };
    let answer = super::policy::explain::answer(&policy, &places, Some(target)).ok()?;
    let (mut lines, mut json): (Vec<_>, _) =
        (answer.lines.into_iter().map(Operational::from).collect(), Json(answer.json));
    let redactor = Redactor::default();
    lines.scrub(&redactor).and(json.scrub(&redactor)).ok()?;
    Some((lines, json))
}

#[cfg(not(target_os = "linux"))]
fn explain(_: &SessionState, _: &Places, _: &str) -> Option<(Vec<Operational>, Json)> {
    None
}
