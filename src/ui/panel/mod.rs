//! The event pane: six views of a session, and the pages that open from them.

mod draw;
mod items;
mod list;
mod page;
mod step_page;
mod steps;

use std::time::Instant;

use ratatui::layout::{Position, Rect};

use super::action::Action;
use super::selection::{Motion, Selection};

use super::view::item::{Item, Subject};
use super::view::sheet::Paragraph;
use crate::state::{Filter, RowSet, SessionState};
use crate::store::Log;
#[cfg(target_os = "linux")]
pub use items::is_published;
pub use list::events;
use list::{List, ListSource};
use page::{Page, PageContent};
pub use steps::Commands;

/// The session that is shown. The model reads rows from `log` on demand, and changes nothing here.
pub struct SessionData<'a> {
    pub state: &'a SessionState,
    /// The state after the last row, even where a replay has not come so far.
    pub whole: &'a SessionState,
    pub log: &'a Log,
    /// In a replay, how many rows have happened.
    pub reached: Option<usize>,
}

impl<'a> SessionData<'a> {
    #[cfg(target_os = "linux")]
    pub fn live(state: &'a SessionState, log: &'a Log) -> Self {
        Self { state, whole: state, log, reached: None }
    }
}

/// The content of a page, for saving to a file.
#[derive(Debug, PartialEq)]
pub enum Export {
    /// Rows of the log, saved as JSON lines.
    Rows(Vec<usize>),
    Text(Vec<String>),
}

/// The views, as the actions that show them.
const TABS: [Action; 6] =
    [Action::Steps, Action::Events, Action::Tree, Action::Files, Action::Network, Action::Policy];
const STEPS: usize = 0;
const EVENTS: usize = 1;

pub struct Panel {
    tab: usize,
    /// For each view: its own list, then what was opened from it.
    pages: [Vec<Page>; TABS.len()],
    filter: Option<Filter>,
    /// In a live session, the source of the steps' command lines.
    pub commands: Option<Commands>,
    /// The denials pinned below the events, and the total of denials when they were chosen.
    pinned: (Vec<Item>, u64),
    /// Where the last frame put the list, and the other things that a click can hit.
    list_area: Rect,
    targets: Vec<(Rect, ClickTarget)>,
}

#[derive(Clone)]
enum ClickTarget {
    Act(Action),
    Filter(Option<Filter>),
    Open(Subject),
}

