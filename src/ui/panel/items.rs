//! The lists that are made from a session's state: processes, files, hosts and the policy.

use serde_json::Value;

use crate::event::Operational;
use crate::event::meta::Standing;
use crate::policy::PortMapping;
use crate::state::{
    DenialKind, DenialSummary, ProcessNode, SessionState, Tone, bytes, endpoint, plural, word,
    work_first,
};
use crate::ui::view::item::{Item, Subject};
use crate::ui::view::text::{PathShortener, number};

/// Deeper processes are drawn at this depth.
const MAX_DEPTH: usize = 12;

pub fn omitted(count: u64, noun: &str) -> Option<Item> {
    let text = format!("{} not kept here; the log has all", plural(count, noun));
    (count > 0).then(|| Item::new("more", text, Tone::Warn))
}

pub fn unwatched(what: &str, state: &SessionState) -> Item {
    Item::new("no signal", what, Tone::Warn).note(format!("observation: {}", state.observation()))
}

pub fn times(count: u64) -> String {
    if count > 1 { format!(" ×{}", number(count)) } else { String::new() }
}

pub fn process(process: &ProcessNode, state: &SessionState) -> Item {
    let (ending, tone) = match (process.exit_row, process.exit_code) {
        (_, Some(0)) => ("exit 0".into(), Tone::Dim),
        (_, Some(code)) => (format!("exit {code}"), Tone::Plain),
        (Some(_), None) => ("ended".into(), Tone::Dim),
        (None, _) if state.ended.is_none() && state.sees_calls() => ("running".into(), Tone::Good),
        (None, _) => ("seen".into(), Tone::Plain),
    };
    let mut notes = vec![format!("pid {}", process.pid)];
    notes.extend(process.orphan.then(|| "orphan".into()));
    let item = match process.alarms {
        0 => Item::new(ending, process.comm.to_string(), tone),
        alarms => {
            notes.extend([plural(alarms, "denial"), ending]);
            Item::new("DENIED", process.comm.to_string(), Tone::Bad)
        }
    };
    notes.extend(process.program.as_ref().map(ToString::to_string));
    item.note(notes.join(", ")).link(Subject::Process(process.row))
}

pub fn tree(state: &SessionState) -> Vec<Item> {
    let unseen = (!state.sees_calls()).then(|| unwatched("processes may be missing", state));
    let notes = unseen.into_iter().chain(omitted(state.processes.omitted, "process"));
    notes.chain(branches(state.processes.tree(), state)).collect()
}

/// Processes with their depths, as the lines of a tree.
pub fn branches(tree: Vec<(usize, &ProcessNode)>, state: &SessionState) -> Vec<Item> {
    // From the last line up, `open[depth]` says whether a later sibling needs that column's line.
    let mut open: Vec<bool> = Vec::new();
    let lines = tree.into_iter().rev().map(|(depth, node)| {
        open.resize(depth + 1, false);
        let columns = open[..depth].iter().skip(1).take(MAX_DEPTH);
        let mut branch: String = columns.map(|&open| if open { "│ " } else { "  " }).collect();
        if depth > 0 {
            branch += if std::mem::replace(&mut open[depth], true) { "├ " } else { "└ " };
        }
        Item { branch, ..process(node, state) }
    });
    let mut items: Vec<_> = lines.collect();
    items.reverse();
    items
}

pub fn refused(refused: &DenialSummary, paths: &PathShortener) -> Item {
    let (verb, tone) = match refused.kind {
        _ if refused.first.expected => ("expected", Tone::Dim),
        DenialKind::Secret => ("SECRET", Tone::Bad),
        _ => ("DENIED", Tone::Bad),
    };
    let access = refused.first.access.map(|access| word(&access)).unwrap_or_default();
    let programs: Vec<_> = refused.programs.iter().map(ToString::to_string).collect();
    let by = if programs.is_empty() { "" } else { " by " };
    let note = format!("{access}{}{by}{}", times(refused.count), programs.join(", "));
    let item = Item::new(verb, paths.short(&refused.target.to_string()), tone);
    item.note(note.trim()).link(Subject::Event(refused.row as usize))
}

/// The unexpected denials of `kinds`, then `allowed`, then the expected denials of `kinds`.
fn with_denials(state: &SessionState, kinds: &[DenialKind], allowed: Vec<Item>) -> Vec<Item> {
    let (denials, paths) = (state.denials(), PathShortener::of(state));
    let items = denials.iter().filter(|denial| kinds.contains(&denial.kind));
    let (mut items, expected): (Vec<_>, Vec<_>) =
        items.map(|denial| refused(denial, &paths)).partition(|item| item.tone == Tone::Bad);
    items.extend(omitted(denials.omitted, "denial").into_iter().chain(allowed).chain(expected));
    items
}

/// Whether the record says that `port` is forwarded from the host.
pub fn is_published(state: &SessionState, port: u16) -> bool {
    published(state, port).is_some()
}

fn published(state: &SessionState, port: u16) -> Option<PortMapping> {
    let about_it = state.notices.iter().filter(|notice| notice.port == Some(port));
    let last = about_it.rev().find(|it| matches!(it.kind.as_str(), "published" | "unpublished"))?;
    let host = last.host_port.unwrap_or(port);
    (last.kind.as_str() == "published").then_some(PortMapping { host, inside: port })
}

