//! Decides calls on files.
//!
//! The result of a call that goes on is never known. So a denial is a call that the supervisor
//! fails itself, with the errno that the kernel's rules would give, and `file_observed` is an attempt.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::call::{Call, Guarded, Ruling};
use super::intent::{Intent, Reader, Step};
use super::resolve::Links;
use super::supervisor::{Caught, Supervisor};
use crate::event::meta::Denial;
use crate::event::{Ask, Body};
use crate::fs::real_path;
use crate::policy::{Access, Grant, Refusal, Scope, Verdict, View};
use crate::sys::trace::{Answer, FileCall};

/// A call part of the way through its checks.
struct Case {
    call: FileCall,
    intent: Intent,
    /// Its source has passed.
    at_main: bool,
    /// The guard has passed a step. It may hold a file that the sandbox's folder lacks.
    guarded: bool,
    record: bool,
    /// What the user has granted for it, so that nothing is asked twice.
    granted: Vec<Grant>,
}

impl Case {
    fn step(&self) -> &Step {
        self.intent.source.as_ref().filter(|_| !self.at_main).unwrap_or(&self.intent.main)
    }
}

impl Supervisor {
    pub fn file(
        self: &Arc<Self>,
        links: &mut Links,
        caught: &Caught,
        call: FileCall,
        granted: Vec<Grant>,
    ) {
        let mut reader = Reader::new(self, links, caught);
        let mut intent = reader.intent(call);
        if !self.capabilities.mounts
            && intent.as_ref().is_some_and(|intent| self.copy_on_write(intent))
        {
            intent = reader.intent(call);
        }
        if let Some(cause) =
            reader.blind.get().filter(|cause| *cause == Errno::PERM || !reader.only_clears(call))
        {
            return self.refuse_blind(caught, cause);
        }
        if let FileCall::Exec(..) = call {
            let program = intent.as_ref().map(|intent| intent.main.file.path.clone());
            self.processes.with_thread(caught.tid, |thread| thread.program = program);
        }
        let Some(intent) = intent else { return self.answer(caught, Answer::Continue) };
        if !self.capabilities.mounts
            && let Some(opened) = self.open_instead(&intent.main)
        {
            return match opened {
                Ok(file) => self.give(caught, &intent.main, file),
                Err(errno) => self.fail(caught, errno),
            };
        }
        self.judge(
            caught,
            Case {
                call,
                at_main: intent.source.is_none(),
                intent,
                guarded: false,
                record: false,
                granted,
            },
        );
    }

    /// Refuses a call that cannot be followed, since it could be any.
    pub fn refuse_blind(&self, caught: &Caught, cause: Errno) {
        let (errno, rule) = match cause {
            Errno::PERM => (Errno::ACCESS, "no unreadable programs under full observation"),
            _ => (cause, "no paths over 4,096 bytes under full observation"),
        };
        self.refuse_call(caught, errno, rule, false);
    }

    fn judge(self: &Arc<Self>, caught: &Caught, mut case: Case) {
        let (view, step) = (self.view.load(), case.step());
        let verdict = view.check(&step.file.path, step.access, caught.process.proc.comm.as_str());
        let errno = self.refused_with(&view, step, &verdict);
        match (verdict, errno) {
            (Verdict::Allow { record }, _) => case.record |= record,
            (Verdict::Refuse(refusal) | Verdict::Unseen(refusal), Some(errno)) => {
                return self.ask_or_deny(caught, case, refusal, errno);
            }
            (Verdict::Refuse(_) | Verdict::Unseen(_), None) => {}
            (verdict, _) => return self.consult_guard(caught, case, verdict),
        }
        self.pass(caught, case);
    }

    /// Goes on after the present step has passed.
    fn pass(self: &Arc<Self>, caught: &Caught, case: Case) {
        if case.at_main {
            if case.record {
                self.record(caught, &case.intent);
            }
            self.answer(caught, Answer::Continue);
        } else if case.step().file.exists || case.guarded {
            self.judge(caught, Case { at_main: true, ..case });
        } else {
            self.answer(caught, Answer::Continue);
        }
    }

    /// The errno, if `verdict` makes this step a denial. It is none if the call would fail on the
    /// host too, or meets a file of the sandbox's own.
    pub fn refused_with(&self, view: &View, step: &Step, verdict: &Verdict) -> Option<Errno> {
        let (refusal, unseen) = match verdict {
            // Only the guard can have opened such a file for the process: it is a held change's draft.
            Verdict::Refuse(refusal)
                if refusal.secret && step.file.already_open && step.access == Access::Chmod =>
            {
                return None;
            }
            Verdict::Refuse(refusal) if refusal.secret || !step.lenient => (refusal, false),
            Verdict::Unseen(refusal) if !step.file.already_open => (refusal, true),
            _ => return None,
        };
        let path = &step.file.path;
        let folder = path.parent().filter(|_| step.creates);
        let hidden = unseen && view.has_mounts();
        let inside = self.root.stat(path);
        let changes = !matches!(step.access, Access::Read | Access::Exec | Access::Connect);
        let in_sight = |path| {
            if changes && self.root.is_read_only(path) { Errno::ROFS } else { Errno::ACCESS }
        };
        let takes_files =
            |folder| self.root.stat(folder).is_ok() && !self.root.is_read_only(folder);
        let missing = match inside {
            Ok(_) if hidden => return None,
            Ok(stat) if opens_folder_to_write(step, FileType::from_raw_mode(stat.st_mode)) => {
                return None;
            }
            Ok(_) => return Some(in_sight(path)),
            Err(_) if hidden && folder.is_some_and(takes_files) => {
                return None;
            }
            Err(errno) => errno,
        };
        let on_host = match path.symlink_metadata() {
            Ok(_) => true,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => refusal.secret,
            Err(_) => folder.is_some_and(Path::is_dir),
        };
        if !on_host {
            return None;
        }
        let nearest = path.ancestors().skip(1).find(|above| self.root.stat(above).is_ok())?;
        // Programs make the deepest folder of their temporary space first, and then its parents.
        let temporary =
            step.call == Call::MakeDir && ["/tmp", "/var/tmp"].map(Path::new).contains(&nearest);
        if hidden && !refusal.secret && (temporary || !view.leads_out(nearest)) {
            return None;
        }
        Some(if missing == Errno::NOENT && folder == Some(nearest) {
            in_sight(nearest)
        } else {
            missing
        })
    }

