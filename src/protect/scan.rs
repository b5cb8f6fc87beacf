//! Adds to the tree a read-only mount for each protected path that a scan finds.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::named;
use super::rules::{can_protect, protection};
use crate::fs::{Hit, key, real_path};
use crate::git::{self, Index, Repository, Role};
use crate::policy::pattern::literal;
use crate::policy::view::{Kind, Zone};
use crate::policy::{Error, Protection, Rule, Scan, View};
use crate::redact::Redactor;

/// Protects those of `hits` that the host runs, and what their settings and links name.
pub fn protect_found(scan: &mut Scan, hits: &[Hit], redactor: &Redactor) -> Result<(), Error> {
    let mut hits = hits.to_vec();
    let mut named = Vec::new();
    for Hit { path, kind } in &hits {
        if path.ends_with(".git") && scan.view.is_writable(path) {
            let repository = path.parent().and_then(Repository::at);
            named.extend(repository.iter().flat_map(|it| named::by_git(it, &scan.view, redactor)));
        } else if path.ends_with("commondir") && git::is_internal(key(path)) {
            keep_other_worktree(scan, path);
        } else if *kind == FileType::Symlink
            && let Some((Protection::Ancestor, rule)) = protection(&scan.view, path)
        {
            named.push((real_path(path), rule));
        }
    }
    // What a protected link leads to runs in its place, and may hold further links.
    let (tops, files) = loop {
        for (path, rule) in named.drain(..) {
            if can_protect(&scan.view, &path) {
                scan.protect(&literal(&path), rule)?;
                hits.extend(Hit::at(path));
            }
        }
        hits.sort_by(|a, b| a.path.cmp(&b.path));
        let tops = outermost(&scan.view, &hits);
        let files = files_in(&scan.view, &tops);
        named.extend(files.iter().filter_map(|link| named::by_link(link, &scan.view)));
        named.retain(|(path, _)| can_protect(&scan.view, path));
        if named.is_empty() {
            break (tops, files);
        }
    };
    scan.view.findings.protected_files.extend(files);
    for (Hit { path, kind }, rule) in tops {
        let nested = nested_repository_of(&scan.view, &path);
        scan.view.findings.nested_repositories.extend(nested);
        if scan.view.has_mounts()
            && matches!(kind, FileType::RegularFile | FileType::Directory | FileType::Symlink)
        {
            pin_folders_above(scan, &path, &rule);
            scan.view.tree.insert(&path, Kind::ReadOnly, rule);
        }
    }
    Ok(())
}

/// The protected files and links that exist now. Costs a walk.
pub fn find_protected_files(view: &View) -> Vec<PathBuf> {
    let writable = view.tree.nodes().filter(|(_, node)| node.kind == Kind::Shared { write: true });
    let roots: Vec<_> = writable.map(|(path, _)| path.to_owned()).collect();
    let hits = Scan::walk(view, &roots, |name, _| view.rules.may_protect(name)).hits;
    files_in(view, &outermost(view, &hits))
}

/// Those of `hits` that are protected, and lie in no other that is. `.git` only if it is a file.
fn outermost(view: &View, hits: &[Hit]) -> Vec<(Hit, Rule)> {
    let mut tops: Vec<(Hit, Rule)> = Vec::new();
    for hit in hits {
        if tops.last().is_some_and(|(top, _)| hit.path.starts_with(&top.path)) {
            continue;
        }
        match protection(view, &hit.path) {
            None | Some((Protection::Ancestor, _)) => {}
            Some((Protection::Git(Role::Pointer | Role::Config), _))
                if hit.kind == FileType::Directory => {}
            Some((_, rule)) => tops.push((hit.clone(), rule)),
        }
    }
    tops
}

fn files_in(view: &View, tops: &[(Hit, Rule)]) -> Vec<PathBuf> {
    let tops = tops.iter().map(|(hit, _)| hit.clone());
    let (folders, files): (Vec<_>, Vec<_>) = tops.partition(|it| it.kind == FileType::Directory);
    let folders: Vec<_> = folders.into_iter().map(|hit| hit.path).collect();
    let beneath = Scan::walk(view, &folders, |name, _| !git::is_sample(name)).hits;
    let all = files.into_iter().chain(beneath);
    let kept = all.filter(|hit| matches!(hit.kind, FileType::RegularFile | FileType::Symlink));
    kept.map(|hit| hit.path).filter(|path| protection(view, path).is_some()).collect()
}

/// The nested repository that the protected file at `path` marks, if it marks one.
fn nested_repository_of(view: &View, path: &Path) -> Option<PathBuf> {
    let git = match protection(view, path) {
        Some((Protection::Git(Role::Config), _)) if path.ends_with("config") => path.parent()?,
        _ if path.ends_with(".git") => path,
        _ => return None,
    };
    let relative = git.strip_prefix(&view.places.project).ok()?;
    (relative != Path::new(".git") && relative != Path::new("")).then(|| git.to_owned())
}

/// Tells the user if git is going to run into mounts that only watching gets it past.
pub fn warn_of_unwatched_checkouts(scan: &mut Scan) {
    let view = &scan.view;
    if !view.has_mounts() || view.capabilities.intercepts_calls {
        return;
    }
    let project = &view.places.project;
    let files = view.findings.protected_files.iter();
    let mut files = files.filter(|it| !git::is_internal(key(it))).peekable();
    let repository = files.peek().and_then(|_| Repository::at(project));
    let index = repository.map(|it| Index::of(&it)).unwrap_or_default();
    if let Some(path) = files.find(|path| index.tracks(path)) {
        let note = format!(
            "without full observation git cannot replace protected files such as {}; a switch, merge or pull that changes one stops halfway, so do it on the host",
            path.strip_prefix(project).unwrap_or(path).display()
        );
        scan.view.findings.notes.push(note);
    }
}

/// `git worktree prune` would take a worktree that is out of sight for one that is gone, so an
/// empty file stands where its `.git` is.
fn keep_other_worktree(scan: &mut Scan, commondir: &Path) {
    let Some(path) = git::follow(&commondir.with_file_name("gitdir")) else { return };
    let unseen = matches!(scan.view.tree.zone(&path), Zone::Outside | Zone::Home | Zone::Scratch);
    if scan.view.has_mounts() && unseen && path.ends_with(".git") && path.is_file() {
        scan.view.tree.insert(
            &path,
            Kind::Substitute(Vec::new()),
            Rule::built_in("another worktree"),
        );
    }
}

/// A mount point cannot be renamed, so `.git` or `.claude` cannot be swapped for a copy. Other
/// folders get no mount, since nothing can be renamed across a mount's edge.
fn pin_folders_above(scan: &mut Scan, path: &Path, rule: &Rule) {
    let start = scan.view.tree.locate(path).start;
    for folder in path.ancestors().skip(1).take_while(|folder| key(folder).len() > start) {
        let needs_pin = if git::is_named_git_dir(key(folder)) {
            !folder.ancestors().take(2).any(|it| it.ends_with("worktrees"))
        } else {
            folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                && scan.view.rules.leads_to_protected(folder).is_some()
        };
        if needs_pin && scan.view.tree.node(folder).is_none() {
            scan.view.tree.insert(folder, Kind::Pinned, rule.clone());
        }
    }
}
