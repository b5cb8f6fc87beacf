//! A list that can be searched and moved through: rows of the log, or items made from the state.

use std::ops::Range;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::Facts;
use crate::state::{Select, SessionState, Tone};
use crate::store::{Query, Row};
use crate::ui::Settings;
use crate::ui::cursor::{Cursor, Motion};
use crate::ui::view::inset;
use crate::ui::view::item::{Item, Link};
use crate::ui::view::text::Paths;

/// How many rows of the log a search reads between two frames.
const SLICE: usize = 8192;
/// A live list is not made anew for this long per item, so that a long one leaves time for typing.
const REST_PER_ITEM: Duration = Duration::from_micros(50);

pub enum Source {
    /// The rows of `select` from `first` up to `last`; with `pid`, only those of that process.
    Log {
        select: Select,
        pid: Option<u32>,
        first: usize,
        last: Option<usize>,
    },
    State(fn(&SessionState) -> Vec<Item>),
}

impl Source {
    pub fn log(select: impl Into<Select>) -> Self {
        Self::Log { select: select.into(), pid: None, first: 0, last: None }
    }
}

pub struct List {
    source: Source,
    pub cursor: Cursor,
    search: String,
    /// How many rows `found` or `items` has taken into account.
    read: Option<usize>,
    found: Vec<u32>,
    items: Vec<Item>,
    made: Option<Instant>,
}

