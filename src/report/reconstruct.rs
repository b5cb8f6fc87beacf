//! A session's process tree and policy, as far as its events show them.

use serde_json::{Value, json};

use super::Report;
use super::document::{self, Section, cells};
use crate::state::{ProcessNode, SessionState, join, plural, word};

/// Deeper processes are drawn at this depth, with their real one as a number.
const MAX_DEPTH: usize = 40;

/// What the tree cannot show, if anything.
fn caveat(state: &SessionState) -> Option<&'static str> {
    match (state.sees_calls(), state.gaps()) {
        (false, _) => Some("Not every process was observed, so any number may be missing."),
        (true, 1..) => Some("The record has gaps, so processes may be missing."),
        (true, 0) => None,
    }
}

pub fn tree_json(state: &SessionState, report: &Report) -> Value {
    let entry = |(depth, process): (usize, &ProcessNode)| {
        let mut entry = json!(process);
        entry["depth"] = depth.into();
        entry
    };
    json!({
        "session_id": report.session_id,
        "badges": report.badges,
        "complete": caveat(state).is_none(),
        "processes": state.processes.tree().into_iter().map(entry).collect::<Vec<_>>(),
    })
}

pub fn tree_text(state: &SessionState, report: &Report) -> String {
    let mut text = format!("{}\n{}\n", report.title(), join(&report.badges));
    text.extend(caveat(state).map(|caveat| format!("{caveat}\n")));
    let tree = state.processes.tree();
    // From the bottom up, it is known at each depth whether a later sibling follows.
    let mut follows: Vec<bool> = Vec::new();
    let mut lines = Vec::with_capacity(tree.len());
    for &(depth, process) in tree.iter().rev() {
        follows.resize(depth + 1, false);
        let stem = |level: usize| match (level == depth, follows[level]) {
            (true, true) => "├─ ",
            (true, false) => "└─ ",
            (false, true) => "│  ",
            (false, false) => "   ",
        };
        let stems: String = (depth.saturating_sub(MAX_DEPTH) + 1..=depth).map(stem).collect();
        follows[depth] = true;
        let notes = [
            process.orphan.then(|| "orphan".into()),
            (depth > MAX_DEPTH).then(|| format!("depth {depth}")),
            process.program.as_ref().map(ToString::to_string),
            process.exit_code.map(|code| format!("exit {code}")),
            (process.alarms > 0).then(|| plural(process.alarms, "denial").to_uppercase()),
        ];
        let line = format!(
            "{stems}{} {}  {}",
            process.pid,
            process.comm,
            join(notes.into_iter().flatten())
        );
        lines.push(line.trim_end().to_owned() + "\n");
    }
    text + &lines.into_iter().rev().collect::<String>()
}

pub fn policy_json(report: &Report) -> Value {
    let policy = report.policy.as_ref();
    json!({
        "session_id": report.session_id,
        "badges": report.badges,
        "requested": policy.map(|policy| &policy.requested),
        "requested_hash": policy.map(|policy| policy.requested_hash),
        "effective": policy.map(|policy| &policy.effective),
        "policy_hash": report.policy_hash,
        "policy_hash_recomputes": report.policy_hash_recomputes,
        "downgrades": report.downgrades,
        "grants": report.grants,
    })
}

pub fn policy_text(report: &Report) -> String {
    let grants =
        report.grants.iter().map(|grant| cells![grant.kind, grant.target, word(&grant.scope)]);
    let sections = [
        Section::new("Session")
            .note(join(&report.badges))
            .note(format!("policy hash: {}", super::sections::policy_hash_text(report))),
        super::policy::section(report).note(
            report.policy.is_none().then(|| "No signal: the log has no policy snapshot.".into()),
        ),
        Section::new("Granted during the session")
            .note(report.grants.is_empty().then(|| "No grant is recorded.".into()))
            .table(["Kind", "Target", "Scope"], grants, report.grants.omitted),
    ];
    document::text(&report.title(), &sections, None)
}
