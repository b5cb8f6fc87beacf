//! The [`Sink`] of a live session. Routine events are queued for a thread that writes them in
//! batches; any other is in the log, after all before it, when `emit` returns. A caller that finds
//! the queue full writes it out itself, so a burst slows down and loses nothing.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::bursts::Bursts;
use super::repeats::{Admission, BURST, DenialLimiter};
use super::{Waker, Writer};
use crate::event::{Body, Draft, Sink};
use crate::sys::lock;

/// How long a routine event waits for others to share its write.
const LINGER: Duration = Duration::from_millis(10);
/// How long bursts, merged repeats and the count of lost events wait before they are written.
const SUMMARY_DELAY: Duration = Duration::from_millis(500);
const QUEUE: usize = 2048;

pub struct RecorderHooks {
    /// The log has grown.
    pub on_change: Waker,
    /// The log is deleted or cannot be written, so the session must end. Called once.
    pub on_failure: Waker,
}

#[derive(Default)]
struct DraftQueue {
    drafts: Vec<(Timestamp, Draft)>,
    /// When the thread must next write the queue, and when the summaries: merged repeats and
    /// losses. With neither set, it sleeps.
    write_at: Option<Instant>,
    summarize_at: Option<Instant>,
    closed: bool,
}

struct WriterState {
    writer: Writer,
    repeats: DenialLimiter,
    bursts: Bursts,
    /// Swapped with the queue's vector, so that neither is allocated again.
    spare: Vec<(Timestamp, Draft)>,
    failed: bool,
}

pub struct Recorder {
    /// Locked before `queue`. Empty once closed.
    state: Mutex<Option<WriterState>>,
    queue: Mutex<DraftQueue>,
    due: Condvar,
    hooks: RecorderHooks,
    size: AtomicU64,
}

impl Recorder {
    pub fn start(writer: Writer, hooks: RecorderHooks) -> io::Result<Arc<Self>> {
        Self::with_burst(writer, hooks, BURST)
    }

    pub(super) fn with_burst(
        writer: Writer,
        hooks: RecorderHooks,
        burst: u32,
    ) -> io::Result<Arc<Self>> {
        let state = WriterState {
            writer,
            repeats: DenialLimiter::new(burst),
            bursts: Bursts::default(),
            spare: Vec::new(),
            failed: false,
        };
        let recorder = Arc::new(Self {
            state: Mutex::new(Some(state)),
            queue: Mutex::default(),
            due: Condvar::new(),
            hooks,
            size: AtomicU64::new(0),
        });
        let shared = Arc::clone(&recorder);
        std::thread::Builder::new().name("recorder".into()).spawn(move || shared.run())?;
        Ok(recorder)
    }

    /// The bytes that have been written.
    pub fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    fn run(&self) {
        let mut queue = lock(&self.queue);
        while !queue.closed {
            let now = Instant::now();
            queue = match queue.write_at.into_iter().chain(queue.summarize_at).min() {
                None => self.due.wait(queue).unwrap_or_else(PoisonError::into_inner),
                Some(at) if at > now => {
                    self.due.wait_timeout(queue, at - now).unwrap_or_else(PoisonError::into_inner).0
                }
                Some(_) => {
                    let summarize = queue.summarize_at.take_if(|at| *at <= now).is_some();
                    drop(queue);
                    self.flush(summarize);
                    lock(&self.queue)
                }
            };
        }
    }

    /// Writes the queue, and with `summarize` also the merged repeats and the count of losses.
    fn flush(&self, summarize: bool) {
        let mut guard = lock(&self.state);
        let Some(state) = guard.as_mut() else { return };
        let merged = self.stage_queue(state);
        if summarize || state.repeats.is_full() {
            state.summarize();
        }
        let changed = state.writer.commit();
        self.size.store(state.writer.size, Ordering::Relaxed);
        let fails_now =
            state.writer.failure.is_some() && !std::mem::replace(&mut state.failed, true);
        let needs_summary = merged || state.writer.has_unreported();
        drop(guard);
        if needs_summary {
            let mut queue = lock(&self.queue);
            if queue.summarize_at.is_none() {
                queue.summarize_at = Some(Instant::now() + SUMMARY_DELAY);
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

    /// Moves the queued drafts to the writer. Returns whether any is held for a summary instead.
    fn stage_queue(&self, state: &mut WriterState) -> bool {
        {
            let mut queue = lock(&self.queue);
            std::mem::swap(&mut queue.drafts, &mut state.spare);
            queue.write_at = None;
        }
        let mut merged = false;
        for (ts, draft) in state.spare.drain(..) {
            match state.repeats.admit(draft) {
                Admission::Record(draft) => {
                    merged |= state.bursts.admit(draft, |draft| state.writer.stage(ts, draft));
                }
                Admission::Merged => merged = true,
                Admission::OverBudget(body) => {
                    state.writer.lose(&body, "too many distinct denials")
                }
            }
        }
        merged
    }

    /// Writes everything pending and then `last`, and accepts no more events. Returns the writer,
    /// which holds the log's lock, and the reason if the record failed. `None` on a second call.
    pub fn close(&self, last: impl IntoIterator<Item = Body>) -> Option<(Writer, Option<String>)> {
        let mut state = lock(&self.state).take()?;
        lock(&self.queue).closed = true;
        self.due.notify_one();
        self.stage_queue(&mut state);
        state.summarize();
        state.writer.commit();
        state.writer.stage_unreported();
        last.into_iter().for_each(|body| state.writer.stage(Timestamp::now(), body.into()));
        state.writer.commit();
        (self.hooks.on_change)();
        let failure = state.writer.failure.clone();
        Some((state.writer, failure))
    }
}

impl WriterState {
    fn summarize(&mut self) {
        let summaries = self.bursts.take().chain(self.repeats.take());
        summaries.for_each(|draft| self.writer.stage(Timestamp::now(), draft));
        self.writer.stage_unreported();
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
                | Body::StepStarted(_)
                | Body::PromptSubmitted(_)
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
