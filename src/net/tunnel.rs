//! Tunnels: connections whose bytes pass unchanged between a sandboxed client and a server.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::context::Context;
use super::gate::{Caller, Failure, Opened, Purpose};
use super::inside::Client;
use super::intercept;
use super::meter::Direction;
use super::pump::{self, receive, send};
use super::rules::Refusal;
use super::wire::{ParseError, REQUEST_TIME, http, tls};
use crate::policy::hosts::{Host, Target};

/// How long to wait for a refused client's first bytes, to answer in its protocol.
const FIRST_BYTES: Duration = Duration::from_millis(500);

/// Serves a client that used no proxy, and believes that it is already connected to `target`.
pub async fn serve_direct(context: Arc<Context>, client: Client, target: Target) {
    let sending = context.sending.try_read();
    let opened = context.gate.open(&target, Purpose::Tunnel, Caller::new(&client, "direct")).await;
    drop(sending);
    let refusal = match opened {
        Ok(opened) => return run(&context, &client, &target, opened, Vec::new()).await,
        Err(Failure::Unreachable(..)) => return pump::reset(&client.stream),
        Err(refusal) => refusal,
    };
    let explain = |bytes: &[u8]| {
        if bytes.starts_with(&tls::HANDSHAKE) {
            return Ok((tls::ACCESS_DENIED.to_vec(), 0));
        }
        http::request(bytes).map(|_| (http::failure(refusal.status(), &refusal.to_string()), 0))
    };
    match timeout(FIRST_BYTES, receive(&client.stream, &mut Vec::new(), explain)).await {
        Ok(Ok(answer)) => send(&client.stream, &answer).await.unwrap_or_default(),
        _ => pump::reset(&client.stream),
    }
}

/// Carries bytes both ways. `first` holds the client's bytes that were already read.
pub async fn run(
    context: &Arc<Context>,
    client: &Client,
    target: &Target,
    opened: Opened,
    mut first: Vec<u8>,
) {
    let target = &intercept::as_configured(context, target);
    let intercepts = |tls| intercept::applies(context, client, target, tls);
    if intercepts(true) || intercepts(false) {
        // The server speaks HTTP, so the client speaks first.
        let hello = check_server_name(context, client, target, &mut first);
        let Ok(Ok(())) = timeout(REQUEST_TIME, hello).await else { return };
        let tls = first.starts_with(&tls::HANDSHAKE);
        if intercepts(tls) {
            // The future is large. Boxing it keeps every other tunnel's task small.
            let _ = Box::pin(intercept::serve(context, client, (target, tls), opened, first)).await;
            return;
        }
    }
    let Opened { stream: server, flow, .. } = &opened;
    let sending = context.sending.try_read();
    let out = async {
        let _sending = sending;
        if matches!(target.host, Host::Name(_)) && !target.host.is_loopback() {
            check_server_name(context, client, target, &mut first).await?;
        }
        flow.charge(Direction::Out, first.len())?;
        send(server, &std::mem::take(&mut first)).await?;
        pump::copy(&client.stream, server, Some((flow, Direction::Out))).await
    };
    let back = pump::copy(server, &client.stream, Some((flow, Direction::In)));
    pump::duplex([&client.stream, server], out, back).await;
}

/// Holds a TLS hello back until its name (SNI) is known to be the allowed host. Many sites
/// share an address, and that name chooses among them.
async fn check_server_name(
    context: &Context,
    client: &Client,
    target: &Target,
    first: &mut Vec<u8>,
) -> io::Result<()> {
    let why = match receive(&client.stream, first, tls::server_name).await {
        Ok(Some(name))
            if name != target.host && !(name.is_loopback() && target.host.is_loopback()) =>
        {
            format!("its TLS hello names {name}")
        }
        Err(ParseError::Refused { why, .. }) => format!("its TLS hello is refused: {why}"),
        // The stream ended within a hello, which the server would not act on.
        Ok(_) | Err(ParseError::Incomplete) => return Ok(()),
    };
    context.gate.deny(Refusal::new(target, why), client.proc.as_ref());
    send(&client.stream, &tls::ACCESS_DENIED).await?;
    Err(io::ErrorKind::PermissionDenied.into())
}
