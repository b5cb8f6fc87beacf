//! The part of `ui` that reaches the file system, the clock and the session.
//!
//! `live`, `replay`, `dashboard` and `browser` each implement [`crate::term::App`]: they gather input for the
//! model and carry out what it asks for. The other files are their helpers.

mod browser;
mod chains;
#[cfg(target_os = "linux")]
mod dashboard;
mod export;
#[cfg(target_os = "linux")]
mod job;
#[cfg(target_os = "linux")]
mod live;
#[cfg(target_os = "linux")]
mod neighbours;
mod replay;
mod settings;
#[cfg(target_os = "linux")]
mod undo;
mod wake;

pub use browser::Browser;
#[cfg(target_os = "linux")]
pub use dashboard::{Choice, Dashboard};
#[cfg(target_os = "linux")]
pub use live::Live;
pub use replay::Replay;
pub use settings::Settings;
pub use wake::WakePipe;
