//! Reads a journal back as the changes of each path.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::contents::Contents;
use super::disk::{Disk, identity_at};
use super::error::{Error, cannot};
use super::journal::{self, Carried, FORMAT, Header, Record};
use super::node::{FileState, Node, Version, nanoseconds};
use super::room::{stored, stores};
use crate::event::Digest;
use crate::fs::{Blob, Blobs, replace_private};
use crate::policy::{Places, Policy};

/// The last states of the changes that a kill cut off, as they were first found.
const RECOVERED: &str = "recovered.jsonl";
const UNDONE: &str = "undone.json";
/// How long after a killed session's last sign of life a change still counts as its own.
const AFTER_KILL: Duration = Duration::from_millis(500);

/// Which of a session's steps are meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Selection {
    #[default]
    All,
    Step(u32),
    /// This step and all later ones.
    From(u32),
}

impl Selection {
    pub fn contains(self, step: u32) -> bool {
        match self {
            Self::All => true,
            Self::Step(only) => step == only,
            Self::From(first) => step >= first,
        }
    }
}

/// One change of one path.
#[derive(Debug)]
pub(super) struct Change {
    pub step: u32,
    /// The line of the journal with which it begins.
    pub line: usize,
    pub before: Node,
    pub after: Node,
}

/// Oldest first for each path.
pub(super) type ChangesByPath = BTreeMap<PathBuf, Vec<Change>>;

/// What one session or one undo changed, with the content that was saved.
pub struct Saved {
    pub(super) folder: PathBuf,
    pub(super) header: Header,
    pub(super) changes: ChangesByPath,
    pub(super) skipped: BTreeSet<(PathBuf, u32)>,
    /// Oldest first.
    pub(super) carried: Vec<Carried>,
    pub(super) contents: Arc<Contents>,
    pub(super) is_running: bool,
    /// The step from which on the journal had no room.
    pub(super) stopped: Option<u32>,
}

impl Saved {
    /// Opens what is saved for `session`, which may be running. `pin` is the digest of the journal
    /// that the session's record holds.
    pub fn open(vetto_home: &Path, session: &str, pin: Option<&Digest>) -> Result<Self, Error> {
        let folder = stores(vetto_home).join(session);
        if !folder.exists() {
            return Err(Error::NothingSaved(session.into()));
        }
        Self::in_folder(folder, pin)
    }

    /// Opens the latest undo of the project, whose changes a redo takes back.
    pub fn latest_undo(places: &Places) -> Result<Self, Error> {
        let (prefix, all) = (undo_prefix(places), fs::read_dir(stores(&places.vetto_home)));
        let names = all.into_iter().flatten().flatten().flat_map(|it| it.file_name().into_string());
        let latest = names.filter(|name| name.starts_with(&prefix)).max();
        let folder = stores(&places.vetto_home).join(latest.ok_or(Error::NothingToRedo)?);
        Self::in_folder(folder, None)
    }

    /// The policy of the session.
    pub fn policy(&self) -> &Policy {
        &self.header.policy
    }

    /// As [`Self::policy`], without reading the rest of the journal.
    pub fn policy_of(vetto_home: &Path, session: &str) -> Option<Policy> {
        Some(header_in(&stores(vetto_home).join(session))?.policy)
    }

    /// The other path that the folder `project` had when a session last changed something in it.
    pub fn former_name(vetto_home: &Path, project: &Path) -> Option<PathBuf> {
        let identity = identity_at(project)?;
        let mut headers =
            stored(vetto_home).into_iter().rev().filter_map(|it| header_in(&it.folder));
        let former = headers.find(|it| it.project_identity == Some(identity))?.policy.project;
        (identity_at(&former) != Some(identity)).then_some(former)
    }

    /// Says which of the selected changes the journal had no room for, if any.
    pub fn gap(&self, selection: Selection) -> Option<String> {
        let step = self.stopped?;
        let is_earlier = matches!(selection, Selection::Step(only) if only < step);
        (!is_earlier).then(|| format!("undo had no room for the changes from step {step} on"))
    }

    /// Whether this is what an undo saved, and not a session.
    pub(super) fn is_undo(&self) -> bool {
        !self.folder.ends_with(&self.header.session)
    }

