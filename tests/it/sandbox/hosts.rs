//! Hosts that give less: the cause is named, nothing starts unasked, and the loss is on record.

use crate::support::tmux::Tmux;
use crate::support::{Ran, VETTO, World, token};

/// Runs what follows where no new user namespace can be made.
const NO_NAMESPACES: &str = "bwrap --dev-bind / / --unshare-user --disable-userns";
/// Runs what follows with part of /proc masked, as a container does.
const MASKED_PROC: &str = "bwrap --dev-bind / / --unshare-user --ro-bind /dev/null /proc/meminfo";

fn lost(world: &World) -> String {
    serde_json::to_string(&world.events_of("capability_downgrade")).unwrap()
}

#[track_caller]
fn refusal(world: &World, host: &str) -> Ran {
    Ran::refused(world.session(&[], "true").env("VETTO_ASSUME", host))
}

#[track_caller]
fn assuming(world: &World, host: &str, options: &[&str], script: &str) -> Ran {
    Ran::of(world.session(options, script).env("VETTO_ASSUME", host))
}

#[test]
fn run_names_the_cause_and_the_fix_and_starts_only_a_named_tier() {
    for (host, step) in [(NO_NAMESPACES, "user namespace"), (MASKED_PROC, "fresh /proc")] {
        let world = World::new();
        let refused = world.outside(&format!("{host} '{VETTO}' run -- touch ran"));
        assert_eq!(
            (refused.code, refused.stderr.matches("vetto: ").count()),
            (125, 1),
            "{refused:?}"
        );
        assert!(
            [step, "fix: ", "--tier fs-only"].iter().all(|text| refused.stderr.contains(text)),
            "{refused:?}"
        );
        assert!(!world.path("ran").exists());

        let lower = world.outside(&format!("{host} '{VETTO}' run --tier fs-only -- touch ran"));
        assert!(
            lower.code == 0 && lower.stderr.contains("fs-only") && world.path("ran").exists(),
            "{lower:?}"
        );
        assert!(lost(&world).contains("Secret files"));

        let doctor = world.outside(&format!("{host} '{VETTO}' doctor"));
        assert_eq!(doctor.code, 1);
        assert!(
            ["FAIL  tier full", step, "ok    tier fs-only"]
                .iter()
                .all(|text| doctor.stdout.contains(text)),
            "{doctor:?}"
        );
    }
}

#[test]
fn tui_lists_the_losses_asks_and_can_keep_the_answer() {
    let world = World::new();
    world.write(".env", format!("API_TOKEN={}\n", token()));
    let start =
        || Tmux::start(&world, 160, 40, &format!("{NO_NAMESPACES} $VETTO tui -- touch ran"));
    for (answer, end) in [("", "exit=125"), ("a", "exit=0")] {
        assert!(!world.path("ran").exists());
        let tmux = start();
        let question = tmux.wait("Start anyway?");
        assert!(
            question.contains("cannot be read (now only watched)")
                && question.contains("project/.env"),
            "{question}"
        );
        tmux.keys(&[answer, "Enter"]);
        tmux.wait(end);
    }
    let snapshot = &world.events_of("policy_snapshot")[0]["meta"];
    assert_eq!(
        (&snapshot["requested"]["tier"], &snapshot["effective"]["tier"]),
        (&"full".into(), &"fs-only".into())
    );
    assert!(!start().wait("exit=0").contains("Start anyway?"));
}

