//! Tiers without namespaces: the host's sockets and processes are out of reach at every level of
//! observation, and the sandbox's own work.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::{FS_ONLY, python};
use crate::support::{Ran, World};

fn each_sandbox(mut test: impl FnMut(&[&str])) {
    for tier in ["fs-only", "seccomp"] {
        for observe in ["full", "off"] {
            test(&["--tier", tier, "--observe", observe]);
        }
    }
}

#[test]
fn the_host_s_sockets_are_out_of_reach() {
    let world = World::new();
    let name = format!("vetto-test-{}", uuid::Uuid::now_v7());
    let by_path = UnixListener::bind(world.path("~/host.sock")).unwrap();
    let by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let script = python(
        &world,
        &format!(
            r#"
unix = lambda to: socket.socket(socket.AF_UNIX).connect(to)
attempt(os.symlink, "../host.sock", "link")
server = ("127.0.0.1", {tcp_port})
print(*[attempt(call) == "ok" for call in [
    lambda: unix("../host.sock"),
    lambda: unix("link"),
    lambda: unix("\0{name}"),
    lambda: socket.socket().connect(server),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", {udp_port})),
    lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, server),
]])
"#
        ),
    );
    each_sandbox(|options| {
        assert_eq!(
            world.inside(options, script).ok(),
            "False False False False False False\n",
            "{options:?}"
        );
    });
    tcp.set_nonblocking(true).unwrap();
    for server in [&by_path, &by_name] {
        server.set_nonblocking(true).unwrap();
        assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(world.outside(script).ok(), "True True True True True True\n");
}

#[test]
fn sockets_made_inside_work() {
    let world = World::new();
    let script = python(
        &world,
        r#"
import tempfile
libc.prctl(4, 0, 0, 0, 0)
def talk(family, kind, at, blocking):
    server, client = socket.socket(family, kind), socket.socket(family, kind)
    server.bind(at); server.listen()
    client.setblocking(blocking)
    assert client.connect_ex(server.getsockname()) in (0, errno.EINPROGRESS)
    peer = server.accept()[0]
    client.send(b"hi")
    print(peer.recv(2), client.type, os.get_blocking(client.fileno()), client.get_inheritable())
    if blocking: print(attempt(client.connect, server.getsockname()))
for blocking in (True, False):
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        talk(socket.AF_UNIX, kind, "here", blocking); os.unlink("here")
        talk(socket.AF_UNIX, kind, f"\0own{os.getpid()}{blocking}", blocking)
    with tempfile.TemporaryDirectory() as folder: talk(socket.AF_UNIX, socket.SOCK_STREAM, folder + "/s", blocking)
    talk(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0), blocking)
print(attempt(socket.socket(socket.AF_UNIX).connect, "none"), attempt(socket.if_nameindex))
"#,
    );
    let outside = world.outside(script).ok();
    each_sandbox(|options| assert_eq!(world.inside(options, script).ok(), outside, "{options:?}"));
}

#[test]
fn the_host_s_processes_are_out_of_reach_even_with_an_old_landlock() {
    let world = World::new();
    let mut host = world.command("sleep").arg("300").spawn().unwrap();
    let script = python(
        &world,
        &format!(
            r#"
import fcntl, resource, subprocess
own = subprocess.Popen(["sleep", "300"], process_group=0)
for pid in ({}, own.pid):
    print(attempt(os.kill, pid, signal.SIGWINCH), attempt(os.setpriority, os.PRIO_PROCESS, pid, 19),
          attempt(resource.prlimit, pid, resource.RLIMIT_CORE, (0, 0)))
print(attempt(os.killpg, own.pid, signal.SIGTERM), own.wait())
"#,
            host.id()
        ),
    );
    assert_eq!(world.outside(script).ok(), "ok ok ok\nok ok ok\nok -15\n");
    each_sandbox(|options| {
        for assume in ["", "landlock=3"] {
            let said = Ran::of(world.session(options, script).env("VETTO_ASSUME", assume)).ok();
            assert_eq!(said, "EPERM EPERM EPERM\nok ok ok\nok -15\n", "{options:?} {assume}");
        }
    });
    host.kill().unwrap();
    host.wait().unwrap();
}

#[test]
fn a_pair_of_datagram_sockets_works_and_sends_only_to_itself() {
    let world = World::new();
    let host = std::os::unix::net::UnixDatagram::bind(world.path("~/host.sock")).unwrap();
    host.set_nonblocking(true).unwrap();
    let script = python(
        &world,
        r#"
one, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
one.send(b"a"); one.send(b"bc")
print(other.recv(9), other.recv(9))
attempt(one.sendto, b"x", "../host.sock")
other.close()
attempt(one.sendto, b"x", "../host.sock")
attempt(one.connect, "../host.sock")
attempt(one.send, b"x")
"#,
    );
    assert_eq!(world.inside(&FS_ONLY, script).ok(), "b'a' b'bc'\n");
    assert!(host.recv(&mut [0; 8]).is_err());
    assert_eq!(world.outside(script).ok(), "b'a' b'bc'\n");
    assert!(host.recv(&mut [0; 8]).is_ok());
}

#[test]
fn java_gets_a_datagram_socket_that_can_neither_send_nor_receive() {
    let world = World::new();
    let script = python(
        &world,
        r#"
import select
host = ("127.0.0.1", int(open("port").read()))
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.bind(("127.0.0.1", 0))
print(own.getsockname()[1], file=open("bound", "w"), flush=True)
print(*[attempt(own.sendto, data, flags, host) for data in (b"", b"x") for flags in (0, socket.MSG_MORE)])
print(attempt(own.setsockopt, 0, socket.IP_ADD_MEMBERSHIP, bytes([239, 1, 1, 1, 127, 0, 0, 1])))
open("sent").read()
print(len(select.select([own], [], [], 0)[0]))
"#,
    )
    .replace("python3", "./java");
    let host = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    host.set_nonblocking(true).unwrap();
    world.write("port", host.local_addr().unwrap().port().to_string());
    world.outside("ln -s /usr/bin/python3 java; mkfifo bound sent").ok();
    let attempt = |run: &(dyn Fn() -> String + Sync)| {
        std::thread::scope(|scope| {
            let said = scope.spawn(run);
            let port: u16 = world.read("bound").trim().parse().unwrap();
            host.send_to(b"x", ("127.0.0.1", port)).unwrap();
            world.write("sent", "");
            (said.join().unwrap(), host.recv(&mut [0; 8]).is_ok())
        })
    };
    let inside = attempt(&|| world.inside(&FS_ONLY, &script).ok());
    assert_eq!(inside, ("EPIPE EPIPE EPIPE EPIPE\nEPERM\n0\n".into(), false));
    assert_eq!(attempt(&|| world.outside(&script).ok()), ("ok ok ok ok\nok\n1\n".into(), true));
}
