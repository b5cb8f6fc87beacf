//! Drives the dashboard: feeds [`DashboardModel`] from the running sessions, sends them its commands,
//! and leaves the past sessions to a [`Browser`].

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Position;

use super::Browser;
use crate::redact::escape;
use crate::session::api::{Command, Connection, Registry, Roster, Watched};
use crate::state::Tone;
use crate::store::Waker;
use crate::term::{App, AppEvent, AppRequest, Focus, Layout, Mouse, MouseAction, Screen};
use crate::ui::dashboard::model::{DashboardModel, Effect};
use crate::ui::layout::take_bottom;
use crate::ui::split_screen::{Message, wheel};
use crate::ui::view::blank;
use crate::ui::{Settings, StartOptions};

/// How long the first frame waits for the sessions to answer.
const FIRST_ANSWERS: Duration = Duration::from_millis(100);
/// How often the preview and the times are renewed.
const TICK: Duration = Duration::from_millis(250);

/// What the user has left the dashboard for.
pub enum Choice {
    Attach(String, Connection),
    /// `vetto tui` with these arguments, and the line as it was typed.
    Start(Vec<String>, String),
}

pub struct Dashboard {
    model: DashboardModel,
    browser: Browser,
    registry: Registry,
    roster: Roster,
    running: Vec<Watched>,
    /// The session whose preview was last asked for, and when.
    previewed: (Option<String>, Instant),
    now: Instant,
    pub choice: Option<Choice>,
}

impl Dashboard {
    /// It opens on the session called `chosen`, if there is one.
    pub fn new(
        vetto_home: PathBuf,
        settings: Settings,
        start: StartOptions,
        waker: Waker,
        chosen: Option<&str>,
    ) -> io::Result<Self> {
        let (registry, now) = (Registry::new(&vetto_home), Instant::now());
        let mut dashboard = Self {
            model: DashboardModel::new(Rc::new(settings.clone())),
            roster: Roster::read(registry.clone(), FIRST_ANSWERS).follow(waker.clone())?,
            browser: Browser::new(vetto_home, settings, start, waker)?,
            registry,
            running: Vec::new(),
            previewed: (None, now),
            now,
            choice: None,
        };
        dashboard.poll(&mut Vec::new());
        let model = &mut dashboard.model;
        match model.sessions.iter().position(|status| Some(&*status.name) == chosen) {
            Some(index) => model.selection.select(index, model.sessions.len()),
            None => model.in_past = model.sessions.is_empty(),
        }
        Ok(dashboard)
    }

    /// Opens the prompt for a new session, with `line` in it.
    pub fn edit_command_line(&mut self, line: String) {
        self.model.open_prompt().text = line;
    }

    fn watched(&self, id: &str) -> Option<&Watched> {
        self.running.iter().find(|it| it.status.as_ref().is_some_and(|status| status.id == id))
    }

    /// Reads the sessions into the model, and asks the selected one for its screen.
    fn poll(&mut self, requests: &mut Vec<AppRequest>) {
        let (running, ended) = self.roster.sessions();
        self.running = running.into_iter().map(|(_, watched)| watched).collect();
        let mut sessions: Vec<_> = self.running.iter().filter_map(|it| it.status.clone()).collect();
        sessions.sort_by_key(|status| status.started);
        sessions.extend(ended.into_iter().map(Arc::new));
        let mut notes = self.roster.take_notes();
        notes.extend(
            self.browser.leave_out(sessions.iter().map(|it| it.id.clone()).collect()).err(),
        );
        if self.model.set_sessions(sessions, (self.now, Timestamp::now())) {
            requests.push(AppRequest::Bell);
        }
        if self.browser.at_top().is_none() && !self.browser.is_searching() {
            self.model.in_past = false;
        }
        if let Some(note) = notes.pop() {
            self.model.message = Some(Message::new(escape(&note.replace('\n', "; ")), Tone::Warn));
        }

        let selected = self.model.selected().filter(|it| !it.foreground).map(|it| it.id.clone());
        if selected != self.previewed.0 || self.previewed.1 + TICK <= self.now {
            let watched = selected.as_deref().and_then(|id| self.watched(id));
            watched.iter().for_each(|watched| watched.connection.send(&Command::Preview));
            self.previewed = (selected, self.now);
        }
    }

