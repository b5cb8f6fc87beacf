//! Drives the live screen: feeds [`LiveModel`] from the session, and carries out its effects on the
//! session and the agent's pane. What may take long is a [`Job`].

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ratatui::buffer::Buffer;

use super::export;
use super::job::Job;
use super::neighbours::Neighbours;
use super::undo::UndoControl;
use crate::approval::EXPIRY;
use crate::policy::Grant;
use crate::redact::escape;
use crate::session::api::{Handle, Offer, PauseCause};
use crate::session::supervisor::Frontend;
use crate::session::undo::{Undoer, mark_undone};
use crate::state::{SessionState, Tone, plural};
use crate::store::Log;
use crate::term::{App, AppEvent, AppRequest, Focus, Layout, Pane, Size};
use crate::ui::layout::Split;
use crate::ui::live::model::{Effect, LiveModel};
use crate::ui::live::question::{Origin, Question};
use crate::ui::panel::{SessionData, is_published};
use crate::ui::selection::Motion;
use crate::ui::split_screen::{Message, SplitScreen};
use crate::ui::view::item::Subject;
use crate::ui::view::sheet::Paragraph;
use crate::ui::view::text::PathShortener;
use crate::ui::{Settings, StartOptions};

const OFFER_TIME: Duration = Duration::from_secs(30);

/// What a job has come to.
#[derive(Default)]
struct Done {
    granted: Option<Grant>,
    message: Option<String>,
    /// What to ask the user next, first things first, and on whose behalf.
    offers: Option<(Vec<Offer>, Origin)>,
}

pub struct Live {
    session: Handle,
    pane: Pane,
    model: LiveModel,
    undo: UndoControl,
    jobs: Vec<Job<Done>>,
    /// Present while a terminal is attached.
    neighbours: Option<Neighbours>,
    log: Log,
    state: SessionState,
    now: Instant,
    /// How many of the listening ports in `state` have been considered for an offer.
    servers: usize,
    /// The id of the latest request that the model was given.
    last_request: u64,
    /// The [`Handle::undos_from_outside`] that the steps show.
    undos_seen: u32,
    /// The id of the last question that vetto itself raised. It counts down from the maximum, so it
    /// never equals the id of a session's request.
    last_local_id: u64,
}

impl Live {
    /// The agent's size when the screen opens in a terminal of `size`.
    pub fn agent_size(size: Size, start: StartOptions) -> Size {
        let pane = if start.zoom { None } else { Split::default().pane_width(size.columns) };
        let columns = size.columns - pane.map_or(0, |width| width + 1);
        Size { columns, rows: size.rows.saturating_sub(1).max(1) }
    }

    pub fn new(
        session: Handle,
        undoer: Undoer,
        pane: Pane,
        settings: Settings,
        start: StartOptions,
    ) -> io::Result<Self> {
        let log = Log::live(&session.folder, session.waker()).map_err(io::Error::other)?;
        log.set_resting(true);
        let mut model = LiveModel::new(SplitScreen::new(Rc::new(settings), start));
        let commands = session.clone();
        model.split_screen.panel.commands = Some(Rc::new(move |step| commands.command(step)));
        Ok(Self {
            undo: UndoControl::new(undoer, Some(session.redactor().clone()), session.waker()),
            state: session.state(),
            session,
            pane,
            model,
            jobs: Vec::new(),
            neighbours: None,
            log,
            now: Instant::now(),
            servers: 0,
            last_request: 0,
            undos_seen: 0,
            last_local_id: u64::MAX,
        })
    }

    /// Redacts and escapes `text`, and shows it in the status line.
    fn show_message(&mut self, text: &str, tone: Tone) {
        self.model.split_screen.show_message(Message::new(self.session.safe(text), tone), self.now);
    }

    fn start_job(&mut self, work: impl FnOnce(&Handle) -> Result<Done, String> + Send + 'static) {
        let session = self.session.clone();
        self.jobs.push(Job::start(&self.session.waker(), move || work(&session)));
    }

