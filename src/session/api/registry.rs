//! The running sessions by name, in `$VETTO_HOME/live`.
//!
//! A supervisor holds the lock on `NAME.lock` and listens on `NAME.sock`. At its end it
//! leaves its last status in `ID.ended`, until the user has seen its recap.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::inotify;

use super::{Command, Connection, Status};
use crate::fs::{create_private_dir, open_private, replace_private};
use crate::store;
use crate::sys::procfs::own_name;

const MAX_NAME: usize = 40;
/// How long a session gets to pause for an undo.
const HOLD_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error(
        "a session named {0} is already running; go to it with `vetto attach {0}`, or choose another --name"
    )]
    Taken(String),
    #[error(
        "the session {0} is no longer running: its supervisor was killed, or the machine restarted\n\
        `vetto audit {0}` shows what it did"
    )]
    Stale(String),
    #[error("the session {0} has ended; `vetto replay {0}` plays it back")]
    Over(String),
    #[error("no session is called {0}; `vetto ps` lists the running ones")]
    Unknown(String),
    #[error("cannot use {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

/// Checks a name that the user gave. Letter case does not count.
pub fn parse_name(text: &str) -> Result<String, String> {
    if text.len() > MAX_NAME
        || !text.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !text.chars().all(is_in_name)
    {
        return Err(format!(
            "a name has up to {MAX_NAME} letters, digits, `-`, `_` and `.`, and starts with a letter or digit"
        ));
    }
    Ok(text.to_lowercase())
}

/// What a name leads to.
pub enum Found {
    Running(Connection),
    /// It ended with nobody attached, and its recap has not been seen.
    Ended(Box<Status>),
}

#[derive(Clone)]
pub struct Registry {
    vetto_home: PathBuf,
}

impl Registry {
    pub fn new(vetto_home: &Path) -> Self {
        Self { vetto_home: vetto_home.into() }
    }

    fn folder(&self) -> PathBuf {
        self.vetto_home.join("live")
    }

    fn path(&self, stem: &str, extension: &str) -> PathBuf {
        self.folder().join(format!("{stem}.{extension}"))
    }

    /// Calls `use_it` with a short path for `socket`, since an address holds only 108 bytes.
    fn at_socket<T>(&self, socket: &str, use_it: fn(PathBuf) -> io::Result<T>) -> io::Result<T> {
        let folder = File::open(self.folder())?;
        use_it(Path::new(&own_name(&folder)).join(socket))
    }

    /// Makes `inotify` readable when a session has started or ended, or a recap was seen.
    pub fn watch(&self, inotify: &OwnedFd) -> io::Result<()> {
        let changes = inotify::WatchFlags::MOVED_TO | inotify::WatchFlags::DELETE;
        Ok(inotify::add_watch(inotify, self.folder(), changes).map(drop)?)
    }

    /// The lock on `name`, unless a supervisor holds it.
    fn try_lock(&self, name: &str) -> io::Result<Option<File>> {
        let path = self.path(name, "lock");
        loop {
            let file = open_private(&path, OpenOptions::new().write(true).create(true))?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // Its last holder may have deleted it meanwhile.
            if file.metadata()?.nlink() > 0 {
                return Ok(Some(file));
            }
        }
    }

    fn try_claim(&self, name: &str) -> io::Result<Option<Claim>> {
        let Some(lock) = self.try_lock(name)? else { return Ok(None) };
        Ok(Some(Claim { registry: self.clone(), name: name.into(), _lock: lock }))
    }

    pub fn claim(&self, name: &str) -> Result<Claim, RegistryError> {
        let claimed = create_private_dir(&self.folder()).and_then(|()| self.try_claim(name));
        let claimed = claimed.map_err(|error| RegistryError::Io(self.folder(), error))?;
        claimed.ok_or(RegistryError::Taken(name.into()))
    }

    /// Takes a free name that is made from that of the `project`.
    pub fn claim_for(&self, project: &Path) -> Result<Claim, RegistryError> {
        let folder = project.file_name().unwrap_or_default().to_string_lossy();
        let folder = crate::redact::Redactor::default().redact(&folder).replace(' ', "-");
        let plain = folder.chars().filter(|it| is_in_name(*it)).take(MAX_NAME - 10);
        let stem = String::from_iter(plain.skip_while(|it| !it.is_ascii_alphanumeric()));
        let stem = parse_name(&stem).unwrap_or("session".into());
        let (mut name, mut number) = (stem.clone(), 1);
        let ended = self.ended();
        loop {
            if ended.iter().all(|status| status.name != name) {
                match self.claim(&name) {
                    Err(RegistryError::Taken(_)) => {}
                    claimed => return claimed,
                }
            }
            number += 1;
            name = format!("{stem}-{number}");
        }
    }

