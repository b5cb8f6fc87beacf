//! Finds the secrets on a grid.
//!
//! The detector reads text, and programs draw cells: in any order, in several colours, and with
//! their own line breaks. So the rows are read as text after they are drawn, in three ways: as the
//! lines that the terminal sees, joined where the program may have broken them ([`wrapped_tokens`]), and
//! against what was masked before ([`memory`]). A secret's cells are flagged, and stay so until
//! their row is drawn again.

mod memory;
#[cfg(test)]
mod tests;
mod wrapped_tokens;

use std::collections::VecDeque;
use std::ops::Range;

use self::memory::KnownSecrets;
use super::cell::Glyph;
use super::emulator::grid::Grid;
use super::row::Row;
use crate::redact::Redactor;

/// How many rows around a change are scanned with it. Wrapped rows and rows with secrets do not
/// count.
const MARGIN: usize = 6;
/// The most rows that are kept as context after they have left the screen.
const MAX_CONTEXT: usize = 256;
/// Stands for a border in a [`RowText`]. To the detector it is white space.
const BORDER: u8 = b'\t';

/// Consecutive rows as the text that the detector scans.
#[derive(Default)]
struct RowText {
    text: Vec<u8>,
    /// Each row's part of the text.
    rows: Vec<Range<usize>>,
    /// For each row, its number of cells, unless it wraps.
    widths: Vec<Option<usize>>,
}

impl RowText {
    fn read<'a>(&mut self, rows: impl Iterator<Item = &'a Row>) {
        self.text.clear();
        self.rows.clear();
        self.widths.clear();
        for row in rows {
            let start = self.text.len();
            self.text.extend(row.cells.iter().map(|cell| cell.glyph.ascii().unwrap_or(0)));
            if memchr::memchr(0, &self.text[start..]).is_some() {
                self.text.truncate(start);
                row.cells.iter().for_each(|cell| push_text(cell.glyph, &mut self.text));
            }
            self.rows.push(start..self.text.len());
            self.widths.push((!row.wrapped).then_some(row.cells.len()));
            if !row.wrapped {
                self.text.push(b'\n');
            }
        }
    }

    fn row(&self, y: usize) -> &[u8] {
        &self.text[self.rows[y].clone()]
    }

    /// The rows that `secret` touches, each with its part of the text.
    fn pieces(&self, secret: &Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = self.rows.partition_point(|row| row.end <= secret.start);
        let rows =
            self.rows.iter().enumerate().skip(first).take_while(|(_, row)| row.start < secret.end);
        rows.map(|(y, row)| (y, secret.start.max(row.start)..secret.end.min(row.end)))
    }

    /// The columns of `row`, which is number `y`, that hold `piece`.
    fn columns(&self, y: usize, row: &Row, piece: &Range<usize>) -> Range<usize> {
        let mut spelled = Vec::with_capacity(self.rows[y].len());
        let (start, end) = (piece.start - self.rows[y].start, piece.end - self.rows[y].start);
        let mut columns = 0..0;
        for cell in &row.cells {
            push_text(cell.glyph, &mut spelled);
            columns.start += usize::from(spelled.len() <= start);
            columns.end += usize::from(spelled.len() <= end);
        }
        columns
    }
}

/// Appends what the detector reads for `glyph`. Invisible marks cannot hide a secret.
fn push_text(glyph: Glyph, text: &mut Vec<u8>) {
    match glyph.ascii().map(char::from).or_else(|| glyph.base()) {
        None => {}
        Some('\u{a0}') => text.push(b' '),
        Some('\u{2500}'..='\u{259f}' | '⎿') => text.push(BORDER),
        Some(character) => text.extend(character.encode_utf8(&mut [0; 4]).bytes()),
    }
}

/// The start of a secret, where it was first masked.
struct SecretStart {
    /// The value of [`Masker::found`] after it.
    number: u64,
    column: usize,
    glyphs: Vec<Glyph>,
}

pub struct Masker {
    redactor: Redactor,
    generation: u64,
    memory: KnownSecrets,
    page: RowText,
    /// The rows that left the screen last.
    context: VecDeque<Row>,
    heads: VecDeque<SecretStart>,
    found: u64,
}