    /// A question that no blocked call is waiting on.
    fn local_question(&mut self, Offer { grant, mut request }: Offer, origin: Origin) -> Question {
        self.last_local_id -= 1;
        request.id = self.last_local_id;
        let expires = self.now + if origin == Origin::Offer { OFFER_TIME } else { EXPIRY };
        let mut question =
            Question::new(&request, origin, Some(grant), &PathShortener::of(&self.state), expires);
        question.show_url(|port| self.session.url_of(port));
        question
    }

    /// Reads the session's state, its requests and servers, and the results of jobs into the model.
    fn poll_session(&mut self, requests: &mut Vec<AppRequest>) {
        if self.session.has_stopped_itself() {
            requests.push(AppRequest::Suspend);
        }
        self.model.paused = self.session.pauses.paused().is_some();
        self.log.refresh();
        let undos = self.session.undos_from_outside.load(std::sync::atomic::Ordering::Relaxed);
        if std::mem::replace(&mut self.undos_seen, undos) != undos {
            self.model.split_screen.panel.invalidate_steps();
        }
        self.state = self.session.state();
        if self.model.exited.is_some() {
            // The log is closed, so it cannot record an undo.
            mark_undone(&mut self.state, self.session.vetto_home());
        }
        self.poll_requests(requests);
        self.poll_servers();
        for job in std::mem::take(&mut self.jobs) {
            match job.poll() {
                Some(Ok(done)) => self.conclude(done),
                Some(Err(reason)) => self.show_message(&reason, Tone::Warn),
                None => self.jobs.push(job),
            }
        }
        if let Some((chips, news)) = self.neighbours.as_mut().map(Neighbours::poll) {
            self.model.neighbours = chips;
            if !news.is_empty() {
                requests.extend([
                    AppRequest::Bell,
                    AppRequest::Notify(format!("vetto: {}", news.join(", "))),
                ]);
            }
        }
    }

    fn poll_requests(&mut self, requests: &mut Vec<AppRequest>) {
        let (waiting, model) = (self.session.requests(), &mut self.model);
        for request in &waiting {
            // One that was answered may wait a moment longer, while its grant is put in force.
            if request.id > self.last_request {
                self.last_request = request.id;
                if model.questions.is_empty() && model.request.shown().is_none() {
                    requests.push(AppRequest::Bell);
                    model.split_screen.clear_message();
                }
                let paths = PathShortener::of(&self.state);
                model.questions.push(Question::new(request, Origin::Agent, None, &paths, self.now));
            }
        }
        model.questions.retain_mut(|question| {
            let request = waiting.iter().find(|request| request.id == question.id);
            request
                .iter()
                .for_each(|it| question.set_expiry(it.expires, (self.now, Timestamp::now())));
            request.is_some() || question.origin != Origin::Agent
        });
    }

    fn poll_servers(&mut self) {
        while let Some(&port) = self.state.listening.get(self.servers) {
            self.servers += 1;
            if self.session.is_worth_publishing(port) {
                for offer in self.session.offers_for_port(port) {
                    let offer = self.local_question(offer, Origin::Offer);
                    self.model.offers.push(offer);
                }
            }
        }
        // Another session may have taken the port since.
        self.model.offers.iter_mut().for_each(|it| it.show_url(|port| self.session.url_of(port)));
        self.model.offers.retain(|offer| match offer.grant.as_deref() {
            Some(Grant::Publish(port)) => !is_published(&self.state, *port),
            _ => true,
        });
    }

    fn conclude(&mut self, Done { granted, message, offers }: Done) {
        message.iter().for_each(|message| self.show_message(message, Tone::Good));
        let uncovers = |grant: Option<&Grant>| matches!(grant, Some(Grant::Uncover(_)));
        if uncovers(granted.as_ref()) {
            // The other questions about that secret were alternatives.
            self.model
                .questions
                .retain(|it| it.origin != Origin::User || !uncovers(it.grant.as_deref()));
        }
        let Some((offers, origin)) = offers else { return };
        if offers.is_empty() && origin == Origin::User {
            self.show_message("that cannot be allowed while this session runs", Tone::Warn);
        }
        // The last one raised is asked first.
        for offer in offers.into_iter().rev() {
            let question = self.local_question(offer, origin);
            self.model.raise(question);
        }
    }

    fn event_at(&self, row: usize) -> Option<crate::event::Event> {
        self.log.row(row)?.event().cloned()
    }

