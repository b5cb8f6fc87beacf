//! Which objects a repository stores and since when, found from the names of its files and the
//! indexes of its packs. No object is opened.

use std::fs::{self, DirEntry};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use super::{Oid, Repository, ShortId, id_len, number};
use crate::fs::{born_at, changed_at, read_no_symlinks};

const MAX_PACK_INDEX_BYTES: u64 = 1 << 30;

impl Repository {
    /// The name under which git would store a file with `content`.
    pub fn blob_id(&self, content: &[u8]) -> ShortId {
        self.blob_oid(content).short()
    }

    /// As [`Self::blob_id`], whole.
    pub fn blob_oid(&self, content: &[u8]) -> Oid {
        Oid::of("blob", content, id_len(&self.common_dir))
    }

    /// The blobs from which git may have checked out `content`: as it is, or before its line ends
    /// became CRLF.
    pub fn blob_sources(&self, content: &[u8]) -> [Oid; 2] {
        let kept = (0..content.len()).filter(|at| !content[*at..].starts_with(b"\r\n"));
        [self.blob_oid(content), self.blob_oid(&Vec::from_iter(kept.map(|at| content[at])))]
    }
}

/// The objects in the files of `git_dir` that were made from `since` on, at a time that `counts`.
/// It goes by birth, since a local clone links the files, which counts as a change.
pub fn objects_born(
    git_dir: &Path,
    since: SystemTime,
    counts: impl Fn(SystemTime) -> bool,
) -> Vec<ShortId> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let has_changed =
        |folder: &DirEntry| folder.metadata().is_ok_and(|found| changed_at(&found) >= since);
    let mut ids = Vec::new();
    for folder in entries(&git_dir.join("objects")).filter(has_changed) {
        for file in entries(&folder.path()) {
            if !file.metadata().is_ok_and(|it| born_at(&it) >= since && counts(born_at(&it))) {
                continue;
            }
            let name = [folder.file_name().as_bytes(), file.file_name().as_bytes()].concat();
            if name.starts_with(b"pack") && name.ends_with(b".idx") {
                let index =
                    read_no_symlinks(&file.path(), MAX_PACK_INDEX_BYTES).unwrap_or_default();
                ids.extend(packed(&index, id_len(git_dir)));
            } else {
                ids.extend(hex::decode(name).ok().and_then(|id| id.first_chunk().copied()));
            }
        }
    }
    ids
}

/// The names in a pack's index (gitformat-pack, versions 1 and 2).
fn packed(index: &[u8], id_len: usize) -> impl Iterator<Item = ShortId> {
    let (header, before_id) = if index.starts_with(b"\xfftOc") { (8, 0) } else { (0, 4) };
    // The last of 256 running totals.
    let count = number(index, header + 255 * 4).unwrap_or(0) as usize;
    let rows = index.get(header + 256 * 4..).unwrap_or_default().chunks_exact(before_id + id_len);
    rows.take(count).filter_map(move |row| row[before_id..].first_chunk().copied())
}
