//! A session as a line of the browser's table.

use std::time::Duration;

use ratatui::text::{Line, Span};

use crate::policy::Observation;
use crate::state::{ChainStatus, Tone, duration};
use crate::store::history::{ListedSession, SessionStatus};
use crate::ui::Settings;
use crate::ui::theme::Theme;
use crate::ui::view::text::{PathShortener, number, pad};

const HEADINGS: [&str; 8] =
    ["started", "agent", "project", "took", "end", "denials", "chain", "protection"];
const CHAIN: usize = 6;

/// The width of each column. A column of width zero is left out.
pub struct Widths([usize; HEADINGS.len()]);

impl Widths {
    pub fn new(columns: u16) -> Self {
        let spare = usize::from(columns).saturating_sub(80);
        // A narrow table does without the year and the duration.
        let (date, took) = if spare < 30 { (11, 0) } else { (16, 7) };
        let (agent, project) = (7 + (spare / 12).min(9), 9 + (spare / 3).min(39));
        Self([date, agent, project, took, 10, 9, 10, 16 + spare])
    }

    fn columns<T>(&self, cells: [T; HEADINGS.len()]) -> impl Iterator<Item = (T, usize)> {
        cells.into_iter().zip(self.0).filter(|(_, width)| *width > 0)
    }

    pub fn headings(&self) -> String {
        self.columns(HEADINGS).map(|(name, width)| pad(name, width) + " ").collect()
    }
}

pub struct SessionRow {
    pub listed: ListedSession,
    /// The text of each column. The chain's is empty: it is checked only when the line is shown.
    cells: [(String, Tone); HEADINGS.len()],
}

impl SessionRow {
    pub fn new(listed: ListedSession, paths: &PathShortener, settings: &Settings) -> Self {
        let entry = &listed.entry;
        let end = match (listed.status, entry.exit_code) {
            (SessionStatus::Running, _) => ("running".into(), Tone::Good),
            (SessionStatus::Unfinished, _) => ("unfinished".into(), Tone::Warn),
            (SessionStatus::Pruned, _) => ("no log".into(), Tone::Dim),
            _ if entry.timed_out => ("timed out".into(), Tone::Warn),
            (_, Some(0)) => ("exit 0".into(), Tone::Dim),
            (_, Some(code)) => (format!("exit {code}"), Tone::Plain),
            (_, None) => ("ended".into(), Tone::Dim),
        };
        let denials = match entry.denials.tone() {
            Tone::Bad => (number(entry.denials.alarms()), Tone::Bad),
            Tone::Good => ("0".into(), Tone::Dim),
            _ => ("no signal".into(), Tone::Warn),
        };
        let watched = entry.observation.unwrap_or(Observation::Off);
        let mut badges = Vec::from_iter(entry.degraded.then(|| "degraded".to_owned()));
        badges.extend((entry.gaps > 0).then(|| format!("gaps: {}", entry.gaps)));
        badges.extend((watched != Observation::Full).then(|| format!("observation: {watched}")));
        let whole = badges.is_empty() && entry.tier.as_str() == "full";
        badges.push(format!("tier: {}", entry.tier));
        // The history has whole seconds.
        let took = |seconds| duration(Duration::from_secs(seconds)).replace(".0s", "s");
        let cells = [
            (settings.zone.to_datetime(entry.ts).strftime("%Y-%m-%d %H:%M").to_string(), Tone::Dim),
            (entry.agent.to_string(), Tone::Plain),
            (entry.with_name(paths.short(&entry.project.to_string())), Tone::Plain),
            (entry.duration_secs.map(took).unwrap_or_default(), Tone::Dim),
            end,
            denials,
            Default::default(),
            (badges.join("  "), if whole { Tone::Dim } else { Tone::Warn }),
        ];
        Self { listed, cells }
    }

    /// Whether any column or the id contains `wanted`, which must be in lower case.
    pub fn matches(&self, wanted: &str) -> bool {
        let cells = self.cells.iter().map(|(text, _)| text.as_str());
        let mut texts = cells.chain([self.listed.entry.session_id.as_str()]);
        wanted.is_empty() || texts.any(|text| text.to_lowercase().contains(wanted))
    }

    /// A session whose log is gone has no `chain`.
    pub fn line(
        &self,
        chain: Option<ChainStatus>,
        widths: &Widths,
        selected: bool,
        theme: &Theme,
    ) -> Line<'static> {
        let mut cells = self.cells.clone();
        let date = &mut cells[0].0;
        date.drain(..date.len().saturating_sub(widths.0[0]));
        if let Some(chain) = chain {
            cells[CHAIN] = (chain.to_string(), chain.tone());
        }
        let ink = |tone| if selected { theme.selected } else { theme.tone(tone) };
        let mut line = Line::from(Span::styled(if selected { ">" } else { " " }, ink(Tone::Plain)));
        for ((text, tone), width) in widths.columns(cells) {
            let (chip, plain) = match tone {
                Tone::Bad => (format!(" {text} "), String::new()),
                _ => (String::new(), text),
            };
            let rest = pad(&plain, width.saturating_sub(chip.len())) + " ";
            line.extend([Span::styled(chip, theme.alarm), Span::styled(rest, ink(tone))]);
        }
        line
    }
}
