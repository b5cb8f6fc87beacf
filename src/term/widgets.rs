//! From ratatui's cells, which vetto's own widgets draw, to the grid's.

use ratatui::buffer::Cell as WidgetCell;
use ratatui::style::{Color as WidgetColor, Modifier};
use unicode_width::UnicodeWidthStr;

use super::cell::{Cell, Color, ColorKind, Glyph, Style, flag};
use super::row::Row;

const NAMED: [WidgetColor; 16] = {
    use WidgetColor::*;
    [
        Black,
        Red,
        Green,
        Yellow,
        Blue,
        Magenta,
        Cyan,
        Gray,
        DarkGray,
        LightRed,
        LightGreen,
        LightYellow,
        LightBlue,
        LightMagenta,
        LightCyan,
        White,
    ]
};

const MODIFIERS: [(Modifier, u32); 8] = [
    (Modifier::BOLD, flag::BOLD),
    (Modifier::DIM, flag::DIM),
    (Modifier::ITALIC, flag::ITALIC),
    (Modifier::UNDERLINED, flag::UNDERLINED),
    (Modifier::SLOW_BLINK, flag::BLINK),
    (Modifier::REVERSED, flag::INVERSE),
    (Modifier::HIDDEN, flag::HIDDEN),
    (Modifier::CROSSED_OUT, flag::STRUCK),
];

/// Replaces `row` by what widgets drew. No control character gets through.
pub fn import(drawn: &[WidgetCell], row: &mut Row) {
    let color = |color| {
        Color::from(match color {
            WidgetColor::Reset => ColorKind::Default,
            WidgetColor::Indexed(index) => ColorKind::Indexed(index),
            WidgetColor::Rgb(red, green, blue) => ColorKind::Rgb(red, green, blue),
            named => {
                ColorKind::Named(NAMED.iter().take_while(|other| **other != named).count() as u8)
            }
        })
    };
    row.clear();
    while let Some(cell) = drawn.get(row.cells.len()) {
        let set = MODIFIERS.iter().filter(|(modifier, _)| cell.modifier.contains(*modifier));
        let style = Style {
            foreground: color(cell.fg),
            background: color(cell.bg),
            underline: color(cell.underline_color),
            flags: set.map(|(_, flag)| flag).sum(),
            link: None,
        };
        let (column, text) = (row.cells.len(), cell.symbol());
        let glyph = match (text.as_bytes(), text.contains(char::is_control)) {
            (_, true) => Glyph::BLANK,
            (&[byte], _) => Glyph::narrow(byte.into()),
            _ => match text.width() {
                1 => Glyph::new(text, false),
                2.. if column + 1 < drawn.len() => Glyph::new(text, true),
                _ => Glyph::BLANK,
            },
        };
        row.put(column, Cell { glyph, style });
    }
}
