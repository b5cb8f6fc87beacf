//! The styles of vetto's own widgets. The agent's colours are never touched.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use crate::policy::Error;
use crate::policy::toml_file::{TomlFile, unknown};
use crate::state::Tone;

/// The first is the default, and the base of all others.
const BUILT_IN: [(&str, &str); 4] = [
    ("terminal", include_str!("../../themes/terminal.toml")),
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
];

const MODIFIERS: [(&str, Modifier); 5] = [
    ("bold", Modifier::BOLD),
    ("dim", Modifier::DIM),
    ("italic", Modifier::ITALIC),
    ("underline", Modifier::UNDERLINED),
    ("reverse", Modifier::REVERSED),
];
const COLOURS: [&str; 8] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

/// A `[styles]` table.
pub type Styles = BTreeMap<Spanned<String>, Spanned<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThemeFile {
    /// The built-in theme that this one differs from.
    base: Option<Spanned<String>>,
    #[serde(default)]
    styles: Styles,
}

macro_rules! theme {
    ($($name:ident),*) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Theme {
            $(pub $name: Style),*
        }

        impl Theme {
            const NAMES: &[&str] = &[$(stringify!($name)),*];

            fn style_mut(&mut self, name: &str) -> Option<&mut Style> {
                match name {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }
        }
    };
}

theme!(
    text, faint, border, heading, accent, key, good, warning, danger, alarm, request, selected, bar
);

impl Theme {
    pub fn tone(&self, tone: Tone) -> Style {
        match tone {
            Tone::Dim => self.faint,
            Tone::Plain => Style::new(),
            Tone::Good => self.good,
            Tone::Warn => self.warning,
            Tone::Bad => self.danger,
        }
    }

    pub fn terminal() -> Result<Self, Error> {
        let mut theme = Self::default();
        theme.apply_built_in(BUILT_IN[0].0).map(|_| theme)
    }

    /// The built-in theme `name`, if there is one, changed by the user's `file`, if there is one.
    /// `None` if there is neither.
    pub fn named(name: &str, file: Option<&TomlFile>) -> Result<Option<Self>, Error> {
        let mut theme = Self::terminal()?;
        let built_in = theme.apply_built_in(name)?;
        let Some(file) = file else { return Ok(built_in.then_some(theme)) };
        theme.apply_file(file)?;
        Ok(Some(theme))
    }

    /// The error message for an unknown theme `name`.
    pub fn unknown(name: &str) -> String {
        unknown("theme", name, BUILT_IN.map(|(name, _)| name))
    }

    fn apply_built_in(&mut self, name: &str) -> Result<bool, Error> {
        let found = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let Some((name, text)) = found else { return Ok(false) };
        self.apply_file(&TomlFile { path: name.into(), text: (*text).to_owned() }).map(|()| true)
    }

    fn apply_file(&mut self, file: &TomlFile) -> Result<(), Error> {
        let ThemeFile { base, styles } = file.parse_any_case()?;
        if let Some(base) = base
            && !self.apply_built_in(base.get_ref())?
        {
            return Err(file.error(base.span(), Self::unknown(base.get_ref())));
        }
        self.apply(&styles, file)
    }

    /// Replaces the styles that `styles`, a table of `file`, names.
    pub fn apply(&mut self, styles: &Styles, file: &TomlFile) -> Result<(), Error> {
        for (name, words) in styles {
            let Some(style) = self.style_mut(&name.get_ref().to_lowercase()) else {
                let message = unknown("style", name.get_ref(), Self::NAMES.iter().copied());
                return Err(file.error(name.span(), message));
            };
            *style = parse(words.get_ref()).map_err(|message| file.error(words.span(), message))?;
        }
        Ok(())
    }

    /// For `NO_COLOR`: the default theme with only its bold, dim and reverse attributes.
    pub fn colourless() -> Result<Self, Error> {
        let mut theme = Self::terminal()?;
        for name in Self::NAMES {
            if let Some(style) = theme.style_mut(name) {
                (style.fg, style.bg) = (None, None);
            }
        }
        Ok(theme)
    }
}

/// Reads words such as `white on #c2302a bold`.
fn parse(text: &str) -> Result<Style, String> {
    let text = text.to_lowercase();
    let mut words = text.split_whitespace().map(|word| word.trim_end_matches(','));
    let mut style = Style::new();
    while let Some(word) = words.next() {
        style = match MODIFIERS.iter().find(|(name, _)| *name == word) {
            Some((_, modifier)) => style.add_modifier(*modifier),
            None if word == "on" => style.bg(colour(words.next().ok_or("`on` needs a colour")?)?),
            None if style.fg.is_some() => {
                colour(word)?;
                return Err(format!("`{word}` is a second colour; a background is `on {word}`"));
            }
            None => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

fn colour(word: &str) -> Result<Color, String> {
    word.parse().map_err(|_| {
        if word.starts_with(|c: char| c == '#' || c.is_ascii_digit()) {
            format!("`{word}` is not a colour; write #rrggbb, or a number from 0 to 255")
        } else {
            unknown("word", word, COLOURS.into_iter().chain(MODIFIERS.map(|(name, _)| name)))
        }
    })
}
