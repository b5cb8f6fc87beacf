//! A network namespace with a resolver and servers in it, which is the host's whole internet for
//! the sessions that a test starts there. `servers.py` says what answers where.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::tmux::Tmux;
use crate::support::{Ran, VETTO, World};

const SET_UP: &str = r#"set -e; PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
ip address add 198.51.100.1/32 dev lo
ip route add local 203.0.113.0/24 dev lo
ip route add local 10.9.9.9 dev lo
printf '%s:x:%s:0::%s:/bin/sh\n' me "$(id -u)" "$HOME" git 4242 "$HOME" >"$0/passwd"
for file in resolv.conf nsswitch.conf passwd; do mount --bind "$0/$file" /etc/$file; done
exec python3 "$0/servers.py" "$0""#;

/// The tiers, and the levels of observation, on which the network takes different ways.
pub const SETTINGS: [&[&str]; 4] =
    [&[], &["--observe=off"], &["--tier=fs-only"], &["--tier=seccomp", "--observe=off"]];

pub struct Internet {
    pub world: World,
    servers: Child,
}

impl Internet {
    pub fn new() -> Self {
        let world = World::new();
        let names = ["a.test", "b.test", "x.a.test", "private.test"].map(String::from);
        let signed = rcgen::generate_simple_self_signed(names).unwrap();
        world.write("ca.pem", signed.cert.pem());
        for (name, content) in [
            ("cert.pem", signed.cert.pem().as_str()),
            ("key.pem", &signed.signing_key.serialize_pem()),
            ("resolv.conf", "nameserver 127.0.0.1\n"),
            ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
            ("servers.py", include_str!("servers.py")),
            ("log", ""),
        ] {
            fs::write(world.root().join(name), content).unwrap();
        }
        let mut command = world.command("unshare");
        command.args(["-cnm", "--keep-caps", "sh", "-c", SET_UP]).arg(world.root());
        let mut servers = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(servers.stdout.take().unwrap()).lines().next();
        assert_eq!(ready.expect("the servers did not start").unwrap(), "ready");
        Self { world, servers }
    }

    fn enter(&self) -> String {
        let (pid, project) = (self.servers.id(), self.world.project.display());
        format!("nsenter -t {pid} -U -n -m --preserve-credentials env -C {project}")
    }

    /// `args` on the host.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.world.command("env");
        command.args(self.enter().split(' ')).args(args);
        command
    }

    pub fn outside(&self, script: &str) -> Ran {
        Ran::of(&mut self.command(&["sh", "-c", script]))
    }

    pub fn session(&self, options: &[&str], script: &str) -> Command {
        self.command(&[&[VETTO, "run"], options, &["--", "sh", "-c", script]].concat())
    }

    #[track_caller]
    pub fn inside(&self, options: &[&str], script: &str) -> Ran {
        Ran::of(&mut self.session(options, script))
    }

    /// A shell in `vetto tui`, at its prompt.
    pub fn tui(&self) -> Tmux<'_> {
        let shell = "env PS1='ready> ' bash --norc";
        let tmux =
            Tmux::start(&self.world, 200, 50, &format!("{} $VETTO tui -- {shell}", self.enter()));
        tmux.wait("ready>");
        tmux
    }

    /// What the servers have received.
    pub fn log(&self) -> String {
        fs::read_to_string(self.world.root().join("log")).unwrap()
    }

    /// The latest session's first denial of each kind, as `program host: rule`.
    pub fn denials(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap_or("?").to_owned();
        let line = |event: Value| {
            let [comm, host, rule] =
                [&event["proc"]["comm"], &event["meta"]["host"], &event["meta"]["rule"]].map(text);
            event["meta"]["count"].is_null().then(|| format!("{comm} {host}: {rule}"))
        };
        self.world.events_of("net_denial").into_iter().filter_map(line).collect()
    }

    /// The sum of one field over the latest session's events of one type.
    pub fn total(&self, kind: &str, field: &str) -> u64 {
        self.world.events_of(kind).iter().map(|event| event["meta"][field].as_u64().unwrap()).sum()
    }
}

impl Drop for Internet {
    fn drop(&mut self) {
        let _ = self.servers.wait();
    }
}