    /// Records the denial, and then fails the call.
    pub fn deny(
        &self,
        caught: &Caught,
        path: &Path,
        access: Access,
        refusal: &Refusal,
        errno: Errno,
    ) {
        // Inside there was no such file to write to.
        let access =
            if access == Access::Create && path.is_file() { Access::Write } else { access };
        let denial = Denial {
            path: Some(path.into()),
            access: Some(access),
            rule: refusal.rule.value.as_str().into(),
            source: refusal.rule.source,
            fix: refusal.fix.as_deref().map(Into::into),
            expected: refusal.expected,
            ..Denial::default()
        };
        self.emit(
            caught,
            if refusal.secret { Body::SecretDenial(denial) } else { Body::FsDenial(denial) },
        );
        self.fail(caught, errno);
    }

    fn ask_or_deny(
        self: &Arc<Self>,
        caught: &Caught,
        mut case: Case,
        refusal: Refusal,
        errno: Errno,
    ) {
        // Landlock cannot be widened, so with no mounts a descriptor is all that can be given.
        let prompt =
            refusal.prompt && (self.capabilities.mounts || case.step().opens_file().is_some());
        let grant = refusal.grant.clone().filter(|grant| prompt && !case.granted.contains(grant));
        let Some(grant) = grant else {
            return self.deny(caught, &case.step().file.path, case.step().access, &refusal, errno);
        };
        case.granted.push(grant.clone());
        let ask = if case.step().opens_file().is_some() { Ask::ask } else { Ask::ask_lasting };
        let ask = |reply| Some(ask(&*self.asker, grant, Some(caught.process.proc.clone()), reply));
        self.hold(caught, ask, move |this, caught, scope| {
            let step = case.step();
            match scope.flatten() {
                None => this.deny(caught, &step.file.path, step.access, &refusal, errno),
                Some(Scope::Once) => match this.open_once(caught, &case) {
                    Ok(file) => {
                        this.record(caught, &case.intent);
                        this.give(caught, step, file);
                    }
                    Err(cause) => {
                        let message =
                            format!("{} cannot be allowed once: {cause}", step.file.path.display());
                        this.emit(caught, Body::notice("approval", message));
                        this.deny(caught, &step.file.path, step.access, &refusal, errno);
                    }
                },
                // What has come into sight may hold links, so the name is resolved anew.
                Some(_) => this.file(&mut Links::default(), caught, case.call, case.granted),
            }
        });
    }

    /// Opens the file if the latest grant would allow that, were it given for longer.
    fn open_once(&self, caught: &Caught, case: &Case) -> io::Result<OwnedFd> {
        let step = case.step();
        let Some((flags, grant)) = step.opens_file().zip(case.granted.last()) else {
            return Err(io::Error::other(
                "only the opening of a file can be; allow it for the session",
            ));
        };
        let (view, _) = self.view.load().with(grant).map_err(io::Error::other)?;
        // Out of sight the name may be a link.
        let path = real_path(&step.file.path);
        match view.check(&path, step.access, caught.process.proc.comm.as_str()) {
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

    fn consult_guard(self: &Arc<Self>, caught: &Caught, mut case: Case, verdict: Verdict) {
        let (step, process) = (case.step(), &caught.process);
        let (path, call) = (step.file.path.clone(), step.call.clone());
        let attempt =
            Guarded { path, call, verdict, proc: process.proc.clone(), host_pid: process.host_pid };
        // The guard has recorded the reading of a stand-in as a denial.
        case.guarded = matches!(attempt.verdict, Verdict::Protected(_));
        case.record |= !self.view.load().covers(&attempt.path);
        self.hold(
            caught,
            |done| self.hooks.guard(attempt, done),
            |this, caught, ruling| match ruling {
                Some(Ruling::Proceed) => this.pass(caught, case),
                Some(Ruling::Done) => {
                    this.record(caught, &case.intent);
                    this.answer(caught, Answer::Return(0));
                }
                Some(Ruling::Give(file)) => this.give(caught, case.step(), file),
                Some(Ruling::Fail(errno)) => this.fail(caught, errno),
                None => this.fail(caught, Errno::ACCESS),
            },
        );
    }

    /// Ends an open with `file` as its result.
    fn give(&self, caught: &Caught, step: &Step, file: OwnedFd) {
        let cloexec = matches!(step.call, Call::Open { flags, .. } if flags & libc::O_CLOEXEC != 0);
        let given = self.listener.give(caught.id, file.as_fd(), None, cloexec);
        // The guard acts on the file's last close, which must be the process's.
        drop(file);
        self.answer(caught, given.map_or_else(Answer::Fail, |fd| Answer::Return(fd.into())));
    }
}

/// Such a call fails with EISDIR wherever the folder is.
fn opens_folder_to_write(step: &Step, kind: FileType) -> bool {
    step.opens_file().is_some() && step.access == Access::Write && kind.is_dir()
}
