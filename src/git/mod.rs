//! What vetto must know of git's files. It reads them itself, since running git in a project
//! would run whatever that project has configured.

#[cfg(target_os = "linux")]
mod births;
#[cfg(target_os = "linux")]
mod command;
pub mod config;
#[cfg(target_os = "linux")]
mod history;
#[cfg(target_os = "linux")]
mod index;
#[cfg(target_os = "linux")]
mod objects;
#[cfg(target_os = "linux")]
mod oid;
#[cfg(target_os = "linux")]
mod pack;
pub mod rebase;
#[cfg(target_os = "linux")]
mod refs;
#[cfg(target_os = "linux")]
pub mod remote;
pub mod settings;
mod spelling;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub use births::objects_born;
#[cfg(target_os = "linux")]
pub use command::CommandLine;
#[cfg(target_os = "linux")]
pub use history::{FileHistory, commits, pushed_tips};
#[cfg(target_os = "linux")]
pub use index::Index;
#[cfg(target_os = "linux")]
pub use objects::{Commit, Objects, TreeEntry};
#[cfg(target_os = "linux")]
pub use oid::{Oid, ShortId};
#[cfg(target_os = "linux")]
pub use refs::{parse_ref_list, refs, resolve_head};
pub use spelling::respell;

use crate::fs::{ancestors, key, normalize, read_no_symlinks, real_path, split_name};

/// The most that is read of a configuration or pointer file.
pub const MAX_BYTES: u64 = 4 << 20;

/// Why git on the host would act on a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Config,
    /// The `hooks` folder or something in it.
    Hook,
    /// `.git` or `commondir`, which say where the others are.
    Pointer,
}

/// A file of git's own whose readers the guard has a say in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnFile {
    Config,
    Index,
    Exclusions,
    Alternates,
}

impl OwnFile {
    #[inline]
    pub fn at(path: &[u8]) -> Option<Self> {
        let (folder, name) = split_name(path)?;
        let (git_dir, file) = match name {
            b"config" | b"config.worktree" => (folder, Self::Config),
            b"index" => (folder, Self::Index),
            b"exclude" => (folder.strip_suffix(b"/info")?, Self::Exclusions),
            b"alternates" => (folder.strip_suffix(b"/objects/info")?, Self::Alternates),
            _ => return None,
        };
        (file == Self::Exclusions || is_named_git_dir(git_dir)).then_some(file)
    }
}

/// The names by which a walk finds the paths that have a role.
pub fn is_notable(name: &[u8]) -> bool {
    matches!(name, b".git" | b"config" | b"config.worktree" | b"commondir" | b"hooks")
}

/// The role of `path`. `is_bare` decides for a folder whose name does not show it to be git's.
pub fn role(path: &[u8], is_bare: impl Fn(&[u8]) -> bool) -> Option<Role> {
    let (folder, name) = split_name(path)?;
    let is_git = |folder| is_named_git_dir(folder) || is_bare(folder);
    match name {
        b".git" => Some(Role::Pointer),
        b"config" | b"config.worktree" if is_git(folder) => Some(Role::Config),
        b"commondir" if is_git(folder) => Some(Role::Pointer),
        _ if is_sample(name) => None,
        _ => ancestors(path)
            .filter(|(_, name)| *name == b"hooks")
            .any(|(hooks, _)| split_name(hooks).is_some_and(|(folder, _)| is_git(folder)))
            .then_some(Role::Hook),
    }
}

/// Whether `path` is one of the hooks that git installs but never runs.
pub fn is_sample(path: &[u8]) -> bool {
    path.ends_with(b".sample")
}

/// Whether `folder` is `NAME.git`, or the place of a submodule or worktree in one.
pub fn is_named_git_dir(folder: &[u8]) -> bool {
    let mut below: Option<&[u8]> = None;
    for (_, name) in ancestors(folder).take_while(|(_, name)| *name != b"refs") {
        if name.ends_with(b".git") {
            return matches!(below, None | Some(b"modules" | b"worktrees"));
        }
        below = Some(name);
    }
    false
}

/// As [`is_named_git_dir`], but not for the many files in a submodule's objects.
pub fn is_git_dir_place(path: &[u8]) -> bool {
    is_named_git_dir(path) && !ancestors(path).take(3).any(|(_, name)| name == b"objects")
}

/// Whether `path` is `.git` or lies in it.
pub fn is_internal(path: &[u8]) -> bool {
    ancestors(path).any(|(_, name)| name == b".git")
}

/// Whether a path in git's folder, given from the slash after that folder, holds history. Locks and
/// temporary files do not.
pub fn is_history(relative: &[u8]) -> bool {
    let mut names = relative.split(|&byte| byte == b'/');
    let top = names.next().filter(|before| before.is_empty()).and(names.next());
    let last = names.next_back().unwrap_or_default();
    let is_temporary = last.ends_with(b".lock")
        || last.starts_with(b"tmp")
        || memchr::memmem::find(last, b"_git2_").is_some();
    matches!(
        top,
        Some(b"HEAD" | b"index" | b"objects" | b"refs" | b"packed-refs" | b"reftable" | b"logs")
    ) && !is_temporary
}

/// Whether a process with this name is git, one of its helpers, or jj. Any process can say so.
pub fn is_version_control(program: &str) -> bool {
    matches!(program, "git" | "jj") || program.starts_with("git-")
}

