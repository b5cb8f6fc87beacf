//! Copies of the record: `--jsonl`, `--report`, `--system-log` and signatures.

use std::fs;
use std::os::unix::net::UnixDatagram;

use crate::support::{Ran, World, token};

#[test]
fn artefacts_verify_on_another_machine() {
    let (world, other) = (World::new(), World::new());
    world.inside(&["--jsonl", "run.jsonl", "--report", "run.json"], "touch /etc/x; true").ok();
    let log = world.read("run.jsonl");
    other.write("run.jsonl", &log);
    other.write("windows.jsonl", format!("\u{feff}{}", log.replace('\n', "\r\n\r\n")));
    other.write("cut.jsonl", log.split_inclusive('\n').take(6).collect::<String>());
    other.write("torn.jsonl", &log[..log.len() - 50]);
    other.write("run.json", world.read("run.json"));
    for format in ["md", "html", "sarif"] {
        other.write(&format!("run.{format}"), world.vetto(&["report", "--format", format]).ok());
    }
    let check =
        |log, head: &[&str]| other.vetto(&[&["audit", "--verify-chain", log], head].concat()).code;
    let hash =
        serde_json::from_str::<serde_json::Value>(&world.read("run.json")).unwrap()["chain_head"]
            .clone();
    for head in ["run.json", "run.md", "run.html", "run.sarif", hash.as_str().unwrap()] {
        let codes = ["run.jsonl", "windows.jsonl", "cut.jsonl", "torn.jsonl"]
            .map(|log| check(log, &["--head", head]));
        assert_eq!(codes, [0, 0, 1, 1], "{head}");
    }
    assert_eq!(["run.jsonl", "cut.jsonl", "torn.jsonl"].map(|log| check(log, &[])), [3; 3]);
    assert_eq!(check("run.jsonl", &["--head", "nonsense"]), 2);
    assert_eq!(other.vetto(&["events", "windows.jsonl", "--json"]).ok(), log);
}

#[test]
fn the_agent_can_neither_forge_nor_redirect_an_output_in_the_project() {
    let world = World::new();
    world.write("~/victim/run.json", "mine");
    fs::create_dir(world.path("out")).unwrap();
    let script = "echo forged >> run.jsonl; mv out moved; ln -s ~/victim out";
    world.inside(&["--jsonl", "run.jsonl", "--report", "out/run.json"], script);
    assert_eq!(world.read("~/victim/run.json"), "mine");
    assert_eq!(
        world.read("run.jsonl"),
        fs::read_to_string(world.latest().join("events.jsonl")).unwrap()
    );
}

#[test]
fn a_signature_holds_for_vetto_and_for_openssl_until_a_byte_changes() {
    let (world, other) = (World::new(), World::new());
    world.inside(&[], "true").ok();
    assert!(!world.latest().join("report.json.sig").exists());
    world.inside(&["--sign-reports", "--report", "run.json"], "true").ok();
    other.inside(&["--sign-reports"], "true").ok();
    let check = |signer: &World| {
        let key = signer.path("~/.vetto/signing.pub");
        world
            .vetto(&["report", "--verify-signature", "run.json", "--key", key.to_str().unwrap()])
            .code
    };
    let openssl = "openssl pkeyutl -verify -rawin -pubin -inkey ~/.vetto/signing.pub -in run.json -sigfile run.json.sig";
    assert_eq!((check(&world), check(&other), world.outside(openssl).code), (0, 1, 0));
    world.write("run.json", world.read("run.json").replace("partial", "strong"));
    assert_eq!((check(&world), world.outside(openssl).code), (1, 1));
}

#[test]
fn planted_secrets_reach_no_file_format_or_system_log() {
    let world = World::new();
    let (token, from_env) = (token(), "k3Vq8WmZ1xTb6NrJ4cYh9LdF");
    let bearer = "Qm7xW2pLr9Tz4VbN6cKd8HsJ3fYg";
    let jwt = [
        "eyJhbGciOiJIUzI1NiJ9",
        "eyJzdWIiOiJ0ZXN0LXVzZXIifQ",
        "dBjftJeZ4CVPmB92K27uhbUJU1p1rwW1gFWFOEjXk",
    ]
    .join(".");
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    let pem = format!("-----BEGIN {0}-----\n{body}\n-----END {0}-----", "PRIVATE KEY");
    let script = format!(
        "/bin/true {token}; /bin/true -H 'Authorization: Bearer {bearer}'; /bin/true {jwt}; /bin/true '{pem}'
         touch {token} /etc/{token} /etc/{from_env} /etc/{jwt} '/etc/{pem}' 2>/dev/null; true"
    );
    let script = world.write("script", script);
    let journal = UnixDatagram::bind(world.root().join("journal")).unwrap();
    let listener = std::thread::spawn(move || {
        let (mut all, mut entry) = (String::new(), vec![0; 1 << 17]);
        while !all.contains("VETTO_TYPE=session_ended") {
            let len = journal.recv(&mut entry).unwrap();
            all += str::from_utf8(&entry[..len]).unwrap();
        }
        all
    });
    let options =
        ["--include-argv", "--system-log", "--jsonl", "../run.jsonl", "--report", "../run.html"];
    let mut session = world.session(&options, &format!(". {} # {token}", script.display()));
    let ran = Ran::of(
        session
            .env("SERVICE_TOKEN", from_env)
            .env("VETTO_JOURNAL_SOCKET", world.root().join("journal")),
    );
    assert_eq!((ran.code, world.alarms().len()), (0, 4), "{ran:#?}");

    let journal = listener.join().unwrap();
    assert!(
        journal.contains("MESSAGE=DENIED   /etc/") && !journal.contains("VETTO_TYPE=file_observed")
    );
    let mut texts = vec![
        ran.stderr,
        journal,
        world.outside("cat ~/.vetto/history.jsonl ~/.vetto/sessions/*/* ~/run.*").ok(),
    ];
    texts.extend(crate::forensics::every_view(&world, world.latest().to_str().unwrap()));
    for text in texts {
        for secret in [&token[4..], from_env, bearer, &jwt[21..], body] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}

#[test]
fn a_system_log_that_is_not_there_stops_the_start() {
    let world = World::new();
    let ran = Ran::refused(
        world
            .session(&["--system-log"], "touch ran")
            .env("VETTO_JOURNAL_SOCKET", world.root().join("none")),
    );
    assert!(
        ran.code == 125 && ran.stderr.contains("journald") && !world.path("ran").exists(),
        "{ran:#?}"
    );
}

#[test]
fn one_file_cannot_be_both_the_log_and_the_report() {
    let world = World::new();
    world.write("out", "mine");
    let ran = world.refused(&["--jsonl", "out", "--report", "../project/out"], "touch ran");
    assert_eq!(ran.code, 125);
    assert!(ran.stderr.contains("give each its own file"), "{}", ran.stderr);
    assert_eq!(world.read("out"), "mine");
    assert!(!world.path("ran").exists());
}
