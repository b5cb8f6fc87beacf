//! The command's terminal and standard streams, in `vetto tui` and in `vetto run`.

mod input;
mod jobs;
mod looks;
mod pane;
mod streams;

/// The commands that give a session a terminal.
const BOTH: [&str; 2] = ["run", "tui"];
