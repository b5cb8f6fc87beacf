//! Redaction of a pipe, whose bytes come in chunks that may end anywhere.
//!
//! Only the last, unfinished word is held back. No rule looks past the end of a word, so the
//! result is the same however the input was cut.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::context::REACH;
use super::{MARKER, Redactor, look, normalize, pem, scan};

/// The most that is held of a word with no end, such as minified JSON.
const LONGEST_WORD: usize = 64 << 10;
/// How much of such a word is kept on each side of a cut, to judge what lies across it.
const OVERLAP: usize = 4 << 10;
/// A writer that is silent for this long may be waiting at a prompt.
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 30_000_000 };
const ESC: u8 = 0x1b;

/// Redacts a stream of bytes. All that is not a secret passes unchanged, colours too.
pub struct Stream {
    redactor: Redactor,
    /// The input without its colour codes: the end of what was written, then what is held.
    text: Vec<u8>,
    /// How much of `text` has been written.
    written: usize,
    /// How much of `text` the PEM reader has read. It is always the end of a word.
    scanned: usize,
    pem: pem::Reader,
    /// The bytes of the colour codes that are held, each with its place in `text`.
    codes: Vec<(usize, u8)>,
    /// The start of what may be a colour code.
    partial_code: Vec<u8>,
    /// Whether the last thing written was a marker, so that more of that secret needs no other.
    masking: bool,
}

impl Stream {
    pub fn new(redactor: Redactor) -> Self {
        Self {
            redactor,
            text: Vec::new(),
            written: 0,
            scanned: 0,
            pem: pem::Reader::default(),
            codes: Vec::new(),
            partial_code: Vec::new(),
            masking: false,
        }
    }

    /// Takes the next chunk, and adds to `out` all that no later input can change.
    pub fn feed(&mut self, chunk: &[u8], out: &mut Vec<u8>) {
        for piece in chunk.chunks(LONGEST_WORD) {
            let fresh = self.text.len();
            self.split_codes(piece);
            if let Some(end) = self.last_word_end(fresh) {
                self.flush(end, out);
            }
            if self.codes.len() > LONGEST_WORD {
                self.write_unfinished(out);
            }
            if self.text.len() - self.scanned > LONGEST_WORD {
                self.shorten_word(out);
            }
        }
    }

    /// Whether [`release`](Self::release) would have something to write.
    pub fn is_holding(&self) -> bool {
        let word = &self.text[self.scanned..];
        let may_be_secret = look::longest_run(word) >= 16 && look::is_noise(word);
        (self.written < self.text.len() || !self.codes.is_empty()) && !may_be_secret
    }

    /// Writes the unfinished word, for when the writer has paused: it may be a prompt. Should it
    /// turn out to begin a secret, the rest of that is still masked. Long noise stays held.
    pub fn release(&mut self, out: &mut Vec<u8>) {
        if self.is_holding() {
            self.write_unfinished(out);
        }
    }

    /// Writes all that is left.
    pub fn finish(mut self, out: &mut Vec<u8>) {
        self.text.append(&mut self.partial_code);
        self.flush(self.text.len(), out);
    }

    /// Copies `from` to `to` until its end, releasing a prompt as soon as the writer pauses.
    pub fn pump(mut self, mut from: impl Read + AsFd, mut to: impl Write) -> io::Result<()> {
        let (mut chunk, mut out) = (vec![0; LONGEST_WORD], Vec::new());
        let ended = loop {
            if self.is_holding()
                && poll(&mut [PollFd::new(&from, PollFlags::IN)], Some(&PAUSE)) == Ok(0)
            {
                self.release(&mut out);
            } else {
                match from.read(&mut chunk) {
                    Ok(0) => break Ok(()),
                    Ok(count) => self.feed(&chunk[..count], &mut out),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => break Err(error),
                }
            }
            to.write_all(&out).and_then(|()| to.flush())?;
            out.clear();
        };
        self.finish(&mut out);
        to.write_all(&out).and_then(|()| to.flush()).and(ended)
    }

