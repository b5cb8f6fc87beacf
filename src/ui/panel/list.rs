//! A list that can be searched and moved through: rows of the log, or items made from the state.

use std::ops::Range;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::SessionData;
use super::steps::{self, Commands};
use crate::state::{RowSet, SessionState, Tone};
use crate::store::{LogRow, RowQuery};
use crate::ui::Settings;
use crate::ui::selection::{Motion, Selection};
use crate::ui::view::inset;
use crate::ui::view::item::{Item, Shape, Subject};
use crate::ui::view::text::PathShortener;

/// How many rows of the log a search reads between two frames.
const SLICE: usize = 8192;
/// A live list is rebuilt no sooner than this much per item after the last time, so that rebuilding
/// a long list does not delay typing.
const REBUILD_DELAY_PER_ITEM: Duration = Duration::from_micros(50);

pub enum ListSource {
    /// The rows of `select` from `first` up to `last`; with `pids`, only those of these processes.
    Log {
        select: RowSet,
        pids: Option<Vec<u32>>,
        first: usize,
        last: Option<usize>,
    },
    State(fn(&SessionState) -> Vec<Item>),
    /// With `Commands`, each shows its command line.
    Steps(Option<Commands>),
    ProcessesOfStep(u32),
}

impl ListSource {
    pub fn log(select: impl Into<RowSet>) -> Self {
        Self::Log { select: select.into(), pids: None, first: 0, last: None }
    }
}

pub struct List {
    source: ListSource,
    pub selection: Selection,
    search: String,
    /// How many rows `found` or `items` has taken into account.
    read: Option<usize>,
    found: Vec<u32>,
    items: Vec<Item>,
    made: Option<Instant>,
}

impl List {
    pub fn new(source: ListSource, selection: Selection) -> Self {
        Self {
            source,
            selection,
            search: String::new(),
            read: None,
            found: Vec::new(),
            items: Vec::new(),
            made: None,
        }
    }

    pub fn search(&self) -> &str {
        &self.search
    }

    /// Shows only the items that contain `text`.
    pub fn set_search(&mut self, text: &str) {
        self.search = text.to_owned();
        self.invalidate();
    }

    /// Has the items made anew at the next refresh.
    pub fn invalidate(&mut self) {
        (self.read, self.made, self.found) = (None, None, Vec::new());
    }

    /// Switches a list of steps between their names and their command lines.
    pub fn toggle_commands(&mut self, commands: &Commands) {
        if let ListSource::Steps(shown) = &mut self.source {
            *shown = shown.is_none().then(|| commands.clone());
            self.invalidate();
        }
    }

    fn is_steps(&self) -> bool {
        matches!(self.source, ListSource::Steps(_))
    }

    pub fn is_log(&self) -> bool {
        matches!(self.source, ListSource::Log { .. })
    }

    /// The list's set of rows, if the log's index can give it without a search.
    fn indexed(&self) -> Option<RowSet> {
        match self.source {
            ListSource::Log { select, pids: None, .. } if self.search.is_empty() => Some(select),
            _ => None,
        }
    }

    /// Does one frame's share of searching or rebuilding. Returns when to call again, if work is
    /// left.
    pub fn refresh(&mut self, data: &SessionData, now: Instant) -> Option<Instant> {
        let rows = match self.source {
            ListSource::Log { .. } => return self.scan(data).then_some(now),
            ListSource::State(_) => Some(data.state.rows as usize),
            ListSource::Steps(_) | ListSource::ProcessesOfStep(_) => Some(data.whole.rows as usize),
        };
        if self.read != rows {
            let next_rebuild =
                self.made.map(|made| made + REBUILD_DELAY_PER_ITEM * self.items.len() as u32);
            if data.reached.is_none() && next_rebuild > Some(now) {
                return next_rebuild;
            }
            (self.read, self.made) = (rows, Some(now));
            self.replace_items(match &self.source {
                ListSource::Log { .. } => Vec::new(),
                ListSource::State(make) => make(data.state),
                ListSource::Steps(commands) => steps::list(data, commands.as_ref()),
                ListSource::ProcessesOfStep(number) => steps::processes(*number, data.whole),
            });
        }
        None
    }

