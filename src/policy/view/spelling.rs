//! Other spellings of a guarded path, where a shared folder ignores letter case.
//!
//! There the patterns match in any case. The tree's nodes and git's files are known by one
//! spelling only, and on some file systems so are their mounts, so the other spellings are refused.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::refusal::Attempt;
use super::{Tree, Zone, check};
use crate::fs::{fold_case, key};
use crate::git::{self, OwnFile};
use crate::policy::{Refusal, Verdict};

/// The path of each node, and of each folder above one, by its folded form.
#[derive(Clone, Default)]
pub struct Spellings(HashMap<Vec<u8>, PathBuf>);

impl Spellings {
    pub fn of(tree: &Tree) -> Self {
        let paths = tree.nodes().flat_map(|(path, _)| path.ancestors());
        Self(paths.map(|path| (fold_case(key(path)), path.to_owned())).collect())
    }

    /// `path` as the tree and git spell it.
    fn respell(&self, path: &Path) -> PathBuf {
        let known = path.ancestors().find_map(|start| {
            Some((self.0.get(&fold_case(key(start)))?, &key(path)[key(start).len()..]))
        });
        let by_tree = known.map_or(key(path).to_vec(), |(start, rest)| [key(start), rest].concat());
        let by_git = git::respell(&by_tree, git::looks_bare);
        // A node keeps the spelling that it has on the disk.
        let kept = known.map_or(0, |(start, _)| start.components().count() - 1);
        let names = |path| <[u8]>::split(path, |&byte| byte == b'/').map(OsStr::from_bytes).skip(1);
        let names = names(&by_tree).take(kept).chain(names(&by_git).skip(kept));
        [OsStr::new("/")].into_iter().chain(names).collect()
    }
}

/// The refusal of `attempt`, if its path is another spelling of one that is guarded.
pub fn refusal(attempt: Attempt) -> Option<Refusal> {
    let Attempt { view, path, .. } = attempt;
    if !matches!(view.tree.zone(path), Zone::Shared { .. } | Zone::Outside) {
        return None;
    }
    let spelled = view.spellings.respell(path);
    if spelled == path || !(attempt.changes() || path.symlink_metadata().is_ok()) {
        return None;
    }
    let refusal = match check::verdict(Attempt { path: &spelled, ..attempt }) {
        Verdict::Refuse(refusal) => return Some(refusal),
        Verdict::Unseen(refusal) if refusal.secret => return Some(refusal),
        Verdict::Covered(refusal) if view.tree.node(&spelled).is_some() => refusal,
        Verdict::Protected(refusal)
            if attempt.changes() || OwnFile::at(key(&spelled)) == Some(OwnFile::Config) =>
        {
            refusal
        }
        _ => return None,
    };
    Some(Refusal { fix: Some(format!("spell it {}", view.places.quoted(&spelled))), ..refusal })
}

/// Whether a mount in `folder` covers every spelling of its path. On FUSE, 9p and network file
/// systems, each spelling has a directory entry of its own.
pub fn mounts_cover_all(folder: &Path) -> bool {
    let kinds = [libc::EXT4_SUPER_MAGIC, libc::F2FS_SUPER_MAGIC, libc::TMPFS_MAGIC];
    rustix::fs::statfs(folder)
        .is_ok_and(|it| kinds.iter().any(|&kind| kind as u32 == it.f_type as u32))
}
