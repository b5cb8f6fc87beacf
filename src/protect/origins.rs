//! Whose content git checks out: the user's, or what a session may have put in the repository.
//!
//! Two lists in the project's store outlast any repacking: the objects that its repositories gained
//! while sessions ran, and the contents of protected files that the user has had or approved.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::Content;
use crate::event::Digest;
use crate::fs::{create_private_dir, key, open_private};
use crate::git::{self, Repository, ShortId};
use crate::policy::{Error, Places};
use crate::sys::lock;

/// The lists are rows of 16 bytes. The number is the version of the format.
const GAINED: &str = "gained-1";
const ACCEPTED: &str = "accepted-1";
/// When the sessions of vetto 0.0.1 ran, which kept no list of objects: `[start, end]` on each line.
const SPANS: &str = "spans-1.jsonl";

pub struct Origins {
    places: Places,
    began: SystemTime,
    /// By git's folder, the objects that it had before any running session began. Sorted.
    earlier: Mutex<HashMap<PathBuf, Vec<ShortId>>>,
}

impl Origins {
    /// For a session that `began` then.
    pub(super) fn new(places: &Places, began: SystemTime) -> Self {
        Self { places: places.clone(), began, earlier: Mutex::default() }
    }

    /// Whether the user has had or approved `content` at `path`, or committed it.
    pub(super) fn is_users(&self, path: &Path, content: &Content) -> bool {
        let accepted = || read(&self.places.store().join(ACCEPTED));
        !git::is_internal(key(path))
            && (accepted().contains(&fingerprint(path, content))
                || self.is_committed(path, content))
    }

    /// Whether a repository around `path` gained `content` while no session ran.
    pub fn is_committed(&self, path: &Path, content: &Content) -> bool {
        let has_it = |repository: Repository| {
            let id = repository.blob_id(content.bytes());
            self.had(&repository.common_dir, &id)
                && !read(&self.places.store().join(GAINED)).contains(&id)
        };
        !git::is_internal(key(path))
            && path.ancestors().skip(1).filter_map(Repository::at).any(has_it)
    }

    /// Looks at which objects `git_dir` has, before a repacking makes them all seem new.
    pub fn look_at(&self, git_dir: &Path) {
        self.had(git_dir, &ShortId::default());
    }

    fn had(&self, git_dir: &Path, id: &ShortId) -> bool {
        let mut earlier = lock(&self.earlier);
        let ids = earlier.entry(git_dir.to_owned()).or_insert_with(|| self.find_earlier(git_dir));
        ids.binary_search(id).is_ok()
    }

    fn find_earlier(&self, git_dir: &Path) -> Vec<ShortId> {
        let first = super::journal::starts(&self.places).fold(self.began, SystemTime::min);
        let spans = fs::read_to_string(self.places.store().join(SPANS)).unwrap_or_default();
        let spans: Vec<[SystemTime; 2]> = spans.lines().flat_map(serde_json::from_str).collect();
        let mut ids = git::objects_born(git_dir, SystemTime::UNIX_EPOCH, |born| {
            born <= first && !spans.iter().any(|[start, end]| (start..=end).contains(&&born))
        });
        ids.sort_unstable();
        ids
    }

    /// Lists the objects that `git_dirs` gained in this session. What a repacking or a clone of
    /// the project only stored anew is left out.
    pub(super) fn list_gains(&self, git_dirs: &[&Path]) -> Result<(), Error> {
        let (mut gains, own) =
            (HashSet::new(), LazyCell::new(|| Repository::at(&self.places.project)));
        for git_dir in git_dirs {
            let is_new = |id: &ShortId| {
                !self.had(git_dir, id)
                    && !own.as_ref().is_some_and(|it| self.had(&it.common_dir, id))
            };
            gains.extend(
                git::objects_born(git_dir, self.began, |_| true).into_iter().filter(is_new),
            );
        }
        if gains.is_empty() {
            return Ok(());
        }
        let list = self.places.store().join(GAINED);
        read(&list).iter().for_each(|id| _ = gains.remove(id));
        append(&list, &Vec::from_iter(gains))
    }
}

/// Notes in the project's `store` that the user has had `content` at `path`, or approved it.
pub(super) fn accept(store: &Path, path: &Path, content: &Content) -> Result<(), Error> {
    let (list, row) = (store.join(ACCEPTED), fingerprint(path, content));
    if read(&list).contains(&row) { Ok(()) } else { append(&list, &[row]) }
}

/// Of the path only the name counts, so that it holds in every worktree.
fn fingerprint(path: &Path, content: &Content) -> ShortId {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let digest = Digest::of(&[&content.digest().0, name].concat());
    std::array::from_fn(|at| digest.0[at])
}

fn read(list: &Path) -> Vec<ShortId> {
    fs::read(list).unwrap_or_default().as_chunks().0.to_vec()
}

fn append(list: &Path, rows: &[ShortId]) -> Result<(), Error> {
    let write = || {
        create_private_dir(list.parent().unwrap_or(list))?;
        let mut file = open_private(list, OpenOptions::new().append(true).create(true))?;
        file.lock()?;
        // A row that a full disk cut short would shift all that follow.
        let length = file.metadata()?.len();
        file.set_len(length - length % size_of::<ShortId>() as u64)?;
        file.write_all(rows.as_flattened())
    };
    write().map_err(Error::at(list))
}
