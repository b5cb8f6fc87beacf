//! What keys do while a session runs.
//!
//! A request is answered only by the key after the prefix, and only if it was on the screen when
//! the prefix was pressed. So neither typing nor a request that arrives at the last moment can
//! borrow an answer.

use std::time::Instant;

use super::question::{ANSWERS, Origin, Question};
use super::slot::Slot;
use crate::policy::{Grant, Scope};
use crate::state::Tone;
use crate::term::{Code, Key};
use crate::ui::action::{Action, Context};
use crate::ui::cursor::Motion;
use crate::ui::panel::Facts;
use crate::ui::prompt::{Prompt, interrupts};
use crate::ui::view::help::Overlay;
use crate::ui::view::item::Link;
use crate::ui::view::sheet::Sheet;
use crate::ui::viewer::{Message, Viewer};

/// What the desk needs done.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Answer(u64, Option<Scope>),
    Grant(Grant, Scope),
    /// Ask the user about allowing this denial or server.
    Propose(Link),
    Arguments(Link),
    Export,
    Pause(bool),
    End,
    Quit,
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
pub struct InSight {
    pub request: Option<u64>,
    pub offer: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    /// The prefix was pressed with these in sight.
    Armed(InSight),
    /// The user was asked whether to end the session.
    Confirming,
}

#[derive(Default)]
pub struct Scrollback {
    pub prompt: Option<Prompt>,
    wanted: String,
}

pub struct Desk {
    pub viewer: Viewer,
    pub mode: Mode,
    pub scrollback: Option<Scrollback>,
    pub paused: bool,
    pub ending: bool,
    /// The command's exit code, while the screen is held open.
    pub exited: Option<i32>,
    /// Oldest first, but the user's own at the front.
    pub questions: Vec<Question>,
    pub offers: Vec<Question>,
    pub request: Slot<Question>,
    pub offer: Slot<Question>,
    /// What the last frame showed.
    pub drawn: InSight,
    /// The request that the overlay shows.
    inspected: Option<u64>,
}

impl Desk {
    pub fn new(viewer: Viewer) -> Self {
        Self {
            viewer,
            mode: Mode::Normal,
            scrollback: None,
            paused: false,
            ending: false,
            exited: None,
            questions: Vec::new(),
            offers: Vec::new(),
            request: Slot::default(),
            offer: Slot::default(),
            drawn: InSight::default(),
            inspected: None,
        }
    }

