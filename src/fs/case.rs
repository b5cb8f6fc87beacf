//! File systems that ignore letter case, such as Windows' drives in WSL and a Mac's folders in a
//! virtual machine.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tempfile::NamedTempFile;
use unicode_normalization::UnicodeNormalization;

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

/// Whether a name in `folder` can be spelled in another case. If it has no name to try, a file is
/// made there for a moment; if none can be, the sandbox can make none either.
pub fn ignores_case(folder: &Path) -> bool {
    let has_letters = |name: &OsStr| name.as_bytes().iter().any(u8::is_ascii_alphabetic);
    let mut names = folder.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
    match names.find(|name| has_letters(name)) {
        Some(name) => has_other_spelling(&folder.join(name)),
        None => NamedTempFile::new_in(folder).is_ok_and(|made| has_other_spelling(made.path())),
    }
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
