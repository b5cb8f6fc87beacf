//! Finds the files that a session left on the host with a stand-in inside: a bundle that was built
//! from made-up values, or a copy of `.env`.

use std::path::PathBuf;
use std::time::SystemTime;

use memchr::memmem::Finder;

use super::MARK;
use crate::fs::{self, changed_at, key, read_no_symlinks};
use crate::policy::View;
use crate::policy::view::{Kind, is_dependency};

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_TOTAL_BYTES: u64 = 512 << 20;
const MAX_NAMED: usize = 5;

/// What to tell the user about the files that have changed `since` and hold a stand-in.
pub fn note(view: &View, since: SystemTime) -> Option<String> {
    let (files, is_whole) = find(view, since);
    let name = |path: &PathBuf| match path.strip_prefix(&view.places.project) {
        Ok(relative) => relative.display().to_string(),
        Err(_) => view.places.shorten(path),
    };
    let mut list = Vec::from_iter(files.iter().take(MAX_NAMED).map(name)).join(", ");
    if files.len() > MAX_NAMED {
        list += &format!(" and {} more", files.len() - MAX_NAMED);
    }
    if !is_whole {
        list += ", and perhaps others";
    }
    (!files.is_empty()).then(|| {
        format!(
            "made-up values ({MARK}) are in {list}; rebuild those files outside the sandbox before you use them"
        )
    })
}

/// The files, and whether every candidate was read.
fn find(view: &View, since: SystemTime) -> (Vec<PathBuf>, bool) {
    let writable = view.tree.nodes().filter(|(_, node)| node.kind == Kind::Shared { write: true });
    let roots: Vec<_> = writable.map(|(path, _)| path.to_owned()).collect();
    let enters = |folder: &std::path::Path| {
        let name = folder.file_name().unwrap_or_default();
        view.tree.zone_at(folder).is_none()
            && !matches!(name.as_encoded_bytes(), b".git" | b".jj")
            && !is_dependency(&key(folder)[key(folder).len() - name.len() - 1..])
    };
    let (mut files, mut budget, mark) = (Vec::new(), MAX_TOTAL_BYTES, Finder::new(MARK));
    for hit in fs::walk(&roots, None, |_, _| true, enters).hits {
        let Ok(found) = hit.path.symlink_metadata() else { continue };
        if !found.is_file() || changed_at(&found) < since || found.len() > MAX_FILE_BYTES {
            continue;
        }
        let Some(left) = budget.checked_sub(found.len()) else { return (files, false) };
        budget = left;
        if read_no_symlinks(&hit.path, MAX_FILE_BYTES).is_ok_and(|it| mark.find(&it).is_some()) {
            files.push(hit.path);
        }
    }
    (files, true)
}
