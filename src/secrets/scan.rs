//! Adds to the tree the secret files that a scan finds.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use rustix::fs::FileType;

use super::examine::{Examiner, MAX_BYTES, Secret};
use super::stand_in::{Credential, StandIn};
use crate::agent;
use crate::fs::{Hit, identity_if_linked, read_no_symlinks, real_path};
use crate::policy::view::{Kind, Zone};
use crate::policy::{Scan, Source};
use crate::redact::Redactor;

/// Covers those of `hits` that are secrets, the targets of links among them, and their hard links.
pub fn cover_found(scan: &mut Scan, hits: &[Hit], redactor: &Redactor) {
    let mut examiner = Examiner::new(redactor);
    let mut hard_linked = HashMap::default();
    for denied in &scan.view.rules.denied_paths {
        let secret = Secret { rule: denied.rule.clone(), stand_in: None, tracked: false };
        hard_linked.extend(denied.hard_linked.iter().map(|&identity| (identity, secret.clone())));
    }
    let mut pending: Vec<_> = hits.iter().rev().cloned().collect();
    while !scan.is_too_large()
        && let Some(Hit { path: name, kind }) = pending.pop()
    {
        let view = &scan.view;
        if view.rules.secret_name(&name).is_none() && view.rules.denied_by(&name, 0).is_none() {
            continue;
        }
        let path = if kind == FileType::Symlink { real_path(&name) } else { name.clone() };
        if matches!(view.tree.zone(&path), Zone::Shared { .. })
            && let Some(secret) = examiner.examine(view, &path, &name, None)
            && let Ok(found) = path.symlink_metadata()
        {
            if found.is_dir() && secret.tracked {
                let inside = Scan::walk(view, std::slice::from_ref(&path), |_, _| true).hits;
                pending
                    .extend(inside.into_iter().rev().filter(|it| it.kind != FileType::Directory));
            } else {
                hard_linked.extend(identity_if_linked(&found).map(|it| (it, secret.clone())));
                cover(scan, &path, secret);
            }
        }
    }
    if !hard_linked.is_empty() {
        cover_hard_links(scan, &hard_linked, &mut examiner);
    }
}

/// Covers every other name of the `secrets`, which are given by device and inode.
fn cover_hard_links(
    scan: &mut Scan,
    secrets: &HashMap<(u64, u64), Secret>,
    examiner: &mut Examiner,
) {
    let inodes = HashSet::from_iter(secrets.keys().map(|&(_, inode)| inode));
    let hits = Scan::walk(&scan.view, scan.roots(), |_, inode| inodes.contains(&inode)).hits;
    for Hit { path, .. } in hits {
        if let Ok(found) = path.symlink_metadata()
            && let Some(secret) = secrets.get(&(found.dev(), found.ino()))
            && matches!(scan.view.tree.zone(&path), Zone::Shared { .. })
            && !scan.view.rules.is_uncovered(&path, &secret.rule)
        {
            let tracked = examiner.is_tracked(&scan.view, &path, &found);
            cover(scan, &path, Secret { tracked, ..secret.clone() });
        }
    }
}

fn cover(scan: &mut Scan, path: &Path, secret: Secret) {
    if !secret.tracked && secret.stand_in.is_none() {
        return scan.hide(path, secret.rule);
    }
    let masked = secret.masked_at(path, !secret.tracked && scan.view.has_mounts());
    scan.view.findings.masked.push(masked);
    let mounted = if secret.tracked { None } else { secret.stand_in };
    scan.view.tree.insert(path, Kind::Covered(mounted), secret.rule);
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
        let made = StandIn::without_credentials(&content, redactor);
        let stand_in = made.content.into_bytes();
        // What a preset brings in is read by every run of its tool, and is no denial.
        if made.credential == Credential::None || file.source == Source::Preset {
            scan.view.tree.insert(path, Kind::Substitute(stand_in), rule);
            continue;
        }
        let secret = Secret { rule, stand_in: Some(stand_in), tracked: false };
        if real != *path && view.is_exposed(&real) {
            let is_tracked = |found| Examiner::new(redactor).is_tracked(view, &real, &found);
            let tracked = real.metadata().is_ok_and(is_tracked);
            cover(scan, &real, Secret { tracked, ..secret.clone() });
        }
        cover(scan, path, secret);
    }
}
