//! What control characters, escape sequences and control sequences do.

use vte::{Params, Perform};

use super::{
    Callback, EmulatorState, MAX_SCROLLED_OUT, Pause, QueryReply, SLICE, SideEffect, Wipe, modes,
    osc,
};
use crate::term::cell::{Cell, Glyph, Style};
use crate::term::sgr;

/// DEC's line-drawing set, from `_` on.
const DRAWING: &str = " ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

impl Perform for EmulatorState {
    #[inline]
    fn print(&mut self, mut character: char) {
        if self.cursor_modes.drawing != [false; 2] {
            character = self.translate(character);
        }
        (self.last, self.last_callback) = (character, Callback::Text);
        self.grid.print(character);
    }

    fn execute(&mut self, byte: u8) {
        self.last_callback = self.last_callback.max(Callback::Other);
        match byte {
            b'\n' | 0x0b | 0x0c => {
                self.grid.line_feed();
                self.grid.x = if self.newline_mode { 0 } else { self.grid.column() };
            }
            b'\r' => self.grid.x = 0,
            b'\t' => self.tab(1),
            0x08 => self.grid.x = self.grid.column().saturating_sub(1),
            0x07 => osc::queue_effect(self, SideEffect::Bell),
            0x0e | 0x0f => self.cursor_modes.shifted = byte == 0x0e,
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, action: u8) {
        self.last_callback = Callback::Other;
        match (intermediates, action) {
            ([], b'7') => self.save_cursor(),
            ([], b'8') => self.restore_cursor(),
            ([], b'D') => self.grid.line_feed(),
            ([], b'E') => b"\r\n".iter().for_each(|byte| self.execute(*byte)),
            ([], b'M') => self.grid.reverse_line_feed(),
            ([], b'H') => self.tabs[self.grid.column()] = true,
            ([], b'c') => self.pause = Some(Pause::Before(Wipe::Reset)),
            ([], b'=' | b'>') => self.modes.keypad = action == b'=',
            ([b'('], _) => self.cursor_modes.drawing[0] = action == b'0',
            ([b')'], _) => self.cursor_modes.drawing[1] = action == b'0',
            ([b'#'], b'8') => {
                let cell = Cell { glyph: Glyph::narrow('E'), style: Style::default() };
                let columns = self.grid.columns;
                self.grid.rows.iter_mut().for_each(|row| row.open(0..columns).fill(cell));
            }
            _ => {}
        }
    }

    fn osc_dispatch(&mut self, params: &[&[u8]], bell_terminated: bool) {
        self.last_callback = Callback::Other;
        osc::dispatch(self, params, bell_terminated);
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: char) {
        self.last_callback = Callback::Sequence;
        if ignore {
            return;
        }
        if action == 'm' && intermediates.is_empty() {
            return sgr::apply(&mut self.grid.pen, params);
        }
        let mut numbers = params.iter().map(|parts| parts.first().copied().unwrap_or(0));
        let (first, second) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        match (intermediates, action) {
            ([] | [b'?'], 'h' | 'l') => {
                for &mode in params.iter().flatten() {
                    modes::set_mode(self, !intermediates.is_empty(), mode, action == 'h');
                }
            }
            ([], 'c' | 'n' | 't') => self.configure(intermediates, action, first, second),
            ([], _) | ([b'?'], 'J' | 'K') => self.edit(action, first.into(), second.into()),
            _ => self.configure(intermediates, action, first, second),
        }
    }

    fn terminated(&self) -> bool {
        self.last_callback == Callback::Sequence || self.pause.is_some()
    }
}

impl EmulatorState {
    /// Takes the printable ASCII or the line end that `output` starts with, and returns its length.
    pub(super) fn print_plain(&mut self, output: &[u8]) -> usize {
        let length =
            output.iter().take(SLICE).take_while(|byte| matches!(byte, b' '..=b'~')).count();
        match &output[..length] {
            [] => self.execute(output[0]),
            text if self.cursor_modes.drawing != [false; 2] => {
                text.iter().for_each(|byte| self.print(char::from(*byte)))
            }
            text @ [.., last] => {
                self.grid.print_ascii(text);
                self.last = char::from(*last);
            }
        }
        self.last_callback = Callback::Nothing;
        length.max(1)
    }

    pub(super) fn pause_if_scrolled(&mut self) {
        if self.grid.scrolled_out.len() >= MAX_SCROLLED_OUT {
            self.pause.get_or_insert(Pause::Scrolled);
        }
    }

    #[cold]
    fn translate(&self, character: char) -> char {
        let drawing = self.cursor_modes.drawing[usize::from(self.cursor_modes.shifted)];
        if !drawing {
            return character;
        }
        let index = (character as usize).checked_sub('_' as usize);
        index.and_then(|index| DRAWING.chars().nth(index)).unwrap_or(character)
    }

    fn tab(&mut self, count: usize) {
        let last = self.grid.columns - 1;
        let stop = (self.grid.x + 1..last).filter(|x| self.tabs[*x]).nth(count - 1);
        self.grid.x = stop.unwrap_or(last).max(self.grid.x);
    }

    /// Moves the cursor. In origin mode, `y` counts from the top of the scrolling region.
    pub(super) fn address(&mut self, x: usize, y: usize) {
        let region = &self.grid.region;
        let y = if self.cursor_modes.origin { (y + region.start).min(region.end - 1) } else { y };
        self.grid.go(x, y);
    }

