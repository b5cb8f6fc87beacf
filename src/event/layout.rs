//! The exact layout of the lines that vetto writes. A log is nearly all such lines, so they are
//! written and read piece by piece, which is several times as fast as through a JSON parser.

use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

use super::wire::Wire;
use super::{Digest, Event, FORMAT, Proc, inert_json, is_plain};

/// The length of `,"prev_hash":"…"}`.
const LAST_FIELD: usize = 14 + 71 + 2;
const MICROSECONDS: DateTimePrinter = DateTimePrinter::new().precision(Some(6));

struct Writing<'a>(&'a mut Vec<u8>);

impl Writing<'_> {
    /// Adds `key` and `value`, or nothing for `None`.
    fn json(&mut self, key: &str, value: Option<&impl Serialize>) -> serde_json::Result<()> {
        let Some(value) = value else { return Ok(()) };
        self.0.extend_from_slice(key.as_bytes());
        serde_json::to_writer(&mut *self.0, value)
    }

    /// The same for a string that needs no escapes.
    fn quoted(&mut self, key: &str, text: Option<impl AsRef<[u8]>>) {
        if let Some(text) = text {
            for piece in [key.as_bytes(), b"\"", text.as_ref(), b"\""] {
                self.0.extend_from_slice(piece);
            }
        }
    }
}

