//! Held changes. Each is one JSON file in the project's store, until the user applies or discards it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::journal::{Stamp, stamp};
use super::lists::Lists;
use super::{Content, FORMAT, host};
use crate::event::Digest;
use crate::fs::{create_private_dir, replace_private};
use crate::git::{Index, Repository, ShortId};
use crate::policy::{Error, Places};
use crate::redact::Redactor;
use crate::secrets;
use crate::sys::lock;

/// Once this many changes wait, a session can open no further protected file for writing.
const MAX_CHANGES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub(super) version: u32,
    /// Follows from the path and the content, so an id names exactly what was shown.
    pub id: String,
    pub(super) path: OsString,
    pub content: Content,
    /// What the host had when the change was made.
    pub(super) base: Digest,
    pub reason: String,
    pub time: jiff::Timestamp,
    /// It may be the user's own and the only copy, so no later change replaces it.
    #[serde(rename = "swept")]
    pub only_copy: bool,
    /// It undoes an edit or a deletion that is in place, and that may be the user's own.
    #[serde(default)]
    pub restores: bool,
    /// The object that git checked out, if the change began with that.
    #[serde(default)]
    pub checked_out: Option<ShortId>,
    /// The file's permissions, if the change sets them.
    #[serde(default)]
    pub mode: Option<u32>,
    /// The process that made the change, such as `sh (pid 12)`.
    #[serde(default)]
    pub process: Option<String>,
    /// The top of the new clone that brought this file. A clone's files are reviewed together.
    #[serde(default)]
    pub clone: Option<OsString>,
    /// The stand-in that was edited, if the host's file is a secret. `content` then has no real value.
    #[serde(default)]
    pub stand_in: Option<Content>,
    /// The user was asked, and said no.
    #[serde(default)]
    pub refused: bool,
    /// The session's agent made it, and not a program that the agent ran.
    #[serde(skip)]
    pub by_agent: bool,
}

impl Change {
    /// A change of `path` from `base` to `content`.
    pub fn new(path: &Path, base: &Content, content: Content, reason: &str) -> Self {
        Self {
            version: FORMAT,
            id: id_of(path, &content),
            path: path.into(),
            content,
            base: base.digest(),
            reason: reason.to_owned(),
            time: jiff::Timestamp::now(),
            only_copy: false,
            restores: false,
            checked_out: None,
            mode: None,
            process: None,
            clone: None,
            stand_in: None,
            refused: false,
            by_agent: false,
        }
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// The same change for a file that is now at `path`.
    pub(super) fn moved_to(&self, path: &Path) -> Self {
        Self { id: id_of(path, &self.content), path: path.into(), clone: None, ..self.clone() }
    }

    /// Whether the host's file, which holds `now`, was edited after the change was made. The empty
    /// file that a running session keeps as a mount point is no edit.
    pub fn is_stale(&self, now: &Content) -> bool {
        now.digest() != self.base
            && *now != self.content
            && !(now.is_empty_file() && self.is_new_file())
    }

    pub fn is_new_file(&self) -> bool {
        self.base == Content::Absent.digest()
    }

    /// The diff that applying it would make, redacted but not escaped.
    pub fn diff(&self, redactor: &Redactor) -> String {
        let on_host = || Content::at(self.path()).unwrap_or_default();
        let mut old = self.stand_in.clone().unwrap_or_else(on_host);
        if old.is_empty_file() && self.is_new_file() {
            old = Content::Absent;
        }
        old.diff(&self.content, redactor)
    }

    /// What `git commit -a` on the host would do, if git has checked out a file that the host lacks.
    pub fn effect_of_commit(&self) -> Option<&'static str> {
        let (checked_out, path) = (self.checked_out?, self.path());
        let repository = Repository::around(path)?;
        let now = Content::at(path).ok()?;
        let is_missing = repository.blob_id(now.bytes()) != checked_out && now != self.content;
        let effect = if now.bytes().is_empty() { "delete" } else { "revert" };
        (is_missing && Index::cached(&repository).blob(path) == Some(checked_out)).then_some(effect)
    }
}

fn id_of(path: &Path, content: &Content) -> String {
    let both = [&content.digest().0, path.as_os_str().as_encoded_bytes()].concat();
    format!("{}{}", path_tag(path), hex::encode(&Digest::of(&both).0[..6]))
}

/// The start of the id of every change to `path`.
fn path_tag(path: &Path) -> String {
    hex::encode(&Digest::of(path.as_os_str().as_encoded_bytes()).0[..2])
}

