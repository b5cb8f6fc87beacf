//! What a terminal shows at one moment, with its secrets masked.

use ratatui::layout::Rect;

use super::paint::{Addressing, Painter};
use super::redacted_screen::RedactedScreen;
use super::row::Row;
use crate::redact::Redactor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

impl Size {
    /// The nearest size that a grid can have: room for a wide glyph, and bounded memory.
    pub fn clamped(self) -> Self {
        Self { columns: self.columns.clamp(2, 1024), rows: self.rows.clamp(1, 512) }
    }
}

impl Default for Size {
    fn default() -> Self {
        Self { columns: 80, rows: 24 }
    }
}

impl From<Rect> for Size {
    fn from(area: Rect) -> Self {
        Self { columns: area.width, rows: area.height }.clamped()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// One past the last column when the next glyph will wrap.
    pub column: usize,
    pub row: usize,
    pub visible: bool,
}

#[derive(Clone, Debug)]
pub struct Screen {
    pub(super) columns: u16,
    pub(super) rows: Vec<Row>,
    pub(super) cursor: Cursor,
}

impl Screen {
    pub(super) fn blank(size: Size) -> Self {
        let rows = vec![Row::default(); size.rows.into()];
        Self { columns: size.columns, rows, cursor: Cursor::default() }
    }

    /// What a terminal of `size` shows after `output`.
    pub fn from_ansi(size: Size, output: &[u8]) -> Self {
        let mut redacted = RedactedScreen::new(size, Redactor::default(), true);
        redacted.feed(output, &mut ());
        redacted.refresh(&mut ());
        redacted.screen().clone()
    }

    /// The output that makes a blank terminal of the same size show this screen.
    pub fn to_ansi(&self) -> String {
        let mut painter = Painter::new(self.size(), Addressing::Absolute);
        painter.paint(self);
        String::from_utf8_lossy(&painter.out).into_owned()
    }

    pub fn size(&self) -> Size {
        Size { columns: self.columns, rows: self.rows.len() as u16 }
    }

    /// A line for each row, without trailing blanks.
    pub fn text(&self) -> String {
        self.rows.iter().map(|row| row.text().trim_end_matches(' ').to_owned() + "\n").collect()
    }

    /// The number of rows up to the last one that is not blank.
    pub fn used_height(&self) -> usize {
        self.rows.iter().rposition(|row| !row.content().is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn used_rows(&self) -> &[Row] {
        &self.rows[..self.used_height()]
    }

    /// The first row to show where only `height` fit, so that the latest output is in view.
    pub(super) fn first_row_within(&self, height: usize) -> usize {
        if height >= self.rows.len() {
            return 0;
        }
        self.used_height().saturating_sub(height)
    }
}
