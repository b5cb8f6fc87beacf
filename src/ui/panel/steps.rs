//! The steps view: a line for each step under its prompt, and the lists that open from one.

use std::rc::Rc;

use super::{SessionData, items};
use crate::state::{ProcessNode, SessionState, Step, Tone, number};
use crate::ui::view::item::{Item, Shape, Subject};
use crate::ui::view::step_line::StepLine;
use crate::ui::view::text::PathShortener;

/// Gives a step's redacted and escaped command line, if a live session still has it in memory.
pub type Commands = Rc<dyn Fn(u32) -> Option<String>>;

impl SessionData<'_> {
    /// Whether no step can still be running.
    pub(super) fn is_over(&self) -> bool {
        self.whole.ended.is_some() || self.reached.is_some() && !self.log.running()
    }
}

pub fn list(data: &SessionData, commands: Option<&Commands>) -> Vec<Item> {
    let (state, is_over) = (data.whole, data.is_over());
    let paths = PathShortener::of(state);
    let mut items = Vec::new();
    if !state.sees_calls() && state.selected.is_some() {
        items.push(items::unwatched("steps may be missing", state));
    }
    items.extend(items::omitted(state.steps.omitted, "earlier step"));
    let number_width = state.steps.latest.to_string().len().max(2);
    let mut prompt = 0;
    let mut steps = state.steps.iter().peekable();
    while let Some(step) = steps.next() {
        if std::mem::replace(&mut prompt, step.prompt) != step.prompt {
            let heading = Item::heading(format!("prompt {}", step.prompt));
            items.push(Item { time: step.prompted_at, shape: Shape::Rule, ..heading });
        }
        let before_next = steps.peek().map_or(u64::MAX, |next| next.row.saturating_sub(1));
        let line = StepLine {
            number: format!("{:>number_width$}", step.number),
            mark: step.mark(is_over),
            title: commands.and_then(|of| of(step.number)).unwrap_or_else(|| step.title()),
            results: step.results(is_over, |path| paths.short(&path.to_string())),
            row: step.row as usize,
            moment: step.last_row.min(before_next).max(step.row) as usize,
        };
        let link = Subject::Step(step.number);
        items.push(Item { shape: Shape::Step(line), link, ..Item::default() });
    }
    items
}

/// The processes of `step` that the tree still has, each after its parent, with their depths. The
/// agent's own step has only the agent's process.
fn processes_of<'a>(step: &Step, state: &'a SessionState) -> Vec<(usize, &'a ProcessNode)> {
    let Some(root) = state.processes.at(step.pid, step.row.saturating_add(1)) else {
        return Vec::new();
    };
    if step.is_own() {
        return vec![(0, root)];
    }
    let mut below = state.processes.tree().into_iter().skip_while(|(_, node)| node.row != root.row);
    let Some((top, _)) = below.next() else { return Vec::new() };
    let descendants = below.take_while(|(depth, _)| *depth > top);
    [(0, root)].into_iter().chain(descendants.map(|(depth, node)| (depth - top, node))).collect()
}

/// The pids of `step`, ascending. `None` if the tree no longer has them all.
pub fn pids(step: &Step, state: &SessionState) -> Option<Vec<u32>> {
    let mut pids: Vec<_> = processes_of(step, state).iter().map(|(_, node)| node.pid).collect();
    pids.sort_unstable();
    (!pids.is_empty() && state.processes.omitted == 0).then_some(pids)
}

/// The way to all its events, and then its process tree.
pub fn processes(step_number: u32, state: &SessionState) -> Vec<Item> {
    let Some(step) = state.steps.get(step_number) else { return Vec::new() };
    let events =
        Item::new("events", format!("all of step {}", number(step_number.into())), Tone::Plain);
    let tree = items::branches(processes_of(step, state), state);
    [events.link(Subject::StepEvents(step_number))].into_iter().chain(tree).collect()
}
