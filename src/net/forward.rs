//! HTTP that the broker reads: requests to the proxy for a whole URL, requests for `/HOST/PATH`,
//! which are the relay's, and the requests in an intercepted tunnel. Bodies stream, and redirects
//! are the client's to follow.

use std::convert::Infallible;
use std::io::Cursor;
use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{Method, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::context::Context;
use super::gate::{Caller, Failure, Opened, Purpose};
use super::inside::Client;
use super::mask::{Masked, ask_for_searchable, masked};
use super::rewrite::{Destination, Request, keep_redirect_relayed, rewrite, strip_hop_headers};
use super::server_connection::{MAX_BUFFER, ServerConnection};
use super::wire::{ParseError, REQUEST_TIME};
use crate::event::Proc;
use crate::policy::hosts::{Invalid, Target};

type Response = hyper::Response<Either<Masked, Full<Bytes>>>;

/// Serves one client's requests.
pub struct Forwarder {
    context: Arc<Context>,
    proc: Option<Proc>,
    /// Where an intercepted tunnel leads, whatever its requests name.
    tunnel: Option<Destination>,
    /// Kept for the client's next request.
    kept: Mutex<Option<ServerConnection>>,
}

/// Serves a connection to the proxy port whose `first` bytes were already read.
pub async fn serve(context: Arc<Context>, Client { stream, proc }: Client, first: Vec<u8>) {
    let forwarder = Forwarder { context, proc, tunnel: None, kept: Mutex::default() };
    forwarder.serve(replay(first, stream)).await;
}

/// `stream`, with the `first` bytes that were read from it put back.
pub fn replay(first: Vec<u8>, stream: TcpStream) -> impl AsyncRead + AsyncWrite + Unpin + Send {
    let (read, write) = stream.into_split();
    tokio::io::join(Cursor::new(first).chain(read), write)
}

impl Forwarder {
    /// For the requests in a tunnel to `target`, which is already `opened`.
    pub async fn for_tunnel(
        context: Arc<Context>,
        proc: Option<Proc>,
        target: &Target,
        tls: bool,
        opened: Opened,
    ) -> Self {
        let to = Destination { target: target.clone(), purpose: Purpose::Tunnel, tls };
        // If this fails, the first request tries again and gets the error as its answer.
        let kept = ServerConnection::over(opened, &context, &to).await.ok().into();
        Self { context, proc, tunnel: Some(to), kept }
    }

    pub async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let forwarder = Arc::new(self);
        let service = hyper::service::service_fn(move |request| {
            let forwarder = forwarder.clone();
            async move {
                let failed = |failure: Failure| explain(failure.status(), &failure);
                Ok::<_, Infallible>(forwarder.forward(request).await.unwrap_or_else(failed))
            }
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIME);
        server.preserve_header_case(true).auto_date_header(false).max_buf_size(MAX_BUFFER);
        let _ = server.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    }

    async fn forward(&self, mut request: Request) -> Result<Response, Failure> {
        let (context, proc) = (&*self.context, self.proc.as_ref());
        let (mut secrets, mut withheld) = (Vec::new(), None);
        let rewritten = rewrite(&mut request, context, self.tunnel.as_ref(), &mut secrets);
        let to = rewritten.map_err(|error| match error {
            ParseError::Refused { why, host } => context.gate.reject(why, host, proc),
            _ => context.gate.reject(Invalid("malformed request"), String::new(), proc),
        })?;
        let protocol = if to.purpose == Purpose::Relay { "relay" } else { "http" };
        let by = Caller { protocol, proc, stream: None };
        let upgraded = hyper::upgrade::on(&mut request);

        let mut kept = self.kept.lock().await;
        let mut server = ServerConnection::reuse_or_open(kept.take(), context, &to, by).await?;
        if to.purpose != Purpose::Relay && server.takes_credentials {
            let at = (&to.target, to.tls);
            secrets = context.gate.keys.put_in(&mut request, at);
            let added = context.credentials.add(&mut request, at, &context.gate, by).await;
            secrets.extend(added.secrets);
            withheld = added.withheld;
        }
        if !secrets.is_empty() {
            ask_for_searchable(request.headers_mut());
        }
        let is_agents =
            to.purpose == Purpose::Relay || proc.is_some_and(|it| context.gate.is_agent(it));
        let exchange = (is_agents && request.method() == Method::POST)
            .then(|| context.gate.meter.begin_exchange());
        let mut response = server.send(request, context, by).await?;
        *kept = Some(server);

        if let Some(withheld) = withheld
            && let Some(status) = withheld.status_for(response.status())
        {
            let mut answer = explain(status, &context.gate.deny(withheld.refusal, proc));
            // The client may have a credential of its own to answer a challenge with.
            for challenge in response.headers().get_all(header::WWW_AUTHENTICATE) {
                if secrets.is_empty() {
                    answer.headers_mut().append(header::WWW_AUTHENTICATE, challenge.clone());
                }
            }
            *kept = None;
            return Ok(answer);
        }
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let server = hyper::upgrade::on(&mut response);
            context.connections.spawn(async move {
                if let Ok((client, server)) = tokio::try_join!(upgraded, server) {
                    let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
                    let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
                }
            });
        }
        strip_hop_headers(response.headers_mut());
        if to.purpose == Purpose::Relay {
            keep_redirect_relayed(response.headers_mut(), &to);
        }
        let mut response = masked(response, secrets);
        response.body_mut().exchange = exchange;
        Ok(response.map(Either::Left))
    }
}

/// The broker's own answer. The text is also its reason phrase, which is all that some clients show.
fn explain(status: StatusCode, failure: &Failure) -> Response {
    let mut response = Response::new(Either::Right(format!("{failure}\n").into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    if let Ok(reason) = hyper::ext::ReasonPhrase::try_from(failure.to_string()) {
        response.extensions_mut().insert(reason);
    }
    response
}
