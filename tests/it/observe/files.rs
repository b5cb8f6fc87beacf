//! What is recorded of allowed calls on files.

use serde_json::json;

use super::{FS_ONLY, assert_quiet, briefly, python};
use crate::support::World;

/// A line for each allowed attempt, alone or in a burst.
fn observed(world: &World) -> Vec<String> {
    let mut events = world.events_of("file_observed");
    for burst in world.events_of("files_observed") {
        let under = burst["meta"]["paths"]["under"].as_str().unwrap();
        for (folder, names) in burst["meta"]["paths"]["names"].as_object().unwrap() {
            events.extend(names.as_array().unwrap().iter().map(|name| {
                let path = format!("{under}{folder}{}", name.as_str().unwrap());
                json!({"proc": burst["proc"], "meta": {"access": burst["meta"]["access"], "path": path}})
            }));
        }
    }
    let mut lines = briefly(world, &events);
    lines.retain(|line| !line.ends_with("test.py"));
    lines
}

#[test]
fn each_kind_of_change_is_recorded_in_order() {
    for options in [&[][..], &FS_ONLY] {
        let world = World::new();
        let script = "mkdir d; echo 1 >d/a; echo 2 >>d/a; cat d/a /etc/passwd; chmod 600 d/a; mv d/a b; \
                      ln -s b c; rm c; rmdir d; cat missing; rm -f missing; mkdir -p $PWD; echo >/dev/null";
        world.inside(options, script).ok();
        let expected = [
            "mkdir create ./d",
            "sh create ./d/a",
            "sh write ./d/a",
            "cat read ./d/a",
            "chmod chmod ./d/a",
            "mv rename ./d/a ./b",
            "ln create ./c",
            "rm delete ./c",
            "rmdir delete ./d",
        ];
        let mut observed = observed(&world);
        observed.retain(|line| line != "mkdir read .");
        assert_eq!(observed, expected);
        assert_quiet(&world);
    }
}

#[test]
fn names_resolve_as_the_process_sees_them() {
    let world = World::new();
    let names =
        "dirfd cwd link folder-link proc-cwd proc-fd thread dots how undumpable hardened in-root";
    for name in names.split(' ') {
        world.write(&format!("sub/{name}"), "");
    }
    let script = python(
        &world,
        r#"
sub = os.open("sub", os.O_PATH)
read = lambda name, **at: os.close(os.open(name, os.O_RDONLY, **at))
os.symlink(os.path.abspath("sub/link"), "/tmp/link")
os.symlink(os.path.abspath("sub"), "/tmp/folder")
read("dirfd", dir_fd=sub)
os.fchdir(sub)
read("cwd")
read("/tmp/link")
read("/tmp/folder/../sub/folder-link")
read("/proc/self/cwd/proc-cwd")
read(f"/dev/fd/{sub}/proc-fd")
read("/proc/thread-self/cwd/thread")
read(".././sub//dots")
raw(437, sub, b"/how", (ctypes.c_uint64 * 3)(0, 0, 0x10), 24)
libc.prctl(4, 0, 0, 0, 0)
read("undumpable", dir_fd=sub)
read(f"/proc/self/fd/{sub}/hardened")
os.symlink("/in-root", "rooted")
raw(437, sub, b"../rooted", (ctypes.c_uint64 * 3)(0, 0, 0x10), 24)
"#,
    );
    world.inside(&[], script).ok();
    let observed = observed(&world);
    let read: std::collections::BTreeSet<_> =
        observed.iter().filter_map(|line| line.strip_prefix("python3 read ./sub/")).collect();
    assert_eq!(read, names.split(' ').collect());
}

#[test]
fn a_folder_that_becomes_a_link_is_followed_anew() {
    let world = World::new();
    world.write("d/id_rsa.pub", "");
    world.write("~/.ssh/id_rsa.pub", "key");
    world.inside(&[], "cat d/id_rsa.pub; rm -r d; ln -s ~/.ssh d; ! cat d/id_rsa.pub").ok();
    assert_eq!(super::alarms(&world), ["cat read ~/.ssh/id_rsa.pub"]);
}

