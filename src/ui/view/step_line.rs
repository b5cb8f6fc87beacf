//! A step's line in the steps view: its number, its mark, its name, and what came of it.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::text::{cut_end, pad};
use crate::state::Tone;
use crate::ui::theme::Theme;

/// Names up to this wide share a column, in a pane with room for it.
const NAME_COLUMN: usize = 18;
const SEPARATOR: &str = " · ";

#[derive(Clone, Debug)]
pub struct StepLine {
    pub number: String,
    pub mark: (&'static str, Tone),
    pub title: String,
    pub results: Vec<(String, Tone)>,
    /// The row in the log at which the step begins, and the one to which a replay goes for it.
    pub row: usize,
    pub moment: usize,
}

impl StepLine {
    pub fn text(&self) -> String {
        let results: Vec<_> = self.results.iter().map(|(text, _)| text.as_str()).collect();
        format!("{} {} {}  {}", self.number, self.mark.0, self.title, results.join(SEPARATOR))
    }

    /// The line in exactly `columns`. A step that a replay has not reached is `ahead`, and faint.
    pub fn line(
        &self,
        columns: usize,
        selected: bool,
        ahead: bool,
        theme: &Theme,
    ) -> Line<'static> {
        let style = |tone| match tone {
            _ if selected => theme.selected,
            Tone::Bad => theme.danger,
            _ if ahead => theme.faint,
            tone => theme.tone(tone),
        };
        let pointer = if selected { ">" } else { " " };
        let mut line = Line::from(vec![
            Span::styled(format!("{pointer}{} ", self.number), style(Tone::Dim)),
            Span::styled(format!("{} ", self.mark.0), style(self.mark.1)),
        ]);
        let room = columns.saturating_sub(line.width());
        // A long title gives way to the first result, and more so to an alarm.
        let reserved = self.results.first().map_or(0, |(text, tone)| {
            (text.width() + 2).min(if *tone == Tone::Bad { room * 2 / 3 } else { room * 2 / 5 })
        });
        let title = cut_end(&self.title, room - reserved);
        let column = if room >= 3 * NAME_COLUMN { NAME_COLUMN } else { 0 };
        line.push_span(Span::styled(pad(&title, title.width().max(column)), style(Tone::Plain)));
        for (index, (text, tone)) in self.results.iter().enumerate() {
            let gap = if index == 0 { "  " } else { SEPARATOR };
            let Some(left @ 2..) = columns.checked_sub(line.width() + gap.width()) else { break };
            line.push_span(Span::styled(gap, style(Tone::Dim)));
            line.push_span(Span::styled(cut_end(text, left).into_owned(), style(*tone)));
        }
        let rest = " ".repeat(columns.saturating_sub(line.width()));
        line.push_span(Span::styled(rest, if selected { theme.selected } else { Style::new() }));
        line
    }
}
