//! Tunnels to a server that the user has a credential for. The broker answers in the server's
//! place, so that it can add the credential to the requests.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustls::AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::address::loopbacks;
use super::context::Context;
use super::forward::{Forwarder, replay};
use super::gate::Opened;
use super::inside::Client;
use super::rules::{Refusal, localhost};
use super::wire::REQUEST_TIME;
use crate::policy::hosts::Target;

/// `target` as the user's settings spell it. A connection to a host port is for `localhost`, even
/// if its client asked for `127.0.0.1`.
pub fn as_configured(context: &Context, target: &Target) -> Target {
    let has_credential =
        |it: &Target| [true, false].iter().any(|tls| context.has_credential(it, *tls));
    if *target != localhost(target.port) || has_credential(target) {
        return target.clone();
    }
    let addresses =
        loopbacks(target.port).map(|at| Target { host: at.ip().into(), port: at.port() });
    addresses.into_iter().find(has_credential).unwrap_or_else(|| target.clone())
}

/// Whether the broker has something to add for `client` at `target`. Java takes its authorities
/// from no variable, and uses none of the settings that hold these credentials.
pub fn applies(context: &Context, client: &Client, target: &Target, tls: bool) -> bool {
    context.has_credential(target, tls)
        && client.proc.as_ref().is_none_or(|proc| proc.comm.as_str() != "java")
}

/// Serves `client`, whose `first` bytes were already read, in the place of the `opened` server.
pub async fn serve(
    context: &Arc<Context>,
    client: &Client,
    (target, tls): (&Target, bool),
    opened: Opened,
    first: Vec<u8>,
) -> io::Result<()> {
    // The HTTP server must own its socket, since an upgraded connection outlives it.
    let stream = TcpStream::from_std(client.stream.as_fd().try_clone_to_owned()?.into())?;
    let (stream, proc) = (replay(first, stream), client.proc.as_ref());
    let forwarder = || Forwarder::for_tunnel(context.clone(), proc.cloned(), target, tls, opened);
    match context.credentials.acceptor() {
        Some(acceptor) if tls => match timeout(REQUEST_TIME, acceptor.accept(stream)).await? {
            Ok(stream) => forwarder().await.serve(stream).await,
            Err(error) if is_distrust(&error) => {
                let why = "vetto adds your credential for this server, and the program does not \
                    trust the authorities in $SSL_CERT_FILE";
                let fix = Some("--uncover or --deny of the file that has the credential".into());
                context.gate.deny(Refusal { fix, ..Refusal::new(target, why) }, proc);
            }
            Err(error) => return Err(error),
        },
        _ => forwarder().await.serve(stream).await,
    }
    Ok(())
}

/// Whether a handshake failed because the client refused the session's certificate.
fn is_distrust(error: &io::Error) -> bool {
    matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(rustls::Error::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown))
    )
}
