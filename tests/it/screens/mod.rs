//! `vetto tui` and `vetto replay` in tmux, used as a person would.

mod live;
mod replay;
mod requests;
mod steps;

use crate::support::tmux::{PREFIX, Tmux};
use crate::support::{World, wait_for};

/// `vetto tui OPTIONS -- sh`, at its prompt.
fn shell<'a>(world: &'a World, columns: u16, options: &str) -> Tmux<'a> {
    let tmux =
        Tmux::start(world, columns, 40, &format!("$VETTO tui {options} -- env PS1='ready> ' sh"));
    tmux.wait("ready>");
    tmux
}

/// The screen, once it no longer shows `text`.
fn gone(tmux: &Tmux, text: &str) -> String {
    wait_for(&format!("{text:?} to go"), || {
        Some(tmux.screen()).filter(|screen| !screen.contains(text))
    })
}

/// Ends the session by its keys.
fn end(tmux: &Tmux) {
    tmux.keys(&[PREFIX, "q"]);
    tmux.wait("End the session");
    tmux.keys(&["y"]);
    tmux.wait("exit=");
}
