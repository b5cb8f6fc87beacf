//! A row of cells, and the breaking of lines into rows.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::cell::{Cell, Glyph, flag};

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Cells past the end are blank.
    pub cells: Vec<Cell>,
    /// The terminal broke a line here, so the next row continues this one.
    pub wrapped: bool,
    /// Identifies the content: rows with equal stamps are equal. Zero means that the row has
    /// changed since [`Self::restamp`].
    pub stamp: u64,
    /// Unless this is set, no cell is secret.
    pub marked: bool,
}

impl Row {
    /// Gives the present content a stamp of its own.
    pub fn restamp(&mut self) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.stamp = NEXT.fetch_add(1, Ordering::Relaxed);
    }

    pub fn same_stamp(&self, other: &Self) -> bool {
        self.stamp != 0 && self.stamp == other.stamp
    }

    pub fn clear(&mut self) {
        self.cells.clear();
        (self.wrapped, self.stamp, self.marked) = (false, 0, false);
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.cells.clone_from(&other.cells);
        (self.wrapped, self.stamp, self.marked) = (other.wrapped, other.stamp, other.marked);
    }

    /// Replaces each secret glyph by a mask of the same width.
    pub fn conceal(&mut self) {
        let cells = if self.marked { &mut self.cells[..] } else { &mut [] };
        for cell in cells.iter_mut().filter(|cell| cell.is_secret()) {
            cell.glyph = Glyph::MASK;
            cell.style.link = None;
        }
    }

    pub fn has_secret(&self) -> bool {
        self.marked && self.cells.iter().any(Cell::is_secret)
    }

    /// Marks `columns` as secret. Returns whether any of them was not marked before.
    pub fn mark_secret(&mut self, columns: Range<usize>) -> bool {
        let cells = self.cells.get_mut(columns).unwrap_or_default();
        let newly_marked = !cells.iter().all(Cell::is_secret);
        cells.iter_mut().for_each(|cell| cell.style.flags |= flag::SECRET);
        self.marked = true;
        newly_marked
    }

    pub fn unmark(&mut self) {
        if std::mem::take(&mut self.marked) {
            self.cells.iter_mut().for_each(|cell| cell.style.flags &= !flag::SECRET);
        }
    }

    /// The cells up to the last that shows something.
    pub fn content(&self) -> &[Cell] {
        let last = self.cells.iter().rposition(|cell| *cell != Cell::default());
        &self.cells[..if self.wrapped { self.cells.len() } else { last.map_or(0, |at| at + 1) }]
    }

    /// Blanks a wide glyph that straddles the left edge of `column`.
    fn split_at(&mut self, column: usize) {
        if column > 0 && self.cells.get(column).is_some_and(|cell| cell.glyph == Glyph::SPACER) {
            self.cells[column - 1].glyph = Glyph::BLANK;
            self.cells[column].glyph = Glyph::BLANK;
        }
    }

    /// The cells of `columns`, ready to be overwritten.
    pub fn open(&mut self, columns: Range<usize>) -> &mut [Cell] {
        self.split_at(columns.start);
        self.split_at(columns.end);
        if self.cells.len() < columns.end {
            self.cells.resize(columns.end, Cell::default());
        }
        self.stamp = 0;
        &mut self.cells[columns]
    }

    pub fn put(&mut self, column: usize, cell: Cell) {
        let cells = self.open(column..column + cell.glyph.width());
        cells.fill(Cell { glyph: Glyph::SPACER, ..cell });
        cells[0] = cell;
    }

    pub fn truncate(&mut self, columns: usize) {
        self.split_at(columns);
        self.cells.truncate(columns);
        self.stamp = 0;
    }

    /// Appends the text of `columns` to `text`.
    pub fn write_text(&self, columns: Range<usize>, text: &mut String) {
        for cell in self.cells.iter().take(columns.end).skip(columns.start) {
            cell.glyph.with_text(|glyph| text.push_str(glyph));
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        self.write_text(0..usize::MAX, &mut text);
        text
    }
}

/// Rewraps `rows` to a width of `columns`, passing each new row to `emit`. Returns the new position
/// of `mark`, a row and a column.
pub fn reflow(
    rows: impl IntoIterator<Item = Row>,
    columns: usize,
    mark: (usize, usize),
    mut emit: impl FnMut(Row),
) -> (usize, usize) {
    let (mut current, mut count, mut moved) = (Row::default(), 0, (0, 0));
    for (y, row) in rows.into_iter().enumerate() {
        let content = row.content();
        for (x, cell) in content.iter().enumerate() {
            if cell.glyph != Glyph::SPACER && current.cells.len() + cell.glyph.width() > columns {
                current.wrapped = true;
                emit(std::mem::take(&mut current));
                count += 1;
            }
            if (y, x) == mark {
                moved = (count, current.cells.len());
            }
            current.cells.push(*cell);
            current.marked |= row.marked;
        }
        if y == mark.0 && mark.1 >= content.len() {
            moved = (count, columns.min(current.cells.len() + mark.1 - content.len()));
        }
        if !row.wrapped {
            emit(std::mem::take(&mut current));
            count += 1;
        }
    }
    if !current.cells.is_empty() {
        emit(Row { wrapped: true, ..current });
    }
    moved
}
