//! The reaper: PID 1 inside, or a subreaper on the tiers without namespaces. It builds the root,
//! forks the command, and ends every process of the session when the command exits, when it is
//! told to, or when the supervisor's channel closes.

use std::collections::HashSet;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};
use rustix::pty::OpenptFlags;

use super::command;
use super::error::{During, StepError};
use super::mounts::NewRoot;
use super::plan::Plan;
use super::processes::{Process, descendants, reaped_ticks};
use super::quotas::{EnforcedQuota, Enforcer, Quota};
use super::wire::{Channel, Cleanup, ReaperRequest, Report};
use crate::sys::process::SingleThreaded;

/// How long the command has to save its state when it is told to end.
const COMMAND_GRACE: Duration = Duration::from_secs(2);
/// How long what the command left behind has to end by itself.
const LEFTOVER_GRACE: Duration = Duration::from_millis(250);
/// How long killing may take before what is left counts as a survivor.
const KILL_BUDGET: Duration = Duration::from_secs(3);
/// How often quotas that the kernel does not enforce are checked.
const QUOTA_INTERVAL: Duration = Duration::from_millis(250);

/// Sends the supervisor two answers: one when it is ready for the plan, one when it has built the
/// root.
pub fn main(single_threaded: &SingleThreaded, channel: Channel, root: Option<NewRoot>) -> i32 {
    match start(single_threaded, &channel, root) {
        Ok(reaper) => {
            reaper.run();
            0
        }
        Err(error) => i32::from(channel.answer(&Err(error)).is_err()),
    }
}

fn start<'a>(
    single_threaded: &SingleThreaded,
    channel: &'a Channel,
    root: Option<NewRoot>,
) -> Result<Reaper<'a>, StepError> {
    // With every signal blocked, only SIGKILL can end the reaper before its work is done.
    SigSet::all().thread_block().during("block signals")?;
    let exits = SigSet::from(nix::sys::signal::SIGCHLD);
    let signals = SignalFd::with_flags(&exits, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        .during("watch for exits")?;
    match &root {
        Some(root) => {
            // Without the helper no grant or port would work, so the session ends with it.
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
                .during("tie the reaper to the helper")?;
            root.mount_proc().and(rustix::process::setsid().map(drop).during("start a session"))?
        }
        None => rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
            .during("become a subreaper")?,
    }
    channel.answer(&Ok(None)).during("reach the supervisor")?;
    let (plan, given): (Plan, _) = channel.receive().during("receive the plan")?;
    if let Some(root) = root {
        root.build(&plan.steps)?;
    }
    command::drop_capabilities().during("drop capabilities")?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .during("hide the reaper's memory")?;
    let (master, terminal) = plan
        .launch
        .on_terminal
        .contains(&true)
        .then(open_terminal)
        .transpose()
        .during("open a terminal")?
        .unzip();
    channel.answer(&Ok(master)).during("reach the supervisor")?;
    let streams = command::Streams { terminal, given };
    let (command, streams) = single_threaded
        .fork(streams, |streams| command::main(&plan, channel, streams))
        .during("start the command")?;
    let quotas =
        plan.quotas.into_iter().filter(|enforced| enforced.by == Enforcer::Reaper).collect();
    Ok(Reaper {
        channel,
        signals,
        command,
        quotas,
        status: None,
        paused: false,
        reaped: 0,
        _terminal: streams.terminal,
    })
}

/// The terminal is opened inside because agents open it again by name.
fn open_terminal() -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&master)?;
    let terminal = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    Ok((master, terminal))
}

struct Reaper<'a> {
    channel: &'a Channel,
    signals: SignalFd,
    command: Pid,
    quotas: Vec<EnforcedQuota>,
    /// The command's exit code, and whether a signal caused it.
    status: Option<(i32, bool)>,
    paused: bool,
    reaped: u32,
    /// Kept open, so that the terminal does not end when the command closes its streams.
    _terminal: Option<OwnedFd>,
}

