//! The file system as the sandbox sees it. One structure gives both the kernel's rules and the
//! observer's verdicts, so that the two agree.

mod check;
mod expose;
mod protect;
mod secrets;
mod stores;
#[cfg(test)]
mod tests;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

pub use protect::Protection;
pub use secrets::Secret;

use super::pattern::{Patterns, fixed_start};
use super::{Entry, Error, Exposure, Grant, Places, Policy, Rule, Source, Sourced, Tier};
use crate::fs::{ancestors, key};
use crate::redact::Redactor;

/// What lies at and beneath a path, up to the next zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Zone {
    /// Not in sight.
    Outside,
    /// The private home.
    Home,
    /// A private folder in place of the host's, such as `/tmp`.
    Scratch,
    /// Wholly the sandbox's own, with nothing of the host's to miss.
    Own,
    /// Read-only and not recorded: system folders and toolchains.
    System,
    /// The project or a granted path: recorded, and searched for secrets.
    Shared { write: bool },
    /// A secret store or a denied path.
    Secret,
    /// `$VETTO_HOME`, which nothing can grant.
    Sealed,
    /// A socket of the host in a shared folder.
    Socket,
    /// A secret file with a stand-in.
    Covered,
}

#[derive(Clone, Debug)]
struct Node {
    zone: Zone,
    rule: Rule,
}

/// What the look at the project found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stats {
    pub files_scanned: u64,
    pub secrets_found: u64,
    pub protected_paths: u64,
}

/// A secret that the sandbox does not see as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Masked {
    pub path: PathBuf,
    pub rule: Rule,
    /// The kernel holds it. Otherwise it rests on watching.
    pub enforced: bool,
    /// Git tracks it, and reads it as it is.
    pub tracked: bool,
}

#[derive(Clone)]
pub struct View {
    policy: Arc<Policy>,
    places: Places,
    redactor: Redactor,
    zones: HashMap<Box<[u8]>, Node>,
    outside: Node,
    /// Where `$HOME` points on a tier without mounts.
    own_home: Option<PathBuf>,
    /// The folders that exist inside only because a zone lies beneath them.
    ways: HashSet<Box<[u8]>>,
    /// Sorted by path, so parents come first.
    entries: Vec<Entry>,
    stores: Vec<stores::Store>,
    /// The built-in names of secret files, whose content has the last word.
    secret_names: Patterns<Rule>,
    denied: Patterns<Rule>,
    protected: Patterns<Rule>,
    /// The folders that lead to protected files.
    protected_ways: Patterns<Rule>,
    uncovered: Vec<Sourced<PathBuf>>,
    probes: Arc<[check::Expected]>,
    masked: Vec<Masked>,
    protected_files: Vec<PathBuf>,
    /// See [`Self::nested_repository`].
    nested: Vec<PathBuf>,
    files_scanned: u64,
    notes: Vec<String>,
}

/// Each entry is a mount, and the kernel slows down long before its own limit.
const MAX_ENTRIES: usize = 20_000;

const DEVICES: [&str; 13] = [
    "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm", "fd", "stdin",
    "stdout", "stderr",
];

impl View {
    /// Looks at the host, with one walk of each shared folder. The real values of the secrets
    /// that it finds go to `redactor`.
    pub fn build(policy: &Policy, places: &Places, redactor: &Redactor) -> Result<Self, Error> {
        let mut view = Self {
            policy: Arc::new(policy.clone()),
            places: places.clone(),
            redactor: redactor.clone(),
            zones: HashMap::default(),
            outside: Node { zone: Zone::Outside, rule: built_in("outside the project") },
            own_home: None,
            ways: HashSet::from_iter([Box::default()]),
            entries: Vec::new(),
            stores: Vec::new(),
            secret_names: Patterns::default(),
            denied: Patterns::default(),
            protected: Patterns::default(),
            protected_ways: Patterns::default(),
            uncovered: policy.uncover.clone(),
            probes: policy.expected.iter().map(check::Expected::new).collect(),
            masked: Vec::new(),
            protected_files: Vec::new(),
            nested: Vec::new(),
            files_scanned: 0,
            notes: Vec::new(),
        };
        view.add_private_zones();
        for rule in &policy.deny {
            let named = rule.map(|pattern| format!("deny {}", view.shorten(Path::new(pattern))));
            let (start, rest) = fixed_start(&rule.value);
            if start.is_absolute() && rest.is_empty() {
                view.add_store(&start, named);
            } else if rule.source == Source::Default {
                view.secret_names.add(&rule.value, named)?;
            } else {
                view.denied.add(&rule.value, named)?;
            }
        }
        for rule in &policy.protect {
            view.add_protected(&rule.value, rule.map(|pattern| format!("protect {pattern}")))?;
        }
        let roots = view.expose_all()?;
        view.cover_home_files();
        view.settle(&roots)?;
        view.warn_of_unwatched_checkouts();
        Ok(view)
    }

    fn add_private_zones(&mut self) {
        for folder in ["/tmp", "/var/tmp", "/run", "/dev"] {
            self.set(Path::new(folder), Zone::Scratch, built_in(format!("{folder} is private")));
        }
        for own in DEVICES.iter().map(|name| Path::new("/dev").join(name)).chain(["/proc".into()]) {
            self.set(&own, Zone::Own, built_in("the sandbox's own"));
        }
        self.set(&self.places.home.clone(), Zone::Home, built_in("the home is private"));
        for private in self.policy.clone().private.iter() {
            self.set(&private.value, Zone::Own, private.map(|_| "the sandbox's own".into()));
        }
    }

