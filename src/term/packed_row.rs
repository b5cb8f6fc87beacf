//! A row in the compact form in which the scrollback and the recorder keep it.

use super::cell::{Cell, Glyph, Style, copy_run};
use super::row::Row;

/// Comes before a glyph that is not printable ASCII.
const GLYPH: u8 = 0;

/// Printable ASCII stands for itself. Any lower byte but [`GLYPH`] changes the style: it has a bit
/// for each of [`Style::to_words`] that follows it.
pub struct PackedRow {
    bytes: Box<[u8]>,
    wrapped: bool,
}

impl PackedRow {
    pub fn of(row: &Row) -> Self {
        let (mut bytes, mut style) = (Vec::with_capacity(1024), Style::default());
        let mut rest = row.content();
        while let [cell, ..] = rest {
            if cell.style != style {
                let (tag, old) = (bytes.len(), style.to_words());
                bytes.push(0);
                for (bit, word) in cell.style.to_words().into_iter().enumerate() {
                    if word != old[bit] {
                        bytes[tag] |= 1 << bit;
                        bytes.extend(word.to_ne_bytes());
                    }
                }
                style = cell.style;
            }
            let plain = copy_run(rest, style, &mut bytes);
            if plain == 0 {
                bytes.push(GLYPH);
                bytes.extend(cell.glyph.0.to_ne_bytes());
            }
            rest = &rest[plain.max(1)..];
        }
        // A copy takes exactly its size, and leaves no gaps in the heap as shrinking would.
        Self { bytes: bytes.as_slice().into(), wrapped: row.wrapped }
    }

    pub fn unpack(&self) -> Row {
        let (mut bytes, mut words) = (self.bytes.iter().copied(), Style::default().to_words());
        let mut cells = Vec::new();
        while let Some(byte) = bytes.next() {
            let mut word = || u32::from_ne_bytes([(); 4].map(|()| bytes.next().unwrap_or(0)));
            let glyph = match byte {
                GLYPH => Glyph(word()),
                b' '.. => Glyph::narrow(byte.into()),
                changed => {
                    (0..words.len())
                        .filter(|bit| changed >> bit & 1 != 0)
                        .for_each(|bit| words[bit] = word());
                    continue;
                }
            };
            cells.push(Cell { glyph, style: Style::from_words(words) });
        }
        Row { cells, wrapped: self.wrapped, stamp: 0, marked: true }
    }

    /// Roughly the bytes that keeping it takes, or painting it.
    pub fn weight(&self) -> usize {
        self.bytes.len() + 8
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::term::testing::{SMALL, TestTerminal, seeded, steps};

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn a_line_keeps_its_row(steps in steps()) {
            for row in &TestTerminal::new(SMALL).feed(steps.concat()).screen().rows {
                let kept = PackedRow::of(row).unpack();
                prop_assert_eq!((&kept.cells[..], kept.wrapped), (row.content(), row.wrapped));
            }
        }
    }
}
