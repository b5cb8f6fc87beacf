//! The answers that Claude Code saves to `settings.local.json`, while that file is only held.
//!
//! It looks before it opens, so it misses a held file that the project lacks. It is then given the
//! rules as an argument, and what it saves next is added to them.

use std::ffi::OsString;

use serde_json::Value;

use crate::policy::Places;
use crate::protect::{Content, Held};

/// Adds the held permission rules to the JSON that a preset passes as `--settings`.
pub fn pass_held_answers(argv: &mut [OsString], places: &Places) -> Option<()> {
    let [_, flag, settings, ..] = argv else { return None };
    let mut given: Value =
        serde_json::from_str(settings.to_str().filter(|_| flag == "--settings")?).ok()?;
    let held = Held::of(places);
    let paths =
        [&places.cwd, &places.project].map(|folder| folder.join(".claude/settings.local.json"));
    let change = paths.iter().filter(|path| !path.exists()).find_map(|path| held.latest(path))?;
    let saved: Value = serde_json::from_slice(change.content.bytes()).ok()?;
    merge(&mut given, serde_json::json!({ "permissions": saved.get("permissions")? }));
    // An argument has room for 128 KiB.
    *settings = Some(given.to_string()).filter(|text| text.len() < 100_000)?.into();
    Some(())
}

/// `earlier` with the settings of `later` added, if both are JSON.
pub fn added(earlier: &Content, later: &Content) -> Option<Content> {
    let mut all = serde_json::from_slice(earlier.bytes()).ok()?;
    merge(&mut all, serde_json::from_slice(later.bytes()).ok()?);
    Some(Content::File { bytes: format!("{all:#}\n").into(), executable: false })
}

fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            from.into_iter()
                .for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(from)) => {
            let known: std::collections::HashSet<_> = into.iter().cloned().collect();
            into.extend(from.into_iter().filter(|item| !known.contains(item)));
        }
        (into, from) => *into = from,
    }
}
