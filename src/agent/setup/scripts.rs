//! What one of the user's scripts needs in order to run: its interpreter, its package or the files
//! that it mentions, the files that a hook reads, and a place for its log.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::needs::with_paths;
use super::shown::{Shown, Withheld, read_text};
use super::uses::{self, Use};
use crate::agent::hooks::{self, Shell};
use crate::agent::host_files::{is_writable, may_show, unwritable_path};
use crate::agent::programs::{interpreter, is_executable};
use crate::fs::key;

/// A folder with one of these is a program as a whole.
const PACKAGE_FILES: [&str; 6] =
    ["package.json", "node_modules", "pyproject.toml", "pyvenv.cfg", "deno.json", "Gemfile"];
/// How far above a script the top of its package may be, as in `dist/src/index.js`.
const PACKAGE_DEPTH: usize = 3;
const MAX_PARTS: usize = 200;
/// A folder with more files is no folder of rules.
const MAX_LISTED: usize = 50;
/// What a hook finds here is the state of a running program, of which the sandbox has its own.
const TRANSIENT: [&str; 6] = ["/tmp", "/var/tmp", "/run", "/dev", "/proc", "/sys"];

pub fn is_package(folder: &Path) -> bool {
    PACKAGE_FILES.iter().any(|name| folder.join(name).exists())
}

/// What a program does with one of its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Run,
    Read,
    /// Its name is in the program's text, perhaps by chance.
    Mentioned,
}

/// What [`show_with_parts`] found.
#[derive(Default)]
pub struct Parts {
    /// The files that the program runs or reads, and that stay outside.
    pub withheld: Vec<(PathBuf, Withheld)>,
    /// The text of each of its scripts.
    pub scripts: Vec<String>,
}

/// Shows the `pending` files and their parts. Only a hook gets the files that it reads, since a
/// server's are the user's data. `variables` are the host's.
pub fn show_with_parts(
    shown: &mut Shown,
    mut pending: Vec<(PathBuf, Role)>,
    is_hook: bool,
    variables: &BTreeMap<String, String>,
) -> Parts {
    let Shown { policy, places, .. } = *shown;
    let (mut withheld, mut scripts, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    while let Some((path, role)) = pending.pop() {
        if seen.len() >= MAX_PARTS || !seen.insert(path.clone()) {
            continue;
        }
        match shown.show(&path) {
            Ok(()) => {}
            Err(why) if role == Role::Mentioned => shown.note(&path, why),
            Err(why) => withheld.push((path.clone(), why)),
        }
        // What a session can write shows nothing more.
        let real = unwritable_path(&path, policy, places).filter(|real| real.is_file());
        let Some(real) = real.filter(|_| withheld.iter().all(|(it, _)| *it != path)) else {
            continue;
        };
        let Some(text) = read_text(&real) else {
            shown.setup.programs.extend(is_executable(&real).then_some(path));
            continue;
        };
        if role != Role::Run && !is_script(&real) {
            continue;
        }
        shown.setup.programs.extend(interpreter(&real, places));
        match package_of(shown, &real) {
            Some(package) => pending.push((package, Role::Mentioned)),
            None => {
                let beside = BTreeSet::from([&path, &real]).into_iter();
                let beside = beside.flat_map(|script| mentioned_beside(shown, script, &text));
                pending.extend(beside.map(|part| (part, Role::Mentioned)));
            }
        }
        let uses = uses::of(&text, &places.home, variables);
        note_logs(shown, &uses, true);
        if is_hook {
            pending.extend(files_read(shown, &uses, &mut withheld));
        }
        if real.extension().is_none_or(|it| it.to_string_lossy().ends_with("sh")) {
            let shell = Shell { top: &places.project, home: &places.home };
            let text = hooks::without_arrays_of_paths(&with_paths(&text, policy, variables));
            let run = hooks::files_run_by(&real, text.as_bytes(), shell).into_iter();
            let role = if role == Role::Mentioned { role } else { Role::Run };
            // A forbidden path in a message or a list can stand where a program would.
            let is_code = |it: &PathBuf| {
                let folder = real.parent().filter(|folder| *folder != places.home);
                is_script(it)
                    || uses.contains(&(it.clone(), Use::Read))
                    || folder.is_some_and(|folder| it.starts_with(folder))
            };
            let run = run.filter(|it| is_code(it) && !shown.is_private(it));
            pending.extend(run.map(|part| (part, role)));
        }
        scripts.push(text);
    }
    Parts { withheld, scripts }
}

fn is_script(path: &Path) -> bool {
    let extension = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
    is_executable(path) || ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb"].contains(&extension)
}

/// A shell script seldom needs the package that it happens to lie in.
fn package_of(shown: &Shown, script: &Path) -> Option<PathBuf> {
    if script.extension().is_some_and(|it| it.to_string_lossy().ends_with("sh")) {
        return None;
    }
    let top = script.ancestors().skip(1).take(PACKAGE_DEPTH).find(|folder| is_package(folder))?;
    let is_agents = shown.preset.private.iter().any(|own| shown.at_home(own) == top);
    (!is_agents && may_show(top, shown.policy, shown.places)).then(|| top.to_owned())
}

/// The entries beside `script` that its `text` names, as in `. lib.sh`, `lib/x` or `import rules`.
fn mentioned_beside(shown: &Shown, script: &Path, text: &str) -> Vec<PathBuf> {
    let Some(folder) = script.parent().filter(|it| may_show(it, shown.policy, shown.places)) else {
        return Vec::new();
    };
    if shown.policy.read.iter().any(|rule| folder.starts_with(&rule.value)) {
        return Vec::new();
    }
    let is_agents = shown.preset.private.iter().any(|own| shown.at_home(own) == folder);
    let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = |line| str::split(line, |c: char| !c.is_alphanumeric() && !"._-/".contains(c));
    let imports = code.clone().filter(|line| line.contains("import") || line.contains("require"));
    let modules = BTreeSet::from_iter(imports.flat_map(words).flat_map(|it| it.split(['.', '/'])));
    // A variable or a `$(dirname …)` may stand before the first slash.
    let paths = code.flat_map(words).flat_map(|it| [it, it.split_once('/').map_or("", |it| it.1)]);
    let paths = paths.filter(|it| it.contains(['.', '/']) && !it.starts_with(['.', '/']));
    let paths = BTreeSet::from_iter(paths.filter(|it| !it.contains("/.") && !it.ends_with(".log")));
    let mut found =
        Vec::from_iter(paths.iter().map(|it| folder.join(it)).filter(|it| it.is_file()));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let is_imported =
            entry.file_stem().and_then(|it| it.to_str()).is_some_and(|it| modules.contains(it));
        let is_module = script.extension().is_some_and(|it| entry.extension() == Some(it));
        if is_imported && (is_module || entry.join("__init__.py").exists()) {
            found.push(entry);
        }
    }
    // What is no script in the agent's own folder may be its history.
    found.retain(|path| !is_agents || is_script(path));
    found
}

