//! The page of one step: what it ran, how it ended, and its diff.

use super::SessionData;
use super::steps::Commands;
use crate::state::{Step, Tone, duration, join, number};
use crate::ui::view::sheet::{Paragraph, Sheet};
use crate::ui::view::text::PathShortener;

pub struct StepPage {
    pub number: u32,
    pub sheet: Sheet,
    /// The step as the sheet shows it.
    shown: Option<Step>,
    /// Absent until the driver has read it, and again once the step has changed more.
    diff: Option<Vec<Paragraph>>,
}

impl StepPage {
    pub fn new(number: u32) -> Self {
        Self { number, sheet: Sheet::default(), shown: None, diff: None }
    }

    pub fn wants_diff(&self) -> bool {
        self.diff.is_none() && self.shown.as_ref().is_some_and(|step| step.changes.is_some())
    }

    /// The next refresh shows it.
    pub fn set_diff(&mut self, diff: Vec<Paragraph>) {
        (self.diff, self.shown) = (Some(diff), None);
    }

    pub fn refresh(&mut self, data: &SessionData, commands: Option<&Commands>) {
        let Some(step) = data.whole.steps.get(self.number) else { return };
        match &self.shown {
            Some(shown) if shown == step => return,
            Some(shown) if shown.changes != step.changes => self.diff = None,
            _ => {}
        }
        let command = commands.and_then(|of| of(self.number));
        let mut entries = facts(step, command, data);
        entries.push(Paragraph::Text(String::new(), Tone::Plain));
        entries.extend(changes(step, self.diff.as_deref(), data.whole.saves_content()));
        self.sheet.replace(entries);
        self.shown = Some(step.clone());
    }
}

fn facts(step: &Step, command: Option<String>, data: &SessionData) -> Vec<Paragraph> {
    let mut entries = vec![Paragraph::Heading(command.unwrap_or_else(|| step.title()))];
    let alarm = if step.is_alarming() { Tone::Bad } else { Tone::Dim };
    entries.extend(
        step.destruction().into_iter().map(|what| Paragraph::Text(format!("! {what}"), alarm)),
    );
    let mut add = |label: &str, text: String, tone| {
        entries.extend((!text.is_empty()).then(|| Paragraph::Field(label.into(), text, tone)));
    };
    let took = step.took().map(|took| format!(" after {}", duration(took))).unwrap_or_default();
    add("result", step.ending(data.is_over()) + &took, Tone::Plain);
    add("undo", if step.undone { "undone" } else { "" }.into(), Tone::Good);
    if let Some(denial) = &step.first_denial {
        let target = PathShortener::of(data.whole).short(&denial.target.to_string());
        let more = (step.denials > 1).then(|| format!(" and {} more", number(step.denials - 1)));
        add("denied", target + &more.unwrap_or_default(), Tone::Bad);
    }
    let more_hosts = (step.hosts.omitted > 0).then(|| "…".to_owned());
    add("hosts", join(step.hosts.iter().map(ToString::to_string).chain(more_hosts)), Tone::Plain);
    add("port", join(step.port), Tone::Plain);
    let Some(changes) = &step.changes else { return entries };
    for change in &changes.refs {
        let was = change.from.as_ref().map(|from| format!(" (was {from})")).unwrap_or_default();
        add("ref", change.words() + &was, Tone::Plain);
    }
    add("index", if changes.staged { "changed" } else { "" }.into(), Tone::Plain);
    changes
        .folders
        .iter()
        .for_each(|folder| add("folder", folder.words() + ", not saved", Tone::Plain));
    for file in &changes.unsaved {
        add("not saved", format!("{}: {}", file.path, file.cause), Tone::Warn);
    }
    entries
}

/// The diff, or what the record says in its place.
fn changes(step: &Step, diff: Option<&[Paragraph]>, saves_content: bool) -> Vec<Paragraph> {
    let remark = |text: &str| Paragraph::Text(text.into(), Tone::Dim);
    let mut entries = diff.unwrap_or_default().to_vec();
    let has_files = entries.iter().any(|entry| matches!(entry, Paragraph::Heading(_)));
    match &step.changes {
        Some(_) if has_files => {}
        Some(changes) => {
            entries.extend(
                changes.files.iter().map(|file| Paragraph::Text(file.words(), Tone::Plain)),
            );
        }
        None if saves_content => entries.push(remark("It changed no file.")),
        None if step.attempted.is_empty() => entries.push(remark("No change to a file was seen.")),
        None => {
            entries.push(remark("Undo was off, so there is no diff. It tried to change:"));
            entries.extend(
                step.attempted.iter().map(|file| Paragraph::Text(file.words(), Tone::Plain)),
            );
            entries.extend(
                (step.attempted.omitted > 0).then(|| remark("and more, which its events list")),
            );
        }
    }
    entries
}
