//! The variables that lead programs to the private home.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::agent::{self, Preset};
use crate::policy::Policy;

/// Sets the presets' variables in `env`, and drops those that would lead a tool to the host's files.
/// On a tier without mounts, `redirected` has the session's home and its temporary folder.
pub fn adjust(
    env: &mut Vec<(OsString, OsString)>,
    presets: &[&Preset],
    policy: &Policy,
    redirected: Option<(&Path, &Path)>,
) {
    let home = redirected.map_or(policy.home.as_path(), |(home, _)| home);
    let passed = |name: &str| env.iter().find(|(it, _)| it == name).map(|(_, value)| value.clone());
    let mut set: Vec<(OsString, OsString)> = vec![("HOME".into(), home.into())];
    // The session's ~/.profile restores `PATH` from this.
    set.extend(passed("PATH").map(|path| ("VETTO_PATH".into(), path)));
    for (name, value) in presets.iter().flat_map(|preset| &preset.set) {
        set.push((name.into(), value.into()));
    }
    if let Some((home, temporary)) = redirected {
        set.extend(agent::gnupg_home(policy).map(|keys| ("GNUPGHOME".into(), keys.into())));
        let [home, temporary] = [home, temporary].map(Path::to_string_lossy);
        for (name, value) in presets.iter().flat_map(|preset| &preset.without_mounts.set) {
            let value = value.replace("{home}", &home).replace("{tmp}", &temporary);
            let value = value.replace("{host-home}", &policy.home.to_string_lossy());
            set.push((name.into(), value.into()));
        }
    }
    // The session has its own runtime folder, so the display's socket needs its whole path.
    if let Some(socket) = passed("WAYLAND_DISPLAY")
        && let Some(folder) = std::env::var_os("XDG_RUNTIME_DIR")
    {
        set.push(("WAYLAND_DISPLAY".into(), Path::new(&folder).join(socket).into()));
    }

    let relocating = Vec::from_iter(presets.iter().flat_map(|it| it.relocating_variables()));
    env.retain(|(name, value)| {
        let is_replaced = set.iter().any(|(replaced, _)| replaced == name);
        let relocates = relocating.iter().any(|variable| name == variable);
        !is_replaced && (!relocates || is_writable(value, policy))
    });
    env.extend(set);
}

/// Whether `folder` is in the project or in a write grant, so that a tool can go on using it.
fn is_writable(folder: &OsStr, policy: &Policy) -> bool {
    let mut tops = policy.write.iter().map(|rule| &rule.value).chain([&policy.project]);
    tops.any(|top| Path::new(folder).starts_with(top) && !policy.home.starts_with(top))
}
