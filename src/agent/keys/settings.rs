//! Reads an agent's settings on the host, from the sources that its preset lists.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::schema::{KeyRules, Source};
use crate::agent::host_files::{source, unwritable_path};
use crate::agent::{Preset, path_inside, path_on_host};
use crate::formats::{self, Format, NotUnderstood, Value};
use crate::fs::read_no_symlinks;
use crate::policy::{Places, Policy};

/// Where a setting is written, and so how the sandbox would come to see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    Arguments,
    Variable(String),
    /// A file that is copied into the private home: its path there, and the value's key in it.
    Copy(PathBuf, String),
    /// Any other file. The sandbox sees it as the policy says.
    File,
}

#[derive(Clone)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub holder: Holder,
    /// The file that it comes from, for messages.
    pub file: Option<String>,
    /// No session can have written it.
    pub trusted: bool,
}

#[derive(Default)]
pub struct Settings {
    /// A later one overrides an earlier one of the same name.
    pub all: Vec<Setting>,
    /// The environment, with the variables of the user's dotenv files, which the sandbox lacks.
    pub variables: BTreeMap<String, String>,
    /// The user's settings that the agent skips because a file in the project comes first.
    pub skipped: Vec<Setting>,
    /// The user's files that could not be read, and why.
    pub unread: Vec<(String, NotUnderstood)>,
}

/// What settings are read from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub preset: &'a Preset,
    pub policy: &'a Policy,
    pub places: &'a Places,
    pub environment: &'a BTreeMap<String, String>,
    /// The agent's own arguments.
    pub arguments: &'a [String],
}

impl Settings {
    pub fn read(inputs: Inputs) -> Self {
        let Inputs { preset, places, environment, .. } = inputs;
        let (rules, mut settings) = (&preset.keys, Self::default());
        let only_environment = [Source::Named("environment".into())];
        for source in if rules.sources.is_empty() { &only_environment } else { &rules.sources[..] }
        {
            match source {
                Source::Nearest { nearest } => settings.add_nearest(nearest, inputs),
                Source::Named(name) if name == "environment" => {
                    environment.iter().for_each(|(name, it)| settings.add_variable(name, it, None));
                }
                Source::Named(name) if name.starts_with('$') => settings.add_json(&name[1..]),
                Source::Named(name) if name.starts_with("~/") => {
                    let inside = path_inside(name, places);
                    let copy = preset.settings.contains(name).then_some(&*inside);
                    settings.add_file(&path_on_host(preset, &inside, places), copy, inputs);
                }
                Source::Named(name) => {
                    let mut paths = vec![places.project.join(name), places.cwd.join(name)];
                    paths.dedup();
                    paths.iter().for_each(|path| settings.add_file(path, None, inputs));
                }
            }
        }
        settings.add_arguments(inputs.arguments, &preset.told.variadic);
        settings.all = settings.all.into_iter().flat_map(|it| with_items(it, rules)).collect();
        settings
    }

    /// The settings in the one file at `path`.
    pub fn of_file(path: &Path, inputs: Inputs) -> Self {
        let mut settings = Self::default();
        settings.add_file(path, None, inputs);
        settings
    }

    /// The setting in force, among the user's own if `trusted_only`. An empty value is none.
    pub fn get(&self, name: &str, trusted_only: bool) -> Option<&Setting> {
        let mut all = self.all.iter().filter(|it| it.trusted || !trusted_only);
        all.rfind(|it| it.name == name).filter(|it| !it.value.trim().is_empty())
    }

    /// Every value that the user's own settings give to one of `names`, in order.
    pub fn values<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a str> {
        self.all.iter().filter(|it| it.trusted && names.contains(&it.name)).map(|it| &*it.value)
    }

    /// Whether the user's own settings have the table `name`.
    pub fn has_table(&self, name: &str) -> bool {
        self.beneath(name).any(|(setting, _)| setting.trusted)
    }

    /// The settings in the table `name`, each with the rest of its key.
    pub fn beneath(&self, name: &str) -> impl Iterator<Item = (&Setting, &str)> {
        let prefix = format!("{name}.");
        self.all.iter().filter_map(move |it| Some((it, it.name.strip_prefix(&prefix)?)))
    }

    fn add_trusted(&mut self, name: &str, value: &str, holder: Holder, file: Option<String>) {
        let (name, value) = (name.to_owned(), value.to_owned());
        self.all.push(Setting { name, value, holder, file, trusted: true });
    }

    fn add_variable(&mut self, name: &str, value: &str, file: Option<String>) {
        self.variables.insert(name.to_owned(), value.to_owned());
        self.add_trusted(name, value, Holder::Variable(name.to_owned()), file);
    }

    fn add_json(&mut self, variable: &str) {
        let Some(text) = self.variables.get(variable) else { return };
        match Format::Json.read(text) {
            Ok(document) => document.values.iter().for_each(|it| {
                self.add_trusted(&it.key, &it.text, Holder::Variable(variable.to_owned()), None)
            }),
            Err(why) => self.unread.push((format!("${variable}"), why)),
        }
    }

