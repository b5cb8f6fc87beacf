//! What the sweep needs to know of a session, on disk so that it outlives a kill: the protected
//! files as they were at the start, then a line for each thing that the guard learns.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::lists::content_row;
use super::origins::Origins;
use super::sweep::{Sweep, Swept};
use super::{Content, FORMAT};
use crate::fs::{changed_at, create_private_dir, key};
use crate::git::{self, ShortId};
use crate::policy::view::DRAFTS_PREFIX;
use crate::policy::{Error, Exposure, Places, Policy, View};

/// How often a session that could leave something behind notes that it is alive. What changes
/// later than that after a kill is the user's.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(250);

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
    /// Sorted by path.
    pub files: Vec<Known>,
    /// The read-only mounts, each with the inode of the folder that it lies in.
    #[serde(rename = "shields")]
    pub mounts: Vec<(OsString, u64)>,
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
    /// The files that the sandbox deleted, each with its content and the folder that must go too.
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
    /// The names and contents of the files of the start, less those that changed before the first look.
    contents: OnceCell<HashSet<ShortId>>,
    pub origins: Origins,
}

impl Journal {
    pub fn begin(view: &View) -> Result<Self, Error> {
        let (places, watched) = (&view.places, view.capabilities.intercepts_calls);
        let known = |path: &PathBuf| {
            // A file's own mount is lost when the host saves it by rename. Its folder's is not.
            let safe =
                watched || view.read_only_mount(path).is_some_and(|mount| mount.path != *path);
            let content = if safe { None } else { Content::at(path).ok() };
            Some(Known { path: path.into(), stamp: stamp(path)?, content })
        };
        let mounts = view.entries().iter().filter(|entry| {
            entry.exposure == Exposure::Read && view.has_mounts() && view.is_writable(&entry.path)
        });
        let folder = journals(places);
        let create = || {
            create_private_dir(&folder)?;
            let file = tempfile::Builder::new().prefix("session-").tempfile_in(&folder)?;
            file.as_file().lock()?;
            let baseline = Baseline {
                version: FORMAT,
                began: file_clock(file.as_file())?,
                policy: Policy::clone(&view.policy),
                files: view.findings.protected_files.iter().filter_map(known).collect(),
                mounts: mounts
                    .filter_map(|it| Some((it.path.clone().into(), folder_of(&it.path)?)))
                    .collect(),
            };
            write_line(file.as_file(), &baseline).map(|()| (file, baseline))
        };
        let (file, baseline) = create().map_err(Error::at(&folder))?;
        super::recover::remember_place(places);
        let journal = Self {
            origins: Origins::new(places, baseline.began, file.path()),
            file,
            baseline,
            places: places.clone(),
            notes: Mutex::default(),
            heartbeat: Once::new(),
            contents: OnceCell::new(),
        };
        if !watched {
            journal.beat().map_err(Error::at(&folder))?;
        }
        Ok(journal)
    }

    /// When the session began, by the clock that stamps files.
    pub fn began(&self) -> SystemTime {
        self.baseline.began
    }

    pub fn drafts_folder(&self) -> PathBuf {
        drafts_folder(&self.places, self.file.path())
    }

    /// Whether no protected file was at `path` when the session began.
    pub fn is_new(&self, path: &Path) -> bool {
        self.baseline.files.binary_search_by(|known| Path::new(&known.path).cmp(path)).is_err()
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

    /// The sandbox deletes a protected file, which stands only if the folder `with` goes too.
    pub fn deleted(&self, path: &Path, content: Content, with: &Path) -> io::Result<()> {
        self.note(&Note::Deleted { path: path.into(), content, with: with.into() })
    }

    /// Whether `content` at `path` is known to be no agent's.
    pub fn is_users(&self, path: &Path, content: &Content) -> bool {
        let row = |known: &Known| {
            let path = Path::new(&known.path);
            let content = Content::at(path).ok()?;
            (stamp(path) == Some(known.stamp)).then(|| content_row(path, &content))
        };
        let contents =
            || self.contents.get_or_init(|| self.baseline.files.iter().filter_map(row).collect());
        !git::is_internal(key(path))
            && (contents().contains(&content_row(path, content))
                || self.origins.is_users(path, content))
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
        let Self { baseline, origins, .. } = self;
        let notes = &self.notes();
        let sweep = Sweep::new(view, baseline, notes, origins, None);
        let swept = sweep.run(&super::scan::find_protected_files(view))?;
        self.close().map(|()| swept)
    }

    /// Removes the journal, so that the next start does not sweep for this session.
    pub fn close(&self) -> Result<(), Error> {
        fs::remove_file(self.file.path()).map_err(Error::at(self.file.path()))
    }
}

/// The time by the clock that stamps files, which can lag behind the system's by a tick. No later
/// change to any file gets an earlier stamp.
fn file_clock(file: &File) -> io::Result<SystemTime> {
    // From Linux 6.13, a file whose stamp was just read gets a fine-grained one at its next change.
    file.metadata()?;
    // Not by truncating it, after which ext4 would write it to the disk when it is closed.
    file.set_modified(SystemTime::now())?;
    Ok(changed_at(&file.metadata()?))
}

fn write_line(mut file: &File, value: &impl Serialize) -> io::Result<()> {
    file.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}

fn journals(places: &Places) -> PathBuf {
    places.store().join("unswept")
}

/// The journals of the sessions that run, or were killed and have not been swept for.
pub(super) fn all(places: &Places) -> Vec<PathBuf> {
    fs::read_dir(journals(places)).into_iter().flatten().flatten().map(|it| it.path()).collect()
}

/// Where the session with this `journal` keeps its drafts.
pub(super) fn drafts_folder(places: &Places, journal: &Path) -> PathBuf {
    let name = journal.file_name().unwrap_or_default().to_string_lossy();
    places.store().join("held").join(format!("{DRAFTS_PREFIX}{name}"))
}

/// Reads a journal, with its paths moved to where the `project` is now. Also gives the error of a
/// damaged note, if one was left out. A last line that a kill cut short is no damage.
pub(super) fn parse(
    bytes: &[u8],
    project: &Path,
) -> io::Result<(Baseline, Notes, Option<io::Error>)> {
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
    let mut baseline: Baseline = serde_json::from_slice(lines.next().unwrap_or_default())?;
    let former = std::mem::replace(&mut baseline.policy.project, project.to_owned());
    let relocate = |path: &mut OsString| {
        if let Ok(relative) = Path::new(path).strip_prefix(&former) {
            *path = project.join(relative).into();
        }
    };
    baseline.files.iter_mut().for_each(|known| relocate(&mut known.path));
    baseline.mounts.iter_mut().for_each(|(path, _)| relocate(path));
    let (mut notes, mut damaged) = (Notes::default(), None);
    for line in lines.filter(|line| line.ends_with(b"\n")) {
        match serde_json::from_slice(line) {
            Ok(mut note) => {
                match &mut note {
                    Note::Unjudged { path, .. } | Note::Settled(path) => relocate(path),
                    Note::Deleted { path, with, .. } => [path, with].into_iter().for_each(relocate),
                    Note::Written(_) => {}
                }
                notes.add(&note);
            }
            Err(error) => damaged = Some(error.into()),
        }
    }
    Ok((baseline, notes, damaged))
}
