//! Steps. A step is one thing that the agent did: a command that it launched, with all its
//! descendants, or a run of its own edits.

mod command;
mod earlier;
mod fold;
mod step;
mod table;
#[cfg(test)]
mod tests;
mod tracker;
mod words;

pub use command::CommandLine;
pub use fold::{MAX_STEPS, Steps};
pub use step::{Step, StepDenial};
pub use tracker::{Decided, Progress, Tracker};
pub use words::line_counts;
