//! Which rows to show.

use aho_corasick::AhoCorasick;

use super::{Row, Unread};
use crate::state::Select;

/// Words that the description of a routine event may have, although its line does not.
const ONLY_DESCRIBED: &str =
    "connections arguments parent pid signal code open to sent received bytes kb mb gb tb traffic";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub select: Select,
    /// Looked for, whatever its case, in a row's type, program and description.
    pub text: String,
    pub pid: Option<u32>,
}

impl Query {
    /// A test of rows that parses only those that it cannot rule out by their bytes.
    pub fn matcher(&self) -> impl Fn(&Unread) -> bool + use<> {
        let (select, pid, text) = (self.select, self.pid, self.text.to_lowercase());
        // The longest word that a matching line must hold as it is.
        let word = text
            .split(|c: char| !(c.is_ascii_alphanumeric() || "/._-".contains(c)))
            .filter(|word| {
                word.contains(|c: char| c.is_ascii_alphabetic()) && !ONLY_DESCRIBED.contains(word)
            })
            .filter(|_| !text.contains(['\\', '[', ']']))
            .max_by_key(|word| word.len());
        let finder =
            |needle: &str| AhoCorasick::builder().ascii_case_insensitive(true).build([needle]).ok();
        let needles: Vec<_> =
            [word.and_then(finder), pid.and_then(|pid| finder(&format!("\"pid\":{pid},")))]
                .into_iter()
                .flatten()
                .collect();
        move |unread| {
            match unread.bulk_marks() {
                Some(marks) if !marks.has(select) => return false,
                Some(_) if !needles.iter().all(|needle| needle.is_match(unread.line.bytes)) => {
                    return false;
                }
                _ => {}
            }
            if text.is_empty() && pid.is_none() {
                return select == Select::All || unread.marks().has(select);
            }
            let row = unread.parse();
            let proc = row.event().and_then(|event| event.proc.as_ref());
            row.marks().has(select)
                && pid.is_none_or(|pid| proc.is_some_and(|proc| proc.pid == pid))
                && (text.is_empty() || words(&row).to_lowercase().contains(&text))
        }
    }
}

fn words(row: &Row) -> String {
    let kind = row.event().map_or("malformed", |event| event.body.kind());
    let proc = row.event().and_then(|event| event.proc.as_ref());
    let said = row.describe();
    let program = proc.map_or("", |proc| proc.comm.as_str());
    format!("{kind} {program} {} {} {}", said.verb, said.target, said.note)
}
