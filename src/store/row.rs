//! A log as rows: each line is an event, redacted again, or is shown as malformed.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::sync::{Arc, LazyLock, OnceLock};

use jiff::Timestamp;
use memchr::memmem;

use super::legacy;
use super::lines::{Line, Lines, Position};
use crate::event::field::{Field, MAX_CHARS};
use crate::event::{Event, Json, LinePrefix, Operational, inert_json, is_plain};
use crate::redact::Redactor;
use crate::state::{self, Description, Filter, RowTags, SessionState, Tone};

#[derive(Clone, Debug, PartialEq)]
pub enum LogRow {
    Event(Box<Event>),
    Malformed(Malformed),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Malformed {
    /// Its number in the file.
    pub line: u64,
    pub why: Operational,
    pub text: Operational,
    /// The time of the event before it.
    pub ts: Timestamp,
}

impl LogRow {
    pub fn event(&self) -> Option<&Event> {
        match self {
            Self::Event(event) => Some(event),
            Self::Malformed(_) => None,
        }
    }

    pub fn ts(&self) -> Timestamp {
        match self {
            Self::Event(event) => event.ts,
            Self::Malformed(malformed) => malformed.ts,
        }
    }

    /// A malformed line is a loss, and is listed among the denials if it may have been one.
    pub fn tags(&self) -> RowTags {
        let hints = ["deny", "denial", "blocked_attempt", "net_request"];
        match self {
            Self::Event(event) => RowTags::of(&event.body),
            Self::Malformed(line) if hints.iter().any(|hint| line.text.as_str().contains(hint)) => {
                RowTags::new(&[Filter::Degraded, Filter::Deny])
            }
            Self::Malformed(_) => RowTags::new(&[Filter::Degraded]),
        }
    }

    pub fn describe(&self) -> Description {
        match self {
            Self::Event(event) => state::describe(event),
            Self::Malformed(malformed) => Description {
                verb: "BROKEN",
                target: format!("line {} is malformed", malformed.line),
                note: malformed.why.to_string(),
                tone: Tone::Bad,
            },
        }
    }

    /// As [`Self::describe`], but with a line for each path of a burst.
    pub fn describe_each(&self) -> Vec<Description> {
        self.event().map_or_else(|| vec![self.describe()], state::describe_each)
    }

    pub fn detail(&self) -> Vec<(String, String)> {
        match self {
            Self::Event(event) => state::detail(event),
            Self::Malformed(malformed) => vec![
                ("malformed".into(), malformed.why.to_string()),
                ("line".into(), malformed.line.to_string()),
                ("text".into(), malformed.text.to_string()),
            ],
        }
    }

    pub fn apply_to(&self, state: &mut SessionState) {
        match self {
            Self::Event(event) => state.apply(event),
            Self::Malformed(_) => state.apply_malformed(self.tags()),
        }
    }
}

/// A reader's position between two rows.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RowPosition {
    pub at: Position,
    pub row: u64,
    pub time: Timestamp,
}

/// Reads rows in order.
pub struct Rows {
    pub(super) lines: Lines,
    row: u64,
    time: Timestamp,
    redactor: Redactor,
    /// The first event's `session_id` and `backend`, redacted. Every line repeats them.
    usual: OnceLock<[Operational; 2]>,
}

impl Rows {
    pub(super) fn new(file: Arc<File>, from: RowPosition, growing: bool) -> Self {
        let lines = Lines::new(file, from.at, growing);
        Self {
            lines,
            row: from.row,
            time: from.time,
            redactor: Redactor::default(),
            usual: OnceLock::new(),
        }
    }

    /// While the file grows, an unterminated last line is left until it is whole.
    pub fn set_growing(&mut self, growing: bool) {
        self.lines.growing = growing;
    }

    /// The next row, not yet parsed. After `None`, a later call sees what was added meanwhile.
    pub fn read(&mut self) -> io::Result<Option<RawRow<'_>>> {
        let is_ours = |line: Line| line.bytes.starts_with(br#"{"v":1"#);
        loop {
            if !self.lines.advance()? {
                return Ok(None);
            }
            let line = self.lines.current();
            if is_ours(line) || !legacy::is_banner(line.bytes) {
                break;
            }
        }
        let line = self.lines.current();
        let before = RowPosition { at: line.at, row: self.row, time: self.time };
        self.row += 1;
        self.time = time_of(line.bytes).unwrap_or(self.time);
        Ok(Some(RawRow {
            line,
            before,
            time: self.time,
            redactor: &self.redactor,
            usual: &self.usual,
        }))
    }
}

