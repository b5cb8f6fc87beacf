//! Decides calls on files.
//!
//! vetto never learns the result of a call that it lets through. So a denial is a call that vetto
//! fails itself, and `file_observed` records an attempt.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::activity::Activity;
use super::call::{Call, Guarded, Ruling};
use super::change::{Change, Effect};
use super::denial::{denial_errno, is_perls_user_lookup, narrow_to_worktree};
use super::hooks::Hooks;
use super::intent::{Intent, IntentReader, PathAccess};
use super::intercepted::InterceptedCall;
use super::operands::Operands;
use super::pending::PendingCalls;
use super::processes::Processes;
use super::resolve::{LinkCache, SandboxRoot};
use super::responder::Responder;
use super::setup::Setup;
use super::unmounted::MountEmulator;
use crate::event::{Ask, Asker, Body, Proc};
use crate::fs::real_path;
use crate::policy::{Access, Grant, Refusal, Scope, Verdict, View};
use crate::sys::trace::{Answer, FileCall, Flags};

pub struct FileCalls {
    responder: Arc<Responder>,
    pending: Arc<PendingCalls>,
    root: Arc<SandboxRoot>,
    processes: Arc<Processes>,
    view: Arc<ArcSwap<View>>,
    asker: Asker,
    hooks: Arc<dyn Hooks>,
    activity: Activity,
    /// Present if the sandbox has no mounts of its own.
    emulator: Option<MountEmulator>,
}

/// A call part of the way through its checks: first its source, if it has one, then its main path.
struct Case {
    file_call: FileCall,
    intent: Intent,
    source_passed: bool,
    /// The guard allowed the source, which may be a held file that is not in the sandbox's folder.
    guarded: bool,
    record: bool,
    /// What the user has granted for this call, so that nothing is asked twice.
    granted: Vec<Grant>,
    /// Present once what the call changes is saved. The saver sees it go when the call is answered.
    saved: Option<Arc<()>>,
}

impl Case {
    /// The access that is being checked.
    fn current(&self) -> &PathAccess {
        match &self.intent.source {
            Some(source) if !self.source_passed => source,
            _ => &self.intent.main,
        }
    }
}

/// Whether the call could change a file. Only its registers count, since a process can swap what is
/// in its memory after vetto has read it.
fn may_change(call: &InterceptedCall, file_call: FileCall) -> bool {
    let writes = |flags| flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0;
    match file_call {
        FileCall::Open(_, Flags::Arg(index)) => writes(call.int(index)),
        FileCall::Exec(..) | FileCall::Lookup(..) => false,
        _ => true,
    }
}

impl FileCalls {
    pub fn new(
        responder: &Arc<Responder>,
        pending: &Arc<PendingCalls>,
        root: &Arc<SandboxRoot>,
        processes: &Arc<Processes>,
        setup: &Setup,
    ) -> Arc<Self> {
        Arc::new(Self {
            responder: responder.clone(),
            pending: pending.clone(),
            root: root.clone(),
            processes: processes.clone(),
            view: setup.view.clone(),
            asker: setup.asker.clone(),
            hooks: setup.hooks.clone(),
            activity: Activity::default(),
            emulator: (!setup.capabilities.mounts).then(|| MountEmulator::new(setup)),
        })
    }

