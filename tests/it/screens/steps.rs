//! The steps view: a diff, and undo by key, live and in a replay.

use crate::support::World;
use crate::support::tmux::Tmux;

const TOKEN: &str = concat!("ghp", "_0aB1cD2eF3gH4iJ5kL6mN7oP8qR9sT0uV1wX");

fn project() -> World {
    let world = World::new();
    world.git_init();
    world.write("draft", "the only copy\n");
    world.write("~/task", format!("sed -i 's/hello/use {TOKEN}/' README\nrm draft\n"));
    world.outside("cp ~/task task").ok();
    world
}

#[test]
fn a_key_undoes_one_step_after_a_yes_and_the_command_goes_on() {
    let world = project();
    let command = "$VETTO tui -- sh -c '. ./task; read line; echo got $line; read line'";
    let tmux = Tmux::start(&world, 180, 30, command);
    tmux.wait("deleted draft, not in git");
    tmux.keys(&["C-\\", "Tab", "u"]);
    tmux.wait("Undo step 2? The agent is paused.");
    tmux.keys(&["n"]);
    tmux.wait("nothing was changed");
    assert!(!world.path("draft").exists());
    tmux.keys(&["u"]);
    tmux.wait("Undo step 2?");
    tmux.keys(&["y"]);
    tmux.wait("undone: ");
    tmux.wait("2 ↶ rm");
    assert_eq!(world.read("draft"), "the only copy\n");
    assert!(world.read("README").contains(TOKEN));
    assert_eq!(world.events_of("steps_undone").len(), 1);
    tmux.keys(&["r"]);
    tmux.wait("Take back the latest undo?");
    tmux.keys(&["y"]);
    tmux.wait("2 ✓ rm");
    assert!(!world.path("draft").exists());
    tmux.keys(&["Tab", "x", "Enter"]);
    tmux.wait("got x");
}

#[test]
fn a_replay_shows_a_redacted_diff_and_undoes_from_a_step() {
    let world = project();
    let recap = world.inside(&[], ". ./task; true").stderr;
    assert!(recap.contains("deleted draft, not in git") && recap.contains("--step 2"), "{recap}");
    let tmux = Tmux::start(&world, 120, 30, "$VETTO replay --paused");
    tmux.wait("README +1 −1");
    tmux.keys(&["Enter"]);
    let screen = tmux.wait("1 -hello");
    assert!(screen.contains("1 +use ") && !screen.contains(&TOKEN[8..]), "{screen}");
    tmux.keys(&["U"]);
    tmux.wait("Undo step 1 and all later ones?");
    tmux.keys(&["y", "Escape"]);
    tmux.wait("2 ↶ rm");
    assert_eq!([world.read("README"), world.read("draft")], ["hello\n", "the only copy\n"]);
    assert!(!world.vetto(&["audit", "--recap"]).ok().contains("not in git"));
}

#[test]
fn the_recap_and_the_diff_know_of_an_undo_after_the_commands_end() {
    let world = project();
    let command = "$VETTO tui --hold -- sh -c '. ./task; touch /etc/x; true'; read line";
    let tmux = Tmux::start(&world, 180, 30, command);
    tmux.wait("deleted draft, not in git");
    tmux.wait("exited with 0");
    tmux.keys(&["Up", "u"]);
    tmux.wait("Undo step 2?");
    tmux.keys(&["y"]);
    tmux.wait("2 ↶ rm");
    tmux.keys(&["q"]);
    let screen = tmux.wait("details: vetto audit");
    assert!(screen.contains("step 2 undone") && !screen.contains("bring it back"), "{screen}");
    let said = world.vetto(&["diff", "--stat"]).stderr;
    assert!(said.contains("includes step 2, which was undone"), "{said}");
    assert_eq!(world.vetto(&["diff", "--", "README"]).stderr, "");
}
