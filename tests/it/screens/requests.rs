use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

/// A server on loopback that answers every request with `served`.
fn server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\n\r\nserved\n");
        }
    });
    port
}

fn outcomes(world: &World) -> Vec<String> {
    let outcome = |event: serde_json::Value| event["meta"]["outcome"].as_str().unwrap().to_owned();
    world.events_of("approval_resolved").into_iter().map(outcome).collect()
}

/// The log is written a moment after the screen.
fn wait_for_outcome(world: &World, outcome: &str) {
    wait_for(outcome, || (outcomes(world) == [outcome]).then_some(()));
}

#[test]
fn curl_waits_while_typing_answers_nothing_and_one_key_completes_it() {
    let (world, port) = (World::new(), server());
    let tmux = shell(&world, 120, "");
    tmux.enter(&format!("curl -s --noproxy '' http://localhost:{port}/"));
    assert!(tmux.wait("REQUEST").contains(&format!("localhost:{port}")));
    tmux.text("yyyy");
    assert!(tmux.wait("yyyy").contains("REQUEST"));
    assert_eq!(outcomes(&world), [""; 0]);
    tmux.keys(&[PREFIX, "y"]);
    tmux.wait("served");
    wait_for_outcome(&world, "approved");
}

#[test]
fn a_read_and_a_write_elsewhere_wait_and_always_holds_in_the_next_session() {
    let world = World::new();
    world.write("~/notes/plan", "the plan\n");
    world.write("~/out/keep", "");
    let tmux = shell(&world, 120, "");
    tmux.enter("cat ~/notes/plan && echo made > ~/out/new && echo status-$?");
    tmux.wait("read ~/notes/plan");
    tmux.keys(&[PREFIX, "a"]);
    assert!(tmux.wait("write in ~/out").contains("the plan"));
    tmux.keys(&[PREFIX, "s"]);
    tmux.wait("status-0");
    assert_eq!(world.read("~/out/new"), "made\n");
    end(&tmux);

    let next = shell(&world, 120, "");
    next.enter("cat ~/notes/plan; echo again > ~/out/new; echo status-$?");
    assert!(next.wait("write in ~/out").contains("the plan"));
    next.keys(&[PREFIX, "n"]);
    next.wait("status-2");
    assert_eq!(
        (world.read("~/out/new").as_str(), outcomes(&world)),
        ("made\n", vec!["denied".into()])
    );
}

#[test]
fn ctrl_c_withdraws_a_request() {
    let world = World::new();
    world.write("~/notes/plan", "the plan\n");
    let tmux = shell(&world, 80, "");
    tmux.enter("cat ~/notes/plan");
    tmux.wait("REQUEST");
    tmux.keys(&["C-c"]);
    gone(&tmux, "If allowed");
    wait_for_outcome(&world, "cancelled");
}

/// Grants the latest denial for the session, from its detail view.
fn grant_latest_denial(tmux: &Tmux) {
    tmux.wait("latest denials");
    tmux.keys(&[PREFIX, "d", "Enter", "a"]);
    tmux.wait("ALLOW?");
    tmux.keys(&[PREFIX, "s", "Tab"]);
}

#[test]
fn a_denial_is_granted_from_its_detail_view() {
    let world = World::new();
    world.write("~/.toolrc", "a setting\n");
    let tmux = shell(&world, 120, "");
    tmux.enter("cat ~/.toolrc");
    grant_latest_denial(&tmux);
    tmux.enter("cat ~/.toolrc");
    tmux.wait("a setting");
}

#[test]
fn a_grant_for_the_session_leaves_no_empty_file_for_the_next() {
    let world = World::new();
    world.write("~/.config/tool/rules", "a rule\n");
    let tmux = shell(&world, 120, "");
    tmux.enter("cat ~/.config/tool/rules");
    grant_latest_denial(&tmux);
    tmux.wait("allowed ");
    tmux.enter("exit");
    tmux.wait("exit=");
    world.inside(&[], "test ! -e ~/.config/tool").ok();
}

#[test]
fn a_read_waits_for_a_grant_that_is_being_mounted() {
    let world = World::new();
    // The mount points of so many folders take a while to make.
    let plan = format!("~/notes/{}plan", "a/".repeat(200));
    world.write(&plan, "the plan\n");
    let race = format!(
        "cat {plan} >/dev/null &\nuntil [ -e ~/notes ]; do :; done\n\
        read -r line < {plan}; echo \"got [$line]\"\n"
    );
    world.write("race", race);
    let tmux = shell(&world, 120, "");
    tmux.enter("sh race");
    tmux.wait("REQUEST");
    tmux.keys(&[PREFIX, "s"]);
    let screen = tmux.wait("got [");
    assert!(screen.contains("got [the plan]"), "{screen}");
}

