//! The answers that Claude Code saves to `settings.local.json`, while that file is only held.
//!
//! It looks before it opens, so it misses a held file that the project lacks. It is then given the
//! rules as an argument, and what it saves next is added to them.

use std::ffi::OsString;

use serde_json::Value;

use crate::home::union_json;
use crate::policy::Places;
use crate::protect::{Content, Held};

/// Adds the held permission rules to the JSON that a preset passes as `--settings`.
pub fn pass_held_answers(argv: &mut [OsString], places: &Places) -> Option<()> {
    let [_, flag, settings, ..] = argv else { return None };
    if flag != "--settings" {
        return None;
    }
    let held = Held::of(places);
    let paths =
        [&places.cwd, &places.project].map(|folder| folder.join(".claude/settings.local.json"));
    let change = paths.iter().filter(|path| !path.exists()).find_map(|path| held.latest(path))?;
    let saved: Value = serde_json::from_slice(change.content.bytes()).ok()?;
    let permissions = serde_json::json!({ "permissions": saved.get("permissions")? }).to_string();
    let all = union_json(settings.as_encoded_bytes(), permissions.as_bytes())?.to_string();
    // An argument has room for 128 KiB.
    if all.len() < 100_000 {
        *settings = all.into();
    }
    Some(())
}

/// `earlier` with the settings of `later` added, if both are JSON.
pub fn added(earlier: &Content, later: &Content) -> Option<Content> {
    let all = union_json(earlier.bytes(), later.bytes())?;
    Some(Content::File { bytes: format!("{all:#}\n").into(), executable: false })
}
