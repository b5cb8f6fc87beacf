//! The few lines that follow a session.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Report;
use crate::event::Operational;
use crate::state::{ChainStatus, DenialKind, DenialSummary, duration, join, plural};

/// The most characters of one name in a line.
const NAME: usize = 48;
/// The most destructive steps that get a line each.
const DESTRUCTIVE: usize = 3;

pub(super) fn is_clean(report: &Report) -> bool {
    report.denials.files.is_some()
        && report.denials.alarms() == 0
        && report.chain.status == ChainStatus::Ok
        && report.losses == Default::default()
        && report.downgrades.is_empty()
        && report.destructive_steps().next().is_none()
        && incidents(report).is_empty()
}

pub(super) fn lines(report: &Report) -> Vec<String> {
    let badges: Vec<_> = report.badges.iter().map(ToString::to_string).collect();
    let mut lines = vec![format!("{} | {}", outcome(report,), badges.join(" | "))];
    lines.extend(report.work_done());
    for step in report.destructive_steps().take(DESTRUCTIVE) {
        let undo = report.undo_command(step).map(|undo| format!(" | to bring it back: {undo}"));
        lines.push(format!("! {}{}", report.destruction(step), undo.unwrap_or_default()));
    }
    if let more @ 1.. = report.destructive_steps().skip(DESTRUCTIVE).count() {
        lines.push(format!("! and {}", plural(more as u64, "more destructive step")));
    }
    let alarms: Vec<_> = report.denied.iter().filter(|refused| !refused.first.expected).collect();
    // One path may be refused for several kinds of access.
    let mut seen = BTreeSet::new();
    let mut names =
        Vec::from_iter(alarms.iter().map(|refused| (&refused.target, brief(report, refused))));
    names.retain(|name| seen.insert(name.clone()));
    lines.push(match alarms.as_slice() {
        [] => report.denials.to_string(),
        _ => format!(
            "{}{}: {}",
            report.denials,
            // Without this word, the list would seem to name the files that have no signal.
            if report.denials.files.is_some() { "" } else { "; refused" },
            some_of(names.into_iter().map(|(_, name)| name), report.denied.omitted)
        ),
    });
    if !report.downgrades.is_empty() {
        let lost = report
            .downgrades
            .iter()
            .map(|loss| format!("{} is {}", loss.capability, loss.in_force));
        lines.push(format!("degraded: {}", some_of(lost, report.downgrades.omitted)));
    }
    let incidents = incidents(report);
    if !incidents.is_empty() {
        lines.push(incidents.join("; "));
    }
    let fix = helpful_fix(report, &alarms).filter(|fix| fix.as_str().len() <= 2 * NAME);
    let fix = fix.map(|fix| format!(" | to allow: {fix}")).unwrap_or_default();
    lines.push(format!("details: vetto audit {}{fix}", report.argument));
    lines
}

/// The fix for a denial that a process failed after, or else the one that lifts every alarm.
fn helpful_fix<'a>(report: &'a Report, alarms: &[&'a DenialSummary]) -> Option<&'a Operational> {
    let allowable = alarms.iter().filter(|refused| refused.kind != DenialKind::Secret);
    let mut fixes = allowable.map(|refused| refused.first.fix.as_ref());
    let first = fixes.next()?;
    let only = if fixes.all(|fix| fix == first) { first } else { None };
    report.fatal_fix.as_ref().or(only)
}

/// Such as `exit 0 after 3.2s`.
pub(super) fn outcome(report: &Report) -> String {
    match &report.session.ended {
        Some(ended) => {
            let took = duration(Duration::from_millis(ended.duration_ms));
            if report.session.timed_out {
                format!("timed out after {took}")
            } else {
                format!("exit {} after {took}", ended.exit_code)
            }
        }
        None if report.chain.running => "running".into(),
        None => "no end recorded".into(),
    }
}

fn short_name(report: &Report, name: &Operational) -> String {
    let name: Vec<_> = report.shorten(name).to_string().chars().collect();
    let cut = name.len().saturating_sub(NAME);
    format!("{}{}", if cut > 0 { "…" } else { "" }, String::from_iter(&name[cut..]))
}

fn brief(report: &Report, refused: &DenialSummary) -> String {
    let target = short_name(report, &refused.target);
    match refused.programs.as_slice() {
        [] => target,
        [first, second, _, ..] => format!("{target} ({first}, {second}, …)"),
        programs => format!("{target} ({})", join(programs)),
    }
}

fn incidents(report: &Report) -> Vec<String> {
    let mut all: Vec<_> =
        report.chain.fault.iter().map(|fault| format!("the log was changed, {fault}")).collect();
    let mut count = |count: u64, noun, what: &str| {
        all.extend((count > 0).then(|| format!("{} {what}", plural(count, noun))))
    };
    count(report.losses.events_lost, "event", "lost");
    // A later change to a file takes the place of the earlier one.
    let held: BTreeSet<_> = report.held.iter().map(|held| &held.path).collect();
    let names = some_of(held.iter().map(|path| short_name(report, path)), report.held.omitted);
    let held_back = format!("held back (vetto review): {names}");
    count(held.len() as u64 + report.held.omitted, "change", &held_back);
    count(
        report.cleanup.as_ref().map_or(0, |cleanup| cleanup.survivors.into()),
        "process",
        "survived",
    );
    all.extend(report.session.timed_out.then(|| "time limit reached".into()));
    all.extend(report.quotas.first().map(|quota| format!("--{} reached", quota.quota)));
    all.extend(
        report.errors.first().map(|error| format!("{} failed: {:.200}", error.step, error.cause)),
    );
    all
}

fn some_of(items: impl ExactSizeIterator<Item = String>, omitted: u64) -> String {
    const SHOWN: usize = 4;
    let more = match items.len().saturating_sub(SHOWN) {
        _ if omitted > 0 => ", and more".to_owned(),
        0 => String::new(),
        more => format!(", and {more} more"),
    };
    join(items.take(SHOWN)) + &more
}
