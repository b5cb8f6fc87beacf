//! The fast path for lines in the exact field order that vetto writes. Nearly every line of a log
//! has it, and handling them field by field is several times as fast as a JSON parser.

use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

use super::json::RawEvent;
use super::{Digest, Event, FORMAT, Proc, inert_json, is_plain};

/// The length of `,"prev_hash":"…"}`.
const LAST_FIELD: usize = 14 + 71 + 2;
const MICROSECONDS: DateTimePrinter = DateTimePrinter::new().precision(Some(6));

struct FieldWriter<'a>(&'a mut Vec<u8>);

impl FieldWriter<'_> {
    /// Adds `key` and `value`, or nothing for `None`.
    fn json(&mut self, key: &str, value: Option<&impl Serialize>) -> serde_json::Result<()> {
        let Some(value) = value else { return Ok(()) };
        self.0.extend_from_slice(key.as_bytes());
        serde_json::to_writer(&mut *self.0, value)
    }

    /// Adds `key` and a string that needs no escapes, or nothing for `None`.
    fn quoted(&mut self, key: &str, text: Option<impl AsRef<[u8]>>) {
        if let Some(text) = text {
            for piece in [key.as_bytes(), b"\"", text.as_ref(), b"\""] {
                self.0.extend_from_slice(piece);
            }
        }
    }
}

pub(super) fn write(event: &Event, out: &mut Vec<u8>) -> serde_json::Result<()> {
    let (start, mut line) = (out.len(), FieldWriter(out));
    let (mut id, version) = ([0; 36], if event.prev_hash.is_some() { FORMAT } else { 0 });
    line.json(r#"{"v":"#, Some(&version))?;
    line.quoted(r#","event_id":"#, Some(event.event_id.hyphenated().encode_lower(&mut id)));
    line.json(r#","seq":"#, Some(&event.seq))?;
    line.0.extend_from_slice(br#","ts":""#);
    MICROSECONDS.print_timestamp(&event.ts, &mut *line.0).map_err(serde::ser::Error::custom)?;
    line.json(r#"","session_id":"#, Some(&event.session_id))?;
    line.json(r#","type":"#, Some(&event.body.kind()))?;
    line.quoted(r#","policy_hash":"#, event.policy_hash.map(Digest::to_ascii));
    line.json(r#","backend":"#, event.backend.as_ref())?;
    line.json(r#","severity":"#, Some(&event.severity))?;
    line.json(r#","decision":"#, event.decision.as_ref())?;
    line.json(r#","evidence_tier":"#, Some(&event.evidence_tier))?;
    line.json(r#","proc":"#, event.proc.as_ref())?;
    line.json(r#","corr":"#, event.corr.as_ref())?;
    line.json(r#","meta":"#, Some(&event.body))?;
    line.quoted(r#","prev_hash":"#, event.prev_hash.map(Digest::to_ascii));
    out.push(b'}');
    if !is_plain(&out[start..]) {
        let line = out.split_off(start);
        out.extend(inert_json(&String::from_utf8_lossy(&line)).bytes());
    }
    Ok(())
}

/// The unread rest of a line. Each method consumes a key and its value from the front, if they are
/// there.
struct FieldReader<'a>(&'a [u8]);

impl<'a> FieldReader<'a> {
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

/// A line in vetto's own field order, parsed only as far as its type.
pub struct LinePrefix<'a> {
    pub seq: u64,
    pub kind: &'a str,
    /// The written form of `prev_hash`.
    pub prev_hash: &'a [u8],
    event_id: &'a [u8],
    ts: &'a [u8],
    session_id: &'a [u8],
    /// From after the type to the end of `meta`.
    middle: FieldReader<'a>,
}

impl<'a> LinePrefix<'a> {
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let (rest, prev_hash) = line.strip_suffix(br#""}"#)?.split_last_chunk::<71>()?;
        let mut rest = FieldReader(rest.strip_suffix(br#","prev_hash":""#)?);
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

impl<'a> RawEvent<&'a str> {
    /// `None` unless `line` is in vetto's own field order and has no escape outside its `meta`. The
    /// `meta` itself is not parsed here.
    pub(super) fn parse_fast(line: &'a str) -> Option<Self> {
        let mut peek = LinePrefix::of(line.as_bytes())?;
        let rest = &mut peek.middle;
        let raw = Self {
            v: FORMAT,
            event_id: uuid::Uuid::try_parse_ascii(peek.event_id).ok()?,
            seq: peek.seq,
            ts: DateTimeParser::new().parse_timestamp(peek.ts).ok()?,
            session_id: str::from_utf8(peek.session_id).ok()?.into(),
            kind: peek.kind.into(),
            policy_hash: Some(Digest::from_ascii(rest.quoted(r#","policy_hash":"#)?)?),
            backend: Some(rest.text(r#","backend":"#)?.into()),
            severity: rest.word(r#","severity":"#)?,
            decision: rest.optional(r#","decision":"#, FieldReader::word)?,
            evidence_tier: rest.word(r#","evidence_tier":"#)?,
            proc: rest.optional(r#","proc":{"pid":"#, FieldReader::proc)?,
            corr: rest.optional(r#","corr":"#, FieldReader::text)?.map(Into::into),
            meta: str::from_utf8(rest.0.strip_prefix(br#","meta":"#)?).ok()?,
            prev_hash: Some(Digest::from_ascii(peek.prev_hash)?),
        };
        let before_meta = &line.as_bytes()[..line.len() - raw.meta.len() - LAST_FIELD];
        let literal =
            before_meta.iter().fold(true, |ok, &byte| ok & (byte >= b' ') & (byte != b'\\'));
        literal.then_some(raw)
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
            assert!(RawEvent::parse_fast(line).is_some());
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
