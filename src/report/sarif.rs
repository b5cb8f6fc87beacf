//! The report as SARIF 2.1.0. What was not watched is a result too, so that an empty list never
//! stands for silence.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Report;
use crate::event::{Digest, Operational};
use crate::state::{
    ChainStatus, DenialKind, DenialSummary, how_to_allow, join, plural, rule, word,
};
use crate::store::EVENTS;

#[derive(Clone, Copy)]
enum SarifRule {
    Secret,
    File,
    Syscall,
    Network,
    Withheld,
    Held,
    Degraded,
    Record,
    Destructive,
}

/// In the order of [`SarifRule`]: id, level, description and what to do.
const RULES: [(&str, &str, &str, &str); 9] = [
    (
        "secret-denial",
        "error",
        "A process tried to read a secret.",
        "It did not get the secret. Find out why it tried, with `vetto replay --filter secret`.",
    ),
    ("fs-denial", "error", "A process was refused a file.", WHY_DENIED),
    ("syscall-denial", "error", "A process was refused a system call.", WHY_DENIED),
    ("net-denial", "error", "A process was refused a host.", WHY_DENIED),
    (
        "withheld-denial",
        "error",
        "A process was refused something whose details are not recorded.",
        "See the events around it with `vetto events`.",
    ),
    (
        "change-held",
        "warning",
        "A change to a file that the host runs later was held back.",
        "Apply or discard it with `vetto review`.",
    ),
    (
        "degraded",
        "warning",
        "Less was enforced or observed than vetto can give.",
        "Denials may be missing from this report. `vetto doctor` says what the host lacks.",
    ),
    (
        "record-incomplete",
        "error",
        "The record was changed, or lacks events.",
        "Check the log with `vetto audit --verify-chain`.",
    ),
    (
        "destructive-step",
        "error",
        "A step destroyed what git cannot bring back, or forced a push.",
        "See the change with `vetto diff`, and take it back with `vetto undo`.",
    ),
];
const WHY_DENIED: &str = "`vetto why-denied` names the rule, and the option that would allow it.";

pub(super) fn log(report: &Report) -> Value {
    let destructive = report.destructive_steps().map(|step| {
        let undo = report.undo_command(step).map(|undo| format!(". To bring it back: {undo}"));
        let text = report.destruction(step) + &undo.unwrap_or_default();
        result(SarifRule::Destructive, text, in_log(step.row))
    });
    let denials = report.denied.iter().map(|refused| denial(report, refused));
    let mut results: Vec<_> = destructive.chain(denials).collect();
    for held in report.held.iter() {
        results.push(result(
            SarifRule::Held,
            format!("{}: {}", report.shorten(&held.path), held.reason),
            file(report, &held.path),
        ));
    }
    let mut add = |rule, text: String| results.push(result(rule, text, in_log(0)));
    for loss in report.downgrades.iter() {
        add(
            SarifRule::Degraded,
            format!("{} is {}; lost: {}", loss.capability, loss.in_force, join(&loss.lost)),
        );
    }
    for error in report.errors.iter() {
        add(SarifRule::Degraded, format!("{} failed: {}", error.step, error.cause));
    }
    if report.denials.files.is_none() {
        add(SarifRule::Degraded, "No signal: refused file access was not observed.".into());
    }
    if report.chain.status != ChainStatus::Ok {
        add(SarifRule::Record, report.chain.to_string());
    }
    let missing = [report.losses.events_lost, report.losses.malformed_lines, report.denied.omitted];
    if let missing @ 1.. = missing.into_iter().fold(0, u64::saturating_add) {
        add(
            SarifRule::Record,
            format!("{} lost, malformed or beyond the cap of this list.", plural(missing, "event")),
        );
    }

    let rules = RULES.map(|(id, level, text, help)| {
        json!({
            "id": id,
            "shortDescription": {"text": text},
            "fullDescription": {"text": format!("{text} {help}")},
            "help": {"text": help},
            "defaultConfiguration": {"level": level},
        })
    });
    let mut run = json!({
        "tool": {"driver": {"name": "vetto", "semanticVersion": report.version, "rules": rules}},
        "invocations": [{"executionSuccessful": report.session.ended.is_some() && report.errors.is_empty()}],
        "results": results,
        "properties": {
            "schema": report.schema,
            "session_id": report.session_id,
            "steps": report.steps,
            "backend": report.backend,
            "badges": report.badges,
            "chain_head": report.chain_head,
            "chain": report.chain,
            "policy_hash": report.policy_hash,
            "policy": report.policy,
            "protections": report.protections,
            "verification": report.verification,
            "redaction": report.redaction,
        },
    });
    if let Some(started) =
        report.session.started.as_ref().filter(|started| started.project.as_str().starts_with('/'))
    {
        let uri =
            format!("file://{}/", percent_encode(started.project.as_str().trim_end_matches('/')));
        run["originalUriBaseIds"] = json!({"PROJECT": {"uri": uri}});
    }
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    })
}

