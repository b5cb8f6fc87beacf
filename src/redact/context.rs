//! Secrets that have no format of their own, and are known by what stands before them.
//!
//! No rule looks past the white space after a secret, nor more than [`REACH`] bytes before its
//! word, so a stream can be judged word by word.

use std::ops::Range;

use base64::Engine as _;

use super::look::{self, BASE64, Class, JUDGED, TOKEN};
use super::names::{self, Promise};

/// How far a cue and its name can lie before the secret.
pub const REACH: usize = 256;
/// How much of a name is read on each side of its cue.
const LONGEST_NAME: usize = 48;

#[derive(Clone, Copy)]
pub enum Cue {
    /// Part of a name that may be assigned a secret.
    Name,
    Bearer,
    Basic,
    /// `://`, before `user:password@`.
    Url,
    /// curl's flag for `user:password`.
    User,
}

/// Cues, of three bytes or more, in either case.
pub const CUES: &[(&[&str], Cue)] = &[
    (
        &[
            "key",
            "token",
            "secret",
            "pass",
            "pwd",
            "auth",
            "credential",
            "salt",
            "sig=",
            "_pat=",
            "cookie",
        ],
        Cue::Name,
    ),
    (&["bearer "], Cue::Bearer),
    (&["basic "], Cue::Basic),
    (&["://"], Cue::Url),
    (&[" -u ", "--user "], Cue::User),
];

static NAME: Class = Class::alphanumeric_and(b"_-");
static QUOTED: Class = Class::alphanumeric_and(b"!#$%&()*+,-./:;<=>?@[]^_{|}~");
static BARE: Class = Class::alphanumeric_and(b"!#$%*+-./:=?@^_|~");
static USER_INFO: Class = Class::alphanumeric_and(b"!#$%&()*+,-.:;<=>?@[]^_{|}~");

impl Cue {
    /// The secret that `text[cue]` announces, if there is one.
    pub fn secret(self, text: &[u8], cue: Range<usize>) -> Option<Range<usize>> {
        match self {
            Self::Name => assigned(text, cue.start),
            Self::Bearer => run(text, cue.end, &TOKEN, is_credential),
            Self::Basic => run(text, cue.end, &BASE64, is_user_and_password),
            Self::Url => url_password(text, cue.end).filter(|at| is_password(&text[at.clone()])),
            Self::User => user_password(text, cue.end),
        }
    }
}

/// The run of `class` at `start`, if its beginning passes `test`.
fn run(
    text: &[u8],
    start: usize,
    class: &Class,
    test: impl Fn(&[u8]) -> bool,
) -> Option<Range<usize>> {
    let head = look::head(&text[start..]);
    test(&head[..class.leading(head)]).then(|| start..start + class.leading(&text[start..]))
}

fn is_credential(value: &[u8]) -> bool {
    let mixed = look::has_digit(value) && look::has_letter(value) && value.len() >= 12;
    value.len() >= 8
        && (mixed || look::is_noise(value) || look::longest_run(value) >= 24)
        && !look::is_placeholder(value)
}