pub fn files(state: &SessionState) -> Vec<Item> {
    let (files, paths) = (state.files(), PathShortener::of(state));
    let mut items = Vec::from_iter((!state.sees_files()).then(|| unwatched("files", state)));
    items.extend(state.held.iter().map(|held| {
        let item = Item::new("held", paths.short(&held.path.to_string()), Tone::Warn);
        item.note("see vetto review").link(Subject::Mentions(held.path.to_string()))
    }));
    items.extend(work_first(&files).into_iter().map(|file| {
        let verb = if file.changed() { "change" } else { "read" };
        let routine = !file.changed() || file.is_bookkeeping();
        let tone = if routine { Tone::Dim } else { Tone::Plain };
        let accesses: Vec<_> =
            if file.changed() { file.accesses.iter().map(word).collect() } else { Vec::new() };
        let (path, note) = (file.path.to_string(), accesses.join(", ") + &times(file.count));
        Item::new(verb, paths.short(&path), tone).note(note.trim()).link(Subject::Mentions(path))
    }));
    items.extend(omitted(files.omitted, "access"));
    with_denials(state, &[DenialKind::Secret, DenialKind::File], items)
}

pub fn network(state: &SessionState) -> Vec<Item> {
    let hosts = state.hosts();
    let servers = state.listening.iter().map(|&port| {
        let note = published(state, port).map(PortMapping::url).unwrap_or_default();
        Item::new("listen", format!("port {port}"), Tone::Plain)
            .note(note)
            .link(Subject::Port(port))
    });
    let allowed = hosts.iter().map(|host| {
        let (sent, received) = (bytes(host.bytes_tx), bytes(host.bytes_rx));
        Item::new("connect", endpoint(&host.host, host.port).to_string(), Tone::Plain)
            .note(format!("↑{sent} ↓{received}{}", times(host.connections)))
            .link(Subject::Mentions(host.host.to_string()))
    });
    let items = servers.chain(allowed).chain(omitted(hosts.omitted, "connection")).collect();
    with_denials(state, &[DenialKind::Network], items)
}

pub fn policy(state: &SessionState) -> Vec<Item> {
    let Some(snapshot) = &state.snapshot else {
        return vec![Item::new("no signal", "this log has no policy", Tone::Warn)];
    };
    let (mut items, paths) = (Vec::new(), PathShortener::of(state));
    let mut section = |title: &str, lines: Vec<Item>| {
        items.extend((!lines.is_empty()).then(|| Item::heading(title)).into_iter().chain(lines));
    };
    let losses = state.downgrades.iter().flat_map(|loss| {
        let item = |lost: &Operational| Item::new("lost", lost.to_string(), Tone::Warn);
        loss.lost.iter().map(move |lost| item(lost).note(loss.cause.to_string()))
    });
    section("degraded", losses.collect());
    let protections = snapshot.capabilities.iter().map(|capability| {
        let tone = match capability.standing {
            Standing::Enforced => Tone::Good,
            Standing::Observed => Tone::Plain,
            Standing::NoSignal => Tone::Warn,
        };
        Item::new(word(&capability.standing), capability.name.to_string(), tone)
            .note(capability.evidence.to_string())
    });
    section("protections", protections.collect());
    let grants = state.grants.iter().map(|grant| {
        let scope = grant.scope.map_or("approved".into(), |scope| word(&scope));
        Item::new(scope, paths.short(&grant.target.to_string()), Tone::Warn)
            .note(grant.kind.to_string())
    });
    section("allowed during the session", grants.collect());

    // Read as plain JSON, so that the policy of any other version shows too.
    let (mut settings, mut lists) = (Vec::new(), Vec::new());
    let effective = &snapshot.effective.0;
    let limits = effective["limits"].as_object().into_iter().flatten();
    for (key, value) in effective.as_object().into_iter().flatten().chain(limits) {
        let name = plain(&key.replace('_', " ").into());
        match value {
            Value::Array(rules) => lists.push((name, rules)),
            Value::Null | Value::Bool(false) | Value::Object(_) => {}
            _ => {
                let source =
                    effective["sources"].get(key.replace('_', "-")).map_or("default".into(), plain);
                let text = format!("{name}: {}", plain(value));
                settings.push(Item::new(source, text, Tone::Plain));
            }
        }
    }
    section("settings", settings);
    lists.sort_by_key(|(name, _)| {
        ["hosts", "write", "read", "deny"]
            .iter()
            .position(|first| first == name)
            .unwrap_or(usize::MAX)
    });
    for (name, rules) in lists {
        let rule = |rule: &Value| {
            let source = rule.get("source").map_or("preset".into(), plain);
            Item::new(source, paths.short(&plain(rule.get("value").unwrap_or(rule))), Tone::Plain)
        };
        section(&name, rules.iter().map(rule).collect());
    }
    items
}

/// The words in `value`, escaped.
fn plain(value: &Value) -> String {
    let join = |parts: Vec<String>| parts.join(" ").trim().to_owned();
    match value {
        Value::Null => String::new(),
        Value::String(text) => crate::redact::escape(text).into_owned(),
        Value::Array(items) => join(items.iter().map(plain).collect()),
        Value::Object(fields) => join(fields.values().map(plain).collect()),
        _ => value.to_string(),
    }
}
