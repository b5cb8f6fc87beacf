//! A SQLite database comes back together with its log, its index and its journal, or not at all.
//! With those of another moment, it loses commits or is corrupt.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Planner, Selected};
use crate::fs::key;
use crate::undo::contents::State;
use crate::undo::disk::{entries, entry_at, has_writer};
use crate::undo::node::Node;
use crate::undo::saved::{Change, Saved};

const SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];
const MAGIC: &[u8; 16] = b"SQLite format 3\0";

/// The database that a file at `path` would belong to.
fn database_of(path: &Path) -> Option<&Path> {
    let name = SUFFIXES.iter().find_map(|suffix| key(path).strip_suffix(suffix.as_bytes()))?;
    Some(Path::new(OsStr::from_bytes(name)))
}

fn files_of(database: &Path) -> impl Iterator<Item = PathBuf> {
    let with =
        |suffix: &str| OsStr::from_bytes(&[key(database), suffix.as_bytes()].concat()).into();
    [""].into_iter().chain(SUFFIXES).map(with)
}

impl Saved {
    /// `paths`, with the other files of each database among them.
    pub(super) fn with_whole_databases(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let databases = paths.iter().map(|path| database_of(path).unwrap_or(path));
        let others = databases.filter(|it| self.is_database(it)).flat_map(files_of);
        paths.iter().cloned().chain(others).collect()
    }

    /// Whether a database is at `path`, or ever was.
    fn is_database(&self, path: &Path) -> bool {
        let changes = self.changes.get(path).into_iter().flatten();
        let earlier = changes.flat_map(|it| [&it.before, &it.after]);
        let earlier = earlier.map(|node| self.contents.state(node));
        [State::live(path, entry_at(path))].into_iter().chain(earlier).any(|state| {
            let mut start = [0; MAGIC.len()];
            self.contents.open(&state).and_then(|mut it| it.read_exact(&mut start)).is_ok()
                && start == *MAGIC
        })
    }

    /// What `path`, which holds `now`, held at `line` of the journal.
    fn node_at(&self, path: &Path, line: usize, now: &Node) -> Node {
        let changes = self.changes.get(path).map_or(&[][..], Vec::as_slice);
        let next = changes.iter().find(|change| change.line >= line);
        match (next, changes.last(), now.file()) {
            (Some(next), ..) => next.before.clone(),
            (_, Some(last), _) => last.after.clone(),
            (.., Some(file)) if file.changed < self.header.began => now.clone(),
            (.., Some(file)) if file.born >= self.header.began && database_of(path).is_some() => {
                Node::Absent
            }
            (.., Some(_)) => Node::Unknown,
            (.., None) => now.clone(),
        }
    }
}

/// A database that the selected steps opened.
pub(super) struct Database {
    files: Vec<PathBuf>,
    /// The line of the journal at which they first did.
    line: usize,
    /// They changed what it holds. A mere reader makes and deletes files too.
    was_written: bool,
}

impl Planner<'_> {
    /// The databases among the `selected` paths that have, or had, a second file.
    pub(super) fn databases(&self, selected: &Selected) -> Vec<Database> {
        let folders = BTreeSet::from_iter(self.plan.edits.keys().filter_map(|it| it.parent()));
        let present = folders.into_iter().flat_map(entries).flatten().map(|(path, _)| path);
        let present = Vec::from_iter(present.filter(|path| database_of(path).is_some()));
        let all = self.saved.changes.keys().chain(&present).filter_map(|path| database_of(path));
        let database = |path: &Path| {
            let files = Vec::from_iter(files_of(path));
            let changed = || files.iter().filter_map(|file| selected.get_key_value(&**file));
            let line = changed().map(|(_, changes)| changes[0].line).min()?;
            let was_written = changed().any(|(file, changes)| self.is_written(file, changes));
            self.saved.is_database(path).then_some(Database { files, line, was_written })
        };
        BTreeSet::from_iter(all).into_iter().filter_map(database).collect()
    }

    fn is_written(&self, file: &Path, changes: &[&Change]) -> bool {
        let contents = &*self.saved.contents;
        let is_empty =
            |node: &Node| node.is_absent() || node.file().is_some_and(|it| it.version.len == 0);
        let writes = |Change { before, after, .. }: &&Change| {
            let stays_empty = is_empty(before) && is_empty(after);
            !stays_empty
                && !contents.have_same_content(&contents.state(before), &contents.state(after))
        };
        !key(file).ends_with(b"-shm") && changes.iter().any(writes)
    }

    /// Makes all files of `database` go back to one moment, or none. Gives those whose edits it drops.
    pub(super) fn tie_database(&mut self, database: &Database) -> Vec<PathBuf> {
        let Database { files, line, was_written } = database;
        if !was_written {
            self.spare_database(files);
            return Vec::new();
        }
        // A program that has the database open would go on committing to the replaced files.
        let is_open =
            |path: &&PathBuf| entry_at(path).file().is_some_and(|it| has_writer(path, it));
        let open = files.iter().find(is_open);
        let Some((culprit, cause)) = open
            .map(|path| (path, "a program has the database open; stop it first".to_owned()))
            .or_else(|| {
                files.iter().find_map(|path| Some((path, self.go_back(path, *line).err()?)))
            })
        else {
            return Vec::new();
        };
        let edited = files.iter().filter(|path| self.plan.edits.remove(*path).is_some());
        let edited = Vec::from_iter(edited.cloned());
        let name = culprit.file_name().unwrap_or_default().display();
        self.plan.left.insert(culprit.clone(), cause);
        for path in &edited {
            let cause = || format!("it comes back only together with {name}");
            self.plan.left.entry(path.clone()).or_insert_with(cause);
        }
        edited
    }

    /// Keeps the `files` that a reader made, if they have been used since. Even `--force` does.
    fn spare_database(&mut self, files: &[PathBuf]) {
        let is_used = |path: &PathBuf| {
            let last = self.saved.changes.get(path).and_then(|changes| changes.last());
            last.is_some_and(|last| !entry_at(path).is_still(&last.after))
        };
        if files.iter().any(is_used) {
            for path in &files[1..] {
                self.plan.edits.remove(path);
                self.plan.left.remove(path);
            }
        }
    }

    /// Fails unless the plan gives `path` what it held at `line`.
    fn go_back(&mut self, path: &Path, line: usize) -> Result<(), String> {
        if let Some(cause) = self.plan.left.get(path) {
            return Err(cause.clone());
        }
        let (contents, now) = (&*self.saved.contents, self.disk.look(path, self.rules));
        let then = self.saved.node_at(path, line, &now);
        let is_untouched = then == now;
        let (now, then) = (State::live(path, now), contents.state(&then));
        let planned = self.plan.edits.get(path).map(|edit| &edit.to);
        // A change of mode since does no harm.
        let is_then =
            |it| contents.are_same(path, it, &then) || contents.have_same_content(it, &then);
        if planned.map_or_else(|| is_untouched || is_then(&now), is_then) {
            return Ok(());
        }
        if !self.request.force {
            return Err("the database has been used since; --force replaces it".into());
        }
        self.plan.edits.remove(path);
        self.add_edit(path, now, then, false)
    }
}
