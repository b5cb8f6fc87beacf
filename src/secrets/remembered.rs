//! The files that earlier sessions covered, kept in the project's store.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::fs::{create_private_dir, replace_private};
use crate::policy::{Error, Masked, Places};

const FILE: &str = "covered.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    version: u32,
    covered: BTreeSet<String>,
    /// Each file's inode and mtime, by which it is known after a move.
    #[serde(default)]
    inodes: BTreeSet<(u64, i64, i64)>,
}

fn inode(found: &Metadata) -> (u64, i64, i64) {
    (found.ino(), found.mtime(), found.mtime_nsec())
}

impl Remembered {
    pub fn load(places: &Places) -> Self {
        let bytes = std::fs::read(places.store().join(FILE)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn contains(&self, path: &Path, found: &Metadata) -> bool {
        self.covered.contains(&*path.to_string_lossy()) || self.inodes.contains(&inode(found))
    }

    /// Adds the files that are covered now, and forgets those that git has come to track.
    pub fn update(places: &Places, masked: &[Masked]) -> Result<(), Error> {
        if masked.is_empty() {
            return Ok(());
        }
        let before = Self::load(places);
        let mut now = Self { version: 1, ..before.clone() };
        for Masked { path, tracked, .. } in masked {
            let name = path.to_string_lossy().into_owned();
            if *tracked {
                now.covered.remove(&name);
            } else {
                now.covered.insert(name);
                now.inodes.extend(path.symlink_metadata().iter().map(inode));
            }
        }
        if now == before {
            return Ok(());
        }
        let store = places.store();
        create_private_dir(&store)
            .and_then(|()| replace_private(&store.join(FILE), &serde_json::to_vec(&now)?))
            .map_err(Error::at(&store))
    }
}
