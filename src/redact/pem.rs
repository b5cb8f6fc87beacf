//! The bodies of private keys in PEM form, with or without their header in sight.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::look::{self, BASE64, Class};

/// How far a body's next line may be: past line numbers, borders and the cipher's name.
const GAP: usize = 128;
/// The width of a body's lines. OpenSSH writes 70.
const WIDTH: usize = 64;
const BEGIN: &[u8] = b"-----BEGIN ";

static LABEL: Class = Class::alphanumeric_and(b" ");
static DASHES: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"-----"));

/// Reads text from left to right, and may be fed it word by word.
#[derive(Clone, Copy, Default)]
pub struct Reader(Option<Block>);

#[derive(Clone, Copy)]
struct Block {
    /// False for certificates and public keys, which are left alone.
    private: bool,
    /// Bytes since the header or the last full line.
    gap: usize,
    /// Whether only a margin has come since a full line, so that a short last line may follow.
    may_end: bool,
}

/// Adds the lines of each private key in `text`.
pub fn find(text: &[u8], found: &mut Vec<Range<usize>>) {
    Reader::default().read(text, 0, found);
    // A key's last line, known by its footer, when the lines before it have scrolled away.
    for footer in markers(text, b"-----END ").filter(|&at| is_private(&text[at + 9..])) {
        let near = footer.saturating_sub(GAP);
        let is_text = |&at: &usize| text[at].is_ascii_alphabetic() || text[at] == b'=';
        let Some(inside) = (near..footer).rfind(is_text) else { continue };
        let last =
            inside - BASE64.trailing(&text[near..inside])..inside + BASE64.leading(&text[inside..]);
        if text[last.end..footer].contains(&b'\n') && is_last_line(&text[last.clone()]) {
            found.push(last);
        }
    }
}

/// Whether `text` has a private key's header with something after it.
pub fn holds_private_key(text: &[u8]) -> bool {
    markers(text, BEGIN).any(|at| {
        let label = &text[at + BEGIN.len()..];
        let after = look::head(&label[LABEL.leading(look::head(label))..]);
        is_private(label) && look::longest_run(after) >= 3
    })
}

/// Where `marker`, which begins with five dashes, is in `text`.
fn markers<'a>(text: &'a [u8], marker: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let first = from + DASHES.find(&text[from..])?;
            from = first + text[first..].iter().take_while(|&&byte| byte == b'-').count();
            if text[from - 5..].starts_with(marker) {
                return Some(from - 5);
            }
        }
    })
}

fn is_private(label: &[u8]) -> bool {
    let label = &label[..LABEL.leading(look::head(label))];
    label.ends_with(b"PRIVATE KEY") || label.ends_with(b"PRIVATE KEY BLOCK")
}

fn is_body(word: &[u8]) -> bool {
    (look::has_both_cases(word) && look::is_noise(word))
        || look::head(word).windows(4).any(|at| at == b"AAAA")
}

fn is_last_line(word: &[u8]) -> bool {
    word.len() >= 4 && (word.ends_with(b"=") || is_body(word))
}

impl Reader {
    /// Adds the lines of private keys in `text[from..]`. What is before `from` has been read.
    pub fn read(&mut self, text: &[u8], mut from: usize, found: &mut Vec<Range<usize>>) {
        let first = from.saturating_sub(GAP);
        // A header may have begun in text that was read before. It counts once its label is whole.
        let headers = markers(&text[first..], BEGIN).filter_map(|at| {
            let label = first + at + BEGIN.len();
            let end = label + LABEL.leading(look::head(&text[label..]));
            text[end..].starts_with(b"-----").then(|| (end, is_private(&text[label..])))
        });
        for (end, private) in headers {
            if end >= from {
                self.read_lines(&text[..end], from, found);
                self.0 = Some(Block { private, gap: 0, may_end: false });
                from = end;
            }
        }
        self.read_lines(text, from, found);
    }

    fn read_lines(&mut self, text: &[u8], mut at: usize, found: &mut Vec<Range<usize>>) {
        while at < text.len() {
            let Some(block) = &mut self.0 else {
                let Some(line) = next_full_line(text, at) else { return };
                self.0 = Some(Block { private: true, gap: 0, may_end: true });
                at = line.end;
                found.push(line);
                continue;
            };
            let escape = text[at..].starts_with(b"\\n") || text[at..].starts_with(b"\\r");
            let word = &text[at..at + BASE64.leading(&text[at..])];
            let step = if escape { 2 } else { word.len().max(1) };
            let full =
                word.len() >= 16 && (is_body(word) || (block.may_end && word.len() >= WIDTH));
            if block.private && (full || (block.may_end && is_last_line(word))) {
                found.push(at..at + step);
            }
            block.gap = if full { 0 } else { block.gap + step };
            block.may_end = full || (block.may_end && !look::has_letter(word));
            if block.gap > GAP || text[at..].starts_with(b"-----END") {
                self.0 = None;
            }
            at += step;
        }
    }
}

/// The next run of base64 that is as wide as a key's line and stands alone.
fn next_full_line(text: &[u8], mut at: usize) -> Option<Range<usize>> {
    loop {
        // Looking back from where a line would end skips most of the text.
        let run = BASE64.trailing(text.get(at..at + WIDTH)?);
        if run < WIDTH {
            at += WIDTH - run;
            continue;
        }
        let end = at + BASE64.leading(&text[at..]);
        let start = look::after_escape(text, at);
        let line = &text[start..end];
        let added_in_diff = line.starts_with(b"+") && matches!(line.len(), 65 | 71);
        let in_string = text[end..].starts_with(b"\\n");
        let alone = !matches!(text[..start], [.., b'0'..=b'9' | b'a'..=b'z', b'-'] | [.., b'_' | b'.' | b'"' | b'\'' | b'>'])
            && text.get(end).is_none_or(|byte| byte.is_ascii_whitespace() || !byte.is_ascii());
        if (matches!(line.len(), 64 | 70) || added_in_diff)
            && (alone || in_string)
            && look::has_both_cases(line)
            && look::is_noise(line)
        {
            return Some(start..end);
        }
        at = end;
    }
}
