//! Secrets that a program broke across rows itself, with indentation or a border between the parts.
//!
//! Nothing marks such a break. So each row's last word is joined to the next row's first, and the
//! detector reads the result. A find counts if the break is where a program would wrap, or if what
//! follows it looks like more of a token.

use std::ops::Range;

use memchr::memmem::Finder;

use super::{BORDER, RowText, in_token, reads_as_words};
use crate::redact::Redactor;

/// Programs wrap at most this far from the terminal's right edge.
const NEAR_EDGE: usize = 12;
/// How many bytes before a word are scanned with it, to include a name such as `password =`.
const LEAD: usize = 40;
/// No secret is shorter.
const SHORTEST: usize = 8;

#[derive(Clone)]
struct Word {
    /// Its part of the page.
    text: Range<usize>,
    /// The column after it.
    end: usize,
    /// The blanks between it and the edge or a border. `None` if its line goes on.
    room: Option<usize>,
}

impl Word {
    fn near_edge(&self) -> bool {
        self.room.is_some_and(|room| room <= NEAR_EDGE)
    }

    /// Whether both lines end at one column, as those of a wrapped text do.
    fn lines_up(&self, other: &Self) -> bool {
        self.room.and(other.room).is_some() && self.end.abs_diff(other.end) <= 2
    }
}

/// A word within the joined text.
struct Piece {
    at: usize,
    word: Word,
    /// This word is the first of a candidate secret.
    first: bool,
}

struct Joiner<'a> {
    page: &'a RowText,
    columns: usize,
    blanks: Finder<'static>,
    joined: Vec<u8>,
    pieces: Vec<Piece>,
}

/// The ranges of `page` that hold secrets split across rows. `found` is what the detector found
/// without joining rows.
pub fn find(
    page: &RowText,
    columns: usize,
    redactor: &Redactor,
    found: &[Range<usize>],
) -> Vec<Range<usize>> {
    let mut joiner =
        Joiner { page, columns, blanks: Finder::new("  "), joined: Vec::new(), pieces: Vec::new() };
    let heads: Vec<_> = (0..page.rows.len()).map(|y| joiner.head(y)).collect();
    for y in 0..page.rows.len().saturating_sub(1) {
        if heads[y + 1].text.is_empty() {
            continue;
        }
        let Some(last) = joiner.tail(y) else { continue };
        let (inner, next) = (joiner.inner_tail(y, &last), &heads[y + 1]);
        for tail in inner.iter().chain([&last]) {
            // In the middle of a word that spans many rows, the candidates from its first rows
            // already include this row.
            let covered = y >= 2
                && tail.text == heads[y].text
                && heads[y - 1].lines_up(tail)
                && heads[y - 2].lines_up(tail);
            if covered || tail.text.len() + next.text.len() < SHORTEST && !tail.near_edge() {
                continue;
            }
            joiner.chain(y, tail, heads[y + 1..].iter().cloned());
            if without_marker(page, next).is_some() {
                joiner.chain(
                    y,
                    tail,
                    heads[y + 1..].iter().map_while(|head| without_marker(page, head)),
                );
            }
        }
        // A word that did not fit was moved down whole, away from the name that makes it a secret.
        if next.text.len() >= SHORTEST
            && last.room.is_some_and(|room| room <= next.text.len() + NEAR_EDGE)
            && last.text != heads[y].text
        {
            joiner.begin(y, &Word { room: Some(0), ..last });
            joiner.add(b" ", next.clone());
        }
    }
    let secrets = redactor.find(&joiner.joined);
    secrets.iter().flat_map(|secret| joiner.accepted_parts(secret, found)).collect()
}

