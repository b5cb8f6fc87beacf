//! The live screen without its I/O: its state and keys (`model`), its questions, and its drawing.

pub mod banner;
pub mod draw;
pub mod model;
pub mod question;
