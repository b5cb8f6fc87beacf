//! Detaching and attaching.

use rustix::process::{Pid, Signal, kill_process};
use vetto::term::Size;

use super::{DETACH, detached, ps, status_with};
use crate::support::user::{SIZE, User};
use crate::support::{VETTO, World, wait_for};

const SMALL: Size = Size { columns: 90, rows: 20 };
const MODES: &str = "\x1b[>1u\x1b[>4;2m\x1b[?1003h\x1b[?1h\x1b[3 q\x1b[?25l\x1b]0;my title\x07";
const ON: [&str; 6] =
    ["\x1b[?1049h", "\x1b[>1u", "\x1b[>4;2m", "\x1b[?1003h", "\x1b[?1h", "\x1b[3 q"];
const OFF: [&str; 6] =
    ["\x1b[?1049l", "\x1b[<u", "\x1b[>4;0m", "\x1b[?1003l", "\x1b[?1l", "\x1b[0 q"];

#[track_caller]
fn assert_clean(user: &User) {
    let bytes = user.bytes();
    for (on, off) in ON.into_iter().zip(OFF).chain([("\x1b[?25l", "\x1b[?25h")]) {
        assert!(bytes.contains(on) && bytes.rfind(on) < bytes.rfind(off), "{on:?} in {bytes:?}");
    }
    assert!(user.is_in_line_mode());
}

#[test]
fn modes_leave_one_terminal_and_come_to_the_next() {
    let world = World::new();
    let mut first = User::with_listener(&world, "tui --name a", MODES);
    first.types(&format!("1{DETACH}"));
    assert_eq!(first.exit_code(), Some(0));
    assert_clean(&first);
    assert!(first.screen().contains("a keeps running; return with `vetto attach a`"));

    let mut second = User::attach(&world, "A", SMALL);
    second.sees("listening");
    ON.into_iter().chain(["\x1b]0;my title\x07"]).for_each(|mode| second.receives(mode));
    second.types("2");
    second.delivered("12");

    let mut third = User::attach(&world, "a", SIZE);
    assert_eq!(second.exit_code(), Some(0));
    assert_clean(&second);
    second.sees("a is now attached in another terminal");
    third.sees("listening");
    third.types("3");
    third.delivered("123");
    assert!(world.vetto(&["stop", "a"]).stderr.contains("stopped a"));
    assert!(third.exit_code().is_some_and(|code| code > 128));
    assert_clean(&third);
    assert!(ps(&world).is_empty());
}

#[test]
fn the_next_terminal_gets_the_scrollback_its_own_size_and_the_exit_code() {
    let world = World::new();
    detached(&world, "a", &[], "seq -f line-%g. 300; read -r _; stty size; read -r _; exit 7");
    let mut user = User::attach(&world, "a", SMALL);
    user.sees("line-300.");
    user.types("\x1c[g");
    user.sees("line-1.");
    user.types("q\r");
    user.sees("19 90");
    user.types("\r");
    assert_eq!(user.exit_code(), Some(7));
}

#[test]
fn a_terminal_without_truecolor_gets_the_nearest_of_256_colours() {
    let world = World::new();
    let script = r"printf '\033[38;2;255;135;0morange'; cat";
    let mut start = world.command(VETTO);
    start.env("COLORTERM", "truecolor").args(["tui", "--name", "a", "--", "sh", "-c", script]);
    User::run(&world, &start, SIZE).receives("38;2;255;135;0m");
    User::attach(&world, "a", SIZE).receives("38;5;208m");
}

