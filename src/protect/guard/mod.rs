//! Decides the watched calls on protected files. All of it rests on watching; the read-only mounts
//! hold without it.
//!
//! Calls go to one thread of the guard's own, since a decision may wait for a remote. There,
//! `facts` looks at the path, `decide` picks an action, and `execute` carries it out with the
//! operations in `files`.

mod decide;
mod drafts;
mod events;
mod execute;
mod facts;
mod files;
mod finish;
mod git;
mod questions;
mod worker;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use arc_swap::ArcSwap;
use rustix::event::{EventfdFlags, eventfd};

use super::host::MountListener;
use super::{Change, Refresher};
use crate::agent;
use crate::event::{Asker, Bus, Proc};
use crate::observe::{Done, Guarded, Ruling};
use crate::policy::{Error, View};
use crate::redact::Redactor;
use crate::sandbox::Control;
use crate::sys::lock;
use worker::Worker;

/// What the guard uses of its session.
#[derive(Clone)]
pub struct Context {
    pub view: Arc<ArcSwap<View>>,
    pub bus: Bus,
    pub asker: Asker,
    pub redactor: Redactor,
    pub control: Control,
    pub refresher: Arc<Refresher>,
    /// The name of the file in which the agent saves the user's answers to its own prompts.
    pub answers_file: Option<PathBuf>,
}

impl Context {
    fn is_answers_file(&self, path: &Path) -> bool {
        self.answers_file.as_ref().is_some_and(|name| path.ends_with(name))
    }

    fn is_agent(&self, proc: &Proc) -> bool {
        agent::is_itself(&self.view.load().policy, proc.comm.as_str(), proc.pid, proc.ppid)
    }

    /// Whether a held new file must be found by `stat`. Otherwise git would commit its deletion,
    /// and an agent would forget the user's answers, or take its own write for a failure.
    fn needs_placeholder(&self, change: &Change) -> bool {
        self.is_answers_file(change.path())
            || change.by_agent
            || (change.checked_out.is_some() && self.control.has_mounts())
    }
}

/// How a call ends.
enum Outcome {
    Rule(Ruling),
    /// It fails, and is recorded as a denial.
    Deny,
    /// As `Deny`, since git would stage something other than this held change.
    DenyStaging(PathBuf),
    /// It waits until the user has answered the questions about these paths.
    WaitFor(Vec<PathBuf>),
}

enum Message {
    Call(Box<Guarded>, Done<Ruling>),
    /// The question with this number has ended.
    Answered(u64),
    Stop,
}

/// Sends messages to the guard's thread, and wakes it.
#[derive(Clone)]
struct Inbox {
    sender: mpsc::Sender<Message>,
    waker: Arc<OwnedFd>,
}

impl Inbox {
    fn send(&self, message: Message) {
        // Once the thread has ended, dropping a call refuses it.
        let _ = self.sender.send(message);
        let _ = rustix::io::write(&self.waker, &1u64.to_ne_bytes());
    }
}

/// The worker gets its thread with the first call, which many short sessions never make.
enum Running {
    Idle(Box<Worker>),
    Busy(JoinHandle<Box<Worker>>),
}

#[derive(Clone)]
pub struct Guard {
    inbox: Inbox,
    running: Arc<Mutex<Option<Running>>>,
    _listener: Option<Arc<MountListener>>,
}

impl Guard {
    pub fn start(session: Context) -> Result<Self, Error> {
        let vetto_home = session.view.load().places.vetto_home.clone();
        let waker = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(Error::at(&vetto_home))?;
        let listen = || MountListener::start(session.view.clone(), session.control.clone());
        let listener = session
            .control
            .has_mounts()
            .then(listen)
            .transpose()
            .map_err(Error::at(&vetto_home))?;
        let (sender, messages) = mpsc::channel();
        let inbox = Inbox { sender, waker: Arc::new(waker) };
        let worker = Box::new(Worker::new(session, inbox.clone(), messages)?);
        let running = Arc::new(Mutex::new(Some(Running::Idle(worker))));
        Ok(Self { inbox, running, _listener: listener.map(Arc::new) })
    }

    /// Shows the held changes that this session is to see. The sandbox's root must be built.
    pub fn show_held(&self) {
        if let Some(Running::Idle(worker)) = &mut *lock(&self.running) {
            worker.show_held();
        }
    }

    /// Rules on `attempt`, on the guard's thread, and records any denial.
    pub fn decide(&self, attempt: Guarded, reply: Done<Ruling>) {
        let mut running = lock(&self.running);
        *running = match running.take() {
            Some(Running::Idle(worker)) => {
                let thread = std::thread::Builder::new().name("protect".into());
                thread.spawn(move || worker.run()).ok().map(Running::Busy)
            }
            other => other,
        };
        self.inbox.send(Message::Call(Box::new(attempt), reply));
    }

    /// Holds what still waits, and sweeps. The sandbox must have ended. `proposed` are changes to
    /// the host's files from the private home. Returns what to tell the user.
    pub fn finish(&self, proposed: Vec<crate::home::Change>) -> Vec<String> {
        self.inbox.send(Message::Stop);
        let worker = match lock(&self.running).take() {
            Some(Running::Idle(worker)) => Some(worker),
            Some(Running::Busy(thread)) => thread.join().ok(),
            None => None,
        };
        let failed =
            || vec!["the guard of protected files failed; the next start checks them again".into()];
        worker.map_or_else(failed, |worker| worker.finish(proposed))
    }
}
