//! The variables that lead programs to the private home.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Home;
use crate::agent::{self, Preset};

impl Home {
    /// Makes the variables that pass agree with this home.
    pub fn environment(&self, env: &mut Vec<(OsString, OsString)>) {
        let presets = || self.stores.all().map(|store| &*store.preset);
        let policy = &self.stores.shared.host.policy;
        let home = if self.temporary.is_none() { &policy.home } else { self.folder() };
        let mut set = vec![("HOME".into(), home.into())];
        let path = env.iter().find(|(name, _)| name == "PATH");
        set.extend(path.map(|(_, path)| (OsString::from("VETTO_PATH"), path.clone())));
        set.extend(
            presets()
                .flat_map(|preset| &preset.set)
                .map(|(name, value)| (name.into(), value.into())),
        );
        if let Some(temporary) = self.temporary() {
            set.extend(agent::gnupg_home(policy).map(|keys| ("GNUPGHOME".into(), keys.into())));
            let [home, temporary] = [home, temporary].map(Path::to_string_lossy);
            for (name, value) in presets().flat_map(|preset| &preset.without_mounts.set) {
                let value = value.replace("{home}", &home).replace("{tmp}", &temporary);
                set.push((name.into(), value.into()));
            }
        }
        // The session has its own runtime folder, so the display's socket needs its whole path.
        let display = env.iter().find(|(name, _)| name == "WAYLAND_DISPLAY");
        if let Some(((name, socket), folder)) = display.zip(std::env::var_os("XDG_RUNTIME_DIR")) {
            set.push((name.clone(), Path::new(&folder).join(socket).into()));
        }
        // A folder that the user lets the session write to, or one in the project, stays where it is.
        let writable = |value: &OsStr| {
            let mut tops = policy.write.iter().map(|rule| &rule.value).chain([&policy.project]);
            tops.any(|top| Path::new(value).starts_with(top) && !policy.home.starts_with(top))
        };
        env.retain(|(name, value)| {
            let moves = presets().flat_map(Preset::moving_variables).any(|moving| name == moving);
            !set.iter().any(|(replaced, _)| replaced == name) && (!moves || writable(value))
        });
        env.extend(set);
    }
}
