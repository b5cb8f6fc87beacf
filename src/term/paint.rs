//! Turns rows into the bytes that make a terminal show them, sending only what differs.

use std::io::Write;

use unicode_width::UnicodeWidthStr;

use super::cell::{Cell, Glyph, Style, copy_run};
use super::row::Row;
use super::screen::{Cursor, Screen, Size};
use super::sgr::{self, number};

/// Unchanged cells are written again when there are fewer of them than this, as a move is longer.
const MIN_SKIP: usize = 6;

/// How the painter moves the terminal's cursor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Addressing {
    /// The painter has the whole screen, and moves to absolute positions.
    Absolute,
    /// The painter starts wherever the cursor was, and moves relative to it. Moving down scrolls
    /// the terminal, so rows that leave enter its own scrollback, wrapped as it would wrap them.
    Relative,
    /// The painter has the whole screen, and rows scroll and wrap as with `Relative`.
    Scrolling,
}

pub struct Painter {
    pub out: Vec<u8>,
    /// The line ending to write: a bare line feed if the kernel adds the carriage return.
    pub newline: &'static [u8],
    moves: Addressing,
    columns: usize,
    shown: Vec<Row>,
    /// The terminal's cursor. The column is unknown after a glyph of doubtful width, and the row is
    /// negative after it has scrolled out of `shown`.
    x: Option<usize>,
    y: isize,
    pen: Style,
    /// The last row filled the terminal's, and the next glyph is to wrap.
    wrapping: bool,
    scrolled: bool,
}

impl Painter {
    /// For a terminal that is blank from its cursor on.
    pub fn new(size: Size, moves: Addressing) -> Self {
        Self {
            out: Vec::new(),
            newline: b"\r\n",
            moves,
            columns: size.columns.into(),
            shown: vec![Row::default(); size.rows.into()],
            x: Some(0),
            y: 0,
            pen: Style::default(),
            wrapping: false,
            scrolled: false,
        }
    }

    /// Writes `clear`, which must blank the terminal, and forgets what was painted.
    pub fn restart(&mut self, size: Size, moves: Addressing, clear: &str) {
        let mut out = std::mem::take(&mut self.out);
        out.extend(clear.bytes());
        *self = Self { out, newline: self.newline, ..Self::new(size, moves) };
    }

    /// Assumes that the terminal already shows `screen`.
    pub fn assume(&mut self, screen: &Screen) {
        self.restart(screen.size(), self.moves, "");
        self.shown.clone_from(&screen.rows);
        (self.x, self.y) = (Some(screen.cursor.column), screen.cursor.row as isize);
    }

    /// Follows the cursor over `typed`, which the terminal has echoed by itself.
    pub fn echoed(&mut self, typed: &[u8]) {
        let text = String::from_utf8_lossy(typed);
        let end = self.x.unwrap_or(0) + text.trim_end_matches('\n').width();
        let wraps = end.saturating_sub(1) / self.columns;
        self.y += (wraps + usize::from(text.ends_with('\n'))) as isize;
        self.x = Some(if text.ends_with('\n') { 0 } else { end - wraps * self.columns });
    }

    /// Paints `row` as the top row, and lets it scroll away.
    pub fn scroll(&mut self, row: &Row) {
        self.draw(0, row);
        self.shown[0].clear();
        self.shown.rotate_left(1);
        self.y -= 1;
        self.scrolled = true;
    }

    /// Paints `screen`, and leaves the terminal with its plain style and its cursor in place.
    pub fn paint(&mut self, screen: &Screen) {
        for (y, row) in screen.rows.iter().enumerate().take(self.shown.len()) {
            self.draw(y, row);
        }
        self.wrapping = false;
        self.set_pen(Style::default());
        let bottom = self.shown.len() as isize - 1;
        if self.scrolled && self.y < bottom {
            self.go(0, bottom as usize);
        }
        self.scrolled = false;
        let Cursor { column, row, .. } = screen.cursor;
        if (self.x, self.y) != (Some(column), row as isize) {
            self.go(column.min(self.columns - 1), row);
        }
    }

