//! Host names, and the rules that allow them.
//!
//! A name is parsed once, strictly, into a [`Host`]. Everything later works on that value, so no
//! second parser can read the same text as another host.

mod credential;
mod relay;
#[cfg(test)]
mod tests;

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

pub use credential::{
    CredentialRoute, ServerCredential, ServerKind, ServerSettings, ServerUrl, basic_login,
};
pub use relay::{BaseUrl, ProviderKey, STAND_IN, SecretRoute, stand_in};

use super::Sourced;

/// The port of the sandbox's loopback on which the proxy and the credential relay answer. It is
/// set aside for experiments (RFC 4727), so no server inside wants it.
pub const BROKER_PORT: u16 = 1021;

/// Text that is not what it should be, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub &'static str);

/// Stores a type as its written form.
macro_rules! serde_as_text {
    ($($name:ty),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}
serde_as_text!(HostRule, SecretRoute, BaseUrl, ServerUrl, CredentialRoute);

/// A DNS name in lower case with no final dot, or an address in its canonical form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Whether this means "this machine" with no lookup.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost" || is_beneath(name, "localhost"),
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }
}

fn is_beneath(name: &str, parent: &str) -> bool {
    name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

impl FromStr for Host {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if let Some(inner) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let address = inner.parse::<Ipv6Addr>().map_err(|_| Invalid("not an IPv6 address"))?;
            return Ok(IpAddr::V6(address).into());
        }
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(address.into());
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if !name.is_ascii() {
            return Err(Invalid("write an international name in its xn-- form"));
        }
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return Err(Invalid("a host name has only letters, digits, `-`, `_` and `.`"));
        }
        let bad_label = |label: &str| !(1..=63).contains(&label.len()) || label.starts_with('-');
        if name.len() > 253 || name.split('.').any(bad_label) {
            return Err(Invalid("a part of the host name is empty, too long or starts with `-`"));
        }
        // Resolvers read `127.1`, `0x7f000001` and `0177.0.0.1` as addresses.
        let last = name.rsplit('.').next().unwrap_or_default();
        let (digits, radix) = last.strip_prefix("0x").map_or((last, 10), |digits| (digits, 16));
        if digits.chars().all(|digit| digit.is_digit(radix)) {
            return Err(Invalid("write an IPv4 address as four decimal numbers"));
        }
        Ok(Self::Name(name))
    }
}

/// An IPv6 address has its brackets, so that a port can follow.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Splits `HOST[:PORT]`.
fn split_port(text: &str) -> Result<(&str, Option<u16>), Invalid> {
    if text.contains("://") {
        return Err(Invalid("expected a host such as `example.com`, not a URL"));
    }
    if text.contains('@') {
        return Err(Invalid("a user name or password cannot be part of a host"));
    }
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => match port.parse() {
            Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
            _ => Err(Invalid("a port is a number from 1 to 65535")),
        },
        _ => Ok((text, None)),
    }
}

/// Where a connection goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    /// Reads `HOST[:PORT]`. Without `default_port`, the port must be there.
    pub fn parse(text: &str, default_port: Option<u16>) -> Result<Self, Invalid> {
        let (host, port) = split_port(text)?;
        let port = port.or(default_port).ok_or(Invalid("the port is missing"))?;
        Ok(Self { host: host.parse()?, port })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Pattern {
    Any,
    Exact(Host),
    Beneath(String),
    Network(IpAddr, u8),
}

/// `NAME[:PORT]`. The name is a host, `*.` and a domain (every name beneath it, but not the domain
/// itself), a network such as `10.0.0.0/8`, or `*`. With no port, every port matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostRule {
    pattern: Pattern,
    port: Option<u16>,
}

impl HostRule {
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn matches(&self, host: &Host, port: u16) -> bool {
        self.port.is_none_or(|own| own == port) && self.covers(host)
    }

    /// Whether some port of `host` matches.
    pub fn covers(&self, host: &Host) -> bool {
        match (&self.pattern, host) {
            (Pattern::Any, _) => !host.is_loopback(),
            (Pattern::Exact(own), _) => own == host || own.is_loopback() && host.is_loopback(),
            (Pattern::Beneath(parent), Host::Name(name)) => is_beneath(name, parent),
            (Pattern::Network(own, bits), Host::Address(address)) => {
                in_network(*address, *own, *bits) && !host.is_loopback()
            }
            _ => false,
        }
    }

    /// Whether the rule spells out what it matches. Only such a rule opens a private address.
    pub fn is_explicit(&self) -> bool {
        matches!(self.pattern, Pattern::Exact(_) | Pattern::Network(..))
    }

    /// The one host that the rule names, if it has no wildcard.
    pub fn host(&self) -> Option<&Host> {
        match &self.pattern {
            Pattern::Exact(host) => Some(host),
            _ => None,
        }
    }
}

/// Whether `address` shares its first `bits` with `network`.
pub fn in_network(address: IpAddr, network: IpAddr, bits: u8) -> bool {
    let same = match (address, network) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    same >= u32::from(bits)
}

/// The rule that allows `host` and `port`: of several, the one from the highest layer.
pub fn find<'a>(
    rules: &'a [Sourced<HostRule>],
    host: &Host,
    port: u16,
) -> Option<&'a Sourced<HostRule>> {
    rules.iter().filter(|rule| rule.value.matches(host, port)).max_by_key(|rule| rule.source)
}

impl From<Target> for HostRule {
    fn from(target: Target) -> Self {
        Self { pattern: Pattern::Exact(target.host), port: Some(target.port) }
    }
}

impl FromStr for HostRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if text.contains([',', ' ']) {
            return Err(Invalid(
                "give one host at a time: repeat the option, or use a list in a file",
            ));
        }
        let (name, port) = match text.split_once('/') {
            Some((address, rest)) if !rest.starts_with('/') => {
                let (bits, port) = split_port(rest)?;
                return match (address.parse(), bits.parse()) {
                    (Ok(Host::Address(address)), Ok(bits))
                        if in_network(address, address, bits) =>
                    {
                        Ok(Self { pattern: Pattern::Network(address, bits), port })
                    }
                    _ => Err(Invalid("expected a host with no path, or a network like 10.0.0.0/8")),
                };
            }
            _ => split_port(text)?,
        };
        let pattern = match name.strip_prefix("*.") {
            _ if name == "*" => Pattern::Any,
            _ if name.starts_with('.') => {
                return Err(Invalid("for subdomains, write *.example.com"));
            }
            _ if name.rfind('*') > Some(0) || name.starts_with('*') && !name.starts_with("*.") => {
                return Err(Invalid("`*` stands only for whole names at the left: *.example.com"));
            }
            Some(parent) => match parent.parse()? {
                Host::Name(parent) => Pattern::Beneath(parent),
                Host::Address(_) => return Err(Invalid("`*.` goes before a name, not an address")),
            },
            None => Pattern::Exact(name.parse()?),
        };
        if port.is_none() && matches!(&pattern, Pattern::Exact(host) if host.is_loopback()) {
            return Err(Invalid("name the port of this machine to open, as in localhost:5432"));
        }
        Ok(Self { pattern, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Pattern::Any => f.write_str("*"),
            Pattern::Exact(host) => host.fmt(f),
            Pattern::Beneath(parent) => write!(f, "*.{parent}"),
            Pattern::Network(address, bits) => write!(f, "{}/{bits}", Host::Address(*address)),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
