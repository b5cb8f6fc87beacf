//! The one classifier, of files and of values. It does no I/O, and takes linear time.
//!
//! [`StandIn::of`] judges a file. It fails for one that it does not wholly understand, and such a
//! file is hidden.

mod keys;
mod kind;
mod names;
mod settings;
mod url;
mod value;

use foldhash::HashSet;

pub use kind::Kind;
pub(super) use names::is_public;
pub(super) use settings::{Cut, NOTICE, Replaced, Rewritten, line_end, splice};
pub(super) use value::is_wordlike;

use super::{git_config, tool_settings};
use crate::formats::{self, NotUnderstood};
use crate::redact::Redactor;

/// What stands in for a value.
pub const MARK: &str = crate::policy::hosts::STAND_IN;
pub(super) const BOM: &str = "\u{feff}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// There is evidence that it is harmless.
    Plain,
    /// There is no evidence either way. It is hidden like a secret.
    Unknown,
    Secret,
}

/// The values of a file that are shown whatever they look like.
#[derive(Clone, Debug, Default)]
pub struct Shown {
    /// The keys that the user has uncovered.
    pub keys: Vec<String>,
    /// The keys and values of sample files.
    samples: HashSet<(String, String)>,
}

impl Shown {
    /// Adds the values of a sample file, which the sandbox can read anyway.
    pub fn add_sample(&mut self, name: &str, content: &[u8]) {
        let text = formats::text(content).unwrap_or_default().trim_start_matches(BOM);
        if let Kind::Values(format) = Kind::of(name, text)
            && let Ok(document) = format.read(text)
        {
            self.samples.extend(document.values.into_iter().map(|it| (it.key, it.text)));
        }
    }

    fn has(&self, value: &formats::Value) -> bool {
        self.keys.contains(&value.key)
            || !self.samples.is_empty()
                && self.samples.contains(&(value.key.clone(), value.text.clone()))
    }
}

/// A value, or a part of one, that a stand-in leaves out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hidden {
    /// Empty if the value has no key by which it could be uncovered.
    pub key: String,
    pub text: String,
    pub class: Class,
    /// The port of this machine that the value names, if it is a URL.
    pub port: Option<u16>,
}

impl Hidden {
    pub(super) fn secret(text: &str) -> Self {
        Self { key: String::new(), text: text.to_owned(), class: Class::Secret, port: None }
    }
}

/// What the sandbox sees in the place of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StandIn {
    pub content: String,
    pub hidden: Vec<Hidden>,
}

impl StandIn {
    /// The stand-in for a file that is called `name` and holds `real`.
    pub fn of(name: &str, real: &[u8], shown: &Shown) -> Result<Self, NotUnderstood> {
        let whole = formats::text(real)?;
        let text = whole.trim_start_matches(BOM);
        match Kind::of(name, text) {
            Kind::ToolSettings => Ok(tool_settings::without_credentials(real)),
            Kind::GitConfig => Ok(git_config::stand_in(text)),
            Kind::Logins => Ok(keys::logins(text)),
            Kind::Keys => keys::keys(text),
            Kind::Mcp(_) if !settings::may_list_servers(text) => {
                Ok(Self { content: text.to_owned(), hidden: Vec::new() })
            }
            Kind::Values(_) | Kind::Mcp(_) => Ok(Rewritten::of(name, text, shown)?.into_stand_in()),
        }
    }

    /// The class of the file: that of its most secret value.
    pub fn class(&self) -> Class {
        self.hidden.iter().map(|hidden| hidden.class).max().unwrap_or(Class::Plain)
    }

    /// Has `redactor` mask the secrets wherever they turn up.
    pub fn teach(&self, redactor: &Redactor) {
        for hidden in self.hidden.iter().filter(|hidden| hidden.class == Class::Secret) {
            redactor.add_known(&hidden.text);
        }
    }
}
