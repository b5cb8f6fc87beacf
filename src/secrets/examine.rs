//! Decides whether one of the host's files is a secret, from its name, its content and git's index.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::remembered::Remembered;
use super::stand_in::{Credential, StandIn};
use crate::fs::{key, read_no_symlinks};
use crate::git::{self, Index, Repository};
use crate::policy::view::{Kind, Zone, has_word, is_dependency};
use crate::policy::{Masked, Rule, Source, View};
use crate::redact::Redactor;

pub const MAX_BYTES: u64 = 1 << 20;

const TEST_WORDS: &str = "test tests testing testdata fixture fixtures spec examples snakeoil";

/// A file that the sandbox must not see as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub rule: Rule,
    /// Absent for a file that the user denied, which has no stand-in.
    pub stand_in: Option<Vec<u8>>,
    pub tracked: bool,
}

impl Secret {
    pub(super) fn masked_at(&self, path: &Path, enforced: bool) -> Masked {
        Masked {
            path: path.to_owned(),
            rule: self.rule.clone(),
            enforced,
            tracked: self.tracked,
            bound_to_place: self.rule.source > Source::Default || !is_dotenv(path),
        }
    }
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b".env.") || name.ends_with(b".env") || name == b".dev.vars"
}

/// Examines files, and gives the real values that it finds to the redactor.
pub struct Examiner<'a> {
    redactor: &'a Redactor,
    /// The indexes read so far, by the top of their working tree.
    indexes: HashMap<PathBuf, Index>,
}

impl<'a> Examiner<'a> {
    pub fn new(redactor: &'a Redactor) -> Self {
        Self { redactor, indexes: HashMap::default() }
    }

    /// The secret that the host has at `path` now.
    pub fn secret_at(&mut self, view: &View, path: &Path) -> Option<Secret> {
        let node = view.tree.node(path);
        if let Some(node) = node
            && let Kind::Covered(Some(content)) | Kind::Substitute(content) = &node.kind
            && !view.is_exposed(path.parent()?)
        {
            let rule = node.rule.clone();
            return Some(Secret { rule, stand_in: Some(content.clone()), tracked: false });
        }
        let covered = node.filter(|_| view.tree.zone_at(path) == Some(Zone::Covered));
        self.examine(view, path, path, covered.map(|node| &node.rule))
    }

    /// `name` is the path by which the file is loaded: its own, or that of a link to it.
    /// `covered_by` is the rule by which the file was covered before.
    pub(super) fn examine(
        &mut self,
        view: &View,
        path: &Path,
        name: &Path,
        covered_by: Option<&Rule>,
    ) -> Option<Secret> {
        let start = view.tree.locate(name.parent()?).start;
        let found = path.symlink_metadata().ok()?;
        if let Some(rule) = view.rules.denied_by(name, start) {
            let tracked = self.is_tracked(view, path, &found);
            return Some(Secret { rule: rule.clone(), stand_in: None, tracked });
        }
        let rule = covered_by.or(view.rules.secret_name(name))?;
        if !found.is_file() || view.rules.is_uncovered(path, rule) {
            return None;
        }
        let (file_name, relative) = (name.file_name()?.to_string_lossy(), &key(name)[start..]);
        let (dotenv, for_tests) = (is_dotenv(name), has_word(relative, TEST_WORDS));
        if covered_by.is_none() && !dotenv && (for_tests || is_dependency(relative)) {
            return None;
        }
        let content = read_no_symlinks(path, MAX_BYTES).unwrap_or_default();
        if covered_by.is_none() && git::is_branch(key(path), &content) {
            return None;
        }
        let made = StandIn::of(&file_name, &content, self.redactor);
        let by_name_alone = covered_by.is_some() || (dotenv && !is_dependency(relative));
        if !by_name_alone && made.credential == Credential::None {
            return None;
        }
        let tracked = self.is_tracked(view, path, &found);
        if tracked && (made.credential < Credential::Certain || for_tests) {
            return None;
        }
        Some(Secret { rule: rule.clone(), stand_in: Some(made.content.into_bytes()), tracked })
    }

    /// A sandbox can write the index. So a file that was once covered counts as tracked only if
    /// the index has its real mtime, which no sandbox has seen.
    pub(super) fn is_tracked(&mut self, view: &View, path: &Path, found: &Metadata) -> bool {
        let Some(repository) = Repository::around(path) else { return false };
        let index = self.indexes.entry(repository.top.clone());
        let index = index.or_insert_with(|| Index::of(&repository));
        match index.modified(path) {
            Some(added) if added == (found.mtime() as u32, found.mtime_nsec() as u32) => true,
            Some(_) => !Remembered::load(&view.places).contains(path, found),
            None => found.is_dir() && index.tracks(path),
        }
    }
}
