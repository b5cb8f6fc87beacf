//! What needs the user's desktop or keys gives a denial that names the way, and works that way.
//! tests/agents/test_desktop.py does the same with the real programs.

use std::io::Write;
use std::os::unix::net::UnixListener;

use crate::support::{Ran, World};

/// The options that the latest session's first alarm about `name` suggests.
#[track_caller]
fn fix(world: &World, name: &str) -> Vec<String> {
    let alarms = world.alarms();
    let about = alarms
        .iter()
        .find(|alarm| alarm["meta"]["path"].as_str().is_some_and(|path| path.contains(name)));
    let fix = about.and_then(|alarm| alarm["meta"]["fix"].as_str());
    fix.unwrap_or_else(|| panic!("{alarms:#?}")).split(' ').map(str::to_owned).collect()
}

/// The clipboard and a GUI editor use the display's socket; an IDE and Docker have their own.
#[test]
fn a_socket_that_a_variable_names_is_denied_until_it_is_allowed() {
    for (variable, prefix) in [
        ("WAYLAND_DISPLAY", None),
        ("VSCODE_IPC_HOOK_CLI", Some("")),
        ("DOCKER_HOST", Some("unix://")),
    ] {
        let world = World::new();
        let runtime = world.write("~/run/other", "").parent().unwrap().to_owned();
        let listener = UnixListener::bind(runtime.join("service")).unwrap();
        std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"served"));
        let value = prefix
            .map_or("service".into(), |prefix| format!("{prefix}{}/service", runtime.display()));
        let client = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); print(s.recv(9).decode())";
        let run = |options: &[&str]| {
            let mut session =
                world.session(options, &format!("python3 -c '{client}' ${{{variable}#unix://}}"));
            Ran::of(session.env(variable, &value).env("XDG_RUNTIME_DIR", &runtime))
        };
        assert_ne!(run(&[]).code, 0);
        let fix = fix(&world, "service");
        assert_eq!(run(&[&fix[0], &fix[1]]).ok(), "served\n");
    }
}
