//! The files that the user's git configuration names, without which git would not know the user.

use std::path::Path;

use super::host_files::{may_show, unwritable_path};
use super::{TOOLCHAINS, add, path_on_host};
use crate::git::config;
use crate::policy::{Places, Policy};

/// Git's own limit.
const MAX_INCLUDES: usize = 10;
const NAMED: [&str; 5] = [
    "core.excludesfile",
    "core.attributesfile",
    "core.hookspath",
    "commit.template",
    "init.templatedir",
];

/// Shows included files without their credentials, and ignore files, templates and hooks as they are.
pub fn add_named_files(policy: &mut Policy, places: &Places) {
    let global = [".gitconfig", ".config/git/config"].map(Path::new);
    let mut level = Vec::from(global.map(|path| path_on_host(&TOOLCHAINS, path, places)));
    for _ in 0..MAX_INCLUDES {
        for file in std::mem::take(&mut level) {
            // What an agent can edit must not decide what the next session sees.
            let Some(real) = unwritable_path(&file, policy, places) else { continue };
            for setting in config::read(&real) {
                let Some(value) = setting.value.as_deref().map(Path::new) else { continue };
                let path = places.expand(value, file.parent().unwrap_or(&places.home));
                if matches!(&*setting.name, "include.path" | "includeif.*.path") {
                    if unwritable_path(&path, policy, places).is_some_and(|real| real.is_file())
                        && !policy.cover.iter().any(|known| known.value == path)
                    {
                        add(&mut policy.cover, [path.clone()]);
                        level.push(path);
                    }
                } else if NAMED.contains(&&*setting.name)
                    && (value.is_absolute() || value.starts_with("~"))
                    && may_show(&path, policy, places)
                {
                    add(&mut policy.read, [path]);
                }
            }
        }
    }
}
