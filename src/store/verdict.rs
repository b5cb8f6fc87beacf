//! What the check of a record found, as a value, an exit code and a sentence.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{Digest, Operational};
use crate::state::{ChainStatus, plural};

/// The first thing that is wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// The line of the log, as an editor counts; 0 where no line can be named.
    pub line: u64,
    pub what: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.what),
            line => write!(f, "line {line}: {}", self.what),
        }
    }
}

/// What reading a log back has shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Verdict")]
pub struct ChainVerdict {
    pub status: ChainStatus,
    pub fault: Option<Fault>,
    /// How many lines were read.
    pub events: u64,
    pub seq_max: Option<u64>,
    /// The hash of the last line.
    pub chain_head: Option<Digest>,
    /// The log ends with `session_ended`.
    pub ended: bool,
    /// The session's writer is alive.
    pub running: bool,
    /// The last line was cut off, and is left out.
    pub torn: bool,
    /// Where a head equal to `chain_head` was kept. Without one, a cut tail would not show.
    pub head_matches: Option<Operational>,
    /// How many of the screen recording's checkpoints were checked; absent with no recording.
    pub checkpoints: Option<u64>,
}

impl ChainVerdict {
    /// 0 for intact and equal to a head kept elsewhere, 1 for edited or cut, and 3 for intact only
    /// as far as it goes.
    pub fn exit_code(&self) -> u8 {
        match self.status {
            ChainStatus::Broken => 1,
            ChainStatus::Ok if self.ended && self.head_matches.is_some() => 0,
            _ => 3,
        }
    }

    pub(super) fn break_at(&mut self, fault: Fault) {
        self.status = ChainStatus::Broken;
        self.fault.get_or_insert(fault);
    }
}

impl fmt::Display for ChainVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "chain: {}: ", self.status)?;
        let events = plural(self.events, "event");
        match (self.status, &self.fault, &self.head_matches) {
            (_, Some(fault), _) => write!(f, "{fault}"),
            (ChainStatus::None, ..) => {
                write!(f, "{events} with no chain, so an edit would not show")
            }
            (ChainStatus::Unfinished, ..) if self.torn => {
                write!(f, "{events} intact, then a line that was cut off")
            }
            (ChainStatus::Unfinished, ..) => {
                write!(f, "{events} intact, but the session has no end")
            }
            _ if !self.ended => write!(f, "{events} intact so far; the session is running"),
            (.., Some(source)) => {
                write!(f, "{events} intact, and the head equals that in {source}")
            }
            (.., None) => {
                write!(
                    f,
                    "{events} intact, but no head kept elsewhere covers the last; give --head"
                )
            }
        }
    }
}
