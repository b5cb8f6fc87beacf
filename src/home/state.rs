//! A project's private state, and the order in which a preset's files pass in and out of it.
//!
//! The toolchains' state is shared by all of the project's sessions. An agent's is kept apart, so
//! that no other command gets its login or can plant a setting for it.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::context::HomeContext;
use super::copies::Copies;
use super::host::HostFiles;
use super::json::Json;
use super::login::LoginSync;
use super::outcome::Outcome;
use super::proposals::Proposals;
use super::tokens;
use super::transcripts::{Direction, TranscriptSync};
use crate::agent::{Login, Preset, TOOLCHAINS, Transcripts};
use crate::fs::Folder;

/// The states that make up one session's home.
#[derive(Clone)]
pub struct HomeStates {
    pub shared: Arc<HomeState>,
    pub agent: Option<Arc<HomeState>>,
}

impl HomeStates {
    pub fn open(
        context: &Arc<HomeContext>,
        preset: Option<&Preset>,
        mounted: bool,
    ) -> io::Result<Self> {
        let open = |preset, name: &str| {
            let name = if mounted { name.into() } else { format!("linked-{name}") };
            let top = context.top.ensure_subfolder(name)?;
            let (files, base) = (top.ensure_subfolder("files")?, top.ensure_subfolder("base")?);
            let state = HomeState { context: context.clone(), preset, top, files, base };
            io::Result::Ok(Arc::new(state))
        };
        // Without mounts two folders cannot be joined into one home, so there the toolchains' state
        // is kept in the agent's folder.
        let shared = match preset {
            Some(preset) if !mounted => preset.name,
            _ => "shared",
        };
        let agent = preset.map(|it| open(Cow::Owned(it.clone()), it.name)).transpose()?;
        Ok(Self { shared: open(Cow::Borrowed(&TOOLCHAINS), shared)?, agent })
    }

    pub fn context(&self) -> &HomeContext {
        &self.shared.context
    }

    pub fn all(&self) -> impl Iterator<Item = &HomeState> {
        [&*self.shared].into_iter().chain(self.agent.as_deref())
    }

    /// Makes the folders in which the user's hooks keep their logs.
    pub fn make_log_folders(&self) {
        let Some(agent) = &self.agent else { return };
        for folder in &agent.preset.users.log_folders {
            // If this fails, the hook's own error says more.
            let _ = self.keeper_of(folder).map(|state| state.files.ensure_subfolder(folder));
        }
    }

    /// The state that keeps `path`, which is relative to the home, if any does. An agent's folders
    /// may lie within shared ones, as in `~/.config`.
    pub fn keeper_of(&self, path: &Path) -> Option<&HomeState> {
        let holds_it = |agent: &&HomeState| {
            agent.preset.private.iter().any(|own| path.starts_with(agent.host().inside(own)))
        };
        self.agent.as_deref().filter(holds_it).or_else(|| self.owner_of(path.iter().next()?))
    }

    /// The state that keeps the entry `name` at the top of the home between sessions, if any does.
    pub fn owner_of(&self, name: &OsStr) -> Option<&HomeState> {
        let bytes = name.as_encoded_bytes();
        // A prefix is enough, so that an agent's backups and temporary files count as its own.
        let is_prefix = |own: &String| bytes.starts_with(own.trim_start_matches("~/").as_bytes());
        if let Some(agent) = &self.agent
            && agent.preset.own_paths().any(is_prefix)
        {
            return Some(agent);
        }
        let HomeContext { policy, places, .. } = self.context();
        let path = places.home.join(name);
        let is_private = policy.private.iter().any(|own| own.value.starts_with(&path));
        (bytes.starts_with(b".") || is_private).then_some(&*self.shared)
    }
}

/// What a project keeps for one preset.
pub struct HomeState {
    pub context: Arc<HomeContext>,
    pub preset: Cow<'static, Preset>,
    /// Holds the two folders below, and vetto's notes about them. No agent can write here.
    pub top: Folder,
    /// Laid out as the home is. An agent can write here.
    pub files: Folder,
    /// Each copy as it last came from the host.
    base: Folder,
}

