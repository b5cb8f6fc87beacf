//! A session's socket is for its user, outside every sandbox.

use super::{detached, ps};
use crate::support::{VETTO, World};

/// Sends `watch` to the socket, and prints what comes back.
const ASK: &str = r#"
import socket, struct, sys
peer = socket.socket(socket.AF_UNIX)
peer.connect(sys.argv[1])
command = b'{"command":"watch"}'
peer.sendall(struct.pack("I", len(command)) + command)
print(peer.recv(4096))
"#;

#[test]
fn no_sandbox_on_any_tier_gets_an_answer_from_a_session() {
    let world = World::new();
    detached(&world, "other", &[], "cat");
    world.write("ask.py", ASK);
    std::fs::copy(VETTO, world.path("vetto")).unwrap();
    let folder = world.path("~/.vetto/live");
    let ask = |name| format!("python3 ask.py {}/{name}.sock", folder.display());
    assert!(world.outside(&ask("other")).ok().contains(r#""name":"other""#));
    for tier in ["full", "fs-only", "seccomp"] {
        for observe in ["full", "partial", "off"] {
            let stop = format!("HOME={} ./vetto stop other", world.home.display());
            let script = format!("{}; {}; {stop}; echo tried", ask("other"), ask("own"));
            let ran =
                world.inside(&["--name", "own", "--tier", tier, "--observe", observe], &script);
            assert_eq!(ran.stdout, "tried\n", "{tier} {observe}: {}", ran.stderr);
            assert_eq!(
                ran.stderr.matches("peer.connect(").count(),
                2,
                "{tier} {observe}: {}",
                ran.stderr
            );
            assert!(
                ["called other", "cannot use", "cannot stop"]
                    .iter()
                    .any(|it| ran.stderr.contains(it)),
                "{}",
                ran.stderr
            );
            assert_eq!(ps(&world).len(), 1, "{tier} {observe}");
        }
    }
}

/// The second guard: a peer that does reach the socket is refused if it is in a sandbox.
#[test]
fn a_peer_with_a_seccomp_filter_of_its_own_is_refused() {
    let world = World::new();
    detached(&world, "other", &[], "cat");
    let filter = r#"
import ctypes, struct
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", 1, ctypes.addressof(allow_all)), 0, 0) == 0
"#;
    let listen = "import socket\npeer = socket.socket(socket.AF_UNIX)\n\
        peer.connect('../.vetto/live/other.sock')\nprint(peer.recv(4096))";
    world.write("ask.py", format!("{filter}{listen}"));
    assert!(world.outside("python3 ask.py").ok().contains("no commands from a sandbox"));
}
