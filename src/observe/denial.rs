//! Whether a refused access is a denial, and with which errno.
//!
//! The supervisor fails a denied call itself, so it must give the errno that the kernel's rules
//! would.

use std::io;
use std::path::Path;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::call::Call;
use super::intent::PathAccess;
use super::intercepted::InterceptedCall;
use super::resolve::SandboxRoot;
use crate::formats::names::is_in;
use crate::git::CommandLine;
use crate::policy::{Access, Grant, Refusal, Verdict, View};
use crate::sys::trace::{FileCall, PathArgs};
use crate::sys::{HostPid, procfs};

/// The errno to fail with, if `verdict` makes `attempt` a denial. `None` leaves the call to the
/// kernel: it is allowed, or would fail on the host too, or meets a file of the sandbox's own.
pub fn denial_errno(
    root: &SandboxRoot,
    view: &View,
    attempt: &PathAccess,
    verdict: &Verdict,
) -> Option<Errno> {
    let (refusal, unseen) = match verdict {
        // Only the guard can have opened such a file for the process: it is a held change's draft.
        Verdict::Refuse(refusal)
            if refusal.secret && attempt.file.already_open && attempt.access == Access::Chmod =>
        {
            return None;
        }
        Verdict::Refuse(refusal) if refusal.secret || !attempt.lenient => (refusal, false),
        Verdict::Unseen(refusal) if !attempt.file.already_open => (refusal, true),
        _ => return None,
    };
    if attempt.only_asks && !refusal.prompt {
        return None;
    }
    let path = &attempt.file.path;
    // The host's file is not mounted, so whatever is at its path inside is the sandbox's own.
    let hidden = unseen && view.has_mounts();
    let creates_in = if attempt.creates { path.parent() } else { None };
    let is_writable = |folder| root.stat(folder).is_ok() && !root.is_read_only(folder);
    let missing = match root.stat(path) {
        Ok(_) if hidden => return None,
        Ok(stat) if opens_folder_to_write(attempt, FileType::from_raw_mode(stat.st_mode)) => {
            return None;
        }
        Ok(_) if view.has_mounts() && view.leads_out(path) && lists_whole(root, attempt) => {
            return None;
        }
        Ok(_) => return Some(visible_errno(root, path, attempt.access)),
        Err(_) if hidden && creates_in.is_some_and(is_writable) => return None,
        Err(errno) => errno,
    };
    if !is_on_host(path, creates_in, refusal) {
        return None;
    }
    let nearest = path.ancestors().skip(1).find(|above| root.stat(above).is_ok())?;
    // `mkdir -p` in a temporary folder may try the deepest folder first, and then its parents.
    let temporary =
        attempt.call == Call::MakeDir && ["/tmp", "/var/tmp"].map(Path::new).contains(&nearest);
    if hidden && !refusal.secret && (temporary || !view.leads_out(nearest)) {
        return None;
    }
    if missing == Errno::NOENT && creates_in == Some(nearest) {
        Some(visible_errno(root, nearest, attempt.access))
    } else {
        Some(missing)
    }
}

/// If `attempt` is a `git worktree add` making its folder, narrows `refusal` to just that folder.
/// Git takes what it cannot see for missing, so a folder with files in it is not asked for.
pub fn narrow_to_worktree(view: &View, attempt: &PathAccess, pid: HostPid, refusal: &mut Refusal) {
    if attempt.call != Call::MakeDir || refusal.secret {
        return;
    }
    let Some(path) = CommandLine::of(pid).and_then(|it| it.new_worktree(&attempt.file.path)) else {
        return;
    };
    let is_empty = path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    refusal.prompt = is_empty || path.symlink_metadata().is_err();
    if refusal.prompt {
        let folder = view.places.quoted(&path);
        let fix = format!(
            "--allow-write {folder} after `mkdir -p {folder}`, or start with --worktree NAME"
        );
        (refusal.grant, refusal.fix, refusal.needs_file) =
            (Some(Grant::Write(path)), Some(fix), false);
    }
}

/// Whether `attempt` comes from Perl's `getpwuid` or `getpwnam`, which also ask the C library for
/// the user's password. The path's text then lies in that library, and not in the script's memory.
pub fn is_perls_user_lookup(call: &InterceptedCall, open: FileCall, attempt: &PathAccess) -> bool {
    let FileCall::Open(PathArgs { path: Some(index), .. }, _) = open else { return false };
    if attempt.file.path != Path::new("/etc/shadow") || attempt.access != Access::Read {
        return false;
    }
    let maps = procfs::read(call.tid, "maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let has_path = |mapping: &&str| {
        let mut bounds =
            mapping.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16).unwrap_or(0));
        (bounds.next().unwrap_or(0)..bounds.next().unwrap_or(0)).contains(&call.syscall.args[index])
    };
    let is_of = |names, mapping: &str| is_in(names, mapping.rsplit('/').next().unwrap_or_default());
    maps.lines().any(|it| is_of("perl perl5* libperl*", it))
        && maps
            .lines()
            .find(has_path)
            .is_some_and(|it| is_of("libc.so* libc-* libnss_* ld-musl*", it))
}

/// The kernel's errno for a refused access to a path that the sandbox can see.
fn visible_errno(root: &SandboxRoot, path: &Path, access: Access) -> Errno {
    let changes = !matches!(access, Access::Read | Access::Exec | Access::Connect);
    if changes && root.is_read_only(path) { Errno::ROFS } else { Errno::ACCESS }
}

/// Whether the host has the file, or the folder in which the call would create it.
fn is_on_host(path: &Path, creates_in: Option<&Path>, refusal: &Refusal) -> bool {
    match path.symlink_metadata() {
        Ok(_) => true,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => refusal.secret,
        Err(_) => creates_in.is_some_and(Path::is_dir),
    }
}

/// Whether the call reads a folder of which the sandbox sees every entry.
fn lists_whole(root: &SandboxRoot, attempt: &PathAccess) -> bool {
    attempt.access == Access::Read
        && attempt
            .file
            .path
            .read_dir()
            .is_ok_and(|entries| entries.flatten().all(|entry| root.stat(&entry.path()).is_ok()))
}

/// Such a call fails with EISDIR wherever the folder is.
fn opens_folder_to_write(attempt: &PathAccess, kind: FileType) -> bool {
    attempt.opens_file().is_some() && attempt.access == Access::Write && kind.is_dir()
}
