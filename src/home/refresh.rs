//! Drives [`LoginSync`] while a session runs: on a timer, and at each connection.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::login::{LoginSync, Version};
use super::state::HomeState;
use crate::event::{Body, Bus, Draft, Sink};
use crate::policy::hosts::Target;

const INTERVAL: Duration = Duration::from_secs(1);
/// An agent saves a new login's account a moment after its tokens, so a newer file is left alone.
const MIN_AGE: Duration = Duration::from_secs(2);

/// Syncs the logins at intervals, until the sender is dropped.
pub fn spawn_login_sync(state: Arc<HomeState>) -> io::Result<Sender<()>> {
    let (sender, stop) = mpsc::channel();
    thread::Builder::new().name("login".into()).spawn(move || {
        while stop.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            for login in state.preset.login.iter().map(|login| state.login_sync(login)) {
                let age = login.saved_at().and_then(|time| time.elapsed().ok());
                if age.is_none_or(|age| age >= MIN_AGE) {
                    // The sync at the end of the session reports what still fails then.
                    let _ = state.context.lock().and_then(|_lock| login.sync());
                }
            }
        }
    })?;
    Ok(sender)
}

/// Passes events on, and records the connections among them that a token refresh would make.
pub struct TokenRefreshDetector {
    state: Arc<HomeState>,
    /// One for each of the preset's logins.
    servers: Vec<Mutex<TokenServers>>,
    next: Bus,
}

impl TokenRefreshDetector {
    pub fn new(state: Arc<HomeState>, next: Bus) -> Self {
        let servers = state.preset.login.iter().map(|_| Mutex::default()).collect();
        Self { state, servers, next }
    }
}

impl Sink for TokenRefreshDetector {
    fn emit(&self, draft: Draft) {
        if let Body::NetRequest(request) = &draft.body
            && let Ok(host) = request.host.as_str().parse()
        {
            let server = Target { host, port: request.port };
            for (login, servers) in self.state.preset.login.iter().zip(&self.servers) {
                let login = self.state.login_sync(login);
                if servers.lock().unwrap_or_else(PoisonError::into_inner).contains(&server, &login)
                {
                    // If this fails, the refreshed tokens wait for a review.
                    let _ = login.record_connection(&server);
                }
            }
        }
        self.next.emit(draft);
    }
}

/// Caches a login's servers, so that a connection to any other host reads no file.
#[derive(Default)]
struct TokenServers {
    version: Option<Version>,
    servers: Vec<Target>,
}

impl TokenServers {
    fn contains(&mut self, server: &Target, login: &LoginSync) -> bool {
        let version = login.base_version();
        if version != self.version {
            *self = Self { version, servers: login.servers() };
        }
        self.servers.contains(server)
    }
}
