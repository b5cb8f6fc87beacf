//! Makes the edits fit together: a folder goes only once it is empty, and a file comes only into a
//! real folder.

use std::ops::Bound;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::{Edit, Plan, Planner};
use crate::undo::contents::State;
use crate::undo::disk::{entries, entry_at};
use crate::undo::node::Node;

impl Planner<'_> {
    pub(super) fn fit_to_folders(&mut self) {
        self.keep_folders_in_use();
        let present = self.plan.edits.iter().filter(|(_, edit)| !edit.to.node.is_absent());
        let mut known = HashSet::default();
        for path in Vec::from_iter(present.map(|(path, _)| path.clone())) {
            if let Some(parent) = path.parent()
                && !self.provide_folder(parent, &mut known)
            {
                self.plan.edits.remove(&path);
                self.plan.left.insert(path, "something else is where its folder was".into());
            }
        }
        for (path, rename) in std::mem::take(&mut self.plan.renames) {
            if rename.to.parent().is_some_and(|it| self.provide_folder(it, &mut known)) {
                self.plan.renames.insert(path, rename);
            } else {
                self.plan.left.insert(path, "it cannot get its old name back".into());
            }
        }
    }

    fn keep_folders_in_use(&mut self) {
        let Plan { edits, renames, left, .. } = &mut self.plan;
        let going =
            edits.iter().filter(|(_, edit)| edit.now.is_folder() && !edit.to.node.is_folder());
        // The folders that stay for a reason that has been given already.
        let mut kept = HashSet::<PathBuf>::default();
        for folder in Vec::from_iter(going.map(|(path, _)| path.clone())).into_iter().rev() {
            let later = edits.range::<Path, _>((Bound::Excluded(&*folder), Bound::Unbounded));
            let mut beneath = later.take_while(|(path, _)| path.starts_with(&folder));
            let gains_files = beneath.any(|(_, edit)| !edit.to.node.is_absent())
                || renames.values().any(|it| it.to.starts_with(&folder));
            let listed = entries(&folder);
            let staying = Vec::from_iter(
                listed
                    .iter()
                    .flatten()
                    .map(|it| &it.0)
                    .filter(|it| !edits.contains_key(*it) && !renames.contains_key(*it)),
            );
            if listed.is_ok() && staying.is_empty() && !gains_files {
                continue;
            }
            let is_explained = listed.is_ok()
                && staying.iter().all(|it| left.contains_key(*it) || kept.contains(*it));
            if edits.remove(&folder).is_some_and(|edit| !edit.to.node.is_absent()) || !is_explained
            {
                left.insert(folder.clone(), "it holds files that undo does not cover".into());
            }
            kept.insert(folder);
        }
    }

    /// Whether `folder` will be one. If it is missing, the plan makes it. `known` are folders.
    fn provide_folder(&mut self, folder: &Path, known: &mut HashSet<PathBuf>) -> bool {
        if known.contains(folder) {
            return true;
        }
        let is_folder = match (
            self.plan.edits.get(folder).map(|it| it.to.node.is_folder()),
            entry_at(folder),
        ) {
            (Some(is_folder), _) => is_folder,
            (None, Node::Absent)
                if folder.parent().is_some_and(|it| self.provide_folder(it, known)) =>
            {
                let changes = self.saved.changes.get(folder).into_iter().flatten();
                let earlier = changes.map(|change| &change.before).find(|node| node.is_folder());
                let to = State::plain(earlier.cloned().unwrap_or(Node::Folder(0o755)));
                let edit = Edit { now: Node::Absent, to, keeps_content: false, is_users: true };
                self.plan.edits.insert(folder.to_owned(), edit);
                true
            }
            (None, node) => node.is_folder(),
        };
        known.extend(is_folder.then(|| folder.to_owned()));
        is_folder
    }
}
