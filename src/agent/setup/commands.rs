//! Shows what the commands in the agent's settings run: hooks, MCP servers and helpers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::needs::{
    computed_path, lacking, lacking_host, lacking_values, lacking_variables, with_paths,
};
use super::scripts::{Parts, Role, files_read, note_logs, show_with_parts};
use super::shown::{Shown, Withheld};
use super::uses;
use crate::agent::hooks::{self, Shell};
use crate::agent::host_files::unwritable_path;
use crate::agent::keys::{Settings, format_of, parse};
use crate::agent::programs::is_on_path;
use crate::agent::{path_inside, path_on_host, source};
use crate::fs::{read_no_symlinks, real_path};
use crate::policy::Source;

/// Claude Code's file of state grows with each project.
const MAX_BYTES: u64 = 16 << 20;

pub fn show_named(shown: &mut Shown, settings: &Settings) {
    let Shown { preset, places, .. } = *shown;
    let rules = &preset.setup;
    let given = |options| {
        let paths = settings.values(options).map(|it| places.expand(Path::new(it), &places.cwd));
        Vec::from_iter(paths.filter(|path| path.exists()))
    };
    let mut files = given(&rules.command_options);
    for path in files.iter().chain(&given(&rules.read_options)) {
        shown.show_or_note(path);
    }
    files.extend(rules.commands_in.iter().map(|name| {
        if name.starts_with("~/") {
            return path_on_host(preset, &path_inside(name, places), places);
        }
        places.project.join(name)
    }));
    files.iter().for_each(|file| show_run_by(shown, file, &settings.variables));
}

fn show_run_by(shown: &mut Shown, file: &Path, variables: &BTreeMap<String, String>) {
    let Shown { preset, policy, places, .. } = *shown;
    if !file.is_file() {
        return;
    }
    let real = real_path(file);
    let content = read_no_symlinks(&real, MAX_BYTES).unwrap_or_default();
    let text = String::from_utf8_lossy(&content);
    let has_event = |table: &String| table.rsplit('.').next().is_some_and(|it| text.contains(it));
    let has_guards = preset.setup.guards.iter().any(has_event);
    if source(file, policy, places).is_none() {
        if has_guards {
            let why = shown.require_not_denied(file, &real).err().unwrap_or(Withheld::Untrusted);
            lose_guard(shown, file, file, why);
        }
        return;
    }
    let shell = Shell { top: &places.project, home: &places.home };
    let named = hooks::files_run_by(file, with_paths(&text, policy, variables).as_bytes(), shell);
    let is_trusted = unwritable_path(file, policy, places).is_some();

    // The files that hooks run, each with whether a guard does.
    let mut of_hooks = BTreeMap::<PathBuf, bool>::new();
    let is_worth_parsing =
        !file.ends_with(".claude.json") || text.contains("\"command\"") || text.contains("${");
    let parsed = if is_worth_parsing { parse(&content, format_of(file)) } else { Ok(("", vec![])) };
    // A file that may hold an API key is not copied in unless it is understood.
    let is_left_out = preset.may_hold_keys(&places.shorten(file)) && !shown.is_granted(file);
    if parsed.is_err() && has_guards && is_left_out {
        lose_guard(shown, file, file, Withheld::Secret);
    }
    let values = parsed.map(|(_, values)| values).unwrap_or_default();
    shown.setup.commands.add(&values);
    for value in values {
        let is_guard =
            preset.setup.guards.iter().any(|it| value.key.starts_with(&format!("{it}.")));
        if let Some(server) = mcp_server(&value.key, &places.project) {
            let reasons = lacking_variables(&value.text, policy, variables);
            shown
                .setup
                .notes
                .extend(reasons.map(|why| format!("the MCP server {server} may not work: {why}")));
        }
        if !value.key.starts_with("hooks.") {
            continue;
        }
        for path in shell.files_run_by(&with_paths(&value.text, policy, variables)) {
            *of_hooks.entry(path).or_default() |= is_guard;
        }
        if value.key.ends_with(".command") {
            show_used_by(shown, &Hook { file, is_guard }, &value.text, is_trusted, variables);
        } else if is_guard && is_trusted && value.key.ends_with(".url") {
            lack(shown, file, lacking_host(&value.text, policy));
        }
    }
    for path in BTreeSet::from_iter(named) {
        let hook = Hook { file: &path, is_guard: of_hooks.get(&path) == Some(&true) };
        let parts = if is_trusted {
            let is_hook = of_hooks.contains_key(&path);
            show_with_parts(shown, vec![(path.clone(), Role::Run)], is_hook, variables)
        } else {
            Parts { withheld: Vec::from_iter(missing_inside(shown, &path)), ..Parts::default() }
        };
        shown.guard_hooks.extend(path.to_str().filter(|_| hook.is_guard).map(String::from));
        report(shown, &hook, parts, variables);
    }
}

