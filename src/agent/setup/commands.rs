//! Shows what the commands in the agent's settings run: hooks, MCP servers and helpers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::needs::{lacking, lacking_host, with_paths};
use super::scripts::{self, Parts, note_logs};
use super::shown::{Shown, Withheld};
use crate::agent::hooks::{self, Shell};
use crate::agent::host_files::unwritable_path;
use crate::agent::keys::{Settings, format_of, parse};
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

    let mut guards = BTreeSet::new();
    let parsed =
        if text.contains("hooks") { parse(&content, format_of(file)) } else { Ok(("", vec![])) };
    // A file that may hold an API key is not copied in unless it is understood.
    let is_left_out = preset.may_hold_keys(&places.shorten(file)) && !shown.is_granted(file);
    if parsed.is_err() && has_guards && is_left_out {
        lose_guard(shown, file, file, Withheld::Secret);
    }
    for value in parsed.map(|(_, values)| values).unwrap_or_default() {
        if value.key.starts_with("hooks.") && value.key.ends_with(".command") {
            note_logs(shown, &value.text, is_trusted);
        }
        if preset.setup.guards.iter().any(|table| value.key.starts_with(&format!("{table}."))) {
            guards.extend(shell.files_run_by(&with_paths(&value.text, policy, variables)));
            if is_trusted && value.key.ends_with(".command") {
                lack(shown, file, lacking(&value.text, policy, variables));
            } else if is_trusted && value.key.ends_with(".url") {
                lack(shown, file, lacking_host(&value.text, policy));
            }
        }
    }
    for path in BTreeSet::from_iter(named) {
        let Parts { withheld, scripts } = if is_trusted {
            scripts::show_with_parts(shown, &path, variables)
        } else {
            Parts { withheld: Vec::from_iter(missing_inside(shown, &path)), ..Parts::default() }
        };
        if guards.contains(&path) {
            lack(shown, &path, lacking(&scripts.join("\n"), policy, variables));
        }
        for (part, why) in withheld {
            if guards.contains(&path) {
                lose_guard(shown, &path, &part, why);
            } else {
                shown.note(&part, why);
            }
        }
    }
}

/// For a path that the project names, which shows nothing by itself.
fn missing_inside(shown: &Shown, path: &Path) -> Option<(PathBuf, Withheld)> {
    let is_there = shown.is_granted(path)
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
