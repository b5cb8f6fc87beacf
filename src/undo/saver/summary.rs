//! What a step changed, net of temporary files, as an event.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::Shared;
use super::losses::Losses;
use super::store::Store;
use crate::event::meta::{
    ChangeKind, FileChange, FolderChange, MAX_CHANGES, RefChange, StepChanged, Unsaved,
};
use crate::event::{Body, Operational};
use crate::fs::{Blob, Blobs, key};
use crate::git::{Index, Repository};
use crate::sys::lock;
use crate::undo::git_files::{GitFile, MAX_INDEX_BYTES, Part, STASH_LOG, short_value};
use crate::undo::lines::{LineDiff, is_text};
use crate::undo::node::{FileState, Node, SMALL};

/// What one step has changed so far.
#[derive(Clone, Default)]
pub struct StepFiles {
    files: HashMap<PathBuf, Entry>,
    folders: BTreeMap<PathBuf, u64>,
    unsaved: HashMap<PathBuf, String>,
    /// How many small files were copied before a change.
    pub saved_before: u32,
    /// How many files and bytes were copied after one.
    pub saved_after: (u32, u64),
    has_news: bool,
    was_reported: bool,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub before: Node,
    pub after: Node,
    /// What the user had at the path, if anything.
    pub original: Option<Box<Node>>,
    pub by_git: bool,
}

impl StepFiles {
    pub fn after(&self, path: &Path) -> Option<&Node> {
        self.files.get(path).map(|entry| &entry.after)
    }

    pub fn note_before(&mut self, path: &Path, node: &Node, original: Option<Node>, by_git: bool) {
        let (before, original) = (node.clone(), original.map(Box::new));
        let new = Entry { before, after: Node::Unknown, original, by_git };
        self.files.entry(path.to_owned()).or_insert(new).by_git |= by_git;
    }

    pub fn note_after(&mut self, path: &Path, node: Node) {
        self.has_news = true;
        match self.files.get_mut(path) {
            Some(entry) if entry.before.is_absent() && node.is_absent() => {
                _ = self.files.remove(path)
            }
            Some(entry) => entry.after = node,
            None => {}
        }
    }

    /// Says whether it is the step's first change in `folder`.
    pub fn note_skipped(&mut self, folder: &Path, files: u64) -> bool {
        self.has_news = true;
        if let Some(count) = self.folders.get_mut(folder) {
            *count += files;
            return false;
        }
        self.folders.insert(folder.to_owned(), files).is_none()
    }

    pub fn note_unsaved(&mut self, path: &Path, cause: String) {
        self.unsaved.insert(path.to_owned(), cause);
    }
}

impl Entry {
    fn has_changed(&self) -> bool {
        match (&self.before, &self.after) {
            (Node::File(before), Node::File(after)) => {
                before.mode != after.mode || !is_same(before, after)
            }
            (Node::Ref { value: before, .. }, Node::Ref { value: after, .. }) => before != after,
            (_, Node::Unknown) => false,
            (before, after) => before != after,
        }
    }
}

fn is_same(a: &FileState, b: &FileState) -> bool {
    match (a.blob, b.blob) {
        (Some(Blob::Packed { hash: a, .. }), Some(Blob::Packed { hash: b, .. })) => a == b,
        _ => a.version == b.version,
    }
}

fn is_listed(node: &Node) -> bool {
    !node.is_absent() && !node.is_folder()
}

/// The saved content of `node`, if it has at most `limit` bytes. What is no file is empty.
pub(super) fn read(blobs: &Blobs, node: &Node, limit: u64) -> Option<Vec<u8>> {
    let Node::File(file) = node else { return Some(Vec::new()) };
    let blob = file.blob.filter(|_| file.version.len <= limit)?;
    blobs.content(&blob).and_then(|content| content.into_bytes()).ok()
}

impl Shared {
    /// Records the changes of `step`, if there are new ones.
    pub(super) fn summarise(&self, store: &Store, step: u32, has_ended: bool) {
        let mut state = self.state();
        let files = if has_ended {
            state.steps.remove(&step)
        } else {
            state.steps.get_mut(&step).filter(|files| files.has_news).map(|files| {
                let so_far = files.clone();
                (files.has_news, files.was_reported) = (false, true);
                so_far
            })
        };
        drop(state);
        let Some(files) = files.filter(|files| files.has_news) else { return };
        let changed = self.describe(&store.blobs, &files);
        if changed != StepChanged::default() || files.was_reported {
            let journal = Some(lock(&store.journal).digest());
            self.setup
                .bus
                .emit(Body::StepChanged(StepChanged { step, journal, ..changed }.into()).into());
        }
    }

    fn describe(&self, blobs: &Blobs, files: &StepFiles) -> StepChanged {
        let name = |path: &Path| Operational::from(self.shown(path));
        let is_skipped = |path: &Path| path.ancestors().any(|it| files.folders.contains_key(it));
        let mut entries = Vec::from_iter(files.files.iter().filter(|(path, entry)| {
            entry.has_changed() && (files.folders.is_empty() || !is_skipped(path))
        }));
        entries.sort_unstable_by_key(|(path, _)| key(path));
        let (gits, mut users): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(path, _)| GitFile::at(path).is_some());
        users.retain(|(_, entry)| is_listed(&entry.before) || is_listed(&entry.after));

