//! Checks the links of a log, line by line, and says where and how the first one fails.

use serde::Deserialize;
use serde_json::Value;

use super::lines::Line;
use super::{ChainVerdict, Fault, Head};
use crate::event::meta::ScreenCheckpoint;
use crate::event::{Digest, LinePrefix, Operational};
use crate::state::{ChainStatus, plural};

/// The fields of a line that the chain check reads.
#[derive(Deserialize)]
struct ChainFields {
    seq: u64,
    #[serde(rename = "type")]
    kind: String,
    prev_hash: Digest,
    #[serde(default)]
    meta: Value,
}

#[derive(Clone, Default)]
pub(super) struct ChainChecker {
    /// The head that the log should reach, and whether it has.
    expected: Option<(Head, bool)>,
    pub head: Digest,
    pub events: u64,
    pub fault: Option<Fault>,
    /// The screen recording's checkpoints, each with its line number in the log.
    pub checkpoints: Vec<(ScreenCheckpoint, u64)>,
    seq_max: Option<u64>,
    last_line: u64,
    /// The `seq` that was expected at the fault. If it appears later, lines were reordered rather
    /// than removed.
    awaited: Option<u64>,
    chained: bool,
    ended: bool,
    torn: bool,
}

impl ChainChecker {
    /// Sets the head to look for in the last line so far and in those to come.
    pub fn expect(&mut self, head: Option<Head>) {
        self.expected = head.map(|head| {
            let passed = head.seq.is_some() && head.seq < self.seq_max;
            let reached = passed || head.hash == self.head;
            (head, reached)
        });
    }

    /// A checker that starts at `line`, for checking a log in parallel. It assumes that line's
    /// `prev_hash`, which [`Self::join`] confirms later.
    pub fn ahead(&self, line: Line) -> Option<Self> {
        let peek = LinePrefix::of(line.bytes)?;
        let (head, seq_max) = (Digest::from_ascii(peek.prev_hash)?, peek.seq.checked_sub(1));
        let expected = self.expected.clone().map(|(head, _)| (head, false));
        Some(Self { expected, head, seq_max, ..Self::default() })
    }

    /// Appends the result of a part that was checked in parallel: `from` and `to` are its checker
    /// before and after, and `lines` lines precede it. Returns false unless it links up and has no
    /// fault, since only a sequential pass can locate a fault.
    pub fn join(&mut self, from: &Self, to: Self, lines: u64) -> bool {
        let linked = (self.head, self.seq_max) == (from.head, from.seq_max);
        if !linked || self.ended || self.fault.is_some() || to.fault.is_some() {
            return false;
        }
        let mut earlier = std::mem::replace(self, to);
        self.events += earlier.events;
        self.last_line += lines;
        earlier
            .checkpoints
            .extend(self.checkpoints.drain(..).map(|(point, at)| (point, at + lines)));
        self.checkpoints = earlier.checkpoints;
        if let (Some((_, reached)), Some((_, before))) = (&mut self.expected, earlier.expected) {
            *reached |= before;
        }
        true
    }

    pub fn check(&mut self, line: Line) {
        let due = self.seq_max.map_or(0, |seq| seq.saturating_add(1));
        let usual = LinePrefix::of(line.bytes).is_some_and(|peek| {
            !matches!(peek.kind, "screen_checkpoint" | "session_ended")
                && peek.seq == due
                && peek.prev_hash == self.head.to_ascii()
        });
        if usual && !self.ended && self.awaited.is_none() {
            (self.chained, self.seq_max) = (true, Some(due));
        } else {
            match serde_json::from_slice(line.bytes) {
                Ok(link) => self.check_link(link, due, line.number()),
                // After a power cut, a file can end in zeros.
                Err(error)
                    if line.unterminated
                        && !self.ended
                        && (error.is_eof() || line.bytes.ends_with(&[0])) =>
                {
                    self.torn = true;
                    return;
                }
                Err(_) => self
                    .fail(line.number(), "edited or inserted: it is no event of this chain".into()),
            }
        }
        self.head = Digest::of(line.bytes);
        self.events += 1;
        self.last_line = line.number();
        if let Some((expected, reached)) = &mut self.expected {
            *reached |= expected.hash == self.head;
        }
    }

    fn check_link(&mut self, link: ChainFields, due: u64, line: u64) {
        let ChainFields { seq, kind, prev_hash, meta } = link;
        let missed = if kind == "events_lost" { meta["missed"].as_u64() } else { None };
        let in_order = seq == due || missed.and_then(|missed| due.checked_add(missed)) == Some(seq);
        let linked = prev_hash == self.head;
        if let Some(fault) = &mut self.fault {
            if self.awaited.take_if(|awaited| *awaited == seq).is_some() {
                fault.what = format!("reordered: event {seq} belongs here, but is on line {line}");
            }
        } else if self.ended {
            self.fail(line, "added after the session's end".into());
        } else if linked && !in_order {
            self.fail(line, format!("edited: its seq is {seq}, where {due} is due"));
        } else if !in_order && seq > due {
            self.awaited = Some(due);
            self.fail(
                line,
                format!("removed or inserted: event {due} is due here, but this is event {seq}"),
            );
        } else if !in_order {
            self.fail(
                line,
                format!("inserted, here or just before: event {seq} comes a second time"),
            );
        } else if !linked && self.events == 0 {
            self.fail(line, "edited: the first line's prev_hash is not zero".into());
        } else if !linked {
            self.fail(
                self.last_line,
                format!("edited: its hash is not the prev_hash of line {line}"),
            );
        }
        (self.chained, self.seq_max) = (true, Some(seq));
        self.ended |= kind == "session_ended";
        if kind == "screen_checkpoint" {
            self.checkpoints.extend(serde_json::from_value(meta).ok().map(|point| (point, line)));
        }
    }

    fn fail(&mut self, line: u64, what: String) {
        self.fault.get_or_insert(Fault { line, what });
    }

    /// The verdict on the lines so far, taken as the whole log.
    pub fn verdict(&self, running: bool) -> ChainVerdict {
        let unchained = !self.chained && self.events > 0 && self.expected.is_none();
        let reached = self.expected.as_ref().filter(|(head, _)| head.hash == self.head);
        let mut verdict = ChainVerdict {
            status: if unchained {
                ChainStatus::None
            } else if self.ended || running {
                ChainStatus::Ok
            } else {
                ChainStatus::Unfinished
            },
            fault: None,
            events: self.events,
            seq_max: self.seq_max,
            chain_head: self.chained.then_some(self.head),
            ended: self.ended,
            running,
            torn: self.torn,
            head_matches: reached.map(|(head, _)| head.source.as_str().into()),
            checkpoints: None,
        };
        if !unchained && let Some(fault) = self.fault.clone().or_else(|| self.missed_head()) {
            verdict.break_at(fault);
        }
        verdict
    }

    fn missed_head(&self) -> Option<Fault> {
        let (head, _) = self.expected.as_ref().filter(|(_, reached)| !reached)?;
        let source = Operational::from(head.source.as_str());
        let what = match head.seq {
            Some(seq) if Some(seq) > self.seq_max => {
                let missing = self.seq_max.map_or(seq.saturating_add(1), |last| seq - last);
                format!("cut after this line: {source} knows of {}", plural(missing, "more event"))
            }
            None if !self.ended => {
                format!("cut after this line, or edited: the head in {source} is not reached")
            }
            _ => format!("edited, or the chain was rewritten: the head in {source} differs"),
        };
        Some(Fault { line: self.last_line, what })
    }
}
