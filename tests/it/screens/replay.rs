use serde_json::json;

use super::*;

/// Would set the title, write the clipboard, clear the screen and turn the text around.
const HOSTILE: &str = "\x1b]0;taken\x07\x1b]52;c;eA==\x07\x1b[2J\u{9b}31m\u{202e}\r\nx";

fn recorded() -> World {
    let world = World::new();
    world.write("~/.ssh/id_rsa", "private");
    let script = "echo before; sleep 0.3; cat ~/.ssh/id_rsa; sleep 0.3; echo afterwards";
    Tmux::start(&world, 120, 30, &format!("$VETTO tui -- sh -c '{script}'")).wait("exit=0");
    world
}

#[test]
fn selecting_a_denial_shows_the_screen_at_that_moment() {
    let world = recorded();
    let tmux = Tmux::start(&world, 120, 30, "$VETTO replay --paused");
    assert!(!tmux.wait("chain: ok").contains("before"));
    tmux.keys(&["]"]);
    let screen = tmux.wait("1 denial");
    assert!(screen.contains("before") && !screen.contains("afterwards"), "{screen}");
    tmux.keys(&["Space"]);
    tmux.wait("afterwards");
    tmux.keys(&["g"]);
    assert!(gone(&tmux, "before").contains("0 denials"));
    tmux.keys(&["q"]);
    tmux.wait("exit=0");
}

#[test]
fn the_browser_drills_down_from_a_session_to_the_rule() {
    let world = recorded();
    let _running = shell(&world, 80, "");
    let tmux = Tmux::start(&world, 160, 30, "$VETTO tui");
    tmux.wait("past sessions");
    tmux.keys(&["j", "Enter"]);
    tmux.wait("afterwards");
    tmux.keys(&["2", "]", "Enter", "Enter"]);
    tmux.wait("--uncover ~/.ssh/id_rsa");
}

#[test]
fn an_edit_of_a_record_turns_its_chain_badge_in_the_browser() {
    for file in ["events.jsonl", "screen.cast"] {
        let world = recorded();
        let tmux = Tmux::start(&world, 80, 24, "$VETTO tui");
        tmux.wait(" ok ");
        let path = world.latest().join(file);
        let text = std::fs::read_to_string(&path).unwrap();
        std::fs::write(path, text.replace("id_rsa", "id_dsa")).unwrap();
        tmux.wait(" broken ");
    }
}

#[test]
fn a_session_option_without_a_command_is_a_usage_error() {
    let world = World::new();
    for options in ["--allow-host example.com", "--no-redact", "--jsonl log", "--hold"] {
        let screen = Tmux::start(&world, 80, 24, &format!("$VETTO tui {options}")).wait("exit=2");
        assert!(screen.contains("<COMMAND>"), "{screen}");
    }
}

#[test]
fn without_a_terminal_it_prints_events_and_the_last_screen() {
    let text = recorded().vetto(&["replay"]).ok();
    assert!(text.contains("SECRET") && text.contains("| afterwards"), "{text}");
}

#[test]
fn a_hostile_record_sends_no_byte_of_its_own_to_the_terminal() {
    let world = recorded();
    let (folder, bad) = (world.latest(), json!(HOSTILE).to_string());
    let bad = bad.trim_matches('"');
    let log = std::fs::read_to_string(folder.join("events.jsonl")).unwrap();
    let log = ["id_rsa", "cat", "linux/full", "/usr", "built"]
        .iter()
        .fold(log, |log, word| log.replace(word, bad));
    std::fs::write(folder.join("events.jsonl"), format!("{log}{HOSTILE}\n")).unwrap();
    let cast = std::fs::read_to_string(folder.join("screen.cast")).unwrap();
    std::fs::write(folder.join("screen.cast"), cast.replace("before", bad)).unwrap();

    let tmux = Tmux::start(&world, 200, 40, "read go; $VETTO replay --paused");
    let raw = world.path("~/raw");
    tmux.run(&["pipe-pane", &format!("cat > '{}'", raw.display())]);
    tmux.keys(&["Enter"]);
    tmux.wait("chain: broken");
    for keys in ["G", "Enter", "[", "2", "] Enter Enter", "3", "4", "5"] {
        tmux.keys(&keys.split(' ').collect::<Vec<_>>());
        tmux.keys(&["/", "~"]);
        tmux.keys(&["BSpace", "BSpace", "?"]);
        tmux.wait("In a replay");
        tmux.keys(&["x"]);
        gone(&tmux, "In a replay");
    }
    tmux.keys(&["q"]);
    let sent =
        wait_for("the end", || Some(world.read("~/raw")).filter(|sent| sent.contains("exit=0")));
    assert!(sent.contains("taken"), "it is shown, as text");
    for text in [sent, world.vetto(&["replay"]).ok()] {
        for sequence in ["\x1b]0;taken", "\x1b]2;taken", "\x1b]52", "\u{9b}", "\u{202e}"] {
            assert!(!text.contains(sequence), "{sequence:?}");
        }
    }
}
