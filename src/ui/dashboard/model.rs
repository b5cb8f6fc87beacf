//! The dashboard's state, and how keys change it. Anything that needs I/O is returned as an
//! [`Effect`]. A request is answered as on a session's own screen: by the key after the prefix, and
//! only if it was on the screen when the prefix was pressed.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use ratatui::layout::Rect;

use crate::session::api::messages::{Command, State, Status};
use crate::state::Tone;
use crate::term::{Code, Key};
use crate::ui::Settings;
use crate::ui::action::{ACTIONS, Action, ActionInfo, KeyContext};
use crate::ui::keymap::label;
use crate::ui::live::banner::Banner;
use crate::ui::live::question::{Origin, Question, scope_of};
use crate::ui::prompt::Prompt;
use crate::ui::selection::{Motion, Selection};
use crate::ui::split_screen::Message;
use crate::ui::view::help::{Overlay, help_entries};
use crate::ui::view::sheet::{Paragraph, Sheet};
use crate::ui::view::text::PathShortener;

/// Something for the driver to do. A session is given by its id.
#[derive(Debug)]
pub enum Effect {
    Send(String, Command),
    /// Attach to the session with this name.
    Attach(String),
    /// Run `vetto tui` with these arguments, which were typed as this line.
    Start(Vec<String>, String),
    Replay(String),
    Dismiss(String),
    /// The key is for the list of past sessions.
    Pass,
}

/// A server that can be published: its session's id, and its port.
pub type PortOffer = (String, u16);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    /// The prefix was pressed while this request and this offer were on the screen.
    AfterPrefix(Option<u64>, Option<PortOffer>),
    /// The user was asked whether to stop the session with this id and name.
    Confirming(String, String),
}

pub struct DashboardModel {
    pub settings: Rc<Settings>,
    /// The running sessions, oldest first, and then those whose recap waits.
    pub sessions: Vec<Arc<Status>>,
    pub selection: Selection,
    /// The selection is among the past sessions.
    pub in_past: bool,
    pub mode: Mode,
    /// The command line of a session to start.
    pub prompt: Option<Prompt>,
    pub overlay: Option<Overlay>,
    pub message: Option<Message>,
    pub questions: Vec<Question>,
    pub request: Banner<Question>,
    /// The request that the last frame showed, and where it put the rows of `sessions`.
    pub drawn: (Option<u64>, Rect),
    /// The offer that the last frame showed.
    pub offered: Option<PortOffer>,
    /// The request that the overlay shows.
    inspected: Option<u64>,
    /// The id that each session's waiting request has here, by the session's id and its own.
    ids: HashMap<(String, u64), u64>,
    last_id: u64,
}

impl DashboardModel {
    pub fn new(settings: Rc<Settings>) -> Self {
        Self {
            settings,
            sessions: Vec::new(),
            selection: Selection::at_top(),
            in_past: false,
            mode: Mode::Normal,
            prompt: None,
            overlay: None,
            message: None,
            questions: Vec::new(),
            request: Banner::default(),
            drawn: (None, Rect::ZERO),
            offered: None,
            inspected: None,
            ids: HashMap::new(),
            last_id: 0,
        }
    }

    pub fn selected(&self) -> Option<&Arc<Status>> {
        self.sessions.get(self.selection.selected(self.sessions.len()).filter(|_| !self.in_past)?)
    }

