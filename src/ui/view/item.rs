//! One line of a list. All but the steps have the same columns, so the eye learns them once.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::rule;
use super::step_line::StepLine;
use super::text::{fit, pad};
use crate::state::Tone;
use crate::ui::Settings;

/// What opening an item leads to.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Subject {
    /// Its own text, in full.
    #[default]
    Itself,
    /// The event in this row of the log.
    Event(usize),
    /// The process whose first event is in this row.
    Process(u64),
    /// The events that mention this path or host.
    Mentions(String),
    /// A server inside.
    Port(u16),
    /// The step with this number, its processes, or its events.
    Step(u32),
    StepProcesses(u32),
    StepEvents(u32),
}

#[derive(Clone, Debug, Default)]
pub enum Shape {
    /// The columns that most lists share.
    #[default]
    Columns,
    /// A line across the list, with the target and the time. It cannot be selected.
    Rule,
    Step(StepLine),
}

#[derive(Clone, Debug, Default)]
pub struct Item {
    pub time: Option<Timestamp>,
    /// The line above has the same time, so this one leaves it out.
    pub same_second: bool,
    /// Empty for a heading.
    pub verb: String,
    /// The program that acted, in lists that have such a column.
    pub who: Option<String>,
    /// The lines of a tree, before the target.
    pub branch: String,
    pub target: String,
    pub note: String,
    pub tone: Tone,
    pub link: Subject,
    pub shape: Shape,
}

impl Item {
    pub fn new(verb: impl Into<String>, target: impl Into<String>, tone: Tone) -> Self {
        Self { verb: verb.into(), target: target.into(), tone, ..Self::default() }
    }

    pub fn heading(text: impl Into<String>) -> Self {
        Self::new("", text, Tone::Plain)
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    pub fn link(self, link: Subject) -> Self {
        Self { link, ..self }
    }

    /// All of it, for a search or an export.
    pub fn text(&self) -> String {
        if let Shape::Step(step) = &self.shape {
            return step.text().trim().to_owned();
        }
        let Self { verb, branch, target, note, .. } = self;
        let who = self.who.as_ref().map(|who| format!("{who} ")).unwrap_or_default();
        format!("{verb:<9} {who}{branch}{target}  {note}").trim().to_owned()
    }

    pub fn draw(&self, buf: &mut Buffer, area: Rect, selected: bool, settings: &Settings) {
        let (theme, columns) = (&settings.theme, usize::from(area.width));
        match &self.shape {
            Shape::Columns => {}
            Shape::Rule => {
                let time =
                    self.time.map(|time| settings.zone.to_datetime(time).strftime(" · %H:%M"));
                let title =
                    self.target.clone() + &time.map(|time| time.to_string()).unwrap_or_default();
                return rule(buf, area, vec![Span::styled(title, theme.faint)], settings);
            }
            Shape::Step(step) => {
                return step
                    .line(columns, selected, self.tone == Tone::Dim, theme)
                    .render(area, buf);
            }
        }
        let alarm = self.tone == Tone::Bad;
        // A selected line is one block of colour: dim or coloured text would break it up.
        let ink = |style: Style| if selected { theme.selected } else { style };
        let body = ink(match self.tone {
            _ if self.verb.is_empty() => theme.heading,
            Tone::Dim | Tone::Bad => theme.tone(self.tone),
            _ => Style::new(),
        });
        let mut line =
            Line::from(Span::styled(if selected { ">" } else { " " }, ink(Style::new())));
        if columns >= 60
            && let Some(time) = self.time
        {
            let time = settings.zone.to_datetime(time).strftime("%H:%M:%S ").to_string();
            let time =
                if self.same_second && !selected && !alarm { pad("", time.len()) } else { time };
            line.push_span(Span::styled(time, ink(theme.faint)));
        }
        if !self.verb.is_empty() {
            line.push_span(match self.tone {
                Tone::Bad => Span::styled(format!("{:^8}", self.verb), theme.alarm),
                Tone::Plain => Span::styled(format!("{:<8}", self.verb), ink(theme.accent)),
                tone => Span::styled(format!("{:<8}", self.verb), ink(theme.tone(tone))),
            });
            line.push_span(Span::styled(" ", body));
        }
        if let Some(who) = &self.who {
            line.push_span(Span::styled(pad(who, (columns / 8).clamp(6, 15)) + " ", body));
        }
        line.push_span(Span::styled(&self.branch, ink(theme.faint)));
        let room = columns.saturating_sub(line.width());
        let target = fit(&self.target, room);
        let left = room - target.width().min(room);
        line.push_span(Span::styled(target, body));
        let note = if left >= self.note.width().min(10) + 2 { &self.note } else { "" };
        let faint = if alarm { Style::new() } else { theme.faint };
        line.push_span(Span::styled(pad(&format!("  {note}"), left.max(2)), ink(faint)));
        line.render(area, buf);
    }
}
