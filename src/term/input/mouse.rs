//! Mouse reports: read in the SGR encoding, and written in the one that the program asked for.

use crate::term::emulator::Modes;

const MOTION: u32 = 32;
const MODIFIERS: u32 = 4 | 8 | 16;

/// `Press`, `Drag` and `Release` are of the left button.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MouseAction {
    Press,
    Drag,
    Release,
    Move,
    WheelUp,
    WheelDown,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mouse {
    pub action: MouseAction,
    /// From zero.
    pub column: u16,
    pub row: u16,
    button: u32,
    released: bool,
}

impl Mouse {
    pub(super) fn decode(button: u32, x: u32, y: u32, released: bool) -> Self {
        let action = match button & !MODIFIERS {
            0 if released => MouseAction::Release,
            0 => MouseAction::Press,
            32 => MouseAction::Drag,
            35 => MouseAction::Move,
            64 => MouseAction::WheelUp,
            65 => MouseAction::WheelDown,
            _ => MouseAction::Other,
        };
        let index = |place: u32| u16::try_from(place.saturating_sub(1)).unwrap_or(u16::MAX);
        Self { action, column: index(x), row: index(y), button, released }
    }

    /// The report for a program in `modes`. Empty if it did not ask for this kind.
    pub(in crate::term) fn encode(self, modes: &Modes) -> Vec<u8> {
        let least_mode = match self.action {
            MouseAction::Move => 1003,
            _ if self.button & MOTION != 0 => 1002,
            _ => 1000,
        };
        let (x, y) = (u32::from(self.column) + 1, u32::from(self.row) + 1);
        if modes.mouse < least_mode {
            return Vec::new();
        }
        if modes.sgr_mouse {
            let last = if self.released { 'm' } else { 'M' };
            return format!("\x1b[<{};{x};{y}{last}", self.button).into();
        }
        let button = if self.released { self.button | 3 } else { self.button };
        let values = [button, x, y].map(|value| value.min(223) as u8 + 32);
        [b"\x1b[M", &values[..]].concat()
    }
}
