//! The value of `publish`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::units;

/// A port of the host's loopback, and the port in the sandbox that it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct PortMapping {
    pub host: u16,
    pub inside: u16,
}

/// One port for both sides, or `HOST:INSIDE`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Stored {
    Same(u16),
    Mapped(String),
}

impl PortMapping {
    pub fn is_same_port(self) -> bool {
        self.host == self.inside
    }

    /// Where a browser on the host finds the server.
    pub fn url(self) -> String {
        format!("http://localhost:{}", self.host)
    }
}

impl From<u16> for PortMapping {
    fn from(port: u16) -> Self {
        Self { host: port, inside: port }
    }
}

impl FromStr for PortMapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Vec::from_iter(text.split(':').map(str::trim))[..] {
            [port] => units::port(port).map(Self::from),
            [host, inside] => Ok(Self { host: units::port(host)?, inside: units::port(inside)? }),
            _ => Err("give PORT or HOST:INSIDE; a port is published on the loopback only".into()),
        }
    }
}

impl fmt::Display for PortMapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_same_port() {
            write!(f, "{}", self.host)
        } else {
            write!(f, "{}:{}", self.host, self.inside)
        }
    }
}

impl From<PortMapping> for Stored {
    fn from(ports: PortMapping) -> Self {
        if ports.is_same_port() { Self::Same(ports.host) } else { Self::Mapped(ports.to_string()) }
    }
}

impl TryFrom<Stored> for PortMapping {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        match stored {
            Stored::Same(port) => Ok(port.into()),
            Stored::Mapped(text) => text.parse(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_port_is_stored_as_a_number_and_a_pair_as_text() {
        for (text, stored) in [("80", "80"), ("80:80", "80"), ("81 : 80", "\"81:80\"")] {
            let ports: PortMapping = text.parse().unwrap();
            assert_eq!(serde_json::to_string(&ports).unwrap(), stored);
            assert_eq!(serde_json::from_str::<PortMapping>(stored).unwrap(), ports);
        }
        for text in [":80", "80:", "0:80", "80:70000", "0.0.0.0:80:80", "a:b"] {
            assert!(text.parse::<PortMapping>().is_err(), "{text}");
        }
    }
}
