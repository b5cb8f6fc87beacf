//! Reads the TOML files that users write, with errors that give file, line and a suggestion.

use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, Deserializer};

use super::Error;

const MAX_BYTES: u64 = 1 << 20;

/// A file's text, kept so that errors can name a line.
#[derive(Clone, Debug)]
pub struct TomlFile {
    pub path: PathBuf,
    pub text: String,
}

impl TomlFile {
    /// The file at `path`, or `None` if there is none.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        Self::read_with(path, 0)
    }

    /// As [`Self::read`], with these flags of `open(2)`.
    pub(super) fn read_with(path: &Path, flags: i32) -> Result<Option<Self>, Error> {
        let file = match std::fs::File::options().read(true).custom_flags(flags).open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(Error::at(path))?,
        };
        let mut text = String::new();
        file.take(MAX_BYTES + 1).read_to_string(&mut text).map_err(Error::at(path))?;
        if text.len() as u64 > MAX_BYTES {
            return Err(Error::at(path)(io::Error::other("larger than 1 MiB")));
        }
        Ok(Some(Self { path: path.to_owned(), text }))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error))
    }

    /// As [`Self::parse`], for a file whose keys at the top are names, in any letter case.
    pub fn parse_any_case<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut table = DeTable::parse(&self.text).map_err(|error| self.explain(&error))?;
        for (mut key, value) in std::mem::take(table.get_mut()) {
            let span = key.span();
            *key.get_mut() = key.get_ref().to_lowercase().into();
            if table.get_mut().insert(key, value).is_some() {
                return Err(self.error(span, "duplicate key"));
            }
        }
        T::deserialize(Deserializer::from(table)).map_err(|error| self.explain(&error))
    }

    /// An error at the line where `span` starts.
    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> Error {
        let before = self.text.bytes().take(span.start);
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        Error::File { path: self.path.clone(), line, message: message.into() }
    }

    pub(super) fn explain(&self, error: &toml::de::Error) -> Error {
        // serde words these as "unknown field `a`, expected one of `b`, `c`".
        let message = error.message();
        let mut quoted = message.split('`').skip(1).step_by(2);
        let message = match quoted.next() {
            Some(name) if message.starts_with("unknown field") => unknown("key", name, quoted),
            Some(name) if message.starts_with("unknown variant") => unknown("value", name, quoted),
            _ => message.to_owned(),
        };
        self.error(error.span().unwrap_or_default(), message)
    }
}

/// Says that `name` is no known `kind` of thing, with the nearest known name or else all of them.
pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let lower = name.to_lowercase();
    let scored = known.iter().map(|candidate| (strsim::jaro_winkler(&lower, candidate), candidate));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.8 => {
            format!("unknown {kind} `{name}`; did you mean `{nearest}`?")
        }
        _ => format!("unknown {kind} `{name}`; use one of {}", known.join(", ")),
    }
}
