//! The live screen's state, and how keys change it. Anything that needs I/O is returned as an
//! [`Effect`].
//!
//! A request is answered only by the key after the prefix, and only if it was on the screen when
//! the prefix was pressed. So neither typing nor a request that arrives at the last moment can
//! borrow an answer.

use std::time::Instant;

use super::banner::Banner;
use super::question::{Origin, Question, scope_of};
use crate::policy::{Grant, Scope};
use crate::state::Tone;
use crate::term::{Code, Key};
use crate::ui::action::{Action, KeyContext};
use crate::ui::panel::SessionData;
use crate::ui::prompt::{Prompt, is_ctrl_c};
use crate::ui::selection::Motion;
use crate::ui::split_screen::{Message, SplitScreen};
use crate::ui::view::help::Overlay;
use crate::ui::view::item::Subject;

/// Something for the driver to do.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// A request's id, which of its choices was shown, and the scope to allow that for.
    Answer(u64, usize, Option<Scope>),
    Grant(Grant, Scope),
    /// Ask the user about allowing this denial or server.
    Propose(Subject),
    Arguments(Subject),
    Export,
    /// Plan what this key for undo or redo asks for, and have the user confirm it.
    Undo(Action),
    Pause(bool),
    End,
    Quit,
    Detach {
        to_list: bool,
    },
    /// Send the key to the agent.
    Forward,
    Scroll(Motion),
    Find {
        text: String,
        backwards: bool,
    },
    LeaveScrollback,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OnScreen {
    pub request: Option<u64>,
    pub offer: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    /// The prefix was pressed while this request and this offer were on the screen.
    AfterPrefix(OnScreen),
    /// The user was asked whether to end the session.
    Confirming,
}

#[derive(Default)]
pub struct ScrollbackSearch {
    pub prompt: Option<Prompt>,
    wanted: String,
}

pub struct LiveModel {
    pub split_screen: SplitScreen,
    pub mode: Mode,
    pub scrollback: Option<ScrollbackSearch>,
    pub paused: bool,
    pub ending: bool,
    /// The command's exit code, while the screen is held open.
    pub exited: Option<i32>,
    /// Waiting requests, oldest first, except that those the user raised come first.
    pub questions: Vec<Question>,
    pub offers: Vec<Question>,
    pub request: Banner<Question>,
    pub offer: Banner<Question>,
    /// The request and the offer that the last frame showed.
    pub drawn: OnScreen,
    /// For the status line: the other sessions that need the user.
    pub neighbours: Vec<(String, Tone)>,
    /// The request that the overlay shows.
    inspected: Option<u64>,
}

impl LiveModel {
    pub fn new(split_screen: SplitScreen) -> Self {
        Self {
            split_screen,
            mode: Mode::Normal,
            scrollback: None,
            paused: false,
            ending: false,
            exited: None,
            questions: Vec::new(),
            offers: Vec::new(),
            request: Banner::default(),
            offer: Banner::default(),
            drawn: OnScreen::default(),
            neighbours: Vec::new(),
            inspected: None,
        }
    }

    /// Whether keys go to the agent.
    pub fn agent_focused(&self) -> bool {
        let ui_focused = self.split_screen.pane_focused
            || self.split_screen.overlay.is_some()
            || self.scrollback.is_some();
        self.mode == Mode::Normal && !ui_focused && self.exited.is_none()
    }

    /// Shows `question` at once, since the user's own action raised it.
    pub fn raise(&mut self, question: Question) {
        let (queue, slot) = match question.origin {
            Origin::Offer => (&mut self.offers, &mut self.offer),
            _ => (&mut self.questions, &mut self.request),
        };
        queue.retain(|other| other.origin == Origin::Agent || other.grant != question.grant);
        queue.insert(0, question);
        slot.clear();
    }

    /// Drops expired questions and refreshes the banners and the event pane. Call it at the end of
    /// each update.
    pub fn refresh(&mut self, data: &SessionData, now: Instant) {
        let current =
            |question: &Question| question.origin == Origin::Agent || question.expires > now;
        self.questions.retain(current);
        self.offers.retain(current);
        self.request.update(&self.questions, now);
        self.offer.update(&self.offers, now);
        let open = self.request.open().map(|question| question.id);
        if self.inspected.is_some()
            && (self.inspected != open || self.split_screen.overlay.is_none())
        {
            (self.inspected, self.split_screen.overlay) = (None, None);
        }
        self.split_screen.refresh(data, now);
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let countdown = self.request.open().map(|question| question.next_second(now));
        let offer = self.offer.open().map(|offer| offer.expires);
        let slots = [countdown, offer, self.request.deadline(), self.offer.deadline()];
        slots.into_iter().chain([self.split_screen.deadline()]).flatten().min()
    }

    pub fn key(&mut self, key: Key, data: &SessionData, now: Instant) -> Option<Effect> {
        let settings = self.split_screen.settings.clone();
        let is_prefix = key == settings.keymap.prefix;
        match std::mem::replace(&mut self.mode, Mode::Normal) {
            Mode::AfterPrefix(_) if is_prefix || is_ctrl_c(key) => Some(Effect::Forward),
            Mode::AfterPrefix(seen) => {
                self.after_prefix(settings.keymap.action(KeyContext::Prefix, key)?, seen, data, now)
            }
            Mode::Confirming => {
                self.ending |= key.code == Code::Char('y');
                (key.code == Code::Char('y')).then_some(Effect::End)
            }
            Mode::Normal if is_prefix => {
                self.mode = Mode::AfterPrefix(self.drawn);
                self.split_screen.clear_message();
                None
            }
            Mode::Normal if self.scrollback.is_some() && self.split_screen.overlay.is_none() => {
                self.in_scrollback(key)
            }
            Mode::Normal if is_ctrl_c(key) && self.split_screen.prompt.is_none() => {
                self.return_to_agent();
                Some(if self.exited.is_some() { Effect::Quit } else { Effect::Forward })
            }
            Mode::Normal => {
                let action = self.split_screen.key(key, KeyContext::List)?;
                self.act(action, data)
            }
        }
    }

