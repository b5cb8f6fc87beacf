//! Executes a plan's mount steps, at launch and for grants while the session runs.
//!
//! Every source and every target is reached from an open folder with no symbolic link followed,
//! so nothing that a sandbox planted can redirect a mount.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};

use super::error::{During, StepError};
use super::plan::{Action, BindMode, Step};
use crate::fs::{open_beneath, relative};
use crate::sys::process::restrict_mount;
use crate::sys::procfs::own_name;

/// A folder of the root that nothing inside may enter. It holds the files behind covers, and
/// grants while they are put together.
const STAGING_DIR: &str = ".vetto";

const NOSUID_NODEV: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = NOSUID_NODEV.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

/// The sandbox's root, and the way back to the host's files.
pub struct NewRoot {
    root: File,
    /// The root's own file system again, which stays writable after the root is sealed.
    writable: File,
    host_namespace: File,
    own_namespace: File,
    next_name: Cell<u32>,
}

impl NewRoot {
    /// Makes an empty root in a mount namespace of its own, and keeps the present namespace as
    /// the view of the host.
    pub fn new() -> Result<Self, StepError> {
        let make = || -> io::Result<Self> {
            // The host's later mounts propagate into this namespace, and ours do not propagate out.
            rustix::mount::mount_change(
                "/",
                MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM,
            )?;
            let host_namespace = File::open("/proc/self/ns/mnt")?;
            unshare(CloneFlags::CLONE_NEWNS)?;
            let own_namespace = File::open("/proc/self/ns/mnt")?;
            // Path lookups start underneath a mount placed on `/`, so the host's files stay
            // reachable until `build` pivots.
            let root = File::from(new_file_system("tmpfs", &[("mode", "755")], NOSUID_NODEV)?);
            rustix::mount::move_mount(
                &root,
                "",
                CWD,
                "/",
                MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
            )?;
            rustix::fs::mkdirat(&root, STAGING_DIR, Mode::empty())?;
            let writable = clone_tree(&root, NOSUID_NODEV)?.into();
            Ok(Self { root, writable, host_namespace, own_namespace, next_name: Cell::new(0) })
        };
        make().during("make the sandbox's root")
    }

