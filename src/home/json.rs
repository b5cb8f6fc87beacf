//! JSON that keeps its keys' order and its values' spelling, so that a change makes a small diff.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::fs::Folder;

/// Objects that nest deeper are taken as one value.
const MAX_DEPTH: usize = 12;

#[derive(Clone, Debug)]
pub enum Json {
    Object(Vec<(String, Json)>),
    /// Any other value, as it was spelled.
    Other(Box<RawValue>),
}

impl Json {
    /// The object in `text`, if it is one.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(text).ok()?;
        Self::object(text.trim_start_matches('\u{feff}'), MAX_DEPTH)
    }

    /// The object in the file at `path`, if there is one.
    pub fn read(folder: &Folder, path: &Path) -> Option<Self> {
        Self::parse(&folder.read(path).ok()??)
    }

    fn object(text: &str, depth: usize) -> Option<Self> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        let mut members = Vec::from_iter(members);
        // The values borrow from the text, so their addresses give their order in it.
        members.sort_by_key(|(_, value)| value.get().as_ptr());
        let member = |(key, raw): (String, &RawValue)| {
            let nested = depth > 0 && raw.get().starts_with('{');
            let object = nested.then(|| Self::object(raw.get(), depth - 1)).flatten();
            (key, object.unwrap_or_else(|| Self::Other(raw.to_owned())))
        };
        Some(Self::Object(members.into_iter().map(member).collect()))
    }

    /// Indented text, with a final line end if `like` has one.
    pub fn text(&self, like: &[u8]) -> Vec<u8> {
        let mut text = serde_json::to_vec_pretty(self).unwrap_or_default();
        text.extend(like.ends_with(b"\n").then_some(b'\n'));
        text
    }

    pub fn members(&self) -> &[(String, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn value(&self) -> Option<Value> {
        serde_json::from_slice(&self.text(b"")).ok()
    }

    pub fn string(&self) -> Option<String> {
        let Self::Other(raw) = self else { return None };
        serde_json::from_str(raw.get()).ok()
    }

    /// An object with the members for which `keep` returns a value, and with that value.
    pub fn filter_map(&self, mut keep: impl FnMut(&str, &Self) -> Option<Self>) -> Self {
        let members = self.members().iter();
        Self::Object(
            members.filter_map(|(key, value)| Some((key.clone(), keep(key, value)?))).collect(),
        )
    }

    /// Calls `visit` with the key and the value of each member that is no object, at any depth.
    pub fn for_each_leaf(&self, visit: &mut impl FnMut(&str, &Self)) {
        for (key, value) in self.members() {
            match value {
                Self::Object(_) => value.for_each_leaf(visit),
                Self::Other(_) => visit(key, value),
            }
        }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Object(members) => {
                serializer.collect_map(members.iter().map(|(key, value)| (key, value)))
            }
            Self::Other(raw) => raw.serialize(serializer),
        }
    }
}
