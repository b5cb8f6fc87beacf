//! YAML, by `saphyr-parser`.

use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::{Document, NotUnderstood, nested};

const INVALID: NotUnderstood = NotUnderstood::Invalid("YAML");
const MAX_DEPTH: usize = 100;

/// The key of a value that has an anchor ends in this. An alias can give that value to any other
/// key, so its own key says nothing about it.
const ANCHORED: &str = "&";

/// A collection that has begun and not yet ended.
enum Open {
    List {
        key: String,
    },
    /// `name` is that of the entry whose value comes next.
    Map {
        key: String,
        name: Option<String>,
    },
}

pub fn read(text: &str, document: &mut Document) -> Result<(), NotUnderstood> {
    // The parser counts characters.
    let offsets: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
    let offset = |index: usize| offsets.get(index).copied().unwrap_or(text.len());
    let mut open = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|_| INVALID)?;
        match event {
            Event::Scalar(scalar, style, anchor, _) => {
                let span = offset(span.start.index())..offset(span.end.index());
                let span = token(text, span, style).ok_or(INVALID)?;
                if let Some(Open::Map { name: name @ None, .. }) = open.last_mut() {
                    *name = Some(scalar.into_owned());
                    document.keys.push(span);
                    continue;
                }
                let mut key = next_key(&mut open)?;
                if anchor != 0 {
                    key.push_str(ANCHORED);
                }
                // The parser makes up a scalar for a key that has no value.
                let is_written = style != ScalarStyle::Plain || !matches!(&*scalar, "" | "~");
                if is_written && !span.is_empty() {
                    document.add(&key, scalar.trim(), span)?;
                }
            }
            Event::Alias(_) => _ = next_key(&mut open)?,
            Event::SequenceStart(..) => {
                let key = next_key(&mut open)?;
                open.push(Open::List { key });
            }
            Event::MappingStart(..) => {
                let key = next_key(&mut open)?;
                open.push(Open::Map { key, name: None });
            }
            Event::SequenceEnd | Event::MappingEnd => _ = open.pop(),
            _ => {}
        }
    }
    Ok(())
}

/// The key of the node that comes next. It fails if that node is itself a key.
fn next_key(open: &mut [Open]) -> Result<String, NotUnderstood> {
    if open.len() > MAX_DEPTH {
        return Err(NotUnderstood::TooComplex);
    }
    match open.last_mut() {
        None => Ok(String::new()),
        Some(Open::List { key }) => Ok(key.clone()),
        Some(Open::Map { key, name }) => {
            nested(key, &name.take().ok_or(NotUnderstood::TooComplex)?)
        }
    }
}

/// The scalar itself in its `span`, which also takes in its tag, anchor and header, and comments.
fn token(text: &str, span: Range<usize>, style: ScalarStyle) -> Option<Range<usize>> {
    let mut written = text.get(span.clone())?.trim_start();
    while written.starts_with(['!', '&', '#']) {
        let ends = if written.starts_with('#') { "\r\n" } else { "\r\n \t" };
        written = written.trim_start_matches(|c| !ends.contains(c)).trim_start();
    }
    if matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
        written = written.trim_start_matches(|c| c != '\r' && c != '\n').trim_start();
    }
    let start = span.end - written.len();
    let mut bytes = written.bytes().enumerate().skip(1).peekable();
    let quote = match style {
        ScalarStyle::SingleQuoted => b'\'',
        ScalarStyle::DoubleQuoted => b'"',
        _ => return Some(start..start + written.trim_end().len()),
    };
    loop {
        match bytes.next()? {
            (_, b'\\') if quote == b'"' => _ = bytes.next(),
            (_, b'\'') if quote == b'\'' && bytes.next_if(|it| it.1 == quote).is_some() => {}
            (at, byte) if byte == quote => return Some(start..start + at + 1),
            _ => {}
        }
    }
}
