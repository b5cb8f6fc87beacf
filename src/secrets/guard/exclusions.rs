//! Has version control pass over the untracked secrets, which it would be refused.

use std::path::{Path, PathBuf};

use super::Guard;
use crate::fs::{key, read_no_symlinks};
use crate::git::{self, OwnFile, Repository};
use crate::observe::Guarded;
use crate::policy::Access;
use crate::policy::pattern::literal;
use crate::secrets::readers;

impl Guard {
    /// What jj or a program with libgit2 reads as `info/exclude`. For git itself that depends on
    /// the command, which `protect` knows.
    pub(super) fn exclusions_for(&self, attempt: &Guarded) -> Option<Vec<u8>> {
        if attempt.access() != Access::Read
            || OwnFile::at(key(&attempt.path)) != Some(OwnFile::Exclusions)
            || attempt.is_git()
            || !readers::is_version_control(attempt)
        {
            return None;
        }
        let top = Repository::around(attempt.path.parent()?.parent()?)?.top;
        let real = read_no_symlinks(&attempt.path, git::MAX_BYTES).ok()?;
        Some(with_exclusions(&real, &top, &self.untracked()))
    }
}

/// The `info/exclude` that holds `real`, with those of `paths` added that lie beneath `top`.
///
/// libgit2 reads as many bytes as `stat` gave it, so the additions take the room of the comments.
pub fn with_exclusions<'a>(
    real: &[u8],
    top: &Path,
    paths: impl IntoIterator<Item = &'a PathBuf>,
) -> Vec<u8> {
    let lines = real.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
    let mut list = Vec::from_iter(lines.flatten().copied());
    for relative in paths.into_iter().flat_map(|path| path.strip_prefix(top)) {
        list.extend(format!("\n/{}", literal(relative).replace('\n', "?")).bytes());
    }
    list.resize(list.len().max(real.len()), b'\n');
    list
}
