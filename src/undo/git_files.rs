//! What each file in git's own folder is to undo. It goes by the path alone, since the folder may
//! be gone.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::fs::key;
use crate::git::Repository;

pub const MAX_INDEX_BYTES: u64 = 256 << 20;
pub const STASH_LOG: &str = "logs/refs/stash";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Named after its content, and so only ever added.
    Object,
    Ref,
    /// Its lines are followed as the refs that they stand for.
    PackedRefs,
    Index,
    /// The stash's list, or a merge or rebase under way. It must match the refs.
    State,
    /// A reflog or a note such as `ORIG_HEAD`, which git works without.
    Log,
    Lock,
    /// Configuration, hooks and the like, which are restored as any other file is.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct GitFile<'a> {
    /// The outermost of git's folders. All that lies in it comes back together.
    pub root: &'a Path,
    /// The folder of the file's own repository, submodule or worktree.
    pub dir: &'a Path,
    /// Relative to `dir`.
    pub name: &'a Path,
    pub part: Part,
}

impl<'a> GitFile<'a> {
    pub fn at(path: &'a Path) -> Option<Self> {
        let path = key(path);
        memchr::memmem::find_iter(path, b".git/").find_map(|at| Self::beneath(path, at + 4))
    }

    fn beneath(path: &'a [u8], root: usize) -> Option<Self> {
        let as_path = |bytes| Path::new(OsStr::from_bytes(bytes));
        let file = |dir: usize, part| Self {
            root: as_path(&path[..root]),
            dir: as_path(&path[..dir]),
            name: as_path(&path[dir + 1..]),
            part,
        };
        // A folder called `NAME.git` may be a working tree, so only git's own names count there.
        let is_certain = path[..root].ends_with(b"/.git");
        let mut dir = root;
        loop {
            let name = &path[dir + 1..];
            if let Some(part) = part_of(name) {
                return Some(file(dir, part));
            }
            let nests = name.starts_with(b"modules/") || name.starts_with(b"worktrees/");
            // A submodule's name may hold slashes.
            let next = memchr::memchr_iter(b'/', name).nth(usize::from(nests));
            match next {
                Some(slash) if nests || (dir != root && is_certain) => dir += 1 + slash,
                _ => return is_certain.then(|| file(root, Part::Other)),
            }
        }
    }

    pub fn is_head(&self) -> bool {
        self.name == Path::new("HEAD")
    }

    /// Whether it mirrors a remote, which no undo changes.
    pub fn tracks_remote(&self) -> bool {
        self.name.starts_with("refs/remotes") || self.name.starts_with("logs/refs/remotes")
    }

    /// A ref's name as git abbreviates it.
    pub fn short_name(&self) -> String {
        short_ref(&self.name.to_string_lossy()).to_owned()
    }

    /// As [`Self::short_name`], with its place unless it is a ref of `own`: `HEAD in worktrees/fix`.
    pub fn name_seen_from(&self, own: &Repository) -> String {
        if self.dir == own.git_dir || (self.dir == own.common_dir && !self.is_head()) {
            return self.short_name();
        }
        let top = self.dir.parent().filter(|_| self.dir.ends_with(".git")).unwrap_or(self.dir);
        let mut relative =
            [&own.common_dir, &own.top].into_iter().flat_map(|it| top.strip_prefix(it));
        let place = relative.find(|it| !it.as_os_str().is_empty()).unwrap_or(top);
        format!("{} in {}", self.short_name(), place.display())
    }
}

pub fn part_at(path: &Path) -> Option<Part> {
    GitFile::at(path).map(|file| file.part)
}

fn part_of(name: &[u8]) -> Option<Part> {
    if let Some(locked) = name.strip_suffix(b".lock") {
        return part_of(locked).map(|_| Part::Lock);
    }
    Some(match name.split(|byte| *byte == b'/').next()? {
        _ if name == STASH_LOG.as_bytes() => Part::State,
        _ if name == b"info/refs" => Part::Log,
        b"objects" | b"lfs" => Part::Object,
        first if first.starts_with(b"sharedindex.") => Part::Object,
        b"HEAD" | b"refs" => Part::Ref,
        b"packed-refs" => Part::PackedRefs,
        b"packed-refs.new" | b"gc.pid" => Part::Lock,
        b"index" => Part::Index,
        b"logs" | b"ORIG_HEAD" | b"FETCH_HEAD" | b"COMMIT_EDITMSG" | b"AUTO_MERGE" | b"gc.log"
        | b"rr-cache" => Part::Log,
        b"reftable" | b"shallow" | b"sequencer" | b"rebase-merge" | b"rebase-apply"
        | b"SQUASH_MSG" => Part::State,
        first if first.ends_with(b"_HEAD") => Part::State,
        first if first.starts_with(b"MERGE_") || first.starts_with(b"BISECT_") => Part::State,
        b"config" | b"hooks" => Part::Other,
        _ => return None,
    })
}

fn short_ref(name: &str) -> &str {
    let prefixes = ["refs/heads/", "refs/remotes/", "refs/tags/", "refs/"];
    prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// A ref's value as git abbreviates it: a commit, or the branch that it names.
pub fn short_value(value: &str) -> &str {
    value.strip_prefix("ref: ").map_or_else(|| value.get(..7).unwrap_or(value), short_ref)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_follow_from_the_path() {
        for (path, expected) in [
            ("/p/.git/refs/heads/a/b", Some(("/p/.git", Part::Ref))),
            ("/p/.git/refs/heads/main.lock", Some(("/p/.git", Part::Lock))),
            ("/p/.git/logs/refs/stash", Some(("/p/.git", Part::State))),
            ("/p/.git/info/exclude", Some(("/p/.git", Part::Other))),
            ("/p/.git/modules/libs/a/index", Some(("/p/.git/modules/libs/a", Part::Index))),
            ("/p/.git/modules/logs/HEAD", Some(("/p/.git/modules/logs", Part::Ref))),
            ("/p/.git/worktrees/w/logs/HEAD", Some(("/p/.git/worktrees/w", Part::Log))),
            ("/p/remote.git/objects/ab/cd", Some(("/p/remote.git", Part::Object))),
            ("/p/site.git/sub/.git/HEAD", Some(("/p/site.git/sub/.git", Part::Ref))),
            ("/p/site.git/Cargo.lock", None),
            ("/p/.git", None),
        ] {
            let found = GitFile::at(path.as_ref()).map(|it| (it.dir.to_str().unwrap(), it.part));
            assert_eq!(found, expected, "{path}");
        }
    }
}
