//! A report in words and tables: the same sections for the terminal, Markdown and HTML.

use std::fmt::Display;

use super::document::{Section, cells};
use super::{Report, work};
use crate::event::meta::{Capability, Standing, Strength};
use crate::state::{
    DenialKind, DenialSummary, bytes, endpoint, join, plural, rule, word, work_first,
};

fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or("not recorded".into(), |value| value.to_string())
}

pub(super) fn all(report: &Report) -> Vec<Section> {
    let advice = report.recommendations.iter().map(ToString::to_string).collect();
    let all = [
        summary(report),
        work::steps(report),
        work::changes(report),
        suspicious_activity(report),
        file_section(report),
        network(report),
        refusals(report, "System calls", report.denials.syscalls, &[DenialKind::Syscall]),
        approvals(report),
        file_use(report),
        degradation(report),
        cleanup_section(report),
        Section { notes: advice, ..Section::new("Recommendations") },
        protection_section(report),
        verification_section(report),
        Section::new("Notices").table(
            ["Notice"],
            report.notices.iter().map(|notice| cells![notice.message]),
            report.notices.omitted,
        ),
        provenance(report),
    ];
    all.into_iter().filter(|section| !section.is_empty()).collect()
}

fn summary(report: &Report) -> Section {
    let started = report.session.started.as_ref();
    let project =
        started.map(|started| &started.project).filter(|project| !project.as_str().is_empty());
    let seen = |(processes, execs)| format!("{processes}, which ran {}", plural(execs, "program"));
    let rows = [
        cells!["Agent", or_unknown(started.map(|started| &started.agent))],
        cells!["Project", or_unknown(project)],
        cells!["Started", or_unknown(report.session.first_event.map(|ts| format!("{ts:.0}")))],
        cells!["Outcome", super::recap::outcome(report)],
        cells!["Work", report.work_done().unwrap_or_else(|| "no step was seen".into())],
        cells!["Badges", join(&report.badges)],
        cells!["Denials", report.denials],
        cells!["Processes", report.processes.zip(report.execs).map_or("no signal".into(), seen)],
    ];
    let unsupported = report.verification.rating == Strength::Unsupported;
    let rows = rows.into_iter().chain(unsupported.then(|| cells!["Rating", rating(report)]));
    let several = report.session.sessions_in_log;
    Section::new("Summary")
        .note(report.chain.fault.as_ref().map(|fault| format!("THE RECORD WAS CHANGED, {fault}")))
        .note(
            (several > 1)
                .then(|| format!("This log holds {several} sessions, which are counted together.")),
        )
        .table(["", ""], rows, 0)
}

fn rating(report: &Report) -> String {
    format!("{:?}: {}", report.verification.rating, report.verification.reason)
}

fn suspicious_activity(report: &Report) -> Section {
    let rows = report.suspicious.iter().map(|found| {
        cells![word(&found.kind), report.shorten(&found.target), join(&found.programs), found.count]
    });
    let none = match report.denials.secrets {
        None => Some("No signal on secrets: file access was not observed."),
        Some(_) => report.suspicious.is_empty().then_some("None was observed."),
    };
    Section::new("Suspicious activity").note(none.map(String::from)).table(
        ["What", "Target", "Programs", "Times"],
        rows,
        0,
    )
}

/// The denials of `kinds`, of which there were `count` if they could be seen.
fn refusals(
    report: &Report,
    title: &'static str,
    count: Option<u64>,
    kinds: &[DenialKind],
) -> Section {
    let row = |refused: &DenialSummary| {
        let DenialSummary { first, .. } = refused;
        let result = match (first.expected, first.covered) {
            (true, _) => "expected",
            (_, true) => "STAND-IN",
            _ => "REFUSED",
        };
        let result = format!("{result} {}", word(&first.access));
        cells![
            result.trim_end(),
            report.shorten(&refused.target),
            join(&refused.programs),
            refused.count,
            rule(first)
        ]
    };
    let listed: Vec<_> =
        report.denied.iter().filter(|refused| kinds.contains(&refused.kind)).collect();
    let attempts =
        listed.iter().filter(|refused| !refused.first.expected).map(|refused| refused.count);
    let omitted = count.unwrap_or(0).saturating_sub(attempts.fold(0, u64::saturating_add));
    let note = match count {
        Some(count) => format!("{}.", plural(count, "unexpected denial")),
        None => "No signal: refusals were not observed, so there may have been any number.".into(),
    };
    Section::new(title).note(note).table(
        ["Denial", "Target", "Programs", "Times", "Rule"],
        listed.into_iter().map(row),
        omitted,
    )
}

fn file_section(report: &Report) -> Section {
    let counts = [report.denials.files, report.denials.secrets, Some(report.denials.other)];
    let count = counts.into_iter().try_fold(0u64, |sum, count| Some(sum.saturating_add(count?)));
    refusals(report, "Files", count, &[DenialKind::Secret, DenialKind::File, DenialKind::Other])
        .table(
            ["Held back", "Why"],
            report.held.iter().map(|held| cells![report.shorten(&held.path), held.reason]),
            report.held.omitted,
        )
}

fn file_use(report: &Report) -> Section {
    let used = work_first(&report.files).into_iter().map(|file| {
        cells![join(file.accesses.iter().map(word)), report.shorten(&file.path), file.count]
    });
    let masked = report
        .masked
        .iter()
        .map(|masked| cells![report.shorten(&masked.path), word(&masked.standing), masked.rule]);
    Section::new("File use")
        .table(["Allowed attempt", "Path", "Events"], used, report.files.omitted)
        .table(["Covered secret", "Protection", "Rule"], masked, report.masked.omitted)
}

