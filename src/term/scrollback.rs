//! The lines that have left a pane's screen, and the place among them that the user looks at.
//!
//! Lines are numbered from the start of the session, through the screen's rows, so a number keeps
//! its line while more come.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use super::emulator::Wipe;
use super::packed_row::PackedRow;
use super::redacted_screen::{RedactedScreen, ScrollSink};
use super::row::{Row, reflow};
use super::screen::Screen;

const MAX_LINES: usize = 10_000;

/// Where a pane is scrolled to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scroll {
    /// The lines between here and the live screen.
    pub back: usize,
    pub history: usize,
    /// The lines that have come since the user scrolled back.
    pub unseen: usize,
}

#[derive(Default)]
pub struct Scrollback {
    lines: VecDeque<PackedRow>,
    /// The number of the oldest line.
    first: usize,
    back: usize,
    unseen: usize,
}

impl ScrollSink for Scrollback {
    fn scrolled(&mut self, row: &Row) {
        if self.lines.len() >= MAX_LINES {
            self.lines.pop_front();
            self.first += 1;
        }
        self.lines.push_back(PackedRow::of(row));
        if self.back > 0 {
            (self.back, self.unseen) = ((self.back + 1).min(self.lines.len()), self.unseen + 1);
        }
    }

    fn wiping(&mut self, wipe: Wipe, _: &Screen) {
        if wipe == Wipe::Scrollback {
            self.take();
        }
    }

    /// While the user reads the scrollback, its lines stay where they are.
    fn take_back(&mut self, count: usize) -> Vec<Row> {
        let count = if self.back > 0 { 0 } else { count.min(self.lines.len()) };
        self.lines.drain(self.lines.len() - count..).map(|line| line.unpack()).collect()
    }

    fn reflow(&mut self, columns: usize) {
        let back = self.back;
        let lines = self.take();
        let mark = (lines.len() - back, 0);
        let start = self.first;
        let (top, _) = reflow(lines.into_iter().map(|line| line.unpack()), columns, mark, |row| {
            self.scrolled(&row)
        });
        if back > 0 {
            self.scroll((self.top() - start - top) as isize);
        }
    }
}

impl Scrollback {
    pub fn position(&self) -> Scroll {
        Scroll { back: self.back, history: self.lines.len(), unseen: self.unseen }
    }

    /// Scrolls by `lines`; a positive number goes back in time.
    pub fn scroll(&mut self, lines: isize) {
        self.back = self.back.saturating_add_signed(lines).min(self.lines.len());
        self.unseen = self.unseen.min(self.back);
    }

    /// The number of the top line in view.
    pub fn top(&self) -> usize {
        self.first + self.lines.len() - self.back
    }

    /// The numbers of all lines, with those of `screen`.
    pub fn numbers(&self, screen: &Screen) -> Range<usize> {
        self.first..self.first + self.lines.len() + screen.rows.len()
    }

    pub fn row<'a>(&self, number: usize, screen: &'a Screen) -> Option<Cow<'a, Row>> {
        let index = number.checked_sub(self.first)?;
        match self.lines.get(index) {
            Some(line) => Some(Cow::Owned(line.unpack())),
            None => screen.rows.get(index - self.lines.len()).map(Cow::Borrowed),
        }
    }

    fn take(&mut self) -> VecDeque<PackedRow> {
        let first = self.first + self.lines.len();
        std::mem::replace(self, Self { first, ..Self::default() }).lines
    }

    /// Masks the values that have become known since their lines were scanned.
    pub fn mask_again(&mut self, redacted: &mut RedactedScreen) {
        let columns = redacted.screen().columns.into();
        for lines in self.lines.make_contiguous().chunks_mut(256) {
            let mut rows: Vec<_> = lines.iter().map(PackedRow::unpack).collect();
            redacted.masker.mark(&mut rows.iter_mut().collect::<Vec<_>>(), columns);
            for (line, row) in lines.iter_mut().zip(&mut rows) {
                row.conceal();
                *line = PackedRow::of(row);
            }
        }
    }
}
