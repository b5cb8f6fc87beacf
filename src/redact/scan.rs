//! One pass over text that stops only where a token's prefix or a cue may be.
//!
//! Every three bytes are hashed into a table that the compiler fills. Nearly all slots are empty,
//! so ordinary text costs a multiplication and a load for each byte.

use std::ops::Range;

use super::context::{CUES, Cue};
use super::formats::{Body, FORMATS};

#[derive(Clone, Copy)]
enum Rule {
    Format(Body),
    Context(Cue),
}

#[derive(Clone, Copy)]
struct Anchor {
    text: &'static [u8],
    /// Where in `text` the three bytes begin by which it is looked up.
    offset: u8,
    rule: Rule,
    /// The next anchor in the same slot, or 0.
    next: u8,
}

const SLOT_BITS: u32 = 14;

struct Table {
    /// Indexes into `anchors`; 0 stands for none.
    slots: [u8; 1 << SLOT_BITS],
    anchors: [Anchor; 256],
    count: u8,
}

/// The slot of three bytes, in either case, given as the low bytes of `window`.
const fn slot(window: u32) -> usize {
    ((window | 0x0020_2020).wrapping_mul(0x9e37_7900) >> (32 - SLOT_BITS)) as usize
}

/// Where the three bytes of `text` begin that ordinary text is least likely to have.
const fn rarest_three(text: &[u8]) -> usize {
    const fn frequency(byte: u8) -> u8 {
        match byte.to_ascii_lowercase() {
            b' ' | b'e' | b't' | b'a' | b'i' | b'n' | b'o' | b'r' | b's' => 4,
            b'c' | b'd' | b'l' | b'm' | b'p' | b'u' | b'f' | b'h' | b'_' => 3,
            b'b' | b'g' | b'y' | b'.' => 2,
            _ => 1,
        }
    }
    let (mut rarest, mut least, mut at) = (0, u8::MAX, 0);
    while at + 3 <= text.len() {
        let sum = frequency(text[at]) + frequency(text[at + 1]) + frequency(text[at + 2]);
        if sum < least {
            (rarest, least) = (at, sum);
        }
        at += 1;
    }
    rarest
}

impl Table {
    const fn add(&mut self, mut texts: &[&'static str], rule: Rule) {
        while let [text, rest @ ..] = texts {
            let text = text.as_bytes();
            let at = rarest_three(text);
            let slot = slot(u32::from_le_bytes([text[at], text[at + 1], text[at + 2], 0]));
            self.count += 1;
            self.anchors[self.count as usize] =
                Anchor { text, offset: at as u8, rule, next: self.slots[slot] };
            self.slots[slot] = self.count;
            texts = rest;
        }
    }
}

static TABLE: Table = {
    let none = Anchor { text: b"", offset: 0, rule: Rule::Context(Cue::Name), next: 0 };
    let mut table = Table { slots: [0; _], anchors: [none; _], count: 0 };
    let (mut formats, mut cues) = (FORMATS, CUES);
    while let [(prefixes, body), rest @ ..] = formats {
        table.add(prefixes, Rule::Format(*body));
        formats = rest;
    }
    while let [(words, cue), rest @ ..] = cues {
        table.add(words, Rule::Context(*cue));
        cues = rest;
    }
    table
};

/// Adds the tokens of known formats, and the secrets that their context gives away.
pub fn find(text: &[u8], found: &mut Vec<Range<usize>>) {
    scan(text, |_| true, found);
}

/// The tokens of known formats alone.
pub fn provider_tokens(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    scan(text, |rule| matches!(rule, Rule::Format(_)), &mut found);
    found
}

fn scan(text: &[u8], is_wanted: impl Fn(Rule) -> bool, found: &mut Vec<Range<usize>>) {
    let anchor = |index: u8| (index != 0).then(|| &TABLE.anchors[usize::from(index)]);
    // A secret that was found from its cue. The text between the two is still to be scanned.
    let (mut at, mut ahead) = (0, None::<Range<usize>>);
    while let Some((skipped, first)) = next_candidate(&text[at..]) {
        at += skipped;
        if let Some(secret) = ahead.take_if(|secret| secret.start <= at) {
            at = at.max(secret.end);
            continue;
        }
        let in_slot = std::iter::successors(anchor(first), |last| anchor(last.next));
        match in_slot.filter(|it| is_wanted(it.rule)).find_map(|it| it.secret(text, at)) {
            Some(secret) if secret.start > at => {
                ahead.get_or_insert(secret.clone());
                found.push(secret);
                at += 1;
            }
            Some(secret) => {
                at = secret.end;
                found.push(secret);
            }
            None => at += 1,
        }
    }
}

fn next_candidate(text: &[u8]) -> Option<(usize, u8)> {
    let anchor = |window: &[u8; 4]| TABLE.slots[slot(u32::from_le_bytes(*window))];
    let mut clear = 0;
    // One branch for every eight places.
    while let Some(block) = text[clear..].first_chunk::<11>()
        && block.array_windows().fold(0, |any, window| any | anchor(window)) == 0
    {
        clear += 8;
    }
    (clear..).zip(text[clear..].array_windows().map(anchor)).find(|&(_, first)| first != 0)
}

impl Anchor {
    /// The secret that this anchor's rule finds, if its looked-up bytes stand at `at`.
    fn secret(&self, text: &[u8], at: usize) -> Option<Range<usize>> {
        let start = at.checked_sub(self.offset.into())?;
        let place = start..start + self.text.len();
        let here = text.get(place.clone())?;
        match self.rule {
            Rule::Format(body) if here.iter().eq(self.text) => body.token(text, place),
            Rule::Context(cue) if here.eq_ignore_ascii_case(self.text) => cue.secret(text, place),
            _ => None,
        }
    }
}