fn time_of(line: &[u8]) -> Option<Timestamp> {
    static KEY: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new(br#""ts":"#));
    let rest = line[KEY.find(line)? + 5..].trim_ascii_start().strip_prefix(b"\"")?;
    str::from_utf8(&rest[..memchr::memchr(b'"', rest)?]).ok()?.parse().ok()
}

/// A row whose line has been found but not parsed.
pub struct RawRow<'a> {
    pub(super) line: Line<'a>,
    pub(super) before: RowPosition,
    /// Its own time, or that of the last row that has one.
    pub time: Timestamp,
    redactor: &'a Redactor,
    usual: &'a OnceLock<[Operational; 2]>,
}

impl RawRow<'_> {
    pub fn index(&self) -> usize {
        self.before.row as usize
    }

    /// Its type, if that can be told without parsing it.
    pub fn kind(&self) -> Option<&str> {
        Some(LinePrefix::of(self.line.bytes)?.kind)
    }

    /// The row's tags, if it is a routine event. Finding them needs no parsing.
    pub fn routine_tags(&self) -> Option<RowTags> {
        RowTags::of_routine(self.kind()?)
    }

    pub fn tags(&self) -> RowTags {
        self.routine_tags().unwrap_or_else(|| self.parse().tags())
    }

    fn upgraded(&self, text: &str) -> Option<String> {
        legacy::upgrade(text, self.before.row, self.time, self.redactor)
    }

    pub fn parse(&self) -> LogRow {
        let Ok(text) = str::from_utf8(self.line.bytes) else {
            return self.malformed("not UTF-8".into());
        };
        match Event::parse(text).or_else(|error| Event::parse(&self.upgraded(text).ok_or(error)?)) {
            Ok(mut event) => {
                event.scrub(self.redactor);
                // `Event::scrub` skips these two fields because the writer generates them. In a
                // file they could hold anything.
                let usual = self.usual.get().map_or(&[][..], |usual| usual);
                let texts = std::iter::once(&mut event.session_id).chain(&mut event.backend);
                texts.filter(|text| !usual.contains(text)).for_each(|text| self.clean(text));
                self.usual.get_or_init(|| {
                    [event.session_id.clone(), event.backend.clone().unwrap_or_default()]
                });
                LogRow::Event(Box::new(event))
            }
            Err(_) if self.line.unterminated => self.malformed("cut off".into()),
            Err(error) => self.malformed(error.to_string()),
        }
    }

    fn clean(&self, text: &mut Operational) {
        if text.scrub(self.redactor).is_err() {
            *text = "(withheld)".into();
        }
    }

    fn malformed(&self, why: String) -> LogRow {
        // Redact far more than will be kept, so that a secret that straddles the cut is still
        // recognised.
        let start = self.line.bytes.get(..32 * MAX_CHARS).unwrap_or(self.line.bytes);
        let text = String::from_utf8_lossy(start).into_owned().into();
        let mut row = Malformed { line: self.line.number(), why: why.into(), text, ts: self.time };
        self.clean(&mut row.why);
        self.clean(&mut row.text);
        LogRow::Malformed(row)
    }

    /// Appends `row`, the result of [`Self::parse`], as redacted and printable JSON with all its
    /// fields. A line that needs no change is copied byte for byte, so that a copy of all rows
    /// still verifies.
    pub fn write_json(&self, row: &LogRow, out: &mut Vec<u8>) -> io::Result<()> {
        match row {
            LogRow::Event(event) => {
                let text = str::from_utf8(self.line.bytes).map_err(io::Error::other)?;
                let upgraded = event.prev_hash.is_none().then(|| self.upgraded(text)).flatten();
                match self.sanitized(upgraded.as_deref().unwrap_or(text))? {
                    Some(json) => out.extend_from_slice(json.as_bytes()),
                    None => event.write(out)?,
                }
            }
            LogRow::Malformed(Malformed { line, why, text, .. }) => {
                let json = serde_json::json!({"malformed": why, "line": line, "text": text});
                out.extend(inert_json(&json.to_string()).bytes());
            }
        }
        out.push(b'\n');
        Ok(())
    }

    /// `json`, redacted and made printable. `None` if it holds something forbidden, or is nested
    /// too deeply to search.
    fn sanitized<'t>(&self, json: &'t str) -> io::Result<Option<Cow<'t, str>>> {
        let literal = json.len() <= MAX_CHARS && is_plain(json.as_bytes()) && !json.contains('\\');
        if literal
            && !self.redactor.forbidden(json)
            && self.redactor.find(json.as_bytes()).is_empty()
        {
            return Ok(Some(json.into()));
        }
        let Ok(stored) = serde_json::from_str::<Json>(json) else { return Ok(None) };
        let mut scrubbed = stored.clone();
        if scrubbed.scrub(self.redactor).is_err() {
            return Ok(None);
        }
        let rewritten = inert_json(&serde_json::to_string(&scrubbed)?).into_owned();
        // Equal lengths rule out a second field of the same name, which parsing would hide.
        let same = scrubbed == stored && rewritten.len() == json.len() && inert_json(json) == json;
        Ok(Some(if same { json.into() } else { rewritten.into() }))
    }
}
