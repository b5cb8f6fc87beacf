//! What is at a path, read and written without following a link that a sandbox could have planted.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::event::Digest;
use crate::fs::{open_beneath, open_no_symlinks, read_no_symlinks};
use crate::redact::Redactor;

/// The largest file that is held.
pub const MAX_BYTES: u64 = 16 << 20;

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

    /// Makes this the content of `path`. A file is changed in place: a rename would detach the
    /// mounts that protect it in running sessions.
    pub fn put(&self, path: &Path) -> io::Result<()> {
        self.put_with(path, 0o777)
    }

    /// As [`Self::put`], with no more than `mode` for what it has to create.
    pub(super) fn put_with(&self, path: &Path, mode: u32) -> io::Result<()> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let folder = make_folder(folder, mode)?;
        let found =
            open_beneath(&folder, Path::new(name), OFlags::PATH).and_then(|it| it.metadata()).ok();
        // Through a hard link, the change would reach another file too.
        let in_place = matches!(self, Self::File { .. })
            && found
                .as_ref()
                .is_some_and(|it| it.is_file() && it.nlink() == 1 && it.mode() & 0o200 != 0);
        if found.is_some() && !in_place {
            rustix::fs::unlinkat(&folder, name, AtFlags::empty())?;
        }
        match self {
            Self::Absent => Ok(()),
            Self::Link(target) => Ok(rustix::fs::symlinkat(target, &folder, name)?),
            Self::File { bytes, executable } => {
                if !in_place {
                    let mode = Mode::from_raw_mode(mode & 0o666);
                    rustix::fs::mknodat(&folder, name, FileType::RegularFile, mode, 0)?;
                }
                let mut file = open_beneath(&folder, Path::new(name), OFlags::WRONLY)?;
                file.write_all(bytes)?;
                file.set_len(bytes.len() as u64)?;
                set_executable(&file, *executable)
            }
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
        match whole.is_empty() {
            true => redactor.redact(&diff).into_owned(),
            false => format!(
                "WARNING: masked text may be code; `vetto review` shows it whole\n{}\nthose lines, whole:\n{}\n",
                redactor.redact(&diff).trim_end(),
                whole.join("\n")
            ),
        }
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

/// Lets those who may read `file` execute it, or nobody.
pub fn set_executable(file: &File, executable: bool) -> io::Result<()> {
    match file.metadata()?.mode() & 0o777 {
        mode if (mode & 0o100 != 0) == executable => Ok(()),
        mode if executable => {
            file.set_permissions(Permissions::from_mode(mode | (mode & 0o444) >> 2))
        }
        mode => file.set_permissions(Permissions::from_mode(mode & 0o666)),
    }
}

/// Opens the folder at `path`, making it and its parents if need be.
fn make_folder(path: &Path, mode: u32) -> io::Result<File> {
    let open = || open_no_symlinks(path, OFlags::PATH | OFlags::DIRECTORY);
    match (open(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            rustix::fs::mkdirat(make_folder(parent, mode)?, name, Mode::from_raw_mode(mode))?;
            open()
        }
        (opened, _) => opened,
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
