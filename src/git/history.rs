//! Searches a repository's history for a file. Objects are checked against their names, so a
//! sandbox cannot forge what a commit holds; it can only choose where a search starts.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use super::{CommandLine, Commit, Objects, Oid, Repository, TreeEntry, refs, resolve_head};
use crate::fs::Folder;

/// A search gives up after this many commits.
const MAX_COMMITS: usize = 20_000;

/// The commits that `tips` lead to, nearest first. Commits that `read` does not give are left out,
/// with all that only they lead to.
pub fn commits(
    tips: impl IntoIterator<Item = Oid>,
    mut read: impl FnMut(&Oid) -> Option<Commit>,
) -> impl Iterator<Item = (Oid, Commit)> {
    let (mut pending, mut seen) = (VecDeque::from_iter(tips), HashSet::new());
    let next = move || loop {
        let id = pending.pop_front()?;
        if seen.insert(id)
            && let Some(commit) = read(&id)
        {
            pending.extend(&commit.parents);
            return Some((id, commit));
        }
    };
    std::iter::from_fn(next).take(MAX_COMMITS)
}

/// The commits that the push `command` may send from the repository at `git_dir`.
pub fn pushed_tips(git_dir: &Folder, command: &CommandLine) -> io::Result<Vec<Oid>> {
    let refs = refs(git_dir);
    let resolve = |name: &str| {
        let prefixes = ["", "refs/heads/", "refs/tags/"];
        let by_name = prefixes.iter().find_map(|prefix| refs.get(&format!("{prefix}{name}")));
        by_name.copied().or(Oid::from_hex(name.as_bytes()))
    };
    let named: Option<Vec<_>> = command.pushed_names().into_iter().map(resolve).collect();
    if let Some(named) = named
        && !named.is_empty()
    {
        return Ok(named);
    }
    // Where a name is not plain, or there is none, any branch may be meant.
    let head = git_dir.read("HEAD")?.and_then(|head| resolve_head(&head, &refs));
    let branches = refs.iter().filter(|(name, _)| !name.starts_with("refs/remotes/"));
    Ok(branches.map(|(_, id)| *id).chain(head).collect())
}

/// The history of one path of a working tree.
pub struct FileHistory {
    pub repository: Repository,
    pub objects: Objects,
    pub refs: BTreeMap<String, Oid>,
    relative: PathBuf,
}

impl FileHistory {
    pub fn of(path: &Path) -> Option<Self> {
        let repository = Repository::around(path)?;
        let folder = Folder::open(&repository.common_dir).ok()?;
        Some(Self {
            objects: Objects::beneath(&folder).ok()?,
            refs: refs(&folder),
            relative: path.strip_prefix(&repository.top).ok()?.to_owned(),
            repository,
        })
    }

    /// The blob from which git would check out `content`.
    pub fn blob_of(&self, content: &[u8]) -> Option<Oid> {
        self.repository.blob_sources(content).into_iter().find(|id| self.objects.blob(id).is_ok())
    }

    /// What `commit` has at the path.
    pub fn entry(&self, commit: &Commit) -> Option<TreeEntry> {
        self.objects.entry(&commit.tree, &self.relative).ok()?
    }

    pub fn head(&self) -> Option<Oid> {
        self.repository.head(&self.refs)
    }

    /// See [`Repository::tips`].
    pub fn tips(&self) -> Vec<Oid> {
        self.repository.tips(&self.refs)
    }

    /// The tips that say they came from a remote. They prove nothing, but tell when to ask one.
    pub fn fetched_tips(&self) -> Vec<Oid> {
        let fetched = self.refs.iter().filter(|(name, _)| name.starts_with("refs/remotes/"));
        fetched
            .map(|(_, id)| *id)
            .chain(ids_in(&self.repository.git_dir, "FETCH_HEAD", 0))
            .collect()
    }
}

impl Repository {
    fn head(&self, refs: &BTreeMap<String, Oid>) -> Option<Oid> {
        let head = Folder::open(&self.git_dir).ok()?.read("HEAD").ok()??;
        resolve_head(&head, refs)
    }

    /// Where git may be checking out from: `HEAD`, the references, the stashes, what was last
    /// fetched, and where `HEAD` has been.
    pub fn tips(&self, refs: &BTreeMap<String, Oid>) -> Vec<Oid> {
        let Self { git_dir, common_dir, .. } = self;
        let mut tips = Vec::from_iter(self.head(refs).into_iter().chain(refs.values().copied()));
        tips.extend(ids_in(git_dir, "FETCH_HEAD", 0));
        tips.extend(ids_in(common_dir, "logs/refs/stash", 1));
        tips.extend(ids_in(git_dir, "logs/HEAD", 1));
        tips
    }
}

/// The object names in one `column` of a file, from its last line back.
fn ids_in(folder: &Path, file: &str, column: usize) -> Vec<Oid> {
    let text = Folder::open(folder).and_then(|it| it.read(file)).ok().flatten().unwrap_or_default();
    let id = |line: &[u8]| Oid::from_hex(line.split(u8::is_ascii_whitespace).nth(column)?);
    text.rsplit(|&byte| byte == b'\n').take(1000).filter_map(id).collect()
}
