//! Git worktrees: the one that `--worktree` names, and those that a session makes in its `/tmp`.
//!
//! [`Worktree::lock`] finds the place. If nothing is there yet, [`Worktree::preparation`] gives a
//! sandbox in which [`Worktree::create`] runs git. [`Worktree::enter`] then moves this process in.

mod checkout;
mod include;
mod temporary;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub(super) use temporary::TemporaryFolders;

use super::{Error, Options};
use crate::fs::{Folder, read_no_symlinks};
use crate::git::{self, Repository};
use crate::policy::{self, Places};

/// The place of a named worktree. While this exists, other launches in the repository wait.
pub struct Worktree {
    name: String,
    /// Where the user started.
    origin: Places,
    /// The project beside which the worktrees lie.
    main: PathBuf,
    /// Its `cwd` is the top.
    places: Places,
    _lock: Option<File>,
}

/// Accepts what is safe both as a branch and as a path beneath the folder of worktrees.
pub fn parse_name(name: &str) -> Result<String, String> {
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c))
            && !part.contains("..")
            && ![".", ".lock", ".git"].iter().any(|end| part.ends_with(end))
    };
    if name.split('/').all(is_plain) && name != "HEAD" && name.len() <= 200 {
        return Ok(name.to_owned());
    }
    Err("give a branch's name of letters, digits and `._-+/`, such as fix-login".into())
}

fn invalid(message: String) -> Error {
    policy::Error::Invalid(message).into()
}

impl Worktree {
    /// `None` if `options` name no worktree.
    pub fn lock(options: &Options) -> Result<Option<Self>, Error> {
        let Some(name) = options.worktree.clone() else { return Ok(None) };
        let origin = Places::find()?;
        if origin.project == origin.home || Repository::at(&origin.project).is_none() {
            let cwd = origin.cwd.display();
            return Err(invalid(format!(
                "--worktree needs a git repository, and {cwd} is in none"
            )));
        }
        let main = origin.main_project();
        let project = main.with_added_extension("worktrees").join(&name);
        let places = Places { cwd: project.clone(), project, ..origin.clone() };
        let store = origin.shared_store();
        let lock = || {
            let file = Folder::trusted(&store)?.lock_file("worktrees.lock")?;
            file.lock().map(|()| file)
        };
        let _lock = (!options.dry_run).then(lock).transpose().map_err(policy::Error::at(&store))?;
        Ok(Some(Self { name, origin, main, places, _lock }))
    }

    fn path(&self) -> &Path {
        &self.places.project
    }

    /// The folders from the worktree up to the one that holds all worktrees.
    fn folders(&self) -> impl Iterator<Item = &Path> {
        self.path().ancestors().take(self.name.split('/').count() + 1)
    }

    /// Whether the worktree is there. Fails if something else is.
    fn exists(&self) -> Result<bool, Error> {
        let in_the_way = |path: &Path, what| {
            let path = path.display();
            Err(invalid(format!(
                "{path} is in the way of the worktree: {what}; move it, or choose another name"
            )))
        };
        for folder in self.folders() {
            if folder.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                return in_the_way(folder, "it is a file or a link");
            }
            if folder != self.path() && Repository::at(folder).is_some() {
                return in_the_way(folder, "it is a checkout itself");
            }
        }
        if !fs::read_dir(self.path()).is_ok_and(|mut entries| entries.next().is_some()) {
            return Ok(false);
        }
        let Some(repository) = self.places.as_worktree_of(&self.main) else {
            return in_the_way(
                self.path(),
                "it holds files and is not a worktree of this repository",
            );
        };
        // Git writes the index once it has checked everything out.
        if !repository.git_dir.join("index").exists() {
            let path = self.places.quoted(self.path());
            return Err(invalid(format!(
                "the checkout in {path} is not complete; remove it with `git worktree remove -f -f {path}`"
            )));
        }
        Ok(true)
    }

    /// Makes the worktree this process's folder. The paths in `options` keep their meaning, but
    /// those in the project now mean the worktree's. Returns what to tell the user.
    pub fn enter(self, options: &mut Options) -> Result<Vec<String>, Error> {
        if options.dry_run && !self.exists()? {
            let path = self.path().display();
            return Ok(vec![format!(
                "{path} would be made first; this is the plan for the project"
            )]);
        }
        let named =
            [&mut options.policy.policy, &mut options.outputs.jsonl, &mut options.outputs.report];
        for path in named.into_iter().flatten() {
            *path = self.origin.expand(path, &self.origin.cwd);
        }
        options.policy.flags.move_to_worktree(&self.origin, self.path());
        let start = self.start();
        std::env::set_current_dir(&start).map_err(policy::Error::at(&start))?;
        Ok(Vec::new())
    }

    /// The same subfolder as the user is in, or else the top.
    fn start(&self) -> PathBuf {
        let same = self.origin.in_other_checkout(&self.origin.cwd, self.path());
        if Folder::open(&same).is_ok() { same } else { self.path().to_owned() }
    }
}

/// A worktree that could not be made leaves no empty folder.
impl Drop for Worktree {
    fn drop(&mut self) {
        if self._lock.is_some() {
            self.folders().for_each(|folder| drop(fs::remove_dir(folder)));
        }
    }
}

/// Says where the work of a session in a worktree is, and how to remove it.
pub(super) fn recap(places: &Places) -> Option<String> {
    let repository = places.as_worktree_of(&places.main_project())?;
    let head = read_no_symlinks(&repository.git_dir.join("HEAD"), git::MAX_BYTES).ok()?;
    let head = String::from_utf8_lossy(&head);
    let branch = match head.trim().strip_prefix("ref: refs/heads/") {
        // What the file says where references are in the reftable format.
        Some(".invalid") => String::new(),
        Some(branch) => format!(", on branch {branch}"),
        None => ", on no branch".into(),
    };
    let path = places.quoted(&places.project);
    Some(format!(
        "the work is in {path}{branch}; when it is merged: git worktree unlock {path}; git worktree remove {path}"
    ))
}
