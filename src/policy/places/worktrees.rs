//! What a worktree that vetto made shares with its main project, and what paths mean in it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Places;
use crate::fs::{create_private_dir, normalize, read_no_symlinks, replace_private};
use crate::git::{self, Repository};
use crate::policy::pattern::{anchor, literal};
use crate::policy::{Error, Layer};

/// In a worktree's store, the file that holds the path of its main project.
const WORKTREE_OF: &str = "worktree-of";

impl Places {
    /// This project's repository, if the project is a linked worktree of the one that `other` has.
    pub fn as_worktree_of(&self, other: &Path) -> Option<Repository> {
        let (own, other) = (Repository::at(&self.project)?, Repository::at(other)?);
        let is_linked = own.git_dir != own.common_dir && own.points_back();
        (is_linked && own.common_dir == other.common_dir).then_some(own)
    }

    /// The tops of all linked worktrees of the project's repository, as git's folder lists them.
    pub fn linked_worktrees(&self) -> Vec<PathBuf> {
        let Some(repository) = Repository::at(&self.project) else { return Vec::new() };
        let top = |folder: PathBuf| {
            let pointer = read_no_symlinks(&folder.join("gitdir"), git::MAX_BYTES).ok()?;
            Some(normalize(&git::pointed_at(&folder, &pointer)?).parent()?.to_owned())
        };
        let entries = fs::read_dir(repository.common_dir.join("worktrees"));
        entries.into_iter().flatten().flatten().filter_map(|entry| top(entry.path())).collect()
    }

    /// The project that this one is a `--worktree` of, or else this one.
    pub fn main_project(&self) -> PathBuf {
        match fs::read_to_string(self.store().join(WORKTREE_OF)).map(PathBuf::from) {
            Ok(main) if self.as_worktree_of(&main).is_some() => main,
            _ => self.project.clone(),
        }
    }

    /// The folder of what a project shares with its worktrees: saved grants, trust, the private
    /// home, and the lists of whose commits are whose.
    pub fn shared_store(&self) -> PathBuf {
        Self { project: self.main_project(), ..self.clone() }.store()
    }

    /// Notes that this project is a worktree of `main`.
    pub fn share_store_of(&self, main: &Path) -> Result<(), Error> {
        let store = self.store();
        create_private_dir(&store)
            .and_then(|()| replace_private(&store.join(WORKTREE_OF), main.as_os_str().as_bytes()))
            .map_err(Error::at(&store))
    }

    /// The places of every checkout that has the same [`Self::shared_store`], this one among them.
    pub fn sharing(&self) -> Vec<Self> {
        let main = self.main_project();
        let at = |project: PathBuf| Self { cwd: project.clone(), project, ..self.clone() };
        let linked = self.linked_worktrees().into_iter().map(at);
        let linked = linked.filter(|it| it.project != main && it.main_project() == main);
        linked.chain([at(main.clone())]).collect()
    }

    /// The counterpart in this worktree of a glob that lies in `main`, its [`Self::main_project`].
    pub fn glob_in_worktree(&self, glob: &str, main: &Path) -> Option<String> {
        if main == self.project {
            return None;
        }
        let rest = glob.strip_prefix(&format!("{}/", literal(main)))?;
        Some(format!("{}/{rest}", literal(&self.project)))
    }

    /// The counterpart of `path` in the checkout at `top`. A path outside the project has none, and stays.
    pub fn in_other_checkout(&self, path: &Path, top: &Path) -> PathBuf {
        path.strip_prefix(&self.project).map_or(path.into(), |rest| normalize(&top.join(rest)))
    }
}

impl Layer {
    /// Makes absolute the relative paths that lead out of the project from the `cwd` of `places`.
    pub fn anchor_outside(&mut self, places: &Places) {
        let expand = |path: &Path| places.expand(path, &places.cwd);
        let leads_out =
            |path: &Path| path.is_relative() && !expand(path).starts_with(&places.project);
        for path in self.paths().filter(|path| leads_out(path)) {
            *path = expand(path);
        }
        for text in
            self.deny.iter_mut().chain(&mut self.protect).filter(|it| leads_out(it.as_ref()))
        {
            *text = anchor(text, &places.home, &places.cwd);
        }
    }

    /// Rewrites options that were given at `origin`, for a session in the worktree at `top`. A
    /// relative path in the project comes to mean the worktree's, and any other stays what it is.
    pub fn move_to_worktree(&mut self, origin: &Places, top: &Path) {
        self.anchor_outside(origin);
        let cwd = origin.in_other_checkout(&origin.cwd, top);
        for path in self.paths() {
            *path = origin.expand(path, &cwd);
        }
        for text in &mut self.deny {
            *text = anchor(text, &origin.home, &cwd);
        }
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.allow_read, &mut self.allow_write, &mut self.uncover, &mut self.cover]
            .into_iter()
            .flatten()
    }
}
