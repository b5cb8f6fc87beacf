//! From a resolved policy to a running command.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arc_swap::ArcSwap;
use rustix::io::Errno;
use rustix::termios::{OptionalActions, Termios, Winsize};

use super::grants::Grants;
use super::lifecycle::Lifecycle;
use super::live::Running;
use super::network::Prepared;
use super::remount::Remounter;
use super::stage::Staged;
use super::worktrees::TemporaryFolders;
use super::{Error, Session, SessionContext, Setup, watch};
use crate::approval::{Approvals, EXPIRY};
use crate::event::Body;
use crate::event::meta::BackendError;
use crate::observe::{HostTmp, Sandboxed};
use crate::protect;
use crate::protect::guard::{self, Guard};
use crate::sandbox::During;
use crate::sandbox::plan::Plan;
use crate::sys::HostPid;

/// The command's standard streams.
#[derive(Clone, Default)]
pub struct Stdio<'a> {
    /// Input, output and errors. Those that are `None` are on the terminal that is opened inside.
    pub streams: [Option<BorrowedFd<'a>>; 3],
    /// That terminal's columns and rows.
    pub size: (u16, u16),
    /// Its modes, if not the kernel's defaults with UTF-8.
    pub modes: Option<Termios>,
}

impl Setup {
    /// The helper works on each stage while this thread prepares the next.
    pub fn start(&self, stdio: Stdio<'_>) -> Result<Session, Error> {
        let began = Instant::now();
        let sandbox = self.spawn()?;
        let Staged { view, mut plan, home, network, cgroup } =
            self.stage(stdio.streams.map(|stream| stream.is_none()))?;
        let can = self.policy.capabilities();
        let serves_tmp = can.confines_files && can.intercepts_calls && !can.mounts;
        // If `/tmp` cannot be written, nothing there needs to be served.
        let host_tmp = if serves_tmp { HostTmp::new().ok().map(Arc::new) } else { None };
        plan.allow_writing(host_tmp.iter().flat_map(|host_tmp| host_tmp.spares()));
        self.await_namespaces(&sandbox)?;
        sandbox.begin(&plan, &Vec::from_iter(stdio.streams.into_iter().flatten()))?;

        let control = sandbox.control().clone();
        let lifecycle = Lifecycle::new(control.clone())?;
        let record = self.begin_record(&lifecycle)?;
        record.bus().emit(self.prelaunch_check(&view).into());
        let (view, places) = (Arc::new(ArcSwap::from_pointee(view)), self.places.clone());
        let redactor = self.redactor.clone();
        let protected =
            protect::Refresher::new(view.clone(), control.clone(), redactor, record.bus());
        let protected = Arc::new(protected);
        let saver = self.start_saver(&record, &view).during("start undo")?;
        let grants = Grants {
            saver: saver.clone(),
            home: home.states(),
            protected: protected.clone(),
            places: places.clone(),
            view: view.clone(),
            redactor: self.redactor.clone(),
            control: control.clone(),
            lifecycle: lifecycle.clone(),
            remounter: Remounter::new(view.clone(), control.clone()),
            network: OnceLock::new(),
        };
        let grants = Arc::new(grants);
        let approvals =
            Approvals::new(record.bus(), grants.clone(), self.attended.then_some(EXPIRY));
        let context = SessionContext {
            policy: Arc::new(self.policy.clone()),
            places,
            view,
            protected,
            bus: home.detect_token_refresh(record.bus()),
            steps: record.steps(),
            saver,
            host_tmp,
            caches: home.linked_caches(),
            asker: approvals.clone(),
            redactor: self.redactor.clone(),
            control,
            fail: lifecycle.on(Lifecycle::fail),
        };
        let mut session = Session {
            options: self.options.clone(),
            sandbox,
            cgroup,
            context,
            record,
            approvals,
            grants,
            lifecycle,
            running: Some(Running { home, began }),
            pid: HostPid::default(),
            follower: None,
            guard: None,
            observer: None,
            master: None,
            temporary: TemporaryFolders::default(),
            finished: None,
        };
        match self.release(&mut session, network, &plan, &stdio) {
            Ok(()) => Ok(session),
            Err(error) => {
                session.context.bus.emit(Body::BackendError(recorded(&error)).into());
                session.lifecycle.status().refused = Some(error.exit_code());
                // The first error is the one to report.
                let _ = session.finish();
                Err(error)
            }
        }
    }

