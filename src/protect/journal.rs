//! What the sweep needs to know of a session, on disk so that it outlives a kill: the protected
//! files as they were at the start, then a line for each thing that the guard learns.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::sweep::{Sweep, Swept};
use super::{Content, FORMAT, Origins};
use crate::fs::{changed_at, create_private_dir, key};
use crate::git;
use crate::policy::{Error, Exposure, Observation, Places, Policy, View};

/// How often a session that could leave something behind notes that it is alive. What changes
/// later than that after a kill is the user's.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// A file's inode and its time of change.
pub(super) type Stamp = (u64, SystemTime);

pub(super) fn stamp(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().map(|found| (found.ino(), changed_at(&found)))
}

/// The inode of the folder that `path` lies in.
pub(super) fn folder_of(path: &Path) -> Option<u64> {
    Some(stamp(path.parent()?)?.0)
}

/// A file's name, and the inode and birth of its folder, which a move of that folder keeps.
type Place = (OsString, u64, Option<SystemTime>);

fn place(path: &Path) -> Option<Place> {
    let folder = path.parent()?.symlink_metadata().ok()?;
    Some((path.file_name()?.into(), folder.ino(), folder.created().ok()))
}

/// A protected file as it was at the start.
#[derive(Serialize, Deserialize)]
pub(super) struct Known {
    pub path: OsString,
    pub stamp: Stamp,
    /// Only where a change could go unseen.
    pub content: Option<Content>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Baseline {
    version: u32,
    pub began: SystemTime,
    pub policy: Policy,
    pub files: Vec<Known>,
    /// The read-only mounts, each with the inode of the folder that it lies in.
    pub shields: Vec<(OsString, u64)>,
}

#[derive(Serialize, Deserialize)]
enum Note {
    Unjudged { path: OsString, before: Content },
    Settled(OsString),
    Written(Place),
    Deleted { path: OsString, content: Content, with: OsString },
}

/// The notes so far.
#[derive(Default)]
pub(super) struct Notes {
    /// The files that the sandbox is writing in place, with what each held before.
    pub unjudged: HashMap<PathBuf, Content>,
    /// The files that the guard left as they should be.
    pub settled: HashSet<PathBuf>,
    /// What the sandbox wrote where it is not protected yet.
    written: HashSet<Place>,
    /// The files that the sandbox deleted, each with its content and its repository's folder.
    pub deleted: HashMap<PathBuf, (Content, PathBuf)>,
}

impl Notes {
    /// Whether the sandbox was seen to write the file at `path`, and that has not been judged.
    pub fn is_suspect(&self, path: &Path) -> bool {
        self.unjudged.contains_key(path) || place(path).is_some_and(|it| self.written.contains(&it))
    }

    /// Returns whether the note said anything new.
    fn add(&mut self, note: &Note) -> bool {
        match note {
            Note::Unjudged { path, before } => {
                self.settled.remove(Path::new(path));
                self.unjudged.entry(path.into()).or_insert_with(|| before.clone());
                true
            }
            Note::Settled(path) => {
                self.unjudged.remove(Path::new(path));
                let written = place(Path::new(path)).is_some_and(|it| self.written.remove(&it));
                self.settled.insert(path.into()) || written
            }
            Note::Written(place) => self.written.insert(place.clone()),
            Note::Deleted { path, content, with } => {
                self.deleted.entry(path.into()).or_insert_with(|| (content.clone(), with.into()));
                true
            }
        }
    }
}

/// A running session's journal. Its file is locked for as long as the session lives.
pub struct Journal {
    baseline: Baseline,
    places: Places,
    file: tempfile::NamedTempFile,
    notes: Mutex<Notes>,
    heartbeat: Once,
    pub origins: Origins,
}

impl Journal {
    pub fn begin(policy: &Policy, places: &Places, view: &View) -> Result<Self, Error> {
        let watched = policy.observe == Observation::Full;
        let known = |path: &PathBuf| {
            // A file's own mount is lost when the host saves it by rename. Its folder's is not.
            let safe =
                watched || view.read_only_mount(path).is_some_and(|shield| shield.path != *path);
            let content = if safe { None } else { Content::at(path).ok() };
            Some(Known { path: path.into(), stamp: stamp(path)?, content })
        };
        let shields = view.entries().iter().filter(|entry| {
            entry.exposure == Exposure::Read && view.has_mounts() && view.is_writable(&entry.path)
        });
        let baseline = Baseline {
            version: FORMAT,
            began: SystemTime::now(),
            policy: policy.clone(),
            files: view.findings.protected_files.iter().filter_map(known).collect(),
            shields: shields
                .filter_map(|it| Some((it.path.clone().into(), folder_of(&it.path)?)))
                .collect(),
        };
        let folder = journals(places);
        let create = || {
            create_private_dir(&folder)?;
            let file = tempfile::Builder::new().prefix("session-").tempfile_in(&folder)?;
            file.as_file().lock()?;
            write_line(file.as_file(), &baseline).map(|()| file)
        };
        let journal = Self {
            file: create().map_err(Error::at(&folder))?,
            origins: Origins::new(places, baseline.began),
            baseline,
            places: places.clone(),
            notes: Mutex::default(),
            heartbeat: Once::new(),
        };
        if !watched {
            journal.beat().map_err(Error::at(&folder))?;
        }
        Ok(journal)
    }