    fn perform(
        &mut self,
        effect: Effect,
        event: AppEvent,
        requests: &mut Vec<AppRequest>,
    ) -> Result<(), String> {
        match effect {
            Effect::Send(id, command) => {
                self.watched(&id).ok_or("that session has ended")?.connection.send(&command);
            }
            Effect::Attach(name) => {
                let connection = self.registry.connect(&name).map_err(|error| error.to_string())?;
                self.choice = Some(Choice::Attach(name, connection));
            }
            Effect::Start(arguments, line) => self.choice = Some(Choice::Start(arguments, line)),
            Effect::Replay(id) => {
                self.browser.open_by_id(&id).map_err(|error| error.to_string())?
            }
            Effect::Dismiss(id) => self.roster.dismiss(&id),
            Effect::Pass => self.browser.update(event, self.now, requests),
        }
        requests.extend(self.choice.is_some().then_some(AppRequest::Quit));
        Ok(())
    }

    fn mouse(&mut self, mouse: Mouse) -> Option<Effect> {
        let (model, at) = (&mut self.model, Position::new(mouse.column, mouse.row));
        match (mouse.action, wheel(mouse)) {
            _ if model.is_modal() => None,
            (_, Some(motion)) => model.go(motion, self.browser.at_top()),
            (MouseAction::Press, _) if model.drawn.1.contains(at) => {
                let line = usize::from(at.y - model.drawn.1.y);
                let index = model.selection.row_at(line, model.sessions.len())?;
                let clicked = model.sessions[index].clone();
                if model.selected() == Some(&clicked) {
                    return model.open(&clicked);
                }
                model.select(index);
                None
            }
            (MouseAction::Press, _) if self.browser.list_area.contains(at) => {
                // The first click there only moves the selection to that list.
                if !std::mem::replace(&mut model.in_past, true) {
                    self.browser.select_at(at.y);
                    return None;
                }
                Some(Effect::Pass)
            }
            _ => None,
        }
    }
}

impl App for Dashboard {
    fn update(&mut self, event: AppEvent, now: Instant, requests: &mut Vec<AppRequest>) {
        self.now = now;
        let effect = match &event {
            AppEvent::Tick => {
                self.browser.deadline().filter(|due| *due <= now).map(|_| Effect::Pass)
            }
            _ if self.browser.is_modal() => Some(Effect::Pass),
            AppEvent::Key(key) => self.model.key(*key, self.browser.at_top()),
            AppEvent::Mouse(mouse) => self.mouse(*mouse),
            AppEvent::Paste(text) => {
                self.model.prompt.iter_mut().for_each(|prompt| prompt.paste(text));
                None
            }
            _ => Some(Effect::Pass),
        };
        if let Some(Err(reason)) = effect.map(|effect| self.perform(effect, event, requests)) {
            self.model.message =
                Some(Message::new(escape(&reason.replace('\n', "; ")), Tone::Warn));
        }
        self.poll(requests);
    }

    fn draw(&mut self, buf: &mut Buffer) -> Layout {
        if self.browser.is_replaying() {
            (self.model.drawn.0, self.model.offered) = (None, None);
            return self.browser.draw(buf);
        }
        let mut body = buf.area;
        let status = take_bottom(&mut body, 1);
        blank(buf, body, self.model.settings.theme.text);
        let mut past = body;
        let mut layout = self.model.draw(buf, &mut past, (self.now, Timestamp::now()));
        // An overlay never hides a request that a key could answer.
        body.height = past.bottom().saturating_sub(body.y);
        let is_focused = self.model.selected().is_none();
        let own = self.browser.draw_in(buf, past, body, status, is_focused);
        (layout.covers, layout.cursor) = (own.covers, own.cursor);
        self.model.draw_over(buf, body, status, &mut layout);
        layout
    }

    fn focus(&self) -> Focus {
        Focus::Ui
    }

    fn deadline(&self) -> Option<Instant> {
        let tick = (!self.model.sessions.is_empty()).then_some(self.previewed.1 + TICK);
        [tick, self.model.request.deadline(), self.browser.deadline()].into_iter().flatten().min()
    }

    fn screen(&self) -> Option<&Screen> {
        if self.browser.is_replaying() {
            return self.browser.screen();
        }
        self.watched(&self.model.selected()?.id)?.preview.as_deref()
    }
}
