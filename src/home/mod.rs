//! The private `$HOME` of a session, and what passes between it and the user's own.
//!
//! The folder `home-1` of a project's store holds:
//!
//! ```text
//! shared/files/     the project's home: caches, copies of tools' settings, other dot-entries
//! shared/base/      each copy as it last came from the host
//! AGENT/            the same, for one agent's login, settings and transcripts
//! linked-*/         the same, for tiers without mounts, where files/ itself is $HOME
//! */mount-points    the paths in files/ that were made only to be mounted on
//! */replaced/       the host's logins as they were before a session's took their place
//! slots/N/home/     one session's $HOME, in which the folders of files/ are mounted
//! slots/N/caches/   what sessions added to the host's caches
//! kept/             what a session left elsewhere in its home
//! ```
//!
//! An agent can write to `files` and to a session's `home`, so no link in them is ever followed.
//! Only `login` and `transcripts` write to the user's own home. Every other change is returned as
//! a [`Change`], for `vetto review`.

mod caches;
mod context;
mod copies;
mod environment;
mod host;
mod json;
mod links;
mod login;
mod merge;
mod mount_points;
mod mounts;
mod outcome;
mod proposals;
mod prune;
mod refresh;
mod session_home;
mod shown;
mod state;
mod temporary;
mod tokens;
mod transcripts;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

pub use caches::LinkedCaches;
use context::HomeContext;
pub use merge::union_json;
pub use mounts::Mount;
pub use outcome::{Change, Outcome};
pub use proposals::CHANGED_SETTINGS;
pub use prune::{StoredHome, stored_homes};
use refresh::TokenRefreshDetector;
use session_home::{RunningSession, SessionHome};
pub use state::HomeStates;
use tempfile::TempDir;

use crate::agent::{Caches, Preset, find_preset};
use crate::event::Bus;
use crate::policy::{Entry, Places, Policy};
use crate::redact::Redactor;

#[derive(Debug, thiserror::Error)]
#[error("cannot prepare the private home in {}: {cause}", store.display())]
pub struct Error {
    store: PathBuf,
    cause: io::Error,
}

pub struct Home {
    states: HomeStates,
    session: SessionHome,
    layout: Layout,
    outcome: Outcome,
    /// Dropping it stops the thread that syncs the logins.
    _login_sync: Option<Sender<()>>,
}

/// How the stored state and the host's paths get into the home.
enum Layout {
    Mounts(Vec<Mount>),
    Links { caches: Arc<LinkedCaches>, temporary: TempDir },
}

impl Home {
    /// Copies in the user's settings and builds the home. Each of `entries` that lies in the home
    /// gets a mount point there, or a link.
    pub fn prepare(
        policy: &Policy,
        preset: Option<&Preset>,
        places: &Places,
        entries: &[Entry],
        caches: Caches,
        redactor: &Redactor,
    ) -> Result<Self, Error> {
        let prepared = HomeContext::open(policy, places, redactor).and_then(|context| {
            let _lock = context.lock()?;
            let states = HomeStates::open(&context, preset, policy.capabilities().mounts)?;
            Self::build(states, entries, caches)
        });
        prepared.map_err(|cause| Error { store: places.shared_store(), cause })
    }

    fn build(states: HomeStates, entries: &[Entry], caches: Caches) -> io::Result<Self> {
        let context = states.context();
        let capabilities = context.policy.capabilities();
        let mut outcome = Outcome::default();
        let (mut free, is_alone) = SessionHome::lock_free(&context.top)?;
        for session in &free {
            finish_if_killed(session, context, &mut outcome)?;
        }
        let session = free.swap_remove(0);

        states.all().for_each(|state| state.import(&mut outcome));
        let layout = if capabilities.mounts {
            Layout::Mounts(mounts::populate(&states, &session, entries, caches, is_alone)?)
        } else {
            let caches = links::populate(&states, entries, caches, is_alone)?;
            let caches = Arc::new(LinkedCaches::new(states.shared.clone(), caches));
            let linked =
                if capabilities.intercepts_calls { caches.refresh() } else { caches.unlink() };
            outcome.note_failure("link", "the host's caches", linked);
            Layout::Links { caches, temporary: temporary::create()? }
        };
        session.set_running(Some(&RunningSession {
            v: 1,
            agent: context.policy.agent.clone(),
            cwd: context.places.cwd.clone(),
            mounted: capabilities.mounts,
            temporary: layout.temporary().map(Path::to_owned),
        }))?;
        let _login_sync = states.agent.clone().map(refresh::spawn_login_sync).transpose()?;
        Ok(Self { states, session, layout, outcome, _login_sync })
    }

