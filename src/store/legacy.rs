//! Lines of the older, unchained format, converted to today's shape with `v` 0.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::event::Body;
use crate::redact::Redactor;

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
