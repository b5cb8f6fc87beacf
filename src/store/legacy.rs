//! Lines of the older, unchained format, converted to today's shape with `v` 0, and that
//! format's JSON report, converted to such lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::event::field::Field;
use crate::event::{Body, Json};
use crate::redact::Redactor;

const MAX_REPORT: u64 = 64 << 20;

/// `file` itself, unless it holds an older JSON report: then a nameless log of what that lists.
pub fn as_log(mut file: File) -> io::Result<File> {
    let report = read_report(&file)?;
    file.rewind()?;
    let Some(mut report) = report else { return Ok(file) };
    if report.scrub(&Redactor::default()).is_err() {
        return Err(io::Error::other("it holds a private key"));
    }
    let mut log = BufWriter::new(tempfile::tempfile()?);
    for line in report_lines(&report.0) {
        writeln!(log, "{line}")?;
    }
    Ok(log.into_inner()?)
}

fn read_report(file: &File) -> io::Result<Option<Json>> {
    let mut reader = BufReader::new(file.take(MAX_REPORT));
    let start = reader.fill_buf()?;
    if start.starts_with(br#"{"v":"#) {
        return Ok(None);
    } else if start.starts_with("\u{feff}".as_bytes()) {
        reader.consume(3);
    }
    // On a log, parsing fails at the second line.
    let is_report = |json: &Json| json.0["events_total"].is_u64() && json.0["counts"].is_object();
    Ok(serde_json::from_reader(reader).ok().filter(is_report))
}

/// A report has no time for what it lists, so all of that is put at the session's start.
fn report_lines(report: &Value) -> Vec<Value> {
    let line = |event: &str, fields: Value| {
        let Value::Object(mut line) = fields else { return fields };
        line.insert("event".into(), event.into());
        line.entry("ts").or_insert_with(|| report["started_at"].clone());
        Value::Object(line)
    };
    let notice = |message: String| line("notice", json!({"message": message}));
    let pick = |keys: &[&str]| {
        Value::from_iter(keys.iter().filter_map(|&key| Some((key, report.get(key)?.clone()))))
    };
    let list = |key: &str| report[key].as_array().into_iter().flatten();
    let text = |entry: &Value| entry.as_str().map_or_else(|| entry.to_string(), str::to_owned);

    let counts = report["counts"].as_object().into_iter().flatten();
    let counts = Vec::from_iter(counts.map(|(kind, count)| format!("{count} {kind}")));
    let mut lines = vec![
        line("session_started", pick(&["tier", "net_mode", "profile", "shadow"])),
        notice(format!("Read from an older report, which only counts: {}.", counts.join(", "))),
    ];
    lines.extend(list("notices").map(|entry| notice(text(entry))));
    lines.extend(list("dns_resolutions").map(|entry| line("dns_resolved", entry.clone())));
    lines.extend(list("net_requests").map(|entry| line("net_request", entry.clone())));
    // The entries of these lists have no known shape, so each is shown as it stands, or by its `path`.
    let blocked = |entry: &Value| json!({"path": text(entry.get("path").unwrap_or(entry)), "source": "report"});
    lines.extend(list("blocked_attempts").map(|entry| line("blocked_attempt", blocked(entry))));
    for key in ["egress_connections", "suspicious_signals"] {
        lines.extend(list(key).map(|entry| notice(format!("{key}: {}", text(entry)))));
    }
    if report["ended_at"].is_string() {
        let mut ended = pick(&["exit_code", "duration_secs"]);
        ended["ts"] = report["ended_at"].clone();
        lines.push(line("session_ended", ended));
    }
    lines
}

/// Whether `line` only marks where the older program opened the file.
pub fn is_banner(line: &[u8]) -> bool {
    line.len() < 256
        && memchr::memmem::find(line, b"jsonl-sink").is_some()
        && serde_json::from_slice::<Value>(line).is_ok_and(|line| line["_vetto"] == "jsonl-sink")
}

