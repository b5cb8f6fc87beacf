//! Takes one path back through its changes, newest first, and keeps what others changed in between.

use std::path::Path;

use crate::undo::contents::{Contents, State};
use crate::undo::lines::{MAX_TEXT_BYTES, MERGE_PATIENCE, merge};
use crate::undo::node::{FileState, Node};
use crate::undo::saved::Change;

const CONFLICT: &str = "it has changed since; --force replaces it";
const UNSURE: &str = "it is still being written, or has changed since; --force replaces it";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// Later changes are merged by line.
    Merge,
    /// Any later change is a conflict.
    Exact,
    /// As `Exact`, and a packed ref counts as absent, since `packed-refs` is restored as a file.
    Files,
}

impl Manner {
    pub fn state(self, contents: &Contents, node: &Node) -> State {
        if self == Self::Files && node.has_no_entry() {
            State::plain(Node::Absent)
        } else {
            contents.state(node)
        }
    }
}

/// What `path`, which holds `now`, would hold without `changes`. At a conflict it goes back no further,
/// and also gives the reason. With `force`, a change is taken back whatever came after it.
pub fn rewind(
    contents: &Contents,
    path: &Path,
    changes: &[&Change],
    now: &State,
    manner: Manner,
    force: bool,
) -> (State, Option<&'static str>) {
    let state = |node| manner.state(contents, node);
    let same = |a: &State, b: &State| contents.are_same(path, a, b);
    let follows = |a: &&Change, b: &&Change| {
        a.after != Node::Unknown
            && (a.after == b.before || same(&contents.state(&a.after), &contents.state(&b.before)))
    };
    let mut result = now.clone();
    // Nothing else changed the path within a run.
    for run in changes.chunk_by(follows).rev() {
        let (first, last) = (state(&run[0].before), state(&run[run.len() - 1].after));
        // An earlier undo may have gone back to the start of any step.
        let mut starts = run.chunk_by(|a, b| a.step == b.step).map(|step| state(&step[0].before));
        if same(&result, &last) || starts.any(|start| same(&result, &start)) {
            result = first;
        } else if same(&first, &last) {
            // The call failed, or the file was only opened: what is there now is not the session's.
        } else if force {
            result = first;
        } else {
            let Some(merged) = merge_states(contents, &first, &last, &result, manner) else {
                return (result, Some(if last.node == Node::Unknown { UNSURE } else { CONFLICT }));
            };
            result = merged;
        }
    }
    (result, None)
}

/// `now` without the change from `first` to `last`.
fn merge_states(
    contents: &Contents,
    first: &State,
    last: &State,
    now: &State,
    manner: Manner,
) -> Option<State> {
    match (&first.node, &last.node, &now.node) {
        (Node::Folder(_), _, Node::Folder(_)) => Some(now.clone()),
        (_, Node::Folder(_), Node::Folder(_)) => Some(first.clone()),
        (Node::File(old), Node::File(new), Node::File(present)) if manner == Manner::Merge => {
            let mode = if present.mode == new.mode { old.mode } else { present.mode };
            let with_mode = |file: &FileState, state: &State| State {
                node: Node::File(FileState { mode, ..*file }),
                source: state.source.clone(),
            };
            if contents.have_same_content(first, last) {
                return Some(with_mode(present, now));
            }
            if contents.have_same_content(now, last) {
                return Some(with_mode(old, first));
            }
            let [base, ours, theirs] =
                [last, now, first].map(|it| contents.read(it, MAX_TEXT_BYTES).ok());
            Some(State::merged(
                &FileState { mode, ..*present },
                merge(&base?, &ours?, &theirs?, MERGE_PATIENCE)?,
            ))
        }
        _ => None,
    }
}
