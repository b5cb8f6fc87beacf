//! The refused system calls, on every tier and at every level of observation.

use super::{alarms, python};
use crate::support::World;

/// Makes each call in a child, since some change the caller.
fn program() -> String {
    format!(
        r#"
import fcntl, termios
def alone(name, call):
    if os.fork() == 0:
        print(name, attempt(call))
        os._exit(0)
    os.wait()
def cloned(flags):
    if raw({clone}, flags | signal.SIGCHLD, 0, 0, 0, 0) == 0: os._exit(0)
def listener():
    allow = (ctypes.c_uint32 * 2)(6, 0x7fff0000)
    libc.prctl(38, 1, 0, 0, 0)
    raw({seccomp}, 1, 8, (ctypes.c_uint64 * 2)(1, ctypes.addressof(allow)))
alone("unshare", lambda: check(libc.unshare(0x10000000)))
alone("clone", lambda: cloned(0x10000000))
alone("seccomp", listener)
alone("keyctl", lambda: raw({keyctl}, 0, -2, 1))
alone("ioctl", lambda: raw({ioctl}, 0, termios.TIOCSTI | 1 << 32, b"x"))
alone("open_tree", lambda: raw(428, -100, b".", 0))
alone("clone3", lambda: raw(435, 0, 0))
alone("newer", lambda: raw(470, 0, 0, 0, 0))
alone("ptrace", lambda: check(libc.ptrace(0, 0, 0, 0)))
alone("untraced", lambda: cloned(0x00800000))
alone("plain-unshare", lambda: check(libc.unshare(0x400)))
"#,
        clone = libc::SYS_clone,
        seccomp = libc::SYS_seccomp,
        keyctl = libc::SYS_keyctl,
        ioctl = libc::SYS_ioctl,
    )
}

#[test]
fn refusals_hold_watched_or_not_and_are_recorded_when_watched() {
    let world = World::new();
    let script = python(&world, &program());
    let refused = ["unshare", "clone", "seccomp", "keyctl", "ioctl", "open_tree"];
    let outside = world.outside(script).ok();
    assert!(
        outside.starts_with("unshare ok\nclone ok\nseccomp ok\n")
            && outside.contains("ioctl ENOTTY"),
        "{outside}"
    );

    for tier in ["full", "fs-only", "seccomp"] {
        for observe in ["off", "partial", "full"] {
            let said = world.inside(&["--tier", tier, "--observe", observe], script).ok();
            let expected = refused.map(|name| format!("{name} EPERM\n")).concat();
            let rest = "clone3 ENOSYS\nnewer ENOSYS\nptrace ok\nuntraced ok\nplain-unshare ok\n";
            assert_eq!(said, expected + rest, "{tier} {observe}");
        }
        assert_eq!(alarms(&world), refused.map(|name| format!("python3 {name}")));
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_call_is_refused() {
    let world = World::new();
    let getpid =
        r#"int main(void) { int r; __asm__("int $0x80" : "=a"(r) : "a"(20)); return r == -38; }"#;
    world.write("old.c", getpid);
    world.outside("gcc -o old old.c").ok();
    assert_ne!(world.outside("./old").code, 1);
    assert_eq!(world.inside(&["--observe", "off"], "./old").code, 1);
    assert_eq!(world.inside(&[], "./old").code, 1);
    assert_eq!(alarms(&world), ["old foreign ABI"]);
}
