//! The screens: live, replay, and the dashboard with its browser of past sessions.
//!
//! Only `driver` opens or writes files, reads the clock, starts threads or calls the session. The
//! rest is update and view: keys become an `Action`, the time is an argument, and whatever needs I/O
//! is returned to the driver. Its one way to the disk is the read-only [`crate::store::Log`] that
//! the driver lends it, from which it fetches the rows in view, since a log may not fit in memory.

mod action;
mod clock;
#[cfg(target_os = "linux")]
mod dashboard;
mod driver;
mod keymap;
mod layout;
#[cfg(target_os = "linux")]
mod live;
mod panel;
mod prompt;
mod selection;
mod split_screen;
#[cfg(test)]
mod tests;
mod theme;
mod view;

pub use driver::{Browser, Replay, Settings, WakePipe};
#[cfg(target_os = "linux")]
pub use driver::{Choice, Dashboard, Live};
pub use split_screen::StartOptions;
#[cfg(target_os = "linux")]
pub use view::running_table::RunningTable;
