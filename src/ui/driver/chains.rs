//! Checks the chains of the sessions in view, on a thread, so that the list never waits for a log.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::state::ChainStatus;
use crate::store::{self, SessionFiles, Waker};
use crate::sys::lock;

/// A running session's log keeps changing. After a check, wait this many times as long as the check
/// took before repeating it.
const BACKOFF_FACTOR: u32 = 50;

/// The result of each check, by the path of the log.
type Verdicts = Arc<Mutex<HashMap<PathBuf, ChainStatus>>>;

pub struct ChainStatusCache {
    verdicts: Verdicts,
    asked: HashSet<PathBuf>,
    /// Sessions to check. Dropping the sender ends the thread.
    queue: Sender<SessionFiles>,
}

impl ChainStatusCache {
    pub fn start(waker: Waker) -> io::Result<Self> {
        let (verdicts, (queue, queued)) = (Verdicts::default(), channel());
        let shared = verdicts.clone();
        std::thread::Builder::new().spawn(move || check(&queued, &shared, &waker))?;
        Ok(Self { verdicts, asked: HashSet::new(), queue })
    }

    /// The last known status of `session`'s chain. Queues a check if none was asked for yet; the
    /// waker is called when the status changes.
    pub fn status(&mut self, session: SessionFiles) -> ChainStatus {
        let verdicts = lock(&self.verdicts);
        let status = verdicts.get(&session.log).copied().unwrap_or(ChainStatus::Checking);
        if self.asked.insert(session.log.clone()) {
            let _ = self.queue.send(session);
        }
        status
    }

    /// Makes the next [`Self::status`] of each session queue a new check.
    pub fn renew(&mut self) {
        self.asked.clear();
    }
}

fn check(queued: &Receiver<SessionFiles>, verdicts: &Verdicts, waker: &Waker) {
    let (mut checked, mut waiting) = (HashMap::new(), Vec::new());
    // Check the latest request first: the user may have scrolled past the others.
    let latest = std::iter::from_fn(|| {
        waiting.extend(queued.try_iter());
        waiting.pop().or_else(|| queued.recv().ok())
    });
    for session in latest {
        let (start, running) = (Instant::now(), session.running());
        let stamps = [Some(session.log.clone()), session.cast()].map(|path| {
            path?.metadata().ok().map(|file| (file.len(), file.ctime(), file.ctime_nsec()))
        });
        let seen = (stamps, running);
        if let Some((before, not_before)) = checked.get(&session.log)
            && (*before == seen || running && start < *not_before)
        {
            continue;
        }
        let status =
            store::verify(&session, None).map_or(ChainStatus::Broken, |found| found.status);
        checked.insert(session.log.clone(), (seen, start + start.elapsed() * BACKOFF_FACTOR));
        let mut verdicts = lock(verdicts);
        if verdicts.insert(session.log, status) != Some(status) {
            waker();
        }
    }
}