    /// Mounts a `/proc` for the calling process's PID namespace.
    pub fn mount_proc(&self) -> Result<(), StepError> {
        let mount = || -> io::Result<()> {
            let proc = File::from(new_file_system(
                "proc",
                &[],
                NOSUID_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC,
            )?);
            attach(&proc, &self.mount_point(Path::new("/proc"), true)?)?;
            if !rustix::process::geteuid().is_root() {
                return Ok(());
            }
            // Uid 0 can write to these parts even without capabilities, so they become read-only.
            let host_wide = ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "driver"];
            for name in host_wide {
                skip_missing(
                    open_path(&proc, name)
                        .and_then(|part| attach(clone_tree(&part, READ_ONLY)?, &part)),
                )?;
            }
            Ok(())
        };
        mount().during("mount a fresh /proc")
    }

    /// Executes the steps, then makes the root read-only and the only thing in sight.
    pub fn build(self, steps: &[Step]) -> Result<(), StepError> {
        let host = File::open("/").during("open the host's root")?;
        for step in steps {
            skip_missing(source(&host, step).and_then(|source| self.place(step, source, &step.at)))
                .during(step)?;
        }
        let seal = || -> io::Result<()> {
            restrict_mount(self.root.as_fd(), READ_ONLY, false)?;
            rustix::process::fchdir(&self.root)?;
            rustix::process::pivot_root(".", ".")?;
            Ok(rustix::mount::unmount(".", UnmountFlags::DETACH)?)
        };
        seal().during("switch to the sandbox's root")
    }

    /// Executes more steps, parents first, in a running sandbox. A mount and those beneath it
    /// are assembled in the staging folder and appear at once, so no secret shows before its cover.
    pub fn extend(&self, mut steps: &[Step]) -> Result<(), StepError> {
        while let Some(top) = steps.first() {
            let count = steps.iter().take_while(|step| step.at.starts_with(&top.at)).count();
            let (tree, rest) = steps.split_at(count);
            self.extend_with_tree(top, tree).during(top)?;
            steps = rest;
        }
        Ok(())
    }

    fn extend_with_tree(&self, top: &Step, tree: &[Step]) -> io::Result<()> {
        if tree.len() == 1 {
            return self.place(top, self.on_host(|host| source(host, top))?, &top.at);
        }
        let stage = Path::new("/").join(self.staging_name());
        for step in tree {
            let source = self.on_host(|host| source(host, step));
            let at = stage.join(step.at.strip_prefix(&top.at).map_err(io::Error::other)?);
            skip_missing(
                source.and_then(|source| self.place(step, source, at.components().as_path())),
            )?;
        }
        let staged = open_path(&self.root, &stage)?;
        attach(&staged, &self.mount_point(&top.at, staged.metadata()?.is_dir())?)
    }

    /// Removes the mount at `path`, unless it shows another file than `inode`.
    pub fn unmount(&self, path: &Path, inode: Option<u64>) -> Result<(), StepError> {
        let unmount = || -> io::Result<()> {
            if inode.is_some()
                && inode != Some(rustix::fs::fstat(open_path(&self.root, path)?)?.st_ino)
            {
                return Ok(());
            }
            let (parent, name) = split(path)?;
            rustix::process::fchdir(open_path(&self.root, parent)?)?;
            Ok(rustix::mount::unmount(name, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?)
        };
        unmount().during(format_args!("uncover {}", path.display()))
    }

    /// Opens one regular file of the host through a mount of its own, which is read-only for a
    /// read, so that the descriptor leads to nothing else.
    pub fn open_on_host(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, StepError> {
        self.on_host(|host| {
            let file = open_regular(host, path, flags)?;
            let reads = flags & OFlags::ACCMODE == OFlags::RDONLY;
            let mount = clone_tree(&file, if reads { READ_ONLY } else { NOSUID_NODEV })?;
            let flags = flags & (OFlags::ACCMODE | OFlags::APPEND) | OFlags::CLOEXEC;
            Ok(rustix::fs::open(own_name(&mount), flags, Mode::empty())?)
        })
        .during(format_args!("open {}", path.display()))
    }

    /// Runs `work` with the host's files in sight.
    fn on_host<T>(&self, work: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        setns(&self.host_namespace, CloneFlags::CLONE_NEWNS)?;
        let result = File::open("/").and_then(|host| work(&host));
        setns(&self.own_namespace, CloneFlags::CLONE_NEWNS)?;
        result
    }

    /// Puts a step's result at `at`.
    fn place(&self, step: &Step, source: Option<File>, at: &Path) -> io::Result<()> {
        match (&step.action, source) {
            (_, Some(mount)) => attach(&mount, &self.mount_point(at, mount.metadata()?.is_dir())?),
            (Action::Link(target), None) => {
                self.create(at, &|parent, name| rustix::fs::symlinkat(target, parent, name))
            }
            (Action::File(content), None) => {
                self.cover(&self.mount_point(at, false)?, Some(content))
            }
            (Action::Cover(content), None) => {
                self.cover(&open_path(&self.root, at)?, Some(content))
            }
            (_, None) => self.cover(&open_path(&self.root, at)?, None),
        }
    }

    /// Covers `target` with a file that has `content`, or with something that cannot be read.
    fn cover(&self, target: &File, content: Option<&[u8]>) -> io::Result<()> {
        let name = self.staging_name();
        if target.metadata()?.is_dir() {
            rustix::fs::mkdirat(&self.writable, &name, Mode::empty())?;
        } else {
            let mode = Mode::from_raw_mode(if content.is_some() { 0o444 } else { 0 });
            let file = rustix::fs::openat(
                &self.writable,
                &name,
                OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL,
                mode,
            )?;
            File::from(file).write_all(content.unwrap_or_default())?;
        }
        attach(clone_tree(&open_path(&self.root, &name)?, READ_ONLY)?, target)
    }

    /// A name that neither the reaper nor the helper has used.
    fn staging_name(&self) -> PathBuf {
        let number = self.next_name.replace(self.next_name.get() + 1);
        Path::new(STAGING_DIR).join(format!("{}-{number}", std::process::id()))
    }

    fn mount_point(&self, at: &Path, folder: bool) -> io::Result<File> {
        match open_path(&self.root, at) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.create(at, &|parent, name| make_empty(parent, name, folder))?;
                open_path(&self.root, at)
            }
            found => found,
        }
    }

    /// Makes the folders above `at`, then lets `make` create it, unless it is there.
    fn create(
        &self,
        at: &Path,
        make: &dyn Fn(&File, &Path) -> rustix::io::Result<()>,
    ) -> io::Result<()> {
        let (above, name) = split(at)?;
        let made = match make(&self.mount_point(above, true)?, name) {
            Err(Errno::ROFS) => make(&open_path(&self.writable, above)?, name),
            made => made,
        };
        match made {
            Err(Errno::EXIST) => Ok(()),
            made => Ok(made?),
        }
    }
}

