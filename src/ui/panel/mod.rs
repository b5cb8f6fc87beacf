//! The event pane: five views of a session, and the pages that open from them.

mod draw;
mod items;
mod list;
mod page;

use std::time::Instant;

use ratatui::layout::{Position, Rect};

use super::action::Action;
use super::cursor::{Cursor, Motion};
use super::export::Export;
use super::view::item::{Item, Link};
use super::view::sheet::Entry;
use crate::state::{Filter, Select, SessionState};
use crate::store::Log;
#[cfg(target_os = "linux")]
pub use items::is_published;
pub use list::events;
use list::{List, Source};
use page::{Body, Page};

/// What is known of the session that is shown.
pub struct Facts<'a> {
    pub state: &'a SessionState,
    pub log: &'a Log,
    /// In a replay, how many rows have happened.
    pub reached: Option<usize>,
}

/// The views, as the actions that show them.
const TABS: [Action; 5] =
    [Action::Events, Action::Tree, Action::Files, Action::Network, Action::Policy];

pub struct Panel {
    tab: usize,
    /// For each view: its own list, then what was opened from it.
    pages: [Vec<Page>; TABS.len()],
    filter: Option<Filter>,
    /// The alarms that stay in sight below the events, and the count that they were chosen at.
    pinned: (Vec<Item>, u64),
    /// Where the last frame put the list, and the other things that a click can hit.
    list_area: Rect,
    targets: Vec<(Rect, Target)>,
}

#[derive(Clone)]
enum Target {
    Act(Action),
    Filter(Option<Filter>),
    Open(Link),
}

impl Panel {
    pub fn new(filter: Option<Filter>) -> Self {
        let view = |title, make| {
            vec![Page::list(title, Link::Itself, List::new(Source::State(make), Cursor::at_top()))]
        };
        let pages = [
            vec![Page::events(filter)],
            view("tree", items::tree),
            view("files", items::files),
            view("network", items::network),
            view("policy", items::policy),
        ];
        Self {
            tab: 0,
            pages,
            filter,
            pinned: Default::default(),
            list_area: Rect::ZERO,
            targets: Vec::new(),
        }
    }

    fn page(&self) -> &Page {
        let pages = &self.pages[self.tab];
        &pages[pages.len() - 1]
    }

    fn body(&mut self) -> &mut Body {
        let pages = &mut self.pages[self.tab];
        let last = pages.len() - 1;
        &mut pages[last].body
    }

    fn list(&self) -> Option<&List> {
        if let Body::List(list) = &self.page().body { Some(list) } else { None }
    }

    fn list_mut(&mut self) -> Option<&mut List> {
        if let Body::List(list) = self.body() { Some(list) } else { None }
    }

    /// Whether the session's events are shown, with nothing opened.
    pub fn on_timeline(&self) -> bool {
        self.tab == 0 && self.pages[0].len() == 1
    }

    pub fn following(&self) -> bool {
        self.list().is_some_and(|list| list.cursor.following())
    }

    /// Does a frame's worth of catching up. Returns when to go on, if more is left.
    pub fn catch_up(&mut self, facts: &Facts, now: Instant) -> Option<Instant> {
        self.list_mut()?.catch_up(facts, now)
    }

    /// The text that narrows the list, if a list is shown.
    pub fn search(&self) -> Option<&str> {
        self.list().map(List::search)
    }

    pub fn narrow(&mut self, text: &str) {
        if let Some(list) = self.list_mut() {
            list.narrow(text);
        }
    }

    /// Makes the events follow the end again.
    pub fn follow(&mut self) {
        if let Body::List(list) = &mut self.pages[0][0].body {
            list.cursor.follow();
        }
    }

    /// Moves the selection among the events to the log's `row`.
    pub fn select_row(&mut self, row: usize, facts: &Facts) {
        if let Body::List(list) = &mut self.pages[0][0].body {
            list.select_row(row, facts);
        }
    }

    /// What is selected, or else what the page is about.
    pub fn subject(&self, facts: &Facts) -> Link {
        let selected = self.list().and_then(|list| list.selected(facts));
        selected.map_or_else(|| self.page().about.clone(), |item| item.link)
    }

    /// The row of the event that is selected or opened.
    pub fn moment(&self, facts: &Facts) -> Option<usize> {
        match (self.list(), &self.page().about) {
            (Some(list), _) => list.selected_row(facts),
            (None, Link::Event(row)) => Some(*row),
            _ => None,
        }
    }

    fn set_filter(&mut self, filter: Option<Filter>) {
        (self.tab, self.filter, self.pages[0]) = (0, filter, vec![Page::events(filter)]);
    }