    /// Starts the parts that must be there for the command's first instruction, and lets it exec.
    fn release(
        &self,
        session: &mut Session,
        network: Prepared,
        plan: &Plan,
        stdio: &Stdio<'_>,
    ) -> Result<(), Error> {
        let context = &session.context;
        let network = network.start(context).during("start the network broker")?;
        let network = session.grants.network.get_or_init(|| network);
        session
            .grants
            .remounter
            .watch(context.view.load().entries())
            .during("watch the granted files")?;
        let guard = session.guard.insert(Guard::start(guard::Context {
            view: context.view.clone(),
            refresher: context.protected.clone(),
            answers_file: self.preset.as_ref().and_then(|preset| preset.answers_file.clone()),
            bus: context.bus.clone(),
            asker: context.asker.clone(),
            redactor: context.redactor.clone(),
            control: context.control.clone(),
        })?);

        let mut launched = session.sandbox.launched()?;
        guard.show_held();
        let pid = launched.pid;
        (session.pid, session.master) = (pid, launched.terminal.take());
        session
            .master
            .iter()
            .try_for_each(|master| stdio.set_up(master))
            .during("set up the terminal")?;
        if plan.capabilities.mounts {
            session.temporary = TemporaryFolders::mounted(pid).during("open the private /tmp")?;
        }
        session.cgroup.iter().try_for_each(|cgroup| cgroup.add(pid)).during("join the cgroup")?;
        for body in
            self.in_force(plan, &context.view.load()).into_iter().chain([self.undo_status()])
        {
            context.bus.emit(body.into());
        }

        let sandboxed =
            Sandboxed { pid, filter: plan.filter(), listener: launched.listener.take() };
        let observer = watch::start(context, network, guard, sandboxed, self.kernel.sync_wake_up);
        session.observer = Some(observer.during("start the observer")?);
        launched.release()?;
        session.follower =
            Some(session.lifecycle.follow(context.bus.clone(), context.policy.limits.timeout)?);
        if let Some(listings) = context.view.load().listings.as_ref().filter(|it| it.is_outdated())
        {
            // Without them, the next launch reads the folders again.
            let _ = listings.save(|names| self.redactor.find(names).is_empty());
        }
        launched.executed().map_err(|error| match error.errno {
            Some(Errno::NOENT) => {
                Error::NotFound(format!("{} or its interpreter", self.program.display()))
            }
            _ => error.into(),
        })
    }
}

fn recorded(error: &Error) -> BackendError {
    match error {
        Error::Sandbox(failed) => BackendError {
            step: failed.step.as_str().into(),
            cause: failed.cause.as_str().into(),
            fix: failed.fix.as_deref().map(Into::into),
        },
        other => BackendError {
            step: "start the session".into(),
            cause: other.to_string().into(),
            fix: None,
        },
    }
}

impl Stdio<'_> {
    fn set_up(&self, terminal: &OwnedFd) -> rustix::io::Result<()> {
        let (ws_col, ws_row) = self.size;
        rustix::termios::tcsetwinsize(
            terminal,
            Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 },
        )?;
        let mut defaults = rustix::termios::tcgetattr(terminal)?;
        defaults.input_modes |= rustix::termios::InputModes::IUTF8;
        rustix::termios::tcsetattr(
            terminal,
            OptionalActions::Now,
            self.modes.as_ref().unwrap_or(&defaults),
        )
    }
}
