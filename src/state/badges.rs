//! What the record can prove: which denials were observable at all, and the badges that show it.

use std::fmt;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DenialKind, SessionState, plural, word};
use crate::event::meta::UndoLevel;
use crate::policy::{Capabilities, Observation, Tier};

/// How a piece of text should stand out. Its words always say the same without the colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Dim,
    #[default]
    Plain,
    Good,
    Warn,
    Bad,
}

/// What reading the log back has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChainStatus {
    /// Every link holds, and the session ended or is running.
    Ok,
    Broken,
    #[default]
    Checking,
    /// Every link holds, but the session has no end.
    Unfinished,
    /// The log has no chain.
    None,
}

impl ChainStatus {
    pub fn tone(self) -> Tone {
        match self {
            Self::Ok => Tone::Good,
            Self::Broken => Tone::Bad,
            Self::Checking => Tone::Dim,
            Self::Unfinished | Self::None => Tone::Warn,
        }
    }
}

impl fmt::Display for ChainStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&word(self))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Badge {
    pub label: &'static str,
    /// Escaped. Empty where the label says it all, as with `degraded`.
    pub value: String,
    pub tone: Tone,
}

impl fmt::Display for Badge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => f.pad(self.label),
            value => f.pad(&format!("{}: {value}", self.label)),
        }
    }
}

/// Refused attempts. A kind that nothing watched has no number: `null` is no signal, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DenialCounts {
    pub secrets: Option<u64>,
    pub files: Option<u64>,
    pub syscalls: Option<u64>,
    pub network: u64,
    /// Denials whose details were withheld, and those that are known of a kind with no signal.
    pub other: u64,
    /// Foreseen by a preset, and in none of the other counts.
    pub expected: u64,
    /// Known to have happened but missing from the record, and in none of the other counts.
    pub lost: u64,
}

impl DenialCounts {
    /// The sum of the unexpected denials that have a number.
    pub fn alarms(&self) -> u64 {
        let known = [self.secrets, self.files, self.syscalls].into_iter().flatten();
        known.chain([self.network, self.other]).fold(0, u64::saturating_add)
    }

    pub fn tone(&self) -> Tone {
        match (self.alarms(), self.files) {
            (1.., _) => Tone::Bad,
            (0, Some(_)) if self.lost == 0 => Tone::Good,
            (0, _) => Tone::Warn,
        }
    }
}

/// `3 denials`, `2 denials; files: no signal` or `denials: no signal`.
impl fmt::Display for DenialCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lost = if self.lost > 0 { format!(" (and {} lost)", self.lost) } else { String::new() };
        f.pad(&match (self.alarms(), self.files) {
            (count, Some(_)) => plural(count, "denial") + &lost,
            (0, None) => format!("denials: no signal{lost}"),
            (count, None) => format!("{}{lost}; files: no signal", plural(count, "denial")),
        })
    }
}

impl SessionState {
    /// The tier. `None` for a log of another operating system's back end.
    pub fn tier(&self) -> Option<Tier> {
        let (system, tier) = self.backend.as_ref()?.as_str().split_once('/')?;
        if matches!(system, "linux" | "legacy") { Tier::from_str(tier, false).ok() } else { None }
    }

    /// The level of observation. A log that does not name one counts as unobserved.
    pub fn observation(&self) -> Observation {
        self.selected.as_ref().and_then(|selected| selected.observation).unwrap_or(Observation::Off)
    }

    /// What the recorded sandbox could do. `None` if its tier is unknown.
    pub fn capabilities(&self) -> Option<Capabilities> {
        Some(Capabilities::of(self.tier()?, self.observation()))
    }

    /// Whether every process and refused system call is in the record.
    pub fn sees_calls(&self) -> bool {
        self.observation() == Observation::Full
    }

    /// Whether every refused file access is in the record.
    pub fn sees_files(&self) -> bool {
        self.capabilities().is_some_and(|can| can.intercepts_calls && can.confines_files)
    }

    pub fn denial_counts(&self) -> DenialCounts {
        let of = |kind| self.denials.alarms[kind as usize];
        let mut other = of(DenialKind::Other);
        let mut if_watched = |kind, is_watched: bool| {
            other += if is_watched { 0 } else { of(kind) };
            is_watched.then(|| of(kind))
        };
        DenialCounts {
            secrets: if_watched(DenialKind::Secret, self.sees_files()),
            files: if_watched(DenialKind::File, self.sees_files()),
            syscalls: if_watched(DenialKind::Syscall, self.sees_calls()),
            network: of(DenialKind::Network),
            other,
            expected: self.denials.expected,
            lost: self.lost_denials,
        }
    }

    /// Events that were lost, and lines that cannot be read.
    pub fn gaps(&self) -> u64 {
        self.lost.saturating_add(self.malformed)
    }

    /// Whether any protection or any part of the record was lost.
    pub fn degraded(&self) -> bool {
        self.count(super::Filter::Degraded) > Some(0) || self.unrecorded.is_some()
    }

    /// Observation, chain, gaps and tier; then `undo`, `degraded` and `redaction: off` where they apply.
    pub fn badges(&self, chain: ChainStatus) -> Vec<Badge> {
        let badge =
            |label, value: &dyn fmt::Display, tone| Badge { label, value: value.to_string(), tone };
        let good_if = |good| if good { Tone::Good } else { Tone::Warn };
        let mut badges = vec![
            badge("observation", &self.observation(), good_if(self.sees_calls())),
            badge("chain", &chain, chain.tone()),
            badge("gaps", &self.gaps(), if self.gaps() == 0 { Tone::Good } else { Tone::Bad }),
            match (self.tier(), &self.backend) {
                (Some(Tier::Seccomp), _) => badge("tier", &Tier::Seccomp, Tone::Bad),
                (Some(tier), _) => badge("tier", &tier, good_if(tier == Tier::Full)),
                (None, Some(backend)) => badge("tier", backend, Tone::Warn),
                (None, None) => badge("tier", &"unknown", Tone::Warn),
            },
        ];
        if let Some(status) = &self.undo {
            badges.push(badge(
                "undo",
                &word(&status.level),
                good_if(status.level == UndoLevel::On),
            ));
        }
        if self.degraded() {
            let tone = if self.errors.is_empty() { Tone::Warn } else { Tone::Bad };
            badges.push(badge("degraded", &"", tone));
        }
        if self.unrecorded.is_some() {
            badges.push(badge("record", &"failed", Tone::Bad));
        } else if self.counted.is_some() {
            badges.push(badge("record", &"capped", Tone::Warn));
        }
        if self.started.as_ref().is_some_and(|started| started.no_redact) {
            badges.push(badge("redaction", &"off", Tone::Bad));
        }
        badges
    }
}
