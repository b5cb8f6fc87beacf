//! The few lines that follow a session.

use std::collections::HashSet;
use std::time::Duration;

use super::Report;
use crate::state::{ChainStatus, DenialKind, Refused, duration, join, plural};

/// The most characters of one name in a line.
const NAME: usize = 48;

impl Report {
    /// Fully observed, with nothing refused, lost, held back or left behind.
    pub fn is_clean(&self) -> bool {
        self.denials.files.is_some()
            && self.denials.alarms() == 0
            && self.chain.status == ChainStatus::Ok
            && self.losses == Default::default()
            && self.downgrades.is_empty()
            && self.incidents().is_empty()
    }

    /// Three to five escaped lines.
    pub fn recap(&self) -> Vec<String> {
        let badges: Vec<_> = self.badges.iter().map(ToString::to_string).collect();
        let mut lines = vec![format!("{} | {}", self.outcome(), badges.join(" | "))];
        let alarms: Vec<_> = self.denied.iter().filter(|refused| !refused.first.expected).collect();
        lines.push(match alarms.as_slice() {
            [] => self.denials.to_string(),
            _ => format!(
                "{}{}: {}",
                self.denials,
                // The list must not read as that of the files with no signal.
                if self.denials.files.is_some() { "" } else { "; refused" },
                some_of(alarms.iter().map(|refused| self.brief(refused)), self.denied.omitted)
            ),
        });
        if !self.downgrades.is_empty() {
            let lost = self
                .downgrades
                .iter()
                .map(|loss| format!("{} is {}", loss.capability, loss.in_force));
            lines.push(format!("degraded: {}", some_of(lost, self.downgrades.omitted)));
        }
        lines.extend(Some(self.incidents().join("; ")).filter(|line| !line.is_empty()));
        let mut allowable = alarms.iter().filter(|refused| refused.kind != DenialKind::Secret);
        let fix = allowable
            .find_map(|refused| refused.first.fix.as_ref())
            .filter(|fix| fix.as_str().len() <= 2 * NAME);
        let fix = fix.map(|fix| format!(" | to allow: {fix}")).unwrap_or_default();
        lines.push(format!("details: vetto audit {}{fix}", self.argument));
        lines
    }

    /// Such as `exit 0 after 3.2s`.
    pub(super) fn outcome(&self) -> String {
        match &self.session.ended {
            Some(ended) => {
                let took = duration(Duration::from_millis(ended.duration_ms));
                match self.session.timed_out {
                    true => format!("timed out after {took}"),
                    false => format!("exit {} after {took}", ended.exit_code),
                }
            }
            None if self.chain.running => "running".into(),
            None => "no end recorded".into(),
        }
    }

    fn brief(&self, refused: &Refused) -> String {
        let target: Vec<_> = self.shorten(&refused.target).to_string().chars().collect();
        let cut = target.len().saturating_sub(NAME);
        let target =
            format!("{}{}", if cut > 0 { "…" } else { "" }, String::from_iter(&target[cut..]));
        match refused.programs.as_slice() {
            [] => target,
            [first, second, _, ..] => format!("{target} ({first}, {second}, …)"),
            programs => format!("{target} ({})", join(programs)),
        }
    }

    fn incidents(&self) -> Vec<String> {
        let mut all: Vec<_> =
            self.chain.fault.iter().map(|fault| format!("the log was changed, {fault}")).collect();
        let mut count = |count: u64, noun, what| {
            all.extend((count > 0).then(|| format!("{} {what}", plural(count, noun))))
        };
        count(self.losses.events_lost, "event", "lost");
        // A later change to a file takes the place of the earlier one.
        let held: HashSet<_> = self.held.iter().map(|held| &held.path).collect();
        count(held.len() as u64 + self.held.omitted, "change", "held back (vetto review)");
        count(
            self.cleanup.as_ref().map_or(0, |cleanup| cleanup.survivors.into()),
            "process",
            "survived",
        );
        all.extend(self.session.timed_out.then(|| "time limit reached".into()));
        all.extend(self.quotas.first().map(|quota| format!("--{} reached", quota.quota)));
        all.extend(
            self.errors.first().map(|error| format!("{} failed: {:.200}", error.step, error.cause)),
        );
        all
    }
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
