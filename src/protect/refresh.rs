//! Keeps what is protected in step with the settings while a session runs. It has no thread and no
//! watch: it compares the stamps of the settings files when a call is about to change a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use rustix::io::Errno;

use super::named::{Stamp, stamp};
use super::scan::{names_unprotected, protect_named};
use crate::agent::hooks;
use crate::event::{Body, Bus};
use crate::fs::key;
use crate::git::{self, Role};
use crate::policy::{Error, Scan, View};
use crate::redact::Redactor;
use crate::sandbox::Control;
use crate::sys::lock;

/// The least time between two looks at the stamps.
const INTERVAL: Duration = Duration::from_millis(5);
/// With very many settings files, the looks still take only one part in this many of the time.
const SHARE: u32 = 50;

pub struct Refresher {
    view: Arc<ArcSwap<View>>,
    control: Control,
    redactor: Redactor,
    bus: Bus,
    /// Whoever replaces the view holds this lock.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When the next look is due.
    due: Option<Instant>,
    /// The settings files as they were when read. Empty until they have been.
    stamps: BTreeMap<PathBuf, Stamp>,
    /// The files that may name others, and came after the view was built.
    added: BTreeSet<PathBuf>,
}

impl State {
    fn is_stale(&self) -> bool {
        self.stamps.is_empty() || self.stamps.iter().any(|(file, was)| stamp(file) != *was)
    }
}

impl Refresher {
    pub fn new(view: Arc<ArcSwap<View>>, control: Control, redactor: Redactor, bus: Bus) -> Self {
        Self { view, control, redactor, bus, state: Mutex::default() }
    }

    /// Runs `replace`, which replaces the view, while no refresh does.
    pub fn exclusively<T>(&self, replace: impl FnOnce() -> T) -> T {
        let mut state = lock(&self.state);
        // The new view may show more settings.
        state.stamps.clear();
        replace()
    }

    /// Waits until no grant or refresh is replacing the view.
    pub fn wait_until_idle(&self) {
        drop(lock(&self.state));
    }

    /// Whether [`Self::refresh_if_due`] has been called.
    pub fn has_seen_change(&self) -> bool {
        lock(&self.state).due.is_some()
    }

    /// As [`Self::refresh`], unless that was done a moment ago. The observer calls it before every call
    /// that could change a file.
    pub fn refresh_if_due(&self) {
        let mut state = lock(&self.state);
        let began = Instant::now();
        if state.due.is_none_or(|due| began >= due) {
            let is_stale = state.is_stale();
            state.due = Some(began + (began.elapsed() * SHARE).clamp(INTERVAL, INTERVAL * SHARE));
            if is_stale {
                self.rescan(&mut state);
                state.due =
                    state.due.max(Some(Instant::now() + began.elapsed().min(INTERVAL * SHARE)));
            }
        }
    }

    /// Protects what the settings name now, if one of their files has changed.
    pub fn refresh(&self) {
        let mut state = lock(&self.state);
        if state.is_stale() {
            self.rescan(&mut state);
        }
    }

    /// A working tree now starts at `top`.
    pub fn repository_appeared(&self, top: &Path) {
        self.settings_changed(&top.join(".git"));
    }

    /// The protected file at `path` was written on the host.
    pub fn settings_changed(&self, path: &Path) {
        let mut state = lock(&self.state);
        let is_tools = hooks::top_of(path).is_some();
        let is_gits =
            matches!(git::role(key(path), git::looks_bare), Some(Role::Config | Role::Pointer));
        // Such a file is included by git's settings, or is an agent's in the user's home.
        let was_read = !is_tools && state.stamps.contains_key(path);
        if is_tools || is_gits || path.is_symlink() {
            state.added.insert(path.to_owned());
        } else if !was_read {
            return;
        }
        // A rescan reads every settings file, which a checkout of many must not do for each.
        let now = stamp(path);
        if is_gits || was_read || names_unprotected(&self.view.load(), path) {
            self.rescan(&mut state);
        } else if !state.stamps.is_empty() {
            state.stamps.insert(path.to_owned(), now);
        }
    }

    fn rescan(&self, state: &mut State) {
        if let Err(error) = self.publish(state) {
            // The same settings would fail again at every look.
            state.stamps.iter_mut().for_each(|(file, was)| *was = stamp(file));
            self.bus.emit(Body::error("protect", &error).into());
        }
    }

    fn publish(&self, state: &mut State) -> Result<(), Error> {
        let old = self.view.load_full();
        let mut scan = Scan::resume(&old);
        state.added.retain(|path| path.symlink_metadata().is_ok());
        let added = state.added.iter().cloned().collect();
        state.stamps = protect_named(&mut scan, added, Vec::new(), &self.redactor)?;
        let new = scan.finish()?;
        let entries = new.entries_since(&old);
        // Watching protects the new paths from here on, even if a mount fails.
        if !Arc::ptr_eq(&self.view.compare_and_swap(&old, Arc::new(new)), &old) {
            // The guard of secrets has just added a cover, which must not be lost.
            return self.publish(state);
        }
        if !self.control.has_mounts() || entries.is_empty() {
            return Ok(());
        }
        match self.control.expose(&entries) {
            // A sandbox that has ended needs no mounts.
            Err(error) if error.errno != Some(Errno::PIPE) => {
                Err(Error::Invalid(error.to_string()))
            }
            _ => Ok(()),
        }
    }
}
