//! What the live screen and a replay share: a screen, the event pane beside it, and a status line.

use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::Settings;
use super::action::{Action, KeyContext};
use super::layout::{Areas, Split, take_bottom};
use super::panel::{self, Panel, SessionData};
use super::prompt::Prompt;
use super::selection::Motion;
use super::view::help::Overlay;
use super::view::status::{self, Chip};
use super::view::text::fit;
use super::view::{blank, hint_line, inset};
use crate::state::{Filter, RowSet, Tone};
use crate::term::{Code, Key, Layout, Mouse, MouseAction};

const MESSAGE_TIME: Duration = Duration::from_secs(6);
const SPLIT_STEP: i16 = 4;
const WHEEL_ROWS: isize = 3;

// How a screen opens.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct StartOptions {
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

pub struct SplitScreen {
    pub settings: Rc<Settings>,
    pub panel: Panel,
    pub split: Split,
    /// The event pane has the focus, not the agent's screen.
    pub pane_focused: bool,
    /// The event pane fills the screen while it has the focus.
    pane_zoom: bool,
    pub prompt: Option<Prompt>,
    pub overlay: Option<Overlay>,
    /// The user has answered the overlay's question with yes.
    pub confirmed: bool,
    /// Where the last frame put things.
    pub areas: Areas,
    columns: u16,
    dragging: bool,
    message: Option<(Message, Instant)>,
    /// When to continue the event pane's unfinished search or rebuild.
    resume_at: Option<Instant>,
    chain_break: Option<String>,
    /// How many alarms there had been at the last update.
    alarms: usize,
    destructive: u64,
}

impl SplitScreen {
    pub fn new(settings: Rc<Settings>, start: StartOptions) -> Self {
        Self {
            settings,
            panel: Panel::new(start.filter),
            split: Split { zoom: start.zoom, ..Split::default() },
            pane_focused: false,
            pane_zoom: false,
            prompt: None,
            overlay: None,
            confirmed: false,
            areas: Areas::default(),
            columns: 0,
            dragging: false,
            message: None,
            resume_at: None,
            chain_break: None,
            alarms: 0,
            destructive: 0,
        }
    }

    pub fn show_message(&mut self, message: Message, now: Instant) {
        self.message = Some((message, now + MESSAGE_TIME));
    }

    pub fn clear_message(&mut self) {
        self.message = None;
    }

    /// Expires the message, refreshes the event pane, and announces a new denial or a broken chain.
    /// Call it at the end of each update.
    pub fn refresh(&mut self, data: &SessionData, now: Instant) {
        self.message.take_if(|(_, until)| *until <= now);
        self.resume_at = self.panel.refresh(data, now);
        self.pane_zoom &= self.pane_focused;
        self.announce_new_denial(data, now);
        self.announce_destruction(data, now);
        let fault = data.log.chain_break();
        if fault != self.chain_break
            && let Some(fault) = &fault
        {
            self.show_message(Message::new(crate::redact::escape(fault), Tone::Bad), now);
        }
        self.chain_break = fault;
    }

    /// Shows a new denial in the status line if the event pane is hidden.
    fn announce_new_denial(&mut self, data: &SessionData, now: Instant) {
        let alarms = data.log.rank(RowSet::Alarms, data.reached.unwrap_or(data.log.len()));
        if std::mem::replace(&mut self.alarms, alarms) != alarms
            && self.areas.pane.is_empty()
            && !self.areas.agent.is_empty()
            && let Some(row) =
                alarms.checked_sub(1).and_then(|last| data.log.nth(RowSet::Alarms, last))
            && let Some(item) = panel::events([row], data).pop()
        {
            let lead = format!("{} {}", item.verb, item.who.unwrap_or_default());
            let target =
                fit(&item.target, usize::from(self.columns).saturating_sub(lead.len() + 20));
            self.show_message(Message::new(format!("{lead} {target}"), Tone::Bad), now);
        }
    }

