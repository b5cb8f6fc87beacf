//! Finds the secret files in shared folders, and covers them.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rustix::fs::{FileType, OFlags};
use serde::{Deserialize, Serialize};

use super::walk::Hit;
use super::{MAX_ENTRIES, Masked, View, Zone};
use crate::agent;
use crate::fs::{
    ancestors, create_private_dir, key, open_no_symlinks, read_no_symlinks, real_path,
    replace_private,
};
use crate::git::{self, Index, Repository};
use crate::policy::{Entry, Error, Exposure, Rule, Source};
use crate::secrets::stand_in::{Credential, StandIn};
use crate::sys::procfs::own_name;

const MAX_BYTES: u64 = 1 << 20;

/// A file that the sandbox must not see as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub rule: Rule,
    /// Absent for a file that the user denied, which has no stand-in.
    pub stand_in: Option<Vec<u8>>,
    pub tracked: bool,
}

/// The files that earlier sessions covered.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Remembered {
    version: u32,
    covered: BTreeSet<String>,
    /// Each with its time of change, by which a file is known after a move.
    #[serde(default)]
    inodes: BTreeSet<(u64, i64, i64)>,
}

fn inode(found: &Metadata) -> (u64, i64, i64) {
    (found.ino(), found.mtime(), found.mtime_nsec())
}

/// The indexes read so far, by the top of their working tree.
type Indexes = HashMap<PathBuf, Index>;

/// The device and inode of a file that has more than one name.
pub fn identity_if_linked(found: &Metadata) -> Option<(u64, u64)> {
    (found.is_file() && found.nlink() > 1).then(|| (found.dev(), found.ino()))
}

/// Whether `relative` lies where a package manager puts other people's files.
pub fn is_dependency(relative: &[u8]) -> bool {
    ancestors(relative)
        .any(|(_, name)| matches!(name, b"node_modules" | b"site-packages" | b"vendor"))
}

/// Whether nothing is bound to the socket at `path`, so that a server inside may take its place.
/// A datagram socket finds that out without the other end noticing.
fn is_stale(path: &Path) -> bool {
    let connect = || {
        // By descriptor, since a socket's address is too short for a deep path.
        let open = open_no_symlinks(path, OFlags::PATH)?;
        UnixDatagram::unbound()?.connect(own_name(&open))
    };
    connect().is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b".env.") || name.ends_with(b".env") || name == b".dev.vars"
}

fn has_word(path: &[u8], words: &str) -> bool {
    let mut found = path.split(|byte| !byte.is_ascii_alphanumeric());
    found.any(|word| words.split(' ').any(|known| known.as_bytes().eq_ignore_ascii_case(word)))
}

impl View {
    /// The built-in rule by whose name `path` may be a secret.
    pub(super) fn secret_name(&self, path: &[u8]) -> Option<&Rule> {
        let rule = self.secret_names.find(path)?;
        let (_, name) = ancestors(path).next()?;
        (!has_word(name, "example sample template tmpl tpl dist schema")).then_some(rule)
    }

    /// A secret beneath `folder` that a later session might not find if the folder were moved.
    pub(super) fn secret_bound_to(&self, folder: &Path) -> Option<&Masked> {
        let is_beneath = |it: &&Masked| {
            key(&it.path).strip_prefix(key(folder)).is_some_and(|rest| rest.starts_with(b"/"))
        };
        self.masked
            .iter()
            .filter(is_beneath)
            .find(|it| it.rule.source > Source::Default || !is_dotenv(&it.path))
    }

    /// Looks at the file that the host has at `path` now. Its real values go to the redactor.
    pub fn secret(&self, path: &Path) -> Option<Secret> {
        let known = self.zones.get(key(path)).filter(|node| node.zone == Zone::Covered);
        if let Some(Entry { exposure: Exposure::StandIn(content), rule, .. }) = self.entry(path)
            && !self.is_exposed(path.parent()?)
        {
            return Some(Secret {
                rule: rule.clone(),
                stand_in: Some(content.clone()),
                tracked: false,
            });
        }
        self.examine(path, path, known.map(|node| &node.rule), &mut Indexes::default())
    }

