//! Decides the calls that the view alone cannot: those on secrets in the project, and on files
//! that the host runs later. All of it rests on watching; the mounts hold without it.

mod answers;
mod changes;
mod checkouts;
mod closes;
mod files;
mod git;
mod proposals;
mod writes;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::io::Errno;

pub use answers::pass_held_answers;

use crate::event::meta::ChangeHeld;
use crate::event::{Asker, Bus};
use crate::event::{Body, Ticket};
use crate::fs::{key, real_path};
use crate::git::OwnFile;
use crate::observe::{Done, Guarded, Ruling};
use crate::policy::{Error, Refusal, Verdict};
use crate::policy::{Places, View};
use crate::protect::{Change, Content, Held, Journal};
use crate::sys::lock;
use crate::{redact::Redactor, sandbox::Control, secrets};
use arc_swap::ArcSwap;

/// What the guard uses of its session.
pub struct Context {
    pub view: Arc<ArcSwap<View>>,
    pub places: Places,
    pub bus: Bus,
    pub asker: Asker,
    pub redactor: Redactor,
    pub control: Control,
}

fn is_agents_own(view: &View, attempt: &Guarded, path: &Path) -> bool {
    view.policy.agent.as_deref() == Some(attempt.proc.comm.as_str())
        && path.ends_with("settings.local.json")
}

#[derive(Clone)]
pub struct Guard(Arc<Shared>);

struct Shared {
    parts: Context,
    held: Held,
    journal: Journal,
    state: Mutex<State>,
    /// The paths of the changes that were recorded as held.
    reported: Mutex<HashSet<PathBuf>>,
}

struct State {
    closes: closes::Closes,
    secrets: secrets::Guard,
    changes: changes::Changes,
}

impl Guard {
    pub fn start(parts: Context) -> Result<Self, Error> {
        let view = parts.view.load();
        let secrets = secrets::Guard::start(
            parts.view.clone(),
            parts.bus.clone(),
            parts.redactor.clone(),
            parts.control.clone(),
        )?;
        Ok(Self(Arc::new(Shared {
            journal: Journal::begin(&view.policy, &parts.places, &view)?,
            held: Held::of(&parts.places),
            parts,
            state: Mutex::new(State {
                closes: Default::default(),
                secrets,
                changes: Default::default(),
            }),
            reported: Mutex::default(),
        })))
    }

    /// Rules on `attempt`, and records any denial. With a ticket, the call waits for the user
    /// until `reply` is called or the ticket is dropped.
    pub fn decide(&self, attempt: Guarded, reply: Done<Ruling>) -> Option<Ticket> {
        let mut state = lock(&self.0.state);
        self.catch_up(&mut state);
        let is_config = OwnFile::at(key(&attempt.path)) == Some(OwnFile::Config);
        if is_config && attempt.access() == crate::policy::Access::Read {
            self.note_read_of_config(&attempt);
        }
        let ruling = match &attempt.verdict {
            Verdict::Covered(_)
                if attempt.access() == crate::policy::Access::Read
                    && let Some(checkout) =
                        self.read_checkout(&mut state.changes.checkouts, &attempt) =>
            {
                checkout
            }
            _ if let Some(ruling) = state.secrets.decide(&attempt) => ruling,
            Verdict::Covered(refusal) | Verdict::Protected(refusal)
                if !attempt.is_git()
                    && !is_config
                    && attempt.access() != crate::policy::Access::Read
                    && state.secrets.stand_in_of(&attempt.path).is_some() =>
            {
                self.refuse(&attempt, &Refusal { secret: true, ..refusal.clone() })
            }
            Verdict::Protected(refusal) => match self.on_protected(&mut state, &attempt, refusal) {
                changes::Step::Rule(ruling) => ruling,
                changes::Step::Ask(change) => {
                    return self.ask_first(&mut state, &attempt, refusal, change, reply);
                }
            },
            _ => Ruling::Proceed,
        };
        drop(state);
        reply(ruling);
        None
    }

    /// Keeps a change to one of the host's files for `vetto review`. `None` deletes the file.
    pub fn hold(&self, path: &Path, content: Option<&[u8]>, reason: &str) -> Result<(), Error> {
        let path = real_path(path);
        let base = Content::at(&path).map_err(Error::at(&path))?;
        let file =
            |bytes: &[u8]| Content::File { bytes: bytes.into(), executable: base.is_executable() };
        let change = Change::new(&path, &base, content.map_or(Content::Absent, file), reason);
        if change.content != base {
            self.0.held.keep(&change)?;
            self.report_held(&change);
        }
        Ok(())
    }

    /// Holds what still waits, and sweeps. The sandbox must have ended. Returns what to tell the user.
    pub fn finish(&self) -> Vec<String> {
        let Shared { parts, journal, held, .. } = &*self.0;
        let mut state = lock(&self.0.state);
        self.catch_up(&mut state);
        self.end_checkout(&mut state.changes);
        state.changes.checkouts.drop_orphans(held);
        // This withdraws the open questions.
        state.changes = changes::Changes::default();
        state.closes.stop();
        let mut notes: Vec<_> = match journal.finish(&parts.view.load()) {
            Ok(swept) => {
                swept.held.iter().for_each(|change| self.report_held(change));
                let record = |note: &String| parts.bus.emit(Body::notice("sweep", note).into());
                swept.held_note().into_iter().chain(swept.left_notes().inspect(record)).collect()
            }
            Err(error) => {
                parts.bus.emit(Body::error("sweep", &error).into());
                vec![format!("the sweep for planted files failed: {error}")]
            }
        };
        notes.extend(self.withdrawn_note());
        notes.extend(state.secrets.finish());
        notes
    }

    /// The recap counts every change that was held, and some are over by now.
    fn withdrawn_note(&self) -> Option<String> {
        let mut gone =
            Some(std::mem::take(&mut *lock(&self.0.reported))).filter(|it| !it.is_empty())?;
        self.0.held.list().ok()?.iter().for_each(|waiting| _ = gone.remove(waiting.path()));
        let count = Some(gone.len()).filter(|count| *count > 0)?;
        Some(format!(
            "withdrawn or settled since, so not in `vetto review`: {count} of the held changes"
        ))
    }

    fn report_held(&self, change: &Change) {
        lock(&self.0.reported).insert(change.path().to_owned());
        let held = ChangeHeld { path: change.path().into(), reason: change.reason.as_str().into() };
        self.0.parts.bus.emit(Body::ChangeHeld(held).into());
    }

    fn report_denial(&self, attempt: &Guarded, refusal: &Refusal, covered: bool) {
        self.0.parts.bus.emit(attempt.denial(refusal, covered));
    }

    fn refuse(&self, attempt: &Guarded, refusal: &Refusal) -> Ruling {
        self.report_denial(attempt, refusal, false);
        Ruling::Fail(Errno::ACCESS)
    }
}

fn failure(error: &io::Error) -> Ruling {
    Ruling::failure(error)
}

fn give(content: &[u8]) -> Ruling {
    Ruling::give_content(content)
}