impl Masker {
    pub fn new(redactor: Redactor) -> Self {
        let (memory, page, context, heads) = Default::default();
        Self { generation: redactor.generation(), redactor, memory, page, context, heads, found: 0 }
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Flags the secrets in what changed on `grid`, and hands the rows that have left for the
    /// scrollback to `to_scrollback`.
    pub fn scan(&mut self, grid: &mut Grid, mut to_scrollback: impl FnMut(&Row)) {
        let mut context = std::mem::take(&mut self.context);
        let (above, below) = grid.rows.split_at_mut(grid.scrolled_out_at);
        let scrolled_out = grid.scrolled_out.iter_mut().map(|scrolled_out| &mut scrolled_out.row);
        let mut rows: Vec<_> =
            above.iter_mut().chain(&mut context).chain(scrolled_out).chain(below).collect();
        let generation = self.redactor.generation();
        let everything = std::mem::replace(&mut self.generation, generation) != generation;
        let changed = |row: &&mut Row| everything || row.stamp == 0;
        if let (Some(first), Some(last)) =
            (rows.iter().position(changed), rows.iter().rposition(changed))
        {
            let start = first - rows_to_scan(rows[..first].iter().rev().map(|row| &**row));
            let end = last + 1 + rows_to_scan(rows[last + 1..].iter().map(|row| &**row));
            rows[first..=last].iter_mut().filter(|row| row.stamp == 0).for_each(|row| row.unmark());
            self.mark(&mut rows[start..end], grid.columns);
        }
        for scrolled_out in grid.scrolled_out.drain(..) {
            if scrolled_out.kept {
                to_scrollback(&scrolled_out.row);
            }
            context.push_back(scrolled_out.row);
        }
        // Rows that scrolled out of the middle of the screen would separate two rows that are now
        // adjacent. Keep them only while a secret may continue from them.
        let at = grid.scrolled_out_at;
        let useful = at == 0 || at == grid.region.start || grid.rows[at].has_secret();
        let needed = if useful { rows_to_scan(context.iter().rev()) } else { 0 };
        grid.spare.extend(context.drain(..context.len() - needed));
        grid.spare.truncate(2 * MAX_CONTEXT);
        grid.scrolled_out_at = if useful { at } else { 0 };
        self.context = context;
    }

    /// Flags the secrets in `rows`, which follow one another, and stamps those that changed.
    pub fn mark(&mut self, rows: &mut [&mut Row], columns: usize) {
        self.page.read(rows.iter().map(|row| &**row));
        let page = &self.page;
        let mut secrets = self.redactor.find(&page.text);
        let broken = wrapped_tokens::find(page, columns, &self.redactor, &secrets);
        secrets.extend(broken);
        let detected = secrets.len();
        self.memory.recall(page, &mut secrets);
        for (index, secret) in secrets.iter().enumerate() {
            let mut newly_marked = false;
            for (y, piece) in page.pieces(secret) {
                let columns = page.columns(y, rows[y], &piece);
                if !rows[y].mark_secret(columns.clone()) {
                    continue;
                }
                (newly_marked, rows[y].stamp) = (true, 0);
                self.found += 1;
                let glyphs = rows[y].cells[columns.clone()].iter().map(|cell| cell.glyph).collect();
                self.heads.truncate(63);
                self.heads.push_front(SecretStart {
                    number: self.found,
                    column: columns.start,
                    glyphs,
                });
            }
            if newly_marked && index < detected {
                self.memory.learn(page, secret);
            }
        }
        rows.iter_mut().filter(|row| row.stamp == 0).for_each(|row| row.restamp());
    }

    /// A count that grows with each secret that is found.
    pub fn found(&self) -> u64 {
        self.found
    }

    /// Flags the secrets in `row` that were found only after it was copied, such as one that was
    /// still being typed. `then` is the value of [`Self::found`] at the time of the copy.
    pub fn mark_found_since(&mut self, row: &mut Row, then: u64) {
        if then == self.found {
            return;
        }
        for head in self.heads.iter().take_while(|head| head.number > then) {
            let cells = row.cells.get(head.column..).unwrap_or_default();
            let same =
                cells.iter().zip(&head.glyphs).take_while(|(cell, glyph)| cell.glyph == **glyph);
            let length = same.count();
            if length >= 4 || cells.get(length).is_none_or(|next| next.glyph == Glyph::BLANK) {
                row.mark_secret(head.column..head.column + length);
            }
        }
        self.page.read(std::iter::once(&*row));
        let mut secrets = Vec::new();
        self.memory.recall(&self.page, &mut secrets);
        for secret in secrets {
            row.mark_secret(self.page.columns(0, row, &secret));
        }
    }
}

/// How many of `rows`, which lead away from a change, must be read with it.
fn rows_to_scan<'a>(rows: impl Iterator<Item = &'a Row>) -> usize {
    let mut loose = 0;
    let near = |row: &&Row| {
        loose = if row.wrapped || row.has_secret() { 0 } else { loose + 1 };
        loose <= MARGIN
    };
    rows.take(MAX_CONTEXT).take_while(near).count()
}

/// Whether `byte` can be part of a token.
fn in_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'+' | b'/')
}

/// Whether `text` could be a number or a few words of prose or code.
fn reads_as_words(text: &[u8]) -> bool {
    text.split(|byte| !byte.is_ascii_alphanumeric()).all(|word| {
        let rest = word.get(1..).unwrap_or_default();
        let one_kind = rest.iter().all(u8::is_ascii_lowercase)
            && !word.iter().any(u8::is_ascii_digit)
            || word.iter().all(u8::is_ascii_uppercase)
            || word.iter().all(u8::is_ascii_digit);
        one_kind && word.len() < 14
    })
}