#[test]
fn a_killed_client_loses_nothing_and_a_killed_supervisor_leaves_nothing() {
    let world = World::new();
    let mut first = User::with_listener(&world, "tui --name a", MODES);
    first.receives("\x1b[3 q");
    first.signal(Signal::KILL);
    assert_eq!(first.exit_code(), None);
    let status = status_with(&world, "a", "attached", false);
    assert_ne!(status["state"], "paused");

    let mut second = User::attach(&world, "a", SIZE);
    second.receives("\x1b[3 q");
    second.types("x");
    second.delivered("x");
    let supervisor = Pid::from_raw(status["pid"].as_i64().unwrap() as i32).unwrap();
    let holds_input = || {
        let descriptors =
            std::fs::read_dir("/proc").unwrap().flatten().map(|it| it.path().join("fd/1"));
        descriptors.filter_map(|link| link.read_link().ok()).any(|file| file == world.path("input"))
    };
    assert!(holds_input());
    kill_process(supervisor, Signal::KILL).unwrap();
    assert_eq!(second.exit_code(), Some(125));
    assert_clean(&second);
    second.sees("the supervisor of a was killed");
    wait_for("the command to go", || (!holds_input()).then_some(()));

    let stale = wait_for("the lock to go", || {
        Some(world.vetto(&["stop", "a"])).filter(|ran| !ran.stderr.contains("cannot use"))
    });
    assert!(
        stale.code == 125 && stale.stderr.contains("a is no longer running"),
        "{}",
        stale.stderr
    );
    detached(&world, "a", &[], "cat");
}

#[test]
fn a_terminal_that_takes_no_output_stalls_neither_the_command_nor_the_next_attach() {
    let world = World::new();
    let script = "echo ready; read -r _; for n in $(seq 60); do seq -f \"$n%0120g\" 40 | tr 0 $((n % 9 + 1)); sleep 0.02; done; \
        echo finished; touch done; cat";
    let stalled = User::start(&world, "tui --zoom --name a", script);
    stalled.sees("ready");
    let not_reading = stalled.reading.lock().unwrap();
    stalled.types("\r");
    wait_for("the command to get on", || world.path("done").exists().then_some(()));
    assert!(!stalled.bytes().contains("finished"));
    User::attach(&world, "a", SIZE).sees("finished");
    drop(not_reading);
    // Its own client restores it, since the supervisor could not.
    stalled.receives("\x18\x1b[0m");
    stalled.receives("attached in another terminal");
}

#[test]
fn the_recap_of_a_session_that_ends_unattended_waits_once() {
    let world = World::new();
    world.write("~/.ssh/id_rsa", "key");
    detached(&world, "a", &[], "cat ~/.ssh/id_rsa; exit 3");
    let ending = wait_for("the recap", || ps(&world).pop().filter(|it| it["ending"].is_object()));
    assert_eq!((&ending["state"], &ending["ending"]["code"]), (&"ended".into(), &3.into()));
    assert!(world.vetto(&["ps"]).ok().contains("ended (3)"));
    world.inside(&["--name", "a"], "true").ok();
    let seen = world.vetto(&["attach", "a"]);
    assert!(seen.code == 3 && seen.stderr.contains("id_rsa"), "{}", seen.stderr);
    assert!(ps(&world).is_empty());
    assert!(world.vetto(&["attach", "a"]).stderr.contains("a has ended; `vetto replay a`"));
}

#[test]
fn a_request_waits_for_the_next_terminal() {
    let world = World::new();
    world.write("~/notes", "the notes\n");
    detached(&world, "a", &[], "cat ~/notes; cat");
    let status = status_with(&world, "a", "state", "asks");
    let time =
        |value: &serde_json::Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let patience = time(&status["requests"][0]["expires"]).duration_since(time(&status["since"]));
    assert!(patience.as_mins() >= 59, "{status}");
    let user = User::attach(&world, "a", SIZE);
    user.sees("read ~/notes");
    user.types("\x1cy");
    user.sees("the notes");
}

#[test]
fn an_interrupt_before_the_session_shows_ends_only_the_client() {
    let world = World::new();
    detached(&world, "a", &[], "read -r _");
    let supervisor = Pid::from_raw(ps(&world)[0]["pid"].as_i64().unwrap() as i32).unwrap();
    kill_process(supervisor, Signal::STOP).unwrap();
    let mut user = User::attach(&world, "a", SIZE);
    std::thread::sleep(std::time::Duration::from_millis(300));
    user.signal(Signal::INT);
    assert_ne!(user.exit_code(), Some(0));
    kill_process(supervisor, Signal::CONT).unwrap();
    status_with(&world, "a", "state", "waiting");
}

#[test]
fn a_detached_session_holds_none_of_its_callers_pipes() {
    let world = World::new();
    assert_eq!(world.outside(&format!("{VETTO} tui --detach -- cat 3>&1 | cat")).ok(), "project\n");
}
