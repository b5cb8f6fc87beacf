//! Adds to the tree a read-only mount for each protected path that a scan finds.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::named::{Named, Stamp};
use super::rules::{can_protect, is_by_name, protection};
use crate::fs::{Hit, has_no_links, identity_if_linked, key, normalize};
use crate::git::{self, Index, Repository, Role, repository_marked_by};
use crate::policy::pattern::literal;
use crate::policy::view::{Kind, Zone};
use crate::policy::{Error, Protection, Rule, Scan, View};
use crate::redact::Redactor;

/// The kernel's limit on the symbolic links in one path.
const MAX_LINKS: usize = 40;

/// Protects those of `hits` that the host runs, and what their settings and links name.
pub fn protect_found(scan: &mut Scan, hits: &[Hit], redactor: &Redactor) -> Result<(), Error> {
    for Hit { path, .. } in hits {
        if path.ends_with("commondir") && git::is_internal(key(path)) {
            keep_other_worktree(scan, path);
        }
    }
    let tops = outermost(&scan.view, hits);
    let seen = hits.iter().map(|hit| hit.path.clone()).collect();
    protect_named(scan, seen, tops, redactor).map(drop)
}

/// Mounts `tops`, and protects what is named by the user's settings, and by the protected files
/// that the view knows or that are among `seen`. Returns the stamps of the settings files.
pub(super) fn protect_named(
    scan: &mut Scan,
    mut seen: Vec<PathBuf>,
    mut tops: Vec<(Hit, Rule)>,
    redactor: &Redactor,
) -> Result<BTreeMap<PathBuf, Stamp>, Error> {
    let before = scan.view.clone();
    seen.extend_from_slice(&before.findings.protected_files);
    // A file with a secret in it is covered instead, and its commands count all the same.
    let is_covered = |path: &Path| before.tree.zone(path) == Zone::Covered;
    seen.retain(|path| protection(&before, path).is_some() || is_covered(path));
    let mut named = Named::new(&before);
    named.read_git(seen.iter().filter_map(|path| repository_marked_by(path)).collect(), redactor);
    named.read_usual_files();
    seen.iter().for_each(|path| named.read(path));
    let mut paths = Vec::from_iter(seen.iter().filter_map(|path| link_target(&before, path)));
    let mut files = files_in(&before, &tops);
    // What is named may be a link, or hold links and further settings.
    loop {
        files.iter().for_each(|file| named.read(file));
        paths.extend(std::mem::take(&mut named.paths));
        paths.extend(files.iter().filter_map(|file| link_target(&scan.view, file)));
        paths.extend(other_names(&scan.view, &files));
        scan.view.findings.protected_files.append(&mut files);
        let mut hits = Vec::new();
        for (path, rule) in paths.drain(..) {
            for (path, is_direct) in spellings(path) {
                if can_protect(&scan.view, &path) {
                    scan.protect(&literal(&path), rule.clone())?;
                    hits.extend(Hit::at(path).filter(|_| is_direct));
                }
            }
        }
        mount_read_only(scan, tops);
        if hits.is_empty() {
            break;
        }
        hits.sort_by(|a, b| a.path.cmp(&b.path));
        tops = outermost(&scan.view, &hits);
        files = files_in(&scan.view, &tops);
    }
    scan.view.findings.protected_files.sort();
    scan.view.findings.protected_files.dedup();
    Ok(named.stamps)
}

/// Whether the link or the tool's settings at `path` name something that is not protected yet.
pub(super) fn names_unprotected(view: &View, path: &Path) -> bool {
    let mut named = Named::new(view);
    named.read(path);
    let paths = named.paths.into_iter().chain(link_target(view, path));
    paths.flat_map(|(path, _)| spellings(path)).any(|(path, _)| can_protect(view, &path))
}

/// `path`, and what it becomes as each link in it is followed. With each comes whether no folder
/// in it is a link.
fn spellings(mut path: PathBuf) -> Vec<(PathBuf, bool)> {
    let mut all = Vec::new();
    while all.len() < MAX_LINKS {
        let links = path.ancestors().filter_map(|start| Some((start, start.read_link().ok()?)));
        let link = if has_no_links(&path) { None } else { links.last() };
        all.push((path.clone(), link.as_ref().is_none_or(|(start, _)| *start == path)));
        let Some((start, target)) = link else { break };
        let rest = path.strip_prefix(start).unwrap_or(&path);
        path = normalize(&start.with_file_name("").join(target).join(rest));
    }
    all
}

/// What the protected `link` leads to, if it is a link. That runs in its place.
fn link_target(view: &View, link: &Path) -> Option<(PathBuf, Rule)> {
    let target = normalize(&link.parent()?.join(link.read_link().ok()?));
    // `scripts -> tools` merely leads to a script, and the rest of `tools` is ordinary work.
    let is_on_the_way = || {
        let rule = view.rules.leads_to_protected(link);
        view.rules.protected_by(link, 0).is_none() && rule.is_some_and(|it| !is_by_name(it))
    };
    if link.ends_with(".git") || is_on_the_way() {
        return None;
    }
    Some((target, Rule::built_in(format!("{} links to it", view.places.shorten(link)))))
}

/// The hard links to `files`. Costs a walk if there are any.
fn other_names(view: &View, files: &[PathBuf]) -> Vec<(PathBuf, Rule)> {
    let identity = |path: &PathBuf| identity_if_linked(&path.symlink_metadata().ok()?);
    let linked: HashSet<_> = files.iter().filter_map(identity).collect();
    if linked.is_empty() {
        return Vec::new();
    }
    let inodes: HashSet<_> = linked.iter().map(|&(_, inode)| inode).collect();
    let hits = Scan::walk(view, &writable_roots(view), |_, inode| inodes.contains(&inode)).hits;
    let paths = hits.into_iter().map(|hit| hit.path);
    let same = paths.filter(|path| identity(path).is_some_and(|it| linked.contains(&it)));
    same.map(|path| (path, Rule::built_in("it is a hard link to a protected file"))).collect()
}

fn mount_read_only(scan: &mut Scan, tops: Vec<(Hit, Rule)>) {
    for (Hit { path, kind }, rule) in tops {
        if scan.view.has_mounts()
            && matches!(kind, FileType::RegularFile | FileType::Directory | FileType::Symlink)
        {
            pin_folders_above(scan, &path, &rule);
            // A stand-in is read-only already.
            if scan.view.tree.zone_at(&path) != Some(Zone::Covered) {
                scan.view.tree.insert(&path, Kind::ReadOnly, rule);
            }
        }
    }
}

/// The protected files and links that exist now. Costs a walk.
pub fn find_protected_files(view: &View) -> Vec<PathBuf> {
    let hits = Scan::walk(view, &writable_roots(view), |name, _| view.rules.may_protect(name)).hits;
    files_in(view, &outermost(view, &hits))
}

fn writable_roots(view: &View) -> Vec<PathBuf> {
    let writable = view.tree.nodes().filter(|(_, node)| node.kind == Kind::Shared { write: true });
    writable.map(|(path, _)| path.to_owned()).collect()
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
