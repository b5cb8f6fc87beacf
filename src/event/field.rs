//! The classes of event fields. Numbers, enums and digests are public and recorded as they are;
//! text must say whether it is [`Operational`] or [`Sensitive`].

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Digest;
use crate::redact::{Redactor, is_secret_name};

/// The most characters of one text that are recorded.
pub const MAX_CHARS: usize = 2000;
/// Ends a text that was cut at [`MAX_CHARS`].
pub const CUT_MARKER: &str = "…[cut]";

/// A field held something that is never recorded, even redacted.
#[derive(Debug)]
pub struct Forbidden;

/// A type that can be a field of an event.
pub trait Field {
    /// Redacts and truncates the value, so that it can be recorded or shown.
    fn scrub(&mut self, redactor: &Redactor) -> Result<(), Forbidden>;
}

/// Declares types whose values are recorded as they are.
macro_rules! public {
    ($($name:ty),* $(,)?) => {$(
        impl $crate::event::field::Field for $name {
            fn scrub(&mut self, _: &$crate::redact::Redactor) -> Result<(), $crate::event::field::Forbidden> {
                Ok(())
            }
        }
    )*};
}
pub(super) use public;

/// Declares structs whose every field is a [`Field`]. A missing field reads as its default.
macro_rules! record {
    ($($(#[$doc:meta])* pub struct $name:ident {
        $($(#[$attribute:meta])* pub $field:ident: $type:ty),* $(,)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type),*
        }

        impl $crate::event::field::Field for $name {
            fn scrub(&mut self, _redactor: &$crate::redact::Redactor) -> Result<(), $crate::event::field::Forbidden> {
                $(self.$field.scrub(_redactor)?;)*
                Ok(())
            }
        }
    )*};
}
pub(super) use record;

public!(bool, u16, u32, u64, i32, f64, Digest);
public!(
    crate::policy::Access,
    crate::policy::Observation,
    crate::policy::Scope,
    crate::policy::Source,
    crate::policy::Tier
);

impl<T: Field> Field for Option<T> {
    fn scrub(&mut self, redactor: &Redactor) -> Result<(), Forbidden> {
        self.iter_mut().try_for_each(|value| value.scrub(redactor))
    }
}

impl<T: Field> Field for Vec<T> {
    fn scrub(&mut self, redactor: &Redactor) -> Result<(), Forbidden> {
        self.iter_mut().try_for_each(|value| value.scrub(redactor))
    }
}

impl<T: Field + Clone> Field for Arc<T> {
    fn scrub(&mut self, redactor: &Redactor) -> Result<(), Forbidden> {
        Arc::make_mut(self).scrub(redactor)
    }
}

/// What is recorded in place of `text`, if that differs.
fn scrubbed(text: &str, redactor: &Redactor) -> Result<Option<String>, Forbidden> {
    if redactor.forbidden(text) {
        return Err(Forbidden);
    }
    // Redact first: a cut could leave part of a token that is no longer recognisable.
    let text = redactor.redact(text);
    if text.len() > MAX_CHARS
        && let Some((end, _)) = text.char_indices().nth(MAX_CHARS)
    {
        return Ok(Some([&text[..end], CUT_MARKER].concat()));
    }
    Ok(if let Cow::Owned(redacted) = text { Some(redacted) } else { None })
}

macro_rules! text {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(#[schemars(with = "String")] CompactString);

        impl Field for $name {
            fn scrub(&mut self, redactor: &Redactor) -> Result<(), Forbidden> {
                if let Some(text) = scrubbed(&self.0, redactor)? {
                    self.0 = text.into();
                }
                Ok(())
            }
        }

        impl $name {
            /// The text as it is, not escaped.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<&Path> for $name {
            fn from(path: &Path) -> Self {
                path.to_str().map_or_else(|| Self(path.to_string_lossy().into()), Self::from)
            }
        }

        /// Always escaped, so that formatting a field cannot reach the terminal.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&crate::redact::escape(&self.0))
            }
        }
    )*};
}

text!(
    /// A path, host or program name: redacted and capped.
    Operational,
    /// An argument or free text: left out unless asked for or needed, then redacted and capped.
    Sensitive
);

/// A JSON value whose keys and strings are all operational.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Json(pub Value);

impl Json {
    /// The digest of the canonical form: keys sorted, no white space.
    pub fn digest(&self) -> Digest {
        // A `Value` keeps its keys sorted, and writing one to memory cannot fail.
        Digest::of(&serde_json::to_vec(&self.0).unwrap_or_default())
    }
}

impl Field for Json {
    fn scrub(&mut self, redactor: &Redactor) -> Result<(), Forbidden> {
        scrub_value(&mut self.0, redactor, &mut HashSet::default())
    }
}

/// Redacts every key and string in `value`. `harmless` caches the keys already found to neither
/// contain nor name a secret, since a policy repeats a few keys many times.
fn scrub_value(
    value: &mut Value,
    redactor: &Redactor,
    harmless: &mut HashSet<String>,
) -> Result<(), Forbidden> {
    match value {
        Value::String(text) => {
            if let Some(clean) = scrubbed(text, redactor)? {
                *text = clean;
            }
        }
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| scrub_value(item, redactor, harmless))?;
        }
        Value::Object(fields) => {
            let mut renamed = Vec::new();
            for (key, item) in fields.iter_mut() {
                if !harmless.contains(key) {
                    let names_secret = is_secret_name(key);
                    // The detector must see a secret's name and its value together.
                    if names_secret
                        && let Value::String(text) = item
                        && let Some(pair) = scrubbed(&format!("{key}={text}"), redactor)?
                    {
                        *text = pair.split_once('=').map_or(&*pair, |(_, value)| value).to_owned();
                    }
                    match scrubbed(key, redactor)? {
                        Some(name) => renamed.push((key.clone(), name)),
                        None if names_secret => {}
                        None => _ = harmless.insert(key.clone()),
                    }
                }
                scrub_value(item, redactor, harmless)?;
            }
            for (key, name) in renamed {
                let item = fields.remove(&key).unwrap_or_default();
                fields.insert(name, item);
            }
        }
        _ => {}
    }
    Ok(())
}
