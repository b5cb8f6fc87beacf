//! Secrets that are known by value, and found by any eight bytes in a row.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::look;

/// The shortest fragment that is found.
const FRAGMENT: usize = 8;
/// The shortest value that is masked. A value shorter than a fragment is found only whole.
const SHORTEST: usize = 6;
/// Every fragment holds five runs of four bytes, so looking at each fifth misses none.
const STRIDE: usize = FRAGMENT - 3;
const FILTER_BITS: u32 = 17;

#[derive(Default)]
pub struct Known {
    fragments: HashSet<[u8; FRAGMENT]>,
    /// Values of six or seven bytes: the first six map to the seventh, if there is one.
    short: HashMap<[u8; SHORTEST], Vec<Option<u8>>>,
    /// A Bloom filter of the runs of four bytes in all values. Empty until a value is added.
    filter: Vec<u64>,
    /// The bytes that come before a space in a value.
    before_space: HashSet<u8>,
}

fn filter_place(four: &[u8; 4]) -> (usize, u64) {
    let hash = u32::from_le_bytes(*four).wrapping_mul(0x9e37_79b1) >> (32 - FILTER_BITS);
    (hash as usize / 64, 1 << (hash % 64))
}

impl Known {
    /// Adds `value` as it is, and as a JSON string holds it. Says whether anything was new.
    pub fn add_with_escapes(&mut self, value: &str) -> bool {
        let escaped =
            value.contains(['"', '\\']).then(|| value.replace('\\', r"\\").replace('"', "\\\""));
        self.add(value.as_bytes()) | escaped.is_some_and(|escaped| self.add(escaped.as_bytes()))
    }

    fn add(&mut self, value: &[u8]) -> bool {
        if value.len() < SHORTEST || is_ordinary(value) {
            return false;
        }
        self.before_space
            .extend(value.windows(2).filter(|pair| pair[1] == b' ').map(|pair| pair[0]));
        self.filter.resize(1 << (FILTER_BITS - 6), 0);
        for (word, bit) in value.array_windows().map(filter_place) {
            self.filter[word] |= bit;
        }
        if value.len() < FRAGMENT
            && let Some(start) = value.first_chunk()
        {
            let (ends, end) = (self.short.entry(*start).or_default(), value.get(SHORTEST).copied());
            let is_new = !ends.contains(&end);
            ends.extend(is_new.then_some(end));
            return is_new;
        }
        let before = self.fragments.len();
        self.fragments.extend(value.array_windows::<FRAGMENT>());
        self.fragments.len() > before
    }

    /// Whether a value goes on after `byte` and a space.
    pub fn spans_space_after(&self, byte: u8) -> bool {
        self.before_space.contains(&byte)
    }

    /// Adds each run of `text` that is part of a known value.
    pub fn find(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        if !self.short.is_empty() {
            self.find_short(text, found);
        }
        if self.fragments.is_empty() {
            return;
        }
        let is_fragment = |at: &usize| {
            text[*at..]
                .first_chunk()
                .is_some_and(|eight: &[u8; FRAGMENT]| self.fragments.contains(eight))
        };
        let mut at = STRIDE - 1;
        while let Some(four) = text.get(at..).and_then(<[u8]>::first_chunk) {
            if self.may_hold(four)
                && let Some(start) = (at + 1 - STRIDE..=at).find(is_fragment)
            {
                let last = (start..).take_while(is_fragment).last().unwrap_or(start);
                found.extend(secret_in(text, start..last + FRAGMENT));
                at = last;
            }
            at += STRIDE;
        }
    }

    fn may_hold(&self, four: &[u8; 4]) -> bool {
        let (word, bit) = filter_place(four);
        self.filter[word] & bit != 0
    }

    fn find_short(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        let samples = text.array_windows().enumerate().step_by(SHORTEST - 3);
        for (sample, _) in samples.filter(|(_, four)| self.may_hold(four)) {
            for at in sample.saturating_sub(SHORTEST - 4)..=sample {
                let ends = text[at..].first_chunk().and_then(|start| self.short.get(start));
                for end in ends.into_iter().flatten() {
                    if end.is_none_or(|end| text.get(at + SHORTEST) == Some(&end)) {
                        found.extend(secret_in(
                            text,
                            at..at + SHORTEST + usize::from(end.is_some()),
                        ));
                    }
                }
            }
        }
    }
}

/// Whether `text` is what any output may hold: a word, a number, or one repeated character.
fn is_ordinary(text: &[u8]) -> bool {
    let is_edge = |byte: &&u8| byte.is_ascii_whitespace() || b"-_./:=,\"'".contains(byte);
    let start = text.iter().take_while(is_edge).count();
    let core = &text[start..text.len() - text[start..].iter().rev().take_while(is_edge).count()];
    look::is_word(core) || look::is_number(core) || core.iter().all(|&byte| byte == core[0])
}

/// What to mask of a run that is part of a known value.
fn secret_in(text: &[u8], mut run: Range<usize>) -> Option<Range<usize>> {
    let shared = &text[run.clone()];
    // `github_pages` shares `github_p` with a token by chance: the word continues differently.
    let by_chance = shared.len() < 16
        && text.get(run.end).is_some_and(u8::is_ascii_lowercase)
        && !look::has_digit(shared)
        && !look::is_noise(shared);
    if by_chance || is_ordinary(shared) {
        return None;
    }
    // A quote at either end may be that of a JSON string, and a space that of a sentence.
    let is_syntax = |byte: &&u8| matches!(byte, b'"' | b'\\' | b' ');
    run.start += shared.iter().take_while(is_syntax).count();
    run.end -= shared.iter().rev().take_while(is_syntax).count();
    Some(run)
}

/// The secrets that a screen has shown lately, so that their ends stay masked when their
/// beginnings have scrolled away. It forgets the oldest to stay small.
///
/// It is kept apart from the [`Redactor`](super::Redactor), or an agent could print a path as a
/// token to have it blanked out of the record.
#[derive(Default)]
pub struct Seen {
    recent: Known,
    older: Known,
}

impl Seen {
    /// About 200 tokens, or five large private keys.
    const MOST_FRAGMENTS: usize = 1 << 14;

    /// Remembers a secret that was found.
    pub fn add(&mut self, secret: &[u8]) {
        if self.recent.fragments.len() > Self::MOST_FRAGMENTS {
            self.older = std::mem::take(&mut self.recent);
        }
        if secret.len() >= FRAGMENT {
            self.recent.add(&secret[..secret.len().min(Self::MOST_FRAGMENTS)]);
        }
    }

    /// The byte ranges of `text` to mask: sorted, disjoint, on character boundaries.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        self.recent.find(text, &mut found);
        self.older.find(text, &mut found);
        super::normalize(text, found)
    }
}
