//! Requests that wait for a key in `vetto tui`.

use std::process::Stdio;

use super::internet::Internet;
use crate::support::tmux::PREFIX;
use crate::support::wait_for;

#[test]
fn a_request_waits_for_one_key_and_then_completes() {
    let net = Internet::new();
    let tmux = net.tui();
    tmux.enter("curl -sk https://a.test");
    tmux.wait_for_request("connect to a.test:443");
    assert_eq!(net.log(), "", "looked up before it was allowed");
    assert_eq!(tmux.answer("connect to a.test:443", &[PREFIX, "a"]), "approved");
    tmux.wait("hello from a.test");

    tmux.enter("curl -s --noproxy '*' b.test");
    assert_eq!(tmux.answer("connect to b.test:80", &[PREFIX, "n"]), "denied");
    tmux.wait("vetto refused b.test:80");

    // An approval of the name is none of its address.
    tmux.enter("curl -s --noproxy '*' private.test:8080");
    assert_eq!(tmux.answer("connect to private.test:8080", &[PREFIX, "y"]), "approved");
    assert_eq!(tmux.answer("connect to 10.9.9.9:8080", &[PREFIX, "y"]), "approved");
    tmux.wait("hello from private.test");

    tmux.enter("curl -s 127.0.0.1:8081");
    assert_eq!(tmux.answer("connect to your localhost:8081", &[PREFIX, "s"]), "approved");
    tmux.wait("hello from 127.0.0.1:8081");

    tmux.enter("curl -s https://c.test");
    assert_eq!(tmux.answer("connect to c.test:443", &["C-c"]), "cancelled");
    let resolved = net.world.events_of("approval_resolved");
    assert_eq!(
        Vec::from_iter(resolved.iter().map(|event| &event["meta"]["target"])),
        [
            "a.test:443",
            "b.test:80",
            "private.test:8080",
            "10.9.9.9:8080",
            "localhost:8081",
            "c.test:443"
        ]
    );

    assert_eq!(net.inside(&[], "curl -sk https://a.test").ok(), "hello from a.test\n");
}

#[test]
fn one_key_publishes_a_server_at_the_port_that_is_free_by_then() {
    let net = Internet::new();
    let tmux = net.tui();
    tmux.enter(&format!("{} 127.0.0.1", super::ports::SERVE.replace('\n', " ")));
    tmux.wait("publish on http://localhost:7000");
    let visit = |port: u16| net.outside(&format!("curl -s localhost:{port}")).stdout;
    assert_eq!(visit(7000), "");
    let mut other = net.session(&["--publish=7000"], "touch up; read _");
    let mut other = other.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_for("the other session", || std::fs::remove_file(net.world.path("up")).ok());
    tmux.keys(&[PREFIX, "o"]);
    tmux.wait("published on http://localhost:7001");
    assert_eq!([visit(7000), visit(7001)], ["", "page\n"]);
    other.wait().unwrap();
}

#[test]
fn the_screen_answers_beside_a_thousand_connections() {
    let net = Internet::new();
    net.world.write("~/.vetto/policy.toml", "allow-host = [\"a.test\"]\n");
    net.world.write("crowd.py", format!("{}print('typed', input().upper())", super::hosts::CROWD));
    let tmux = net.tui();
    tmux.enter("python3 crowd.py");
    tmux.wait("1000 answered");
    tmux.enter("still here");
    tmux.wait("typed STILL HERE");
}

/// A key, and an sshd with a bare repository that the user's ssh configuration leads to.
const SSH: &str = r#"set -e; cd ..; mkdir -m 700 .ssh; git init -q -b main --bare remote.git
for key in id_ed25519 host; do ssh-keygen -q -t ed25519 -N '' -f .ssh/$key; done
cp .ssh/id_ed25519.pub .ssh/authorized_keys; echo "git.test $(cat .ssh/host.pub)" >.ssh/known_hosts
echo "ProxyCommand unshare --map-user=4242 /usr/sbin/sshd -i -f /dev/null -h $PWD/.ssh/host -o StrictModes=no" >.ssh/config
git -C project remote add origin git@git.test:remote.git"#;

#[test]
fn git_pushes_over_ssh_after_an_approval_that_names_the_repository() {
    let net = Internet::new();
    net.world.git_init();
    net.outside(SSH).ok();
    net.outside("head -c 3000000 /dev/urandom >big; git add big; git commit -qm big").ok();
    let pushed = || net.world.path("~/remote.git/refs/heads/main").exists();
    let refused = net.inside(&["--allow-host=git.test"], "git push origin main");
    assert!(refused.stderr.contains("not granted for git@git.test:remote.git"), "{refused:?}");
    assert!(!pushed());

    let tmux = net.tui();
    tmux.enter("git push origin main");
    assert_eq!(tmux.answer("push to git@git.test:remote.git", &[PREFIX, "a"]), "approved");
    tmux.wait("[new branch]");
    assert!(pushed());

    for tier in ["--tier=full", "--tier=fs-only"] {
        let clone = "d=$(mktemp -d); git clone -q git@git.test:remote.git $d && cmp big $d/big";
        net.inside(&[tier], clone).ok();
        for other in [
            "git ls-remote git@git.test:other.git",
            "$GIT_SSH_COMMAND git@git.test id",
            "cat ../.ssh/id_ed25519",
        ] {
            let ran = net.inside(&[tier], &format!("eval \"{other}\""));
            assert!(ran.code != 0 && ran.stdout.is_empty(), "{ran:?}");
        }
    }
}