    fn in_folder(folder: PathBuf, pin: Option<&Digest>) -> Result<Self, Error> {
        let path = folder.join(journal::FILE);
        let wrong = |cause: String| Error::Journal { path: path.clone(), cause };
        let mut file = File::open(&path).map_err(cannot("read", &path))?;
        // The lock also keeps the store from being evicted.
        let is_running = file.try_lock_shared().is_err();
        let mut text = Vec::new();
        file.read_to_end(&mut text).map_err(cannot("read", &path))?;
        if pin.is_some_and(|pin| !journal::has_prefix(&text, pin)) {
            return Err(wrong("does not match the session's record".into()));
        }
        let recovered = fs::read(folder.join(RECOVERED)).unwrap_or_default();
        let mut lines = journal::lines(&text).chain(journal::lines(&recovered));
        let header = serde_json::from_slice::<Header>(lines.next().unwrap_or_default())
            .map_err(|_| wrong("is damaged at line 1".into()))?;
        if header.version != FORMAT {
            return Err(wrong(format!(
                "has version {}, which a newer vetto wrote",
                header.version
            )));
        }
        let mut timeline = Timeline::default();
        for (line, text) in (2..).zip(lines) {
            let record = serde_json::from_slice(text);
            timeline.add(line, record.map_err(|_| wrong(format!("is damaged at line {line}")))?);
        }
        if !is_running && recovered.is_empty() {
            let alive =
                file.metadata().and_then(|it| it.modified()).map_err(cannot("read", &path))?;
            timeline.recover(&folder.join(RECOVERED), nanoseconds(alive + AFTER_KILL));
        }
        let (carried, stopped) = (std::mem::take(&mut timeline.carried), timeline.stopped);
        let (changes, skipped) = timeline.finish();
        let blobs = Blobs::open(&folder).map_err(cannot("read", &folder))?;
        let contents = Arc::new(Contents::new(blobs, &changes, file));
        Ok(Self { folder, header, changes, skipped, carried, contents, is_running, stopped })
    }

    /// The selected changes of each path at or beneath `paths`, or of every path if there is none.
    pub(super) fn selected<'a>(
        &'a self,
        selection: Selection,
        paths: &'a [PathBuf],
    ) -> impl Iterator<Item = (&'a Path, Vec<&'a Change>)> {
        let named = self.changes.iter().filter(|(path, _)| is_named(path, paths));
        named.filter_map(move |(path, changes)| {
            let changes = Vec::from_iter(changes.iter().filter(|it| selection.contains(it.step)));
            (!changes.is_empty()).then_some((path.as_path(), changes))
        })
    }

    /// The undone steps among those with a selected change.
    pub fn undone_steps(&self, selection: Selection, paths: &[PathBuf]) -> BTreeSet<u32> {
        &self.steps_that_changed(selection, paths) & &undone_in(&self.folder)
    }

    /// The steps with a selected change.
    pub(super) fn steps_that_changed(
        &self,
        selection: Selection,
        paths: &[PathBuf],
    ) -> BTreeSet<u32> {
        self.selected(selection, paths).flat_map(|(_, changes)| changes).map(|it| it.step).collect()
    }

    /// Whether something was changed at `path`, beneath it or above it.
    pub fn touches(&self, path: &Path) -> bool {
        let mut changed = self.changes.keys().chain(self.skipped.iter().map(|it| &it.0));
        changed.any(|it| it.starts_with(path) || path.starts_with(it))
    }

    /// Whether `path` was ever more than a folder.
    pub(super) fn was_file(&self, path: &Path) -> bool {
        let mut nodes =
            self.changes.get(path).into_iter().flatten().flat_map(|it| [&it.before, &it.after]);
        nodes.any(|node| !node.is_folder() && !node.is_absent())
    }

    /// The folders that the selected steps changed, and whose content is not saved.
    pub fn skipped(&self, selection: Selection, paths: &[PathBuf]) -> Vec<PathBuf> {
        let is_meant = |(folder, step): &&(PathBuf, u32)| {
            selection.contains(*step)
                && (is_named(folder, paths) || paths.iter().any(|path| path.starts_with(folder)))
        };
        let mut folders =
            Vec::from_iter(self.skipped.iter().filter(is_meant).map(|it| it.0.clone()));
        folders.dedup();
        folders
    }
}

fn header_in(folder: &Path) -> Option<Header> {
    let file = BufReader::new(File::open(folder.join(journal::FILE)).ok()?);
    serde_json::Deserializer::from_reader(file).into_iter().next()?.ok()
}

pub(super) fn is_named(path: &Path, paths: &[PathBuf]) -> bool {
    paths.is_empty() || paths.iter().any(|named| path.starts_with(named))
}

/// How the names of a project's undo stores start. The rest sorts by time.
pub(super) fn undo_prefix(places: &Places) -> String {
    format!("undo-{}-", places.store().file_name().unwrap_or_default().display())
}

/// The steps of `session` that are undone.
pub fn undone(vetto_home: &Path, session: &str) -> BTreeSet<u32> {
    undone_in(&stores(vetto_home).join(session))
}

