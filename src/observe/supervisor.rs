//! Receives the calls that the seccomp filter intercepts, and passes each to its handler.

use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::file_calls::FileCalls;
use super::handover::Handover;
use super::intercepted::InterceptedCall;
use super::pending::PendingCalls;
use super::process_calls;
use super::processes::{Process, Processes};
use super::resolve::{LinkCache, SandboxRoot};
use super::responder::Responder;
use super::setup::Setup;
use super::socket_calls::SocketCalls;
use super::sockets::Sockets;
use super::threads::ThreadSpawner;
use super::workers::{Worker, WorkerPool};
use crate::sys::HostPid;
use crate::sys::trace::{Answer, CallRule, Kind, Listener, Notification, Syscall};

pub struct Supervisor {
    listener: Arc<Listener>,
    rules: Vec<&'static CallRule>,
    processes: Arc<Processes>,
    responder: Arc<Responder>,
    pending: Arc<PendingCalls>,
    /// Present while processes are traced.
    handover: Option<Arc<Handover>>,
    file_calls: Arc<FileCalls>,
    socket_calls: Arc<SocketCalls>,
    workers: Arc<WorkerPool>,
    spawner: ThreadSpawner,
}

impl Supervisor {
    /// Starts the first worker, which serves until the sandbox's last process has gone.
    pub fn start(
        listener: Listener,
        rules: Vec<&'static CallRule>,
        root: &Arc<SandboxRoot>,
        sockets: &Sockets,
        handover: Option<Arc<Handover>>,
        spawner: &ThreadSpawner,
        setup: &Setup,
    ) -> io::Result<()> {
        let (listener, workers) = (Arc::new(listener), Arc::new(WorkerPool::new()));
        let processes = sockets.processes().clone();
        let responder = Responder::new(listener.clone(), workers.clone(), setup.bus.clone());
        let pending = PendingCalls::new(responder.clone(), processes.clone(), spawner.clone());
        let file_calls = FileCalls::new(&responder, &pending, root, &processes, setup);
        let socket_calls = SocketCalls::new(&responder, &pending, root, sockets, setup);
        let spawner = spawner.clone();
        let supervisor = Self {
            listener,
            rules,
            processes,
            responder,
            pending,
            handover,
            file_calls,
            socket_calls,
            workers,
            spawner,
        };
        Arc::new(supervisor).spawn(Worker::default())
    }

    fn spawn(self: &Arc<Self>, worker: Worker) -> io::Result<()> {
        let this = self.clone();
        self.spawner.spawn("supervisor", move || this.serve(worker))
    }

    fn serve(self: Arc<Self>, mut worker: Worker) -> io::Result<()> {
        let mut links = LinkCache::default();
        while self.workers.keep(&mut worker)
            && let Some(Notification { id, tid, syscall }) = self.listener.receive()?
        {
            if let Some(another) = self.workers.count(tid) {
                // If no thread can be started, the present workers do the work.
                let _ = self.spawn(another);
            }
            match (CallRule::find(&self.rules, &syscall), self.caller(tid, syscall)) {
                (Some(rule), Some(process)) => {
                    self.dispatch(&mut links, &InterceptedCall { id, tid, syscall, rule, process });
                }
                _ => self.listener.answer(id, Answer::Fail(Errno::NOSYS)),
            }
        }
        Ok(())
    }

    fn caller(&self, tid: HostPid, syscall: Syscall) -> Option<Arc<Process>> {
        self.processes.calling(tid, syscall).or_else(|| {
            if let Some(handover) = &self.handover {
                handover.catch_up(&self.pending, tid);
            }
            self.processes.of(tid)
        })
    }

    fn dispatch(&self, links: &mut LinkCache, call: &InterceptedCall) {
        let responder = &self.responder;
        match call.rule.kind {
            Kind::File(file_call) => self.file_calls.handle(links, call, file_call, Vec::new()),
            Kind::Connect => self.socket_calls.connect(links, call),
            Kind::Listen => self.socket_calls.listen(call),
            Kind::OnProcess(target) => {
                process_calls::handle(responder, &self.processes, call, target)
            }
            Kind::Attach => match &self.handover {
                Some(handover) => handover.attach(responder, &self.pending, call),
                None => responder.answer(call, Answer::Continue),
            },
            Kind::Refused { .. } if self.socket_calls.give_inert_socket(call) => {}
            Kind::Refused { .. } if self.socket_calls.give_packet_pair(call) => {}
            Kind::Refused { errno, rule, routine } => {
                responder.deny_syscall(call, Errno::from_raw_os_error(errno), rule, routine);
            }
            // The filter gives these answers itself.
            Kind::Silent(_) => responder.fail(call, Errno::NOSYS),
        }
    }
}