    /// Paints `rows` one below the other, and leaves the cursor at the start of a new row.
    pub fn print(&mut self, rows: &[Row]) {
        rows.iter().for_each(|row| self.scroll(row));
        self.set_pen(Style::default());
        self.go(0, 0);
    }

    fn draw(&mut self, y: usize, row: &Row) {
        let wrapping = std::mem::take(&mut self.wrapping);
        if self.shown[y].same_stamp(row) && !wrapping {
            return;
        }
        let mut old = std::mem::take(&mut self.shown[y]);
        let (new_cells, old_cells) = (row.content(), old.content());
        let wraps = self.moves != Addressing::Absolute && row.wrapped && !old.wrapped;
        let mut x = 0;
        if wrapping {
            let first = new_cells.first().copied().unwrap_or_default();
            if self.x.is_some_and(|x| x + first.glyph.width() > self.columns) {
                (self.x, self.y) = (Some(0), y as isize);
                self.write(&first);
                x = first.glyph.width();
            }
        }
        while x < new_cells.len() {
            // A terminal wraps a row only if its last glyph was the last to be written.
            let limit = new_cells.len().saturating_sub(if wraps { 2 } else { 0 });
            let same = (x..limit).take_while(|x| old_cells.get(*x) == Some(&new_cells[*x])).count();
            let here = (self.x, self.y) == (Some(x), y as isize);
            if same >= MIN_SKIP || !here || x + same == new_cells.len() {
                x += same;
            }
            if x > 0 && new_cells.get(x).is_some_and(|cell| cell.glyph == Glyph::SPACER) {
                x -= 1;
            }
            // Past the old content everything differs.
            let end =
                if x >= old_cells.len() { new_cells.len() } else { new_cells.len().min(x + 1) };
            while x < end {
                self.go(x, y);
                self.set_pen(new_cells[x].style);
                match copy_run(&new_cells[x..end], self.pen, &mut self.out) {
                    0 => {
                        self.write(&new_cells[x]);
                        x += new_cells[x].glyph.width();
                    }
                    plain => (x, self.x) = (x + plain, Some(x + plain)),
                }
            }
        }
        if x < old_cells.len() {
            self.set_pen(Style::default());
            self.go(x, y);
            self.out.extend(b"\x1b[K");
        }
        self.wrapping = wraps && self.y == y as isize;
        old.copy_from(row);
        self.shown[y] = old;
    }

    fn write(&mut self, cell: &Cell) {
        self.set_pen(cell.style);
        self.x = self.x.map(|x| x + cell.glyph.width());
        // Terminals disagree on the width of emoji. That must not shift what follows on the row.
        let doubtful = self.moves == Addressing::Absolute
            && (cell.glyph.is_cluster()
                || matches!(
                    cell.glyph.base(),
                    Some('\u{2300}'..'\u{2500}' | '\u{25a0}'..'\u{2e80}' | '\u{1f000}'..)
                ));
        if doubtful {
            self.out.extend(if cell.glyph.is_wide() { &b"\x1b[2X"[..] } else { b"" });
            self.x = None;
        }
        cell.glyph.with_text(|text| self.out.extend(text.bytes()));
    }

    #[inline]
    fn set_pen(&mut self, style: Style) {
        if style != self.pen {
            self.change_pen(style);
        }
    }

    fn change_pen(&mut self, style: Style) {
        sgr::write(self.pen, style, &mut self.out);
        if style.link != self.pen.link {
            let _ = match style.link.and_then(|link| Some((link.0, link.target()?))) {
                Some((id, target)) => write!(self.out, "\x1b]8;id={id};{target}\x1b\\"),
                None => write!(self.out, "\x1b]8;;\x1b\\"),
            };
        }
        self.pen = style;
    }

