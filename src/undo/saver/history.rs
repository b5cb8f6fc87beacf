//! Which paths the session made, and what the others held when it first changed them.

use std::hash::BuildHasher;
use std::path::Path;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use crate::fs::{ancestors, key};
use crate::undo::node::Node;

/// Past this many, a path's original is taken to be what the step found there.
const MAX_ORIGINALS: usize = 20_000;

/// Paths are kept as hashes, so that a long session stays small.
#[derive(Default)]
pub struct History {
    made: HashSet<u64>,
    /// The paths to or beneath which something of the user's was moved.
    hold_moved: HashSet<u64>,
    originals: HashMap<u64, Node>,
}

fn hash(path: &[u8]) -> u64 {
    FixedState::default().hash_one(path)
}

impl History {
    /// Whether the session made `path`, and nothing of the user's is there.
    pub fn made(&self, path: &Path) -> bool {
        self.made.contains(&hash(key(path))) && !self.holds_moved(path)
    }

    pub fn holds_moved(&self, folder: &Path) -> bool {
        self.hold_moved.contains(&hash(key(folder)))
    }

    /// Notes what a step found at `path`. Gives what the user had there, if anything.
    pub fn note_before(&mut self, path: &Path, node: &Node) -> Option<Node> {
        let id = hash(key(path));
        if let Some(original) = self.originals.get(&id) {
            return Some(original.clone());
        }
        if node.is_absent() {
            self.made.insert(id);
        }
        if self.made.contains(&id) || node.is_folder() {
            return None;
        }
        if self.originals.len() < MAX_ORIGINALS {
            self.originals.insert(id, node.clone());
        }
        Some(node.clone())
    }

    pub fn note_after(&mut self, path: &Path, node: &Node) {
        if node.is_absent() {
            let id = hash(key(path));
            self.made.remove(&id);
            self.hold_moved.remove(&id);
            self.originals.remove(&id);
        }
    }

    pub fn note_move(&mut self, from: &Path, to: &Path) {
        if !self.made(from) {
            self.made.remove(&hash(key(to)));
            self.hold_moved.extend(ancestors(key(to)).map(|(path, _)| hash(path)));
        }
    }
}
