//! Serves a session's socket. Each connection has a thread, so that no client can hold up another.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use rustix::event::{EventfdFlags, eventfd};

use super::{
    Claim, Command, Connection, Ending, Handle, PauseCause, State, Status, Terminal, Update,
};
use crate::policy::{Grant, Scope};
use crate::sys::procfs::seccomp_filters;
use crate::sys::{HostPid, lock};

/// The least time between two statuses for one client.
const STATUS_INTERVAL: Duration = Duration::from_millis(200);

/// A command that only the thread with the agent's terminal can carry out.
pub enum Call {
    Attach(Connection, Terminal, Vec<OwnedFd>),
    Preview(Connection),
    Stop,
}

struct Shared {
    handle: Handle,
    calls: Mutex<Vec<Call>>,
    /// An eventfd, readable while there are calls.
    has_calls: OwnedFd,
    /// The clients that have stopped the session, and wait to hear how it ended.
    waiters: Mutex<Vec<Connection>>,
}

pub struct Server {
    claim: Claim,
    shared: Arc<Shared>,
}

impl Server {
    pub fn start(claim: Claim, handle: Handle) -> io::Result<Self> {
        let listener = claim.listen()?;
        let has_calls = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (calls, waiters) = Default::default();
        let shared = Arc::new(Shared { handle, calls, has_calls, waiters });
        let served = shared.clone();
        std::thread::Builder::new().name("api".into()).spawn(move || served.accept(&listener))?;
        Ok(Self { claim, shared })
    }

    pub fn handle(&self) -> &Handle {
        &self.shared.handle
    }

    /// Readable when [`Self::take_calls`] has something.
    pub fn has_calls(&self) -> BorrowedFd<'_> {
        self.shared.has_calls.as_fd()
    }

    pub fn take_calls(&self) -> Vec<Call> {
        // It fails only if there is no call.
        let _ = rustix::io::read(&self.shared.has_calls, &mut [0; 8]);
        std::mem::take(&mut lock(&self.shared.calls))
    }

    /// Frees the session's name, and tells `attached` and whoever stopped the session how it ended.
    /// The recap of a `vetto tui` also waits in the list, in case none of them shows it.
    pub fn close(self, mut ending: Ending, attached: Option<Connection>) -> Ending {
        let handle = self.handle();
        ending.recap.iter_mut().for_each(|line| *line = handle.redactor().redact(line).into());
        if !handle.is_foreground() {
            let status = handle.status();
            ending.waits_as = Some(status.id.clone());
            // If this fails, the history still lists the session.
            let _ = self.claim.leave(&Status { ending: Some(ending.clone()), ..status });
        }
        let mut told = std::mem::take(&mut *lock(&self.shared.waiters));
        told.extend(attached);
        told.extend(self.take_calls().into_iter().filter_map(|call| match call {
            Call::Attach(latecomer, ..) => Some(latecomer),
            Call::Preview(_) | Call::Stop => None,
        }));
        drop(self.claim);
        told.iter().for_each(|client| client.send(&Update::Ended(ending.clone())));
        ending
    }
}

/// Whether the peer is the user, and in no sandbox. A sandboxed process has one seccomp filter more
/// than the vetto that started it, and cannot shed that.
fn is_user_outside(peer: &UnixStream) -> bool {
    let Ok(peer) = getsockopt(peer, sockopt::PeerCredentials) else { return false };
    let filters = [peer.pid() as u32, std::process::id()].map(|pid| seccomp_filters(HostPid(pid)));
    peer.uid() == rustix::process::geteuid().as_raw()
        && matches!(filters, [Some(peers), Some(own)] if peers <= own)
}

impl Shared {
    fn accept(self: &Arc<Self>, listener: &UnixListener) {
        for stream in listener.incoming() {
            // Out of descriptors, most likely: let some connections end.
            let Ok(stream) = stream else {
                std::thread::sleep(STATUS_INTERVAL);
                continue;
            };
            let is_allowed = is_user_outside(&stream);
            let Ok(client) = Connection::new(stream) else { continue };
            if !is_allowed {
                let reason = "a session takes no commands from a sandbox or from another user";
                client.send(&Update::Refused { reason: reason.into() });
                continue;
            }
            let this = self.clone();
            // A client that gets no thread sees its connection closed.
            let _ =
                std::thread::Builder::new().name("api".into()).spawn(move || this.serve(&client));
        }
    }

    fn serve(&self, client: &Connection) {
        let is_over = AtomicBool::new(false);
        let mut hold = None;
        std::thread::scope(|scope| {
            while let Some((command, fds)) = client.receive_with() {
                let done = match command {
                    Command::Attach(_) | Command::Preview if self.handle.is_foreground() => {
                        Err("it is a `vetto run`, which keeps its own terminal".into())
                    }
                    Command::Attach(terminal) => {
                        self.call(Call::Attach(client.clone(), terminal, fds));
                        break;
                    }
                    Command::Watch => {
                        let (first, is_over) = (self.handle.status(), &is_over);
                        client.send(&Update::Status(first.clone().into()));
                        let report = move || self.report_changes(client, first, is_over);
                        let started = std::thread::Builder::new().spawn_scoped(scope, report);
                        started.map(drop).map_err(|error| error.to_string())
                    }
                    Command::Hold { id } => {
                        hold = self.handle.folder.ends_with(id).then(|| self.handle.pauses.hold());
                        client.send(&Update::Held);
                        Ok(())
                    }
                    other => self.perform(other, client),
                };
                if let Err(reason) = done {
                    client.send(&Update::Refused { reason: self.handle.safe(&reason) });
                }
            }
            if hold.is_some() {
                self.handle.undos_from_outside.fetch_add(1, Relaxed);
            }
            drop(hold);
            is_over.store(true, Relaxed);
            self.handle.lifecycle.wake_watchers();
        });
    }

    fn perform(&self, command: Command, client: &Connection) -> Result<(), String> {
        match command {
            Command::Preview => self.call(Call::Preview(client.clone())),
            Command::Answer { request, choice, scope } => {
                drop(self.handle.answer(request, choice, scope)?)
            }
            Command::Publish { port } => self.handle.grant(Grant::Publish(port), Scope::Session)?,
            Command::Pause { paused: true } => self.handle.pauses.pause(PauseCause::User),
            Command::Pause { paused: false } => self.handle.pauses.resume(),
            Command::Stop => {
                lock(&self.waiters).push(client.clone());
                self.handle.end();
                self.call(Call::Stop);
            }
            _ => {
                let version = crate::VERSION;
                return Err(format!("the session runs vetto {version}, which cannot do that"));
            }
        }
        Ok(())
    }

    fn call(&self, call: Call) {
        lock(&self.calls).push(call);
        // A counter that is full is just as readable.
        let _ = rustix::io::write(&self.has_calls, &1u64.to_ne_bytes());
    }

    fn report_changes(&self, client: &Connection, mut sent: Status, is_over: &AtomicBool) {
        loop {
            std::thread::sleep(STATUS_INTERVAL);
            let seen = self.handle.lifecycle.changes();
            if is_over.load(Relaxed) {
                return;
            }
            let status = self.handle.status();
            if status != sent {
                client.send(&Update::Status(status.clone().into()));
                sent = status;
            }
            // Work ends with the passing of time. Every other change comes with a wake-up.
            if sent.state != State::Working {
                self.handle.lifecycle.wait_for_change(seen);
            }
        }
    }
}
