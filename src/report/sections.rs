//! A report in words and tables: the same sections for the terminal, Markdown and HTML.

use std::fmt::Display;
use std::path::Path;

use super::Report;
use super::document::{Section, cells};
use crate::event::Operational;
use crate::event::meta::{Capability, Standing};
use crate::state::{DenialKind, Refused, bytes, endpoint, join, plural, rule, word};

fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or("not recorded".into(), |value| value.to_string())
}

impl Report {
    /// A path beneath the project as `./…`, and one beneath the home as `~/…`.
    pub fn shorten(&self, path: &Operational) -> Operational {
        let project = self.session.started.as_ref().map(|started| started.project.as_str());
        let home = self.policy.as_ref().and_then(|policy| policy.effective.0["home"].as_str());
        let beneath = |(root, short): (Option<&str>, &str)| {
            let rest =
                Path::new(path.as_str()).strip_prefix(root.filter(|root| root.len() > 1)?).ok()?;
            Some(Path::new(short).join(rest).as_path().into())
        };
        [(project, "."), (home, "~")].into_iter().find_map(beneath).unwrap_or_else(|| path.clone())
    }

    pub(super) fn sections(&self) -> Vec<Section> {
        let advice = self.recommendations.iter().map(ToString::to_string).collect();
        let all = [
            self.summary(),
            self.suspicious_activity(),
            self.file_section(),
            self.network(),
            self.refusals("System calls", self.denials.syscalls, &[DenialKind::Syscall]),
            self.approvals(),
            self.degradation(),
            self.cleanup_section(),
            Section { notes: advice, ..Section::new("Recommendations") },
            self.protection_section(),
            self.verification_section(),
            Section::new("Notices").table(
                ["Notice"],
                self.notices.iter().map(|notice| cells![notice.message]),
                self.notices.omitted,
            ),
            self.provenance(),
        ];
        all.into_iter().filter(|section| !section.is_empty()).collect()
    }

    fn summary(&self) -> Section {
        let started = self.session.started.as_ref();
        let project =
            started.map(|started| &started.project).filter(|project| !project.as_str().is_empty());
        let seen =
            |(processes, execs)| format!("{processes}, which ran {}", plural(execs, "program"));
        let rows = [
            cells!["Agent", or_unknown(started.map(|started| &started.agent))],
            cells!["Project", or_unknown(project)],
            cells!["Started", or_unknown(self.session.first_event.map(|ts| format!("{ts:.0}")))],
            cells!["Outcome", self.outcome()],
            cells!["Badges", join(&self.badges)],
            cells!["Denials", self.denials],
            cells!["Processes", self.processes.zip(self.execs).map_or("no signal".into(), seen)],
            cells![
                "Rating",
                format!("{:?}: {}", self.verification.rating, self.verification.reason)
            ],
        ];
        let several = self.session.sessions_in_log;
        Section::new("Summary")
            .note(self.chain.fault.as_ref().map(|fault| format!("THE RECORD WAS CHANGED, {fault}")))
            .note(
                (several > 1).then(|| {
                    format!("This log holds {several} sessions, which are counted together.")
                }),
            )
            .table(["", ""], rows, 0)
    }

    fn suspicious_activity(&self) -> Section {
        let rows = self.suspicious.iter().map(|found| {
            cells![
                word(&found.kind),
                self.shorten(&found.target),
                join(&found.programs),
                found.count
            ]
        });
        let none = match self.denials.secrets {
            None => Some("No signal on secrets: file access was not observed."),
            Some(_) => self.suspicious.is_empty().then_some("None was observed."),
        };
        Section::new("Suspicious activity").note(none.map(String::from)).table(
            ["What", "Target", "Programs", "Times"],
            rows,
            0,
        )
    }

    /// The denials of `kinds`, of which there were `count` if they could be seen.
    fn refusals(&self, title: &'static str, count: Option<u64>, kinds: &[DenialKind]) -> Section {
        let row = |refused: &Refused| {
            let Refused { first, .. } = refused;
            let result = match (first.expected, first.covered) {
                (true, _) => "expected",
                (_, true) => "STAND-IN",
                _ => "REFUSED",
            };
            let result = format!("{result} {}", word(&first.access));
            cells![
                result.trim_end(),
                self.shorten(&refused.target),
                join(&refused.programs),
                refused.count,
                rule(first)
            ]
        };
        let listed: Vec<_> =
            self.denied.iter().filter(|refused| kinds.contains(&refused.kind)).collect();
        let attempts =
            listed.iter().filter(|refused| !refused.first.expected).map(|refused| refused.count);
        let omitted = count.unwrap_or(0).saturating_sub(attempts.fold(0, u64::saturating_add));
        let note = match count {
            Some(count) => format!("{}.", plural(count, "unexpected denial")),
            None => {
                "No signal: refusals were not observed, so there may have been any number.".into()
            }
        };
        Section::new(title).note(note).table(
            ["Denial", "Target", "Programs", "Times", "Rule"],
            listed.into_iter().map(row),
            omitted,
        )
    }

    fn file_section(&self) -> Section {
        let counts = [self.denials.files, self.denials.secrets, Some(self.denials.other)];
        let count =
            counts.into_iter().try_fold(0u64, |sum, count| Some(sum.saturating_add(count?)));
        let used = self.files.iter().map(|file| {
            cells![join(file.accesses.iter().map(word)), self.shorten(&file.path), file.count]
        });
        let masked = self
            .masked
            .iter()
            .map(|masked| cells![self.shorten(&masked.path), word(&masked.standing), masked.rule]);
        self.refusals("Files", count, &[DenialKind::Secret, DenialKind::File, DenialKind::Other])
            .table(
                ["Held back", "Why"],
                self.held.iter().map(|held| cells![self.shorten(&held.path), held.reason]),
                self.held.omitted,
            )
            .table(["Allowed attempt", "Path", "Events"], used, self.files.omitted)
            .table(["Masked secret", "Standing", "Rule"], masked, self.masked.omitted)
    }