#[test]
fn every_landlock_version_confines_and_says_what_it_lacks() {
    let world = World::new();
    let other = world.write("~/other/file", "private");
    let script = format!(
        "cat {} 2>/dev/null; mkdir -p a b; echo work > a/x; mv a/x b/; cat b/x",
        other.display()
    );
    assert_eq!(world.outside(&script).ok(), "privatework\n");
    for abi in 1..=vetto::sys::process::landlock_abi() {
        for (tier, complete) in [("full", 2), ("fs-only", 3)] {
            assert_eq!(
                assuming(
                    &world,
                    &format!("landlock={abi}"),
                    &["--tier", tier, "--observe", "off"],
                    &script
                )
                .ok(),
                "work\n"
            );
            assert_eq!(
                lost(&world).contains(r#""capability":"landlock""#),
                abi < complete,
                "{tier} on {abi}"
            );
        }
        let verified = Ran::of(
            world
                .command(VETTO)
                .args(["verify", "--tier", "fs-only"])
                .env("VETTO_ASSUME", format!("landlock={abi}")),
        );
        assert_eq!(verified.code, 0, "ABI {abi}: {verified:?}");
    }
    let refused = refusal(&world, "landlock=0");
    assert!(
        refused.code == 125
            && refused.stderr.contains("Landlock")
            && refused.stderr.contains("--tier seccomp"),
        "{refused:?}"
    );
    assuming(&world, "landlock=0", &["--tier", "seccomp"], "true").ok();
}

#[test]
fn without_ptrace_less_observation_must_be_asked_for() {
    let world = World::new();
    let refused = refusal(&world, "no-ptrace");
    assert!(refused.code == 125 && refused.stderr.contains("--observe partial"), "{refused:?}");
    assuming(&world, "no-ptrace", &["--observe", "partial"], "true").ok();
    assert!(lost(&world).contains("File activity"));
}

/// Runs its arguments under a filter that allows everything, and holds that filter's listener.
const HOLD_LISTENER: &str = r#"
import ctypes, struct, subprocess, sys
libc, allow = ctypes.CDLL(None), ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.syscall(int(sys.argv[1]), 1, 8, struct.pack("HP", 1, ctypes.addressof(allow))) > 0
sys.exit(subprocess.call(sys.argv[2:]))
"#;

#[test]
fn under_another_seccomp_listener_the_cause_is_named_and_what_is_offered_works() {
    let world = World::new();
    world.write("~/hold.py", HOLD_LISTENER);
    world.write(".env", format!("API_TOKEN={}\n", token()));
    let held = format!("python3 ~/hold.py {}", libc::SYS_seccomp);
    let vetto = |arguments: &str| world.outside(&format!("{held} '{VETTO}' {arguments}"));

    let refused = vetto("run -- true");
    assert!(refused.code == 125 && refused.stderr.contains("seccomp listener"), "{refused:?}");
    assert!(refused.stderr.contains("with `--observe partial`"), "{refused:?}");
    let read = vetto("run --observe partial -- cat .env").ok();
    assert!(read.contains("API_TOKEN=") && !read.contains(&token()), "{read}");
    vetto("verify --observe partial").ok();
    let doctor = vetto("doctor").stdout;
    assert!(doctor.contains("ok    tier full") && doctor.contains("FAIL  observation"), "{doctor}");

    // No lower tier works there, so none is offered.
    let lower = vetto("run --tier fs-only --observe off -- true");
    assert!(lower.code == 125 && lower.stderr.contains("seccomp listener"), "{lower:?}");
    let nothing =
        world.outside(&format!("{NO_NAMESPACES} {held} '{VETTO}' run --observe off true"));
    assert!(nothing.stderr.contains("user namespace"), "{nothing:?}");
    assert!(!(lower.stderr + &nothing.stderr).contains("less protection"));
}

#[test]
fn older_seccomp_notifications_see_the_same() {
    let world = World::new();
    for host in ["no-sync-wake-up", "no-sync-wake-up,no-wait-killable"] {
        assert_eq!(assuming(&world, host, &[], "echo > /etc/x; echo done").ok(), "done\n");
        assert_eq!(world.alarms()[0]["meta"]["path"], "/etc/x");
    }
    assert_eq!(refusal(&world, "more").code, 125);
}

#[test]
fn doctor_passes_here_and_prints_a_profile_for_this_installation() {
    let world = World::new();
    assert!(!world.vetto(&["doctor"]).ok().contains("FAIL"));
    let profile = world.vetto(&["doctor", "--apparmor-profile"]).ok();
    assert!(profile.contains(VETTO) && profile.contains("userns,"), "{profile}");
}