    /// Sorts `bytes` into text and colour codes.
    fn split_codes(&mut self, mut bytes: &[u8]) {
        while let [byte, rest @ ..] = bytes {
            match (&self.partial_code[..], *byte) {
                ([], ESC) | ([ESC], b'[' | b'(') => self.partial_code.push(*byte),
                ([], _) => {
                    let plain;
                    (plain, bytes) =
                        bytes.split_at(memchr::memchr(ESC, bytes).unwrap_or(bytes.len()));
                    self.text.extend_from_slice(plain);
                    continue;
                }
                ([ESC, b'[', so_far @ ..], b'0'..=b'?') if so_far.len() < 64 => {
                    self.partial_code.push(*byte)
                }
                ([ESC, _, ..], b'A'..=b'Z' | b'a'..=b'z') => {
                    let code = self.partial_code.drain(..).chain([*byte]);
                    self.codes.extend(code.map(|byte| (self.text.len(), byte)));
                }
                _ => {
                    self.text.append(&mut self.partial_code);
                    continue;
                }
            }
            bytes = rest;
        }
    }

    /// The place after the last white space in `text[from..]` that no secret can span.
    fn last_word_end(&self, from: usize) -> Option<usize> {
        let known = self.redactor.known();
        let ends_word = |&at: &usize| match self.text[..=at] {
            [.., before, b' '] => !known.spans_space_after(before),
            [.., byte] => matches!(byte, b'\n' | b'\r'),
            [] => false,
        };
        (from..self.text.len()).rfind(ends_word).map(|at| at + 1)
    }

    /// The secrets in `text[..end]`, and the PEM reader's state after that text.
    fn find(&self, end: usize) -> (Vec<Range<usize>>, pem::Reader) {
        let (text, mut reader, mut found) = (&self.text[..end], self.pem, Vec::new());
        scan::find(text, &mut found);
        reader.read(text, self.scanned, &mut found);
        self.redactor.by_value(text, &mut found);
        (normalize(text, found), reader)
    }

    fn flush(&mut self, end: usize, out: &mut Vec<u8>) {
        let found;
        (found, self.pem) = self.find(end);
        self.write(end, &found, out);
        self.scanned = end;
        self.forget(0..end.saturating_sub(REACH));
    }

    fn write_unfinished(&mut self, out: &mut Vec<u8>) {
        let end = self.text.len();
        self.write(end, &self.find(end).0, out);
    }

    /// Writes most of an overlong word, and keeps what is needed to judge its rest.
    fn shorten_word(&mut self, out: &mut Vec<u8>) {
        let (found, _) = self.find(self.text.len());
        let cut = (self.text.len() - OVERLAP).max(self.written);
        self.write(cut, &found, out);
        let kept = cut - OVERLAP;
        // A secret that is longer still keeps its beginning, by which it is known.
        match found.iter().find(|secret| secret.start + OVERLAP < kept && secret.end >= cut) {
            Some(secret) => {
                self.forget(secret.start + OVERLAP..kept);
                self.forget(0..secret.start.saturating_sub(REACH));
            }
            None => self.forget(0..kept - OVERLAP),
        }
    }

    /// Drops a part of `text` that has been written.
    fn forget(&mut self, part: Range<usize>) {
        self.written -= part.len();
        self.scanned -= self.scanned.clamp(part.start, part.end) - part.start;
        self.codes.iter_mut().for_each(|(at, _)| *at -= part.len());
        self.text.drain(part);
    }

    /// Writes `text[written..end]` with its colour codes, and a marker for each secret.
    fn write(&mut self, end: usize, found: &[Range<usize>], out: &mut Vec<u8>) {
        let mut secrets = found.iter().peekable();
        let due = self.codes.partition_point(|&(at, _)| at <= end);
        let codes = self.codes.drain(..due).map(|(at, byte)| (at, Some(byte)));
        for (stop, code) in codes.chain([(end, None)]) {
            while self.written < stop {
                while secrets.next_if(|secret| secret.end <= self.written).is_some() {}
                let next = secrets.peek().map_or(stop..stop, |&secret| secret.clone());
                let secret = next.start <= self.written;
                let until = stop.min(if secret { next.end } else { next.start });
                if !secret {
                    out.extend_from_slice(&self.text[self.written..until]);
                } else if !self.masking {
                    out.extend_from_slice(MARKER.as_bytes());
                }
                (self.written, self.masking) = (until, secret);
            }
            out.extend(code);
        }
    }
}
