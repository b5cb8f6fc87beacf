//! Puts held changes into words, for a question, a review and the recap.

use std::path::Path;

use super::{Change, Content, named};
use crate::policy::{Places, View};
use crate::redact::Redactor;

/// The most files that one note names, and that one change shows as about to run.
const MAX_LISTED: usize = 5;

/// The diffs of `changes`, which lie at or beneath `top`, and what each would make the host run.
/// Redacted, but not escaped.
pub fn describe(changes: &[Change], top: &Path, view: &View, redactor: &Redactor) -> String {
    let mut text = String::new();
    for change in changes {
        let path = change.path();
        if path != top {
            let name = path.strip_prefix(top).unwrap_or(path).to_string_lossy();
            text += &format!("file {}:\n", redactor.redact(&name));
        }
        text += &change.diff(redactor);
        let programs = named::would_run(view, path, &change.content);
        for program in programs.iter().take(MAX_LISTED) {
            let name = view.places.shorten_in_project(program);
            text +=
                &format!("with this change your machine would run {}:\n", redactor.redact(&name));
            text += &Content::Absent.diff(&Content::at(program).unwrap_or_default(), redactor);
        }
        if let Some(rest) =
            list_paths(programs.iter().skip(MAX_LISTED).map(AsRef::as_ref), &view.places)
        {
            text += &format!("and also {}\n", redactor.redact(&rest));
        }
    }
    text
}

/// The first few of `paths` and the number of the rest, or `None` if there are none.
pub fn list_paths<'a>(paths: impl Iterator<Item = &'a Path>, places: &Places) -> Option<String> {
    let mut names = Vec::from_iter(paths.map(|path| places.shorten_in_project(path)));
    if names.len() > MAX_LISTED {
        let more = names.split_off(MAX_LISTED).len();
        names.push(format!("{more} more"));
    }
    (!names.is_empty()).then(|| names.join(", "))
}