    fn leave_scrollback(&mut self) -> Option<Effect> {
        let was_open = self.scrollback.take().is_some();
        was_open.then_some(Effect::LeaveScrollback)
    }

    fn return_to_agent(&mut self) {
        (self.split_screen.pane_focused, self.split_screen.overlay, self.split_screen.prompt) =
            (false, None, None);
        self.split_screen.panel.follow();
    }

    fn after_prefix(
        &mut self,
        action: Action,
        seen: OnScreen,
        data: &SessionData,
        now: Instant,
    ) -> Option<Effect> {
        self.split_screen.prompt = None;
        match action {
            _ if let Some(scope) = scope_of(action) => self.answer(scope, seen, now),
            Action::Folder => {
                self.request.next_choice(&mut self.questions, seen.request);
                None
            }
            Action::Detach | Action::Sessions if self.exited.is_none() => {
                Some(Effect::Detach { to_list: action == Action::Sessions })
            }
            Action::Accept => {
                let Some(offer) = self.offer.open().filter(|it| Some(it.id) == seen.offer).cloned()
                else {
                    let text =
                        "nothing is offered; select a server in the network view to publish it";
                    self.split_screen.show_message(Message::new(text, Tone::Warn), now);
                    return None;
                };
                self.offers.retain(|other| other.id != offer.id);
                self.offer.clear();
                Some(Effect::Grant(Grant::clone(offer.grant.as_ref()?), Scope::Session))
            }
            Action::Inspect => {
                let question = self.request.open()?;
                self.split_screen.overlay = Some(question.overlay());
                self.inspected = Some(question.id);
                None
            }
            Action::Scrollback => {
                self.return_to_agent();
                self.scrollback = Some(ScrollbackSearch::default());
                None
            }
            Action::Pause if self.exited.is_none() => {
                self.paused = !self.paused;
                Some(Effect::Pause(self.paused))
            }
            Action::Focus | Action::Denials | Action::Degraded => {
                self.split_screen.pane_focused |= action != Action::Focus;
                self.split_screen.overlay = None;
                self.act(action, data);
                self.leave_scrollback()
            }
            _ => self.act(action, data),
        }
    }

    fn answer(&mut self, scope: Option<Scope>, seen: OnScreen, now: Instant) -> Option<Effect> {
        match self.request.answer(&mut self.questions, seen.request, scope) {
            Ok(Question { grant: Some(grant), .. }) => {
                Some(Effect::Grant(Grant::clone(&grant), scope?))
            }
            Ok(question) => Some(Effect::Answer(question.id, question.choice, scope)),
            Err(refusal) => {
                self.split_screen.show_message(Message::new(refusal, Tone::Warn), now);
                None
            }
        }
    }

    /// Forgets what was under way on a terminal that has gone. The next one starts at the agent.
    pub fn reset(&mut self) {
        (self.mode, self.drawn, self.scrollback) = (Mode::Normal, OnScreen::default(), None);
        self.return_to_agent();
    }

    fn act(&mut self, action: Action, data: &SessionData) -> Option<Effect> {
        match action {
            Action::Quit if self.exited.is_some() => return Some(Effect::Quit),
            Action::Quit => self.mode = Mode::Confirming,
            Action::Help => self.help(),
            Action::Export => return Some(Effect::Export),
            Action::Undo | Action::UndoFrom | Action::Redo => return Some(Effect::Undo(action)),
            Action::Grant => return Some(Effect::Propose(self.split_screen.panel.subject(data))),
            Action::Arguments if self.split_screen.panel.toggle_commands() => {}
            Action::Arguments => {
                return Some(Effect::Arguments(self.split_screen.panel.subject(data)));
            }
            Action::Focus if self.split_screen.pane_focused => self.return_to_agent(),
            _ => {
                if !self.split_screen.act(action, data) && action == Action::Out {
                    self.return_to_agent();
                }
            }
        }
        None
    }

    fn help(&mut self) {
        let contexts = if self.split_screen.pane_focused {
            [KeyContext::List, KeyContext::Prefix, KeyContext::Scrollback]
        } else {
            [KeyContext::Prefix, KeyContext::List, KeyContext::Scrollback]
        };
        self.inspected = None;
        self.split_screen.overlay =
            Some(Overlay::help(&contexts, &self.split_screen.settings.keymap));
    }

    fn in_scrollback(&mut self, key: Key) -> Option<Effect> {
        let scrollback = self.scrollback.as_mut()?;
        if let Some(prompt) = &mut scrollback.prompt {
            if prompt.key(key) {
                return None;
            }
            scrollback.wanted = scrollback.prompt.take()?.text;
            return Some(Effect::Find { text: scrollback.wanted.clone(), backwards: true });
        }
        let action = self.split_screen.key(key, KeyContext::Scrollback);
        match action.or(is_ctrl_c(key).then_some(Action::Out))? {
            Action::Search => scrollback.prompt = Some(Prompt::default()),
            action @ (Action::NextMatch | Action::PreviousMatch) => {
                let text = scrollback.wanted.clone();
                return Some(Effect::Find { text, backwards: action == Action::NextMatch });
            }
            Action::Out | Action::Quit => {
                return self.leave_scrollback();
            }
            Action::Help => self.help(),
            action => return action.motion().map(Effect::Scroll),
        }
        None
    }
}