    /// Searches the next slice of the log. Returns whether more is left.
    pub fn scan(&mut self, data: &SessionData) -> bool {
        let (ListSource::Log { select, pids, first, last }, None) = (&self.source, self.indexed())
        else {
            return false;
        };
        let end = last.map_or(usize::MAX, |last| last + 1).min(data.log.len());
        let from = self.read.unwrap_or(*first);
        let to = end.min(from + SLICE).max(from);
        // The log has whole paths, where the list shows short ones.
        let text = PathShortener::of(data.state).long(&self.search);
        let found =
            data.log.scan(&RowQuery { select: *select, text, pids: pids.clone() }, from..to);
        self.found.extend(found.into_iter().map(|row| row as u32));
        self.read = Some(to);
        to < end
    }

    /// Replaces the items, and keeps the selection on the same item if that has moved.
    fn replace_items(&mut self, mut items: Vec<Item>) {
        let wanted = self.search.to_lowercase();
        items.retain(|item| wanted.is_empty() || item.text().to_lowercase().contains(&wanted));
        let chosen = self.selection.selected(self.items.len()).filter(|&index| index > 0);
        let link =
            chosen.map(|index| &self.items[index].link).filter(|link| **link != Subject::Itself);
        if let Some(index) = link.and_then(|link| items.iter().position(|item| item.link == *link))
            && !self.selection.following()
        {
            self.selection.select(index, items.len());
        }
        self.items = items;
    }

    pub fn len(&self, data: &SessionData) -> usize {
        match self.indexed() {
            Some(select) => data.log.count(select),
            None => self.found.len() + self.items.len(),
        }
    }

    /// The log's row at `index` of the list.
    pub fn row(&self, index: usize, data: &SessionData) -> Option<usize> {
        match self.indexed() {
            Some(select) => data.log.nth(select, index),
            None if let Some(Item { shape: Shape::Step(step), .. }) = self.items.get(index) => {
                Some(step.moment)
            }
            None => self.found.get(index).map(|&row| row as usize),
        }
    }

    /// Selects the last item whose row in the log is at or before `row`.
    pub fn select_row(&mut self, row: usize, data: &SessionData) {
        if self.is_steps() {
            let begun = |item: &Item| matches!(&item.shape, Shape::Step(step) if step.row <= row);
            self.selection
                .select(self.items.iter().rposition(begun).unwrap_or(0), self.items.len());
            return self.leave_rule(true);
        }
        let through = match self.indexed() {
            Some(select) => data.log.rank(select, row + 1),
            None => self.found.partition_point(|&found| found as usize <= row),
        };
        self.selection.select(through.saturating_sub(1), self.len(data));
    }

    pub fn selected_row(&self, data: &SessionData) -> Option<usize> {
        self.row(self.selection.selected(self.len(data))?, data)
    }

