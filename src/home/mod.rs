//! The private `$HOME` of a session, and what passes between it and the user's own.
//!
//! The folder `home-1` of a project's store holds:
//!
//! ```text
//! shared/files/     the project's home: caches, copies of tools' settings, other dot-entries
//! shared/base/      each copy as it last came from the host
//! AGENT/            the same, for one agent's login, settings and transcripts
//! linked-*/         the same, for tiers without mounts, where files/ itself is $HOME
//! */replaced/       the host's logins as they were before a session's took their place
//! slots/N/home/     one session's $HOME, in which the folders of files/ are mounted
//! slots/N/caches/   what sessions added to the host's caches
//! kept/             what a session left elsewhere in its home
//! ```
//!
//! An agent can write to `files` and to a slot's `home`, so no link in them is ever followed.

mod caches;
mod copies;
mod environment;
mod json;
mod layout;
mod links;
mod login;
mod merge;
mod offers;
mod slot;
mod store;
mod tokens;
mod transcripts;

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

pub use caches::LinkedCaches;
use slot::{Running, Slot};
use store::{Host, Stores};
use tempfile::TempDir;

use crate::agent::Preset;
use crate::event::Bus;
use crate::fs::{Folder, remove_tree};
use crate::policy::{Entry, Observation, Places, Policy, Tier};
use crate::redact::Redactor;

#[derive(Debug, thiserror::Error)]
#[error("cannot prepare the private home in {}: {cause}", store.display())]
pub struct Error {
    store: PathBuf,
    cause: io::Error,
}

/// A writable mount in the home. `to` is the path inside.
#[derive(Clone, Debug)]
pub enum Mount {
    Bind { from: PathBuf, to: PathBuf },
    Overlay { lower: PathBuf, upper: PathBuf, work: PathBuf, to: PathBuf },
}

/// A change that the agent made to its own settings, as the host's file would be with it.
#[derive(Debug)]
pub struct Change {
    pub path: PathBuf,
    /// `None` removes the file.
    pub content: Option<Vec<u8>>,
    pub reason: String,
}

/// What there is to report, also of earlier sessions that were killed.
#[derive(Debug, Default)]
pub struct Outcome {
    pub held: Vec<Change>,
    pub notes: Vec<String>,
}

impl Outcome {
    /// One path's trouble does not stop the others.
    fn note<T: Default>(&mut self, path: &str, failed_to: &str, result: io::Result<T>) -> T {
        result.unwrap_or_else(|cause| {
            self.notes.push(format!("could not {failed_to} {path}: {cause}"));
            T::default()
        })
    }
}

pub struct Home {
    stores: Stores,
    slot: Slot,
    mounts: Vec<Mount>,
    /// `$TMPDIR`, on the tiers without mounts. It is in the host's, since a socket's path must be short.
    temporary: Option<TempDir>,
    linked: Option<Arc<LinkedCaches>>,
    outcome: Outcome,
    _login: Option<Sender<()>>,
}

impl Home {
    /// Brings in the user's settings and makes the home, with a mount point for each of `entries`
    /// that lies in it, and with those that are links.
    pub fn prepare(
        policy: &Policy,
        preset: Option<&Preset>,
        places: &Places,
        entries: &[Entry],
        redactor: &Redactor,
    ) -> Result<Self, Error> {
        let prepared = Host::new(policy, places, redactor).and_then(|host| {
            let _lock = host.lock()?;
            Self::new(Stores::open(&host, preset, policy.tier == Tier::Full)?, entries)
        });
        prepared.map_err(|cause| Error { store: places.store(), cause })
    }