/// What the host's secret file at `path` holds after the edit of its stand-in to `edited`.
pub fn with_real_values(path: &Path, real: &Content, edited: &Content) -> io::Result<Content> {
    let (Content::File { bytes, executable }, Content::File { .. }) = (edited, real) else {
        return Err(io::Error::other("a secret file can only be edited"));
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let bytes = secrets::restore(&name, real.bytes(), bytes).map_err(io::Error::other)?;
    Ok(Content::File { bytes, executable: *executable })
}

/// The held changes of one project.
#[derive(Clone, Debug)]
pub struct Held {
    places: Places,
    pub(super) folder: PathBuf,
    lists: Arc<Lists>,
    listing: Arc<Mutex<Listing>>,
}

/// The ids in the folder, kept so that each change does not cost a look at all the others. It can
/// miss what another process did in the same tick of the clock, which only leaves more to review.
#[derive(Debug, Default)]
struct Listing {
    stamp: Option<Stamp>,
    ids: BTreeSet<String>,
}

impl Held {
    pub fn of(places: &Places) -> Self {
        let (folder, lists) = (places.store().join("held"), Arc::new(Lists::of(places)));
        Self { places: places.clone(), folder, lists, listing: Arc::default() }
    }

    /// Keeps `change`, in the place of an earlier one that a sandbox made to the same path.
    pub fn keep(&self, change: &Change) -> Result<(), Error> {
        let earlier =
            self.latest(change.path()).filter(|it| it.id != change.id && !change.only_copy);
        let path = self.file(&change.id);
        let only_copy = change.only_copy || self.read(&change.id).is_ok_and(|it| it.only_copy);
        let json = || serde_json::to_vec(&Change { only_copy, ..change.clone() });
        let mut listing = self.listing();
        create_private_dir(&self.folder)
            .and_then(|()| replace_private(&path, &json()?))
            .map_err(Error::at(&path))?;
        listing.ids.insert(change.id.clone());
        listing.stamp = stamp(&self.folder);
        drop(listing);
        earlier.map_or(Ok(()), |earlier| self.discard(&earlier))
    }

    pub fn is_full(&self) -> bool {
        self.listing().ids.len() >= MAX_CHANGES
    }

    /// The change that a sandbox last made to `path`.
    pub fn latest(&self, path: &Path) -> Option<Change> {
        let (tag, listing) = (path_tag(path), self.listing());
        let ids = listing.ids.range(tag.clone()..).take_while(|id| id.starts_with(&tag));
        ids.flat_map(|id| self.read(id)).find(|it| it.path() == path && !it.only_copy)
    }

    /// The changes, oldest first, and an error for each file that cannot be read.
    pub fn list(&self) -> (Vec<Change>, Vec<Error>) {
        let (mut changes, mut damaged) = (Vec::new(), Vec::new());
        for id in self.ids() {
            match self.read(&id) {
                Ok(change) => changes.push(change),
                Err(error) => damaged.push(error),
            }
        }
        changes.sort_by_key(|change| change.time);
        (changes, damaged)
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
        // The user's version of a secret file cannot be held, so it would be lost.
        if stale && (!force || change.stand_in.is_some()) {
            let advice = match change.stand_in {
                Some(_) => "it holds secrets, so copy the change into it yourself",
                None => "`vetto review apply --force` replaces it",
            };
            let path = path.display();
            return Err(Error::Invalid(format!(
                "{path} was edited after this change was held; {advice}"
            )));
        }
        let new = match change.stand_in {
            Some(_) => &with_real_values(path, &now, &change.content).map_err(Error::at(path))?,
            None => &change.content,
        };
        let undoes_edit = change.restores && now != change.content && now != Content::Absent;
        if stale || undoes_edit {
            let replaced = Change::new(path, new, now, "the edit that you replaced");
            self.keep(&Change { only_copy: true, ..replaced })?;
        }
        self.lists.accept(path, new)?;
        host::put(&self.places, path, new, change.mode).map_err(Error::at(path))?;
        self.discard(change)
    }

    /// Applies the changes that the user has just approved, or none if one of them no longer can be.
    pub fn apply_approved(&self, ids: &[String]) -> Result<(), Error> {
        let gone = |_| Error::Invalid("the change was replaced or withdrawn meanwhile".into());
        let changes = ids.iter().map(|id| self.read(id).map_err(gone));
        let mut changes = changes.collect::<Result<Vec<_>, _>>()?;
        // A stale one goes first, and fails before any other is written.
        changes.sort_by_cached_key(|it| !Content::at(it.path()).is_ok_and(|now| it.is_stale(&now)));
        changes.iter().try_for_each(|change| self.apply(change, false))
    }

    /// Notes that the user has said no to those of these changes that are still held.
    pub fn refuse(&self, ids: &[String]) -> Result<(), Error> {
        let mut changes = ids.iter().flat_map(|id| self.read(id));
        changes.try_for_each(|change| self.keep(&Change { refused: true, ..change }))
    }

    pub fn discard(&self, change: &Change) -> Result<(), Error> {
        let path = self.file(&change.id);
        let mut listing = self.listing();
        fs::remove_file(&path).or_else(host::ignore_missing).map_err(Error::at(&path))?;
        listing.ids.remove(&change.id);
        listing.stamp = stamp(&self.folder);
        Ok(())
    }

    fn listing(&self) -> MutexGuard<'_, Listing> {
        let (mut listing, stamp) = (lock(&self.listing), stamp(&self.folder));
        if listing.stamp != stamp {
            *listing = Listing { stamp, ids: self.ids().into_iter().collect() };
        }
        listing
    }

    fn file(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }

    pub fn ids(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let id =
            |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.into());
        entries.filter_map(id).collect()
    }

    pub fn read(&self, id: &str) -> Result<Change, Error> {
        let path = self.file(id);
        let change: Change = fs::read(&path)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map_err(Error::at(&path))?;
        if change.version > FORMAT {
            return Err(Error::at(&path)(io::Error::other("a newer vetto wrote it")));
        }
        Ok(change)
    }
}
