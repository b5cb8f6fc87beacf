//! The live screen. [`Live`] joins the desk, which decides and draws, to the session and the
//! agent's pane.

pub(super) mod desk;
mod draw;
mod offers;
pub(super) mod question;
mod slot;

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;

use super::cursor::Motion;
use super::layout::Split;
use super::panel::{Facts, is_published};
use super::view::item::Link;
use super::view::sheet::Entry;
use super::view::text::Paths;
use super::viewer::{Message, Viewer};
use super::{Settings, Start, wake};
use crate::approval::{EXPIRY, Pending};
use crate::policy::{Grant, Scope};
use crate::redact::escape;
use crate::session::Session;
use crate::state::{SessionState, Tone, plural};
use crate::store::Log;
use crate::sys::lock;
use crate::term::{App, Event, Focus, Layout, Pane, Request, Size};
use desk::{Desk, Effect};
use question::{Origin, Question};

const OFFER_TIME: Duration = Duration::from_secs(30);

pub struct Live<'a> {
    session: &'a mut Session,
    pane: &'a mut Pane,
    desk: Desk,
    log: Log,
    state: SessionState,
    hold: bool,
    now: Instant,
    /// How many of the servers have had their offer.
    servers: usize,
    /// Counts down, so that it never meets the id of a request.
    own_id: u64,
}

impl<'a> Live<'a> {
    /// The agent's size when the screen opens in a terminal of `size`.
    pub fn agent_size(size: Size, start: Start) -> Size {
        let pane = Split::default().pane_width(size.columns).filter(|_| !start.zoom);
        let columns = size.columns - pane.map_or(0, |width| width + 1);
        Size { columns, rows: size.rows.saturating_sub(1).max(1) }
    }

    /// `hold` keeps the screen open after the command has ended.
    pub fn new(
        session: &'a mut Session,
        pane: &'a mut Pane,
        settings: Settings,
        start: Start,
        hold: bool,
    ) -> io::Result<Self> {
        let waker = wake::waker(session.waker().try_clone_to_owned()?);
        let log = Log::live(session.folder(), waker.clone()).map_err(io::Error::other)?;
        let state = lock(&session.state()).clone();
        let desk = Desk::new(Viewer::new(Rc::new(settings), start));
        waker();
        Ok(Self {
            session,
            pane,
            desk,
            log,
            state,
            hold,
            now: Instant::now(),
            servers: 0,
            own_id: u64::MAX,
        })
    }

    /// Shows `text`, which may hold anything.
    fn say(&mut self, text: &str, tone: Tone) {
        let text = escape(&self.session.parts.redactor.redact(text)).into_owned();
        self.desk.viewer.say(Message::new(text, tone), self.now);
    }

    fn question(&self, pending: Pending, origin: Origin) -> Question {
        Question::new(pending, origin, &self.session.parts.redactor, &Paths::of(&self.state))
    }

    /// A question that no call waits for, unless `grant` cannot be given on this tier.
    fn own_question(&mut self, grant: Grant, origin: Origin) -> Option<Question> {
        let mut scopes = self.session.scopes(&grant);
        scopes.retain(|&scope| scope > Scope::Once);
        self.own_id -= 1;
        let expires = self.now + if origin == Origin::Offer { OFFER_TIME } else { EXPIRY };
        let pending = Pending { id: self.own_id, grant, proc: None, waiting: 0, expires, scopes };
        (!pending.scopes.is_empty() && self.desk.exited.is_none())
            .then(|| self.question(pending, origin))
    }

    /// Takes in what has happened in the session.
    fn look(&mut self, requests: &mut Vec<Request>) {
        if let Some(code) = self.session.exited().filter(|_| self.desk.exited.is_none()) {
            self.ended(code, requests);
        }
        if self.session.stopped() && !self.desk.paused {
            requests.push(Request::Suspend);
        }
        self.log.refresh();
        self.state = lock(&self.session.state()).clone();

        let pending = self.session.pending();
        let waits = |question: &Question| pending.iter().any(|pending| pending.id == question.id);
        self.desk.questions.retain(|question| question.origin != Origin::Agent || waits(question));
        for pending in pending {
            if self.desk.questions.iter().all(|known| known.id != pending.id) {
                let first = self.desk.questions.is_empty() && self.desk.request.shown().is_none();
                if first {
                    requests.push(Request::Bell);
                    self.desk.viewer.hush();
                }
                self.desk.questions.push(self.question(pending, Origin::Agent));
            }
        }
        while let Some(&port) = self.state.listening.get(self.servers) {
            self.servers += 1;
            if offers::for_server(port, &self.session.parts.policy) {
                let offer = self.own_question(Grant::Publish(port), Origin::Offer);
                self.desk.offers.extend(offer);
            }
        }
        self.desk.offers.retain(|offer| match *offer.grant {
            Grant::Publish(port) => !is_published(&self.state, port),
            _ => true,
        });
    }

    fn ended(&mut self, code: i32, requests: &mut Vec<Request>) {
        if !self.hold {
            return requests.push(Request::Quit);
        }
        self.pane.finish();
        if let Err(error) = self.session.finish() {
            self.say(&error.to_string(), Tone::Bad);
        }
        self.desk.exited = Some(code);
        self.desk.viewer.on_pane = !self.desk.viewer.areas.pane.is_empty();
        self.desk.offers.clear();
        self.desk.questions.clear();
    }

    fn event_at(&self, row: usize) -> Option<crate::event::Event> {
        self.log.row(row)?.event().cloned()
    }

