//! Drafts: the session's own versions of protected files, and the mounts that show them.
//!
//! Each draft is a real file, at its path beneath a folder in the project's store. It is mounted
//! over the host's file, so that `stat` and `read` agree. A protected folder is copied whole and
//! its copy is mounted, so that new and deleted files show too. A mount needs something to lie on,
//! so a new file elsewhere shows only if the host gets an empty placeholder for it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::fs::{FileMode, Folder, parent_and_name, relative};
use crate::observe::Guarded;
use crate::protect::host::with_executable;
use crate::protect::journal::{Stamp, stamp};
use crate::protect::{Change, Content};
use crate::sandbox::Control;
use crate::sys::HostPid;

/// What the guard knows of one draft.
#[derive(Default)]
pub struct Draft {
    /// What the host had when the draft was made, and the stamp of its file or placeholder.
    pub base: Content,
    pub base_stamp: Option<Stamp>,
    /// The stand-in that the draft began as, if the host's file is a secret.
    pub stand_in: Option<Content>,
    /// The latest save, if it is held. Otherwise the draft is as the host's file, or is being written.
    pub held: Option<Change>,
    /// The latest call that opened or changed it.
    pub writer: Option<Guarded>,
    /// The watch for the closes of its inode, while that may be open for writing.
    pub open: Option<i32>,
    /// The host's file is an empty mount point of vetto's.
    pub placeholder: bool,
    /// The inode that is mounted at the draft's own path.
    mounted: Option<u64>,
}

pub struct Drafts {
    root: PathBuf,
    control: Control,
    pub all: BTreeMap<PathBuf, Draft>,
    /// The protected folders whose copies are mounted.
    folders: BTreeSet<PathBuf>,
}

impl Drafts {
    pub fn new(root: PathBuf, control: Control) -> Self {
        Self { root, control, all: BTreeMap::new(), folders: BTreeSet::new() }
    }

    /// Where the draft of `path` is stored.
    pub fn file(&self, path: &Path) -> PathBuf {
        self.root.join(relative(path))
    }

    /// What the draft of `path` holds, and its mode.
    pub fn read(&self, path: &Path) -> io::Result<(Content, Option<u32>)> {
        let file = self.file(path);
        Ok((Content::at(&file)?, mode_of(&file)))
    }

    /// Makes `content` the draft of `path`, as a new inode. Returns the draft's record.
    pub fn write(
        &mut self,
        path: &Path,
        content: &Content,
        mode: Option<u32>,
    ) -> io::Result<&mut Draft> {
        let file = self.file(path);
        let (parent, name) = parent_and_name(&file)?;
        let folder = Folder::create(parent, 0o755)?;
        self.unmount(path);
        match content {
            Content::File { bytes, executable } => {
                let mode = FileMode::Exact(with_executable(mode.unwrap_or(0o644), *executable));
                folder.replace(name, mode, |file| file.write_all(bytes))?;
            }
            Content::Link(target) => folder.ensure_symlink(name.as_ref(), Path::new(target))?,
            Content::Absent => folder.unlink(name)?,
        }
        let draft = self.entry(path);
        draft.open = None;
        Ok(draft)
    }

    /// Mounts the draft of `path` over the host's file, if it can be and is not shown already.
    /// The last closes come after the sandbox has ended, when nothing can be mounted any more.
    pub fn show(&mut self, path: &Path) {
        let file = self.file(path);
        if self.control.has_mounts()
            && !self.is_shown(path)
            && path.symlink_metadata().is_ok_and(|found| !found.is_dir())
            && let Ok(found) = file.symlink_metadata()
            && let Some(draft) = self.all.get_mut(path)
            && self.control.mount_read_only(&file, path).is_ok()
        {
            draft.mounted = Some(found.ino());
        }
    }

    /// Whether the kernel gives the sandbox the draft at `path`.
    pub fn is_shown(&self, path: &Path) -> bool {
        self.copied_folder(path).is_some()
            || self.all.get(path).is_some_and(|it| it.mounted.is_some())
    }

    /// Whether `stat` finds the draft for this process. One that entered a folder before its copy
    /// was mounted still has the host's folder as its working folder.
    pub fn is_found_by(&self, path: &Path, pid: HostPid) -> bool {
        let Some(folder) = self.copied_folder(path) else { return self.is_shown(path) };
        let link = PathBuf::from(format!("/proc/{pid}/cwd"));
        let inode = |path: &Path| path.metadata().ok().map(|found| found.ino());
        !link.read_link().is_ok_and(|cwd| cwd.starts_with(folder) && inode(&cwd) == inode(&link))
    }

    /// Takes the draft's own mount away. A rename or a deletion on the host may have done so already.
    pub fn unmount(&mut self, path: &Path) {
        if let Some(inode) = self.all.get_mut(path).and_then(|draft| draft.mounted.take()) {
            let _ = self.control.unmount_if(path, inode);
        }
    }

    /// Removes the draft of `path`.
    pub fn remove(&mut self, path: &Path) -> Option<Draft> {
        self.unmount(path);
        let _ = std::fs::remove_file(self.file(path));
        self.all.remove(path)
    }

    /// The protected folder at or above `path` whose copy is mounted.
    pub fn copied_folder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors()
            .take_while(|_| !self.folders.is_empty())
            .find(|it| self.folders.contains(*it))
    }

    /// Mounts the copy of `folder`, in which every file that is to show must have a draft.
    pub fn show_folder(&mut self, folder: &Path) -> io::Result<()> {
        let copy = self.file(folder);
        Folder::create(&copy, 0o755)?;
        self.control.mount_read_only(&copy, folder)?;
        self.folders.insert(folder.to_owned());
        // Their own mounts now lie beneath the folder's.
        self.all
            .iter_mut()
            .filter(|(path, _)| path.starts_with(folder))
            .for_each(|(_, it)| it.mounted = None);
        Ok(())
    }

    /// Notes that the host has lost `folder`, and with it any mount there.
    pub fn forget_folder(&mut self, folder: &Path) {
        self.folders.remove(folder);
        let _ = std::fs::remove_dir(self.file(folder));
    }

    /// The record of the draft of `path`, which the caller knows to exist.
    pub fn entry(&mut self, path: &Path) -> &mut Draft {
        self.all.entry(path.to_owned()).or_default()
    }

    /// Whether `path` has a draft that began as a stand-in.
    pub fn is_secret(&self, path: &Path) -> bool {
        self.all.get(path).is_some_and(|draft| draft.stand_in.is_some())
    }

    pub fn is_open(&self, path: &Path) -> bool {
        self.all.get(path).is_some_and(|draft| draft.open.is_some())
    }

    pub fn has_any_in(&self, folder: &Path) -> bool {
        self.all.range(folder.to_owned()..).next().is_some_and(|(path, _)| path.starts_with(folder))
    }

    /// Whether the host's file at `path` is no longer the one that its draft began with.
    pub fn is_outdated(&self, path: &Path) -> bool {
        self.all.get(path).is_some_and(|draft| draft.base_stamp != stamp(path))
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.root);
    }
}

/// The permissions of the regular file at `path`.
pub fn mode_of(path: &Path) -> Option<u32> {
    path.symlink_metadata().ok().filter(|found| found.is_file()).map(|found| found.mode() & 0o777)
}
