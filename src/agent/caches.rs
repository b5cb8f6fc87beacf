//! Finds the host's package caches and plugin folders, whose content a session may see.

use std::path::{Path, PathBuf};

use super::{Preset, TOOLCHAINS, add, path_inside, path_on_host, source};
use crate::policy::{Places, Policy};

pub struct Cache {
    /// Relative to the home.
    pub inside: PathBuf,
    /// Its real path on the host.
    pub host: PathBuf,
}

/// The caches of one session that exist on the host.
pub struct Caches {
    pub toolchains: Vec<Cache>,
    pub agent: Vec<Cache>,
    /// Files that the user's settings name by the host's path, which without mounts is not the copy's.
    originals: Vec<PathBuf>,
}

impl Caches {
    pub fn find(preset: Option<&Preset>, policy: &Policy, places: &Places) -> Self {
        let of = |preset: &Preset| {
            let paths = preset.caches.iter().flat_map(|path| parts(preset, path, policy, places));
            paths.filter_map(|inside| on_host(preset, inside, policy, places)).collect()
        };
        let originals = preset.iter().flat_map(|it| it.users.originals.clone()).collect();
        Self { toolchains: of(&TOOLCHAINS), agent: preset.map(of).unwrap_or_default(), originals }
    }

    /// For a home without mounts, where links lead to the host's caches.
    pub fn make_readable(&self, policy: &mut Policy) {
        let all = self.agent.iter().chain(&self.toolchains);
        add(&mut policy.read, all.map(|cache| cache.host.clone()).chain(self.originals.clone()));
    }
}

/// The cache at `path`, or without mounts the parts of it that the preset lists.
fn parts(preset: &Preset, path: &str, policy: &Policy, places: &Places) -> Vec<PathBuf> {
    let whole = path_inside(path, places);
    let listed = match preset.without_mounts.cache_parts.get(path) {
        Some(listed) if !policy.capabilities().mounts => listed,
        _ => return vec![whole],
    };
    let children = |top: PathBuf| {
        let entries = std::fs::read_dir(path_on_host(preset, &top, places)).into_iter().flatten();
        Vec::from_iter(entries.flatten().map(|entry| top.join(entry.file_name())))
    };
    let expand = |part: &String| match part.strip_suffix('*') {
        Some(parent) => children(whole.join(parent)),
        None => vec![whole.join(part)],
    };
    listed.iter().flat_map(expand).collect()
}

/// No part of a cache can be hidden, so a cache with a denied part is left out.
fn on_host(preset: &Preset, inside: PathBuf, policy: &Policy, places: &Places) -> Option<Cache> {
    let named = path_on_host(preset, &inside, places);
    let host = source(&named, policy, places)?;
    let mut denied = policy.deny.iter().map(|rule| Path::new(&rule.value));
    if !host.is_dir() || denied.any(|part| part.starts_with(&named) || part.starts_with(&host)) {
        return None;
    }
    Some(Cache { inside, host })
}
