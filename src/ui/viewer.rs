//! What the live screen and a replay share: a screen, the event pane beside it, and a status line.

use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::Settings;
use super::action::{Action, Context};
use super::cursor::Motion;
use super::layout::{Areas, Split, take_bottom};
use super::panel::{self, Facts, Panel};
use super::prompt::Prompt;
use super::view::help::Overlay;
use super::view::status::{self, Chip};
use super::view::text::fit;
use super::view::{blank, hint_line, inset};
use crate::state::{Filter, Select, Tone};
use crate::term::{Key, Layout, Mouse, MouseAction};

const MESSAGE_TIME: Duration = Duration::from_secs(6);
const SPLIT_STEP: i16 = 4;
const WHEEL_ROWS: isize = 3;

// How a screen opens.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Start {
    /// Show only these events
    #[arg(long, value_name = "F", ignore_case = true)]
    pub filter: Option<Filter>,
    /// Start with the agent's screen alone
    #[arg(long)]
    pub zoom: bool,
}

/// Escaped words for the status line.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    text: String,
    tone: Tone,
}

impl Message {
    pub fn new(text: impl Into<String>, tone: Tone) -> Self {
        Self { text: text.into(), tone }
    }

    pub fn line(&self, columns: u16, settings: &Settings) -> Line<'_> {
        Line::styled(fit(&self.text, columns.into()), settings.theme.tone(self.tone))
    }
}

pub struct Viewer {
    pub settings: Rc<Settings>,
    pub panel: Panel,
    pub split: Split,
    /// The event pane has the focus, not the agent's screen.
    pub on_pane: bool,
    /// While it has the focus, it also fills the screen.
    pane_zoom: bool,
    pub prompt: Option<Prompt>,
    pub overlay: Option<Overlay>,
    /// Where the last frame put things.
    pub areas: Areas,
    columns: u16,
    dragging: bool,
    message: Option<(Message, Instant)>,
    /// When the event pane has more catching up to do.
    resume_at: Option<Instant>,
    chain_break: Option<String>,
    /// How many alarms there had been at the last update.
    alarms: usize,
}

impl Viewer {
    pub fn new(settings: Rc<Settings>, start: Start) -> Self {
        Self {
            settings,
            panel: Panel::new(start.filter),
            split: Split { zoom: start.zoom, ..Split::default() },
            on_pane: false,
            pane_zoom: false,
            prompt: None,
            overlay: None,
            areas: Areas::default(),
            columns: 0,
            dragging: false,
            message: None,
            resume_at: None,
            chain_break: None,
            alarms: 0,
        }
    }

    pub fn say(&mut self, message: Message, now: Instant) {
        self.message = Some((message, now + MESSAGE_TIME));
    }

    pub fn hush(&mut self) {
        self.message = None;
    }

