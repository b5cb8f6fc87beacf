//! The keys that `--uncover FILE:KEY` can show.

use std::path::Path;

use super::examine::{Candidate, Examiner};
use super::{Class, Hidden};
use crate::policy::{Grant, View};
use crate::redact::Redactor;

/// What the stand-in for `path` leaves out: one entry for each key, the surest secrets first.
fn hidden_in(view: &View, path: &Path) -> Vec<Hidden> {
    let examined = Examiner::new(&Redactor::default()).examine(view, Candidate::at(path));
    let mut hidden = examined.map(|it| it.hidden).unwrap_or_default();
    hidden.retain(|it| !it.key.is_empty());
    hidden.dedup_by(|a, b| a.key == b.key);
    hidden.sort_by_key(|it| it.class != Class::Secret);
    hidden
}

/// The grants that would each show one more value of the file at `path`.
pub fn keys_to_uncover(view: &View, path: &Path) -> Vec<Grant> {
    hidden_in(view, path).iter().map(|it| Grant::uncover_key(path, &it.key)).collect()
}

/// The grants that would each show a covered URL that names `port` of this machine.
pub fn keys_for_port(view: &View, port: u16) -> Vec<Grant> {
    let of_file = |path| {
        let urls = hidden_in(view, path).into_iter().filter(move |it| it.port == Some(port));
        urls.map(move |it| Grant::uncover_key(path, &it.key))
    };
    let untracked = view.findings.masked.iter().filter(|it| !it.tracked);
    untracked.flat_map(|it| of_file(&*it.path)).collect()
}
