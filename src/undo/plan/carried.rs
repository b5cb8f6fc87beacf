//! Renames back the secrets and skipped folders that moved with the folder they lie in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Planner;
use crate::undo::disk::{entry_at, inode_at};
use crate::undo::saved::is_named;

/// Where an entry is to go, if it is still this inode.
pub struct Rename {
    pub to: PathBuf,
    pub inode: u64,
}

impl Planner<'_> {
    pub(super) fn plan_renames(&mut self) {
        let (request, rules) = (self.request, self.rules);
        let mut first_names = BTreeMap::<(&Path, u64), &Path>::new();
        for carried in self.saved.carried.iter().filter(|it| request.selection.contains(it.step)) {
            // The rename may have failed, so the earlier name stays too.
            let first = first_names.get(&(carried.from.as_path(), carried.inode)).copied();
            first_names.insert((&carried.to, carried.inode), first.unwrap_or(&carried.from));
        }
        for ((path, inode), to) in first_names {
            if [path, to].iter().all(|it| is_named(it, &request.paths))
                && inode_at(path) == Some(inode)
                && entry_at(to).is_absent()
                && (rules.is_protected(path, true) || !rules.is_protected(to, true))
            {
                self.plan.renames.insert(path.to_owned(), Rename { to: to.to_owned(), inode });
            }
        }
    }
}
