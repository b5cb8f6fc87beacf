//! The files that the user's git configuration names, without which git would not know the user.

use std::path::Path;

use super::host_files::{may_show, unwritable_path};
use super::{TOOLCHAINS, add, path_on_host};
use crate::git::config;
use crate::policy::{Places, Policy};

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
    let global = global.map(|path| path_on_host(&TOOLCHAINS, path, places));
    // What an agent can edit must not decide what the next session sees.
    let open = |file: &Path| unwritable_path(file, policy, places);
    for (file, setting) in config::read_with_includes(global, &places.home, open) {
        if let Some(path) = setting.included_file(&file, &places.home) {
            if unwritable_path(&path, policy, places).is_some_and(|real| real.is_file())
                && !policy.cover.iter().any(|known| known.value == path)
            {
                add(&mut policy.cover, [path]);
            }
        } else if let Some(value) = setting.value.as_deref().map(Path::new)
            && NAMED.contains(&&*setting.name)
            && (value.is_absolute() || value.starts_with("~"))
        {
            let path = places.expand(value, &places.home);
            if may_show(&path, policy, places) {
                add(&mut policy.read, [path]);
            }
        }
    }
}