#[test]
fn a_pasted_path_offers_its_read_grant() {
    let world = World::new();
    let picture = world.write("~/Pictures/screen shot.png", "pixels\n");
    let tmux = shell(&world, 160, "");
    tmux.text("cat ");
    tmux.run(&["set-buffer", &format!("'{}'", picture.display()), ";", "paste-buffer", "-p"]);
    tmux.wait("let it read ~/Pictures/screen shot.png");
    tmux.keys(&[PREFIX, "o", "Enter"]);
    tmux.wait("pixels");
    // `cat` may have asked too, before the grant was in force.
    wait_for("the approval", || outcomes(&world).pop());
    assert!(outcomes(&world).iter().all(|outcome| outcome == "approved"));
}

#[test]
fn one_key_publishes_a_server() {
    let world = World::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let tmux = shell(&world, 160, "");
    tmux.enter(&format!("python3 -m http.server -b 127.0.0.1 {port}"));
    tmux.wait(&format!("publish on http://localhost:{port}"));
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    tmux.keys(&[PREFIX, "o"]);
    tmux.wait("published on");
    let page = world.outside(&format!("curl -s http://127.0.0.1:{port}/")).ok();
    assert!(page.contains("Directory listing"), "{page}");
}

#[test]
fn a_new_hook_shows_its_diff_and_reaches_the_host_only_when_allowed() {
    let world = World::new();
    world.git_init();
    world.write("draft", "echo planted\n");
    let tmux = shell(&world, 160, "");
    tmux.enter("cp draft hook && mv hook .git/hooks/pre-commit; echo status-$?");
    assert!(tmux.wait("+echo planted").contains("change ./.git/hooks/pre-commit"));
    assert!(!world.path(".git/hooks/pre-commit").exists());
    tmux.keys(&[PREFIX, "y"]);
    wait_for("the hook", || world.path(".git/hooks/pre-commit").exists().then_some(()));
    assert_eq!(world.read(".git/hooks/pre-commit"), "echo planted\n");
}

#[test]
fn allowing_a_host_port_offers_the_url_that_names_it() {
    let (world, port) = (World::new(), server());
    world.write(".env", format!("API_KEY=moonlight\nDB=pg://app:sunshine@localhost:{port}/a\n"));
    let tmux = shell(&world, 120, "");
    tmux.enter(&format!("curl -s --noproxy '' http://localhost:{port}/"));
    assert_eq!(tmux.answer(&format!("localhost:{port}"), &[PREFIX, "s"]), "approved");
    tmux.wait("uncover ./.env:DB");
    tmux.keys(&[PREFIX, "o"]);
    tmux.wait("allowed ");
    tmux.enter("grep -o -e 'sun.*ne' -e 'moon.*' .env | tr a-z A-Z; echo status-$?");
    let screen = tmux.wait("status-0");
    assert!(screen.contains("SUNSHINE") && !screen.contains("MOONLIGHT"), "{screen}");
}

#[test]
fn a_secrets_denial_offers_each_key_in_turn() {
    let world = World::new();
    world.write(".env", "A_KEY=moonlight\nB_KEY=sunshine\n");
    let tmux = shell(&world, 120, "");
    tmux.enter("cat .env");
    tmux.wait("latest denials");
    tmux.keys(&[PREFIX, "d", "Enter", "a"]);
    for (key, answer) in [("A_KEY", "n"), ("B_KEY", "a")] {
        // The denial's details name both keys too, so only the banner counts.
        wait_for(key, || {
            let screen = tmux.screen();
            let mut banner = screen.lines().skip_while(|line| !line.contains("ALLOW?"));
            banner.nth(1)?.contains(&format!("uncover ./.env:{key}")).then_some(())
        });
        tmux.keys(&[PREFIX, answer]);
    }
    wait_for("the grant", || world.events_of("approval_resolved").pop());
    let shown = world.inside(&[], "grep = .env").ok();
    assert_eq!(shown, "A_KEY=vetto-stand-in\nB_KEY=sunshine\n");
}
