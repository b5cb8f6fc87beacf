//! The rows of one screen, its cursor, and the edits that a program can make to them.

use std::ops::Range;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::term::cell::{Cell, Glyph, Style};
use crate::term::row::{Row, reflow};
use crate::term::screen::Size;

/// Enough for the longest emoji. Further combining marks are dropped.
const MAX_CLUSTER_BYTES: usize = 40;

/// A row that has scrolled out of its region.
pub struct ScrolledRow {
    pub row: Row,
    /// Whether it belongs in the scrollback.
    pub kept: bool,
}

pub struct Grid {
    pub rows: Vec<Row>,
    pub columns: usize,
    /// Equal to `columns` when the next glyph will wrap.
    pub x: usize,
    pub y: usize,
    pub pen: Style,
    /// The rows that scroll.
    pub region: Range<usize>,
    pub autowrap: bool,
    pub insert: bool,
    pub alternate: bool,
    /// Rows that have scrolled out but are not yet scanned for secrets, oldest first. They were
    /// directly above row `scrolled_out_at`.
    pub scrolled_out: Vec<ScrolledRow>,
    pub scrolled_out_at: usize,
    /// Rows whose memory can be used again.
    pub spare: Vec<Row>,
}

impl Grid {
    pub fn new(size: Size, alternate: bool) -> Self {
        Self {
            rows: vec![Row::default(); size.rows.into()],
            columns: size.columns.into(),
            x: 0,
            y: 0,
            pen: Style::default(),
            region: 0..size.rows.into(),
            autowrap: true,
            insert: false,
            alternate,
            scrolled_out: Vec::new(),
            scrolled_out_at: 0,
            spare: Vec::new(),
        }
    }

    pub fn size(&self) -> Size {
        Size { columns: self.columns as u16, rows: self.rows.len() as u16 }
    }

    /// The cursor's column, on the screen even when a wrap is pending.
    pub fn column(&self) -> usize {
        self.x.min(self.columns - 1)
    }

    pub fn go(&mut self, x: usize, y: usize) {
        (self.x, self.y) = (x.min(self.columns - 1), y.min(self.rows.len() - 1));
    }

    pub fn up(&mut self, count: usize) {
        let top = if self.y >= self.region.start { self.region.start } else { 0 };
        self.go(self.x, self.y.saturating_sub(count).max(top));
    }

    pub fn down(&mut self, count: usize) {
        let end = if self.y < self.region.end { self.region.end } else { self.rows.len() };
        self.go(self.x, (self.y + count).min(end - 1));
    }

    pub fn print_ascii(&mut self, mut text: &[u8]) {
        while let [first, rest @ ..] = text {
            let (x, style) = (self.x, self.pen);
            let (fitting, more) = text.split_at(text.len().min(self.columns - x));
            if fitting.is_empty() || self.insert {
                self.place(Glyph::narrow(char::from(*first)));
                text = rest;
                continue;
            }
            let cells =
                fitting.iter().map(|byte| Cell { glyph: Glyph::narrow(char::from(*byte)), style });
            let row = &mut self.rows[self.y];
            if x == row.cells.len() {
                row.cells.extend(cells);
                row.stamp = 0;
            } else {
                row.open(x..x + fitting.len())
                    .iter_mut()
                    .zip(cells)
                    .for_each(|(old, new)| *old = new);
            }
            (self.x, text) = (x + fitting.len(), more);
        }
    }

    pub fn print(&mut self, character: char) {
        // These could reorder vetto's own text on the same row.
        let bidirectional = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if bidirectional {
            return;
        }
        let Some(width) = character.width() else { return };
        if character.is_ascii() || !self.join(character, width) && width > 0 {
            self.place(Glyph::new(character.encode_utf8(&mut [0; 4]), width > 1));
        }
    }

    fn place(&mut self, glyph: Glyph) {
        let width = glyph.width();
        if self.x + width > self.columns && self.autowrap {
            self.rows[self.y].wrapped = true;
            self.rows[self.y].stamp = 0;
            self.x = 0;
            self.line_feed();
        }
        self.x = self.x.min(self.columns - width);
        if self.insert {
            self.insert_cells(width);
        }
        self.rows[self.y].put(self.x, Cell { glyph, style: self.pen });
        self.x += width;
    }

