//! Reads a repository's blobs, trees and commits. A sandbox can write these files, so every object
//! is checked against its name.

use std::ffi::OsStr;
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Oid;
use super::pack::{MAX_OBJECT_BYTES, Pack, damaged, inflate};
use crate::fs::{Folder, real_path};

const MAX_ALTERNATES: usize = 16;
/// Each takes two descriptors. Git repacks long before this.
const MAX_PACKS: usize = 200;
const MAX_TAG_DEPTH: usize = 8;

/// The objects of one repository. Packs that appear after it was opened are not seen.
pub struct Objects {
    folders: Vec<Folder>,
    packs: Vec<Pack>,
}

pub struct Commit {
    pub tree: Oid,
    pub parents: Vec<Oid>,
}

/// A file, link or folder in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TreeEntry {
    pub mode: u32,
    pub id: Oid,
}

impl Objects {
    /// `common_dir` is the folder that holds `objects`.
    pub fn open(common_dir: &Path) -> io::Result<Self> {
        Self::beneath(&Folder::open(common_dir)?)
    }

    /// As [`Self::open`], for a folder that is already open.
    pub fn beneath(common_dir: &Folder) -> io::Result<Self> {
        let own = common_dir.subfolder("objects")?;
        let alternates = own.read("info/alternates")?.unwrap_or_default();
        let lines = alternates.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let paths = lines.map(|line| real_path(&own.path().join(OsStr::from_bytes(line))));
        let mut folders =
            Vec::from_iter(paths.take(MAX_ALTERNATES).flat_map(|it| Folder::open(&it)));
        folders.insert(0, own);
        let packs = folders.iter().flat_map(|it| packs_in(it).unwrap_or_default()).take(MAX_PACKS);
        Ok(Self { packs: packs.collect(), folders })
    }

    /// The kind and content of the object `id`.
    fn read(&self, id: &Oid) -> io::Result<(&'static str, Vec<u8>)> {
        let id_len = id.as_bytes().len();
        let in_pack = self.packs.iter().find_map(|pack| Some((pack, pack.offset_of(id).ok()??)));
        let (kind, content) = match in_pack {
            Some((pack, offset)) => pack.read(offset, id_len)?,
            None => self.read_loose(id)?,
        };
        if Oid::of(kind, &content, id_len) == *id { Ok((kind, content)) } else { Err(damaged()) }
    }

    fn read_loose(&self, id: &Oid) -> io::Result<(&'static str, Vec<u8>)> {
        let mut name = id.to_string();
        name.insert(2, '/');
        let file = self.folders.iter().find_map(|folder| folder.open_file(&name).ok());
        let mut content =
            inflate(BufReader::new(file.ok_or(io::ErrorKind::NotFound)?), MAX_OBJECT_BYTES)?;
        let mut kinds = ["blob", "tree", "commit", "tag"].into_iter();
        let kind = kinds.find(|kind| content.starts_with(kind.as_bytes())).ok_or_else(damaged)?;
        content.drain(..=memchr::memchr(0, &content).ok_or_else(damaged)?);
        Ok((kind, content))
    }

    pub fn blob(&self, id: &Oid) -> io::Result<Vec<u8>> {
        match self.read(id)? {
            ("blob", content) => Ok(content),
            _ => Err(damaged()),
        }
    }