    fn new(stores: Stores, entries: &[Entry]) -> io::Result<Self> {
        let Host { policy, places, redactor, .. } = &*stores.shared.host;
        let mut outcome = Outcome::default();
        let (mut slots, alone) = Slot::free(&stores.shared.host)?;
        for slot in &slots {
            if let Some(Running { agent, cwd, mounted, temporary, .. }) = slot.unfinished() {
                temporary.iter().for_each(|folder| remove_temporary(folder, &mut outcome));
                let host = Host::new(policy, &Places { cwd, ..places.clone() }, redactor)?;
                let preset = agent.and_then(|name| Preset::find(&name));
                put_away(&Stores::open(&host, preset.as_ref(), mounted)?, slot, &mut outcome);
            }
        }
        let slot = slots.swap_remove(0);

        stores.all().for_each(|store| store.bring_in(&mut outcome));
        let mounted = policy.tier == Tier::Full;
        let (mut mounts, mut temporary, mut linked) = (Vec::new(), None, None);
        if mounted {
            mounts = stores.furnish(&slot, entries)?;
        } else {
            let caches = stores.furnish_with_links(entries, alone)?;
            let caches = LinkedCaches { store: stores.shared.clone(), caches };
            let watched = policy.observe == Observation::Full;
            let shown = if watched { caches.refresh() } else { caches.unlink() };
            outcome.note("the host's caches", "link", shown);
            linked = Some(Arc::new(caches));
            temporary = Some(make_temporary()?);
        }
        slot.mark(Some(&Running {
            v: 1,
            agent: policy.agent.clone(),
            cwd: places.cwd.clone(),
            mounted,
            temporary: temporary.as_ref().map(|folder| folder.path().to_owned()),
        }))?;
        let _login = stores.agent.clone().map(login::keep_fresh).transpose()?;
        Ok(Self { stores, slot, mounts, temporary, linked, outcome, _login })
    }

    /// What is mounted at the home's path, or what `$HOME` names on a tier without mounts.
    pub fn folder(&self) -> &Path {
        if self.temporary.is_none() {
            &self.slot.home.path()
        } else {
            &self.stores.shared.files.path()
        }
    }

    /// What `$TMPDIR` names on a tier without mounts.
    pub fn temporary(&self) -> Option<&Path> {
        self.temporary.as_ref().map(TempDir::path)
    }

    /// For the observer, on a tier without mounts.
    pub fn linked_caches(&self) -> Option<Arc<LinkedCaches>> {
        self.linked.clone()
    }

    /// `bus`, with an ear for the connections by which the agent refreshes its login.
    pub fn overhear(&self, bus: Bus) -> Bus {
        match self.stores.agent.clone() {
            Some(store) => Arc::new(login::Overhearing(store, bus)),
            None => bus,
        }
    }

    /// Parents come first.
    pub fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    /// Puts the session's state away, once all of its processes have ended.
    pub fn finish(mut self) -> Outcome {
        let lock = self.stores.shared.host.lock().map(Some);
        let _lock = self.outcome.note("the private home", "lock", lock);
        self.temporary.iter().for_each(|folder| remove_temporary(folder.path(), &mut self.outcome));
        put_away(&self.stores, &self.slot, &mut self.outcome);
        self.stores.all().for_each(|store| store.offer(&mut self.outcome));
        self.outcome
    }
}

fn make_temporary() -> io::Result<TempDir> {
    let mut folder = tempfile::Builder::new();
    folder.prefix("vetto-").permissions(Permissions::from_mode(0o700));
    folder.tempdir_in(std::env::temp_dir().canonicalize()?)
}

/// Removes a session's `$TMPDIR`, also where it has taken away its own rights.
fn remove_temporary(path: &Path, outcome: &mut Outcome) {
    if let Some((above, name)) = path.parent().zip(path.file_name()).filter(|_| path.exists()) {
        let removed = Folder::trusted(above).and_then(|above| remove_tree(&above, name));
        outcome.note(&path.to_string_lossy(), "remove", removed);
    }
}

fn put_away(stores: &Stores, slot: &Slot, outcome: &mut Outcome) {
    for path in outcome.note("the private home", "put away", slot.take_back(stores)) {
        let name = path.file_name().unwrap_or_default().display();
        outcome
            .notes
            .push(format!("~/{name} was written inside; it is kept at {}", path.display()));
    }
    stores.all().for_each(|store| store.take_out(outcome));
    outcome.note("the private home", "release", slot.mark(None));
}

/// A file name that stands for `what`.
fn name_for(what: impl AsRef<[u8]>) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(what))
}