    /// What is mounted at the home's path, or what `$HOME` names on a tier without mounts.
    pub fn folder(&self) -> &Path {
        match self.layout {
            Layout::Mounts(_) => self.session.home.path(),
            Layout::Links { .. } => self.states.shared.files.path(),
        }
    }

    /// What `$TMPDIR` names on a tier without mounts.
    pub fn temporary(&self) -> Option<&Path> {
        self.layout.temporary()
    }

    pub fn states(&self) -> HomeStates {
        self.states.clone()
    }

    /// For the observer, on a tier without mounts.
    pub fn linked_caches(&self) -> Option<Arc<LinkedCaches>> {
        match &self.layout {
            Layout::Mounts(_) => None,
            Layout::Links { caches, .. } => Some(caches.clone()),
        }
    }

    /// The mounts beneath the home. Parents come first.
    pub fn mounts(&self) -> &[Mount] {
        match &self.layout {
            Layout::Mounts(mounts) => mounts,
            Layout::Links { .. } => &[],
        }
    }

    /// Makes the variables that pass agree with this home.
    pub fn environment(&self, env: &mut Vec<(OsString, OsString)>) {
        let presets = Vec::from_iter(self.states.all().map(|state| &*state.preset));
        let redirected = self.temporary().map(|temporary| (self.folder(), temporary));
        environment::adjust(env, &presets, &self.states.context().policy, redirected);
    }

    /// Wraps `bus`, to notice the connections by which the agent refreshes its login.
    pub fn detect_token_refresh(&self, bus: Bus) -> Bus {
        match self.states.agent.clone() {
            Some(state) => Arc::new(TokenRefreshDetector::new(state, bus)),
            None => bus,
        }
    }

    /// Frees a home in which no command ran.
    pub fn release(self) -> io::Result<()> {
        self.session.set_running(None)
    }

    /// Saves the session's state. Call it once all of the session's processes have ended.
    pub fn finish(self) -> Outcome {
        let mut outcome = self.outcome;
        let _lock = outcome.note_failure("lock", "the private home", self.states.context().lock());
        if let Some(folder) = self.layout.temporary() {
            temporary::remove(folder, &mut outcome);
        }
        save(&self.states, &self.session, &mut outcome);
        self.states.all().for_each(|state| state.propose(&mut outcome));
        outcome
    }
}

impl Layout {
    fn temporary(&self) -> Option<&Path> {
        match self {
            Self::Mounts(_) => None,
            Self::Links { temporary, .. } => Some(temporary.path()),
        }
    }
}

/// Saves the state of the last session in `session`, if that was killed before it could.
fn finish_if_killed(
    session: &SessionHome,
    context: &HomeContext,
    outcome: &mut Outcome,
) -> io::Result<()> {
    let Some(killed) = session.running() else { return Ok(()) };
    if let Some(folder) = &killed.temporary {
        temporary::remove(folder, outcome);
    }
    // It may have run in another worktree of the project.
    let checkout =
        context.places.sharing().into_iter().find(|it| killed.cwd.starts_with(&it.project));
    let places = Places { cwd: killed.cwd, ..checkout.unwrap_or_else(|| context.places.clone()) };
    let context = HomeContext::open(&context.policy, &places, &context.redactor)?;
    let preset = killed.agent.as_deref().and_then(find_preset);
    save(&HomeStates::open(&context, preset, killed.mounted)?, session, outcome);
    Ok(())
}

/// Moves what the session wrote into the project's state, and its tokens and transcripts to the host.
fn save(states: &HomeStates, session: &SessionHome, outcome: &mut Outcome) {
    let saved = session.save(&states.context().top, |name| Some(&states.owner_of(name)?.files));
    for path in outcome.note_failure("put away", "the private home", saved).unwrap_or_default() {
        let name = path.file_name().unwrap_or_default().display();
        let note = format!("~/{name} was written inside; it is kept at {}", path.display());
        outcome.notes.push(note);
    }
    states.all().for_each(|state| state.export(outcome));
    outcome.note_failure("release", "the private home", session.set_running(None));
}
