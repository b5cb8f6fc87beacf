//! The lines of a file that may grow or shrink. A BOM, a CR and blank lines belong to no line.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

/// A longer line is truncated to this, and so reads as malformed.
const MAX_LINE: usize = 16 << 20;
/// Reads start small, for a single row, and grow while the reader keeps going.
const READS: Range<usize> = 16 << 10..128 << 10;

/// Opens a regular file for reading, without waiting on a FIFO.
pub fn open(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// The range of `line` without a BOM or trailing CRs. Empty for a blank line.
pub fn content(line: &[u8]) -> Range<usize> {
    let start = if line.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let end = line.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1);
    if line[start..].iter().all(u8::is_ascii_whitespace) { 0..0 } else { start..end }
}

/// Where a line begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub offset: u64,
    /// How many lines, blank ones too, come before it.
    pub lines: u64,
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub bytes: &'a [u8],
    pub at: Position,
    /// The file ended before the line did.
    pub unterminated: bool,
}

impl Line<'_> {
    /// The line's number, from 1.
    pub fn number(&self) -> u64 {
        self.at.lines + 1
    }
}

pub struct Lines {
    file: Arc<File>,
    /// While set, an unterminated last line is still being written and is left for later.
    pub growing: bool,
    buffer: Vec<u8>,
    /// The part of `buffer` that is read but not yet handed out. It begins at `next`.
    ahead: Range<usize>,
    next: Position,
    current: (Range<usize>, Position, bool),
}

impl Lines {
    pub fn new(file: Arc<File>, next: Position, growing: bool) -> Self {
        Self { file, growing, buffer: Vec::new(), ahead: 0..0, next, current: Default::default() }
    }

    /// The line that [`Self::advance`] last moved to.
    pub fn current(&self) -> Line<'_> {
        let (range, at, unterminated) = self.current.clone();
        Line { bytes: &self.buffer[range], at, unterminated }
    }

    /// Moves to the next line. After `false`, a later call sees what was added meanwhile.
    pub fn advance(&mut self) -> io::Result<bool> {
        let mut skipped = 0;
        loop {
            let ahead = &self.buffer[self.ahead.clone()];
            let (len, unterminated) = match memchr::memchr(b'\n', ahead) {
                Some(len) => (len, false),
                None => {
                    if ahead.len() > MAX_LINE {
                        skipped += (ahead.len() - MAX_LINE / 2) as u64;
                        self.ahead.end = self.ahead.start + MAX_LINE / 2;
                    }
                    if self.fill(skipped)? {
                        continue;
                    } else if self.growing || self.ahead.is_empty() {
                        self.ahead = 0..0;
                        return Ok(false);
                    }
                    (self.ahead.len(), true)
                }
            };
            let (start, at) = (self.ahead.start, self.next);
            let used = len + usize::from(!unterminated);
            let kept = content(&self.buffer[start..start + len]);
            self.ahead.start += used;
            self.next = Position { offset: at.offset + skipped + used as u64, lines: at.lines + 1 };
            skipped = 0;
            if !kept.is_empty() {
                self.current = (start + kept.start..start + kept.end, at, unterminated);
                return Ok(true);
            }
        }
    }

    /// Reads more, and says whether there was any.
    fn fill(&mut self, skipped: u64) -> io::Result<bool> {
        let (held, was_full) = (self.ahead.len(), self.ahead.end == self.buffer.len());
        self.buffer.copy_within(self.ahead.clone(), 0);
        self.ahead = 0..held;
        let wanted = (self.buffer.len() * 2).clamp(READS.start, READS.end).max(held * 2);
        if was_full && wanted > self.buffer.len() {
            self.buffer.resize(wanted, 0);
        }
        let offset = self.next.offset + skipped + held as u64;
        self.ahead.end += self.file.read_at(&mut self.buffer[held..], offset)?;
        Ok(self.ahead.end > held)
    }
}

/// The lines of a file from last to first, read only as far as they are asked for.
pub struct ReverseLines {
    file: File,
    /// Where `buffer` begins in the file.
    offset: u64,
    buffer: Vec<u8>,
    end: usize,
}

impl ReverseLines {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { offset: file.metadata()?.len(), file, buffer: Vec::new(), end: 0 })
    }

    pub fn previous(&mut self) -> io::Result<Option<&[u8]>> {
        loop {
            let newline = memchr::memrchr(b'\n', &self.buffer[..self.end]);
            if newline.is_none() && self.offset > 0 {
                let held = if self.end > MAX_LINE { 0 } else { self.end };
                let wanted = (self.buffer.len() * 2).clamp(4 << 10, READS.end).max(held);
                let more = self.offset.min(wanted as u64) as usize;
                self.offset -= more as u64;
                self.buffer.resize(more + held, 0);
                self.buffer.copy_within(..held, more);
                self.end = 0;
                self.file.read_exact_at(&mut self.buffer[..more], self.offset)?;
                self.end = more + held;
                continue;
            } else if self.end == 0 && self.offset == 0 {
                return Ok(None);
            }
            let start = newline.map_or(0, |at| at + 1);
            let kept = content(&self.buffer[start..self.end]);
            self.end = newline.unwrap_or(0);
            if !kept.is_empty() {
                return Ok(Some(&self.buffer[start..][kept]));
            }
        }
    }
}
