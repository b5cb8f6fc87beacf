//! Brings the project and the granted paths into sight. Each function returns the folders that it
//! made shared, which must then be searched.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::fs::{Route, key, read_no_symlinks};
use crate::git::Repository;
use crate::policy::pattern::fixed_start;
use crate::policy::view::{Hidden, Kind, View, Zone};
use crate::policy::{Error, Grant, Rule, Source, Sourced};

type Roots = Vec<PathBuf>;

/// Exposes all that the policy names.
pub fn expose_all(view: &mut View) -> Result<Roots, Error> {
    let policy = view.policy.clone();
    let mut roots = expose_project(view)?;
    let left_out = |error: Error| format!("{error}; going on without it");
    // Writes and parents come first, so that a read grant beneath them takes nothing away.
    for (rules, write) in [(&policy.write, true), (&policy.read, false)] {
        let mut rules: Vec<_> = rules.iter().collect();
        rules.sort_by_key(|rule| rule.value.as_os_str().len());
        for rule in rules {
            match expose(view, rule, write) {
                Ok(more) => roots.extend(more),
                Err(Error::Io { .. }) if rule.source < Source::Flag => {}
                Err(_) if rule.source <= Source::Preset => {}
                Err(error) => view.findings.notes.push(left_out(error)),
            }
        }
    }
    for rule in &policy.uncover {
        match uncover(view, rule) {
            Ok(more) => roots.extend(more),
            Err(Error::Io { .. }) => {}
            Err(error) => view.findings.notes.push(left_out(error)),
        }
    }
    // A `deny` pattern that starts in a system folder has that folder searched too.
    for rule in policy.deny.iter().filter(|rule| rule.source > Source::Default) {
        let (start, wildcards) = fixed_start(&rule.value);
        if !wildcards.is_empty() && view.tree.zone(&start) == Zone::System {
            let is_mounted = view.tree.node(&start).is_some();
            let kind = if is_mounted { Kind::Shared { write: false } } else { Kind::Searched };
            view.tree.insert(&start, kind, view.rule_for(&start).clone());
            roots.push(start);
        }
    }
    if let Some(route) = std::env::home_dir().and_then(|home| Route::to(&home).ok()) {
        add_links(view, route.links, &Rule::built_in("the way to the home"));
    }
    Ok(roots)
}

fn expose_project(view: &mut View) -> Result<Roots, Error> {
    let project = view.places.project.clone();
    let is_home = project == view.places.home;
    if project.parent().is_none() {
        view.findings
            .notes
            .push("started in /, which is not a project, so no folder is writable".into());
        return Ok(Vec::new());
    }
    if is_home {
        view.findings.notes.push("started in the home: its dot-files stay private, and nothing new can be made at its top".into());
    }
    let shared = &Kind::Shared { write: !view.policy.read_only_project };
    require_grantable(view, &project, Source::Default)?;
    let rule =
        if view.policy.read_only_project { "the agent's read-only mode" } else { "the project" };
    let mut roots = show(view, &project, shared, &Rule::built_in(rule));
    if !is_home
        && let Some(repository) = Repository::at(&project)
        && !view.is_exposed(&repository.common_dir)
    {
        let folder = &repository.common_dir;
        if repository.points_back() && require_grantable(view, folder, Source::Default).is_ok() {
            roots.extend(show(view, folder, shared, &Rule::built_in("the project's repository")));
        } else if !view.policy.write.iter().any(|rule| folder.starts_with(&rule.value)) {
            view.findings.notes.push(format!(
                ".git points to {}, which does not point back; if that is this project's repository, add it with --allow-write",
                folder.display()
            ));
        }
    }
    note_jj_workspace(view);
    Ok(roots)
}

/// A second workspace of jj keeps its history in the first. A session can write the file that says
/// where, so the user must grant that.
fn note_jj_workspace(view: &mut View) {
    let follow = |file: PathBuf| {
        let target = String::from_utf8(read_no_symlinks(&file, 4096).ok()?).ok()?;
        file.parent()?.join(target.trim_end()).canonicalize().ok()
    };
    let Some(repository) = follow(view.places.project.join(".jj/repo")) else { return };
    let Some(git) = follow(repository.join("store/git_target")) else { return };
    let mut folders = vec![&repository];
    folders.extend((!git.starts_with(&repository)).then_some(&git));
    folders.retain(|folder| {
        !view.is_writable(folder)
            && !view.policy.write.iter().any(|it| folder.starts_with(&it.value))
    });
    let option = |folder: &&PathBuf| format!("--allow-write {}", view.places.quoted(folder));
    let options = Vec::from_iter(folders.iter().map(option)).join(" ");
    if !options.is_empty() {
        view.findings.notes.push(format!(
            ".jj/repo points outside the project; if that is this workspace's repository, add {options}"
        ));
    }
}

