//! A page of the event pane, and which page each kind of item opens.

use super::SessionData;
use super::list::{List, ListSource};
use super::step_page::StepPage;
use super::steps;
use crate::state::{Filter, RowSet, Tone};
use crate::ui::selection::Selection;
use crate::ui::view::item::{Item, Subject};
use crate::ui::view::sheet::{Paragraph, Sheet};
use crate::ui::view::text::PathShortener;

pub enum PageContent {
    List(List),
    Sheet(Sheet),
    Step(Box<StepPage>),
}

/// A view, or something opened from one.
pub struct Page {
    pub title: String,
    pub about: Subject,
    pub body: PageContent,
}

impl Page {
    pub fn list(title: &str, about: Subject, list: List) -> Self {
        Self { title: title.to_owned(), about, body: PageContent::List(list) }
    }

    pub fn sheet(title: &str, about: Subject, entries: Vec<Paragraph>) -> Self {
        Self { title: title.to_owned(), about, body: PageContent::Sheet(Sheet::new(entries)) }
    }

    pub fn events(filter: Option<Filter>) -> Self {
        Self::list(
            "events",
            Subject::Itself,
            List::new(ListSource::log(filter), Selection::default()),
        )
    }

    /// The page that `item` opens. `None` if its event or process is no longer known.
    pub fn of(item: &Item, data: &SessionData) -> Option<Self> {
        match &item.link {
            Subject::Event(row) => Self::event(*row, data),
            Subject::Process(id) => Self::process(*id, data),
            Subject::Step(number) => {
                let body = PageContent::Step(StepPage::new(*number).into());
                Some(Self { title: format!("step {number}"), about: item.link.clone(), body })
            }
            Subject::StepProcesses(number) => {
                let list = List::new(ListSource::ProcessesOfStep(*number), Selection::at_top());
                Some(Self::list("processes", item.link.clone(), list))
            }
            Subject::StepEvents(number) => {
                let step = data.whole.steps.get(*number)?;
                let (first, pids) = (step.row as usize, steps::pids(step, data.whole));
                let last = (!step.is_open(data.is_over())).then_some(step.last_row as usize);
                let source = ListSource::Log { select: RowSet::All, pids, first, last };
                Some(Self::list(
                    "events",
                    item.link.clone(),
                    List::new(source, Selection::at_top()),
                ))
            }
            Subject::Mentions(text) => {
                let mut list = List::new(ListSource::log(None), Selection::at_top());
                list.set_search(text);
                Some(Self::list(&item.target, item.link.clone(), list))
            }
            Subject::Itself | Subject::Port(_) => {
                let heading = format!("{} {}", item.verb, item.target).trim().to_owned();
                let entries = vec![
                    Paragraph::Heading(heading),
                    Paragraph::Text(item.note.clone(), Tone::Plain),
                ];
                Some(Self::sheet("detail", item.link.clone(), entries))
            }
        }
    }

    fn event(row: usize, data: &SessionData) -> Option<Self> {
        let line = data.log.row(row)?;
        let description = line.describe();
        let summary = format!(
            "{} {}",
            description.verb,
            PathShortener::of(data.state).short(&description.target)
        );
        let mut entries = vec![
            Paragraph::Text(summary, description.tone.max(Tone::Plain)),
            Paragraph::Text(String::new(), Tone::Plain),
        ];
        let details = line.detail().into_iter();
        entries.extend(details.map(|(label, text)| Paragraph::Field(label, text, Tone::Plain)));
        Some(Self::sheet("detail", Subject::Event(row), entries))
    }

    /// The events of a process, from its first alarm if it has one.
    fn process(id: u64, data: &SessionData) -> Option<Self> {
        let processes =
            &if data.state.processes.get(id).is_some() { data.state } else { data.whole }.processes;
        let process = processes.get(id)?;
        // The pid is this process's until another one starts with it.
        let successor = processes.iter().find(|next| next.pid == process.pid && next.row > id);
        let (first, last) = (id as usize, successor.map(|next| next.row as usize - 1));
        let source =
            ListSource::Log { select: RowSet::All, pids: Some(vec![process.pid]), first, last };
        let mut list = List::new(source, Selection::at_top());
        if process.alarms > 0 {
            list.scan(data);
            list.go_to_first_alarm(data);
        }
        Some(Self::list(&process.comm.to_string(), Subject::Process(id), list))
    }
}
