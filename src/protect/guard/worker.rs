//! The guard's thread: it takes calls, closes, exits and answers in order, and at the end says what
//! the session leaves behind.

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
use crate::fs::real_path;
use crate::git::Repository;
use crate::home::Change as Proposal;
use crate::observe::{Call, Done, Guarded, Ruling};
use crate::policy::{Access, Error, Refusal, Rule, Verdict};
use crate::protect::journal::Journal;
use crate::protect::{Change, Content, Held, list_paths};
use crate::secrets;
use crate::sys::HostPid;

/// A call that waits for the user's answer about `paths`.
struct Waiting {
    attempt: Guarded,
    reply: Done<Ruling>,
    paths: Vec<PathBuf>,
}

pub struct Worker {
    files: Files,
    events: Events,
    inbox: Inbox,
    messages: Receiver<Message>,
    waiting: Vec<Waiting>,
    /// What to tell the user at the end.
    notes: Vec<String>,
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
            removed: Default::default(),
            kept_removals: Vec::new(),
            listed: Default::default(),
            hidden: Vec::new(),
            passed_over: Default::default(),
            from_remotes: Default::default(),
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
                    Message::Call(attempt, reply) => self.rule(attempt, reply, false),
                    Message::Answered(number) => self.close_questions(Some(number)),
                    Message::Stop => return self,
                }
            }
            self.catch_up();
            let is_over =
                |it: &mut Waiting| !it.paths.iter().any(|path| self.files.questions.is_open(path));
            for Waiting { attempt, reply, .. } in
                Vec::from_iter(self.waiting.extract_if(.., is_over))
            {
                self.rule(attempt, reply, true);
            }
            self.files.questions.ask(!self.waiting.is_empty());
            let may_go_on =
                |it: &Waiting| !it.paths.iter().any(|path| self.files.questions.is_open(path));
            if !self.waiting.iter().any(may_go_on) {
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
            return Ok(if is_gone { Outcome::Rule(Ruling::Done) } else { Outcome::Deny });
        }
        if !attempt.is_git() {
            files.unhide(|_, change| change.path() == path)?;
        }
        files.revalidate(path)?;
        let reads = attempt.access() == Access::Read;
        if reads && let Some(outcome) = git::read_own_file(files, attempt, asked)? {
            files.hidden.iter().for_each(|(pid, _)| self.events.watch_exit(*pid));
            return Ok(outcome);
        }
        let draft = files.drafts.all.get(path).map(|it| (it.stand_in.is_some(), it.held.is_some()));
        let is_for_git = |(is_secret, _): &(bool, bool)| !is_secret && files.drafts.is_shown(path);
        let draft =
            draft.filter(|it| !(reads && git::needs_stat_to_agree(attempt)) || is_for_git(it));
        // A draft holds none of the host's secrets, so an edited stand-in is read like any file.
        match draft {
            Some((false, _)) => {}
            Some((true, true)) if reads => {}
            _ if let Some(ruling) = files.secrets.decide(attempt) => {
                return Ok(Outcome::Rule(ruling));
            }
            None if reads => return Ok(Outcome::Rule(Ruling::Proceed)),
            _ => {}
        }
        Execution { files, events: &mut self.events, attempt }.call()
    }

    fn catch_up(&mut self) {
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
            let done = self.after_git(pid);
            self.report("tidy up after git", done);
        }
    }

    /// Keeps a draft that could not be held, such as one that is too large, where the user can find it.
    fn rescue(&mut self, path: &Path, cause: &io::Error) {
        let (draft, name) =
            (self.files.drafts.file(path), path.file_name().unwrap_or_default().to_string_lossy());
        let kept = self
            .files
            .held
            .folder
            .join(format!("unheld-{}-{name}.saved", uuid::Uuid::now_v7().simple()));
        let mut note = format!("the change to {} could not be held: {cause}", path.display());
        if std::fs::hard_link(draft, &kept).is_ok() {
            note += &format!("; its content is in {}", kept.display());
        }
        self.files.session.bus.emit(Body::notice("protect", &note).into());
        self.notes.push(note);
    }

    /// Git has exited, and needs neither the inodes that it wrote nor anything hidden.
    fn after_git(&mut self, pid: HostPid) -> io::Result<()> {
        let files = &mut self.files;
        files.unhide(|hidden_from, _| hidden_from == pid)?;
        git::keep_uncommitted_removals(files, pid);
        let its = files.drafts.all.iter().filter(|(_, it)| {
            it.open.is_none() && it.writer.as_ref().is_some_and(|it| it.host_pid == pid)
        });
        for (path, change) in
            Vec::from_iter(its.map(|(path, draft)| (path.clone(), draft.held.clone())))
        {
            match change {
                Some(change) if files.session.needs_placeholder(&change) => {}
                Some(_) => files.remove_placeholder(&path)?,
                None if files.drafts.copied_folder(&path).is_some() => {}
                None => drop(files.drop_draft(&path)?),
            }
        }
        Ok(())
    }

    fn close_questions(&mut self, number: Option<u64>) {
        for path in self.files.questions.close(number) {
            let mut done = self.files.revalidate(&path);
            if path.symlink_metadata().is_err() {
                done = done.and(self.files.journal.settled(&path));
            }
            self.report("follow an approved change", done);
        }
    }

    fn report(&self, step: &str, result: io::Result<()>) {
        if let Err(error) = result {
            self.files.session.bus.emit(Body::error(step, error).into());
        }
    }

    pub fn finish(mut self, proposed: Vec<Proposal>) -> Vec<String> {
        self.catch_up();
        let mut changes = Vec::new();
        for path in Vec::from_iter(self.files.drafts.all.keys().cloned()) {
            let removed = self.files.remove_placeholder(&path);
            self.report("remove a placeholder", removed);
            changes.extend(self.files.drafts.remove(&path).and_then(|draft| draft.held));
        }
        // One that stays is only one more to review.
        changes
            .iter()
            .filter(|it| git::is_orphan(it))
            .for_each(|it| _ = self.files.held.discard(it));
        self.close_questions(None);
        let mut removals = std::mem::take(&mut self.files.kept_removals);
        removals.retain(|it| {
            it.path().symlink_metadata().is_err() && Repository::around(it.path()).is_some()
        });
        let deleted = Vec::from_iter(removals.iter().map(|it| it.path().to_owned()));
        for change in proposed
            .into_iter()
            .map(from_proposal)
            .chain(removals.into_iter().map(|it| Ok(Some(it))))
        {
            match change
                .and_then(|it| it.map(|it| self.files.held.keep(&it).map(|()| it)).transpose())
            {
                Ok(change) => change.iter().for_each(|it| self.files.questions.record(it)),
                Err(error) => self.notes.push(error.to_string()),
            }
        }
        self.files.session.refresher.refresh();
        self.sweep();
        let Self { mut files, mut notes, .. } = self;
        notes.extend(files.secrets.finish());
        let view = files.session.view.load();
        let mut note = |paths: &mut dyn Iterator<Item = &Path>, say: &dyn Fn(String) -> String| {
            if let Some(note) = list_paths(paths, &view.places).map(say) {
                notes.push(note);
            }
        };
        for (remote, paths) in &files.from_remotes {
            note(&mut paths.iter().map(AsRef::as_ref), &|names| {
                format!(
                    "git brought these from {remote}, as your own pull would, and your machine may run them: {names}"
                )
            });
        }
        changes.retain(|change| files.held.contains(change));
        for effect in ["delete", "revert"] {
            let mut paths =
                changes.iter().filter(|it| it.effect_of_commit() == Some(effect)).map(Change::path);
            note(&mut paths, &|names| {
                format!(
                    "git checked out {names}, which your working tree lacks until `vetto review apply`; a `git commit -a` there would {effect} that"
                )
            });
        }
        let still_held = |path: &&PathBuf| files.held.latest(path).is_some();
        note(&mut files.passed_over.iter().filter(still_held).map(AsRef::as_ref), &|names| {
            format!("git did not stage these held changes, so no commit has them: {names}")
        });
        note(&mut deleted.iter().map(AsRef::as_ref), &|names| {
            format!(
                "git deleted {names}, which no commit of yours has; `vetto review` can put that back"
            )
        });
        if !files.questions.recorded.is_empty() {
            let waiting = files.held.list().0;
            let waiting =
                std::collections::HashSet::<_>::from_iter(waiting.iter().map(Change::path));
            let is_over = |path: &&PathBuf| !waiting.contains(path.as_path());
            note(
                &mut files.questions.recorded.iter().filter(is_over).map(AsRef::as_ref),
                &|names| format!("no longer held: {names}"),
            );
        }
        notes
    }

    fn sweep(&mut self) {
        let Context { view, bus, .. } = &self.files.session;
        let view = view.load();
        let places = &view.places;
        match self.files.journal.finish(&view) {
            Ok(swept) => {
                swept.held.iter().for_each(|change| self.files.questions.record(change));
                let record = |note: &String| bus.emit(Body::notice("sweep", note).into());
                self.notes.extend(
                    swept
                        .held_note(places)
                        .into_iter()
                        .chain(swept.left_notes(places).inspect(record)),
                );
            }
            Err(error) => {
                bus.emit(Body::error("sweep", &error).into());
                self.notes.push(format!("the sweep for planted files failed: {error}"));
            }
        }
    }
}

/// The change that a proposal makes to one of the host's files, if it makes any.
fn from_proposal(proposal: Proposal) -> Result<Option<Change>, Error> {
    let path = real_path(&proposal.path);
    let base = Content::at(&path).map_err(Error::at(&path))?;
    let file = |bytes| Content::File { bytes, executable: base.is_executable() };
    let change =
        Change::new(&path, &base, proposal.content.map_or(Content::Absent, file), &proposal.reason);
    Ok((change.content != base).then_some(change))
}
