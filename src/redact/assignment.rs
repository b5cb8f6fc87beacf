//! A value that is assigned to a secret's name: `API_KEY=…`, `const token: string = "…"`.

use std::ops::Range;

use super::look::{self, BASE64_URL, Class, JUDGED};
use super::names::{self, Hint};
use super::syntax::{self, Form, Value};
use super::{packages, values};

/// How much of a name is read on each side of its cue.
const LONGEST_NAME: usize = 48;
/// How many bytes before a value the rules look: its name, as much again before that, and the gap.
pub const REACH: usize = 3 * LONGEST_NAME + syntax::LONGEST_GAP;

/// What a value is made of in quotes, and without them.
static QUOTED: Class = Class::alphanumeric_and(b"!#$%&()*+,-./:;<=>?@[]^_{|}~");
pub static BARE: Class = Class::alphanumeric_and(b"!#$%*+-./:=?@^_|~");

/// The value assigned to the name that `text[at]` is part of, if both look secret.
pub fn secret(text: &[u8], at: usize) -> Option<Range<usize>> {
    let end = at + BASE64_URL.leading(&text[at..text.len().min(at + LONGEST_NAME)]);
    let start = at - BASE64_URL.trailing(&text[at.saturating_sub(LONGEST_NAME)..at]);
    let judge = |value| judge(text, start..end, value);
    // The nearer value comes first, since a stream has judged it before it sees the other.
    syntax::direct(text, end).and_then(judge).or_else(|| judge(syntax::indirect(text, start..end)?))
}

/// The whole of the value of the name at `place`, if both look secret.
fn judge(text: &[u8], place: Range<usize>, (start, form): Value) -> Option<Range<usize>> {
    let (before, name, sign) =
        (&text[..place.start], &text[place.clone()], &text[place.end..start]);
    let quoted = matches!(sign.last(), Some(b'"' | b'\'' | b'`'));
    // Most names are followed by a short word or by punctuation, which ends the work here.
    if QUOTED.leading(&text[start..text.len().min(start + 3)]) < 3 {
        return None;
    }
    let is_variable = sign.starts_with(b"=") && look::is_constant_name(name);
    let is_flag = name.starts_with(b"--");
    let is_prose = form == Form::Spaced && !is_definition(before, name, quoted);
    let form = match form {
        Form::Argument => form,
        _ if is_variable || is_flag => Form::Shell,
        Form::Spaced if !is_prose && quoted => Form::Quoted,
        Form::Spaced if !is_prose => Form::Shell,
        _ => form,
    };
    let is_default = sign == b":" && before.ends_with(b"${") && text[start] == b'-';
    let scheme = if name.ends_with(b"uthorization") { scheme_length(&text[start..]) } else { 0 };
    let start = start + scheme + usize::from(is_default);
    // A quote before one of these closes a JSON string, and opens no value.
    if quoted && matches!(text.get(start), Some(b',' | b':' | b']' | b'}')) {
        return None;
    }
    // In a `.env` file, a value runs to the end of its line whatever signs it holds.
    let class = if quoted || (is_variable && !sign.starts_with(b"= ")) { &QUOTED } else { &BARE };
    let mut secret = class.run_if(text, start, |value| {
        if value.len() < 6 {
            return false;
        }
        let next = text.get(start + value.len()).filter(|_| value.len() < JUDGED);
        let is_call = !quoted && form != Form::Shell && matches!(next, Some(b'(' | b'[' | b'{'));
        // `the --password option`, `pass CFLAGS=-O2`
        let is_next_flag = value.starts_with(b"-") && !values::is_generated(value, 20);
        let is_sentence =
            is_prose && (look::is_word(value) || is_next_flag || !(is_flag || name.len() > 4));
        // `arn:aws:secretsmanager:…:secret:Name` names a secret.
        let in_arn = before.ends_with(b":") && name == b"secret";
        // `PASS: test_utf8`, as test runners print it.
        let is_verdict = form == Form::Bare && matches!(name, b"PASS" | b"Pass");
        if is_call || is_sentence || is_verdict || in_arn {
            return false;
        }
        let is_package = || {
            let group = &text[syntax::before_dotted_name(text, place.start).len()..place.end];
            (form != Form::Shell && packages::is_version(value))
                || (sign == b":" && !is_default && packages::is_coordinate(group, value))
        };
        let least = if is_variable { Hint::Token } else { Hint::Maybe };
        names::hint(name).is_some_and(|hint| values::looks_secret(value, hint.max(least), form))
            && !is_package()
    })?;
    secret.end -= usize::from(!quoted && matches!(text[secret.end - 1], b';' | b',' | b')'));
    Some(secret)
}

/// Whether a name that only a space parts from its value is being defined: `ENV NAME value`,
/// `set -x NAME value`, `#define NAME "value"`, `@name "value"`.
fn is_definition(before: &[u8], name: &[u8], quoted: bool) -> bool {
    let follows = |words: &[&str]| words.iter().any(|word| before.ends_with(word.as_bytes()));
    (quoted && follows(&["define ", "@"]))
        || (look::is_constant_name(name)
            && follows(&["ENV ", "setenv ", "setx ", "set -x ", "set -gx ", "set -Ux "]))
}

/// The length of the word before an Authorization header's secret, where it is no cue itself.
fn scheme_length(value: &[u8]) -> usize {
    let begins = |scheme: &&str| {
        value.get(..scheme.len()).is_some_and(|word| word.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    ["token ", "apikey ", "bot "].into_iter().find(begins).map_or(0, str::len)
}
