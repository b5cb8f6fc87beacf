//! The names of git's objects.

use sha2::Digest;

/// The first bytes of an [`Oid`], as vetto's own lists store it.
pub type ShortId = [u8; 16];

/// An object's name: its SHA-1 or SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Oid {
    bytes: [u8; 32],
    len: usize,
}

impl Oid {
    pub fn from_bytes(name: &[u8]) -> Option<Self> {
        if !matches!(name.len(), 20 | 32) {
            return None;
        }
        let mut bytes = [0; 32];
        bytes[..name.len()].copy_from_slice(name);
        Some(Self { bytes, len: name.len() })
    }

    pub fn from_hex(text: &[u8]) -> Option<Self> {
        Self::from_bytes(&hex::decode(text).ok()?)
    }

    /// The name of an object of `kind`, such as `blob`, in a repository whose names have `len` bytes.
    pub fn of(kind: &str, content: &[u8], len: usize) -> Self {
        let header = format!("{kind} {}\0", content.len());
        let mut bytes = [0; 32];
        if len == 32 {
            bytes = sha2::Sha256::new_with_prefix(header).chain_update(content).finalize().into();
        } else {
            let hash = sha1::Sha1::new_with_prefix(header).chain_update(content).finalize();
            bytes[..20].copy_from_slice(&hash);
        }
        Self { bytes, len }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn short(&self) -> ShortId {
        std::array::from_fn(|at| self.bytes[at])
    }
}

impl std::fmt::Display for Oid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&hex::encode(self.as_bytes()))
    }
}

impl std::fmt::Debug for Oid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
