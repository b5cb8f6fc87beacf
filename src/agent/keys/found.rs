//! Finds a provider's keys among the settings.

use std::path::Path;

use super::schema::Provider;
use super::settings::{Holder, Inputs, Setting, Settings};
use crate::agent::host_files::unwritable_path;
use crate::formats;
use crate::fs::read_no_symlinks;
use crate::redact::secret_parts;

/// A key, in the setting that holds it.
pub struct Found {
    /// Its value is the key.
    pub setting: Setting,
    /// The text that stands for the key where the setting is written.
    pub written: String,
    /// The header that carries it, if the user chose one.
    pub header: Option<String>,
    /// The file in the project that asks for this variable of the user's.
    pub asked_by: Option<String>,
}

/// Every key that `provider` names, also those that a later one overrides.
pub fn find_keys(provider: &Provider, settings: &Settings, inputs: Inputs) -> Vec<Found> {
    let mut found = Vec::new();
    for (patterns, names_variable) in [(&provider.keys, false), (&provider.key_variables, true)] {
        for (setting, header) in patterns.iter().flat_map(|it| matching(it, settings)) {
            let rules = &inputs.preset.keys;
            let written = setting.value.trim();
            let variable = between(written, &rules.variable_between).map(|(_, name, _)| name);
            if let Some(variable) = names_variable.then_some(written).or(variable) {
                let asked_by = if setting.trusted { None } else { setting.file.clone() };
                found.extend(matching(variable, settings).into_iter().map(|(it, _)| Found {
                    asked_by: asked_by.clone(),
                    ..Found::new(it, it.value.trim(), header)
                }));
            } else if let Some((_, path, _)) = between(written, &rules.file_between) {
                let key = key_in_file(path, setting, inputs);
                found.extend(key.map(|key| Found::new(setting, key.trim(), header)));
            } else if header.is_none_or(|header| is_secret_header(header, written)) {
                found.push(Found::new(setting, written, header));
            }
        }
    }
    // What the user typed on the command line passes as it is.
    found.retain(|it| !it.setting.value.is_empty() && it.setting.holder != Holder::Arguments);
    found
}

impl Found {
    fn new(setting: &Setting, key: &str, header: Option<&str>) -> Self {
        Self {
            setting: Setting { value: key.to_owned(), ..setting.clone() },
            written: setting.value.trim().to_owned(),
            header: header.map(str::to_ascii_lowercase),
            asked_by: None,
        }
    }
}

/// The settings that `pattern` names, each with what its final `*` stands for.
fn matching<'a>(pattern: &str, settings: &'a Settings) -> Vec<(&'a Setting, Option<&'a str>)> {
    match pattern.strip_suffix(".*") {
        Some(table) => settings.beneath(table).map(|(it, header)| (it, Some(header))).collect(),
        None => settings.all.iter().filter(|it| it.name == pattern).map(|it| (it, None)).collect(),
    }
}

/// The texts before, between and after the first pair of `marks` in `text`.
pub fn between<'a>(
    text: &'a str,
    marks: &Option<(String, String)>,
) -> Option<(&'a str, &'a str, &'a str)> {
    let (open, close) = marks.as_ref()?;
    let (before, rest) = text.split_once(open)?;
    let (inner, after) = rest.split_once(close)?;
    Some((before, inner, after))
}

/// The content of the file that one of the user's own settings names.
fn key_in_file(path: &str, setting: &Setting, inputs: Inputs) -> Option<String> {
    let Inputs { preset, policy, places, .. } = inputs;
    let (true, Holder::Copy(copy, _)) = (setting.trusted, &setting.holder) else { return None };
    let folder = crate::agent::path_on_host(preset, copy.parent()?, places);
    let real = unwritable_path(&places.expand(Path::new(path), &folder), policy, places)?;
    String::from_utf8(read_no_symlinks(&real, formats::MAX_BYTES).ok()?).ok()
}

/// Other headers name a team or a model. As keys, those words would be masked everywhere.
fn is_secret_header(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_long_word = |word: &str| word.len() >= 20 && word.bytes().any(|it| it.is_ascii_digit());
    ["auth", "key", "token", "secret", "pass", "cookie"].iter().any(|word| name.contains(word))
        || value.split(|it: char| !it.is_ascii_alphanumeric()).any(is_long_word)
        || !secret_parts("", value).is_empty()
}
