//! Reads what a call on files is about to do, in the policy's terms.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, O_CREAT, O_EXCL, O_NOFOLLOW};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::arguments;
use super::call::{Call, open_access};
use super::intercepted::InterceptedCall;
use super::resolve::{LinkCache, Resolved, SandboxRoot};
use crate::policy::Access;
use crate::sys::trace::{FileCall, Flags, PathArgs};

/// One access to one path.
#[derive(Debug)]
pub struct PathAccess {
    pub file: Resolved,
    pub access: Access,
    pub call: Call,
    /// It makes the file if there is none.
    pub creates: bool,
    /// If the file is visible and no secret, the kernel refuses the access and nothing is recorded.
    pub lenient: bool,
    /// It is refused only where the user can be asked. Otherwise it just finds nothing.
    pub only_asks: bool,
}

impl PathAccess {
    pub fn new(file: Resolved, access: Access, call: Call) -> Self {
        Self {
            file,
            access,
            call,
            creates: access == Access::Create,
            lenient: false,
            only_asks: false,
        }
    }

    /// A look at a file that the sandbox does not have. One descriptor cannot serve it.
    pub fn lookup(unseen: Resolved) -> Self {
        let operation = Call::Open { flags: libc::O_DIRECTORY, mode: 0 };
        Self { lenient: true, ..Self::new(unseen, Access::Read, operation) }
    }

    /// The flags, if it opens a file that is not known to be a folder.
    pub fn opens_file(&self) -> Option<i32> {
        match self.call {
            Call::Open { flags, .. } if flags & libc::O_DIRECTORY == 0 => Some(flags),
            _ => None,
        }
    }
}

/// The accesses of one call: `main`, and before it the `source` of a rename or link.
#[derive(Debug)]
pub struct Intent {
    pub source: Option<PathAccess>,
    pub main: PathAccess,
}

/// Reads a call's arguments from its process, and resolves its paths.
pub struct IntentReader<'a> {
    root: &'a SandboxRoot,
    links: &'a mut LinkCache,
    call: &'a InterceptedCall,
    /// Why the call cannot be followed: EPERM if the process's memory may not be read, or
    /// ENAMETOOLONG.
    pub unreadable: Cell<Option<Errno>>,
}

impl<'a> IntentReader<'a> {
    pub fn new(root: &'a SandboxRoot, links: &'a mut LinkCache, call: &'a InterceptedCall) -> Self {
        Self { root, links, call, unreadable: Cell::new(None) }
    }

    /// `None` where the policy has nothing to decide: the call fails anyway, as `mkdir` does on a
    /// folder that exists, or it names no file with a path.
    pub fn intent(&mut self, file_call: FileCall) -> Option<Intent> {
        let mut source = None;
        let main = match file_call {
            FileCall::Open(name, flags) => self.open(name, flags)?,
            FileCall::Exec(name, flags) => {
                PathAccess::new(self.at(name, flags)?, Access::Exec, Call::Exec)
            }
            FileCall::Lookup(name, flags) => {
                PathAccess::lookup(self.at(name, flags).filter(|file| !file.exists)?)
            }
            FileCall::Truncate(name) => {
                PathAccess::new(self.file(name, true)?, Access::Write, Call::Other)
            }
            FileCall::MakeFolder(name) => self.new_file(name, Call::MakeDir)?,
            FileCall::MakeNode(name) => self.new_file(name, Call::Other)?,
            FileCall::Symlink(name) => {
                let (_, target) = self.name(PathArgs { dir: None, path: Some(0) })?;
                self.new_file(name, Call::Symlink { target: OsStr::from_bytes(&target).into() })?
            }
            FileCall::Delete(name) => {
                PathAccess::new(self.file(name, false)?, Access::Delete, Call::Delete)
            }
            FileCall::SetAttributes(name, flags) => {
                PathAccess::new(self.at(name, flags)?, Access::Chmod, Call::Chmod { mode: None })
            }
            FileCall::Chmod(name, flags) => {
                let mode = Some(self.call.int(name.next()) as u32);
                PathAccess::new(self.at(name, flags)?, Access::Chmod, Call::Chmod { mode })
            }
            FileCall::Link(from, to, flags) => {
                // The new name could write to the file. From a read-only place the kernel answers
                // EXDEV, and programs copy instead.
                let from = self.file(from, self.flags(flags) & AT_SYMLINK_FOLLOW != 0);
                source = from.map(|from| PathAccess {
                    lenient: true,
                    ..PathAccess::new(from, Access::Write, Call::Other)
                });
                self.new_file(to, Call::Other)?
            }
            FileCall::Rename(from, to, flags) => {
                let (from, to) = (self.file(from, false)?, self.file(to, false)?);
                let operation = match self.flags(flags) as u32 {
                    libc::RENAME_NOREPLACE if to.exists => return None,
                    0 | libc::RENAME_NOREPLACE => Call::RenameOnto { from: from.path.clone() },
                    _ => Call::Other,
                };
                let away = Call::RenameAway { to: to.path.clone() };
                source = Some(PathAccess::new(from, Access::Rename, away));
                PathAccess { creates: true, ..PathAccess::new(to, Access::Rename, operation) }
            }
        };
        Some(Intent { source, main })
    }