fn network(report: &Report) -> Section {
    let rows = report.hosts.iter().map(|host| {
        cells![
            endpoint(&host.host, host.port),
            host.connections,
            bytes(host.bytes_tx),
            bytes(host.bytes_rx)
        ]
    });
    refusals(report, "Network", Some(report.denials.network), &[DenialKind::Network]).table(
        ["Allowed host", "Connections", "Sent", "Received"],
        rows,
        report.hosts.omitted,
    )
}

fn approvals(report: &Report) -> Section {
    let answers = report.grants.iter().chain(report.declined.iter());
    let rows = answers.map(|answer| {
        cells![word(&answer.outcome), answer.kind, answer.target, word(&answer.scope)]
    });
    Section::new("Approvals").table(
        ["Outcome", "Kind", "Target", "Scope"],
        rows,
        report.grants.omitted.saturating_add(report.declined.omitted),
    )
}

fn degradation(report: &Report) -> Section {
    let losses = &report.losses;
    let count = |count, noun, what| (count > 0).then(|| format!("{} {what}.", plural(count, noun)));
    let downgrades = report.downgrades.iter().map(|loss| {
        cells![loss.capability, loss.requested, loss.in_force, loss.cause, join(&loss.lost)]
    });
    Section::new("Losses and limits")
        .note(losses.unrecorded.as_ref().map(|cause| format!("The record failed: {cause}")))
        .note(count(losses.events_lost, "event", "lost"))
        .note(count(report.denials.lost, "denial", "among them"))
        .note(count(losses.malformed_lines, "line", "malformed"))
        .note(count(losses.withheld, "event", "without details, which held a key"))
        .note(report.counted.as_ref().map(|counted| {
            let what = [plural(counted.files, "file access"), plural(counted.processes, "process")];
            format!("The log reached its cap, so {} were only counted.", what.join(" and "))
        }))
        .note(report.session.timed_out.then(|| "The time limit ended the session.".into()))
        .table(
            ["Downgrade", "Requested", "In force", "Cause", "Lost"],
            downgrades,
            report.downgrades.omitted,
        )
        .table(
            ["Failed step", "Cause"],
            report.errors.iter().map(|error| cells![error.step, error.cause]),
            report.errors.omitted,
        )
        .table(
            ["Quota", "Limit", "Used"],
            report.quotas.iter().map(|quota| cells![quota.quota, quota.limit, quota.used]),
            report.quotas.omitted,
        )
}

fn cleanup_section(report: &Report) -> Section {
    Section::new("Cleanup").note(match &report.cleanup {
        Some(done) => {
            format!("{} killed, {} reaped, {} survived.", done.killed, done.reaped, done.survivors)
        }
        None if report.chain.running => "The session is still running.".into(),
        None => "No signal: the log has no cleanup report.".into(),
    })
}

fn protection_section(report: &Report) -> Section {
    let rows = |list: &[Capability]| {
        list.iter().map(|one| cells![one.name, one.evidence]).collect::<Vec<_>>()
    };
    let all = &report.protections;
    let watched = !all.observed.is_empty()
        || report.masked.iter().any(|masked| masked.standing == Standing::Observed);
    let caveat = "Observed protections depend on vetto watching. They stop mistakes and plain attempts, but not a deliberate race.";
    Section::new("Protections")
        .note(watched.then(|| caveat.into()))
        .table(["Enforced", "Evidence"], rows(&all.enforced), 0)
        .table(["Observed", "Evidence"], rows(&all.observed), 0)
        .table(["No signal", "Why"], rows(&all.no_signal), 0)
}

fn verification_section(report: &Report) -> Section {
    let probes = &report.verification.probes;
    let rows = probes.iter().map(|probe| {
        cells![probe.probe, word(&probe.verdict), word(&probe.strength), probe.evidence]
    });
    Section::new("Verification").note(format!("Rating: {}.", rating(report))).table(
        ["Probe", "Verdict", "Strength", "Evidence"],
        rows,
        probes.omitted,
    )
}

pub(super) fn policy_hash_text(report: &Report) -> String {
    let recomputes = match report.policy_hash_recomputes {
        Some(true) => " (recomputes from the snapshot)",
        Some(false) => " (DOES NOT recompute from the snapshot)",
        None => "",
    };
    or_unknown(report.policy_hash) + recomputes
}

fn provenance(report: &Report) -> Section {
    let host = report.host.as_ref().map(|host| {
        format!(", kernel {} on {}, Landlock ABI {}", host.kernel, host.arch, host.landlock_abi)
    });
    let recorder = or_unknown(report.policy.as_ref().map(|policy| &policy.version));
    let rows = [
        cells!["Chain", report.chain.to_string().trim_start_matches("chain: ")],
        cells!["Chain head", or_unknown(report.chain_head)],
        cells!["Policy hash", policy_hash_text(report,)],
        cells![
            "Requested policy",
            or_unknown(report.policy.as_ref().map(|policy| policy.requested_hash))
        ],
        cells!["Back end", or_unknown(report.backend.as_ref()) + &host.unwrap_or_default()],
        cells!["Redaction", report.redaction.method],
        cells![
            "Version",
            format!("session {recorder}, report {} ({})", report.version, report.schema)
        ],
    ];
    Section::new("Record")
        .note("The hash chain reveals edits and cuts, unless someone with your rights rewrote the whole record.".to_owned())
        .table(["", ""], rows, 0)
}
