//! The logins in the URLs of a tool's settings.

use std::ops::Range;

use super::classify::is_wordlike;
use crate::formats::names::is_in;
use crate::redact::{is_noise, is_provider_token};

/// A user's name without a password counts as a token from this length on, unless it is words.
const SHORTEST_TOKEN: usize = 16;

/// In a URL's path, these announce a token.
const BEFORE_TOKEN: &str = "apikey auth key priv t token";

/// A URL with a credential before its `@`.
pub struct LoginUrl<'a> {
    pub scheme: &'a str,
    /// `USER:PASSWORD` or a token, still percent-encoded.
    pub login: &'a str,
    /// The host and the path.
    pub rest: &'a str,
    /// Where the login and its `@` are in the text.
    span: Range<usize>,
}

impl LoginUrl<'_> {
    /// The URL without its login.
    pub fn bare(&self) -> String {
        format!("{}://{}", self.scheme, self.rest)
    }

    /// The password, or the token that is in the user's place.
    pub fn secret(&self) -> &str {
        match self.login.split_once(':') {
            Some((token, "" | "x-oauth-basic")) => token,
            Some((_, password)) => password,
            None => self.login,
        }
    }
}

/// The URLs in `text` that have a credential. A user's name alone is none.
pub fn login_urls(text: &str) -> impl Iterator<Item = LoginUrl<'_>> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let scheme = text[..at].rsplit(|c: char| !c.is_ascii_alphabetic()).next()?;
        let start = at + separator.len();
        let login = login_at(&text[start..])?;
        let is_generated =
            || login.len() >= SHORTEST_TOKEN && !login.contains("%40") && !is_wordlike(login);
        let is_token = scheme != "ssh" && (is_provider_token(login) || is_generated());
        let span = start..start + login.len() + 1;
        let rest = &text[span.end..];
        let end = |(at, c): &(usize, char)| {
            c.is_whitespace() || "\"',|#?".contains(*c) || rest[*at..].starts_with("://")
        };
        let rest = rest.char_indices().find(end).map_or(rest, |(at, _)| &rest[..at]);
        (login.contains(':') || is_token).then_some(LoginUrl { scheme, login, rest, span })
    })
}

/// What comes before the `@` in `text`, which follows a `://`.
fn login_at(text: &str) -> Option<&str> {
    let word = text.split_once("://").map_or(text, |(before, _)| before);
    let word = word.split(char::is_whitespace).next()?;
    let authority = word.split('/').next()?;
    if let Some((login, _)) = authority.rsplit_once('@') {
        return Some(login);
    }
    // What follows this colon is no port, so it is a password in which a `/` was not escaped.
    let (_, after) = authority.split_once(':').filter(|_| !authority.starts_with('['))?;
    let after = after.split(['"', '\'', ',', '<', '?']).next()?;
    let is_port = after.starts_with('$') || !after.is_empty() && after.parse::<u16>().is_ok();
    if is_port { None } else { Some(word.split_once('@')?.0) }
}

/// Where `text` has a token as a part of a URL's path, as the feeds of MyGet and Cloudsmith do.
/// A UUID or a hash counts only if it is announced, since it is more often a feed's or a commit's id.
pub fn path_tokens(text: &str) -> Vec<Range<usize>> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'<>,?#".contains(c));
    let paths = words.filter_map(|word| word.split_once("//")?.1.split_once('/'));
    let segments =
        paths.flat_map(|(_, path)| [""].into_iter().chain(path.split('/')).zip(path.split('/')));
    let tokens = segments.filter(|(before, segment)| {
        let is_id = segment.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        segment.len() >= SHORTEST_TOKEN
            && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            && if is_in(BEFORE_TOKEN, before) {
                !is_wordlike(segment)
            } else {
                !is_id && is_noise(segment.as_bytes())
            }
    });
    let start = |token: &str| token.as_ptr().addr() - text.as_ptr().addr();
    tokens.map(|(_, token)| start(token)..start(token) + token.len()).collect()
}

/// `text` without the credentials in its URLs.
pub fn without_logins(text: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for LoginUrl { span, .. } in login_urls(text) {
        kept.push_str(&text[from..span.start]);
        from = span.end;
    }
    kept + &text[from..]
}
