//! The variables that a hook gets inside too, but with another value than outside.

use std::path::Path;

use super::shown::is_secret;
use crate::agent::keys::Settings;
use crate::agent::{Preset, TOOLCHAINS};
use crate::fs::real_path;
use crate::policy::{Places, Policy};

/// These name folders in which a hook may keep its rules. Inside they have their default values.
const FOLDER_VARIABLES: [&str; 2] = ["XDG_CONFIG_HOME", "XDG_DATA_HOME"];

pub struct ChangedVariable {
    pub name: String,
    /// How it differs, and what the user can do about that.
    pub how: String,
}

pub fn all(
    preset: &Preset,
    policy: &Policy,
    places: &Places,
    settings: &Settings,
) -> Vec<ChangedVariable> {
    let moved = TOOLCHAINS.moved.iter().filter_map(|(usual, variable)| {
        let name = FOLDER_VARIABLES.into_iter().find(|name| *name == &variable[1..])?;
        let value = Path::new(settings.variables.get(name)?);
        let is_moved = value.is_absolute()
            && real_path(value) != real_path(&places.expand(usual.as_ref(), &places.home));
        let how = format!("which is {usual} inside; write the path out");
        is_moved.then(|| ChangedVariable { name: name.into(), how })
    });
    moved.chain(with_stand_ins(preset, policy, places, settings)).collect()
}

/// The secrets among the variables that the user has set in the agent's untracked file of settings.
fn with_stand_ins(
    preset: &Preset,
    policy: &Policy,
    places: &Places,
    settings: &Settings,
) -> Vec<ChangedVariable> {
    let Some((file, table)) = preset.answers_file.as_ref().zip(preset.keys.variables_at.as_ref())
    else {
        return Vec::new();
    };
    let file = places.project.join(file);
    let spelled = Some(places.shorten(&file));
    let secrets = settings.all.iter().filter(|it| {
        it.file == spelled && is_secret(&it.name, &it.value) && !policy.is_provider_key(&it.name)
    });
    let changed = secrets.filter_map(|it| {
        let value = format!("{}:{table}.{}", file.display(), it.name);
        let mut uncovered = policy.uncover.iter().map(|rule| &rule.value);
        if uncovered.any(|path| *path == file || path == Path::new(&value)) {
            return None;
        }
        let how = format!("which has a stand-in; add --uncover {}", places.shorten(value.as_ref()));
        Some(ChangedVariable { name: it.name.clone(), how })
    });
    changed.collect()
}
