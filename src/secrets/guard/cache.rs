//! What each file is now, found out again only when it may have changed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::{CLOCK_TICK, Guard, MAX_REMEMBERED};
use crate::fs::changed_at;
use crate::git::Repository;
use crate::secrets::examine::{Candidate, Examined, Examiner};
use crate::secrets::git_files;
use crate::secrets::ownership::Writer;

/// Changes whenever what a file is may have changed.
#[derive(PartialEq)]
pub struct Stamp {
    inode: u64,
    changed: SystemTime,
    /// When git's index changed.
    staged: Option<SystemTime>,
    uncovered_keys: usize,
}

impl Guard {
    /// The host's secret at `path`, which was reached by `name`.
    pub(super) fn examine(&mut self, path: &Path, name: &Path) -> Option<Arc<Examined>> {
        let (view, found) = (self.view.load(), path.symlink_metadata().ok()?);
        let writer = self.ownership.writer(path);
        if writer == Some(Writer::Other) && !git_files::is_config(path) {
            return None;
        }
        let index =
            Repository::around(path).and_then(|it| it.git_dir.join("index").metadata().ok());
        let stamp = Stamp {
            inode: found.ino(),
            changed: changed_at(&found),
            staged: index.as_ref().map(changed_at),
            uncovered_keys: view.rules.uncovered_keys(path).count(),
        };
        if let Some((_, known)) = self.examined.get(name).filter(|(known, _)| *known == stamp) {
            return known.clone();
        }
        let is_settled = stamp.changed.elapsed().is_ok_and(|age| age > CLOCK_TICK);
        let file = Candidate { path, name, checked_out: writer.is_some() };
        let examined = Examiner::new(&self.redactor).examine(&view, file).map(Arc::new);
        if self.examined.len() >= MAX_REMEMBERED {
            self.examined.clear();
        }
        if is_settled {
            self.examined.insert(name.to_owned(), (stamp, examined.clone()));
        }
        examined
    }
}