    #[inline]
    fn go(&mut self, x: usize, y: usize) {
        if (self.x, self.y) != (Some(x), y as isize) {
            self.travel(x, y as isize);
        }
    }

    fn travel(&mut self, x: usize, y: isize) {
        let next_line = (x, y) == (0, self.y + 1);
        if self.moves == Addressing::Absolute
            || self.moves == Addressing::Scrolling && !self.scrolled && !next_line
        {
            self.out.extend(b"\x1b[");
            number(y as u16 + 1, &mut self.out);
            self.out.push(b';');
            number(x as u16 + 1, &mut self.out);
            self.out.push(b'H');
        } else {
            let mut from = self.x.unwrap_or(self.columns);
            if y > self.y {
                // A row that scrolls in takes the pen's background.
                self.set_pen(Style { background: Default::default(), ..self.pen });
                (self.y..y).for_each(|_| self.out.extend(self.newline));
                from = 0;
            } else if from >= self.columns || x == 0 && from > 0 {
                self.out.push(b'\r');
                from = 0;
            }
            self.step(self.y - y, b'A');
            self.step(x as isize - from as isize, b'C');
            self.step(from as isize - x as isize, b'D');
        }
        (self.x, self.y) = (Some(x), y);
    }

    fn step(&mut self, count: isize, direction: u8) {
        if count > 0 {
            self.out.extend(b"\x1b[");
            number(count as u16, &mut self.out);
            self.out.push(direction);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::term::redacted_screen::{RedactedScreen, ScrollSink};
    use crate::term::testing::{SMALL, TestTerminal, seeded, steps};

    impl ScrollSink for Painter {
        fn scrolled(&mut self, row: &Row) {
            self.scroll(row);
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_terminal_shows_what_was_painted(steps in steps(), moves in 0..3_usize) {
            let moves = [Addressing::Absolute, Addressing::Relative, Addressing::Scrolling][moves];
            let mut painter = Painter::new(SMALL, moves);
            let mut source = RedactedScreen::new(SMALL, Default::default(), true);
            let (mut direct, mut painted) = (TestTerminal::new(SMALL), TestTerminal::new(SMALL));
            for step in &steps {
                if moves == Addressing::Absolute {
                    source.feed(step.as_bytes(), &mut ());
                    source.refresh(&mut ());
                } else {
                    source.feed(step.as_bytes(), &mut painter);
                    source.refresh(&mut painter);
                }
                painter.paint(source.screen());
                painted.feed(std::mem::take(&mut painter.out));
                direct.feed(step);
                prop_assert_eq!(painted.cells(), direct.cells());
                prop_assert_eq!(painted.cursor(), direct.cursor());
            }
            if moves != Addressing::Absolute {
                prop_assert_eq!(painted.history(), direct.history());
            }
        }
    }

    #[test]
    fn a_line_that_wrapped_wraps_in_the_terminal_too() {
        let (mut source, mut painted) = (TestTerminal::new(SMALL), TestTerminal::new(SMALL));
        let mut painter = Painter::new(SMALL, Addressing::Relative);
        for part in ["0123456789ab", "cdefghijklm漢", "end"] {
            painter.paint(source.feed(part).screen());
            painted.feed(std::mem::take(&mut painter.out));
        }
        let wrapped: Vec<_> = painted.screen().rows.iter().map(|row| row.wrapped).collect();
        assert_eq!(wrapped, [true, true, false, false, false]);
    }

    #[test]
    fn what_follows_an_emoji_is_placed_by_its_column() {
        let mut painter = Painter::new(SMALL, Addressing::Absolute);
        painter.paint(TestTerminal::new(SMALL).feed("⚠\u{fe0f}|").screen());
        assert_eq!(String::from_utf8(painter.out).unwrap(), "\x1b[2X⚠\u{fe0f}\x1b[1;3H|");
    }
}
