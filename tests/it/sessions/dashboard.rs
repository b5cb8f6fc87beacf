//! The dashboard, its inbox, and what one session's status line says of the others.

use std::net::TcpListener;

use super::{detached, ps, status_with};
use crate::support::tmux::{PREFIX, Tmux};
use crate::support::{World, wait_for};

fn dashboard(world: &World) -> Tmux<'_> {
    let tmux = Tmux::start(world, 130, 36, "$VETTO tui");
    tmux.wait("past sessions");
    tmux
}

#[test]
fn it_previews_attaches_pauses_stops_and_starts() {
    let world = World::new();
    world.inside(&[], "exit 9");
    detached(&world, "one", &[], "echo first screen; cat");
    detached(&world, "two", &[], "echo second screen; cat");
    let tmux = dashboard(&world);
    let screen = tmux.wait("first screen");
    let row = |text| screen.lines().position(|line| line.contains(text)).unwrap();
    assert!(row(">one") < row(" two") && row(" two") < row("exit 9"), "{screen}");
    assert!(!screen.contains("running"), "{screen}");

    tmux.keys(&["j"]);
    tmux.wait("second screen");
    tmux.keys(&["Enter"]);
    tmux.wait("chain: ok");
    tmux.enter("typed here");
    tmux.keys(&[PREFIX, "l"]);
    tmux.wait(">two");
    tmux.wait("typed here");

    tmux.keys(&["p"]);
    tmux.wait("paused");
    tmux.keys(&["x"]);
    tmux.wait("End two and every process in it?");
    tmux.keys(&["y"]);
    tmux.wait("It ended with exit code");

    tmux.keys(&["n"]);
    tmux.enter("--name one -- cat");
    tmux.wait("one is already running");
    tmux.wait("Press Enter");
    tmux.keys(&["Enter"]);
    tmux.wait("vetto tui --name one -- cat");
    tmux.keys(&["C-u"]);
    tmux.enter("--name three -- sh -c 'echo $((6*7)); read -r _; exit 4'");
    tmux.wait("42");
    tmux.keys(&["Enter"]);
    tmux.wait("exit=4");
}

#[test]
fn one_inbox_answers_each_request_in_its_own_session() {
    let world = World::new();
    for name in ["one", "two"] {
        world.write(&format!("~/{name}.txt"), "private");
        detached(&world, name, &[], &format!("cat ~/{name}.txt >{name}; echo $? >>{name}; cat"));
        status_with(&world, name, "state", "asks");
    }
    let tmux = dashboard(&world);
    assert!(tmux.wait_for_request("read ~/one.txt").contains("one: cat (pid"));
    // Typing answers nothing, and selecting a session brings up its request.
    tmux.keys(&["y", "s", "j"]);
    tmux.wait_for_request("read ~/two.txt");
    tmux.keys(&[PREFIX, "y"]);
    tmux.wait_for_request("read ~/one.txt");
    tmux.keys(&[PREFIX, "n"]);
    wait_for("both answers", || {
        (world.read("one") == "1\n" && world.read("two") == "private0\n").then_some(())
    });
}

#[test]
fn a_request_that_came_after_the_prefix_is_not_answered() {
    let world = World::new();
    world.write("~/notes", "private");
    detached(&world, "late", &[], "until [ -e go ]; do sleep 0.05; done; cat ~/notes");
    let tmux = dashboard(&world);
    tmux.keys(&[PREFIX]);
    tmux.wait(" Ctrl-\\ ");
    world.write("go", "");
    tmux.wait_for_request("read ~/notes");
    tmux.keys(&["y"]);
    tmux.wait("this request came after the prefix");
    status_with(&world, "late", "state", "asks");
}

#[test]
fn the_status_line_tells_of_another_session_that_asks_or_ends() {
    let world = World::new();
    world.write("~/notes", "private");
    let tmux = Tmux::start(&world, 130, 20, "$VETTO tui -- cat");
    tmux.wait("chain: ok");
    detached(&world, "other", &[], "cat ~/notes; exit 5");
    tmux.wait("other asks");
    assert_eq!(tmux.run(&["display", "-p", "#{window_bell_flag}"]), "1\n");
    tmux.keys(&[PREFIX, "l"]);
    tmux.wait_for_request("read ~/notes");
    tmux.keys(&[PREFIX, "n"]);
    tmux.wait("ended (5)");
    tmux.keys(&["j", "Enter"]);
    assert!(tmux.wait("other ended with exit code 5").contains("notes"));
    assert_eq!(ps(&world).len(), 1);
}

#[test]
fn it_publishes_each_detached_server_on_a_port_of_its_own() {
    let world = World::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for name in ["one", "two"] {
        world.write(&format!("{name}/index.html"), name);
        detached(
            &world,
            name,
            &[],
            &format!("python3 -m http.server -b 127.0.0.1 -d {name} {port}"),
        );
    }
    let tmux = dashboard(&world);
    for (index, name) in ["one", "two"].into_iter().enumerate() {
        tmux.wait(&format!("{name} · Ctrl-\\ o publishes port {port}"));
        tmux.keys(&[PREFIX, "o"]);
        let screen = tmux.wait(&format!("{name} · http://localhost:"));
        let url = ps(&world)[index]["servers"][0]["url"].as_str().unwrap().to_owned();
        assert!(screen.contains(&url), "{screen}");
        assert_eq!(world.outside(&format!("curl -s {url}")).ok(), name);
        tmux.keys(&["j"]);
    }
    tmux.keys(&[PREFIX, "o"]);
    tmux.wait("select a session that has a server to publish");
}
