//! Shows the instructions that an agent reads above the project, and the files that instructions import.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::shown::{Shown, read_text};
use crate::agent::host_files::unwritable_path;
use crate::agent::{path_inside, path_on_host};

const MAX_FILES: usize = 200;

pub fn show_all(shown: &mut Shown) {
    let Shown { preset, policy, places, .. } = *shown;
    // Each file, with the folder that its imports must stay in.
    let mut pending: Vec<(PathBuf, &Path)> = Vec::new();
    for name in &preset.setup.imports_in {
        let path = path_on_host(preset, &path_inside(name, places), places);
        pending.extend(files_at(path).into_iter().map(|file| (file, Path::new("/"))));
    }
    for folder in places.project.ancestors().skip(1) {
        // Another project's session may have written these, so they lead nowhere else.
        for path in preset.setup.above_project.iter().map(|name| folder.join(name)) {
            let stays = |file: &PathBuf| file.canonicalize().is_ok_and(|it| it.starts_with(folder));
            for file in files_at(path).into_iter().filter(stays) {
                if !shown.is_listed(&file) {
                    shown.show_or_note(&file);
                    pending.push((file, folder));
                }
            }
        }
    }
    if preset.setup.imports_in.is_empty() {
        return;
    }
    let mut seen = BTreeSet::new();
    while let Some((file, within)) = pending.pop() {
        if seen.len() >= MAX_FILES || !seen.insert(file.clone()) {
            continue;
        }
        let Some(real) = unwritable_path(&file, policy, places) else { continue };
        let text = read_text(&real).unwrap_or_default();
        for import in imports(&text) {
            let path = places.expand(Path::new(import), file.parent().unwrap_or(within));
            if !path.is_file() {
                continue;
            }
            if path.canonicalize().is_ok_and(|real| real.starts_with(within)) {
                shown.show_or_note(&path);
                pending.push((path, within));
            }
        }
    }
}

/// The file at `path`, or the files in the folder there.
fn files_at(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flatten().map(|it| it.path()).filter(|it| it.is_file()).collect(),
        Err(_) => Vec::from_iter(path.is_file().then_some(path)),
    }
}

/// The `@PATH` words of Markdown, outside code.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let prose = text.split("```").step_by(2).flat_map(|part| part.split('`').step_by(2));
    let words = prose.flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix('@'));
    words.map(|path| path.trim_end_matches(['.', ',', ';', ':', ')']))
}
