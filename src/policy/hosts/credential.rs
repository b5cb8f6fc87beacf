//! The user's credentials for git servers and package registries, and where each may be sent.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{BaseUrl, Invalid};

/// The URL of a repository or a registry. Unlike a key's, it may be plain HTTP to any host, since
/// the user's own settings say so.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServerUrl(pub BaseUrl);

impl FromStr for ServerUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        BaseUrl::parse_any_scheme(text).map(Self)
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `NAME@URL`: the user's approval that the credential called NAME goes beneath URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CredentialRoute {
    pub name: String,
    pub to: ServerUrl,
}

impl FromStr for CredentialRoute {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let expected =
            "expected a credential's name and a URL, as in NPM_TOKEN@https://example.com";
        match text.trim().split_once('@') {
            Some((name, to)) if !name.is_empty() && !name.contains([':', '/']) => {
                Ok(Self { name: name.to_owned(), to: to.parse()? })
            }
            _ => Err(Invalid(expected)),
        }
    }
}

impl fmt::Display for CredentialRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.to)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    /// Its credential is for fetches and pushes.
    Git,
    /// Its credential is for reads, unless the user allows more.
    Registry,
}

/// One HTTP header that stays outside the sandbox, and that the broker adds beneath a URL.
#[derive(Clone)]
pub struct ServerCredential {
    /// The setting or variable that holds it.
    pub name: String,
    pub base: BaseUrl,
    pub header: String,
    pub value: String,
    pub kind: ServerKind,
    /// `base` comes from a file that a session can write, and the value from somewhere else.
    pub needs_approval: bool,
}

impl ServerCredential {
    /// The value, and each part of it that is secret by itself.
    pub fn secrets(&self) -> Vec<String> {
        let token = self.value.rsplit(' ').next().unwrap_or_default();
        let password = basic_login(&self.value).map(|login| match login.split_once(':') {
            Some((user, "" | "x-oauth-basic")) => user.to_owned(),
            Some((_, password)) => password.to_owned(),
            None => login,
        });
        [token.to_owned()].into_iter().chain(password).collect()
    }
}

/// The `USER:PASSWORD` in the value of an `Authorization` header, if its scheme is Basic.
pub fn basic_login(header: &str) -> Option<String> {
    match header.split_once(' ')? {
        (scheme, login) if scheme.eq_ignore_ascii_case("basic") => {
            String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?).ok()
        }
        _ => None,
    }
}

/// What the user's settings say about their servers.
#[derive(Clone, Default)]
pub struct ServerSettings {
    /// Of two for the same URL, the later one counts.
    pub credentials: Vec<ServerCredential>,
    /// The files of certificate authorities that the settings name.
    pub authorities: Vec<PathBuf>,
}
