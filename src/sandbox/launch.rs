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
use super::wire::{Answer, Channel, Order, Report, Request};
use super::{helper, mounts};
use crate::policy::{Capabilities, Entry};
use crate::sys::{HostPid, lock};

/// A sandbox in the making. Dropping it ends whatever runs in it.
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
            let (requests, helper_end) = Channel::pair()?;
            let (orders, reaper_end) = Channel::pair()?;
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
            let requests = capabilities.mounts.then_some(Mutex::new(requests));
            Ok(Self { helper, control: Control(Arc::new(Channels { requests, orders })) })
        };
        spawn().during("start the helper")
    }

    /// Waits for the namespaces. An error means that this host does not give this tier.
    pub fn available(&self) -> Result<(), StepError> {
        expect(&self.control.0.orders).map(drop)
    }

    /// Starts executing `plan`. `streams` has a descriptor for each standard stream that is not
    /// on the terminal.
    pub fn begin(&self, plan: &Plan, streams: &[BorrowedFd<'_>]) -> Result<(), StepError> {
        self.control.0.orders.send(plan, streams).during("hand over the plan")
    }

    /// Waits until the plan has been executed.
    pub fn launched(&self) -> Result<Launched, StepError> {
        let orders = &self.control.0.orders;
        let terminal = expect(orders)?;
        let channel = Channel::from(
            expect(orders)?.ok_or(rustix::io::Errno::BADF).during("reach the command")?,
        );
        let creator =
            rustix::net::sockopt::socket_peercred(&channel).during("find the command's process")?;
        let listener = expect(&channel)?;
        let pid = HostPid(creator.pid.as_raw_nonzero().get() as u32);
        Ok(Launched { pid, listener, terminal, channel })
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Tells the helper and the reaper to exit, without waiting for them.
    pub fn shut_down(&self) {
        self.control.0.orders.close();
        if let Some(requests) = &self.control.0.requests {
            lock(requests).close();
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.shut_down();
        // It has nothing to say that the reaper's last report did not.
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

fn expect(channel: &Channel) -> Result<Option<OwnedFd>, StepError> {
    let (answer, mut fds) = channel.receive::<Answer>().during("hear from the sandbox")?;
    answer.map(|()| fds.pop())
}

struct Channels {
    /// To the helper; only with namespaces.
    requests: Option<Mutex<Channel>>,
    orders: Channel,
}

/// Changes a sandbox from outside, from any thread.
#[derive(Clone)]
pub struct Control(Arc<Channels>);

impl Control {
    /// Whether paths can be given and covered while the session runs. Landlock alone cannot widen.
    pub fn has_mounts(&self) -> bool {
        self.0.requests.is_some()
    }

    fn request(&self, request: &Request) -> Result<Option<OwnedFd>, StepError> {
        let unsupported = || io::Error::new(io::ErrorKind::Unsupported, "this tier has no mounts");
        let channel = self
            .0
            .requests
            .as_ref()
            .ok_or_else(unsupported)
            .during("change the sandbox's files")?;
        let channel = lock(channel);
        channel.send(request, &[]).during("reach the helper")?;
        expect(&channel)
    }

    fn request_fd(&self, request: &Request) -> io::Result<OwnedFd> {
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
            self.request_fd(&Request::Socket { family, kind, protocol })
        } else {
            Ok(helper::socket(family, kind, protocol)?)
        }
    }

    /// Mounts `entries`. Those beneath another appear together with it.
    pub fn expose(&self, entries: &[Entry]) -> Result<(), StepError> {
        let mut steps: Vec<Step> = entries.iter().map(Step::showing).collect();
        steps.sort_by(|a, b| a.at.cmp(&b.at));
        self.request(&Request::Mount(steps)).map(drop)
    }

    /// Lifts the cover at `path`.
    pub fn uncover(&self, path: &Path) -> Result<(), StepError> {
        self.request(&Request::Unmount(path.to_owned())).map(drop)
    }

    /// Opens one regular file of the host, to be handed to a process inside. `flags` are those of its `open`.
    pub fn open_once(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        if self.has_mounts() {
            self.request_fd(&Request::Open { path: path.to_owned(), flags: flags.bits() })
        } else {
            mounts::open_regular(&File::open("/")?, path, flags).map(OwnedFd::from)
        }
    }

    /// Signals the command's process group.
    pub fn signal(&self, number: i32) {
        self.order(&Order::Signal(number));
    }

    /// Stops or continues every process.
    pub fn pause(&self, paused: bool) {
        self.order(&Order::Pause(paused));
    }

    /// Ends every process, politely at first.
    pub fn end(&self) {
        self.order(&Order::End);
    }

    /// Ends every process at once.
    pub fn kill(&self) {
        self.order(&Order::Kill);
    }

    fn order(&self, order: &Order) {
        // If the reaper is gone, so is what the order was for.
        let _ = self.0.orders.send(order, &[]);
    }

    /// Waits for the reaper's next report. For one thread only, once the command is released.
    pub fn next_report(&self) -> io::Result<Report> {
        self.0.orders.receive().map(|(report, _)| report)
    }
}

/// Readable when a report waits.
impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.orders.as_fd()
    }
}
