//! The guard's thread: it takes calls, closes, exits and answers in order.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;

use rustix::io::Errno;

use super::drafts::Drafts;
use super::events::Events;
use super::execute::Execution;
use super::files::Files;
use super::questions::Questions;
use super::{Context, Inbox, Message, Outcome, git};
use crate::event::Body;
use crate::observe::{Call, Done, Guarded, Ruling};
use crate::policy::{Access, Error, Refusal, Rule, Verdict};
use crate::protect::journal::Journal;
use crate::protect::{Content, Held};
use crate::secrets;

/// A call that waits for the user's answer about `paths`.
struct Waiting {
    attempt: Guarded,
    reply: Done<Ruling>,
    paths: Vec<PathBuf>,
}

impl Waiting {
    fn is_answered(&self, questions: &Questions) -> bool {
        !self.paths.iter().any(|path| questions.is_open(path))
    }
}

pub struct Worker {
    pub(super) files: Files,
    events: Events,
    inbox: Inbox,
    messages: Receiver<Message>,
    waiting: Vec<Waiting>,
    /// What to tell the user at the end.
    pub(super) notes: Vec<String>,
}

impl Worker {
    pub fn new(session: Context, inbox: Inbox, messages: Receiver<Message>) -> Result<Self, Error> {
        let Context { view, bus, redactor, control, .. } = session.clone();
        let (journal, held) = (Journal::begin(&view.load())?, Held::of(&view.load().places));
        let files = Files {
            secrets: secrets::Guard::start(view, bus, redactor, control.clone())?,
            drafts: Drafts::new(journal.drafts_folder(), control),
            questions: Questions::new(session.clone(), held.clone(), inbox.clone()),
            journal,
            held,
            session,
            git: git::GitState::default(),
        };
        Ok(Self {
            files,
            events: Events::default(),
            inbox,
            messages,
            waiting: Vec::new(),
            notes: Vec::new(),
        })
    }

    pub fn show_held(&mut self) {
        if self.files.session.view.load().capabilities.intercepts_calls {
            let shown = git::show_held_checkouts(&mut self.files);
            self.report("show the held changes", shown);
        }
    }

    pub fn run(mut self: Box<Self>) -> Box<Self> {
        loop {
            let _ = rustix::io::read(&self.inbox.waker, &mut [0; 8]);
            while let Ok(message) = self.messages.try_recv() {
                // Each decision must see the closes and exits that came before its call.
                self.catch_up();
                match message {
                    Message::Call(attempt, reply) => self.rule(*attempt, reply, false),
                    Message::Answered(number) => self.close_questions(Some(number)),
                    Message::Stop => return self,
                }
            }
            self.catch_up();
            let answered = self.waiting.extract_if(.., |it| it.is_answered(&self.files.questions));
            for Waiting { attempt, reply, .. } in Vec::from_iter(answered) {
                self.rule(attempt, reply, true);
            }
            // Asking drops the questions whose changes are no longer held.
            self.files.questions.ask(!self.waiting.is_empty());
            if !self.waiting.iter().any(|it| it.is_answered(&self.files.questions)) {
                self.events.wait(self.inbox.waker.as_fd(), self.files.questions.next_due());
            }
        }
    }

    /// `asked` says that the call has already waited for the user.
    fn rule(&mut self, attempt: Guarded, reply: Done<Ruling>, asked: bool) {
        let outcome = self.outcome(&attempt, asked);
        let (attempt, rule) = match (outcome, &attempt.verdict) {
            (Ok(Outcome::Rule(ruling)), _) => return reply(ruling),
            (Ok(Outcome::WaitFor(paths)), _) => {
                return self.waiting.push(Waiting { attempt, reply, paths });
            }
            (Err(error), _) if error.raw_os_error().is_some() => {
                return reply(Ruling::failure(&error));
            }
            // Nothing was held, so this is no matter for a review.
            (Err(error), _) => {
                let is_large = error.kind() == io::ErrorKind::FileTooLarge;
                let cause = format!("{} cannot be changed: {error}", attempt.path.display());
                self.files.session.bus.emit(Body::notice("protect", cause).into());
                return reply(Ruling::Fail(if is_large { Errno::FBIG } else { Errno::IO }));
            }
            (Ok(Outcome::DenyStaging(path)), _) => (
                Guarded { path, ..attempt },
                Rule::built_in("git cannot stage a change that is held"),
            ),
            (_, Verdict::Covered(refusal) | Verdict::Protected(refusal)) => {
                (attempt.clone(), refusal.rule.clone())
            }
            _ => return,
        };
        let mut refusal = Refusal::needs_review(rule);
        refusal.fix.take_if(|_| self.files.session.view.load().is_history(&attempt.path));
        self.files.session.bus.emit(attempt.denial(&refusal, false));
        reply(Ruling::Fail(Errno::ACCESS));
    }

