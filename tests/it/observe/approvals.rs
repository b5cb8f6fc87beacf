//! Calls on files that wait for a key in `vetto tui`.

use super::alarms;
use crate::support::tmux::{PREFIX, Tmux};
use crate::support::{World, token};

const READ_NOTES: &str = "read ~/other/notes";

fn shell<'a>(world: &'a World, options: &str) -> Tmux<'a> {
    let tmux = Tmux::start(world, 160, 40, &format!("$VETTO tui {options} -- env PS1=ready: sh"));
    tmux.wait("ready:");
    tmux
}

#[test]
fn a_read_and_a_write_complete_with_no_retry() {
    let world = World::new();
    world.write("~/other/notes", "alpha\n");
    let tmux = shell(&world, "");

    tmux.enter("cat ../other/notes");
    assert_eq!(tmux.answer(READ_NOTES, &[PREFIX, "y"]), "approved");
    tmux.wait("alpha");

    tmux.enter("cat ../other/notes; echo code=$?");
    assert_eq!(tmux.answer(READ_NOTES, &[PREFIX, "n"]), "denied");
    tmux.wait("code=1");
    assert_eq!(alarms(&world), ["cat read ~/other/notes"]);

    tmux.enter("echo beta >../other/once; echo code=$((7 + $?))");
    assert_eq!(tmux.answer("write in ~/other", &[PREFIX, "y"]), "approved");
    tmux.wait("code=7");
    assert_eq!(world.read("~/other/once"), "beta\n");

    tmux.enter("mkdir ../other/made && echo gamma >../other/made/a; echo code=$((8 + $?))");
    assert!(!tmux.wait_for_request("write in ~/other").contains("y once"));
    assert_eq!(tmux.answer("write in ~/other", &[PREFIX, "a"]), "approved");
    tmux.wait("code=8");
    assert_eq!(world.inside(&[], "cat ../other/made/a").ok(), "gamma\n");
}

#[test]
fn others_run_while_a_call_waits_and_ctrl_c_ends_it() {
    let world = World::new();
    world.write("~/other/notes", "alpha\n");
    world.outside("mkfifo gate").ok();
    let tmux = shell(&world, "");

    tmux.enter("cat gate & cat ../other/notes");
    tmux.wait_for_request(READ_NOTES);
    world.write("gate", "meanwhile\n");
    tmux.wait("meanwhile");
    assert_eq!(tmux.answer(READ_NOTES, &["C-c"]), "cancelled");

    // With a handler, and with a second thread that could take the signal.
    let thread = "import threading as t; t.Timer(60, id).start()";
    tmux.enter(&format!("python3 -Ic '{thread}; open(\"../other/notes\")'"));
    assert_eq!(tmux.answer(READ_NOTES, &["C-c"]), "cancelled");
    tmux.wait("KeyboardInterrupt");
    assert!(!tmux.screen().contains("alpha"));
}

#[test]
fn once_follows_a_link_but_skips_no_check() {
    let world = World::new();
    world.write("~/other/notes", "alpha\n");
    world.write("~/other/.env", format!("TOKEN={}\n", token()));
    world.outside("ln -s notes ../other/link").ok();
    for options in ["", "--tier fs-only"] {
        let tmux = shell(&world, options);
        tmux.enter("cat ../other/link");
        assert_eq!(tmux.answer("read ~/other/", &[PREFIX, "y"]), "approved");
        tmux.wait("alpha");

        // The grant is for the folder, in which this file would be covered.
        tmux.enter("cat <>../other/.env >stolen; echo code=$?");
        assert_eq!(tmux.answer("write in ~/other", &[PREFIX, "y"]), "approved");
        tmux.wait("code=2");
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

    let tmux = shell(&world, "");
    tmux.enter("ls ../other");
    assert_eq!(tmux.answer("read ~/other", &[PREFIX, "s"]), "approved");
    tmux.wait("alpha");
}

#[test]
fn a_program_that_resolves_a_path_first_finds_the_approved_file() {
    let world = World::new();
    world.write("~/other/notes", "alpha\n");
    world.write("~/.netrc", "");
    let resolve = r#"
print(attempt(os.open, "../.netrc", os.O_PATH))
print(open(os.readlink(f"/proc/self/fd/{os.open('../other/notes', os.O_PATH)}")).read())"#;
    let tmux = shell(&world, "");
    tmux.enter(super::python(&world, resolve).trim_start_matches("exec "));
    assert!(!tmux.wait_for_request(READ_NOTES).contains("y once"));
    assert_eq!(tmux.answer(READ_NOTES, &[PREFIX, "s"]), "approved");
    assert!(tmux.wait("alpha").contains("ENOENT"));
    super::assert_quiet(&world);
}

#[test]
fn the_banner_offers_the_folder_and_the_repository_and_all_waiting_calls_complete() {
    let world = World::new();
    for name in ["src/a", "src/b", "top"] {
        world.write(&format!("~/api/{name}"), format!("{name} is read\n"));
    }
    world.write("~/api/.env", "API_KEY=moonlight\n");
    world.write("~/alone", "");
    world.outside("git init -q ~/api; git init -q ~").ok();
    let tmux = shell(&world, "");
    tmux.enter("cat ~/alone");
    assert!(!tmux.wait_for_request("read ~/alone").contains("instead"));
    tmux.answer("read ~/alone", &[PREFIX, "n"]);

    tmux.enter("cat ~/api/src/a & cat ~/api/src/b; wait; cat ~/api/top ~/api/.env; echo status-$?");
    tmux.wait("s +1");
    tmux.wait("instead: read ~/api/src");
    tmux.keys(&[PREFIX, "f", PREFIX, "f"]);
    assert!(!tmux.wait("instead: read ~/api/src/").contains("y once"));
    tmux.keys(&[PREFIX, "s"]);
    let screen = tmux.wait("status-0");
    assert_eq!(screen.matches(" is read").count(), 3, "{screen}");
    assert!(!screen.contains("moonlight"));
}

#[test]
fn a_program_that_would_give_up_after_stat_asks_or_is_denied() {
    let world = World::new();
    world.write("~/other/notes", "alpha\n");
    world.outside("git init -q ~/library").ok();
    let attempts = "cp ~/other/notes .; tar cf t ../other/notes; git clone ~/library; cp ~/absent .; find . -path ~/other/notes; echo ~/other/notes";
    world.inside(&[], attempts).ok();
    assert_eq!(
        alarms(&world),
        ["cp read ~/other/notes", "tar read ~/other/notes", "git read ~/library"]
    );

    let tmux = shell(&world, "");
    tmux.enter("cp ~/other/notes copy; echo code=$?");
    assert_eq!(tmux.answer(READ_NOTES, &[PREFIX, "s"]), "approved");
    tmux.wait("code=0");
    assert_eq!(world.read("copy"), "alpha\n");
}
