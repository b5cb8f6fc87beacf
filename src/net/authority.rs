//! The session's certificate authority, with which the broker answers for the servers whose
//! credentials it adds. Its key signs one certificate, for those servers, and is then dropped.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::TlsAcceptor;

use super::roots;
use super::secure::provider;
use crate::policy::hosts::Host;

/// Its file adds to Node's own authorities.
const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

/// The variables that override `cafile` and its like. npm and Yarn ignore [`NODE_VARIABLE`] once
/// their own settings name a file.
const SETTING_VARIABLES: [&str; 2] = ["npm_config_cafile", "YARN_HTTPS_CA_FILE_PATH"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot make the session's certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot use the session's certificate: {0}")]
    Tls(#[from] rustls::Error),
}

pub struct Authority {
    certificate: CertificateDer<'static>,
    pub(super) acceptor: TlsAcceptor,
}

/// A file of authorities for the sandbox, and the variables that must hold its path.
pub struct TrustFile {
    pub name: &'static str,
    pub content: Vec<u8>,
    pub variables: Vec<&'static str>,
}

impl Authority {
    pub fn new<'a>(hosts: impl Iterator<Item = &'a Host>) -> Result<Self, Error> {
        let mut own = CertificateParams::default();
        own.distinguished_name.push(DnType::CommonName, "vetto session authority");
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate()?)?;

        let mut names = Vec::from_iter(hosts.map(|host| match host {
            Host::Name(name) => name.clone(),
            Host::Address(address) => address.to_string(),
        }));
        names.sort();
        names.dedup();
        let mut server = CertificateParams::new(names)?;
        server.distinguished_name.push(DnType::CommonName, "vetto relay");
        server.use_authority_key_identifier_extension = true;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![server.signed_by(&key, &issuer)?.der().clone()];

        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { certificate: issuer.der().clone(), acceptor: Arc::new(config).into() })
    }

    /// The files by which the sandbox's tools trust this authority, besides what they trust on the
    /// host. `configured` are the files of authorities that the user's settings name.
    pub fn trust_files(&self, configured: &[PathBuf]) -> Vec<TrustFile> {
        let file = |name, mut certificates: Vec<_>, variables| {
            certificates.push(self.certificate.clone());
            TrustFile { name, content: pem(&certificates), variables }
        };
        let names_bundle = |name: &&str| *name != NODE_VARIABLE && !name.ends_with("_DIR");
        let mut variables = Vec::from_iter(roots::variables().filter(names_bundle));
        if !configured.is_empty() {
            variables.extend(SETTING_VARIABLES);
        }
        // Node parses its file at every start, so that one is kept short.
        let for_node = std::env::var_os(NODE_VARIABLE).unwrap_or_default();
        vec![
            file("ca-bundle.pem", roots::trusted(configured), variables),
            file("ca-extra.pem", roots::certificates_at(Path::new(&for_node)), vec![NODE_VARIABLE]),
        ]
    }
}

fn pem(certificates: &[CertificateDer<'_>]) -> Vec<u8> {
    let mut text = String::new();
    for certificate in certificates {
        text.push_str("-----BEGIN CERTIFICATE-----\n");
        for line in certificate.chunks(48) {
            BASE64_STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text.push_str("-----END CERTIFICATE-----\n");
    }
    text.into_bytes()
}
