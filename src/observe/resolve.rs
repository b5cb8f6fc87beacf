//! Finds the file that a name means to a sandboxed thread: in its mounts, from its working
//! directory or one of its descriptors, through links, and with its own `/proc/self`.
//!
//! No path is cached, since the host or another thread can change any of them at any time.
//! Instead one system call shows that a path has no link in it, as nearly none has.

use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags, Stat, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::fs::relative;
use crate::sys::procfs::{Status, own_name};
use crate::sys::{HostPid, InnerPid};

const MAX_LINKS: usize = 40;
const NAME_MAX: usize = 255;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The root folder of the sandbox.
pub struct SandboxRoot(OwnedFd);

/// The thread for which a path is resolved. It decides what `/proc/self` means.
#[derive(Clone, Copy)]
pub struct Caller {
    pub tid: HostPid,
    pub inner_pid: InnerPid,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Resolved {
    /// Absolute, with no link or `..` before its end.
    pub path: PathBuf,
    pub exists: bool,
    /// The name was that of a file which the process has open, wherever that came from.
    pub already_open: bool,
    /// The link that the name ended in, if that was followed to a file.
    pub link: Option<PathBuf>,
}

impl SandboxRoot {
    pub fn of(pid: HostPid) -> io::Result<Self> {
        let path = format!("/proc/{pid}/root");
        let root = fs::open(&path, HANDLE, Mode::empty());
        root.map(Self).map_err(|errno| io::Error::other(format!("{path}: {errno}")))
    }

    /// Opens an absolute path that has no link before its end.
    pub fn open(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        // `IN_ROOT` takes a lock in the kernel. A path with no link and no `..` cannot escape
        // anyway.
        let (name, confined) = match path.as_os_str().as_bytes() {
            [b'/', name @ ..] if is_plain(name) => (name, ResolveFlags::empty()),
            name => (name, ResolveFlags::IN_ROOT),
        };
        let resolve = confined | ResolveFlags::NO_SYMLINKS;
        fs::openat2(&self.0, name, HANDLE | flags, Mode::empty(), resolve)
    }

    /// What the sandbox has at a resolved path.
    pub fn stat(&self, path: &Path) -> Result<Stat, Errno> {
        fs::statat(&self.0, relative(path), AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH)
    }

