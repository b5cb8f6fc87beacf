//! The certificate authorities that the host trusts.

use std::env;
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use rustls_native_certs::load_certs_from_paths;

use crate::agent::TOOLCHAINS;

/// Where distributions keep the system's authorities, in one file.
const SYSTEM_FILES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The variables that name a file or folders of authorities.
pub fn variables() -> impl Iterator<Item = &'static str> {
    TOOLCHAINS.certificates.iter().map(String::as_str)
}

/// The system's authorities, with those that the environment names and those in `extra` files.
/// A variable adds to the system's, since it often holds a company's own authority and no other.
pub fn trusted(extra: &[PathBuf]) -> Vec<CertificateDer<'static>> {
    let system = SYSTEM_FILES.into_iter().find(|file| Path::new(file).exists());
    let mut paths = [extra, &[system.unwrap_or("/etc/ssl/certs").into()]].concat();
    for value in variables().filter_map(env::var_os) {
        paths.extend(env::split_paths(&value));
    }
    paths.sort();
    paths.dedup();
    let mut certificates = Vec::from_iter(paths.iter().flat_map(|path| certificates_at(path)));
    certificates.sort_by(|a, b| a[..].cmp(&b[..]));
    certificates.dedup();
    certificates
}

/// The certificates in a PEM file, or in a folder of such files.
pub fn certificates_at(path: &Path) -> Vec<CertificateDer<'static>> {
    let (file, folder) = if path.is_dir() { (None, Some(path)) } else { (Some(path), None) };
    load_certs_from_paths(file, folder).certs
}
