//! What a run of bytes looks like: a word, a number, a placeholder, or noise from a generator.

use std::ops::Range;

/// The most bytes of a candidate that are judged. It keeps the detector linear.
pub const JUDGED: usize = 96;

/// A set of bytes.
pub struct Class([bool; 256]);

impl Class {
    /// Only `bytes`.
    pub const fn of(bytes: &[u8]) -> Self {
        Self([false; 256]).with(bytes)
    }

    /// Letters, digits and `more`.
    pub const fn alphanumeric_and(more: &[u8]) -> Self {
        Self::of(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz").with(more)
    }

    const fn with(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            self.0[*byte as usize] = true;
            bytes = rest;
        }
        self
    }

    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    /// How many bytes at the start of `text` are in the set.
    pub fn leading(&self, text: &[u8]) -> usize {
        text.iter().position(|&byte| !self.has(byte)).unwrap_or(text.len())
    }

    /// The run of the set's bytes at `text[start]`, if its [`head`] passes `test`.
    pub fn run_if(
        &self,
        text: &[u8],
        start: usize,
        test: impl Fn(&[u8]) -> bool,
    ) -> Option<Range<usize>> {
        let head = head(&text[start..]);
        test(&head[..self.leading(head)]).then(|| start..start + self.leading(&text[start..]))
    }

    /// How many bytes at the end of `text` are in the set.
    pub fn trailing(&self, text: &[u8]) -> usize {
        text.iter().rev().position(|&byte| !self.has(byte)).unwrap_or(text.len())
    }
}

pub static ALPHANUMERIC: Class = Class::alphanumeric_and(b"");
pub static BASE64: Class = Class::alphanumeric_and(b"+/=");
pub static BASE64_URL: Class = Class::alphanumeric_and(b"-_");
/// What generated tokens of any kind are made of.
pub static TOKEN: Class = Class::alphanumeric_and(b"-_.~+/=");

/// The part of `text` that is judged.
pub fn head(text: &[u8]) -> &[u8] {
    &text[..text.len().min(JUDGED)]
}

/// For each letter, those that often follow it in English and in identifiers.
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxy",
    "abcdeijloprsuy",
    "acehiklmorstuy",
    "acdefilnorsuy",
    "abcdefgilmnopqrstuvwxy",
    "aefilorstuy",
    "aeghilnorstu",
    "aeiortu",
    "abcdefgklmnoprstvxz",
    "eou",
    "aeilnsw",
    "adefiloprstuy",
    "abeimoprsuw",
    "acdefgiklnopstuvy",
    "abcdefgiklmnoprstuvw",
    "adeiloprstuy",
    "u",
    "abcdefgiklmnoprstuvwy",
    "acefghiklmnopstuwy",
    "acdefhilmoprstuwy",
    "abcdefgilmnoprst",
    "aeio",
    "aehinors",
    "abcdefipt",
    "einopstw",
    "e",
];

const USUAL_PAIRS: [u32; 26] = {
    let (mut pairs, mut first) = ([0; 26], 0);
    while first < 26 {
        let mut followers = FOLLOWERS[first].as_bytes();
        while let [second, rest @ ..] = followers {
            pairs[first] |= 1 << (*second - b'a');
            followers = rest;
        }
        first += 1;
    }
    pairs
};

/// Whether two adjacent bytes would be unusual in a word. `None` if either is punctuation.
fn is_odd(first: u8, second: u8) -> Option<bool> {
    let letter = |byte: u8| usize::from(byte.to_ascii_lowercase() - b'a');
    Some(match (first, second) {
        _ if !ALPHANUMERIC.has(first) || !ALPHANUMERIC.has(second) => return None,
        (b'0'..=b'9', b'0'..=b'9') => false,
        (b'0'..=b'9', _) | (_, b'0'..=b'9') | (b'a'..=b'z', b'A'..=b'Z') => true,
        _ => USUAL_PAIRS[letter(first)] >> letter(second) & 1 == 0,
    })
}

