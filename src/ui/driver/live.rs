//! Drives the live screen: feeds [`LiveModel`] from the session, and carries out its effects on the
//! session and the agent's pane.

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;

use super::undo::UndoControl;
use super::{export, offers, wake};
use crate::approval::{EXPIRY, Pending};
use crate::policy::{Grant, Scope};
use crate::redact::escape;
use crate::secrets;
use crate::session::Session;
use crate::session::undo::mark_undone;
use crate::state::{SessionState, Tone, plural};
use crate::store::Log;
use crate::sys::lock;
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

/// How many of a secret file's keys are offered for one denial.
const MAX_KEYS: usize = 8;
const OFFER_TIME: Duration = Duration::from_secs(30);

pub struct Live<'a> {
    session: &'a mut Session,
    pane: &'a mut Pane,
    model: LiveModel,
    undo: UndoControl,
    log: Log,
    state: SessionState,
    hold: bool,
    now: Instant,
    /// How many of the listening ports in `state` have been considered for an offer.
    servers: usize,
    /// The id of the last question that vetto itself raised. It counts down from the maximum, so it
    /// never equals the id of a session's request.
    last_local_id: u64,
}

impl<'a> Live<'a> {
    /// The agent's size when the screen opens in a terminal of `size`.
    pub fn agent_size(size: Size, start: StartOptions) -> Size {
        let pane = if start.zoom { None } else { Split::default().pane_width(size.columns) };
        let columns = size.columns - pane.map_or(0, |width| width + 1);
        Size { columns, rows: size.rows.saturating_sub(1).max(1) }
    }

    /// `hold` keeps the screen open after the command has ended.
    pub fn new(
        session: &'a mut Session,
        pane: &'a mut Pane,
        settings: Settings,
        start: StartOptions,
        hold: bool,
    ) -> io::Result<Self> {
        let waker = wake::waker(session.waker().try_clone_to_owned()?);
        let log = Log::live(session.folder(), waker.clone()).map_err(io::Error::other)?;
        let state = lock(&session.state()).clone();
        let mut model = LiveModel::new(SplitScreen::new(Rc::new(settings), start));
        let steps = session.context.steps.clone();
        model.split_screen.panel.commands =
            Some(Rc::new(move |step| steps.command(step).as_ref().map(ToString::to_string)));
        waker();
        Ok(Self {
            undo: UndoControl::new(session.undoer(), Some(session.context.redactor.clone())),
            session,
            pane,
            model,
            log,
            state,
            hold,
            now: Instant::now(),
            servers: 0,
            last_local_id: u64::MAX,
        })
    }

    /// Redacts and escapes `text`, and shows it in the status line.
    fn show_message(&mut self, text: &str, tone: Tone) {
        let text = escape(&self.session.context.redactor.redact(text)).into_owned();
        self.model.split_screen.show_message(Message::new(text, tone), self.now);
    }

    fn question(&self, pending: Pending, origin: Origin) -> Question {
        let paths = PathShortener::of(&self.state);
        let mut question = Question::new(pending, origin, &self.session.context.redactor, &paths);
        question.show_url(|port| self.session.url_of(port));
        question
    }

    /// A question that no blocked call is waiting on. `None` if this session cannot give `grant`.
    fn local_question(&mut self, grant: Grant, origin: Origin) -> Option<Question> {
        let mut scopes = self.session.scopes(&grant);
        scopes.retain(|&scope| scope > Scope::Once);
        self.last_local_id -= 1;
        let expires = self.now + if origin == Origin::Offer { OFFER_TIME } else { EXPIRY };
        let (id, wider) = (self.last_local_id, Vec::new());
        let pending = Pending { id, grant, proc: None, waiting: 0, expires, scopes, wider };
        (!pending.scopes.is_empty() && self.model.exited.is_none())
            .then(|| self.question(pending, origin))
    }

    /// Reads the session's exit code, state, pending requests and new servers into the model.
    fn poll_session(&mut self, requests: &mut Vec<AppRequest>) {
        if let Some(code) = self.session.exited()
            && self.model.exited.is_none()
        {
            self.ended(code, requests);
        }
        if self.session.stopped() && !self.model.paused && !self.undo.is_asking() {
            requests.push(AppRequest::Suspend);
        }
        self.log.refresh();
        self.state = lock(&self.session.state()).clone();
        if self.model.exited.is_some() {
            // The log is closed, so it cannot record an undo.
            mark_undone(&mut self.state, &self.session.context.places.vetto_home);
        }

        let pending = self.session.pending();
        let waits = |question: &Question| pending.iter().any(|pending| pending.id == question.id);
        self.model.questions.retain(|question| question.origin != Origin::Agent || waits(question));
        for pending in pending {
            if self.model.questions.iter().all(|known| known.id != pending.id) {
                let first = self.model.questions.is_empty() && self.model.request.shown().is_none();
                if first {
                    requests.push(AppRequest::Bell);
                    self.model.split_screen.clear_message();
                }
                self.model.questions.push(self.question(pending, Origin::Agent));
            }
        }
        while let Some(&port) = self.state.listening.get(self.servers) {
            self.servers += 1;
            if offers::for_server(port, &self.session.context.policy) {
                let offer = self.local_question(Grant::Publish(port), Origin::Offer);
                self.model.offers.extend(offer);
            }
        }
        self.model.offers.retain(|offer| match *offer.grant {
            Grant::Publish(port) => !is_published(&self.state, port),
            _ => true,
        });
        // Another session may have taken the port since.
        self.model.offers.iter_mut().for_each(|it| it.show_url(|port| self.session.url_of(port)));
    }

