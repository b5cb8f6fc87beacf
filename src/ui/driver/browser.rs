//! The list of recorded sessions. Opening one replays it.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::chains::ChainStatusCache;
use crate::redact::escape;
use crate::state::Tone;
use crate::store::history::{self, ListedSession, SessionStatus};
use crate::store::{self, SessionFiles, Waker};
use crate::term::{App, AppEvent, AppRequest, Focus, Key, Layout, MouseAction, Screen};
use crate::ui::action::{Action, KeyContext};
use crate::ui::layout::{take_bottom, take_top};
use crate::ui::prompt::{Prompt, is_ctrl_c};
use crate::ui::selection::{Motion, Selection};
use crate::ui::split_screen::{Message, wheel};
use crate::ui::view::help::Overlay;
use crate::ui::view::session_table::{SessionRow, Widths};
use crate::ui::view::text::PathShortener;
use crate::ui::view::{blank, hint_line, inset};
use crate::ui::{Replay, Settings, StartOptions};

/// How many sessions are read between two frames.
const BATCH: usize = 200;
const REFRESH: Duration = Duration::from_secs(2);

pub struct Browser {
    settings: Rc<Settings>,
    vetto_home: PathBuf,
    paths: PathShortener,
    start: StartOptions,
    waker: Waker,
    /// The sessions read so far that match the search. `unread` gives the rest of the history.
    sessions: Vec<SessionRow>,
    unread: Option<Box<dyn Iterator<Item = ListedSession>>>,
    read_at: Instant,
    chains: ChainStatusCache,
    selection: Selection,
    search: String,
    prompt: Option<Prompt>,
    overlay: Option<Overlay>,
    message: Option<Message>,
    pub(super) list_area: Rect,
    /// The ids of the sessions that the dashboard shows above this list.
    left_out: HashSet<String>,
    opened: Option<Replay>,
}

impl Browser {
    pub fn new(
        vetto_home: PathBuf,
        settings: Settings,
        start: StartOptions,
        waker: Waker,
    ) -> io::Result<Self> {
        let mut browser = Self {
            settings: Rc::new(settings),
            vetto_home,
            paths: PathShortener::under_home(&std::env::home_dir().unwrap_or_default()),
            start,
            chains: ChainStatusCache::start(waker.clone())?,
            waker,
            sessions: Vec::new(),
            unread: None,
            read_at: Instant::now(),
            selection: Selection::at_top(),
            search: String::new(),
            prompt: None,
            overlay: None,
            message: None,
            list_area: Rect::ZERO,
            left_out: HashSet::new(),
            opened: None,
        };
        browser.reload().map_err(io::Error::other)?;
        Ok(browser)
    }

    fn reload(&mut self) -> Result<(), store::Error> {
        self.unread = Some(Box::new(history::sessions(&self.vetto_home)?));
        let chosen = self.selected().map(|session| session.listed.entry.session_id.clone());
        self.sessions.clear();
        self.read_more();
        // A session that has started since moves the others down.
        let is_chosen =
            |session: &SessionRow| Some(&session.listed.entry.session_id) == chosen.as_ref();
        let index = self.sessions.iter().position(is_chosen);
        self.selection.select(index.unwrap_or(0), self.sessions.len());
        Ok(())
    }

    fn read_more(&mut self) {
        let Some(unread) = &mut self.unread else { return };
        let (batch, wanted): (Vec<_>, _) =
            (unread.take(BATCH).collect(), self.search.to_lowercase());
        if batch.len() < BATCH {
            self.unread = None;
        }
        let is_listed = |it: &ListedSession| !self.left_out.contains(it.entry.session_id.as_str());
        let sessions = batch
            .into_iter()
            .filter(is_listed)
            .map(|listed| SessionRow::new(listed, &self.paths, &self.settings));
        self.sessions.extend(sessions.filter(|session| session.matches(&wanted)));
    }

    /// Whether the list must be read further to fill what could be in view.
    fn wants_more(&self) -> bool {
        let selected = self.selection.selected(self.sessions.len()).unwrap_or(0);
        self.unread.is_some() && selected + BATCH / 2 > self.sessions.len()
    }

