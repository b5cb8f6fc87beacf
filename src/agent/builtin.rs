//! The presets that are compiled in. Each is parsed when it is first used.

use std::sync::{LazyLock, OnceLock};

use super::Preset;
use super::additions::ADDITIONS;

/// The name and the text of each file in `presets/`, as `build.rs` lists them.
const PRESETS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/presets.rs"));

/// Their names, for messages.
pub const NAMES: &str = env!("PRESET_NAMES");

/// What every session gets, whatever its agent, with the user's additions.
pub static TOOLCHAINS: LazyLock<Preset> = LazyLock::new(|| {
    let mut toolchains = parse("toolchains", include_str!("toolchains.toml"));
    if let Ok(Some(additions)) = &*ADDITIONS {
        additions.add_to(&mut toolchains);
    }
    toolchains
});

pub fn find_preset(name: &str) -> Option<&'static Preset> {
    static PARSED: [OnceLock<Preset>; PRESETS.len()] = [const { OnceLock::new() }; PRESETS.len()];
    let index = PRESETS.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))?;
    let (name, text) = PRESETS[index];
    Some(PARSED[index].get_or_init(|| parse(name, text)))
}

/// Panics on a mistake in a preset, which the tests below find first.
fn parse(name: &'static str, text: &str) -> Preset {
    let preset = toml::from_str(text).unwrap_or_else(|error| panic!("{name}.toml: {error}"));
    Preset { name, ..preset }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use super::*;
    use crate::policy::pattern::Pattern;
    use crate::policy::{self, Options, Places};

    fn agents() -> impl Iterator<Item = &'static Preset> {
        PRESETS.iter().map(|(name, _)| find_preset(name).unwrap())
    }

    #[test]
    fn every_preset_parses_and_keeps_to_the_home() {
        for preset in agents().chain([&*TOOLCHAINS]) {
            for path in preset.own_paths() {
                assert!(path.starts_with("~/") && !path.contains(".."), "{path}");
                // Only an agent's private folders and its files at the top are put in its home.
                let mounted = preset.private.iter().any(|top| Path::new(path).starts_with(top));
                let given = path.matches('/').count() == 1 && Path::new(path).extension().is_some();
                assert!(mounted || given || preset.name == TOOLCHAINS.name, "{path}");
            }
        }
    }

    #[test]
    fn every_login_is_denied_to_sessions_of_other_agents() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path();
        let places = Places::around(home.join("project"), home.into(), home.join(".vetto"));
        let defaults = policy::resolve(&Options::default(), &places, false).unwrap().effective;
        let rules = Vec::from_iter(defaults.deny.iter().flat_map(|rule| Pattern::new(&rule.value)));
        for login in agents().flat_map(|preset| &preset.login) {
            let path = places.expand(Path::new(&login.path), home);
            let is_denied = rules.iter().any(|rule| rule.covers(path.as_os_str().as_bytes()));
            assert!(is_denied, "add {} to `deny` in src/policy/defaults.toml", login.path);
        }
    }
}
