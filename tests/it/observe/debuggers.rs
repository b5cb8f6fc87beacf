//! Programs that trace or wait for processes behave as they do outside, and are still watched.

use serde_json::json;

use super::{FS_ONLY, alarms, assert_quiet, briefly, python};
use crate::support::World;

#[test]
fn a_child_whose_pidfd_is_readable_can_be_reaped() {
    let world = World::new();
    let script = python(
        &world,
        r#"
import select, threading
missed = 0
for round in range(200):
    child = os.fork()
    if child == 0:
        if round % 2: threading.Thread(target=os._exit, args=(3,)).start(); time.sleep(60)
        os._exit(3)
    fd = os.pidfd_open(child)
    select.select([fd], [], [])
    missed += os.waitpid(child, os.WNOHANG) != (child, 3 << 8)
    os.close(fd)
print(missed)
"#,
    );
    assert_eq!(world.outside(script).ok(), "0\n");
    assert_eq!(world.inside(&[], script).ok(), "0\n");
    let exits = world.events_of("child_exited");
    assert_eq!(exits.iter().filter(|exit| exit["meta"]["exit_code"] == 3).count(), 200);
}

#[test]
fn a_process_ends_with_its_last_thread() {
    let world = World::new();
    world.write(
        "late.c",
        r#"#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
pthread_t first, second;
void *late(void *unused) { pthread_join(first, 0); fopen("made", "w"); exit(5); }
int main(void) { first = pthread_self(); pthread_create(&second, 0, late, 0); pthread_exit(0); }"#,
    );
    world.outside("gcc -pthread -o late late.c").ok();
    assert_eq!(world.inside(&[], "exec ./late").code, 5);
    let (exits, made) = (world.events_of("child_exited"), world.events_of("file_observed").pop());
    assert_eq!((exits.len(), &exits[0]["meta"]["exit_code"]), (1, &json!(5)));
    assert!(exits[0]["seq"].as_u64() > made.unwrap()["seq"].as_u64());
}

#[test]
fn strace_works_and_what_it_traces_stays_watched_and_in_its_step() {
    for options in [&[][..], &FS_ONLY] {
        let world = World::new();
        world.write("~/notes/plan", "private\n");
        let read = format!("cat {}", world.path("~/notes/plan").display());
        let script = format!("strace -f -e trace=chdir sh -c 'cd .; touch made; {read}'; true");
        assert_eq!(world.outside(&format!("{script}; rm made")).ok(), "private\n");
        let ran = world.inside(options, &script);
        assert!(ran.stderr.contains("chdir(") && ran.stdout.is_empty(), "{ran:?}");
        assert_eq!(alarms(&world), ["cat read ~/notes/plan"]);
        let files = briefly(&world, &world.events_of("file_observed"));
        assert!(files.contains(&"touch create ./made".to_owned()), "{files:?}");
        let execs = world.events_of("exec_observed");
        let names = Vec::from_iter(execs.iter().map(|exec| exec["proc"]["comm"].as_str().unwrap()));
        assert_eq!(names, ["sh", "strace", "sh", "touch", "cat"]);
        assert_eq!(world.events_of("step_started").len(), 1);
        assert_eq!(world.events_of("child_started").len(), world.events_of("child_exited").len());
        let notices = world.events_of("notice");
        assert_eq!(notices.iter().filter(|it| it["meta"]["kind"] == "tracing").count(), 1);
    }
}

#[test]
fn gdb_and_sanitizers_say_what_they_say_outside() {
    let world = World::new();
    world.write(
        "leak.c",
        r#"#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
void *idle(void *unused) { for (;;) pause(); }
int twice(int n) { return 2 * n; }
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, idle, 0);
    for (int i = 0; i < 9; i++) malloc(77);
    return twice(21) - 42;
}"#,
    );
    world.outside("gcc -w -g -o plain leak.c && gcc -w -fsanitize=address -o leak leak.c").ok();
    let script = "gdb -nx -batch -ex 'break twice' -ex run -ex 'print n' ./plain | tail -1
        ./leak 2>&1 | grep -o 'detected memory leaks'";
    for said in [world.outside(script), world.inside(&FS_ONLY, script), world.inside(&[], script)] {
        assert_eq!(said.ok(), "$1 = 21\ndetected memory leaks\n");
    }
    assert_quiet(&world);
}

#[test]
fn a_running_process_of_the_session_can_be_traced_but_not_the_reaper() {
    let world = World::new();
    let script = python(
        &world,
        r#"
child = os.fork()
if child == 0: time.sleep(60)
print(attempt(lambda: check(libc.ptrace(16, child, 0, 0))), os.WIFSTOPPED(os.waitpid(child, 0)[1]))
os.kill(child, signal.SIGKILL)
print(attempt(lambda: check(libc.ptrace(0x4206, os.getppid(), 0, 0))))
print(attempt(lambda: check(libc.ptrace(0, 0, 0, 0))))
"#,
    );
    for tier in ["full", "fs-only", "seccomp"] {
        assert_eq!(world.inside(&["--tier", tier], script).ok(), "ok True\nEPERM\nEPERM\n");
        assert_eq!(alarms(&world), ["python3 ptrace"]);
    }
}