    fn propose(&mut self, about: &Subject) -> Result<(), String> {
        let asked = |offers| Done { offers: Some((offers, Origin::User)), ..Done::default() };
        match *about {
            Subject::Port(port) => self.conclude(asked(self.session.offers_for_port(port))),
            Subject::Event(row) if let Some(event) = self.event_at(row) => {
                self.start_job(move |session| session.offers_for_event(&event).map(asked));
            }
            _ => return Err("select a denial or a server first".into()),
        }
        Ok(())
    }

    fn show_arguments(&mut self, about: &Subject) -> Result<(), String> {
        let processes = &self.state.processes;
        let process = match about {
            Subject::Process(id) => processes.get(*id),
            Subject::Event(row) => {
                self.event_at(*row).and_then(|event| processes.at(event.proc?.pid, *row as u64))
            }
            _ => None,
        };
        let process = process.ok_or("select a process or one of its events first")?;
        // Arguments are kept by pid, and a later process may have taken this one's.
        let latest =
            processes.at(process.pid, u64::MAX).is_some_and(|latest| latest.row == process.row);
        let arguments = if latest { self.session.arguments(process.pid) } else { None };
        let arguments = arguments.ok_or("its arguments are not in memory")?;
        let caption = format!("pid {}: from memory, redacted, and not stored", process.pid);
        let numbered = arguments.iter().enumerate();
        let data = numbered.map(|(index, word)| {
            Paragraph::Field(index.to_string(), escape(word).into(), Tone::Plain)
        });
        let entries = [Paragraph::Text(caption, Tone::Dim)].into_iter().chain(data).collect();
        self.model.split_screen.panel.show("arguments", entries);
        Ok(())
    }

    fn scroll(&mut self, motion: Motion) {
        let page = self.model.split_screen.areas.agent.height.saturating_sub(1) as isize;
        match motion {
            Motion::By(rows) => self.pane.scroll(-rows),
            Motion::Pages(pages) => self.pane.scroll(-pages * page),
            Motion::Top => self.pane.scroll(isize::MAX),
            Motion::Bottom => self.pane.follow(),
        }
    }

    fn perform(&mut self, effect: Effect, requests: &mut Vec<AppRequest>) -> Result<(), String> {
        match effect {
            Effect::Answer(id, choice, scope) => self.start_job(move |session| {
                let granted = session.answer(id, choice, scope)?;
                Ok(granted.map(|grant| given(session, grant, choice > 0)).unwrap_or_default())
            }),
            Effect::Grant(grant, scope) => self.start_job(move |session| {
                session.grant(grant.clone(), scope).map(|()| given(session, grant, true))
            }),
            Effect::Propose(about) => self.propose(&about)?,
            Effect::Arguments(about) => self.show_arguments(&about)?,
            Effect::Export => {
                let data = SessionData::live(&self.state, &self.log);
                let export = self.model.split_screen.panel.export(&data);
                let message = export::save(&export, &self.log, self.session.vetto_home());
                self.model.split_screen.show_message(message, self.now);
            }
            Effect::Undo(action) => {
                let pauses = self.model.exited.is_none().then(|| self.session.pauses.clone());
                let data = SessionData::live(&self.state, &self.log);
                self.undo.ask(action, pauses, &self.model.split_screen, &data)?;
            }
            Effect::Pause(true) => self.session.pauses.pause(PauseCause::User),
            Effect::Pause(false) => self.session.pauses.resume(),
            Effect::Detach { to_list } => requests.push(AppRequest::Detach { to_list }),
            Effect::End => self.session.end(),
            Effect::Quit => requests.push(AppRequest::Quit),
            Effect::Forward => requests.push(AppRequest::Forward),
            Effect::Scroll(_) if self.pane.position().history == 0 => {
                return Err("nothing scrolled off; a full-screen program scrolls by itself".into());
            }
            Effect::Scroll(motion) => self.scroll(motion),
            Effect::Find { text, backwards } => {
                if !self.pane.search(&text, backwards) && !text.is_empty() {
                    return Err(format!("no match for “{text}”"));
                }
            }
            Effect::LeaveScrollback => self.pane.follow(),
        }
        Ok(())
    }

