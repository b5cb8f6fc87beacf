//! The lists in a project's store that say whose content is whose. They outlast any repacking.
//! Each is a file of 16-byte rows, and the number in its name is the version of its format.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::Content;
use crate::event::Digest;
use crate::fs::{create_private_dir, open_private};
use crate::git::{ShortId, config};
use crate::policy::{Error, Places};
use crate::sys::lock;

#[derive(Clone, Copy)]
pub enum List {
    /// The objects that repositories gained while sessions ran, made or fetched.
    Gained,
    /// The commits that sessions pushed.
    Pushed,
    /// The contents of protected files that the user has had or approved.
    Accepted,
    /// The addresses of the remotes that sessions added.
    Remotes,
}

#[derive(Debug)]
pub struct Lists {
    store: PathBuf,
    /// For each list, how many of its bytes have been read, and their rows. A list only grows.
    read: Mutex<[(u64, Arc<HashSet<ShortId>>); 4]>,
}

impl Lists {
    pub fn of(places: &Places) -> Self {
        Self { store: places.shared_store(), read: Mutex::default() }
    }

    fn path(&self, list: List) -> PathBuf {
        self.store.join(match list {
            List::Gained => "gained-1",
            List::Pushed => "pushed-1",
            List::Accepted => "accepted-1",
            List::Remotes => "remotes-1",
        })
    }

    pub fn read(&self, list: List) -> Arc<HashSet<ShortId>> {
        let (length, rows) = &mut lock(&self.read)[list as usize];
        let mut added = Vec::new();
        // A list that cannot be read counts as empty.
        let _ = File::open(self.path(list)).and_then(|mut file| {
            file.seek(SeekFrom::Start(*length))?;
            file.read_to_end(&mut added)
        });
        let added = added.as_chunks().0;
        if !added.is_empty() {
            *length += size_of_val(added) as u64;
            Arc::make_mut(rows).extend(added);
        }
        rows.clone()
    }

    pub fn add(&self, list: List, mut rows: HashSet<ShortId>) -> Result<(), Error> {
        if !rows.is_empty() {
            rows = &rows - &*self.read(list);
        }
        if rows.is_empty() {
            return Ok(());
        }
        let path = self.path(list);
        let append = || {
            create_private_dir(&self.store)?;
            let mut file = open_private(&path, OpenOptions::new().append(true).create(true))?;
            file.lock()?;
            // A row that a full disk cut short would shift all that follow.
            let length = file.metadata()?.len();
            file.set_len(length - length % size_of::<ShortId>() as u64)?;
            file.write_all(Vec::from_iter(rows).as_flattened())
        };
        append().map_err(Error::at(&path))
    }

    /// Notes that the user has had `content` at `path`, so that git may check it out again.
    pub fn accept(&self, path: &Path, content: &Content) -> Result<(), Error> {
        self.add(List::Accepted, [content_row(path, content)].into())
    }

    pub fn is_accepted(&self, path: &Path, content: &Content) -> bool {
        self.read(List::Accepted).contains(&content_row(path, content))
    }

    pub fn is_sessions_remote(&self, address: &str) -> bool {
        self.read(List::Remotes).contains(&row(address.as_bytes()))
    }

    /// Notes the addresses that a session adds as it changes git's configuration from `old` to
    /// `new`, unless the `users` own remotes have them too.
    pub fn note_remotes(
        &self,
        old: &Content,
        new: &Content,
        users: &[String],
    ) -> Result<(), Error> {
        let addresses = |content: &Content| {
            let settings = config::parse(&String::from_utf8_lossy(content.bytes()));
            let urls = settings.into_iter().flatten().filter(|it| it.name == "remote.*.url");
            HashSet::<String>::from_iter(urls.filter_map(|it| it.value))
        };
        let added = &addresses(new) - &addresses(old);
        let rows = added.iter().filter(|it| !users.contains(it)).map(|it| row(it.as_bytes()));
        self.add(List::Remotes, rows.collect())
    }
}

/// Of the path only the name counts, so that the row holds in every worktree.
pub fn content_row(path: &Path, content: &Content) -> ShortId {
    row(&[&content.digest().0, path.file_name().unwrap_or_default().as_encoded_bytes()].concat())
}

fn row(bytes: &[u8]) -> ShortId {
    let digest = Digest::of(bytes);
    std::array::from_fn(|at| digest.0[at])
}
