//! Where calls wait, for the user or for anything else slow, while other calls are answered.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::supervisor::{Caught, Supervisor};
use super::{Crew, Done};
use crate::event::Ticket;
use crate::sys::lock;
use crate::sys::procfs::{Status, bit};
use crate::sys::trace::ERESTARTSYS;

/// The signals to which a waiting call yields. Others stay pending until it has its answer, as
/// they would while a disk is slow.
pub const INTERRUPTS: u64 = bit(libc::SIGINT)
    | bit(libc::SIGQUIT)
    | bit(libc::SIGTERM)
    | bit(libc::SIGHUP)
    | bit(libc::SIGALRM)
    | bit(libc::SIGTSTP);

const TICK: Duration = Duration::from_millis(50);

enum Work {
    Now(Box<dyn FnOnce() + Send>),
    /// Runs at each tick for as long as it gives `true`.
    Watch(Box<dyn FnMut() -> bool + Send>),
}

/// Its thread starts with the first work, which most short sessions never have.
pub struct Desk {
    crew: Crew,
    inbox: OnceLock<Sender<Work>>,
}

impl Desk {
    pub fn new(crew: Crew) -> Self {
        Self { crew, inbox: OnceLock::new() }
    }

    /// Runs `look` at each tick for as long as it gives `true`.
    pub fn watch(&self, look: impl FnMut() -> bool + Send + 'static) {
        self.send(Work::Watch(Box::new(look)));
    }

    fn send(&self, work: Work) {
        let inbox = self.inbox.get_or_init(|| {
            let (inbox, works) = mpsc::channel();
            if let Err(cause) = self.crew.spawn("desk", move || serve(&works)) {
                self.crew.fail("desk", cause);
            }
            inbox
        });
        let _ = inbox.send(work);
    }
}

fn serve(works: &Receiver<Work>) -> std::io::Result<()> {
    let mut watched = Vec::new();
    let mut ticked = Instant::now();
    loop {
        let patience =
            if watched.is_empty() { Duration::MAX } else { TICK.saturating_sub(ticked.elapsed()) };
        match works.recv_timeout(patience) {
            Ok(Work::Now(work)) => work(),
            Ok(Work::Watch(look)) => watched.push(look),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if ticked.elapsed() >= TICK {
            watched.retain_mut(|look| look());
            ticked = Instant::now();
        }
    }
}

/// Where a result and the function that takes it meet, whichever comes first.
enum Meeting<T> {
    Empty,
    Result(Option<T>),
    Taker(Box<dyn FnOnce(Option<T>) + Send>),
}

/// Brings its value, or `None`, to the meeting as it is dropped.
struct Promise<T> {
    meeting: Arc<Mutex<Meeting<T>>>,
    value: Option<T>,
}

impl<T> Promise<T> {
    fn keep(mut self, value: T) {
        self.value = Some(value);
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let mut meeting = lock(&self.meeting);
        match std::mem::replace(&mut *meeting, Meeting::Empty) {
            Meeting::Taker(take) => take(self.value.take()),
            _ => *meeting = Meeting::Result(self.value.take()),
        }
    }
}

impl Supervisor {
    /// Leaves the call waiting for what `ask` sets going. `then` gets the result, or `None` if
    /// there will be none, and must answer the call. It does not run for a call that is over.
    pub fn hold<T: Send + 'static>(
        self: &Arc<Self>,
        caught: &Caught,
        ask: impl FnOnce(Done<T>) -> Option<Ticket>,
        then: impl FnOnce(&Arc<Self>, &Caught, Option<T>) + Send + 'static,
    ) {
        let meeting = Arc::new(Mutex::new(Meeting::Empty));
        let promise = Promise { meeting: meeting.clone(), value: None };
        let ticket = ask(Box::new(move |value| promise.keep(value)));
        let mut meeting = lock(&meeting);
        if let Meeting::Result(value) = std::mem::replace(&mut *meeting, Meeting::Empty) {
            return then(self, caught, value);
        }
        let (this, call) = (self.clone(), caught.clone());
        *meeting = Meeting::Taker(Box::new(move |value| {
            this.clone().desk.send(Work::Now(Box::new(move || {
                if this.listener.is_waiting(call.id) {
                    then(&this, &call, value);
                }
            })));
        }));
        drop(meeting);
        let (this, call) = (self.clone(), caught.clone());
        self.desk.watch(move || {
            let _alive = &ticket;
            this.keeps_waiting(&call)
        });
    }

    /// A call that the supervisor has received is deaf to signals, so it is ended for them here.
    fn keeps_waiting(&self, caught: &Caught) -> bool {
        if !self.listener.is_waiting(caught.id) {
            return false;
        }
        self.processes.with_thread(caught.tid, |thread| {
            thread.latest.iter_mut().for_each(|latest| latest.held = true);
        });
        let Some(status) = Status::of(caught.tid) else { return false };
        let heeded = INTERRUPTS & !status.blocked & !status.ignored;
        if (status.pending | status.pending_shared) & heeded == 0 {
            return true;
        }
        // The kernel turns ERESTARTSYS into a restart or EINTR only for the thread that takes the signal.
        let takes_it = status.threads == 1 || status.pending & heeded != 0;
        self.fail(
            caught,
            if takes_it { Errno::from_raw_os_error(ERESTARTSYS) } else { Errno::INTR },
        );
        false
    }
}
