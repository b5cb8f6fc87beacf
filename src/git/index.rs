//! Reads git's index (gitformat-index, versions 2 to 4). vetto never writes it.

use std::cell::RefCell;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use rustix::fs::OFlags;

use super::{Oid, Repository, ShortId, id_len, number};
use crate::fs::{changed_at, open_no_symlinks, read_no_symlinks};

const MAX_BYTES: u64 = 1 << 30;

/// The length of the ten numbers from `stat` with which an entry starts. Its object's name and
/// its flags follow.
const STAT: usize = 40;
/// Where the mode is among those.
const MODE: usize = 24;
/// In the first byte of the flags.
const EXTENDED: u8 = 0x40;
const IN_CONFLICT: u8 = 0x30;

#[derive(Debug, Default)]
pub struct Index {
    top: PathBuf,
    id_len: usize,
    /// The file, and after it the shared part if the index is split.
    bytes: Vec<u8>,
    names: Vec<u8>,
    /// The place of each in `names` and in `bytes`. Sorted by name.
    entries: Vec<(Range<usize>, usize)>,
}

/// The index that was read last. Its file stays open, so that no later one gets its inode.
struct Cached {
    _file: File,
    key: (PathBuf, u64, SystemTime),
    index: Rc<Index>,
}

impl Index {
    /// An index that is missing or damaged tracks nothing, so that its secrets are covered.
    pub fn of(repository: &Repository) -> Self {
        Self::at(repository, &repository.git_dir.join("index"))
    }

    /// As [`Self::of`], for callers that ask about one file after another.
    pub fn cached(repository: &Repository) -> Rc<Self> {
        thread_local!(static LAST: RefCell<Option<Cached>> = const { RefCell::new(None) });
        let opened = open_no_symlinks(&repository.git_dir.join("index"), OFlags::PATH);
        let Ok((found, file)) = opened.and_then(|file| Ok((file.metadata()?, file))) else {
            return Rc::default();
        };
        let key = (repository.top.clone(), found.ino(), changed_at(&found));
        LAST.with_borrow_mut(|last| {
            last.take_if(|it| it.key != key);
            let read = || Cached { _file: file, key, index: Rc::new(Self::of(repository)) };
            last.get_or_insert_with(read).index.clone()
        })
    }

    /// As [`Self::of`], from the file at `path`.
    pub fn at(repository: &Repository, path: &Path) -> Self {
        let id_len = id_len(&repository.common_dir);
        let mut index = Self { top: repository.top.clone(), id_len, ..Self::default() };
        let whole = read_no_symlinks(path, MAX_BYTES).ok().and_then(|bytes| {
            let shared = shared_id(index.parse(&bytes)?, id_len).map(hex::encode);
            index.bytes = bytes;
            if let Some(id) = shared {
                let shared = path.with_file_name(format!("sharedindex.{id}"));
                let bytes = read_no_symlinks(&shared, MAX_BYTES).ok()?;
                index.parse(&bytes)?;
                index.bytes.extend(bytes);
                index.entries.sort_by_key(|(name, _)| &index.names[name.clone()]);
            }
            Some(())
        });
        whole.map_or_else(Self::default, |()| index)
    }

    /// Whether two index files of the repository in `common_dir` stage the same. What they cache of
    /// the working tree does not count, since a mere `git status` rewrites that.
    pub fn have_same_entries(common_dir: &Path, a: &[u8], b: &[u8]) -> bool {
        let id_len = id_len(common_dir);
        let staged = |bytes: &[u8]| {
            let mut index = Self { id_len, ..Self::default() };
            // The entries of a split index say only a part.
            if shared_id(index.parse(bytes)?, id_len).is_some() {
                return None;
            }
            let mut staged = Vec::new();
            for (name, at) in &index.entries {
                let flags = index.flags(*at);
                let end = flags + if bytes[flags] & EXTENDED == 0 { 2 } else { 4 };
                let (mode, id_and_flags) = (&bytes[at + MODE..][..4], &bytes[at + STAT..end]);
                staged.extend([mode, id_and_flags, &index.names[name.clone()], b"\0"].concat());
            }
            Some(staged)
        };
        a == b || staged(a).is_some_and(|a| Some(a) == staged(b))
    }

