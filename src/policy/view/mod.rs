//! The file system as the sandbox sees it.
//!
//! A [`Scan`] looks at the host, and fills one [`Tree`]. The kernel's mounts are derived from that
//! tree (`mounts`), and the observer's verdicts are read from it (`check`), so the two agree.

mod check;
mod mounts;
mod refusal;
mod rules;
mod scan;
mod spelling;
mod tree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub use rules::{Protection, Rules, is_dependency, original_name};
pub use scan::Scan;
pub use tree::{Hidden, Kind, Tree, Zone};

use super::{
    Access, Capabilities, Entry, Exposure, Hint, Places, Policy, Refusal, Rule, Source, Verdict,
};
use crate::fs::key;
use crate::git;

/// The start of the name of the folder in `$VETTO_HOME` that holds a session's drafts.
pub const DRAFTS_PREFIX: &str = ".drafts-";

/// A secret that the sandbox does not see as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Masked {
    pub path: PathBuf,
    /// The link to it by whose name it is a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<PathBuf>,
    pub rule: Rule,
    /// A mount hides it. Otherwise hiding it rests on watching.
    pub enforced: bool,
    /// Git tracks it.
    pub tracked: bool,
    /// Only its place marks it as a secret, so no folder above it may be moved.
    pub bound_to_place: bool,
}

/// What the scan found besides the tree.
#[derive(Clone, Default)]
pub struct Findings {
    pub files_scanned: u64,
    pub masked: Vec<Masked>,
    /// The protected files and links.
    pub protected_files: Vec<PathBuf>,
    /// A shared folder in which another spelling of a name gets past the mount on it.
    pub uncovered_spellings: Option<PathBuf>,
    /// What the user should know, such as grants that were left out.
    pub notes: Vec<String>,
}

/// The result of a [`Scan`]. It never changes: a grant makes a new one.
#[derive(Clone)]
pub struct View {
    pub policy: Arc<Policy>,
    pub places: Places,
    pub capabilities: Capabilities,
    pub tree: Tree,
    pub rules: Rules,
    pub findings: Findings,
    /// The names in the project's folders, as far as an earlier launch has kept them.
    #[cfg(target_os = "linux")]
    pub listings: Option<Arc<crate::fs::Listings>>,
    hints: Arc<[Hint]>,
    /// Where `$HOME` points when there are no mounts.
    own_home: Option<PathBuf>,
    /// Derived from the tree when the scan finishes.
    entries: Vec<Entry>,
    /// Empty unless a shared folder ignores letter case.
    spellings: spelling::Spellings,
}

impl View {
    /// What the policy says when `program` tries `access` on `path`, which is absolute and holds
    /// no link.
    #[inline]
    pub fn check(&self, path: &Path, access: Access, program: &str) -> Verdict {
        check::verdict(refusal::Attempt { view: self, path, access, program })
    }

    /// The refusal of `path` if it is a guarded path in another letter case, and a shared folder
    /// ignores case. [`Self::check`] knows only the one spelling.
    #[inline]
    pub fn check_spelling(&self, path: &Path, access: Access, program: &str) -> Option<Refusal> {
        let attempt = refusal::Attempt { view: self, path, access, program };
        if self.rules.ignores_case { spelling::refusal(attempt) } else { None }
    }

    /// The refusal to record when a guard hook, run by `program`, misses the host's `path`. Files
    /// that are named after the hook count too, though they raise no alarm for other programs.
    pub fn missed_by_guard(&self, path: &Path, program: &str) -> Option<Refusal> {
        let attempt = refusal::Attempt { view: self, path, access: Access::Read, program };
        let rule = Rule::built_in("a guard hook missed it, and may let everything through");
        let mut refusal = match self.tree.zone(path) {
            Zone::Shared { .. } | Zone::System | Zone::Covered => return None,
            Zone::Hidden(Hidden::VettoHome) => Refusal { fix: None, ..attempt.refusal(&rule) },
            Zone::Hidden(Hidden::Secret) => attempt.secret_refusal(&rule),
            _ => attempt.refusal(&rule),
        };
        // Every tool that the hook runs looks for its cache and its start-up files.
        refusal.expected |= self.tree.zone(path) == Zone::Own;
        Some(refusal)
    }

    /// What to mount, or without mounts to allow, parents first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entry at exactly `path`.
    pub fn entry(&self, path: &Path) -> Option<&Entry> {
        mounts::find(&self.entries, path)
    }

    /// What to mount in a running sandbox that has the view `old`, so that it has this one.
    pub fn entries_since(&self, old: &Self) -> Vec<Entry> {
        mounts::added(&old.entries, &self.entries)
    }

    /// The read-only mount that keeps the sandbox from changing `path`.
    pub fn read_only_mount(&self, path: &Path) -> Option<&Entry> {
        let innermost = path.ancestors().find_map(|start| self.entry(start));
        innermost.filter(|entry| entry.exposure == Exposure::Read && self.has_mounts())
    }

    pub fn has_mounts(&self) -> bool {
        self.capabilities.mounts
    }

    /// Whether a mount hides the host's file at `path`.
    pub fn covers(&self, path: &Path) -> bool {
        let hides = |kind: &Kind| {
            matches!(
                kind,
                Kind::Substitute(_) | Kind::Covered(Some(_)) | Kind::Hidden { in_sight: true, .. }
            )
        };
        self.has_mounts() && self.tree.node(path).is_some_and(|node| hides(&node.kind))
    }

    /// See [`Tree::leads_out`].
    pub fn leads_out(&self, folder: &Path) -> bool {
        self.tree.leads_out(folder)
    }

    /// See [`Tree::is_writable`].
    pub fn is_writable(&self, path: &Path) -> bool {
        self.tree.is_writable(path)
    }

    /// See [`Tree::is_exposed`].
    pub fn is_exposed(&self, path: &Path) -> bool {
        self.tree.is_exposed(path)
    }

    /// Whether `path` is part of the history of the project's own repository.
    pub fn is_history(&self, path: &Path) -> bool {
        let at = self.tree.locate(path);
        let relative = &key(path)[at.start..];
        let in_git_dir = if self.places.project.as_os_str().len() == at.start
            && path.starts_with(&self.places.project)
        {
            relative.strip_prefix(b"/.git")
        } else {
            // The only other writable zone that no layer asks for is a linked worktree's repository.
            (at.zone == Zone::Shared { write: true } && at.rule.source == Source::Default)
                .then_some(relative)
        };
        in_git_dir.is_some_and(git::is_history)
    }

    /// The rule whose zone `path` lies in.
    pub fn rule_for(&self, path: &Path) -> &Rule {
        self.tree.locate(path).rule
    }

    /// The host's counterpart of `path`, if that lies in the redirected home.
    pub fn in_hosts_home(&self, path: &Path) -> Option<PathBuf> {
        Some(self.places.home.join(path.strip_prefix(self.own_home.as_ref()?).ok()?))
    }

    /// The hidden path of the host that `path` stands for, if it lies in the redirected home.
    /// Dot-entries there are the sandbox's own, but for the secret stores.
    pub fn hidden_behind(&self, path: &Path) -> Option<PathBuf> {
        let real = self.in_hosts_home(path)?;
        let at = self.tree.locate(&real);
        let is_users_file = at.zone == Zone::Home
            && !self.leads_out(&real)
            && !key(&real)[at.start..].starts_with(b"/.");
        (is_users_file || at.zone == Zone::Hidden(Hidden::Secret)).then_some(real)
    }
}
