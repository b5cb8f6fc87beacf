//! The hash of a log's last line, kept outside the log so that a cut tail shows.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{HEAD, lines};
use crate::event::{Digest, FORMAT};
use crate::state::DenialCounts;

/// A head to compare a log with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub hash: Digest,
    pub seq: Option<u64>,
    /// Where it was kept, such as `history.jsonl`.
    pub source: String,
}

/// `head.json`, which the writer overwrites after every write to the log. A running or killed
/// session has no other head, since the history gets one only at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HeadFile {
    v: u32,
    pub seq_max: u64,
    pub chain_head: Digest,
    #[serde(default)]
    pub denials: DenialCounts,
}

/// Each version is padded to this size, so one write replaces it and needs no new space.
const SIZE: usize = 448;

impl HeadFile {
    pub fn new(seq_max: u64, chain_head: Digest, denials: DenialCounts) -> Self {
        Self { v: FORMAT, seq_max, chain_head, denials }
    }

    pub fn write(&self, file: &File) -> io::Result<()> {
        let mut bytes = [b' '; SIZE];
        serde_json::to_writer(&mut bytes[..], self)?;
        bytes[SIZE - 1] = b'\n';
        file.write_all_at(&bytes, 0)
    }

    pub fn read(folder: &Path) -> Option<Self> {
        let file = lines::open(&folder.join(HEAD)).ok()?;
        let read = || {
            let mut bytes = [b' '; SIZE];
            file.read_at(&mut bytes, 0).ok().map(|_| bytes)
        };
        // A read can overlap a write; two that agree did not.
        let bytes = (0..100).find_map(|_| read().filter(|bytes| read().as_ref() == Some(bytes)))?;
        serde_json::from_slice(&bytes[lines::content(&bytes)]).ok()
    }

    pub fn head(&self) -> Head {
        Head { hash: self.chain_head, seq: Some(self.seq_max), source: HEAD.into() }
    }
}
