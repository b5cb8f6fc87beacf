//! What is a denial, and what is not.

use super::{FS_ONLY, alarms, assert_quiet, python};
use crate::support::World;

#[test]
fn a_grandchild_s_silent_read_is_shown_with_path_process_and_rule() {
    let world = World::new();
    world.write("~/.ssh/id_rsa", "key");
    let script = "sh -c 'cat ../.ssh/id_rsa 2>/dev/null; exit 0'; true";
    assert_eq!(world.outside(script).ok(), "key");
    for options in [&[][..], &FS_ONLY] {
        assert_eq!(world.inside(options, script).ok(), "");
        assert_eq!(alarms(&world), ["cat read ~/.ssh/id_rsa"]);
        let (denial, started) =
            (&world.events_of("secret_denial")[0], world.events_of("child_started"));
        assert_eq!(denial["meta"]["rule"], "deny ~/.ssh");
        assert_eq!(denial["proc"]["ppid"], started[1]["proc"]["pid"]);
    }
}

#[test]
fn a_hidden_file_is_a_denial_and_a_missing_one_is_not() {
    let world = World::new();
    world.write("~/other/notes", "");
    world.write("~/.ssh/id_rsa", "");
    for options in [&[][..], &FS_ONLY] {
        world
            .inside(
                options,
                &format!(
                    "cd {}; cat ../other/none ../none/notes ../.ssh/none /none; true",
                    world.project.display()
                ),
            )
            .ok();
        assert_quiet(&world);
        world.inside(options, "! cat ../other/notes").ok();
        assert_eq!(alarms(&world), ["cat read ~/other/notes"]);
        assert_eq!(world.alarms()[0]["meta"]["fix"], "--allow-read ~/other/notes");
    }
}

#[test]
fn the_sandbox_s_own_files_are_no_denials_whatever_the_host_has() {
    let world = World::new();
    let host = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    world.write("~/.cache/tool/entry", "");
    let name = host.path().display();
    let script = format!(
        "echo a >{name} && cat {name} && mkdir -p /tmp/x/y ~/.cache/tool && ! cat ~/.cache/tool/entry && ls / ~ >/dev/null"
    );
    assert_eq!(world.inside(&[], &script).ok(), "a\n");
    assert_quiet(&world);
}

#[test]
fn refused_changes_programs_folders_and_sockets_are_shown() {
    let world = World::new();
    world.write("~/data/a", "");
    world.outside("mkdir ~/tools && cp /bin/true ~/tools/prog").ok();
    let _server = std::os::unix::net::UnixListener::bind(world.path("~/tools/sock")).unwrap();
    let script = python(
        &world,
        r#"
open("mine", "w").close()
print(attempt(open, "../data/a", "a"), attempt(open, "../data/b", "w"), attempt(os.unlink, "../data/a"),
      attempt(os.chmod, "../data/a", 0), attempt(os.rename, "mine", "../data/c"), attempt(os.mkdir, "../data/d"))
print(attempt(os.execv, "../tools/prog", ["prog"]), attempt(os.chdir, "../tools"),
      attempt(socket.socket(socket.AF_UNIX).connect, "../tools/sock"))
"#,
    );
    let said = world.inside(&["--allow-read", "../data"], script).ok();
    assert_eq!(said, "EROFS EROFS EROFS EROFS EROFS EROFS\nENOENT ENOENT ENOENT\n");
    let expected = [
        "write ~/data/a",
        "create ~/data/b",
        "delete ~/data/a",
        "chmod ~/data/a",
        "rename ~/data/c",
        "create ~/data/d",
        "exec ~/tools/prog",
        "read ~/tools",
        "connect ~/tools/sock",
    ];
    assert_eq!(alarms(&world), expected.map(|line| format!("python3 {line}")));
}