    /// Answers `call`, now or later. `granted` is what the user has already granted for it.
    pub fn handle(
        self: &Arc<Self>,
        links: &mut LinkCache,
        call: &InterceptedCall,
        file_call: FileCall,
        granted: Vec<Grant>,
    ) {
        if may_change(call, file_call) {
            self.hooks.before_change();
        }
        let mut reader = IntentReader::new(&self.root, links, call);
        let mut intent = reader.intent(file_call);
        if let Some(emulator) = &self.emulator
            && intent.as_ref().is_some_and(|intent| emulator.copy_on_write(intent))
        {
            intent = reader.intent(file_call);
        }
        // `find` and `rm -r` must still work in a tree whose paths are too long to follow.
        if let Some(cause) = reader.unreadable.get()
            && (cause == Errno::PERM || !reader.is_tree_walk(file_call))
        {
            return self.responder.deny_unreadable(call, cause);
        }
        if let FileCall::Exec(..) = file_call {
            let program = intent.as_ref().map(|intent| intent.main.file.path.clone());
            self.processes.with_thread(call.tid, |thread| thread.program = program);
        }
        let Some(intent) = intent else { return self.responder.answer(call, Answer::Continue) };
        let perform = |emulator: &MountEmulator| emulator.perform(&self.view.load(), call, &intent);
        match self.emulator.as_ref().and_then(perform) {
            Some(Ruling::Give(file)) => self.return_file(call, &intent.main, file),
            Some(Ruling::Fail(errno)) => self.responder.fail(call, errno),
            Some(Ruling::Done) => self.responder.answer(call, Answer::Return(0)),
            Some(Ruling::Proceed) | None => {
                let source_passed = intent.source.is_none();
                let case = Case {
                    file_call,
                    intent,
                    source_passed,
                    guarded: false,
                    record: false,
                    granted,
                    saved: None,
                };
                if let (FileCall::Exec(name, _), None) = (file_call, &self.emulator)
                    && let Some(operands) =
                        Operands::of(&mut reader, call, name, &case.intent.main.file)
                {
                    return self.check_operands(call, case, operands);
                }
                self.judge(call, case);
            }
        }
    }

    /// Asks about each operand that is hidden, or records its denial. The program runs either way.
    fn check_operands(
        self: &Arc<Self>,
        call: &InterceptedCall,
        case: Case,
        mut operands: Operands,
    ) {
        let Some(attempt) = operands.missing.pop().map(PathAccess::lookup) else {
            return self.judge(call, case);
        };
        let view = self.view.load();
        let verdict = view.check(&attempt.file.path, Access::Read, operands.program);
        let is_denial = denial_errno(&self.root, &view, &attempt, &verdict).is_some();
        let (true, Verdict::Refuse(refusal) | Verdict::Unseen(refusal)) = (is_denial, verdict)
        else {
            return self.check_operands(call, case, operands);
        };
        let proc = Proc { comm: operands.program.into(), ..call.process.proc.clone() };
        let grant = refusal.grant.clone().filter(|_| refusal.prompt);
        let (this, asking) = (self.clone(), Some(proc.clone()));
        let ask = |reply| grant.map(|grant| self.asker.ask_lasting(grant, asking, reply));
        self.pending.wait_for(call, ask, move |call, scope| {
            if scope.flatten().is_none() {
                let denial = super::call::denial(&attempt.file.path, Access::Read, &refusal, false);
                this.responder.emit_by(proc, denial);
            }
            this.check_operands(call, case, operands);
        });
    }