    /// Takes each option with the word after it, or with what follows its `=`. A `variadic` option
    /// takes every word up to the next option.
    pub fn add_arguments(&mut self, arguments: &[String], variadic: &[String]) {
        for (index, word) in arguments.iter().enumerate().take_while(|(_, word)| *word != "--") {
            if word.starts_with('-') {
                let next = arguments.get(index + 1).map_or("", String::as_str);
                let (name, value) = word.split_once('=').unwrap_or((word, next));
                self.add_trusted(name, value, Holder::Arguments, None);
                if variadic.contains(word) {
                    let rest = arguments[index + 1..].iter().take_while(|it| !it.starts_with('-'));
                    rest.skip(1).for_each(|it| self.add_trusted(name, it, Holder::Arguments, None));
                }
            }
        }
    }

    fn add_nearest(&mut self, names: &[String], inputs: Inputs) {
        let Inputs { preset, places, .. } = inputs;
        let above = places.cwd.ancestors().flat_map(|it| names.iter().map(|name| it.join(name)));
        let in_home = names.iter().map(|name| path_on_host(preset, Path::new(name), places));
        let mut found = above.chain(in_home).filter(|path| path.is_file());
        let Some(first) = found.next() else { return };
        self.add_file(&first, None, inputs);
        if !is_users_own(&first, inputs)
            && let Some(own) = found.find(|path| is_users_own(path, inputs))
        {
            self.skipped = Self::of_file(&own, inputs).all;
        }
    }

    /// `copy` is the file's path in the private home, if it is copied there.
    fn add_file(&mut self, path: &Path, copy: Option<&Path>, inputs: Inputs) {
        let Inputs { preset, policy, places, .. } = inputs;
        let Some(real) = source(path, policy, places).filter(|real| real.is_file()) else { return };
        let trusted = is_users_own(path, inputs);
        let (file, format) = (places.shorten(path).to_string(), format_of(path));
        let content = read_no_symlinks(&real, formats::MAX_BYTES + 1);
        let values = content.map_err(|_| NotUnderstood::Unreadable);
        let values = match values.and_then(|content| Ok(parse(&content, format)?.1)) {
            Ok(values) => values,
            Err(why) if trusted || copy.is_some() => return self.unread.push((file, why)),
            Err(_) => return,
        };
        let prefix = preset.keys.variables_at.as_ref().map(|table| format!("{table}."));
        for Value { key, text: value, .. } in values {
            if trusted && format == Format::Lines {
                self.add_variable(&key, &value, Some(file.clone()));
                continue;
            }
            let name = prefix.as_ref().and_then(|it| key.strip_prefix(it)).unwrap_or(&key).into();
            let holder = copy.map_or(Holder::File, |path| Holder::Copy(path.to_owned(), key));
            self.all.push(Setting { name, value, holder, file: Some(file.clone()), trusted });
        }
    }
}

/// Whether neither this session nor one in a project around this one can write `path`.
fn is_users_own(path: &Path, inputs: Inputs) -> bool {
    let Inputs { policy, places, .. } = inputs;
    let around = places.project.ancestors().take_while(|folder| !places.home.starts_with(folder));
    let has_had_a_session =
        |folder: &Path| Places { project: folder.to_owned(), ..places.clone() }.store().exists();
    unwritable_path(path, policy, places).is_some()
        && !around.filter(|folder| path.starts_with(folder)).any(has_had_a_session)
}

pub fn format_of(path: &Path) -> Format {
    match path.extension().and_then(|it| it.to_str()) {
        Some("json" | "jsonc") => Format::Json,
        Some("toml") => Format::Toml,
        Some("yaml" | "yml") => Format::Yaml,
        _ => Format::Lines,
    }
}

/// The text of `content` without its byte order mark, and the values in that.
pub fn parse(content: &[u8], format: Format) -> Result<(&str, Vec<Value>), NotUnderstood> {
    let text = formats::text(content)?.trim_start_matches('\u{feff}');
    Ok((text, format.read(text)?.values))
}

/// `setting`, followed by its items if it is a list.
fn with_items(setting: Setting, rules: &KeyRules) -> Vec<Setting> {
    let Some(list) = rules.lists.get(&setting.name) else { return vec![setting] };
    let items = match &list.separator {
        Some(separator) => setting.value.split(separator).collect(),
        None => vec![&*setting.value],
    };
    let items = items.iter().filter_map(|item| item.split_once(['=', ':'])).map(|(name, value)| {
        let name = name.trim();
        Setting {
            name: list.each.replace("{item}", name).replace("{ITEM}", &name.to_uppercase()),
            value: value.trim().trim_matches(['"', '\'']).to_owned(),
            ..setting.clone()
        }
    });
    [setting.clone()].into_iter().chain(items).collect()
}
