//! The folders that a session is about.

mod worktrees;

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use sha2::{Digest, Sha256};

use super::Error;
use crate::fs::{normalize, real_path};

/// Each is absolute and holds no symbolic link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Places {
    pub home: PathBuf,
    pub vetto_home: PathBuf,
    pub cwd: PathBuf,
    /// The top of the git working tree around `cwd`, or else `cwd`.
    pub project: PathBuf,
}

impl Places {
    pub fn find() -> Result<Self, Error> {
        let cwd = std::env::current_dir().map_err(Error::at(Path::new("the current folder")))?;
        let places = Self::around(cwd, home()?, vetto_home()?);
        match places.project.to_str() {
            Some(_) => Ok(places),
            None => {
                Err(Error::at(&places.project)(io::Error::other("a project's path must be UTF-8")))
            }
        }
    }

    /// The places of a session that starts in `cwd`.
    pub fn around(cwd: PathBuf, home: PathBuf, vetto_home: PathBuf) -> Self {
        let owner = |path: &Path| fs::symlink_metadata(path).map(|found| found.uid()).ok();
        // A repository of dotfiles does not make all of the home a project, nor does a `.git`
        // that someone else left in a shared folder.
        let mut candidates = cwd.ancestors().take_while(|folder| !home.starts_with(folder));
        let top = candidates.find(|folder| {
            let git = folder.join(".git");
            let found = owner(&git);
            found.is_some() && found == owner(&cwd) && (git.is_file() || git.join("HEAD").exists())
        });
        Self { project: top.unwrap_or(&cwd).to_owned(), home, vetto_home, cwd }
    }

    /// The folder of what is this checkout's alone: held changes, journals and the state of undo.
    pub fn store(&self) -> PathBuf {
        let name = self.project.file_name().unwrap_or_default().to_string_lossy();
        let plain = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c));
        let digest = Sha256::digest(self.project.as_os_str().as_bytes());
        let key = format!("{}-{}", String::from_iter(plain.take(24)), hex::encode(&digest[..8]));
        self.vetto_home.join("projects").join(key)
    }

    /// `path` as a user would type it, with `~` for the home.
    pub fn shorten(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(rest) => format!("~/{}", rest.display()),
            Err(_) => path.display().to_string(),
        }
    }

    /// `path` as one word of a shell command.
    pub fn quoted(&self, path: &Path) -> String {
        let short = self.shorten(path);
        if short.chars().all(|c| c.is_alphanumeric() || "~/._-+@:,".contains(c)) {
            return short;
        }
        format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
    }

    /// As [`Self::shorten`], but a path in the project starts at its top.
    pub fn shorten_in_project(&self, path: &Path) -> String {
        path.strip_prefix(&self.project)
            .map_or_else(|_| self.shorten(path), |it| it.display().to_string())
    }

    /// `path` as a user wrote it, made absolute: `~` is the home, and the rest starts at `base`.
    pub fn expand(&self, path: &Path, base: &Path) -> PathBuf {
        normalize(&in_home(path).map_or_else(|| base.join(path), |rest| self.home.join(rest)))
    }
}

fn in_home(path: &Path) -> Option<&Path> {
    path.strip_prefix("~").or_else(|_| path.strip_prefix("$HOME")).ok()
}

/// `path` with the home in place of a `~` that no shell expanded, as in quotes or after `=`.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    in_home(path).and_then(|rest| Some(home().ok()?.join(rest))).unwrap_or_else(|| path.into())
}

/// `$VETTO_HOME`, by default `~/.vetto`. It need not exist.
pub fn vetto_home() -> Result<PathBuf, Error> {
    // A relative path keeps its meaning when this process moves into a worktree.
    static FOUND: OnceLock<PathBuf> = OnceLock::new();
    if let Some(found) = FOUND.get() {
        return Ok(found.clone());
    }
    let path = match std::env::var_os("VETTO_HOME").filter(|value| !value.is_empty()) {
        Some(value) => {
            std::path::absolute(expand_home(&value)).map_err(Error::at(Path::new(&value)))?
        }
        None => home()?.join(".vetto"),
    };
    Ok(FOUND.get_or_init(|| real_path(&path)).clone())
}

fn home() -> Result<PathBuf, Error> {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    let home = home.ok_or_else(|| Error::Invalid("set HOME to an absolute path".into()))?;
    Ok(real_path(&home))
}
