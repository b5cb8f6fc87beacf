//! The supervisor's side: starts the helper, hands over the plan, and controls what runs.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;
use rustix::net::{AddressFamily, Protocol, SocketType};

use super::error::{During, StepError};
use super::plan::{Plan, Step};
use super::wire::{Answer, Channel, HelperRequest, ReaperRequest, Report};
use super::{helper, mounts};
use crate::policy::{Capabilities, Entry};
use crate::sys::{HostPid, lock};

/// A sandbox, from the start of its helper on. Dropping it ends whatever runs in it.
pub struct Sandbox {
    helper: Child,
    control: Control,
}

/// The command's process, confined, and waiting just before its exec.
pub struct Launched {
    pub pid: HostPid,
    pub listener: Option<OwnedFd>,
    /// The terminal's master side, if any stream is on it.
    pub terminal: Option<OwnedFd>,
    channel: Channel,
}

impl Sandbox {
    /// Starts making the namespaces, which goes on while the caller makes the plan.
    pub fn spawn(capabilities: Capabilities) -> Result<Self, StepError> {
        let spawn = || -> io::Result<Self> {
            let (to_helper, helper_end) = Channel::pair()?;
            let (to_reaper, reaper_end) = Channel::pair()?;
            let mut command = Command::new("/proc/self/exe");
            command
                .arg0("vetto")
                .arg(helper::SUBCOMMAND)
                .args(capabilities.mounts.then_some(helper::NAMESPACES));
            let helper = command
                .env_clear()
                .stdin(helper_end)
                .stdout(reaper_end)
                .stderr(Stdio::null())
                .spawn()?;
            let to_helper = capabilities.mounts.then_some(Mutex::new(to_helper));
            Ok(Self { helper, control: Control(Arc::new(Channels { to_helper, to_reaper })) })
        };
        spawn().during("start the helper")
    }

    /// Waits for the namespaces. An error means that this host does not give this tier.
    pub fn available(&self) -> Result<(), StepError> {
        receive_answer(&self.control.0.to_reaper).map(drop)
    }

