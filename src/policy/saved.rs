//! What the user has decided earlier and `$VETTO_HOME` keeps: grants, and trust in a project's
//! policy file.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::toml_file::TomlFile;
use super::{Error, Grant, Layer, Places, Scope};
use crate::fs::{create_private_dir, replace_private};

/// The saved grants, in `$VETTO_HOME` for all projects and in a project's store for that one.
pub const GRANTS: &str = "grants.toml";

/// Adds `grant` to the saved grants, if `scope` outlasts the session.
pub fn save_grant(places: &Places, grant: &Grant, scope: Scope) -> Result<(), Error> {
    let folder = match scope {
        Scope::Once | Scope::Session => return Ok(()),
        Scope::Always => places.shared_store(),
        Scope::Everywhere => places.vetto_home.clone(),
    };
    let (key, value) = match grant {
        Grant::Read(_) => ("allow-read", grant.target().into()),
        Grant::Write(_) => ("allow-write", grant.target().into()),
        Grant::Uncover(path) => ("uncover", in_main_project(places, path).into()),
        Grant::Host { .. } => ("allow-host", grant.target().into()),
        Grant::HostPort(port) => ("host-port", i64::from(*port).into()),
        Grant::Publish(port) => ("publish", i64::from(*port).into()),
        Grant::GitOverSsh { push: false, .. } => ("git-fetch", grant.target().into()),
        Grant::GitOverSsh { push: true, .. } => ("git-push", grant.target().into()),
        Grant::Credential(_) => ("credential", grant.target().into()),
        Grant::RegistryWrite(_) => ("registry-write", grant.target().into()),
        // An approval is for the content that was shown, so there is nothing to keep.
        Grant::Change { .. } => return Ok(()),
    };
    update(&folder.join(GRANTS), |table| {
        let mut values = match table.remove(key) {
            Some(toml::Value::Array(values)) => values,
            single => Vec::from_iter(single),
        };
        if !values.contains(&value) {
            values.push(value);
        }
        table.insert(key.into(), values.into());
    })
}

/// Changes a table on disk. The lock keeps two sessions from losing each other's change.
fn update(path: &Path, change: impl FnOnce(&mut toml::Table)) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    let lock = create_private_dir(folder).and_then(|()| File::open(folder));
    let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(Error::at(folder))?;
    let mut table = read_table(path)?;
    table.entry("version").or_insert(1.into());
    change(&mut table);
    replace_private(path, format!("{table:#}").as_bytes()).map_err(Error::at(path))
}

fn read_table(path: &Path) -> Result<toml::Table, Error> {
    TomlFile::read(path)?.map_or(Ok(toml::Table::new()), |file| file.parse())
}

/// A `vetto.toml` of the project.
#[derive(Debug)]
pub struct ProjectFile {
    pub file: TomlFile,
    /// The user has trusted exactly this content.
    pub trusted: bool,
}

impl ProjectFile {
    /// The files from the top of the project down to the current folder.
    pub fn all(places: &Places) -> Result<Vec<Self>, Error> {
        let mut files = Vec::new();
        for path in policy_paths(places) {
            if fs::symlink_metadata(&path).is_ok_and(|found| !found.is_file()) {
                let path = path.display();
                return Err(Error::Invalid(format!(
                    "{path} is not a regular file; put a copy in its place, or remove it and use --policy"
                )));
            }
            if let Some(file) = TomlFile::read_with(&path, libc::O_NOFOLLOW | libc::O_NONBLOCK)? {
                let (list, content) = (read_table(&trust_list(places))?, fingerprint(&file));
                let trusted =
                    trust_keys(places, &path).iter().any(|key| list.get(key) == Some(&content));
                files.insert(0, Self { file, trusted });
            }
        }
        Ok(files)
    }

    /// Lets this content widen the policy, or with `false` takes that back.
    pub fn set_trust(&self, places: &Places, trusted: bool) -> Result<(), Error> {
        let ([key, main_key], content) =
            (trust_keys(places, &self.file.path), fingerprint(&self.file));
        update(&trust_list(places), |table| {
            if trusted {
                table.insert(key, content);
            } else {
                table.retain(|it, trusted| it != key && (it != main_key || *trusted != content));
            }
        })
    }
}

/// The `deny` and `protect` rules of a `vetto.toml` as the user last trusted it. They stay when a
/// checkout, which the agent can make, takes them out of the file.
#[derive(Default, PartialEq, Deserialize)]
pub struct TrustedRules {
    pub deny: Vec<String>,
    pub protect: Vec<String>,
}

impl TrustedRules {
    fn list(places: &Places) -> PathBuf {
        places.shared_store().join("trusted-rules.toml")
    }

    /// Those that the project's `files` no longer have, by the path of the file that had them.
    pub fn dropped(places: &Places, files: &[ProjectFile]) -> Result<Vec<(PathBuf, Self)>, Error> {
        let (mut list, mut dropped) = (read_table(&Self::list(places))?, Vec::new());
        for path in policy_paths(places) {
            let kept = trust_keys(places, &path).iter().find_map(|key| list.remove(key));
            let Some(kept) = kept else { continue };
            let damaged = |error| Error::at(&Self::list(places))(io::Error::other(error));
            let (mut kept, now): (Self, _) =
                (kept.try_into().map_err(damaged)?, Self::at(&path, files)?);
            kept.deny.retain(|rule| !now.deny.contains(rule));
            kept.protect.retain(|rule| !now.protect.contains(rule));
            dropped.extend((kept != Self::default()).then_some((path, kept)));
        }
        Ok(dropped)
    }

    /// Keeps the rules of the `trusted` files in place of the earlier ones.
    pub fn replace(places: &Places, trusted: &[ProjectFile]) -> Result<(), Error> {
        for path in policy_paths(places) {
            let Self { deny, protect } = Self::at(&path, trusted)?;
            let (rules, [key, _]) =
                (toml::toml! { deny = deny protect = protect }, trust_keys(places, &path));
            update(&Self::list(places), |table| drop(table.insert(key, rules.into())))?;
        }
        Ok(())
    }

    fn at(path: &Path, files: &[ProjectFile]) -> Result<Self, Error> {
        let file = files.iter().find(|it| it.file.path == path);
        let Layer { deny, protect, .. } =
            file.map(|it| Layer::parse(&it.file)).transpose()?.unwrap_or_default();
        Ok(Self { deny, protect })
    }
}

/// Where a `vetto.toml` counts, from the current folder up to the top of the project.
fn policy_paths(places: &Places) -> impl Iterator<Item = PathBuf> {
    let folders = places.cwd.ancestors().take_while(|folder| folder.starts_with(&places.project));
    folders.map(|folder| folder.join("vetto.toml"))
}

/// A file in a worktree is also trusted if the same file of the main project is, with that content.
fn trust_keys(places: &Places, path: &Path) -> [String; 2] {
    [path.to_string_lossy().into_owned(), in_main_project(places, path)]
}

fn in_main_project(places: &Places, path: &Path) -> String {
    places.in_other_checkout(path, &places.main_project()).to_string_lossy().into_owned()
}

fn trust_list(places: &Places) -> PathBuf {
    places.shared_store().join("trusted.toml")
}

fn fingerprint(file: &TomlFile) -> toml::Value {
    format!("sha256:{}", hex::encode(Sha256::digest(&file.text))).into()
}
