//! Finds, reads and compares the contents that a journal names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rustix::fs::OFlags;

use super::disk::{entry_at, open_inode};
use super::git_files::{GitFile, MAX_INDEX_BYTES, Part};
use super::node::{FileState, Node, SMALL, Version};
use super::saved::Change;
use crate::fs::{Blob, Blobs, Content};
use crate::git::Index;

/// Where a file's content can be had.
#[derive(Clone, Debug)]
pub enum Source {
    Saved(Blob),
    /// It was not saved, since the file at this path still has it.
    Live(PathBuf),
    Merged(Vec<u8>),
}

/// A node, with the source of its content if it is a file and has one.
#[derive(Clone, Debug)]
pub struct State {
    pub node: Node,
    pub source: Option<Source>,
}

impl State {
    /// What was found at `path` just now.
    pub fn live(path: &Path, node: Node) -> Self {
        Self { source: node.file().map(|_| Source::Live(path.to_owned())), node }
    }

    pub fn is_merged(&self) -> bool {
        matches!(self.source, Some(Source::Merged(_)))
    }

    pub fn plain(node: Node) -> Self {
        Self { node, source: None }
    }

    /// A file with the mode of `like` that holds `content`.
    pub fn merged(like: &FileState, content: Vec<u8>) -> Self {
        let version = Version { inode: 0, len: content.len() as u64, modified: 0 };
        let file = FileState { version, linked: false, blob: None, ..*like };
        Self { node: Node::File(file), source: Some(Source::Merged(content)) }
    }
}

pub struct Contents {
    blobs: Blobs,
    /// Where each version was left at the end.
    last_seen: HashMap<Version, PathBuf>,
    _journal_lock: File,
}

impl Contents {
    pub fn new(blobs: Blobs, changes: &BTreeMap<PathBuf, Vec<Change>>, journal: File) -> Self {
        let last = |(path, changes): (&PathBuf, &Vec<Change>)| {
            Some((changes.last()?.after.file()?.version, path.clone()))
        };
        let mut last_seen: HashMap<_, _> = changes.iter().filter_map(last).collect();
        // An undo moves a renamed file back to where it was first.
        for (path, changes) in changes {
            if let Some(file) = changes[0].before.file().filter(|file| file.blob.is_none())
                && open_version(path, &file.version, OFlags::PATH).is_ok()
            {
                last_seen.insert(file.version, path.clone());
            }
        }
        Self { blobs, last_seen, _journal_lock: journal }
    }

    /// A node of the journal, with its source.
    pub fn state(&self, node: &Node) -> State {
        let Node::File(file) = node else { return State::plain(node.clone()) };
        if let Some(blob) = file.blob {
            return State { node: node.clone(), source: Some(Source::Saved(blob)) };
        }
        // The undo of a later session may have restored the file, with a new inode.
        if let Some(path) = self.last_seen.get(&file.version)
            && let Node::File(FileState { version, .. }) = entry_at(path)
            && (version.len, version.modified) == (file.version.len, file.version.modified)
        {
            return State::live(path, Node::File(FileState { version, ..*file }));
        }
        State::plain(node.clone())
    }

    /// The content of a file, once it has been checked.
    pub fn open(&self, state: &State) -> io::Result<Content> {
        match (&state.source, &state.node) {
            (Some(Source::Saved(blob)), _) => self.blobs.content(blob),
            (Some(Source::Merged(bytes)), _) => Ok(Content::Bytes(Cursor::new(bytes.clone()))),
            (Some(Source::Live(path)), Node::File(file)) => {
                open_version(path, &file.version, OFlags::RDONLY).map(Content::File)
            }
            _ => Err(io::Error::other("its earlier content was not saved")),
        }
    }

    /// Fails if a file's content is not at hand. One that is still in the project need not be readable.
    pub fn check(&self, state: &State) -> io::Result<()> {
        if let Some(Source::Live(_)) = state.source { Ok(()) } else { self.open(state).map(drop) }
    }

    /// The whole content of a file of at most `limit` bytes.
    pub fn read(&self, state: &State, limit: u64) -> io::Result<Vec<u8>> {
        if state.node.file().is_some_and(|file| file.version.len > limit) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.open(state)?.into_bytes()
    }

    /// Whether `a` and `b` mean the same at `path`: for git, a ref's value and the index's entries.
    pub fn are_same(&self, path: &Path, a: &State, b: &State) -> bool {
        match (&a.node, &b.node) {
            (Node::File(first), Node::File(second)) => {
                first.mode == second.mode && self.have_same_content(a, b)
                    || GitFile::at(path).is_some_and(|it| self.have_same_entries(it, a, b))
            }
            (Node::Ref { value: first, .. }, Node::Ref { value: second, .. }) => first == second,
            (Node::Unknown, _) => false,
            (first, second) => first == second,
        }
    }

    fn have_same_entries(&self, file: GitFile, a: &State, b: &State) -> bool {
        let read = |state| self.read(state, MAX_INDEX_BYTES).ok();
        file.part == Part::Index
            && read(a)
                .zip(read(b))
                .is_some_and(|(a, b)| Index::have_same_entries(file.root, &a, &b))
    }

    pub fn have_same_content(&self, a: &State, b: &State) -> bool {
        let (Node::File(first), Node::File(second)) = (&a.node, &b.node) else { return false };
        // A program may write to a file and then set its time back.
        let is_one_content = first.is_untouched_since(second)
            || (first.version == second.version && first.blob == second.blob);
        let (first, second) = (first.version, second.version);
        if first.len != second.len {
            return false;
        }
        if is_one_content && first.len > SMALL {
            return true;
        }
        let compared = self.open(a).and_then(|a| have_same_bytes(a, self.open(b)?));
        // A restored file has a new inode, so the time alone stands for a content that was not saved.
        compared.unwrap_or(first.modified == second.modified)
    }
}

/// Opens the file at `path`, if it still has `version`.
pub fn open_version(path: &Path, version: &Version, flags: OFlags) -> io::Result<File> {
    let file = open_inode(path, version, flags)?;
    if FileState::of(&file.metadata()?).version != *version {
        return Err(io::Error::other("it has changed since"));
    }
    Ok(file)
}

fn have_same_bytes(a: Content, b: Content) -> io::Result<bool> {
    let [mut a, mut b] = [a, b].map(|content| BufReader::with_capacity(1 << 16, content));
    loop {
        let (first, second) = (a.fill_buf()?, b.fill_buf()?);
        let len = first.len().min(second.len());
        if len == 0 || first[..len] != second[..len] {
            return Ok(first.is_empty() && second.is_empty());
        }
        a.consume(len);
        b.consume(len);
    }
}
