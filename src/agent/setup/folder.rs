//! Finds the user's scripts, instructions and settings among what else lies in the agent's folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::scripts::is_package;
use super::shown::Shown;
use crate::agent::programs::is_executable;
use crate::agent::{path_inside, path_on_host, source};
use crate::formats::names::is_in;

const USERS_EXTENSIONS: &str = "md mdc sh bash zsh fish py js mjs cjs ts mts rb pl lua jq awk \
    json jsonc toml yaml yml";
/// How many entries are looked at, and how deep.
const MAX_ENTRIES: usize = 2000;
const MAX_DEPTH: usize = 8;

/// Collects the user's files. Returns the entries that are the agent's own or private, in the home.
pub fn show_users_files(shown: &mut Shown) -> Vec<PathBuf> {
    let Shown { preset, policy, places, .. } = *shown;
    let Some(spelled) = &preset.setup.folder else { return Vec::new() };
    let top = path_inside(spelled, places);
    let listed = preset.listed_paths().map(|path| path_inside(path, places));
    let listed = Vec::from_iter(listed.filter(|path| *path != top && path.starts_with(&top)));
    let mut private = Vec::from_iter(listed.iter().map(|path| places.home.join(path)));

    let mut pending = std::collections::VecDeque::from([top.clone()]);
    let mut seen = 0;
    while let Some(folder) = pending.pop_front() {
        let entries = fs::read_dir(path_on_host(preset, &folder, places)).into_iter().flatten();
        let mut entries = Vec::from_iter(entries.flatten().map(|entry| entry.file_name()));
        entries.sort();
        for name in entries.iter().filter_map(|name| name.to_str()) {
            let inside = folder.join(name);
            if folder == top && preset.setup.private.iter().any(|it| is_like(it, name)) {
                private.push(places.home.join(inside));
                continue;
            }
            if name.starts_with('.') || listed.iter().any(|path| path.starts_with(&inside)) {
                continue;
            }
            seen += 1;
            if seen > MAX_ENTRIES {
                shown.setup.notes.insert(format!(
                    "{spelled} has more than {MAX_ENTRIES} entries of yours, so some in ~/{} stay \
                     outside; show a folder with --allow-read",
                    folder.display()
                ));
                return private;
            }
            let host = path_on_host(preset, &inside, places);
            let Some(real) = source(&host, policy, places) else { continue };
            if real.is_dir() && is_package(&real) {
                shown.show_or_note(&host);
            } else if real.is_dir() && inside.iter().count() < MAX_DEPTH {
                pending.push_back(inside);
            } else if is_users_file(&inside, &real) {
                let checked = shown.require_not_denied(&host, &real);
                match checked.and_then(|()| shown.require_no_secret(&host, &real)) {
                    Ok(()) => _ = shown.setup.copies.insert(format!("~/{}", inside.display())),
                    Err(why) => shown.note(&host, why),
                }
            }
        }
    }
    private.sort();
    private.dedup();
    private
}

fn is_users_file(path: &Path, real: &Path) -> bool {
    let extension = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
    real.is_file() && (is_in(USERS_EXTENSIONS, &extension.to_lowercase()) || is_executable(real))
}

fn is_like(pattern: &str, name: &str) -> bool {
    crate::policy::pattern::Pattern::new(pattern).is_ok_and(|it| it.may_match(name.as_bytes()))
}
