//! The parts of a preset that say where an agent finds its keys, and where it sends them.
//!
//! A *setting* is a variable, a value in a file under its dotted key, or an option of the command
//! line with its dashes. All share one set of names.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::policy::hosts::BaseUrl;

/// The table `[keys]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct KeyRules {
    /// Where settings come from. A later source overrides an earlier one, and the command line
    /// overrides all. By default, there is only the environment.
    pub sources: Vec<Source>,
    /// In files, the table whose entries are variables.
    pub variables_at: Option<String>,
    /// Settings that hold `NAME=VALUE` or `NAME: VALUE` items.
    pub lists: BTreeMap<String, List>,
    /// The texts before and after a variable's name, where a value refers to that variable.
    pub variable_between: Option<(String, String)>,
    /// The same for the path of a file whose content is meant.
    pub file_between: Option<(String, String)>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Source {
    /// `environment`, a `$VARIABLE` that holds JSON, or a file. A relative path is looked up in the
    /// project's top folder and then in the working folder.
    Named(String),
    /// The first of these files in the working folder, in those above it, or in the home.
    Nearest { nearest: Vec<String> },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// The setting that an item stands for. `{item}` is its name, and `{ITEM}` that in upper case.
    pub each: String,
    /// What separates the items, if one value holds several.
    pub separator: Option<String>,
}

/// A model's API.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Provider {
    /// A table of the settings. There is one such provider for each `{name}` in it.
    pub for_each: Option<String>,
    /// The agent uses this provider if any of these holds: `SETTING=VALUE`, `SETTING=` for one that
    /// is not set, or `SETTING` for one that is. ` and ` joins several. With none,
    /// it may always use it.
    pub when: Vec<String>,
    /// The settings that hold a key. A final `*` stands for the name of the header that carries it.
    pub keys: Vec<String>,
    /// As `keys`, for settings that hold the name of a variable with a key.
    pub key_variables: Vec<String>,
    /// The settings that hold the base URL. The first one that is set counts.
    pub url_from: Vec<String>,
    /// The base URL when none of those is set.
    pub url: Option<BaseUrl>,
}

impl Provider {
    /// This provider, with `name` filled in.
    pub fn named(&self, name: &str) -> Self {
        let fill = |texts: &[String]| texts.iter().map(|it| it.replace("{name}", name)).collect();
        Self {
            for_each: None,
            when: fill(&self.when),
            keys: fill(&self.keys),
            key_variables: fill(&self.key_variables),
            url_from: fill(&self.url_from),
            url: self.url.clone(),
        }
    }
}
