//! Draws the live screen around the agent.

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::model::{LiveModel, Mode, OnScreen};
use crate::state::{Tone, plural};
use crate::term::{Layout, Scroll};
use crate::ui::Settings;
use crate::ui::action::Action;
use crate::ui::keymap::label;
use crate::ui::layout::{take_bottom, take_top};
use crate::ui::panel::SessionData;
use crate::ui::theme::Theme;
use crate::ui::view::item::Subject;
use crate::ui::view::status::Chip;
use crate::ui::view::text::number;
use crate::ui::view::{self, blank, hint, hint_line, inset};

/// In fewer rows than this, a banner may not show what is asked, so it takes no answer.
pub const LEAST_BANNER: u16 = 3;

impl LiveModel {
    /// `used_rows` says how far down the agent has written.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        scroll: Scroll,
        used_rows: usize,
        data: &SessionData,
        now: Instant,
    ) -> Layout {
        let mut body = buf.area;
        let status = take_bottom(&mut body, 1);
        let mut layout = self.split_screen.arrange(body, true);
        let mut pane = self.split_screen.areas.pane;
        if pane.is_empty() {
            // The banner keeps away from the agent's last line, where its prompt is.
            let asking = self.request.shown().or(self.offer.open()).is_some();
            let at_bottom = asking && used_rows < usize::from(body.height) / 2;
            layout.covers.push(self.draw_banner(buf, &mut body, at_bottom, now));
        } else {
            self.draw_banner(buf, &mut pane, true, now);
        }
        let hints = self.split_screen.pane_focused.then(|| self.pane_hints(data));
        self.split_screen.draw_pane(buf, pane, hints, data);
        self.draw_status(buf, status, scroll, data);
        // An overlay never hides a request that a key could answer.
        if self.request.shown().or(self.offer.open()).is_some() && !pane.is_empty() {
            body = if layout.pane.is_some() { self.split_screen.areas.agent } else { pane };
        }
        self.split_screen.draw_over(buf, body, status, &mut layout);
        if let Some(prompt) = self.scrollback.as_ref().and_then(|back| back.prompt.as_ref()) {
            layout.cursor = Some(prompt.draw(buf, status, &self.split_screen.settings.theme));
        }
        layout.covers.retain(|cover| !cover.is_empty());
        layout
    }

    fn pane_hints(&self, data: &SessionData) -> &'static [Action] {
        let denied = |row| data.log.row(row).is_some_and(|row| row.describe().tone == Tone::Bad);
        match self.split_screen.panel.subject(data) {
            _ if self.exited.is_some() => &[Action::Quit],
            Subject::Event(row) if denied(row) => &[Action::Grant],
            Subject::Port(_) => &[Action::Grant],
            Subject::Step(_) if self.split_screen.panel.on_timeline() => &[Action::Arguments],
            Subject::Process(_) => &[Action::Arguments],
            _ => &[],
        }
    }

    /// Takes the banner's place from the bottom or the top of `area`, and returns it.
    fn draw_banner(
        &mut self,
        buf: &mut Buffer,
        area: &mut Rect,
        at_bottom: bool,
        now: Instant,
    ) -> Rect {
        let settings = &*self.split_screen.settings;
        let (open, offer) = (self.request.open(), self.offer.open());
        let columns = inset(*area).width;
        let rows =
            if self.split_screen.overlay.is_some() { 0 } else { usize::from(area.height) / 2 };
        let mut lines = self.request.lines((columns, rows), self.questions.len(), now, settings);
        lines.extend(offer.into_iter().flat_map(|offer| offer.offer(columns, settings)));
        let taken = draw_banner(buf, area, &lines, open.is_some(), at_bottom, &settings.theme);
        self.drawn = OnScreen {
            request: open.filter(|_| taken.height >= LEAST_BANNER).map(|open| open.id),
            offer: offer.filter(|_| usize::from(taken.height) >= lines.len()).map(|offer| offer.id),
        };
        taken
    }

    fn chips(&self, scroll: Scroll) -> Vec<Chip> {
        let mut words = Vec::new();
        match self.exited {
            Some(code) => words.push(format!("exited with {code}")),
            None if self.ending => words.push("ending…".into()),
            None => words.extend(
                (self.paused
                    || self.split_screen.overlay.as_ref().is_some_and(|overlay| overlay.asks))
                .then(|| "paused".into()),
            ),
        }
        if self.scrollback.is_some() || scroll.back > 0 {
            let new =
                (scroll.unseen > 0).then(|| format!(", {} new", number(scroll.unseen as u64)));
            words.push(format!(
                "scrollback {}/{}{}",
                scroll.back,
                scroll.history,
                new.unwrap_or_default()
            ));
        }
        let waiting = self.questions.len() as u64;
        words.extend((waiting > 1).then(|| plural(waiting, "request")));
        let own = words.into_iter().map(|word| (word, Tone::Warn));
        let chip = |(text, tone)| Chip::new(text, tone, &self.split_screen.settings.theme);
        own.chain(self.neighbours.iter().cloned()).map(chip).collect()
    }

    fn draw_status(&self, buf: &mut Buffer, area: Rect, scroll: Scroll, data: &SessionData) {
        use Action::*;
        let (settings, theme) = (&*self.split_screen.settings, &self.split_screen.settings.theme);
        let line = match self.mode {
            Mode::Confirming => confirmation("the session", theme),
            Mode::AfterPrefix(seen) => {
                let request = self.request.open().filter(|open| Some(open.id) == seen.request);
                let mut actions = request.map(|open| open.keys()).unwrap_or_default();
                actions.extend(seen.offer.map(|_| Accept));
                actions.extend([Focus, Denials, Zoom, Scrollback, Pause, Detach, Sessions, Quit]);
                prefix_hints(&actions, inset(area).width, settings)
            }
            Mode::Normal => return self.draw_badges(buf, area, scroll, data),
        };
        blank(buf, area, theme.bar);
        line.render(inset(area), buf);
    }

    fn draw_badges(&self, buf: &mut Buffer, area: Rect, scroll: Scroll, data: &SessionData) {
        use Action::*;
        let settings = &*self.split_screen.settings;
        let line = match self.scrollback {
            Some(_) => Some(hint_line(&[Out, Search, NextMatch], u16::MAX, settings)),
            None if self.exited.is_some() => hint(Quit, "quit", settings),
            None if self.split_screen.pane_focused => hint(Focus, "agent", settings),
            None => hint(Help, "help", settings).map(|mut line| {
                line.spans.insert(
                    0,
                    Span::styled(label(settings.keymap.prefix) + " ", settings.theme.key),
                );
                line
            }),
        };
        let line = line.unwrap_or_default();
        let wanted = if self.scrollback.is_some() { line.width() + 2 } else { 0 };
        let rest = self.split_screen.draw_status(buf, area, self.chips(scroll), wanted, data);
        if line.width() <= usize::from(rest.width) {
            line.right_aligned().render(rest, buf);
        }
    }
}