/// The detached mount that a step attaches, if it is one that does.
fn source(host: &File, step: &Step) -> io::Result<Option<File>> {
    let mount = match &step.action {
        Action::Bind { from, mode } => {
            let attributes = match mode {
                BindMode::ReadOnly => READ_ONLY,
                BindMode::Writable => NOSUID_NODEV,
                // A device takes writes on a read-only mount, but no change of mode.
                BindMode::Device => READ_ONLY.difference(MountAttrFlags::MOUNT_ATTR_NODEV),
            };
            clone_tree(&open_path(host, from)?, attributes)?
        }
        Action::Tmpfs { size } => {
            let size = size.map_or("50%".to_owned(), |bytes| bytes.to_string());
            new_file_system("tmpfs", &[("mode", "1777"), ("size", &size)], NOSUID_NODEV)?
        }
        Action::Devpts => new_file_system(
            "devpts",
            &[("ptmxmode", "666"), ("mode", "620")],
            MountAttrFlags::MOUNT_ATTR_NOSUID,
        )?,
        Action::Overlay { lower, upper, work } => {
            let layers = [open_path(host, lower)?, open_path(host, upper)?, open_path(host, work)?];
            let [lower, upper, work] = layers.each_ref().map(own_name);
            let options = [
                ("lowerdir", &*lower),
                ("upperdir", &upper),
                ("workdir", &work),
                ("userxattr", ""),
                ("volatile", ""),
            ];
            // Not every file system can take part in an overlay. A cache still works without the
            // host's content.
            new_file_system("overlay", &options, NOSUID_NODEV)
                .or_else(|_| clone_tree(&layers[1], NOSUID_NODEV))?
        }
        Action::Link(_) | Action::File(_) | Action::Cover(_) | Action::Hide => return Ok(None),
    };
    Ok(Some(mount.into()))
}

fn new_file_system(
    kind: &str,
    options: &[(&str, &str)],
    attributes: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for &(key, value) in [("source", kind)].iter().chain(options) {
        match value {
            "" => rustix::mount::fsconfig_set_flag(&context, key)?,
            _ => rustix::mount::fsconfig_set_string(&context, key, value)?,
        }
    }
    rustix::mount::fsconfig_create(&context)?;
    Ok(rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// A detached copy of the tree at `source`, restricted throughout before anyone can see it.
fn clone_tree(source: &File, attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let mount = rustix::mount::open_tree(source, "", flags)?;
    restrict_mount(mount.as_fd(), attributes, true)?;
    Ok(mount)
}

fn attach(mount: impl AsFd, target: &File) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(mount, "", target, "", flags)?)
}

fn open_path(root: &File, path: impl AsRef<Path>) -> io::Result<File> {
    open_beneath(root, relative(path.as_ref()), OFlags::PATH)
}

/// Opens the regular file at the absolute `path` beneath `root`. Never a folder: a descriptor of
/// one leads out through `..`.
pub(super) fn open_regular(root: &File, path: &Path, flags: OFlags) -> io::Result<File> {
    let kept = OFlags::ACCMODE | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL | OFlags::TRUNC;
    let file = open_beneath(root, relative(path), flags & kept)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(Errno::ACCESS.into()) }
}

fn split(path: &Path) -> io::Result<(&Path, &Path)> {
    path.parent().zip(path.file_name().map(Path::new)).ok_or(ErrorKind::InvalidInput.into())
}

fn make_empty(parent: &File, name: &Path, folder: bool) -> rustix::io::Result<()> {
    if folder {
        rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(0o755))
    } else {
        rustix::fs::mknodat(
            parent,
            name,
            rustix::fs::FileType::RegularFile,
            Mode::from_raw_mode(0o444),
            0,
        )
    }
}

/// Ignores a path that has been deleted since the plan was made: there is nothing to mount or
/// cover.
fn skip_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
