//! The sandbox's processes and threads, and the events of their lives.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use sha2::{Digest as _, Sha256};

use super::recent::Recent;
use super::setup::Setup;
use crate::event::meta::{ChildExited, ChildStarted, Exec};
use crate::event::{Body, Bus, Digest, Proc};
use crate::redact::Redactor;
use crate::store::LiveSteps;
use crate::sys::procfs::{self, Status};
use crate::sys::trace::Syscall;
use crate::sys::{HostPid, InnerPid, lock};

/// The most bytes of one program's arguments that are shown or recorded.
const ARGV_BYTES: usize = 32 << 10;
/// The bytes of arguments that are kept for the live screen.
const KEPT_BYTES: usize = 1 << 20;

/// A process as it was at its start or latest exec.
#[derive(Debug)]
pub struct Process {
    pub host_pid: HostPid,
    pub proc: Proc,
    threads: Mutex<ThreadGroup>,
}

/// A process ends with its last thread, which need not be its first.
#[derive(Debug, Default)]
struct ThreadGroup {
    running: u32,
    exit: ChildExited,
}

impl Process {
    pub fn inner_pid(&self) -> InnerPid {
        InnerPid(self.proc.pid)
    }
}

/// The latest watched call of a thread that reached the supervisor.
#[derive(Clone, Copy, Debug)]
pub struct LatestCall {
    pub syscall: Syscall,
    /// It was left pending, as when the user is asked.
    pub waited: bool,
    /// The inode of the socket that it connects.
    pub socket: Option<u64>,
}

pub struct Thread {
    process: Arc<Process>,
    inner_tid: InnerPid,
    /// The poller follows it, and not the tracer.
    pub polled: bool,
    pub latest: Option<LatestCall>,
    /// The file of its latest `execve`. For a script, `/proc` would name only the interpreter.
    pub program: Option<PathBuf>,
}

pub struct Processes {
    /// The process that adopts orphans. Its descendants are the sandbox.
    pub reaper: HostPid,

    bus: Bus,
    steps: Arc<LiveSteps>,
    /// Present if arguments are recorded. They are redacted here as a list, since a secret may be
    /// recognised only by the option before it.
    recorded_argv: Option<Redactor>,
    /// A hasher primed with the session's random key, for `argv_hash`.
    keyed: Sha256,
    threads: Mutex<HashMap<HostPid, Thread>>,
    arguments: Mutex<Recent<InnerPid, Vec<u8>>>,
}

impl Processes {
    pub fn new(command: HostPid, setup: &Setup) -> io::Result<Self> {
        let gone =
            || io::Error::other(format!("/proc does not show the command's process {command}"));
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(io::Error::other)?;
        Ok(Self {
            reaper: Status::of(command).ok_or_else(gone)?.parent,
            bus: setup.bus.clone(),
            steps: setup.steps.clone(),
            recorded_argv: setup.include_argv.then(|| setup.redactor.clone()),
            keyed: Sha256::new_with_prefix(key),
            threads: Mutex::default(),
            arguments: Recent::new(KEPT_BYTES).into(),
        })
    }

    /// How many threads are known.
    pub fn count(&self) -> usize {
        lock(&self.threads).len()
    }

    pub fn with_thread<T>(&self, tid: HostPid, work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
        lock(&self.threads).get_mut(&tid).map(work)
    }

    pub fn known(&self, tid: HostPid) -> Option<Arc<Process>> {
        self.with_thread(tid, |thread| thread.process.clone())
    }

    /// The known thread that has this number inside.
    pub fn find(&self, inner_tid: InnerPid) -> Option<HostPid> {
        let threads = lock(&self.threads);
        threads.iter().find(|(_, thread)| thread.inner_tid == inner_tid).map(|(tid, _)| *tid)
    }

    /// The process of any thread: from the table if it is known, and else from `/proc`.
    pub fn of(&self, tid: HostPid) -> Option<Arc<Process>> {
        self.known(tid).or_else(|| Some(self.describe(Status::of(tid)?, None)))
    }

    /// Notes that `syscall` has reached the supervisor, and gives its process. `None` if the thread
    /// is unknown, or is polled and may have begun another program.
    pub fn calling(&self, tid: HostPid, syscall: Syscall) -> Option<Arc<Process>> {
        self.with_thread(tid, |thread| {
            thread.latest = Some(LatestCall { syscall, waited: false, socket: None });
            (!thread.polled || thread.program.is_none()).then(|| thread.process.clone())
        })?
    }

    /// Whether the process or thread descends from the reaper. `None` if it does not exist.
    pub fn is_inside(&self, tid: HostPid) -> Option<bool> {
        let parent = |pid: &HostPid| Status::of(*pid).map(|status| status.parent);
        let mut ancestors = std::iter::successors(Some(parent(&tid)?), parent);
        Some(ancestors.any(|pid| pid == self.reaper))
    }