    /// Takes the sessions as they are now. Returns whether a request has come.
    pub fn set_sessions(
        &mut self,
        sessions: Vec<Arc<Status>>,
        (now, clock): (Instant, Timestamp),
    ) -> bool {
        let chosen = self.selected().map(|status| status.id.clone());
        if let Some(index) = sessions.iter().position(|it| Some(&it.id) == chosen.as_ref()) {
            self.selection.select(index, sessions.len());
        }
        self.sessions = sessions;

        let (mut waiting, last_id) = (HashMap::new(), self.last_id);
        for status in self.sessions.iter().filter(|status| status.ending.is_none()) {
            for request in &status.requests {
                let key = (status.id.clone(), request.id);
                let id = self.ids.get(&key).copied().unwrap_or_else(|| {
                    self.last_id += 1;
                    let mut request = request.clone();
                    let who = request.who.as_deref().unwrap_or("a process inside");
                    (request.id, request.who) =
                        (self.last_id, Some(format!("{}: {who}", status.name)));
                    self.questions.push(Question::new(
                        &request,
                        Origin::Agent,
                        None,
                        &PathShortener::default(),
                        now,
                    ));
                    self.last_id
                });
                let known = self.questions.iter_mut().filter(|question| question.id == id);
                known.for_each(|question| question.set_expiry(request.expires, (now, clock)));
                waiting.insert(key, id);
            }
        }
        self.questions.retain(|question| waiting.values().any(|id| *id == question.id));
        self.ids = waiting;
        self.request.update(&self.questions, now);
        let open = self.request.open().map(|question| question.id);
        if self.inspected.is_some() && (self.inspected != open || self.overlay.is_none()) {
            (self.inspected, self.overlay) = (None, None);
        }
        self.last_id > last_id
    }

    /// Whether the next key is for the dashboard, wherever the selection is.
    pub fn is_modal(&self) -> bool {
        self.mode != Mode::Normal || self.prompt.is_some() || self.overlay.is_some()
    }

    /// `at_top_of_past` says that the first of the past sessions is selected, if there are any.
    pub fn key(&mut self, key: Key, at_top_of_past: Option<bool>) -> Option<Effect> {
        let keymap = &self.settings.clone().keymap;
        let action = keymap.action(KeyContext::Browser, key);
        self.message = None;
        match std::mem::replace(&mut self.mode, Mode::Normal) {
            Mode::AfterPrefix(seen, offer) => {
                self.after_prefix(keymap.action(KeyContext::Prefix, key)?, seen, offer)
            }
            Mode::Confirming(id, _) => {
                (key == Code::Char('y').into()).then_some(Effect::Send(id, Command::Stop))
            }
            Mode::Normal if key == keymap.prefix => {
                (self.mode, self.prompt) =
                    (Mode::AfterPrefix(self.drawn.0, self.offered.clone()), None);
                None
            }
            Mode::Normal if let Some(prompt) = &mut self.prompt => {
                if prompt.key(key) {
                    return None;
                }
                let line = self.prompt.take()?.text;
                let words = shlex::split(&line);
                if words.is_none() {
                    self.warn("not started: a quote is not closed");
                }
                words.filter(|words| !words.is_empty()).map(|words| Effect::Start(words, line))
            }
            Mode::Normal if self.overlay.is_some() => {
                self.overlay.take_if(|overlay| !overlay.act(action));
                None
            }
            Mode::Normal => self.act(action, at_top_of_past),
        }
    }

    pub fn open_prompt(&mut self) -> &mut Prompt {
        self.prompt.insert(Prompt::labelled("vetto tui "))
    }

    fn warn(&mut self, text: &str) {
        self.message = Some(Message::new(text, Tone::Warn));
    }

    fn help(&mut self) {
        let keymap = &self.settings.keymap;
        let mut help = help_entries(&[KeyContext::Browser], keymap);
        help.push(Paragraph::Heading(format!(
            "For the request in the banner, after {}",
            label(keymap.prefix)
        )));
        let for_request = |info: &&ActionInfo| {
            scope_of(info.action).is_some()
                || matches!(info.action, Action::Folder | Action::Inspect)
        };
        let field = |info: &ActionInfo| {
            Some(Paragraph::Field(keymap.label(info.action)?, info.help.into(), Tone::Plain))
        };
        help.extend(ACTIONS.iter().filter(for_request).filter_map(field));
        self.overlay = Some(Overlay::new("keys", Sheet::new(help), 72));
    }

