//! Applies a [`Plan`], in two phases, so that a kill or a full disk leaves nothing half done.
//!
//! [`prepare`] does all that needs space or time: it saves what will be replaced, and writes each new
//! file under a temporary name. [`commit`] then only renames and removes. Both first write down their
//! [`Intent`], from which the next vetto in the project takes back the one or completes the other.

mod commit;
mod intent;
mod prepare;
mod stage;

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Rules;
use super::error::Error;
use super::git_files::GitFile;
use super::plan::Plan;
use super::room::stores;
use super::saved::undone;
use crate::policy::Places;
use crate::state::plural;
use intent::{Intent, ProjectLock, Sequel};

/// What a restore did.
#[derive(Debug, Default)]
pub struct Outcome {
    pub is_redo: bool,
    pub steps: BTreeSet<u32>,
    /// Those of `steps` that were not taken back whole.
    pub incomplete: BTreeSet<u32>,
    /// How many of the user's files were changed.
    pub restored: u64,
    /// The paths that were left alone or held for review.
    pub left: Vec<PathBuf>,
    lines: Vec<String>,
    is_complete: bool,
}

impl Outcome {
    /// What to tell the user. The lines are not escaped.
    pub fn lines(&self) -> Vec<String> {
        self.lines.clone()
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }
}

impl Plan {
    pub fn apply(self, places: &Places, rules: &dyn Rules) -> Result<Outcome, Error> {
        let _lock = ProjectLock::take(places)?;
        let mut marked = undone(&places.vetto_home, &self.header.session);
        if self.is_redo() {
            marked.retain(|step| !self.steps.contains(step));
        } else {
            marked.extend(self.steps.difference(&self.incomplete));
        }
        let sequel = Sequel {
            session: self.header.session.clone(),
            undone: marked,
            spent: self.redoes.clone().filter(|_| self.is_complete()).map(Into::into),
            // Another undo takes a plain redo back, as long as the session's content is there.
            keeps_store: !self.is_redo()
                || self.is_forced
                || !stores(&places.vetto_home).join(&self.header.session).exists(),
        };
        let failures = if self.is_empty() {
            sequel.carry_out(places, &[]);
            Vec::new()
        } else {
            let (intent, _journal) = prepare::prepare(&self, places, rules, sequel)?;
            intent.commit(places, rules)
        };
        let failed = BTreeSet::from_iter(failures.iter().map(|(path, _)| path.as_path()));
        let files = self.listed().map(|it| it.0).chain(self.renames.keys().map(AsRef::as_ref));
        let restored = files.filter(|path| !failed.contains(path)).count() as u64;
        let is_gits = |path: &PathBuf| GitFile::at(path).is_some() && !failed.contains(&**path);
        let what = match restored {
            0 if self.edits.keys().any(is_gits) => "git's state".to_owned(),
            0 => "no file".to_owned(),
            _ => plural(restored, "file"),
        };
        let is_complete = self.is_complete() && failures.is_empty();
        let mut lines = vec![match (self.is_empty(), self.is_redo()) {
            (true, false) => "nothing to undo".to_owned(),
            (true, true) => "nothing to redo".to_owned(),
            (false, false) => format!("restored {what}; `vetto redo` takes this back"),
            (false, true) => format!("restored {what}"),
        }];
        lines.extend(self.notes());
        lines.extend(failures.iter().map(|failure| describe(places, failure)));
        let left = self.left.keys().cloned().chain(failures.into_iter().map(|it| it.0)).collect();
        let incomplete = if is_complete || self.is_redo() {
            BTreeSet::new()
        } else {
            &self.steps - &undone(&places.vetto_home, &self.header.session)
        };
        Ok(Outcome {
            is_redo: self.is_redo(),
            steps: self.steps,
            incomplete,
            restored,
            left,
            lines,
            is_complete,
        })
    }
}

fn describe(places: &Places, (path, cause): &(PathBuf, String)) -> String {
    format!("left {} alone: {cause}", path.strip_prefix(&places.project).unwrap_or(path).display())
}

/// Whether a restore in this project has begun and not ended.
pub fn is_interrupted(places: &Places) -> bool {
    Intent::path(places).exists()
}

/// Completes or takes back a restore that was killed. Returns what to tell the user.
pub fn finish_interrupted(places: &Places, rules: &dyn Rules) -> Result<Vec<String>, Error> {
    if !is_interrupted(places) {
        return Ok(Vec::new());
    }
    let _lock = ProjectLock::take(places)?;
    let Some(intent) = Intent::read(places)? else { return Ok(Vec::new()) };
    if intent.actions.is_none() {
        intent.abort(places);
        return Ok(vec!["an undo or redo was interrupted before it changed anything".into()]);
    }
    let failures = intent.commit(places, rules);
    let done = "completed an undo or redo that was interrupted".to_owned();
    Ok([done].into_iter().chain(failures.iter().map(|failure| describe(places, failure))).collect())
}
