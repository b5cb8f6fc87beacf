//! Asks the user about held changes. The changes that one process makes in a row are one question.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Context, Inbox, Message};
use crate::event::meta::ChangeHeld;
use crate::event::{Body, Proc, Ticket};
use crate::observe::Guarded;
use crate::policy::Grant;
use crate::protect::{Change, Held};

/// A question waits this long for further changes, and for a temporary file to be renamed.
const DELAY: Duration = Duration::from_millis(100);

struct Question {
    number: u64,
    proc: Proc,
    changes: BTreeMap<PathBuf, Change>,
    /// When to ask. `None` once it has been asked.
    due: Option<Instant>,
    ticket: Option<Ticket>,
}

pub struct Questions {
    session: Context,
    held: Held,
    inbox: Inbox,
    all: Vec<Question>,
    count: u64,
    /// The paths that the record lists as held, each with the step that changed it last.
    recorded: HashMap<PathBuf, Option<u32>>,
    /// The step that last changed each path, until that change is recorded.
    steps: HashMap<PathBuf, u32>,
}

impl Questions {
    pub fn new(session: Context, held: Held, inbox: Inbox) -> Self {
        let (recorded, steps) = Default::default();
        Self { session, held, inbox, all: Vec::new(), count: 0, recorded, steps }
    }

    /// Asks soon about `change`, in place of any earlier change to its path. What an agent saves
    /// of the user's answers to its own prompts is not asked about again.
    pub fn add(&mut self, change: Change, attempt: &Guarded) {
        self.withdraw(change.path());
        self.steps.extend(attempt.step.map(|step| (change.path().to_owned(), step)));
        if self.session.is_answers_file(change.path()) && self.session.is_agent(&attempt.proc) {
            return self.record(&change);
        }
        let due = Some(Instant::now() + DELAY);
        let is_same_process =
            |it: &&mut Question| it.due.is_some() && it.proc.pid == attempt.proc.pid;
        if let Some(question) = self.all.iter_mut().find(is_same_process) {
            question.changes.insert(change.path().to_owned(), change);
            question.due = due;
        } else {
            let proc = attempt.proc.clone();
            let changes = BTreeMap::from([(change.path().to_owned(), change)]);
            self.all.push(Question { number: 0, proc, changes, due, ticket: None });
        }
    }

    /// Takes `path` out of any question. The rest of that question is asked anew.
    pub fn withdraw(&mut self, path: &Path) {
        self.steps.remove(path);
        for question in &mut self.all {
            if question.changes.remove(path).is_some() {
                (question.due, question.ticket) = (Some(Instant::now() + DELAY), None);
            }
        }
        self.all.retain(|question| !question.changes.is_empty());
    }

    /// Whether a question about `path` is open or is about to be asked.
    pub fn is_open(&self, path: &Path) -> bool {
        self.all.iter().any(|question| question.changes.contains_key(path))
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.all.iter().filter_map(|question| question.due).min()
    }

    /// Asks the questions that are due, or with `hurry` all of them.
    pub fn ask(&mut self, hurry: bool) {
        let now = Instant::now();
        for question in
            self.all.iter_mut().filter(|it| it.due.is_some_and(|due| hurry || due <= now))
        {
            question.changes.retain(|_, change| self.held.contains(change));
            self.count += 1;
            (question.number, question.due) = (self.count, None);
            let (inbox, number) = (self.inbox.clone(), self.count);
            let reply = Box::new(move |_| inbox.send(Message::Answered(number)));
            let grant = grant(&Vec::from_iter(question.changes.values().cloned()), &self.session);
            question.ticket =
                grant.map(|it| self.session.asker.ask(it, Some(question.proc.clone()), reply));
        }
        self.all.retain(|question| !question.changes.is_empty());
    }

    /// Ends question `number`, or with `None` every question, and returns their paths. The session
    /// has applied an approved change by now, so one that is still held was not approved.
    pub fn close(&mut self, number: Option<u64>) -> Vec<PathBuf> {
        let is_over =
            |it: &mut Question| number.is_none_or(|number| it.due.is_none() && it.number == number);
        let changes = Vec::from_iter(
            self.all.extract_if(.., is_over).flat_map(|it| it.changes.into_values()),
        );
        for change in &changes {
            if self.held.contains(change) {
                self.record(change);
            }
        }
        changes.iter().map(|change| change.path().to_owned()).collect()
    }

    /// Takes off the record's list the paths to which no change is held any more.
    pub fn record_releases(&mut self) {
        if !self.recorded.is_empty() {
            self.held.list().0.iter().for_each(|change| _ = self.recorded.remove(change.path()));
        }
        for (path, step) in self.recorded.drain() {
            let path = path.as_path().into();
            let released = ChangeHeld { path, released: true, step, ..Default::default() };
            self.session.bus.emit(Body::ChangeHeld(released).into());
        }
    }

    pub fn record(&mut self, change: &Change) {
        let step = self.steps.remove(change.path());
        self.recorded.insert(change.path().to_owned(), step);
        let held = ChangeHeld {
            path: change.path().into(),
            reason: change.reason.as_str().into(),
            released: false,
            step,
        };
        self.session.bus.emit(Body::ChangeHeld(held).into());
    }
}

/// The request for `changes`. Several are named by the folder that holds them all.
fn grant(changes: &[Change], session: &Context) -> Option<Grant> {
    let holds_all = |folder: &&Path| changes.iter().all(|it| it.path().starts_with(folder));
    let path = changes.first()?.path().ancestors().find(holds_all)?;
    Some(Grant::Change {
        path: path.to_owned(),
        diff: crate::protect::describe(changes, path, &session.view.load(), &session.redactor),
        ids: changes.iter().map(|change| change.id.clone()).collect(),
    })
}
