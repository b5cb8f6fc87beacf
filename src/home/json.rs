//! JSON that keeps its keys' order and its values' spelling, so that a change makes a small diff.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Objects that nest deeper are taken as one value.
const MAX_DEPTH: usize = 12;

#[derive(Clone, Debug)]
pub enum Json {
    Object(Vec<(String, Json)>),
    Other(Box<RawValue>),
}

impl Json {
    /// The object in `text`, if it is one.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(text).ok()?;
        Self::object(text.trim_start_matches('\u{feff}'), MAX_DEPTH)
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

    /// With a final line end if `like` has one.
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

    /// Only the members for which `keep` gives a value.
    pub fn filter(&self, mut keep: impl FnMut(&str, &Self) -> Option<Self>) -> Self {
        let members = self.members().iter();
        Self::Object(
            members.filter_map(|(key, value)| Some((key.clone(), keep(key, value)?))).collect(),
        )
    }

    /// Calls `visit` with the key and the value of each member that is no object, at any depth.
    pub fn leaves(&self, visit: &mut impl FnMut(&str, &Self)) {
        for (key, value) in self.members() {
            match value {
                Self::Object(_) => value.leaves(visit),
                Self::Other(_) => visit(key, value),
            }
        }
    }

    /// Both sides' changes to `base`. Where they differ, `winner`'s stands.
    pub fn merge(base: Option<&Self>, other: Option<&Self>, winner: Option<&Self>) -> Option<Self> {
        let (Some(Self::Object(others)), Some(Self::Object(winners))) = (other, winner) else {
            let unchanged = base.map(Self::value) == winner.map(Self::value);
            return if unchanged { other } else { winner }.cloned();
        };
        fn index(members: &[(String, Json)]) -> BTreeMap<&String, &Json> {
            members.iter().map(|(key, value)| (key, value)).collect()
        }
        let sides = [base.map_or(&[][..], Self::members), others, winners].map(index);
        let added = others.iter().filter(|(key, _)| !sides[2].contains_key(key));
        let member = |(key, _): &(String, Self)| {
            let [base, other, winner] = sides.each_ref().map(|side| side.get(key).copied());
            Some((key.clone(), Self::merge(base, other, winner)?))
        };
        Some(Self::Object(winners.iter().chain(added).filter_map(member).collect()))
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

/// The JSON object in the file at `path`, if there is one.
pub fn read_json(folder: &crate::fs::Folder, path: &std::path::Path) -> Option<Json> {
    Json::parse(&folder.read(path).ok()??)
}
