//! Every process, with its parent and its programs.

use std::collections::HashMap;

use serde_json::json;

use super::{FS_ONLY, python};
use crate::support::{Ran, World, token};

#[test]
fn a_thousand_short_processes_give_a_thousand_execs_with_their_parents() {
    let world = World::new();
    let lane = r#"sh -c 'echo $$; for i in $(seq 250); do /bin/true; done' &"#;
    let lanes = world.inside(&[], &format!("{lane} {lane} {lane} {lane} wait")).ok();

    let mut by_parent: HashMap<String, u32> = HashMap::new();
    for exec in
        world.events_of("exec_observed").iter().filter(|exec| exec["proc"]["comm"] == "true")
    {
        *by_parent.entry(exec["proc"]["ppid"].to_string()).or_default() += 1;
    }
    assert_eq!(by_parent, lanes.lines().map(|pid| (pid.to_owned(), 250)).collect());
    assert_eq!(by_parent.len(), 4);
    assert_eq!(world.events_of("child_started").len(), world.events_of("child_exited").len());
}

#[test]
fn an_orphan_keeps_its_parent_and_numbers_are_those_seen_inside() {
    for options in [&[][..], &FS_ONLY] {
        let world = World::new();
        let script = python(
            &world,
            r#"
done, tell = os.pipe()
os.set_inheritable(tell, True)
if os.fork() == 0:
    parent = os.getpid()
    if os.fork() == 0:
        while os.getppid() == parent: time.sleep(0.001)
        os.setpgid(0, 0)
        print(os.getpid(), parent, os.getpgrp())
        os.execv("/bin/true", ["orphan"])
    os._exit(0)
os.close(tell)
os.read(done, 1)
"#,
        );
        let said = world.inside(options, script).ok();
        let execs = world.events_of("exec_observed");
        let proc = &execs.iter().find(|exec| exec["meta"]["argv0"] == "orphan").unwrap()["proc"];
        assert_eq!(said, format!("{} {} {}\n", proc["pid"], proc["ppid"], proc["pgid"]));
    }
}

#[test]
fn threads_are_no_processes_and_one_may_exec() {
    let world = World::new();
    let script = python(
        &world,
        r#"
import threading
for _ in range(5): threading.Thread(target=time.sleep, args=(60,)).start()
threading.Thread(target=os.execv, args=("/bin/sh", ["sh", "-c", "echo >made; exit 7"])).start()
"#,
    );
    assert_eq!(world.inside(&[], script).code, 7);
    assert_eq!(world.events_of("child_started").len(), 1);
    let exits = world.events_of("child_exited");
    assert_eq!((exits.len(), &exits[0]["meta"]["exit_code"]), (1, &json!(7)));
    let made = world.events_of("file_observed").pop().unwrap();
    assert_eq!((&made["proc"]["pid"], &made["proc"]["comm"]), (&json!(2), &json!("sh")));
}

#[test]
fn a_script_is_named_and_a_signal_is_told_from_an_exit() {
    let world = World::new();
    let script = world.write("job", "#!/bin/sh\nkill -TERM $$\n");
    world.inside(&[], "chmod +x job; ./job; true").ok();
    assert_eq!(world.events_of("exec_observed").pop().unwrap()["meta"]["path"], json!(script));
    let exits = world.events_of("child_exited");
    let exit = exits.iter().find(|exit| exit["proc"]["comm"] == "job").unwrap();
    assert_eq!(exit["meta"], json!({"exit_code": 143, "signaled": true}));
}

#[test]
fn arguments_are_hashed_under_a_key_and_recorded_only_when_asked_for() {
    let world = World::new();
    let script = format!("/bin/echo a b; /bin/echo a b; /bin/echo 'a b'; /bin/echo {}", token());
    let echoes = |options| {
        world.inside(options, &script).ok();
        assert!(!world.events().iter().any(|event| event.to_string().contains(&token())));
        let execs = world.events_of("exec_observed").into_iter();
        execs
            .filter(|exec| exec["proc"]["comm"] == "echo")
            .map(|exec| exec["meta"].clone())
            .collect::<Vec<_>>()
    };
    let (plain, full) = (echoes(&[]), echoes(&["--include-argv"]));
    assert_eq!(plain[0]["argv_hash"], plain[1]["argv_hash"]);
    assert_ne!(plain[0]["argv_hash"], plain[2]["argv_hash"]);
    assert_ne!(plain[0]["argv_hash"], full[0]["argv_hash"]);
    assert_eq!((&plain[0]["argc"], &plain[0]["argv"]), (&json!(3), &json!(null)));
    assert_eq!(full[0]["argv"], json!(["/bin/echo", "a", "b"]));
}

#[test]
fn partial_observation_sees_lasting_processes_and_off_sees_none() {
    let world = World::new();
    world.outside("mkfifo gate").ok();
    let mut session = world.session(&["--observe", "partial"], "cat gate; true").spawn().unwrap();
    let cat = crate::support::wait_for("cat to be seen", || {
        world.path("~/.vetto/history.jsonl").exists().then_some(())?;
        world.events_of("exec_observed").into_iter().find(|exec| exec["proc"]["comm"] == "cat")
    });
    world.write("gate", "");
    assert!(session.wait().unwrap().success());
    assert_eq!(cat["proc"]["ppid"], 2);
    assert_eq!(world.events_of("child_exited").len(), 2);
    assert!(world.events_of("file_observed").is_empty());

    world.inside(&["--observe", "off"], "sleep 0.3").ok();
    assert!(world.events_of("child_started").is_empty());
}

#[test]
fn a_host_that_forbids_ptrace_never_claims_full_observation() {
    let world = World::new();
    let ran = Ran::refused(world.session(&[], "echo ran").env("VETTO_ASSUME", "no-ptrace"));
    assert_eq!((ran.code, ran.stdout.as_str()), (125, ""));
    assert!(ran.stderr.contains("--observe partial"), "{ran:?}");
}

#[test]
fn a_file_beyond_the_quota_is_recorded_with_its_writer() {
    let world = World::new();
    assert_ne!(world.inside(&["--disk", "1M"], "head -c 2000000 /dev/zero >big").code, 0);
    let event = &world.events_of("quota_exceeded")[0];
    assert_eq!((&event["meta"]["quota"], &event["proc"]["comm"]), (&json!("disk"), &json!("head")));
}
