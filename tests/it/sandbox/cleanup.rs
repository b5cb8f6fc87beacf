//! Every way out leaves no process, and a record that can be read.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use rustix::process::{Pid, Signal};

use super::TIERS;
use crate::support::tmux::Tmux;
use crate::support::{World, wait_for};

/// Leaves three children that are hard to end. Each holds the lock on `held` for as long as it lives.
const STUBBORN: &str = "exec 9>held; flock 9; exec >/dev/null 2>&1
    (setsid sh -c ': > a; exec sleep 300' &)
    sh -c 'trap \"\" TERM HUP; : > b; exec sleep 300' &
    sh -c 'kill -STOP $$' &
    until [ -e a ] && [ -e b ] && grep -q '^State:.*stop' /proc/$!/status; do sleep 0.02; done
    : > ready";

fn anyone_left(world: &World) -> bool {
    File::open(world.path("held")).is_ok_and(|held| held.try_lock().is_err())
}

fn start(world: &World, options: &[&str]) -> Child {
    let child = world
        .session(options, &format!("{STUBBORN}; exec sleep 300"))
        .env("TMPDIR", world.root())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_for("the children", || world.path("ready").exists().then_some(()));
    assert!(anyone_left(world));
    child
}

fn counts(world: &World) -> [u64; 3] {
    let report = &world.events_of("cleanup_report")[0]["meta"];
    ["killed", "reaped", "survivors"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn an_exit_ends_what_was_left_and_counts_it() {
    for tier in TIERS {
        let world = World::new();
        world.inside(&["--tier", tier], STUBBORN).ok();
        assert!(!anyone_left(&world));
        assert_eq!(counts(&world), [3, 3, 0], "{tier}");
    }
}

#[test]
fn the_time_limit_ends_everything() {
    for tier in TIERS {
        let world = World::new();
        assert_eq!(
            start(&world, &["--tier", tier, "--timeout", "3s"]).wait().unwrap().code(),
            Some(124)
        );
        assert!(!anyone_left(&world));
        assert_eq!(
            (counts(&world), world.events_of("session_timeout").len()),
            ([4, 4, 0], 1),
            "{tier}"
        );
    }
}

#[test]
fn a_signal_to_vetto_reaches_the_command_and_ends_everything() {
    for tier in TIERS {
        let world = World::new();
        let mut child = start(&world, &["--tier", tier]);
        rustix::process::kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(143));
        assert!(!anyone_left(&world));
        assert_eq!(counts(&world)[2], 0);
    }
}

#[test]
fn a_closed_terminal_ends_everything() {
    for (tier, mode) in TIERS.iter().flat_map(|tier| [(tier, "run"), (tier, "tui --on-hangup end")])
    {
        let world = World::new();
        world.write("script", format!("{STUBBORN}; trap '' HUP; exec sleep 300"));
        let tmux =
            Tmux::start(&world, 120, 30, &format!("exec $VETTO {mode} --tier {tier} -- sh script"));
        wait_for("the children", || world.path("ready").exists().then_some(()));
        drop(tmux);
        wait_for(&format!("the end of {mode} on {tier}"), || {
            world.events_of("session_ended").pop()
        });
        assert!(!anyone_left(&world));
    }
}

#[test]
fn killing_vetto_leaves_no_process_and_an_unfinished_log() {
    for (tier, observe) in TIERS.iter().flat_map(|tier| [(tier, "full"), (tier, "off")]) {
        let world = World::new();
        let mut child = start(&world, &["--tier", tier, "--observe", observe]);
        child.kill().and(child.wait()).unwrap();
        wait_for("the children to end", || (!anyone_left(&world)).then_some(()));
        let checked = world.vetto(&["audit", "--verify-chain"]);
        assert!(checked.code == 3 && checked.stdout.contains("unfinished"), "{checked:?}");
    }
}

#[test]
fn kills_at_random_moments_leave_no_survivor_and_no_unreadable_record() {
    let world = World::new();
    let mut runner = TestRunner::deterministic();
    let busy = "exec 9>held; flock -s 9; setsid sleep 300 & while :; do cat ~/nothing .env; done >/dev/null 2>&1";
    world.write(".env", format!("API_TOKEN={}\n", crate::support::token()));
    // The moments span the launch and the first work, however fast this build is.
    let launch = std::time::Instant::now();
    world.inside(&[], "true").ok();
    let span = launch.elapsed().min(Duration::from_millis(60)) * 2;
    let mut hit_at_work = 0;
    for round in 0..200 {
        let observe = ["full", "off"][round % 2];
        let mut child = world
            .session(&["--tier", TIERS[round % 3], "--observe", observe], busy)
            .env("TMPDIR", world.root())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // On a slow machine every random moment could fall before the command starts.
        if round % 5 == 0 {
            wait_for("the command to start", || anyone_left(&world).then_some(()));
        }
        std::thread::sleep(span.mul_f64((0.0..1.0f64).new_tree(&mut runner).unwrap().current()));
        hit_at_work += usize::from(anyone_left(&world));
        let status = child.kill().and(child.wait()).unwrap();
        assert_eq!(status.signal(), Some(Signal::KILL.as_raw()), "round {round} ended by itself");
        wait_for("the children to end", || (!anyone_left(&world)).then_some(()));
    }
    let folders = std::fs::read_dir(world.path("~/.vetto/sessions")).unwrap();
    let names = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap());
    let mut unfinished = 0;
    for id in names.filter(|name| !name.starts_with('.')) {
        let checked = world.vetto(&["audit", "--verify-chain", &id]);
        assert!(matches!(checked.code, 0 | 3), "{checked:?}");
        unfinished += usize::from(checked.stdout.contains("unfinished"));
    }
    assert!(hit_at_work >= 40 && unfinished >= hit_at_work, "{hit_at_work} hit, {unfinished} logs");
    world.vetto(&["audit"]).ok();
    assert_eq!(world.inside(&[], "echo still").ok(), "still\n");
}
