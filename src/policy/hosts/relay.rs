//! Which key the credential relay may send to which host.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::{BROKER_PORT, Host, Invalid, Target, split_port};

/// No honest path is percent-encoded this many times over.
const MAX_DECODINGS: usize = 4;

/// Where the relay may send a key: over TLS, or in the clear to this machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BaseUrl {
    pub tls: bool,
    pub target: Target,
    /// The path and query as written, with no final `/`.
    pub rest: String,
}

impl BaseUrl {
    /// The host, and the port unless it is the scheme's own.
    pub fn authority(&self) -> String {
        match (self.tls, self.target.port) {
            (true, 443) | (false, 80) => self.target.host.to_string(),
            _ => self.target.to_string(),
        }
    }

    /// What a program inside uses in place of this URL, to go through the relay.
    pub fn relayed(&self) -> String {
        format!("http://127.0.0.1:{BROKER_PORT}/{}{}", self.authority(), self.rest)
    }

    /// Whether a request for `path` stays beneath this URL's path, however often the server decodes
    /// it. On a shared server, another path is another customer's.
    pub fn contains(&self, path: &str) -> bool {
        let [path, base] =
            [path, &self.rest].map(|text| text.split('?').next().unwrap_or_default());
        let beneath = path.strip_prefix(base).is_some_and(|r| r.is_empty() || r.starts_with('/'));
        base.is_empty() || (beneath && !may_climb(path))
    }

    /// With no scheme, it is `https`, or `http` for this machine. Errors never repeat the text.
    pub(super) fn parse_any_scheme(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let (scheme, text) = text.split_once("://").unwrap_or(("", text));
        if text.contains('#') {
            return Err(Invalid("a base URL cannot have a fragment"));
        }
        let (authority, rest) = text.split_at(text.find(['/', '?']).unwrap_or(text.len()));
        if !rest.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid("a URL cannot have spaces or control characters"));
        }
        let query = rest.split_once('?').unwrap_or_default().1.to_ascii_lowercase();
        let secret = |pair: &str| {
            let name = pair.split('=').next().unwrap_or_default();
            ["key", "token", "secret", "pass", "auth", "sig", "%"].iter().any(|w| name.contains(w))
        };
        if query.split(['&', ';']).any(secret) {
            return Err(Invalid("a base URL cannot have a key in its query"));
        }
        let (host, port) = split_port(authority)?;
        let host: Host = host.parse()?;
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "https" => true,
            "" => !host.is_loopback(),
            "http" => false,
            _ => return Err(Invalid("expected an https URL")),
        };
        let target = Target { host, port: port.unwrap_or(if tls { 443 } else { 80 }) };
        Ok(Self { tls, target, rest: rest.trim_end_matches('/').to_owned() })
    }
}

/// Whether a server might find a `..` segment in `path`.
fn may_climb(path: &str) -> bool {
    let mut path = path.to_owned();
    for _ in 0..MAX_DECODINGS {
        let Ok(decoded) = percent_decode_str(&path).decode_utf8() else { return true };
        if decoded == path {
            return path.split(['/', '\\']).any(|segment| segment.starts_with(".."));
        }
        path = decoded.into_owned();
    }
    true
}

impl FromStr for BaseUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let url = Self::parse_any_scheme(text)?;
        if !url.tls && !url.target.host.is_loopback() {
            return Err(Invalid("a key goes over plain http only to localhost"));
        }
        Ok(url)
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https" } else { "http" };
        write!(f, "{scheme}://{}{}", self.authority(), self.rest)
    }
}

/// `NAME@HOST`: the variable whose real value is added only on the way to that host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecretRoute {
    pub name: String,
    pub to: BaseUrl,
}

/// How every stand-in starts, and all that stands for a secret in a project's file.
pub const STAND_IN: &str = "vetto-stand-in";

/// What the variable `name` holds inside in place of its key. It is the same in every session,
/// since agents ask about a key that has changed.
pub fn stand_in(name: &str) -> String {
    format!("{STAND_IN}-for-{name}")
}

impl FromStr for SecretRoute {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let expected = Invalid("expected a variable's name and a host, as in GH_TOKEN@github.com");
        let (name, to) = text.trim().split_once('@').ok_or(expected.clone())?;
        let word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !word || name.bytes().next().is_none_or(|byte| byte.is_ascii_digit()) {
            return Err(expected);
        }
        let to: BaseUrl = to.parse()?;
        if !to.rest.is_empty() {
            return Err(Invalid("a secret is tied to a host, with no path"));
        }
        Ok(Self { name: name.to_owned(), to })
    }
}

impl fmt::Display for SecretRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.to.tls && self.to.target.host.is_loopback() { "https://" } else { "" };
        write!(f, "{}@{scheme}{}", self.name, self.to.authority())
    }
}

/// Where the broker sends a provider's key, if the host has it. The sandbox gets its [`stand_in`].
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderKey {
    /// The variable that holds the key.
    pub variable: String,
    /// The first setting in which the agent looks for the provider's base URL.
    pub url_variable: String,
    /// The base URL in force.
    pub url: BaseUrl,
}