    fn pasted(&mut self, text: &str) {
        if let Some(prompt) = self.model.scrollback.as_mut().and_then(|back| back.prompt.as_mut()) {
            prompt.paste(text);
        } else if self.model.agent_focused() {
            let text = text.to_owned();
            self.start_job(move |session| {
                Ok(Done {
                    offers: Some((session.offers_for_paste(&text), Origin::Offer)),
                    ..Done::default()
                })
            });
        } else {
            self.model.split_screen.paste(text);
        }
    }
}

/// What follows once the user has given `grant`. With `confirm`, the status line says so.
fn given(session: &Handle, grant: Grant, confirm: bool) -> Done {
    let message = confirm.then(|| match grant {
        Grant::Publish(port) => format!("published on {}", session.url_of(port)),
        _ => format!("allowed {}", grant.target()),
    });
    Done {
        offers: Some((session.offers_after(&grant), Origin::Offer)),
        granted: Some(grant),
        message,
    }
}

impl Frontend for Live {
    fn agent_pane(&mut self) -> &mut Pane {
        &mut self.pane
    }

    fn attached(&mut self) {
        self.log.set_resting(false);
        match Neighbours::follow(&self.session) {
            Ok(neighbours) => self.neighbours = Some(neighbours),
            Err(error) => {
                self.show_message(&format!("cannot watch the other sessions: {error}"), Tone::Warn)
            }
        }
    }

    fn detached(&mut self) {
        self.log.set_resting(true);
        self.neighbours = None;
        self.undo.cancel();
        self.model.reset();
        self.pane.follow();
    }

    fn hold(&mut self, code: i32, error: Option<String>) {
        error.iter().for_each(|error| self.show_message(error, Tone::Bad));
        self.model.exited = Some(code);
        self.model.split_screen.pane_focused = !self.model.split_screen.areas.pane.is_empty();
        self.model.offers.clear();
        self.model.questions.clear();
    }
}

impl App for Live {
    fn update(&mut self, event: AppEvent, now: Instant, requests: &mut Vec<AppRequest>) {
        self.now = now;
        let data = SessionData::live(&self.state, &self.log);
        match event {
            AppEvent::Key(key) => {
                let effect = self.model.key(key, &data, self.now);
                if let Some(Err(reason)) = effect.map(|effect| self.perform(effect, requests)) {
                    self.show_message(&reason, Tone::Warn);
                }
            }
            AppEvent::Mouse(mouse) => drop(self.model.split_screen.mouse(mouse, &data)),
            AppEvent::Paste(text) => self.pasted(&text),
            AppEvent::Wake | AppEvent::Tick => self.poll_session(requests),
            AppEvent::Pane => {}
            AppEvent::Copied(count) => self.show_message(
                &format!("copied {}", plural(count as u64, "character")),
                Tone::Plain,
            ),
        }
        if self.model.agent_focused() {
            // The user has gone back to the agent, so a question must not take the next key.
            self.undo.cancel();
        }
        if self.undo.advance(&mut self.model.split_screen, now) {
            self.poll_session(requests);
            self.model.split_screen.panel.invalidate_steps();
        }
        if self.session.exited().is_some()
            && self.model.exited.is_none()
            && !self.undo.is_applying()
        {
            requests.push(AppRequest::Quit);
        }
        let data = SessionData::live(&self.state, &self.log);
        self.model.refresh(&data, now);
        let panel = &mut self.model.split_screen.panel;
        if let Some(diff) = panel.wanted_diff().and_then(|step| self.undo.diff(step)) {
            panel.show_diff(diff, &data, now);
        }
    }

    fn draw(&mut self, buf: &mut Buffer) -> Layout {
        let data = SessionData::live(&self.state, &self.log);
        let used_rows = self.pane.screen().used_height();
        self.model.draw(buf, self.pane.position(), used_rows, &data, self.now)
    }

    fn focus(&self) -> Focus {
        if self.model.agent_focused() {
            Focus::Agent { prefix: self.model.split_screen.settings.keymap.prefix }
        } else {
            Focus::Ui
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.model.deadline(self.now)
    }

    fn pane(&mut self) -> Option<&mut Pane> {
        Some(&mut self.pane)
    }
}