    fn ended(&mut self, code: i32, requests: &mut Vec<AppRequest>) {
        if !self.hold {
            return requests.push(AppRequest::Quit);
        }
        self.pane.finish();
        if let Err(error) = self.session.finish() {
            self.show_message(&error.to_string(), Tone::Bad);
        }
        self.model.exited = Some(code);
        self.model.split_screen.pane_focused = !self.model.split_screen.areas.pane.is_empty();
        self.model.offers.clear();
        self.model.questions.clear();
    }

    fn event_at(&self, row: usize) -> Option<crate::event::Event> {
        self.log.row(row)?.event().cloned()
    }

    fn propose(&mut self, about: &Subject) -> Result<(), String> {
        let event = if let Subject::Event(row) = about { self.event_at(*row) } else { None };
        let grant = match (about, event.as_ref().map(|event| &event.body)) {
            (Subject::Port(port), _) => Grant::Publish(*port),
            (_, Some(crate::event::Body::Notice(notice))) if let Some(port) = notice.port => {
                Grant::Publish(port)
            }
            _ => {
                let event = event.ok_or("select a denial or a server first")?;
                offers::for_denial(&event, &self.session.context.view.load())?
            }
        };
        let keys = match &grant {
            Grant::Uncover(path) => {
                secrets::keys_to_uncover(&self.session.context.view.load(), path)
            }
            _ => Vec::new(),
        };
        // The last one raised is asked first, so the whole file comes after its keys.
        for grant in std::iter::once(grant).chain(keys.into_iter().take(MAX_KEYS).rev()) {
            let question = self.local_question(grant, Origin::User);
            self.model.raise(question.ok_or("that cannot be allowed while this session runs")?);
        }
        Ok(())
    }

    /// Offers what goes with `grant`, which the user has given, and drops its alternatives.
    fn granted(&mut self, grant: &Grant) {
        match grant {
            Grant::HostPort(port) => {
                for key in secrets::keys_for_port(&self.session.context.view.load(), *port) {
                    let offer = self.local_question(key, Origin::Offer);
                    self.model.offers.extend(offer);
                }
            }
            Grant::Uncover(_) => self
                .model
                .questions
                .retain(|it| it.origin != Origin::User || !matches!(*it.grant, Grant::Uncover(_))),
            _ => {}
        }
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
        let arguments = if latest { self.session.argv(process.pid) } else { None };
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
            Effect::Answer(id, scope) => {
                let asked = self.session.pending().into_iter().find(|pending| pending.id == id);
                self.session.answer(id, scope)?;
                if let (Some(asked), Some(_)) = (asked, scope) {
                    self.granted(&asked.grant);
                }
            }
            Effect::Grant(grant, scope) => {
                self.session.grant(grant.clone(), scope)?;
                let done = match grant {
                    Grant::Publish(port) => format!("published on {}", self.session.url_of(port)),
                    _ => format!("allowed {}", grant.target()),
                };
                self.granted(&grant);
                self.show_message(&done, Tone::Good);
            }
            Effect::Propose(about) => self.propose(&about)?,
            Effect::Arguments(about) => self.show_arguments(&about)?,
            Effect::Export => {
                let data = SessionData::live(&self.state, &self.log);
                let export = self.model.split_screen.panel.export(&data);
                let message =
                    export::save(&export, &self.log, &self.session.context.places.vetto_home);
                self.model.split_screen.show_message(message, self.now);
            }
            Effect::Undo(action) => {
                self.session.pause(true);
                let note = if self.model.exited.is_some() { "" } else { " The agent is paused." };
                let data = SessionData::live(&self.state, &self.log);
                let asked = self.undo.ask(action, note, &mut self.model.split_screen, &data);
                self.session.pause(self.model.paused || self.undo.is_asking());
                asked?;
            }
            Effect::Pause(paused) => self.session.pause(paused || self.undo.is_asking()),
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
            let context = &self.session.context;
            for grant in offers::for_paste(text, &context.places.home, &context.view.load())
                .into_iter()
                .rev()
            {
                if let Some(offer) = self.local_question(grant, Origin::Offer) {
                    self.model.raise(offer);
                }
            }
        } else {
            self.model.split_screen.paste(text);
        }
    }
}

impl App for Live<'_> {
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
            AppEvent::Resumed => self.session.resume(),
            AppEvent::Signal(_) => {
                self.session.end();
                requests.push(AppRequest::Quit);
            }
        }
        if self.undo.conclude(&mut self.model.split_screen, now) {
            // Our own pause must not be taken for a command that stopped itself.
            self.session.stopped();
            self.session.pause(self.model.paused);
            self.poll_session(requests);
            self.model.split_screen.panel.invalidate_steps();
        }
        let data = SessionData::live(&self.state, &self.log);
        self.model.refresh(&data, now);
        let panel = &mut self.model.split_screen.panel;
        if let Some(step) = panel.wanted_diff() {
            panel.show_diff(self.undo.diff(step), &data, now);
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
        Some(self.pane)
    }
}
