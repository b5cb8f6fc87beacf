//! The covered names of the files that have several. Only a walk can find them, so one walk notes
//! those of every such file.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashMap;

use super::TooSlow;
use super::calls::{Place, Saving};
use crate::undo::disk::{entries, entry_at};
use crate::undo::node::{CLOCK_TICK, FileState, nanoseconds};

const MAX_NAMES: usize = 50_000;
const TOO_MANY: &str = "its other names are not known, since over 50,000 files have several";

#[derive(Default)]
pub struct Names {
    /// Each with its inode. Some may have gone since.
    known: BTreeSet<(u64, PathBuf)>,
    /// When the latest walk of each writable folder began, and for which step.
    walks: HashMap<PathBuf, (i64, u32)>,
    /// A walk has found more than are kept.
    is_overfull: bool,
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    fn has(&self, file: &FileState) -> bool {
        self.of(file).next().is_some()
    }

    fn of(&self, file: &FileState) -> impl Iterator<Item = &PathBuf> {
        let inode = file.version.inode;
        let later = self.known.range((inode, PathBuf::new())..);
        later.take_while(move |it| it.0 == inode).map(|it| &it.1)
    }

    /// `file` is about to have the covered `names`, by a link or a rename.
    pub fn add(&mut self, file: &FileState, names: &[&Path]) {
        if self.known.len() >= 2 * MAX_NAMES {
            *self = Self::default();
        }
        if !file.linked || self.has(file) {
            self.known.extend(names.iter().map(|name| (file.version.inode, name.into())));
        } else if !names.is_empty() {
            // It has names that are not known yet.
            self.walks.clear();
        }
    }

    /// Whether a walk of `root` could find a name of `file`, which `step` reaches by one that is not
    /// covered. Package managers make many such files, so this is true once in a step at most.
    fn may_have_missed(&self, file: &FileState, root: &Path, step: u32) -> bool {
        let is_stale = |&(at, of): &(i64, u32)| file.changed + CLOCK_TICK > at && of != step;
        self.walks.get(root).is_none_or(is_stale)
    }
}

impl Saving<'_> {
    /// The covered names of `file` other than `path`, in the project and in the writable folder that
    /// `path` lies in.
    pub(super) fn other_names(
        &self,
        path: &Path,
        place: Place,
        file: &FileState,
    ) -> Result<Vec<PathBuf>, TooSlow> {
        let (shared, inode, step) = (self.shared, file.version.inode, self.call.step);
        let project = shared.setup.policy.project.as_path();
        let root = shared.setup.rules.writable_root(path).unwrap_or(project);
        let state = shared.state();
        if state.linked.contains_key(&inode) {
            return Ok(Vec::new());
        }
        let names = &state.names;
        let needs_walk = !names.has(file)
            && !names.is_overfull
            && (place == Place::Covered || names.may_have_missed(file, root, step));
        drop(state);
        if needs_walk {
            if !self.call.may_wait {
                return Err(TooSlow);
            }
            let began = nanoseconds(SystemTime::now());
            let found = self.linked_files(BTreeSet::from([project, root]));
            let names = &mut shared.state().names;
            if names.known.len() + found.len() > 2 * MAX_NAMES {
                *names = Names::default();
            }
            names.is_overfull = found.len() > MAX_NAMES;
            if !names.is_overfull {
                names.known.extend(found);
                names.known.extend((place == Place::Covered).then(|| (inode, path.into())));
                names.walks.insert(root.into(), (began, step));
            }
        }
        let state = shared.state();
        let mut names = Vec::from_iter(state.names.of(file).cloned());
        let is_unknown = names.is_empty() && state.names.is_overfull;
        drop(state);
        if is_unknown {
            shared.report_unsaved(step, path, &io::Error::other(TOO_MANY));
        }
        names.retain(|name| {
            name != path
                && entry_at(name).file().is_some_and(|it| it.version.inode == inode)
                && shared.place(name) == Place::Covered
        });
        Ok(names)
    }

    /// The covered files beneath `roots` that have several names, each with its inode. It stops
    /// soon after it has found too many.
    fn linked_files(&self, roots: BTreeSet<&Path>) -> Vec<(u64, PathBuf)> {
        let mut folders = Vec::from_iter(roots.into_iter().map(Path::to_owned));
        let mut found = Vec::new();
        while found.len() <= MAX_NAMES
            && let Some(folder) = folders.pop()
        {
            if matches!(self.shared.place(&folder.join("-")), Place::Skipped(_)) {
                continue;
            }
            for (path, is_folder) in entries(&folder).unwrap_or_default() {
                if is_folder {
                    folders.push(path);
                } else if let Some(file) = linked_file(&path) {
                    found.push((file.version.inode, path));
                }
            }
        }
        found
    }
}

/// The file at `path`, if it has other names too.
pub(super) fn linked_file(path: &Path) -> Option<FileState> {
    let found = path.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some(FileState::of(&found)).filter(|file| file.linked)
}
