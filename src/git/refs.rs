//! A repository's references, in the `files` format. One in the `reftable` format shows none.

use std::collections::BTreeMap;
use std::path::Path;

use super::Oid;
use crate::fs::{Folder, regular_files};

/// Every reference beneath `refs/` that names an object, by its full name.
pub fn refs(common_dir: &Folder) -> BTreeMap<String, Oid> {
    let read = |path: &Path| common_dir.read(path).ok().flatten().unwrap_or_default();
    let packed = read(Path::new("packed-refs"));
    let mut refs = parse_ref_list(&String::from_utf8_lossy(&packed));
    for path in regular_files(common_dir, Path::new("refs")).unwrap_or_default() {
        if let (Some(name), Some(id)) = (path.to_str(), Oid::from_hex(read(&path).trim_ascii())) {
            refs.insert(name.to_owned(), id);
        }
    }
    refs
}

/// Reads lines of `ID NAME`, as `packed-refs` and the output of `git ls-remote` have them.
pub fn parse_ref_list(text: &str) -> BTreeMap<String, Oid> {
    let parse = |line: &str| {
        let (id, name) = line.split_once([' ', '\t'])?;
        Some((name.to_owned(), Oid::from_hex(id.as_bytes())?))
    };
    text.lines().filter_map(parse).collect()
}

/// The commit that a `HEAD` file with this content names.
pub fn resolve_head(head: &[u8], refs: &BTreeMap<String, Oid>) -> Option<Oid> {
    match head.trim_ascii().strip_prefix(b"ref: ") {
        Some(name) => refs.get(str::from_utf8(name).ok()?).copied(),
        None => Oid::from_hex(head.trim_ascii()),
    }
}