    pub fn is_read_only(&self, path: &Path) -> bool {
        let mount = self.open(path, OFlags::NOFOLLOW).and_then(fs::fstatvfs);
        mount.is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY))
    }

    /// Resolves `name` from the folder `base`. Fails with ENAMETOOLONG if the path is too long to
    /// follow, and with another errno if it leads nowhere or to a file with no path, such as a
    /// pipe.
    pub fn resolve(
        &self,
        caller: Caller,
        mut base: PathBuf,
        name: &Path,
        follow: bool,
    ) -> Result<Resolved, Errno> {
        let text = name.as_os_str().as_bytes();
        let follow = follow || text.ends_with(b"/") || text.ends_with(b"/.");
        let mut parts = name.components().peekable();
        // Leading `..` are resolved as text: the base has no links, and may have been deleted.
        while parts.next_if_eq(&Component::ParentDir).is_some() {
            base.pop();
        }
        let start = base.as_os_str().len();
        let mut climbs = false;
        for part in parts.filter(|part| *part != Component::CurDir) {
            climbs |= part == Component::ParentDir;
            base.push(part);
        }
        // Asking for a folder saves closing what was opened: a file answers ENOTDIR.
        let last = if follow { OFlags::DIRECTORY } else { OFlags::DIRECTORY | OFlags::NOFOLLOW };
        let exists = match self.open(&base, last) {
            Ok(_) | Err(Errno::NOTDIR) if climbs => {
                return Ok(Resolved::plain(flatten(&base), true));
            }
            Ok(_) | Err(Errno::NOTDIR) => true,
            Err(Errno::NOENT) if !climbs => false,
            _ => {
                let known = if name.is_absolute() { 1 } else { start };
                let (known, rest) = base.as_os_str().as_bytes().split_at(known);
                let (known, rest) = (OsStr::from_bytes(known), Path::new(OsStr::from_bytes(rest)));
                return self.walk(caller, "/".as_ref(), known.into(), relative(rest), follow);
            }
        };
        Ok(Resolved::plain(base, exists))
    }

    /// Resolves `rest` from the folder `path`, one component at a time, with `top` as the root.
    pub fn walk(
        &self,
        caller: Caller,
        top: &Path,
        mut path: PathBuf,
        rest: &Path,
        follow: bool,
    ) -> Result<Resolved, Errno> {
        let reversed = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
        let mut todo = reversed(rest);
        let (mut links, mut already_open, mut link) = (0, false, None);
        while let Some(part) = todo.pop() {
            if part == "/" || part == ".." && path == top {
                path = top.to_owned();
                continue;
            } else if part == ".." {
                path.pop();
                continue;
            } else if part == "." {
                continue;
            }
            path.push(&part);
            match self.read_link(caller, &path) {
                Ok(_) if todo.is_empty() && !follow => {}
                Ok(target) => {
                    links += 1;
                    if todo.is_empty() && link.is_none() {
                        link = Some(path.clone());
                    }
                    path.pop();
                    let is_descriptor = path.starts_with("/proc") && path.ends_with("fd");
                    if links > MAX_LINKS || is_descriptor && target.is_relative() {
                        return Err(Errno::LOOP);
                    }
                    already_open |= is_descriptor && todo.is_empty();
                    todo.extend(reversed(&target));
                }
                Err(Errno::INVAL) => {}
                Err(Errno::NAMETOOLONG) if part.len() <= NAME_MAX => {
                    return Err(Errno::NAMETOOLONG);
                }
                Err(_) if already_open || todo.iter().any(|part| part == "..") => {
                    return Err(Errno::NOENT);
                }
                Err(_) => {
                    path.extend(todo.iter().rev());
                    return Ok(Resolved::plain(path, false));
                }
            }
        }
        Ok(Resolved { path, exists: true, already_open, link })
    }

    fn read_link(&self, Caller { tid, inner_pid }: Caller, path: &Path) -> Result<PathBuf, Errno> {
        match path.as_os_str().as_bytes() {
            b"/proc/self" => Ok(inner_pid.to_string().into()),
            b"/proc/thread-self" => {
                let thread = Status::of(tid).ok_or(Errno::NOENT)?.inner_tid;
                Ok(format!("{inner_pid}/task/{thread}").into())
            }
            _ => read_link(&self.0, relative(path)).or_else(|errno| {
                let fd = path.file_name().and_then(|name| name.to_str()?.parse().ok());
                match fd {
                    Some(fd) if errno == Errno::ACCESS && path.starts_with("/proc") => {
                        read_link_of_copy(tid, fd)
                    }
                    _ => Err(errno),
                }
            }),
        }
    }
}

impl Resolved {
    pub fn plain(path: PathBuf, exists: bool) -> Self {
        Self { path, exists, already_open: false, link: None }
    }
}

/// Whether `name` is relative and has no `..`.
fn is_plain(name: &[u8]) -> bool {
    name.first().is_some_and(|first| *first != b'/') && !name.windows(2).any(|pair| pair == b"..")
}

/// Removes each `..` from a path that has no links.
fn flatten(path: &Path) -> PathBuf {
    let mut flat = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = flat.pop(),
            _ => flat.push(part),
        }
    }
    flat
}

fn read_link(folder: impl AsFd, name: impl rustix::path::Arg) -> Result<PathBuf, Errno> {
    let mut buffer = [MaybeUninit::uninit(); libc::PATH_MAX as usize];
    let (target, _) = fs::readlinkat_raw(folder, name, &mut buffer)?;
    // Most callers append a file name, so leave room for one.
    let mut path = OsString::with_capacity(target.len() + 128);
    path.push(OsStr::from_bytes(target));
    Ok(path.into())
}