#[test]
fn repeats_merge_and_granted_paths_are_recorded() {
    let world = World::new();
    let data = world.write("~/data/a", "");
    let options = ["--allow-read", data.parent().unwrap().to_str().unwrap()];
    world.inside(&options, "for i in $(seq 50); do cat ~/data/a; echo >>log; done").ok();
    let mut seen = observed(&world);
    // A busy machine spreads the loop over seconds, and a write is recorded again each second.
    assert!(seen.len() < 25, "{seen:?}");
    seen.dedup();
    assert_eq!(seen, ["cat read ~/data/a", "sh create ./log", "sh write ./log"]);
}

#[test]
fn odd_calls_give_what_they_give_outside() {
    let world = World::new();
    let script = python(
        &world,
        r#"
import shutil
os.mkdir("t"); os.chdir("t")
open("f", "w").close(); os.mkdir("d"); os.symlink("loop", "loop"); os.symlink("new", "dangling")
print(attempt(lambda: check(libc.open(None, 0))), attempt(lambda: check(libc.open(ctypes.c_void_p(8), 0))))
names = ["", "f", "f/", "f/x", "d", "d/", "loop", "dangling", "x/..", "x/y", "n" * 300, "n/" * 3000, b"\xff\n"]
for flags in [0, os.O_NOFOLLOW, os.O_DIRECTORY, os.O_WRONLY, os.O_CREAT | os.O_EXCL, os.O_CREAT, os.O_TMPFILE | os.O_RDWR]:
    print([attempt(os.open, name, flags) for name in names], attempt(os.open, "f", flags, dir_fd=999))
for call in [os.mkdir, os.chdir, os.rmdir, os.utime, os.unlink, lambda name: os.rename(name, "to")]:
    here = os.getcwd()
    for name in names: print(attempt(call, name), end=" "); os.chdir(here)
print([attempt(os.mkdir, name) for name in ["/usr", "/etc/passwd/x", "/etc/none/x"]])
print(attempt(os.unlink, "/etc/none/x"), attempt(os.open, "/etc", os.O_WRONLY), attempt(os.execv, "/none", ["x"]))
os.chdir(".."); shutil.rmtree("t")
"#,
    );
    let outside = world.outside(script).ok();
    for options in [&[][..], &FS_ONLY] {
        let inside = world.inside(options, script).ok();
        assert_eq!(inside.lines().count(), outside.lines().count());
        inside
            .lines()
            .zip(outside.lines())
            .for_each(|(inside, outside)| assert_eq!(inside, outside, "{options:?}"));
        assert_quiet(&world);
    }
}

#[test]
fn every_call_of_a_crowd_of_threads_is_decided_and_recorded() {
    let world = World::new();
    (0..4000).for_each(|n| drop(world.write(&format!("many/{n}"), "")));
    world.write("~/hidden", "");
    let source = r#"
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void *work(void *first) {
    char name[32];
    for (long n = (long)first; n < 4000; n += 4) {
        sprintf(name, "many/%ld", n);
        if (close(open(name, O_RDONLY)) || (n % 125 == 0 && open("../hidden", O_RDONLY) >= 0)) exit(1);
    }
    return 0;
}
int main() {
    pthread_t threads[4];
    for (long n = 0; n < 4; n++) pthread_create(threads + n, 0, work, (void *)n);
    for (int n = 0; n < 4; n++) pthread_join(threads[n], 0);
}"#;
    world.write("crowd.c", source);
    assert_eq!(world.outside("gcc -pthread -o crowd crowd.c && ./crowd").code, 1);
    world.inside(&[], "./crowd").ok();
    let read: std::collections::HashSet<_> = observed(&world).into_iter().collect();
    assert_eq!(read, (0..4000).map(|n| format!("crowd read ./many/{n}")).collect());
    let times = |denial: &serde_json::Value| denial["meta"]["count"].as_u64().unwrap_or(1);
    assert_eq!(world.alarms().iter().map(times).sum::<u64>(), 32);
}