    /// Checks the chains again, and reloads the list if the selection is near its top.
    fn refresh(&mut self, now: Instant) -> Result<(), store::Error> {
        self.chains.renew();
        self.read_at = now;
        let selected = self.selection.selected(self.sessions.len()).unwrap_or(0);
        if selected < BATCH / 2 && self.search.is_empty() { self.reload() } else { Ok(()) }
    }

    fn selected(&self) -> Option<&SessionRow> {
        self.sessions.get(self.selection.selected(self.sessions.len())?)
    }

    fn open(&mut self) -> Result<(), store::Error> {
        let Some(listed) = self.selected().map(|session| &session.listed) else { return Ok(()) };
        if listed.status == SessionStatus::Pruned {
            return Err(store::Error::Pruned(listed.entry.session_id.as_str().into()));
        }
        self.replay(&listed.locate(&self.vetto_home))
    }

    fn replay(&mut self, session: &SessionFiles) -> Result<(), store::Error> {
        let home = self.vetto_home.clone();
        let mut replay =
            Replay::open(session, home, self.settings.clone(), self.start, self.waker.clone())?;
        replay.show_outcome();
        self.opened = Some(replay);
        Ok(())
    }

    fn set_search(&mut self, text: String) -> Result<(), store::Error> {
        if std::mem::replace(&mut self.search, text) == self.search {
            Ok(())
        } else {
            self.reload()
        }
    }

    fn key(&mut self, key: Key, requests: &mut Vec<AppRequest>) -> Result<(), store::Error> {
        let action = self.settings.keymap.action(KeyContext::Browser, key);
        self.message = None;
        if let Some(prompt) = &mut self.prompt {
            let (stays_open, text) = (prompt.key(key), prompt.text.clone());
            if !stays_open {
                self.prompt = None;
            }
            return self.set_search(text);
        }
        match action.or(is_ctrl_c(key).then_some(Action::Quit)) {
            _ if self.overlay.is_some() => {
                drop(self.overlay.take_if(|overlay| !overlay.act(action)))
            }
            Some(Action::Quit) => requests.push(AppRequest::Quit),
            Some(Action::Help) => {
                self.overlay = Some(Overlay::help(&[KeyContext::Browser], &self.settings.keymap))
            }
            Some(Action::Search) => self.prompt = Some(Prompt::default()),
            Some(Action::In) => self.open()?,
            Some(Action::Out) => self.set_search(String::new())?,
            Some(action) if let Some(motion) = action.motion() => self.go(motion),
            _ => {}
        }
        Ok(())
    }

    fn go(&mut self, motion: Motion) {
        while motion == Motion::Bottom && self.unread.is_some() {
            self.read_more();
        }
        self.selection.go(motion, self.sessions.len());
    }

    fn handle(
        &mut self,
        event: AppEvent,
        now: Instant,
        requests: &mut Vec<AppRequest>,
    ) -> Result<(), store::Error> {
        let len = self.sessions.len();
        match event {
            AppEvent::Key(key) => self.key(key, requests)?,
            AppEvent::Mouse(mouse) if mouse.action == MouseAction::Press => {
                let line = mouse.row.checked_sub(self.list_area.y);
                match line.and_then(|line| self.selection.row_at(line.into(), len)) {
                    Some(index) if self.selection.selected(len) == Some(index) => self.open()?,
                    Some(index) => self.selection.select(index, len),
                    None => {}
                }
            }
            AppEvent::Mouse(mouse) if let Some(motion) = wheel(mouse) => self.go(motion),
            AppEvent::Paste(text) if let Some(prompt) = &mut self.prompt => {
                prompt.paste(&text);
                let text = prompt.text.clone();
                self.set_search(text)?;
            }
            AppEvent::Tick if self.wants_more() => self.read_more(),
            AppEvent::Tick => self.refresh(now)?,
            _ => {}
        }
        Ok(())
    }

    fn draw_list(&mut self, buf: &mut Buffer, mut area: Rect, is_focused: bool) {
        let (theme, len) = (&self.settings.theme, self.sessions.len());
        let widths = Widths::new(area.width);
        Line::styled(widths.headings(), theme.heading).render(inset(take_top(&mut area, 1)), buf);
        self.list_area = area;
        for (index, place) in self.selection.window(len, area.height.into()).zip(area.rows()) {
            let (session, selected) =
                (&self.sessions[index], is_focused && self.selection.selected(len) == Some(index));
            let chain = (session.listed.status != SessionStatus::Pruned)
                .then(|| self.chains.status(session.listed.locate(&self.vetto_home)));
            session.line(chain, &widths, selected, theme).render(place, buf);
        }
        if len == 0
            && self.unread.is_none()
            && (self.left_out.is_empty() || !self.search.is_empty())
        {
            let none = "No session is recorded yet. Start one with: vetto tui -- COMMAND";
            Line::styled(if self.search.is_empty() { none } else { "no match" }, theme.faint)
                .render(inset(area), buf);
        }
    }

