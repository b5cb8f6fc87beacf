//! The dashboard's part above the past sessions: the running ones, a preview, and one inbox.

mod draw;
pub mod model;