    fn network(&self) -> Section {
        let rows = self.hosts.iter().map(|host| {
            cells![
                endpoint(&host.host, host.port),
                host.connections,
                bytes(host.bytes_tx),
                bytes(host.bytes_rx)
            ]
        });
        self.refusals("Network", Some(self.denials.network), &[DenialKind::Network]).table(
            ["Allowed host", "Connections", "Sent", "Received"],
            rows,
            self.hosts.omitted,
        )
    }

    fn approvals(&self) -> Section {
        let answers = self.grants.iter().chain(self.declined.iter());
        let rows = answers.map(|answer| {
            cells![word(&answer.outcome), answer.kind, answer.target, word(&answer.scope)]
        });
        Section::new("Approvals").table(
            ["Outcome", "Kind", "Target", "Scope"],
            rows,
            self.grants.omitted.saturating_add(self.declined.omitted),
        )
    }

    fn degradation(&self) -> Section {
        let losses = &self.losses;
        let count =
            |count, noun, what| (count > 0).then(|| format!("{} {what}.", plural(count, noun)));
        let downgrades = self.downgrades.iter().map(|loss| {
            cells![loss.capability, loss.requested, loss.in_force, loss.cause, join(&loss.lost)]
        });
        Section::new("Losses and limits")
            .note(losses.unrecorded.as_ref().map(|cause| format!("The record failed: {cause}")))
            .note(count(losses.events_lost, "event", "lost"))
            .note(count(self.denials.lost, "denial", "among them"))
            .note(count(losses.malformed_lines, "line", "malformed"))
            .note(count(losses.withheld, "event", "without details, which held a key"))
            .note(self.session.timed_out.then(|| "The time limit ended the session.".into()))
            .table(
                ["Downgrade", "Requested", "In force", "Cause", "Lost"],
                downgrades,
                self.downgrades.omitted,
            )
            .table(
                ["Failed step", "Cause"],
                self.errors.iter().map(|error| cells![error.step, error.cause]),
                self.errors.omitted,
            )
            .table(
                ["Quota", "Limit", "Used"],
                self.quotas.iter().map(|quota| cells![quota.quota, quota.limit, quota.used]),
                self.quotas.omitted,
            )
    }

    fn cleanup_section(&self) -> Section {
        Section::new("Cleanup").note(match &self.cleanup {
            Some(done) => format!(
                "{} killed, {} reaped, {} survived.",
                done.killed, done.reaped, done.survivors
            ),
            None if self.chain.running => "The session is still running.".into(),
            None => "No signal: the log has no cleanup report.".into(),
        })
    }

    fn protection_section(&self) -> Section {
        let rows = |list: &[Capability]| {
            list.iter().map(|one| cells![one.name, one.evidence]).collect::<Vec<_>>()
        };
        let all = &self.protections;
        let watched = !all.observed.is_empty()
            || self.masked.iter().any(|masked| masked.standing == Standing::Observed);
        let caveat = "What is observed rests on watching: it stops mistakes and plain attempts, not a deliberate race.";
        Section::new("Protections")
            .note(watched.then(|| caveat.into()))
            .table(["Enforced", "Evidence"], rows(&all.enforced), 0)
            .table(["Observed", "Evidence"], rows(&all.observed), 0)
            .table(["No signal", "Why"], rows(&all.no_signal), 0)
    }

    fn verification_section(&self) -> Section {
        let probes = &self.verification.probes;
        let rows = probes.iter().map(|probe| {
            cells![probe.probe, word(&probe.verdict), word(&probe.strength), probe.evidence]
        });
        Section::new("Verification").table(
            ["Probe", "Verdict", "Strength", "Evidence"],
            rows,
            probes.omitted,
        )
    }

    pub(super) fn policy_hash_text(&self) -> String {
        let recomputes = match self.policy_hash_recomputes {
            Some(true) => " (recomputes from the snapshot)",
            Some(false) => " (DOES NOT recompute from the snapshot)",
            None => "",
        };
        or_unknown(self.policy_hash) + recomputes
    }

    fn provenance(&self) -> Section {
        let host = self.host.as_ref().map(|host| {
            format!(", kernel {} on {}, Landlock ABI {}", host.kernel, host.arch, host.landlock_abi)
        });
        let recorder = or_unknown(self.policy.as_ref().map(|policy| &policy.version));
        let rows = [
            cells!["Chain", self.chain.to_string().trim_start_matches("chain: ")],
            cells!["Chain head", or_unknown(self.chain_head)],
            cells!["Policy hash", self.policy_hash_text()],
            cells![
                "Requested policy",
                or_unknown(self.policy.as_ref().map(|policy| policy.requested_hash))
            ],
            cells!["Back end", or_unknown(self.backend.as_ref()) + &host.unwrap_or_default()],
            cells!["Redaction", self.redaction.method],
            cells![
                "Version",
                format!("session {recorder}, report {} ({})", self.version, self.schema)
            ],
        ];
        Section::new("Record")
            .note("The chain shows edits and cuts, but not a rewrite of everything by someone with the user's rights.".to_owned())
            .table(["", ""], rows, 0)
    }
}
