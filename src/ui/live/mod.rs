//! The live screen without its I/O: its state and keys (`model`), its questions, and its drawing.

mod banner;
mod draw;
pub mod model;
pub mod question;
