//! `screen.cast`: the masked screen as asciicast v2, written and played.
//!
//! Its output events are painted from the grid, so they hold neither secrets nor a program's own
//! bytes. A keyframe is a resize event followed by a full repaint; play can start at any of them.

mod file;
mod player;
mod recorder;
#[cfg(test)]
mod tests;

pub use player::Player;
pub use recorder::CastRecorder;

/// How a keyframe's repaint begins. Unlike `CSI 2 J`, it adds nothing to a terminal's scrollback.
const KEYFRAME: &str = "\x1b[0m\x1b[H\x1b[J";

#[derive(serde::Serialize, serde::Deserialize)]
struct Header {
    version: u32,
    width: u16,
    height: u16,
    #[serde(default)]
    timestamp: i64,
    /// `timestamp` with its fraction, to line the screen up with the events.
    started: Option<jiff::Timestamp>,
}
