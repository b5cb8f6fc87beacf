//! Hands a thread over to a debugger inside the sandbox.
//!
//! A thread can have only one tracer. So a `ptrace` call that would attach waits until vetto's
//! tracer has let go of its target, which the [`Poller`] then follows. The seccomp filter stays, so
//! the thread's calls are watched as before.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use foldhash::HashSet;
use rustix::io::Errno;

use super::hooks::Done;
use super::intercepted::InterceptedCall;
use super::pending::PendingCalls;
use super::poller::Poller;
use super::processes::Processes;
use super::responder::Responder;
use crate::event::Body;
use crate::sys::procfs::Status;
use crate::sys::trace::{Answer, ERESTARTNOINTR, Tracee, WaitWaker};
use crate::sys::{HostPid, InnerPid, lock};

/// Asks the tracer to let go of a thread. `done` is dropped if it does not trace that thread.
pub struct Release {
    pub tracee: Tracee,
    /// The thread itself waits for the answer, and cannot stop before it has one. So `done` is
    /// called once the thread is bound to stop, and not once it is released.
    pub is_caller: bool,
    pub done: Done<()>,
}

pub struct Handover {
    processes: Arc<Processes>,
    poller: Arc<Poller>,
    releases: Sender<Release>,
    /// Set by the tracer before the command runs.
    pub waker: OnceLock<WaitWaker>,
    /// The sandbox has a PID namespace, so no number inside names a process of the host.
    own_pids: bool,
    /// The programs that have traced, each of which is recorded once.
    debuggers: Mutex<HashSet<String>>,
    polling: OnceLock<()>,
}

impl Handover {
    pub fn new(
        processes: Arc<Processes>,
        poller: Arc<Poller>,
        releases: Sender<Release>,
        own_pids: bool,
    ) -> Self {
        let (waker, debuggers, polling) = Default::default();
        Self { processes, poller, releases, waker, own_pids, debuggers, polling }
    }

    /// Records what can have happened to a calling thread that the tracer does not follow.
    pub fn catch_up(&self, pending: &PendingCalls, tid: HostPid) {
        self.keep_polling(pending);
        self.poller.look_at(tid);
    }

    fn keep_polling(&self, pending: &PendingCalls) {
        self.polling.get_or_init(|| {
            let poller = self.poller.clone();
            pending.poll(move || {
                poller.look_at_known();
                true
            });
        });
    }

    /// Answers `PTRACE_TRACEME`, `PTRACE_ATTACH` or `PTRACE_SEIZE`.
    pub fn attach(
        &self,
        responder: &Arc<Responder>,
        pending: &Arc<PendingCalls>,
        call: &InterceptedCall,
    ) {
        let target = match self.target(call) {
            Ok(Some(target)) => target,
            Ok(None) => return responder.answer(call, Answer::Continue),
            Err(errno) => {
                let rule = "no tracing between the sandbox and processes outside it";
                return responder.deny_syscall(call, errno, rule, false);
            }
        };
        let program = call.process.proc.comm.as_str();
        if lock(&self.debuggers).insert(program.to_owned()) {
            let message = format!(
                "{program} traces a process: its file calls are still watched, but its forks, \
                 programs and exit codes may be missed"
            );
            responder.emit(call, Body::notice("tracing", message));
        }
        self.keep_polling(pending);

        let is_caller = target == call.tid;
        let ask = |done: Done<()>| {
            let unanswered = Arc::new(());
            self.wake_tracer_while(pending, Arc::downgrade(&unanswered));
            let done = Box::new(move |()| {
                drop(unanswered);
                done(());
            });
            // A tracer that has ended traces nothing.
            let _ = self.releases.send(Release { tracee: Tracee(target), is_caller, done });
            self.waker.get().inspect(|waker| waker.wake());
            None
        };
        let responder = responder.clone();
        pending.wait_for(call, ask, move |call, stops| {
            if is_caller && stops.is_some() {
                // The thread stops on its way out of the call, is released, and calls again.
                responder.fail(call, Errno::from_raw_os_error(ERESTARTNOINTR));
            } else {
                responder.answer(call, Answer::Continue);
            }
        });
    }

    fn wake_tracer_while(&self, pending: &PendingCalls, unanswered: Weak<()>) {
        let waker = self.waker.get().copied();
        pending.poll(move || unanswered.upgrade().and(waker).map(WaitWaker::wake).is_some());
    }

    /// The thread that the call would trace, if vetto knows it. Fails if the tracer or the tracee
    /// would be no process of the session. The kernel refuses that too on the tiers with Landlock.
    fn target(&self, call: &InterceptedCall) -> Result<Option<HostPid>, Errno> {
        if call.int(0) == libc::PTRACE_TRACEME as i32 {
            let parent = Status::of(call.tid).map(|status| status.parent);
            let is_reapers = parent == Some(self.processes.reaper);
            return if is_reapers { Err(Errno::PERM) } else { Ok(Some(call.tid)) };
        }
        let number = call.int(1) as u32;
        let is_outside = if self.own_pids {
            number == 1
        } else {
            self.processes.is_inside(HostPid(number)) == Some(false)
        };
        if is_outside { Err(Errno::PERM) } else { Ok(self.processes.find(InnerPid(number))) }
    }
}
