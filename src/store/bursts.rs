//! Keeps routine file events from flooding the log: what a process does after its first few is
//! gathered, and written as one `files_observed` for each kind of access.

use std::collections::BTreeMap;

use crate::event::meta::{FileObserved, FilesObserved};
use crate::event::{Body, Draft, Operational, PathList, Proc};
use crate::policy::Access;

/// How many events of a process are written singly before the rest are gathered.
const SINGLY: u32 = 4;
/// The most paths in one event. However long they are, readers can take its line.
const MAX_PATHS: usize = 1000;

#[derive(Default)]
struct Burst {
    /// The process's file events so far.
    events: u32,
    gathered: Vec<(Proc, Option<Access>, Vec<FileObserved>)>,
}

/// By pid, since the last call of [`Self::take`].
#[derive(Default)]
pub(super) struct Bursts(BTreeMap<u32, Burst>);

impl Bursts {
    /// Passes `write` what is to be written now: `draft` unless it is gathered, after whatever must
    /// come before it. Returns whether it was gathered.
    pub fn admit(&mut self, draft: Draft, mut write: impl FnMut(Draft)) -> bool {
        match draft {
            Draft { body: Body::FileObserved(file), proc: Some(proc), .. } => {
                return self.admit_file(file, proc, write);
            }
            Draft {
                body: Body::ExecObserved(_) | Body::ChildExited(_),
                proc: Some(ref proc),
                ..
            } => {
                self.0.remove(&proc.pid).into_iter().flat_map(Burst::drafts).for_each(&mut write);
            }
            Draft {
                body: Body::ChildStarted(_) | Body::DnsResolved(_) | Body::NetEgress(_),
                ..
            } => {}
            _ => self.take().for_each(&mut write),
        }
        write(draft);
        false
    }

    fn admit_file(&mut self, file: FileObserved, proc: Proc, mut write: impl FnMut(Draft)) -> bool {
        let burst = self.0.entry(proc.pid).or_default();
        burst.events = burst.events.saturating_add(1);
        if burst.events <= SINGLY {
            write(Body::FileObserved(file).by(proc));
            return false;
        }
        let known = burst.gathered.iter().position(|(_, access, _)| *access == file.access);
        let index = known.unwrap_or_else(|| {
            burst.gathered.push((proc, file.access, Vec::new()));
            burst.gathered.len() - 1
        });
        let (.., files) = &mut burst.gathered[index];
        files.push(file);
        // A rename has two.
        let paths_each = if files[0].to.is_some() { 2 } else { 1 };
        if files.len() * paths_each >= MAX_PATHS {
            write(merged(burst.gathered.remove(index)));
        }
        true
    }

    /// All that is gathered. Each process then starts afresh.
    pub fn take(&mut self) -> impl Iterator<Item = Draft> + use<> {
        std::mem::take(&mut self.0).into_values().flat_map(Burst::drafts)
    }
}

impl Burst {
    fn drafts(self) -> impl Iterator<Item = Draft> {
        self.gathered.into_iter().map(merged)
    }
}

fn merged((proc, access, mut files): (Proc, Option<Access>, Vec<FileObserved>)) -> Draft {
    if files.len() == 1 {
        return Body::FileObserved(files.remove(0)).by(proc);
    }
    let names = files.into_iter().flat_map(|file| std::iter::once(file.path).chain(file.to));
    let paths = PathList::new(names.collect::<Vec<Operational>>());
    Body::FilesObserved(FilesObserved { access, paths }).by(proc)
}
