//! Keys: their names, and the legacy, `modifyOtherKeys` and kitty encodings of them.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    Char(char),
    Enter,
    Tab,
    Backspace,
    Esc,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
    Insert,
    Delete,
    F(u8),
}

const NAMES: [(&str, Code); 15] = [
    ("space", Code::Char(' ')),
    ("enter", Code::Enter),
    ("tab", Code::Tab),
    ("backspace", Code::Backspace),
    ("esc", Code::Esc),
    ("up", Code::Up),
    ("down", Code::Down),
    ("left", Code::Left),
    ("right", Code::Right),
    ("home", Code::Home),
    ("end", Code::End),
    ("pageup", Code::PageUp),
    ("pagedown", Code::PageDown),
    ("insert", Code::Insert),
    ("delete", Code::Delete),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mods {
    pub shift: bool,
    pub alt: bool,
    pub ctrl: bool,
}

/// The same key is equal in every encoding. Shift is part of a character: `G`, never `shift-g`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub code: Code,
    pub mods: Mods,
}

impl From<Code> for Key {
    fn from(code: Code) -> Self {
        Self { code, mods: Mods::default() }
    }
}

impl Key {
    fn new(mut code: Code, mut mods: Mods) -> Self {
        if let Code::Char(character) = &mut code
            && std::mem::take(&mut mods.shift)
        {
            *character = character.to_uppercase().next().unwrap_or(*character);
        }
        Self { code, mods }
    }

    /// The character that the key types.
    pub fn text(self) -> Option<char> {
        match self.code {
            Code::Char(character) if !self.mods.ctrl && !self.mods.alt => Some(character),
            _ => None,
        }
    }

    /// The key that sends `character` by itself.
    pub(super) fn plain(character: char) -> Self {
        let control = |letter: u8| Self {
            code: Code::Char(letter.to_ascii_lowercase().into()),
            mods: Mods { ctrl: true, ..Mods::default() },
        };
        match character {
            '\r' => Code::Enter.into(),
            '\t' => Code::Tab.into(),
            '\x1b' => Code::Esc.into(),
            '\x7f' => Code::Backspace.into(),
            '\0' => control(b' '),
            '\x01'..' ' => control(character as u8 + b'@'),
            _ => Code::Char(character).into(),
        }
    }

    /// The key of a control sequence. `number(i, j)` is part `j` of its parameter `i`.
    pub(super) fn of_sequence(
        number: impl Fn(usize, usize) -> Option<u32>,
        last: u8,
    ) -> Option<Self> {
        // Caps Lock and Num Lock change nothing here, and Super, Hyper or Meta make another key.
        let bits = number(1, 0).unwrap_or(1).saturating_sub(1) & !(64 | 128);
        let mut mods = Mods { shift: bits & 1 != 0, alt: bits & 2 != 0, ctrl: bits & 4 != 0 };
        let character =
            |value: u32| char::from_u32(value).map(|character| Self::plain(character).code);
        let code = match (last, number(0, 0).unwrap_or(1)) {
            _ if bits > 7 => return None,
            (b'A', _) => Code::Up,
            (b'B', _) => Code::Down,
            (b'C', _) => Code::Right,
            (b'D', _) => Code::Left,
            (b'H', _) | (b'~', 1 | 7) => Code::Home,
            (b'F', _) | (b'~', 4 | 8) => Code::End,
            (b'M', _) | (b'u', 57414) => Code::Enter,
            (b'P'..=b'S', _) => Code::F(last - b'O'),
            (b'Z', _) => {
                mods.shift = true;
                Code::Tab
            }
            (b'~', 2) => Code::Insert,
            (b'~', 3) => Code::Delete,
            (b'~', 5) => Code::PageUp,
            (b'~', 6) => Code::PageDown,
            (b'~', value @ 11..=15) => Code::F(value as u8 - 10),
            (b'~', value @ 17..=21) => Code::F(value as u8 - 11),
            (b'~', value @ 23..=24) => Code::F(value as u8 - 12),
            (b'~', 27) => character(number(2, 0)?)?,
            (b'u', 57344..=63743) => return None,
            // With Ctrl, a key of a non-Latin layout counts as the one in its place on the US layout.
            (b'u', value @ 128..) if mods.ctrl => character(number(0, 2).unwrap_or(value))?,
            (b'u', value) if mods.shift => character(number(0, 1).unwrap_or(value))?,
            (b'u', value) => character(value)?,
            _ => return None,
        };
        Some(Self::new(code, mods))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a key; write one such as `x`, `G`, `ctrl-\\`, `alt-enter`, `pageup` or `f5`")]
pub struct UnknownKey(String);

impl FromStr for Key {
    type Err = UnknownKey;

    fn from_str(text: &str) -> Result<Self, UnknownKey> {
        let (mut mods, mut name) = (Mods::default(), text);
        while let Some((modifier, rest)) =
            name.split_once(['-', '+']).filter(|(first, _)| !first.is_empty())
        {
            match modifier.to_lowercase().as_str() {
                "ctrl" => mods.ctrl = true,
                "alt" => mods.alt = true,
                "shift" => mods.shift = true,
                _ => return Err(UnknownKey(text.into())),
            }
            name = rest;
        }
        let character = name.parse::<char>().ok().filter(|character| !character.is_control());
        let character =
            character.map(|typed| if mods.ctrl { typed.to_ascii_lowercase() } else { typed });
        let named = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let function = name.strip_prefix(['f', 'F']).and_then(|number| number.parse().ok());
        let function = function.filter(|number| (1..=12).contains(number)).map(Code::F);
        let code = character.map(Code::Char).or(named.map(|(_, code)| *code)).or(function);
        Ok(Self::new(code.ok_or_else(|| UnknownKey(text.into()))?, mods))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held =
            [(self.mods.ctrl, "ctrl-"), (self.mods.alt, "alt-"), (self.mods.shift, "shift-")];
        let held: String = held.iter().filter(|(down, _)| *down).map(|(_, name)| *name).collect();
        let name = match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (None, Code::Char(character)) => character.to_string(),
            (None, Code::F(number)) => format!("f{number}"),
            (named, _) => named.map_or("", |(name, _)| name).to_owned(),
        };
        f.pad(&(held + &name))
    }
}
