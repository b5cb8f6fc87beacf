//! What earlier sessions learnt about the project's secret files, kept in the project's store.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ownership::{MAX_FILES, fingerprint};
use crate::fs::{create_private_dir, replace_private};
use crate::policy::{Error, Masked, Places};

const FILE: &str = "covered.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    version: u32,
    covered: BTreeSet<String>,
    /// Each covered file's inode and mtime, by which it is known after a move.
    #[serde(default)]
    inodes: BTreeSet<(u64, i64, i64)>,
    /// For each file that is a secret only by the name of a link to it, that link.
    #[serde(default)]
    links: BTreeMap<String, String>,
    /// The hash of each file that a session wrote itself, by its inode.
    #[serde(default)]
    own: BTreeMap<u64, String>,
}

fn inode(found: &Metadata) -> (u64, i64, i64) {
    (found.ino(), found.mtime(), found.mtime_nsec())
}

impl Remembered {
    pub fn load(places: &Places) -> Self {
        let bytes = std::fs::read(places.store().join(FILE)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn was_covered(&self, path: &Path, found: &Metadata) -> bool {
        self.covered.contains(&*path.to_string_lossy()) || self.inodes.contains(&inode(found))
    }

    pub fn is_own(&self, path: &Path, found: &Metadata) -> bool {
        let is_same = |hash: &String| fingerprint(path).is_ok_and(|(_, now)| now == *hash);
        self.own.get(&found.ino()).is_some_and(is_same)
    }

    /// Each link's target, and the link, which may be gone.
    pub fn links(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.links.iter().map(|(target, link)| (Path::new(target), Path::new(link)))
    }

    /// Adds the files that are covered now, and forgets those that git has come to track.
    pub fn add_covered(places: &Places, masked: &[Masked]) -> Result<(), Error> {
        if masked.is_empty() {
            return Ok(());
        }
        Self::update(places, |now| {
            now.links.retain(|target, _| Path::new(target).exists());
            for Masked { path, tracked, link, .. } in masked {
                let name = path.to_string_lossy().into_owned();
                now.links.extend(link.iter().map(|it| (name.clone(), it.to_string_lossy().into())));
                if *tracked {
                    now.covered.remove(&name);
                } else {
                    now.covered.insert(name);
                    now.inodes.extend(path.symlink_metadata().iter().map(inode));
                }
            }
        })
    }

    pub fn add_own(places: &Places, own: BTreeMap<u64, String>) -> Result<(), Error> {
        if own.is_empty() {
            return Ok(());
        }
        Self::update(places, |now| {
            if now.own.len() + own.len() > MAX_FILES {
                now.own.clear();
            }
            now.own.extend(own);
        })
    }

    fn update(places: &Places, change: impl FnOnce(&mut Self)) -> Result<(), Error> {
        let before = Self::load(places);
        let mut now = Self { version: 1, ..before.clone() };
        change(&mut now);
        if now == before {
            return Ok(());
        }
        let store = places.store();
        create_private_dir(&store)
            .and_then(|()| replace_private(&store.join(FILE), &serde_json::to_vec(&now)?))
            .map_err(Error::at(&store))
    }
}
