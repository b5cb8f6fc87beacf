//! Secrets that have no format of their own, and are recognised by a cue that stands before them.
//!
//! No rule looks past the white space after a secret, nor more than [`REACH`] bytes before it,
//! so a stream can be judged word by word.

use std::ops::Range;

use base64::Engine as _;

use super::assignment::{self, BARE};
use super::look::{self, BASE64, BASE64_URL, Class, TOKEN};
use super::values::{is_chosen, is_credential, is_password};

/// How many bytes before a secret its cue and its name can begin.
pub const REACH: usize = assignment::REACH;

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

/// The text of each cue: three bytes or more, matched in either letter case.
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

static USER_INFO: Class = Class::alphanumeric_and(b"!#$%&()*+,-.:;<=>?@[]^_{|}~");

impl Cue {
    /// The secret that `text[cue]` announces, if there is one.
    pub fn secret(self, text: &[u8], cue: Range<usize>) -> Option<Range<usize>> {
        match self {
            Self::Name if is_other_word(&text[cue.end - 1..]) => None,
            Self::Name => assignment::secret(text, cue.start),
            Self::Bearer => TOKEN.run_if(text, cue.end, is_credential),
            Self::Basic => BASE64.run_if(text, cue.end, is_user_and_password),
            Self::Url => url_password(text, cue.end).filter(|at| is_password(&text[at.clone()])),
            Self::User => user_password(text, cue.end),
        }
    }
}

/// Whether the word that `rest`, a cue's last byte and what follows, belongs to is no secret's:
/// `keyword`, `passed`, `author`. Rejecting these early saves reading their names.
fn is_other_word(rest: &[u8]) -> bool {
    match rest {
        // `sig=…`, `password`, `passphrase`, `keys`, `credentials`, `authorization`
        [b'=', ..] | [b's', b'w' | b'p', ..] | [b'y' | b'l', b's', ..] => false,
        [b'h', b'o', b'r', b'i', b'z', b'a', ..] => false,
        [last, next, ..] => last.is_ascii_lowercase() && next.is_ascii_lowercase(),
        _ => false,
    }
}

fn is_user_and_password(value: &[u8]) -> bool {
    let whole = &value[..value.len() / 4 * 4];
    let decoded = base64::engine::general_purpose::STANDARD.decode(whole).unwrap_or_default();
    decoded.len() >= 4
        && decoded.contains(&b':')
        && decoded.iter().all(|byte| matches!(byte, b' '..=b'~'))
}

/// The password of the URL whose authority begins at `start`, or a token in its user's place.
pub fn url_password(text: &[u8], start: usize) -> Option<Range<usize>> {
    // The authority ends at the next URL's slash at the latest, so no byte is read twice.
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
    user.len() >= 20 && BASE64_URL.leading(user) == user.len() && look::is_noise(user)
}

fn user_password(text: &[u8], start: usize) -> Option<Range<usize>> {
    let start = start + usize::from(matches!(text.get(start), Some(b'"' | b'\'')));
    let head = look::head(&text[start..]);
    let colon = memchr::memchr(b':', &head[..BARE.leading(head)])?;
    // `docker run -u 1000:1000` and `-u www:www` name a group.
    BARE.run_if(text, start + colon + 1, |value| {
        is_chosen(value) && is_password(value) && !value.starts_with(b"//")
    })
}