impl Joiner<'_> {
    /// Adds a candidate: `tail` of row `y`, and the first words below for as long as they go on.
    fn chain(&mut self, y: usize, tail: &Word, below: impl Iterator<Item = Word>) {
        self.begin(y, tail);
        let (mut length, mut above) = (tail.text.len(), tail.clone());
        for word in below.take_while(|word| !word.text.is_empty()) {
            length += word.text.len();
            self.add(b"", word.clone());
            if !(word.lines_up(&above) || word.room.is_some() && length < 64) {
                break;
            }
            above = word;
        }
    }

    /// Begins a candidate with `tail` of row `y` and the words that lead up to it.
    fn begin(&mut self, y: usize, tail: &Word) {
        let row_start = self.page.rows[y].start;
        let mut start = tail.text.start.saturating_sub(LEAD).max(row_start);
        if start > row_start {
            start += self.page.text[start..tail.text.start]
                .iter()
                .take_while(|byte| !is_gap(byte))
                .count();
        }
        self.add(b"\n\n", Word { text: start..tail.text.end, ..*tail });
    }

    fn add(&mut self, joint: &[u8], word: Word) {
        self.joined.extend(joint);
        let (at, first) = (self.joined.len(), joint.starts_with(b"\n"));
        self.joined.extend(&self.page.text[word.text.clone()]);
        self.pieces.push(Piece { at, word, first });
    }

    /// The parts of `secret`, a range of the joined text, that are likely to belong together.
    fn accepted_parts(&self, secret: &Range<usize>, found: &[Range<usize>]) -> Vec<Range<usize>> {
        let part = |Piece { at, word, .. }: &Piece| {
            let offset =
                |place: usize| word.text.start + place.saturating_sub(*at).min(word.text.len());
            offset(secret.start)..offset(secret.end)
        };
        let start = self.pieces.partition_point(|piece| piece.at <= secret.start).saturating_sub(1);
        let own = part(&self.pieces[start]);
        let next_found = found.get(found.partition_point(|known| known.end < own.end));
        let whole_already = next_found.is_some_and(|known| known.start < own.end);
        let (mut length, mut parts) = (own.len(), vec![own]);
        let pairs = self.pieces[start..].array_windows();
        for [above, below] in pairs.take_while(|[_, below]| !below.first && below.at < secret.end) {
            let (text, edge) = (&self.page.text[part(below)], above.word.near_edge());
            let token_like = text.iter().take_while(|byte| in_token(**byte)).count() + 2
                >= text.len()
                && !is_digest(text);
            let random = token_like && !reads_as_words(text);
            let belongs = if parts.len() > 1 && self.pieces[start].word.lines_up(&above.word) {
                // Two rows of it end at one column, so that is where this text wraps.
                edge || token_like
            } else if whole_already {
                // This may be no more than the next line.
                above.word.room.is_some_and(|room| room <= 1)
                    || random && (edge || below.word.end <= above.word.end + NEAR_EDGE)
                    || token_like && above.word.lines_up(&below.word)
            } else {
                edge || random || token_like && length >= 16
            };
            if !belongs {
                break;
            }
            length += text.len();
            parts.push(part(below));
        }
        // A match within one row is not a wrapped token, unless the name that makes it a secret
        // ends the row above.
        let named_above = !self.pieces[start].first && self.pieces[start - 1].word.near_edge();
        if parts.len() > 1 || named_above { parts } else { Vec::new() }
    }

    /// The bytes `text` of row `y`, counted from its start, as a word.
    fn word(&self, y: usize, text: Range<usize>) -> Word {
        let (row, start) = (self.page.row(y), self.page.rows[y].start);
        let blanks = row[text.end..].iter().take_while(|byte| **byte == b' ').count();
        let characters = || row[..text.end].iter().filter(|byte| **byte & 0xc0 != 0x80).count();
        let (end, room) = match (self.page.widths[y], row.get(text.end + blanks)) {
            (Some(width), None) => {
                (width - blanks, Some((self.columns + blanks).saturating_sub(width)))
            }
            (Some(_), Some(next)) if is_gap(next) => (characters(), Some(blanks)),
            // A gutter, with another pane beyond it.
            (Some(_), Some(_)) if blanks >= 2 => (characters(), Some(NEAR_EDGE + 1)),
            _ => (text.end, None),
        };
        Word { text: start + text.start..start + text.end, end, room }
    }

    /// The word of row `y` that ends at `end`.
    fn word_before(&self, y: usize, end: usize) -> Word {
        let gap = self.page.row(y)[..end].iter().rposition(is_gap);
        self.word(y, gap.map_or(0, |gap| gap + 1)..end)
    }

    /// The first word of row `y`.
    fn head(&self, y: usize) -> Word {
        let row = self.page.row(y);
        let indent = row.iter().take_while(|byte| is_gap(byte)).count();
        let length = row[indent..].iter().take_while(|byte| !is_gap(byte)).count();
        // A diff, quotation or comment marker is taken together with the word after it.
        let marked = matches!(row[indent..], [b'+' | b'-' | b'>' | b'#', b' ', b'!'..=b'~', ..]);
        let more = if marked {
            1 + row[indent + 2..].iter().take_while(|byte| !is_gap(byte)).count()
        } else {
            0
        };
        self.word(y, indent..indent + length + more)
    }

    /// The last word of row `y`, unless the terminal itself wrapped that row.
    fn tail(&self, y: usize) -> Option<Word> {
        self.page.widths[y]?;
        Some(self.word_before(y, self.page.row(y).iter().rposition(|byte| !is_gap(byte))? + 1))
    }

    /// The last long word before a gutter, where a side pane has text on the same row.
    fn inner_tail(&self, y: usize, last: &Word) -> Option<Word> {
        let mut before = &self.page.text[self.page.rows[y].start..last.text.start];
        // Most rows have no gutter, which this tells quickly.
        let text = before.trim_ascii_start();
        if self.blanks.find(text).is_none() && memchr::memchr2(BORDER, b'|', text).is_none() {
            return None;
        }
        let is_gutter = |[first, second]: &[u8; 2]| is_gap(first) && is_gap(second);
        loop {
            let gutter = before.array_windows().rposition(is_gutter)?;
            let word =
                self.word_before(y, before[..gutter].iter().rposition(|byte| !is_gap(byte))? + 1);
            if word.text.len() >= SHORTEST {
                return Some(word);
            }
            before = &self.page.text[self.page.rows[y].start..word.text.start];
        }
    }
}

/// `word` without the mark with which a diff, a quotation or a comment continues a line.
fn without_marker(page: &RowText, word: &Word) -> Option<Word> {
    let skip = match page.text[word.text.clone()] {
        [b'+' | b'-' | b'>' | b'#', b' ', ..] => 2,
        [b'+' | b'-' | b'>' | b'#', ..] => 1,
        _ => return None,
    };
    Some(Word { text: word.text.start + skip..word.text.end, ..*word })
}

/// A hash or a UUID.
fn is_digest(text: &[u8]) -> bool {
    matches!(text.len(), 32 | 36 | 40 | 64)
        && text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
}

fn is_gap(byte: &u8) -> bool {
    matches!(*byte, b' ' | BORDER | b'|')
}