        let left = users.iter().filter(|(_, entry)| !is_listed(&entry.after));
        let left: HashMap<_, _> =
            left.filter_map(|(path, entry)| Some((entry.before.file()?.version, *path))).collect();
        let came_from = |entry: &Entry| left.get(&entry.after.file()?.version).copied();
        let moved: HashSet<_> = users.iter().filter_map(|(_, entry)| came_from(entry)).collect();

        let (mut changed, mut losses) = (StepChanged::default(), Losses::new(blobs));
        let (mut destroyed, mut overwritten) = (Vec::new(), 0);
        for &(path, entry) in users.iter().filter(|(path, _)| !moved.contains(path)) {
            let from = came_from(entry);
            let kind = match (&entry.before, &entry.after) {
                _ if from.is_some() => ChangeKind::Renamed,
                (before, _) if !is_listed(before) => ChangeKind::Created,
                (_, after) if !is_listed(after) => ChangeKind::Deleted,
                (Node::File(before), Node::File(after)) if is_same(before, after) => {
                    ChangeKind::Mode
                }
                _ => ChangeKind::Modified,
            };
            let (added, removed) = if from.is_some() { (0, 0) } else { count_lines(blobs, entry) };
            changed.file_count += 1;
            changed.added += added;
            changed.removed += removed;
            if changed.files.len() < MAX_CHANGES {
                let from = from.map(|from| name(from));
                changed.files.push(FileChange { path: name(path), kind, from, added, removed });
            }
            if losses.is_destroyed(path, entry, from.is_some()) {
                destroyed.push(path.as_path());
                overwritten += u64::from(kind != ChangeKind::Deleted);
            }
            if let Some(cause) = files.unsaved.get(path) {
                changed.unsaved_count += 1;
                changed.unsaved.push(Unsaved { path: name(path), cause: cause.as_str().into() });
            }
        }
        let own = LazyCell::new(|| Repository::at_or_new(&self.setup.policy.project));
        for (path, entry) in gits {
            let Some(file) = GitFile::at(path) else { continue };
            if losses.damages_repository(file, entry) {
                destroyed.push(path);
            } else if !file.is_head() || !entry.after.is_absent() {
                describe_git(&mut changed, &losses, blobs, &own, file, entry);
            } else if entry.original.is_some() && file.dir == file.root {
                destroyed.push(file.dir);
            }
        }
        let folder =
            |(path, files): (&PathBuf, &u64)| FolderChange { path: name(path), files: *files };
        let counted = files.folders.iter().filter(|(_, files)| **files > 0);
        changed.folders = counted.take(MAX_CHANGES).map(folder).collect();
        changed.destroyed_count = destroyed.len() as u64;
        let is_cut = changed.file_count > changed.files.len() as u64;
        changed.overwritten = (is_cut && !destroyed.is_empty()).then_some(overwritten);
        changed.destroyed = destroyed.into_iter().take(MAX_CHANGES).map(name).collect();
        changed.unsaved.truncate(MAX_CHANGES);
        changed
    }
}

fn describe_git(
    changed: &mut StepChanged,
    losses: &Losses,
    blobs: &Blobs,
    own: &Repository,
    file: GitFile,
    entry: &Entry,
) {
    let values = [&entry.before, &entry.after].map(Node::ref_value);
    match file.part {
        Part::Ref if values[0] != values[1] && changed.refs.len() < MAX_CHANGES => {
            let (name, dropped) = (file.name_seen_from(own), losses.drops_commits(file, entry));
            let [from, to] = values.map(|value| value.map(|it| short_value(it).into()));
            // The stash's list comes first, and may have made its entry.
            match changed.refs.iter_mut().find(|it| it.name.as_str() == name) {
                Some(stash) => (stash.from, stash.to) = (from, to),
                None => changed.refs.push(RefChange { name: name.into(), from, to, dropped }),
            }
        }
        // `stash pop` also drops one, but puts its content in the files.
        Part::State if file.name == Path::new(STASH_LOG) && changed.added == 0 => {
            if let Some(id) = losses.dropped_stash(entry) {
                let from = Some(short_value(&id).into());
                let stash = GitFile { name: "refs/stash".as_ref(), ..file };
                changed.refs.push(RefChange {
                    name: stash.name_seen_from(own).into(),
                    from,
                    to: None,
                    dropped: true,
                });
            }
        }
        Part::Index => {
            let [old, new] =
                [&entry.before, &entry.after].map(|it| read(blobs, it, MAX_INDEX_BYTES));
            changed.staged |= old
                .zip(new)
                .is_some_and(|(old, new)| !Index::have_same_entries(file.root, &old, &new));
        }
        _ => {}
    }
}

/// The lines added and removed. A file that was saved by a link is not read for this.
fn count_lines(blobs: &Blobs, entry: &Entry) -> (u64, u64) {
    let text = |node: &Node| {
        let is_packed = node.file().is_none_or(|it| matches!(it.blob, Some(Blob::Packed { .. })));
        is_packed.then(|| read(blobs, node, SMALL)).flatten().filter(|content| is_text(content))
    };
    let counted = text(&entry.before)
        .and_then(|old| Some(LineDiff::new(&old, &text(&entry.after)?).counts()));
    counted.unwrap_or_default()
}
