//! Answers the calls that the seccomp filter catches.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use rustix::io::Errno;

use super::activity::Repeats;
use super::desk::Desk;
use super::lanes::{Lane, Lanes};
use super::processes::{Process, Processes};
use super::resolve::{Caller, Links, Root};
use super::terminals::Terminals;
use super::{Crew, Hooks, Setup, Sockets};
use crate::event::meta::Denial;
use crate::event::{Asker, Body, Bus};
use crate::policy::{Capabilities, View};
use crate::sys::HostPid;
use crate::sys::trace::{Answer, Call, Filter, Kind, Listener, Notification, Syscall};

pub struct Supervisor {
    pub listener: Listener,
    pub calls: Vec<&'static Call>,
    pub capabilities: Capabilities,
    pub root: Root,
    pub view: Arc<ArcSwap<View>>,
    pub processes: Arc<Processes>,
    pub sockets: Sockets,
    pub repeats: Mutex<Repeats>,
    pub terminals: Terminals,
    pub desk: Desk,
    pub bus: Bus,
    pub asker: Asker,
    pub hooks: Arc<dyn Hooks>,
    crew: Crew,
    lanes: Lanes,
    /// The process that got the latest answer.
    answered: AtomicU32,
}

/// A call that waits for its answer.
#[derive(Clone)]
pub struct Caught {
    pub id: u64,
    pub tid: HostPid,
    pub syscall: Syscall,
    pub call: &'static Call,
    pub process: Arc<Process>,
}

impl Caught {
    pub fn caller(&self) -> Caller {
        Caller { tid: self.tid, inner_pid: self.process.inner_pid() }
    }

    /// An argument of type `int`.
    pub fn int(&self, index: usize) -> i32 {
        self.syscall.args[index] as i32
    }
}

impl Supervisor {
    pub fn start(
        listener: Listener,
        filter: Filter,
        sockets: &Sockets,
        crew: &Crew,
        setup: &Setup,
    ) -> io::Result<Arc<Self>> {
        let processes = sockets.processes().clone();
        let supervisor = Arc::new(Self {
            listener,
            calls: filter.calls(),
            capabilities: setup.capabilities,
            root: Root::of(processes.command)?,
            view: setup.view.clone(),
            processes,
            sockets: sockets.clone(),
            repeats: Mutex::default(),
            terminals: Terminals::default(),
            desk: Desk::new(crew.clone()),
            bus: setup.bus.clone(),
            asker: setup.asker.clone(),
            hooks: setup.hooks.clone(),
            crew: crew.clone(),
            lanes: Lanes::new(),
            answered: AtomicU32::new(0),
        });
        supervisor.open(Lane::default())?;
        Ok(supervisor)
    }

    fn open(self: &Arc<Self>, lane: Lane) -> io::Result<()> {
        let this = self.clone();
        self.crew.spawn("supervisor", move || this.serve(lane))
    }

    fn serve(self: Arc<Self>, mut lane: Lane) -> io::Result<()> {
        let mut links = Links::default();
        while self.lanes.keep(&mut lane)
            && let Some(Notification { id, tid, syscall }) = self.listener.receive()?
        {
            // With no thread to spare, the lanes that are there do the work.
            let _ = self.lanes.count(tid.0).map(|another| self.open(another));
            let caught =
                Call::find(&self.calls, &syscall).zip(self.processes.calling(tid, syscall));
            let Some((call, process)) = caught else {
                self.listener.answer(id, Answer::Fail(Errno::NOSYS));
                continue;
            };
            let caught = Caught { id, tid, syscall, call, process };
            match call.kind {
                Kind::File(file) => self.file(&mut links, &caught, file, Vec::new()),
                Kind::Connect => self.connect(&mut links, &caught),
                Kind::Listen => self.listen(&caught),
                Kind::Reach(target) => self.reach(&caught, target),
                Kind::Refused { errno, rule, routine } => {
                    self.refuse_call(&caught, Errno::from_raw_os_error(errno), rule, routine);
                }
                // The filter gives these answers itself.
                Kind::Answered(_) => self.fail(&caught, Errno::NOSYS),
            }
        }
        Ok(())
    }

    pub fn answer(&self, caught: &Caught, answer: Answer) {
        let send = || self.listener.answer(caught.id, answer);
        // Handing this core to each of several processes in turn would run a parallel build on it alone.
        let pid = caught.process.host_pid.0;
        if self.answered.swap(pid, Ordering::Relaxed) == pid || self.lanes.one_each() {
            send()
        } else {
            self.listener.without_hand_over(send)
        }
    }

    pub fn fail(&self, caught: &Caught, errno: Errno) {
        self.answer(caught, Answer::Fail(errno));
    }

    pub fn emit(&self, caught: &Caught, body: Body) {
        self.bus.emit(body.by(caught.process.proc.clone()));
    }

    /// Records a `syscall_denial`, and then fails the call.
    pub fn refuse_call(&self, caught: &Caught, errno: Errno, rule: &str, expected: bool) {
        let untraced =
            caught.call.number == libc::SYS_clone && caught.int(0) & libc::CLONE_UNTRACED != 0;
        let traces = untraced || caught.call.number == libc::SYS_ptrace;
        let denial = Denial {
            syscall: Some(caught.call.name().into()),
            rule: rule.into(),
            fix: traces.then(|| "--observe partial".into()),
            expected,
            ..Denial::default()
        };
        self.emit(caught, Body::SyscallDenial(denial));
        self.fail(caught, errno);
    }
}