    /// Checks the current access against the view.
    fn judge(self: &Arc<Self>, call: &InterceptedCall, mut case: Case) {
        let (view, attempt) = (self.view.load(), case.current());
        let (path, program) = (&attempt.file.path, call.process.proc.comm.as_str());
        if let Some(refusal) = view.check_spelling(path, attempt.access, program) {
            return self.responder.deny_path(call, path, attempt.access, &refusal, Errno::ACCESS);
        }
        let verdict = view.check(path, attempt.access, program);
        // A link with a secret's name makes a secret of its target.
        if let (Verdict::Allow { record: true }, Some(link)) = (&verdict, &attempt.file.link)
            && let verdict @ Verdict::Covered(_) = view.check(link, Access::Read, program)
        {
            let link = Some(link.clone());
            return self.consult_guard(call, case, verdict, link);
        }
        let is_own = |emulator: &MountEmulator| emulator.is_own(&attempt.file.path, attempt.access);
        if matches!(verdict, Verdict::Unseen(_)) && self.emulator.as_ref().is_some_and(is_own) {
            return self.pass(call, case);
        }
        let errno = denial_errno(&self.root, &view, attempt, &verdict);
        match (verdict, errno) {
            (Verdict::Allow { record }, _) => case.record |= record,
            (Verdict::Refuse(refusal) | Verdict::Unseen(refusal), Some(errno)) => {
                return self.ask_or_deny(call, case, refusal, errno);
            }
            (Verdict::Refuse(_), None) => {}
            (Verdict::Unseen(_), None) => {
                // What looks like the sandbox's own may be a mount point that a grant has just made.
                self.hooks.wait_for_grant();
                if !Arc::ptr_eq(&view, &self.view.load()) {
                    let links = &mut LinkCache::default();
                    return self.handle(links, call, case.file_call, case.granted);
                }
            }
            (verdict, _) => {
                return self.save(call, case, true, |this, call, case| {
                    this.consult_guard(call, case, verdict, None)
                });
            }
        }
        self.pass(call, case);
    }

    /// Goes on after the current access was allowed.
    fn pass(self: &Arc<Self>, call: &InterceptedCall, case: Case) {
        if case.source_passed {
            self.save(call, case, false, |this, call, case| {
                if case.record {
                    this.record(call, &case.intent);
                }
                this.responder.answer(call, Answer::Continue);
            });
        } else if case.current().file.exists || case.guarded {
            self.judge(call, Case { source_passed: true, ..case });
        } else {
            self.responder.answer(call, Answer::Continue);
        }
    }

    /// Has what the call changes saved, once, and `then` goes on. A long copy gets a thread of its own.
    /// The caller's signals stay pending meanwhile, as they would while a disk is slow.
    fn save(
        self: &Arc<Self>,
        call: &InterceptedCall,
        mut case: Case,
        guarded: bool,
        then: impl FnOnce(&Arc<Self>, &InterceptedCall, Case) + Send + 'static,
    ) {
        let is_due = case.saved.is_none() && (case.record || guarded);
        let Some(effect) = is_due.then(|| Effect::of(&case.intent)).flatten() else {
            return then(self, call, case);
        };
        let change = Change {
            effect,
            path: case.intent.main.file.path.clone(),
            proc: call.process.proc.clone(),
            tid: call.tid,
            guarded,
            unanswered: Arc::downgrade(case.saved.insert(Arc::new(()))),
        };
        let Some(work) = self.hooks.save(change) else { return then(self, call, case) };
        let (this, waiting) = (self.clone(), call.clone());
        let spawned = self.pending.spawner().spawn("saver", move || {
            work();
            then(&this, &waiting, case);
            Ok(())
        });
        if spawned.is_err() {
            self.responder.fail(call, Errno::NOMEM);
        }
    }

    fn ask_or_deny(
        self: &Arc<Self>,
        call: &InterceptedCall,
        mut case: Case,
        mut refusal: Refusal,
        errno: Errno,
    ) {
        narrow_to_worktree(&self.view.load(), case.current(), call.process.host_pid, &mut refusal);
        refusal.expected |= is_perls_user_lookup(call, case.file_call, case.current());
        // Landlock cannot be widened, so with no mounts a descriptor is all that can be given.
        let can_grant = self.emulator.is_none() || case.current().opens_file().is_some();
        let grant = match &refusal.grant {
            Some(grant) if refusal.prompt && can_grant && !case.granted.contains(grant) => {
                grant.clone()
            }
            _ => {
                let PathAccess { file, access, .. } = case.current();
                return self.responder.deny_path(call, &file.path, *access, &refusal, errno);
            }
        };
        case.granted.push(grant.clone());
        let ask = if case.current().opens_file().is_some() { Ask::ask } else { Ask::ask_lasting };
        let ask = |reply| Some(ask(&*self.asker, grant, Some(call.process.proc.clone()), reply));
        let this = self.clone();
        self.pending.wait_for(call, ask, move |call, scope| {
            let attempt = case.current();
            match scope.flatten() {
                None => this.responder.deny_path(
                    call,
                    &attempt.file.path,
                    attempt.access,
                    &refusal,
                    errno,
                ),
                Some(Scope::Once) => match this.open_once(call, &case) {
                    Ok(file) => {
                        this.record(call, &case.intent);
                        this.return_file(call, attempt, file);
                    }
                    Err(cause) => {
                        let message = format!(
                            "{} cannot be allowed once: {cause}",
                            attempt.file.path.display()
                        );
                        this.responder.emit(call, Body::notice("approval", message));
                        this.responder.deny_path(
                            call,
                            &attempt.file.path,
                            attempt.access,
                            &refusal,
                            errno,
                        );
                    }
                },
                // The newly mounted folder may hold links, so the path is resolved again.
                Some(_) => {
                    this.handle(&mut LinkCache::default(), call, case.file_call, case.granted)
                }
            }
        });
    }