    /// Adds `character` to the glyph before the cursor if the two form one, as a letter and its
    /// accent or the parts of an emoji do.
    fn join(&mut self, character: char, width: usize) -> bool {
        let row = &mut self.rows[self.y];
        let before = row.cells.get(..self.x).unwrap_or_default();
        let Some(x) = before.iter().rposition(|cell| cell.glyph != Glyph::SPACER) else {
            return false;
        };
        let Cell { glyph, style } = before[x];
        let is_flag_half = |character| matches!(character, '\u{1f1e6}'..='\u{1f1ff}');
        let is_skin_tone = matches!(character, '\u{1f3fb}'..='\u{1f3ff}');
        let flag =
            is_flag_half(character) && !glyph.is_wide() && glyph.base().is_some_and(is_flag_half);
        if width > 0 && !flag && !is_skin_tone && !glyph.is_cluster() {
            return false;
        }
        let text = glyph.with_text(|text| format!("{text}{character}"));
        let joined_width = text.width();
        let apart = width > 0 && !flag && joined_width >= glyph.width() + width;
        if apart || text.len() > MAX_CLUSTER_BYTES {
            return false;
        }
        // A spacing mark has no width of its own to `wcwidth`, so only emoji grow.
        let grows = (flag || is_skin_tone || character == '\u{fe0f}') && joined_width > 1;
        let glyph = Glyph::new(&text, glyph.is_wide() || grows && x + 1 < self.columns);
        row.put(x, Cell { glyph, style });
        self.x = self.x.max(x + glyph.width());
        true
    }

    pub fn line_feed(&mut self) {
        if self.y + 1 == self.region.end {
            self.scroll_up(self.region.start, 1, true);
        } else if self.y + 1 < self.rows.len() {
            self.y += 1;
        }
    }

    pub fn reverse_line_feed(&mut self) {
        if self.y == self.region.start {
            self.scroll_down(self.y, 1);
        } else {
            self.y = self.y.saturating_sub(1);
        }
    }

    /// Moves the region's rows from `top` on up. With `keep`, those that leave the top of the main
    /// screen go to the scrollback, even from a region that ends above the bottom.
    pub fn scroll_up(&mut self, top: usize, count: usize, keep: bool) {
        let end = self.region.end;
        let count = count.min(end - top);
        let kept = keep && top == 0 && !self.alternate;
        for y in top..top + count {
            let row = std::mem::replace(&mut self.rows[y], self.spare.pop().unwrap_or_default());
            self.scrolled_out.push(ScrolledRow { row, kept });
            self.rows[y].clear();
            self.erase(y, 0..self.columns);
        }
        self.scrolled_out_at = top;
        self.rows[top..end].rotate_left(count);
    }

    pub fn scroll_down(&mut self, top: usize, count: usize) {
        let count = count.min(self.region.end - top);
        self.rows[top..self.region.end].rotate_right(count);
        self.erase_rows(top..top + count);
    }

    pub fn erase(&mut self, y: usize, columns: Range<usize>) {
        let (row, blank) = (&mut self.rows[y], Cell::blank(self.pen.background));
        let columns = columns.start..columns.end.min(self.columns);
        if columns.is_empty() {
            return;
        }
        row.wrapped &= columns.end < self.columns;
        if columns.end >= row.cells.len() && blank == Cell::default() && !row.wrapped {
            row.truncate(columns.start);
        } else {
            row.open(columns).fill(blank);
        }
    }

    pub fn erase_rows(&mut self, rows: Range<usize>) {
        rows.for_each(|y| self.erase(y, 0..self.columns));
    }

    pub fn insert_cells(&mut self, count: usize) {
        let (x, blank) = (self.column(), Cell::blank(self.pen.background));
        let row = &mut self.rows[self.y];
        row.open(x..x);
        row.cells.splice(x..x, std::iter::repeat_n(blank, count.min(self.columns - x)));
        row.truncate(self.columns);
    }

    pub fn delete_cells(&mut self, count: usize) {
        let x = self.column();
        let count = count.min(self.columns - x);
        self.rows[self.y].open(x..x + count);
        self.rows[self.y].cells.drain(x..x + count);
        self.erase(self.y, self.columns - count..self.columns);
    }

    /// Resizes the grid. The main screen is reflowed; the alternate one is cut, since its program
    /// will repaint it.
    pub fn resize(&mut self, size: Size) {
        let (columns, height) = (usize::from(size.columns), usize::from(size.rows));
        let last = self.rows.iter().rposition(|row| !row.content().is_empty());
        self.rows.truncate(last.unwrap_or(0).max(self.y) + 1);
        if self.alternate {
            for row in &mut self.rows {
                row.truncate(columns);
                row.wrapped &= columns == self.columns;
            }
        } else if columns != self.columns {
            let old = std::mem::take(&mut self.rows);
            (self.y, self.x) = reflow(old, columns, (self.y, self.x), |row| self.rows.push(row));
        }
        let excess = self.rows.len().saturating_sub(height).min(self.y);
        let kept = !self.alternate;
        self.scrolled_out.extend(self.rows.drain(..excess).map(|row| ScrolledRow { row, kept }));
        self.rows.resize_with(height, Row::default);
        (self.columns, self.region, self.scrolled_out_at) = (columns, 0..height, 0);
        (self.x, self.y) = (self.x.min(columns), (self.y - excess).min(height - 1));
    }
}
