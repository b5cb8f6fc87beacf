//! Which key does what, after the user's changes.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::action::{ACTIONS, Action, KeyContext};
use crate::policy::Error;
use crate::policy::toml_file::{TomlFile, unknown};
use crate::term::{Code, Key};

/// The default prefix key. No supported agent uses it, nor does tmux.
const PREFIX: &str = "ctrl-\\";

/// A `[keys]` table.
pub type Bindings = BTreeMap<Spanned<String>, Spanned<KeyList>>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a key such as \"ctrl-q\", or a list of keys")]
pub enum KeyList {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Keymap {
    pub prefix: Key,
    /// The keys of each action, in the order of [`ACTIONS`].
    keys: Vec<Vec<Key>>,
}

fn parse<S: AsRef<str>>(names: &[S]) -> Result<Vec<Key>, String> {
    let key = |name: &S| name.as_ref().trim().parse::<Key>().map_err(|error| error.to_string());
    names.iter().map(key).collect()
}

impl Keymap {
    pub fn standard() -> Result<Self, Error> {
        let keys = ACTIONS.iter().map(|command| parse(command.keys)).collect::<Result<_, _>>();
        let prefix = parse(&[PREFIX]).map_err(Error::Invalid)?[0];
        Ok(Self { prefix, keys: keys.map_err(Error::Invalid)? })
    }

    /// Applies `prefix` and `bindings`, which are from `file`.
    pub fn apply(
        &mut self,
        prefix: Option<&Spanned<String>>,
        bindings: &Bindings,
        file: &TomlFile,
    ) -> Result<(), Error> {
        let mut changed = Vec::new();
        for (name, keys) in bindings {
            let wanted = name.get_ref().to_lowercase().replace('_', "-");
            let Some(command) = ACTIONS.iter().find(|command| command.name == wanted) else {
                let names = ACTIONS.iter().map(|command| command.name);
                return Err(file.error(name.span(), unknown("command", name.get_ref(), names)));
            };
            let parsed = match keys.get_ref() {
                KeyList::One(key) => parse(&[key]),
                KeyList::Many(keys) => parse(keys),
            };
            self.keys[command.action as usize] =
                parsed.map_err(|message| file.error(keys.span(), message))?;
            changed.push((command.action, keys.span()));
        }
        if let Some(prefix) = prefix {
            let set = self.set_prefix(prefix.get_ref());
            set.map_err(|message| file.error(prefix.span(), message))?;
        }
        changed.into_iter().try_for_each(|(action, span)| {
            self.clash(action).map_or(Ok(()), |message| Err(file.error(span, message)))
        })
    }

    fn set_prefix(&mut self, name: &str) -> Result<(), String> {
        let key = parse(&[name])?[0];
        // Otherwise plain typing could answer a request.
        if !(key.mods.ctrl || key.mods.alt || matches!(key.code, Code::F(_))) {
            return Err(format!("`{key}` is ordinary typing; use a key like \"ctrl-q\" or \"f5\""));
        }
        if let Some(taken) = ACTIONS.iter().find(|other| self.keys(other.action).contains(&key)) {
            return Err(format!("`{key}` is the key of `{}`; give that another", taken.name));
        }
        self.prefix = key;
        Ok(())
    }

    /// An error message if one of `action`'s keys has another meaning in the same context.
    fn clash(&self, action: Action) -> Option<String> {
        if self.keys(action).contains(&self.prefix) {
            return Some(format!("`{}` is the prefix", self.prefix));
        }
        let contexts = action.info().contexts;
        let others = ACTIONS.iter().filter(|other| other.action != action);
        let mut rivals = others.filter(|other| other.contexts.iter().any(|c| contexts.contains(c)));
        rivals.find_map(|rival| {
            let key = self.keys(action).iter().find(|key| self.keys(rival.action).contains(key))?;
            Some(format!("`{key}` is also the key of `{}`; give that another, or []", rival.name))
        })
    }

    pub fn keys(&self, action: Action) -> &[Key] {
        &self.keys[action as usize]
    }

    pub fn action(&self, context: KeyContext, key: Key) -> Option<Action> {
        let here = ACTIONS.iter().filter(|command| command.contexts.contains(&context));
        here.map(|command| command.action).find(|&action| self.keys(action).contains(&key))
    }

    /// `action`'s first key as a hint shows it, unless it has none.
    pub fn label(&self, action: Action) -> Option<String> {
        self.keys(action).first().map(|&key| label(key))
    }
}

/// `Ctrl-\`, `Enter`, `←` or `G`.
pub fn label(key: Key) -> String {
    let name = key.to_string();
    let capital = |word: &str| match word {
        "left" => "←".to_owned(),
        "right" => "→".to_owned(),
        "up" => "↑".to_owned(),
        "down" => "↓".to_owned(),
        "pageup" => "PgUp".to_owned(),
        "pagedown" => "PgDn".to_owned(),
        _ if word.len() > 1 && word.is_ascii() => word[..1].to_uppercase() + &word[1..],
        _ => word.to_owned(),
    };
    name.split('-').map(capital).collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_standard_key_means_two_things_in_one_place() {
        let keymap = Keymap::standard().unwrap();
        for command in ACTIONS {
            assert_eq!(keymap.clash(command.action), None, "{}", command.name);
        }
    }

    #[test]
    fn the_manual_names_every_command() {
        let manual = include_str!("../../docs/keys.md");
        for command in ACTIONS {
            assert!(manual.contains(&format!("| `{}` |", command.name)), "{}", command.name);
        }
    }
}
