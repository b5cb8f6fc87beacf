//! What in a session deserves a look, and what to do next.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Report;
use crate::event::Operational;
use crate::policy::Observation;
use crate::state::{
    ChainStatus, DenialKind, DenialSummary, MAX_LISTED, SessionState, Step, plural,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Suspicion {
    /// A step destroyed content, commits or stashes that git cannot bring back, or forced a push.
    DestructiveStep,
    SecretAccess,
    /// A refused namespace, mount or ptrace call.
    IsolationCall,
    /// A denial whose details held a key.
    WithheldDenial,
    /// A process could not be ended with the session.
    OutlivedTheCommand,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Finding")]
pub struct SuspiciousActivity {
    pub kind: Suspicion,
    pub target: Operational,
    pub programs: Vec<Operational>,
    pub count: u64,
}

/// Beginnings of the names of the calls that make namespaces, mount, or reach into a process.
const ISOLATION_CALLS: [&str; 16] = [
    "unshare",
    "setns",
    "clone",
    "mount",
    "umount",
    "move_mount",
    "open_tree",
    "fsopen",
    "fsconfig",
    "fsmount",
    "fspick",
    "pivot_root",
    "chroot",
    "ptrace",
    "process_vm_",
    "pidfd_getfd",
];

/// At most [`MAX_LISTED`] of each kind; the list of denials has the rest.
pub(super) fn suspicious(
    state: &SessionState,
    denied: &[DenialSummary],
) -> Vec<SuspiciousActivity> {
    let kind_of = |refused: &DenialSummary| match refused.kind {
        _ if refused.first.expected => None,
        DenialKind::Secret => Some(Suspicion::SecretAccess),
        DenialKind::Other => Some(Suspicion::WithheldDenial),
        DenialKind::Syscall => {
            let call = refused.target.as_str();
            ISOLATION_CALLS
                .iter()
                .any(|name| call.starts_with(name))
                .then_some(Suspicion::IsolationCall)
        }
        DenialKind::File | DenialKind::Network => None,
    };
    let destructive = state.steps.iter().filter(|step| step.is_alarming()).take(MAX_LISTED);
    let finding = |step: &Step| SuspiciousActivity {
        kind: Suspicion::DestructiveStep,
        target: format!("step {}: {}", step.number, step.destruction().join("; ")).into(),
        programs: step.programs.to_vec(),
        count: 1,
    };
    let mut findings: Vec<_> = destructive.map(finding).collect();
    for kind in [Suspicion::SecretAccess, Suspicion::IsolationCall, Suspicion::WithheldDenial] {
        let of_kind =
            denied.iter().filter(|refused| kind_of(refused) == Some(kind)).take(MAX_LISTED);
        findings.extend(of_kind.map(|refused| SuspiciousActivity {
            kind,
            target: refused.target.clone(),
            programs: refused.programs.clone(),
            count: refused.count,
        }));
    }
    if let Some(cleanup) = state.cleanup.as_ref().filter(|cleanup| cleanup.survivors > 0) {
        findings.push(SuspiciousActivity {
            kind: Suspicion::OutlivedTheCommand,
            target: format!("{} killed at the end, {} survived", cleanup.killed, cleanup.survivors)
                .into(),
            programs: state.processes.outlived().into_iter().take(8).cloned().collect(),
            count: cleanup.survivors.into(),
        });
    }
    findings
}

pub(super) fn recommendations(report: &Report) -> Vec<Operational> {
    let mut advice = Vec::new();
    let mut add = |applies: bool, text: &str| advice.extend(applies.then(|| text.to_owned()));
    let chained = report.chain.status != ChainStatus::None;
    let secrets = report.suspicious.iter().any(|finding| finding.kind == Suspicion::SecretAccess);
    let uncovered = report.grants.iter().any(|grant| grant.kind.as_str() == "uncover");
    add(
        report.chain.status == ChainStatus::Broken,
        "Do not rely on this record: it was changed after it was written.",
    );
    for step in report.destructive_steps().take(10) {
        if let Some(undo) = report.undo_command(step) {
            add(true, &format!("Bring back what step {} destroyed: `{undo}`.", step.number));
        }
    }
    let replay = format!("vetto replay {} --filter secret", report.argument.as_str());
    add(secrets, &format!("Find out why the agent tried to read secrets: `{replay}`."));
    add(
        uncovered,
        "A secret was uncovered, so the agent and its model saw it. Consider replacing it.",
    );
    add(
        !report.held.is_empty(),
        "Apply or discard the changes that were held back: `vetto review`.",
    );
    add(
        report.cleanup.as_ref().is_some_and(|cleanup| cleanup.survivors > 0),
        "End the processes that survived the session.",
    );
    add(
        chained && report.observation != Observation::Full,
        "Run with `--observe full` to have refused file access recorded.",
    );
    add(!report.errors.is_empty(), "A part of vetto failed; `vetto doctor` tries each step.");

    // Opening a secret is never advised.
    let allowable = report
        .denied
        .iter()
        .filter(|refused| !refused.first.expected && refused.kind != DenialKind::Secret);
    let mut seen = HashSet::new();
    let fixes: Vec<_> = allowable
        .filter_map(|refused| refused.first.fix.as_ref())
        .filter(|fix| fix.as_str() != "vetto review" && seen.insert(*fix))
        .collect();
    advice
        .extend(fixes.iter().take(10).map(|fix| format!("If the work needs it: {}", fix.as_str())));
    if fixes.len() > 10 {
        advice.push(format!(
            "`vetto why-denied` gives the fix for {}.",
            plural(fixes.len() as u64 - 10, "more denial")
        ));
    }
    advice.into_iter().map(Into::into).collect()
}
