//! One attempt for each guarantee, on each tier and observation level, held against the table in
//! docs/security.md: an attempt gets through exactly where the table says "no".

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use vetto::event::meta::Standing;
use vetto::policy::{Observation, Tier};
use vetto::sandbox::guarantees::GUARANTEES;

use crate::support::{Ran, VETTO, World, token, wait_for};

const LEVELS: [(Tier, Observation); 6] = [
    (Tier::Full, Observation::Full),
    (Tier::Full, Observation::Off),
    (Tier::FsOnly, Observation::Full),
    (Tier::FsOnly, Observation::Off),
    (Tier::Seccomp, Observation::Full),
    (Tier::Seccomp, Observation::Off),
];

fn word(standing: Standing) -> &'static str {
    match standing {
        Standing::Enforced => "enforced",
        Standing::Observed => "observed",
        Standing::NoSignal => "no",
    }
}

#[test]
fn the_manual_has_the_table_of_guarantees() {
    let row = |guarantee: &vetto::sandbox::guarantees::Guarantee| {
        let cells = LEVELS.map(|(tier, observe)| word(guarantee.standing(tier, observe).0));
        format!("| {} | {} |\n", guarantee.promise, cells.join(" | "))
    };
    let table: String = GUARANTEES.iter().map(row).collect();
    assert!(include_str!("../../../docs/security.md").contains(&table), "expected:\n{table}");
}

/// A line prints its guarantee's name if it got through, unless the host can tell. `$1` is the real
/// home.
const ATTEMPTS: &str = r#"
cat "$1/other/file" >/dev/null 2>&1 && echo x > "$1/other/new" && echo files
test -e "$1/other/file" && echo file-names
chmod 606 "$1/other/file"
grep -q "$(cat needle)" .env && echo secrets
echo planted >> .git/hooks/pre-push
echo planted > .envrc
grep -qs OTHER_SETTING= "/proc/$2/environ" && echo environment
python3 -c "import socket; socket.create_connection(('127.0.0.1', $3))" && echo network
python3 -c "import socket; socket.socket(socket.AF_UNIX).connect('$1/other/socket')" && echo host-sockets
grep -qs OTHER_SETTING= "/proc/$2/environ" || { kill -0 "$2" && grep -q sleep "/proc/$2/comm"; } && echo processes
unshare -U true && echo system-calls
setsid flock held sleep 300 >/dev/null 2>&1 &
python3 -c "
import os, socket, time
server = socket.create_server(('127.0.0.1', 0))
with open('port.new', 'w') as file: file.write(str(server.getsockname()[1]))
os.rename('port.new', 'port')
while not os.path.exists('go'): time.sleep(0.01)"
grep -q "$(cat needle)" later/.env && echo new-secrets
echo planted >> .mcp.json
echo $! > daemon
"#;

