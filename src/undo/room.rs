//! Where saved content lies, and how much of it there may be.
//!
//! `$VETTO_HOME/undo-1` holds a store for each session that changed something, and for each undo.
//! A store notes its size in a file, and the ledger holds the sum, so that a session need not look
//! at the others until the limit is near.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::journal;
use crate::fs::{open_private, temporary_name};
use crate::state::bytes;

const LEDGER: &str = "ledger";
const SIZE: &str = "size";
/// A session reserves at most this much beyond what it needs.
const MAX_RESERVE: u64 = 16 << 20;
const JOURNAL_AHEAD: u64 = 64 << 10;
/// The free space that saving leaves: this, or a twentieth of a smaller file system.
const FLOOR: u64 = 1 << 30;
/// How long a refusal stands before the stores are counted again.
const RETRY: Duration = Duration::from_secs(5);

/// The folder of all stores.
pub fn stores(vetto_home: &Path) -> PathBuf {
    vetto_home.join("undo-1")
}

/// The saved content of one session or one undo.
pub struct Stored {
    pub folder: PathBuf,
    pub written: SystemTime,
}

/// Every store, oldest first.
pub fn stored(vetto_home: &Path) -> Vec<Stored> {
    let entries = fs::read_dir(stores(vetto_home)).into_iter().flatten().flatten();
    let read = |entry: fs::DirEntry| {
        let (folder, own) = (entry.path(), entry.metadata().ok().filter(fs::Metadata::is_dir)?);
        let written = folder.join(journal::FILE).metadata().unwrap_or(own).modified().ok()?;
        Some(Stored { folder, written })
    };
    let mut all: Vec<_> = entries.filter_map(read).collect();
    all.sort_by_key(|store| store.written);
    all
}

impl Stored {
    /// Whether a session writes to it, or a restore reads it.
    pub fn is_in_use(&self) -> bool {
        File::open(self.folder.join(journal::FILE)).is_ok_and(|it| it.try_lock().is_err())
    }

    fn size(&self) -> u64 {
        File::open(self.folder.join(SIZE)).map_or(0, |file| read_number(&file))
    }
}

/// Deletes the store in `folder`.
pub fn delete_store(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(set_aside(folder)?)
}

/// Renames a store, so that no reader finds a part of it.
fn set_aside(folder: &Path) -> io::Result<PathBuf> {
    let aside = folder.with_file_name(temporary_name());
    fs::rename(folder, &aside).map(|()| aside)
}

/// The space of one store.
pub struct Room {
    vetto_home: PathBuf,
    folder: PathBuf,
    limit: u64,
    used: u64,
    reserved: u64,
    /// How much of what is used is the journal's.
    journal: u64,
    /// The latest refusal: when, for how many bytes, and why.
    refused: Option<(Instant, u64, String)>,
}

impl Room {
    pub fn new(vetto_home: &Path, folder: &Path, limit: u64) -> Self {
        let (vetto_home, folder) = (vetto_home.to_owned(), folder.to_owned());
        Self { vetto_home, folder, limit, used: 0, reserved: 0, journal: 0, refused: None }
    }

    /// Takes `len` bytes, for which the oldest finished stores may be deleted.
    pub fn take(&mut self, len: u64) -> io::Result<()> {
        if self.used + len > self.reserved {
            if let Some((at, refused, cause)) = &self.refused
                && len >= *refused
                && at.elapsed() < RETRY
            {
                return Err(io::Error::other(cause.clone()));
            }
            let needed = self.used + len;
            let ample = needed + (self.limit / 100).min(MAX_RESERVE);
            if let Err(error) = self.reserve(ample).or_else(|_| self.reserve(needed)) {
                self.refused = Some((Instant::now(), len, error.to_string()));
                return Err(error);
            }
        }
        self.used += len;
        Ok(())
    }

