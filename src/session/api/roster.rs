//! Follows the status of the running sessions, for the dashboard, the status line and `vetto ps`.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{Timespec, poll};
use rustix::fs::inotify;

use super::{Command, Connection, Registry, RegistryError, Status, Update};
use crate::store::Waker;
use crate::sys::lock;
use crate::term::{Screen, Size, readable};

/// How soon to look for sessions again if one has gone or could not be reached, or if inotify cannot tell of them.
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

    /// The running sessions by name, and those whose recap waits. A session that is just ending is
    /// in exactly one of the two.
    pub fn sessions(&self) -> (Vec<(String, Watched)>, Vec<Status>) {
        let known = lock(&self.shared.known);
        let running = || known.running.values().filter_map(|watched| watched.status.as_ref());
        let ended = known.ended.iter().filter(|ended| running().all(|it| it.id != ended.id));
        (known.running.clone().into_iter().collect(), ended.cloned().collect())
    }

    /// Takes the session `id` off those whose recap waits.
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

    /// Connects to the sessions that are new. Returns whether it has reached all that may run, and whether there is anything new to show.
    fn rescan(&self) -> (bool, bool) {
        let mut has_reached_all = true;
        for name in self.registry.names() {
            if self.own.as_ref() == Some(&name) || lock(&self.known).running.contains_key(&name) {
                continue;
            }
            let connected = match self.own {
                // A supervisor could tell nobody of a killed session, so it leaves that socket there.
                Some(_) => self.registry.dial(&name).map_err(|error| match error.kind() {
                    io::ErrorKind::ConnectionRefused => RegistryError::Unknown(name.clone()),
                    _ => RegistryError::Io(name.clone().into(), error),
                }),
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
                Err(RegistryError::Io(..)) => has_reached_all = false,
                // It is just ending.
                Err(_) => {}
            }
        }
        let ended = self.registry.ended();
        let mut known = lock(&self.known);
        let has_changed = std::mem::replace(&mut known.ended, ended.clone()) != ended;
        (has_reached_all, has_changed || !known.notes.is_empty())
    }

    /// Takes the next update from a session. Returns whether that session is still there.
    fn receive(&self, name: &str, connection: &Connection) -> bool {
        let Some(update) = connection.receive() else {
            // A session that has gone may have left its recap.
            let ended = self.registry.ended();
            let mut known = lock(&self.known);
            known.running.remove(name);
            known.ended = ended;
            return false;
        };
        let mut known = lock(&self.known);
        let Some(watched) = known.running.get_mut(name) else { return false };
        match update {
            Update::Status(status) => watched.status = Some(status.into()),
            Update::Preview { columns, rows, output } => {
                let screen = Screen::from_ansi(Size { columns, rows }, output.as_bytes());
                watched.preview = Some(screen.into());
            }
            Update::Refused { reason } => {
                let note = format!("{name}: {reason}");
                known.notes.retain(|other| *other != note);
                known.notes.push(note);
            }
            _ => {}
        }
        true
    }

    fn follow(&self, stop: &PipeReader, waker: &Waker) {
        let news = inotify::init(inotify::CreateFlags::CLOEXEC).ok();
        let mut next_scan = Some(Instant::now());
        loop {
            if next_scan.is_some_and(|due| due <= Instant::now()) {
                // The folder may be new since the last time.
                let is_watched = news.as_ref().is_some_and(|it| self.registry.watch(it).is_ok());
                let (has_reached_all, has_changed) = self.rescan();
                next_scan = (!is_watched || !has_reached_all).then(|| Instant::now() + RESCAN);
                if has_changed {
                    waker();
                }
            }
            let connections = self.connections();
            let fds = connections.iter().map(|(_, connection)| connection.as_fd());
            let fds = fds.chain(news.iter().map(AsFd::as_fd)).chain([stop.as_fd()]);
            let mut polled: Vec<_> = fds.map(readable).collect();
            let left = next_scan.and_then(|due| Timespec::try_from(due - Instant::now()).ok());
            // After an interruption nothing is ready, and the loop goes on.
            let _ = poll(&mut polled, left.as_ref());
            let mut is_ready = Vec::from_iter(polled.iter().map(|it| !it.revents().is_empty()));
            if is_ready.pop() == Some(true) {
                return;
            }
            if let Some(news) = &news
                && is_ready.pop() == Some(true)
            {
                // Events that do not fit keep it readable.
                let _ = rustix::io::read(news, &mut [0; 4096]);
                next_scan = Some(Instant::now());
            }
            for ((name, connection), _) in connections.iter().zip(&is_ready).filter(|it| *it.1) {
                if !self.receive(name, connection) {
                    // It may have been killed, or another session may have its name by now.
                    next_scan.get_or_insert(Instant::now() + RESCAN);
                }
            }
            if is_ready.contains(&true) {
                waker();
            }
        }
    }
}
