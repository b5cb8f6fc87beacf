//! All that is known of one event, with the rule that decided and how to allow it.

use serde_json::Value;

use super::{join, word};
use crate::event::meta::Denial;
use crate::event::{Body, Event, Evidence, Operational};
use crate::policy::Source;

/// Labels and their text, all escaped.
pub fn detail(event: &Event) -> Vec<(String, String)> {
    let mut rows = vec![("type".to_owned(), Operational::from(event.body.kind()).to_string())];
    let mut add = |label: &str, text: String| rows.push((label.to_owned(), text));
    if let Some(proc) = &event.proc {
        add("process", format!("{} (pid {}, parent {})", proc.comm, proc.pid, proc.ppid));
    }
    let denial = event.body.denial();
    let explained = ["rule", "source", "fix", "expected", "covered", "count"];
    if let Ok(Value::Object(meta)) = serde_json::to_value(&event.body) {
        for (key, value) in meta {
            let comes_later = denial.is_some() && explained.contains(&key.as_str())
                || matches!(event.body, Body::FilesObserved(_)) && key == "paths";
            if !value.is_null() && !comes_later {
                add(&Operational::from(key.replace('_', " ")).to_string(), text(&value));
            }
        }
    }
    if let Some(denial) = denial {
        let result = if denial.covered { "opened, but got a stand-in" } else { "refused" };
        add("result", result.into());
        if let Some(count) = denial.count {
            add("repeats", format!("{count} more since its last event"));
        }
        if denial.expected {
            add("expected", "this program is known to probe here, so it is no alarm".into());
        }
        add("rule", rule(denial));
        add("to allow", how_to_allow(denial));
    }
    match &event.body {
        Body::FileObserved(_) => add("result", "allowed; whether it succeeded is not known".into()),
        Body::FilesObserved(files) => {
            add("result", "allowed; whether they succeeded is not known".into());
            files.paths.iter().for_each(|path| add("path", path.to_string()));
        }
        Body::ChangeHeld(held) if !held.released => add("to apply", "vetto review".into()),
        _ => {}
    }
    let meaning = match event.evidence_tier {
        Evidence::HostFact => "the host saw it for itself",
        Evidence::Constrained => "the host saw the call; its details came from inside",
        Evidence::SelfReport => "nothing on the host confirms it",
    };
    add("evidence", format!("{}: {meaning}", word(&event.evidence_tier)));
    add("time", event.ts.to_string());
    add("seq", event.seq.to_string());
    rows
}

fn text(value: &Value) -> String {
    match value {
        Value::String(string) => Operational::from(string.as_str()).to_string(),
        Value::Array(items) => join(items.iter().map(text)),
        _ => Operational::from(value.to_string()).to_string(),
    }
}

/// The rule that decided and where it came from, escaped.
pub fn rule(denial: &Denial) -> String {
    if denial.rule.as_str().is_empty() {
        return "not recorded".into();
    }
    let origin = match denial.source {
        Source::Default => "built in",
        Source::Preset => "from the agent's preset",
        Source::User => "from your policy.toml",
        Source::Project => "from the project's vetto.toml",
        Source::Saved => "from a saved grant",
        Source::Flag => "from the command line",
        Source::Live => "decided during the session",
    };
    format!("{} ({origin})", denial.rule)
}

/// What the user can do to allow it, escaped.
pub fn how_to_allow(denial: &Denial) -> String {
    match &denial.fix {
        Some(fix) => fix.to_string(),
        None if denial.rule.as_str().is_empty() => "not recorded".into(),
        None => "no option allows it".into(),
    }
}