impl HomeState {
    pub fn host(&self) -> HostFiles<'_> {
        let HomeContext { policy, places, .. } = &*self.context;
        HostFiles { preset: &self.preset, policy, places }
    }

    fn copies(&self) -> Copies<'_> {
        Copies { host: self.host(), files: &self.files, base: &self.base }
    }

    pub fn login_sync<'a>(&'a self, login: &'a Login) -> LoginSync<'a> {
        LoginSync::new(login, self.copies(), &self.top, &self.context)
    }

    fn transcript_sync<'a>(&'a self, kind: &'a Transcripts) -> TranscriptSync<'a> {
        TranscriptSync { kind, host: self.host(), files: &self.files, notes: &self.top }
    }

    /// Copies in what has changed on the host.
    pub fn import(&self, outcome: &mut Outcome) {
        let (preset, copies, redactor) = (&self.preset, self.copies(), &self.context.redactor);
        let mut note = |path, result| outcome.note_failure::<()>("bring in", path, result);
        for path in &preset.config {
            note(path, copies.import_config(path, redactor));
        }
        for (path, text) in &preset.preambles {
            note(path, copies.create_if_missing(path, text));
        }
        for path in preset.all_settings() {
            note(path, copies.import_settings(path));
        }
        if let Some(folder) = &preset.setup.folder {
            note(folder, copies.remove_unlisted(folder));
        }
        for state in &preset.state {
            note(&state.path, copies.import_state(state));
        }
        for login in &preset.login {
            note(&login.path, self.login_sync(login).sync());
        }
        for kind in &preset.transcripts {
            note(&kind.path, self.transcript_sync(kind).sync(Direction::In));
        }
        self.redact_secrets_in_settings();
    }

    /// The agent can read these files, so the redactor must know the credentials in them.
    fn redact_secrets_in_settings(&self) {
        let states = self.preset.state.iter().map(|state| &state.path);
        for path in self.preset.settings.iter().chain(states).filter(|it| it.ends_with(".json")) {
            if let Some(json) = Json::read(&self.files, &self.host().inside(path)) {
                for secret in tokens::secrets(&json, None) {
                    self.context.redactor.add_known(&secret);
                }
            }
        }
    }

    /// Writes refreshed tokens and new transcripts to the host.
    pub fn export(&self, outcome: &mut Outcome) {
        for login in &self.preset.login {
            let synced = self.login_sync(login).sync();
            outcome.note_failure("save the refreshed login to", &login.path, synced);
        }
        for kind in &self.preset.transcripts {
            let path = format!("~/{}", self.host().inside(&kind.path).display());
            let synced = self.transcript_sync(kind).sync(Direction::Out);
            outcome.note_failure("save a transcript to", &path, synced);
        }
    }

    /// Adds the agent's changes to `outcome`, for review. Each is proposed only once, so the caller
    /// must keep them.
    pub fn propose(&self, outcome: &mut Outcome) {
        let proposals = Proposals { copies: self.copies(), notes: &self.top };
        let mut has_new_login = false;
        for login in &self.preset.login {
            let change = self.login_sync(login).propose(&proposals);
            let change = outcome.note_failure("offer the login in", &login.path, change).flatten();
            has_new_login |= change.is_some();
            outcome.held.extend(change);
        }
        for path in self.preset.all_settings() {
            let changes =
                outcome.note_failure("offer the changes to", path, proposals.settings(path));
            outcome.held.extend(changes.unwrap_or_default());
        }
        for state in self.preset.state.iter().filter(|state| !state.review.is_empty()) {
            let change = proposals.state(state, has_new_login);
            let change = outcome.note_failure("offer the changes to", &state.path, change);
            outcome.held.extend(change.flatten());
        }
    }
}
