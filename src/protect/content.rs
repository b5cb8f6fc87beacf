//! What is at a path, read without following a link that a sandbox could have planted.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::event::Digest;
use crate::fs::{open_no_symlinks, read_no_symlinks};
use crate::redact::Redactor;

/// The largest file that is held.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    #[default]
    Absent,
    File {
        #[serde(with = "as_base64")]
        bytes: Vec<u8>,
        executable: bool,
    },
    Link(OsString),
}

impl Content {
    pub const EMPTY_FILE: Self = Self::File { bytes: Vec::new(), executable: false };

    /// What the host has at `path`, which is absolute.
    pub fn at(path: &Path) -> io::Result<Self> {
        let open = match open_no_symlinks(path, OFlags::PATH) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::Absent),
            opened => opened?,
        };
        let found = open.metadata()?;
        if found.is_symlink() {
            let target = rustix::fs::readlinkat(&open, "", Vec::new())?;
            return Ok(Self::Link(std::ffi::OsStr::from_bytes(target.as_bytes()).into()));
        }
        Ok(Self::File {
            bytes: read_no_symlinks(path, MAX_BYTES)?,
            executable: found.mode() & 0o100 != 0,
        })
    }

    /// What git would store for it.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Absent => &[],
            Self::File { bytes, .. } => bytes,
            Self::Link(target) => target.as_bytes(),
        }
    }

    pub fn is_executable(&self) -> bool {
        matches!(self, Self::File { executable: true, .. })
    }

    pub(super) fn digest(&self) -> Digest {
        let kind = [*self == Self::Absent, matches!(self, Self::Link(_)), self.is_executable()];
        Digest::of(&[&kind.map(u8::from), self.bytes()].concat())
    }

    pub fn is_empty_file(&self) -> bool {
        matches!(self, Self::File { bytes, .. } if bytes.is_empty())
    }

    /// Its mode in one of git's trees.
    pub fn git_mode(&self) -> u32 {
        match self {
            Self::Link(_) => libc::S_IFLNK,
            _ if self.is_executable() => libc::S_IFREG | 0o755,
            _ => libc::S_IFREG | 0o644,
        }
    }

    /// The unified diff from this to `new`, redacted but not escaped. What only looks like a
    /// secret could be code, so an added line that hides more than a plain token is repeated whole.
    pub fn diff(&self, new: &Self, redactor: &Redactor) -> String {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._~+/=:@-".contains(&byte);
        let hides_code = |line: &str| {
            line.starts_with('+')
                && redactor.find(line.as_bytes()).into_iter().any(|at| !line[at].bytes().all(plain))
        };
        let diff = self.plain_diff(new);
        let whole: Vec<_> = diff.lines().filter(|line| hides_code(line)).collect();
        if whole.is_empty() {
            return redactor.redact(&diff).into_owned();
        }
        format!(
            "WARNING: masked text may be code; `vetto review` shows it whole\n{}\nthose lines, whole:\n{}\n",
            redactor.redact(&diff).trim_end(),
            whole.join("\n")
        )
    }

    fn plain_diff(&self, new: &Self) -> String {
        let kind = |content: &Self| match content {
            Self::Absent => "nothing",
            Self::File { executable: true, .. } => "an executable file",
            Self::File { .. } => "a file",
            Self::Link(_) => "a link",
        };
        let (before, after) =
            (String::from_utf8_lossy(self.bytes()), String::from_utf8_lossy(new.bytes()));
        let lines = similar::TextDiff::configure()
            .timeout(Duration::from_millis(200))
            .diff_lines(&*before, &*after);
        let lines = lines.unified_diff().missing_newline_hint(false).to_string();
        match (kind(self), kind(new)) {
            (old, new) if old == new => lines,
            (old, new) => format!("was {old}, becomes {new}\n{lines}"),
        }
    }
}

mod as_base64 {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
