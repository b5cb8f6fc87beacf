//! The way back from an edited stand-in to the real file.
//!
//! The edit is kept, and so is all that the stand-in left out. A real value returns only to the key
//! that it had, so an edit cannot move it to where the sandbox or a stranger would get it.

use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use similar::{Algorithm, DiffOp};

use super::classify::{BOM, Cut, Kind, MARK, NOTICE, Replaced, Rewritten, line_end, splice};
use super::{Shown, StandIn, git_config};
use crate::formats::{self, Document, NotUnderstood, Value};

/// Only the places of comments depend on the diff, so a rough one will do.
const DIFF_TIME: Duration = Duration::from_millis(200);

type Edit = (Range<usize>, String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error("the real file is not understood: {0}")]
    Real(NotUnderstood),
    #[error("the edited file is not understood: {0}")]
    Draft(NotUnderstood),
    #[error("the edit would lose the real value of {0}; make it by hand")]
    WouldLose(String),
    #[error(
        "the edit repeats the stand-in for {0}, so vetto cannot tell where its real value goes"
    )]
    Repeated(String),
    #[error("the edit leaves no place for what the stand-in left out; make it by hand")]
    NoPlace,
    #[error("the edit would send the credential in {0} to another server; make it by hand")]
    Redirected(String),
}

/// What the file `name` should hold, if it holds `real` and the sandbox has changed its stand-in
/// to `draft`. A real value that the edit removes or overwrites is kept in a comment at the end.
pub fn restore(name: &str, real: &[u8], draft: &[u8]) -> Result<Vec<u8>, RestoreError> {
    if matches!(name, "config" | "config.worktree") {
        let [real, draft] =
            [real, draft].map(|it| str::from_utf8(it).map_err(|_| NotUnderstood::NotText));
        return git_config::restore(
            real.map_err(RestoreError::Real)?,
            draft.map_err(RestoreError::Draft)?,
        )
        .map(Vec::from);
    }
    let stand_in = StandIn::of(name, real, &Shown::default()).map_err(RestoreError::Real)?;
    if draft == stand_in.content.as_bytes() {
        return Ok(real.to_owned());
    }
    let whole = formats::text(real).map_err(RestoreError::Real)?;
    let draft = formats::text(draft).map_err(RestoreError::Draft)?.trim_start_matches(BOM);
    let text = whole.trim_start_matches(BOM);
    let restored = match Kind::of(name, text) {
        Kind::Values(_) | Kind::Mcp(_) => {
            let made = Rewritten::of(name, text, &Shown::default()).map_err(RestoreError::Real)?;
            restore_settings(&made, &without_notice(draft, line_end(text)))?
        }
        Kind::GitConfig => git_config::restore(text, draft)?,
        // These have no keys to go by, so only what is added at the end can be carried over.
        kind => {
            let added = draft.strip_prefix(&stand_in.content).ok_or(RestoreError::NoPlace)?;
            // A later setting overrides the real one, and a bare key would run on into the addition.
            let is_bare_key = kind == Kind::Keys && stand_in.content.is_empty();
            if added.contains(MARK) || is_bare_key {
                return Err(RestoreError::NoPlace);
            }
            let is_ended = text.is_empty() || text.ends_with('\n');
            [text, if is_ended { "" } else { line_end(text) }, added].concat()
        }
    };
    Ok([&whole[..whole.len() - text.len()], &restored].concat().into_bytes())
}

fn without_notice(draft: &str, line_end: &str) -> String {
    let lines = draft.split_inclusive('\n').filter(|line| line.trim_end() != NOTICE);
    let draft: String = lines.collect();
    if draft.is_empty() || draft.ends_with(['\r', '\n']) { draft } else { draft + line_end }
}

