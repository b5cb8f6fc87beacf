//! The logins in the URLs of a tool's settings.

use std::ops::Range;

use crate::redact::is_provider_token;

/// A user's name without a password counts as a token from this length on.
const SHORTEST_TOKEN: usize = 16;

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
        let authority = text[start..].split(|c: char| c == '/' || c.is_whitespace()).next()?;
        let (login, _) = authority.rsplit_once('@')?;
        let is_token = is_provider_token(login)
            || (login.len() >= SHORTEST_TOKEN && scheme != "ssh" && !login.contains("%40"));
        let span = start..start + login.len() + 1;
        let rest = &text[span.end..];
        let end = |(at, c): &(usize, char)| {
            c.is_whitespace() || "\"',|#?".contains(*c) || rest[*at..].starts_with("://")
        };
        let rest = rest.char_indices().find(end).map_or(rest, |(at, _)| &rest[..at]);
        (login.contains(':') || is_token).then_some(LoginUrl { scheme, login, rest, span })
    })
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