    fn outcome(&mut self, attempt: &Guarded, asked: bool) -> io::Result<Outcome> {
        let (files, path) = (&mut self.files, &attempt.path);
        if asked && attempt.call == Call::Delete {
            let is_gone = path.symlink_metadata().is_err();
            // Git goes on without it, and a later `review apply --all` must not delete the only copy.
            if attempt.is_git()
                && let Some(deletion) = files.held.latest(path)
                && deletion.content == Content::Absent
            {
                files.held.discard(&deletion).map_err(io::Error::other)?;
            }
            return Ok(if is_gone { Outcome::Rule(Ruling::Done) } else { Outcome::Deny });
        }
        if !attempt.is_git() {
            git::unhide(files, |_, change| change.path() == path)?;
        }
        files.revalidate(path)?;
        let reads = attempt.access() == Access::Read;
        if reads && let Some(outcome) = git::read_own_file(files, attempt, asked)? {
            files.git.hidden.iter().for_each(|(pid, _)| self.events.watch_exit(*pid));
            return Ok(outcome);
        }
        let is_secret = files.drafts.is_secret(path);
        let git_gets_hosts_file = reads
            && git::needs_stat_to_agree(attempt)
            && (is_secret || !files.drafts.is_shown(path));
        let draft = files.drafts.all.get(path).filter(|_| !git_gets_hosts_file);
        let (has_draft, is_held) = (draft.is_some(), draft.is_some_and(|it| it.held.is_some()));
        // A draft holds none of the host's secrets, so an edited stand-in is read like any file.
        let is_plain_draft = has_draft && (!is_secret || (reads && is_held));
        if is_plain_draft && is_secret {
            files.secrets.record_read_of_draft(attempt);
        }
        if !is_plain_draft && let Some(ruling) = files.secrets.decide(attempt) {
            return Ok(Outcome::Rule(ruling));
        } else if reads && !has_draft {
            return Ok(Outcome::Rule(Ruling::Proceed));
        }
        Execution { files, events: &mut self.events, attempt }.call()
    }

    pub(super) fn catch_up(&mut self) {
        // A process's closes come before its exit.
        let exited = self.events.exited();
        for opened in self.events.closed() {
            let attempt = &opened.attempt;
            let (files, events) = (&mut self.files, &mut self.events);
            if let Err(cause) = (Execution { files, events, attempt }).closed(&opened) {
                self.rescue(&attempt.path, &cause);
            }
        }
        for pid in exited {
            let done = git::after_exit(&mut self.files, pid);
            self.report("tidy up after git", done);
        }
    }

    /// Keeps a draft that could not be held, such as one that is too large, where the user can find it.
    fn rescue(&mut self, path: &Path, cause: &io::Error) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("unheld-{}-{name}.saved", uuid::Uuid::now_v7().simple());
        let (draft, kept) = (self.files.drafts.file(path), self.files.held.folder.join(name));
        let mut note = format!("the change to {} could not be held: {cause}", path.display());
        if std::fs::hard_link(draft, &kept).is_ok() {
            note += &format!("; its content is in {}", kept.display());
        }
        self.files.session.bus.emit(Body::notice("protect", &note).into());
        self.notes.push(note);
    }

    pub(super) fn close_questions(&mut self, number: Option<u64>) {
        for path in self.files.questions.close(number) {
            let mut done = self.files.revalidate(&path);
            if path.symlink_metadata().is_err() {
                done = done.and(self.files.journal.settled(&path));
            }
            self.report("follow an approved change", done);
        }
    }

    pub(super) fn report(&self, step: &str, result: io::Result<()>) {
        if let Err(error) = result {
            self.files.session.bus.emit(Body::error(step, error).into());
        }
    }
}
