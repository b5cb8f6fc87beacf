//! The other names of a file with several hard links. Only a walk can find them, so one walk notes
//! those of every such file.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::TooSlow;
use super::calls::Saving;
use crate::undo::disk::{entries, entry_at};
use crate::undo::node::FileState;

#[derive(Default)]
pub struct Names {
    by_inode: HashMap<u64, Vec<PathBuf>>,
    inodes: HashMap<PathBuf, u64>,
}

impl Names {
    fn add(&mut self, inode: u64, path: &Path) {
        if self.inodes.insert(path.to_owned(), inode) != Some(inode) {
            self.by_inode.entry(inode).or_default().push(path.to_owned());
        }
    }

    /// The file at `original` is about to get the name `link`.
    pub fn add_link(&mut self, original: &Path, file: &FileState, link: &Path) {
        // A file with names that are not known yet is left to the walk.
        if !file.linked || self.by_inode.contains_key(&file.version.inode) {
            self.add(file.version.inode, original);
            self.add(file.version.inode, link);
        }
    }

    pub fn add_move(&mut self, from: &Path, to: &Path) {
        if let Some(&inode) = self.inodes.get(from) {
            self.add(inode, to);
        }
    }
}

impl Saving<'_> {
    /// The other names of `file`, in the project and in the writable folder that `path` lies in.
    pub(super) fn other_names(
        &self,
        path: &Path,
        file: &FileState,
    ) -> Result<Vec<PathBuf>, TooSlow> {
        let (shared, inode) = (self.shared, file.version.inode);
        if shared.state().linked.contains_key(&inode) {
            return Ok(Vec::new());
        }
        if !shared.state().names.by_inode.contains_key(&inode) {
            if !self.call.may_wait {
                return Err(TooSlow);
            }
            let project = shared.setup.policy.project.as_path();
            let granted = shared.setup.rules.writable_root(path).filter(|root| *root != project);
            let found = Vec::from_iter([project].into_iter().chain(granted).flat_map(linked_files));
            let names = &mut shared.state().names;
            found.iter().for_each(|(inode, path)| names.add(*inode, path));
            names.add(inode, path);
        }
        let mut names = shared.state().names.by_inode.get(&inode).cloned().unwrap_or_default();
        names.retain(|name| {
            name != path && entry_at(name).file().is_some_and(|it| it.version.inode == inode)
        });
        Ok(names)
    }
}

/// The files beneath `root` that have several names, each with its inode.
fn linked_files(root: &Path) -> Vec<(u64, PathBuf)> {
    let (mut found, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for (path, is_folder) in entries(&folder).unwrap_or_default() {
            if is_folder {
                folders.extend((!path.ends_with("node_modules")).then_some(path));
            } else if let Some(file) = entry_at(&path).file().filter(|file| file.linked) {
                found.push((file.version.inode, path));
            }
        }
    }
    found
}
