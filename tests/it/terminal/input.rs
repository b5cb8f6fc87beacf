//! What passes between the user's terminal and the command, byte for byte.

use rustix::process::Signal;

use super::BOTH;
use crate::support::user::User;
use crate::support::{World, token};

#[test]
fn keys_arrive_as_the_terminal_sent_them() {
    for mode in BOTH {
        let world = World::new();
        let user =
            User::with_listener(&world, mode, "\x1b[>5u\x1b[>4;2m\x1b[?1h\x1b[?1004h\x1b[5 q");
        ["\x1b[>5u", "\x1b[>4;2m", "\x1b[?1h", "\x1b[?1004h", "\x1b[5 q"]
            .iter()
            .for_each(|mode| user.receives(mode));
        let keys = "\x1b[13;2u\x1b[27;2;13~\x1bOA\x1b[I\x03\x1a\x1bbü\x1b[57441;2u\x1b";
        user.types(keys);
        user.delivered(keys);
    }
}

#[test]
fn the_prefix_is_taken_in_every_encoding_and_twice_is_sent() {
    let world = World::new();
    let user = User::with_listener(&world, "tui", "");
    user.types("a\x1c\x1cb\x1b[92;5u\x1b[92;5:3u\x1b[92;5uc\x1b[27;5;92~\x1b[27;5;92~d");
    user.delivered("a\x1cb\x1b[92;5uc\x1b[27;5;92~d");
}

#[test]
fn a_large_paste_keeps_its_lines_and_fires_no_shortcut() {
    let text = "a line, \x1cq and \x1b[92;5uy\r".repeat(50_000);
    let paste = format!("\x1b[200~{text}\x1b[201~");
    for (mode, setup, expected) in
        [("run", "\x1b[?2004h", &paste), ("tui", "\x1b[?2004h", &paste), ("tui", "", &text)]
    {
        let world = World::new();
        let user = User::with_listener(&world, mode, setup);
        user.types(&format!("{paste}."));
        user.delivered(&format!("{expected}."));
    }
}

#[test]
fn the_mouse_is_reported_in_the_panes_own_coordinates() {
    let world = World::new();
    let user = User::with_listener(&world, "tui", "\x1b[?1002h\x1b[?1006h\x1b[3;5H");
    let (column, row) = user.sees("listening");
    user.types(&format!(
        "\x1b[<0;{column};{row}M\x1b[<0;{column};{row}m\x1b[<64;139;{row}M\x1b[<65;{column};{row}M"
    ));
    user.delivered("\x1b[<0;5;3M\x1b[<0;5;3m\x1b[<65;5;3M");
}

#[test]
fn questions_are_answered_in_order_with_the_terminals_own_colours() {
    for mode in BOTH {
        let world = World::new();
        let user =
            User::with_listener(&world, mode, "\x1b[5n\x1b]11;?\x07\x1b]52;c;?\x07\x1b[?u\x1b[c");
        user.receives("\x1b]11;?\x07\x1b[?u\x1b[c");
        user.types("\x1b]11;rgb:1111/2222/3333\x07\x1b[?0u\x1b[?1;2c");
        user.delivered("\x1b[0n\x1b]11;rgb:1111/2222/3333\x07\x1b[?0u\x1b[?62;22;52c");
        assert!(!user.bytes().contains("]52"));
    }
}

#[test]
fn a_terminal_that_does_not_answer_holds_nothing_up() {
    let world = World::new();
    User::with_listener(&world, "run", "\x1b]11;?\x07\x1b[c").delivered("\x1b[?62;22;52c");
}

#[test]
fn colours_links_titles_and_notifications_survive_and_the_rest_does_not() {
    for mode in BOTH {
        let world = World::new();
        let kept = "\x1b[38;2;1;2;3;4:3mtext\x1b[m\x1b]8;;https://example.com/a\x07link\x1b]8;;\x07\x1b]9;done\x07";
        let dropped =
            "\x1b]1337;File=x\x07\x1bP$q\"p\x1b\\\x1b_Gi=1\x1b\\\x1b[21t\x1b[5i\x1b]50;font\x07";
        let user = User::with_listener(
            &world,
            mode,
            &format!("{dropped}{kept}\x1b]2;key {}\x07", token()),
        );
        for bytes in [
            "4:3;38;2;1;2;3mtext",
            ";https://example.com/a\x1b\\link",
            "\x1b]9;done\x07",
            "\x1b]0;key [redacted]\x07",
        ] {
            user.receives(bytes);
        }
        for bytes in ["1337", "\x1bP", "\x1b_", "[21t", "[5i", "font", &token()] {
            assert!(!user.bytes().contains(bytes), "{mode} passed on {bytes:?}");
        }
    }
}

#[test]
fn the_clipboard_is_written_only_just_after_a_key() {
    for mode in BOTH {
        let world = World::new();
        let script = r"printf '\033]52;c;ZWFybHk=\a'; echo asked; read -r _; printf '\033]52;c;bGF0ZQ==\a'; read -r _";
        let user = User::start(&world, mode, script);
        user.sees("asked");
        user.types("\r");
        user.receives("\x1b]52;c;bGF0ZQ==\x07");
        assert!(!user.bytes().contains("ZWFybHk="));
    }
}

#[test]
fn no_mode_outlives_the_session() {
    for (mode, signal) in [("run", Signal::TERM), ("tui", Signal::TERM), ("tui", Signal::HUP)] {
        let world = World::new();
        let setup = "\x1b[?1049h\x1b[?25l\x1b[>1u\x1b[>4;2m\x1b[?1003h\x1b[?2004h\x1b[?1004h\x1b[?1h\x1b[3 q\x1b[31m";
        let mut user = User::with_listener(&world, mode, setup);
        user.receives("\x1b[3 q");
        assert!(!user.is_in_line_mode());
        user.signal(signal);
        assert!(user.exit_code().is_some_and(|code| code > 128) && user.is_in_line_mode());
        let bytes = user.bytes();
        let modes = ["?1049", "?1003", "?1006", "?2004", "?1004", "?1"]
            .map(|mode| (format!("{mode}h"), format!("{mode}l")));
        let others = [("?25l", "?25h"), (">1u", "<u"), (">4;2m", ">4;0m"), ("3 q", "0 q")];
        for (set, reset) in
            modes.iter().map(|(set, reset)| (set.as_str(), reset.as_str())).chain(others)
        {
            assert!(
                bytes.rfind(set).is_some() && bytes.rfind(set) < bytes.rfind(reset),
                "{mode} left {set}"
            );
        }
    }
}

#[test]
fn a_secret_that_shows_live_is_still_not_recorded() {
    for mode in BOTH {
        let world = World::new();
        world.write("notes", token());
        let mut user = User::start(&world, &format!("{mode} --no-redact"), "cat notes; echo");
        assert_eq!(user.exit_code(), Some(0));
        user.receives(&token());
        let cast = std::fs::read_to_string(world.latest().join("screen.cast")).unwrap();
        assert!(cast.contains(&"•".repeat(40)) && !cast.contains(&token()[4..12]));
        assert!(
            world.vetto(&["audit", "--verify-chain"]).ok().contains("screen recording: intact")
        );
    }
}
