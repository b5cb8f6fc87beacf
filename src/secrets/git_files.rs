//! A repository's configuration is a secret if it holds a credential, wherever the repository is
//! and whatever its index says.

use std::path::{Path, PathBuf};

use super::examine::{Examined, Secret};
use super::{Kind, git_config};
use crate::fs::{Hit, key, read_no_symlinks, real_path};
use crate::git::{self, OwnFile, config};
use crate::policy::view::Zone;
use crate::policy::{Rule, View};
use crate::redact::Redactor;

pub fn rule() -> Rule {
    Rule::built_in("a credential in git's configuration")
}

pub fn is_config(path: &Path) -> bool {
    OwnFile::at(key(path)) == Some(OwnFile::Config)
}

/// The repositories' configurations among `hits`, and the files in shared folders that they include.
pub fn configs_among(view: &View, hits: &[Hit]) -> Vec<PathBuf> {
    let configs = hits.iter().map(|hit| hit.path.clone()).filter(|path| is_config(path));
    let mut found = Vec::new();
    config::read_with_includes(configs, &view.places.home, |file| {
        let real = real_path(file);
        let is_shared = matches!(view.tree.zone(&real), Zone::Shared { .. });
        is_shared.then_some(real).inspect(|real| found.push(real.clone()))
    });
    found
}

/// The secret that the configuration at `path` is, if it has a credential.
pub fn examine(view: &View, path: &Path, redactor: &Redactor) -> Option<Examined> {
    if view.rules.is_uncovered(path, &rule()) || !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let Ok(content) = read_no_symlinks(path, git::MAX_BYTES) else {
        let rule =
            Rule::built_in("git's configuration is hidden, since it is unreadable or over 4 MiB");
        return Some(Secret { rule, stand_in: None, tracked: false }.into());
    };
    let made = git_config::stand_in(&String::from_utf8_lossy(&content));
    if made.hidden.is_empty() {
        return None;
    }
    made.teach(redactor);
    let secret = Secret { rule: rule(), stand_in: Some(made.content.into()), tracked: false };
    Some(Examined { secret, kind: Some(Kind::GitConfig), hidden: made.hidden })
}
