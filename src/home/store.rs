//! A project's private state. The toolchains' is shared by all of its sessions. An agent's is kept
//! apart, so that no other command gets its login or can plant a setting for it.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Outcome;
use super::transcripts::Way;
use crate::agent::{self, Cache, Keys, Preset, TOOLCHAINS};
use crate::fs::Folder;
use crate::fs::relative;
use crate::policy::{Places, Policy};
use crate::redact::Redactor;
use crate::secrets::stand_in::StandIn;

/// What all the stores of one session have in common.
pub struct Host {
    pub policy: Policy,
    pub places: Places,
    pub redactor: Redactor,
    /// The host's root, through which its files are read by their real paths.
    root: Folder,
    /// Holds the project's stores and slots.
    pub top: Folder,
}

impl Host {
    pub fn new(policy: &Policy, places: &Places, redactor: &Redactor) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            policy: policy.clone(),
            places: places.clone(),
            redactor: redactor.clone(),
            root: Folder::trusted(Path::new("/"))?,
            top: Folder::trusted(&places.store().join("home-1"))?,
        }))
    }

    /// Keeps other sessions of the project from moving state at the same time.
    pub fn lock(&self) -> io::Result<File> {
        let file = self.top.lock_file("lock")?;
        file.lock().map(|()| file)
    }

    /// The content of a file of the host, by its real path.
    pub fn read(&self, real: &Path) -> io::Result<Option<Vec<u8>>> {
        self.root.read(relative(real))
    }

    pub fn open(&self, real: &Path) -> io::Result<File> {
        self.root.open_file(relative(real))
    }

    pub fn view(&self, real: &Path) -> io::Result<Folder> {
        self.root.subfolder(relative(real))
    }
}

/// The stores that make up one session's home.
pub struct Stores {
    pub shared: Arc<Store>,
    pub agent: Option<Arc<Store>>,
}

impl Stores {
    /// Without mounts a home cannot be put together, so there each agent has a whole one.
    pub fn open(host: &Arc<Host>, preset: Option<&Preset>, mounted: bool) -> io::Result<Self> {
        let open = |preset, name: &str| {
            let top = host.top.ensure_subfolder(if mounted {
                name.into()
            } else {
                format!("linked-{name}")
            })?;
            let (files, base) = (top.ensure_subfolder("files")?, top.ensure_subfolder("base")?);
            io::Result::Ok(Arc::new(Store { host: host.clone(), preset, top, files, base }))
        };
        let shared = preset.filter(|_| !mounted).map_or("shared", |preset| preset.name);
        let agent =
            preset.map(|preset| open(Cow::Owned(preset.clone()), preset.name)).transpose()?;
        Ok(Self { shared: open(Cow::Borrowed(&TOOLCHAINS), shared)?, agent })
    }

    pub fn all(&self) -> impl Iterator<Item = &Store> {
        [&*self.shared].into_iter().chain(self.agent.as_deref())
    }

    /// The store for an entry at the top of the home, if it is one that lasts.
    pub fn for_name(&self, name: &OsStr) -> Option<&Store> {
        let (host, bytes) = (&self.shared.host, name.as_encoded_bytes());
        // By the start of the name, which takes in an agent's backups and temporary files.
        let owns = |store: &&Store| {
            store
                .preset
                .own_paths()
                .any(|own| bytes.starts_with(own.trim_start_matches("~/").as_bytes()))
        };
        let path = host.places.home.join(name);
        let lasts = bytes.starts_with(b".")
            || host.policy.private.iter().any(|own| own.value.starts_with(&path));
        self.agent.as_deref().filter(owns).or(lasts.then_some(&*self.shared))
    }
}

pub struct Store {
    pub host: Arc<Host>,
    pub preset: Cow<'static, Preset>,
    pub top: Folder,
    /// Laid out as the home is. An agent can write here.
    pub files: Folder,
    /// Each copy as it last came from the host.
    pub base: Folder,
}

impl Store {
    /// Where one of the preset's paths is, relative to the home.
    pub fn inside(&self, path: &str) -> PathBuf {
        Preset::inside(path, &self.host.places)
    }

    /// Where the host has, or would have, its counterpart of `path`.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        self.preset.on_host(path, &self.host.places)
    }

    /// The real path of that counterpart, if it may be brought in.
    pub fn source(&self, path: &Path) -> Option<PathBuf> {
        agent::source(&self.on_host(path), &self.host.policy, &self.host.places)
    }

    /// The content of that counterpart.
    pub fn read_on_host(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        self.source(path).map_or(Ok(None), |real| self.host.read(&real))
    }

    pub fn caches(&self) -> Vec<Cache> {
        self.preset.caches(&self.host.policy, &self.host.places)
    }

    pub fn bring_in(&self, outcome: &mut Outcome) {
        let preset = &self.preset;
        let mut note = |path, result| outcome.note::<()>(path, "bring in", result);
        for name in &preset.config {
            let path = self.inside(name);
            let scrub = |text: Vec<u8>| {
                let preamble = preset.preambles.get(name).cloned().unwrap_or_default();
                let kept = StandIn::without_credentials(&text, &self.host.redactor).content;
                Some((preamble + &kept).into_bytes())
            };
            note(name, self.import(&path, self.source(&path).as_deref(), scrub));
        }
        for (name, text) in &preset.preambles {
            if self.files.metadata(self.inside(name)).is_none() {
                note(name, self.files.write(self.inside(name), text.as_bytes()));
            }
        }
        for name in &preset.settings {
            note(name, self.import_settings(&self.inside(name)));
        }
        for state in &preset.state {
            note(&state.path, self.import_state(state));
        }
        for login in &preset.login {
            note(&login.path, self.exchange_login(login));
        }
        for kind in &preset.transcripts {
            note(&kind.path, self.carry_transcripts(kind, Way::In));
        }
        let copies = preset.settings.iter().chain(preset.state.iter().map(|state| &state.path));
        for name in copies.filter(|name| name.ends_with(".json")) {
            self.learn_secrets(&self.inside(name), &Keys::new());
        }
    }

    pub fn take_out(&self, outcome: &mut Outcome) {
        let preset = &self.preset;
        for login in &preset.login {
            outcome.note(&login.path, "save the refreshed login to", self.exchange_login(login));
        }
        for kind in &preset.transcripts {
            let path = format!("~/{}", self.inside(&kind.path).display());
            outcome.note(&path, "save a transcript to", self.carry_transcripts(kind, Way::Out));
        }
    }

    /// Adds the changes for review. Each is given once, so the caller must keep them.
    pub fn offer(&self, outcome: &mut Outcome) {
        let (preset, mut logged_in) = (&self.preset, false);
        for login in &preset.login {
            let change = outcome.note(&login.path, "offer the login in", self.changed_login(login));
            logged_in |= change.is_some();
            outcome.held.extend(change);
        }
        for name in &preset.settings {
            let changes = outcome.note(
                name,
                "offer the changes to",
                self.changed_settings(&self.inside(name)),
            );
            outcome.held.extend(changes);
        }
        for state in preset.state.iter().filter(|state| !state.review.is_empty()) {
            let change = outcome.note(
                &state.path,
                "offer the changes to",
                self.changed_state(state, logged_in),
            );
            outcome.held.extend(change);
        }
    }
}
