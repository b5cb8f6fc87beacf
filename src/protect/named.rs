//! The paths that the host runs because a setting or a link names them.

use std::path::{Path, PathBuf};

use crate::fs::real_path;
use crate::git::{Repository, config};
use crate::policy::{Rule, View};
use crate::redact::Redactor;

/// The hooks folders and included files that git's configuration names for `repository`.
pub fn by_git(repository: &Repository, view: &View, redactor: &Redactor) -> Vec<(PathBuf, Rule)> {
    let places = &view.places;
    let files = [
        repository.common_dir.join("config"),
        repository.git_dir.join("config.worktree"),
        places.home.join(".gitconfig"),
        places.home.join(".config/git/config"),
    ];
    let open = |file: &Path| file.exists().then(|| real_path(file));
    let mut named = Vec::new();
    for (file, setting) in config::read_with_includes(files, &places.home, open) {
        let value = setting.value.as_deref().unwrap_or_default();
        let path = match setting.included_file(&file, &places.home) {
            Some(path) => path,
            None if setting.name == "core.hookspath" => {
                places.expand(Path::new(value), &repository.top)
            }
            // Git needs the token in an address or header, but no screen or record does.
            None => {
                redactor.add_variable("", value);
                continue;
            }
        };
        let rule = Rule::built_in(format!("git's {} names it", setting.name));
        named.extend([(real_path(&path), rule.clone()), (path, rule)]);
    }
    named.retain(|(path, _)| *path != repository.top);
    named
}

/// What the protected `link` leads to, if it is a link.
pub fn by_link(link: &Path, view: &View) -> Option<(PathBuf, Rule)> {
    if link.ends_with(".git") {
        return None;
    }
    let target = real_path(&link.parent()?.join(link.read_link().ok()?));
    Some((target, Rule::built_in(format!("{} links to it", view.places.shorten(link)))))
}
