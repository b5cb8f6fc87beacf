//! The proxy port, which speaks HTTP and SOCKS5.

use std::io;
use std::sync::Arc;

use tokio::time::timeout;

use super::context::Context;
use super::gate::{Caller, Failure, Purpose};
use super::inside::Client;
use super::pump::{self, receive, send};
use super::wire::http::{self, Request};
use super::wire::socks::{self, Reply};
use super::wire::{ParseError, Parsed, REQUEST_TIME};
use super::{forward, ssh, tunnel};
use crate::policy::hosts::Target;

/// Serves one connection to the proxy port.
pub async fn serve(context: Arc<Context>, client: Client) {
    let mut buffer = Vec::new();
    let first = |bytes: &[u8]| match bytes.first() {
        Some(&socks::VERSION) => Ok((None, 0)),
        _ => http::request(bytes).map(|(request, length)| (Some(request), length)),
    };
    let failure = match read(&context, &client, &mut buffer, first).await {
        Ok(None) => return serve_socks(&context, &client, buffer).await.unwrap_or_default(),
        // These two futures are large. Boxing them keeps every tunnel's task small.
        Ok(Some(Request::Plain)) => return Box::pin(forward::serve(context, client, buffer)).await,
        Ok(Some(Request::Git(call))) => {
            return Box::pin(ssh::serve(&context.gate, client, &call)).await;
        }
        Ok(Some(Request::Connect(target))) => {
            match connect(&context, &client, &target, "connect", http::ESTABLISHED, buffer).await {
                Ok(()) => return,
                Err(failure) => failure,
            }
        }
        Err(Some(failure)) => failure,
        Err(None) => return,
    };
    let _ = send(&client.stream, &http::failure(failure.status(), &failure.to_string())).await;
}

/// The client's next message. A malformed one is recorded as a denial and gives its failure.
/// A closed or silent connection gives `Err(None)`.
async fn read<T>(
    context: &Context,
    client: &Client,
    buffer: &mut Vec<u8>,
    parse: impl Fn(&[u8]) -> Parsed<T>,
) -> Result<T, Option<Failure>> {
    match timeout(REQUEST_TIME, receive(&client.stream, buffer, parse)).await {
        Ok(Ok(message)) => Ok(message),
        Ok(Err(ParseError::Refused { why, host })) => {
            Err(Some(context.gate.reject(why, host, client.proc.as_ref())))
        }
        _ => Err(None),
    }
}

async fn serve_socks(
    context: &Arc<Context>,
    client: &Client,
    mut buffer: Vec<u8>,
) -> io::Result<()> {
    let Ok(choice) = read(context, client, &mut buffer, socks::greeting).await else {
        return Ok(());
    };
    send(&client.stream, &choice).await?;
    let outcome = match read(context, client, &mut buffer, socks::request).await {
        Ok(to) => connect(context, client, &to, "socks5", &Reply::Succeeded.bytes(), buffer).await,
        Err(failure) => failure.map_or(Ok(()), Err),
    };
    match outcome {
        Ok(()) => Ok(()),
        Err(Failure::Refused(_)) => send(&client.stream, &Reply::NotAllowed.bytes()).await,
        Err(Failure::Unreachable(..)) => {
            send(&client.stream, &Reply::HostUnreachable.bytes()).await
        }
    }
}

/// Connects a proxy client to `target`, and tells it so with `success`. `early` holds what the
/// client sent after its request.
async fn connect(
    context: &Arc<Context>,
    client: &Client,
    target: &Target,
    protocol: &'static str,
    success: &[u8],
    early: Vec<u8>,
) -> Result<(), Failure> {
    let target = context.stand_ins.restore_name(target);
    if let Some(server) = context.inside.connect_to_server(&target).await {
        if send(&client.stream, success).await.and(send(&server, &early).await).is_ok() {
            pump::join(&client.stream, &server).await;
        }
        return Ok(());
    }
    let opened = context.gate.open(&target, Purpose::Tunnel, Caller::new(client, protocol)).await?;
    if send(&client.stream, success).await.is_ok() {
        tunnel::run(context, client, &target, opened, early).await;
    }
    Ok(())
}
