//! Modes: those of the emulator alone, and those that the user's terminal must share.

use std::io::Write;

use super::{EmulatorState, Pause, Wipe};

const MAX_KEYBOARD_STACK: usize = 16;

/// What a program has asked for that only the user's terminal can do. Keeping that terminal in the
/// same modes is what lets input pass through as bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    pub cursor_keys: bool,
    pub keypad: bool,
    pub paste: bool,
    pub focus: bool,
    pub color_scheme: bool,
    /// The number of the mouse tracking mode, or zero.
    pub mouse: u16,
    pub sgr_mouse: bool,
    /// Set when the wheel should not act as arrow keys on the alternate screen.
    pub no_wheel_keys: bool,
    /// The kitty keyboard protocol's flags.
    pub keyboard: u8,
    /// xterm's `modifyOtherKeys` level.
    pub other_keys: u8,
    pub cursor_shape: u8,
    pub cursor_color: Option<[u8; 3]>,
}

impl Modes {
    /// Every mode is on, so a change to the default turns off whatever a terminal has on.
    pub const ALL: Self = Self {
        cursor_keys: true,
        keypad: true,
        paste: true,
        focus: true,
        color_scheme: true,
        mouse: 1003,
        sgr_mouse: true,
        no_wheel_keys: true,
        keyboard: 1,
        other_keys: 1,
        cursor_shape: 1,
        cursor_color: Some([0; 3]),
    };

    /// Appends what takes a terminal from these modes to `new`.
    pub fn change_to(&mut self, new: Self, out: &mut Vec<u8>) {
        let old = std::mem::replace(self, new);
        let mut put = |changed: bool, sequence: std::fmt::Arguments<'_>| {
            if changed {
                let _ = write!(out, "\x1b{sequence}");
            }
        };
        for (mode, was, is) in [
            (1, old.cursor_keys, new.cursor_keys),
            (2004, old.paste, new.paste),
            (1004, old.focus, new.focus),
            (2031, old.color_scheme, new.color_scheme),
            (1006, old.sgr_mouse, new.sgr_mouse),
            (old.mouse, old.mouse != 0 && old.mouse != new.mouse, false),
            (new.mouse, false, new.mouse != 0 && old.mouse != new.mouse),
        ] {
            put(was != is, format_args!("[?{mode}{}", if is { 'h' } else { 'l' }));
        }
        put(old.keypad != new.keypad, format_args!("{}", if new.keypad { '=' } else { '>' }));
        // At most one entry of the terminal's stack is ours, so the shell's own are left alone.
        put(old.keyboard != new.keyboard && old.keyboard != 0, format_args!("[<u"));
        put(old.keyboard != new.keyboard && new.keyboard != 0, format_args!("[>{}u", new.keyboard));
        put(old.other_keys != new.other_keys, format_args!("[>4;{}m", new.other_keys));
        put(old.cursor_shape != new.cursor_shape, format_args!("[{} q", new.cursor_shape));
        let recolored = old.cursor_color != new.cursor_color;
        match new.cursor_color {
            Some(color) => put(recolored, format_args!("]12;#{}\x07", hex::encode(color))),
            None => put(recolored, format_args!("]112\x07")),
        }
    }
}

/// The flag that stores `mode`, if it is a plain on/off mode.
fn mode_flag(state: &mut EmulatorState, private: bool, mode: u16) -> Option<&mut bool> {
    Some(match (private, mode) {
        (false, 4) => &mut state.grid.insert,
        (false, 20) => &mut state.newline_mode,
        (true, 1) => &mut state.modes.cursor_keys,
        (true, 6) => &mut state.cursor_modes.origin,
        (true, 7) => &mut state.grid.autowrap,
        (true, 25) => &mut state.cursor_visible,
        (true, 66) => &mut state.modes.keypad,
        (true, 1004) => &mut state.modes.focus,
        (true, 1006) => &mut state.modes.sgr_mouse,
        (true, 2004) => &mut state.modes.paste,
        (true, 2026) => &mut state.updating,
        (true, 2031) => &mut state.modes.color_scheme,
        _ => return None,
    })
}

pub(super) fn set_mode(state: &mut EmulatorState, private: bool, mode: u16, on: bool) {
    if let Some(flag) = mode_flag(state, private, mode) {
        *flag = on;
    }
    match mode {
        _ if !private => {}
        6 => state.address(0, 0),
        1000 | 1002 | 1003 => state.modes.mouse = if on { mode } else { 0 },
        1007 => state.modes.no_wheel_keys = !on,
        1048 if on => state.save_cursor(),
        1048 => state.restore_cursor(),
        47 | 1047 | 1049 if on != state.grid.alternate => {
            let wipe = Wipe::Switch { alternate: on, save_cursor: mode == 1049 };
            state.pause = Some(Pause::Before(wipe));
        }
        2026 if !on => state.pause = state.pause.or(Some(Pause::Frame)),
        _ => {}
    }
}

/// DECRQM's answer: 0 unknown, 1 set, 2 reset, 3 always set.
pub(super) fn report_mode(state: &mut EmulatorState, private: bool, mode: u16) -> u8 {
    let on = match (private, mode) {
        (true, 47 | 1047 | 1049) => Some(state.grid.alternate),
        (true, 1000 | 1002 | 1003) => Some(state.modes.mouse == mode),
        (true, 1007) => Some(!state.modes.no_wheel_keys),
        // A cluster of characters takes one glyph's room.
        (true, 2027) => return 3,
        _ => mode_flag(state, private, mode).copied(),
    };
    on.map_or(0, |on| if on { 1 } else { 2 })
}

/// The kitty keyboard protocol's push, pop and set.
pub(super) fn set_keyboard(state: &mut EmulatorState, kind: u8, first: u16, second: u16) {
    let stack = &mut state.screen().keyboard;
    let flags = (first & 31) as u8;
    match kind {
        b'>' => {
            stack.drain(..usize::from(stack.len() == MAX_KEYBOARD_STACK));
            stack.push(flags);
        }
        b'<' => stack.truncate(stack.len().saturating_sub(first.max(1).into())),
        b'=' => {
            let old = stack.pop().unwrap_or(0);
            stack.push(match second {
                2 => old | flags,
                3 => old & !flags,
                _ => flags,
            });
        }
        _ => {}
    }
    state.modes.keyboard = stack.last().copied().unwrap_or(0);
}
