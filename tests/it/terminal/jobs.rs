//! vetto as a job of an interactive shell: suspended, in the background, and in pipelines.

use super::BOTH;
use crate::support::World;
use crate::support::tmux::Tmux;
use crate::support::user::User;

/// A shell that has been given `line`.
fn shell<'a>(world: &'a World, line: &str) -> Tmux<'a> {
    let tmux = Tmux::start(world, 120, 20, "export VETTO; PS1='ready>' bash --norc");
    tmux.wait("ready>");
    tmux.keys(&[line, "Enter"]);
    tmux
}

#[test]
fn ctrl_z_returns_to_the_shell_and_fg_goes_on() {
    for mode in BOTH {
        let world = World::new();
        world.write("job", "echo started; read -r word; echo \"got $word\"; exit 7");
        let tmux = shell(&world, &format!("$VETTO {mode} -- sh job"));
        tmux.wait("started");
        tmux.keys(&["C-z"]);
        tmux.wait("Stopped");
        tmux.keys(&["fg; echo code=$?", "Enter"]);
        crate::support::wait_for("fg", || {
            tmux.run(&["display", "-p", "#{pane_current_command}"]).contains("vetto").then_some(())
        });
        tmux.keys(&["more", "Enter"]);
        assert!(tmux.wait("code=7").contains("got more"));
    }
}

#[test]
fn ctrl_z_does_not_hang_where_no_shell_could_continue_it() {
    for mode in BOTH {
        let world = World::new();
        let mut user = User::start(&world, mode, "echo started; read -r _; exit 7");
        user.sees("started");
        user.types("\x1a");
        user.sees("^Z");
        user.types("\r");
        assert_eq!(user.exit_code(), Some(7));
    }
}

#[test]
fn ctrl_c_ends_a_flood() {
    for mode in BOTH {
        let world = World::new();
        let mut user = User::start(&world, mode, "exec yes flood");
        user.receives("flood");
        user.types("\x03");
        assert_eq!(user.exit_code(), Some(130));
    }
}

#[test]
fn a_pager_after_the_command_has_the_keyboard() {
    let world = World::new();
    let tmux = shell(&world, "$VETTO run -- sh -c 'seq 1000; exec cat' | less");
    tmux.wait("19\n");
    for page in 2..12 {
        tmux.keys(&["Space"]);
        tmux.wait(&format!("{}\n", page * 19));
    }
}

#[test]
fn in_a_pipeline_the_command_still_gets_lines_a_password_and_the_end_of_input() {
    let world = World::new();
    world.write(
        "job",
        "stty -echo; echo password: >&2; read -r word; stty echo; echo \"${#word} letters\"; cat",
    );
    let tmux = shell(&world, "$VETTO run -- sh job | cat; echo code=$?");
    tmux.wait("password:");
    tmux.keys(&["hunter", "Enter"]);
    tmux.wait("6 letters");
    tmux.keys(&["a line", "Enter"]);
    tmux.wait("a line\na line");
    tmux.keys(&["C-d"]);
    let screen = tmux.wait("code=0");
    assert!(!screen.contains("hunter") && screen.matches("a line").count() == 2, "{screen}");
}

#[test]
fn a_background_job_leaves_the_keyboard_to_the_shell() {
    let world = World::new();
    let tmux =
        shell(&world, "$VETTO run -- sh -c 'echo $((6*7)); until [ -e go ]; do sleep 0.1; done' &");
    tmux.wait("42");
    tmux.keys(&["touch go; wait $!; echo code=$?", "Enter"]);
    tmux.wait("code=0");
}

#[test]
fn with_other_input_what_is_typed_ahead_is_left_for_the_shell() {
    let world = World::new();
    world.write("job", "echo asking; read -r word </dev/tty; echo \"got $word\"; until [ -e go ]; do sleep 0.1; done");
    let tmux = shell(&world, "$VETTO run -- sh job </dev/null");
    tmux.wait("asking");
    tmux.keys(&["yes", "Enter"]);
    tmux.wait("got yes");
    tmux.keys(&["echo $((6*7))", "Enter"]);
    tmux.wait("6*7");
    world.write("go", "");
    tmux.wait("42");
}
