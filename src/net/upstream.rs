//! The host's own proxy settings, through which allowed traffic leaves.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::policy::hosts::{HostRule, Invalid, Target};
use crate::redact::Redactor;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proxy {
    pub at: Target,
    /// The value of `Proxy-Authorization`.
    pub login: Option<String>,
}

/// A proxy variable's name and its parsed value. A bad value fails only the connections that need it.
type Setting = Option<(&'static str, Result<Proxy, Invalid>)>;

#[derive(Default)]
pub struct Upstream {
    https: Setting,
    http: Setting,
    direct: Vec<HostRule>,
}

impl Upstream {
    /// Reads the proxy variables, lower case first, as curl does. Passwords go to the redactor.
    pub fn new(variable: &dyn Fn(&str) -> Option<String>, redactor: &Redactor) -> Self {
        let first = |names: &[&'static str]| {
            let set = |name| variable(name).filter(|value| !value.trim().is_empty());
            names.iter().find_map(|name| Some((*name, set(name)?)))
        };
        let proxy = |names| first(names).map(|(name, url)| (name, parse(url.trim(), redactor)));
        let direct = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
        let direct = direct.split([',', ' ']).flat_map(|entry| {
            let name = entry.strip_prefix("*.").unwrap_or(entry).trim_start_matches('.');
            [name.parse(), format!("*.{name}").parse()]
        });
        Self {
            https: proxy(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            http: proxy(&["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]),
            direct: direct.flatten().collect(),
        }
    }

    /// The proxy for a tunnel, or for `plain` HTTP, to `target`.
    pub fn choose(&self, target: &Target, plain: bool) -> io::Result<Option<Proxy>> {
        let Target { host, port } = target;
        let direct = host.is_loopback() || self.direct.iter().any(|rule| rule.matches(host, *port));
        match if plain { &self.http } else { &self.https } {
            Some((_, Ok(proxy))) if !direct => Ok(Some(proxy.clone())),
            Some((name, Err(why))) if !direct => {
                Err(io::Error::other(format!("{name} on the host: {why}")))
            }
            _ => Ok(None),
        }
    }
}

fn parse(url: &str, redactor: &Redactor) -> Result<Proxy, Invalid> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    if !scheme.eq_ignore_ascii_case("http") {
        return Err(Invalid("only an http:// proxy can be used"));
    }
    let (login, at) = rest.rsplit_once('@').map_or((None, rest), |(login, at)| (Some(login), at));
    let login = login.map(|login| {
        let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
        if let Some((_, password)) = String::from_utf8_lossy(&login).split_once(':') {
            redactor.add_known(password);
        }
        format!("Basic {}", BASE64_STANDARD.encode(login))
    });
    Ok(Proxy { at: Target::parse(at.trim_end_matches('/'), Some(80))?, login })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(variables: &[(&str, &str)], target: &str) -> io::Result<Option<Proxy>> {
        let variable = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
        Upstream::new(&variable, &Redactor::default())
            .choose(&Target::parse(target, Some(443)).unwrap(), false)
    }

    #[test]
    fn no_proxy_covers_domains_and_networks() {
        let set = [("HTTPS_PROXY", "me:p%40ss@p.test:3128/"), ("no_proxy", ".a.test, 10.0.0.0/8")];
        for direct in ["a.test", "x.a.test", "10.1.1.1", "localhost"] {
            assert_eq!(chosen(&set, direct).unwrap(), None, "{direct}");
        }
        let proxy = chosen(&set, "nota.test").unwrap().unwrap();
        assert_eq!(proxy.at.to_string(), "p.test:3128");
        assert_eq!(proxy.login.unwrap(), format!("Basic {}", BASE64_STANDARD.encode("me:p@ss")));
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_never_bypassed() {
        let error = chosen(&[("ALL_PROXY", "socks5://me:pw@p.test")], "a.test").unwrap_err();
        assert_eq!(error.to_string(), "ALL_PROXY on the host: only an http:// proxy can be used");
    }
}
