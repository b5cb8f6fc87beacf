//! What the selected steps changed in each file.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::contents::State;
use super::disk::entry_at;
use super::git_files::{GitFile, Part, short_value};
use super::lines::{LineDiff, MAX_TEXT_BYTES, is_text};
use super::node::Node;
use super::saved::{Change, Saved, Selection};
use crate::git::Repository;

/// The largest file whose content goes into a patch.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffKind {
    Created,
    Deleted,
    Modified,
}

pub enum DiffBody {
    /// The lines of a unified diff, from its first `@@` on.
    Hunks(Vec<u8>),
    Binary {
        old: Vec<u8>,
        new: Vec<u8>,
    },
    /// A content is not at hand, for this reason.
    NotShown(String),
}

/// The change of one file or symbolic link. It is not redacted.
pub struct FileDiff {
    pub path: PathBuf,
    pub kind: DiffKind,
    /// The mode before and after, as git writes it.
    pub modes: [Option<u32>; 2],
    pub added: u64,
    pub removed: u64,
    pub body: DiffBody,
}

impl Saved {
    /// The changes of the user's files, by path. A link that replaces a file, or the reverse, is a
    /// deletion and a creation.
    pub fn diff<'a>(
        &'a self,
        selection: Selection,
        paths: &'a [PathBuf],
    ) -> impl Iterator<Item = FileDiff> {
        let is_users = |path| GitFile::at(path).is_none();
        let files = self.selected(selection, paths).filter(move |(path, _)| is_users(path));
        files.flat_map(|(path, changes)| {
            let (old, new) = self.net_change(path, &changes);
            let kinds = [&old, &new].map(|state| git_mode(&state.node).map(|it| it & libc::S_IFMT));
            match kinds {
                [None, None] => Vec::new(),
                _ if !self.is_running && changes[changes.len() - 1].after == Node::Unknown => {
                    vec![unknown_change(path, &old, &new)]
                }
                _ if self.contents.are_same(path, &old, &new) => Vec::new(),
                [Some(first), Some(second)] if first != second => {
                    let absent = &State::plain(Node::Absent);
                    vec![self.compare(path, &old, absent), self.compare(path, absent, &new)]
                }
                _ => vec![self.compare(path, &old, &new)],
            }
        })
    }

    /// The refs that the selected steps moved, each as its name and its values before and after.
    pub fn moved_refs(&self, selection: Selection) -> Vec<(String, [Option<String>; 2])> {
        let own = Repository::at_or_new(&self.policy().project);
        let moved = |(path, changes): (&Path, Vec<&Change>)| {
            let file = GitFile::at(path).filter(|file| file.part == Part::Ref)?;
            let values = [&changes[0].before, &changes.last()?.after].map(Node::ref_value);
            let short = values.map(|value| value.map(|value| short_value(value).to_owned()));
            (values[0] != values[1]).then(|| (file.name_seen_from(&own), short))
        };
        self.selected(selection, &[]).filter_map(moved).collect()
    }

    fn net_change(&self, path: &Path, changes: &[&Change]) -> (State, State) {
        let new = match &changes[changes.len() - 1].after {
            // The session is still writing it, or was killed while it did.
            Node::Unknown => State::live(path, entry_at(path)),
            node => self.contents.state(node),
        };
        (self.contents.state(&changes[0].before), new)
    }

    fn compare(&self, path: &Path, old: &State, new: &State) -> FileDiff {
        let (modes, kind) = modes_and_kind(old, new);
        let read = |state: &State| match &state.node {
            Node::File(_) => self.contents.read(state, MAX_BYTES).map_err(|it| it.to_string()),
            Node::Link(target) => Ok(target.as_os_str().as_bytes().to_vec()),
            _ => Ok(Vec::new()),
        };
        let by_line = |content: &[u8]| is_text(content) && content.len() as u64 <= MAX_TEXT_BYTES;
        let ((added, removed), body) = if self.contents.have_same_content(old, new) {
            ((0, 0), DiffBody::Hunks(Vec::new()))
        } else if old.node == Node::Secret || new.node == Node::Secret {
            ((0, 0), DiffBody::NotShown("it is a secret".into()))
        } else {
            match read(old).and_then(|old| Ok((old, read(new)?))) {
                Ok((old, new)) if by_line(&old) && by_line(&new) => {
                    let diff = LineDiff::new(&old, &new);
                    (diff.counts(), DiffBody::Hunks(diff.hunks()))
                }
                Ok((old, new)) => ((0, 0), DiffBody::Binary { old, new }),
                Err(cause) => ((0, 0), DiffBody::NotShown(cause)),
            }
        };
        FileDiff { path: path.to_owned(), kind, modes, added, removed, body }
    }
}

/// What is at `path` now may be the user's work, so it is not shown as the session's.
fn unknown_change(path: &Path, old: &State, now: &State) -> FileDiff {
    let (modes, kind) = modes_and_kind(old, now);
    let body = DiffBody::NotShown("what the session left in it is not known".into());
    FileDiff { path: path.to_owned(), kind, modes, added: 0, removed: 0, body }
}

fn modes_and_kind(old: &State, new: &State) -> ([Option<u32>; 2], DiffKind) {
    let modes = [old, new].map(|state| git_mode(&state.node));
    let kind = match modes {
        [None, _] => DiffKind::Created,
        [_, None] => DiffKind::Deleted,
        _ => DiffKind::Modified,
    };
    (modes, kind)
}

fn git_mode(node: &Node) -> Option<u32> {
    match node {
        Node::File(file) if file.mode & 0o100 != 0 => Some(0o100755),
        Node::File(_) | Node::Secret => Some(0o100644),
        Node::Link(_) => Some(0o120000),
        _ => None,
    }
}