#[test]
fn a_denial_is_in_the_log_before_the_call_returns() {
    let world = World::new();
    world.write("~/other/notes", "");
    let mut session = world.session(&[], "cat ../other/notes 2>&1; exec sleep 60");
    let mut session = session.stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(session.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    session.kill().unwrap();
    session.wait().unwrap();
    assert_eq!(alarms(&world), ["cat read ~/other/notes"]);
}

#[test]
fn a_flood_of_denials_does_not_hide_a_secret() {
    let world = World::new();
    world.write("~/.ssh/id_rsa", "key");
    let script = python(
        &world,
        r#"
for n in range(20000): attempt(os.mkdir, f"/usr/{n}")
attempt(open, "../.ssh/id_rsa")
"#,
    );
    world.inside(&[], script).ok();
    assert_eq!(alarms(&world).pop().unwrap(), "python3 read ~/.ssh/id_rsa");
}

#[test]
fn making_a_temporary_folder_that_the_host_has_too_is_no_denial() {
    let world = World::new();
    let host = tempfile::tempdir_in("/tmp").unwrap();
    let deep = host.path().join("cache");
    world.inside(&[], &format!("! mkdir {0} && mkdir -p {0}", deep.display())).ok();
    assert_quiet(&world);
}

#[test]
fn without_namespaces_a_handle_or_an_unreadable_program_hides_nothing() {
    let world = World::new();
    world.write("~/other/notes", "");
    world.write(".env", format!("TOKEN={}\n", crate::support::token()));
    world.outside("cp /bin/cat blind && chmod 111 blind").ok();
    let script = python(
        &world,
        r#"
print(attempt(os.chmod, f"/proc/self/fd/{os.open('../other/notes', os.O_PATH)}", 0o600))
os.system("./blind .env")
"#,
    );
    assert!(world.outside(script).ok().starts_with("ok\nTOKEN=ghp"));
    let said = world.inside(&FS_ONLY, script).ok();
    assert!(said.starts_with("EACCES\n") && !said.contains(&crate::support::token()), "{said}");
    assert_eq!(alarms(&world)[0], "python3 chmod ~/other/notes");
}

#[test]
fn a_folder_too_deep_to_name_hides_nothing_and_can_be_deleted() {
    let world = World::new();
    let script = python(
        &world,
        r#"
write = os.O_WRONLY | os.O_CREAT
for _ in range(30):
    if sys.argv[1:]: os.mkdir("d" * 200)
    os.chdir("d" * 200)
for start in ["", "/proc/self/cwd/"]: print(attempt(os.open, start + "../" * 30 + ".envrc", write))
"#,
    );
    // A folder that is too deep at the start is hidden, so this one comes later.
    let inside =
        format!(": > began; until [ -e made ]; do sleep 0.02; done; ({script}) && rm -r ddd*");
    let said = std::thread::scope(|scope| {
        let session = scope.spawn(|| world.inside(&["--timeout", "60s"], &inside).ok());
        crate::support::wait_for("the session", || world.path("began").exists().then_some(()));
        world.outside(&format!("({script} make-folders) && rm .envrc && : > made")).ok();
        session.join().unwrap()
    });
    assert_eq!(said, "ENAMETOOLONG\nENAMETOOLONG\n");
    assert!(!world.path(".envrc").exists());
}

#[test]
fn a_socket_that_the_host_binds_in_the_project_later_is_refused() {
    let world = World::new();
    let script = python(
        &world,
        r#"
own, stale = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
own.bind("own.sock"); own.listen(); stale.bind("stale.sock"); stale.close()
while not os.path.exists("ready"): time.sleep(0.01)
print(*[attempt(socket.socket(socket.AF_UNIX).connect, name + ".sock") for name in ["late", "own", "stale"]])
"#,
    );
    let said = std::thread::scope(|scope| {
        let session = scope.spawn(|| world.inside(&[], script).ok());
        crate::support::wait_for("the session", || world.path("own.sock").exists().then_some(()));
        let _server = std::os::unix::net::UnixListener::bind(world.path("late.sock")).unwrap();
        world.write("ready", "");
        session.join().unwrap()
    });
    assert_eq!(said, "EACCES ok ECONNREFUSED\n");
    assert_eq!(alarms(&world), ["python3 connect ./late.sock"]);
}

#[test]
fn a_draft_from_the_guard_takes_a_new_time_with_no_alarm() {
    let world = World::new();
    world
        .inside(&FS_ONLY, python(&world, "os.utime(os.open('.envrc', os.O_WRONLY | os.O_CREAT))"))
        .ok();
    assert!(world.events_of("secret_denial").is_empty());
}

#[test]
fn perls_lookup_of_a_user_is_no_alarm_but_a_read_of_the_passwords_is() {
    let world = World::new();
    world.inside(&[], "perl -e 'getpwuid($<) or die; my @all = getpwuid($<)'").ok();
    assert_eq!(world.alarms().len(), 0);
    world.inside(&[], "cat /etc/shadow; perl -e 'open(F, \"/etc/shadow\")'");
    assert_eq!(world.alarms().len(), 2);
}
