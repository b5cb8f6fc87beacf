//! A page of the event pane, and which page each kind of item opens.

use super::Facts;
use super::list::{List, Source};
use crate::state::{Filter, Select, Tone};
use crate::ui::cursor::Cursor;
use crate::ui::view::item::{Item, Link};
use crate::ui::view::sheet::{Entry, Sheet};
use crate::ui::view::text::Paths;

pub enum Body {
    List(List),
    Sheet(Sheet),
}

/// A view, or something opened from one.
pub struct Page {
    pub title: String,
    pub about: Link,
    pub body: Body,
}

impl Page {
    pub fn list(title: &str, about: Link, list: List) -> Self {
        Self { title: title.to_owned(), about, body: Body::List(list) }
    }

    pub fn sheet(title: &str, about: Link, entries: Vec<Entry>) -> Self {
        Self { title: title.to_owned(), about, body: Body::Sheet(Sheet::new(entries)) }
    }

    pub fn events(filter: Option<Filter>) -> Self {
        Self::list("events", Link::Itself, List::new(Source::log(filter), Cursor::default()))
    }

    /// What `item` opens, unless that is no longer known.
    pub fn of(item: &Item, facts: &Facts) -> Option<Self> {
        match &item.link {
            Link::Event(row) => Self::event(*row, facts),
            Link::Process(id) => Self::process(*id, facts),
            Link::Mentions(text) => {
                let mut list = List::new(Source::log(None), Cursor::at_top());
                list.narrow(text);
                Some(Self::list(&item.target, item.link.clone(), list))
            }
            Link::Itself | Link::Port(_) => {
                let heading = format!("{} {}", item.verb, item.target).trim().to_owned();
                let entries =
                    vec![Entry::Heading(heading), Entry::Text(item.note.clone(), Tone::Plain)];
                Some(Self::sheet("detail", item.link.clone(), entries))
            }
        }
    }

    fn event(row: usize, facts: &Facts) -> Option<Self> {
        let line = facts.log.row(row)?;
        let said = line.describe();
        let summary = format!("{} {}", said.verb, Paths::of(facts.state).short(&said.target));
        let mut entries = vec![
            Entry::Text(summary, said.tone.max(Tone::Plain)),
            Entry::Text(String::new(), Tone::Plain),
        ];
        let details = line.detail().into_iter();
        entries.extend(details.map(|(label, text)| Entry::Fact(label, text, Tone::Plain)));
        Some(Self::sheet("detail", Link::Event(row), entries))
    }

    /// The events of a process, from its first alarm if it has one.
    fn process(id: u64, facts: &Facts) -> Option<Self> {
        let processes = &facts.state.processes;
        let process = processes.get(id)?;
        // The pid is this process's until another one starts with it.
        let successor = processes.iter().find(|next| next.pid == process.pid && next.row > id);
        let (first, last) = (id as usize, successor.map(|next| next.row as usize - 1));
        let source = Source::Log { select: Select::All, pid: Some(process.pid), first, last };
        let mut list = List::new(source, Cursor::at_top());
        if process.alarms > 0 {
            list.scan(facts);
            list.go_to_first_alarm(facts);
        }
        Some(Self::list(&process.comm.to_string(), Link::Process(id), list))
    }
}
