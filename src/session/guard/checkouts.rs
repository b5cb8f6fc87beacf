//! Protected files that git checked out and that are held, as after a clone or a pull.
//!
//! The project lacks them, so git would take them for deleted or changed, and commit that. Inside
//! they read as they were checked out, and git gets an index that tells it to assume them
//! unchanged. That is taken out again of any index that it saves, so the host's git sees the truth.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::git::Command;
use super::{Attempt, Guard, give, sealed};
use crate::approval::held::{Change, Content, Held};
use crate::policy::Ruling;
use crate::policy::git::{Index, Repository};

#[derive(Default)]
pub struct Checkouts {
    /// Read from the held changes when it is first needed.
    held: Option<HashMap<PathBuf, Change>>,
    /// By git's folder, the working tree and the files that git was told to assume unchanged.
    assumed: HashMap<PathBuf, (Repository, HashSet<PathBuf>)>,
}

impl Checkouts {
    pub fn all(&mut self, held: &Held) -> &mut HashMap<PathBuf, Change> {
        self.held.get_or_insert_with(|| {
            let changes = held.list().unwrap_or_default().into_iter();
            let checkouts = changes.filter(|change| change.checked_out.is_some());
            checkouts.map(|change| (change.path().to_owned(), change)).collect()
        })
    }

    /// The checkout that is held for `path`, while git's index has it.
    pub fn at(&mut self, held: &Held, path: &Path) -> Option<Change> {
        let change = self.all(held).get(path)?;
        waits(held, change, &Index::of(&Repository::around(path)?)).then(|| change.clone())
    }

    /// Answers a read with the checkout that is held for its path, if there is one.
    pub fn read(&mut self, held: &Held, attempt: &Attempt) -> Option<Ruling> {
        // Programs that copy a tree open like this, and fail if they get another file than they listed.
        match self.at(held, &attempt.path).filter(|_| !attempt.has(libc::O_NOFOLLOW))?.content {
            Content::File { bytes, .. } => Some(give(&bytes)),
            _ => None,
        }
    }

    /// Takes the assumptions out of `draft`, which is about to become the index beside it.
    pub fn save_index(&self, draft: &Path) -> io::Result<()> {
        let Some((repository, files)) = draft.parent().and_then(|it| self.assumed.get(it)) else {
            return Ok(());
        };
        let mut index = Index::at(repository, draft);
        files.iter().for_each(|file| index.stop_assuming(file));
        let Some(bytes) = index.edited() else { return Ok(()) };
        Content::File { bytes, executable: false }.put(draft)
    }

    /// Lets go of the checkouts whose folder has been deleted, as with a clone that was thrown away.
    pub fn drop_orphans(&mut self, held: &Held) {
        let orphans = self.held.iter().flatten().filter(|(path, change)| {
            !path.parent().is_some_and(Path::exists)
                && !Repository::around(path).is_some_and(|it| waits(held, change, &Index::of(&it)))
        });
        // One that stays is only one more to review.
        orphans.for_each(|(_, change)| _ = held.discard(change));
    }
}

/// Whether `change` is still all that stands between the project and `index`.
fn waits(held: &Held, change: &Change, index: &Index) -> bool {
    index.blob(change.path()) == change.checked_out
        && held.contains(change)
        && Content::at(change.path()).is_ok_and(|now| !change.is_stale(&now))
}

impl Guard {
    /// Rules on git's read of its index.
    pub(super) fn read_index(
        &self,
        checkouts: &mut Checkouts,
        attempt: &Attempt,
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
        if Command::of(attempt).is_some_and(|command| command.name == "commit") {
            files.iter().for_each(|file| index.skip(file));
        }
        let copy = sealed(&index.edited()?).ok()?;
        // Git looks into the files that are as new as the index.
        copy.set_modified(saved).ok()?;
        let entry = checkouts.assumed.entry(git_dir.to_owned());
        entry.or_insert((repository, HashSet::new())).1.extend(files);
        Some(Ruling::Give(copy.into()))
    }
}