impl List {
    pub fn new(source: Source, cursor: Cursor) -> Self {
        Self {
            source,
            cursor,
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

    /// Keeps only what holds `text`.
    pub fn narrow(&mut self, text: &str) {
        (self.search, self.found) = (text.to_owned(), Vec::new());
        (self.read, self.made) = (None, None);
    }

    pub fn is_log(&self) -> bool {
        matches!(self.source, Source::Log { .. })
    }

    /// The set that the log's index gives with no search.
    fn indexed(&self) -> Option<Select> {
        match self.source {
            Source::Log { select, pid: None, .. } if self.search.is_empty() => Some(select),
            _ => None,
        }
    }

    /// Does a frame's worth of catching up. Returns when to go on, if more is left.
    pub fn catch_up(&mut self, facts: &Facts, now: Instant) -> Option<Instant> {
        let Source::State(make) = self.source else { return self.scan(facts).then_some(now) };
        let rows = Some(facts.state.rows as usize);
        if self.read != rows {
            let rested = self.made.map(|made| made + REST_PER_ITEM * self.items.len() as u32);
            if facts.reached.is_none() && rested > Some(now) {
                return rested;
            }
            (self.read, self.made) = (rows, Some(now));
            self.replace_items(make(facts.state));
        }
        None
    }

    /// Searches the next slice of the log. Returns whether more is left.
    pub fn scan(&mut self, facts: &Facts) -> bool {
        let (Source::Log { select, pid, first, last }, None) = (&self.source, self.indexed())
        else {
            return false;
        };
        let end = last.map_or(usize::MAX, |last| last + 1).min(facts.log.len());
        let from = self.read.unwrap_or(*first);
        let to = end.min(from + SLICE).max(from);
        // The log has whole paths, where the list shows short ones.
        let text = Paths::of(facts.state).long(&self.search);
        let found = facts.log.scan(&Query { select: *select, text, pid: *pid }, from..to);
        self.found.extend(found.into_iter().map(|row| row as u32));
        self.read = Some(to);
        to < end
    }

    /// Keeps the selection on its item, wherever that has moved.
    fn replace_items(&mut self, mut items: Vec<Item>) {
        let wanted = self.search.to_lowercase();
        items.retain(|item| wanted.is_empty() || item.text().to_lowercase().contains(&wanted));
        let chosen = self.cursor.selected(self.items.len()).filter(|&index| index > 0);
        let link =
            chosen.map(|index| &self.items[index].link).filter(|link| **link != Link::Itself);
        if let Some(index) = link.and_then(|link| items.iter().position(|item| item.link == *link))
            && !self.cursor.following()
        {
            self.cursor.select(index, items.len());
        }
        self.items = items;
    }

    pub fn len(&self, facts: &Facts) -> usize {
        match self.indexed() {
            Some(select) => facts.log.count(select),
            None => self.found.len() + self.items.len(),
        }
    }

    /// The log's row at `index` of the list.
    pub fn row(&self, index: usize, facts: &Facts) -> Option<usize> {
        match self.indexed() {
            Some(select) => facts.log.nth(select, index),
            None => self.found.get(index).map(|&row| row as usize),
        }
    }

    /// Selects the last of its rows up to the log's `row`.
    pub fn select_row(&mut self, row: usize, facts: &Facts) {
        let through = match self.indexed() {
            Some(select) => facts.log.rank(select, row + 1),
            None => self.found.partition_point(|&found| found as usize <= row),
        };
        self.cursor.select(through.saturating_sub(1), self.len(facts));
    }

    pub fn selected_row(&self, facts: &Facts) -> Option<usize> {
        self.row(self.cursor.selected(self.len(facts))?, facts)
    }

    pub fn selected(&self, facts: &Facts) -> Option<Item> {
        let index = self.cursor.selected(self.len(facts))?;
        self.items_at(index..index + 1, facts).pop()
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    fn items_at(&self, indexes: Range<usize>, facts: &Facts) -> Vec<Item> {
        match self.source {
            Source::State(_) => self.items.get(indexes).unwrap_or_default().to_vec(),
            Source::Log { .. } => events(indexes.map_while(|index| self.row(index, facts)), facts),
        }
    }

    /// Moves the selection. Going past the end follows it.
    pub fn go(&mut self, motion: Motion, facts: &Facts) {
        let len = self.len(facts);
        let at_end = self.cursor.selected(len) == len.checked_sub(1);
        self.cursor.go(motion, len);
        if motion == Motion::Bottom || self.is_log() && at_end && motion.apply(1, 2) > 1 {
            self.cursor.follow();
        }
    }

    /// Selects the next or the previous item that is an alarm, if there is one.
    pub fn go_to_alarm(&mut self, forward: bool) -> bool {
        let (len, alarm) = (self.items.len(), |&index: &usize| self.items[index].tone == Tone::Bad);
        let Some(here) = self.cursor.selected(len) else { return false };
        let next = if forward { (here + 1..len).find(alarm) } else { (0..here).rfind(alarm) };
        next.map(|index| self.cursor.select(index, len)).is_some()
    }

    /// Selects the first of the rows found so far that is an alarm.
    pub fn go_to_first_alarm(&mut self, facts: &Facts) {
        let before = |row: u32| facts.log.rank(Select::Alarms, row as usize);
        if let Some(index) = self.found.iter().position(|&row| before(row + 1) > before(row)) {
            self.cursor.select(index, self.found.len());
        }
    }

    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        marked: bool,
        facts: &Facts,
        settings: &Settings,
    ) {
        let len = self.len(facts);
        let selected = self.cursor.selected(len).filter(|_| marked);
        let (window, mut second) = (self.cursor.window(len, area.height.into()), None);
        let items = self.items_at(window.clone(), facts);
        for ((index, mut item), line) in window.zip(items).zip(area.rows()) {
            let own = item.time.map(|time| time.as_second());
            item.same_second = std::mem::replace(&mut second, own) == own;
            item.draw(buf, line, selected == Some(index), settings);
        }
        if len == 0 {
            let words = match self.source {
                _ if !self.search.is_empty() => "no match",
                Source::Log { select, .. } if facts.state.count(select).is_none() => {
                    "no signal: this was not watched"
                }
                _ if !facts.log.indexed() => "reading…",
                _ => "nothing recorded",
            };
            Line::styled(words, settings.theme.faint).render(inset(area), buf);
        }
    }
}

/// The log's `rows`, which ascend, as items. What a replay has not reached is faint, unless it is
/// an alarm.
pub fn events(rows: impl IntoIterator<Item = usize>, facts: &Facts) -> Vec<Item> {
    let paths = Paths::of(facts.state);
    let item = |(row, time, line): (usize, _, Row)| {
        let (said, event) = (line.describe(), line.event());
        let ahead = facts.reached.is_some_and(|reached| row >= reached) && said.tone != Tone::Bad;
        let proc = event.and_then(|event| event.proc.as_ref());
        let tone = if ahead { Tone::Dim } else { said.tone };
        Item {
            time: Some(event.map_or(time, |event| event.ts)),
            who: Some(proc.map(|proc| proc.comm.to_string()).unwrap_or_default()),
            note: match said.note.strip_prefix("to ") {
                Some(renamed) => format!("to {}", paths.short(renamed)),
                None => said.note,
            },
            link: Link::Event(row),
            ..Item::new(said.verb, paths.short(&said.target), tone)
        }
    };
    facts.log.rows(rows).into_iter().map(item).collect()
}
