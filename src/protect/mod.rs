//! Changes to files that the host runs later, kept outside the project until the user applies or
//! discards them. Each is one JSON file in the project's store.

mod commands;
mod content;
mod dotenv;
mod git_settings;
pub mod guard;
mod journal;
pub mod judge;
pub mod named;
mod origins;
pub mod rebase;
mod refresh;
mod rules;
mod scan;
mod sweep;
mod tool_settings;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use content::{Content, MAX_BYTES};
pub use journal::{Journal, sweep_abandoned};
pub use origins::Origins;
pub use refresh::Refresher;
pub use rules::{nested_repository, protection};
pub use scan::{protect_found, warn_of_unwatched_checkouts};
pub use sweep::Swept;

use crate::event::Digest;
use crate::fs::{create_private_dir, replace_private};
use crate::git::ShortId;
use crate::policy::{Error, Places};

const FORMAT: u32 = 1;

/// The most changes that wait at once.
const MAX_CHANGES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    version: u32,
    /// Follows from the path and the content, so an id names exactly what was shown.
    pub id: String,
    path: OsString,
    pub content: Content,
    /// What the host had when the change was made.
    base: Digest,
    pub reason: String,
    pub time: jiff::Timestamp,
    /// It was moved out of the project or came from a stash, so it may be the user's own and the
    /// only copy. No later change replaces it.
    pub swept: bool,
    /// It undoes an edit that is in place, and that may be the user's own.
    #[serde(default)]
    pub restores: bool,
    /// The object that git checked out, if the change began with that.
    #[serde(default)]
    pub checked_out: Option<ShortId>,
}

impl Change {
    /// A change of `path` from `base` to `content`.
    pub fn new(path: &Path, base: &Content, content: Content, reason: &str) -> Self {
        Self {
            version: FORMAT,
            id: format!("{}{}", path_tag(path), hex::encode(&content.digest().0[..4])),
            path: path.into(),
            content,
            base: base.digest(),
            reason: reason.to_owned(),
            time: jiff::Timestamp::now(),
            swept: false,
            restores: false,
            checked_out: None,
        }
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// Whether the host's file, which holds `now`, was edited after the change was made.
    pub fn is_stale(&self, now: &Content) -> bool {
        now.digest() != self.base && *now != self.content
    }
}

fn is_harmless(view: &crate::policy::View, path: &Path, old: &Content, new: &Content) -> bool {
    judge::is_harmless(view, path, old, new, &|_| false)
}

fn path_tag(path: &Path) -> String {
    hex::encode(&Digest::of(path.as_os_str().as_encoded_bytes()).0[..2])
}

/// The held changes of one project.
#[derive(Clone, Debug)]
pub struct Held {
    project: PathBuf,
    store: PathBuf,
    folder: PathBuf,
}

impl Held {
    pub fn of(places: &Places) -> Self {
        let store = places.store();
        Self { project: places.project.clone(), folder: store.join("held"), store }
    }

    /// Keeps `change`, in the place of an earlier one that a sandbox made to the same path.
    pub fn keep(&self, change: &Change) -> Result<(), Error> {
        let earlier = self.latest(change.path()).filter(|it| it.id != change.id && !change.swept);
        if earlier.is_none() && !change.swept && self.ids().len() >= MAX_CHANGES {
            return Err(Error::Invalid(format!(
                "{MAX_CHANGES} changes wait already; see `vetto review`"
            )));
        }
        let path = self.file(&change.id);
        create_private_dir(&self.folder)
            .and_then(|()| replace_private(&path, &serde_json::to_vec(change)?))
            .map_err(Error::at(&path))?;
        earlier.map_or(Ok(()), |earlier| self.discard(&earlier))
    }

    /// The change that a sandbox last made to `path`.
    pub fn latest(&self, path: &Path) -> Option<Change> {
        let tag = path_tag(path);
        let ids = self.ids().into_iter().filter(|id| id.starts_with(&tag));
        ids.flat_map(|id| self.read(&id)).find(|change| change.path() == path && !change.swept)
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<Change>, Error> {
        let mut changes =
            self.ids().iter().map(|id| self.read(id)).collect::<Result<Vec<_>, _>>()?;
        changes.sort_by_key(|change| change.time);
        Ok(changes)
    }

    pub fn contains(&self, change: &Change) -> bool {
        self.file(&change.id).exists()
    }

    /// Writes `change` to the host. Over a later edit only with `force`, and that edit is then
    /// held in its turn, as is one that `change` undoes.
    pub fn apply(&self, change: &Change, force: bool) -> Result<(), Error> {
        let path = change.path();
        let now = Content::at(path).map_err(Error::at(path))?;
        let stale = change.is_stale(&now);
        if stale && !force {
            let path = path.display();
            return Err(Error::Invalid(format!(
                "{path} was edited after this change was held; `vetto review apply --force` replaces it"
            )));
        }
        if stale || (change.restores && now != change.content) {
            let replaced = Change::new(path, &change.content, now, "the edit that you replaced");
            self.keep(&Change { swept: true, ..replaced })?;
        }
        // Outside the project it may be a login.
        let mode = if path.starts_with(&self.project) { 0o777 } else { 0o700 };
        change.content.put_with(path, mode).map_err(Error::at(path))?;
        self.accept(path, &change.content)?;
        self.discard(change)
    }

    /// Notes that the user has had `content` at `path`, so that git may check it out again.
    pub fn accept(&self, path: &Path, content: &Content) -> Result<(), Error> {
        origins::accept(&self.store, path, content)
    }

    pub fn discard(&self, change: &Change) -> Result<(), Error> {
        let path = self.file(&change.id);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::at(&path)(error)),
            _ => Ok(()),
        }
    }

    /// A file for a sandbox to write a change into.
    pub fn stage(&self) -> io::Result<tempfile::NamedTempFile> {
        create_private_dir(&self.folder)?;
        tempfile::Builder::new().prefix(".staged-").tempfile_in(&self.folder)
    }

    fn file(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }

    pub fn ids(&self) -> Vec<String> {
        let names =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.file_name());
        names.filter_map(|name| Some(name.to_str()?.strip_suffix(".json")?.to_owned())).collect()
    }

    pub fn read(&self, id: &str) -> Result<Change, Error> {
        let path = self.file(id);
        fs::read(&path)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map_err(Error::at(&path))
    }
}
