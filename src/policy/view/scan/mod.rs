//! Builds a [`View`] by looking at the host.
//!
//! The caller runs the stages in order: [`Scan::new`] or [`Scan::widen`] brings paths into sight,
//! [`Scan::search`] walks them once, `secrets` and `protect` add their nodes for what the walk
//! found, and [`Scan::finish`] derives the mounts.

mod denied;
mod grants;

use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FileType, OFlags};

use super::spelling::{self, Spellings};
use super::{Findings, Hidden, Kind, Rules, Tree, View, Zone, mounts};
use crate::fs::{self, Found, Hit, Listings, key, open_no_symlinks};
use crate::git;
use crate::policy::pattern::fixed_start;
use crate::policy::{Error, Grant, Hint, Places, Policy, Rule, Source, Sourced};
use crate::sys::procfs::own_name;

/// Nearly every node is a mount, and the kernel slows down long before its own limit.
const MAX_NODES: usize = 20_000;

const DEVICES: [&str; 13] = [
    "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm", "fd", "stdin",
    "stdout", "stderr",
];

pub struct Scan {
    /// The view so far. Its entries are not up to date until [`Scan::finish`].
    pub view: View,
    /// The shared folders that this scan brought into sight.
    roots: Vec<PathBuf>,
    /// A path in a shared folder that this scan uncovered, and that may have to be protected now.
    uncovered: Option<Hit>,
}

impl Scan {
    /// Starts with the project and all that `policy` grants.
    pub fn new(policy: &Policy, places: &Places, hints: Vec<Hint>) -> Result<Self, Error> {
        let mut view = View {
            policy: Arc::new(policy.clone()),
            places: places.clone(),
            capabilities: policy.capabilities(),
            tree: private_folders(policy, places),
            rules: Rules::new(policy),
            findings: Findings::default(),
            listings: Listings::load(places.store().join("listings-1"), &places.project)
                .map(Arc::new),
            hints: hints.into(),
            own_home: None,
            entries: Vec::new(),
            spellings: Spellings::default(),
        };
        for rule in &policy.deny {
            let named = rule.map(|pattern| format!("deny {}", places.shorten(Path::new(pattern))));
            let (start, wildcards) = fixed_start(&rule.value);
            if start.is_absolute() && wildcards.is_empty() {
                view.rules.denied_paths.extend(denied::with_link_targets(&start, named, places));
            } else if rule.source == Source::Default {
                view.rules.secret_names.add(&rule.value, named)?;
            } else {
                view.rules.denied.add(&rule.value, named)?;
            }
        }
        let mut scan = Self { view, roots: Vec::new(), uncovered: None };
        for rule in &policy.protect {
            scan.protect(&rule.value, rule.map(|pattern| format!("protect {pattern}")))?;
        }
        scan.roots = grants::expose_all(&mut scan.view)?;
        Ok(scan)
    }

    /// Starts from a finished view, to add to it.
    pub fn resume(view: &View) -> Self {
        Self { view: view.clone(), roots: Vec::new(), uncovered: None }
    }

    /// Starts from a finished view, with `grant` added. Fails if the path cannot be granted.
    pub fn widen(view: &View, grant: &Grant) -> Result<Self, Error> {
        let mut view = view.clone();
        let live = |path: &PathBuf| Sourced { value: path.clone(), source: Source::Live };
        let mut roots = match grant {
            Grant::Read(path) => grants::expose(&mut view, &live(path), false)?,
            Grant::Write(path) => grants::expose(&mut view, &live(path), true)?,
            Grant::Uncover(path) => grants::uncover(&mut view, &live(path))?,
            _ => Vec::new(),
        };
        let uncovered = match grant {
            Grant::Uncover(path) if view.is_writable(path) => Hit::at(path.clone()),
            _ => None,
        };
        roots.extend(
            uncovered.iter().filter(|it| it.kind == FileType::Directory).map(|it| it.path.clone()),
        );
        Ok(Self { view, roots, uncovered })
    }

