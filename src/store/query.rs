//! Which rows to show.

use aho_corasick::AhoCorasick;

use super::{LogRow, RawRow};
use crate::redact::escape;
use crate::state::{Description, RowSet, subjects};

/// Words that can appear in a routine event's description but not in its JSON, so they cannot be
/// used to rule out a line by its bytes.
const ONLY_DESCRIBED: &str = "connections arguments parent pid signal code open to sent received bytes kb mb gb tb traffic force push";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowQuery {
    pub select: RowSet,
    /// Text to find in a row's type, program or description, ignoring case.
    pub text: String,
    /// Only the events of these processes, which ascend.
    pub pids: Option<Vec<u32>>,
}

/// Rules out routine rows by their bytes, without parsing them.
struct Prefilter {
    /// The longest word that a matching line must hold as it is.
    word: Option<AhoCorasick>,
    /// The same for a burst, in which a folder and a name are apart.
    word_in_burst: Option<AhoCorasick>,
    pid: Option<AhoCorasick>,
}

impl Prefilter {
    fn new(text: &str, pids: Option<&[u32]>) -> Self {
        let finder =
            |needle: &str| AhoCorasick::builder().ascii_case_insensitive(true).build([needle]).ok();
        let longest_word = |punctuation: &str| {
            // Escapes and brackets are added for display, so text with them may not be in the line.
            if text.contains(['\\', '[', ']']) {
                return None;
            }
            let words =
                text.split(|c: char| !(c.is_ascii_alphanumeric() || punctuation.contains(c)));
            let literal = words.filter(|word| {
                word.contains(|c: char| c.is_ascii_alphabetic()) && !ONLY_DESCRIBED.contains(word)
            });
            finder(literal.max_by_key(|word| word.len())?)
        };
        let pid = if let Some([pid]) = pids { finder(&format!("\"pid\":{pid},")) } else { None };
        Self { word: longest_word("/._-"), word_in_burst: longest_word("._-"), pid }
    }

    fn rules_out(&self, raw: &RawRow) -> bool {
        let is_burst = raw.kind() == Some("files_observed");
        let word = if is_burst { &self.word_in_burst } else { &self.word };
        raw.routine_tags().is_some()
            && !word.iter().chain(&self.pid).all(|needle| needle.is_match(raw.line.bytes))
    }
}

impl RowQuery {
    /// A test of rows that parses only those that it cannot rule out by their bytes.
    pub fn matcher(&self) -> impl Fn(&RawRow) -> bool + use<> {
        let (select, pids, text) = (self.select, self.pids.clone(), self.text.to_lowercase());
        let prefilter = Prefilter::new(&text, pids.as_deref());
        move |raw| {
            if raw.routine_tags().is_some_and(|tags| !tags.has(select)) || prefilter.rules_out(raw)
            {
                return false;
            }
            if text.is_empty() && pids.is_none() {
                return select == RowSet::All || raw.tags().has(select);
            }
            let row = raw.parse();
            let proc = row.event().and_then(|event| event.proc.as_ref());
            let is_wanted =
                |pids: &Vec<u32>| proc.is_some_and(|proc| pids.binary_search(&proc.pid).is_ok());
            row.tags().has(select)
                && pids.as_ref().is_none_or(is_wanted)
                && (text.is_empty() || lines(&row).any(|line| line.to_lowercase().contains(&text)))
        }
    }
}

/// Gives the first command, path or host in a row that holds `text`, ignoring case, after the verb
/// of its event. vetto's own wording is not searched.
pub fn subject_finder(text: &str) -> impl Fn(&RawRow) -> Option<String> + use<> {
    let text = text.to_lowercase();
    let prefilter = Prefilter::new(&text, None);
    move |raw| {
        if prefilter.rules_out(raw) || raw.kind() == Some("policy_snapshot") {
            return None;
        }
        let row = raw.parse();
        let mut subjects = subjects(&row.event()?.body).into_iter();
        let found = subjects.find(|subject| subject.to_lowercase().contains(&text))?;
        Some(format!("{} {:.200}", row.describe().verb, escape(&found)))
    }
}

fn lines(row: &LogRow) -> impl Iterator<Item = String> {
    let kind = row.event().map_or("malformed", |event| event.body.kind());
    let proc = row.event().and_then(|event| event.proc.as_ref());
    let program = proc.map_or("", |proc| proc.comm.as_str());
    row.describe_each().into_iter().map(move |Description { verb, target, note, .. }| {
        format!("{kind} {program} {verb} {target} {note}")
    })
}
