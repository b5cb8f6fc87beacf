//! Remembers masked secrets, so that a fragment of one is recognised without its prefix: for
//! example after a full-screen program has scrolled, or drawn a menu over it.

use std::ops::Range;

use foldhash::HashSet;

use super::{RowText, in_token, reads_as_words};
use crate::redact::Seen;

/// A part this long is masked whatever it looks like.
const ALWAYS_MASKED_LEN: usize = 16;
const MAX_ENDS: usize = 4096;

#[derive(Default)]
pub struct KnownSecrets {
    seen: Seen,
    /// The short last parts of wrapped secrets, each with the indentation of its row.
    ends: HashSet<Vec<u8>>,
    in_use: bool,
}

impl KnownSecrets {
    pub fn learn(&mut self, page: &RowText, secret: &Range<usize>) {
        self.in_use = true;
        self.seen.add(&page.text[secret.clone()]);
        for (y, piece) in page.pieces(secret) {
            if piece.len() < ALWAYS_MASKED_LEN && first_word(page, y) == piece {
                if self.ends.len() == MAX_ENDS {
                    self.ends.clear();
                }
                self.ends.insert(page.text[page.rows[y].start..piece.end].to_vec());
            }
        }
    }

    /// Adds the parts of earlier secrets on `page` to `secrets`.
    pub fn recall(&self, page: &RowText, secrets: &mut Vec<Range<usize>>) {
        if !self.in_use {
            return;
        }
        let parts = self.seen.find(&page.text).into_iter();
        secrets.extend(parts.filter(|part| {
            part.len() >= ALWAYS_MASKED_LEN || !reads_as_words(&page.text[part.clone()])
        }));
        if self.ends.is_empty() {
            return;
        }
        for (y, row) in page.rows.iter().enumerate() {
            let word = first_word(page, y);
            if word.len() < ALWAYS_MASKED_LEN && self.ends.contains(&page.text[row.start..word.end])
            {
                secrets.push(word);
            }
        }
    }
}

/// The token characters that follow row `y`'s indentation.
fn first_word(page: &RowText, y: usize) -> Range<usize> {
    let word = page.row(y).trim_ascii_start();
    let start = page.rows[y].end - word.len();
    start..start + word.iter().take_while(|byte| in_token(**byte)).count()
}
