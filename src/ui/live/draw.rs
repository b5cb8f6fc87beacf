//! Draws the live screen around the agent.

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::desk::{Desk, InSight, Mode};
use crate::state::{Tone, plural};
use crate::term::{Layout, Scroll};
use crate::ui::action::Action;
use crate::ui::keymap::label;
use crate::ui::layout::{take_bottom, take_top};
use crate::ui::panel::Facts;
use crate::ui::view::item::Link;
use crate::ui::view::status::Chip;
use crate::ui::view::text::number;
use crate::ui::view::{self, blank, hint, hint_line, inset};

impl Desk {
    /// `used_rows` says how far down the agent has written.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        scroll: Scroll,
        used_rows: usize,
        facts: &Facts,
        now: Instant,
    ) -> Layout {
        let mut body = buf.area;
        let status = take_bottom(&mut body, 1);
        let mut layout = self.viewer.arrange(body, true);
        let mut pane = self.viewer.areas.pane;
        if pane.is_empty() {
            // The banner keeps away from the agent's last line, where its prompt is.
            let asking = self.request.shown().or(self.offer.open()).is_some();
            let at_bottom = asking && used_rows < usize::from(body.height) / 2;
            layout.covers.push(self.draw_banner(buf, &mut body, at_bottom, now));
        } else {
            self.draw_banner(buf, &mut pane, true, now);
        }
        let hints = self.viewer.on_pane.then(|| self.pane_hints(facts));
        self.viewer.draw_pane(buf, pane, hints, facts);
        self.draw_status(buf, status, scroll, facts);
        // An overlay never hides a request that a key could answer.
        if self.request.shown().or(self.offer.open()).is_some() && !pane.is_empty() {
            body = if layout.pane.is_some() { self.viewer.areas.agent } else { pane };
        }
        self.viewer.draw_over(buf, body, status, &mut layout);
        if let Some(prompt) = self.scrollback.as_ref().and_then(|back| back.prompt.as_ref()) {
            layout.cursor = Some(prompt.draw(buf, status, &self.viewer.settings.theme));
        }
        layout.covers.retain(|cover| !cover.is_empty());
        layout
    }

    fn pane_hints(&self, facts: &Facts) -> &'static [Action] {
        let denied = |row| facts.log.row(row).is_some_and(|row| row.describe().tone == Tone::Bad);
        match self.viewer.panel.subject(facts) {
            _ if self.exited.is_some() => &[Action::Quit],
            Link::Event(row) if denied(row) => &[Action::Grant],
            Link::Port(_) => &[Action::Grant],
            Link::Process(_) => &[Action::Arguments],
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
        let settings = &*self.viewer.settings;
        let (open, offer) = (self.request.open(), self.offer.open());
        let (columns, others) =
            (inset(*area).width, self.questions.len().saturating_sub(open.iter().len()));
        let rows = if self.viewer.overlay.is_some() { 0 } else { usize::from(area.height) / 2 };
        let request = self.request.shown().into_iter();
        let mut lines: Vec<_> = request
            .flat_map(|shown| shown.banner((columns, rows), open.is_some(), others, now, settings))
            .collect();
        lines.extend(offer.into_iter().flat_map(|offer| offer.offer(columns, settings)));
        self.drawn =
            InSight { request: open.map(|open| open.id), offer: offer.map(|offer| offer.id) };
        if lines.is_empty() {
            return Rect::ZERO;
        }
        let take = if at_bottom { take_bottom } else { take_top };
        let whole = take(area, lines.len() + 1);
        let mut edge = whole;
        let text = take(&mut edge, lines.len());
        blank(buf, whole, settings.theme.text);
        view::lines(buf, inset(text), &lines);
        let (stroke, style) = match open {
            Some(_) => ("━", settings.theme.warning),
            None => ("─", settings.theme.border),
        };
        Line::styled(stroke.repeat(edge.width.into()), style).render(edge, buf);
        whole
    }

    fn chips(&self, scroll: Scroll) -> Vec<Chip> {
        let mut words = Vec::new();
        match self.exited {
            Some(code) => words.push(format!("exited with {code}")),
            None if self.ending => words.push("ending…".into()),
            None => words.extend(self.paused.then(|| "paused".into())),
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
        words
            .into_iter()
            .map(|word| Chip::new(word, Tone::Warn, &self.viewer.settings.theme))
            .collect()
    }

    fn draw_status(&self, buf: &mut Buffer, area: Rect, scroll: Scroll, facts: &Facts) {
        use Action::*;
        let (settings, theme) = (&*self.viewer.settings, &self.viewer.settings.theme);
        let prefix = label(settings.keymap.prefix);
        let line = match self.mode {
            Mode::Confirming => Line::from(vec![
                Span::styled(" End the session and every process in it? ", theme.request),
                Span::styled("  y", theme.key),
                " end  any other key: go on".into(),
            ]),
            Mode::Armed(seen) => {
                let request = self.request.open().filter(|open| Some(open.id) == seen.request);
                let mut actions = request.map(|open| open.keys()).unwrap_or_default();
                actions.extend(seen.offer.map(|_| Accept));
                actions.extend([Focus, Denials, Zoom, Scrollback, Pause, Quit]);
                let chip = Span::styled(format!(" {prefix} "), theme.key.reversed());
                let hints = hint_line(
                    &actions,
                    area.width.saturating_sub(chip.width() as u16 + 3),
                    settings,
                );
                Line::from_iter([chip, " ".into()].into_iter().chain(hints.spans))
            }
            Mode::Normal => return self.draw_badges(buf, area, scroll, facts),
        };
        blank(buf, area, theme.bar);
        line.render(inset(area), buf);
    }

    fn draw_badges(&self, buf: &mut Buffer, area: Rect, scroll: Scroll, facts: &Facts) {
        use Action::*;
        let settings = &*self.viewer.settings;
        let line = match self.scrollback {
            Some(_) => Some(hint_line(&[Out, Search, NextMatch], u16::MAX, settings)),
            None if self.exited.is_some() => hint(Quit, "quit", settings),
            None if self.viewer.on_pane => hint(Focus, "agent", settings),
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
        let rest = self.viewer.draw_status(buf, area, self.chips(scroll), wanted, facts);
        if line.width() <= usize::from(rest.width) {
            line.right_aligned().render(rest, buf);
        }
    }
}
