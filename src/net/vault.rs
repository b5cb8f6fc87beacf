//! Keys stored for the relay, each sealed with AES-256-GCM under a master key that is never stored.
//! The name and host are the associated data, so an entry cannot be pointed at another host.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::fs::{create_private_dir, replace_private};
use crate::policy::hosts::SecretRoute;

/// The only place that the master key comes from.
pub const MASTER_KEY: &str = "VETTO_MASTER_KEY";
const FILE: &str = "secrets.json";
const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: {1}")]
    File(PathBuf, io::Error),
    #[error(
        "set {MASTER_KEY} to 32 bytes, in hex or base64; `openssl rand -hex 32` makes a new one"
    )]
    MasterKey,
    #[error("cannot open the stored {0}: {MASTER_KEY} is not its key, or the entry was changed")]
    Sealed(String),
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// `NAME@HOST`.
    route: String,
    nonce: String,
    sealed: String,
}

#[derive(Serialize, Deserialize)]
pub struct Vault {
    v: u32,
    secrets: Vec<Entry>,
}

fn cipher(master: Option<&str>) -> Result<Aes256Gcm, Error> {
    let text = master.unwrap_or_default().trim();
    let bytes = hex::decode(text).ok().or_else(|| BASE64_STANDARD.decode(text).ok());
    bytes.and_then(|bytes| Aes256Gcm::new_from_slice(&bytes).ok()).ok_or(Error::MasterKey)
}

impl Entry {
    fn open(&self, master: Option<&str>) -> Result<String, Error> {
        let cipher = cipher(master)?;
        let open = || {
            let nonce: [u8; 12] = hex::decode(&self.nonce).ok()?.try_into().ok()?;
            let payload =
                Payload { msg: &hex::decode(&self.sealed).ok()?, aad: self.route.as_bytes() };
            String::from_utf8(cipher.decrypt(&nonce.into(), payload).ok()?).ok()
        };
        open().ok_or_else(|| Error::Sealed(self.route.clone()))
    }
}

impl Vault {
    pub fn read(vetto_home: &Path) -> Result<Self, Error> {
        let path = vetto_home.join(FILE);
        let parse = |text: String| match serde_json::from_str(text.trim_start_matches('\u{feff}'))?
        {
            vault @ Self { v: FORMAT, .. } => Ok(vault),
            Self { v, .. } => Err(io::Error::other(format!("format {v} needs a newer vetto"))),
        };
        match fs::read_to_string(&path).and_then(parse) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self { v: FORMAT, secrets: Vec::new() })
            }
            read => read.map_err(|error| Error::File(path, error)),
        }
    }

    /// Changes the stored keys, all at once and one writer at a time.
    pub fn update<T>(
        vetto_home: &Path,
        change: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let path = vetto_home.join(FILE);
        let failed = |error| Error::File(path.clone(), error);
        let folder = create_private_dir(vetto_home).and_then(|()| File::open(vetto_home));
        let _locked = folder.and_then(|folder| folder.lock().map(|()| folder)).map_err(failed)?;
        let mut vault = Self::read(vetto_home)?;
        let result = change(&mut vault)?;
        let text = serde_json::to_vec_pretty(&vault).map_err(io::Error::from);
        text.and_then(|text| replace_private(&path, &text)).map_err(failed)?;
        Ok(result)
    }

    pub fn get(&self, route: &SecretRoute, master: Option<&str>) -> Result<Option<String>, Error> {
        let route = route.to_string();
        self.secrets.iter().find(|entry| entry.route == route).map(|e| e.open(master)).transpose()
    }

    /// Each entry's `NAME@HOST` and its value.
    pub fn entries(&self, master: Option<&str>) -> Vec<(&str, Result<String, Error>)> {
        self.secrets.iter().map(|entry| (entry.route.as_str(), entry.open(master))).collect()
    }

    /// Fails unless `master` is a valid key that opens every stored entry.
    pub fn check(&self, master: Option<&str>) -> Result<(), Error> {
        cipher(master)?;
        self.secrets.iter().try_for_each(|entry| entry.open(master).map(drop))
    }

    pub fn set(
        &mut self,
        route: &SecretRoute,
        value: &str,
        master: Option<&str>,
    ) -> Result<(), Error> {
        self.check(master)?;
        let (route, mut nonce) = (route.to_string(), [0; 12]);
        let random = getrandom::fill(&mut nonce);
        random.map_err(|error| {
            Error::File("getrandom".into(), io::Error::other(error.to_string()))
        })?;
        let payload = Payload { msg: value.as_bytes(), aad: route.as_bytes() };
        let sealed = cipher(master)?.encrypt(&nonce.into(), payload);
        let sealed = hex::encode(sealed.map_err(|_| Error::Sealed(route.clone()))?);
        self.remove(|own| own == route);
        self.secrets.push(Entry { route, nonce: hex::encode(nonce), sealed });
        Ok(())
    }

    /// Removes the entries whose `NAME@HOST` is chosen, and gives their number.
    pub fn remove(&mut self, chosen: impl Fn(&str) -> bool) -> usize {
        self.secrets.extract_if(.., |entry| chosen(&entry.route)).count()
    }
}
