//! A page of labelled text that wraps and scrolls: a detail view, the help, a diff.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::text::{pad, wrap};
use crate::state::Tone;
use crate::ui::selection::Motion;
use crate::ui::theme::Theme;

const MAX_LABEL_WIDTH: usize = 14;

#[derive(Clone, Debug)]
pub enum Paragraph {
    Heading(String),
    /// A label and its text.
    Field(String, String, Tone),
    Text(String, Tone),
    /// A line of a diff, after its line number and sign.
    Code(String, String, Tone),
}

#[derive(Clone, Debug, Default)]
pub struct Sheet {
    entries: Vec<Paragraph>,
    top: usize,
    /// The entries, wrapped for `area`.
    lines: Vec<Line<'static>>,
    area: Rect,
}

/// Wraps `entries` to `columns`, lazily.
pub fn lay_out<'a>(
    entries: &'a [Paragraph],
    columns: u16,
    theme: &'a Theme,
) -> impl Iterator<Item = Line<'static>> + 'a {
    let columns = usize::from(columns);
    let labels = entries.iter().map(|entry| match entry {
        Paragraph::Field(label, ..) => label.width(),
        _ => 0,
    });
    let indent = labels.max().unwrap_or(0).min(MAX_LABEL_WIDTH).min(columns / 3) + 2;
    entries.iter().flat_map(move |entry| {
        let is_code = matches!(entry, Paragraph::Code(..));
        let (mut label, indent, text, style): (&str, _, _, Style) = match entry {
            Paragraph::Heading(text) => ("", 0, text, theme.heading),
            Paragraph::Field(label, text, tone) => (label, indent, text, theme.tone(*tone)),
            Paragraph::Text(text, tone) => ("", 0, text, theme.tone(*tone)),
            Paragraph::Code(gutter, text, tone) => {
                (gutter, gutter.width(), text, theme.tone(*tone))
            }
        };
        let label_style = if is_code { theme.faint.patch(style) } else { theme.accent };
        wrap(text, columns.saturating_sub(indent)).into_iter().map(move |part| {
            let label = pad(std::mem::take(&mut label), indent);
            Line::from(vec![Span::styled(label, label_style), Span::styled(part.to_owned(), style)])
        })
    })
}

impl Sheet {
    pub fn new(entries: Vec<Paragraph>) -> Self {
        Self { entries, ..Self::default() }
    }

    /// Shows `entries` from the same line on.
    pub fn replace(&mut self, entries: Vec<Paragraph>) {
        (self.entries, self.area.width) = (entries, 0);
    }

    pub fn go(&mut self, motion: Motion) {
        let end = self.lines.len().saturating_sub(self.area.height.into());
        self.top = motion.apply(self.top, self.area.height.into()).min(end);
    }

    /// How many lines are below the last one drawn.
    pub fn below(&self) -> usize {
        self.lines.len().saturating_sub(self.top + usize::from(self.area.height))
    }

    pub fn text(&self) -> Vec<String> {
        let text = |entry: &Paragraph| match entry {
            Paragraph::Field(label, text, _) => format!("{label}: {text}"),
            Paragraph::Code(gutter, text, _) => format!("{gutter}{text}"),
            Paragraph::Heading(text) | Paragraph::Text(text, _) => text.clone(),
        };
        self.entries.iter().map(text).collect()
    }

    /// Wraps the entries to `columns`, and returns how many lines they take.
    pub fn wrap(&mut self, columns: u16, theme: &Theme) -> usize {
        if std::mem::replace(&mut self.area.width, columns) != columns {
            self.lines = lay_out(&self.entries, columns, theme).collect();
        }
        self.lines.len()
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, theme: &Theme) {
        self.wrap(area.width, theme);
        self.area = area;
        self.go(Motion::By(0));
        super::lines(buf, area, &self.lines[self.top..]);
    }
}
