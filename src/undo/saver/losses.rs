//! Which of a step's changes destroy something of the user's that git cannot bring back.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;

use super::summary::{Entry, read};
use crate::fs::{Blob, Blobs, Folder};
use crate::git::{self, Index, Objects, Oid, Repository};
use crate::undo::disk::Disk;
use crate::undo::git_files::{GitFile, MAX_INDEX_BYTES, Part};
use crate::undo::node::{Node, SMALL};

/// How many commits are searched for a file's content.
const RECENT_COMMITS: usize = 200;

/// What a repository holds now.
struct Holdings {
    index: Index,
    objects: Option<Objects>,
    repository: Repository,
    /// The trees of the commits nearest to the refs, the stashes and where `HEAD` has been.
    recent_trees: OnceCell<Vec<Oid>>,
}

pub struct Losses<'a> {
    blobs: &'a Blobs,
    /// By folder, the repository that it lies in.
    repositories: HashMap<PathBuf, Option<Rc<Holdings>>>,
}

impl<'a> Losses<'a> {
    pub fn new(blobs: &'a Blobs) -> Self {
        Self { blobs, repositories: HashMap::default() }
    }

    /// An edit destroys nothing. A file is destroyed if it is deleted, emptied, `replaced` by another
    /// or reset by git.
    pub fn is_destroyed(&mut self, path: &Path, entry: &Entry, replaced: bool) -> bool {
        let has_content = |node: &Node| node.file().is_some_and(|file| file.version.len > 0);
        let Some(original) = entry.original.as_deref().filter(|it| has_content(it)) else {
            return false;
        };
        // A file that has come to look like a secret is neither gone nor empty.
        let is_gone = replaced || !(has_content(&entry.after) || entry.after == Node::Secret);
        if !has_content(&entry.before) || !(is_gone || entry.by_git) {
            return false;
        }
        let Some(holdings) = path.parent().and_then(|folder| self.holdings(folder)) else {
            return is_gone;
        };
        let is_in_git = |node| holdings.has(self.blobs, path, node, entry.by_git);
        !is_in_git(original)
            && (*original == entry.before || !is_in_git(&entry.before))
            && (is_gone || is_in_git(&entry.after))
    }

    fn holdings(&mut self, folder: &Path) -> Option<Rc<Holdings>> {
        if let Some(known) = self.repositories.get(folder) {
            return known.clone();
        }
        let found = match Repository::at(folder) {
            Some(repository) => Some(Rc::new(Holdings {
                index: Index::of(&repository),
                objects: Objects::open(&repository.common_dir).ok(),
                repository,
                recent_trees: OnceCell::new(),
            })),
            None => folder.parent().and_then(|parent| self.holdings(parent)),
        };
        self.repositories.insert(folder.to_owned(), found.clone());
        found
    }

    /// Whether git can no longer read the `HEAD`, the index or an object that the user had.
    pub fn damages_repository(&self, file: GitFile, entry: &Entry) -> bool {
        let Some(after) = entry.after.file().filter(|_| entry.original.is_some() && !entry.by_git)
        else {
            return false;
        };
        let content = || read(self.blobs, &entry.after, MAX_INDEX_BYTES);
        let is_head = |text: &[u8]| text.starts_with(b"ref:") || Oid::from_hex(text).is_some();
        match file.part {
            Part::Ref if file.is_head() => content().is_some_and(|it| !is_head(it.trim_ascii())),
            Part::Index => content().is_some_and(|it| !it.starts_with(b"DIRC")),
            Part::Object if !file.name.starts_with("objects/info") => {
                entry.before.file().is_some_and(|it| it.version.len != after.version.len)
            }
            _ => false,
        }
    }

    /// Whether a branch has left the commit that the user had there, and no ref leads to it.
    pub fn drops_commits(&self, file: GitFile, entry: &Entry) -> bool {
        let id = |node: &Node| Oid::from_hex(node.ref_value()?.as_bytes());
        let is_branch = file.name.starts_with("refs/heads");
        let ids = entry.original.as_deref().and_then(id).zip(id(&entry.before));
        let Some((original, before)) = ids.filter(|_| is_branch) else { return false };
        let Ok(folder) = Folder::open(file.dir) else { return false };
        let Ok(objects) = Objects::beneath(&folder) else { return false };
        let reaches = |tips: &[Oid]| reaches(&objects, tips, &original);
        let head = Disk::default().look_at_any(&file.dir.join("HEAD"));
        !reaches(id(&entry.after).as_slice())
            && (objects.commit(&before).is_err() || reaches(&[before]))
            && !reaches(&Vec::from_iter(git::refs(&folder).into_values().chain(id(&head))))
    }

    /// A stash that the user had, and that the step took off the list.
    pub fn dropped_stash(&self, entry: &Entry) -> Option<String> {
        let stashes = |node: &Node| {
            let log = read(self.blobs, node, SMALL).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            Vec::from_iter(log.lines().filter_map(|line| Some(line.split(' ').nth(1)?.to_owned())))
        };
        let (before, after) = (stashes(&entry.before), stashes(&entry.after));
        stashes(entry.original.as_deref()?)
            .into_iter()
            .rfind(|id| before.contains(id) && !after.contains(id))
    }
}

impl Holdings {
    fn has(&self, blobs: &Blobs, path: &Path, node: &Node, by_git: bool) -> bool {
        let (Some(file), Some(objects)) = (node.file(), &self.objects) else { return false };
        let modified = file.version.modified;
        let time = ((modified / 1_000_000_000) as u32, (modified % 1_000_000_000) as u32);
        if self.index.modified(path) == Some(time) {
            return true;
        }
        // Hashing every file of a large deletion would take longer than the deletion. But after a
        // checkout, the index no longer says which files were clean.
        let is_worth_it = by_git || matches!(file.blob, Some(Blob::Packed { .. }));
        let content = is_worth_it.then(|| read(blobs, node, 16 * SMALL)).flatten();
        let Some(id) = content.map(|it| self.repository.blob_oid(&it)) else { return false };
        // `git add` and `git stash` leave an object behind, to which nothing may lead any more.
        self.index.oid(path) == Some(id)
            || (objects.blob(&id).is_ok() && self.has_committed(objects, path, &id))
    }

    fn has_committed(&self, objects: &Objects, path: &Path, id: &Oid) -> bool {
        let trees = self.recent_trees.get_or_init(|| {
            let refs = Folder::open(&self.repository.common_dir).map(|it| git::refs(&it));
            let tips = self.repository.tips(&refs.unwrap_or_default());
            let commits = git::commits(tips, |id| objects.commit(id).ok());
            commits.take(RECENT_COMMITS).map(|(_, commit)| commit.tree).collect()
        });
        let Ok(relative) = path.strip_prefix(&self.repository.top) else { return false };
        let entry = |tree| objects.entry(tree, relative).ok().flatten();
        trees.iter().filter_map(entry).any(|it| it.id == *id)
    }
}

/// Whether `wanted` is among `tips` or their nearest ancestors.
fn reaches(objects: &Objects, tips: &[Oid], wanted: &Oid) -> bool {
    let mut commits = git::commits(tips.iter().copied(), |id| objects.commit(id).ok());
    tips.contains(wanted) || commits.any(|(_, commit)| commit.parents.contains(wanted))
}
