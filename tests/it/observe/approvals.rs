//! Calls on files that wait for a key in `vetto tui`.

use super::alarms;
use crate::support::tmux::Tmux;
use crate::support::{World, token, wait_for};

struct Seat<'a> {
    world: &'a World,
    tmux: Tmux<'a>,
    requests: usize,
}

impl<'a> Seat<'a> {
    fn new(world: &'a World, options: &str) -> Self {
        let tmux =
            Tmux::start(world, 160, 40, &format!("$VETTO tui {options} -- env PS1=ready: sh"));
        tmux.wait("ready:");
        Self { world, tmux, requests: 0 }
    }

    fn enter(&self, command: &str) {
        self.tmux.text(command);
        self.tmux.keys(&["Enter"]);
    }

    /// Enters `command`, and waits until it has made a request.
    fn request(&mut self, command: &str) {
        self.enter(command);
        self.requests += 1;
        let asked = || self.world.events_of("approval_requested").len() == self.requests;
        wait_for(command, || asked().then_some(()));
    }

    /// Presses `keys` until the request has its outcome: a new banner ignores keys for a moment.
    fn outcome(&self, keys: &[&str]) -> String {
        let resolved = wait_for("the outcome", || {
            self.tmux.keys(keys);
            std::thread::sleep(std::time::Duration::from_millis(300));
            self.world.events_of("approval_resolved").get(self.requests - 1).cloned()
        });
        resolved["meta"]["outcome"].as_str().unwrap().to_owned()
    }

    fn answer(&self, key: &str) -> String {
        self.outcome(&["C-\\", key])
    }
}

#[test]
fn a_read_and_a_write_complete_with_no_retry() {
    let world = World::new();
    world.write("~/other/notes", "alpha\n");
    let mut seat = Seat::new(&world, "");

    seat.request("cat ../other/notes");
    assert_eq!(seat.answer("y"), "approved");
    seat.tmux.wait("alpha");

    seat.request("cat ../other/notes; echo code=$?");
    assert_eq!(seat.answer("n"), "denied");
    seat.tmux.wait("code=1");
    assert_eq!(alarms(&world), ["cat read ~/other/notes"]);

    seat.request("echo beta >../other/once; echo code=$((7 + $?))");
    assert_eq!(seat.answer("y"), "approved");
    seat.tmux.wait("code=7");
    assert_eq!(world.read("~/other/once"), "beta\n");

    seat.request("mkdir ../other/made && echo gamma >../other/made/a; echo code=$((8 + $?))");
    assert!(!seat.tmux.wait("always").contains("y once"));
    assert_eq!(seat.answer("a"), "approved");
    seat.tmux.wait("code=8");
    assert_eq!(world.inside(&[], "cat ../other/made/a").ok(), "gamma\n");
}

#[test]
fn others_run_while_a_call_waits_and_ctrl_c_ends_it() {
    let world = World::new();
    world.write("~/other/notes", "alpha\n");
    world.outside("mkfifo gate").ok();
    let mut seat = Seat::new(&world, "");

    seat.request("cat gate & cat ../other/notes");
    world.write("gate", "meanwhile\n");
    seat.tmux.wait("meanwhile");
    assert_eq!(seat.outcome(&["C-c"]), "cancelled");

    // With a handler, and with a second thread that could take the signal.
    let thread = "import threading as t; t.Timer(60, id).start()";
    seat.request(&format!("python3 -Ic '{thread}; open(\"../other/notes\")'"));
    assert_eq!(seat.outcome(&["C-c"]), "cancelled");
    seat.tmux.wait("KeyboardInterrupt");
    assert!(!seat.tmux.screen().contains("alpha"));
}

#[test]
fn once_follows_a_link_but_skips_no_check() {
    let world = World::new();
    world.write("~/other/notes", "alpha\n");
    world.write("~/other/.env", format!("TOKEN={}\n", token()));
    world.outside("ln -s notes ../other/link").ok();
    for options in ["", "--tier fs-only"] {
        let mut seat = Seat::new(&world, options);
        seat.request("cat ../other/link");
        seat.answer("y");
        seat.tmux.wait("alpha");

        // The grant is for the folder, in which this file would be covered.
        seat.request("cat <>../other/.env >stolen; echo code=$?");
        seat.answer("y");
        seat.tmux.wait("code=2");
        assert!(!world.path("stolen").exists());
    }
}

#[test]
fn a_listing_of_a_hidden_folder_asks_and_completes() {
    let world = World::new();
    world.write("~/other/alpha", "");
    world.outside("ln -s ~/other link").ok();
    world.inside(&[], "ls -l . link && ! ls ../missing").ok();
    assert_eq!(alarms(&world), [""; 0]);
    world.inside(&[], "! ls -la ../other").ok();
    assert_eq!(alarms(&world), ["ls read ~/other"]);

    let mut seat = Seat::new(&world, "");
    seat.request("ls ../other");
    assert_eq!(seat.answer("s"), "approved");
    seat.tmux.wait("alpha");
}
