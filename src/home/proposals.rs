//! Turns what the agent changed in its copies of the user's settings into changes for `vetto review`.
//! It writes only its own markers.

use std::io;
use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::context::hashed_name;
use super::copies::Copies;
use super::json::Json;
use super::merge::merge;
use super::outcome::Change;
use crate::agent::State;
use crate::fs::{Folder, regular_files};

/// Holds, for each file, the digest of its last proposed content, so that none is proposed twice.
const MARKERS: &str = "offered";
/// How the reason for a change to an agent's settings ends.
pub const CHANGED_SETTINGS: &str = "changed its own settings";

pub struct Proposals<'a> {
    pub copies: Copies<'a>,
    /// Where [`MARKERS`] is.
    pub notes: &'a Folder,
}

impl Proposals<'_> {
    /// What the agent changed in one of the preset's `settings`.
    pub fn settings(&self, spelled: &str) -> io::Result<Vec<Change>> {
        let Copies { host, files, base } = self.copies;
        let top = host.inside(spelled);
        let mut paths = [regular_files(files, &top)?, regular_files(base, &top)?].concat();
        paths.retain(|path| !host.is_generated(path) && !path.iter().any(|name| name == ".git"));
        paths.sort();
        paths.dedup();
        let mut changes = Vec::new();
        for path in paths {
            let (old, new) = (base.read(&path)?, files.read(&path)?);
            let (old, new) = (old.as_deref(), new.as_deref());
            if old != new && !self.means_the_same(&path, old, new) {
                changes.extend(self.change(&path, old, new, CHANGED_SETTINGS)?);
            }
        }
        Ok(changes)
    }

    /// Whether two versions of a file differ only in layout and in the agent's bookkeeping.
    fn means_the_same(&self, path: &Path, a: Option<&[u8]>, b: Option<&[u8]>) -> bool {
        let meaning = |text: Option<&[u8]>| match path.extension()?.to_str()? {
            "json" => Json::parse(text.unwrap_or(b"{}"))?.value(),
            "toml" => {
                let mut table: toml::Table = toml::from_slice(text.unwrap_or_default()).ok()?;
                table.retain(|key, _| !self.copies.host.preset.bookkeeping.contains(key));
                serde_json::to_value(table).ok()
            }
            _ => None,
        };
        meaning(a).is_some_and(|a| Some(a) == meaning(b))
    }

    /// What the agent changed under the keys of a state file that need a review.
    pub fn state(&self, state: &State, has_new_login: bool) -> io::Result<Option<Change>> {
        let path = self.copies.host.inside(&state.path);
        let read = |side| Some(reviewed_part(&Json::read(side, &path)?, state, has_new_login));
        let (old, Some(new)) = (read(self.copies.base), read(self.copies.files)) else {
            return Ok(None);
        };
        if old.as_ref().unwrap_or(&Json::Object(Vec::new())).value() == new.value() {
            return Ok(None);
        }
        let old = old.map(|json| json.text(b""));
        self.change(&path, old.as_deref(), Some(&new.text(b"")), CHANGED_SETTINGS)
    }

    /// The host's file as it would be with the agent's change from `base` to `inside`, unless that
    /// was proposed before. `what` completes a sentence that starts with the agent's name.
    pub fn change(
        &self,
        path: &Path,
        base: Option<&[u8]>,
        inside: Option<&[u8]>,
        what: &str,
    ) -> io::Result<Option<Change>> {
        let host = self.copies.host;
        let on_host = host.read(path)?;
        // A stand-in would count as the host's edit, and undo the agent's edit beside it.
        let with_keys = |text| host.preset.api_keys.replacements.with_keys(path, text);
        let (base, inside) = (base.map(with_keys), inside.map(with_keys));
        let (base, inside) = (base.as_deref(), inside.as_deref());
        let content = match (inside, &on_host) {
            (Some(inside), Some(on_host)) => Some(merge(path, base, inside, on_host)),
            _ if on_host.as_deref() == base => inside.map(Vec::from),
            // One side removed the file and the other changed it. The host wins.
            _ => on_host.clone(),
        };
        let marker = Path::new(MARKERS).join(hashed_name(path.as_os_str().as_encoded_bytes()));
        let digest = Sha256::digest(inside.unwrap_or_default());
        if content == on_host || self.notes.read(&marker)?.as_deref() == Some(&digest[..]) {
            return Ok(None);
        }
        self.notes.write(&marker, &digest)?;
        let path = host.source(path).unwrap_or_else(|| host.location(path));
        Ok(Some(Change { path, content, reason: format!("{} {what}", host.preset.name) }))
    }
}

/// The members of a state file that need a review, without those that are empty.
fn reviewed_part(json: &Json, state: &State, has_new_login: bool) -> Json {
    let reviewed = |key: &str, value: &Json| {
        if state.review.contains(key) || has_new_login && state.with_login.contains(key) {
            non_empty(value.clone())
        } else {
            None
        }
    };
    json.filter_map(|key, value| {
        if state.by_project.contains(key) {
            non_empty(value.filter_map(|_, project| non_empty(project.filter_map(reviewed))))
        } else {
            reviewed(key, value)
        }
    })
}

fn non_empty(json: Json) -> Option<Json> {
    match json.value()? {
        Value::Object(members) if members.is_empty() => None,
        Value::Array(items) if items.is_empty() => None,
        _ => Some(json),
    }
}
