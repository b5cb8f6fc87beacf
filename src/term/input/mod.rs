//! Cuts what the user's terminal sends into keys, mouse reports, pastes and answers.
//!
//! Each comes with the bytes that it came as, and those are what the command gets. Decoding only
//! serves to find the prefix and to drive vetto's own views.

mod key;
mod mouse;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use key::Mods;
pub use key::{Code, Key};
pub use mouse::{Mouse, MouseAction};

pub const PASTE_START: &[u8] = b"\x1b[200~";
pub const PASTE_END: &[u8] = b"\x1b[201~";
const ESC: u8 = 0x1b;
/// No key, report or answer is longer.
const MAX_SEQUENCE: usize = 256;

/// How long to wait for the rest of incomplete input: after an ESC, which may be the Esc key;
/// within a longer sequence; and within a paste.
const ESC_WAIT: Duration = Duration::from_millis(10);
const SEQUENCE_WAIT: Duration = Duration::from_millis(500);
const PASTE_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Key(Key),
    /// A key going up, which the kitty protocol can report.
    Release(Key),
    /// A modifier alone, or a key with no name here.
    Unnamed,
    Mouse(Mouse),
    Focus,
    /// The terminal's colour scheme, as an answer or because it changed.
    ColorScheme,
    PasteStart,
    Pasted,
    PasteEnd,
    Answer,
    /// The answer to DA1, which follows every round of questions.
    LastAnswer,
}

#[derive(Default)]
pub struct Framer {
    pending: Vec<u8>,
    /// How much of `pending` has been handed out.
    taken: usize,
    pasting: bool,
    last_came: Option<Instant>,
}

impl Framer {
    pub fn push(&mut self, bytes: &[u8], now: Instant) {
        self.pending.drain(..std::mem::take(&mut self.taken));
        self.pending.extend(bytes);
        self.last_came = Some(now);
    }

    /// When to stop waiting for the rest of incomplete input.
    pub fn deadline(&self) -> Option<Instant> {
        let wait = match self.pending.len() - self.taken {
            _ if self.pasting => PASTE_WAIT,
            0 => return None,
            1 | 2 => ESC_WAIT,
            _ => SEQUENCE_WAIT,
        };
        Some(self.last_came? + wait)
    }

    pub fn next(&mut self, now: Instant) -> Option<(Token, Vec<u8>)> {
        let bytes = &self.pending[self.taken..];
        let overdue = self.deadline()? <= now;
        let (token, length) = if self.pasting {
            in_paste(bytes).or(overdue.then_some((Token::PasteEnd, bytes.len())))?
        } else {
            frame(bytes).or_else(|| overdue.then(|| unfinished(bytes)))?
        };
        self.pasting = matches!(token, Token::PasteStart | Token::Pasted);
        self.taken += length;
        Some((token, bytes[..length].to_vec()))
    }
}

fn in_paste(bytes: &[u8]) -> Option<(Token, usize)> {
    let end = memchr::memmem::find(bytes, PASTE_END);
    let partial_end =
        || (1..PASTE_END.len()).rfind(|length| bytes.ends_with(&PASTE_END[..*length]));
    match end.unwrap_or_else(|| bytes.len() - partial_end().unwrap_or(0)) {
        0 => end.map(|_| (Token::PasteEnd, PASTE_END.len())),
        length => Some((Token::Pasted, length)),
    }
}

/// The token for an incomplete sequence whose rest never came.
fn unfinished(bytes: &[u8]) -> (Token, usize) {
    match *bytes {
        [ESC] | [ESC, ESC, ..] => (Token::Key(Code::Esc.into()), 1),
        [ESC, byte] if byte.is_ascii() => (with_alt(Token::Key(Key::plain(byte.into()))), 2),
        _ => (Token::Unnamed, bytes.len()),
    }
}

fn with_alt(token: Token) -> Token {
    match token {
        Token::Key(key) => Token::Key(Key { mods: Mods { alt: true, ..key.mods }, ..key }),
        other => other,
    }
}

/// The first token of `bytes` with its length, unless it is not yet complete.
fn frame(bytes: &[u8]) -> Option<(Token, usize)> {
    match bytes {
        [] | [ESC] | [ESC, b'O' | b']'] => None,
        [ESC, b'[', ..] => control_sequence(bytes),
        [ESC, b'O', last @ b'@'..=b'~', ..] => {
            Some((Key::of_sequence(|_, _| None, *last).map_or(Token::Unnamed, Token::Key), 3))
        }
        [ESC, b']', b'0'..=b'9', ..] => color_answer(bytes),
        // A control key after Esc may be the prefix, which Alt must not hide.
        [ESC, next, ..] if *next < b' ' && !matches!(next, b'\r' | b'\t') => {
            Some((Token::Key(Code::Esc.into()), 1))
        }
        [ESC, rest @ ..] => character(rest).map(|(token, length)| (with_alt(token), length + 1)),
        _ => character(bytes),
    }
}

fn character(bytes: &[u8]) -> Option<(Token, usize)> {
    let start = &bytes[..bytes.len().min(4)];
    match start.utf8_chunks().next()?.valid().chars().next() {
        Some(character) => Some((Token::Key(Key::plain(character)), character.len_utf8())),
        None => str::from_utf8(start).err()?.error_len().map(|length| (Token::Unnamed, length)),
    }
}

/// An operating system command, which is how a terminal tells its colours.
fn color_answer(bytes: &[u8]) -> Option<(Token, usize)> {
    let Some(end) = bytes.iter().skip(2).position(|byte| *byte < b' ').map(|at| at + 2) else {
        return (bytes.len() > MAX_SEQUENCE).then_some((Token::Unnamed, bytes.len()));
    };
    match bytes[end..] {
        [ESC] => None,
        [ESC, b'\\', ..] => Some((Token::Answer, end + 2)),
        [0x07, ..] => Some((Token::Answer, end + 1)),
        _ => Some((Token::Unnamed, end)),
    }
}

fn control_sequence(bytes: &[u8]) -> Option<(Token, usize)> {
    let length =
        bytes[2..].iter().take(MAX_SEQUENCE).take_while(|byte| matches!(byte, b' '..=b'?')).count();
    let (params, last) = (&bytes[2..2 + length], *bytes.get(2 + length)?);
    if !matches!(last, b'@'..=b'~') {
        return Some((Token::Unnamed, 2 + length));
    }
    let number = |index: usize, part: usize| {
        let param =
            params.strip_prefix(b"<").unwrap_or(params).split(|byte| *byte == b';').nth(index)?;
        str::from_utf8(param.split(|byte| *byte == b':').nth(part)?).ok()?.parse::<u32>().ok()
    };
    let token = match (params, last) {
        (b"200", b'~') => Token::PasteStart,
        (b"", b'I' | b'O') => Token::Focus,
        ([b'<', ..], b'M' | b'm') => match (number(0, 0), number(1, 0), number(2, 0)) {
            (Some(button), Some(x), Some(y)) => {
                Token::Mouse(Mouse::decode(button, x, y, last == b'm'))
            }
            _ => Token::Unnamed,
        },
        ([b'?', ..], b'c') => Token::LastAnswer,
        ([b'?', b'9', b'9', b'7', ..], b'n') => Token::ColorScheme,
        ([b'?', ..], _) | (_, b't') => Token::Answer,
        _ => match Key::of_sequence(number, last) {
            Some(key) if number(1, 1) == Some(3) => Token::Release(key),
            key => key.map_or(Token::Unnamed, Token::Key),
        },
    };
    Some((token, 3 + length))
}
