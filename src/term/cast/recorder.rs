//! Takes frames of the screen, and writes each after a delay.
//!
//! The delay lets a secret that was typed slowly be masked in the frames that showed only its
//! beginning.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::KEYFRAME;
use super::file::CastFile;
use crate::event::Bus;
use crate::term::cell::{Cell, Glyph, Style, flag};
use crate::term::mask::Masker;
use crate::term::packed_row::PackedRow;
use crate::term::paint::{Addressing, Painter};
use crate::term::row::Row;
use crate::term::screen::{Cursor, Screen, Size};

const DELAY: Duration = Duration::from_secs(3);
/// The longest that a frame waits for a word that is still being typed.
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// The time between frames: normally, and while output exceeds [`RATE`].
const FRAME: Duration = Duration::from_millis(33);
const SLOW_FRAME: Duration = Duration::from_millis(250);
/// The rate in bytes a second, and the burst, beyond which lines that scroll by are skipped.
const RATE: f64 = 250_000.0;
const BURST: f64 = 1_500_000.0;
/// The most bytes of delayed frames. Beyond that, the oldest are written early.
const MAX_WAITING: usize = 3_000_000;
/// A frame that paints more than this is written as several events.
const MAX_EVENT: usize = 64 << 10;
/// The size at which the recording stops.
const MAX_FILE: u64 = 512 << 20;
/// A keyframe follows the last after this many seconds or bytes, if the screen changes.
const KEYFRAME_SECONDS: f64 = 30.0;
const KEYFRAME_BYTES: u64 = 256 << 10;

struct Frame {
    at: Instant,
    size: Size,
    scrolled: Vec<PackedRow>,
    changed: Vec<(usize, PackedRow)>,
    cursor: Cursor,
    /// The masker's count of secrets before this frame.
    found: u64,
    weight: usize,
}

/// The word that ends at the cursor.
struct Typing {
    start: usize,
    length: usize,
    since: Instant,
    changed_at: Instant,
}

pub struct CastRecorder {
    file: CastFile,
    pub(super) began: Instant,
    pub(super) max_file: u64,

    // State of the frame that will be taken next.
    pending: bool,
    scrolled: Vec<PackedRow>,
    skipped: u64,
    stamps: Vec<u64>,
    taken_at: Instant,
    found: u64,
    byte_budget: f64,

    waiting: VecDeque<Frame>,
    waiting_weight: usize,
    typing: Option<Typing>,

    // The screen as the file shows it after its last event.
    screen: Screen,
    painter: Painter,
    /// The time and offset of the last keyframe.
    keyframe: Option<(f64, u64)>,
}

impl CastRecorder {
    pub fn create(folder: &Path, size: Size, bus: Bus) -> io::Result<Self> {
        let began = Instant::now();
        Ok(Self {
            file: CastFile::create(folder, size, bus)?,
            began,
            max_file: MAX_FILE,
            pending: false,
            scrolled: Vec::new(),
            skipped: 0,
            stamps: Vec::new(),
            taken_at: began,
            found: 0,
            byte_budget: BURST,
            waiting: VecDeque::new(),
            waiting_weight: 0,
            typing: None,
            screen: Screen::blank(size),
            painter: Painter::new(size, Addressing::Scrolling),
            keyframe: None,
        })
    }

    pub fn changed(&mut self) {
        self.pending = self.file.length < self.max_file;
    }

