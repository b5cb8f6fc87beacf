//! Draws the dashboard around the list of past sessions.

use std::time::Instant;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::model::{DashboardModel, Mode};
use crate::session::api::messages::Status;
use crate::term::Layout;
use crate::ui::Settings;
use crate::ui::action::Action;
use crate::ui::keymap::label;
use crate::ui::layout::take_top;
use crate::ui::live::draw::{LEAST_BANNER, confirmation, draw_banner, prefix_hints};
use crate::ui::view::running_table::RunningTable;
use crate::ui::view::{blank, hint_line, inset, lines, rule};

/// Below the preview, the past sessions keep at least this many rows and a quarter of the screen.
const LEAST_PAST: usize = 4;

impl DashboardModel {
    /// Takes the places of the banner, the table and the preview from `body`, and leaves the rest for
    /// the past sessions.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        body: &mut Rect,
        (now, clock): (Instant, Timestamp),
    ) -> Layout {
        let (settings, height) = (self.settings.clone(), usize::from(body.height));
        let (theme, open, count) = (&settings.theme, self.request.open(), self.sessions.len());
        let room = (inset(*body).width, if self.overlay.is_some() { 0 } else { height / 2 });
        let banner = self.request.lines(room, self.questions.len(), now, &settings);
        let taken = draw_banner(buf, body, &banner, open.is_some(), true, theme);
        self.drawn = (open.filter(|_| taken.height >= LEAST_BANNER).map(|it| it.id), Rect::ZERO);
        self.offered = None;
        if count == 0 {
            return Layout::default();
        }

        let statuses = self.sessions.iter().map(|status| &**status);
        let table = RunningTable::new(statuses, inset(*body).width.into(), clock);
        Line::styled(table.headings(), theme.heading).render(inset(take_top(body, 1)), buf);
        self.drawn.1 = take_top(body, count.min((height / 2).max(1)));
        let window = self.selection.window(count, self.drawn.1.height.into());
        let hidden = count - window.len();
        for (index, place) in window.zip(self.drawn.1.rows()) {
            let is_selected = !self.in_past && self.selection.selected(count) == Some(index);
            table.line(index, is_selected, theme).render(place, buf);
        }
        if hidden > 0 {
            Line::styled(format!("{hidden} more"), theme.faint)
                .render(inset(take_top(body, 1)), buf);
        }

        let rows = usize::from(body.height).saturating_sub(2 + LEAST_PAST.max(height / 4));
        let pane = self.selected().filter(|_| rows > 0).cloned().and_then(|status| {
            let unpublished = status.servers.iter().rfind(|server| server.url.is_none());
            let offer = unpublished.map(|server| server.port);
            self.offered = offer.map(|port| (status.id.clone(), port));
            rule(buf, take_top(body, 1), title(&status, offer, &settings), &settings);
            let area = take_top(body, rows);
            let words = instead_of_preview(&status);
            lines(buf, inset(area), &words);
            words.is_empty().then_some(area)
        });
        rule(buf, take_top(body, 1), vec![Span::styled("past sessions", theme.faint)], &settings);
        Layout { pane, ..Layout::default() }
    }

    /// Draws the status line, unless it is left to the past sessions, and whatever lies over `body`.
    pub fn draw_over(&mut self, buf: &mut Buffer, body: Rect, status: Rect, layout: &mut Layout) {
        use Action::{In, Pause, Quit, Start, Stop};
        let settings = &*self.settings;
        let width = inset(status).width;
        let line = match (&self.mode, &self.message) {
            (Mode::Confirming(_, name), _) => Some(confirmation(name, &settings.theme)),
            (Mode::AfterPrefix(seen, _), _) => {
                let request = self.request.open().filter(|open| Some(open.id) == *seen);
                Some(prefix_hints(
                    &request.map(|open| open.keys()).unwrap_or_default(),
                    width,
                    settings,
                ))
            }
            (_, Some(message)) => Some(message.line(width, settings)),
            _ if self.selected().is_none() => None,
            _ => Some(hint_line(&[In, Start, Stop, Pause, Quit], width, settings).right_aligned()),
        };
        if let Some(line) = line {
            blank(buf, status, settings.theme.bar);
            line.render(inset(status), buf);
        }
        layout
            .covers
            .extend(self.overlay.as_mut().map(|overlay| overlay.draw(buf, body, settings)));
        if let Some(prompt) = &self.prompt {
            layout.cursor = Some(prompt.draw(buf, status, &settings.theme));
        }
    }
}

/// The preview's title: the session's name, the `offer` to publish a port, and its servers' URLs.
fn title(status: &Status, offer: Option<u16>, settings: &Settings) -> Vec<Span<'static>> {
    let Settings { keymap, theme, .. } = settings;
    let mut title = vec![Span::styled(status.name.clone(), theme.heading)];
    if let Some((port, key)) = offer.zip(keymap.label(Action::Accept)) {
        let keys = Span::styled(format!("{} {key}", label(keymap.prefix)), theme.key);
        title.extend([" · ".into(), keys, format!(" publishes port {port}").into()]);
    }
    let urls = status.servers.iter().filter_map(|server| server.url.as_ref());
    title.extend(urls.map(|url| format!(" · {url}").into()));
    title
}

/// What to show for a session that has no screen to preview. Empty for one that has.
fn instead_of_preview(status: &Status) -> Vec<Line<'static>> {
    let words = match &status.ending {
        Some(ending) => {
            [vec![format!("It ended with exit code {}.", ending.code)], ending.recap.clone()]
                .concat()
        }
        None if status.foreground => {
            vec!["It is a `vetto run`, which keeps its own terminal.".into()]
        }
        None => Vec::new(),
    };
    let lines = words.iter().flat_map(|text| text.lines());
    lines.map(|line| crate::redact::escape(line).into_owned().into()).collect()
}