    /// The same access as `grant` to the whole folder, and to the whole repository, around its
    /// path, as far as those can be granted.
    pub fn wider(view: &View, grant: &Grant) -> Vec<Grant> {
        match grant {
            Grant::Read(path) => grants::folders_around(view, path).map(Grant::Read).collect(),
            Grant::Write(path) => grants::folders_around(view, path).map(Grant::Write).collect(),
            _ => Vec::new(),
        }
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// Hides the denied paths, walks the new shared folders, and hides the host's sockets in them.
    /// Returns every entry whose name a rule may match, sorted by path.
    pub fn search(&mut self) -> Result<Vec<Hit>, Error> {
        for root in &self.roots {
            if !fs::ignores_case(root, self.view.is_writable(root)) {
                continue;
            }
            self.view.rules.ignore_case()?;
            if !spelling::mounts_cover_all(root) {
                self.view.findings.uncovered_spellings = Some(root.clone());
            }
        }
        denied::hide_all(&mut self.view);
        let rules = &self.view.rules;
        let mut found = Self::walk(&self.view, &self.roots, |name, _| rules.may_match(name));
        found.hits.splice(..0, self.uncovered.take());
        self.view.findings.files_scanned += found.files;
        for folder in &found.closed {
            let why = "cannot be searched for secrets: it needs `chmod u+rx` or a shorter path, or reading it failed";
            if *folder == self.view.places.project {
                return Err(Error::Invalid(format!("{} {why}", folder.display())));
            }
            self.hide(folder, Rule::built_in(format!("it {why}")));
        }
        for Hit { path, .. } in found.hits.iter().filter(|hit| hit.kind == FileType::Socket) {
            let tree = &self.view.tree;
            let is_granted_by_name = tree.zone_at(path).is_some();
            if matches!(tree.zone(path), Zone::Shared { .. })
                && !is_granted_by_name
                && !(tree.is_writable(path) && is_stale_socket(path))
            {
                let rule = Rule::built_in("a socket of the host");
                denied::hide(&mut self.view, path, Hidden::Socket, rule);
            }
        }
        Ok(found.hits)
    }

    /// Every socket beneath `roots`, and every entry whose name and inode are `wanted`. Stays out
    /// of git's objects and of other zones: a shared one is a root of its own.
    pub fn walk(
        view: &View,
        roots: &[PathBuf],
        wanted: impl Fn(&[u8], u64) -> bool + Sync,
    ) -> Found {
        let enters =
            |path: &Path| !git::holds_objects(key(path)) && view.tree.zone_at(path).is_none();
        fs::walk(roots, view.listings.as_deref(), wanted, enters)
    }

    /// Refuses all access to `path`, as a secret.
    pub fn hide(&mut self, path: &Path, rule: Rule) {
        denied::hide(&mut self.view, path, Hidden::Secret, rule);
    }

    /// Protects the paths that match `pattern`.
    pub fn protect(&mut self, pattern: &str, rule: Rule) -> Result<(), Error> {
        self.view.rules.protect(pattern, rule, &self.view.places.project)
    }

    /// Without mounts: gives the sandbox these folders of the host as its home and its `/tmp`.
    pub fn redirect(&mut self, home: &Path, temporary: &Path) {
        self.view.own_home = Some(home.to_owned());
        for folder in [home, temporary] {
            self.view.tree.insert(folder, Kind::OwnFolder, Rule::built_in("the sandbox's own"));
        }
    }

    /// Whether the tree has more nodes than [`Scan::finish`] accepts.
    pub fn is_too_large(&self) -> bool {
        self.view.tree.nodes().len() > MAX_NODES
    }

    pub fn finish(self) -> Result<View, Error> {
        let too_large = self.is_too_large();
        let mut view = self.view;
        if !view.has_mounts() {
            denied::find_allowed_parts(&mut view);
        }
        view.entries = mounts::derive(&view.tree);
        if view.rules.ignores_case {
            view.spellings = Spellings::of(&view.tree);
        }
        if too_large {
            let rule = &view.entries[view.entries.len() / 2].rule.value;
            return Err(Error::Invalid(format!(
                "more than {MAX_NODES} paths would each need a mount ({rule}); deny their folder instead"
            )));
        }
        Ok(view)
    }
}

/// A tree of the folders of which the sandbox has its own.
fn private_folders(policy: &Policy, places: &Places) -> Tree {
    let mut tree = Tree::new();
    for folder in ["/tmp", "/var/tmp", "/run", "/dev"] {
        tree.insert(
            Path::new(folder),
            Kind::Scratch,
            Rule::built_in(format!("{folder} is private")),
        );
    }
    for own in DEVICES.iter().map(|name| Path::new("/dev").join(name)).chain(["/proc".into()]) {
        tree.insert(&own, Kind::Own, Rule::built_in("the sandbox's own"));
    }
    tree.insert(&places.home, Kind::Home, Rule::built_in("the home is private"));
    for private in &policy.private {
        tree.insert(&private.value, Kind::Own, private.map(|_| "the sandbox's own".into()));
    }
    tree
}

/// Whether nothing is bound to the socket at `path`, so that a server inside may take its place.
/// A datagram socket finds that out without the other end noticing.
fn is_stale_socket(path: &Path) -> bool {
    let connect = || {
        // By descriptor, since a socket's address is too short for a deep path.
        let open = open_no_symlinks(path, OFlags::PATH)?;
        UnixDatagram::unbound()?.connect(own_name(&open))
    };
    connect().is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}