/// The host's files that a hook with these `uses` reads. What cannot come in goes to `withheld`.
pub fn files_read(
    shown: &Shown,
    uses: &BTreeSet<(PathBuf, Use)>,
    withheld: &mut Vec<(PathBuf, Withheld)>,
) -> Vec<(PathBuf, Role)> {
    let Shown { policy, places, .. } = *shown;
    let mut files = Vec::new();
    for (path, how) in uses {
        let also = |how| uses.contains(&(path.clone(), how));
        let in_home = path.strip_prefix(&places.home).ok();
        let is_transient = in_home.is_none() && TRANSIENT.iter().any(|it| path.starts_with(it));
        if is_transient || also(Use::Append) || shown.is_private(path) || shown.is_granted(path) {
            continue;
        }
        let why = match how {
            Use::Read if !path.is_file() => continue,
            Use::Read if also(Use::Overwrite) && shown.spelled_in_own_folder(path).is_none() => {
                Withheld::Written
            }
            Use::Read => {
                files.push(path.clone());
                continue;
            }
            Use::List if path.is_dir() && may_show(path, policy, places) => {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                let entries = Vec::from_iter(entries.take(MAX_LISTED + 1).map(|it| it.path()));
                let is_settings = in_home.is_some_and(|it| key(it).starts_with(b"."));
                let is_small = entries.len() <= MAX_LISTED && entries.iter().all(|it| it.is_file());
                if is_settings && is_small || shown.is_listed(path) {
                    files.extend(entries);
                    continue;
                }
                Withheld::Folder
            }
            _ => continue,
        };
        withheld.push((path.clone(), shown.require_not_denied(path, path).err().unwrap_or(why)));
    }
    files.into_iter().map(|path| (path, Role::Read)).collect()
}

/// Makes room for the files in the home that a script with these `uses` writes. One in a dot-folder
/// goes to the private home, which needs that folder. Any other needs a grant.
pub fn note_logs(shown: &mut Shown, uses: &BTreeSet<(PathBuf, Use)>, is_trusted: bool) {
    let Shown { policy, places, .. } = *shown;
    let logs = uses.iter().filter(|(_, how)| matches!(how, Use::Append | Use::Overwrite));
    for (log, _) in logs.filter(|(log, _)| !is_writable(log, policy, places)) {
        let (Ok(inside), Some(folder)) = (log.strip_prefix(&places.home), log.parent()) else {
            continue;
        };
        if key(inside).starts_with(b".") {
            let parent = inside.parent().filter(|_| folder.is_dir() && *folder != places.home);
            shown.setup.log_folders.extend(parent.map(Path::to_owned));
        } else if is_trusted {
            let first = if log.exists() { "" } else { "create it and " };
            let log = places.shorten(log);
            shown.setup.notes.insert(format!(
                "one of your hooks writes to {log}, which is refused inside; to allow it, \
                 {first}add --allow-write {log}"
            ));
        }
    }
}
