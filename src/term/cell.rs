//! One place on the grid: a glyph and its style.

use std::num::NonZeroU32;

use super::intern::{CLUSTERS, LINKS};

/// A colour as the program named it, so that the user's palette still applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Color(u32);

/// A [`Color`], unpacked.
pub enum ColorKind {
    Default,
    /// One of the sixteen that have a short code.
    Named(u8),
    Indexed(u8),
    Rgb(u8, u8, u8),
}

impl From<ColorKind> for Color {
    fn from(shade: ColorKind) -> Self {
        Self(u32::from_be_bytes(match shade {
            ColorKind::Default => [0; 4],
            ColorKind::Named(index) => [1, 0, 0, index],
            ColorKind::Indexed(index) => [2, 0, 0, index],
            ColorKind::Rgb(red, green, blue) => [3, red, green, blue],
        }))
    }
}

impl Color {
    pub fn shade(self) -> ColorKind {
        match self.0.to_be_bytes() {
            [1, .., index] => ColorKind::Named(index),
            [2, .., index] => ColorKind::Indexed(index),
            [3, red, green, blue] => ColorKind::Rgb(red, green, blue),
            _ => ColorKind::Default,
        }
    }

    /// The nearest colour in xterm's palette of 256: one of its 6x6x6 cube, or of its 24 greys.
    pub fn indexed(self) -> Self {
        let ColorKind::Rgb(red, green, blue) = self.shade() else { return self };
        let wanted = [red, green, blue].map(i32::from);
        let steps = wanted.map(|value| if value < 48 { 0 } else { ((value - 35) / 40).max(1) });
        let cube = steps.map(|step| if step == 0 { 0 } else { 55 + 40 * step });
        let grey = ((wanted.iter().sum::<i32>() / 3 - 3) / 10).clamp(0, 23);
        let error = |shown: [i32; 3]| (0..3).map(|at| (shown[at] - wanted[at]).pow(2)).sum::<i32>();
        let index = if error([8 + 10 * grey; 3]) < error(cube) {
            232 + grey
        } else {
            16 + 36 * steps[0] + 6 * steps[1] + steps[2]
        };
        ColorKind::Indexed(index as u8).into()
    }
}

/// The bits of [`Style::flags`].
pub mod flag {
    pub const BOLD: u32 = 1;
    pub const DIM: u32 = 1 << 1;
    pub const ITALIC: u32 = 1 << 2;
    pub const BLINK: u32 = 1 << 3;
    pub const INVERSE: u32 = 1 << 4;
    pub const HIDDEN: u32 = 1 << 5;
    pub const STRUCK: u32 = 1 << 6;
    pub const OVERLINED: u32 = 1 << 7;
    /// The underline style, as a multiple of [`UNDERLINED`]: single, double, curly, dotted or
    /// dashed.
    pub const UNDERLINE: u32 = 7 << 8;
    pub const UNDERLINED: u32 = 1 << 8;
    /// The glyph is part of a secret.
    pub const SECRET: u32 = 1 << 11;
}

#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct Style {
    pub foreground: Color,
    pub background: Color,
    pub underline: Color,
    pub flags: u32,
    pub link: Option<Link>,
}

impl Style {
    #[inline(always)]
    pub fn to_words(self) -> [u32; 5] {
        let link = self.link.map_or(0, |link| link.0.get());
        [self.foreground.0, self.background.0, self.underline.0, self.flags, link]
    }

    pub fn from_words([foreground, background, underline, flags, link]: [u32; 5]) -> Self {
        let [foreground, background, underline] = [foreground, background, underline].map(Color);
        Self { foreground, background, underline, flags, link: NonZeroU32::new(link).map(Link) }
    }
}

/// Compares with one branch instead of five, since this runs for every cell that scrolls by.
impl PartialEq for Style {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let ([a, b, c, d, e], [v, w, x, y, z]) = (self.to_words(), other.to_words());
        (a ^ v) | (b ^ w) | (c ^ x) | (d ^ y) | (e ^ z) == 0
    }
}

/// The id of a hyperlink's target, which has passed the emulator's checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link(pub NonZeroU32);

impl Link {
    pub fn new(target: &str) -> Option<Self> {
        NonZeroU32::new(LINKS.id(target)).map(Self)
    }

    /// The target's URL. `None` if it has been evicted from the table of links.
    pub fn target(self) -> Option<std::sync::Arc<str>> {
        LINKS.text(self.0.get())
    }
}

/// A character, or a cluster of them, with its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Glyph(pub u32);

impl Glyph {
    const WIDE: u32 = 1 << 30;
    const CLUSTER: u32 = 1 << 31;
    pub const BLANK: Self = Self::narrow(' ');
    /// The right half of a wide glyph.
    pub const SPACER: Self = Self(0);
    /// What a secret's cells show.
    pub const MASK: Self = Self::narrow('•');

    #[inline]
    pub const fn narrow(character: char) -> Self {
        Self(character as u32)
    }

    pub fn new(text: &str, wide: bool) -> Self {
        let mut characters = text.chars();
        let glyph = match (characters.next(), characters.next()) {
            (Some(only), None) => Self::narrow(only),
            (None, _) => Self::BLANK,
            _ => Self(CLUSTERS.id(text) | Self::CLUSTER),
        };
        if wide { Self(glyph.0 | Self::WIDE) } else { glyph }
    }

    #[inline]
    pub fn is_wide(self) -> bool {
        self.0 & Self::WIDE != 0
    }

    pub fn is_cluster(self) -> bool {
        self.0 & Self::CLUSTER != 0
    }

    #[inline]
    pub fn width(self) -> usize {
        1 + usize::from(self.is_wide())
    }

    /// The glyph's byte, if it is printable ASCII.
    #[inline]
    pub fn ascii(self) -> Option<u8> {
        (0x20..0x7f).contains(&self.0).then_some(self.0 as u8)
    }

    /// Calls `with` on the glyph's text, which is empty for a spacer.
    pub fn with_text<T>(self, with: impl FnOnce(&str) -> T) -> T {
        let value = self.0 & !(Self::WIDE | Self::CLUSTER);
        if self.is_cluster() {
            return with(CLUSTERS.text(value).as_deref().unwrap_or("\u{fffd}"));
        }
        match char::from_u32(value) {
            None | Some('\0') => with(""),
            Some(character) => with(character.encode_utf8(&mut [0; 4])),
        }
    }

    /// The first character, without the marks that follow it.
    pub fn base(self) -> Option<char> {
        self.with_text(|text| text.chars().next())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub glyph: Glyph,
    pub style: Style,
}

impl Default for Cell {
    fn default() -> Self {
        Self::blank(Color::default())
    }
}

impl Cell {
    pub fn blank(background: Color) -> Self {
        Self { glyph: Glyph::BLANK, style: Style { background, ..Style::default() } }
    }

    #[inline]
    pub fn is_secret(&self) -> bool {
        self.style.flags & flag::SECRET != 0
    }
}

/// Appends the printable ASCII in `style` that `cells` start with, and returns its length. Most
/// text is such runs, and one is copied several times as fast as its cells one by one.
#[inline]
pub fn copy_run(cells: &[Cell], style: Style, out: &mut Vec<u8>) -> usize {
    let in_run = |cell: &&Cell| cell.glyph.ascii().is_some() && cell.style == style;
    let length = cells.iter().take_while(in_run).count();
    out.extend(cells[..length].iter().map(|cell| cell.glyph.0 as u8));
    length
}