/// Whether the folder `path` holds git's objects. A submodule may itself be called `objects`.
pub fn holds_objects(path: &[u8]) -> bool {
    match split_name(path) {
        Some((folder, b"objects")) => folder.ends_with(b"/.git"),
        Some((folder, name @ [_, _])) if name.iter().all(u8::is_ascii_hexdigit) => {
            folder.ends_with(b"/objects") && is_internal(folder)
        }
        _ => false,
    }
}

/// Whether a file with `content` at `path` is a branch, a tag or the log of one, whatever its name.
pub fn is_branch(path: &[u8], content: &[u8]) -> bool {
    let name_len = content.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    (matches!(name_len, 40 | 64) || content.is_empty())
        && is_internal(path)
        && ancestors(path).any(|(_, name)| name == b"refs")
}

/// The `is_bare` of [`role`] that looks at the disk.
pub fn looks_bare(folder: &[u8]) -> bool {
    let has = |name| Path::new(OsStr::from_bytes(folder)).join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("objects") || has("commondir"))
}

/// Where a pointer file in `folder` with this content leads. Git keeps all but the line end.
pub fn pointed_at(folder: &Path, content: &[u8]) -> Option<PathBuf> {
    let target = content.strip_prefix(b"gitdir: ").unwrap_or(content);
    let end = target.iter().rposition(|byte| !b"\r\n".contains(byte))?;
    Some(folder.join(OsStr::from_bytes(&target[..=end])))
}

/// Where the pointer file at `path` leads, with links resolved.
pub fn follow(path: &Path) -> Option<PathBuf> {
    pointed_at(path.parent()?, &read_no_symlinks(path, MAX_BYTES).ok()?)
        .map(|target| real_path(&target))
}

/// The working tree or bare repository that `path` is the `.git` or the configuration of.
pub fn repository_marked_by(path: &Path) -> Option<PathBuf> {
    let folder = path.parent()?;
    match path.file_name()?.to_str()? {
        ".git" => Some(folder.to_owned()),
        "config" if folder.ends_with(".git") => Some(folder.parent()?.to_owned()),
        "config" if !is_internal(key(folder)) && looks_bare(key(folder)) => Some(folder.to_owned()),
        _ => None,
    }
}

/// A working tree and git's folders for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub top: PathBuf,
    /// Holds the index.
    pub git_dir: PathBuf,
    /// Holds objects, hooks and configuration. Differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository whose working tree starts at `top`.
    pub fn at(top: &Path) -> Option<Self> {
        let dot_git = top.join(".git");
        let found = dot_git.symlink_metadata().ok()?;
        let git_dir = match found.file_type() {
            kind if kind.is_file() => follow(&dot_git)?,
            kind if kind.is_symlink() => real_path(&dot_git),
            _ => dot_git,
        };
        let common_dir = follow(&git_dir.join("commondir")).unwrap_or_else(|| git_dir.clone());
        Some(Self { top: top.to_owned(), git_dir, common_dir })
    }

    /// The repository at `top`, or the one that `git init` would make there.
    pub fn at_or_new(top: &Path) -> Self {
        Self::at(top).unwrap_or_else(|| {
            let git_dir = if looks_bare(key(top)) { top.to_owned() } else { top.join(".git") };
            Self { top: top.to_owned(), common_dir: git_dir.clone(), git_dir }
        })
    }

    /// The innermost repository whose working tree holds `path`.
    pub fn around(path: &Path) -> Option<Self> {
        path.ancestors().skip(1).find_map(Self::at)
    }

    /// Whether git's folder names this working tree as its own. The `.git` file alone proves
    /// nothing, since whoever can write the project can point it anywhere.
    pub fn points_back(&self) -> bool {
        if self.git_dir.starts_with(&self.top) {
            return false;
        }
        if self.git_dir != self.common_dir {
            return self.git_dir.parent() == Some(&self.common_dir.join("worktrees"))
                && follow(&self.git_dir.join("gitdir")) == Some(self.top.join(".git"));
        }
        let settings = config::read(&self.git_dir.join("config"));
        config::values(&settings, "core.worktree")
            .any(|value| normalize(&self.git_dir.join(value)) == self.top)
    }
}

/// The length of an object's name in the repository of `git_dir`: that of SHA-256 or of SHA-1.
#[cfg(target_os = "linux")]
fn id_len(git_dir: &Path) -> usize {
    let settings = config::read(&git_dir.join("config"));
    let mut formats = config::values(&settings, "extensions.objectformat");
    if formats.any(|format| format == "sha256") { 32 } else { 20 }
}

/// The four-byte number at `at`.
#[cfg(target_os = "linux")]
fn number(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_be_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roles_follow_from_the_place_in_a_repository() {
        for (path, expected) in [
            ("/p/.git/config", Some(Role::Config)),
            ("/p/remote.git/hooks/update", Some(Role::Hook)),
            ("/p/.git/modules/libs/a/config", Some(Role::Config)),
            ("/p/.git/modules/a/hooks/d/helper.sh", Some(Role::Hook)),
            ("/p/.git/worktrees/w/commondir", Some(Role::Pointer)),
            ("/p/sub/.git", Some(Role::Pointer)),
            ("/p/.git/hooks/pre-push.sample", None),
            ("/p/.git/refs/heads/config", None),
            ("/p/.git/modules/a/logs/refs/heads/hooks/x", None),
            ("/p/site.git/src/hooks/use.ts", None),
            ("/p/config", None),
        ] {
            assert_eq!(role(path.as_bytes(), |_| false), expected, "{path}");
        }
    }
}