fn undone_in(folder: &Path) -> BTreeSet<u32> {
    let text = fs::read(folder.join(UNDONE)).unwrap_or_default();
    serde_json::from_slice(&text).unwrap_or_default()
}

pub(super) fn set_undone(
    vetto_home: &Path,
    session: &str,
    steps: &BTreeSet<u32>,
) -> io::Result<()> {
    let path = stores(vetto_home).join(session).join(UNDONE);
    match replace_private(&path, &serde_json::to_vec(steps)?) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        written => written,
    }
}

/// The fold of a journal's records.
#[derive(Default)]
struct Timeline {
    /// Each path's changes, and whether the last still lacks its end.
    paths: HashMap<PathBuf, (Vec<Change>, bool)>,
    /// The lines at which each version was saved, for the earlier ones that only name it.
    contents: HashMap<Version, Vec<(usize, Blob)>>,
    carried: Vec<Carried>,
    skipped: BTreeSet<(PathBuf, u32)>,
    stopped: Option<u32>,
}

impl Timeline {
    fn add(&mut self, line: usize, record: Record) {
        if let Record::Before { node, .. } | Record::After { node, .. } = &record
            && let Node::File(FileState { version, blob: Some(blob), .. }) = node
        {
            self.contents.entry(*version).or_default().push((line, *blob));
        }
        match record {
            Record::Before { step, path, node } => {
                let (changes, is_open) = self.paths.entry(path).or_default();
                if std::mem::replace(is_open, true)
                    && let Some(last) = changes.last_mut()
                {
                    last.after = node.clone();
                }
                changes.push(Change { step, line, before: node, after: Node::Unknown });
            }
            Record::After { step, path, node } => {
                if let Some((changes, is_open @ true)) = self.paths.get_mut(&path)
                    && let Some(last) = changes.last_mut()
                {
                    (last.step, last.after, *is_open) = (step, node, false);
                }
            }
            Record::Content { version, blob } => {
                self.contents.entry(version).or_default().push((line, blob))
            }
            Record::Carried(carried) => self.carried.push(carried),
            Record::Stopped { step } => self.stopped = Some(step),
            Record::Skipped { step, folder } => drop(self.skipped.insert((folder, step))),
        }
    }

    /// Ends the changes that a kill left open with what is there now, unless that is newer than
    /// `until`. They are noted in the file at `notes`, since a restore will change them.
    fn recover(&mut self, notes: &Path, until: i64) {
        let (disk, mut text) = (Disk::default(), Vec::new());
        let open = self.paths.iter().filter(|(_, (_, is_open))| *is_open);
        let open: Vec<_> = open
            .filter_map(|(path, (changes, _))| Some((path.clone(), changes.last()?.step)))
            .collect();
        for (path, step) in open {
            let changed = path.symlink_metadata().map(|it| crate::fs::changed_at(&it));
            let node = match disk.look_at_any(&path) {
                node @ (Node::Absent | Node::Folder(_)) => node,
                _ if self.stopped.is_some() => Node::Unknown,
                _ if changed.is_ok_and(|at| nanoseconds(at) > until) => Node::Unknown,
                node => node,
            };
            let record = Record::After { step, path, node };
            text.extend(serde_json::to_vec(&record).unwrap_or_default().into_iter().chain(*b"\n"));
            self.add(0, record);
        }
        if !text.is_empty() {
            // Without the notes, a second undo takes the first one's work for the user's.
            let _ = replace_private(notes, &text);
        }
    }

    fn finish(mut self) -> (ChangesByPath, BTreeSet<(PathBuf, u32)>) {
        let mut all = BTreeMap::from_iter(self.paths.into_iter().map(|(path, it)| (path, it.0)));
        // A tool writes some files before the one that marks its new folder.
        let mut temporary = BTreeSet::new();
        for (folder, _) in &self.skipped {
            if all.get(folder).is_some_and(|changes| changes[0].before.is_absent()) {
                temporary.extend((!folder.exists()).then(|| folder.clone()));
                let beneath = all.range(folder.clone()..).map(|(path, _)| path.clone());
                let beneath = Vec::from_iter(beneath.take_while(|path| path.starts_with(folder)));
                beneath.iter().for_each(|path| drop(all.remove(path)));
            }
        }
        for Change { line, before, after, .. } in all.values_mut().flatten() {
            for node in [before, after] {
                // Another content has the same version if times are coarse, or were set back.
                if let Node::File(file) = node
                    && let Some(saved) = self.contents.get(&file.version)
                    && let Some((_, blob)) = saved.get(saved.partition_point(|it| it.0 <= *line))
                {
                    file.blob.get_or_insert(*blob);
                }
            }
        }
        self.skipped.retain(|(folder, _)| !temporary.contains(folder));
        (all, self.skipped)
    }
}