    fn open(&mut self, name: PathArgs, flags: Flags) -> Option<PathAccess> {
        let (call, mut in_root) = (self.call, false);
        let (flags, mode) = match flags {
            Flags::Fixed(flags) => (flags, call.int(name.next()) as u32),
            Flags::Arg(index) => (call.int(index), call.int(index + 1) as u32),
            Flags::How(index) => {
                let [flags, mode, resolve] =
                    self.memory(arguments::open_how(call.tid, call.syscall.args[index]))?;
                in_root = resolve & libc::RESOLVE_IN_ROOT != 0;
                (flags as i32, mode as u32)
            }
        };
        let creates = flags & O_CREAT != 0;
        let exclusive = creates && flags & O_EXCL != 0;
        let only_reads = open_access(flags, false) == Access::Read;
        let follow = flags & O_NOFOLLOW == 0 && !exclusive;

        let (dir, text) = self.name(name)?;
        if flags & libc::O_PATH != 0 && !in_root && !text.is_empty() {
            // A program that resolves a path before it opens it must find the approved file by then.
            let unseen =
                self.resolve(dir, &text, follow).filter(|it| !it.exists && it.path.is_file())?;
            return Some(PathAccess { only_asks: true, ..PathAccess::lookup(unseen) });
        }
        let file = if !follow && only_reads && is_entry(&text) {
            // The fast path for a tree walk's open of each file, in which no link can be involved.
            let mut path = self.base(dir)?;
            path.push(OsStr::from_bytes(&text));
            Resolved::plain(path, true)
        } else if text.is_empty() || flags & libc::O_PATH != 0 {
            return None;
        } else if in_root {
            let (top, name) = (self.base(dir)?, OsStr::from_bytes(&text));
            let file = self.root.walk(call.caller(), &top, top.clone(), name.as_ref(), follow);
            self.ok_or_mark(file, Errno::NAMETOOLONG)?
        } else {
            self.resolve(dir, &text, follow)?
        };
        if exclusive && file.exists {
            return None;
        }
        let access = open_access(flags, file.exists);
        Some(PathAccess::new(file, access, Call::Open { flags, mode }))
    }

    fn new_file(&mut self, name: PathArgs, operation: Call) -> Option<PathAccess> {
        let file = self.file(name, false).filter(|file| !file.exists)?;
        Some(PathAccess::new(file, Access::Create, operation))
    }

    fn flags(&self, flags: Flags) -> i32 {
        match flags {
            Flags::Fixed(flags) => flags,
            Flags::Arg(index) | Flags::How(index) => self.call.int(index),
        }
    }

