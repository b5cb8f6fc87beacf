//! Finding and selecting text among a pane's lines.

use std::borrow::Cow;
use std::ops::Range;

use super::cell::Glyph;
use super::row::Row;
use super::screen::Screen;
use super::scrollback::Scrollback;

/// A line's number and a column.
pub type TextPosition = (usize, usize);

/// A pane's scrollback and screen as one text.
#[derive(Clone, Copy)]
pub struct PaneText<'a>(pub &'a Scrollback, pub &'a Screen);

impl<'a> PaneText<'a> {
    pub fn row(self, number: usize) -> Option<Cow<'a, Row>> {
        self.0.row(number, self.1)
    }

    /// The text of `span`, with wrapped rows joined and no trailing blanks.
    pub fn text(self, span: &Range<TextPosition>) -> String {
        let mut text = String::new();
        for number in span.start.0..=span.end.0 {
            let Some(row) = self.row(number) else { continue };
            row.write_text(columns(span, number), &mut text);
            if !row.wrapped {
                text.truncate(text.trim_end_matches(' ').len());
                text.extend((number < span.end.0).then_some('\n'));
            }
        }
        text
    }

    /// The glyphs around `place` that satisfy `inside`, across wraps.
    pub fn around(
        self,
        place: TextPosition,
        inside: impl Fn(Glyph) -> bool,
    ) -> Range<TextPosition> {
        let (mut start, mut end) = (place, place);
        while let Some(row) = self.row(start.0) {
            let before = &row.cells[..start.1.min(row.cells.len())];
            start.1 = before.iter().rposition(|cell| !inside(cell.glyph)).map_or(0, |at| at + 1);
            match start.0.checked_sub(1).and_then(|above| self.row(above)) {
                Some(above) if start.1 == 0 && above.wrapped => {
                    start = (start.0 - 1, above.cells.len())
                }
                _ => break,
            }
        }
        while let Some(row) = self.row(end.0) {
            end.1 += row.cells.iter().skip(end.1).take_while(|cell| inside(cell.glyph)).count();
            if end.1 < row.cells.len() || !row.wrapped {
                break;
            }
            end = (end.0 + 1, 0);
        }
        start..end
    }

    /// The matches that start on line `number`. A query in lower case matches either case.
    pub fn matches(self, number: usize, query: &str) -> Vec<Range<TextPosition>> {
        if query.is_empty() {
            return Vec::new();
        }
        let exact = query.chars().any(char::is_uppercase);
        let mut glyphs = Vec::new();
        let mut text = String::new();
        for line in number..number + 2 {
            let Some(row) = self.row(line) else { break };
            for (column, cell) in row.content().iter().enumerate() {
                glyphs.push((text.len(), (line, column)));
                cell.glyph.with_text(|glyph| {
                    if exact {
                        text.push_str(glyph)
                    } else {
                        text.extend(glyph.chars().flat_map(char::to_lowercase))
                    }
                });
            }
            if !row.wrapped {
                break;
            }
        }
        let glyph_at =
            |offset: usize| glyphs[glyphs.partition_point(|(start, _)| *start <= offset) - 1].1;
        let found = text.match_indices(query).map(|(at, _)| {
            let (line, column) = glyph_at(at + query.len() - 1);
            glyph_at(at)..(line, column + 1)
        });
        found.filter(|span| span.start.0 == number).collect()
    }

    /// The nearest match before or after `from`, going round at the ends.
    pub fn find(
        self,
        query: &str,
        from: TextPosition,
        backwards: bool,
    ) -> Option<Range<TextPosition>> {
        let numbers = self.0.numbers(self.1);
        let origin = from.0.clamp(numbers.start, numbers.end - 1) - numbers.start;
        (0..=numbers.len()).find_map(|distance| {
            let index =
                if backwards { origin + numbers.len() - distance } else { origin + distance };
            let found = self.matches(numbers.start + index % numbers.len(), query).into_iter();
            if backwards {
                found.rev().find(|span| distance > 0 || span.start < from)
            } else {
                found.into_iter().find(|span| distance > 0 || span.start > from)
            }
        })
    }
}

/// The columns of line `number` that lie within `span`.
pub fn columns(span: &Range<TextPosition>, number: usize) -> Range<usize> {
    let column = |(line, column): TextPosition| match line.cmp(&number) {
        std::cmp::Ordering::Less => 0,
        std::cmp::Ordering::Equal => column,
        std::cmp::Ordering::Greater => usize::MAX,
    };
    column(span.start)..column(span.end)
}
