//! The running sessions as a table, for the dashboard and for `vetto ps`.

use jiff::Timestamp;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::text::{cut_end, pad};
use crate::session::api::messages::{State, Status};
use crate::state::{Tone, duration, number};
use crate::ui::theme::Theme;

const HEADINGS: [&str; 9] =
    ["name", "agent", "branch", "state", "for", "changed", "denials", "project", "step"];
const MAX_WIDTH: usize = 40;
/// In a narrow table, the branch and the project shrink to make room for the step.
const SHRINKING: [usize; 2] = [2, 7];
/// In a narrower one these go in turn: the project, the changed files, the branch, the agent, the time.
const DISPENSABLE: [usize; 5] = [7, 5, 2, 1, 4];
const STEP: usize = 8;
const LEAST_STEP: usize = 16;

type Cells = [(String, Tone); HEADINGS.len()];

pub struct RunningTable {
    rows: Vec<Cells>,
    /// A column of width zero is left out.
    widths: [usize; HEADINGS.len()],
}

fn cells(status: &Status, now: Timestamp) -> Cells {
    let state = match (status.state, &status.ending) {
        (_, Some(ending)) => (format!("ended ({})", ending.code), Tone::Dim),
        (State::Ended, None) => ("ended".into(), Tone::Dim),
        (State::Asks, _) => ("asks".into(), Tone::Bad),
        (State::Working, _) => ("working".into(), Tone::Good),
        (State::Waiting, _) => ("waiting".into(), Tone::Warn),
        (State::Paused, _) => ("paused".into(), Tone::Warn),
    };
    let seconds = (now.as_second() - status.since.as_second()).max(0).unsigned_abs();
    let denials = match status.denials.tone() {
        Tone::Bad => (number(status.denials.alarms()), Tone::Bad),
        Tone::Good => ("0".into(), Tone::Dim),
        _ => ("no signal".into(), Tone::Warn),
    };
    let asked =
        status.requests.first().map(|request| format!("{} {}?", request.verb, request.target));
    [
        (status.name.clone(), Tone::Plain),
        (status.agent.clone(), Tone::Plain),
        (status.branch.clone().unwrap_or("-".into()), Tone::Plain),
        state,
        (duration(std::time::Duration::from_secs(seconds)).replace(".0s", "s"), Tone::Dim),
        (status.changed_files.map_or("unknown".into(), number), Tone::Plain),
        denials,
        (status.project.clone(), Tone::Dim),
        (asked.or(status.step.clone()).unwrap_or_default(), Tone::Plain),
    ]
}

impl RunningTable {
    pub fn new<'a>(
        statuses: impl IntoIterator<Item = &'a Status>,
        columns: usize,
        now: Timestamp,
    ) -> Self {
        let rows: Vec<_> = statuses.into_iter().map(|status| cells(status, now)).collect();
        let mut widths = HEADINGS.map(str::len);
        // The state and its time keep their places as they change.
        (widths[3], widths[4]) = (7, 7);
        for (column, (text, _)) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            widths[column] = widths[column].max(text.width().min(MAX_WIDTH));
        }
        let used = |widths: &[usize]| {
            widths[..STEP].iter().filter(|width| **width > 0).map(|width| width + 2).sum::<usize>()
        };
        for column in SHRINKING {
            let over = (used(&widths) + LEAST_STEP).saturating_sub(columns);
            widths[column] = widths[column].saturating_sub(over).max(widths[column].min(12));
        }
        for column in DISPENSABLE {
            if used(&widths) + LEAST_STEP > columns {
                widths[column] = 0;
            }
        }
        widths[STEP] = columns.saturating_sub(used(&widths)).min(200);
        Self { rows, widths }
    }

    /// `texts` in their columns, each with the gap that follows it.
    fn lay_out(&self, texts: [&str; HEADINGS.len()]) -> impl Iterator<Item = String> {
        texts.into_iter().zip(self.widths).enumerate().map(|(column, (text, width))| match width {
            0 => String::new(),
            _ if column == STEP => cut_end(text, width).into_owned(),
            _ => pad(text, width) + "  ",
        })
    }

    pub fn headings(&self) -> String {
        self.lay_out(HEADINGS).collect()
    }

    /// The headings and every row.
    pub fn text(&self) -> Vec<String> {
        let rows = self.rows.iter().map(|row| self.lay_out(texts(row)).collect::<String>());
        [self.headings()].into_iter().chain(rows).map(|line| line.trim_end().into()).collect()
    }

    pub(in crate::ui) fn line(&self, index: usize, selected: bool, theme: &Theme) -> Line<'static> {
        let row = &self.rows[index];
        let ink = |tone| match tone {
            Tone::Bad => theme.alarm,
            _ if selected => theme.selected,
            _ => theme.tone(tone),
        };
        let mut line = Line::from(Span::styled(if selected { ">" } else { " " }, ink(Tone::Plain)));
        for (text, (_, tone)) in self.lay_out(texts(row)).zip(row) {
            let (word, gap) = text.split_at(text.trim_end().len());
            line.extend([
                Span::styled(word.to_owned(), ink(*tone)),
                Span::styled(gap.to_owned(), ink(Tone::Plain)),
            ]);
        }
        line
    }
}

fn texts(row: &Cells) -> [&str; HEADINGS.len()] {
    row.each_ref().map(|(text, _)| text.as_str())
}
