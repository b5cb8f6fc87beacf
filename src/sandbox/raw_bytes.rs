//! Serialises a file's content as a string if it is UTF-8. A list of numbers is several times
//! larger and slower, which shows in the launch of a session that has a bundle of certificates.

use serde::{Deserialize, Deserializer, Serializer};

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Bytes(Vec<u8>),
}

pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    match str::from_utf8(bytes) {
        Ok(text) => serializer.serialize_str(text),
        Err(_) => serializer.serialize_bytes(bytes),
    }
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    Ok(match Content::deserialize(deserializer)? {
        Content::Text(text) => text.into(),
        Content::Bytes(bytes) => bytes,
    })
}