    /// Returns false if there was nothing to do.
    pub fn act(&mut self, action: Action, facts: &Facts) -> bool {
        let (current, shown) = (self.filter, self.on_timeline());
        let toggled = |filter| Some(filter).filter(|_| !(shown && current == Some(filter)));
        match action {
            Action::Denials => self.set_filter(toggled(Filter::Deny)),
            Action::Degraded => self.set_filter(toggled(Filter::Degraded)),
            Action::NextFilter => self.set_filter(Filter::next(current)),
            Action::NextDenial => return self.go_to_alarm(true, facts),
            Action::PreviousDenial => return self.go_to_alarm(false, facts),
            Action::In => match self.list().and_then(|list| list.selected(facts)) {
                Some(item) => self.open(&item, facts),
                None => return false,
            },
            Action::Out
                if self.search().is_some_and(|text| !text.is_empty())
                    && self.pages[self.tab].len() == 1 =>
            {
                let row = self.moment(facts);
                self.narrow("");
                if let Some(row) = row {
                    self.select_row(row, facts);
                }
            }
            Action::Out if self.pages[self.tab].len() > 1 => drop(self.pages[self.tab].pop()),
            _ => match (action.motion(), TABS.iter().position(|&tab| tab == action)) {
                (Some(motion), _) => self.go(motion, facts),
                (_, Some(tab)) => {
                    self.pages[tab].truncate(1);
                    self.tab = tab;
                }
                _ => return false,
            },
        }
        true
    }

    pub fn go(&mut self, motion: Motion, facts: &Facts) {
        match self.body() {
            Body::List(list) => list.go(motion, facts),
            Body::Sheet(sheet) => sheet.go(motion),
        }
    }

    /// Stays in a list of the state. From anywhere else, goes to the session's events.
    fn go_to_alarm(&mut self, forward: bool, facts: &Facts) -> bool {
        if let Some(list) = self.list_mut().filter(|list| !list.is_log()) {
            return list.go_to_alarm(forward);
        }
        let (log, opened) = (facts.log, self.list().is_none());
        let reached =
            facts.reached.filter(|_| self.on_timeline()).map(|rows| rows.saturating_sub(1));
        let here =
            reached.or(self.moment(facts).filter(|_| !self.following())).unwrap_or(log.len());
        let index = match forward {
            true => Some(log.rank(Select::Alarms, log.len().min(here + 1))),
            false => log.rank(Select::Alarms, here).checked_sub(1),
        };
        let Some(row) = index.and_then(|index| log.nth(Select::Alarms, index)) else {
            return false;
        };
        self.tab = 0;
        self.pages[0].truncate(1);
        self.select_row(row, facts);
        if self.moment(facts) != Some(row) {
            self.set_filter(None);
            self.select_row(row, facts);
        }
        if opened {
            self.act(Action::In, facts);
        }
        true
    }

    fn open(&mut self, item: &Item, facts: &Facts) {
        self.pages[self.tab].extend(Page::of(item, facts));
    }

    /// Opens `entries` as a page.
    pub fn show(&mut self, title: &str, entries: Vec<Entry>) {
        self.pages[self.tab].push(Page::sheet(title, Link::Itself, entries));
    }

    /// A first click selects a line, and a second opens it.
    pub fn click(&mut self, at: Position, facts: &Facts) {
        let (area, hit) = (self.list_area, self.targets.iter().find(|(area, _)| area.contains(at)));
        match hit.map(|(_, target)| target.clone()) {
            Some(Target::Act(action)) => drop(self.act(action, facts)),
            Some(Target::Filter(filter)) => self.set_filter(filter),
            Some(Target::Open(link)) => self.open(&Item::default().link(link), facts),
            None => {
                let Some(list) = self.list_mut().filter(|_| area.contains(at)) else { return };
                let len = list.len(facts);
                match list.cursor.row_at((at.y - area.y).into(), len) {
                    Some(index)
                        if list.cursor.selected(len) != Some(index) || list.cursor.following() =>
                    {
                        list.cursor.select(index, len);
                    }
                    Some(_) => drop(self.act(Action::In, facts)),
                    None => {}
                }
            }
        }
    }

    /// All of the page that is shown, not only what is in view.
    pub fn export(&mut self, facts: &Facts) -> Export {
        while self.list_mut().is_some_and(|list| list.scan(facts)) {}
        match self.body() {
            Body::List(list) if list.is_log() => Export::Rows(
                (0..list.len(facts)).filter_map(|index| list.row(index, facts)).collect(),
            ),
            Body::List(list) => Export::Text(list.items().iter().map(Item::text).collect()),
            Body::Sheet(sheet) => Export::Text(sheet.text()),
        }
    }
}
