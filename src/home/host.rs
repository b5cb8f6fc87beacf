//! Finds and reads the user's own files that a preset names. Nothing here writes.

use std::io;
use std::path::{Path, PathBuf};

use crate::agent::{self, Preset};
use crate::fs::{Folder, relative};
use crate::policy::{Places, Policy};

/// A `path` that a method takes is relative to the home.
#[derive(Clone, Copy)]
pub struct HostFiles<'a> {
    pub preset: &'a Preset,
    pub policy: &'a Policy,
    pub places: &'a Places,
}

impl HostFiles<'_> {
    /// A path as the preset spells it, made relative to the home.
    pub fn inside(&self, spelled: &str) -> PathBuf {
        agent::path_inside(spelled, self.places)
    }

    /// Where the host has, or would have, its counterpart of `path`.
    pub fn location(&self, path: &Path) -> PathBuf {
        agent::path_on_host(self.preset, path, self.places)
    }

    /// The real path of that counterpart, if it exists and may be copied in.
    pub fn source(&self, path: &Path) -> Option<PathBuf> {
        agent::source(&self.location(path), self.policy, self.places)
    }

    /// The content of that counterpart, if it may be copied in.
    pub fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        self.source(path).map_or(Ok(None), |real| read_source(&real))
    }

    /// Whether `path` is among the settings that the agent generates by itself.
    pub fn is_generated(&self, path: &Path) -> bool {
        self.preset.generated.iter().any(|top| path.starts_with(self.inside(top)))
    }
}

/// Reads a file of the host by its real path. A link that has appeared on the way is not followed.
pub fn read_source(real: &Path) -> io::Result<Option<Vec<u8>>> {
    Folder::open(Path::new("/"))?.read(relative(real))
}
