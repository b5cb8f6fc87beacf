//! The replay's timeline, with a mark wherever something was denied.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::ui::clock::Clock;
use crate::ui::theme::Theme;

#[derive(Default)]
pub struct Scrubber {
    /// Where the last frame put the bar.
    bar: Rect,
    length: Duration,
    denials: usize,
    /// For each cell of the bar, whether it holds a denial. Finding out reads the log.
    denied: Vec<bool>,
}

/// `0:07` or `1:02:03`.
fn digits(time: Duration) -> String {
    match time.as_secs() {
        secs @ ..3600 => format!("{}:{:02}", secs / 60, secs % 60),
        secs => format!("{}:{:02}:{:02}", secs / 3600, secs / 60 % 60, secs % 60),
    }
}

impl Scrubber {
    /// The last moment of a cell of the bar.
    fn end_of(&self, cell: u16) -> Duration {
        self.length / u32::from(self.bar.width) * u32::from(cell + 1)
    }

    /// The time that a click at `at` asks for.
    pub fn time_at(&self, at: Position) -> Option<Duration> {
        self.bar.contains(at).then(|| self.end_of(at.x - self.bar.x))
    }

    /// `denials_by` counts the denials up to a time.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        (position, length): (Duration, Duration),
        clock: &Clock,
        denials_by: impl Fn(Duration) -> usize,
        theme: &Theme,
    ) {
        let mode = if clock.playing() {
            "playing"
        } else if position >= length {
            "end"
        } else {
            "paused"
        };
        let whole = digits(length);
        let mut line = Line::from(vec![
            Span::styled(format!("{mode:<7} "), theme.heading),
            Span::styled(format!("{}x ", clock.speed()), theme.accent),
            format!("{:>1$}/{whole} ", digits(position), whole.len()).into(),
        ]);
        let lead = area.width.min(line.width() as u16);
        let bar = Rect { x: area.x + lead, width: area.width - lead, ..area };
        let denials = denials_by(length);
        if (bar, length, denials) != (self.bar, self.length, self.denials) {
            (self.bar, self.length, self.denials) = (bar, length, denials);
            let inner = (1..bar.width).map(|cell| denials_by(self.end_of(cell - 1)));
            let counts: Vec<_> = [0].into_iter().chain(inner).chain([denials]).collect();
            self.denied = counts.windows(2).map(|pair| pair[0] < pair[1]).collect();
        }
        let here = (1..bar.width).take_while(|cell| self.end_of(cell - 1) < position).count();
        line.extend(self.denied.iter().enumerate().map(|(cell, denied)| {
            match (cell == here, denied) {
                (true, true) => Span::styled("×", theme.alarm),
                (true, false) => Span::styled("●", theme.key),
                (false, true) => Span::styled("×", theme.danger),
                _ if cell < here => Span::styled("━", theme.accent),
                _ => Span::styled("─", theme.border),
            }
        }));
        line.render(area, buf);
    }
}