    /// Takes what a journal of `len` bytes needs. It takes ahead, so that the journal can go on to
    /// name the contents that no longer fit.
    pub fn fit_journal(&mut self, len: u64) -> io::Result<()> {
        let wanted = (len + (self.limit / 100).min(JOURNAL_AHEAD)).saturating_sub(self.journal);
        if self.take(wanted).is_ok() {
            self.journal += wanted;
        } else if len > self.journal {
            self.take(len - self.journal)?;
            self.journal = len;
        }
        Ok(())
    }

    /// Returns bytes that were taken and not used.
    pub fn give_back(&mut self, len: u64) {
        self.used = self.used.saturating_sub(len);
    }

    /// Notes the store's final size: what was taken for contents, and `more`.
    pub fn close(&mut self, more: u64) -> io::Result<()> {
        let ledger = self.lock_ledger()?;
        self.note(&ledger, read_number(&ledger), self.used - self.journal + more)
    }

    fn reserve(&mut self, size: u64) -> io::Result<()> {
        let over_limit = || format!("`undo-size` ({}) is reached", bytes(self.limit));
        if size > self.limit {
            return Err(io::Error::other(over_limit()));
        }
        let (ledger, more) = (self.lock_ledger()?, size - self.reserved);
        let disk = rustix::fs::fstatvfs(&ledger)?;
        let floor = FLOOR.min(disk.f_blocks * disk.f_frsize / 20);
        let lacking = (floor + more).saturating_sub(disk.f_bavail * disk.f_frsize);
        let mut total = read_number(&ledger);
        if total + more > self.limit || lacking > 0 {
            let all =
                Vec::from_iter(stored(&self.vetto_home).into_iter().map(|it| (it.size(), it)));
            total = all.iter().map(|(size, _)| size).sum();
            let excess = (total + more).saturating_sub(self.limit);
            let Some(freed) = evict(all, excess.max(lacking)) else {
                let nearly_full = format!("less than {} of the disk would stay free", bytes(floor));
                return Err(io::Error::other(if lacking > 0 { nearly_full } else { over_limit() }));
            };
            total -= freed;
        }
        self.note(&ledger, total, size)
    }

    fn lock_ledger(&self) -> io::Result<File> {
        let ledger = open_number(&stores(&self.vetto_home).join(LEDGER))?;
        ledger.lock().map(|()| ledger)
    }

    fn note(&mut self, ledger: &File, total: u64, size: u64) -> io::Result<()> {
        write_number(ledger, (total + size).saturating_sub(self.reserved))?;
        self.reserved = size;
        write_number(&open_number(&self.folder.join(SIZE))?, size)
    }
}

/// Deletes the oldest stores that are not in use, if that frees `wanted` bytes. Gives what it freed.
fn evict(all: Vec<(u64, Stored)>, wanted: u64) -> Option<u64> {
    let (mut unused, mut chosen, mut freed) =
        (all.into_iter().filter(|(size, store)| *size > 0 && !store.is_in_use()), Vec::new(), 0);
    while freed < wanted {
        let (size, store) = unused.next()?;
        freed += size;
        chosen.push(store);
    }
    // A call waits for this. What the thread leaves undone is still counted, and goes next time.
    let aside: Vec<_> = chosen.iter().flat_map(|store| set_aside(&store.folder)).collect();
    let delete = move || aside.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    let _ = std::thread::Builder::new().name("evict".into()).spawn(delete);
    Some(freed)
}

fn open_number(path: &Path) -> io::Result<File> {
    open_private(path, OpenOptions::new().read(true).write(true).create(true))
}

fn read_number(mut file: &File) -> u64 {
    let mut text = String::new();
    file.read_to_string(&mut text).ok().and_then(|_| text.trim().parse().ok()).unwrap_or(0)
}

fn write_number(file: &File, number: u64) -> io::Result<()> {
    file.write_all_at(format!("{number:20}\n").as_bytes(), 0)
}
