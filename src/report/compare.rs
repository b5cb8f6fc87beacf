//! What one session did that another did not. Paths are compared relative to each session's
//! project and home, so that a baseline holds on another machine.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Report;
use super::document::{self, Section, cells};
use crate::event::Operational;
use crate::state::{ChainStatus, endpoint, word};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    /// `denial`, `host` or `downgrade`.
    pub kind: &'static str,
    pub what: Operational,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub baseline: Operational,
    pub candidate: Operational,
    pub policy_changed: bool,
    pub new: Vec<Difference>,
    pub gone: Vec<Difference>,
}

fn items(report: &Report) -> BTreeSet<Difference> {
    let item = |kind, what: String| Difference { kind, what: what.into() };
    let denials = report.denied.iter().filter(|refused| !refused.first.expected).map(|refused| {
        let what =
            format!("{} {}", word(&refused.first.access), report.shorten(&refused.target).as_str());
        item("denial", what.trim_start().into())
    });
    let hosts = report
        .hosts
        .iter()
        .map(|host| Difference { kind: "host", what: endpoint(&host.host, host.port) });
    let downgrades = report
        .downgrades
        .iter()
        .map(|loss| format!("{} is {}", loss.capability.as_str(), loss.in_force.as_str()));
    let unseen =
        report.denials.files.is_none().then(|| "refused file access is not observed".to_owned());
    denials
        .chain(hosts)
        .chain(downgrades.chain(unseen).map(|what| item("downgrade", what)))
        .collect()
}

/// Reasons why `report` could be missing a new denial or host. They count as new even if the
/// baseline has them too.
fn blind_spots(report: &Report) -> impl Iterator<Item = Difference> {
    let spots = [
        (report.chain.status == ChainStatus::Broken, "the record was changed"),
        (report.session.ended.is_none(), "the record has no end"),
        (report.losses.events_lost > 0 || report.losses.malformed_lines > 0, "the record has gaps"),
        (
            report.denied.omitted > 0 || report.hosts.omitted > 0,
            "there are too many denials or hosts to compare",
        ),
    ];
    spots
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, what)| Difference { kind: "downgrade", what: what.into() })
}

impl Comparison {
    pub fn of(baseline: &Report, candidate: &Report) -> Self {
        let (before, after) = (items(baseline), items(candidate));
        Self {
            baseline: baseline.session_id.clone(),
            candidate: candidate.session_id.clone(),
            policy_changed: baseline.policy_hash != candidate.policy_hash,
            new: after.difference(&before).cloned().chain(blind_spots(candidate)).collect(),
            gone: before.difference(&after).cloned().collect(),
        }
    }

    fn sections(&self) -> (String, Vec<Section>) {
        let rows = |items: &[Difference]| {
            items.iter().map(|item| cells![item.kind, item.what]).collect::<Vec<_>>()
        };
        let new = Section::new("New")
            .note(
                self.new
                    .is_empty()
                    .then(|| "No new denial, host or downgrade was recorded.".into()),
            )
            .note(self.policy_changed.then(|| "The two policies differ.".into()))
            .table(["Kind", "What"], rows(&self.new), 0);
        let gone = Section::new("Gone").table(["Kind", "What"], rows(&self.gone), 0);
        let gone = (!gone.is_empty()).then_some(gone);
        (
            format!("{} against the baseline {}", self.candidate, self.baseline),
            [new].into_iter().chain(gone).collect(),
        )
    }

    pub fn text(&self) -> String {
        let (title, sections) = self.sections();
        document::text(&title, &sections, None)
    }

    pub fn markdown(&self) -> String {
        let (title, sections) = self.sections();
        document::markdown(&title, &sections)
    }
}