    pub fn selected(&self, data: &SessionData) -> Option<Item> {
        let index = self.selection.selected(self.len(data))?;
        self.items_at(index..index + 1, data).pop()
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    fn items_at(&self, indexes: Range<usize>, data: &SessionData) -> Vec<Item> {
        match self.source {
            ListSource::Log { .. } => {
                events(indexes.map_while(|index| self.row(index, data)), data)
            }
            _ => {
                let mut items = self.items.get(indexes).unwrap_or_default().to_vec();
                for item in &mut items {
                    if let (Shape::Step(step), Some(reached)) = (&item.shape, data.reached)
                        && step.row >= reached
                    {
                        item.tone = Tone::Dim;
                    }
                }
                items
            }
        }
    }

    /// Moves the selection. Going past the end follows it.
    pub fn go(&mut self, motion: Motion, data: &SessionData) {
        let len = self.len(data);
        let at_end = self.selection.selected(len) == len.checked_sub(1);
        self.selection.go(motion, len);
        let (forward, grows) = (motion.apply(1, 2) > 1, self.is_log() || self.is_steps());
        self.leave_rule(forward);
        if motion == Motion::Bottom || grows && at_end && forward {
            self.selection.follow();
        }
    }

    /// Moves the selection off a prompt's line, which is always followed by a step.
    pub fn leave_rule(&mut self, forward: bool) {
        if let Some(index) = self.selection.selected(self.items.len())
            && matches!(self.items[index].shape, Shape::Rule)
        {
            let next = if forward || index == 0 { index + 1 } else { index - 1 };
            self.selection.select(next, self.items.len());
        }
    }

    /// Selects the next or the previous item that is an alarm, if there is one.
    pub fn go_to_alarm(&mut self, forward: bool) -> bool {
        let (len, alarm) = (self.items.len(), |&index: &usize| self.items[index].tone == Tone::Bad);
        let Some(here) = self.selection.selected(len) else { return false };
        let next = if forward { (here + 1..len).find(alarm) } else { (0..here).rfind(alarm) };
        let Some(index) = next else { return false };
        self.selection.select(index, len);
        true
    }

    /// Selects the first of the rows found so far that is an alarm.
    pub fn go_to_first_alarm(&mut self, data: &SessionData) {
        let before = |row: u32| data.log.rank(RowSet::Alarms, row as usize);
        if let Some(index) = self.found.iter().position(|&row| before(row + 1) > before(row)) {
            self.selection.select(index, self.found.len());
        }
    }

    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        marked: bool,
        data: &SessionData,
        settings: &Settings,
    ) {
        let len = self.len(data);
        let selected = if marked { self.selection.selected(len) } else { None };
        let (window, mut second) = (self.selection.window(len, area.height.into()), None);
        let items = self.items_at(window.clone(), data);
        for ((index, mut item), line) in window.zip(items).zip(area.rows()) {
            let own = item.time.map(|time| time.as_second());
            item.same_second = std::mem::replace(&mut second, own) == own;
            item.draw(buf, line, selected == Some(index), settings);
        }
        if len == 0 {
            let words = match self.source {
                _ if !self.search.is_empty() => "no match",
                ListSource::Log { select, .. } if data.state.count(select).is_none() => {
                    "no signal: this was not watched"
                }
                _ if !data.log.indexed() => "reading…",
                ListSource::Steps(_) if !data.is_over() => "no step yet",
                _ => "nothing recorded",
            };
            Line::styled(words, settings.theme.faint).render(inset(area), buf);
        }
    }
}

/// The log's `rows`, which ascend, as items. What a replay has not reached is faint, unless it is
/// an alarm.
pub fn events(rows: impl IntoIterator<Item = usize>, data: &SessionData) -> Vec<Item> {
    let paths = PathShortener::of(data.state);
    let item = |(row, time, line): (usize, _, LogRow)| {
        let (description, event) = (line.describe(), line.event());
        let ahead =
            data.reached.is_some_and(|reached| row >= reached) && description.tone != Tone::Bad;
        let proc = event.and_then(|event| event.proc.as_ref());
        let tone = if ahead { Tone::Dim } else { description.tone };
        Item {
            time: Some(event.map_or(time, |event| event.ts)),
            who: Some(proc.map(|proc| proc.comm.to_string()).unwrap_or_default()),
            note: match description.note.strip_prefix("to ") {
                Some(renamed) => format!("to {}", paths.short(renamed)),
                None => description.note,
            },
            link: Subject::Event(row),
            ..Item::new(description.verb, paths.short(&description.target), tone)
        }
    };
    data.log.rows(rows).into_iter().map(item).collect()
}
