//! The session's own entries in the host's `/tmp`, for a sandbox that has no mounts.
//!
//! Landlock could allow `/tmp` only whole, with the files of the user's other programs. So the
//! supervisor makes, opens, renames and removes the entries at its top, and only those that the
//! session made. A Landlock rule stays with its inode, so a new entry is a *spare*: an empty folder
//! or file that got a rule at the start and is now moved into place. The kernel then serves all
//! that lies in the folder, and lets the file be run.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use rustix::fs::{CWD, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use tempfile::TempDir;

use super::call::{Call, Ruling};
use super::intent::{Intent, PathAccess};
use super::intercepted::InterceptedCall;
use crate::fs::{Folder, remove_tree};
use crate::policy::view::Zone;
use crate::policy::{Access, Verdict, View};
use crate::sys::{lock, procfs};

const TMP: &str = "/tmp";
/// Each costs some time at the start. A removed folder is a spare again, but a file is not, since
/// it may still be open.
const SPARE_FOLDERS: usize = 32;
const SPARE_FILES: usize = 16;

pub struct HostTmp {
    /// Holds the spares. The sandbox cannot change its entries.
    store: TempDir,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    folders: VecDeque<PathBuf>,
    files: VecDeque<PathBuf>,
    own: HashMap<PathBuf, OwnEntry>,
}

#[derive(Clone)]
struct OwnEntry {
    /// Tells it from another file that the host has put at its name.
    identity: (u64, Option<SystemTime>),
    /// Its path as a spare. Without one it is a file that only the supervisor can open.
    spare: Option<PathBuf>,
}

fn identity(found: &Metadata) -> (u64, Option<SystemTime>) {
    (found.ino(), found.created().ok())
}

impl HostTmp {
    pub fn new() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let store =
            tempfile::Builder::new().prefix(".vetto-").permissions(private).tempdir_in(TMP)?;
        let mut paths = (0..).map(|number: u32| store.path().join(number.to_string()));
        let folders = VecDeque::from_iter(paths.by_ref().take(SPARE_FOLDERS));
        let files = VecDeque::from_iter(paths.take(SPARE_FILES));
        folders.iter().try_for_each(fs::create_dir)?;
        files.iter().try_for_each(|path| File::create_new(path).map(drop))?;
        Ok(Self { store, entries: Entries { folders, files, ..Entries::default() }.into() })
    }

    /// The paths that Landlock must allow.
    pub fn spares(&self) -> Vec<PathBuf> {
        let entries = lock(&self.entries);
        entries.folders.iter().chain(&entries.files).cloned().collect()
    }

    /// An empty folder that the sandbox can list through this descriptor, and not write to.
    pub(super) fn open_empty_folder(&self) -> io::Result<File> {
        let path = self.store.path().join("empty");
        fs::create_dir_all(&path).and_then(|()| File::open(path))
    }

    /// Whether `path` is in an entry that the session made, and the kernel allows `access` to it.
    pub fn allows(&self, path: &Path, access: Access) -> bool {
        let Some(name) = path.strip_prefix(TMP).ok().and_then(|rest| rest.iter().next()) else {
            return false;
        };
        let own = lock(&self.entries).find(&Path::new(TMP).join(name));
        own.is_some_and(|own| own.spare.is_some() || access == Access::Chmod)
    }

    /// Carries out a call on an entry at the top of `/tmp`. `None` leaves it to the policy.
    pub(super) fn perform(
        &self,
        view: &View,
        call: &InterceptedCall,
        Intent { source, main }: &Intent,
    ) -> Option<Ruling> {
        if !source.iter().chain([main]).any(|it| it.file.path.parent() == Some(TMP.as_ref())) {
            return None;
        }
        let (mut entries, path) = (lock(&self.entries), &main.file.path);
        let own = entries.find(path);
        let is_free = own.is_none() && is_free(view, call, main);
        let masked = |mode| mode & 0o777 & !procfs::umask(Some(call.tid));
        let done = |result: io::Result<()>| result.map(|()| Ruling::Done);
        let result = match (source, &main.call, own) {
            (Some(source), operation, own) => {
                let (from, is_served) = (&source.file.path, own.is_some() || is_free);
                match (entries.find(from), operation) {
                    (Some(_), Call::RenameOnto { .. }) if is_served => {
                        done(entries.rename(from, path, own.is_some()))
                    }
                    // As for a `/tmp` on a file system of its own. Programs then copy.
                    (moved, _) if moved.is_some() || is_served => Err(Errno::XDEV.into()),
                    _ => return None,
                }
            }
            (_, Call::MakeDir, _) if is_free => {
                let spare = entries.folders.pop_front()?;
                let mode = call.int(if call.rule.name() == "mkdir" { 1 } else { 2 });
                done(entries.place(spare, path, masked(mode as u32)).map(drop))
            }
            (_, &Call::Open { flags, mode }, _) if is_free && main.creates => {
                entries.create(path, flags, masked(mode)).map(|file| Ruling::Give(file.into()))
            }
            (_, &Call::Open { flags, .. }, Some(own)) if own.spare.is_none() => {
                open(path, flags, &own).map(|file| Ruling::Give(file.into()))
            }
            (_, Call::Delete, Some(own)) => done(entries.remove(path, own, removes_folder(call))),
            _ => return None,
        };
        Some(result.unwrap_or_else(|error| Ruling::failure(&error)))
    }

    /// Removes the session's entries, as the end of a private `/tmp` does.
    pub fn clear(&self) -> io::Result<()> {
        let (entries, tmp) = (lock(&self.entries), Folder::open(TMP.as_ref())?);
        let own = entries.own.keys().filter(|path| entries.find(path).is_some());
        let paths = own.map(PathBuf::as_path).chain([self.store.path()]);
        paths.filter_map(Path::file_name).try_for_each(|name| remove_tree(&tmp, name))
    }
}