/// `line` as the event at `row`, or `None` if it is not of that format. Fields with no counterpart
/// stay in `meta`. A line without a time gets `time`.
pub fn upgrade(line: &str, row: u64, time: Timestamp, redactor: &Redactor) -> Option<String> {
    let mut meta: Map<String, Value> = serde_json::from_str(line).ok()?;
    let name = meta.remove("event").or_else(|| meta.remove("_vetto"))?;
    let ts = meta.remove("ts").unwrap_or_else(|| time.to_string().into());
    let (pid, mut comm) = (meta.remove("pid"), meta.remove("comm"));
    let mut meta = Value::Object(meta);
    let mut event =
        json!({"v": 0, "event_id": uuid::Uuid::nil(), "seq": row, "ts": ts, "session_id": ""});
    let kind = match name.as_str()? {
        "session_started" => {
            event["backend"] = backend(&meta).into();
            meta["agent"] = "(not recorded)".into();
            "session_started"
        }
        "exec_observed" => {
            let argv: Vec<String> =
                serde_json::from_value(take(&mut meta, "argv")).unwrap_or_default();
            let argv = redactor.redact_args(&argv);
            let argv0 = argv.first().map_or("(unknown)", String::as_str);
            comm = argv0.rsplit('/').next().map(Value::from);
            (meta["argv0"], meta["argc"]) = (argv0.into(), argv.len().into());
            meta["argv"] = argv.into();
            "exec_observed"
        }
        "blocked_attempt" => {
            meta["feed"] = take(&mut meta, "source");
            let path = take(&mut meta, "path");
            match path.as_str().unwrap_or_default() {
                call if call.starts_with("syscall:") => {
                    meta["syscall"] = path;
                    "syscall_denial"
                }
                "" => "fs_denial",
                _ => {
                    meta["path"] = path;
                    "fs_denial"
                }
            }
        }
        "net_request" if !meta["allowed"].as_bool()? => "net_denial",
        "dns_resolved" => {
            meta["addresses"] = meta["ips"].as_array().map_or(0, Vec::len).into();
            "dns_resolved"
        }
        "net_quota_exceeded" => {
            meta["quota"] = "net-quota".into();
            meta["limit"] = take(&mut meta, "limit_bytes");
            meta["used"] = take(&mut meta, "used_bytes");
            "quota_exceeded"
        }
        "session_ended" => {
            let code = meta["exit_code"].as_i64()?;
            meta["signaled"] = (code < 0).into();
            meta["exit_code"] = if code < 0 { 128i64.saturating_sub(code) } else { code }.into();
            meta["duration_ms"] =
                take(&mut meta, "duration_secs").as_u64()?.saturating_mul(1000).into();
            "session_ended"
        }
        "sink-lagged" => {
            meta["reason"] = "the writer fell behind".into();
            "events_lost"
        }
        same => same,
    };
    match pid {
        Some(pid) if kind != "session_started" => {
            event["proc"] = json!({"pid": pid, "comm": comm.unwrap_or("".into())});
        }
        Some(pid) => meta["pid"] = pid,
        None => {}
    }
    // Decision, severity and evidence depend only on the type. If `meta` is malformed, the parser
    // reports it later.
    let body = Body::parse(kind, "{}").ok()?;
    if let Some(decision) = body.decision() {
        event["decision"] = json!(decision);
    }
    (event["severity"], event["evidence_tier"]) = (json!(body.severity()), json!(body.evidence()));
    (event["type"], event["meta"]) = (kind.into(), meta);
    Some(event.to_string())
}

fn take(meta: &mut Value, key: &str) -> Value {
    meta.as_object_mut().and_then(|meta| meta.remove(key)).unwrap_or_default()
}

fn backend(started: &Value) -> String {
    match started["tier"].as_str().unwrap_or("unknown") {
        // A shadow run gets no tier, since its log does not show that anything was enforced.
        _ if started["shadow"] == true => "legacy/shadow".into(),
        tier @ ("full" | "fs-only" | "seccomp") => format!("legacy/{tier}"),
        other => other.replacen('-', "/", 1),
    }
}
