//! TLS from the broker to a server.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::roots;
use crate::policy::hosts::Host;

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange; aws-lc would slow every start with a constructor"
)]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn tls_client(roots: RootCertStore) -> Result<Arc<ClientConfig>, rustls::Error> {
    let config = ClientConfig::builder_with_provider(provider());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(config.with_no_client_auth().into())
}

/// Verifies servers against the host's certificate authorities, which it reads at its first use.
#[derive(Default)]
pub struct Connector {
    /// Files of more authorities to trust.
    pub authorities: Vec<PathBuf>,
    tls: OnceLock<Result<TlsConnector, rustls::Error>>,
}

impl Connector {
    pub fn new(authorities: Vec<PathBuf>) -> Self {
        Self { authorities, tls: OnceLock::new() }
    }

    /// Starts TLS with the server `host`.
    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        host: &Host,
    ) -> io::Result<TlsStream<S>> {
        let name = match host {
            Host::Name(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
            Host::Address(address) => ServerName::from(*address),
        };
        let tls = self.tls.get_or_init(|| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots::trusted(&self.authorities));
            Ok(tls_client(store)?.into())
        });
        tls.clone().map_err(io::Error::other)?.connect(name, stream).await
    }
}
