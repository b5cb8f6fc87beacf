//! Many paths in one event, written with each folder once.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Operational;
use super::field::{Field, Forbidden};
use crate::redact::Redactor;

/// The most bytes that the paths of one event may take once they are whole again. vetto writes far
/// fewer, but a foreign log could pair a long folder with many names.
const MAX_BYTES: usize = 16 << 20;

/// Written as an object whose keys are folders, with their final slash, and whose values are the
/// names in them. In memory each path is whole, so that the redactor sees it whole.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema)]
#[schemars(with = "BTreeMap<String, Vec<String>>")]
pub struct PathList(Vec<Operational>);

fn folder_and_name(path: &Operational) -> (&str, &str) {
    let path = path.as_str();
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

impl PathList {
    /// Sorted, and without repeats.
    pub fn new(mut paths: Vec<Operational>) -> Self {
        paths.sort_by(|a, b| folder_and_name(a).cmp(&folder_and_name(b)));
        paths.dedup();
        Self(paths)
    }
}

impl std::ops::Deref for PathList {
    type Target = [Operational];

    fn deref(&self) -> &[Operational] {
        &self.0
    }
}

/// A path that holds a key is withheld alone, so that a crafted name cannot hide the others.
impl Field for PathList {
    fn scrub(&mut self, redactor: &Redactor) -> Result<(), Forbidden> {
        for path in &mut self.0 {
            if path.scrub(redactor).is_err() {
                *path = "(withheld)".into();
            }
        }
        *self = Self::new(std::mem::take(&mut self.0));
        Ok(())
    }
}

impl Serialize for PathList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let folders = self.0.chunk_by(|a, b| folder_and_name(a).0 == folder_and_name(b).0);
        serializer.collect_map(folders.map(|paths| {
            let names: Vec<_> = paths.iter().map(|path| folder_and_name(path).1).collect();
            (folder_and_name(&paths[0]).0, names)
        }))
    }
}

impl<'de> Deserialize<'de> for PathList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let folders = BTreeMap::<String, Vec<String>>::deserialize(deserializer)?;
        let sizes = folders.iter().map(|(folder, names)| folder.len().saturating_mul(names.len()));
        if sizes.fold(0, usize::saturating_add) > MAX_BYTES {
            return Err(de::Error::custom("its paths take more than 16 MiB"));
        }
        let paths = folders.iter().flat_map(|(folder, names)| {
            names.iter().map(move |name| [folder.as_str(), name].concat().into())
        });
        Ok(Self::new(paths.collect()))
    }
}
