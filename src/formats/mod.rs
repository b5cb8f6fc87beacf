//! Readers of the formats that settings come in. Each tells where every value and comment lies in
//! the text, or that it does not understand the text. None judges what it reads.

mod json;
mod lines;
pub mod names;
mod toml;
pub mod xml;
mod yaml;

use std::ops::Range;

/// The largest file that is read.
pub const MAX_BYTES: u64 = 1 << 20;
const MAX_VALUES: usize = 50_000;
/// The longest key, with the keys around it.
const MAX_KEY: usize = 512;

/// Why a file is not understood. No message quotes the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotUnderstood {
    #[error("it is larger than 1 MiB")]
    TooLarge,
    #[error("it is binary, or not in UTF-8")]
    NotText,
    #[error("it is a pipe, or cannot be read as a plain file")]
    Unreadable,
    #[error("it is not valid {0}")]
    Invalid(&'static str),
    #[error("its line {0} is not a plain setting")]
    Line(usize),
    #[error("it has too many values, or nests them too deeply")]
    TooComplex,
    #[error("one of its keys looks like a token")]
    TokenAsKey,
    #[error("it is in no known format of keys")]
    UnknownKey,
}

/// `bytes` as text, if it is text and within the limit.
pub fn text(bytes: &[u8]) -> Result<&str, NotUnderstood> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(NotUnderstood::TooLarge);
    }
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    match str::from_utf8(bytes) {
        Ok(text) if !bytes.iter().any(is_binary) => Ok(text),
        _ => Err(NotUnderstood::NotText),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A setting on each line: dotenv and INI.
    Lines,
    /// A script for direnv that has only assignments, simple commands and simple conditions.
    Direnv,
    /// With comments and trailing commas, as editors write it.
    Json,
    Yaml,
    Toml,
}

/// One string, number or other scalar.
#[derive(Debug)]
pub struct Value {
    /// The keys that lead to it, joined by dots. The items of a list share the list's key.
    pub key: String,
    /// What it means, without quotes.
    pub text: String,
    /// Where it is written, with its quotes.
    pub span: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Document {
    /// In the order of the text.
    pub values: Vec<Value>,
    /// Without their line ends, in the order of the text.
    pub comments: Vec<Range<usize>>,
    /// Where keys are written, for a reader that leaves it to `find_comments` to find comments.
    keys: Vec<Range<usize>>,
}

impl Format {
    /// Reads `text`, which has no byte order mark.
    pub fn read(self, text: &str) -> Result<Document, NotUnderstood> {
        let mut document = Document::default();
        match self {
            Self::Lines | Self::Direnv => return lines::read(text, self == Self::Direnv),
            Self::Json => json::read(text, &mut document)?,
            Self::Yaml => yaml::read(text, &mut document)?,
            Self::Toml => toml::read(text, &mut document)?,
        }
        document.values.sort_by_key(|value| value.span.start);
        document.find_comments(text, self);
        Ok(document)
    }

    /// Whether every program that reads this format accepts `#` comments.
    pub fn has_comments(self) -> bool {
        self != Self::Json
    }

    /// How to write `new` in the place of `value`, which is `written` so.
    pub fn rewrite(self, written: &str, value: &Value, new: &str) -> String {
        let is_bare = !written.starts_with(['"', '\'']);
        let needs_quotes =
            is_bare && matches!(self, Self::Json | Self::Toml) && new.parse::<u64>().is_err();
        match written.split_once(&value.text) {
            Some((open, close)) if open == close && !needs_quotes => [open, new, close].concat(),
            // The only bare scalars that span lines are YAML's, where quotes may be content.
            _ if is_bare && !needs_quotes => new.to_owned(),
            _ => serde_json::Value::from(new).to_string(),
        }
    }
}

impl Document {
    fn add(&mut self, key: &str, text: &str, span: Range<usize>) -> Result<(), NotUnderstood> {
        if self.values.len() == MAX_VALUES {
            return Err(NotUnderstood::TooComplex);
        }
        self.values.push(Value { key: key.to_owned(), text: text.to_owned(), span });
        Ok(())
    }

    /// Finds the comments in what lies between the keys and values.
    fn find_comments(&mut self, text: &str, format: Format) {
        let mut tokens = std::mem::take(&mut self.keys);
        tokens.extend(self.values.iter().map(|value| value.span.clone()));
        tokens.sort_by_key(|token| token.start);
        tokens.push(text.len()..text.len());
        let (sign, mut at) = (if format == Format::Json { '/' } else { '#' }, 0);
        for token in tokens {
            while let Some(found) = text.get(at..token.start).and_then(|gap| gap.find(sign)) {
                let rest = &text[at + found..token.start];
                let length = match rest.strip_prefix("/*") {
                    Some(inside) => inside.find("*/").map(|end| end + 4),
                    None => rest.find(['\r', '\n']),
                };
                let start = at + found;
                at = start + length.unwrap_or(rest.len());
                self.comments.push(start..at);
            }
            at = at.max(token.end);
        }
    }

    /// The stretches of `text` that are neither value nor comment: keys, and punctuation.
    pub fn structure<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let mut taken = self.comments.clone();
        taken.extend(self.values.iter().map(|value| value.span.clone()));
        taken.sort_by_key(|span| span.start);
        let starts = std::iter::once(0).chain(taken.iter().map(|span| span.end));
        let ends = taken.iter().map(|span| span.start).chain([text.len()]);
        starts.zip(ends).filter_map(|(start, end)| text.get(start..end)).collect()
    }
}

/// The key of what `outer` holds under `name`.
fn nested(outer: &str, name: &str) -> Result<String, NotUnderstood> {
    if outer.len() + name.len() >= MAX_KEY {
        return Err(NotUnderstood::TooComplex);
    }
    Ok(if outer.is_empty() { name.to_owned() } else { format!("{outer}.{name}") })
}