    /// Starts executing `plan`. `streams` has a descriptor for each standard stream that is not
    /// on the terminal.
    pub fn begin(&self, plan: &Plan, streams: &[BorrowedFd<'_>]) -> Result<(), StepError> {
        self.control.0.to_reaper.send(plan, streams).during("hand over the plan")
    }

    /// Waits until the plan has been executed.
    pub fn launched(&self) -> Result<Launched, StepError> {
        let to_reaper = &self.control.0.to_reaper;
        let terminal = receive_answer(to_reaper)?;
        let channel = Channel::from(
            receive_answer(to_reaper)?
                .ok_or(rustix::io::Errno::BADF)
                .during("reach the command")?,
        );
        let creator =
            rustix::net::sockopt::socket_peercred(&channel).during("find the command's process")?;
        let listener = receive_answer(&channel)?;
        let pid = HostPid(creator.pid.as_raw_nonzero().get() as u32);
        Ok(Launched { pid, listener, terminal, channel })
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Tells the helper and the reaper to exit, without waiting for them.
    pub fn shut_down(&self) {
        self.control.0.to_reaper.close();
        if let Some(to_helper) = &self.control.0.to_helper {
            lock(to_helper).close();
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.shut_down();
        // Its exit status adds nothing to the reaper's last report.
        let _ = self.helper.wait();
    }
}

impl Launched {
    /// Lets the command exec.
    pub fn release(&self) -> Result<(), StepError> {
        self.channel.send(&(), &[]).during("release the command")
    }

    /// Waits for the result of its exec.
    pub fn executed(&self) -> Result<(), StepError> {
        // A successful exec closes the channel.
        self.channel.receive::<Answer>().map_or(Ok(()), |(answer, _)| answer)
    }
}

fn receive_answer(channel: &Channel) -> Result<Option<OwnedFd>, StepError> {
    let (answer, mut fds) = channel.receive::<Answer>().during("hear from the sandbox")?;
    answer.map(|()| fds.pop())
}

struct Channels {
    /// Absent without namespaces, where the helper is itself the reaper.
    to_helper: Option<Mutex<Channel>>,
    to_reaper: Channel,
}

/// Changes a sandbox from outside, from any thread.
#[derive(Clone)]
pub struct Control(Arc<Channels>);

impl Control {
    /// Whether paths can be given and covered while the session runs. Landlock alone cannot widen.
    pub fn has_mounts(&self) -> bool {
        self.0.to_helper.is_some()
    }

    fn request(&self, request: &HelperRequest) -> Result<Option<OwnedFd>, StepError> {
        let unsupported = || io::Error::new(io::ErrorKind::Unsupported, "this tier has no mounts");
        let channel = self
            .0
            .to_helper
            .as_ref()
            .ok_or_else(unsupported)
            .during("change the sandbox's files")?;
        let channel = lock(channel);
        channel.send(request, &[]).during("reach the helper")?;
        receive_answer(&channel)
    }

    fn request_fd(&self, request: &HelperRequest) -> io::Result<OwnedFd> {
        self.request(request)?.ok_or(rustix::io::Errno::MFILE.into())
    }

    /// A fresh socket in the sandbox's network.
    pub fn socket(
        &self,
        family: AddressFamily,
        kind: SocketType,
        protocol: Option<Protocol>,
    ) -> io::Result<OwnedFd> {
        let (family, kind) = (family.as_raw(), kind.as_raw());
        let protocol = protocol.map_or(0, |protocol| protocol.as_raw().get());
        if self.has_mounts() {
            self.request_fd(&HelperRequest::Socket { family, kind, protocol })
        } else {
            Ok(helper::socket(family, kind, protocol)?)
        }
    }

    /// Mounts `entries`. Those beneath another appear together with it.
    pub fn expose(&self, entries: &[Entry]) -> Result<(), StepError> {
        let mut steps: Vec<Step> = entries.iter().map(Step::for_entry).collect();
        steps.sort_by(|a, b| a.at.cmp(&b.at));
        self.request(&HelperRequest::Mount(steps)).map(drop)
    }

    /// Unmounts the stand-in or empty file that covers `path`.
    pub fn uncover(&self, path: &Path) -> Result<(), StepError> {
        self.request(&HelperRequest::Unmount(path.to_owned(), None)).map(drop)
    }

    /// Mounts the host's file or folder `from` over what the sandbox has `at` a path.
    pub fn mount_read_only(&self, from: &Path, at: &Path) -> Result<(), StepError> {
        let step = Step::bind(from, at, super::plan::BindMode::ReadOnly);
        self.request(&HelperRequest::Mount(vec![step])).map(drop)
    }

    /// Removes the mount at `path`, if it shows the file with this inode.
    pub fn unmount_if(&self, path: &Path, inode: u64) -> Result<(), StepError> {
        self.request(&HelperRequest::Unmount(path.to_owned(), Some(inode))).map(drop)
    }

    /// Opens one regular file of the host, to be handed to a process inside. `flags` are those of
    /// its `open`.
    pub fn open_once(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        if self.has_mounts() {
            self.request_fd(&HelperRequest::Open { path: path.to_owned(), flags: flags.bits() })
        } else {
            mounts::open_regular(&File::open("/")?, path, flags).map(OwnedFd::from)
        }
    }

    /// Signals the command's process group.
    pub fn signal(&self, number: i32) {
        self.tell_reaper(&ReaperRequest::Signal(number));
    }

    /// Stops or continues every process.
    pub fn pause(&self, paused: bool) {
        self.tell_reaper(&ReaperRequest::Pause(paused));
    }

    /// Ends every process: SIGTERM first, then SIGKILL.
    pub fn end(&self) {
        self.tell_reaper(&ReaperRequest::End);
    }

    /// Ends every process at once.
    pub fn kill(&self) {
        self.tell_reaper(&ReaperRequest::Kill);
    }

    fn tell_reaper(&self, request: &ReaperRequest) {
        // If the reaper is gone, so is every process that the request was for.
        let _ = self.0.to_reaper.send(request, &[]);
    }

    /// Waits for the reaper's next report. For one thread only, once the command is released.
    pub fn next_report(&self) -> io::Result<Report> {
        self.0.to_reaper.receive().map(|(report, _)| report)
    }
}

/// Readable when a report waits.
impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.to_reaper.as_fd()
    }
}
