//! Lists the host's paths that appear in the private home. It changes no file.

use std::path::{Path, PathBuf};

use crate::policy::{Entry, Exposure, Policy};

/// What appears at a path of the home.
pub enum Shown<'a> {
    /// The host's file or folder, as the view exposes it.
    Entry(&'a Entry),
    /// A symbolic link with this target.
    Link(PathBuf),
}

/// The outermost of `entries` that lie in the home, each with its path relative to the home.
pub fn outermost<'a>(entries: &'a [Entry], policy: &Policy) -> Vec<(PathBuf, Shown<'a>)> {
    let mut shown = Vec::new();
    for entry in entries {
        let Ok(path) = entry.path.strip_prefix(&policy.home) else { continue };
        if path.as_os_str().is_empty() || covers(&shown, path) {
            continue;
        }
        let has_private_part = || policy.private.iter().any(|it| it.value.starts_with(&entry.path));
        match &entry.exposure {
            // On the host, a folder such as ~/.cargo is a link to elsewhere. The session has its own
            // folder there, with a link to each part that is shown.
            Exposure::Link(_) if has_private_part() && entry.path.is_dir() => {
                let Ok(real) = entry.path.canonicalize() else { continue };
                for part in entries {
                    let Ok(rest) = part.path.strip_prefix(&real) else { continue };
                    let path = PathBuf::from_iter(path.join(rest).components());
                    if !covers(&shown, &path) {
                        shown.push((path, Shown::Link(part.path.clone())));
                    }
                }
            }
            Exposure::Link(target) if policy.capabilities().mounts => {
                shown.push((path.into(), Shown::Link(target.clone())))
            }
            _ => shown.push((path.into(), Shown::Entry(entry))),
        }
    }
    shown
}

/// Whether `path` is at or beneath one of `shown`.
pub fn covers(shown: &[(PathBuf, Shown)], path: &Path) -> bool {
    shown.iter().any(|(above, _)| path.starts_with(above))
}