    pub fn scrolled(&mut self, row: &Row) {
        if self.byte_budget > 0.0 && self.skipped == 0 {
            let line = PackedRow::of(row);
            self.byte_budget -= line.weight() as f64;
            self.scrolled.push(line);
        } else {
            self.skipped += 1;
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next_frame().into_iter().chain(self.next_write()).min()
    }

    fn next_frame(&self) -> Option<Instant> {
        let interval = if self.byte_budget > 0.0 { FRAME } else { SLOW_FRAME };
        self.pending.then(|| self.taken_at + interval)
    }

    fn next_write(&self) -> Option<Instant> {
        let at = self.waiting.front()?.at;
        let typing = self.typing.as_ref().filter(|typing| typing.since <= at);
        let due = typing.map_or(at, |typing| typing.changed_at.max(at)) + DELAY;
        Some(if self.waiting_weight > MAX_WAITING { at } else { due.min(at + LONGEST_DELAY) })
    }

    pub fn advance(&mut self, screen: &Screen, masker: &mut Masker, now: Instant) {
        if self.next_frame().is_some_and(|due| due <= now) {
            self.take(screen, masker, now);
        }
        while self.next_write().is_some_and(|due| due <= now) {
            self.write_oldest(masker);
        }
    }

    pub fn finish(mut self, screen: &Screen, masker: &mut Masker) {
        let now = Instant::now().max(self.taken_at);
        if self.pending {
            self.take(screen, masker, now);
        }
        while !self.waiting.is_empty() {
            self.write_oldest(masker);
        }
        self.file.checkpoint((now - self.began).as_secs_f64());
    }

    fn take(&mut self, screen: &Screen, masker: &Masker, now: Instant) {
        let mut scrolled = std::mem::take(&mut self.scrolled);
        if let skipped @ 1.. = std::mem::take(&mut self.skipped) {
            scrolled.push(PackedRow::of(&note(
                &format!("{skipped} lines not recorded"),
                screen.columns,
            )));
        }
        self.stamps.resize(screen.rows.len(), 0);
        let rows = screen.rows.iter().zip(&mut self.stamps).enumerate();
        let changed = rows.filter_map(|(y, (row, stamp))| {
            (std::mem::replace(stamp, row.stamp) != row.stamp).then(|| (y, PackedRow::of(row)))
        });
        let changed: Vec<_> = changed.collect();
        let repainted: usize = changed.iter().map(|(_, line)| line.weight()).sum();
        let weight = 32 + repainted + scrolled.iter().map(PackedRow::weight).sum::<usize>();
        let earned = (now - self.taken_at).as_secs_f64() * RATE;
        self.byte_budget = (self.byte_budget + earned - repainted as f64).clamp(-RATE, BURST);
        (self.pending, self.taken_at) = (false, now);
        self.follow_typing(screen, now);
        let found = std::mem::replace(&mut self.found, masker.found());
        self.waiting_weight += weight;
        let (size, cursor) = (screen.size(), screen.cursor);
        self.waiting.push_back(Frame { at: now, size, scrolled, changed, cursor, found, weight });
    }

    fn follow_typing(&mut self, screen: &Screen, now: Instant) {
        let Cursor { column, row, .. } = screen.cursor;
        let before = screen.rows[row].cells.get(..column).unwrap_or_default();
        let length = before.iter().rev().take_while(|cell| cell.glyph != Glyph::BLANK).count();
        let start = column - length;
        self.typing = match self.typing.take() {
            _ if length == 0 => None,
            Some(same) if (same.start, same.length) == (start, length) => Some(same),
            // The same word, also when it has wrapped or moved to the next row.
            Some(grown)
                if grown.start == start
                    || grown.start + grown.length + 12 >= usize::from(screen.columns) =>
            {
                Some(Typing { start, length, changed_at: now, ..grown })
            }
            _ => Some(Typing { start, length, since: now, changed_at: now }),
        };
    }

    fn write_oldest(&mut self, masker: &mut Masker) {
        let Some(frame) = self.waiting.pop_front() else { return };
        self.waiting_weight -= frame.weight;
        if self.file.length >= self.max_file {
            return;
        }
        let time = (frame.at - self.began).as_secs_f64();
        let mut masked = |line: &PackedRow| {
            let mut row = line.unpack();
            masker.mark_found_since(&mut row, frame.found);
            row.conceal();
            row.truncate(frame.size.columns.into());
            row.restamp();
            row
        };
        let resized = frame.size != self.screen.size();
        let was_visible = self.screen.cursor.visible;
        if resized {
            self.screen.columns = frame.size.columns;
            self.screen.rows.resize_with(frame.size.rows.into(), Row::default);
        }
        let due = |(at, offset): (f64, u64)| {
            time - at >= KEYFRAME_SECONDS || self.file.length - offset >= KEYFRAME_BYTES
        };
        let keyframe = resized || self.keyframe.is_none_or(due);
        if keyframe {
            self.file.checkpoint(time);
            self.keyframe = Some((time, self.file.length));
            self.file.event(time, 'r', &format!("{}x{}", frame.size.columns, frame.size.rows));
            self.painter.restart(frame.size, Addressing::Scrolling, KEYFRAME);
        }
        for line in &frame.scrolled {
            self.painter.scroll(&masked(line));
            if self.painter.out.len() > MAX_EVENT {
                self.write_painted(time);
            }
        }
        frame.changed.iter().for_each(|(y, line)| self.screen.rows[*y] = masked(line));
        self.screen.cursor = frame.cursor;
        self.painter.paint(&self.screen);
        if keyframe || was_visible != frame.cursor.visible {
            self.painter.out.extend(if frame.cursor.visible { b"\x1b[?25h" } else { b"\x1b[?25l" });
        }
        self.write_painted(time);
        if self.file.length >= self.max_file {
            self.screen.rows[0] =
                note("the rest was not recorded: the file is full", self.screen.columns);
            self.painter.paint(&self.screen);
            self.write_painted(time);
        }
    }

    fn write_painted(&mut self, time: f64) {
        if !self.painter.out.is_empty() {
            self.file.event(time, 'o', &String::from_utf8_lossy(&self.painter.out));
            self.painter.out.clear();
        }
    }
}

/// A row with a message from vetto.
fn note(text: &str, columns: u16) -> Row {
    let style = Style { flags: flag::INVERSE, ..Style::default() };
    let text = format!("[vetto: {text}]");
    let cells = text
        .chars()
        .take(columns.into())
        .map(|character| Cell { glyph: Glyph::narrow(character), style });
    Row { cells: cells.collect(), ..Row::default() }
}
