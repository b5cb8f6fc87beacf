//! The helper: this program again, with one thread and an empty environment. It makes the
//! namespaces and forks the reaper. Then it stays outside the PID namespace and outside Landlock,
//! where nothing inside can see or signal it, and serves the supervisor's requests.

use std::io;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

use nix::sched::{CloneFlags, unshare};
use rustix::fs::OFlags;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType};

use super::error::{During, StepError};
use super::mounts::NewRoot;
use super::reaper;
use super::wire::{Channel, HelperRequest};
use crate::sys::process::{SingleThreaded, loopback_up};

/// The hidden subcommand that starts the helper.
pub const SUBCOMMAND: &str = "__sandbox";
/// Its argument, when it is to make namespaces.
pub(super) const NAMESPACES: &str = "namespaces";

/// Standard input is the helper's channel, and standard output the reaper's.
pub fn main() -> ExitCode {
    let channels = || -> io::Result<(Channel, Channel)> {
        let helper_channel = io::stdin().as_fd().try_clone_to_owned()?;
        let reaper_channel = io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdin(io::stderr())?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok((helper_channel.into(), reaper_channel.into()))
    };
    let Ok((helper_channel, reaper_channel)) = channels() else { return ExitCode::FAILURE };
    let namespaces = std::env::args().nth(2).is_some_and(|argument| argument == NAMESPACES);
    let prepared = SingleThreaded::check().during("start the helper").and_then(|single_threaded| {
        rustix::thread::set_name(c"vetto").during("name the helper")?;
        // Signals from the user's terminal are for the supervisor to pass on.
        rustix::process::setsid().during("leave the terminal's session")?;
        Ok((single_threaded, namespaces.then(enter_namespaces).transpose()?))
    });
    let code = match prepared {
        Ok((single_threaded, None)) => reaper::main(&single_threaded, reaper_channel, None),
        Ok((single_threaded, Some(root))) => {
            let forked = single_threaded.fork(
                (helper_channel, reaper_channel, root),
                |(helper_channel, reaper_channel, root)| {
                    drop(helper_channel);
                    reaper::main(&single_threaded, reaper_channel, Some(root))
                },
            );
            let Ok((_, (helper_channel, reaper_channel, root))) = forked else {
                return ExitCode::FAILURE;
            };
            drop(reaper_channel);
            serve(&helper_channel, &root);
            i32::from(rustix::process::wait(rustix::process::WaitOptions::empty()).is_err())
        }
        Err(error) => i32::from(reaper_channel.answer(&Err(error)).is_err()),
    };
    ExitCode::from(code as u8)
}

fn enter_namespaces() -> Result<NewRoot, StepError> {
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER).during("create a user namespace")?;
    // The user keeps their own ids: agents refuse some modes as uid 0.
    std::fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| std::fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| std::fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .during("map the user into the user namespace")?;
    let others = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWNET;
    unshare(others).during("create the mount, PID, IPC, UTS and network namespaces")?;
    loopback_up().during("bring up the loopback interface")?;
    NewRoot::new()
}

/// Answers requests until the supervisor is gone.
fn serve(helper_channel: &Channel, root: &NewRoot) {
    while let Ok((request, _)) = helper_channel.receive() {
        let result = match request {
            HelperRequest::Socket { family, kind, protocol } => {
                socket(family, kind, protocol).map(Some)
            }
            HelperRequest::Mount(steps) => root.extend(&steps).map(|()| None),
            HelperRequest::Unmount(path, inode) => root.unmount(&path, inode).map(|()| None),
            HelperRequest::Open { path, flags } => {
                root.open_on_host(&path, OFlags::from_bits_retain(flags)).map(Some)
            }
        };
        if helper_channel.answer(&result).is_err() {
            return;
        }
    }
}

pub(super) fn socket(family: u16, kind: u32, protocol: u32) -> Result<OwnedFd, StepError> {
    let protocol = NonZeroU32::new(protocol).map(Protocol::from_raw);
    rustix::net::socket_with(
        AddressFamily::from_raw(family),
        SocketType::from_raw(kind),
        SocketFlags::CLOEXEC,
        protocol,
    )
    .during("make a socket in the sandbox's network")
}
