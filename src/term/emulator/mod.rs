//! The terminal that the command writes to: vte's parser in front of a grid.
//!
//! Nothing that a program sends is passed on as it came. It changes the grid or the [`Modes`], or
//! it becomes a [`QueryReply`] or a [`SideEffect`] that is built anew from vetted parts. Every buffer and
//! stack here has a limit.

mod control;
pub mod grid;
mod modes;
mod osc;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use self::grid::Grid;
pub use self::modes::Modes;
pub use self::osc::SideEffect;
use super::cell::Style;
use super::screen::{Cursor, Size};
use crate::redact::Redactor;

/// The longest string sequence, such as a clipboard write. A longer one is skipped.
const MAX_STRING: usize = 1 << 20;
/// Parsing pauses when this many rows wait for the redactor.
const MAX_SCROLLED_OUT: usize = 96;
const MAX_REPLIES: usize = 1024;
/// Limits are checked after at most this many bytes.
const SLICE: usize = 2048;

/// An edit that takes content out of sight. Parsing pauses before it, so that what it hides can
/// still be scanned and painted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wipe {
    Screen,
    Scrollback,
    /// To the alternate screen or back.
    Switch {
        alternate: bool,
        save_cursor: bool,
    },
    Reset,
}

/// Why parsing stopped before the end of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    Scrolled,
    /// A synchronized update has ended.
    Frame,
    Before(Wipe),
}

/// The response to a query that a program sent to its terminal.
#[derive(Debug, PartialEq, Eq)]
pub enum QueryReply {
    Answer(String),
    /// Only the user's terminal knows: this is the query to send it.
    Ask(String),
}

/// The kind of callback that the parser made last. vte does not expose its state, so it is inferred
/// from this.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Callback {
    #[default]
    Nothing,
    Other,
    Text,
    /// A control sequence, after which the parser stops.
    Sequence,
}

/// The modes that `ESC 7` saves along with the cursor's position.
#[derive(Clone, Copy, Default)]
struct CursorModes {
    origin: bool,
    /// Whether G0 and G1 hold the line-drawing set.
    drawing: [bool; 2],
    shifted: bool,
}

/// What the main and the alternate screen each have for themselves.
#[derive(Default)]
struct PerScreen {
    saved: (usize, usize, Style, CursorModes),
    /// The kitty keyboard protocol's stack of flags.
    keyboard: Vec<u8>,
}

pub struct EmulatorState {
    pub grid: Grid,
    /// The screen that is not shown.
    hidden: Grid,
    screens: [PerScreen; 2],
    cursor_modes: CursorModes,
    tabs: Vec<bool>,
    last: char,
    newline_mode: bool,
    cursor_visible: bool,
    pub modes: Modes,
    /// Within a synchronized update.
    pub updating: bool,
    pub replies: VecDeque<QueryReply>,
    pub effects: Vec<SideEffect>,
    redactor: Redactor,
    pause: Option<Pause>,
    last_callback: Callback,
}

impl EmulatorState {
    fn new(size: Size, redactor: Redactor) -> Self {
        Self {
            grid: Grid::new(size, false),
            hidden: Grid::new(size, true),
            screens: Default::default(),
            cursor_modes: CursorModes::default(),
            tabs: (0..Size { columns: u16::MAX, ..size }.clamped().columns)
                .map(|x| x % 8 == 0)
                .collect(),
            last: ' ',
            newline_mode: false,
            cursor_visible: true,
            modes: Modes::default(),
            updating: false,
            replies: VecDeque::new(),
            effects: Vec::new(),
            redactor,
            pause: None,
            last_callback: Callback::Nothing,
        }
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { column: self.grid.x, row: self.grid.y, visible: self.cursor_visible }
    }

    pub fn main_grid(&self) -> &Grid {
        if self.grid.alternate { &self.hidden } else { &self.grid }
    }

    fn screen(&mut self) -> &mut PerScreen {
        &mut self.screens[usize::from(self.grid.alternate)]
    }

    fn reply(&mut self, reply: QueryReply) {
        if self.replies.len() < MAX_REPLIES {
            self.replies.push_back(reply);
        }
    }

    fn save_cursor(&mut self) {
        self.screen().saved = (self.grid.x, self.grid.y, self.grid.pen, self.cursor_modes);
    }

