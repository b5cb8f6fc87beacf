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

/// In memory each path is whole, so that the redactor sees it whole.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema)]
#[schemars(with = "Written<String>")]
pub struct PathList(Vec<Operational>);

/// Each path is `under`, then a key of `names`, then one of that key's names.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PathsByFolder")]
struct Written<Text: Ord> {
    under: Text,
    names: BTreeMap<Text, Vec<Text>>,
}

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
        // The paths are sorted, so what the first and the last share, all do.
        let [first, last] =
            [self.first(), self.last()].map(|path| path.map_or("", |path| folder_and_name(path).0));
        let shared =
            first.split_inclusive('/').zip(last.split_inclusive('/')).take_while(|(a, b)| a == b);
        let under = &first[..shared.map(|(part, _)| part.len()).sum()];
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for (folder, name) in self.iter().map(folder_and_name) {
            names.entry(&folder[under.len()..]).or_default().push(name);
        }
        Written { under, names }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PathList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Written::<String> { under, names } = Written::deserialize(deserializer)?;
        let sizes = names
            .iter()
            .map(|(folder, names)| (under.len() + folder.len()).saturating_mul(names.len()));
        if sizes.fold(0, usize::saturating_add) > MAX_BYTES {
            return Err(de::Error::custom("its paths take more than 16 MiB"));
        }
        let under = under.as_str();
        let paths = names.iter().flat_map(|(folder, names)| {
            names.iter().map(move |name| [under, folder, name].concat().into())
        });
        Ok(Self::new(paths.collect()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_path_reads_back_as_it_was(paths in prop::collection::vec("(/p/)?[a/é.-]{0,6}", 0..8)) {
            let list = PathList::new(paths.into_iter().map(Into::into).collect());
            let written = serde_json::to_string(&list).unwrap();
            prop_assert_eq!(serde_json::from_str::<PathList>(&written).unwrap(), list);
        }
    }
}