impl Event {
    /// Appends the event's line to `out`, without a line end.
    pub fn write(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        let (start, mut line) = (out.len(), Writing(out));
        let (mut id, version) = ([0; 36], if self.prev_hash.is_some() { FORMAT } else { 0 });
        line.json(r#"{"v":"#, Some(&version))?;
        line.quoted(r#","event_id":"#, Some(self.event_id.hyphenated().encode_lower(&mut id)));
        line.json(r#","seq":"#, Some(&self.seq))?;
        line.0.extend_from_slice(br#","ts":""#);
        MICROSECONDS.print_timestamp(&self.ts, &mut *line.0).map_err(serde::ser::Error::custom)?;
        line.json(r#"","session_id":"#, Some(&self.session_id))?;
        line.json(r#","type":"#, Some(&self.body.kind()))?;
        line.quoted(r#","policy_hash":"#, self.policy_hash.map(Digest::to_ascii));
        line.json(r#","backend":"#, self.backend.as_ref())?;
        line.json(r#","severity":"#, Some(&self.severity))?;
        line.json(r#","decision":"#, self.decision.as_ref())?;
        line.json(r#","evidence_tier":"#, Some(&self.evidence_tier))?;
        line.json(r#","proc":"#, self.proc.as_ref())?;
        line.json(r#","corr":"#, self.corr.as_ref())?;
        line.json(r#","meta":"#, Some(&self.body))?;
        line.quoted(r#","prev_hash":"#, self.prev_hash.map(Digest::to_ascii));
        out.push(b'}');
        if !is_plain(&out[start..]) {
            let line = out.split_off(start);
            out.extend(inert_json(&String::from_utf8_lossy(&line)).bytes());
        }
        Ok(())
    }
}

/// What is left of a line. Each method takes a key and its value from the front, if they are there.
struct Reading<'a>(&'a [u8]);

impl<'a> Reading<'a> {
    fn quoted(&mut self, key: &str) -> Option<&'a [u8]> {
        let rest = self.0.strip_prefix(key.as_bytes())?.strip_prefix(b"\"")?;
        let (text, rest) = rest.split_at(memchr::memchr(b'"', rest)?);
        self.0 = &rest[1..];
        Some(text)
    }

    fn text(&mut self, key: &str) -> Option<&'a str> {
        str::from_utf8(self.quoted(key)?).ok()
    }

    fn word<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        let word = self.text(key)?.into_deserializer();
        T::deserialize(word).map_err(|_: serde::de::value::Error| ()).ok()
    }

    fn number<T: TryFrom<u64>>(&mut self, key: &str) -> Option<T> {
        let rest = self.0.strip_prefix(key.as_bytes())?;
        let (digits, rest) = rest.split_at(rest.iter().take(19).position(|b| !b.is_ascii_digit())?);
        let ([_] | [b'1'..=b'9', ..]) = digits else { return None };
        self.0 = rest;
        digits.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')).try_into().ok()
    }

    /// A field that may be absent, as `read` gives it.
    fn optional<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&mut Self, &str) -> Option<T>,
    ) -> Option<Option<T>> {
        if self.0.starts_with(key.as_bytes()) { read(self, key).map(Some) } else { Some(None) }
    }

    fn proc(&mut self, key: &str) -> Option<Proc> {
        let proc = Proc {
            pid: self.number(key)?,
            ppid: self.number(r#","ppid":"#)?,
            pgid: self.number(r#","pgid":"#)?,
            comm: self.text(r#","comm":"#)?.into(),
        };
        self.0 = self.0.strip_prefix(b"}")?;
        Some(proc)
    }
}

/// A line that has the layout, read only as far as its type.
pub struct Peek<'a> {
    pub seq: u64,
    pub kind: &'a str,
    /// The written form of `prev_hash`.
    pub prev_hash: &'a [u8],
    event_id: &'a [u8],
    ts: &'a [u8],
    session_id: &'a [u8],
    /// From after the type to the end of `meta`.
    middle: Reading<'a>,
}

impl<'a> Peek<'a> {
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let (rest, prev_hash) = line.strip_suffix(br#""}"#)?.split_last_chunk::<71>()?;
        let mut rest = Reading(rest.strip_suffix(br#","prev_hash":""#)?);
        Some(Self {
            event_id: rest.quoted(r#"{"v":1,"event_id":"#)?,
            seq: rest.number(r#","seq":"#)?,
            ts: rest.quoted(r#","ts":"#)?,
            session_id: rest.quoted(r#","session_id":"#)?,
            kind: rest.text(r#","type":"#)?,
            prev_hash,
            middle: rest,
        })
    }
}

impl<'a> Wire<&'a str> {
    /// `None` unless `line` has the layout, and no escape outside its `meta`, which is not checked.
    pub(super) fn laid_out(line: &'a str) -> Option<Self> {
        let mut peek = Peek::of(line.as_bytes())?;
        let rest = &mut peek.middle;
        let wire = Self {
            v: FORMAT,
            event_id: uuid::Uuid::try_parse_ascii(peek.event_id).ok()?,
            seq: peek.seq,
            ts: DateTimeParser::new().parse_timestamp(peek.ts).ok()?,
            session_id: str::from_utf8(peek.session_id).ok()?.into(),
            kind: peek.kind.into(),
            policy_hash: Some(Digest::from_ascii(rest.quoted(r#","policy_hash":"#)?)?),
            backend: Some(rest.text(r#","backend":"#)?.into()),
            severity: rest.word(r#","severity":"#)?,
            decision: rest.optional(r#","decision":"#, Reading::word)?,
            evidence_tier: rest.word(r#","evidence_tier":"#)?,
            proc: rest.optional(r#","proc":{"pid":"#, Reading::proc)?,
            corr: rest.optional(r#","corr":"#, Reading::text)?.map(Into::into),
            meta: str::from_utf8(rest.0.strip_prefix(br#","meta":"#)?).ok()?,
            prev_hash: Some(Digest::from_ascii(peek.prev_hash)?),
        };
        let before_meta = &line.as_bytes()[..line.len() - wire.meta.len() - LAST_FIELD];
        let literal =
            before_meta.iter().fold(true, |ok, &byte| ok & (byte >= b' ') & (byte != b'\\'));
        literal.then_some(wire)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const RELEASED: &str = include_str!(
        "../../tests/samples/stored-by-0.0.1/sessions/20270102T102945-69d5ad14/events.jsonl"
    );

    #[test]
    fn lines_are_written_byte_for_byte_as_the_first_release_wrote_them() {
        for line in RELEASED.lines() {
            let mut written = Vec::new();
            Event::parse(line).unwrap().write(&mut written).unwrap();
            assert_eq!(String::from_utf8(written).unwrap(), line);
            assert!(Wire::laid_out(line).is_some());
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_damaged_line_reads_as_a_json_parser_reads_it(
            line in prop::sample::select(RELEASED.lines().skip(2).collect::<Vec<_>>()),
            at in any::<prop::sample::Index>(),
            removed in 0usize..2,
            added in r#"["\\0-9a\t ,}é]?|\\u0041|,"seq":1"#,
        ) {
            let (mut line, at) = (line.to_owned(), at.index(line.len()));
            line.replace_range(at..at + removed, &added);
            // With a space before it, a line does not have the layout.
            prop_assert_eq!(Event::parse(&line).ok(), Event::parse(&format!(" {line}")).ok());
        }
    }
}
