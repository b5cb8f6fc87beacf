//! The command's process, from the fork to the exec. It confines itself, reports that, and waits to
//! be released, so that the record and the observer are ready before its first instruction.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::SigSet;
use rustix::process::{DumpableBehavior, Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::error::{During, StepError};
use super::plan::Plan;
use super::quotas::{Enforcer, Quota};
use super::wire::Channel;
use super::{landlock, processes};

use crate::sys::process::close_others_on_exec;

/// Where the standard streams come from.
pub struct Streams {
    pub terminal: Option<OwnedFd>,
    /// One for each stream that is not on the terminal, in order.
    pub given: Vec<OwnedFd>,
}

pub fn main(plan: &Plan, reaper: &Channel, streams: Streams) -> i32 {
    // The supervisor reads this socket's SO_PEERCRED to learn the command's pid on the host.
    let Ok((channel, theirs)) = Channel::pair() else { return 1 };
    if reaper.answer(&Ok(Some(theirs))).is_err() {
        return 1;
    }
    let confined = confine(plan, streams);
    let (ready, answered) = (confined.is_ok(), channel.answer(&confined));
    drop(confined);
    if !ready || answered.is_err() || channel.receive::<()>().is_err() {
        return 1;
    }
    let mut command = Command::new(&plan.launch.program);
    if let Some((name, arguments)) = plan.launch.argv.split_first() {
        command.arg0(name).args(arguments);
    }
    let error =
        command.env_clear().envs(plan.launch.env.iter().map(|(name, value)| (name, value))).exec();
    let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 125 };
    // The exit code says enough if the supervisor is gone.
    let _ =
        channel.answer(&Err(error).during(format_args!("run {}", plan.launch.program.display())));
    code
}

/// Returns the seccomp listener, if the filter has one.
fn confine(plan: &Plan, streams: Streams) -> Result<Option<OwnedFd>, StepError> {
    take_streams(plan, streams).during("connect the standard streams")?;
    std::env::set_current_dir(&plan.launch.cwd)
        .during(format_args!("enter {}", plan.launch.cwd.display()))?;
    set_limits(plan).during("set resource limits")?;
    close_others_on_exec().during("close inherited descriptors")?;
    SigSet::empty().thread_set_mask().during("unblock signals")?;
    // The observer reads this process's memory.
    rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)
        .during("let the observer attach")?;
    rustix::thread::set_no_new_privs(true).during("forbid new privileges")?;
    landlock::restrict(plan).during("apply Landlock")?;
    // Last, since a watched call would wait for an observer that is not there yet.
    plan.filter().install().during("install the seccomp filter")
}

/// The command gets a process group of its own, in the terminal's foreground, as from a shell.
fn take_streams(plan: &Plan, streams: Streams) -> io::Result<()> {
    rustix::process::setpgid(None, None)?;
    if let Some(terminal) = &streams.terminal {
        rustix::termios::tcsetpgrp(terminal, rustix::process::getpid())?;
    }
    let mut given = streams.given.iter();
    let [input, output, errors] = plan.launch.on_terminal.map(|on_terminal| {
        let stream = if on_terminal { streams.terminal.as_ref() } else { given.next() };
        stream.map(AsFd::as_fd).ok_or(rustix::io::Errno::BADF)
    });
    rustix::stdio::dup2_stdin(input?)?;
    rustix::stdio::dup2_stdout(output?)?;
    Ok(rustix::stdio::dup2_stderr(errors?)?)
}

fn set_limits(plan: &Plan) -> rustix::io::Result<()> {
    for enforced in plan.quotas.iter().filter(|enforced| enforced.by == Enforcer::Rlimit) {
        let (resource, limit) = match enforced.quota {
            // In a user namespace, the limit counts its tasks, which include the helper and the
            // reaper. Without one, it counts all of the user's.
            Quota::Processes if plan.capabilities.own_pids => {
                (Resource::Nproc, enforced.limit.saturating_add(2))
            }
            Quota::Processes => {
                (Resource::Nproc, enforced.limit.saturating_add(processes::threads_of_user()))
            }
            _ => (Resource::Fsize, enforced.limit),
        };
        let now = rustix::process::getrlimit(resource);
        let lower = |now: Option<u64>| Some(now.map_or(limit, |now| now.min(limit)));
        rustix::process::setrlimit(
            resource,
            Rlimit { current: lower(now.current), maximum: lower(now.maximum) },
        )?;
    }
    Ok(())
}

/// Gives up every capability. With `no_new_privs`, no exec brings one back, even for uid 0.
pub fn drop_capabilities() -> rustix::io::Result<()> {
    let none = CapabilitySet::empty();
    if rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        // The first number that this kernel does not know ends the list.
        for bit in 0..u64::BITS {
            let capability = CapabilitySet::from_bits_retain(1 << bit);
            if rustix::thread::remove_capability_from_bounding_set(capability).is_err() {
                break;
            }
        }
    }
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
}
