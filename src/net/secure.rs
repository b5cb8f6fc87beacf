//! TLS from the broker to a server, for the relay and for `https` URLs that are sent to the proxy.

use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::agent::TOOLCHAINS;
use crate::policy::hosts::Host;

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange; aws-lc would slow every start with a constructor"
)]
pub fn tls_client(roots: RootCertStore) -> Result<Arc<ClientConfig>, rustls::Error> {
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(config.with_no_client_auth().into())
}

/// Starts TLS with the server `host`, verified against this machine's certificate authorities.
pub async fn secure<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    host: &Host,
) -> io::Result<TlsStream<S>> {
    static CONNECTOR: LazyLock<Result<TlsConnector, rustls::Error>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        // Where the agents themselves would find a company's own authority.
        for file in TOOLCHAINS.extra_certificates.iter().map(std::env::var_os) {
            let extra =
                rustls_native_certs::load_certs_from_paths(file.as_deref().map(Path::new), None);
            roots.add_parsable_certificates(extra.certs);
        }
        Ok(tls_client(roots)?.into())
    });
    let name = match host {
        Host::Name(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
        Host::Address(address) => ServerName::from(*address),
    };
    CONNECTOR.clone().map_err(io::Error::other)?.connect(name, stream).await
}
