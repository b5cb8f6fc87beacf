//! How a session starts, and the code that it ends with.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::{Ran, VETTO, World, token};

#[test]
fn the_exit_code_is_the_commands_own() {
    let world = World::new();
    let clean = world.inside(&[], "echo out; echo err >&2");
    assert_eq!((clean.code, &*clean.stdout, &*clean.stderr), (0, "out\n", "err\n"));
    assert_eq!(world.inside(&[], "exit 42").code, 42);
    assert_eq!(world.inside(&[], "kill -USR1 $$").code, 138);
    assert_eq!(world.events_of("session_ended")[0]["meta"]["signaled"], true);
    assert_eq!(Ran::refused(world.command(VETTO).args(["run"])).code, 2);
}

#[test]
fn a_command_that_cannot_run_is_named() {
    let world = World::new();
    let missing = Ran::refused(world.command(VETTO).args(["run", "--", "no-such-program"]));
    assert!(
        missing.code == 127 && missing.stderr.contains("no-such-program: command not found"),
        "{missing:?}"
    );
    world.outside("echo '#!/no/such/interpreter' > script; chmod +x script").ok();
    let broken = Ran::refused(world.command(VETTO).args(["run", "--", "./script"]));
    assert!(broken.code == 127 && broken.stderr.contains("interpreter"), "{broken:?}");
}

#[test]
fn fail_on_block_ranks_below_the_commands_failure_and_needs_observation() {
    let world = World::new();
    let code = |options: &[&str], script| {
        world.inside(&[&["--fail-on-block"], options].concat(), script).code
    };
    assert_eq!(code(&[], "true"), 0);
    assert_eq!(code(&[], "echo > /etc/x; true"), 126);
    assert_eq!(code(&[], "echo > /etc/x; exit 9"), 9);
    assert_eq!(code(&["--observe", "off"], "true"), 125);
    assert_eq!(code(&["--tier", "seccomp"], "true"), 125);
}

#[test]
fn the_first_and_last_events_come_in_order() {
    let world = World::new();
    world.inside(&[], "true").ok();
    let kinds = Vec::from_iter(
        world.events().iter().map(|event| event["type"].as_str().unwrap().to_owned()),
    );
    assert_eq!(
        kinds[..5],
        [
            "session_started",
            "policy_snapshot",
            "backend_selected",
            "prelaunch_check",
            "enforcement_constructed"
        ]
    );
    assert_eq!(kinds[kinds.len() - 2..], ["cleanup_report", "session_ended"]);
}

#[test]
fn a_dry_run_prints_the_plan_and_starts_nothing() {
    let world = World::new();
    world.write(".env", format!("API_TOKEN={}\n", token()));
    let plan = world.inside(&["--dry-run"], "touch ran").ok();
    assert!(
        plan.contains("mount /usr read-only") && plan.contains(".env with a stand-in"),
        "{plan}"
    );
    assert!(
        !plan.contains(&token())
            && !world.path("ran").exists()
            && !world.path("~/.vetto/sessions").exists()
    );
}

#[test]
fn names_and_arguments_need_not_be_utf8() {
    let world = World::new();
    let folder = world.project.join(OsStr::from_bytes(b"caf\xe9"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join(".env"), format!("API_TOKEN={}\n", token())).unwrap();
    let ran = Ran::of(
        world
            .command(VETTO)
            .args(["run", "--observe", "off", "--", "cat"])
            .arg(folder.join(".env")),
    );
    assert!(ran.stdout.contains("API_TOKEN=") && !ran.stdout.contains(&token()), "{ran:?}");
}

#[test]
fn the_user_keeps_their_id_and_folder() {
    let world = World::new();
    world.git_init();
    world.write("sub/file", "");
    let script = "id -u; id -g; pwd; umask";
    let inside =
        world.outside(&format!("cd sub; umask 027; '{VETTO}' run -- sh -c '{script}'")).ok();
    assert_eq!(inside, world.outside(&format!("cd sub; umask 027; {script}")).ok());
}

#[test]
fn a_granted_file_follows_the_hosts_saves_by_rename() {
    let world = World::new();
    world.write("~/other/notes", "first\n");
    let script = "cat ~/other/notes; for word in second third; do : > ready-$word
        until grep -q $word ~/other/notes; do sleep 0.02; done; cat ~/other/notes; done; ! echo > ~/other/notes";
    let mut session = world.session(&["--timeout", "60s", "--allow-read", "~/other/notes"], script);
    let child = session
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    for word in ["second", "third"] {
        crate::support::wait_for("the reader", || {
            world.path(&format!("ready-{word}")).exists().then_some(())
        });
        world.outside(&format!("echo {word} > ~/other/new; mv ~/other/new ~/other/notes")).ok();
    }
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(0), &b"first\nsecond\nthird\n"[..])
    );
}
