//! Git's index (gitformat-index, versions 2 to 4): which files it tracks, and the mark by which it
//! assumes one unchanged.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::births::hash;
use super::{Oid, Repository, ShortId, id_len, number};
use crate::fs::read_no_symlinks;

const MAX_BYTES: u64 = 1 << 30;

/// The length of the ten numbers from `stat` with which an entry starts. Its object's name and
/// its flags follow.
const STAT: usize = 40;
/// In the first byte of the flags.
const ASSUME_UNCHANGED: u8 = 0x80;
const EXTENDED: u8 = 0x40;
const IN_CONFLICT: u8 = 0x30;
/// In the first of the two bytes that follow the flags of an extended entry.
const SKIP_WORKTREE: u8 = 0x40;

#[derive(Debug, Default)]
pub struct Index {
    top: PathBuf,
    id_len: usize,
    /// The file, and after it the shared part if the index is split.
    bytes: Vec<u8>,
    split: bool,
    edited: bool,
    names: Vec<u8>,
    /// The place of each in `names` and in `bytes`. Sorted by name.
    entries: Vec<(Range<usize>, usize)>,
}

impl Index {
    /// An index that is missing or damaged tracks nothing, so that its secrets are covered.
    pub fn of(repository: &Repository) -> Self {
        Self::at(repository, &repository.git_dir.join("index"))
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
                index.split = true;
            }
            Some(())
        });
        whole.map_or_else(Self::default, |()| index)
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

    /// Makes git take whatever is at `path`, or nothing, for what it checked out. Returns whether
    /// it did not before.
    pub fn assume_unchanged(&mut self, path: &Path) -> bool {
        // Before it overwrites a file, git compares these whatever the mark says.
        let stat = path.symlink_metadata().map_or([0; 10], |it| {
            let [c, c_ns, m, m_ns] =
                [it.ctime(), it.ctime_nsec(), it.mtime(), it.mtime_nsec()].map(|time| time as u32);
            let [device, inode, size] = [it.dev(), it.ino(), it.size()].map(|wide| wide as u32);
            [c, c_ns, m, m_ns, device, inode, it.mode(), it.uid(), it.gid(), size]
        });
        // One that a sparse checkout leaves out needs no mark.
        self.extended_flags(path).is_none_or(|at| self.bytes[at] & SKIP_WORKTREE == 0)
            && self.mark(path, true, stat)
    }

    /// Undoes [`Self::assume_unchanged`], and [`Self::skip`] if it was `skipped`, so that git looks
    /// into the file again.
    pub fn stop_assuming(&mut self, path: &Path, skipped: bool) {
        if self.mark(path, false, [0; 10])
            && skipped
            && let Some(at) = self.extended_flags(path)
        {
            self.bytes[at] &= !SKIP_WORKTREE;
        }
    }

    fn extended_flags(&self, path: &Path) -> Option<usize> {
        let flags = self.flags(self.find(path)?);
        (self.bytes[flags] & EXTENDED != 0).then_some(flags + 2)
    }

    fn mark(&mut self, path: &Path, assumed: bool, mut stat: [u32; 10]) -> bool {
        let differs = |at: &usize| (self.bytes[self.flags(*at)] & ASSUME_UNCHANGED != 0) != assumed;
        // Git could move an entry of a split index to the shared part, mark and all.
        let Some(at) = self.find(path).filter(|at| !self.split && differs(at)) else {
            return false;
        };
        // The mode is part of what is committed.
        stat[6] = number(&self.bytes, at + 24).unwrap_or_default();
        self.bytes[at..at + STAT].copy_from_slice(stat.map(u32::to_be_bytes).as_flattened());
        let flags = self.flags(at);
        self.bytes[flags] ^= ASSUME_UNCHANGED;
        self.edited = true;
        true
    }

    /// Makes git pass over `path`, which it assumes unchanged, even where a command names it.
    pub fn skip(&mut self, path: &Path) {
        let Some(at) = self.find(path) else { return };
        let flags = self.flags(at);
        if self.bytes[flags] & EXTENDED == 0 {
            self.bytes[flags] |= EXTENDED;
            self.bytes[7] = self.bytes[7].max(3);
            let (name, length) = (flags + 2, self.bytes.len());
            self.bytes.splice(name..name, [0, 0]);
            if self.bytes[7] == 3 {
                // One to eight zeros end the name, and fill the entry up to a multiple of eight.
                let end =
                    name + 2 + self.bytes[name + 2..].iter().take_while(|it| **it != 0).count();
                let padding = |size: usize| 8 - size % 8;
                self.bytes.splice(end..end + padding(end - 2 - at), vec![0; padding(end - at)]);
            }
            let later = self.entries.iter_mut().filter(|(_, start)| *start > at);
            later.for_each(|(_, start)| *start += self.bytes.len() - length);
        }
        self.bytes[flags + 2] |= SKIP_WORKTREE;
    }

    /// The file with its checksum renewed, if a mark was changed.
    pub fn edited(mut self) -> Option<Vec<u8>> {
        self.bytes.truncate(self.bytes.len().checked_sub(self.id_len).filter(|_| self.edited)?);
        self.bytes.extend(hash(&self.bytes, self.id_len));
        Some(self.bytes)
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

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn git_reads_the_marks_that_are_set_and_taken_back() {
        for version in [2, 4] {
            let folder = tempfile::tempdir().unwrap();
            let top = folder.path().canonicalize().unwrap();
            let run = |script: &str| {
                let ran =
                    Command::new("sh").args(["-ec", script]).current_dir(&top).output().unwrap();
                assert!(ran.status.success(), "{ran:?}");
                String::from_utf8(ran.stdout).unwrap()
            };
            let files = Vec::from_iter((1..=9).map(|length| "a".repeat(length)));
            run(&format!(
                "git init -q; git config index.threads 2; touch {} z; git add .; rm a*; git update-index --index-version {version}",
                files.join(" ")
            ));
            let edit = |change: &dyn Fn(&mut Index, &Path)| {
                let mut index = Index::of(&Repository::at(&top).unwrap());
                files.iter().for_each(|file| change(&mut index, &top.join(file)));
                std::fs::write(top.join(".git/index"), index.edited().unwrap()).unwrap();
                run("git fsck; git ls-files -v | cut -c1 | xargs; git diff --name-only | wc -l")
            };
            let hide = |index: &mut Index, file: &Path| {
                assert!(index.assume_unchanged(file));
                index.skip(file);
            };
            assert_eq!(edit(&hide), "s s s s s s s s s H\n0\n");
            assert_eq!(
                edit(&|index, file| index.stop_assuming(file, true)),
                "H H H H H H H H H H\n9\n"
            );
        }
    }

    #[test]
    fn reads_every_form_that_git_writes() {
        for (init, then) in [
            ("", "true"),
            ("", "touch later && git add -N later"),
            ("", "git update-index --index-version 4"),
            ("", "git update-index --split-index && touch b && git add b"),
            ("--object-format=sha256", "true"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let top = folder.path().canonicalize().unwrap();
            let long = "x".repeat(200);
            let script = format!(
                "git init -q {init} && mkdir a {long} && touch a/.env a-b a/b {long}/c z && git add . && {then}"
            );
            let mut shell = Command::new("sh");
            assert!(shell.args(["-c", &script]).current_dir(&top).status().unwrap().success());
            let index = Index::of(&Repository::at(&top).unwrap());
            for (path, tracked) in
                [("a/.env", true), ("a", true), ("z", true), (".env", false), ("x", false)]
            {
                assert_eq!(index.tracks(&top.join(path)), tracked, "{path} after {init} {then}");
            }
            let bytes = std::fs::read(top.join(".git/index")).unwrap();
            let empty = || Index { id_len: 20, ..Index::default() };
            assert!((0..70).all(|cut| empty().parse(&bytes[..cut]).is_none()));
        }
    }
}
