//! File systems that ignore letter case, such as Windows' drives in WSL and a Mac's folders in a
//! virtual machine.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tempfile::NamedTempFile;
use unicode_normalization::UnicodeNormalization;

/// How many folders are searched for a name with a letter in it.
const MAX_FOLDERS: usize = 100;

/// The form that all spellings of `name` share. Unicode also equates `ſ` with `s` and `ß` with
/// `ss`, `é` may be one character or two, and some file systems skip invisible characters.
pub fn fold_case(name: &[u8]) -> Vec<u8> {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    let is_visible = |c: &char| {
        !matches!(c, '\u{ad}' | '\u{34f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
            && !matches!(c, '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
    };
    let mut folded = Vec::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        let lower = chunk.valid().nfd().filter(is_visible).flat_map(char::to_lowercase);
        let text = lower.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc();
        folded.extend(String::from_iter(text).bytes().chain(chunk.invalid().iter().copied()));
    }
    folded
}

/// Whether a name in `folder` can be spelled in another case. If there is no name to try, and the
/// folder `is_writable` inside, a file is made there for a moment.
pub fn ignores_case(folder: &Path, is_writable: bool) -> bool {
    let mut folders = VecDeque::from([folder.to_owned()]);
    for _ in 0..MAX_FOLDERS {
        let Some(next) = folders.pop_front() else { break };
        for entry in next.read_dir().into_iter().flatten().flatten() {
            if entry.file_name().as_bytes().iter().any(u8::is_ascii_alphabetic) {
                return has_other_spelling(&entry.path());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(entry.path());
            }
        }
    }
    is_writable && NamedTempFile::new_in(folder).is_ok_and(|made| has_other_spelling(made.path()))
}

fn has_other_spelling(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let swap = |byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte };
    let other =
        path.with_file_name(OsStr::from_bytes(&Vec::from_iter(name.as_bytes().iter().map(swap))));
    // Some file systems give each spelling its own inode number.
    let facts = |path: &Path| {
        path.symlink_metadata().ok().map(|it| (it.dev(), it.mode(), it.size(), it.ctime()))
    };
    facts(&other).is_some_and(|found| Some(found) == facts(path))
}
