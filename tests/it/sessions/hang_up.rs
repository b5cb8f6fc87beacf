//! What becomes of a session whose terminal is closed, and what a pause waits for.

use std::time::{Duration, SystemTime};

use super::{ps, status_with};
use crate::support::tmux::{PREFIX, Tmux};
use crate::support::user::{SIZE, User};
use crate::support::{World, wait_for};

const COUNTER: &str = "echo counting; while :; do echo >>count; sleep 0.02; done";

/// Starts the counter from a shell, as a user would, and closes its terminal.
fn hang_up(world: &World, variables: &str, options: &str) {
    let tmux = Tmux::start(world, 100, 20, "export VETTO; PS1='ready>' bash --norc");
    world.write("job", COUNTER);
    tmux.wait("ready>");
    tmux.enter(&format!("{variables} $VETTO tui --name a {options} -- sh job"));
    tmux.wait("counting");
}

/// Waits until the counter goes on, or stands still.
fn wait_until_counting(world: &World, wanted: bool) {
    wait_for("the counter", || {
        let before = std::fs::read(world.path("count")).ok()?;
        std::thread::sleep(Duration::from_millis(300));
        ((world.read("count").len() > before.len()) == wanted).then_some(())
    });
}

#[test]
fn closing_a_local_terminal_pauses_until_the_next_attach() {
    let world = World::new();
    hang_up(&world, "", "");
    status_with(&world, "a", "state", "paused");
    wait_until_counting(&world, false);
    let _user = User::attach(&world, "a", SIZE);
    wait_until_counting(&world, true);
}

#[test]
fn a_lost_connection_and_on_hangup_continue_leave_it_running() {
    let ssh = "TMUX= SSH_CONNECTION='127.0.0.1 50000 127.0.0.1 22'";
    for (variables, options) in [(ssh, ""), ("", "--on-hangup continue")] {
        let world = World::new();
        hang_up(&world, variables, options);
        assert_ne!(status_with(&world, "a", "attached", false)["state"], "paused");
        wait_until_counting(&world, true);
    }
}

#[test]
fn on_hangup_end_ends_it_and_only_the_user_can_choose() {
    let world = World::new();
    world.write("~/.vetto/policy.toml", "On-Hangup = 'End'\r\n");
    world.write("vetto.toml", "on-hangup = 'continue'\n");
    hang_up(&world, "", "");
    wait_for("the end", || ps(&world).pop().filter(|status| status["ending"].is_object()));
}

#[test]
fn a_pause_waits_for_gits_lock_and_outlasts_a_hang_up() {
    let world = World::new();
    world.git_init();
    world.write(".git/index.lock", "");
    world.write("job", COUNTER);
    let tmux = Tmux::start(&world, 100, 20, "$VETTO tui --name a -- sh job");
    tmux.wait("counting");
    let pressed = SystemTime::now();
    tmux.keys(&[PREFIX, "p"]);
    wait_until_counting(&world, false);
    // The lock never goes, so the counter ran until vetto's patience ended.
    let last_count = world.path("count").metadata().unwrap().modified().unwrap();
    assert!(last_count > pressed + Duration::from_millis(300));
    drop(tmux);
    status_with(&world, "a", "attached", false);
    let _user = User::attach(&world, "a", SIZE);
    assert_eq!(status_with(&world, "a", "attached", true)["state"], "paused");
}
