//! What a path holds at one moment.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::fs::Blob;

/// The largest content that is packed, and that is saved while other calls wait.
pub const SMALL: u64 = 1 << 20;
/// A file that changed within this many nanoseconds could change again and keep its times.
pub const CLOCK_TICK: i64 = 20_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Absent,
    Folder(u32),
    File(FileState),
    Link(#[serde(with = "as_text")] PathBuf),
    /// A git ref, by its value. If it is `packed`, it is a line of `packed-refs` and has no file.
    Ref {
        value: String,
        packed: bool,
    },
    /// A FIFO, a socket or a device. It can be removed, but not brought back.
    Special,
    Secret,
    /// It could not be looked at, or it is still being changed.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileState {
    pub mode: u32,
    pub version: Version,
    /// The ctime, in nanoseconds.
    pub changed: i64,
    /// Its time of birth, or 0. It tells this file from a later one with the same inode.
    pub born: i64,
    /// It has other names too.
    pub linked: bool,
    pub blob: Option<Blob>,
    /// A session's journal knows this content only by its length and time, so a redo restores the time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub known_by_time: bool,
}

/// Identifies a content without reading it. A rename or a change of mode keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version {
    pub inode: u64,
    pub len: u64,
    /// The mtime, in nanoseconds.
    pub modified: i64,
}

impl FileState {
    pub fn of(found: &Metadata) -> Self {
        let nanoseconds =
            |whole: i64, part| whole.saturating_mul(1_000_000_000).saturating_add(part);
        let modified = nanoseconds(found.mtime(), found.mtime_nsec());
        Self {
            mode: found.mode() & 0o7777,
            version: Version { inode: found.ino(), len: found.len(), modified },
            changed: nanoseconds(found.ctime(), found.ctime_nsec()),
            born: found.created().map_or(0, self::nanoseconds),
            linked: found.nlink() > 1,
            blob: None,
            known_by_time: false,
        }
    }

    pub fn identity(&self) -> (u64, i64) {
        (self.version.inode, self.born)
    }

    /// Whether nothing at all has happened to the file between the two.
    pub fn is_untouched_since(&self, earlier: &Self) -> bool {
        (self.version, self.changed) == (earlier.version, earlier.changed)
    }
}

impl Node {
    pub fn file(&self) -> Option<&FileState> {
        match self {
            Self::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    pub fn is_absent(&self) -> bool {
        *self == Self::Absent
    }

    /// Whether it has no entry in its folder.
    pub fn has_no_entry(&self) -> bool {
        matches!(self, Self::Absent | Self::Ref { packed: true, .. })
    }

    pub fn ref_value(&self) -> Option<&str> {
        match self {
            Self::Ref { value, .. } => Some(value),
            _ => None,
        }
    }

    /// Whether this is still what `earlier` was, as far as that shows without reading a file.
    pub fn is_still(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::File(now), Self::File(then)) => {
                (now.version, now.mode) == (then.version, then.mode)
            }
            _ => self == earlier,
        }
    }
}

/// A time as a file's times are kept.
pub fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// A path as JSON text, with `%` and the bytes beyond ASCII percent-encoded.
pub mod as_text {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
    use serde::{Deserialize, Deserializer, Serializer};

    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&percent_encode(path.as_os_str().as_bytes(), ESCAPED))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(OsString::from_vec(percent_decode_str(&text).collect()).into())
    }
}
