//! Makes the `file_observed` events of allowed calls, leaving out repeats.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;
use std::time::Instant;

use super::intent::Intent;
use super::recent::Recent;
use super::resolve::SandboxRoot;
use crate::event::Proc;
use crate::event::meta::FileObserved;
use crate::policy::Access;
use crate::sys::lock;

/// The same read again within this many seconds is not recorded.
const READS_MERGED_FOR: u32 = 10;
/// How many reads are recorded again in one second. Otherwise each search would list the whole
/// project.
const REREADS: u32 = 100;
const REMEMBERED: usize = 56_000;

/// Remembers what was recorded lately.
struct Repeats {
    began: Instant,
    hasher: foldhash::quality::RandomState,
    /// The second in which each thing was last recorded, by its hash.
    recorded: Recent<u64, u32>,
    /// A second, and how many reads were recorded again in it.
    rereads: (u32, u32),
}

impl Default for Repeats {
    fn default() -> Self {
        let recorded = Recent::new(REMEMBERED);
        Self { began: Instant::now(), hasher: Default::default(), recorded, rereads: (0, 0) }
    }
}

impl Repeats {
    fn is_due(&mut self, thing: impl Hash, access: Access, now: Instant) -> bool {
        let (key, now) =
            (self.hasher.hash_one((thing, access)), (now - self.began).as_secs() as u32);
        let due = match self.recorded.get(&key) {
            None => true,
            Some(&then) if now == then => false,
            Some(then) if access == Access::Read && now < then + READS_MERGED_FOR => false,
            Some(_) if access == Access::Read => {
                self.rereads = (now, if self.rereads.0 == now { self.rereads.1 + 1 } else { 1 });
                self.rereads.1 <= REREADS
            }
            Some(_) => true,
        };
        if due {
            self.recorded.insert(key, now, 1);
        }
        due
    }
}

#[derive(Default)]
pub struct Activity(Mutex<Repeats>);

impl Activity {
    /// The event for an allowed call, unless it is a repeat or must fail for want of its file.
    pub fn event(&self, root: &SandboxRoot, proc: &Proc, intent: &Intent) -> Option<FileObserved> {
        let Intent { source, main } = intent;
        let path = main.file.path.as_path();
        let has_folder = || path.parent().is_some_and(|folder| root.stat(folder).is_ok());
        if !(main.file.exists || main.creates && has_folder()) {
            return None;
        }
        let is_due = |pid: Option<u32>| {
            lock(&self.0).is_due(
                (pid.unwrap_or(0), &proc.comm, path.as_os_str()),
                main.access,
                Instant::now(),
            )
        };
        let due = match main.access {
            // `exec_observed` records it.
            Access::Exec => false,
            // Merged by program and not by process, or each compiler of a build would list every
            // header.
            Access::Read => is_due(None),
            Access::Write | Access::Chmod => is_due(Some(proc.pid)),
            _ => true,
        };
        if !due {
            return None;
        }
        let (path, to) = match source {
            Some(from) if main.access == Access::Rename => (&*from.file.path, Some(path.into())),
            _ => (path, None),
        };
        Some(FileObserved { path: path.into(), access: Some(main.access), to })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_second_search_lists_only_new_files_and_a_few_others_but_every_write() {
        let mut repeats = Repeats::default();
        let began = repeats.began;
        let mut due = |files: std::ops::Range<u32>, access, second| {
            let now = began + Duration::from_secs(second);
            files.filter(|file| repeats.is_due(file, access, now)).count() as u32
        };
        assert_eq!([Access::Read, Access::Write].map(|access| due(0..5000, access, 0)), [5000; 2]);
        assert_eq!([0, 1].map(|second| due(0..5000, Access::Write, second)), [0, 5000]);
        assert_eq!(due(0..5000, Access::Read, 9), 0);
        assert_eq!(due(0..5007, Access::Read, 60), REREADS + 7);
        assert_eq!(due(4000..4001, Access::Read, 61), 1);
        assert_eq!(due(0..5000, Access::Write, 61), 5000);
    }
}