    /// `name` is the path by which the file is loaded: its own, or that of a link to it.
    fn examine(
        &self,
        path: &Path,
        name: &Path,
        known: Option<&Rule>,
        indexes: &mut Indexes,
    ) -> Option<Secret> {
        let floor = self.node(key(name.parent()?)).1;
        let found = path.symlink_metadata().ok()?;
        let denied =
            self.denied.find_above(key(name), floor).filter(|rule| !self.is_uncovered(name, rule));
        if let Some(rule) = denied {
            let tracked = self.is_tracked(path, &found, indexes);
            return Some(Secret { rule: rule.clone(), stand_in: None, tracked });
        }
        let rule = known.or(self.secret_name(key(name)))?;
        if !found.is_file() || self.is_uncovered(path, rule) {
            return None;
        }
        let (file_name, relative) = (name.file_name()?.to_string_lossy(), &key(name)[floor..]);
        let dotenv = is_dotenv(name);
        let for_tests = has_word(
            relative,
            "test tests testing testdata fixture fixtures spec examples snakeoil",
        );
        if known.is_none() && !dotenv && (for_tests || is_dependency(relative)) {
            return None;
        }
        let content = read_no_symlinks(path, MAX_BYTES).unwrap_or_default();
        if known.is_none() && git::is_branch(key(path), &content) {
            return None;
        }
        let made = StandIn::of(&file_name, &content, &self.redactor);
        let by_name_alone = known.is_some() || (dotenv && !is_dependency(relative));
        if !by_name_alone && made.credential == Credential::None {
            return None;
        }
        let tracked = self.is_tracked(path, &found, indexes);
        if tracked && (made.credential < Credential::Certain || for_tests) {
            return None;
        }
        Some(Secret { rule: rule.clone(), stand_in: Some(made.content.into_bytes()), tracked })
    }

    /// A sandbox can write the index. So a file that was once covered counts as tracked only if
    /// the index has its real time of change, which no sandbox has seen.
    fn is_tracked(&self, path: &Path, found: &Metadata, indexes: &mut Indexes) -> bool {
        let Some(repository) = Repository::around(path) else { return false };
        let index = indexes.entry(repository.top.clone()).or_insert_with(|| Index::of(&repository));
        match index.modified(path) {
            Some(added) if added == (found.mtime() as u32, found.mtime_nsec() as u32) => true,
            Some(_) => {
                let Remembered { covered, inodes, .. } = self.remembered();
                !covered.contains(&*path.to_string_lossy()) && !inodes.contains(&inode(found))
            }
            None => found.is_dir() && index.tracks(path),
        }
    }