fn denial(report: &Report, refused: &DenialSummary) -> Value {
    let kind = match refused.kind {
        DenialKind::Secret => SarifRule::Secret,
        DenialKind::File => SarifRule::File,
        DenialKind::Syscall => SarifRule::Syscall,
        DenialKind::Network => SarifRule::Network,
        DenialKind::Other => SarifRule::Withheld,
    };
    let (first, target) = (&refused.first, report.shorten(&refused.target));
    let what = format!("{} {target}", word(&first.access));
    let who =
        if refused.programs.is_empty() { "A process".into() } else { join(&refused.programs) };
    let how = if first.covered { "got a stand-in for" } else { "was refused" };
    let text = format!(
        "{who} {how}: {}. Rule: {}. To allow: {}.",
        what.trim_start(),
        rule(first),
        how_to_allow(first)
    );
    let place = first.path.as_ref().filter(|path| path.as_str().starts_with('/'));
    let mut result =
        result(kind, text, place.map_or_else(|| in_log(refused.row), |path| file(report, path)));
    result["occurrenceCount"] = refused.count.max(1).into();
    result["partialFingerprints"] = fingerprints(&what);
    if first.expected {
        result["level"] = "note".into();
    }
    result
}

/// Brackets would make a link of a message's text, and braces a placeholder.
fn result(rule: SarifRule, text: String, place: Value) -> Value {
    let fingerprints = fingerprints(&text);
    let text = text
        .replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]")
        .replace('{', "{{")
        .replace('}', "}}");
    let (id, level, ..) = RULES[rule as usize];
    json!({
        "ruleId": id,
        "ruleIndex": rule as usize,
        "level": level,
        "message": {"text": text},
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": fingerprints,
    })
}

/// What identifies a result from one run to the next. GitHub reads only the second key.
fn fingerprints(subject: &str) -> Value {
    let digest = Digest::of(subject.as_bytes());
    let line_hash = format!("{}:1", hex::encode(&digest.0[..8]));
    json!({"target/v1": digest, "primaryLocationLineHash": line_hash})
}

/// The start of a line. GitHub requires all four numbers.
fn region(line: u64) -> Value {
    json!({"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 1})
}

fn file(report: &Report, path: &Operational) -> Value {
    json!({"region": region(1), "artifactLocation": match report.shorten(path).as_str().strip_prefix("./") {
        Some(relative) => json!({"uri": percent_encode(relative), "uriBaseId": "PROJECT"}),
        None => json!({"uri": format!("file:///{}", percent_encode(path.as_str().trim_start_matches('/')))}),
    }})
}

/// The location of a result that concerns no file: its line in the log.
fn in_log(row: u64) -> Value {
    json!({"artifactLocation": {"uri": EVENTS}, "region": region(row + 1)})
}

fn percent_encode(path: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(path, RESERVED).to_string()
}
