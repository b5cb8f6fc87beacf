//! The variables and hosts that a guard uses, as far as its text tells, and that a session lacks.

use std::collections::{BTreeMap, BTreeSet};

use crate::agent::TOOLCHAINS;
use crate::formats::names::is_in;
use crate::policy::Policy;
use crate::policy::hosts::{self, ServerUrl};

/// A shell or the session sets these anew.
const SET_INSIDE: &str = "PWD OLDPWD SHLVL _ HOSTNAME TMPDIR XDG_* VETTO_* CLAUDE_PROJECT_DIR";
/// These describe the terminal or the desktop, on which no guard's verdict depends.
const SURROUNDINGS: &str = "TMUX TMUX_PANE STY DISPLAY WAYLAND_DISPLAY DBUS_SESSION_BUS_ADDRESS";
/// What stands before the name of a variable that a script reads.
const READS: [&str; 6] = ["$", "env.", "environ", "environ.get", "getenv", "ENV"];
/// A script with none of these only mentions its URLs.
const CLIENTS: [&str; 7] = ["curl ", "wget ", "urlopen(", "requests.", "httpx.", "fetch(", "axios"];

/// What a session lacks, and how the user can provide it.
pub fn lacking(script: &str, policy: &Policy, variables: &BTreeMap<String, String>) -> Vec<String> {
    let code = Vec::from_iter(script.lines().filter(|it| !it.trim_start().starts_with('#')));
    let withheld = variables.keys().filter(|name| {
        policy.environment([(name.into(), "".into())]).is_empty()
            && !is_in(SET_INSIDE, name)
            && !is_in(SURROUNDINGS, name)
            && !TOOLCHAINS.set.contains_key(*name)
            && code.iter().any(|line| reads(line, name))
            && !code.iter().any(|line| assigns(line, name))
    });
    let mut lacking = Vec::from_iter(
        withheld.map(|name| format!("it reads ${name}; unset that, or add --env {name}")),
    );

    let is_client = |line: &str| CLIENTS.iter().any(|it| line.contains(it));
    if code.iter().any(|line| is_client(line)) {
        let used = code.iter().flat_map(|line| {
            let is_used = move |at: usize| {
                is_client(line) || line[..at].trim_end_matches([' ', '"', '\'']).ends_with('=')
            };
            line.match_indices("http")
                .filter(move |(at, _)| is_used(*at))
                .map(|(at, _)| &line[at..])
        });
        lacking.extend(BTreeSet::from_iter(used.filter_map(|url| lacking_host(url, policy))));
    }
    lacking
}

/// How to allow the host of the URL that `text` starts with, unless it is allowed.
pub fn lacking_host(text: &str, policy: &Policy) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    let host = rest.split(|c: char| !c.is_alphanumeric() && !".-:".contains(c)).next()?;
    let ServerUrl(url) = format!("{scheme}://{host}").parse().ok()?;
    let target = url.target;
    if target.host.is_loopback() {
        let is_open = policy.host_ports.iter().any(|rule| rule.value == target.port);
        return (!is_open).then(|| format!("it calls {target}; add --host-port {}", target.port));
    }
    let is_open = hosts::find(&policy.hosts, &target.host, target.port).is_some();
    (!is_open).then(|| format!("it calls {target}; add --allow-host {target}"))
}

/// `text` with the host's value for each variable that begins a path, as in `$GUARDS/check`.
pub fn with_paths(text: &str, policy: &Policy, variables: &BTreeMap<String, String>) -> String {
    let mut text = text.to_owned();
    for (name, value) in variables {
        let is_plain = value.starts_with('/') && !value.contains([' ', '"', '\'', '\\', '$', ':']);
        // `$HOME` must stay as it is, since it may be redirected inside.
        if is_plain && name != "HOME" && !policy.environment([(name.into(), "".into())]).is_empty()
        {
            for spelled in [format!("${name}/"), format!("${{{name}}}/")] {
                text = text.replace(&spelled, &format!("{value}/"));
            }
        }
    }
    text
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn reads(line: &str, name: &str) -> bool {
    line.match_indices(name).any(|(at, _)| {
        let before = line[..at].trim_end_matches(['{', '[', '(', '"', '\'']);
        // A list of forbidden words has `'$NAME'` or `\$NAME`.
        let is_literal = before.ends_with("\\$") || before.ends_with("'$") && !before.contains('"');
        !line[at + name.len()..].starts_with(is_in_name)
            && !is_literal
            && READS.iter().any(|it| before.ends_with(it))
    })
}

/// Whether `line` gives the variable a value that does not come from the variable itself.
fn assigns(line: &str, name: &str) -> bool {
    let mut assignments = line.split(';').filter_map(|it| it.split_once(&format!("{name}=")));
    assignments.any(|(before, value)| !before.ends_with(is_in_name) && !reads(value, name))
}