    fn remembered(&self) -> Remembered {
        let bytes = std::fs::read(self.places.store().join("covered.json")).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Notes for later sessions which files are covered now, and forgets those that git has come
    /// to track.
    pub fn remember(&self, masked: &[Masked]) -> Result<(), Error> {
        if masked.is_empty() {
            return Ok(());
        }
        let before = self.remembered();
        let mut now = Remembered { version: 1, ..before.clone() };
        for Masked { path, tracked, .. } in masked {
            let name = path.to_string_lossy().into_owned();
            if *tracked {
                now.covered.remove(&name);
            } else {
                now.covered.insert(name);
                now.inodes.extend(path.symlink_metadata().iter().map(inode));
            }
        }
        if now == before {
            return Ok(());
        }
        let store = self.places.store();
        create_private_dir(&store)
            .and_then(|()| replace_private(&store.join("covered.json"), &serde_json::to_vec(&now)?))
            .map_err(Error::at(&store))
    }

    pub(super) fn cover_secrets(&mut self, hits: &[Hit], roots: &[PathBuf]) {
        let mut indexes = Indexes::default();
        let mut linked = HashMap::default();
        for store in &self.stores {
            let secret = Secret { rule: store.rule().clone(), stand_in: None, tracked: false };
            linked.extend(store.linked.iter().map(|&identity| (identity, secret.clone())));
        }
        let mut pending: Vec<_> = hits.iter().rev().cloned().collect();
        while let Some(Hit { path: name, kind }) =
            pending.pop().filter(|_| self.entries.len() <= MAX_ENTRIES)
        {
            let named = self.secret_name(key(&name)).is_some()
                || self.denied.find_above(key(&name), 0).is_some();
            let path =
                if kind == FileType::Symlink && named { real_path(&name) } else { name.clone() };
            if !matches!(self.zone(&path), Zone::Shared { .. }) {
                continue;
            }
            if kind == FileType::Socket
                && !self.zones.contains_key(key(&path))
                && !(self.is_writable(&path) && is_stale(&path))
            {
                self.hide(&path, Zone::Socket, super::built_in("a socket of the host"));
            } else if let Some(secret) =
                named.then(|| self.examine(&path, &name, None, &mut indexes)).flatten()
            {
                let Ok(found) = path.symlink_metadata() else { continue };
                if found.is_dir() && secret.tracked {
                    let inside = self.walk(std::slice::from_ref(&path), |_, _| true).hits;
                    pending.extend(
                        inside.into_iter().rev().filter(|hit| hit.kind != FileType::Directory),
                    );
                } else {
                    linked.extend(
                        identity_if_linked(&found).map(|identity| (identity, secret.clone())),
                    );
                    self.cover(&path, secret);
                }
            }
        }
        if linked.is_empty() {
            return;
        }
        let inodes = foldhash::HashSet::from_iter(linked.keys().map(|&(_, inode)| inode));
        for Hit { path, .. } in self.walk(roots, |_, inode| inodes.contains(&inode)).hits {
            let Ok(found) = path.symlink_metadata() else { continue };
            if let Some(secret) = linked.get(&(found.dev(), found.ino()))
                && matches!(self.zone(&path), Zone::Shared { .. })
                && !self.is_uncovered(&path, &secret.rule)
            {
                let tracked = self.is_tracked(&path, &found, &mut indexes);
                self.cover(&path, Secret { tracked, ..secret.clone() });
            }
        }
    }

    fn cover(&mut self, path: &Path, Secret { rule, stand_in, tracked }: Secret) {
        let path = path.to_owned();
        if !tracked {
            let Some(content) = stand_in else { return self.hide(&path, Zone::Secret, rule) };
            self.insert(Entry {
                path: path.clone(),
                exposure: Exposure::StandIn(content),
                rule: rule.clone(),
            });
        }
        self.set(&path, Zone::Covered, rule.clone());
        self.masked.push(Masked { path, rule, enforced: !tracked && self.has_mounts(), tracked });
    }

    /// Brings in the home files of `cover` with their credentials taken out.
    pub(super) fn cover_home_files(&mut self) {
        for file in self.policy.clone().cover.iter() {
            let path = &file.value;
            let Some(real) = agent::source(path, &self.policy, &self.places) else { continue };
            let rule = file.map(|path| format!("cover {}", self.shorten(path)));
            let Ok(content) = read_no_symlinks(&real, MAX_BYTES) else { continue };
            if self.is_uncovered(&real, &rule) || self.store_around(&real, rule.source).is_some() {
                continue;
            }
            let made = StandIn::without_credentials(&content, &self.redactor);
            let stand_in = made.content.into_bytes();
            // What a preset brings in is read by every run of its tool, and is no denial.
            if made.credential == Credential::None || file.source == Source::Preset {
                self.set(path, Zone::System, rule.clone());
                self.insert(Entry {
                    path: path.clone(),
                    exposure: Exposure::StandIn(stand_in),
                    rule,
                });
                continue;
            }
            let secret = Secret { rule, stand_in: Some(stand_in), tracked: false };
            if real != *path && self.is_exposed(&real) {
                let tracked = real
                    .metadata()
                    .is_ok_and(|found| self.is_tracked(&real, &found, &mut Indexes::default()));
                self.cover(&real, Secret { tracked, ..secret.clone() });
            }
            self.cover(path, secret);
        }
    }
}