    fn at(&mut self, name: PathArgs, flags: Flags) -> Option<Resolved> {
        self.file(name, self.flags(flags) & AT_SYMLINK_NOFOLLOW == 0)
    }

    fn file(&mut self, name: PathArgs, follow: bool) -> Option<Resolved> {
        let file = match self.name(name)? {
            (AT_FDCWD, text) if text.is_empty() => return None,
            (dir, text) if text.is_empty() => {
                Resolved::plain(self.base(dir).filter(|path| self.root.stat(path).is_ok())?, true)
            }
            (dir, text) => self.resolve(dir, &text, follow)?,
        };
        // Only a call with no path argument shows that the file is open. The others also accept an
        // O_PATH descriptor, which needs no permission.
        Some(Resolved { already_open: self.address(name) == 0, ..file })
    }

    fn address(&self, name: PathArgs) -> u64 {
        name.path.map_or(0, |index| self.call.syscall.args[index])
    }

    /// The descriptor that a name starts from, and its text, which is empty for the descriptor
    /// itself.
    fn name(&self, name: PathArgs) -> Option<(i32, Vec<u8>)> {
        let dir = name.dir.map_or(AT_FDCWD, |index| self.call.int(index));
        match self.address(name) {
            0 => Some((dir, Vec::new())),
            address => Some((dir, self.memory(arguments::string(self.call.tid, address))?)),
        }
    }

    /// What was read from the process. A bad pointer fails the call by itself.
    fn memory<T>(&self, read: Result<T, Errno>) -> Option<T> {
        self.ok_or_mark(read, Errno::PERM)
    }

    /// The value of `result`. The error `fatal` marks the call as unreadable; any other means that
    /// the kernel will fail the call by itself.
    fn ok_or_mark<T>(&self, result: Result<T, Errno>, fatal: Errno) -> Option<T> {
        if result.as_ref().err() == Some(&fatal) {
            self.unreadable.set(Some(fatal));
        }
        result.ok()
    }

    fn base(&mut self, dir: i32) -> Option<PathBuf> {
        let path = self.links.path_of(self.call.tid, dir);
        self.ok_or_mark(path, Errno::NAMETOOLONG)
    }

    pub fn resolve(&mut self, dir: i32, text: &[u8], follow: bool) -> Option<Resolved> {
        let name = Path::new(OsStr::from_bytes(text));
        let base =
            if name.is_absolute() { PathBuf::with_capacity(text.len()) } else { self.base(dir)? };
        self.ok_or_mark(
            self.root.resolve(self.call.caller(), base, name, follow),
            Errno::NAMETOOLONG,
        )
    }

    /// Whether the call is one with which `find` or `rm -r` goes through a tree.
    pub fn is_tree_walk(&self, file_call: FileCall) -> bool {
        match file_call {
            FileCall::Lookup(..) => true,
            FileCall::Open(_, Flags::Arg(flags)) => self.call.int(flags) & libc::O_DIRECTORY != 0,
            FileCall::Delete(name) => self.name(name).is_some_and(|(_, text)| is_entry(&text)),
            _ => false,
        }
    }
}

/// Whether `text` names an entry of the folder that it starts from.
fn is_entry(text: &[u8]) -> bool {
    !matches!(text, b"" | b"." | b"..") && !text.contains(&b'/')
}

/// Whether an open blocks until the other end of a FIFO is opened.
pub fn waits_on_fifo(
    root: &SandboxRoot,
    links: &mut LinkCache,
    call: &InterceptedCall,
    open: FileCall,
) -> bool {
    IntentReader::new(root, links, call).intent(open).is_some_and(|Intent { main, .. }| {
        let is_fifo = |stat: rustix::fs::Stat| FileType::from_raw_mode(stat.st_mode).is_fifo();
        matches!(main.call, Call::Open { flags, .. } if flags & (libc::O_NONBLOCK | libc::O_RDWR) == 0)
            && root.stat(&main.file.path).is_ok_and(is_fifo)
    })
}
