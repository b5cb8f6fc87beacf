//! Reads a step's diff for the event pane, and carries out an undo once the user has confirmed it.
//! Each of these is a [`Job`], so the screen goes on meanwhile.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::job::Job;
use crate::redact::{Redactor, escape};
use crate::session::api::{Hold, Pauses};
use crate::session::undo::{PlannedUndo, Undoer};
use crate::state::{Tone, line_counts, word};
use crate::store::Waker;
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

/// The part that works on a job's thread.
struct Reader {
    undoer: Undoer,
    /// In a replay it is made when a diff needs it, since that reads the project's secrets.
    redactor: OnceLock<Redactor>,
}

/// A plan, and the pause that keeps it true.
struct Proposal {
    planned: Option<(PlannedUndo, Option<Hold>)>,
    entries: Vec<Paragraph>,
}

enum Stage {
    Idle,
    Planning(Job<Proposal>),
    /// The user is being asked to confirm this.
    Asking(Box<PlannedUndo>, Option<Hold>),
    /// Gives a message, or else what could not be done.
    Applying(Job<Result<String, Vec<Paragraph>>>),
}

pub struct UndoControl {
    reader: Arc<Reader>,
    waker: Waker,
    stage: Stage,
    /// The step whose diff is being read.
    diff: Option<(u32, Job<Vec<Paragraph>>)>,
}

impl Reader {
    fn redacted(&self, text: &str) -> String {
        self.redactor.get().cloned().unwrap_or_default().redact(text).into_owned()
    }

    fn safe(&self, text: &str) -> String {
        escape(&self.redacted(text)).into_owned()
    }

    fn paragraphs(&self, lines: &[String]) -> Vec<Paragraph> {
        lines.iter().map(|line| Paragraph::Text(self.safe(line), Tone::Plain)).collect()
    }

