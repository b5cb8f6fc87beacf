//! Reports the host's files that the agent's guard hooks look for and miss.
//!
//! A guard that finds no file of rules lets everything through, and it may look with `stat`, which
//! is too frequent to watch in every process. So the tracer stops a guard and its descendants, and
//! no other process, at each system call.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::{HashMap, HashSet};

use super::processes::{Process, Processes};
use super::resolve::{Caller, LinkCache, SandboxRoot};
use super::setup::Setup;
use super::{arguments, call};
use crate::agent::{TOOLCHAINS, path_on_host};
use crate::event::Bus;
use crate::fs::real_path;
use crate::policy::{Access, Verdict, View};
use crate::sys::trace::{CallRule, PathArgs, Stop, Syscall, SyscallStop, Tracee, looked_up_by};

const MAX_REPORTED: usize = 1000;

pub struct GuardHooks {
    rules: Vec<&'static CallRule>,
    view: Arc<ArcSwap<View>>,
    root: Arc<SandboxRoot>,
    processes: Arc<Processes>,
    bus: Bus,
    /// The guards' processes, by their pids inside.
    running: HashSet<u32>,
    /// The call that each of their threads is in.
    calls: HashMap<Tracee, Syscall>,
    reported: HashSet<PathBuf>,
}

impl GuardHooks {
    /// `None` if the agent has no guard. `rules` are the calls that the filter intercepts.
    pub fn new(
        rules: impl FnOnce() -> Vec<&'static CallRule>,
        root: &Arc<SandboxRoot>,
        processes: &Arc<Processes>,
        setup: &Setup,
    ) -> Option<Self> {
        (!setup.view.load().policy.guard_hooks.is_empty()).then(|| Self {
            rules: rules(),
            view: setup.view.clone(),
            root: root.clone(),
            processes: processes.clone(),
            bus: setup.bus.clone(),
            running: HashSet::default(),
            calls: HashMap::default(),
            reported: HashSet::default(),
        })
    }

    /// Looks at a stopped thread. Returns whether it must stop again at its next system call.
    pub fn follow(&mut self, tracee: Tracee, stop: Stop) -> bool {
        let Some(process) = self.processes.known(tracee.0) else { return false };
        if matches!(stop, Stop::Executed { .. }) && self.starts_guard(&process)
            || self.running.contains(&process.proc.ppid)
        {
            self.running.insert(process.proc.pid);
        }
        if !self.running.contains(&process.proc.pid) {
            return false;
        }
        match stop {
            // The parent may be gone by the child's first stop.
            Stop::Spawned(child) => _ = self.follow(child, Stop::Other),
            Stop::Syscall => match (tracee.syscall_stop(), self.calls.remove(&tracee)) {
                (Some(SyscallStop::Entry(syscall)), _) => _ = self.calls.insert(tracee, syscall),
                (Some(SyscallStop::Failed(libc::ENOENT)), Some(syscall)) => {
                    self.report_miss(tracee, &process, syscall);
                }
                _ => {}
            },
            _ => {}
        }
        true
    }

    /// Forgets a thread that ends.
    pub fn forget(&mut self, tracee: Tracee) {
        self.calls.remove(&tracee);
        if let Some(process) = self.processes.known(tracee.0).filter(|it| it.host_pid == tracee.0) {
            self.running.remove(&process.proc.pid);
        }
    }

    /// Whether `process` is a shell or an interpreter that was given a guard's command or script.
    fn starts_guard(&self, process: &Process) -> bool {
        let (view, argv) = (self.view.load(), self.processes.argv(process.inner_pid()));
        argv.iter().flatten().skip(1).any(|word| view.policy.guard_hooks.contains(word))
    }

    fn report_miss(&mut self, tracee: Tracee, process: &Process, syscall: Syscall) {
        let name = looked_up_by(&syscall);
        let Some(path) = name.and_then(|it| self.resolve(tracee, process, &syscall, it)) else {
            return;
        };
        let (view, comm) = (self.view.load(), process.proc.comm.as_str());
        let usual = view.in_hosts_home(&path).unwrap_or(path.clone());
        let in_home = usual.strip_prefix(&view.places.home).ok();
        let moved = in_home.map(|it| path_on_host(&TOOLCHAINS, it, &view.places));
        let moved = moved.filter(|it| it.exists() && real_path(it) != real_path(&usual));
        let on_host = moved.unwrap_or(usual.clone());
        if on_host.starts_with("/proc") || !on_host.exists() || self.reported.len() >= MAX_REPORTED
        {
            return;
        }
        let has_alarm = CallRule::find(&self.rules, &syscall).is_some()
            && matches!(view.check(&path, Access::Read, comm),
                Verdict::Refuse(it) | Verdict::Unseen(it) | Verdict::Covered(it) if !it.expected);
        // A script's process has the script's name, but the habits of its interpreter.
        let program = std::fs::read_link(format!("/proc/{}/exe", tracee.0)).unwrap_or_default();
        let program = program.file_name().and_then(OsStr::to_str).unwrap_or(comm);
        if !has_alarm
            && let Some(mut refusal) = view.missed_by_guard(&usual, program)
            && self.reported.insert(on_host.clone())
        {
            if on_host != usual {
                // A variable such as `XDG_CONFIG_HOME` has moved it, and no grant moves it back.
                (refusal.fix, refusal.grant) = (None, None);
            }
            let denial = call::denial(&on_host, Access::Read, &refusal, false);
            self.bus.emit(denial.by(process.proc.clone()));
        }
    }

    fn resolve(
        &self,
        Tracee(tid): Tracee,
        process: &Process,
        syscall: &Syscall,
        name: PathArgs,
    ) -> Option<PathBuf> {
        let text = arguments::string(tid, syscall.args[name.path?]).ok()?;
        let path = Path::new(OsStr::from_bytes(&text));
        let dir = name.dir.map_or(libc::AT_FDCWD, |index| syscall.args[index] as i32);
        let base = if path.is_absolute() {
            PathBuf::new()
        } else {
            LinkCache::default().path_of(tid, dir).ok()?
        };
        let caller = Caller { tid, inner_pid: process.inner_pid() };
        self.root.resolve(caller, base, path, true).ok().filter(|it| !it.exists).map(|it| it.path)
    }
}
