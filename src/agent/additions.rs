//! The user's own toolchains: `$VETTO_HOME/toolchains.toml`, which adds to the built-in file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Preset;
use crate::policy::toml_file::TomlFile;
use crate::policy::{Error, Probe, vetto_home};

pub static ADDITIONS: LazyLock<Result<Option<Additions>, Error>> = LazyLock::new(Additions::read);

/// Each key means what it does in a [`Preset`].
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Additions {
    read: Vec<String>,
    caches: Vec<String>,
    config: Vec<String>,
    private: Vec<String>,
    env: Vec<String>,
    set: BTreeMap<String, String>,
    moved: BTreeMap<String, String>,
    expect: Vec<Probe>,
}

impl Additions {
    fn read() -> Result<Option<Self>, Error> {
        let Some(file) = TomlFile::read(&vetto_home()?.join("toolchains.toml"))? else {
            return Ok(None);
        };
        let additions: Self = file.parse()?;
        let read = additions.read.iter().filter(|path| !path.starts_with('$'));
        let own = [&additions.caches, &additions.config, &additions.private].into_iter().flatten();
        let is_in_home = |path: &str| {
            let is_name = |part| !["", ".", ".."].contains(&part);
            path.strip_prefix("~/")
                .is_some_and(|it| it.trim_end_matches('/').split('/').all(is_name))
        };
        if let Some(path) = read.chain(own).chain(additions.moved.keys()).find(|it| !is_in_home(it))
        {
            let file = file.path.display();
            return Err(Error::Invalid(format!("{file}: `{path}` must be a path beneath `~/`")));
        }
        Ok(Some(additions))
    }

    pub fn add_to(&self, preset: &mut Preset) {
        for (known, added) in [
            (&mut preset.read, &self.read),
            (&mut preset.caches, &self.caches),
            (&mut preset.config, &self.config),
            (&mut preset.private, &self.private),
            (&mut preset.env, &self.env),
        ] {
            for item in added {
                if !known.contains(item) {
                    known.push(item.clone());
                }
            }
        }
        preset.set.extend(self.set.clone());
        preset.moved.extend(self.moved.clone());
        preset.expect.extend_from_slice(&self.expect);
    }
}
