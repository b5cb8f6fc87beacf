//! The terminal: an emulator whose grid is redacted, its recording, and the loops that draw it.
//!
//! A command's bytes never reach the user's terminal. They change a grid (`emulator`), secrets are
//! flagged on it (`mask`), and cells are painted from it (`paint`): in a pane (`console`), in the
//! flow of the user's terminal (`inline`), and into the recording (`cast`).

mod cast;
mod cell;
mod console;
mod emulator;
mod host;
mod inline;
mod input;
mod intern;
mod line;
mod mask;
mod mirror;
mod paint;
mod pane;
mod program;
mod pty;
mod row;
mod screen;
mod scrollback;
mod select;
mod sgr;
mod signals;
#[cfg(test)]
mod testing;
mod widgets;

pub use cast::Player;
pub use console::{App, Console, Event, Focus, Layout, Request};
pub use host::size_of;
pub use inline::{Inline, Terminal};
pub use input::{Code, Framer, Key, Mouse, MouseAction, Token};
pub use pane::Pane;
pub use screen::{Screen, Size};
pub use scrollback::Scroll;
pub use signals::Signals;