    /// Draws the list and the status line, and any overlay over `body`.
    pub(super) fn draw_in(
        &mut self,
        buf: &mut Buffer,
        list: Rect,
        body: Rect,
        status: Rect,
        is_focused: bool,
    ) -> Layout {
        let settings = self.settings.clone();
        blank(buf, list, settings.theme.text);
        self.draw_list(buf, list, is_focused);
        blank(buf, status, settings.theme.bar);
        let line = inset(status);
        if let Some(message) = &self.message {
            message.line(line.width, &settings).render(line, buf);
        } else {
            let id = self.selected().map(|session| session.listed.entry.session_id.to_string());
            let about = if self.search.is_empty() {
                id.unwrap_or_default()
            } else {
                format!("/{}", escape(&self.search))
            };
            Line::styled(about, settings.theme.faint).render(line, buf);
            let hints =
                hint_line(&[Action::In, Action::Search, Action::Quit], line.width, &settings);
            hints.right_aligned().render(line, buf);
        }
        let covers = Vec::from_iter(self.overlay.as_mut().map(|it| it.draw(buf, body, &settings)));
        let cursor = self.prompt.as_ref().map(|prompt| prompt.draw(buf, status, &settings.theme));
        Layout { cursor, covers, pane: None }
    }
}

/// What the dashboard needs, which shares the screen and the keys with this list.
#[cfg(target_os = "linux")]
impl Browser {
    pub(super) fn leave_out(&mut self, ids: HashSet<String>) -> Result<(), String> {
        if std::mem::replace(&mut self.left_out, ids) == self.left_out {
            return Ok(());
        }
        self.reload().map_err(|error| error.to_string())
    }

    pub(super) fn open_by_id(&mut self, id: &str) -> Result<(), store::Error> {
        self.replay(&store::locate(&self.vetto_home, Some(id))?)
    }

    /// Whether the first session is selected. `None` if there is none.
    pub(super) fn at_top(&self) -> Option<bool> {
        self.selection.selected(self.sessions.len()).map(|index| index == 0)
    }

    pub(super) fn select_at(&mut self, row: u16) {
        let (line, len) = (row.saturating_sub(self.list_area.y), self.sessions.len());
        self.selection
            .row_at(line.into(), len)
            .into_iter()
            .for_each(|it| self.selection.select(it, len));
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.opened.is_some()
    }

    pub(super) fn is_searching(&self) -> bool {
        self.prompt.is_some() || !self.search.is_empty()
    }

    /// Whether it takes every key.
    pub(super) fn is_modal(&self) -> bool {
        self.opened.is_some() || self.prompt.is_some() || self.overlay.is_some()
    }
}

impl App for Browser {
    fn update(&mut self, event: AppEvent, now: Instant, requests: &mut Vec<AppRequest>) {
        if let Some(replay) = &mut self.opened {
            replay.update(event, now, requests);
            self.opened.take_if(|replay| replay.closed);
        } else if let Err(error) = self.handle(event, now, requests) {
            self.message = Some(Message::new(escape(&error.to_string()), Tone::Bad));
        }
    }

    fn draw(&mut self, buf: &mut Buffer) -> Layout {
        if let Some(replay) = &mut self.opened {
            return replay.draw(buf);
        }
        let mut body = buf.area;
        let status = take_bottom(&mut body, 1);
        self.draw_in(buf, body, body, status, true)
    }

    fn focus(&self) -> Focus {
        Focus::Ui
    }

    fn deadline(&self) -> Option<Instant> {
        match &self.opened {
            Some(replay) => replay.deadline(),
            None if self.wants_more() => Some(self.read_at),
            None => Some(self.read_at + REFRESH),
        }
    }

    fn screen(&self) -> Option<&Screen> {
        self.opened.as_ref()?.screen()
    }
}