/// Exposes one granted path.
pub fn expose(view: &mut View, grant: &Sourced<PathBuf>, write: bool) -> Result<Roots, Error> {
    let route = fixed_route(view, &grant.value)?;
    require_grantable(view, &route.end, grant.source)?;
    let option = if write { "allow-write" } else { "allow-read" };
    let rule = grant.map(|path| format!("{option} {}", view.places.shorten(path)));
    let is_built_in = grant.source <= Source::Preset;
    let kind = if is_built_in && !write { Kind::System } else { Kind::Shared { write } };
    let holds_devices = !is_built_in && is_folder_of_devices(&route.end);
    let is_new_device =
        || !is_built_in && view.tree.node(&route.end).is_none() && is_writable_device(&route.end);
    if !write && (holds_devices || is_new_device()) {
        let reason = "a device cannot be read-only; use --allow-write for it".into();
        return Err(Error::Grant { path: route.end, reason });
    }
    if holds_devices {
        view.tree.insert(&route.end, Kind::Device, rule.clone());
        add_links(view, route.links, &rule);
        return Ok(Vec::new());
    }
    let roots = show(view, &route.end, &kind, &rule);
    add_links(view, route.links, &rule);
    Ok(roots)
}

/// The folder of the file at `path`, then the top of its repository. Neither is ever the home,
/// among its dot-entries, or a folder of which the sandbox has its own.
pub fn folders_around(view: &View, path: &Path) -> impl Iterator<Item = PathBuf> {
    let home = &view.places.home;
    let folder = if path.is_dir() { None } else { path.parent().map(Path::to_owned) };
    let repository = Repository::around(path).map(|repository| repository.top);
    let mut folders = Vec::from_iter(folder.into_iter().chain(repository));
    folders.dedup();
    folders.into_iter().filter(move |folder| {
        !home.starts_with(folder)
            && !folder.strip_prefix(home).is_ok_and(|rest| key(rest).starts_with(b"."))
            && !matches!(view.tree.zone_at(folder), Some(Zone::Scratch | Zone::Own))
            && require_grantable(view, folder, Source::Live).is_ok()
    })
}

/// Such as `/dev/dri`, but not `/dev/shm` or `/dev/pts`, which are file systems of their own.
fn is_folder_of_devices(path: &Path) -> bool {
    let file_system = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
    path.starts_with("/dev")
        && !path.starts_with("/dev/shm")
        && path.is_dir()
        && file_system(path) == file_system("/dev".as_ref())
}

fn is_writable_device(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|it| it.file_type().is_char_device() || it.file_type().is_block_device())
        && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Shows a secret as it is.
pub fn uncover(view: &mut View, grant: &Sourced<PathBuf>) -> Result<Roots, Error> {
    if let Some((file, key)) = Grant::file_and_key(&grant.value)
        && !grant.value.exists()
    {
        // No link is followed, so one that the sandbox plants cannot lead the grant elsewhere.
        view.rules.uncovered_keys.push((file, key.to_owned()));
        return Ok(Vec::new());
    }
    let real = Sourced { value: fixed_route(view, &grant.value)?.end, source: grant.source };
    let path = &real.value;
    if let Some(folder) = path.ancestors().skip(1).find(|folder| view.covers(folder)) {
        let reason = format!("all of {} is hidden; uncover that folder", folder.display());
        return Err(Error::Grant { path: path.clone(), reason });
    }
    let zone = view.tree.zone_at(path);
    if matches!(zone, Some(Zone::Hidden(Hidden::Secret) | Zone::Covered))
        || (zone == Some(Zone::System) && view.covers(path))
    {
        view.tree.remove(path);
    }
    view.findings.masked.retain(|masked| masked.path != *path);
    view.rules.uncovered.push(real.clone());
    if view.is_exposed(path) { Ok(Vec::new()) } else { expose(view, grant, false) }
}