    /// The sandbox's processes, parents first.
    pub fn inside(&self) -> Vec<HostPid> {
        let mut found = procfs::children(self.reaper);
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            found.extend(procfs::children(parent));
            next += 1;
        }
        found
    }

    fn describe(&self, status: Status, ppid: Option<InnerPid>) -> Arc<Process> {
        let ppid = ppid
            .or_else(|| self.known(status.parent).map(|parent| parent.inner_pid()))
            .or_else(|| Status::of(status.parent).map(|parent| parent.inner_pid));
        let (pid, pgid) = (status.inner_pid.0, status.inner_pgid.0);
        let proc = Proc { pid, ppid: ppid.unwrap_or_default().0, pgid, comm: status.name.into() };
        Arc::new(Process { host_pid: status.tgid, proc, threads: Mutex::default() })
    }

    fn insert(&self, tid: HostPid, inner_tid: InnerPid, process: &Arc<Process>, polled: bool) {
        lock(&process.threads).running += 1;
        let process = process.clone();
        let thread = Thread { process, inner_tid, polled, latest: None, program: None };
        lock(&self.threads).insert(tid, thread);
    }

    /// The known process `pid`, whose first thread may have ended.
    fn with_pid(&self, pid: HostPid) -> Option<Arc<Process>> {
        let threads = lock(&self.threads);
        let any = || threads.values().find(|thread| thread.process.host_pid == pid);
        threads.get(&pid).or_else(any).map(|thread| thread.process.clone())
    }

    /// Follows a new thread.
    pub fn started(&self, tid: HostPid) {
        let Some(status) = Status::of(tid) else { return };
        let inner_tid = status.inner_tid;
        let process = if status.tgid == tid { None } else { self.with_pid(status.tgid) };
        let process = process.unwrap_or_else(|| self.describe(status, None));
        self.insert(tid, inner_tid, &process, false);
        if process.host_pid == tid {
            self.bus.emit(Body::ChildStarted(ChildStarted {}).by(process.proc.clone()));
        }
    }

    /// Records the program that the thread `former` has begun to run as process `pid`.
    pub fn executed(&self, pid: HostPid, former: HostPid) {
        let Some(status) = Status::of(pid) else { return };
        let before = lock(&self.threads).remove(&former);
        // An orphan keeps the parent that started it.
        let process =
            self.describe(status, before.as_ref().map(|thread| InnerPid(thread.process.proc.ppid)));
        let polled = before.as_ref().is_some_and(|thread| thread.polled);
        self.insert(pid, process.inner_pid(), &process, polled);

        let program = before.and_then(|thread| thread.program);
        let program = program.or_else(|| std::fs::read_link(format!("/proc/{pid}/exe")).ok());
        let mut line = procfs::read(pid, "cmdline").unwrap_or_default();
        let argc = memchr::memchr_iter(0, &line).count() as u32;
        let argv_hash = Digest(self.keyed.clone().chain_update(&line).finalize().into());
        if line.len() > ARGV_BYTES {
            // Whole arguments only: the redactor might not know part of a token.
            line.truncate(memchr::memrchr(0, &line[..ARGV_BYTES]).map_or(0, |end| end + 1));
            line.extend(crate::event::field::CUT_MARKER.bytes().chain([0]));
        }
        let argv: Vec<_> = split(&line).collect();
        let exec = Exec {
            path: program.unwrap_or_default().as_path().into(),
            argv0: argv.first().map_or("", String::as_str).into(),
            argc,
            argv_hash: Some(argv_hash),
            argv: self
                .recorded_argv
                .as_ref()
                .map(|redactor| redactor.redact_args(&argv).into_iter().map(Into::into).collect()),
            ..Exec::default()
        };
        lock(&self.arguments).insert(process.inner_pid(), line.as_slice().into(), line.len() + 64);
        self.steps.executed(&process.proc, exec, &argv);
    }

    /// Forgets a thread, and records the exit of its process if no other thread is left.
    pub fn exited(&self, tid: HostPid, how: ChildExited) {
        let Some(Thread { process, .. }) = lock(&self.threads).remove(&tid) else { return };
        let mut group = lock(&process.threads);
        // A thread that ends alone has the code 0. Those that end with their process have its code.
        let failed = |exit: &ChildExited| exit.exit_code.is_some_and(|code| code != 0);
        if failed(&how) || process.host_pid == tid && !failed(&group.exit) {
            group.exit = how;
        }
        group.running -= 1;
        if group.running == 0 {
            self.bus.emit(Body::ChildExited(group.exit.clone()).by(process.proc.clone()));
        }
    }

    /// The arguments, not redacted, of process `pid`.
    pub fn argv(&self, pid: InnerPid) -> Option<Vec<String>> {
        lock(&self.arguments).get(&pid).map(|line| split(line).collect())
    }
}

fn split(line: &[u8]) -> impl Iterator<Item = String> {
    let arguments = line.strip_suffix(b"\0").unwrap_or(line).split(|byte| *byte == 0);
    arguments.map(|argument| String::from_utf8_lossy(argument).into_owned())
}
