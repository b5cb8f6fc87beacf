//! The widgets. All text that reaches them is redacted and escaped already.

#[cfg(target_os = "linux")]
pub mod diff;
pub mod help;
pub mod item;
#[cfg(target_os = "linux")]
pub mod running_table;
pub mod scrubber;
pub mod session_table;
pub mod sheet;
pub mod status;
pub mod step_line;
pub mod text;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::Settings;
use super::action::Action;

/// Empties `area` and gives it a background.
pub fn blank(buf: &mut Buffer, area: Rect, style: Style) {
    Clear.render(area, buf);
    buf.set_style(area, style);
}

/// Draws `lines` from the top of `area`, as far as they fit.
pub fn lines<'a>(buf: &mut Buffer, area: Rect, lines: impl IntoIterator<Item = &'a Line<'a>>) {
    area.rows().zip(lines).for_each(|(row, line)| line.render(row, buf));
}

/// `area` without a column at each side.
pub fn inset(area: Rect) -> Rect {
    area.inner(ratatui::layout::Margin::new(1, 0))
}

/// A line across `area` that starts with `title`.
pub fn rule(buf: &mut Buffer, area: Rect, title: Vec<Span>, settings: &Settings) {
    let border = |text: String| Span::styled(text, settings.theme.border);
    let rest = border(format!(" {}", "─".repeat(area.width.into())));
    let spans = [border("─ ".into())].into_iter().chain(title).chain([rest]);
    Line::from_iter(spans).render(area, buf);
}

/// A key and what it does, or nothing if the action has no key.
pub fn hint(action: Action, words: &str, settings: &Settings) -> Option<Line<'static>> {
    let key = Span::styled(settings.keymap.label(action)?, settings.theme.key);
    Some(Line::from(vec![key, format!(" {words}").into()]))
}

pub fn hints(actions: &[Action], settings: &Settings) -> Vec<Line<'static>> {
    actions.iter().filter_map(|&action| hint(action, action.info().hint, settings)).collect()
}

/// Puts `parts` side by side, starting a new line where the next would pass `columns`.
pub fn flow(parts: impl IntoIterator<Item = Line<'static>>, columns: u16) -> Vec<Line<'static>> {
    let mut lines: Vec<Line> = Vec::new();
    for part in parts {
        match lines
            .last_mut()
            .filter(|line| line.width() + 2 + part.width() <= usize::from(columns))
        {
            Some(line) => line.spans.extend(["  ".into()].into_iter().chain(part.spans)),
            None => lines.push(part),
        }
    }
    lines
}

/// As many of the hints for `actions` as fit on one line, always with that for the help.
pub fn hint_line(actions: &[Action], columns: u16, settings: &Settings) -> Line<'static> {
    let help = hints(&[Action::Help], settings);
    let room = columns.saturating_sub(help.first().map_or(0, |help| help.width() as u16 + 2));
    let first = flow(hints(actions, settings), room).into_iter().take(1);
    let first = first.filter(|line| line.width() <= usize::from(room));
    flow(first.chain(help), u16::MAX).pop().unwrap_or_default()
}
