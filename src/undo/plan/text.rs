//! A plan in words.

use std::ops::Bound;
use std::path::Path;

use super::{Edit, Plan};
use crate::fs::key;
use crate::git::is_sample;
use crate::undo::git_files::{GitFile, Part, short_value};
use crate::undo::node::Node;

impl Plan {
    /// A line for each file that would change, and then [`Self::notes`]. They are not escaped.
    pub fn lines(&self) -> Vec<String> {
        let line = |(path, edit): (&Path, &Edit)| {
            let verb = match &edit.to.node {
                Node::Absent => "delete ",
                _ if edit.to.is_merged() => "merge  ",
                _ => "restore",
            };
            let is_folder =
                edit.to.node.is_folder() || (edit.now.is_folder() && edit.to.node.is_absent());
            format!("{verb} {}{}", self.shown(path), if is_folder { "/" } else { "" })
        };
        self.listed().map(line).chain(self.notes()).collect()
    }

    /// The user's files among the edits, and the folders with no other edit in them.
    pub(in crate::undo) fn listed(&self) -> impl Iterator<Item = (&Path, &Edit)> {
        let has_others = |folder: &Path| {
            let mut later =
                self.edits.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
            later.next().is_some_and(|(path, _)| path.starts_with(folder))
        };
        let all = self.edits.iter().map(|(path, edit)| (path.as_path(), edit));
        all.filter(move |(path, edit)| {
            let is_folder = |node: &Node| node.is_folder() || node.is_absent();
            GitFile::at(path).is_none_or(|file| file.part == Part::Other && !is_sample(key(path)))
                && !(is_folder(&edit.now) && is_folder(&edit.to.node) && has_others(path))
        })
    }

    /// What happens in git, what is not covered, and what is left alone.
    pub(in crate::undo) fn notes(&self) -> Vec<String> {
        let in_git = self.edits.iter().filter_map(|(path, edit)| {
            let file = GitFile::at(path)?;
            let [from, to] =
                [&edit.now, &edit.to.node].map(|node| node.ref_value().map(short_value));
            let what = match (file.part, from, to) {
                (Part::Ref, Some(_), None) if file.is_head() => "the repository is deleted".into(),
                (Part::Ref, None, Some(_)) if file.is_head() && !edit.now.is_absent() => {
                    "HEAD is restored".into()
                }
                (Part::Ref, None, Some(_)) if file.is_head() => "the repository comes back".into(),
                (Part::Ref, Some(from), Some(to)) => {
                    format!("{} moves from {from} to {to}", file.short_name())
                }
                (Part::Ref, Some(from), None) => {
                    format!("{} is deleted, from {from}", file.short_name())
                }
                (Part::Ref, None, Some(to)) => format!("{} comes back, at {to}", file.short_name()),
                (Part::Index, ..) => "the index is restored".to_owned(),
                _ => return None,
            };
            Some(format!("{}: {what}", self.shown(file.dir)))
        });
        let shared = self
            .shared
            .iter()
            .filter(|_| self.left.is_empty())
            .map(|(why, _)| format!("note: {why}"));
        let skipped = self.skipped.iter().map(|folder| {
            format!("not covered: {}/, which its tool can make again", self.shown(folder))
        });
        let left = self.left.iter().map(|(path, why)| {
            if self.edits.contains_key(path) {
                format!(
                    "took {} back only as far as an edit from outside the session; --force goes on",
                    self.shown(path)
                )
            } else {
                format!("left {} alone: {why}", self.shown(path))
            }
        });
        let renamed = self.renames.iter().map(|(path, rename)| {
            format!("{} moves to {}", self.shown(path), self.shown(&rename.to))
        });
        in_git
            .chain(renamed)
            .chain(shared)
            .chain(skipped)
            .chain(left)
            .chain(self.gap.clone())
            .collect()
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.header.policy.project).unwrap_or(path).display().to_string()
    }
}
