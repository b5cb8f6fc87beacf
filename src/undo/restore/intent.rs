//! What a restore is about to do, kept in the project's store until it is done.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::fs::{
    Destination, FileMode, Folder, create_private_dir, open_no_symlinks, open_private,
    parent_and_name, read_no_symlinks, remove_tree,
};
use crate::policy::Places;
use crate::sys::procfs::own_name;
use crate::undo::error::{Error, cannot};
use crate::undo::node::{Node, as_text};
use crate::undo::room::delete_store;
use crate::undo::saved::{Saved, Selection, set_undone, undone};

/// What our git locks hold, so that none of git's own is taken for one.
pub const LOCK_MARK: &[u8] = b"vetto undo\n";

#[derive(Clone, Serialize, Deserialize)]
pub struct TextPath(#[serde(with = "as_text")] pub PathBuf);

impl From<PathBuf> for TextPath {
    fn from(path: PathBuf) -> Self {
        Self(path)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Intent {
    /// The store in which the restore saves what it replaces.
    pub store: TextPath,
    pub store_bytes: u64,
    pub temporaries: Vec<TextPath>,
    pub locks: Vec<TextPath>,
    /// The read-only folders that are made writable meanwhile, each with its mode.
    pub opened: Vec<(TextPath, u32)>,
    pub sequel: Sequel,
    /// Present once everything is prepared, in the order of their execution.
    pub actions: Option<Vec<Action>>,
}

/// The bookkeeping after a restore.
#[derive(Serialize, Deserialize)]
pub struct Sequel {
    pub session: String,
    /// The steps of that session that are undone afterwards.
    pub undone: BTreeSet<u32>,
    /// The store of the undo that a redo takes back.
    pub spent: Option<TextPath>,
    pub keeps_store: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Action {
    pub path: TextPath,
    /// What the path held when it was saved. If that has changed, it is left alone.
    pub expected: Node,
    pub operation: Operation,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Renames this temporary file, link or tree to the path.
    Put(TextPath),
    Remove,
    /// Renames the path, if it is still this inode.
    Rename {
        to: TextPath,
        inode: u64,
    },
    SetMode(u32),
    /// The path is protected. A file's content is in the restore's store.
    Protected {
        to: Node,
        is_users: bool,
    },
}

impl Intent {
    pub fn path(places: &Places) -> PathBuf {
        places.store().join("restore-1.json")
    }

    pub fn read(places: &Places) -> Result<Option<Self>, Error> {
        let path = Self::path(places);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read
                .and_then(|text| Ok(serde_json::from_slice(&text)?))
                .map_err(cannot("read", &path)),
        }
    }

    pub fn write(&self, places: &Places) -> Result<(), Error> {
        let path = Self::path(places);
        let fill = |file: &mut File| {
            let mut out = BufWriter::new(file);
            serde_json::to_writer(&mut out, self)?;
            out.flush()
        };
        let written = Destination::open(&path).and_then(|it| it.replace(FileMode::Private, fill));
        written.map(drop).map_err(cannot("write", &path))
    }

    /// Takes back the preparation. What cannot be removed is only in the way.
    pub fn abort(&self, places: &Places) {
        for TextPath(temporary) in &self.temporaries {
            let _ = parent_and_name(temporary)
                .and_then(|(parent, name)| remove_tree(&Folder::open(parent)?, name));
        }
        self.release_locks();
        self.opened.iter().rev().for_each(|(TextPath(folder), mode)| drop(set_mode(folder, *mode)));
        let _ = delete_store(&self.store.0);
        let _ = fs::remove_file(Self::path(places));
    }

    pub fn release_locks(&self) {
        for TextPath(lock) in &self.locks {
            if read_no_symlinks(lock, LOCK_MARK.len() as u64).is_ok_and(|text| text == LOCK_MARK) {
                let _ = parent_and_name(lock)
                    .and_then(|(parent, name)| Folder::open(parent)?.unlink(name));
            }
        }
    }
}

impl Sequel {
    /// `failures` are the actions that were not carried out. A failure here loses nothing.
    pub fn carry_out(&self, places: &Places, failures: &[(PathBuf, String)]) {
        let (home, mut steps) = (&places.vetto_home, self.undone.clone());
        if !failures.is_empty() {
            let left = Vec::from_iter(failures.iter().map(|(path, _)| path.clone()));
            let saved = Saved::open(home, &self.session, None);
            let with_left = saved.map(|it| it.steps_that_changed(Selection::All, &left));
            // If the journal names no step for those paths, no further step counts as undone.
            let with_left = with_left.ok().filter(|it| !it.is_empty()).unwrap_or(steps.clone());
            let already = undone(home, &self.session);
            steps.retain(|step| already.contains(step) || !with_left.contains(step));
        }
        let _ = set_undone(home, &self.session, &steps);
        if let Some(TextPath(spent)) = self.spent.as_ref().filter(|_| failures.is_empty()) {
            let _ = delete_store(spent);
        }
    }
}

/// Lets one restore at a time run in a project.
pub struct ProjectLock(#[expect(dead_code, reason = "it is held for its lock")] File);

impl ProjectLock {
    pub fn take(places: &Places) -> Result<Self, Error> {
        let path = places.store().join("restore.lock");
        let take = || {
            create_private_dir(&places.store())?;
            let file = open_private(&path, OpenOptions::new().write(true).create(true))?;
            file.lock().map(|()| Self(file))
        };
        take().map_err(cannot("lock", &path))
    }
}

/// Changes the mode of a file or folder, following no link.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let handle = open_no_symlinks(path, OFlags::PATH)?;
    if handle.metadata()?.is_symlink() {
        return Err(io::Error::other("it is a symbolic link now"));
    }
    fs::set_permissions(own_name(&handle), Permissions::from_mode(mode))
}