/// Takes a place for `lines` and their edge from the bottom or the top of `area`, and returns it.
pub fn draw_banner(
    buf: &mut Buffer,
    area: &mut Rect,
    lines: &[Line],
    is_open: bool,
    at_bottom: bool,
    theme: &Theme,
) -> Rect {
    if lines.is_empty() {
        return Rect::ZERO;
    }
    let take = if at_bottom { take_bottom } else { take_top };
    let whole = take(area, lines.len() + 1);
    let mut edge = whole;
    let text = take(&mut edge, lines.len());
    blank(buf, whole, theme.text);
    view::lines(buf, inset(text), lines);
    let (stroke, style) = if is_open { ("━", theme.warning) } else { ("─", theme.border) };
    Line::styled(stroke.repeat(edge.width.into()), style).render(edge, buf);
    whole
}

/// The status line that asks whether to end `session`.
pub fn confirmation(session: &str, theme: &Theme) -> Line<'static> {
    Line::from(vec![
        Span::styled(format!(" End {session} and every process in it? "), theme.request),
        Span::styled("  y", theme.key),
        " end  any other key: go on".into(),
    ])
}

/// The status line after the prefix, with as many of `actions` as fit in `columns`.
pub fn prefix_hints(actions: &[Action], columns: u16, settings: &Settings) -> Line<'static> {
    let chip =
        Span::styled(format!(" {} ", label(settings.keymap.prefix)), settings.theme.key.reversed());
    let hints = hint_line(actions, columns.saturating_sub(chip.width() as u16 + 1), settings);
    Line::from_iter([chip, " ".into()].into_iter().chain(hints.spans))
}
