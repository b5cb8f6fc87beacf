//! The one detector of secrets and the one escaper.
//!
//! The detector knows secrets by value ([`Redactor::add_known`]), by a provider's format, and by
//! what stands before them. It takes time in proportion to its input, and its tables are built by
//! the compiler. docs/redaction.md has the rules and their measured rates.

mod assignment;
mod context;
mod escape;
mod formats;
mod known;
mod look;
mod names;
mod packages;
mod parts;
mod pem;
mod scan;
mod stream;
mod syntax;
#[cfg(test)]
mod tests;
mod values;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

pub use escape::escape;
use known::Known;
pub use known::Seen;
pub use look::{is_noise, is_placeholder};
pub use names::is_secret_name;
pub use parts::secret_parts;
pub use stream::Stream;

/// How redaction works, as reports state it.
pub const METHOD: &str = "known values and their fragments of 8 characters or more, providers' \
    token formats, JWTs, private keys, authorization headers, URL passwords, and secret-named \
    assignments and flags";

/// The text that replaces a secret.
pub const MARKER: &str = "[redacted]";

/// Finds secrets in text. Clones share their known values.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    known: RwLock<Known>,
    generation: AtomicU64,
}

impl Redactor {
    /// Adds a value, or the content of a file, that is known to hold a secret.
    pub fn add_known(&self, value: &str) {
        self.add_variable("SECRET", value);
    }

    /// Adds the [`secret_parts`] of a variable, if it has any.
    pub fn add_variable(&self, name: &str, value: &str) {
        for part in secret_parts(name, value) {
            let mut known = self.0.known.write().unwrap_or_else(PoisonError::into_inner);
            if known.add_with_escapes(&value[part]) {
                self.0.generation.fetch_add(1, Ordering::Release);
            }
        }
    }

    /// Changes whenever a known value is added, so that callers can drop what they cached.
    pub fn generation(&self) -> u64 {
        self.0.generation.load(Ordering::Acquire)
    }

    /// The byte ranges of `text` to mask: sorted, disjoint, on character boundaries.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = by_shape(text);
        self.by_value(text, &mut found);
        normalize(text, found)
    }

    /// `text` with each secret replaced by a marker. Redacting twice changes nothing more.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        // A marker ends a word, which can make a token that was glued to it recognisable.
        for _ in 0..4 {
            let found = self.find(text.as_bytes());
            if found.is_empty() {
                break;
            }
            text = mark(&text, found).into();
        }
        text
    }

    /// A command's arguments, each redacted in the light of the one before it (`--token VALUE`).
    pub fn redact_args(&self, args: &[String]) -> Vec<String> {
        let flags = std::iter::once("").chain(args.iter().map(String::as_str));
        let redact = |(flag, arg): (&str, &String)| {
            let skip = flag.len() + 1;
            let is_long_flag =
                flag.starts_with("--") && !flag.contains('=') && !arg.starts_with('-');
            let sign = if is_long_flag && is_secret_name(flag) { '=' } else { ' ' };
            let found = self.find(format!("{flag}{sign}{arg}").as_bytes());
            let own = found.into_iter().filter(|at| at.end > skip);
            let own = own.map(|at| at.start.saturating_sub(skip)..at.end - skip);
            self.redact(&mark(arg, own)).into_owned()
        };
        flags.zip(args).map(redact).collect()
    }

    /// Whether `text` holds what is never recorded, even redacted: a key body or an environment dump.
    pub fn forbidden(&self, text: &str) -> bool {
        pem::holds_private_key(text.as_bytes()) || is_environment_dump(text)
    }

    fn by_value(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        if self.generation() > 0 {
            self.known().find(text, found);
        }
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.0.known.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether `value` is, or holds, a whole token in a provider's format, such as `ghp_…`, a JWT or a
/// webhook's URL. A bare prefix and a placeholder such as `sk-ant-xxxxxxxx…` are none.
pub fn is_provider_token(value: &str) -> bool {
    scan::provider_tokens(value.as_bytes()).into_iter().any(|at| {
        let token = &value.as_bytes()[at];
        let end = &token[token.len().saturating_sub(16)..];
        let is_filler = end.chunk_by(u8::eq).count() < 6;
        token.len() >= 20 && !is_filler && !look::is_placeholder(token)
    })
}

/// The secrets that need no known value, in no order.
fn by_shape(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    scan::find(text, &mut found);
    pem::find(text, &mut found);
    found
}

/// Sorts and merges ranges, and keeps each from cutting a character or a JSON escape in two.
fn normalize(text: &[u8], mut found: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let inside_character = |at: usize| text.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    for range in &mut found {
        range.start = look::after_escape(text, range.start);
        while range.start < range.end && inside_character(range.start) {
            range.start += 1;
        }
        let end = range.end;
        while range.end < end + 3 && inside_character(range.end) {
            range.end += 1;
        }
    }
    found.retain(|range| !range.is_empty());
    found.sort_unstable_by_key(|range| range.start);
    found.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    found
}

fn mark(text: &str, found: impl IntoIterator<Item = Range<usize>>) -> String {
    let (mut marked, mut done) = (String::with_capacity(text.len()), 0);
    for range in found {
        marked.extend([&text[done..range.start], MARKER]);
        done = range.end;
    }
    marked + &text[done..]
}

/// Whether `text` lists variables as `env` and /proc/PID/environ do. A script may set a few.
fn is_environment_dump(text: &str) -> bool {
    const OF_EVERY_LOGIN: [&str; 6] = ["PATH", "HOME", "USER", "SHELL", "PWD", "LANG"];
    if memchr::memchr2(b'\n', 0, text.as_bytes()).is_none() {
        return false;
    }
    let names = text
        .split(['\n', '\0'])
        .filter_map(|line| Some(line.trim_start_matches("declare -x ").split_once('=')?.0))
        .filter(|name| look::is_constant_name(name.as_bytes()));
    let (all, usual) = names.fold((0, 0), |(all, usual), name| {
        (all + 1, usual + usize::from(OF_EVERY_LOGIN.contains(&name)))
    });
    all >= 3 && usual >= 2
}