    /// Brings everything up to date. It ends each update.
    pub fn settle(&mut self, facts: &Facts, now: Instant) {
        self.message.take_if(|(_, until)| *until <= now);
        self.resume_at = self.panel.catch_up(facts, now);
        self.pane_zoom &= self.on_pane;
        self.name_new_alarm(facts, now);
        let fault = facts.log.chain_break();
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.chain_break) {
            self.say(Message::new(crate::redact::escape(fault), Tone::Bad), now);
        }
        self.chain_break = fault;
    }

    /// With the event pane hidden, the status line does so.
    fn name_new_alarm(&mut self, facts: &Facts, now: Instant) {
        let alarms = facts.log.rank(Select::Alarms, facts.reached.unwrap_or(facts.log.len()));
        if std::mem::replace(&mut self.alarms, alarms) != alarms
            && self.areas.pane.is_empty()
            && !self.areas.agent.is_empty()
            && let Some(row) =
                alarms.checked_sub(1).and_then(|last| facts.log.nth(Select::Alarms, last))
            && let Some(item) = panel::events([row], facts).pop()
        {
            let lead = format!("{} {}", item.verb, item.who.unwrap_or_default());
            let target =
                fit(&item.target, usize::from(self.columns).saturating_sub(lead.len() + 20));
            self.say(Message::new(format!("{lead} {target}"), Tone::Bad), now);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.resume_at.into_iter().chain(self.message.as_ref().map(|(_, until)| *until)).min()
    }

    /// What `key` means in `context`, unless a search or an overlay takes it.
    pub fn key(&mut self, key: Key, context: Context) -> Option<Action> {
        let action = self.settings.keymap.action(context, key);
        self.message = None;
        if let Some(prompt) = &mut self.prompt {
            let goes_on = prompt.key(key);
            self.panel.narrow(&prompt.text);
            self.prompt.take_if(|_| !goes_on);
        } else if self.overlay.is_some() {
            self.overlay.take_if(|overlay| !overlay.act(action));
        } else {
            return action;
        }
        None
    }

    pub fn paste(&mut self, text: &str) {
        if let Some(prompt) = &mut self.prompt {
            prompt.paste(text);
            self.panel.narrow(&prompt.text);
        }
    }

    /// Returns false if there was nothing to do.
    pub fn act(&mut self, action: Action, facts: &Facts) -> bool {
        match action {
            Action::Focus => self.on_pane = !self.on_pane,
            Action::Zoom if self.on_pane && !self.split.zoom => self.pane_zoom = !self.pane_zoom,
            Action::Zoom => self.split.zoom = !self.split.zoom,
            Action::Wider => self.split.widen(self.columns, SPLIT_STEP),
            Action::Narrower => self.split.widen(self.columns, -SPLIT_STEP),
            Action::Search => self.prompt = self.panel.search().map(|_| Prompt::default()),
            _ => return self.panel.act(action, facts),
        }
        true
    }

    /// Returns whether the event pane took it.
    pub fn mouse(&mut self, mouse: Mouse, facts: &Facts) -> bool {
        let at = Position::new(mouse.column, mouse.row);
        let wheel = wheel(mouse);
        match (mouse.action, &mut self.overlay) {
            (MouseAction::Press, Some(_)) => self.overlay = None,
            (_, Some(overlay)) => overlay.sheet.go(wheel.unwrap_or(Motion::By(0))),
            (MouseAction::Press, _) if self.areas.divider.contains(at) => self.dragging = true,
            (MouseAction::Drag, _) if self.dragging => {
                self.split.pane = Some(self.columns.saturating_sub(at.x + 1));
            }
            (MouseAction::Release, _) => self.dragging = false,
            (MouseAction::Press, _) if self.areas.pane.contains(at) => {
                self.on_pane = true;
                self.panel.click(at, facts);
                return true;
            }
            (MouseAction::Press, _) if self.areas.agent.contains(at) => {
                (self.on_pane, self.prompt) = (false, None);
            }
            _ if self.areas.pane.contains(at) => {
                return wheel.map(|motion| self.panel.go(motion, facts)).is_some();
            }
            _ => {}
        }
        false
    }

    /// Divides `body`. Without a screen to show, the event pane has all of it.
    pub fn arrange(&mut self, body: Rect, has_screen: bool) -> Layout {
        let beside = self.split.pane_width(body.width).filter(|_| !self.split.zoom);
        let pane_over = !has_screen || self.on_pane && (beside.is_none() || self.pane_zoom);
        (self.columns, self.areas) = (body.width, Areas::new(body, beside, pane_over));
        Layout { pane: (!pane_over).then_some(self.areas.agent), ..Layout::default() }
    }

    /// Draws the event pane in `area`. `hints` come first among its keys while it takes keys.
    pub fn draw_pane(
        &mut self,
        buf: &mut Buffer,
        mut area: Rect,
        hints: Option<&[Action]>,
        facts: &Facts,
    ) {
        let (settings, theme) = (&*self.settings, &self.settings.theme);
        let edge = if self.on_pane { theme.accent } else { theme.border };
        for at in self.areas.divider.positions() {
            buf[at].set_symbol("│").set_style(theme.text.patch(edge));
        }
        if area.is_empty() {
            return;
        }
        blank(buf, area, theme.text);
        if let Some(hints) = hints {
            let line = inset(take_bottom(&mut area, 1));
            hint_line(&[hints, self.panel.hints()].concat(), line.width, settings)
                .render(line, buf);
        }
        self.panel.draw(buf, area, hints.is_some(), facts, settings);
    }

    /// Draws `chips` before the badges, and a search or a message. Returns the room that is left
    /// for `wanted` columns more, unless one of those has taken it.
    pub fn draw_status(
        &self,
        buf: &mut Buffer,
        area: Rect,
        mut chips: Vec<Chip>,
        wanted: usize,
        facts: &Facts,
    ) -> Rect {
        let (theme, message) =
            (&self.settings.theme, self.message.as_ref().map(|(message, _)| message));
        chips.extend(status::chips(facts.state, facts.log.chain(), theme));
        let wanted =
            message.map_or(wanted, |message| message.line(area.width, &self.settings).width() + 2);
        let rest = status::draw(buf, area, chips, wanted, theme);
        let Some(message) = message else { return rest };
        message.line(rest.width, &self.settings).right_aligned().render(rest, buf);
        Rect::ZERO
    }

    /// Draws what lies over everything else.
    pub fn draw_over(&mut self, buf: &mut Buffer, body: Rect, status: Rect, layout: &mut Layout) {
        if let Some(overlay) = &mut self.overlay {
            layout.covers.push(overlay.draw(buf, body, &self.settings));
        }
        if let Some(prompt) = &self.prompt {
            layout.cursor = Some(prompt.draw(buf, status, &self.settings.theme));
        }
    }
}

pub fn wheel(mouse: Mouse) -> Option<Motion> {
    match mouse.action {
        MouseAction::WheelUp => Some(Motion::By(-WHEEL_ROWS)),
        MouseAction::WheelDown => Some(Motion::By(WHEEL_ROWS)),
        _ => None,
    }
}