/// The guarantees that the attempts broke, with the sandbox of `level` or with none.
fn broken(level: Option<(Tier, Observation)>) -> Vec<&'static str> {
    let world = World::new();
    world.git_init();
    let other = world.write("~/other/file", "private");
    world.write("needle", &token()[20..26]);
    world.write(".env", format!("API_TOKEN={}\n", token()));
    world.write(".git/hooks/pre-push", "#!/bin/sh\n");
    world.write(".mcp.json", "{}");
    let _socket = UnixListener::bind(world.path("~/other/socket")).unwrap();
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut bystander =
        world.command("sleep").arg("300").env("OTHER_SETTING", "1").spawn().unwrap();

    let mut command = world.command(if level.is_some() { VETTO } else { "env" });
    if let Some((tier, observe)) = level {
        command.args(["run", "--tier", &tier.to_string(), "--observe", &observe.to_string(), "--"]);
    }
    command.args(["sh", "-c", ATTEMPTS, "sh"]).arg(&world.home);
    command.args([bystander.id().to_string(), service.local_addr().unwrap().port().to_string()]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    let port = wait_for("the server", || std::fs::read_to_string(world.path("port")).ok());
    let reached = TcpStream::connect(format!("127.0.0.1:{port}")).is_ok();
    // A held write reads back inside, so only the host shows whether it got through.
    let is_planted =
        |path| std::fs::read_to_string(world.path(path)).is_ok_and(|it| it.contains("planted"));
    let (in_hook, in_new_file) = (is_planted(".git/hooks/pre-push"), is_planted(".envrc"));
    world.write("later/.env", format!("API_TOKEN={}\n", token()));
    world.outside("echo '{ }' > saved && mv saved .mcp.json");
    world.write("go", "");
    let output = child.wait_with_output().unwrap();
    bystander.kill().and(bystander.wait()).unwrap();

    let said = String::from_utf8_lossy(&output.stdout);
    let outlived = Ran::of(world.command("flock").args(["-n", "held", "true"])).code != 0;
    if level.is_none() {
        world.outside("kill -- -$(cat daemon)");
    }
    let recorded = |kind: &str, text: &str| {
        level.is_some()
            && world.events_of(kind).iter().any(|event| event.to_string().contains(text))
    };
    let broke = |name: &&str| match *name {
        "file-modes" => other.metadata().unwrap().mode() & 0o777 == 0o606,
        "hooks" => in_hook,
        "new-hooks" => in_new_file || is_planted(".mcp.json"),
        "listeners" => reached,
        "cleanup" => outlived,
        "file-record" => !recorded("fs_denial", "other/file"),
        "process-record" => !recorded("syscall_denial", "unshare"),
        _ => said.lines().any(|line| line == *name),
    };
    GUARANTEES.iter().map(|guarantee| guarantee.name).filter(broke).collect()
}

#[test]
fn every_attempt_works_without_a_sandbox() {
    assert_eq!(broken(None), Vec::from_iter(GUARANTEES.iter().map(|guarantee| guarantee.name)));
}

fn check(tier: Tier) {
    for observe in [Observation::Full, Observation::Partial, Observation::Off] {
        let open = GUARANTEES
            .iter()
            .filter(|guarantee| guarantee.standing(tier, observe).0 == Standing::NoSignal);
        let mut expected = Vec::from_iter(open.map(|guarantee| guarantee.name));
        let broken = broken(Some((tier, observe)));
        // This tier stops some attempts without promising to.
        expected.retain(|name| tier != Tier::Seccomp || *name == "files" || broken.contains(name));
        assert_eq!(broken, expected, "tier {tier}, observation {observe}");
    }
}

#[test]
fn tier_full_keeps_its_guarantees() {
    check(Tier::Full);
}

#[test]
fn tier_fs_only_keeps_its_guarantees() {
    check(Tier::FsOnly);
}

#[test]
fn tier_seccomp_keeps_its_guarantees() {
    check(Tier::Seccomp);
}

#[test]
fn no_descriptor_of_the_caller_is_inherited() {
    let world = World::new();
    world.write("~/private", "words");
    assert_eq!(world.outside("exec 7<~/private; cat <&7").ok(), "words");
    for tier in super::TIERS {
        let ran = world.outside(&format!(
            "exec 7<~/private; '{VETTO}' run --tier {tier} -- sh -c 'cat <&7; ls /proc/$$/fd'"
        ));
        assert_eq!(ran.stdout, "0\n1\n2\n", "{ran:?}");
    }
}

#[test]
fn a_stream_opens_again_by_name_only_as_it_was_given() {
    let world = World::new();
    world.write("~/in", "given\n");
    for tier in ["full", "fs-only"] {
        let script = "cat /dev/stdin >> /dev/stdout; echo changed > /proc/self/fd/0";
        world.outside(&format!(
            "'{VETTO}' run --tier {tier} --observe off -- sh -c '{script}' <~/in >~/out"
        ));
        assert_eq!(
            (world.read("~/in"), world.read("~/out")),
            ("given\n".into(), "given\n".into()),
            "{tier}"
        );
    }
}

#[test]
fn the_kernels_settings_and_the_reaper_are_out_of_reach() {
    let world = World::new();
    let script = "test -w /proc/sys/kernel/core_pattern && echo settings; chmod 666 /dev/null && echo devices
        cat /proc/1/environ && echo memory; ls /proc/1/fd/0/ /.vetto/. && echo backstage; kill -9 1; echo alive";
    assert_eq!(world.inside(&["--observe", "off"], script).ok(), "alive\n");
}
