//! What was done and what changed: the part with which every report leads.

use std::collections::BTreeMap;

use super::Report;
use super::document::{Section, cells};
use crate::event::Operational;
use crate::event::meta::{ChangeKind, FileChange, StepChanged};
use crate::state::{Step, join, line_counts, number, plural, word};

/// The most steps that are printed to a terminal.
const TERMINAL_STEPS: usize = 200;

/// What the steps that were not undone did to one path.
struct PathHistory {
    first: ChangeKind,
    last: ChangeKind,
    added: u64,
    removed: u64,
    steps: Vec<u32>,
}

impl PathHistory {
    /// The change over all steps. `None` for a file that one step made and another deleted.
    fn kind(&self) -> Option<ChangeKind> {
        match (self.first, self.last) {
            (ChangeKind::Created, ChangeKind::Deleted) => None,
            (ChangeKind::Created, _) => Some(ChangeKind::Created),
            (_, ChangeKind::Deleted) => Some(ChangeKind::Deleted),
            (first, last) => Some(if first == last { last } else { ChangeKind::Modified }),
        }
    }
}

impl Report {
    fn is_over(&self) -> bool {
        !self.chain.running
    }

    /// The changes of the steps that were not undone.
    fn changes(&self) -> impl Iterator<Item = &StepChanged> {
        self.steps.iter().filter(|step| !step.undone).filter_map(|step| step.changes.as_deref())
    }

    fn changed_paths(&self) -> BTreeMap<&Operational, PathHistory> {
        let mut paths = BTreeMap::new();
        for changes in self.changes() {
            for FileChange { path, kind, added, removed, .. } in &changes.files {
                let new = PathHistory {
                    first: *kind,
                    last: *kind,
                    added: 0,
                    removed: 0,
                    steps: Vec::new(),
                };
                let history = paths.entry(path).or_insert(new);
                history.last = *kind;
                history.added = history.added.saturating_add(*added);
                history.removed = history.removed.saturating_add(*removed);
                history.steps.push(changes.step);
            }
        }
        paths.retain(|_, history| history.kind().is_some());
        paths
    }

    /// How many changed files the steps count but do not list.
    fn unlisted_changes(&self) -> u64 {
        let unlisted = |step: &StepChanged| step.file_count.saturating_sub(step.files.len() as u64);
        self.changes().map(unlisted).fold(0, u64::saturating_add)
    }

    /// Such as `7 steps, 3 files changed, main → 3fa9c1e`. `None` if no step was seen.
    pub(super) fn work_done(&self) -> Option<String> {
        if self.steps.total() == 0 {
            return None;
        }
        let mut parts = vec![plural(self.steps.total(), "step")];
        match self.unlisted_changes().saturating_add(self.changed_paths().len() as u64) {
            0 => {}
            files => parts.push(format!("{} changed", plural(files, "file"))),
        }
        let moved = self.changes().flat_map(|changes| &changes.refs);
        let latest: BTreeMap<_, _> = moved.map(|change| (&change.name, change)).collect();
        parts.extend(latest.values().take(2).map(|change| change.words()));
        match Vec::from_iter(self.steps.iter().filter(|step| step.undone)).as_slice() {
            [] => {}
            [step] => parts.push(format!("step {} undone", step.number)),
            undone => parts.push(format!("{} undone", undone.len())),
        }
        Some(join(parts))
    }

    /// The steps that destroyed something and were not undone.
    pub(super) fn destructive_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.is_alarming())
    }

    /// The command that brings back what `step` destroyed here. None does for a force push.
    pub(super) fn undo_command(&self, step: &Step) -> Option<String> {
        let applies = step.changes.as_ref().is_some_and(|changes| changes.is_destructive());
        applies.then(|| format!("vetto undo {} --step {}", self.argument, step.number))
    }

    /// Such as `step 15 (git clean -f -d): deleted notes.md, not in git`.
    pub(super) fn destruction(&self, step: &Step) -> String {
        format!("step {} ({:.60}): {}", step.number, step.title(), step.destruction().join("; "))
    }
}

pub(super) fn steps(report: &Report) -> Section {
    let row = |step: &Step| {
        let results = step.results(report.is_over(), |path| report.shorten(path).to_string());
        let results: Vec<_> = results.into_iter().map(|(text, _)| text).collect();
        let prompt = if step.prompt > 0 { step.prompt.to_string() } else { String::new() };
        let (mark, _) = step.mark(report.is_over());
        cells![format!("{} {mark}", step.number), step.title(), results.join(" · "), prompt]
    };
    let unseen = report.processes.is_none();
    let section = Section { terminal_rows: Some(TERMINAL_STEPS), ..Section::new("Steps") }
        .note(
            unseen.then(|| {
                "No signal: not every process was observed, so steps may be missing.".into()
            }),
        )
        .note((report.steps.total() == 0 && !unseen).then(|| "None.".into()))
        .note((report.steps.omitted > 0).then(|| {
            format!("{} earlier ones can be found only in the log.", number(report.steps.omitted))
        }));
    let rows = report.steps.iter().map(row);
    if report.steps.iter().any(|step| step.prompt > 0) {
        section.table(["Step", "Command", "Result", "Prompt"], rows, 0)
    } else {
        section.table(["Step", "Command", "Result"], rows.map(|[a, b, c, _]| [a, b, c]), 0)
    }
}

pub(super) fn changes(report: &Report) -> Section {
    let files = report.changed_paths().into_iter().map(|(path, history)| {
        let lines = line_counts(history.added, history.removed);
        cells![word(&history.kind()), report.shorten(path), lines, join(&history.steps)]
    });
    let folders = report.changes().flat_map(|changes| {
        changes.folders.iter().map(|folder| cells![folder.path, number(folder.files), changes.step])
    });
    let refs = report.changes().flat_map(|changes| {
        changes.refs.iter().map(|change| {
            let value =
                |value: &Option<Operational>| value.clone().unwrap_or_else(|| "none".into());
            cells![change.name, value(&change.from), value(&change.to), changes.step]
        })
    });
    let unsaved = report.changes().flat_map(|changes| {
        changes
            .unsaved
            .iter()
            .map(|file| cells![report.shorten(&file.path), file.cause, changes.step])
    });
    let unlisted = report.unlisted_changes();
    let rest = format!("`vetto diff {} --stat` lists {} more.", report.argument, number(unlisted));
    Section::new("Changes")
        .note((unlisted > 0).then_some(rest))
        .table(["Change", "Path", "Lines", "Steps"], files, 0)
        .table(["Dependency folder", "Files", "Step"], folders, 0)
        .table(["Ref", "From", "To", "Step"], refs, 0)
        .table(["Not saved", "Why", "Step"], unsaved, 0)
}
