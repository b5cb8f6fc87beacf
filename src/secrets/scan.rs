//! Adds to the tree the secret files that a scan finds.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use rustix::fs::FileType;

use super::classify::Hidden;
use super::examine::{Candidate, Examiner, Secret, is_dotenv};
use super::{git_crypt, git_files, without_credentials};
use crate::agent;
use crate::formats::MAX_BYTES;
use crate::fs::{Hit, identity_if_linked, read_no_symlinks, real_path};
use crate::git::Repository;
use crate::policy::view::{Kind, Zone};
use crate::policy::{Masked, Rule, Scan, Source, View};
use crate::redact::Redactor;

const MAX_NOTES: usize = 3;

/// The secrets that have other names too, by device and inode. Each comes with the path by which
/// it is loaded.
type HardLinked = HashMap<(u64, u64), (Secret, PathBuf)>;

/// The notes for the start on `hidden` values of the file at `path` that the session is likely to miss.
fn notes_on_stand_in(view: &View, path: &Path, hidden: &[Hidden]) -> Vec<String> {
    let View { policy, places, .. } = view;
    let option = |value: &Hidden| format!("--uncover {}:{}", places.shorten(path), value.key);
    let is_allowed = |port| policy.host_ports.iter().any(|it| Some(it.value) == port);
    let login = hidden.iter().find(|it| is_allowed(it.port)).map(|url| {
        let (key, option) = (&url.key, option(url));
        format!(
            "{key} names an allowed host port, but has a stand-in for its login; to log in, add {option}"
        )
    });

    let preset = policy.agent.as_deref().and_then(agent::find_preset);
    let in_project = path.strip_prefix(&places.project).ok();
    let is_agents = preset.zip(in_project).is_some_and(|(it, file)| it.setup.has_commands_in(file));
    let token = hidden.iter().filter(|_| is_agents).find_map(|value| {
        let who = match value.key.split_once('.')? {
            (table, _) if table.starts_with("mcp") => "an MCP server",
            ("env", name) if !policy.is_provider_key(name) => "every program that the agent runs",
            _ => return None,
        };
        Some(format!("{who} gets a stand-in; if it needs the real value, add {}", option(value)))
    });
    login.into_iter().chain(token).collect()
}

