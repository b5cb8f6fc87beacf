//! Steps. A step is one thing that the agent did: a command that it launched, with all its
//! descendants, or a run of its own edits.

mod tracker;

pub use tracker::{Decided, Progress, Tracker};
