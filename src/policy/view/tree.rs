//! The tree: each path at which the sandbox's view of the host changes, and how. A node's [`Kind`]
//! decides both its mount (`mounts`) and the verdicts beneath it (`check`).

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::fs::{ancestors, key};
use crate::policy::Rule;

/// What the sandbox finds at a path and beneath it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The private home.
    Home,
    /// A private folder in place of the host's, such as `/tmp`.
    Scratch,
    /// The sandbox's own, with nothing of the host's to miss, such as `/proc` or a cache.
    Own,
    /// A folder of the host that only this sandbox uses: its home, where there are no mounts.
    OwnFolder,
    /// A system folder or a toolchain.
    System,
    /// A folder within a system folder that is searched like a shared one.
    Searched,
    /// The project or a granted path.
    Shared { write: bool },
    /// A granted device, or a folder of them.
    Device,
    /// A read-only file with this content, which any program may read unrecorded.
    Substitute(Vec<u8>),
    /// A secret file, with the stand-in that is mounted over it, if one is.
    Covered(Option<Vec<u8>>),
    /// A path that is refused. It is `in_sight` if a shared or system folder would show it.
    Hidden { reason: Hidden, in_sight: bool },
    /// A protected path in a writable folder.
    ReadOnly,
    /// A folder that is mounted on itself, so that it cannot be renamed.
    Pinned,
}

/// Why a path is hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hidden {
    /// It is a secret store, or a `deny` rule matches it.
    Secret,
    /// It is `$VETTO_HOME`, which nothing can grant.
    VettoHome,
    /// It is a socket of the host in a shared folder.
    Socket,
}

/// The rules that apply from a node down to the next node that starts a zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// Beneath no node, and so not in sight.
    Outside,
    Home,
    Scratch,
    Own,
    /// Read-only and not recorded.
    System,
    /// Recorded, and searched for secrets and protected files.
    Shared {
        write: bool,
    },
    Covered,
    Hidden(Hidden),
}

impl Kind {
    /// The zone that starts at this node. The other kinds stay in the zone around them.
    #[inline]
    fn zone(&self) -> Option<Zone> {
        Some(match self {
            Self::Home => Zone::Home,
            Self::Scratch => Zone::Scratch,
            Self::Own | Self::OwnFolder => Zone::Own,
            Self::System | Self::Substitute(_) => Zone::System,
            Self::Searched => Zone::Shared { write: false },
            Self::Shared { write } => Zone::Shared { write: *write },
            Self::Device => Zone::Shared { write: true },
            Self::Covered(_) => Zone::Covered,
            Self::Hidden { reason, .. } => Zone::Hidden(*reason),
            Self::ReadOnly | Self::Pinned => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub rule: Rule,
}

/// The zone around a path.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub zone: Zone,
    pub rule: &'a Rule,
    /// The length in bytes of the path at which the zone starts.
    pub start: usize,
}

#[derive(Clone)]
pub struct Tree {
    nodes: HashMap<Box<[u8]>, Node>,
    /// The folders that exist inside only because a node or a link lies beneath them.
    parents: HashSet<Box<[u8]>>,
    outside: Rule,
    /// The host's symbolic links that lead to nodes, each with its target.
    pub(super) links: HashMap<PathBuf, (PathBuf, Rule)>,
    /// Without mounts: for a node with a hidden path beneath it, the parts that Landlock may allow.
    pub(super) allowed_parts: HashMap<PathBuf, Vec<PathBuf>>,
}

impl Tree {
    pub(super) fn new() -> Self {
        Self {
            nodes: HashMap::default(),
            parents: HashSet::from_iter([Box::default()]),
            outside: Rule::built_in("outside the project"),
            links: HashMap::default(),
            allowed_parts: HashMap::default(),
        }
    }

    pub fn insert(&mut self, path: &Path, kind: Kind, rule: Rule) {
        if !matches!(kind, Kind::Hidden { reason: Hidden::Secret | Hidden::VettoHome, .. })
            && kind.zone().is_some()
        {
            self.add_parents(path);
        }
        self.nodes.insert(key(path).into(), Node { kind, rule });
    }

    pub(super) fn insert_link(&mut self, path: PathBuf, target: PathBuf, rule: Rule) {
        self.add_parents(&path);
        self.links.entry(path).or_insert((target, rule));
    }

    pub(super) fn remove(&mut self, path: &Path) {
        self.nodes.remove(key(path));
    }

    fn add_parents(&mut self, path: &Path) {
        for (folder, _) in ancestors(key(path)).skip(1) {
            if !self.parents.insert(folder.into()) {
                break;
            }
        }
    }

    /// The node at exactly `path`.
    pub fn node(&self, path: &Path) -> Option<&Node> {
        self.nodes.get(key(path))
    }

    /// In no particular order.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (&Path, &Node)> {
        self.nodes.iter().map(|(path, node)| (Path::new(OsStr::from_bytes(path)), node))
    }

    /// The zone that starts at exactly `path`.
    pub fn zone_at(&self, path: &Path) -> Option<Zone> {
        self.node(path)?.kind.zone()
    }

    #[inline]
    pub fn locate(&self, path: &Path) -> Location<'_> {
        let innermost = ancestors(key(path)).find_map(|(start, _)| {
            let node = self.nodes.get(start)?;
            Some(Location { zone: node.kind.zone()?, rule: &node.rule, start: start.len() })
        });
        innermost.unwrap_or(Location { zone: Zone::Outside, rule: &self.outside, start: 0 })
    }

    pub fn zone(&self, path: &Path) -> Zone {
        self.locate(path).zone
    }

    /// Whether the sandbox sees the host's file at `path`.
    pub fn is_exposed(&self, path: &Path) -> bool {
        matches!(self.zone(path), Zone::System | Zone::Shared { .. })
    }

    /// Whether `path` lies in the project or in a folder granted for writing.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.zone(path) == Zone::Shared { write: true }
    }

    /// Whether `folder` stands for one of the host's, so that what is missing in it is hidden,
    /// not just absent.
    pub fn leads_out(&self, folder: &Path) -> bool {
        self.parents.contains(key(folder))
            || matches!(self.zone_at(folder), Some(Zone::Home | Zone::Scratch))
    }
}