/// Covers those of `hits` that are secrets, the targets of links among them, and their hard links.
pub fn cover_found(scan: &mut Scan, hits: &[Hit], redactor: &Redactor) {
    let mut examiner = Examiner::new(redactor);
    let (mut hard_linked, mut in_history) = (HardLinked::default(), BTreeSet::new());
    for denied in &scan.view.rules.denied_paths {
        let secret = Secret { rule: denied.rule.clone(), stand_in: None, tracked: false };
        let entry = |&identity| (identity, (secret.clone(), denied.path.clone()));
        hard_linked.extend(denied.hard_linked.iter().map(entry));
    }
    let rules = &scan.view.rules;
    let named = hits
        .iter()
        .filter(|it| rules.secret_name(&it.path).or(rules.denied_by(&it.path, 0)).is_some());
    let mut pending: Vec<_> = named.rev().map(target_and_name).collect();
    let in_roots = |target: &Path| scan.roots().iter().any(|root| target.starts_with(root));
    let earlier = examiner.remembered(&scan.view).links().filter(|(target, _)| in_roots(target));
    // These come first, since the links of today may be a sandbox's.
    pending.extend(earlier.map(|(target, link)| (target.to_owned(), link.to_owned())));
    while !scan.is_too_large()
        && let Some((path, name)) = pending.pop()
    {
        let view = &scan.view;
        if matches!(view.tree.zone(&path), Zone::Shared { .. })
            && let Some(examined) =
                examiner.examine(view, Candidate { name: &name, ..Candidate::at(&path) })
            && let Ok(found) = path.symlink_metadata()
        {
            let notes = notes_on_stand_in(view, &path, &examined.hidden);
            scan.view.findings.notes.extend(notes);
            let (view, secret) = (&scan.view, examined.secret);
            if secret.tracked && secret.rule.source > Source::Default {
                in_history.insert(secret.rule.value.clone());
            }
            if found.is_dir() && secret.tracked {
                let inside = Scan::walk(view, std::slice::from_ref(&path), |_, _| true).hits;
                let files = inside.iter().filter(|it| it.kind != FileType::Directory);
                pending.extend(files.rev().map(target_and_name));
            } else {
                let entry = |identity| (identity, (secret.clone(), name.clone()));
                hard_linked.extend(identity_if_linked(&found).map(entry));
                cover(scan, &path, &name, secret);
            }
        }
    }
    for path in git_files::configs_among(&scan.view, hits) {
        if let Some(examined) = git_files::examine(&scan.view, &path, redactor) {
            let identity = path.metadata().ok().and_then(|found| identity_if_linked(&found));
            hard_linked.extend(identity.map(|it| (it, (examined.secret.clone(), path.clone()))));
            cover(scan, &path, &path, examined.secret);
        }
    }
    if !hard_linked.is_empty() {
        cover_hard_links(scan, &hard_linked, &mut examiner);
    }
    if scan.roots().contains(&scan.view.places.project) {
        cover_encrypted(scan, &mut examiner);
    }
    if !in_history.is_empty() {
        let rules = Vec::from_iter(in_history).join("`, `");
        scan.view.findings.notes.push(format!(
            "git tracks files under `{rules}`, so `git show` can still print what is committed"
        ));
    }
    let notes = &mut examiner.notes;
    if notes.len() > MAX_NOTES + 1 {
        let more = notes.drain(MAX_NOTES..).count();
        notes.push(format!("{more} more tracked files hold a credential or are denied"));
    }
    scan.view.findings.notes.append(notes);
    show_uncovered_keys(scan, &mut examiner);
}

fn target_and_name(Hit { path, kind }: &Hit) -> (PathBuf, PathBuf) {
    (if *kind == FileType::Symlink { real_path(path) } else { path.clone() }, path.clone())
}

/// Makes again the stand-ins of which the user has uncovered a key.
fn show_uncovered_keys(scan: &mut Scan, examiner: &mut Examiner) {
    let view = &scan.view;
    let has_keys = |it: &&Masked| view.rules.uncovered_keys(&it.path).next().is_some();
    for masked in Vec::from_iter(view.findings.masked.iter().filter(has_keys).cloned()) {
        if let Some(Secret { rule, stand_in: Some(content), .. }) =
            examiner.secret_at(&scan.view, &masked.path)
        {
            let (View { rules, places, findings, .. }, text) =
                (&mut scan.view, String::from_utf8_lossy(&content));
            let is_missing = |key: &&str| !key.split('.').all(|name| text.contains(name));
            for key in rules.uncovered_keys(&masked.path).filter(is_missing) {
                findings
                    .notes
                    .push(format!("{} has no key {key} to uncover", places.shorten(&masked.path)));
            }
            scan.view.tree.insert(&masked.path, Kind::Covered(Some(content)), rule);
        }
    }
}

/// Hides git-crypt's keys, and keeps the files that it has decrypted for version control.
fn cover_encrypted(scan: &mut Scan, examiner: &mut Examiner) {
    let Some(repository) = Repository::at(&scan.view.places.project) else { return };
    let (folders, rule) = (git_crypt::key_folders(&repository), Rule::built_in("git-crypt's keys"));
    if folders.is_empty() {
        return;
    }
    for folder in folders {
        if !scan.view.rules.is_uncovered(&folder, &rule) {
            scan.hide(&folder, rule.clone());
        }
    }
    let secret = Secret { rule: git_crypt::rule(), stand_in: None, tracked: true };
    for path in git_crypt::filtered_files(&scan.view, &repository) {
        if matches!(scan.view.tree.zone(&path), Zone::Shared { .. })
            && !scan.view.rules.is_uncovered(&path, &secret.rule)
            && examiner.is_encrypted(&path)
        {
            cover(scan, &path, &path, secret.clone());
        }
    }
}

