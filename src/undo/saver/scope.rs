//! Which folders are not saved: the untracked ones that a tool can make again.
//!
//! A folder counts as such only if it did before the session, or if the session made it. So a marker
//! that is put into a folder of the user's changes nothing, and nor does a new name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::history::History;
use crate::fs::key;
use crate::git::{Index, Repository};
use crate::undo::disk::entry_at;
use crate::undo::node::Node;

const NAMES: [&str; 2] = ["node_modules", "__pycache__"];
const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const MAX_FOLDERS: usize = 50_000;

#[derive(Default)]
pub struct Scope {
    /// Whether each folder that was looked at is skipped for its own sake.
    folders: HashMap<Box<[u8]>, bool>,
    /// The index that was read last, with its path and its file.
    index: Option<(PathBuf, Node, Index)>,
}

impl Scope {
    /// The outermost skipped folder that is or holds `path`, from its writable `root` down.
    pub fn skipped<'a>(
        &mut self,
        path: &'a Path,
        root: &Path,
        project: &Path,
        history: &History,
        began: i64,
    ) -> Option<&'a Path> {
        let (bytes, as_path) = (key(path), |bytes| Path::new(OsStr::from_bytes(bytes)));
        let mut first = key(root).len();
        if bytes.starts_with(key(project)) && bytes.get(key(project).len()) == Some(&b'/') {
            first = first.max(key(project).len() + 1);
        }
        for end in memchr::memchr_iter(b'/', bytes).filter(|end| *end >= first) {
            let folder = as_path(&bytes[..end]);
            let is_skipped = self.folders.get(&bytes[..end]).copied().unwrap_or_else(|| {
                let is_skipped = self.can_be_made_again(folder, history, began);
                self.set(folder, is_skipped);
                is_skipped
            });
            if is_skipped {
                return Some(folder);
            }
        }
        (self.folders.get(bytes) == Some(&true)).then_some(path)
    }

    fn can_be_made_again(&mut self, folder: &Path, history: &History, began: i64) -> bool {
        let counts = |marker: &&str| {
            entry_at(&folder.join(marker))
                .file()
                .is_some_and(|it| it.changed < began || history.made(folder))
        };
        let by_name = NAMES.iter().any(|name| folder.ends_with(name));
        (by_name || MARKERS.iter().any(counts))
            && !history.holds_moved(folder)
            && !self.is_tracked(folder)
    }

    fn is_tracked(&mut self, folder: &Path) -> bool {
        let Some(repository) = Repository::around(folder) else { return false };
        let path = repository.git_dir.join("index");
        let node = entry_at(&path);
        self.index.take_if(|(read, then, _)| (&*read, &*then) != (&path, &node));
        self.index.get_or_insert_with(|| (path, node, Index::of(&repository))).2.tracks(folder)
    }

    /// Takes note of a new file. Gives its folder if that is skipped from now on.
    pub fn note_marker<'a>(&mut self, path: &'a Path, history: &History) -> Option<&'a Path> {
        let folder = path.parent()?;
        let is_marker = MARKERS.iter().any(|marker| path.ends_with(marker));
        if !is_marker || !history.made(folder) || self.is_tracked(folder) {
            return None;
        }
        self.set(folder, true);
        Some(folder)
    }

    pub fn set(&mut self, folder: &Path, is_skipped: bool) {
        if self.folders.len() >= MAX_FOLDERS {
            self.folders.clear();
        }
        self.folders.insert(key(folder).into(), is_skipped);
    }

    /// Something else is about to be at `path`.
    pub fn forget(&mut self, path: &Path) {
        self.folders.remove(key(path));
    }
}