impl Reaper<'_> {
    fn run(mut self) {
        let grace = self.supervise();
        let cleanup = self.clean_up(grace);
        let (exit_code, signaled) = self.status.unwrap_or((128 + libc::SIGKILL, true));
        self.tell(Report::Ended { exit_code, signaled, cleanup });
    }

    /// Serves requests until the session is over. Returns how long processes get to exit by
    /// themselves.
    fn supervise(&mut self) -> Duration {
        let mut next_check = Instant::now() + QUOTA_INTERVAL;
        loop {
            let until = (!self.quotas.is_empty()).then_some(next_check);
            let [_, has_request] = wait([self.signals.as_fd(), self.channel.as_fd()], until);
            self.reap();
            if self.status.is_some() {
                return LEFTOVER_GRACE;
            }
            if until.is_some_and(|until| Instant::now() >= until) {
                if let Some(report) = self.exceeded() {
                    self.tell(report);
                    return Duration::ZERO;
                }
                next_check = Instant::now() + QUOTA_INTERVAL;
            }
            if !has_request {
                continue;
            }
            match self.channel.receive().map(|(request, _)| request) {
                Ok(ReaperRequest::Signal(number)) => self.signal_command(number),
                Ok(ReaperRequest::Pause(paused)) => {
                    self.paused = paused;
                    signal_all(&descendants(), if paused { Signal::STOP } else { Signal::CONT });
                }
                Ok(ReaperRequest::End) => return COMMAND_GRACE,
                Ok(ReaperRequest::Kill) | Err(_) => return Duration::ZERO,
            }
        }
    }

    fn tell(&self, report: Report) {
        // A supervisor that is gone is noticed at the next read.
        let _ = self.channel.send(&report, &[]);
    }

    fn signal_command(&self, number: i32) {
        if let Some(signal) = Signal::from_named_raw(number) {
            let group = rustix::process::getpgid(Some(self.command)).unwrap_or(self.command);
            // The group may have just ended.
            let _ = rustix::process::kill_process_group(group, signal);
        }
    }

    /// Collects what has exited. Returns whether any child is left.
    fn reap(&mut self) -> bool {
        while let Ok(Some(_)) = self.signals.read_signal() {}
        loop {
            let (pid, status) =
                match rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                    Ok(Some(change)) => change,
                    other => return other.is_ok(),
                };
            let signaled = status.terminating_signal().map(|signal| (128 + signal, true));
            match signaled.or(status.exit_status().map(|code| (code, false))) {
                Some(status) if pid == self.command => self.status = Some(status),
                Some(_) => self.reaped += 1,
                None if pid == self.command && !self.paused => self.tell(Report::Stopped),
                None => {}
            }
        }
    }

    fn exceeded(&self) -> Option<Report> {
        let processes = descendants();
        let total = |measure: fn(&Process) -> u64| processes.iter().map(measure).sum::<u64>();
        self.quotas.iter().find_map(|&EnforcedQuota { quota, limit, .. }| {
            let used = match quota {
                Quota::Memory => total(Process::memory),
                Quota::CpuTime => (total(|process| process.cpu_ticks) + reaped_ticks())
                    .div_ceil(rustix::param::clock_ticks_per_second()),
                _ => total(|process| process.threads),
            };
            (used > limit).then_some(Report::Exceeded { quota, limit, used })
        })
    }

    /// Asks what is left to end, then kills it, again and again, since it may fork meanwhile.
    fn clean_up(&mut self, grace: Duration) -> Cleanup {
        let start = Instant::now();
        let mut signaled = HashSet::new();
        let mut left = self.reap();
        self.reaped = 0;
        let was_running = self.status.is_none();
        let mut round = |signals: &[Signal]| {
            let processes = descendants();
            signaled.extend(processes.iter().map(|process| process.pid));
            signals.iter().for_each(|&signal| signal_all(&processes, signal));
        };
        if left && !grace.is_zero() {
            round(&[Signal::TERM, Signal::HUP, Signal::CONT]);
            while left && start.elapsed() < grace {
                wait([self.signals.as_fd()], Some(start + grace));
                left = self.reap();
            }
        }
        while left && start.elapsed() < grace + KILL_BUDGET {
            round(&[Signal::KILL]);
            wait([self.signals.as_fd()], Some(Instant::now() + Duration::from_millis(20)));
            left = self.reap();
        }
        Cleanup {
            killed: signaled.len() as u32,
            reaped: self.reaped + u32::from(was_running && self.status.is_some()),
            survivors: if left { descendants().len() as u32 } else { 0 },
            budget_ms: (grace + KILL_BUDGET).as_millis() as u64,
        }
    }
}

/// Errors mean that a process has ended meanwhile.
fn signal_all(processes: &[Process], signal: Signal) {
    if rustix::process::getpid().is_init() {
        // As PID 1 this reaches the whole namespace at once, so nothing escapes by forking.
        let _ = rustix::process::kill_process_group(Pid::INIT, signal);
    } else {
        for pid in processes.iter().filter_map(|process| Pid::from_raw(process.pid.0 as i32)) {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}

/// Waits until one of `fds` can be read or the time has come, and says which can.
fn wait<const N: usize>(fds: [BorrowedFd<'_>; N], until: Option<Instant>) -> [bool; N] {
    let mut polled = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    let timeout =
        until.and_then(|until| until.saturating_duration_since(Instant::now()).try_into().ok());
    let ready = rustix::event::poll(&mut polled, timeout.as_ref()).is_ok();
    polled.map(|fd| ready && !fd.revents().is_empty())
}