    /// Whether keys go to the agent.
    pub fn on_agent(&self) -> bool {
        let vettos =
            self.viewer.on_pane || self.viewer.overlay.is_some() || self.scrollback.is_some();
        self.mode == Mode::Normal && !vettos && self.exited.is_none()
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

    /// Brings everything up to date. It ends each update.
    pub fn settle(&mut self, facts: &Facts, now: Instant) {
        let current =
            |question: &Question| question.origin == Origin::Agent || question.expires > now;
        self.questions.retain(current);
        self.offers.retain(current);
        self.request.update(&self.questions, now);
        self.offer.update(&self.offers, now);
        let open = self.request.open().map(|question| question.id);
        if self.inspected.take_if(|id| Some(*id) != open || self.viewer.overlay.is_none()).is_some()
        {
            self.viewer.overlay = None;
        }
        self.viewer.settle(facts, now);
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let countdown = self.request.open().map(|question| question.next_second(now));
        let offer = self.offer.open().map(|offer| offer.expires);
        let slots = [countdown, offer, self.request.deadline(), self.offer.deadline()];
        slots.into_iter().chain([self.viewer.deadline()]).flatten().min()
    }

    pub fn key(&mut self, key: Key, facts: &Facts, now: Instant) -> Option<Effect> {
        let settings = self.viewer.settings.clone();
        let is_prefix = key == settings.keymap.prefix;
        match std::mem::replace(&mut self.mode, Mode::Normal) {
            Mode::Armed(_) if is_prefix || interrupts(key) => Some(Effect::Forward),
            Mode::Armed(seen) => {
                self.after_prefix(settings.keymap.action(Context::Prefix, key)?, seen, facts, now)
            }
            Mode::Confirming => {
                self.ending |= key.code == Code::Char('y');
                (key.code == Code::Char('y')).then_some(Effect::End)
            }
            Mode::Normal if is_prefix => {
                self.mode = Mode::Armed(self.drawn);
                self.viewer.hush();
                None
            }
            Mode::Normal if self.scrollback.is_some() && self.viewer.overlay.is_none() => {
                self.in_scrollback(key)
            }
            Mode::Normal if interrupts(key) && self.viewer.prompt.is_none() => {
                self.return_to_agent();
                Some(if self.exited.is_some() { Effect::Quit } else { Effect::Forward })
            }
            Mode::Normal => {
                let action = self.viewer.key(key, Context::List)?;
                self.act(action, facts)
            }
        }
    }

    fn return_to_agent(&mut self) {
        (self.viewer.on_pane, self.viewer.overlay, self.viewer.prompt) = (false, None, None);
        self.viewer.panel.follow();
    }

    fn after_prefix(
        &mut self,
        action: Action,
        seen: InSight,
        facts: &Facts,
        now: Instant,
    ) -> Option<Effect> {
        let scope = ANSWERS.iter().find(|(answer, _)| *answer == action).map(|(_, scope)| *scope);
        self.viewer.prompt = None;
        match action {
            _ if scope.is_some() || action == Action::Deny => self.answer(scope, seen, now),
            Action::Accept => {
                let offer = self.offer.open().filter(|offer| Some(offer.id) == seen.offer)?.clone();
                self.offers.retain(|other| other.id != offer.id);
                self.offer.clear();
                Some(Effect::Grant(Grant::clone(&offer.grant), Scope::Session))
            }
            Action::Inspect => {
                let question = self.request.open()?;
                let sheet = Sheet::new(question.entries.to_vec());
                self.viewer.overlay = Some(Overlay { title: "request", sheet, columns: 120 });
                self.inspected = Some(question.id);
                None
            }
            Action::Scrollback => {
                self.return_to_agent();
                self.scrollback = Some(Scrollback::default());
                None
            }
            Action::Pause if self.exited.is_none() => {
                self.paused = !self.paused;
                Some(Effect::Pause(self.paused))
            }
            Action::Focus | Action::Denials | Action::Degraded => {
                self.viewer.on_pane |= action != Action::Focus;
                self.viewer.overlay = None;
                self.act(action, facts);
                self.scrollback.take().map(|_| Effect::LeaveScrollback)
            }
            _ => self.act(action, facts),
        }
    }

    fn answer(&mut self, scope: Option<Scope>, seen: InSight, now: Instant) -> Option<Effect> {
        let refusal = match self.request.open() {
            None => "no request is waiting",
            Some(question) if Some(question.id) != seen.request => {
                "not answered: this request came after the prefix"
            }
            Some(question) if scope.is_some_and(|scope| !question.scopes.contains(&scope)) => {
                "that answer is not possible for this request"
            }
            Some(question) => {
                let Question { id, origin, grant, .. } = question.clone();
                self.questions.retain(|other| other.id != id);
                self.request.clear();
                return match origin {
                    Origin::Agent => Some(Effect::Answer(id, scope)),
                    _ => Some(Effect::Grant(Grant::clone(&grant), scope?)),
                };
            }
        };
        self.viewer.say(Message::new(refusal, Tone::Warn), now);
        None
    }

    fn act(&mut self, action: Action, facts: &Facts) -> Option<Effect> {
        match action {
            Action::Quit if self.exited.is_some() => return Some(Effect::Quit),
            Action::Quit => self.mode = Mode::Confirming,
            Action::Help => self.help(),
            Action::Export => return Some(Effect::Export),
            Action::Grant => return Some(Effect::Propose(self.viewer.panel.subject(facts))),
            Action::Arguments => return Some(Effect::Arguments(self.viewer.panel.subject(facts))),
            Action::Focus if self.viewer.on_pane => self.return_to_agent(),
            _ => {
                if !self.viewer.act(action, facts) && action == Action::Out {
                    self.return_to_agent();
                }
            }
        }
        None
    }

    fn help(&mut self) {
        let contexts = match self.viewer.on_pane {
            true => [Context::List, Context::Prefix, Context::Scrollback],
            false => [Context::Prefix, Context::List, Context::Scrollback],
        };
        self.inspected = None;
        self.viewer.overlay = Some(Overlay::help(&contexts, &self.viewer.settings.keymap));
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
        let action = self.viewer.key(key, Context::Scrollback);
        match action.or(interrupts(key).then_some(Action::Out))? {
            Action::Search => scrollback.prompt = Some(Prompt::default()),
            action @ (Action::NextMatch | Action::PreviousMatch) => {
                let text = scrollback.wanted.clone();
                return Some(Effect::Find { text, backwards: action == Action::NextMatch });
            }
            Action::Out | Action::Quit => {
                return self.scrollback.take().map(|_| Effect::LeaveScrollback);
            }
            Action::Help => self.help(),
            action => return action.motion().map(Effect::Scroll),
        }
        None
    }
}