    /// Shows a new destructive step in the status line, wherever the event pane is.
    fn announce_destruction(&mut self, data: &SessionData, now: Instant) {
        let steps = &data.state.steps;
        if std::mem::replace(&mut self.destructive, steps.destructive) < steps.destructive
            && data.reached.is_none()
            && let Some(step) = steps.iter().rfind(|step| step.is_alarming())
        {
            let text = format!("! step {}: {}", step.number, step.destruction().join("; "));
            self.show_message(Message::new(text, Tone::Bad), now);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.resume_at.into_iter().chain(self.message.as_ref().map(|(_, until)| *until)).min()
    }

    /// What `key` means in `context`, unless a search or an overlay takes it.
    pub fn key(&mut self, key: Key, context: KeyContext) -> Option<Action> {
        let action = self.settings.keymap.action(context, key);
        self.message = None;
        if let Some(prompt) = &mut self.prompt {
            let stays_open = prompt.key(key);
            self.panel.set_search(&prompt.text);
            if !stays_open {
                self.prompt = None;
            }
        } else if let Some(overlay) = &mut self.overlay {
            self.confirmed = overlay.asks && key == Code::Char('y').into();
            if self.confirmed || !overlay.act(action) {
                self.overlay = None;
            }
        } else {
            return action;
        }
        None
    }

    pub fn paste(&mut self, text: &str) {
        if let Some(prompt) = &mut self.prompt {
            prompt.paste(text);
            self.panel.set_search(&prompt.text);
        }
    }

    /// Returns false if there was nothing to do.
    pub fn act(&mut self, action: Action, data: &SessionData) -> bool {
        match action {
            Action::Focus => self.pane_focused = !self.pane_focused,
            Action::Zoom if self.pane_focused && !self.split.zoom => {
                self.pane_zoom = !self.pane_zoom
            }
            Action::Zoom => self.split.zoom = !self.split.zoom,
            Action::Wider => self.split.widen(self.columns, SPLIT_STEP),
            Action::Narrower => self.split.widen(self.columns, -SPLIT_STEP),
            Action::Search => self.prompt = self.panel.search().map(|_| Prompt::default()),
            _ => return self.panel.act(action, data),
        }
        true
    }

    /// Handles a mouse event, and returns whether it went to the event pane.
    pub fn mouse(&mut self, mouse: Mouse, data: &SessionData) -> bool {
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
                self.pane_focused = true;
                self.panel.click(at, data);
                return true;
            }
            (MouseAction::Press, _) if self.areas.agent.contains(at) => {
                (self.pane_focused, self.prompt) = (false, None);
            }
            _ if self.areas.pane.contains(at)
                && let Some(motion) = wheel =>
            {
                self.panel.go(motion, data);
                return true;
            }
            _ => {}
        }
        false
    }

    /// Divides `body`. Without a screen to show, the event pane has all of it.
    pub fn arrange(&mut self, body: Rect, has_screen: bool) -> Layout {
        let beside = if self.split.zoom { None } else { self.split.pane_width(body.width) };
        let pane_over = !has_screen || self.pane_focused && (beside.is_none() || self.pane_zoom);
        (self.columns, self.areas) = (body.width, Areas::new(body, beside, pane_over));
        Layout { pane: (!pane_over).then_some(self.areas.agent), ..Layout::default() }
    }

    /// Draws the event pane in `area`. `hints` is set while the pane has the focus, and lists the
    /// keys to show before the pane's own.
    pub fn draw_pane(
        &mut self,
        buf: &mut Buffer,
        mut area: Rect,
        hints: Option<&[Action]>,
        data: &SessionData,
    ) {
        let (settings, theme) = (&*self.settings, &self.settings.theme);
        let edge = if self.pane_focused { theme.accent } else { theme.border };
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
        self.panel.draw(buf, area, hints.is_some(), data, settings);
    }

    /// Draws `chips`, the badges and any message, trying to leave `wanted` columns free. Returns
    /// the free area, which is empty if a message is shown.
    pub fn draw_status(
        &self,
        buf: &mut Buffer,
        area: Rect,
        mut chips: Vec<Chip>,
        wanted: usize,
        data: &SessionData,
    ) -> Rect {
        let (theme, message) =
            (&self.settings.theme, self.message.as_ref().map(|(message, _)| message));
        chips.extend(status::chips(data.state, data.log.chain(), theme));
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
