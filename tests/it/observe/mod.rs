//! The observer: what it records, what it refuses, and that watching changes nothing.

mod agreement;
mod approvals;
mod debuggers;
mod denials;
mod files;
mod processes;
mod shared_host;
mod signals;
mod syscalls;

use serde_json::Value;

use crate::support::World;

const FS_ONLY: [&str; 2] = ["--tier", "fs-only"];

/// Writes `code` into the project, and gives the shell command that runs it. `attempt(f, ...)`
/// gives `ok` or the errno's name, and `raw` makes a system call by number.
fn python(world: &World, code: &str) -> &'static str {
    const PRELUDE: &str = r#"
import ctypes, errno, os, signal, socket, sys, time
libc = ctypes.CDLL(None, use_errno=True)
def check(result):
    if result < 0: raise OSError(ctypes.get_errno(), "")
    return result
def raw(*args):
    return check(libc.syscall(*[ctypes.c_long(a) if isinstance(a, int) else a for a in args]))
def attempt(f, *args, **named):
    try: f(*args, **named)
    except OSError as e: return errno.errorcode[e.errno]
    return "ok"
"#;
    world.write("test.py", format!("{PRELUDE}{code}"));
    "exec python3 -I -B -u test.py"
}

/// Each event as `comm access path`, with the project as `.` and the home as `~`.
fn briefly(world: &World, events: &[Value]) -> Vec<String> {
    let brief = |event: &Value| {
        let (meta, comm) = (&event["meta"], &event["proc"]["comm"]);
        let words = [comm, &meta["syscall"], &meta["access"], &meta["path"], &meta["to"]];
        let line = words.iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" ");
        line.replace(world.project.to_str().unwrap(), ".")
            .replace(world.home.to_str().unwrap(), "~")
    };
    events.iter().filter(|event| event["meta"]["count"].is_null()).map(brief).collect()
}

fn alarms(world: &World) -> Vec<String> {
    briefly(world, &world.alarms())
}

#[track_caller]
fn assert_quiet(world: &World) {
    assert_eq!(alarms(world), Vec::<String>::new());
}
