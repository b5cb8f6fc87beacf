//! What all parts of one session's home share.

use std::fs::File;
use std::io;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::fs::Folder;
use crate::policy::{Places, Policy};
use crate::redact::Redactor;

pub const FOLDER: &str = "home-1";

pub struct HomeContext {
    pub policy: Policy,
    pub places: Places,
    pub redactor: Redactor,
    /// The project's folder `home-1`.
    pub top: Folder,
}

impl HomeContext {
    pub fn open(policy: &Policy, places: &Places, redactor: &Redactor) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            policy: policy.clone(),
            places: places.clone(),
            redactor: redactor.clone(),
            top: Folder::trusted(&places.shared_store().join(FOLDER))?,
        }))
    }

    /// Keeps other sessions of the project from moving state until the file is dropped.
    pub fn lock(&self) -> io::Result<File> {
        lock(&self.top)
    }
}

/// See [`HomeContext::lock`].
pub fn lock(top: &Folder) -> io::Result<File> {
    let file = top.lock_file("lock")?;
    file.lock()?;
    Ok(file)
}

/// A file name that identifies `what` without showing it.
pub fn hashed_name(what: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(what))
}
