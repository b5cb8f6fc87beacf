use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;

use super::*;
use crate::support::token;

#[test]
fn an_edit_of_the_log_during_the_session_turns_the_chain_badge() {
    let world = World::new();
    let tmux = shell(&world, 120, "");
    tmux.wait("chain: ok");
    let log = world.latest().join("events.jsonl");
    let at = std::fs::read_to_string(&log).unwrap().find("\"info\"").unwrap();
    OpenOptions::new().write(true).open(&log).unwrap().write_at(b"\"high\"", at as u64).unwrap();
    tmux.wait("chain: broken");
}

#[test]
fn a_denial_stays_in_sight_and_opens_down_to_its_rule() {
    let world = World::new();
    world.write("~/.ssh/id_rsa", "private");
    let tmux = shell(&world, 160, "");
    tmux.enter("cat ~/.ssh/id_rs?a ~/.ssh/id_rsa 2>/dev/null; for n in $(seq 99); do /bin/true; done; echo done-$n",
    );
    tmux.wait("done-99");
    let screen = tmux.wait("latest denials");
    assert!(
        screen
            .lines()
            .any(|line| ["SECRET", "cat", "id_rsa"].iter().all(|word| line.contains(word)))
    );
    tmux.keys(&[PREFIX, "d", "Enter"]);
    tmux.wait("--uncover ~/.ssh/id_rsa");
    tmux.keys(&["c"]);
    assert!(tmux.wait("not stored").contains("id_rs?a"));
    assert!(
        !std::fs::read_to_string(world.latest().join("events.jsonl")).unwrap().contains("id_rs?a")
    );
}

#[test]
fn only_zoom_and_split_resize_the_agent() {
    let world = World::new();
    let tmux = shell(&world, 160, "");
    let size = |keys: &[&str], mark: &str| {
        tmux.keys(keys);
        tmux.enter(&format!("echo $(stty size | tr ' ' x) {mark}$?"));
        let screen = tmux.wait(&format!(" {mark}0"));
        screen.split(&format!(" {mark}0")).next().unwrap().rsplit('\n').next().unwrap().to_owned()
    };
    assert_eq!(size(&[PREFIX, "?", "q", PREFIX, "Tab", "Tab"], "a"), "39x95");
    assert_eq!(size(&[PREFIX, "<"], "b"), "39x91");
    assert_eq!(size(&[PREFIX, "z"], "c"), "39x160");
}

#[test]
fn a_narrow_terminal_names_a_denial_in_its_status_line() {
    let world = World::new();
    world.write("~/.ssh/id_rsa", "private");
    let tmux = shell(&world, 80, "");
    tmux.enter("stty size; cat ~/.ssh/id_rsa");
    assert!(tmux.wait("SECRET cat ~/.ssh/id_rsa").contains("39 80"));
}

#[test]
fn the_scrollback_is_searched_by_keys() {
    let world = World::new();
    let tmux = shell(&world, 120, "");
    tmux.enter("seq -f line-%g. 500");
    tmux.wait("line-500.");
    tmux.keys(&[PREFIX, "[", "/"]);
    tmux.enter("line-77.");
    assert!(tmux.wait("line-78.").contains("scrollback"));
    tmux.keys(&["q"]);
    tmux.wait("line-500.");
}

#[test]
fn pause_stops_every_process_until_it_is_pressed_again() {
    let world = World::new();
    let tmux = shell(&world, 120, "");
    tmux.keys(&[PREFIX, "p"]);
    tmux.wait("paused");
    tmux.enter("echo ran-$((6 * 7))");
    assert!(!tmux.wait("6 * 7").contains("ran-42"));
    tmux.keys(&[PREFIX, "p"]);
    tmux.wait("ran-42");
    end(&tmux);
    assert_eq!(world.events_of("cleanup_report")[0]["meta"]["survivors"], 0);
}

#[test]
fn vetto_exits_with_the_command_unless_it_is_held() {
    let world = World::new();
    let run = |options| {
        Tmux::start(
            &world,
            120,
            30,
            &format!("$VETTO tui {options} -- sh -c 'echo last words; exit 7'"),
        )
    };
    assert!(run("").wait("exit=7").contains("last words"));
    let held = run("--hold --filter cleanup");
    held.wait("exited with 7");
    assert!(!held.wait("code 7").contains("exit=7"));
    held.keys(&["q"]);
    held.wait("exit=7");
}

#[test]
fn no_redact_shows_the_secret_and_a_badge_but_records_neither_way() {
    let world = World::new();
    world.write("note", token());
    for (options, shown) in [("", false), ("--no-redact", true)] {
        let tmux = shell(&world, 120, options);
        tmux.enter("cat note; echo; echo shown-$?");
        let screen = tmux.wait("shown-0");
        assert_eq!(
            [screen.contains(&token()), screen.contains("redaction: off")],
            [shown; 2],
            "{screen}"
        );
        end(&tmux);
        assert!(
            !std::fs::read_to_string(world.latest().join("screen.cast"))
                .unwrap()
                .contains(&token())
        );
    }
}

#[test]
fn the_settings_file_moves_the_prefix_and_a_mistake_in_it_starts_nothing() {
    let world = World::new();
    world.write("~/.vetto/tui.toml", "prefix = 'ctrl-q'\n");
    let tmux = shell(&world, 120, "");
    tmux.keys(&["C-q", "?"]);
    tmux.wait("After Ctrl-q");
    world.write("~/.vetto/tui.toml", "\ntheme = 'drak'\n");
    let ran = world.vetto(&["tui", "--", "touch", "started"]);
    assert!(
        ran.stderr.contains("tui.toml:2: unknown theme `drak`; did you mean `dark`?"),
        "{ran:?}"
    );
    assert!(!world.path("started").exists());
}