    /// The sandbox is about to write the protected file at `path` in place.
    pub fn unjudged(&self, path: &Path, before: Content) -> io::Result<()> {
        self.beat()?;
        self.note(&Note::Unjudged { path: path.into(), before })
    }

    /// The file at `path` is as it should be.
    pub fn settled(&self, path: &Path) -> io::Result<()> {
        self.note(&Note::Settled(path.into()))
    }

    /// The sandbox writes a file that would be protected if a folder above it moved or became a
    /// repository.
    pub fn written(&self, path: &Path) -> io::Result<()> {
        let Some(place) = place(path) else { return Ok(()) };
        self.beat()?;
        self.note(&Note::Written(place))
    }

    /// The sandbox deletes a protected file, which stands only if the repository goes `with` it.
    pub fn deleted(&self, path: &Path, content: Content, with: &Path) -> io::Result<()> {
        self.note(&Note::Deleted { path: path.into(), content, with: with.into() })
    }

    /// Whether `content` at `path` is known to be no agent's.
    pub fn is_users(&self, path: &Path, content: &Content) -> bool {
        let has_it = |known: &Known| {
            let other = Path::new(&known.path);
            other.file_name() == path.file_name()
                && stamp(other) == Some(known.stamp)
                && Content::at(other).is_ok_and(|it| it == *content)
        };
        !git::is_internal(key(path))
            && (self.baseline.files.iter().any(has_it) || self.origins.is_users(path, content))
    }

    /// See [`Notes::is_suspect`].
    pub fn is_suspect(&self, path: &Path) -> bool {
        self.notes().is_suspect(path)
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        crate::sys::lock(&self.notes)
    }

    fn note(&self, note: &Note) -> io::Result<()> {
        let mut notes = self.notes();
        if notes.add(note) { write_line(self.file.as_file(), note) } else { Ok(()) }
    }

    /// Keeps the journal's time of change current from now on.
    fn beat(&self) -> io::Result<()> {
        let beat = |file: File| {
            while file.metadata().is_ok_and(|found| found.nlink() > 0)
                && file.set_modified(SystemTime::now()).is_ok()
            {
                std::thread::sleep(HEARTBEAT);
            }
        };
        let mut started = Ok(());
        self.heartbeat.call_once(|| {
            let thread = std::thread::Builder::new().name("heartbeat".into());
            started = self.file.reopen().and_then(|it| thread.spawn(move || beat(it)).map(drop));
        });
        started
    }

    /// Sweeps, once the sandbox has ended.
    pub fn finish(&self, view: &View) -> Result<Swept, Error> {
        let Self { baseline, places, origins, .. } = self;
        let notes = &self.notes();
        let sweep = Sweep { view, places, baseline, notes, origins, killed_by: None };
        let swept = sweep.run(&super::scan::find_protected_files(view))?;
        fs::remove_file(self.file.path()).map_err(Error::at(self.file.path()))?;
        Ok(swept)
    }
}

fn write_line(mut file: &File, value: &impl Serialize) -> io::Result<()> {
    file.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}

fn journals(places: &Places) -> PathBuf {
    places.store().join("unswept")
}

fn unswept(places: &Places) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(journals(places)).into_iter().flatten().flatten()
}

/// When each session began that has not been swept yet.
pub(super) fn starts(places: &Places) -> impl Iterator<Item = SystemTime> {
    unswept(places).filter_map(|entry| entry.metadata().ok()?.created().ok())
}

/// Sweeps for each killed session of this project, and returns what to tell the user. It must run
/// before the policy is read, since a planted file could be part of that.
pub fn sweep_abandoned(
    places: &Places,
    scan: impl Fn(&Policy) -> Result<View, Error>,
) -> Result<Vec<String>, Error> {
    let mut told = Vec::new();
    for path in unswept(places).map(|entry| entry.path()) {
        let Some(file) = File::open(&path).ok().filter(|file| file.try_lock().is_ok()) else {
            continue;
        };
        let found = file.metadata().map_err(Error::at(&path))?;
        // An empty one is about to be locked, and one with no name has just been swept.
        if found.len() == 0 || found.nlink() == 0 {
            continue;
        }
        let mut lines = serde_json::Deserializer::from_reader(io::BufReader::new(&file));
        // One that was cut short is from a session that never began.
        if let Ok(baseline) = &Baseline::deserialize(&mut lines) {
            let notes = &mut Notes::default();
            lines.into_iter().map_while(Result::ok).for_each(|note| _ = notes.add(&note));
            let view = &scan(&baseline.policy)?;
            let origins = &Origins::new(places, baseline.began);
            let killed_by = Some(changed_at(&found) + 2 * HEARTBEAT);
            let sweep = Sweep { view, places, baseline, notes, origins, killed_by };
            let swept = sweep.run(&view.findings.protected_files)?;
            told.extend(swept.held_note().into_iter().chain(swept.left_notes()));
        }
        fs::remove_file(&path).map_err(Error::at(&path))?;
    }
    Ok(told)
}
