//! Which parts of one value the sandbox must not see. A value is plain only on evidence.

use std::ops::Range;

use super::names::{Name, announces_secret};
use super::{Class, url};
use crate::redact::{is_noise, is_placeholder, secret_parts};

/// No longer value is plain, apart from a URL.
const LONGEST_PLAIN: usize = 200;

/// A part of a value that is not plain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub at: Range<usize>,
    pub class: Class,
}

/// The parts of `value` that are not plain under `key`: sorted and disjoint.
pub fn hidden_parts(key: &str, value: &str) -> Vec<Part> {
    let name = Name::of(key);
    // direnv's `use flake github:owner/repo#shell` has no login, whatever its `:` and `#` suggest.
    if key == "use" && !value.contains(['@', '=']) && value.split([':', '#']).all(is_wordlike) {
        return Vec::new();
    }
    if let Some(parts) = url::hidden_parts(key, name, value) {
        return parts;
    }
    match classify(name, value) {
        Class::Plain => Vec::new(),
        class => vec![Part { at: 0..value.len(), class }],
    }
}

/// Judges `value` as a whole.
pub fn classify(name: Name, value: &str) -> Class {
    if value.is_empty() || is_switch(value) || is_reference(value) || is_anchored_path(value) {
        return Class::Plain;
    }
    if has_token(value) {
        return Class::Secret;
    }
    let is_plain = match name {
        // No password is this short, and `MAX_TOKEN_AGE=30` has a secret's name.
        Name::Secret if is_number(value) && value.len() < 3 => true,
        Name::Secret if is_placeholder(value.as_bytes()) && !value.contains(":-") => false,
        Name::Secret => return Class::Secret,
        Name::Other => is_generic(value),
        Name::Harmless => is_wordlike(value),
        Name::Public => value.len() <= LONGEST_PLAIN && !has_noise(value) && !holds_login(value),
    };
    if is_plain { Class::Plain } else { Class::Unknown }
}

/// Whether `text` holds something of a token's shape, whatever it is called.
pub fn has_token(text: &str) -> bool {
    let is_long_noise = |run: &str| run.len() >= 20 && is_noise(run.as_bytes());
    runs(text).any(is_long_noise) || !secret_parts("", text).is_empty()
}

/// Whether `text` holds something that could be a token or a mere id: a UUID, or base64.
pub fn has_noise(text: &str) -> bool {
    let mut base64 = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+/".contains(c));
    let mut hex = text.split(|c: char| !c.is_ascii_hexdigit() && c != '-');
    base64.any(|run| run.len() >= 16 && is_noise(run.as_bytes()))
        || hex.any(|run| run.len() >= 20 && is_noise(run.as_bytes()))
}

/// Whether `text`, which should be names and punctuation, holds something generated.
pub fn is_generated(text: &str) -> bool {
    let is_mixed = |run: &str| run.len() >= 12 && run.contains(|c: char| c.is_ascii_digit());
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+/".contains(c));
    runs(text).any(|run| is_mixed(run) && is_noise(run.as_bytes()))
        || words.any(|word| word.len() >= 20 && (has_token(word) || has_noise(word)))
}

/// Whether `value` is short, and made of words and small numbers.
pub fn is_wordlike(value: &str) -> bool {
    let is_word = |run: &str| {
        let longest = if is_number(run) { 10 } else { 30 };
        run.len() <= longest && (run.len() < 8 || !is_noise(run.as_bytes()))
    };
    let letters: usize = runs(value).map(str::len).sum();
    value.len() <= LONGEST_PLAIN
        && value.split(' ').count() <= 10
        && !value.contains(['\n', '\r', ';', '!', '#', '`', '^'])
        && runs(value).all(is_word)
        && (letters < 12 || !is_noise(value.as_bytes()))
        && !has_noise(value)
        && !holds_login(value)
}

/// Whether `value` has room for a password: `me:word`, `--password word`, `A=1 B=word`.
fn holds_login(value: &str) -> bool {
    let before_host = value.rsplit_once('@').map_or("", |(login, _)| login);
    let sets_word = |rest: &str| !rest.starts_with(|c: char| c.is_ascii_digit());
    let mut words = value.split([' ', '=', ':', ',']).rev().skip(1);
    let is_pair = |three: &[u8]| {
        three[0].is_ascii_alphanumeric() && three[1] == b':' && three[2].is_ascii_alphabetic()
    };
    before_host.contains(':')
        || value.as_bytes().windows(3).any(is_pair)
        || value.split('=').skip(1).any(sets_word)
        || words.any(|word| word.len() <= 100 && announces_secret(word))
}

fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_one_of(words: &str, value: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(value))
}

fn is_switch(value: &str) -> bool {
    is_one_of("true false yes no on off none null", value)
}

/// A value that says nothing about its owner.
fn is_generic(value: &str) -> bool {
    const WORDS: &str = "development dev production prod staging local test debug info warn \
        warning error trace localhost 127.0.0.1 0.0.0.0 utc auto default enabled disabled * / .";
    let number = value.strip_prefix("localhost:").unwrap_or(value);
    let number = number.trim_end_matches(['m', 's', 'h', 'd']).replacen(['.', '-'], "", 1);
    (number.len() <= 5 && is_number(&number)) || is_one_of(WORDS, value)
}

/// Whether `value` is a path, or a list of them, that a shell builds from a folder that it knows:
/// `$(pwd)/.cache`, `$PWD/bin:$PATH`.
fn is_anchored_path(value: &str) -> bool {
    const ANCHORS: [&str; 7] = ["$(pwd)", "$PWD", "${PWD}", "$HOME", "${HOME}", "$PATH", "${PATH}"];
    value.split(':').all(|path| {
        let path = path.trim_start_matches('"');
        let rest = ANCHORS.iter().find_map(|anchor| path.strip_prefix(anchor));
        rest.map(|rest| rest.trim_start_matches('"')).is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('/') && !rest.contains(' ') && is_wordlike(rest)
        })
    })
}

/// Whether `value` only names another variable: `${TOKEN}`, `$API_KEY`, `${env:TOKEN}`.
pub fn is_reference(value: &str) -> bool {
    let value = value.strip_prefix("Bearer ").unwrap_or(value);
    let braced =
        value.trim_start_matches('$').strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    let name = match (braced, value.strip_prefix('$')) {
        (Some(inner), _) => match inner.split_once(':') {
            Some(("env" | "input", name)) => name,
            None if value.starts_with('$') => inner,
            _ => return false,
        },
        // A password may begin with a dollar sign too.
        (None, Some(name)) if name.contains('_') && !name.contains(char::is_lowercase) => name,
        _ => return false,
    };
    name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) && is_wordlike(name)
}
