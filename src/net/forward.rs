//! Plain HTTP on the proxy port: requests for a whole URL, which are proxied, and requests for
//! `/HOST/PATH`, which are the credential relay's. Bodies stream, and redirects are the client's.

use std::convert::Infallible;
use std::io::{self, Cursor};
use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::Mutex;

use super::context::Context;
use super::dial;
use super::gate::{Caller, Failure, Purpose};
use super::inside::Client;
use super::mask::{Masked, masked};
use super::meter::Metered;
use super::secure::secure;
use super::upstream::Proxy;
use super::wire::{ParseError, REQUEST_TIME};
use crate::event::Proc;
use crate::policy::hosts::{Invalid, Target};

type Request = hyper::Request<Incoming>;
type Response = hyper::Response<Either<Masked, Full<Bytes>>>;

/// The most that is buffered for one direction of a connection.
const MAX_BUFFER: usize = 256 * 1024;

/// Where a request goes.
#[derive(Clone, PartialEq, Eq)]
struct Destination {
    target: Target,
    purpose: Purpose,
    tls: bool,
}

/// A connection to a server, kept for the client's next request.
struct ServerConnection {
    to: Destination,
    sender: SendRequest<Incoming>,
    proxy: Option<Proxy>,
}

struct Forwarder {
    context: Arc<Context>,
    proc: Option<Proc>,
    link: Mutex<Option<ServerConnection>>,
}

/// Serves a connection whose `first` bytes were already read.
pub async fn serve(context: Arc<Context>, Client { stream, proc }: Client, first: Vec<u8>) {
    let forwarder = Arc::new(Forwarder { context, proc, link: Mutex::default() });
    let service = hyper::service::service_fn(move |request| {
        let forwarder = forwarder.clone();
        async move {
            Ok::<_, Infallible>(forwarder.forward(request).await.unwrap_or_else(failure_response))
        }
    });
    let (read, write) = stream.into_split();
    let stream = TokioIo::new(tokio::io::join(Cursor::new(first).chain(read), write));
    let mut server = hyper::server::conn::http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIME);
    server.preserve_header_case(true).auto_date_header(false).max_buf_size(MAX_BUFFER);
    let _ = server.serve_connection(stream, service).with_upgrades().await;
}

fn failure_response(failure: Failure) -> Response {
    let mut response = Response::new(Either::Right(format!("{failure}\n").into()));
    *response.status_mut() = failure.status();
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    if let Ok(reason) = hyper::ext::ReasonPhrase::try_from(failure.to_string()) {
        response.extensions_mut().insert(reason);
    }
    response
}

/// Removes the headers that are meant for one connection only, except those of an upgrade.
fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in ["proxy-authorization", "proxy-connection", "keep-alive"] {
        headers.remove(name);
    }
    if !headers.contains_key(header::UPGRADE) {
        headers.remove(header::CONNECTION);
    }
}

impl Forwarder {
    /// Finds where `request` goes, and rewrites it for that server. `keys` collects any that the
    /// relay adds.
    fn rewrite(
        &self,
        request: &mut Request,
        keys: &mut Vec<String>,
    ) -> Result<Destination, ParseError> {
        let uri = request.uri().clone();
        let path = uri.path_and_query().map_or("/", |path| path.as_str());
        let refuse = |why| ParseError::for_host(uri.host().unwrap_or_default())(Invalid(why));
        let (to, host, path) = match uri.authority() {
            _ if request.method() == Method::CONNECT => {
                return Err(refuse("CONNECT must be a connection's first request"));
            }
            Some(authority) => {
                let (tls, port) = match uri.scheme_str() {
                    Some("http" | "ws") => (false, 80),
                    Some("https" | "wss") => (true, 443),
                    _ => return Err(refuse("only http and https URLs are proxied")),
                };
                let host = authority.as_str();
                let target = Target::parse(host, Some(port)).map_err(ParseError::for_host(host))?;
                let purpose = if tls { Purpose::Tunnel } else { Purpose::PlainHttp };
                let to = Destination {
                    target: self.context.stand_ins.restore_name(&target),
                    purpose,
                    tls,
                };
                (to, host.to_owned(), path.to_owned())
            }
            // The answer to TRACE is the request, key and all.
            None if request.method() == Method::TRACE => {
                return Err(refuse("TRACE is not relayed"));
            }
            None => {
                let (url, path) =
                    self.context.gate.keys.apply(path, request.headers_mut(), keys)?;
                let target = url.target.clone();
                (
                    Destination { target, purpose: Purpose::Relay, tls: url.tls },
                    url.authority(),
                    path,
                )
            }
        };
        let host = HeaderValue::try_from(host).map_err(|_| refuse("malformed host"))?;
        *request.uri_mut() = path.parse().map_err(|_| refuse("malformed path"))?;
        strip_hop_headers(request.headers_mut());
        request.headers_mut().insert(header::HOST, host);
        Ok(to)
    }