/// The name of the MCP server that the setting `key` is for, unless that is another project's.
fn mcp_server<'a>(key: &'a str, project: &Path) -> Option<&'a str> {
    let (scope, rest) = key.split_once("mcpServers.")?;
    let is_here = scope.is_empty() || scope == format!("projects.{}.", project.display());
    rest.split('.').next().filter(|_| is_here)
}

/// A hook or server, by the file that holds its code.
struct Hook<'a> {
    file: &'a Path,
    is_guard: bool,
}

/// Provides for the files that a hook's `command` itself reads and writes.
fn show_used_by(
    shown: &mut Shown,
    hook: &Hook,
    command: &str,
    is_trusted: bool,
    variables: &BTreeMap<String, String>,
) {
    let uses = uses::of(command, &shown.places.home, variables);
    note_logs(shown, &uses, is_trusted);
    shown.guard_hooks.extend(hook.is_guard.then(|| command.to_owned()));
    if !is_trusted {
        return;
    }
    let mut withheld = Vec::new();
    let read = files_read(shown, &uses, &mut withheld);
    let mut parts = show_with_parts(shown, read, true, variables);
    parts.withheld.extend(withheld);
    parts.scripts.push(command.to_owned());
    report(shown, hook, parts, variables);
    lack(shown, hook.file, computed_path(command).filter(|_| hook.is_guard));
}

/// Tells the user what `hook` lacks. For a guard, that stops the start.
fn report(shown: &mut Shown, hook: &Hook, parts: Parts, variables: &BTreeMap<String, String>) {
    if hook.is_guard {
        let script = parts.scripts.join("\n");
        lack(shown, hook.file, lacking(&script, shown.policy, variables));
        lack(shown, hook.file, lacking_values(&script, &shown.changed_variables));
    }
    for (part, why) in parts.withheld {
        if hook.is_guard {
            lose_guard(shown, hook.file, &part, why);
        } else if why != Withheld::Written {
            shown.note(&part, why);
        }
    }
}

/// For a path that the project names, which shows nothing by itself.
fn missing_inside(shown: &Shown, path: &Path) -> Option<(PathBuf, Withheld)> {
    let is_there = shown.is_granted(path)
        || path.parent().is_some_and(is_on_path)
        || shown.files.contains(path)
        || shown.is_listed(path)
        || shown.setup.copies.contains(&shown.places.shorten(path));
    let why = match shown.require_not_denied(path, path) {
        Ok(()) if is_there => return None,
        Ok(()) => Withheld::Untrusted,
        Err(why) => why,
    };
    path.exists().then(|| (path.to_owned(), why))
}

/// `part` is the hook's own file or one that it uses.
fn lose_guard(shown: &mut Shown, hook: &Path, part: &Path, why: Withheld) {
    // A `deny` of the user's own is consent. One in the project may be an agent's.
    if matches!(why, Withheld::Denied(Source::User | Source::Flag)) {
        return;
    }
    let reason = why.explain(&shown.places.shorten(part));
    add_lost_guard(shown, hook, part, &reason);
}

/// `hook` would run, but without the variables or hosts that `lacking` names.
fn lack(shown: &mut Shown, hook: &Path, lacking: impl IntoIterator<Item = String>) {
    lacking.into_iter().for_each(|reason| add_lost_guard(shown, hook, hook, &reason));
}

fn add_lost_guard(shown: &mut Shown, hook: &Path, part: &Path, reason: &str) {
    let [hook, part] = [hook, part].map(|path| shown.places.shorten(path));
    shown.setup.lost_guards.insert(format!(
        "{hook} guards what {} does, and would not work inside: {reason}; to start without it, \
         add --deny {part}",
        shown.preset.name,
    ));
}
