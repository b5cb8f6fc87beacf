//! Programs look the same through vetto as in tmux alone.

use super::BOTH;
use crate::support::tmux::Tmux;
use crate::support::{World, wait_for};

/// The top rows of the screen, which a zoomed pane has too, with their colours.
fn top(tmux: &Tmux<'_>, rows: usize) -> String {
    let row = |y: usize| {
        tmux.run(&["capture-pane", "-p", "-e", "-S", &y.to_string(), "-E", &y.to_string()])
    };
    // Blanks at the end of a row may have been written in any colour, or not at all.
    let trimmed = |mut row: String| {
        loop {
            row.truncate(row.trim_end().len());
            match row.rfind("\x1b[").filter(|at| row[*at..].find('m') == Some(row.len() - at - 1)) {
                Some(at) => row.truncate(at),
                None => return row + "\n",
            }
        }
    };
    (0..rows).map(row).map(trimmed).collect()
}

#[test]
fn vim_and_less_look_as_they_do_in_tmux() {
    let world = World::new();
    world.write(
        "a.c",
        format!("/* 漢字 e\u{301} {} */\n\tint main(void) {{ return 0; }}\n", "long ".repeat(30))
            .repeat(30),
    );
    let vim = "vim -u NONE -i NONE -n -c 'syntax on' -c 'set number background=dark' -c vsplit a.c";
    for (program, keys) in [
        (vim, &["7", "C-e", "d", "d", "O", "typed"][..]),
        ("less -N a.c", &["j", "j", "j", "k", "/void", "Enter"]),
    ] {
        let start = |wrapper: &str, rows| {
            let tmux =
                Tmux::start(&world, 100, rows, &format!("TERM=xterm-256color {wrapper} {program}"));
            tmux.wait("return");
            tmux.keys(keys);
            tmux
        };
        let bare = start("", 20);
        for through in [start("$VETTO run --", 20), start("$VETTO tui --zoom --", 21)] {
            let mut last = Default::default();
            let same = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                wait_for("the same screen", || {
                    last = (top(&bare, 18), top(&through, 18));
                    (last.0 == last.1 && (last.0.contains("typed") || last.0.contains("\x1b[7m")))
                        .then_some(())
                });
            }));
            assert!(same.is_ok(), "{program}:\n{}\n{}", last.0, last.1);
        }
    }
}

#[test]
fn output_stays_in_the_users_own_scrollback() {
    let world = World::new();
    world.write("job", "seq 3000; printf '%0250d\\n' 7; printf '\\033[?1049hgone\\033[?1049l'; printf 'wait\\rdone'");
    let captured = ["", "$VETTO run --"].map(|wrapper| {
        let tmux = Tmux::start(&world, 100, 20, &format!("echo before; {wrapper} sh job"));
        tmux.wait("exit=0");
        tmux.run(&["capture-pane", "-p", "-J", "-S", "-1500"])
    });
    assert_eq!(captured[0], captured[1]);
}

#[test]
fn the_command_hears_of_a_resize() {
    for mode in BOTH {
        let world = World::new();
        world.write("job", "trap 'stty size' WINCH; echo started; while :; do sleep 0.05; done");
        let tmux = Tmux::start(&world, 90, 20, &format!("$VETTO {mode} -- sh job"));
        tmux.wait("started");
        tmux.run(&["resize-window", "-x", "70", "-y", "12"]);
        assert_eq!(tmux.wait(" 70").matches("started").count(), 1);
    }
}

#[test]
fn emoji_do_not_shift_the_side_pane() {
    let world = World::new();
    world.write("text", "⚠\u{fe0f} 👩\u{200d}👩\u{200d}👧 🇩🇪 👍🏽 ❤\u{fe0f} shown\n");
    let tmux = Tmux::start(&world, 140, 20, "$VETTO tui -- sh -c 'read -r _; cat text; read -r _'");
    let column_of_filters = || {
        tmux.run(&["copy-mode", ";", "send", "-X", "search-backward", "degraded"]);
        let column = tmux.run(&["display", "-p", "#{copy_cursor_x}", ";", "send", "-X", "cancel"]);
        column.trim().parse::<u16>().unwrap()
    };
    tmux.wait("no step yet");
    tmux.keys(&["C-\\", "Tab", "1", "C-\\", "Tab"]);
    tmux.wait("degraded");
    let before = column_of_filters();
    tmux.keys(&["Enter"]);
    assert!(
        tmux.wait("shown").lines().any(|line| line.contains("shown") && line.contains("degraded"))
    );
    assert!(
        before > 80 && column_of_filters().abs_diff(before) <= 1,
        "only the count of events may grow"
    );
}
