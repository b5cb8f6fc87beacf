//! The variables and hosts that a guard uses, as far as its text tells, and that a session lacks.

use std::collections::{BTreeMap, BTreeSet};

use super::changed::ChangedVariable;
use super::code::{self, Position, is_in_name};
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
/// The programs and functions that call a URL. A script that uses none only mentions its URLs.
const CLIENTS: &str = "curl wget";
const CLIENT_CALLS: &str = "urlopen Request urllib.request.* requests.* httpx.* fetch axios*";
/// Commands that print a path which is the same inside, or a program on `PATH`.
const KNOWN_PATHS: [&str; 5] = ["git rev-parse", "pwd", "dirname", "which ", "command -v "];

/// What a session lacks, and how the user can provide it.
pub fn lacking(script: &str, policy: &Policy, variables: &BTreeMap<String, String>) -> Vec<String> {
    let code = code::lines(script);
    let mut lacking = Vec::from_iter(lacking_variables(script, policy, variables));

    let calls_out = |line: &String| {
        line.match_indices([' ', '('])
            .any(|(at, _)| Position::after(&line[..=at]).is_some_and(|it| is_client(&it)))
    };
    let urls =
        code.iter().flat_map(|line| line.match_indices("http").map(|it| line.split_at(it.0)));
    let used = urls.filter(|(before, _)| {
        Position::after(before).is_some_and(|it| {
            is_client(&it) || it.previous().ends_with('=') && code.iter().any(calls_out)
        })
    });
    lacking.extend(BTreeSet::from_iter(used.filter_map(|(_, url)| lacking_host(url, policy))));
    lacking
}

/// How to provide each variable of the host that `script` reads and the session lacks.
pub fn lacking_variables(
    script: &str,
    policy: &Policy,
    variables: &BTreeMap<String, String>,
) -> impl Iterator<Item = String> {
    let code = code::lines(script);
    let withheld = variables.keys().filter(move |name| {
        policy.environment([(name.into(), "".into())]).is_empty()
            && !is_in(SET_INSIDE, name)
            && !is_in(SURROUNDINGS, name)
            && !TOOLCHAINS.set.contains_key(*name)
            && code.iter().any(|line| reads(line, name))
            && !code.iter().any(|line| assigns(line, name))
    });
    withheld.map(|name| format!("it reads ${name}; unset that, or add --env {name}"))
}

/// The reason for each of the `changed` variables that `script` reads.
pub fn lacking_values(script: &str, changed: &[ChangedVariable]) -> Vec<String> {
    let code = code::lines(script);
    let read = changed.iter().filter(|it| code.iter().any(|line| reads(line, &it.name)));
    read.map(|it| format!("it reads ${}, {}", it.name, it.how)).collect()
}

fn is_client(position: &Position) -> bool {
    position.command().is_some_and(|(program, _)| is_in(CLIENTS, program))
        || position.calls.iter().any(|function| is_in(CLIENT_CALLS, function))
}

/// Why `command` cannot be checked, if another command prints the path of its program or script.
pub fn computed_path(command: &str) -> Option<String> {
    let is_computed = |(at, opener): (usize, &str)| {
        let inner = command[at + opener.len()..].trim_start();
        // Every second backtick is a closing one.
        let is_closing = opener == "`" && command[..at].matches('`').count() % 2 == 1;
        let is_run = Position::after(&command[..at]).is_some_and(|it| {
            it.attached.is_empty()
                && !it.words.iter().any(|word| word.starts_with('[') || *word == "test")
                && it.command().is_none_or(|(program, _)| program == "cd")
        });
        is_run && !is_closing && !KNOWN_PATHS.iter().any(|known| inner.starts_with(known))
    };
    let mut substitutions = command.match_indices("$(").chain(command.match_indices("`"));
    substitutions.any(is_computed).then(|| {
        "its path comes from a command, which vetto does not run; write the path out".to_owned()
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_counts_only_if_it_is_called() {
        for (script, is_called) in [
            ("r=$(timeout 2 curl -s -d \"$x\" https://a.test/v1)", true),
            ("U = 'https://a.test'\nrequests.post(U)", true),
            ("await fetch(`https://a.test/${x}`)", true),
            ("grep -q 'curl https://a.test' && exit 2", false),
            ("echo do not curl https://a.test", false),
            ("curl -s \"$U\" || echo \"see https://a.test\"", false),
            (
                "BAD = [r'curl https://a.test', 'fetch(https://a.test)']\nDOC = 'https://a.test'",
                false,
            ),
            ("cat >&2 <<END\ncurl https://a.test\nEND", false),
        ] {
            let lacking = lacking(script, &Policy::default(), &BTreeMap::new());
            assert_eq!(!lacking.is_empty(), is_called, "{script}");
        }
    }

    #[test]
    fn a_path_that_a_command_prints_is_noticed() {
        for (command, is_computed) in [
            ("$(cat ~/.guard-path)", true),
            ("python3 -u \"$(brew --prefix)/guard.py\"", true),
            ("cd `ghq root` && ./guard", true),
            ("sh \"$(git rev-parse --show-toplevel)/guard\"; `which guard`", false),
            ("c=$(jq -r .command); [ \"$(id -u)\" = 0 ] || guard \"$(cat)\"", false),
        ] {
            assert_eq!(computed_path(command).is_some(), is_computed, "{command}");
        }
    }
}
