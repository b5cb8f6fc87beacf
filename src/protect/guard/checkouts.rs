//! Protected files that git checked out and that are held, as after a clone or a pull.
//!
//! The project lacks them, so git would take them for deleted or changed, and commit that. Inside
//! they read as they were checked out, and git gets an index that tells it to assume them
//! unchanged. That is taken out again of any index that it saves, so the host's git sees the truth.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::git::Command;
use super::{Guard, give};
use crate::git::{Index, Repository};
use crate::observe::{Guarded, Ruling};
use crate::policy::Rule;
use crate::protect::{Change, Content, Held};

#[derive(Default)]
pub struct Checkouts {
    held: HashMap<PathBuf, Change>,
    /// The ids of the held changes at the last look.
    seen: HashSet<String>,
    /// By git's folder, the working tree and the files that git was told to assume unchanged.
    assumed: HashMap<PathBuf, (Repository, HashSet<PathBuf>)>,
}

impl Checkouts {
    /// Those of other sessions too, which work with the same index.
    pub fn all(&mut self, held: &Held) -> &mut HashMap<PathBuf, Change> {
        let ids = HashSet::from_iter(held.ids());
        let mut new = Vec::from_iter(ids.difference(&self.seen).flat_map(|id| held.read(id)));
        new.retain(|change| change.checked_out.is_some());
        new.sort_by_key(|change| change.time);
        self.held.extend(new.into_iter().map(|change| (change.path().to_owned(), change)));
        self.seen = ids;
        &mut self.held
    }

    /// The checkout that is held for `path`, while git's index has it or the host's file is not
    /// what the index has, as in a conflict.
    pub fn at(&mut self, held: &Held, path: &Path) -> Option<Change> {
        let change = self.all(held).get(path).filter(|change| is_current(held, change))?;
        let repository = Repository::around(path)?;
        let (index, on_host) = (Index::of(&repository), Content::at(path).ok()?);
        let differs =
            || index.tracks(path) && index.blob(path) != Some(repository.blob_id(on_host.bytes()));
        (index.blob(path) == change.checked_out || differs()).then(|| change.clone())
    }

    /// Takes the assumptions out of `draft`, which is about to become the index beside it.
    pub fn save_index(&self, attempt: &Guarded, draft: &Path) -> io::Result<()> {
        let Some((repository, files)) = draft.parent().and_then(|it| self.assumed.get(it)) else {
            return Ok(());
        };
        let mut index = Index::at(repository, draft);
        let skipped = Command::is(attempt, "commit");
        files.iter().for_each(|file| index.stop_assuming(file, skipped));
        let Some(bytes) = index.edited() else { return Ok(()) };
        Content::File { bytes, executable: false }.put(draft)
    }

    /// Lets go of the checkouts whose clone was thrown away, or whose submodule was emptied.
    pub fn drop_orphans(&mut self, held: &Held) {
        let orphans = self.held.iter().filter(|(path, change)| {
            let index = || Repository::around(path).map(|it| Index::of(&it)).unwrap_or_default();
            let is_gone = |folder: &Path| match folder.read_dir() {
                Ok(mut entries) => entries.next().is_none() && index().blob(folder).is_some(),
                Err(_) => !folder.exists() && !waits(held, change, &index()),
            };
            !change.swept && path.parent().is_some_and(is_gone)
        });
        // One that stays is only one more to review.
        orphans.for_each(|(_, change)| _ = held.discard(change));
    }
}

/// Whether `change` is still all that stands between the project and `index`.
fn waits(held: &Held, change: &Change, index: &Index) -> bool {
    index.blob(change.path()) == change.checked_out && is_current(held, change)
}

/// Whether `change` is still held, and the host has not edited the file since.
fn is_current(held: &Held, change: &Change) -> bool {
    held.contains(change) && Content::at(change.path()).is_ok_and(|now| !change.is_stale(&now))
}

impl Guard {
    /// Answers a read with the checkout that is held for its path, if there is one.
    pub(super) fn read_checkout(
        &self,
        checkouts: &mut Checkouts,
        attempt: &Guarded,
    ) -> Option<Ruling> {
        let path = &attempt.path;
        // Programs that copy a tree open like this, and fail if they get another file than they listed.
        let change = checkouts.at(&self.0.held, path).filter(|_| !attempt.has(libc::O_NOFOLLOW))?;
        let Content::File { bytes, .. } = &change.content else { return None };
        if !attempt.is_git() {
            return Some(give(bytes));
        }
        // Git reads as many bytes as the host's file has, so it cannot stage the checkout. To stage
        // the host's file instead would silently drop one side of a merge.
        let staged = Index::of(&Repository::around(path)?).blob(path) == change.checked_out;
        let command = Command::of(attempt).map(|command| command.name).unwrap_or_default();
        let stages = matches!(&*command, "commit" | "stash" | "update-index");
        if command == "add" || (stages && !staged) {
            let rule =
                Rule { value: "git cannot stage a change that is held".into(), ..Rule::default() };
            return Some(self.refuse(attempt, &crate::policy::Refusal::needs_review(rule)));
        }
        staged.then(|| give(bytes))
    }

    /// Rules on git's read of its index.
    pub(super) fn read_index(
        &self,
        checkouts: &mut Checkouts,
        attempt: &Guarded,
    ) -> Option<Ruling> {
        let path = &attempt.path;
        let (held, git_dir) = (&self.0.held, path.parent()?);
        let around = |it: &Change| Repository::around(it.path()).filter(|it| it.git_dir == git_dir);
        let repository = checkouts.all(held).values().find_map(around)?;
        let saved = path.metadata().and_then(|found| found.modified()).ok()?;
        let mut index = Index::of(&repository);
        let mut files = Vec::new();
        for (file, change) in checkouts.all(held).iter() {
            if waits(held, change, &index) && index.assume_unchanged(file) {
                files.push(file.clone());
            }
        }
        // `git commit .` takes the files as they are on disk, whatever it assumes.
        if Command::is(attempt, "commit") {
            files.iter().for_each(|file| index.skip(file));
        }
        let copy = crate::observe::sealed_file(&index.edited()?).ok()?;
        // Git looks into the files that are as new as the index.
        copy.set_modified(saved).ok()?;
        let entry = checkouts.assumed.entry(git_dir.to_owned());
        entry.or_insert((repository, HashSet::new())).1.extend(files);
        Some(Ruling::Give(copy.into()))
    }
}
