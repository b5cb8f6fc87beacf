//! Where a path that a preset names is, inside a session and on the host.

use std::path::{Path, PathBuf};

use super::preset::split_variable;
use super::{Preset, TOOLCHAINS};
use crate::policy::Places;

/// A preset's `path` with its placeholders filled in, relative to the home.
pub fn path_inside(path: &str, places: &Places) -> PathBuf {
    let mut path = path.trim_start_matches("~/").to_owned();
    for (name, folder) in [("{project-slug}", &places.project), ("{cwd-slug}", &places.cwd)] {
        if path.contains(name) {
            path = path.replace(name, &slug(folder));
        }
    }
    if let Some((before, rest)) = path.split_once("{port:")
        && let Some((variable, after)) = rest.split_once('}')
    {
        let port = std::env::var(variable).ok().and_then(|port| port.parse::<u16>().ok());
        path = format!("{before}{}{after}", port.unwrap_or(0));
    }
    path.into()
}

/// Where the host has the counterpart of `inside`, a path relative to the home.
pub fn path_on_host(preset: &Preset, inside: &Path, places: &Places) -> PathBuf {
    // In reverse order, a folder comes before those above it.
    let mut moves = preset.moved.iter().rev().chain(TOOLCHAINS.moved.iter().rev());
    let moved = moves.find_map(|(usual, moved)| {
        let rest = inside.strip_prefix(usual.trim_start_matches("~/")).ok()?;
        Some(path_from_variable(moved)?.join(rest).components().collect())
    });
    moved.unwrap_or_else(|| places.home.join(inside))
}

/// Whether the host's `path` is listed under `without-mounts.read-twice`.
pub fn is_read_twice(path: &Path, home: &Path) -> bool {
    let mut listed = TOOLCHAINS.without_mounts.read_twice.iter();
    path.strip_prefix(home).is_ok_and(|rest| listed.any(|it| rest == it.trim_start_matches("~/")))
}

/// The path that `$VARIABLE` or `$VARIABLE/rest` names, if the variable holds an absolute one.
pub fn path_from_variable(text: &str) -> Option<PathBuf> {
    let (name, rest) = split_variable(text)?;
    let value = std::env::split_paths(&std::env::var_os(name)?).next()?;
    value.is_absolute().then(|| value.join(rest).components().collect())
}

/// A folder's path as one name: `-` replaces each UTF-16 unit that is no ASCII letter or digit.
fn slug(folder: &Path) -> String {
    let plain = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
    folder.to_string_lossy().encode_utf16().map(|unit| char::from(plain(unit))).collect()
}
