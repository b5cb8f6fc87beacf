//! Records of any size, made by repeating the events of one real session.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;
use vetto::event::Digest;

use crate::harness::{Home, time};

/// Forty processes that read and write files, and one refusal.
const WORK: &str =
    "for n in $(seq 40); do cp src/*/*/file$n.js copy$n.js; done; touch /etc/x; true";

/// A real session's files, to copy from.
pub struct SampleSession {
    id: String,
    events: Vec<Value>,
    history: String,
    report: String,
}

impl SampleSession {
    pub fn record(home: &Home) -> Self {
        home.write_tree(50);
        assert!(!time(&mut home.session(&[], &["sh", "-c", WORK])).is_nan(), "a session must run");
        let store = home.home.join(".vetto");
        let folder = fs::read_dir(store.join("sessions")).unwrap().next().unwrap().unwrap().path();
        let read = |path: PathBuf| fs::read_to_string(path).unwrap();
        Self {
            id: folder.file_name().unwrap().to_string_lossy().into_owned(),
            events: read(folder.join("events.jsonl"))
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect(),
            history: read(store.join("history.jsonl")),
            report: read(folder.join("report.json")),
        }
    }

    /// Writes a chained log of `count` events, and gives its head. Each round of the model's work
    /// has processes and paths of its own.
    pub fn write_log(&self, path: &Path, count: usize) -> String {
        self.write_as(&self.id, path, count)
    }

    fn write_as(&self, id: &str, path: &Path, count: usize) -> String {
        let by_process = |event: &Value| event.get("proc").is_some();
        let first = self.events.iter().position(by_process).unwrap();
        let end = self.events.iter().rposition(by_process).unwrap() + 1;
        let (opening, work, closing) =
            (&self.events[..first], &self.events[first..end], &self.events[end..]);
        let rounds = (0u64..).flat_map(|round| work.iter().map(move |event| (round, event)));
        let middle = rounds.take(count - opening.len() - closing.len());
        let events = opening
            .iter()
            .map(|event| (0, event))
            .chain(middle)
            .chain(closing.iter().map(|event| (0, event)));

        let (mut out, mut head) = (BufWriter::new(File::create(path).unwrap()), Digest::default());
        let start: jiff::Timestamp = self.events[0]["ts"].as_str().unwrap().parse().unwrap();
        for (seq, (round, event)) in (0..).zip(events) {
            let mut line = format!(
                r#"{{"v":1,"event_id":"{}","seq":{seq},"ts":"{:.6}","session_id":"{id}""#,
                uuid::Uuid::now_v7(),
                start + jiff::SignedDuration::from_millis(seq),
            );
            for key in [
                "type",
                "policy_hash",
                "backend",
                "severity",
                "decision",
                "evidence_tier",
                "proc",
                "corr",
                "meta",
            ] {
                let Some(value) = event.get(key) else { continue };
                let shifted = |name: &str| value[name].as_u64().unwrap_or(0) + round * 100;
                let text = match key {
                    "proc" => format!(
                        r#"{{"pid":{},"ppid":{},"pgid":2,"comm":{}}}"#,
                        shifted("pid"),
                        shifted("ppid"),
                        value["comm"]
                    ),
                    "meta" => value.to_string().replace(".js\"", &format!("-{round}.js\"")),
                    _ => value.to_string(),
                };
                line.extend([",\"", key, "\":", &text]);
            }
            line += &format!(r#","prev_hash":"{head}"}}"#);
            head = Digest::of(line.as_bytes());
            writeln!(out, "{line}").unwrap();
        }
        out.flush().unwrap();
        head.to_string()
    }

    /// A new home that holds `count` ended sessions of 20 events each.
    pub fn home_with_sessions(&self, count: usize) -> Home {
        let (home, mut history) = (Home::new(), String::new());
        let last: Value = serde_json::from_str(self.history.lines().last().unwrap()).unwrap();
        let model_head = last["chain_head"].as_str().unwrap();
        for n in 0..count {
            let id = format!("{}{n:05}", &self.id[..self.id.len() - 5]);
            let folder = home.home.join(".vetto/sessions").join(&id);
            fs::create_dir_all(&folder).unwrap();
            let head = self.write_as(&id, &folder.join("events.jsonl"), 20);
            let own = |text: &str| text.replace(&self.id, &id).replace(model_head, &head);
            fs::write(folder.join("report.json"), own(&self.report)).unwrap();
            history += &own(&self.history)
                .replace(&format!("\"seq_max\":{}", last["seq_max"]), "\"seq_max\":19");
        }
        home.write("../.vetto/history.jsonl", history);
        home
    }
}
