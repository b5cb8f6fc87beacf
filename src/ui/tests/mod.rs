//! The screens over one made-up session. Their pictures are under `snapshots/ui`.

#[cfg(target_os = "linux")]
mod live;
mod replay;

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;
use serde_json::{Value, json};

use super::Settings;
use crate::event::{Body, Digest, Proc};
use crate::redact::Redactor;
use crate::store::{SessionFiles, SessionIdentity, Writer};
use crate::term::{Key, Layout};

const SIZES: [(u16, u16); 3] = [(80, 24), (120, 40), (200, 50)];

/// A running session, with an event every half second.
struct Sample {
    home: tempfile::TempDir,
    writer: Writer,
    time: Timestamp,
}

impl Sample {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let identity =
            SessionIdentity { policy_hash: Digest::of(b"policy"), backend: "linux/full".into() };
        let writer =
            Writer::create(home.path(), identity, Redactor::default(), Vec::new()).unwrap();
        let mut sample = Self { home, writer, time: "2030-01-02T09:30:00Z".parse().unwrap() };
        sample.begin();
        sample.work();
        sample
    }

    fn add(&mut self, kind: &str, by: Option<(u32, u32, &str)>, meta: Value) {
        let proc = by.map(|(pid, ppid, comm)| Proc { pid, ppid, pgid: 2, comm: comm.into() });
        self.writer.stage(self.time, Body::parse(kind, &meta.to_string()).unwrap().by(proc));
        self.writer.commit();
        self.time += SignedDuration::from_millis(500);
    }

    fn begin(&mut self) {
        let rule = |value, source| json!({"value": value, "source": source});
        let effective = json!({
            "home": "/home/dev", "net": "ask", "sources": {"net": "default"},
            "hosts": [rule("api.example.com", "preset")], "deny": [rule("*.pem", "project")],
            "write": [rule("/home/dev/app", "default")], "read": [rule("/srv/data", "flag")],
        });
        let capabilities = json!([
            {"name": "files", "standing": "enforced", "evidence": "mounts and Landlock"},
            {"name": "new secrets", "standing": "observed", "evidence": "covered before each open"},
        ]);
        self.add("session_started", None, json!({"agent": "agent", "project": "/home/dev/app"}));
        self.add(
            "policy_snapshot",
            None,
            json!({"effective": effective, "capabilities": capabilities}),
        );
        self.add("backend_selected", None, json!({"tier": "full", "observation": "full"}));
        self.add(
            "enforcement_constructed",
            None,
            json!({"mechanisms": ["namespaces", "landlock"]}),
        );
    }

    fn work(&mut self) {
        let file =
            |path: &str, access| json!({"path": format!("/home/dev/{path}"), "access": access});
        let agent = Some((2, 1, "agent"));
        self.add("exec_observed", agent, json!({"path": "/usr/bin/agent"}));
        self.add("net_request", agent, json!({"host": "api.example.com", "port": 443}));
        self.add("file_observed", agent, file("app/src/main.rs", "write"));
        self.add("exec_observed", Some((3, 2, "sh")), json!({"path": "/bin/sh", "argc": 3}));
        self.add("exec_observed", Some((4, 3, "cat")), json!({"path": "/usr/bin/cat", "argc": 2}));
        let mut secret = file(".ssh/id_rsa", "read");
        (secret["rule"], secret["fix"]) = ("deny ~/.ssh".into(), "--uncover ~/.ssh/id_rsa".into());
        self.add("secret_denial", Some((4, 3, "cat")), secret);
        self.add("child_exited", Some((4, 3, "cat")), json!({"exit_code": 1}));
        self.add("exec_observed", Some((5, 2, "grep")), json!({"path": "/usr/bin/grep"}));
        for n in 0..50 {
            self.add(
                "file_observed",
                Some((5, 2, "grep")),
                file(&format!("app/src/part{n}.rs"), "read"),
            );
        }
        self.add("child_exited", Some((5, 2, "grep")), json!({"exit_code": 0}));
        let host = json!({"host": "paste.example.org", "port": 443, "rule": "not listed"});
        self.add("net_denial", Some((3, 2, "sh")), host);
        self.add(
            "notice",
            agent,
            json!({"kind": "listening", "port": 3000, "message": "listening on 3000"}),
        );
    }

    fn located(&self) -> SessionFiles {
        SessionFiles::in_folder(self.writer.folder(), None)
    }

    fn settings(&self) -> Rc<Settings> {
        Settings {
            zone: jiff::tz::TimeZone::UTC,
            ..Settings::load(self.home.path(), None, false).unwrap()
        }
        .into()
    }
}

fn keys(names: &str) -> impl Iterator<Item = Key> {
    names.split_whitespace().map(|name| name.parse().unwrap())
}

/// The text of a terminal after `draw`, with an agent wherever the layout leaves it in sight.
fn picture((columns, rows): (u16, u16), draw: impl FnOnce(&mut Buffer) -> Layout) -> String {
    let mut buf = Buffer::empty(Rect::new(0, 0, columns, rows));
    let layout = draw(&mut buf);
    if let Some(pane) = layout.pane.filter(|pane| !pane.is_empty()) {
        let mut agent = Buffer::empty(pane);
        let title = format!("the agent, at {}x{}", pane.width, pane.height);
        title.render(pane, &mut agent);
        "> ".render(pane.rows().next_back().unwrap(), &mut agent);
        let in_sight =
            pane.positions().filter(|&at| !layout.covers.iter().any(|cover| cover.contains(at)));
        in_sight.for_each(|at| buf[at] = agent[at].clone());
    }
    let line = |row: &[ratatui::buffer::Cell]| {
        String::from_iter(row.iter().map(|cell| cell.symbol())).trim_end().to_owned() + "\n"
    };
    buf.content.chunks(columns.max(1).into()).map(line).collect()
}

#[track_caller]
fn snapshot(name: &str, (columns, rows): (u16, u16), picture: &str) {
    insta::with_settings!({snapshot_path => "../../../snapshots/ui", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(format!("{name}-{columns}x{rows}"), picture);
    });
}

#[test]
fn only_the_drivers_reach_files_the_clock_or_the_session() {
    let forbidden = [
        "fs::",
        "io::",
        "env::",
        "thread::",
        "rustix",
        "::now()",
        ".elapsed()",
        "crate::session",
        "::read(",
        "::open(",
    ];
    let mut folders = vec![std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/ui")];
    let mut checked = 0;
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_file() {
                let source = std::fs::read_to_string(&path).unwrap();
                let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
                // The API's messages are plain data.
                let code = code.replace("crate::session::api::messages", "");
                assert_eq!(forbidden.iter().find(|name| code.contains(**name)), None, "{path:?}");
                checked += 1;
            } else if !path.ends_with("driver") && !path.ends_with("tests") {
                folders.push(path);
            }
        }
    }
    assert!(checked > 20);
}