    fn restore_cursor(&mut self) {
        let (x, y, pen, cursor_modes) = self.screen().saved;
        self.grid.go(x, y);
        (self.grid.pen, self.cursor_modes) = (pen, cursor_modes);
    }

    /// Carries out the edit that parsing paused before.
    pub fn wipe(&mut self, wipe: Wipe) {
        match wipe {
            Wipe::Screen => self.grid.erase_rows(0..self.grid.rows.len()),
            Wipe::Scrollback => {}
            Wipe::Switch { alternate, save_cursor } => self.switch(alternate, save_cursor),
            Wipe::Reset => {
                let fresh = Self::new(self.grid.size(), self.redactor.clone());
                let old = std::mem::replace(self, fresh);
                (self.replies, self.effects) = (old.replies, old.effects);
            }
        }
    }

    fn switch(&mut self, alternate: bool, save_cursor: bool) {
        if alternate && save_cursor {
            self.save_cursor();
        }
        std::mem::swap(&mut self.grid, &mut self.hidden);
        let (new, old) = (&mut self.grid, &self.hidden);
        let own_place = (new.x, new.y);
        (new.x, new.y, new.pen, new.region) = (old.x, old.y, old.pen, old.region.clone());
        (new.autowrap, new.insert) = (old.autowrap, old.insert);
        if alternate {
            self.grid.erase_rows(0..self.grid.rows.len());
        } else if save_cursor {
            self.restore_cursor();
            // The grid's own position has followed its text through resizes, and the saved one has
            // not.
            (self.grid.x, self.grid.y) = own_place;
        }
        self.modes.keyboard = self.screen().keyboard.last().copied().unwrap_or(0);
    }

    pub fn resize(&mut self, size: Size) {
        self.grid.resize(size);
        self.hidden.resize(size);
        self.grid.scrolled_out.append(&mut self.hidden.scrolled_out);
    }
}

pub struct Emulator {
    parser: vte::Parser,
    pub state: EmulatorState,
    /// The bytes consumed since the parser's last callback: the length of an unfinished string
    /// sequence.
    string_length: usize,
    /// The parser is known to be between sequences, so plain text can bypass it.
    in_text: bool,
}

impl Emulator {
    pub fn new(size: Size, redactor: Redactor) -> Self {
        Self {
            parser: vte::Parser::new(),
            state: EmulatorState::new(size, redactor),
            string_length: 0,
            in_text: true,
        }
    }

    /// Parses `output` up to its end or a pause, and leaves the rest in it.
    pub fn advance(&mut self, output: &mut &[u8]) -> Option<Pause> {
        while !output.is_empty() && self.state.pause.is_none() {
            let used = match output[0] {
                _ if self.string_length > MAX_STRING => self.skip_string(output),
                b' '..=b'~' | b'\r' | b'\n' if self.in_text => self.state.print_plain(output),
                _ => self.parse(output),
            };
            *output = &output[used..];
            self.state.pause_if_scrolled();
        }
        self.state.pause.take()
    }

    /// Hands the parser the start of `output`, and returns how much of it was used.
    fn parse(&mut self, output: &[u8]) -> usize {
        // vte can lose the character after one that was cut in two, so finish that one alone.
        let length = match output.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count() {
            0 => output.len().min(SLICE),
            rest_of_character => rest_of_character,
        };
        let used = self.parser.advance_until_terminated(&mut self.state, &output[..length]);
        let last_callback = std::mem::take(&mut self.state.last_callback);
        self.string_length =
            if last_callback == Callback::Nothing { self.string_length + used } else { 0 };
        self.in_text = last_callback == Callback::Sequence
            || last_callback == Callback::Text
                && output[used - 1].is_ascii()
                && !output[..used].contains(&0x1b);
        used
    }

    /// Discards an overlong string sequence, and returns how many bytes of `output` belong to it.
    fn skip_string(&mut self, output: &[u8]) -> usize {
        self.parser = vte::Parser::new();
        let end = output.iter().position(|byte| matches!(byte, 0x07 | 0x18 | 0x1a | 0x1b));
        let Some(end) = end else { return output.len() };
        self.string_length = 0;
        end + usize::from(output[end] == 0x07)
    }
}