/// Covers every other name of the `secrets`.
fn cover_hard_links(scan: &mut Scan, secrets: &HardLinked, examiner: &mut Examiner) {
    let inodes = HashSet::from_iter(secrets.keys().map(|&(_, inode)| inode));
    let hits = Scan::walk(&scan.view, scan.roots(), |_, inode| inodes.contains(&inode)).hits;
    for Hit { path, .. } in hits {
        if let Ok(found) = path.symlink_metadata()
            && let Some((secret, name)) = secrets.get(&(found.dev(), found.ino()))
            && matches!(scan.view.tree.zone(&path), Zone::Shared { .. })
            && !scan.view.rules.is_uncovered(&path, &secret.rule)
        {
            let name = if secret.stand_in.is_some() { name } else { &path };
            let secret = other_name(&scan.view, &path, secret, examiner);
            cover(scan, &path, name, secret);
        }
    }
}

/// What `secret` is under its other name `path`. If git tracks that, only git may read it.
fn other_name(view: &View, path: &Path, secret: &Secret, examiner: &mut Examiner) -> Secret {
    if path.metadata().is_ok_and(|found| examiner.is_tracked(view, path, &found)) {
        return Secret { rule: secret.rule.clone(), stand_in: None, tracked: true };
    }
    Secret { tracked: false, ..secret.clone() }
}

/// Adds the secret at `path`, which is loaded by `name`, to the view.
pub(super) fn cover(scan: &mut Scan, path: &Path, name: &Path, secret: Secret) {
    let enforced = scan.view.has_mounts() && (secret.stand_in.is_some() || !secret.tracked);
    let entry = masked(path, name, &secret, enforced);
    if !secret.tracked && secret.stand_in.is_none() {
        scan.hide(path, secret.rule);
        // `hide` lists the file too, without the link to it.
        let listed = scan.view.findings.masked.last_mut().filter(|it| it.path == path);
        return listed.into_iter().for_each(|it| it.link.clone_from(&entry.link));
    }
    scan.view.findings.masked.push(entry);
    scan.view.tree.insert(path, Kind::Covered(secret.stand_in), secret.rule);
}

pub(super) fn masked(path: &Path, name: &Path, secret: &Secret, enforced: bool) -> Masked {
    let by_default = secret.rule.source == Source::Default;
    Masked {
        path: path.to_owned(),
        link: (by_default && name != path).then(|| name.to_owned()),
        rule: secret.rule.clone(),
        enforced,
        tracked: secret.tracked,
        bound_to_place: !by_default || secret.tracked || !is_dotenv(path),
    }
}

/// Brings in the home files that the policy lists under `cover`, with their credentials taken out.
pub fn cover_home_files(scan: &mut Scan, redactor: &Redactor) {
    let policy = scan.view.policy.clone();
    for file in &policy.cover {
        let (view, path) = (&scan.view, &file.value);
        let Some(real) = agent::source(path, &policy, &view.places) else { continue };
        let rule = file.map(|path| format!("cover {}", view.places.shorten(path)));
        let Ok(content) = read_no_symlinks(&real, MAX_BYTES) else { continue };
        if view.rules.is_uncovered(&real, &rule)
            || view.rules.denied_path_around(&real, rule.source).is_some()
        {
            continue;
        }
        let made = without_credentials(&content);
        made.teach(redactor);
        let stand_in = made.content.into_bytes();
        // What a preset brings in is read by every run of its tool, and is no denial.
        if made.hidden.is_empty() || file.source == Source::Preset {
            scan.view.tree.insert(path, Kind::Substitute(stand_in), rule);
            continue;
        }
        let secret = Secret { rule, stand_in: Some(stand_in), tracked: false };
        if real != *path && view.is_exposed(&real) {
            let other = other_name(view, &real, &secret, &mut Examiner::new(redactor));
            cover(scan, &real, &real, other);
        }
        cover(scan, path, path, secret);
    }
}
