//! Which rows to show.

use aho_corasick::AhoCorasick;

use super::{LogRow, RawRow};
use crate::state::RowSet;

/// Words that can appear in a routine event's description but not in its JSON, so they cannot be
/// used to rule out a line by its bytes.
const ONLY_DESCRIBED: &str =
    "connections arguments parent pid signal code open to sent received bytes kb mb gb tb traffic";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowQuery {
    pub select: RowSet,
    /// Text to find in a row's type, program or description, ignoring case.
    pub text: String,
    pub pid: Option<u32>,
}

impl RowQuery {
    /// A test of rows that parses only those that it cannot rule out by their bytes.
    pub fn matcher(&self) -> impl Fn(&RawRow) -> bool + use<> {
        let (select, pid, text) = (self.select, self.pid, self.text.to_lowercase());
        // The longest word that a matching line must hold as it is.
        let word = text
            .split(|c: char| !(c.is_ascii_alphanumeric() || "/._-".contains(c)))
            .filter(|word| {
                word.contains(|c: char| c.is_ascii_alphabetic()) && !ONLY_DESCRIBED.contains(word)
            })
            .max_by_key(|word| word.len());
        // Escapes and brackets are added for display, so text with them may not be in the line.
        let word = if text.contains(['\\', '[', ']']) { None } else { word };
        let finder =
            |needle: &str| AhoCorasick::builder().ascii_case_insensitive(true).build([needle]).ok();
        let needles: Vec<_> =
            [word.and_then(finder), pid.and_then(|pid| finder(&format!("\"pid\":{pid},")))]
                .into_iter()
                .flatten()
                .collect();
        move |raw| {
            match raw.routine_tags() {
                Some(tags) if !tags.has(select) => return false,
                Some(_) if !needles.iter().all(|needle| needle.is_match(raw.line.bytes)) => {
                    return false;
                }
                _ => {}
            }
            if text.is_empty() && pid.is_none() {
                return select == RowSet::All || raw.tags().has(select);
            }
            let row = raw.parse();
            let proc = row.event().and_then(|event| event.proc.as_ref());
            row.tags().has(select)
                && pid.is_none_or(|pid| proc.is_some_and(|proc| proc.pid == pid))
                && (text.is_empty() || words(&row).to_lowercase().contains(&text))
        }
    }
}

fn words(row: &LogRow) -> String {
    let kind = row.event().map_or("malformed", |event| event.body.kind());
    let proc = row.event().and_then(|event| event.proc.as_ref());
    let description = row.describe();
    let program = proc.map_or("", |proc| proc.comm.as_str());
    format!("{kind} {program} {} {} {}", description.verb, description.target, description.note)
}
