//! What the agent changed in its copies of the user's settings, as changes for `vetto review`.

use std::io;
use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Change;
use super::json::Json;
use super::json::read_json;
use super::merge::merge;
use super::name_for;
use super::store::Store;
use crate::agent::State;
use crate::fs::regular_files;

/// Holds, for each file, the digest of the last change that was offered, so that none is offered twice.
const OFFERED: &str = "offered";
const SETTINGS: &str = "changed its own settings";

impl Store {
    /// What the agent changed in the settings at `top`.
    pub fn changed_settings(&self, top: &Path) -> io::Result<Vec<Change>> {
        let mut paths =
            [regular_files(&self.files, top)?, regular_files(&self.base, top)?].concat();
        paths.retain(|path| !self.generated(path) && !path.iter().any(|name| name == ".git"));
        paths.sort();
        paths.dedup();
        let mut changes = Vec::new();
        for path in paths {
            let (base, inside) = (self.base.read(&path)?, self.files.read(&path)?);
            if base != inside && !self.means_the_same(&path, &base, &inside) {
                changes.extend(self.change(&path, base.as_deref(), inside.as_deref(), SETTINGS)?);
            }
        }
        Ok(changes)
    }

    /// Whether two versions of a file differ only in layout and in the agent's bookkeeping.
    fn means_the_same(&self, path: &Path, a: &Option<Vec<u8>>, b: &Option<Vec<u8>>) -> bool {
        let meaning = |text: &Option<Vec<u8>>| match path.extension()?.to_str()? {
            "json" => Json::parse(text.as_deref().unwrap_or(b"{}"))?.value(),
            "toml" => {
                let mut table: toml::Table =
                    toml::from_slice(text.as_deref().unwrap_or_default()).ok()?;
                table.retain(|key, _| !self.preset.bookkeeping.contains(key));
                serde_json::to_value(table).ok()
            }
            _ => None,
        };
        meaning(a).is_some_and(|a| Some(a) == meaning(b))
    }

    /// What the agent changed under the keys of a state file that are worth a review. With a new
    /// login, those that describe it are.
    pub fn changed_state(&self, state: &State, logged_in: bool) -> io::Result<Option<Change>> {
        let path = self.inside(&state.path);
        let reviewed = |json: Json| {
            let filled = |json: Json| {
                let empty = |value: Value| {
                    value.as_object().is_some_and(|map| map.is_empty())
                        || value.as_array().is_some_and(Vec::is_empty)
                };
                (!json.value().is_none_or(empty)).then_some(json)
            };
            let keep = |key: &str, value: &Json| {
                let listed =
                    state.review.contains(key) || logged_in && state.with_login.contains(key);
                listed.then(|| value.clone()).and_then(filled)
            };
            json.filter(|key, value| match state.by_project.contains(key) {
                true => filled(value.filter(|_, entry| filled(entry.filter(keep)))),
                false => keep(key, value),
            })
        };
        let [base, inside] =
            [&self.base, &self.files].map(|side| read_json(&side, &path).map(reviewed));
        let text = |json: &Option<Json>| json.as_ref().map(|json| json.text(b""));
        let meaning =
            |json: &Option<Json>| json.clone().unwrap_or(Json::Object(Vec::new())).value();
        if inside.is_none() || meaning(&base) == meaning(&inside) {
            return Ok(None);
        }
        self.change(&path, text(&base).as_deref(), text(&inside).as_deref(), SETTINGS)
    }

    /// The host's file as it would be with the agent's change, unless that was offered before.
    pub fn change(
        &self,
        path: &Path,
        base: Option<&[u8]>,
        inside: Option<&[u8]>,
        what: &str,
    ) -> io::Result<Option<Change>> {
        let host = self.read_on_host(path)?;
        let content = match (inside, &host) {
            (Some(inside), Some(host)) => Some(merge(path, base, inside, host)),
            _ if host.as_deref() == base => inside.map(Vec::from),
            _ => host.clone(),
        };
        let marker = Path::new(OFFERED).join(name_for(path.as_os_str().as_encoded_bytes()));
        let digest = Sha256::digest(inside.unwrap_or_default());
        if content == host || self.top.read(&marker)?.as_deref() == Some(&digest[..]) {
            return Ok(None);
        }
        self.top.write(&marker, &digest[..])?;
        let path = self.source(path).unwrap_or_else(|| self.on_host(path));
        Ok(Some(Change { path, content, reason: format!("{} {what}", self.preset.name) }))
    }
}
