//! The user's theme and keys, from `tui.toml` in vetto's home.

use std::path::Path;

use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::Spanned;

use crate::policy::Error;
use crate::policy::toml_file::TomlFile;
use crate::ui::keymap::{Bindings, Keymap};
use crate::ui::theme::{Styles, Theme};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct SettingsFile {
    theme: Option<Spanned<String>>,
    prefix: Option<Spanned<String>>,
    keys: Bindings,
    styles: Styles,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub theme: Theme,
    pub keymap: Keymap,
    /// For times of day.
    pub zone: TimeZone,
}

impl Settings {
    /// `theme` is the one named on the command line, which outranks `no_colour` and the file.
    pub fn load(vetto_home: &Path, theme: Option<&str>, no_colour: bool) -> Result<Self, Error> {
        let (path, themes) = (vetto_home.join("tui.toml"), vetto_home.join("themes"));
        let file = TomlFile::read(&path)?.unwrap_or(TomlFile { path, text: String::new() });
        let settings: SettingsFile = file.parse_any_case()?;
        let mut keymap = Keymap::standard()?;
        keymap.apply(settings.prefix.as_ref(), &settings.keys, &file)?;

        let mut chosen = match (theme, &settings.theme) {
            (Some(name), _) => {
                find_theme(name, &themes)?.ok_or_else(|| Error::Invalid(Theme::unknown(name)))?
            }
            (None, Some(name)) => find_theme(name.get_ref(), &themes)?
                .ok_or_else(|| file.error(name.span(), Theme::unknown(name.get_ref())))?,
            (None, None) => Theme::terminal()?,
        };
        chosen.apply(&settings.styles, &file)?;
        if no_colour && theme.is_none() {
            chosen = Theme::colourless()?;
        }
        Ok(Self { theme: chosen, keymap, zone: local_zone() })
    }
}

/// The theme called `name`: a file in `folder`, a built-in one, or a path. `None` if there is none.
fn find_theme(name: &str, folder: &Path) -> Result<Option<Theme>, Error> {
    let is_path = name.contains('/') || name.ends_with(".toml");
    let path = if is_path { name.into() } else { folder.join(format!("{name}.toml")) };
    Theme::named(name, TomlFile::read(&path)?.as_ref())
}

/// The local time zone. [`TimeZone::system`] is only the fallback: it first lists every zone's
/// file, which would delay the agent's start.
fn local_zone() -> TimeZone {
    if std::env::var_os("TZ").is_none()
        && let Ok(file) = std::fs::read("/etc/localtime")
        && let Ok(zone) = TimeZone::tzif("local", &file)
    {
        return zone;
    }
    TimeZone::system()
}

#[cfg(test)]
mod tests {
    use ratatui::style::{Color, Style};

    use super::*;
    use crate::ui::action::{Action, KeyContext};

    fn load(text: &str, theme: Option<&str>, no_colour: bool) -> Result<Settings, String> {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("tui.toml"), text).unwrap();
        std::fs::create_dir(home.path().join("themes")).unwrap();
        let mine = "base = 'light'\n[styles]\ngood = 'blue'";
        std::fs::write(home.path().join("themes/mine.toml"), mine).unwrap();
        Settings::load(home.path(), theme, no_colour).map_err(|error| error.to_string())
    }

    #[test]
    fn a_theme_overrides_only_what_it_names() {
        let light = load("", Some("light"), false).unwrap().theme;
        let text = "\u{feff}theme = 'mine'\r\n\r\n[styles]\r\nKey = 'Red on 17 BOLD'\r\n";
        let key = Style::new().fg(Color::Red).bg(Color::Indexed(17)).bold();
        let expected = Theme { good: Style::new().fg(Color::Blue), key, ..light.clone() };
        assert_eq!(load(text, None, false).unwrap().theme, expected);
        for name in ["terminal", "dark", "high-contrast"] {
            assert_ne!(load("", Some(name), false).unwrap().theme, light);
        }
    }

    #[test]
    fn without_colour_a_denial_still_stands_out() {
        let theme = load("theme = 'dark'", None, true).unwrap().theme;
        assert_eq!(theme.alarm, Style::new().bold().reversed());
    }

    #[test]
    fn keys_and_the_prefix_can_be_changed() {
        let text = "Prefix = 'ctrl-q'\n[KEYS]\nzoom = ['m', 'f2']\npause = 'z'";
        let keymap = load(text, None, false).unwrap().keymap;
        assert_eq!(keymap.prefix, "ctrl-q".parse().unwrap());
        assert_eq!(keymap.action(KeyContext::Prefix, "z".parse().unwrap()), Some(Action::Pause));
        assert_eq!(keymap.action(KeyContext::List, "f2".parse().unwrap()), Some(Action::Zoom));
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_a_suggestion() {
        for (text, expected) in [
            ("\ntheme = 'drak'", "tui.toml:2: unknown theme `drak`; did you mean `dark`?"),
            ("prefx = 'f5'", "tui.toml:1: unknown key `prefx`; did you mean `prefix`?"),
            ("Theme = 'dark'\ntheme = 'light'", "duplicate key"),
            ("prefix = 'y'", "tui.toml:1: `y` is ordinary typing"),
            ("[keys]\nzom = 'm'", "tui.toml:2: unknown command `zom`; did you mean `zoom`?"),
            ("[keys]\nzoom = 'y'", "tui.toml:2: `y` is also the key of `allow-once`"),
            ("[styles]\n\ngood = 'gren'", "tui.toml:3: unknown word `gren`; did you mean `green`?"),
            ("[styles]\ngod = 'red'", "tui.toml:2: unknown style `god`; did you mean `good`?"),
            ("[styles]\ngood = '#12'", "tui.toml:2: `#12` is not a colour"),
        ] {
            let error = load(text, None, false).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
