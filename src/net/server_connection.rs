//! The broker's own HTTP connection to a server.

use std::io;

use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::header::{self, HeaderValue};
use hyper::{Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use super::context::Context;
use super::dial;
use super::gate::{Caller, Failure, Opened, Purpose};
use super::meter::Metered;
use super::rewrite::{Destination, Request};
use super::upstream::Proxy;

/// The most that is buffered for one direction of a connection.
pub const MAX_BUFFER: usize = 256 * 1024;

pub struct ServerConnection {
    /// The user has a credential for the server at the other end.
    pub takes_credentials: bool,
    to: Destination,
    sender: SendRequest<Incoming>,
    proxy: Option<Proxy>,
}

impl ServerConnection {
    /// The `kept` connection, if it leads `to` the same server and is still open, or else a new one.
    pub async fn reuse_or_open(
        kept: Option<Self>,
        context: &Context,
        to: &Destination,
        by: Caller<'_>,
    ) -> Result<Self, Failure> {
        if let Some(mut kept) = kept
            && kept.to == *to
            && kept.sender.ready().await.is_ok()
        {
            return Ok(kept);
        }
        // A key is for the host's service, never for a server inside that took the same port.
        if to.purpose == Purpose::PlainHttp
            && let Some(stream) = context.inside.connect_to_server(&to.target).await
        {
            let sender = handshake(stream).await.map_err(unreachable(to))?;
            return Ok(Self { takes_credentials: false, to: to.clone(), sender, proxy: None });
        }
        Self::over(context.gate.open(&to.target, to.purpose, by).await?, context, to).await
    }

    /// Starts TLS, if `to` wants it, and HTTP on a connection that the gate has opened.
    pub async fn over(
        opened: Opened,
        context: &Context,
        to: &Destination,
    ) -> Result<Self, Failure> {
        let takes_credentials = context.has_credential(&to.target, to.tls);
        let connector =
            if takes_credentials { &context.credentials.connector } else { &context.connector };
        let stream = Metered { stream: opened.stream, flow: opened.flow };
        let start = async {
            if to.tls {
                handshake(connector.connect(stream, &to.target.host).await?).await
            } else {
                handshake(stream).await
            }
        };
        let sender = tokio::time::timeout(dial::TIMEOUT, start).await;
        let sender = sender.unwrap_or_else(|late| Err(late.into())).map_err(unreachable(to))?;
        Ok(Self { takes_credentials, to: to.clone(), sender, proxy: opened.proxy })
    }

    /// Sends `request`, on a new connection if the server closed this one before any of it was sent.
    pub async fn send(
        &mut self,
        mut request: Request,
        context: &Context,
        by: Caller<'_>,
    ) -> Result<Response<Incoming>, Failure> {
        if let Some(proxy) = &self.proxy {
            address_to_proxy(&mut request, proxy.login.as_deref());
        }
        let sent = match self.sender.try_send_request(request).await {
            Ok(response) => Ok(response),
            Err(mut error) => match error.take_message() {
                Some(unsent) => {
                    let new = Self::reuse_or_open(None, context, &self.to, by).await?;
                    // A server inside may have taken the port meanwhile.
                    if new.takes_credentials == self.takes_credentials {
                        *self = new;
                    }
                    self.sender.send_request(unsent).await
                }
                None => Err(error.into_error()),
            },
        };
        sent.map_err(io::Error::other).map_err(unreachable(&self.to))
    }
}

fn unreachable(to: &Destination) -> impl FnOnce(io::Error) -> Failure {
    |error| Failure::Unreachable(to.target.clone(), error)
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

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<SendRequest<Incoming>> {
    let mut client = hyper::client::conn::http1::Builder::new();
    client.preserve_header_case(true).max_buf_size(MAX_BUFFER);
    let handshake = client.handshake(TokioIo::new(stream)).await;
    let (sender, connection) = handshake.map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}
