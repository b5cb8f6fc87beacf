//! What git holds of a file that may be a secret.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::fs::read_no_symlinks;
use crate::git::{self, Index, Objects, Repository};

/// The repositories read so far, by the top of their working tree.
#[derive(Default)]
pub struct Repositories(HashMap<PathBuf, Opened>);

struct Opened {
    repository: Repository,
    index: Index,
    /// Opened for the first blob.
    objects: Option<Objects>,
}

/// How git's index lists a path.
#[derive(PartialEq, Eq)]
pub enum Listed {
    No,
    /// A sandbox can write the index, so this may be made up.
    ByName,
    /// With the file's real mtime, which a sandbox never sees of a covered file.
    WithMtime,
}

impl Repositories {
    fn around(&mut self, path: &Path) -> Option<&mut Opened> {
        let repository = Repository::around(path)?;
        let entry = self.0.entry(repository.top.clone());
        Some(entry.or_insert_with(|| Opened {
            index: Index::of(&repository),
            repository,
            objects: None,
        }))
    }

    /// What git would commit at `path`. The sandbox can read that from git's objects in any case.
    pub fn staged(&mut self, path: &Path) -> Option<Vec<u8>> {
        let Opened { repository, index, objects } = self.around(path)?;
        let id = index.oid(path)?;
        if objects.is_none() {
            *objects = Objects::open(&repository.common_dir).ok();
        }
        objects.as_ref()?.blob(&id).ok()
    }

    /// Whether the tracked file at `path` may hold anything that git does not.
    pub fn is_edited(&mut self, path: &Path, found: &Metadata) -> bool {
        found.is_file()
            && self.listed(path, found) != Listed::WithMtime
            && read_no_symlinks(path, git::MAX_BYTES)
                .ok()
                .is_none_or(|now| self.staged(path) != Some(now))
    }

    /// How the file or folder at `path` is listed.
    pub fn listed(&mut self, path: &Path, found: &Metadata) -> Listed {
        let Some(Opened { index, .. }) = self.around(path) else { return Listed::No };
        match index.modified(path) {
            Some(at) if at == (found.mtime() as u32, found.mtime_nsec() as u32) => {
                Listed::WithMtime
            }
            Some(_) => Listed::ByName,
            None if found.is_dir() && index.tracks(path) => Listed::WithMtime,
            None => Listed::No,
        }
    }
}
