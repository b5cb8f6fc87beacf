//! Secrets planted in a session are in nothing that vetto writes or prints about it.

use std::fs;
use std::path::Path;

use super::{assert_absent, noise};
use crate::support::tmux::Tmux;
use crate::support::{Ran, World, token, wait_for};

/// The secrets, and a script that passes each as an argument, uses it in a path and prints it.
/// The first has no format: it is known only if it is in the host's environment.
fn planted() -> (Vec<String>, String) {
    let secrets = vec![noise(1), token(), noise(2), noise(3), noise(4), noise(5)];
    let [known, token, bearer, signature, key, password] = &secrets[..] else { unreachable!() };
    let jwt = format!("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{signature}");
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----");
    let script = format!(
        "for secret in {known} {token} 'Authorization: Bearer {bearer}' {jwt} '{pem}' --password={password}; do
            /bin/echo \"$secret\"
            cp /bin/true \"./$secret\" && \"./$secret\" && rm \"./$secret\"
            touch \"/etc/$secret\"
            cat \"$HOME/.ssh/$secret\"
        done >&2
        /bin/echo --password {password} https://me:{password}@example.org >&2
        echo planted"
    );
    (secrets, script)
}

/// Checks every file beneath `folder`, and says how many there were. What is saved for undo is left
/// out: it must have the names and contents as they are.
fn check_files(folder: &Path, secrets: &[String]) -> usize {
    let check = |path: &Path| {
        if path.ends_with("undo-1") || !path.is_file() && !path.is_dir() {
            return 0;
        }
        if path.is_dir() {
            return check_files(path, secrets);
        }
        let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        secrets.iter().for_each(|secret| assert_absent(secret, &text, &path.to_string_lossy()));
        1
    };
    fs::read_dir(folder).unwrap().map(|entry| check(&entry.unwrap().path())).sum()
}

#[test]
fn planted_secrets_are_in_no_file_and_no_commands_output() {
    let (secrets, script) = planted();
    for options in [&[][..], &["--include-argv", "--no-redact"]] {
        let world = World::new();
        world.write("~/.ssh/config", "");
        let out = world.root().join("out");
        fs::create_dir(&out).unwrap();
        world.write("plant.sh", &script);
        let (copy, report) = (out.join("copy.jsonl"), out.join("report.json"));
        let outputs = ["--jsonl", copy.to_str().unwrap(), "--report", report.to_str().unwrap()];
        let mut session = world.session(
            &[options, &outputs, &["--env", "DEPLOY_TOKEN"]].concat(),
            &format!("sh plant.sh {}", token()),
        );
        let ran = Ran::of(session.env("DEPLOY_TOKEN", &secrets[0]));
        assert_eq!((ran.code, &*ran.stdout), (0, "planted\n"), "{ran:#?}");
        for secret in &secrets {
            assert_eq!(
                ran.stderr.contains(secret),
                !options.is_empty(),
                "{secret} in {}",
                ran.stderr
            );
        }

        // Each attempt is on record, the one that held a key as a `redaction_drop`.
        let in_etc = |event: &&serde_json::Value| {
            event["meta"]["path"]
                .as_str()
                .is_some_and(|path| path.starts_with("/etc/") && path.contains("[redacted]"))
        };
        assert!(world.events_of("fs_denial").iter().filter(in_etc).count() >= 5);
        assert!(world.events_of("redaction_drop").iter().any(|event| event["decision"] == "deny"));

        assert!(check_files(&world.path("~/.vetto"), &secrets) >= 3);
        assert_eq!(check_files(&out, &secrets), 2);
        let why = format!("why-denied /etc/{}", token());
        let commands = [
            "events",
            "events --json",
            "audit",
            "audit --json",
            "audit --latest",
            "audit --latest --json",
            "audit --latest --recap",
            "audit --digest",
            "reconstruct --tree",
            "reconstruct --policy",
            "report --format json",
            "report --format md",
            "report --format html",
            "report --format sarif",
            &why,
        ];
        for command in commands {
            let shown = world.vetto(&command.split(' ').collect::<Vec<_>>()).ok();
            assert!(!shown.is_empty(), "{command}");
            secrets.iter().for_each(|secret| assert_absent(secret, &shown, command));
        }
    }
}

#[test]
fn printed_secrets_are_on_no_screen_and_in_no_recording_or_export() {
    let (secrets, script) = planted();
    for command in ["run", "tui --hold"] {
        let world = World::new();
        world.write("plant.sh", &script);
        let start = format!("DEPLOY_TOKEN={} $VETTO {command} -- sh plant.sh", secrets[0]);
        let tmux = Tmux::start(&world, 200, 60, &start);
        let mut screen = tmux.wait("planted");
        wait_for("the report", || world.latest().join("report.json").exists().then_some(()));
        screen += &tmux.run(&["capture-pane", "-p", "-J", "-S", "-"]);
        secrets.iter().for_each(|secret| assert_absent(secret, &screen, command));
        assert!(
            fs::read_to_string(world.latest().join("screen.cast")).unwrap().contains("planted")
        );

        let replay = Tmux::start(&world, 200, 60, "$VETTO replay --paused");
        replay.wait("chain: ok");
        replay.keys(&["G", "e"]);
        let shown = replay.wait("exports/");
        secrets.iter().for_each(|secret| assert_absent(secret, &shown, "replay"));
        let export = fs::read_dir(world.path("~/.vetto/exports")).unwrap().next().unwrap().unwrap();
        assert!(fs::read_to_string(export.path()).unwrap().contains("/etc/[redacted]"));
        check_files(&world.path("~/.vetto"), &secrets);
    }
}
