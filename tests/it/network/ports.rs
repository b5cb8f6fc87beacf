//! Loopback ports, in both directions.

use std::process::Stdio;

use super::internet::{Internet, SETTINGS};
use crate::support::{Ran, VETTO, wait_for};

/// Serves the project at `$1`, port 7000, and returns once that answers.
pub const SERVE: &str = r#"serve() { python3 -m http.server -b $1 7000 >/dev/null 2>&1 &
until curl -so /dev/null localhost:7000; do sleep 0.05; done; }; echo page >index.html; serve"#;

#[test]
fn of_two_services_of_the_host_only_the_granted_one_answers() {
    let net = Internet::new();
    let script = "for p in 8080 8081; do curl -s localhost:$p; curl -fs --noproxy '' 127.0.0.1:$p; done; true";
    assert_eq!(net.outside(script).ok().lines().count(), 4);
    for setting in SETTINGS {
        let ran = net.inside(&[setting, &["--host-port=8080"]].concat(), script).ok();
        assert_eq!(ran, "hello from localhost:8080\nhello from 127.0.0.1:8080\n", "{setting:?}");
        assert!(net.denials()[0].ends_with("localhost: a service of the host's loopback"));
    }
}

#[test]
fn a_granted_port_with_no_service_refuses_connections() {
    let ran = Internet::new().inside(&["--host-port=8099"], "curl -s localhost:8099");
    assert_eq!(ran.code, 7, "{ran:?}");
}

#[test]
fn a_server_inside_answers_inside_and_is_reported() {
    let net = Internet::new();
    for setting in SETTINGS {
        let script = format!(
            "{SERVE} 127.0.0.1; curl -s localhost:7000; curl -s --noproxy '' localhost:7000; read _"
        );
        let mut session = net.session(setting, &script);
        let session = session
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let before = net.world.path("index.html");
        wait_for("the session", || std::fs::exists(&before).unwrap().then_some(()));
        let is_report = |event: &serde_json::Value| event["meta"]["kind"] == "listening";
        let report =
            wait_for("the report", || net.world.events_of("notice").into_iter().find(is_report));
        assert_eq!(report["meta"]["port"], 7000);
        assert_eq!(session.wait_with_output().unwrap().stdout, b"page\npage\n", "{setting:?}");
        assert_eq!(net.denials(), [""; 0]);
        std::fs::remove_file(before).unwrap();
    }
}

#[test]
fn a_published_port_answers_the_host_on_ipv4_and_ipv6() {
    let net = Internet::new();
    net.world.write("~/login.toml", "publish = [7000]\n");
    let policy = format!("--policy={}", net.world.path("~/login.toml").display());
    for (option, address) in
        [("--publish=7000", "127.0.0.1"), (&policy, "::1"), ("--publish=7001", "::")]
    {
        let mut session = net.session(&[option], &format!("{SERVE} {address}; touch up; read _"));
        let mut session = session.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        wait_for("the server", || std::fs::remove_file(net.world.path("up")).ok());
        let visit = || net.outside("curl -s 127.0.0.1:7000 '[::1]:7000'").stdout;
        if option.ends_with("7001") {
            assert_eq!(visit(), "");
        } else {
            wait_for("the page", || (visit() == "page\npage\n").then_some(()));
        }
        session.wait().unwrap();
    }
}

#[test]
fn a_port_is_published_under_another_number_on_every_tier() {
    let net = Internet::new();
    net.world.write("~/ports.toml", "publish = [\"7005:7000\"]\n");
    let policy = format!("--policy={}", net.world.path("~/ports.toml").display());
    let saved = "--env=UNUSED";
    for options in [&["--publish=7005:7000"][..], &["--tier=fs-only", &policy], &[saved]] {
        if options == [saved] {
            net.world.write("~/.vetto/grants.toml", net.world.read("~/ports.toml"));
        }
        let mut session = net.session(options, &format!("{SERVE} 127.0.0.1; read _"));
        let mut session = session.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let visit = || net.outside("curl -s localhost:7005").stdout;
        wait_for("the page", || (visit() == "page\n").then_some(()));
        session.wait().unwrap();
        let notices = net.world.events_of("notice");
        let notice = &notices.iter().find(|it| it["meta"]["kind"] == "published").unwrap()["meta"];
        assert_eq!(notice["message"], "http://localhost:7005 leads to port 7000 of the sandbox");
        assert_eq!([&notice["host_port"], &notice["port"]], [7005, 7000]);
    }
}

#[test]
fn three_sessions_with_a_saved_port_each_get_one_of_their_own() {
    let net = Internet::new();
    net.world.write("~/.vetto/grants.toml", "publish = [7000]\n");
    let sessions = [0, 1, 2].map(|n| {
        let script = format!("cd /tmp; {SERVE} 127.0.0.1; echo {n} >index.html; read _");
        let mut session = net.session(&[], &script);
        let session = session.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let visit = || net.outside(&format!("curl -s localhost:700{n}")).stdout;
        wait_for("its page", || (visit() == format!("{n}\n")).then_some(()));
        session
    });
    assert_eq!(
        net.outside("curl -s localhost:7000 localhost:7001 localhost:7002").ok(),
        "0\n1\n2\n"
    );
    for mut session in sessions {
        session.wait().unwrap();
    }
}

#[test]
fn a_port_that_the_host_uses_cannot_be_published() {
    let ran = Ran::refused(&mut Internet::new().session(&["--publish=8080"], "echo started"));
    assert_eq!((ran.code, ran.stdout.as_str()), (125, ""));
    assert!(ran.stderr.contains("cannot publish port 8080: Address already in use"), "{ran:?}");
}

#[test]
fn without_a_namespace_the_broker_has_no_port_on_the_host() {
    let net = Internet::new();
    let script = "curl -s a.test >got; read _";
    let mut session = net.session(&["--tier=fs-only", "--allow-host=a.test"], script);
    let mut session = session.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_for("the page", || {
        std::fs::read(net.world.path("got")).ok().filter(|page| !page.is_empty())
    });
    assert_eq!(net.outside("curl -s -x 127.0.0.1:1021 a.test").code, 7);
    session.wait().unwrap();
}

#[test]
fn without_a_namespace_sharing_a_service_s_port_does_not_open_it() {
    let net = Internet::new();
    let share =
        "import os, socket, sys; s = socket.create_server(('127.0.0.1', 7100), reuse_port=True)";
    net.world.write("service.py", format!("{share}; sys.exit(os.system(sys.argv[1]) != 0)"));
    net.world.write("try.py", format!("{share}; print(sum(socket.socket().connect_ex(s.getsockname()) == 0 for _ in range(20)))"));
    let session = format!("{VETTO} run --tier=fs-only -- python3 try.py");
    assert_eq!(net.outside(&session).ok(), "20\n");
    assert_eq!(net.outside(&format!("python3 service.py '{session}'")).ok(), "0\n");
}