    fn after_prefix(
        &mut self,
        action: Action,
        seen: Option<u64>,
        offer: Option<PortOffer>,
    ) -> Option<Effect> {
        match action {
            Action::Accept => match offer {
                Some((session, port)) => {
                    return Some(Effect::Send(session, Command::Publish { port }));
                }
                None => self.warn("select a session that has a server to publish"),
            },
            Action::Help => self.help(),
            Action::Folder => self.request.next_choice(&mut self.questions, seen),
            Action::Inspect => {
                let question = self.request.open()?;
                (self.overlay, self.inspected) = (Some(question.overlay()), Some(question.id));
            }
            _ => {
                let scope = scope_of(action)?;
                match self.request.answer(&mut self.questions, seen, scope) {
                    Ok(question) => {
                        let ((session, request), _) =
                            self.ids.iter().find(|(_, id)| **id == question.id)?;
                        let answer =
                            Command::Answer { request: *request, choice: question.choice, scope };
                        return Some(Effect::Send(session.clone(), answer));
                    }
                    Err(refusal) => self.warn(refusal),
                }
            }
        }
        None
    }

    fn act(&mut self, action: Option<Action>, at_top_of_past: Option<bool>) -> Option<Effect> {
        let Some(action) = action else { return Some(Effect::Pass) };
        if let Some(motion) = action.motion() {
            return self.go(motion, at_top_of_past);
        }
        match (action, self.selected().cloned()) {
            (Action::Start, _) => _ = self.open_prompt(),
            (Action::Help, _) => self.help(),
            (Action::Search, _) => {
                self.in_past = true;
                return Some(Effect::Pass);
            }
            (Action::In, Some(status)) => return self.open(&status),
            (Action::Replay, Some(status)) => return Some(Effect::Replay(status.id.clone())),
            (Action::Stop, Some(status)) if status.ending.is_some() => {
                return Some(Effect::Dismiss(status.id.clone()));
            }
            (Action::Stop, Some(status)) => {
                self.mode = Mode::Confirming(status.id.clone(), status.name.clone());
            }
            (Action::Pause, Some(status)) if status.ending.is_none() => {
                let pause = Command::Pause { paused: status.state != State::Paused };
                return Some(Effect::Send(status.id.clone(), pause));
            }
            (Action::Stop | Action::Pause, _) => self.warn("select a running session first"),
            _ => return Some(Effect::Pass),
        }
        None
    }

    pub fn open(&mut self, status: &Status) -> Option<Effect> {
        match &status.ending {
            Some(ending) => {
                let heading = format!("{} ended with exit code {}", status.name, ending.code);
                let lines = ending.recap.iter().flat_map(|line| line.lines());
                let lines = lines
                    .map(|line| Paragraph::Text(crate::redact::escape(line).into(), Tone::Plain));
                let sheet =
                    Sheet::new([Paragraph::Heading(heading)].into_iter().chain(lines).collect());
                self.overlay = Some(Overlay::new("recap", sheet, 120));
                Some(Effect::Dismiss(status.id.clone()))
            }
            None if status.foreground => Some(Effect::Replay(status.id.clone())),
            None => Some(Effect::Attach(status.name.clone())),
        }
    }

    /// Moves the selection, which runs through both lists.
    pub fn go(&mut self, motion: Motion, at_top_of_past: Option<bool>) -> Option<Effect> {
        let count = self.sessions.len();
        let is_up = matches!(motion, Motion::By(..0) | Motion::Pages(..0));
        let at_end = self.selection.selected(count) == count.checked_sub(1);
        match motion {
            _ if count == 0 => self.in_past = true,
            Motion::Top => self.select(0),
            Motion::Bottom if at_top_of_past.is_some() => self.in_past = true,
            _ if self.in_past && is_up && at_top_of_past != Some(false) => self.select(count - 1),
            _ if self.in_past => {}
            _ if !is_up && at_end && at_top_of_past.is_some() => {
                self.in_past = true;
                return None;
            }
            _ => {
                self.selection.go(motion, count);
                self.select(self.selection.selected(count)?);
                return None;
            }
        }
        Some(Effect::Pass)
    }

    /// Selects a running session, and brings its oldest request into the banner.
    pub fn select(&mut self, index: usize) {
        self.in_past = false;
        self.selection.select(index, self.sessions.len());
        let own = self.selected().and_then(|status| {
            let id = self.ids.get(&(status.id.clone(), status.requests.first()?.id))?;
            self.questions.iter().position(|question| question.id == *id)
        });
        if let Some(index) = own {
            self.questions[..=index].rotate_right(1);
            self.request.clear();
        }
    }
}