    fn propose(&mut self, about: &Link) -> Result<(), String> {
        let event = if let Link::Event(row) = about { self.event_at(*row) } else { None };
        let grant = match (about, event.as_ref().map(|event| &event.body)) {
            (Link::Port(port), _) => Grant::Publish(*port),
            (_, Some(crate::event::Body::Notice(notice))) if let Some(port) = notice.port => {
                Grant::Publish(port)
            }
            _ => {
                let event = event.ok_or("select a denial or a server first")?;
                offers::for_denial(&event, &self.session.parts.view.load())?
            }
        };
        let question = self.own_question(grant, Origin::User);
        self.desk.raise(question.ok_or("that cannot be allowed while this session runs")?);
        Ok(())
    }

    fn show_arguments(&mut self, about: &Link) -> Result<(), String> {
        let processes = &self.state.processes;
        let process = match about {
            Link::Process(id) => processes.get(*id),
            Link::Event(row) => {
                self.event_at(*row).and_then(|event| processes.at(event.proc?.pid, *row as u64))
            }
            _ => None,
        };
        let process = process.ok_or("select a process or one of its events first")?;
        // Arguments are kept by pid, and a later process may have taken this one's.
        let latest =
            processes.at(process.pid, u64::MAX).is_some_and(|latest| latest.row == process.row);
        let arguments = self.session.argv(process.pid).filter(|_| latest);
        let arguments = arguments.ok_or("its arguments are not in memory")?;
        let caption = format!("pid {}: from memory, redacted, and not stored", process.pid);
        let numbered = arguments.iter().enumerate();
        let facts = numbered
            .map(|(index, word)| Entry::Fact(index.to_string(), escape(word).into(), Tone::Plain));
        let entries = [Entry::Text(caption, Tone::Dim)].into_iter().chain(facts).collect();
        self.desk.viewer.panel.show("arguments", entries);
        Ok(())
    }

    fn scroll(&mut self, motion: Motion) {
        let page = self.desk.viewer.areas.agent.height.saturating_sub(1) as isize;
        match motion {
            Motion::By(rows) => self.pane.scroll(-rows),
            Motion::Pages(pages) => self.pane.scroll(-pages * page),
            Motion::Top => self.pane.scroll(isize::MAX),
            Motion::Bottom => self.pane.follow(),
        }
    }

    fn carry_out(&mut self, effect: Effect, requests: &mut Vec<Request>) -> Result<(), String> {
        match effect {
            Effect::Answer(id, scope) => self.session.answer(id, scope)?,
            Effect::Grant(grant, scope) => {
                let done =
                    if matches!(grant, Grant::Publish(_)) { "published on" } else { "allowed" };
                let done = format!("{done} {}", grant.target());
                self.session.grant(grant, scope)?;
                self.say(&done, Tone::Good);
            }
            Effect::Propose(about) => self.propose(&about)?,
            Effect::Arguments(about) => self.show_arguments(&about)?,
            Effect::Export => {
                let facts = Facts { state: &self.state, log: &self.log, reached: None };
                let export = self.desk.viewer.panel.export(&facts);
                let message = export.save(&self.log, &self.session.parts.places.vetto_home);
                self.desk.viewer.say(message, self.now);
            }
            Effect::Pause(paused) => self.session.pause(paused),
            Effect::End => self.session.end(),
            Effect::Quit => requests.push(Request::Quit),
            Effect::Forward => requests.push(Request::Forward),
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
        if let Some(prompt) = self.desk.scrollback.as_mut().and_then(|back| back.prompt.as_mut()) {
            prompt.paste(text);
        } else if self.desk.on_agent() {
            let parts = &self.session.parts;
            for grant in
                offers::for_paste(text, &parts.places.home, &parts.view.load()).into_iter().rev()
            {
                if let Some(offer) = self.own_question(grant, Origin::Offer) {
                    self.desk.raise(offer);
                }
            }
        } else {
            self.desk.viewer.paste(text);
        }
    }
}

impl App for Live<'_> {
    fn update(&mut self, event: Event, requests: &mut Vec<Request>) {
        self.now = Instant::now();
        let facts = Facts { state: &self.state, log: &self.log, reached: None };
        match event {
            Event::Key(key) => {
                let effect = self.desk.key(key, &facts, self.now);
                if let Some(Err(reason)) = effect.map(|effect| self.carry_out(effect, requests)) {
                    self.say(&reason, Tone::Warn);
                }
            }
            Event::Mouse(mouse) => drop(self.desk.viewer.mouse(mouse, &facts)),
            Event::Paste(text) => self.pasted(&text),
            Event::Wake | Event::Tick => self.look(requests),
            Event::Pane => {}
            Event::Copied(count) => {
                self.say(&format!("copied {}", plural(count as u64, "character")), Tone::Plain)
            }
            Event::Resumed => self.session.resume(),
            Event::Signal(_) => {
                self.session.end();
                requests.push(Request::Quit);
            }
        }
        self.desk.settle(&Facts { state: &self.state, log: &self.log, reached: None }, self.now);
    }

    fn draw(&mut self, buf: &mut Buffer) -> Layout {
        let facts = Facts { state: &self.state, log: &self.log, reached: None };
        let used_rows = self.pane.screen().used_height();
        self.desk.draw(buf, self.pane.position(), used_rows, &facts, self.now)
    }

    fn focus(&self) -> Focus {
        match self.desk.on_agent() {
            true => Focus::Agent { prefix: self.desk.viewer.settings.keymap.prefix },
            false => Focus::Ui,
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.desk.deadline(self.now)
    }

    fn pane(&mut self) -> Option<&mut Pane> {
        Some(self.pane)
    }
}
