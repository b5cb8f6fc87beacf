//! Files that git-crypt keeps encrypted in git and decrypted in the working tree, whatever their
//! names, and its keys.

use std::path::{Path, PathBuf};

use crate::fs::{key, read_no_symlinks};
use crate::git::{self, Repository};
use crate::policy::pattern::{Patterns, literal};
use crate::policy::{Rule, Scan, View};

/// What git-crypt's blobs begin with.
pub const HEADER: &[u8] = b"\0GITCRYPT\0";

pub fn rule() -> Rule {
    Rule::built_in("git-crypt stores it encrypted")
}

/// The folders of keys that an unlocked `repository` has.
pub fn key_folders(repository: &Repository) -> Vec<PathBuf> {
    let mut folders =
        [&repository.common_dir, &repository.git_dir].map(|it| it.join("git-crypt/keys")).to_vec();
    folders.dedup();
    folders.retain(|folder| folder.is_dir());
    folders
}

/// The files that the repository's attributes give to git-crypt's filter.
pub fn filtered_files(view: &View, repository: &Repository) -> Vec<PathBuf> {
    let top = std::slice::from_ref(&repository.top);
    let mut patterns = Patterns::default();
    for hit in Scan::walk(view, top, |name, _| name == b".gitattributes").hits {
        let folder = literal(hit.path.parent().unwrap_or(Path::new("/")));
        let text = read_no_symlinks(&hit.path, git::MAX_BYTES).unwrap_or_default();
        for line in String::from_utf8_lossy(&text).lines() {
            let words = shlex::split(line).unwrap_or_default();
            let [pattern, attributes @ ..] = &words[..] else { continue };
            if attributes.iter().any(|it| it.starts_with("filter=git-crypt")) {
                let depth = if pattern.contains('/') { "" } else { "**/" };
                // Git ignores a pattern that is not valid too.
                let _ = patterns.add(&format!("{folder}/{depth}{pattern}"), ());
            }
        }
    }
    let files = Scan::walk(view, top, |_, _| true).hits.into_iter().map(|hit| hit.path);
    files.filter(|path| patterns.find_above(key(path), 0).is_some()).collect()
}
