//! Follows the status of the running sessions, for the dashboard, the status line and `vetto ps`.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{Timespec, poll};

use super::{Command, Connection, Registry, RegistryError, Status, Update};
use crate::store::Waker;
use crate::sys::lock;
use crate::term::{Screen, Size, readable};

/// How often to look for new sessions.
const RESCAN: Duration = Duration::from_secs(1);

/// A running session.
#[derive(Clone)]
pub struct Watched {
    /// It leads to this very session, even if another takes its name later.
    pub connection: Connection,
    /// Absent until the session has answered.
    pub status: Option<Arc<Status>>,
    /// The answer to the latest [`Command::Preview`].
    pub preview: Option<Arc<Screen>>,
}

#[derive(Default)]
struct Known {
    running: BTreeMap<String, Watched>,
    ended: Vec<Status>,
    /// Refusals, and sessions that were found killed.
    notes: Vec<String>,
}

struct Shared {
    registry: Registry,
    /// The name of the session that this process supervises, which it does not watch.
    own: Option<String>,
    known: Mutex<Known>,
}

pub struct Roster {
    shared: Arc<Shared>,
    /// Dropping it ends the thread of [`Self::follow`].
    following: Option<PipeWriter>,
}

impl Roster {
    /// Asks each running session for its status, and waits up to `patience` for all to answer.
    pub fn read(registry: Registry, patience: Duration) -> Self {
        let shared = Arc::new(Shared { registry, own: None, known: Mutex::default() });
        shared.rescan();
        let began = Instant::now();
        for (name, connection) in shared.connections() {
            if connection.is_ready_within(patience.saturating_sub(began.elapsed())) {
                shared.receive(&name, &connection);
            }
        }
        Self { shared, following: None }
    }

    /// The sessions other than `own`. It is empty until it is followed.
    pub fn beside(registry: Registry, own: &str) -> Self {
        let shared = Shared { registry, own: Some(own.into()), known: Mutex::default() };
        Self { shared: shared.into(), following: None }
    }

    /// Keeps it up to date from now on, and calls `waker` at each change.
    pub fn follow(mut self, waker: Waker) -> io::Result<Self> {
        let (shared, (stop, following)) = (self.shared.clone(), io::pipe()?);
        let thread = std::thread::Builder::new().name("roster".into());
        thread.spawn(move || shared.follow(&stop, &waker))?;
        self.following = Some(following);
        Ok(self)
    }

    /// By name.
    pub fn running(&self) -> Vec<(String, Watched)> {
        lock(&self.shared.known).running.clone().into_iter().collect()
    }

    /// The sessions whose recap waits.
    pub fn ended(&self) -> Vec<Status> {
        lock(&self.shared.known).ended.clone()
    }

    /// Takes the session `id` off [`Self::ended`].
    pub fn dismiss(&self, id: &str) {
        self.shared.registry.dismiss(id);
        lock(&self.shared.known).ended.retain(|status| status.id != id);
    }

    /// What the user should be told, once.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.shared.known).notes)
    }
}

impl Shared {
    fn connections(&self) -> Vec<(String, Connection)> {
        let known = lock(&self.known);
        known.running.iter().map(|(name, it)| (name.clone(), it.connection.clone())).collect()
    }

    /// Connects to the sessions that are new. Returns whether the list of ended ones has changed.
    fn rescan(&self) -> bool {
        for name in self.registry.names() {
            if self.own.as_ref() == Some(&name) || lock(&self.known).running.contains_key(&name) {
                continue;
            }
            let connected = match self.own {
                // A supervisor could tell nobody of a killed session, so it leaves that socket there.
                Some(_) => {
                    self.registry.dial(&name).map_err(|_| RegistryError::Unknown(name.clone()))
                }
                None => self.registry.connect(&name),
            };
            match connected {
                Ok(connection) => {
                    connection.send(&Command::Watch);
                    let watched = Watched { connection, status: None, preview: None };
                    lock(&self.known).running.insert(name, watched);
                }
                Err(error @ RegistryError::Stale(_)) => {
                    lock(&self.known).notes.push(error.to_string())
                }
                // It is just starting or ending.
                Err(_) => {}
            }
        }
        let ended = self.registry.ended();
        std::mem::replace(&mut lock(&self.known).ended, ended.clone()) != ended
    }

    /// Takes the next update from a session. Returns whether that session is still there.
    fn receive(&self, name: &str, connection: &Connection) -> bool {
        let update = connection.receive();
        let mut known = lock(&self.known);
        let Some(watched) = known.running.get_mut(name) else { return false };
        match update {
            Some(Update::Status(status)) => watched.status = Some(status.into()),
            Some(Update::Preview { columns, rows, output }) => {
                let screen = Screen::from_ansi(Size { columns, rows }, output.as_bytes());
                watched.preview = Some(screen.into());
            }
            Some(Update::Refused { reason }) => {
                let note = format!("{name}: {reason}");
                known.notes.retain(|other| *other != note);
                known.notes.push(note);
            }
            Some(_) => {}
            None => return known.running.remove(name).is_none(),
        }
        true
    }

    fn follow(&self, stop: &PipeReader, waker: &Waker) {
        let mut next_scan = Instant::now();
        loop {
            let mut changed = false;
            if next_scan <= Instant::now() {
                (changed, next_scan) = (self.rescan(), Instant::now() + RESCAN);
            }
            let connections = self.connections();
            let fds = connections.iter().map(|(_, connection)| connection.as_fd());
            let mut polled: Vec<_> = fds.chain([stop.as_fd()]).map(readable).collect();
            let left = if changed { Duration::ZERO } else { next_scan - Instant::now() };
            // After an interruption nothing is ready, and the loop goes on.
            let _ = poll(&mut polled, Timespec::try_from(left).ok().as_ref());
            if polled.pop().is_some_and(|stop| !stop.revents().is_empty()) {
                return;
            }
            for ((name, connection), polled) in connections.iter().zip(&polled) {
                if !polled.revents().is_empty() {
                    changed = true;
                    // A session that has gone may have left its recap.
                    if !self.receive(name, connection) {
                        lock(&self.known).ended = self.registry.ended();
                    }
                }
            }
            if changed {
                waker();
            }
        }
    }
}