    /// Opens the file for a grant of one call, if the same grant for the session would allow it.
    fn open_once(&self, call: &InterceptedCall, case: &Case) -> io::Result<OwnedFd> {
        let attempt = case.current();
        let Some((flags, grant)) = attempt.opens_file().zip(case.granted.last()) else {
            return Err(io::Error::other(
                "only the opening of a file can be; allow it for the session",
            ));
        };
        let view = self.hooks.view_with(grant)?;
        // The path was resolved inside, where it is missing. On the host it may be a link.
        let path = real_path(&attempt.file.path);
        match view.check(&path, attempt.access, call.process.proc.comm.as_str()) {
            Verdict::Allow { .. } => {
                self.hooks.open_once(&path, OFlags::from_bits_retain(flags as u32))
            }
            Verdict::Refuse(refusal)
            | Verdict::Unseen(refusal)
            | Verdict::Covered(refusal)
            | Verdict::Protected(refusal) => {
                Err(io::Error::other(format!("the rule `{}` still holds", refusal.rule.value)))
            }
        }
    }

    fn consult_guard(
        self: &Arc<Self>,
        call: &InterceptedCall,
        mut case: Case,
        verdict: Verdict,
        link: Option<PathBuf>,
    ) {
        let (attempt, process) = (case.current(), &call.process);

        let attempt = Guarded {
            path: attempt.file.path.clone(),
            link,
            call: attempt.call.clone(),
            verdict,
            proc: process.proc.clone(),
            host_pid: process.host_pid,
            step: None,
        };

        case.guarded = matches!(attempt.verdict, Verdict::Protected(_));
        // The guard records the read of a stand-in itself, as a denial.
        case.record |= !self.view.load().covers(&attempt.path);
        let this = self.clone();
        let ask = |done| self.hooks.guard(attempt, done);
        self.pending.wait_for(call, ask, move |call, ruling| match ruling {
            Some(Ruling::Proceed) => this.pass(call, case),
            Some(Ruling::Done) => {
                this.record(call, &case.intent);
                this.responder.answer(call, Answer::Return(0));
            }
            Some(Ruling::Give(file)) => this.return_file(call, case.current(), file),
            Some(Ruling::Fail(errno)) => this.responder.fail(call, errno),
            None => this.responder.fail(call, Errno::ACCESS),
        });
    }

    fn return_file(&self, call: &InterceptedCall, open: &PathAccess, file: OwnedFd) {
        let cloexec = matches!(open.call, Call::Open { flags, .. } if flags & libc::O_CLOEXEC != 0);
        self.responder.return_file(call, file, cloexec);
    }

    fn record(&self, call: &InterceptedCall, intent: &Intent) {
        if let Some(observed) = self.activity.event(&self.root, &call.process.proc, intent) {
            self.responder.emit(call, Body::FileObserved(observed));
        }
    }
}
