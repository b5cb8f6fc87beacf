//! Reads a step's diff for the event pane, and carries out an undo once the user has confirmed it.

use std::time::Instant;

use crate::redact::{Redactor, escape};
use crate::session::undo::{PlannedUndo, Undoer};
use crate::state::{Tone, line_counts, word};
use crate::ui::action::Action;
use crate::ui::panel::SessionData;
use crate::ui::split_screen::{Message, SplitScreen};
use crate::ui::view::diff;
use crate::ui::view::help::Overlay;
use crate::ui::view::sheet::{Paragraph, Sheet};
use crate::undo::{DiffBody, FileDiff, Request, Selection};

/// The most files, and the most lines over all of them, in the diff of one step.
const MAX_FILES: usize = 200;
const MAX_LINES: usize = 10_000;
const OVERLAY_COLUMNS: u16 = 100;

pub struct UndoControl {
    undoer: Undoer,
    /// Absent in a replay until a diff needs it, since making one reads the project's secrets.
    redactor: Option<Redactor>,
    /// What the user is being asked to confirm.
    planned: Option<PlannedUndo>,
}

impl UndoControl {
    pub fn new(undoer: Undoer, redactor: Option<Redactor>) -> Self {
        Self { undoer, redactor, planned: None }
    }

    pub fn is_asking(&self) -> bool {
        self.planned.is_some()
    }

    fn redacted(&self, text: &str) -> String {
        self.redactor.clone().unwrap_or_default().redact(text).into_owned()
    }

    fn safe(&self, text: &str) -> String {
        escape(&self.redacted(text)).into_owned()
    }

    fn paragraphs(&self, lines: &[String]) -> Vec<Paragraph> {
        lines.iter().map(|line| Paragraph::Text(self.safe(line), Tone::Plain)).collect()
    }

    /// The diff of `step`, or why there is none.
    pub fn diff(&mut self, step: u32) -> Vec<Paragraph> {
        if self.redactor.is_none()
            && let Ok(Some(saved)) = self.undoer.saved(Selection::Step(step))
        {
            self.redactor = Some(self.undoer.redactor(&saved));
        }
        let files = match self.undoer.diff(step, MAX_FILES + 1) {
            Ok(files) => files,
            Err(error) => {
                return vec![Paragraph::Text(self.safe(&format!("No diff: {error}")), Tone::Warn)];
            }
        };
        let mut entries = Vec::new();
        for file in files.iter().take(MAX_FILES) {
            let room = MAX_LINES.saturating_sub(entries.len());
            entries.extend(self.file(file, room));
        }
        if files.len() > MAX_FILES || entries.len() >= MAX_LINES {
            entries.push(Paragraph::Text(
                format!("`vetto diff --step {step}` has the rest."),
                Tone::Warn,
            ));
        }
        entries
    }

    fn file(&self, file: &FileDiff, room: usize) -> Vec<Paragraph> {
        let path = file.path.strip_prefix(&self.undoer.places().project).unwrap_or(&file.path);
        let (path, counts) =
            (self.safe(&path.to_string_lossy()), line_counts(file.added, file.removed));
        let mut entries =
            vec![Paragraph::Heading(format!("{path}  {} {counts}", word(&file.kind)))];
        let remark = |text| Paragraph::Text(text, Tone::Dim);
        if let [Some(old), Some(new)] = file.modes
            && old != new
        {
            entries.push(remark(format!("mode {old:o} → {new:o}")));
        }
        match &file.body {
            DiffBody::Hunks(hunks) => {
                entries.extend(diff::paragraphs(
                    &self.redacted(&String::from_utf8_lossy(hunks)),
                    room,
                ));
            }
            DiffBody::Binary { .. } => entries.push(remark("not text".into())),
            DiffBody::NotShown(why) => {
                entries.push(remark(self.safe(&format!("not shown: {why}"))))
            }
        }
        entries.push(remark(String::new()));
        entries
    }

    /// Shows what `action` would do to the files, under `note`, and asks whether to go on.
    pub fn ask(
        &mut self,
        action: Action,
        note: &str,
        screen: &mut SplitScreen,
        data: &SessionData,
    ) -> Result<(), String> {
        let (question, planned) = match (action, screen.panel.selected_step(data)) {
            (Action::Redo, _) => {
                ("Take back the latest undo?".into(), self.undoer.plan_redo(false).map(Some))
            }
            (_, None) => return Err("select a step first".into()),
            (_, Some(step)) => {
                let (selection, later) = if action == Action::UndoFrom {
                    (Selection::From(step), " and all later ones")
                } else {
                    (Selection::Step(step), "")
                };
                // The plan's lines name a pushed branch, so the confirmation covers it.
                let request = Request { selection, move_shared: true, ..Request::default() };
                (format!("Undo step {step}{later}?"), self.undoer.plan(&request))
            }
        };
        let planned = planned.map_err(|error| self.safe(&error.to_string()))?;
        let lines = planned.as_ref().map(|planned| planned.plan.lines()).unwrap_or_default();
        let planned = planned.filter(|planned| !planned.plan.is_empty());
        if planned.is_none() && lines.is_empty() {
            return Err("there is nothing to take back".into());
        }
        let heading =
            if planned.is_some() { question + note } else { "Nothing can be taken back.".into() };
        let sheet =
            Sheet::new([vec![Paragraph::Heading(heading)], self.paragraphs(&lines)].concat());
        screen.overlay = Some(Overlay {
            asks: planned.is_some(),
            ..Overlay::new("undo", sheet, OVERLAY_COLUMNS)
        });
        self.planned = planned;
        Ok(())
    }

    /// Once the question has left the screen, applies the plan or drops it. Returns whether it did
    /// either.
    pub fn conclude(&mut self, screen: &mut SplitScreen, now: Instant) -> bool {
        let is_shown = screen.overlay.as_ref().is_some_and(|overlay| overlay.asks);
        let Some(planned) = self.planned.take_if(|_| !is_shown) else { return false };
        if !std::mem::take(&mut screen.confirmed) {
            screen.show_message(Message::new("nothing was changed", Tone::Plain), now);
            return true;
        }
        let lines = match self.undoer.apply(planned) {
            Ok(outcome) if outcome.is_complete() => {
                let done = if outcome.is_redo { "redone" } else { "undone" };
                let paths = crate::state::plural(outcome.restored, "path");
                screen.show_message(Message::new(format!("{done}: {paths}"), Tone::Good), now);
                return true;
            }
            Ok(outcome) => outcome.lines(),
            Err(error) => vec![error.to_string()],
        };
        screen.overlay =
            Some(Overlay::new("undo", Sheet::new(self.paragraphs(&lines)), OVERLAY_COLUMNS));
        true
    }
}
