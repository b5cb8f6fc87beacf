//! The path from a program's output to a screen that is fit to show: emulator, masks, recording.

use std::time::{Duration, Instant};

use super::cast::CastRecorder;
use super::emulator::{Emulator, EmulatorState, Pause, Wipe};
use super::mask::Masker;
use super::row::Row;
use super::screen::{Cursor, Screen, Size};
use crate::redact::Redactor;

/// How long a synchronized update may keep the screen from changing.
const MAX_UPDATE: Duration = Duration::from_millis(500);

/// Receives content as it leaves the screen.
pub trait ScrollSink {
    /// `row` has scrolled off the top. Its secrets are masked.
    fn scrolled(&mut self, _row: &Row) {}

    /// `screen` is about to be wiped.
    fn wiping(&mut self, _wipe: Wipe, _screen: &Screen) {}

    /// Gives back about `count` of the rows that scrolled off last, oldest first.
    fn take_back(&mut self, _count: usize) -> Vec<Row> {
        Vec::new()
    }

    /// The rows are about to be broken at another width.
    fn reflow(&mut self, _columns: usize) {}
}

impl ScrollSink for () {}

pub struct RedactedScreen {
    emulator: Emulator,
    pub masker: Masker,
    /// Whether secrets are masked live. In the recording they always are.
    pub redact: bool,
    /// The last complete frame.
    screen: Screen,
    /// Output has arrived since `screen` was captured.
    stale: bool,
    updating_since: Option<Instant>,
    pub recorder: Option<CastRecorder>,
    concealed: Row,
}

impl RedactedScreen {
    pub fn new(size: Size, redactor: Redactor, redact: bool) -> Self {
        Self {
            emulator: Emulator::new(size.clamped(), redactor.clone()),
            masker: Masker::new(redactor),
            redact,
            screen: Screen::blank(size.clamped()),
            stale: true,
            updating_since: None,
            recorder: None,
            concealed: Row::default(),
        }
    }

    pub fn state(&self) -> &EmulatorState {
        &self.emulator.state
    }

    pub fn state_mut(&mut self) -> &mut EmulatorState {
        &mut self.emulator.state
    }

    /// The screen as of the last [`Self::refresh`].
    pub fn screen(&self) -> &Screen {
        &self.screen
    }

    /// The main screen as it is now, even while the alternate one hides it.
    pub fn main_screen(&mut self) -> Screen {
        self.capture(&mut ());
        let grid = self.state().main_grid();
        let mut rows = grid.rows.clone();
        if self.redact {
            rows.iter_mut().for_each(Row::conceal);
        }
        Screen {
            rows,
            cursor: Cursor { column: grid.x, row: grid.y, visible: true },
            ..self.screen
        }
    }

    /// The redactor for what is shown live, unless that was turned off.
    pub fn live_redactor(&self) -> Option<&Redactor> {
        self.redact.then(|| self.masker.redactor())
    }

    pub fn feed(&mut self, mut output: &[u8], sink: &mut impl ScrollSink) {
        while let Some(pause) = self.emulator.advance(&mut output) {
            match pause {
                Pause::Scrolled => self.scan(sink),
                Pause::Frame => {
                    self.updating_since = None;
                    self.capture(sink);
                }
                Pause::Before(wipe) => {
                    self.scan(sink);
                    if !self.state().updating || matches!(wipe, Wipe::Switch { .. }) {
                        self.capture(sink);
                    }
                    sink.wiping(wipe, &self.screen);
                    self.emulator.state.wipe(wipe);
                }
            }
        }
        self.stale = true;
        let updating = self.state().updating;
        self.updating_since = updating.then(|| self.updating_since.unwrap_or_else(Instant::now));
    }

    /// Brings the screen up to date, unless the program is in the middle of a frame.
    pub fn refresh(&mut self, sink: &mut impl ScrollSink) {
        if self.updating_since.is_some_and(|since| since.elapsed() >= MAX_UPDATE) {
            self.end_update();
        }
        if self.stale && self.updating_since.is_none() {
            self.capture(sink);
        }
    }

    /// Stops waiting for the end of a synchronized update.
    pub fn end_update(&mut self) {
        (self.updating_since, self.emulator.state.updating) = (None, false);
    }

    /// When an unfinished update will be shown as it is.
    pub fn update_deadline(&self) -> Option<Instant> {
        self.updating_since.map(|since| since + MAX_UPDATE)
    }

    /// A main screen that is full stays full, with rows that `sink` gives back.
    pub fn resize(&mut self, size: Size, sink: &mut impl ScrollSink) {
        self.scan(sink);
        let (size, grid) = (size.clamped(), &mut self.emulator.state.grid);
        let (columns, height) = (usize::from(size.columns), grid.rows.len());
        if !grid.alternate && grid.y + 1 == height {
            let most = usize::from(size.rows) * columns.div_ceil(grid.columns - 1);
            grid.rows.splice(..0, sink.take_back(most));
        }
        let taken_back = grid.rows.len() - height;
        grid.y += taken_back;
        if columns != grid.columns {
            sink.reflow(columns);
        }
        self.emulator.state.resize(size);
        self.screen = Screen::blank(size);
        if taken_back > 0 {
            // The recording has shown the rows that now leave again.
            let recorder = self.recorder.take();
            self.scan(sink);
            self.recorder = recorder;
        }
        self.capture(sink);
    }

    /// Lets the recorder take a frame and write those that have waited long enough.
    pub fn record(&mut self, now: Instant) {
        if let Some(recorder) = &mut self.recorder {
            recorder.advance(&self.screen, &mut self.masker, now);
        }
    }

    /// Shows the last of the output and completes the recording.
    pub fn finish(&mut self, sink: &mut impl ScrollSink) {
        self.end_update();
        self.refresh(sink);
        if let Some(recorder) = self.recorder.take() {
            recorder.finish(&self.screen, &mut self.masker);
        }
    }

    fn scan(&mut self, sink: &mut impl ScrollSink) {
        self.masker.scan(&mut self.emulator.state.grid, |row| {
            if let Some(recorder) = &mut self.recorder {
                recorder.scrolled(row);
            }
            if self.redact && row.has_secret() {
                self.concealed.copy_from(row);
                self.concealed.conceal();
                sink.scrolled(&self.concealed);
            } else {
                sink.scrolled(row);
            }
        });
    }

    fn capture(&mut self, sink: &mut impl ScrollSink) {
        self.scan(sink);
        let state = &self.emulator.state;
        for (shown, row) in self.screen.rows.iter_mut().zip(&state.grid.rows) {
            if !shown.same_stamp(row) {
                shown.copy_from(row);
                if self.redact {
                    shown.conceal();
                }
            }
        }
        (self.screen.cursor, self.stale) = (state.cursor(), false);
        if let Some(recorder) = &mut self.recorder {
            recorder.changed();
        }
    }
}