/// Whether `text` looks generated: at least three in ten of its adjacent pairs are unusual.
pub fn is_noise(text: &[u8]) -> bool {
    let pairs = head(text).windows(2).filter_map(|pair| is_odd(pair[0], pair[1]));
    let (count, odd) = pairs.fold((0, 0), |(count, sum), odd| (count + 1, sum + usize::from(odd)));
    (odd >= 2 && odd * 10 >= count * 3) || (text.len() >= 20 && is_hex(text) && has_letter(text))
}

/// Whether `text` could be one word of a language: `staging`, `Postgres`, `DEVELOPMENT`.
pub fn is_word(text: &[u8]) -> bool {
    let [first, rest @ ..] = text else { return false };
    let one_case =
        rest.iter().all(u8::is_ascii_lowercase) || text.iter().all(u8::is_ascii_uppercase);
    text.len() <= 14 && first.is_ascii_alphabetic() && one_case && !is_noise(text)
}

/// Whether `text` is a number, a version, a date or an address of digits.
pub fn is_number(text: &[u8]) -> bool {
    !has_letter(text) && text.is_ascii() && longest_run(text) < 16
}

/// Whether `text` is hex digits and dashes, as hashes and UUIDs are.
pub fn is_hex(text: &[u8]) -> bool {
    head(text).iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// Whether `text` contains `word`, in either letter case.
pub fn contains(text: &[u8], word: &str) -> bool {
    text.windows(word.len()).any(|at| at.eq_ignore_ascii_case(word.as_bytes()))
}

pub fn has_letter(text: &[u8]) -> bool {
    head(text).iter().any(u8::is_ascii_alphabetic)
}

pub fn has_digit(text: &[u8]) -> bool {
    head(text).iter().any(u8::is_ascii_digit)
}

pub fn has_both_cases(text: &[u8]) -> bool {
    head(text).iter().any(u8::is_ascii_uppercase) && head(text).iter().any(u8::is_ascii_lowercase)
}

/// The length of the longest run of letters and digits.
pub fn longest_run(text: &[u8]) -> usize {
    head(text).split(|&byte| !ALPHANUMERIC.has(byte)).map(<[u8]>::len).max().unwrap_or(0)
}

/// Whether `text` is written as `SOME_NAME`.
pub fn is_constant_name(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_uppercase)
        && text.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

pub fn is_path(text: &[u8]) -> bool {
    let rooted = [&b"/"[..], b"./", b"../", b"~/"].iter().any(|root| text.starts_with(root));
    // One key in 64 that is written in base64 starts with a slash.
    rooted && !(BASE64.leading(text) == text.len() && has_both_cases(text) && is_noise(text))
}

/// Whether `text` stands for a secret that is elsewhere: `$TOKEN`, `{}`, `your-key-here`, `xxxx`.
pub fn is_placeholder(text: &[u8]) -> bool {
    const HINTS: [&str; 9] =
        ["your", "example", "placeholder", "redacted", "changeme", "xxxx", "****", "...", "{{"];
    let text = head(text);
    match text {
        [] | [b'$' | b'%' | b'#', b'{' | b'(', ..] | [b'{' | b'<' | b'[' | b'(', ..] => true,
        [b'$' | b'%' | b'@' | b'&' | b'*' | b':', name @ ..] if !is_noise(name) => true,
        // A masked stand-in would look as if the agent had been given the real value.
        _ if text.starts_with(b"vetto-stand-in") => true,
        _ if is_constant_name(text) && text.contains(&b'_') && !is_noise(text) => true,
        _ => {
            HINTS.iter().any(|hint| contains(text, hint))
                && !(longest_run(text) >= 16 && is_noise(text))
        }
    }
}

/// `at`, or the end of the JSON escape that it is inside of.
pub fn after_escape(text: &[u8], at: usize) -> usize {
    let end_of = |start: usize| match text[start..] {
        [b'\\', b'b' | b'f' | b'n' | b'r' | b't' | b'/' | b'\\', ..] => start + 2,
        [b'\\', b'u', a, b, c, d, ..] if is_hex(&[a, b, c, d]) => start + 6,
        _ => start,
    };
    (at.saturating_sub(5)..at).map(end_of).fold(at, usize::max)
}

/// Whether a word can start at `at`: after punctuation, or after an escape such as `\n` or `%3D`.
pub fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [] | [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', b'0'..=b'3', _] => true,
        [.., last] => !ALPHANUMERIC.has(last),
    }
}