    /// The sequences that move the cursor or change cells.
    fn edit(&mut self, action: char, first: usize, second: usize) {
        let grid = &mut self.grid;
        let (x, y, columns, height) = (grid.column(), grid.y, grid.columns, grid.rows.len());
        let count = first.max(1);
        match (action, first) {
            ('A' | 'F', _) => grid.up(count),
            ('B' | 'E' | 'e', _) => grid.down(count),
            ('C' | 'a', _) => grid.go(x + count, y),
            ('D', _) => grid.go(x.saturating_sub(count), y),
            ('G' | '`', _) => grid.go(count - 1, y),
            ('H' | 'f', _) => self.address(second.max(1) - 1, count - 1),
            ('d', _) => self.address(x, count - 1),
            ('I', _) => self.tab(count),
            ('Z', _) => grid.x = (0..x).rev().filter(|x| self.tabs[*x]).nth(count - 1).unwrap_or(0),
            ('g', 0) => self.tabs[x] = false,
            ('g', 3) => self.tabs.fill(false),
            ('J', 0) => {
                grid.erase(y, grid.x..columns);
                grid.erase_rows(y + 1..height);
            }
            ('J', 1) => {
                grid.erase_rows(0..y);
                grid.erase(y, 0..x + 1);
            }
            ('J', 2) => self.pause = Some(Pause::Before(Wipe::Screen)),
            ('J', 3) => self.pause = Some(Pause::Before(Wipe::Scrollback)),
            ('K', 0) => grid.erase(y, grid.x..columns),
            ('K', 1) => grid.erase(y, 0..x + 1),
            ('K', 2) => grid.erase(y, 0..columns),
            ('X', _) => grid.erase(y, x..x + count),
            ('@', _) => grid.insert_cells(count),
            ('P', _) => grid.delete_cells(count),
            ('L', _) if grid.region.contains(&y) => grid.scroll_down(y, count),
            ('M', _) if grid.region.contains(&y) => grid.scroll_up(y, count, false),
            ('S', _) => grid.scroll_up(grid.region.start, count, true),
            ('T', _) => grid.scroll_down(grid.region.start, count),
            ('b', _) => (0..count.min(columns)).for_each(|_| grid.print(self.last)),
            ('r', _) => {
                let end = if second == 0 { height } else { second.min(height) };
                if count < end {
                    grid.region = count - 1..end;
                    self.address(0, 0);
                }
            }
            ('s', _) => self.save_cursor(),
            ('u', _) => self.restore_cursor(),
            _ => {}
        }
        if matches!(action, 'E' | 'F') {
            self.grid.x = 0;
        }
    }

    /// The sequences that ask something or change how keys and the cursor behave.
    fn configure(&mut self, intermediates: &[u8], action: char, first: u16, second: u16) {
        let answer = |text: String| QueryReply::Answer(format!("\x1b{text}"));
        let size = self.grid.size();
        let reply = match (intermediates, action, first) {
            ([], 'c', 0) => answer("[?62;22;52c".into()),
            ([b'>'], 'c', 0) => answer("[>1;10;0c".into()),
            ([b'>'], 'q', 0) => answer(format!("P>|vetto {}\x1b\\", crate::VERSION)),
            ([], 'n', 5) => answer("[0n".into()),
            ([] | [b'?'], 'n', 6) => {
                let top = if self.cursor_modes.origin { self.grid.region.start } else { 0 };
                let private = if intermediates.is_empty() { "" } else { "?" };
                let (row, column) = (self.grid.y.saturating_sub(top) + 1, self.grid.column() + 1);
                answer(format!("[{private}{row};{column}R"))
            }
            ([], 't', 18) => answer(format!("[8;{};{}t", size.rows, size.columns)),
            ([b'$'], 'p', _) => {
                answer(format!("[{first};{}$y", modes::report_mode(self, false, first)))
            }
            ([b'?', b'$'], 'p', _) => {
                answer(format!("[?{first};{}$y", modes::report_mode(self, true, first)))
            }
            ([b'?'], 'm', 4) => answer(format!("[>4;{}m", self.modes.other_keys)),
            ([], 't', 16) => QueryReply::Ask("\x1b[16t".into()),
            ([b'?'], 'n', 996) => QueryReply::Ask("\x1b[?996n".into()),
            ([b'?'], 'u', _) => QueryReply::Ask("\x1b[?u".into()),
            ([kind], 'u', _) => return modes::set_keyboard(self, *kind, first, second),
            ([b'>'], 'm' | 'n', 0 | 4) => return self.modes.other_keys = second.min(2) as u8,
            ([b' '], 'q', 0..=6) => return self.modes.cursor_shape = first as u8,
            ([b'!'], 'p', _) => return self.soft_reset(),
            _ => return,
        };
        self.reply(reply);
    }

    fn soft_reset(&mut self) {
        let grid = &mut self.grid;
        (grid.pen, grid.region) = (Style::default(), 0..grid.rows.len());
        (grid.insert, grid.autowrap, self.cursor_visible) = (false, true, true);
        (self.cursor_modes, self.screen().saved) = Default::default();
        (self.modes.cursor_keys, self.modes.keypad) = (false, false);
    }
}
