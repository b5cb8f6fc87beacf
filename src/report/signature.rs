//! Detached Ed25519 signatures of reports. Keys and signatures are in OpenSSL's formats, so they
//! can be checked without vetto. A signature shows who wrote a report, not that it is true.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};

use crate::fs::{create_private_dir, replace_private};
use crate::store::{self, cannot};

/// A PEM label, and the DER that comes before an Ed25519 key's 32 bytes (RFC 8410).
struct PemFormat(&'static str, &'static [u8]);
const PRIVATE: PemFormat =
    PemFormat("PRIVATE KEY", b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20");
const PUBLIC: PemFormat =
    PemFormat("PUBLIC KEY", b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00");

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] store::Error),
    #[error("{} is not an Ed25519 {} in PEM", .0.display(), .1.to_lowercase())]
    Key(PathBuf, &'static str),
}

impl PemFormat {
    fn write(&self, key: &[u8; 32]) -> String {
        let Self(label, prefix) = self;
        format!(
            "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
            BASE64_STANDARD.encode([*prefix, key].concat())
        )
    }

    fn read(&self, path: &Path) -> Result<[u8; 32], Error> {
        let text = fs::read_to_string(path).map_err(cannot("read", path))?;
        let body: String =
            text.split("-----").nth(2).unwrap_or_default().split_whitespace().collect();
        let der = BASE64_STANDARD.decode(body).unwrap_or_default();
        der.strip_prefix(self.1)
            .and_then(|key| key.try_into().ok())
            .ok_or_else(|| Error::Key(path.into(), self.0))
    }
}

/// Where the signature of `report` is kept.
pub fn beside(report: &Path) -> PathBuf {
    report.with_added_extension("sig")
}

pub struct Signer(SigningKey);

impl Signer {
    /// The user's key, `signing.key`, made on first use. Its public half is put in `signing.pub`.
    pub fn of(vetto_home: &Path) -> Result<Self, Error> {
        let (private, public) = (vetto_home.join("signing.key"), vetto_home.join("signing.pub"));
        if !private.exists() {
            create_key(vetto_home, &private).map_err(cannot("create", &private))?;
        }
        let key = SigningKey::from_bytes(&PRIVATE.read(&private)?);
        let verifying = key.verifying_key().to_bytes();
        if PUBLIC.read(&public).ok() != Some(verifying) {
            replace_private(&public, PUBLIC.write(&verifying).as_bytes())
                .map_err(cannot("write", &public))?;
        }
        Ok(Self(key))
    }

    pub fn sign(&self, report: &[u8]) -> [u8; 64] {
        self.0.sign(report).to_bytes()
    }
}

/// Of two sessions that race to make the key, both use the first one's.
fn create_key(vetto_home: &Path, path: &Path) -> io::Result<()> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
    create_private_dir(vetto_home)?;
    let mut file = tempfile::NamedTempFile::new_in(vetto_home)?;
    file.write_all(PRIVATE.write(&seed).as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => Err(refused.error),
        _ => Ok(()),
    }
}

/// Whether the signature beside `report` is that of the key in the file `public`.
pub fn verify(report: &Path, public: &Path) -> Result<bool, Error> {
    let key = VerifyingKey::from_bytes(&PUBLIC.read(public)?)
        .map_err(|_| Error::Key(public.into(), PUBLIC.0))?;
    let read = |path: &Path| fs::read(path).map_err(cannot("read", path));
    let (text, signature) = (read(report)?, read(&beside(report))?);
    Ok(Signature::from_slice(&signature)
        .and_then(|signature| key.verify_strict(&text, &signature))
        .is_ok())
}
