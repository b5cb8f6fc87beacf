//! Finds where a client's request goes, and rewrites it for that server.

use hyper::Method;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};

use super::context::Context;
use super::gate::Purpose;
use super::wire::ParseError;
use crate::policy::hosts::{BaseUrl, Invalid, Target};

pub type Request = hyper::Request<Incoming>;

/// Where a request goes.
#[derive(Clone, PartialEq, Eq)]
pub struct Destination {
    pub target: Target,
    pub purpose: Purpose,
    pub tls: bool,
}

impl Destination {
    fn origin(&self) -> BaseUrl {
        BaseUrl { tls: self.tls, target: self.target.clone(), rest: String::new() }
    }
}

/// `tunnel` is where the client's connection leads, if it is an intercepted tunnel. `keys` collects
/// any that the relay adds.
pub fn rewrite(
    request: &mut Request,
    context: &Context,
    tunnel: Option<&Destination>,
    keys: &mut Vec<String>,
) -> Result<Destination, ParseError> {
    let uri = request.uri().clone();
    let mut path = uri.path_and_query().map_or("/", |path| path.as_str()).to_owned();
    let refuse = |why| ParseError::for_host(uri.host().unwrap_or_default())(Invalid(why));
    let to = match (tunnel, uri.authority()) {
        _ if request.method() == Method::CONNECT => {
            return Err(refuse("CONNECT must be a connection's first request"));
        }
        (Some(to), _) => to.clone(),
        (None, Some(authority)) => {
            let (tls, port, purpose) = match uri.scheme_str() {
                Some("http" | "ws") => (false, 80, Purpose::PlainHttp),
                Some("https" | "wss") => (true, 443, Purpose::Tunnel),
                _ => return Err(refuse("only http and https URLs are proxied")),
            };
            let host = authority.as_str();
            let target = Target::parse(host, Some(port)).map_err(ParseError::for_host(host))?;
            Destination { target: context.stand_ins.restore_name(&target), purpose, tls }
        }
        // The answer to TRACE is the request, key and all.
        (None, None) if request.method() == Method::TRACE => {
            return Err(refuse("TRACE is not relayed"));
        }
        (None, None) => {
            let (url, there) = context.gate.keys.apply(&path, request.headers_mut(), keys)?;
            path = there;
            Destination { target: url.target.clone(), purpose: Purpose::Relay, tls: url.tls }
        }
    };
    // Many sites share a server, and `Host` chooses among them.
    let host = HeaderValue::try_from(to.origin().authority());
    request.headers_mut().insert(header::HOST, host.map_err(|_| refuse("malformed host"))?);
    *request.uri_mut() = path.parse().map_err(|_| refuse("malformed path"))?;
    strip_hop_headers(request.headers_mut());
    Ok(to)
}

/// Removes the headers that are meant for one connection only, except those of an upgrade.
pub fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in ["proxy-authorization", "proxy-connection", "keep-alive"] {
        headers.remove(name);
    }
    if !headers.contains_key(header::UPGRADE) {
        headers.remove(header::CONNECTION);
    }
}

/// Makes a redirect within the server `from` lead through the relay again. The client would take
/// `/new` for the relay's host `new`, and would send a whole URL only the stand-in.
pub fn keep_redirect_relayed(headers: &mut HeaderMap, from: &Destination) {
    let Some(location) = headers.get(header::LOCATION).and_then(|it| it.to_str().ok()) else {
        return;
    };
    if let Some(Ok(relayed)) = relayed_location(location, &from.origin()).map(HeaderValue::try_from)
    {
        headers.insert(header::LOCATION, relayed);
    }
}

/// `None` if the client can follow `location` as it is.
fn relayed_location(location: &str, origin: &BaseUrl) -> Option<String> {
    let scheme = if origin.tls { "https:" } else { "http:" };
    let whole = match location.strip_prefix('/') {
        Some(rest) if rest.starts_with('/') => format!("{scheme}{location}"),
        Some(_) => format!("{origin}{location}"),
        None => location.to_owned(),
    };
    let host_start = whole.find("://")? + 3;
    let host_length = whole[host_start..].find(['/', '?', '#']);
    let (server, rest) = whole.split_at(host_length.map_or(whole.len(), |it| host_start + it));
    let same_server = server.parse().is_ok_and(|server: BaseUrl| server == *origin);
    Some(if same_server { origin.relayed() + rest } else { whole })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirect_within_the_server_leads_to_the_relay() {
        let origin: BaseUrl = "https://a.test".parse().unwrap();
        let follow = |to: &str| relayed_location(to, &origin).unwrap_or(to.into());
        for within in ["/new?x=1", "//a.test/new?x=1", "HTTPS://A.test:443/new?x=1"] {
            assert_eq!(follow(within), origin.relayed() + "/new?x=1");
        }
        for unchanged in ["new", "?to=https://a.test/", "https://a.test.b/", "http://a.test/"] {
            assert_eq!(follow(unchanged), unchanged);
        }
        assert_eq!(follow("//b.test/x"), "https://b.test/x");
    }
}