impl Panel {
    pub fn new(filter: Option<Filter>) -> Self {
        let view = |title, make| {
            vec![Page::list(
                title,
                Subject::Itself,
                List::new(ListSource::State(make), Selection::at_top()),
            )]
        };
        let steps = List::new(ListSource::Steps(None), Selection::default());
        let pages = [
            vec![Page::list("steps", Subject::Itself, steps)],
            vec![Page::events(filter)],
            view("tree", items::tree),
            view("files", items::files),
            view("network", items::network),
            view("policy", items::policy),
        ];
        Self {
            tab: if filter.is_some() { EVENTS } else { STEPS },
            commands: None,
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

    fn body(&mut self) -> &mut PageContent {
        let pages = &mut self.pages[self.tab];
        let last = pages.len() - 1;
        &mut pages[last].body
    }

    fn list(&self) -> Option<&List> {
        if let PageContent::List(list) = &self.page().body { Some(list) } else { None }
    }

    fn list_mut(&mut self) -> Option<&mut List> {
        if let PageContent::List(list) = self.body() { Some(list) } else { None }
    }

    /// Whether the session's steps or events are shown, with nothing opened.
    pub fn on_timeline(&self) -> bool {
        self.tab <= EVENTS && self.pages[self.tab].len() == 1
    }

    pub fn on_steps(&self) -> bool {
        self.on_timeline() && self.tab == STEPS
    }

    fn on_events(&self) -> bool {
        self.on_timeline() && self.tab == EVENTS
    }

    /// The lists of the steps and of the events.
    fn timelines(&mut self) -> impl Iterator<Item = &mut List> {
        self.pages[..=EVENTS].iter_mut().filter_map(|pages| {
            if let PageContent::List(list) = &mut pages[0].body { Some(list) } else { None }
        })
    }

    /// The step that is selected or opened.
    pub fn selected_step(&self, data: &SessionData) -> Option<u32> {
        let opened = self.pages[self.tab].iter().map(|page| page.about.clone());
        opened.chain([self.subject(data)]).find_map(|subject| {
            if let Subject::Step(number) = subject { Some(number) } else { None }
        })
    }

    /// The step whose diff the driver should read and pass to [`Self::show_diff`].
    pub fn wanted_diff(&self) -> Option<u32> {
        match &self.page().body {
            PageContent::Step(page) if page.wants_diff() => Some(page.number),
            _ => None,
        }
    }

    pub fn show_diff(&mut self, diff: Vec<Paragraph>, data: &SessionData, now: Instant) {
        if let PageContent::Step(page) = self.body() {
            page.set_diff(diff);
        }
        self.refresh(data, now);
    }

    /// Has the steps listed anew, for a change that no event records.
    pub fn invalidate_steps(&mut self) {
        self.timelines().take(1).for_each(List::invalidate);
    }

    /// Switches the steps between their names and their command lines. Returns false unless the
    /// steps are shown.
    pub fn toggle_commands(&mut self) -> bool {
        let on_steps = self.on_steps();
        if let Some(commands) = self.commands.clone().filter(|_| on_steps) {
            self.timelines().for_each(|list| list.toggle_commands(&commands));
        }
        on_steps
    }

    pub fn following(&self) -> bool {
        self.list().is_some_and(|list| list.selection.following())
    }

    /// Does one frame's share of searching or rebuilding. Returns when to call again, if work is
    /// left.
    pub fn refresh(&mut self, data: &SessionData, now: Instant) -> Option<Instant> {
        let commands = self.commands.clone();
        if let PageContent::Step(page) = self.body() {
            page.refresh(data, commands.as_ref());
        }
        self.list_mut()?.refresh(data, now)
    }

    /// The text that narrows the list, if a list is shown.
    pub fn search(&self) -> Option<&str> {
        self.list().map(List::search)
    }

    pub fn set_search(&mut self, text: &str) {
        if let Some(list) = self.list_mut() {
            list.set_search(text);
        }
    }

    /// Makes the steps and the events follow the end again.
    pub fn follow(&mut self) {
        self.timelines().for_each(|list| list.selection.follow());
    }

    /// Moves the selection among the steps and the events to the log's `row`.
    pub fn select_row(&mut self, row: usize, data: &SessionData) {
        self.timelines().for_each(|list| list.select_row(row, data));
    }

    /// What is selected, or else what the page is about.
    pub fn subject(&self, data: &SessionData) -> Subject {
        let selected = self.list().and_then(|list| list.selected(data));
        selected.map_or_else(|| self.page().about.clone(), |item| item.link)
    }

    /// The row of the event that is selected or opened.
    pub fn selected_event(&self, data: &SessionData) -> Option<usize> {
        match (self.list(), &self.page().about) {
            (Some(list), _) => list.selected_row(data),
            (None, Subject::Event(row)) => Some(*row),
            _ => None,
        }
    }

    fn set_filter(&mut self, filter: Option<Filter>) {
        (self.tab, self.filter, self.pages[EVENTS]) = (EVENTS, filter, vec![Page::events(filter)]);
    }

    /// Returns false if there was nothing to do.
    pub fn act(&mut self, action: Action, data: &SessionData) -> bool {
        let (current, shown) = (self.filter, self.on_events());
        let toggled = |filter| if shown && current == Some(filter) { None } else { Some(filter) };
        match action {
            Action::Denials => self.set_filter(toggled(Filter::Deny)),
            Action::Degraded => self.set_filter(toggled(Filter::Degraded)),
            Action::NextFilter => self.set_filter(Filter::next(current)),
            Action::NextDenial => return self.go_to_alarm(true, data),
            Action::PreviousDenial => return self.go_to_alarm(false, data),
            Action::In if let Subject::Step(number) = self.page().about => {
                self.open(&Item::default().link(Subject::StepProcesses(number)), data);
            }
            Action::In => match self.list().and_then(|list| list.selected(data)) {
                Some(item) => self.open(&item, data),
                None => return false,
            },
            Action::Out
                if self.search().is_some_and(|text| !text.is_empty())
                    && self.pages[self.tab].len() == 1 =>
            {
                let row = self.selected_event(data);
                self.set_search("");
                if let Some(row) = row {
                    self.select_row(row, data);
                }
            }
            Action::Out if self.pages[self.tab].len() > 1 => drop(self.pages[self.tab].pop()),
            _ => match (action.motion(), TABS.iter().position(|&tab| tab == action)) {
                (Some(motion), _) => self.go(motion, data),
                (_, Some(tab)) => {
                    self.pages[tab].truncate(1);
                    self.tab = tab;
                }
                _ => return false,
            },
        }
        true
    }

    pub fn go(&mut self, motion: Motion, data: &SessionData) {
        match self.body() {
            PageContent::List(list) => list.go(motion, data),
            PageContent::Sheet(sheet) => sheet.go(motion),
            PageContent::Step(page) => page.sheet.go(motion),
        }
    }

    /// Selects the next or previous unexpected denial: within the tree, files or network view if
    /// one is shown, and otherwise among the session's events. Returns whether there is one.
    fn go_to_alarm(&mut self, forward: bool, data: &SessionData) -> bool {
        let on_timeline = self.on_timeline();
        if let Some(list) = self.list_mut().filter(|list| !list.is_log() && !on_timeline) {
            return list.go_to_alarm(forward);
        }
        let (log, opened) = (data.log, self.list().is_none());
        let here = match data.reached {
            Some(rows) if self.on_timeline() => rows.saturating_sub(1),
            _ if self.following() => log.len(),
            _ => self.selected_event(data).unwrap_or(log.len()),
        };
        let index = if forward {
            Some(log.rank(RowSet::Alarms, log.len().min(here + 1)))
        } else {
            log.rank(RowSet::Alarms, here).checked_sub(1)
        };
        let Some(row) = index.and_then(|index| log.nth(RowSet::Alarms, index)) else {
            return false;
        };
        self.tab = EVENTS;
        self.pages[EVENTS].truncate(1);
        self.select_row(row, data);
        if self.selected_event(data) != Some(row) {
            self.set_filter(None);
            self.select_row(row, data);
        }
        if opened {
            self.act(Action::In, data);
        }
        true
    }

    fn open(&mut self, item: &Item, data: &SessionData) {
        self.pages[self.tab].extend(Page::of(item, data));
    }

    /// Opens `entries` as a page.
    pub fn show(&mut self, title: &str, entries: Vec<Paragraph>) {
        self.pages[self.tab].push(Page::sheet(title, Subject::Itself, entries));
    }

    /// A first click selects a line, and a second opens it.
    pub fn click(&mut self, at: Position, data: &SessionData) {
        let (area, hit) = (self.list_area, self.targets.iter().find(|(area, _)| area.contains(at)));
        match hit.map(|(_, target)| target.clone()) {
            Some(ClickTarget::Act(action)) => drop(self.act(action, data)),
            Some(ClickTarget::Filter(filter)) => self.set_filter(filter),
            Some(ClickTarget::Open(link)) => self.open(&Item::default().link(link), data),
            None => {
                if !area.contains(at) {
                    return;
                }
                let Some(list) = self.list_mut() else { return };
                let len = list.len(data);
                match list.selection.row_at((at.y - area.y).into(), len) {
                    Some(index)
                        if list.selection.selected(len) != Some(index)
                            || list.selection.following() =>
                    {
                        list.selection.select(index, len);
                        list.leave_rule(true);
                    }
                    Some(_) => drop(self.act(Action::In, data)),
                    None => {}
                }
            }
        }
    }

    /// All of the page that is shown, not only what is in view.
    pub fn export(&mut self, data: &SessionData) -> Export {
        while self.list_mut().is_some_and(|list| list.scan(data)) {}
        match self.body() {
            PageContent::List(list) if list.is_log() => Export::Rows(
                (0..list.len(data)).filter_map(|index| list.row(index, data)).collect(),
            ),
            PageContent::List(list) => Export::Text(list.items().iter().map(Item::text).collect()),
            PageContent::Sheet(sheet) => Export::Text(sheet.text()),
            PageContent::Step(page) => Export::Text(page.sheet.text()),
        }
    }
}
