//! The snapshot's policy as a table. It is read as plain JSON, so that a later version's settings show too.

use std::collections::HashSet;

use serde_json::Value;

use super::Report;
use super::document::{Section, cells};
use crate::event::Operational;
use crate::state::join;

/// A row for each setting and layer, and more where the request differs from what was in force.
pub(super) fn section(report: &Report) -> Section {
    let mut rows = Vec::new();
    if let Some(policy) = &report.policy {
        for (name, effective) in policy.effective.0.as_object().into_iter().flatten() {
            let (in_force, asked) = (
                setting_values(report, name, effective),
                setting_values(report, name, &policy.requested.0[name]),
            );
            let mut add = |items: Vec<&(String, String)>, standing: &str| {
                for run in items.chunk_by(|a, b| a.0 == b.0) {
                    let values = join(run.iter().map(|(_, value)| value));
                    rows.push(cells![Operational::from(name.as_str()), run[0].0, standing, values]);
                }
            };
            let (all_in_force, all_asked): (HashSet<_>, HashSet<_>) =
                (in_force.iter().collect(), asked.iter().collect());
            let (as_asked, added) = in_force.iter().partition(|item| all_asked.contains(item));
            add(as_asked, "in force");
            add(added, "in force, not requested");
            add(
                asked.iter().filter(|item| !all_in_force.contains(item)).collect(),
                "requested, NOT in force",
            );
        }
    }
    Section::new("Policy").table(["Setting", "Layer", "Protection", "Value"], rows, 0)
}

/// The layer and the text of each of a setting's values.
fn setting_values(report: &Report, name: &str, setting: &Value) -> Vec<(String, String)> {
    let item = |item: &Value| match (item["source"].as_str(), item.as_str()) {
        (Some(layer), _) => {
            (Operational::from(layer).to_string(), value_text(report, &item["value"]))
        }
        (_, Some(root)) if matches!(name, "home" | "project") => {
            (String::new(), Operational::from(root).to_string())
        }
        _ => (String::new(), value_text(report, item)),
    };
    let list = setting.as_array().map_or(std::slice::from_ref(setting), Vec::as_slice);
    list.iter().map(item).filter(|(_, text)| !text.is_empty()).collect()
}

fn value_text(report: &Report, value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => report.shorten(&text.as_str().into()).to_string(),
        Value::Array(items) => {
            format!("[{}]", join(items.iter().map(|item| value_text(report, item))))
        }
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            let pairs = set.map(|(name, value)| {
                format!("{}={}", Operational::from(name.as_str()), value_text(report, value))
            });
            pairs.collect::<Vec<_>>().join(" ")
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