    /// The commit that `id` names, itself or through tags.
    pub fn commit(&self, id: &Oid) -> io::Result<Commit> {
        let mut id = *id;
        for _ in 0..MAX_TAG_DEPTH {
            let (kind, content) = self.read(&id)?;
            let field = |name: &'static str| {
                let header = content.split(|&byte| byte == b'\n').take_while(|it| !it.is_empty());
                header.filter_map(|line| Oid::from_hex(line.strip_prefix(name.as_bytes())?))
            };
            match kind {
                "tag" => id = field("object ").next().ok_or_else(damaged)?,
                "commit" => {
                    let tree = field("tree ").next().ok_or_else(damaged)?;
                    return Ok(Commit { tree, parents: field("parent ").collect() });
                }
                _ => break,
            }
        }
        Err(damaged())
    }

    /// What `tree` has at the relative `path`.
    pub fn entry(&self, tree: &Oid, path: &Path) -> io::Result<Option<TreeEntry>> {
        let mut entry = TreeEntry { mode: libc::S_IFDIR, id: *tree };
        for name in path {
            if entry.mode != libc::S_IFDIR {
                return Ok(None);
            }
            let (_, content) = self.read(&entry.id)?;
            let Some(child) = child(&content, name.as_bytes(), tree.as_bytes().len()) else {
                return Ok(None);
            };
            entry = child;
        }
        Ok(Some(entry))
    }
}

fn packs_in(objects: &Folder) -> io::Result<Vec<Pack>> {
    let folder = objects.subfolder("pack")?;
    let open = |index: &Path| {
        Pack::new(folder.open_file(index)?, folder.open_file(index.with_extension("pack"))?)
    };
    let names = folder.list()?.into_iter().filter(|(name, _)| name.as_bytes().ends_with(b".idx"));
    Ok(names.take(MAX_PACKS).flat_map(|(name, _)| open(Path::new(&name))).collect())
}

/// A tree is a list of `MODE NAME\0ID`.
fn child(mut tree: &[u8], wanted: &[u8], id_len: usize) -> Option<TreeEntry> {
    loop {
        let mode = tree.split_off(..memchr::memchr(b' ', tree)?)?;
        let name = tree.split_off(..memchr::memchr(0, tree)?)?;
        let id = tree.split_off(..1 + id_len)?;
        if name.get(1..) == Some(wanted) {
            let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
            return Some(TreeEntry { mode, id: Oid::from_bytes(&id[1..])? });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::git::refs;

    #[test]
    fn reads_what_git_reads_loose_and_packed() {
        for format in ["sha1", "sha256"] {
            let folder = tempfile::tempdir().unwrap();
            let top = folder.path().canonicalize().unwrap();
            let sh = |script: &str| {
                let mut sh = Command::new("sh");
                sh.args(["-ec", script]).current_dir(&top).env("HOME", &top);
                let output = sh.output().unwrap();
                assert!(output.status.success(), "{output:?}");
                output.stdout
            };
            sh(&format!(
                "git init -q -b main --object-format={format}; git config user.name a; git config user.email a@b
                 mkdir d; for n in 1 2 3 4 5 6; do (seq 30000; echo $n; seq $n 9) > d/f; git add d; git commit -qm $n; done
                 git tag -a v -m v"
            ));
            for repack in [":", "git gc -q", "git -c repack.useDeltaBaseOffset=false repack -qadf"]
            {
                sh(repack);
                let git_dir = Folder::open(&top.join(".git")).unwrap();
                let (objects, refs) = (Objects::beneath(&git_dir).unwrap(), refs(&git_dir));
                assert_eq!(Vec::from_iter(refs.keys()), ["refs/heads/main", "refs/tags/v"]);
                let mut next = vec![refs["refs/tags/v"]];
                for back in 0..6 {
                    let commit = objects.commit(&next[0]).unwrap();
                    let entry = objects.entry(&commit.tree, Path::new("d/f")).unwrap().unwrap();
                    assert!(
                        objects.blob(&entry.id).unwrap() == sh(&format!("git show @~{back}:d/f"))
                    );
                    assert_eq!(objects.entry(&commit.tree, Path::new("d/f/g")).unwrap(), None);
                    next = commit.parents;
                }
                assert!(next.is_empty());
            }
            let forged = sh("a=$(echo a | git hash-object -w --stdin); b=$(echo b | git hash-object -w --stdin)
                 at() { echo $1 | sed 's|..|.git/objects/&/|'; }; cp -f $(at $a) $(at $b); printf $b");
            let objects = Objects::open(&top.join(".git")).unwrap();
            let error = objects.blob(&Oid::from_hex(&forged).unwrap()).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        }
    }
}