    /// Hides what must not be seen in the newly exposed `roots`, and protects what must not change.
    fn settle(&mut self, roots: &[PathBuf]) -> Result<(), Error> {
        self.hide_stores();
        let found = self.walk(roots, |name, _| {
            self.secret_names.may_match(name)
                || self.denied.may_match(name)
                || self.may_be_protected(name)
        });
        self.files_scanned += found.files;
        for folder in &found.closed {
            let why = "cannot be searched for secrets: it needs `chmod u+rx`, or a shorter path";
            if *folder == self.places.project {
                return Err(Error::Invalid(format!("{} {why}", folder.display())));
            }
            self.hide(folder, Zone::Secret, built_in(format!("it {why}")));
        }
        self.cover_secrets(&found.hits, roots);
        self.protect(&found.hits)?;
        if self.entries.len() > MAX_ENTRIES {
            let rule = &self.entries[self.entries.len() / 2].rule.value;
            return Err(Error::Invalid(format!(
                "more than {MAX_ENTRIES} paths would each need a mount ({rule}); deny their folder instead"
            )));
        }
        if !self.has_mounts() {
            self.carve_around_stores();
        }
        Ok(())
    }

    /// What to mount, or on a tier without mounts to allow, parents first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn stats(&self) -> Stats {
        Stats {
            files_scanned: self.files_scanned,
            secrets_found: self.masked.len() as u64,
            protected_paths: self.protected_files.len() as u64,
        }
    }

    pub fn masked(&self) -> &[Masked] {
        &self.masked
    }

    /// What the user should know: grants that were left out, and why.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn has_mounts(&self) -> bool {
        self.policy.tier == Tier::Full
    }

    /// Whether a mount hides the secret at `path`.
    pub fn covers(&self, path: &Path) -> bool {
        let hides =
            |entry: &Entry| matches!(entry.exposure, Exposure::StandIn(_) | Exposure::Hidden);
        self.has_mounts() && self.entry(path).is_some_and(hides)
    }

    /// Whether `folder` stands for one of the host's, so that what is missing in it is hidden,
    /// not just absent.
    pub fn leads_out(&self, folder: &Path) -> bool {
        let zone = self.zones.get(key(folder)).map(|node| node.zone);
        self.ways.contains(key(folder)) || matches!(zone, Some(Zone::Home | Zone::Scratch))
    }

    /// Whether `path` lies in the project or in a folder granted for writing.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.zone(path) == Zone::Shared { write: true }
    }

    /// This view with `folder` as the sandbox's own. The first is its home on a tier without mounts.
    pub fn with_own(&self, folder: &Path) -> Self {
        let (mut view, rule) = (self.clone(), built_in("the sandbox's own"));
        view.own_home.get_or_insert_with(|| folder.to_owned());
        view.set(folder, Zone::Own, rule.clone());
        view.insert(Entry { path: folder.to_owned(), exposure: Exposure::Write, rule });
        view
    }

    /// This view with `grant`, and the entries to mount for it.
    pub fn with(&self, grant: &Grant) -> Result<(Self, Vec<Entry>), Error> {
        let mut view = self.clone();
        let live = |path: &PathBuf| Sourced { value: path.clone(), source: Source::Live };
        let roots = match grant {
            Grant::Read(path) => view.expose(&live(path), false)?,
            Grant::Write(path) => view.expose(&live(path), true)?,
            Grant::Uncover(path) => view.uncover(&live(path))?,
            _ => return Ok((view, Vec::new())),
        };
        view.settle(&roots)?;
        // A new mount hides those beneath it, so they are made again.
        let mut mounts: Vec<Entry> = Vec::new();
        let mut top: Option<&Path> = None;
        for entry in &view.entries {
            let beneath = top.is_some_and(|top| entry.path.starts_with(top));
            if beneath || self.entry(&entry.path) != Some(entry) {
                top = top.filter(|_| beneath).or(Some(&entry.path));
                mounts.push(entry.clone());
            }
        }
        Ok((view, mounts))
    }

    /// The entry at exactly `path`.
    pub fn entry(&self, path: &Path) -> Option<&Entry> {
        self.position(path).ok().map(|at| &self.entries[at])
    }

    fn position(&self, path: &Path) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.path.as_path().cmp(path))
    }

    fn insert(&mut self, entry: Entry) {
        match self.position(&entry.path) {
            Ok(at) => self.entries[at] = entry,
            Err(at) => self.entries.insert(at, entry),
        }
    }

    fn set(&mut self, path: &Path, zone: Zone, rule: Rule) {
        if !matches!(zone, Zone::Secret | Zone::Sealed) {
            self.add_ways(path);
        }
        self.zones.insert(key(path).into(), Node { zone, rule });
    }

    fn add_ways(&mut self, path: &Path) {
        for (folder, _) in ancestors(key(path)).skip(1) {
            if !self.ways.insert(folder.into()) {
                break;
            }
        }
    }

    /// The innermost zone around `path`, and the length of the path where it starts.
    #[inline]
    fn node(&self, path: &[u8]) -> (&Node, usize) {
        let found =
            ancestors(path).find_map(|(start, _)| Some((self.zones.get(start)?, start.len())));
        found.unwrap_or((&self.outside, 0))
    }

    fn zone(&self, path: &Path) -> Zone {
        self.node(key(path)).0.zone
    }

    /// Whether the sandbox sees the host's file at `path`.
    pub fn is_exposed(&self, path: &Path) -> bool {
        matches!(self.zone(path), Zone::System | Zone::Shared { .. })
    }

    /// `path` as a user would type it.
    fn shorten(&self, path: &Path) -> String {
        match path.strip_prefix(&self.places.home) {
            Ok(rest) => format!("~/{}", rest.display()),
            Err(_) => path.display().to_string(),
        }
    }
}

fn built_in(text: impl Into<String>) -> Rule {
    Sourced { value: text.into(), source: Source::Default }
}

fn to_path(key: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(key))
}
