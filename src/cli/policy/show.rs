//! `vetto policy show`: each layer's rules, under the keys that a policy file uses.

use clap::ValueEnum;
use serde_json::{Value, json};

use super::PolicyOutput;
use crate::policy::{Resolved, Source};

const WIDTH: usize = 100;

/// Each key of a policy file with its place in the policy's JSON.
const KEYS: [(&str, &str); 28] = [
    ("agent", "/agent"),
    ("tier", "/tier"),
    ("observe", "/observe"),
    ("include-argv", "/include_argv"),
    ("on-hangup", "/on_hangup"),
    ("net", "/net"),
    ("timeout", "/limits/timeout"),
    ("memory", "/limits/memory"),
    ("max-procs", "/limits/max_procs"),
    ("cpu-time", "/limits/cpu_time"),
    ("disk", "/limits/disk"),
    ("net-quota", "/limits/net_quota"),
    ("undo-size", "/limits/undo_size"),
    ("allow-read", "/read"),
    ("allow-write", "/write"),
    ("deny", "/deny"),
    ("uncover", "/uncover"),
    ("cover", "/cover"),
    ("protect", "/protect"),
    ("allow-host", "/hosts"),
    ("host-port", "/host_ports"),
    ("publish", "/publish"),
    ("env", "/env"),
    ("secret", "/secrets"),
    ("credential", "/credentials"),
    ("registry-write", "/registry_writes"),
    ("git-fetch", "/git_fetch"),
    ("git-push", "/git_push"),
];

pub fn answer(
    Resolved { requested, effective, notes, .. }: &Resolved,
) -> serde_json::Result<PolicyOutput> {
    let mut policy = serde_json::to_value(effective)?;
    let json = json!({ "requested": serde_json::to_value(requested)?, "effective": policy, "notes": notes });
    if effective.limits.auto_timeout {
        policy["limits"]["timeout"] = "auto".into();
    }
    let mut lines = vec![format!("# project: {}", effective.project.display())];
    for source in Source::value_variants() {
        let mut layer = Vec::new();
        for (key, pointer) in KEYS {
            match policy.pointer(pointer).unwrap_or(&Value::Null) {
                Value::Null => {}
                Value::Array(rules) => {
                    let own = rules.iter().filter(|rule| rule["source"] == source.to_string());
                    layer.extend(list(key, own.map(|rule| rule["value"].to_string()).collect()));
                }
                value if effective.sources.get(key).copied().unwrap_or_default() == *source => {
                    layer.push(format!("{key} = {value}"));
                }
                _ => {}
            }
        }
        if !layer.is_empty() {
            lines.extend([String::new(), format!("# layer: {source}")]);
            lines.append(&mut layer);
        }
    }
    Ok(PolicyOutput { lines, json })
}

fn list(key: &str, values: Vec<String>) -> Vec<String> {
    let short = format!("{key} = [{}]", values.join(", "));
    if short.len() <= WIDTH {
        return Vec::from_iter((!values.is_empty()).then_some(short));
    }
    let mut lines = vec![format!("{key} = [")];
    for (at, value) in values.iter().enumerate() {
        match lines.last_mut() {
            Some(line) if at > 0 && line.len() + value.len() + 2 <= WIDTH => {
                *line += &format!(" {value},")
            }
            _ => lines.push(format!("  {value},")),
        }
    }
    lines.push("]".into());
    lines
}