/// Whether the session may make this entry. Programs of the host trust a hidden name such as
/// `.X11-unix`, and one that names the user such as `tmux-1000`, when the user owns it.
fn is_free(view: &View, call: &InterceptedCall, attempt: &PathAccess) -> bool {
    let path = &attempt.file.path;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let uid = rustix::process::getuid().as_raw().to_string();
    let user = view.places.home.file_name().unwrap_or_default().to_string_lossy();
    let verdict = view.check(path, Access::Create, call.process.proc.comm.as_str());
    path.parent() == Some(TMP.as_ref())
        && view.tree.zone(path) == Zone::Scratch
        && matches!(verdict, Verdict::Unseen(refusal) if !refusal.expected)
        && !name.starts_with('.')
        && !name.split(['-', '_', '.']).skip(1).any(|word| word == uid || word == user)
        && path.symlink_metadata().is_err()
}

fn removes_folder(call: &InterceptedCall) -> bool {
    let name = call.rule.name();
    name == "rmdir" || name == "unlinkat" && call.int(2) & libc::AT_REMOVEDIR != 0
}

/// The flags of a process's open that the supervisor's open in its place keeps.
fn kept(flags: i32) -> OFlags {
    let kept = OFlags::ACCMODE | OFlags::APPEND | OFlags::DIRECTORY | OFlags::SYNC;
    OFlags::from_bits_retain(flags as u32) & kept | OFlags::NOFOLLOW | OFlags::CLOEXEC
}

fn open(path: &Path, flags: i32, own: &OwnEntry) -> io::Result<File> {
    let file = File::from(rustix::fs::open(path, kept(flags), Mode::empty())?);
    if identity(&file.metadata()?) != own.identity {
        return Err(Errno::ACCESS.into());
    }
    if flags & libc::O_TRUNC != 0 {
        file.set_len(0)?;
    }
    Ok(file)
}

impl Entries {
    fn find(&self, path: &Path) -> Option<OwnEntry> {
        let own = self.own.get(path)?;
        (identity(&path.symlink_metadata().ok()?) == own.identity).then(|| own.clone())
    }

    fn create(&mut self, path: &Path, flags: i32, mode: u32) -> io::Result<File> {
        let Some(spare) = self.files.pop_front() else {
            let flags = kept(flags) | OFlags::CREATE | OFlags::EXCL;
            let file = File::from(rustix::fs::open(path, flags, Mode::from_raw_mode(mode))?);
            let own = OwnEntry { identity: identity(&file.metadata()?), spare: None };
            self.own.insert(path.to_owned(), own);
            return Ok(file);
        };
        // Opened first, since the new mode may forbid it.
        let file = rustix::fs::open(&spare, kept(flags), Mode::empty())?;
        self.place(spare, path, mode).map(|()| file.into())
    }

    fn place(&mut self, spare: PathBuf, path: &Path, mode: u32) -> io::Result<()> {
        let file = File::open(&spare)?;
        file.set_modified(SystemTime::now())?;
        rustix::fs::renameat_with(CWD, &spare, CWD, path, RenameFlags::NOREPLACE)?;
        let own = OwnEntry { identity: identity(&file.metadata()?), spare: Some(spare) };
        self.own.insert(path.to_owned(), own);
        file.set_permissions(Permissions::from_mode(mode))
    }

    fn rename(&mut self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        let flags = if replaces { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
        rustix::fs::renameat_with(CWD, from, CWD, to, flags)?;
        if let Some(own) = self.own.remove(from) {
            self.own.insert(to.to_owned(), own);
        }
        Ok(())
    }

    fn remove(&mut self, path: &Path, own: OwnEntry, is_folder: bool) -> io::Result<()> {
        let is_empty = || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        match own.spare {
            _ if !is_folder => fs::remove_file(path)?,
            Some(spare) if is_empty() && fs::rename(path, &spare).is_ok() => {
                self.folders.push_back(spare)
            }
            _ => fs::remove_dir(path)?,
        }
        self.own.remove(path);
        Ok(())
    }
}