/// Reads where threads' descriptors lead. It keeps the latest links of `/proc` open, which saves
/// looking them up: such a link always shows the present target, and fails once there is none.
#[derive(Default)]
pub struct LinkCache([Option<((HostPid, i32), OwnedFd)>; 31]);

impl LinkCache {
    /// The path of the descriptor `fd`, or of the working directory for `AT_FDCWD`.
    pub fn path_of(&mut self, tid: HostPid, fd: i32) -> Result<PathBuf, Errno> {
        let entry = &mut self.0[(tid.0 as usize * 8).wrapping_add(fd as usize) % 31];
        let kept = entry.as_ref().filter(|(key, _)| *key == (tid, fd)).ok_or(Errno::NOENT);
        let path = kept.and_then(|(_, link)| read_link(link, c"")).or_else(|_| {
            let name = if fd == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{fd}") };
            match fs::open(format!("/proc/{tid}/{name}"), HANDLE | OFlags::NOFOLLOW, Mode::empty())
            {
                Err(Errno::ACCESS) => read_link_of_copy(tid, fd),
                link => read_link(&entry.insert(((tid, fd), link?)).1, c""),
            }
        })?;
        if path.is_absolute() { Ok(path) } else { Err(Errno::NOTDIR) }
    }
}

/// The `fd` folder of a process that made itself undumpable is root's, but the owner of its user
/// namespace may still copy its descriptors.
pub fn copy_descriptor(tid: HostPid, fd: i32) -> Result<OwnedFd, Errno> {
    let pid = Status::of(tid).and_then(|status| Pid::from_raw(status.tgid.0 as i32));
    pidfd_getfd(
        pidfd_open(pid.ok_or(Errno::SRCH)?, PidfdFlags::empty())?,
        fd,
        PidfdGetfdFlags::empty(),
    )
}

fn read_link_of_copy(tid: HostPid, fd: i32) -> Result<PathBuf, Errno> {
    read_link(fs::CWD, own_name(&copy_descriptor(tid, fd)?))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    #[test]
    fn names_resolve_as_the_kernel_resolves_them() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("a/b")).unwrap();
        for place in ["", "a", "a/b"].map(|place| top.join(place)) {
            std::fs::write(place.join("f"), "").unwrap();
            for (link, target) in [("up", ".."), ("loop", "loop"), ("rel", "./f"), ("bad", "x")] {
                symlink(target, place.join(link)).unwrap();
            }
            symlink(top.join("a/b"), place.join("abs")).unwrap();
        }
        let me = HostPid::current();
        let root = SandboxRoot::of(me).unwrap();
        let parts = ["a", "b", "f", "x", ".", "..", "up", "loop", "rel", "bad", "abs"];
        let names = prop::collection::vec(prop::sample::select(parts.to_vec()), 1..6);
        let config = Config {
            cases: 3000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let result = TestRunner::new(config).run(
            &(names, any::<bool>(), any::<bool>()),
            |(name, follow, whole)| {
                let name = if whole { top.join(name.join("/")) } else { name.join("/").into() };
                let ours = root
                    .resolve(
                        Caller { tid: me, inner_pid: InnerPid(me.0) },
                        top.clone(),
                        &name,
                        follow,
                    )
                    .ok()
                    .map(|ours| Resolved { link: None, ..ours });
                let flags = if follow { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
                match fs::open(top.join(&name), flags, Mode::empty()) {
                    Ok(file) => prop_assert_eq!(
                        ours,
                        Some(Resolved::plain(read_link(fs::CWD, own_name(&file))?, true))
                    ),
                    Err(Errno::NOENT | Errno::LOOP) => {
                        prop_assert!(ours.is_none_or(|ours| !ours.exists))
                    }
                    Err(_) => {}
                }
                Ok(())
            },
        );
        result.unwrap();
    }
}
