//! The journal: one line of JSON for each state of a path, in the order of time. It lies beside the
//! blobs that it names, and its writer keeps it locked.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::node::{Node, Version, as_text};
use crate::event::Digest;
use crate::fs::{Blob, Blobs, create_private_dir, open_private};
use crate::policy::Policy;

pub const FILE: &str = "journal.jsonl";
pub const FORMAT: u32 = 1;

/// The first line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    /// In nanoseconds.
    pub began: i64,
    pub policy: Policy,
    /// The inode and time of birth of the project's folder, which a rename keeps.
    #[serde(default)]
    pub project_identity: Option<(u64, i64)>,
    pub session: String,
    /// In the journal of a restore: the steps that it took back.
    pub undid: Vec<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// `step` is about to change `path`. This also ends an earlier change that has no `After`.
    Before {
        step: u32,
        #[serde(with = "as_text")]
        path: PathBuf,
        node: Node,
    },
    /// The change of `path` is over, and counts as that of `step`.
    After {
        step: u32,
        #[serde(with = "as_text")]
        path: PathBuf,
        node: Node,
    },
    /// The content of a file that an earlier line names by its version alone.
    Content {
        version: Version,
        blob: Blob,
    },
    /// `step` changes a folder that a tool can make again.
    Skipped {
        step: u32,
        #[serde(with = "as_text")]
        folder: PathBuf,
    },
    Carried(Carried),
    /// The journal has no more room, from a call of `step` on. Only ends of changes follow.
    Stopped {
        step: u32,
    },
}

/// `step` moves a secret or a skipped folder to another folder. Neither is saved, so only a rename
/// can take that back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Carried {
    pub step: u32,
    #[serde(with = "as_text")]
    pub from: PathBuf,
    #[serde(with = "as_text")]
    pub to: PathBuf,
    pub inode: u64,
}

pub struct Writer {
    file: File,
    written: u64,
    buffer: Vec<u8>,
    hash: Sha256,
}

/// Makes the private folder `folder`, with a new journal and blob store in it.
pub fn create(folder: &Path, header: &Header) -> io::Result<(Writer, Blobs)> {
    create_private_dir(folder)?;
    let file = open_private(&folder.join(FILE), OpenOptions::new().write(true).create_new(true))?;
    file.lock()?;
    let mut writer = Writer { file, written: 0, buffer: Vec::new(), hash: Sha256::new() };
    let blobs = Blobs::create(folder)?;
    writer.add(header);
    writer.flush().map(|()| (writer, blobs))
}

impl Writer {
    /// Buffers a line until the next [`Self::flush`].
    pub fn add(&mut self, line: &impl Serialize) {
        if serde_json::to_writer(&mut self.buffer, line).is_ok() {
            self.buffer.push(b'\n');
        }
    }

    /// After a failure the lines stay in the buffer, and the next flush writes them again.
    pub fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.buffer, self.written)?;
        self.written += self.buffer.len() as u64;
        self.hash.update(&self.buffer);
        self.buffer.clear();
        Ok(())
    }

    /// Flushes, and waits for the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.flush().and_then(|()| self.file.sync_data())
    }

    /// The digest of the lines that have been written.
    pub fn digest(&self) -> Digest {
        Digest(self.hash.clone().finalize().into())
    }

    /// With the lines that are still in the buffer.
    pub fn size(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Notes that the session is alive, for a reader who finds it killed.
    pub fn touch(&self) {
        // Without it, more of a killed session's last changes count as the user's.
        let _ = self.file.set_modified(SystemTime::now());
    }

    /// Tells readers that no more lines will come.
    pub fn unlock(&self) {
        let _ = self.file.unlock();
    }
}

/// The whole lines of a journal. A kill or a full disk may have cut the last one short.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text)
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..=end])
}

/// Whether the first lines of a journal have the digest `pin`.
pub fn has_prefix(text: &[u8], pin: &Digest) -> bool {
    let is_pinned = |hash: Sha256| hash.finalize()[..] == pin.0;
    let mut hash = Sha256::new();
    is_pinned(Sha256::new_with_prefix(text))
        || lines(text).any(|line| {
            hash.update(line);
            is_pinned(hash.clone())
        })
}
