//! Decides which of the user's files may be copied into a session or shown to it. No path counts
//! that leads through a link which a session could have planted.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::fs::Route;
use crate::policy::pattern::Pattern;
use crate::policy::{Places, Policy, Rule, Source};

/// Folders in the home, and elsewhere, that hold the files of many programs.
const SHARED_IN_HOME: [&str; 4] = [".local/share", ".local/state", ".config", ".cache"];
const SHARED: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/root"];

/// The real path from which to copy the user's `path`, unless it is missing or denied.
pub fn source(path: &Path, policy: &Policy, places: &Places) -> Option<PathBuf> {
    let real = trusted_route(path, policy, places)?.end;
    let via_link = real != path;
    let is_link_denied = via_link && !may_copy(path, false, policy, places);
    (!is_link_denied && may_copy(&real, via_link, policy, places)).then_some(real)
}

/// Whether no rule denies the file at `real`. `via_link` says that a link led there.
pub fn may_copy(real: &Path, via_link: bool, policy: &Policy, places: &Places) -> bool {
    let denies = |rule: &Rule| match rule.source {
        // The default rules deny the agents' logins, which a preset must be able to copy. So they
        // apply only to where a link leads.
        Source::Default => via_link && rule.value.starts_with('/') && real.starts_with(&rule.value),
        _ => Pattern::new(&rule.value).is_ok_and(|rule| rule.covers(real.as_os_str().as_bytes())),
    };
    !real.starts_with(&places.vetto_home) && !policy.deny.iter().any(denies)
}

/// Whether `path` exists, and is neither a whole home nor a folder that many programs share.
pub fn may_show(path: &Path, policy: &Policy, places: &Places) -> bool {
    let is_too_wide = |real: PathBuf| {
        SHARED_IN_HOME.iter().any(|folder| places.home.join(folder).starts_with(&real))
            || real.parent() == Some(Path::new("/home"))
            || SHARED.iter().any(|folder| Path::new(folder).starts_with(&real))
    };
    unwritable_path(path, policy, places).is_some_and(|real| !is_too_wide(real))
}

/// The real path of `path`, unless it is missing or the session could change what is there.
pub fn unwritable_path(path: &Path, policy: &Policy, places: &Places) -> Option<PathBuf> {
    let real = trusted_route(path, policy, places)?.end;
    (!is_writable(&real, policy, places)).then_some(real)
}

/// Resolves the links in `path`, unless it is missing or the session could change one of them.
pub fn trusted_route(path: &Path, policy: &Policy, places: &Places) -> Option<Route> {
    // Most paths that are asked about are missing, which one call shows.
    fs::symlink_metadata(path).ok()?;
    let route = Route::to(path).ok()?;
    route.links.iter().all(|(link, _)| !is_writable(link, policy, places)).then_some(route)
}

/// Whether a session can change what is at `path`.
pub fn is_writable(path: &Path, policy: &Policy, places: &Places) -> bool {
    // A grant of the whole home leaves out the folders above it and its dot-entries.
    let is_dotted = |rest: &Path| rest.as_os_str().as_bytes().starts_with(b".");
    let is_left_out =
        || places.home.starts_with(path) || path.strip_prefix(&places.home).is_ok_and(is_dotted);
    // The root is never a project.
    let project = places.project.parent().is_some().then_some(&places.project);
    let mut tops = policy.write.iter().map(|rule| &rule.value).chain(project);
    tops.any(|top| path.starts_with(top) && !(places.home.starts_with(top) && is_left_out()))
}
