//! Scrollback, search and selection in the pane.

use base64::prelude::*;

use crate::support::user::User;
use crate::support::{World, token};

const WHEEL_UP: &str = "\x1b[<64;5;5M";

fn copied(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}

#[test]
fn the_wheel_scrolls_back_and_typing_returns() {
    let world = World::new();
    let lines: String = (1..=100).map(|n| format!("line {n}.\r\n")).collect();
    let user = User::with_listener(&world, "tui", &format!("{}\r\n{lines}", token()));
    user.types(&WHEEL_UP.repeat(40));
    user.sees("line 1.");
    user.receives(&"•".repeat(40));
    assert!(!user.bytes().contains(&token()[4..12]));
    user.types("x");
    user.sees("line 100.");
    user.delivered("x");
}

#[test]
fn search_reaches_back_ten_thousand_lines() {
    let world = World::new();
    let lines: String = (1..=10_000).map(|n| format!("line {n}.\r\n")).collect();
    let user = User::with_listener(&world, "tui", &format!("the Needle is here\r\n{lines}"));
    user.types("\x1c[/needle\r");
    user.sees("the Needle is here");
}

#[test]
fn the_wheel_is_the_arrow_keys_on_the_alternate_screen() {
    let world = World::new();
    let user = User::with_listener(&world, "tui", "\x1b[?1049h\x1b[?1h");
    user.types(WHEEL_UP);
    user.delivered(&"\x1bOA".repeat(3));
}

#[test]
fn a_selection_copies_only_the_panes_masked_text_with_wrapped_lines_joined() {
    let world = World::new();
    let long = "0123456789".repeat(20);
    let user =
        User::with_listener(&world, "tui", &format!("first {long} 漢字   \r\n{}\r\n", token()));
    let ((x, y), (_, bottom)) = (user.sees("first"), user.sees("•••"));
    user.types(&format!("\x1b[<0;{x};{y}M\x1b[<32;139;{bottom}M\x1b[<0;139;{bottom}m"));
    user.receives(&copied(&format!("first {long} 漢字\n{}", "•".repeat(40))));
    user.types(&format!("\x1b[<0;20;{y}M\x1b[<0;20;{y}m").repeat(2));
    user.receives(&copied(&long));
}

#[test]
fn the_last_screen_stays_in_the_terminal() {
    let world = World::new();
    let mut user = User::start(&world, "tui", "seq 1000; printf 'the end'; exit 3");
    assert_eq!(user.exit_code(), Some(3));
    assert!(user.screen().contains("999\n1000\nthe end\n"));
}
