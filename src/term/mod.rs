//! The terminal: an emulator whose grid is redacted, its recording, and the loops that draw it.
//!
//! A command's bytes never reach the user's terminal. They change a grid (`emulator`), secrets are
//! flagged on it (`mask`), and cells are painted from it (`paint`): in a pane (`console`), in the
//! flow of the user's terminal (`inline`), and into the recording (`cast`).

mod cast;
mod cell;
mod child_terminal;
mod console;
mod emulator;
mod inline;
mod input;
mod intern;
mod mask;
mod packed_row;
mod paint;
mod pane;
mod prompts;
mod pty;
mod redacted_screen;
mod row;
mod screen;
mod scrollback;
mod select;
mod sgr;
mod signals;
#[cfg(test)]
mod testing;
mod user_tty;
mod widgets;

pub use cast::Player;
pub use console::{App, AppEvent, AppRequest, Console, Display, Focus, Interruption, Layout};
pub use emulator::SideEffect;
pub use inline::{Inline, TtyStreams};
pub use input::{Code, Framer, Key, Mouse, MouseAction, Token};
pub use pane::Pane;
pub use screen::{Screen, Size};
pub use scrollback::Scroll;
pub use signals::{Signals, readable};
pub use user_tty::{reset, size_of};
