//! Checks the chains of the sessions in view, on a thread, so that the list never waits for a log.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::state::ChainStatus;
use crate::store::{self, Located, Waker};
use crate::sys::lock;

/// A running session's log keeps changing, so it rests this many times as long as its check took.
const REST: u32 = 50;

/// By the path of the log.
type Verdicts = Arc<Mutex<HashMap<PathBuf, ChainStatus>>>;

pub struct Chains {
    verdicts: Verdicts,
    asked: HashSet<PathBuf>,
    /// Dropping it ends the thread.
    queue: Sender<Located>,
}

impl Chains {
    pub fn start(waker: Waker) -> io::Result<Self> {
        let (verdicts, (queue, queued)) = (Verdicts::default(), channel());
        let shared = verdicts.clone();
        std::thread::Builder::new().spawn(move || check(&queued, &shared, &waker))?;
        Ok(Self { verdicts, asked: HashSet::new(), queue })
    }

    /// What is known so far. The waker is called when that changes.
    pub fn status(&mut self, session: Located) -> ChainStatus {
        let verdicts = lock(&self.verdicts);
        let status = verdicts.get(&session.log).copied().unwrap_or(ChainStatus::Checking);
        if self.asked.insert(session.log.clone()) {
            let _ = self.queue.send(session);
        }
        status
    }

    /// Has each session looked at again when it is next shown.
    pub fn renew(&mut self) {
        self.asked.clear();
    }
}

fn check(queued: &Receiver<Located>, verdicts: &Verdicts, waker: &Waker) {
    let (mut checked, mut waiting) = (HashMap::new(), Vec::new());
    // The latest goes first, since the others may have been scrolled past.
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
        if let Some((before, rest_until)) = checked.get(&session.log)
            && (*before == seen || running && start < *rest_until)
        {
            continue;
        }
        let status =
            store::verify(&session, None).map_or(ChainStatus::Broken, |found| found.status);
        checked.insert(session.log.clone(), (seen, start + start.elapsed() * REST));
        let mut verdicts = lock(verdicts);
        if verdicts.insert(session.log, status) != Some(status) {
            waker();
        }
    }
}
