//! Calls that wait, for the user or for anything else slow, while other calls are answered.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::hooks::Done;
use super::intercepted::InterceptedCall;
use super::processes::Processes;
use super::responder::Responder;
use super::threads::ThreadSpawner;
use crate::event::Ticket;
use crate::sys::lock;
use crate::sys::procfs::{Status, signal_bit};
use crate::sys::trace::ERESTARTSYS;

/// The signals that interrupt a waiting call. Others stay pending until it has its answer, as
/// they would while a disk is slow.
pub const INTERRUPTS: u64 = signal_bit(libc::SIGINT)
    | signal_bit(libc::SIGQUIT)
    | signal_bit(libc::SIGTERM)
    | signal_bit(libc::SIGHUP)
    | signal_bit(libc::SIGALRM)
    | signal_bit(libc::SIGTSTP);

const TICK: Duration = Duration::from_millis(50);

enum Work {
    Now(Box<dyn FnOnce() + Send>),
    /// Runs at each tick for as long as it returns `true`.
    Poll(Box<dyn FnMut() -> bool + Send>),
}

pub struct PendingCalls {
    responder: Arc<Responder>,
    processes: Arc<Processes>,
    spawner: ThreadSpawner,
    /// Feeds the `waiter` thread. That starts with the first work, which most short sessions never
    /// have.
    queue: OnceLock<Sender<Work>>,
}

impl PendingCalls {
    pub fn new(
        responder: Arc<Responder>,
        processes: Arc<Processes>,
        spawner: ThreadSpawner,
    ) -> Arc<Self> {
        Arc::new(Self { responder, processes, spawner, queue: OnceLock::new() })
    }

    pub fn spawner(&self) -> &ThreadSpawner {
        &self.spawner
    }

    /// Leaves `call` waiting for the result of what `ask` starts. `then` gets that result, or
    /// `None` if there will be none, and must answer the call.
    ///
    /// `then` runs on this thread if the result is ready when `ask` returns, and otherwise on the
    /// `waiter` thread, unless the call has been interrupted by then.
    pub fn wait_for<T: Send + 'static>(
        self: &Arc<Self>,
        call: &InterceptedCall,
        ask: impl FnOnce(Done<T>) -> Option<Ticket>,
        then: impl FnOnce(&InterceptedCall, Option<T>) + Send + 'static,
    ) {
        let oneshot = Arc::new(Mutex::new(Oneshot::Empty));
        let promise = Promise { oneshot: oneshot.clone(), value: None };
        let ticket = ask(Box::new(move |value| promise.fulfil(value)));
        let mut oneshot = lock(&oneshot);
        if let Oneshot::Ready(value) = std::mem::replace(&mut *oneshot, Oneshot::Empty) {
            return then(call, value);
        }
        let (this, waiting) = (self.clone(), call.clone());
        *oneshot = Oneshot::Callback(Box::new(move |value| {
            let responder = this.responder.clone();
            this.send(Work::Now(Box::new(move || {
                if responder.is_waiting(&waiting) {
                    then(&waiting, value);
                }
            })));
        }));
        drop(oneshot);
        let (this, waiting) = (self.clone(), call.clone());
        self.poll(move || {
            // Dropping the ticket withdraws the question, so it lives as long as the call waits.
            let _ticket = &ticket;
            this.keeps_waiting(&waiting)
        });
    }

    /// Runs `check` on the `waiter` thread at each tick, for as long as it returns `true`.
    pub fn poll(&self, check: impl FnMut() -> bool + Send + 'static) {
        self.send(Work::Poll(Box::new(check)));
    }

    fn send(&self, work: Work) {
        let queue = self.queue.get_or_init(|| {
            let (queue, works) = mpsc::channel();
            if let Err(cause) = self.spawner.spawn("waiter", move || serve(&works)) {
                self.spawner.fail("waiter", cause);
            }
            queue
        });
        let _ = queue.send(work);
    }

    /// Whether `call` still waits. The kernel does not let signals interrupt a call that the
    /// supervisor has received, so this fails the call if one of [`INTERRUPTS`] is pending.
    fn keeps_waiting(&self, call: &InterceptedCall) -> bool {
        if !self.responder.is_waiting(call) {
            return false;
        }
        self.processes.with_thread(call.tid, |thread| {
            thread.latest.iter_mut().for_each(|latest| latest.waited = true);
        });
        let Some(status) = Status::of(call.tid) else { return false };
        let deliverable = INTERRUPTS & !status.blocked & !status.ignored;
        if (status.pending | status.pending_shared) & deliverable == 0 {
            return true;
        }
        // The kernel turns ERESTARTSYS into a restart or EINTR only for the thread that takes the
        // signal.
        let takes_it = status.threads == 1 || status.pending & deliverable != 0;
        let errno = if takes_it { Errno::from_raw_os_error(ERESTARTSYS) } else { Errno::INTR };
        self.responder.fail(call, errno);
        false
    }
}

fn serve(works: &Receiver<Work>) -> std::io::Result<()> {
    let mut polled = Vec::new();
    let mut ticked = Instant::now();
    loop {
        let timeout =
            if polled.is_empty() { Duration::MAX } else { TICK.saturating_sub(ticked.elapsed()) };
        match works.recv_timeout(timeout) {
            Ok(Work::Now(work)) => work(),
            Ok(Work::Poll(check)) => polled.push(check),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if ticked.elapsed() >= TICK {
            polled.retain_mut(|check| check());
            ticked = Instant::now();
        }
    }
}

/// Holds a result or the callback that takes it, whichever comes first.
enum Oneshot<T> {
    Empty,
    Ready(Option<T>),
    Callback(Box<dyn FnOnce(Option<T>) + Send>),
}

/// The sending side of a [`Oneshot`]. It sends as it is dropped: `None`, unless it was fulfilled.
struct Promise<T> {
    oneshot: Arc<Mutex<Oneshot<T>>>,
    value: Option<T>,
}

impl<T> Promise<T> {
    fn fulfil(mut self, value: T) {
        self.value = Some(value);
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let mut oneshot = lock(&self.oneshot);
        match std::mem::replace(&mut *oneshot, Oneshot::Empty) {
            Oneshot::Callback(callback) => callback(self.value.take()),
            _ => *oneshot = Oneshot::Ready(self.value.take()),
        }
    }
}