    /// The diff of `step`, or why there is none.
    fn diff(&self, step: u32) -> Vec<Paragraph> {
        if self.redactor.get().is_none()
            && let Ok(Some(saved)) = self.undoer.saved(Selection::Step(step))
        {
            self.redactor.get_or_init(|| self.undoer.redactor(&saved));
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

    /// Plans an undo of `selection`, or with none a redo.
    fn plan(
        &self,
        selection: Option<Selection>,
        question: String,
        hold: Option<Hold>,
    ) -> Result<Proposal, String> {
        let planned = match selection {
            // The plan's lines name a pushed branch, so the confirmation covers it.
            Some(selection) => {
                self.undoer.plan(&Request { selection, move_shared: true, ..Request::default() })
            }
            None => self.undoer.plan_redo(false).map(Some),
        };
        let planned = planned.map_err(|error| self.safe(&error.to_string()))?;
        let lines = planned.as_ref().map(|planned| planned.plan.lines()).unwrap_or_default();
        let planned = planned.filter(|planned| !planned.plan.is_empty());
        let question = match planned.as_ref().map(|it| &it.plan.steps) {
            Some(steps) if selection.is_none() && !steps.is_empty() => {
                format!("{question} It was of step {}.", crate::state::join(steps.iter().take(10)))
            }
            _ => question,
        };
        let heading = match &planned {
            Some(_) if hold.is_some() => question + " The agent is paused.",
            Some(_) => question,
            None if lines.is_empty() => return Err("there is nothing to take back".into()),
            None => "Nothing can be taken back.".into(),
        };
        let entries = [vec![Paragraph::Heading(heading)], self.paragraphs(&lines)].concat();
        Ok(Proposal { planned: planned.map(|planned| (planned, hold)), entries })
    }

    fn apply(&self, planned: PlannedUndo) -> Result<String, Vec<Paragraph>> {
        match self.undoer.apply(planned) {
            Ok(outcome) if outcome.is_complete() => {
                let done = if outcome.is_redo { "redone" } else { "undone" };
                Ok(format!("{done}: {}", crate::state::plural(outcome.restored, "path")))
            }
            Ok(outcome) => Err(self.paragraphs(&outcome.lines())),
            Err(error) => Err(self.paragraphs(&[error.to_string()])),
        }
    }
}

impl UndoControl {
    pub fn new(undoer: Undoer, redactor: Option<Redactor>, waker: Waker) -> Self {
        let redactor = redactor.map(OnceLock::from).unwrap_or_default();
        Self {
            reader: Arc::new(Reader { undoer, redactor }),
            waker,
            stage: Stage::Idle,
            diff: None,
        }
    }

    pub fn is_applying(&self) -> bool {
        matches!(self.stage, Stage::Applying(_))
    }

    /// Begins to plan what `action` would do to the files. A live session's `pauses` hold it still
    /// until that is done or declined.
    pub fn ask(
        &mut self,
        action: Action,
        pauses: Option<Arc<Pauses>>,
        screen: &SplitScreen,
        data: &SessionData,
    ) -> Result<(), String> {
        if !matches!(self.stage, Stage::Idle) {
            return Err("an undo is still under way".into());
        }
        let (selection, question) = match (action, screen.panel.selected_step(data)) {
            (Action::Redo, _) => (None, "Take back the latest undo?".into()),
            (_, None) => return Err("select a step first".into()),
            (Action::UndoFrom, Some(step)) => {
                (Some(Selection::From(step)), format!("Undo step {step} and all later ones?"))
            }
            (_, Some(step)) => (Some(Selection::Step(step)), format!("Undo step {step}?")),
        };
        let reader = self.reader.clone();
        let plan = move || reader.plan(selection, question, pauses.map(|pauses| pauses.hold()));
        self.stage = Stage::Planning(Job::start(&self.waker, plan));
        Ok(())
    }

    /// Drops a plan that has not been confirmed.
    pub fn cancel(&mut self) {
        if !self.is_applying() {
            self.stage = Stage::Idle;
        }
    }

    /// Shows a plan that is ready, and applies or drops one whose question has left the screen.
    /// Returns whether an undo has just ended.
    pub fn advance(&mut self, screen: &mut SplitScreen, now: Instant) -> bool {
        let overlay = |entries| Overlay::new("undo", Sheet::new(entries), OVERLAY_COLUMNS);
        let is_asked = screen.overlay.as_ref().is_some_and(|overlay| overlay.asks);
        let was_applying = self.is_applying();
        let mut message = None;
        self.stage = match std::mem::replace(&mut self.stage, Stage::Idle) {
            Stage::Planning(job) if let Some(result) = job.poll() => match result {
                Ok(Proposal { planned, entries }) => {
                    screen.overlay = Some(Overlay { asks: planned.is_some(), ..overlay(entries) });
                    planned
                        .map_or(Stage::Idle, |(planned, hold)| Stage::Asking(planned.into(), hold))
                }
                Err(reason) => {
                    message = Some(Message::new(reason, Tone::Warn));
                    Stage::Idle
                }
            },
            Stage::Asking(planned, hold) if !is_asked && std::mem::take(&mut screen.confirmed) => {
                message = Some(Message::new("restoring the files…", Tone::Plain));
                let reader = self.reader.clone();
                let apply = move || {
                    let _paused = hold;
                    Ok(reader.apply(*planned))
                };
                Stage::Applying(Job::start(&self.waker, apply))
            }
            Stage::Asking(..) if !is_asked => {
                message = Some(Message::new("nothing was changed", Tone::Plain));
                Stage::Idle
            }
            Stage::Applying(job) if let Some(result) = job.poll() => {
                screen.clear_message();
                match result {
                    Ok(Ok(done)) => message = Some(Message::new(done, Tone::Good)),
                    Ok(Err(entries)) => screen.overlay = Some(overlay(entries)),
                    Err(reason) => message = Some(Message::new(reason, Tone::Warn)),
                }
                Stage::Idle
            }
            unchanged => unchanged,
        };
        message.into_iter().for_each(|message| screen.show_message(message, now));
        was_applying && !self.is_applying()
    }

    /// The diff of `step`, once it has been read.
    pub fn diff(&mut self, step: u32) -> Option<Vec<Paragraph>> {
        self.diff.take_if(|(asked, _)| *asked != step);
        let (reader, waker) = (self.reader.clone(), &self.waker);
        let (_, job) = self
            .diff
            .get_or_insert_with(|| (step, Job::start(waker, move || Ok(reader.diff(step)))));
        let diff = job.poll()?.unwrap_or_else(|reason| vec![Paragraph::Text(reason, Tone::Warn)]);
        self.diff = None;
        Some(diff)
    }
}

/// A restore that has begun is finished, whatever becomes of the screen.
impl Drop for UndoControl {
    fn drop(&mut self) {
        if let Stage::Applying(job) = std::mem::replace(&mut self.stage, Stage::Idle) {
            job.wait();
        }
    }
}
