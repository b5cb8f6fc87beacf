//! Shows a recording at any time.
//!
//! The file is not trusted: its output goes through the emulator and the masks like a live
//! command's, and only cells come out. It needs no index, since its lines are in order of time and
//! keyframes are never far apart. It may still be growing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::{Header, KEYFRAME};
use crate::redact::Redactor;
use crate::term::redacted_screen::RedactedScreen;
use crate::term::screen::{Screen, Size};

/// The longest line. A longer one is split, and its parts are skipped as malformed.
const MAX_LINE: u64 = 32 << 20;

pub struct Player {
    file: File,
    header: Header,
    /// The offset of the first event.
    start: u64,
    /// The offset of the first event that has not been played.
    played: u64,
    redacted: RedactedScreen,
}

/// One event of the recording: a complete line that begins with a time.
struct CastEvent {
    offset: u64,
    time: f64,
    text: Vec<u8>,
}

impl Player {
    pub fn open(path: &Path) -> io::Result<Self> {
        let named = |kind, cause: &dyn std::fmt::Display| {
            io::Error::new(kind, format!("{}: {cause}", path.display()))
        };
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let file = opened.map_err(|error| named(error.kind(), &error))?;
        let (_, first) = lines(&file, 0).next().unwrap_or_default();
        let json = first.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&first);
        let header =
            serde_json::from_slice::<Header>(json).ok().filter(|header| header.version == 2);
        let header = header
            .ok_or_else(|| named(io::ErrorKind::InvalidData, &"not an asciicast v2 recording"))?;
        let start = first.len() as u64;
        Ok(Self { redacted: blank(&header), file, header, start, played: start })
    }

    /// The wall-clock time at which the recording began.
    pub fn started(&self) -> Option<jiff::Timestamp> {
        self.header.started
    }

    /// The time of the last event.
    pub fn duration(&self) -> f64 {
        let last = |from| entries(&self.file, from).last();
        look_back(self.start, self.length(), last).map_or(0.0, |entry| entry.time)
    }

    pub fn screen(&self) -> &Screen {
        self.redacted.screen()
    }

    pub fn next_change_after(&self, time: f64) -> Option<f64> {
        Some(entries(&self.file, self.end_of(time)).next()?.time)
    }

    /// Makes [`Self::screen`] what was shown `time` seconds after the start.
    pub fn seek(&mut self, time: f64) {
        let end = self.end_of(time);
        let backwards = end < self.played;
        let earliest = if backwards { self.start } else { self.played };
        let keyframe = look_back(earliest, end, |from| self.last_keyframe(from, end));
        if keyframe.is_some() || backwards {
            (self.redacted, self.played) = (blank(&self.header), keyframe.unwrap_or(self.start));
        }
        for entry in entries(&self.file, self.played).take_while(|entry| entry.offset < end) {
            match serde_json::from_slice::<(f64, char, String)>(&entry.text) {
                Ok((_, 'o', output)) => self.redacted.feed(output.as_bytes(), &mut ()),
                Ok((_, 'r', size)) => {
                    let numbers = size.split_once('x').map(|(x, y)| (x.parse(), y.parse()));
                    if let Some((Ok(columns), Ok(rows))) = numbers {
                        self.redacted.resize(Size { columns, rows }, &mut ());
                    }
                }
                _ => {}
            }
        }
        self.played = end;
        self.redacted.finish(&mut ());
    }

    fn length(&self) -> u64 {
        self.file.metadata().map_or(0, |found| found.len())
    }

    /// The offset just past the last event at or before `time`.
    fn end_of(&self, time: f64) -> u64 {
        let (mut low, mut high) = (self.start, self.length());
        while low < high {
            let middle = low + (high - low) / 2;
            match entries(&self.file, middle).next().filter(|entry| entry.time <= time) {
                Some(entry) => low = entry.offset + entry.text.len() as u64,
                None => high = middle,
            }
        }
        low
    }

    fn last_keyframe(&self, from: u64, end: u64) -> Option<u64> {
        let mut repaint = format!("\"o\", {}", serde_json::Value::from(KEYFRAME));
        repaint.pop();
        let (mut previous, mut keyframe) = (None, None);
        for entry in entries(&self.file, from).take_while(|entry| entry.offset < end) {
            let mut after_time = entry.text.splitn(2, |byte| *byte == b' ').skip(1);
            if after_time.any(|rest| rest.starts_with(repaint.as_bytes())) {
                keyframe = previous;
            }
            previous = Some(entry.offset);
        }
        keyframe
    }
}

fn blank(header: &Header) -> RedactedScreen {
    RedactedScreen::new(
        Size { columns: header.width, rows: header.height },
        Redactor::default(),
        true,
    )
}

/// Calls `find` with offsets ever further before `end`, back to `start`, until it finds something.
fn look_back<T>(start: u64, end: u64, find: impl Fn(u64) -> Option<T>) -> Option<T> {
    let mut distance = 64 << 10;
    loop {
        let from = end.saturating_sub(distance).max(start);
        match find(from) {
            None if from > start => distance *= 4,
            found => return found,
        }
    }
}

/// The events whose lines begin at or after `offset`, which is past the header.
fn entries(file: &File, offset: u64) -> impl Iterator<Item = CastEvent> {
    let whole = lines(file, offset - 1).skip(1).filter(|(_, text)| text.ends_with(b"\n"));
    whole.filter_map(|(offset, text)| {
        let number = text.strip_prefix(b"[")?.split(|byte| *byte == b',').next()?;
        let time = str::from_utf8(number).ok()?.trim().parse().ok()?;
        (0.0..1e9).contains(&time).then_some(CastEvent { offset, time, text })
    })
}

/// The lines from `offset` on, each with its offset, up to the end or an error.
fn lines(file: &File, mut offset: u64) -> impl Iterator<Item = (u64, Vec<u8>)> {
    struct At<'a>(&'a File, u64);
    impl Read for At<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read_at(buffer, self.1).inspect(|count| self.1 += *count as u64)
        }
    }
    let length = file.metadata().map_or(0, |found| found.len());
    let mut reader = BufReader::new(At(file, offset).take(length.saturating_sub(offset)));
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let length = (&mut reader).take(MAX_LINE).read_until(b'\n', &mut line).ok()? as u64;
        offset += length;
        (length > 0).then_some((offset - length, line))
    })
}