fn restore_settings(made: &Rewritten, draft: &str) -> Result<String, RestoreError> {
    let edited = made.format.read(draft).map_err(RestoreError::Draft)?;
    // Such a draft was not made from this stand-in, and its marks would replace real values.
    let replaced_keys =
        HashSet::from_iter(made.replaced.iter().map(|it| &made.document.values[it.index].key));
    let is_marked = |value: &&Value| value.text.contains(MARK);
    let marked = HashSet::from_iter(edited.values.iter().filter(is_marked).map(|it| &it.key));
    let is_lost = |it: &&Value| {
        marked.contains(&it.key) && !replaced_keys.contains(&it.key) && !is_marked(it)
    };
    if let Some(lost) = made.document.values.iter().find(is_lost) {
        return Err(RestoreError::WouldLose(lost.key.clone()));
    }
    let mut expected: Vec<_> = edited.values.iter().map(|it| it.text.clone()).collect();
    let (mut edits, mut tail) = (Vec::new(), String::new());
    let mut places = HashMap::<_, Vec<_>>::default();
    let mut last_of_key = HashMap::default();
    for (index, value) in edited.values.iter().enumerate() {
        places.entry((&value.key, &value.text)).or_default().push(index);
        last_of_key.entry(&value.key).and_modify(|it| *it = None).or_insert(Some(index));
    }
    for replaced in &made.replaced {
        let real = &made.document.values[replaced.index];
        let written = &made.real[real.span.clone()];
        if let Some(found) = places.remove(&(&real.key, &replaced.shown)) {
            let [index] = found[..] else { return Err(RestoreError::Repeated(real.key.clone())) };
            edits.push((edited.values[index].span.clone(), written.to_owned()));
            expected[index].clone_from(&real.text);
            last_of_key.remove(&real.key);
        } else if places.contains_key(&(&real.key, &real.text)) {
            // The user has uncovered it.
        } else if let Some(Some(index)) = last_of_key.remove(&real.key)
            && let value = &edited.values[index]
            && let Some(url) = same_server(real, replaced, &value.text)
        {
            edits.push((
                value.span.clone(),
                made.format.rewrite(&draft[value.span.clone()], value, &url),
            ));
            expected[index] = url;
        } else if made.format.has_comments() {
            let old = format!("before vetto review: {}={written}", real.key);
            let lines = old.split(['\r', '\n']).filter(|line| !line.is_empty());
            tail.extend(lines.flat_map(|line| ["# ", line, line_end(&made.real)]));
        } else {
            return Err(RestoreError::WouldLose(real.key.clone()));
        }
    }
    edits.extend(place_comments(made, draft, &edited));
    edits.sort_by_key(|(at, _)| (at.start, at.end));
    let restored = splice(draft, edits) + &tail;
    // What was put back must not have become part of another value, which might count as plain.
    let again = made.format.read(&restored).map_err(|_| RestoreError::NoPlace)?;
    let keys = edited.values.iter().map(|it| &it.key);
    if !again.values.iter().map(|it| (&it.key, &it.text)).eq(keys.zip(&expected)) {
        return Err(RestoreError::NoPlace);
    }
    Ok(restored)
}

/// The URL `edited` with its real login, if the edit changed only what follows the host's name.
fn same_server<'a>(real: &'a Value, replaced: &Replaced, edited: &'a str) -> Option<String> {
    let after_login = &real.text[replaced.parts.last()?.at.end..];
    let host = after_login.strip_prefix('@')?.split([':', '/', '?']).next()?;
    let old_rest = &after_login[1 + host.len()..];
    let new_rest = edited.strip_prefix(replaced.shown.strip_suffix(old_rest)?)?;
    // Database drivers let a parameter such as `?host=` override the URL's own.
    let query = |rest: &'a str| rest.split_once('?').map(|(_, query)| query);
    let moves =
        |query: &str| ["host", "server", "%"].iter().any(|it| query.to_lowercase().contains(it));
    let is_same = (new_rest.is_empty() || new_rest.starts_with([':', '/', '?']))
        && !new_rest.contains(['@', ','])
        && !new_rest.contains(MARK)
        && (query(new_rest) == query(old_rest) || !query(new_rest).is_some_and(moves));
    is_same.then(|| [&real.text[..real.text.len() - old_rest.len()], new_rest].concat())
}

/// Where in `draft` each comment goes that the stand-in left out.
fn place_comments(made: &Rewritten, draft: &str, edited: &Document) -> Vec<Edit> {
    let [old, new] = [&*made.body, draft].map(|it| Vec::from_iter(it.split_inclusive('\n')));
    let [old_starts, new_starts] = [&old, &new].map(|lines| {
        let ends = lines.iter().scan(0, |at, line| Some(std::mem::replace(at, *at + line.len())));
        Vec::from_iter(ends.chain([lines.iter().map(|line| line.len()).sum()]))
    });
    let deadline = Some(Instant::now() + DIFF_TIME);
    // For each old line, the new one that has its place, and whether it is the same.
    let mut moved = Vec::new();
    for op in similar::capture_diff_slices_deadline(Algorithm::Patience, &old, &new, deadline) {
        let (to, is_same) = (op.new_range(), matches!(op, DiffOp::Equal { .. }));
        moved.extend((0..op.old_range().len()).map(|n| ((to.start + n).min(to.end), is_same)));
    }
    moved.push((moved.last().map_or(0, |(line, _)| new.len().min(line + 1)), true));
    let place = |Cut { at, text }: &Cut| {
        let old_line = old_starts.partition_point(|start| start <= at) - 1;
        let (line, is_same) = moved[old_line];
        let (start, is_line) = (new_starts[line], text.ends_with(['\r', '\n']));
        let at = if is_same || is_line && old_starts[old_line] == *at {
            start + (at - old_starts[old_line])
        } else {
            start + new.get(line).map_or(0, |line| line.trim_end().len())
        };
        let next = edited.values.get(edited.values.partition_point(|it| it.span.end <= at));
        if at < draft.len() && next.is_none_or(|value| at <= value.span.start) {
            return (at..at, text.clone());
        }
        (
            draft.len()..draft.len(),
            [text.trim_end_matches(['\r', '\n']), line_end(&made.real)].concat(),
        )
    };
    made.cuts.iter().map(place).collect()
}