/// Resolves the links on the way to `path`. Fails if a session could have changed one of them.
fn fixed_route(view: &View, path: &Path) -> Result<Route, Error> {
    let route = Route::to(path).map_err(Error::at(path))?;
    // Even in a read-only project, an earlier session or a checkout may have made the link.
    let is_in_project = |link: &Path| {
        link.starts_with(&view.places.project)
            && matches!(view.tree.zone(link), Zone::Shared { .. })
    };
    let mut links = route.links.iter().map(|(link, _)| link);
    let Some(link) = links.find(|link| view.is_writable(link) || is_in_project(link)) else {
        return Ok(route);
    };
    let (link, end) = (link.display(), route.end.display());
    let reason =
        format!("the sandbox can change the link {link}; if you mean its target, name {end}");
    Err(Error::Grant { path: path.to_owned(), reason })
}

fn require_grantable(view: &View, path: &Path, source: Source) -> Result<(), Error> {
    let reason = if path.starts_with(&view.places.vetto_home) {
        "it holds vetto's own records and grants".into()
    } else if path.starts_with("/proc") || path == Path::new("/dev") || path == Path::new("/run") {
        "the sandbox has its own; name one device, socket or folder in /dev or /run".into()
    } else if let Some(rule) = view.rules.denied_path_around(path, source) {
        format!("it is a secret ({}); only `--uncover` shows one", rule.value)
    } else {
        return Ok(());
    };
    Err(Error::Grant { path: path.to_owned(), reason })
}

/// Adds the node for `path`. The root and the home are shown child by child, and so is a folder
/// whose mount would hide a private folder of the running sandbox.
fn show(view: &mut View, path: &Path, kind: &Kind, rule: &Rule) -> Roots {
    let home = view.places.home.clone();
    let holds_private = || {
        view.tree.nodes().any(|(start, node)| {
            matches!(node.kind, Kind::Home | Kind::Scratch | Kind::Own | Kind::OwnFolder)
                && start.starts_with(path)
        })
    };
    if path == home || path.parent().is_none() || (rule.source == Source::Live && holds_private()) {
        return show_children(view, path, kind, rule);
    }
    let is_shown_already = match view.tree.zone(path) {
        Zone::Shared { write: true } => true,
        Zone::Shared { write: false } | Zone::System => *kind != Kind::Shared { write: true },
        _ => false,
    };
    let Ok(found) = fs::symlink_metadata(path).map(|found| found.file_type()) else {
        return Vec::new();
    };
    // A socket is hidden even in a shared folder, unless it has a node of its own.
    if is_shown_already && !found.is_socket() {
        return Vec::new();
    }
    let is_shared = *kind != Kind::System;
    let is_device = is_shared && (found.is_char_device() || found.is_block_device());
    view.tree.insert(path, if is_device { Kind::Device } else { kind.clone() }, rule.clone());
    let mut roots = Vec::from_iter((is_shared && found.is_dir()).then(|| path.to_owned()));
    if is_shared && home.starts_with(path) {
        roots.extend(show_children(view, &home, kind, rule));
    }
    roots
}

/// Leaves out the home's dot-entries, where programs keep their credentials.
fn show_children(view: &mut View, folder: &Path, kind: &Kind, rule: &Rule) -> Roots {
    let mut roots = Vec::new();
    for child in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, Ok(found)) = (child.path(), child.file_type()) else { continue };
        let is_private = match view.tree.zone_at(&path) {
            Some(zone) => matches!(zone, Zone::Scratch | Zone::Own),
            None => {
                folder == view.places.home && child.file_name().as_encoded_bytes().starts_with(b".")
            }
        };
        if is_private
            || path == Path::new("/sys")
            || require_grantable(view, &path, rule.source).is_err()
        {
            continue;
        }
        if let Ok(target) = fs::read_link(&path) {
            add_links(view, vec![(path, target)], rule);
        } else if found.is_dir() || found.is_file() {
            roots.extend(show(view, &path, kind, rule));
        }
    }
    roots
}

fn add_links(view: &mut View, links: Vec<(PathBuf, PathBuf)>, rule: &Rule) {
    for (path, target) in links {
        if !view.is_exposed(&path) {
            view.tree.insert_link(path, target, rule.clone());
        }
    }
}