    fn stems(&self, extension: &'static str) -> impl Iterator<Item = String> + use<> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        entries.filter_map(move |entry| {
            Some(entry.file_name().to_str()?.strip_suffix(extension)?.to_owned())
        })
    }

    /// The names that have a socket.
    pub fn names(&self) -> Vec<String> {
        self.stems(".sock").collect()
    }

    /// Connects to the session called `name`.
    pub fn dial(&self, name: &str) -> io::Result<Connection> {
        self.at_socket(&format!("{name}.sock"), UnixStream::connect).and_then(Connection::new)
    }

    /// As [`Self::dial`], but removes the socket of a killed session, which the error tells of.
    pub fn connect(&self, name: &str) -> Result<Connection, RegistryError> {
        match self.dial(name) {
            Ok(connection) => Ok(connection),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(RegistryError::Unknown(name.into()))
            }
            Err(error) => match self.try_claim(name) {
                Ok(Some(_stale)) => Err(RegistryError::Stale(name.into())),
                _ => Err(RegistryError::Io(self.path(name, "sock"), error)),
            },
        }
    }

    /// Pauses the session `id`, if it runs, until the connection is dropped. It then looks at what
    /// has been undone.
    pub fn hold(&self, id: &str) -> Option<Connection> {
        let connection = self.dial(store::history::name_of(&self.vetto_home, id)?.as_str()).ok()?;
        connection.send(&Command::Hold { id: id.into() });
        connection.is_ready_within(HOLD_TIME).then_some(connection)
    }

    /// The sessions whose recap waits, last ended first.
    pub fn ended(&self) -> Vec<Status> {
        let read = |id: String| {
            if !store::sessions_folder(&self.vetto_home).join(&id).exists() {
                self.dismiss(&id);
            }
            serde_json::from_slice::<Status>(&fs::read(self.path(&id, "ended")).ok()?).ok()
        };
        let mut ended: Vec<_> = self.stems(".ended").filter_map(read).collect();
        ended.sort_by_key(|status| std::cmp::Reverse(status.since));
        ended
    }

    /// Takes the session `id` off the list of those whose recap waits.
    pub fn dismiss(&self, id: &str) {
        // Another client may have been first.
        let _ = parse_name(id).map(|_| fs::remove_file(self.path(id, "ended")));
    }

    /// Finds a session by its name, or by its id in any form that `vetto audit` takes. Also gives
    /// its name.
    pub fn find(&self, wanted: &str) -> Result<(String, Found), RegistryError> {
        if let Ok(name) = parse_name(wanted) {
            match self.connect(&name) {
                Err(RegistryError::Unknown(_)) => {}
                found => return Ok((name, Found::Running(found?))),
            }
            if let Some(status) = self.ended().into_iter().find(|status| status.name == name) {
                return Ok((name, Found::Ended(status.into())));
            }
        }
        let unknown = || RegistryError::Unknown(wanted.into());
        let session = store::locate(&self.vetto_home, Some(wanted)).map_err(|_| unknown())?;
        let id = session.id.as_str();
        if let Some(status) = self.ended().into_iter().find(|status| status.id == id) {
            return Ok((status.name.clone(), Found::Ended(status.into())));
        }
        match store::history::name_of(&self.vetto_home, id).filter(|_| session.running()) {
            Some(name) => Ok((name.to_string(), Found::Running(self.connect(name.as_str())?))),
            None => Err(RegistryError::Over(wanted.into())),
        }
    }
}

/// A name that this process holds. Dropping it removes the name's socket and frees the name.
pub struct Claim {
    registry: Registry,
    pub name: String,
    _lock: File,
}

impl Claim {
    /// The socket gets its name only once it listens, so whoever finds it can connect.
    pub fn listen(&self) -> io::Result<UnixListener> {
        let [new, socket] = ["new", "sock"].map(|it| self.registry.path(&self.name, it));
        // Only a killed session with this name can have left one.
        let _ = fs::remove_file(&new);
        let listener =
            self.registry.at_socket(&format!("{}.new", self.name), UnixListener::bind)?;
        fs::rename(new, socket).map(|()| listener)
    }

    /// Leaves the last `status` for the user to find.
    pub fn leave(&self, status: &Status) -> io::Result<()> {
        replace_private(&self.registry.path(&status.id, "ended"), &serde_json::to_vec(status)?)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        for extension in ["sock", "lock"] {
            // What stays behind is treated as stale.
            let _ = fs::remove_file(self.registry.path(&self.name, extension));
        }
    }
}