    /// Adds the entries in `bytes`, which will follow those so far, and returns what comes after them.
    fn parse<'a>(&mut self, mut bytes: &'a [u8]) -> Option<&'a [u8]> {
        let end = self.bytes.len() + bytes.len();
        let header = bytes.split_off(..12).filter(|header| header.starts_with(b"DIRC"))?;
        let version = number(header, 4).filter(|version| (2..=4).contains(version))?;
        let mut previous = 0..0;
        for _ in 0..number(header, 8)? {
            let size_before = bytes.len();
            let fixed = bytes.split_off(..STAT + self.id_len + 2)?;
            if fixed[STAT + self.id_len] & EXTENDED != 0 {
                bytes.split_off(..2)?;
            }
            let start = self.names.len();
            if version == 4 {
                let kept =
                    previous.len().checked_sub(super::pack::distance(&mut bytes).ok()? as usize)?;
                self.names.extend_from_within(previous.start..previous.start + kept);
            }
            self.names.extend(bytes.split_off(..memchr::memchr(0, bytes)?)?);
            bytes
                .split_off(..if version == 4 { 1 } else { 8 - (size_before - bytes.len()) % 8 })?;
            previous = start..self.names.len();
            if previous.len() > 4096 || previous.end as u64 > MAX_BYTES {
                return None;
            }
            self.entries.push((previous.clone(), end - size_before));
        }
        Some(bytes)
    }

    /// Where the entry of `path` starts.
    fn find(&self, path: &Path) -> Option<usize> {
        let wanted = path.strip_prefix(&self.top).ok()?.as_os_str().as_bytes();
        self.first_from(wanted).filter(|(name, _)| *name == wanted).map(|(_, at)| at)
    }

    /// When the file at `path` had last changed as git added it, in seconds and nanoseconds.
    pub fn modified(&self, path: &Path) -> Option<(u32, u32)> {
        let at = self.find(path)?;
        number(&self.bytes, at + 8).zip(number(&self.bytes, at + 12))
    }

    /// What git would commit at `path`.
    pub fn blob(&self, path: &Path) -> Option<ShortId> {
        self.oid(path).map(|id| id.short())
    }

    /// As [`Self::blob`], whole.
    pub fn oid(&self, path: &Path) -> Option<Oid> {
        let at = self.find(path).filter(|at| self.bytes[self.flags(*at)] & IN_CONFLICT == 0)?;
        Oid::from_bytes(&self.bytes[at + STAT..][..self.id_len])
    }

    /// Whether git tracks `path` or something beneath it.
    pub fn tracks(&self, path: &Path) -> bool {
        let beneath = |relative: &Path| {
            let start = [relative.as_os_str().as_bytes(), b"/"].concat();
            self.first_from(&start).is_some_and(|(name, _)| name.starts_with(&start))
        };
        self.find(path).is_some() || path.strip_prefix(&self.top).is_ok_and(beneath)
    }

    fn first_from(&self, wanted: &[u8]) -> Option<(&[u8], usize)> {
        let at = self.entries.partition_point(|(name, _)| self.names[name.clone()] < *wanted);
        self.entries.get(at).map(|(name, at)| (&self.names[name.clone()], *at))
    }

    fn flags(&self, entry: usize) -> usize {
        entry + STAT + self.id_len
    }
}

/// The id of the shared part of a split index.
fn shared_id(mut extensions: &[u8], id_len: usize) -> Option<&[u8]> {
    loop {
        let header = extensions.split_off(..8)?;
        let body = extensions.split_off(..number(header, 4)? as usize)?;
        if header.starts_with(b"link") {
            return body.get(..id_len).filter(|id| id.iter().any(|&byte| byte != 0));
        }
    }
}
