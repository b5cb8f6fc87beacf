//! `vetto run` with files, pipes and floods.

use std::io::Read;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::tmux::Tmux;
use crate::support::user::User;
use crate::support::{Ran, VETTO, World, token, wait_for};

fn world_with_notes() -> (World, String) {
    let (world, notes) = (World::new(), format!("{{\"token\": \"{}\"}}\n", token()));
    world.write("notes", &notes);
    (world, notes)
}

const REDACTED: &str = "{\"token\": \"[redacted]\"}\n";

#[test]
fn data_passes_byte_for_byte_and_errors_are_redacted() {
    let (world, notes) = world_with_notes();
    let data: Vec<u8> = (0..=255).cycle().take(300_000).chain(notes.bytes()).collect();
    world.write("data", &data);
    let ran = world
        .outside(&format!("cat data | '{VETTO}' run -- sh -c 'cat; cat notes >&2' | cat >copy"));
    assert_eq!((std::fs::read(world.path("copy")).unwrap(), ran.stderr.as_str()), (data, REDACTED));
}

#[test]
fn output_is_redacted_on_request_and_in_a_build_log() {
    let (world, notes) = world_with_notes();
    assert_eq!(world.inside(&["--redact-output"], "cat notes").ok(), REDACTED);
    assert_eq!(Ran::of(world.session(&[], "cat notes").env("CI", "true")).ok(), REDACTED);
    assert_eq!(
        world.outside(&format!("CI=true '{VETTO}' run -- cat notes >copy; cat copy")).ok(),
        notes
    );
    assert_eq!(world.inside(&["--no-redact"], "cat notes >&2").stderr, notes);
}

#[test]
fn merged_streams_are_one_log_in_its_order() {
    let (world, _) = world_with_notes();
    world.write("job", "for n in $(seq 200); do echo out; echo error >&2; done; cat notes >&2");
    assert_eq!(
        world.outside(&format!("'{VETTO}' run -- sh job 2>&1")).ok(),
        "out\nerror\n".repeat(200) + REDACTED
    );
}

#[test]
fn a_reader_that_leaves_breaks_the_commands_pipe() {
    for option in ["", "--redact-output"] {
        let ran = World::new()
            .outside(&format!("('{VETTO}' run {option} -- yes; echo $? >&2) | head -n 1"));
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("y\n", "141\n"));
    }
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let ran =
        World::new().outside(&format!("'{VETTO}' run --redact-output -- echo lost >/dev/full"));
    assert!(ran.code == 125 && ran.stderr.contains("No space left"), "{ran:?}");
}

#[test]
fn signals_reach_the_command_and_a_closed_output_reaches_its_reader() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let world = World::new();
        let script = "trap 'exit 9' INT TERM HUP; exec >&-; while :; do sleep 0.05; done";
        // Whatever started the tests may have had these signals ignored, as `nohup` does.
        let mut session = world.command("env");
        session.args(["--default-signal", VETTO, "run", "--", "sh", "-c", script]);
        let mut child = session.stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(9));
    }
}

#[test]
fn a_flood_reaches_the_terminal_line_by_line_and_leaves_its_modes_alone() {
    let world = World::new();
    let flood = "seq -f line-%070g. 1900";
    let tmux = Tmux::start(&world, 80, 24, &format!("$VETTO run -- {flood}"));
    tmux.wait("exit=0");
    assert!(tmux.run(&["capture-pane", "-p", "-S", "-"]).contains(&world.outside(flood).ok()));

    let user = User::start(&world, "run", &format!("{flood}; read -r _"));
    user.sees("1900.");
    let sent = user.bytes();
    assert_eq!(sent.matches('\n').count(), sent.matches("\r\n").count());
    wait_for("the modes", || user.adds_returns().then_some(()));
}
