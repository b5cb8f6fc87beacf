//! Puts the user's grants in force: in the kernel, in the observer's view, in the broker, and on disk.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;

use super::Error;
use super::lifecycle::Lifecycle;
use super::network::Network;
use super::remount::Remounter;
use crate::approval::Grantor;
use crate::fs::Folder;
use crate::policy::{self, Grant, Places, Scan, Scope, View, save_grant};
use crate::redact::Redactor;
use crate::sandbox::Control;

pub struct Grants {
    pub places: Places,
    pub view: Arc<ArcSwap<View>>,
    pub redactor: Redactor,
    pub control: Control,
    pub saver: Option<crate::undo::Saver>,
    pub home: crate::home::HomeStates,
    pub lifecycle: Arc<Lifecycle>,
    pub remounter: Remounter,
    pub protected: Arc<crate::protect::Refresher>,
    /// Set once the broker runs, which itself needs somewhere to ask.
    pub network: OnceLock<Network>,
}

impl Grants {
    fn give(&self, grant: &Grant, scope: Scope) -> Result<(), Error> {
        match grant {
            Grant::Write(path) if scope > Scope::Once && path.symlink_metadata().is_err() => {
                self.protected.exclusively(|| self.give_new_folder(path, scope))?;
            }
            Grant::Read(_) | Grant::Write(_) | Grant::Uncover(_) => {
                self.protected.exclusively(|| self.give_path(grant, scope))?;
            }
            Grant::Change { path, ids, .. } => {
                self.saver.iter().for_each(|saver| saver.before_approval(path));
                crate::protect::Held::of(&self.places).apply_approved(ids)?
            }
            _ if scope == Scope::Once => {}
            _ => self.network.get().iter().try_for_each(|network| network.grant(grant))?,
        }
        Ok(save_grant(&self.places, grant, scope)?)
    }

    /// Makes the folder at `path` on the host, since only what exists can be mounted.
    fn give_new_folder(&self, path: &Path, scope: Scope) -> Result<(), Error> {
        Folder::create(path, 0o777).map_err(policy::Error::at(path))?;
        self.give_path(&Grant::Write(path.to_owned()), scope).inspect_err(|_| {
            let _ = std::fs::remove_dir(path);
        })
    }

    fn give_path(&self, grant: &Grant, scope: Scope) -> Result<(), Error> {
        let view = self.view.load_full();
        // Even a single descriptor is given only for a path that could be granted.
        let next = super::view::widen(&view, grant, &self.redactor)?;
        let entries = next.entries_since(&view);
        if scope == Scope::Once {
            return Ok(());
        }
        if self.control.has_mounts() {
            if let Grant::Uncover(path) = grant {
                if view.covers(path) {
                    self.control.uncover(path)?;
                }
                // The guard mounts a stand-in for a secret that came later, and one for each change.
                while next.entry(path).is_none() && self.control.uncover(path).is_ok() {}
            }
            self.home.note_granted(&entries).map_err(Error::part)?;
            self.control.expose(&entries)?;
        }
        self.view.store(Arc::new(next));
        Ok(self.remounter.watch(&entries)?)
    }
}

impl Grantor for Grants {
    fn scopes(&self, grant: &Grant) -> Vec<Scope> {
        use Scope::{Always, Everywhere, Once, Session};
        let mounts = self.control.has_mounts();
        match grant {
            // A folder cannot be passed as a descriptor, and Landlock alone cannot widen.
            Grant::Read(path) if path.is_dir() => {
                if mounts {
                    vec![Session, Always]
                } else {
                    vec![]
                }
            }
            Grant::Read(_) | Grant::Write(_) if !mounts => vec![Once],
            Grant::Read(_)
            | Grant::Write(_)
            | Grant::HostPort(_)
            | Grant::GitOverSsh { .. }
            | Grant::RegistryWrite(_) => {
                vec![Once, Session, Always]
            }
            Grant::Host { .. } => vec![Once, Session, Always, Everywhere],
            Grant::Publish(_) | Grant::Uncover(_) | Grant::Credential(_) => vec![Session, Always],
            Grant::Change { .. } => vec![Once],
        }
    }

    fn wider(&self, grant: &Grant) -> Vec<Grant> {
        if self.control.has_mounts() { Scan::wider(&self.view.load(), grant) } else { Vec::new() }
    }

    fn apply(&self, grant: &Grant, scope: Scope) -> Result<(), String> {
        self.give(grant, scope).map_err(|error| error.to_string())
    }

    fn refuse(&self, grant: &Grant) -> Result<(), String> {
        let Grant::Change { ids, .. } = grant else { return Ok(()) };
        crate::protect::Held::of(&self.places).refuse(ids).map_err(|error| error.to_string())
    }

    fn changed(&self) {
        self.lifecycle.wake();
    }
}