fn is_user_and_password(value: &[u8]) -> bool {
    let whole = &value[..value.len() / 4 * 4];
    let decoded = base64::engine::general_purpose::STANDARD.decode(whole).unwrap_or_default();
    decoded.len() >= 4
        && decoded.contains(&b':')
        && decoded.iter().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Whether what stands in a password's place is one, and not a word for one.
fn is_password(value: &[u8]) -> bool {
    let stands_for_one = ["password", "passwd", "pass", "pwd", "secret", "token"];
    value.len() >= 3
        && !look::is_placeholder(value)
        && !stands_for_one.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

/// The password of the URL whose authority begins at `start`, or a token in its user's place.
pub fn url_password(text: &[u8], start: usize) -> Option<Range<usize>> {
    // This ends at the next URL's slash at the latest, so no byte is read twice.
    let authority = &text[start..start + USER_INFO.leading(&text[start..])];
    let user_info = &authority[..memchr::memrchr(b'@', authority)?];
    let end = start + user_info.len();
    match memchr::memchr(b':', user_info) {
        Some(colon) if user_info[..colon].iter().any(|byte| b"?#,[".contains(byte)) => None,
        Some(colon) if is_token(&user_info[..colon]) => Some(start..end),
        Some(colon) => Some(start + colon + 1..end),
        None => is_token(user_info).then_some(start..end),
    }
}

fn is_token(user: &[u8]) -> bool {
    user.len() >= 20 && NAME.leading(user) == user.len() && look::is_noise(user)
}

fn user_password(text: &[u8], start: usize) -> Option<Range<usize>> {
    let start = start + usize::from(matches!(text.get(start), Some(b'"' | b'\'')));
    let head = look::head(&text[start..]);
    let colon = memchr::memchr(b':', &head[..BARE.leading(head)])?;
    // `docker run -u 1000:1000` and `-u www:www` name a group.
    run(text, start + colon + 1, &BARE, |value| {
        is_chosen(value) && is_password(value) && !value.starts_with(b"//")
    })
}

/// How a value is joined to its name.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `NAME=value`, `--name value`: what follows is data.
    Shell,
    /// `name = "value"`
    Quoted,
    /// `name: value`, which may as well be an expression or a type.
    Bare,
    /// `name value`, which may as well be prose.
    Spaced,
}

/// The value assigned to the name that `text[at]` is part of, if both look secret.
fn assigned(text: &[u8], at: usize) -> Option<Range<usize>> {
    let end = at + NAME.leading(&text[at..text.len().min(at + LONGEST_NAME)]);
    let (start, form) = value_start(text, end)?;
    let name = &text[at - NAME.trailing(&text[at.saturating_sub(LONGEST_NAME)..at])..end];
    let is_variable = text[end] == b'=' && look::is_constant_name(name);
    let is_flag = name.starts_with(b"--");
    let is_prose = form == Form::Spaced;
    let form = if is_variable || is_flag { Form::Shell } else { form };
    let quoted = matches!(text[start - 1], b'"' | b'\'' | b'`');
    let start =
        start + if name.ends_with(b"uthorization") { scheme_length(&text[start..]) } else { 0 };
    // A quote before one of these closes a JSON string, and opens no value.
    if quoted && matches!(text.get(start), Some(b',' | b':' | b']' | b'}')) {
        return None;
    }
    // In a `.env` file, a value runs to the end of its line whatever signs it holds.
    let class = if quoted || (is_variable && text[end + 1] != b' ') { &QUOTED } else { &BARE };
    let mut secret = run(text, start, class, |value| {
        let next = text.get(start + value.len()).filter(|_| value.len() < JUDGED);
        let is_call = !quoted && form != Form::Shell && matches!(next, Some(b'(' | b'[' | b'{'));
        // `the --password option`, `pass CFLAGS=-O2`
        let is_next_flag = value.starts_with(b"-") && !is_generated(value, 20);
        let goes_on =
            is_prose && (look::is_word(value) || is_next_flag || !(is_flag || name.len() > 4));
        // `arn:aws:secretsmanager:…:secret:Name` names a secret.
        let in_arn = text[..end - name.len()].ends_with(b":") && name == b"secret";
        // `PASS: test_utf8`, as test runners print it.
        let is_verdict = form == Form::Bare && matches!(name, b"PASS" | b"Pass");
        if value.len() < 6 || is_call || goes_on || is_verdict || in_arn {
            return false;
        }
        let least = if is_variable { Promise::Token } else { Promise::Maybe };
        names::promise(name).is_some_and(|promise| looks_secret(value, promise.max(least), form))
    })?;
    secret.end -= usize::from(!quoted && matches!(text[secret.end - 1], b';' | b',' | b')'));
    Some(secret)
}

/// The length of the word before an Authorization header's secret, where it is no cue itself.
fn scheme_length(value: &[u8]) -> usize {
    let begins = |scheme: &&str| {
        value.get(..scheme.len()).is_some_and(|word| word.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    ["token ", "apikey ", "bot "].into_iter().find(begins).map_or(0, str::len)
}

/// Where the value of the name that ends at `end` starts, past the sign and any quotes.
fn value_start(text: &[u8], end: usize) -> Option<(usize, Form)> {
    let skip = |at: usize, set: &[u8], most: usize| {
        at + text[at..].iter().take(most).take_while(|byte| set.contains(byte)).count()
    };
    let closed = skip(end, b"\\\"']", 3);
    let sign = skip(closed, b" \t", 32);
    let signed = match text[sign..] {
        [b'=', b'=', ..] | [b':', b':' | b'/', ..] => return None,
        [b':', b'=', ..] | [b'=', b'>', ..] => sign + 2,
        [b'=' | b':', ..] => sign + 1,
        [b'>', ..] if sign == end => sign + 1,
        _ if closed == end && sign > end => sign,
        _ => return None,
    };
    // In `NAME= other`, the value is empty.
    let spaces = if sign == end && text[sign] == b'=' { 0 } else { 32 };
    let opened = skip(signed, b" \t", spaces);
    Some(match text[opened..] {
        [] => return None,
        [b'\\' | b'b', b'"' | b'\'', ..] if signed > sign => (opened + 2, Form::Quoted),
        [b'"' | b'\'' | b'`', ..] if signed == sign => (opened + 1, Form::Spaced),
        [b'"' | b'\'' | b'`', ..] => (opened + 1, Form::Quoted),
        _ if signed == sign => (opened, Form::Spaced),
        _ => (opened, Form::Bare),
    })
}

fn looks_secret(value: &[u8], promise: Promise, form: Form) -> bool {
    let is_url = value.windows(3).any(|at| at == b"://");
    let secret = match (promise, form) {
        (Promise::Maybe, Form::Spaced) => false,
        (Promise::Maybe, _) => {
            is_generated(value, 20) && look::has_both_cases(value) && look::has_digit(value)
        }
        (_, Form::Spaced) => {
            is_generated(value, 12)
                && look::has_digit(value)
                && (promise >= Promise::Secret || !look::is_hex(value))
        }
        (Promise::Password, _) if is_passphrase(value) => true,
        (Promise::Token, Form::Shell) => is_credential(value),
        (Promise::Token, _) => is_generated(value, 10) && !value.ends_with(b"Array"),
        (_, Form::Shell) => {
            is_password(value) && !look::is_constant_name(value) || is_chosen(value)
        }
        (_, Form::Quoted) => is_chosen(value),
        (_, Form::Bare) => is_generated(value, 12) || (is_chosen(value) && !is_expression(value)),
    };
    secret && !is_url && !is_literal(value) && !look::is_path(value) && !look::is_placeholder(value)
}

fn is_generated(value: &[u8], least: usize) -> bool {
    value.len() >= least
        && look::longest_run(value) * 2 >= least
        && look::is_noise(value)
        && (value.len() >= 12 || look::has_digit(value))
        && !value.windows(2).any(|at| at == b"::")
}

/// Whether `value` is more than words, as password rules demand: `hunter2`, `Tr0ub4dor&3`.
fn is_chosen(value: &[u8]) -> bool {
    let marked = look::has_digit(value) || value.iter().any(|byte| b"!#@".contains(byte));
    value.len() >= 6
        && look::longest_run(value) >= 3
        && look::has_letter(value)
        && (marked || is_generated(value, 8))
}

/// Whether `value` is three words or more, and not the name of a field: `purple-monkey-garden`.
fn is_passphrase(value: &[u8]) -> bool {
    let mut words = value.split(|&byte| byte == b'-');
    words.clone().count() >= 3
        && words.all(|word| look::is_word(word) && names::promise(word).is_none())
}

/// Whether `value` is code: `form.password2`, `Uint8Array`.
fn is_expression(value: &[u8]) -> bool {
    let is_type = value.first().is_some_and(u8::is_ascii_uppercase) && value.ends_with(b"Array");
    is_type || value.iter().any(|byte| b".:_".contains(byte))
}

/// Masking a number would break the JSON around it, and a version or a bit mask is no secret.
fn is_literal(value: &[u8]) -> bool {
    (value.starts_with(b"0x") && value.len() <= 12)
        || value.iter().all(|byte| b"0123456789.+-eE".contains(byte))
        || look::is_number(value)
}