    async fn forward(&self, mut request: Request) -> Result<Response, Failure> {
        let mut keys = Vec::new();
        let to = self.rewrite(&mut request, &mut keys).map_err(|error| {
            let (why, host) = match error {
                ParseError::Refused { why, host } => (why, host),
                ParseError::Incomplete => (Invalid("malformed request"), String::new()),
            };
            self.context.gate.reject(why, host, self.proc.as_ref())
        })?;
        let failed = |error| Failure::Unreachable(to.target.clone(), io::Error::other(error));
        let upgraded = hyper::upgrade::on(&mut request);

        let mut kept = self.link.lock().await;
        let mut response = loop {
            let mut link = kept.take().filter(|link| link.to == to);
            if let Some(old) = &mut link
                && old.sender.ready().await.is_err()
            {
                link = None;
            }
            let reused = link.is_some();
            let link = kept.insert(match link {
                Some(link) => link,
                None => self.connect(&to).await?,
            });
            if let Some(proxy) = &link.proxy {
                address_to_proxy(&mut request, proxy.login.as_deref());
            }
            match link.sender.try_send_request(request).await {
                Ok(response) => break response,
                // The server closed a kept connection before any of the request was sent.
                Err(mut error) => match error.take_message() {
                    Some(unsent) if reused => (request, *kept) = (unsent, None),
                    _ => return Err(failed(error.into_error())),
                },
            }
        };

        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let server = hyper::upgrade::on(&mut response);
            self.context.connections.spawn(async move {
                if let Ok((client, server)) = tokio::try_join!(upgraded, server) {
                    let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
                    let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
                }
            });
        }
        strip_hop_headers(response.headers_mut());
        Ok(masked(response, keys).map(Either::Left))
    }

    async fn connect(&self, to: &Destination) -> Result<ServerConnection, Failure> {
        let failed = |error| Failure::Unreachable(to.target.clone(), error);
        let link = |sender, proxy| ServerConnection { to: to.clone(), sender, proxy };
        // A key is for the host's service, never for a server inside that took the same port.
        if to.purpose == Purpose::PlainHttp
            && let Some(stream) = self.context.inside.connect_to_server(&to.target).await
        {
            return Ok(link(http_handshake(stream).await.map_err(failed)?, None));
        }
        let protocol = if to.purpose == Purpose::Relay { "relay" } else { "http" };
        let by = Caller { protocol, proc: self.proc.as_ref(), stream: None };
        let opened = self.context.gate.open(&to.target, to.purpose, by).await?;
        let stream = Metered { stream: opened.stream, flow: opened.flow };
        let sender = async {
            if to.tls {
                http_handshake(secure(stream, &to.target.host).await?).await
            } else {
                http_handshake(stream).await
            }
        };
        let sender = tokio::time::timeout(dial::TIMEOUT, sender).await;
        Ok(link(sender.unwrap_or_else(|late| Err(late.into())).map_err(failed)?, opened.proxy))
    }
}

/// Gives a request the whole URL and the login that the user's own proxy expects.
fn address_to_proxy(request: &mut Request, login: Option<&str>) {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    if let Ok(url) = Uri::try_from(format!("http://{}{path}", host.unwrap_or_default())) {
        *request.uri_mut() = url;
    }
    if let Some(login) = login.and_then(|login| HeaderValue::try_from(login).ok()) {
        request.headers_mut().insert(header::PROXY_AUTHORIZATION, login);
    }
}

async fn http_handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<SendRequest<Incoming>> {
    let mut client = hyper::client::conn::http1::Builder::new();
    client.preserve_header_case(true).max_buf_size(MAX_BUFFER);
    let handshake = client.handshake(TokioIo::new(stream)).await;
    let (sender, connection) = handshake.map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}
