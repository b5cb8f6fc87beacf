//! The [`Sink`] of a live session. Routine events are queued for a thread that writes them in
//! batches; any other is in the log, after all before it, when `emit` returns. A caller that finds
//! the queue full writes it out itself, so a burst slows down and loses nothing.

use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::repeats::{Admission, BURST, Repeats};
use super::{Waker, Writer};
use crate::event::{Body, Draft, Sink};
use crate::sys::lock;

/// How long a routine event waits for others to share its write.
const LINGER: Duration = Duration::from_millis(10);
/// How long merged repeats and the count of losses wait.
const SETTLE: Duration = Duration::from_millis(500);
const QUEUE: usize = 2048;

pub struct Hooks {
    /// The log has grown.
    pub on_change: Waker,
    /// The log is deleted or cannot be written, so the session must end. Called once.
    pub on_failure: Waker,
}

#[derive(Default)]
struct Queue {
    drafts: Vec<(Timestamp, Draft)>,
    /// When the thread must write, and when it must settle. With neither, it sleeps.
    write_at: Option<Instant>,
    settle_at: Option<Instant>,
    closed: bool,
}

struct Desk {
    writer: Writer,
    repeats: Repeats,
    /// Swapped with the queue's vector, so that neither is allocated again.
    spare: Vec<(Timestamp, Draft)>,
    failed: bool,
}

pub struct Recorder {
    /// Locked before `queue`. Empty once closed.
    desk: Mutex<Option<Desk>>,
    queue: Mutex<Queue>,
    due: Condvar,
    hooks: Hooks,
}

impl Recorder {
    pub fn start(writer: Writer, hooks: Hooks) -> io::Result<Arc<Self>> {
        Self::with_burst(writer, hooks, BURST)
    }

    pub(super) fn with_burst(writer: Writer, hooks: Hooks, burst: u32) -> io::Result<Arc<Self>> {
        let desk = Desk { writer, repeats: Repeats::new(burst), spare: Vec::new(), failed: false };
        let recorder = Arc::new(Self {
            desk: Mutex::new(Some(desk)),
            queue: Mutex::default(),
            due: Condvar::new(),
            hooks,
        });
        let shared = Arc::clone(&recorder);
        std::thread::Builder::new().name("recorder".into()).spawn(move || shared.run())?;
        Ok(recorder)
    }

    fn run(&self) {
        let mut queue = lock(&self.queue);
        while !queue.closed {
            let now = Instant::now();
            queue = match queue.write_at.into_iter().chain(queue.settle_at).min() {
                None => self.due.wait(queue).unwrap_or_else(PoisonError::into_inner),
                Some(at) if at > now => {
                    self.due.wait_timeout(queue, at - now).unwrap_or_else(PoisonError::into_inner).0
                }
                Some(_) => {
                    let settle = queue.settle_at.take_if(|at| *at <= now).is_some();
                    drop(queue);
                    self.flush(settle);
                    lock(&self.queue)
                }
            };
        }
    }

    /// Writes out the queue, and with `settle` also what was merged or lost.
    fn flush(&self, settle: bool) {
        let mut guard = lock(&self.desk);
        let Some(desk) = guard.as_mut() else { return };
        let merged = self.stage_queue(desk);
        if settle || desk.repeats.is_full() {
            desk.settle();
        }
        let changed = desk.writer.commit();
        let fails_now = desk.writer.failure.is_some() && !std::mem::replace(&mut desk.failed, true);
        let unsettled = merged || desk.writer.owes();
        drop(guard);
        if unsettled {
            let mut queue = lock(&self.queue);
            if queue.settle_at.is_none() {
                queue.settle_at = Some(Instant::now() + SETTLE);
                self.due.notify_one();
            }
        }
        if fails_now {
            (self.hooks.on_failure)();
        }
        if changed {
            (self.hooks.on_change)();
        }
    }

    /// Says whether any draft was merged into a repeat.
    fn stage_queue(&self, desk: &mut Desk) -> bool {
        {
            let mut queue = lock(&self.queue);
            std::mem::swap(&mut queue.drafts, &mut desk.spare);
            queue.write_at = None;
        }
        let mut merged = false;
        for (ts, draft) in desk.spare.drain(..) {
            match desk.repeats.admit(draft) {
                Admission::Record(draft) => desk.writer.stage(ts, draft),
                Admission::Merged => merged = true,
                Admission::OverBudget(body) => desk.writer.lose(&body, "too many distinct denials"),
            }
        }
        merged
    }

    /// Writes all that is owed and then `last`, and takes no more events. Gives back the writer,
    /// which holds the log's lock, with the reason if the record failed. `None` on a second call.
    pub fn close(&self, last: impl IntoIterator<Item = Body>) -> Option<(Writer, Option<String>)> {
        let mut desk = lock(&self.desk).take()?;
        lock(&self.queue).closed = true;
        self.due.notify_one();
        self.stage_queue(&mut desk);
        desk.settle();
        desk.writer.commit();
        desk.writer.stage_owed();
        last.into_iter().for_each(|body| desk.writer.stage(Timestamp::now(), body.into()));
        desk.writer.commit();
        (self.hooks.on_change)();
        let failure = desk.writer.failure.clone();
        Some((desk.writer, failure))
    }
}

impl Desk {
    fn settle(&mut self) {
        self.repeats
            .take()
            .into_iter()
            .for_each(|draft| self.writer.stage(Timestamp::now(), draft));
        self.writer.stage_owed();
    }
}

impl Sink for Recorder {
    fn emit(&self, draft: Draft) {
        let routine = matches!(
            draft.body,
            Body::FileObserved(_)
                | Body::ChildStarted(_)
                | Body::ExecObserved(_)
                | Body::ChildExited(_)
                | Body::DnsResolved(_)
                | Body::NetEgress(_)
                | Body::SecretMasked(_)
        );
        let mut queue = lock(&self.queue);
        if queue.closed {
            return;
        }
        queue.drafts.push((Timestamp::now(), draft));
        let len = queue.drafts.len();
        if !routine || len >= QUEUE {
            drop(queue);
            self.flush(false);
        } else if queue.write_at.is_none() || len == QUEUE / 4 {
            queue.write_at =
                Some(Instant::now() + if len < QUEUE / 4 { LINGER } else { Duration::ZERO });
            self.due.notify_one();
        }
    }
}
