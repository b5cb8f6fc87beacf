//! The first phase of a restore. If it fails, nothing of the user's has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use rustix::fs::{Mode, OFlags};

use super::intent::{Action, Intent, LOCK_MARK, Operation, Sequel, TextPath, set_mode};
use super::stage::{Staged, stage};
use crate::fs::{Blobs, hard_link, key, open_no_symlinks, parent_and_name, temporary_name};
use crate::git;
use crate::policy::Places;
use crate::undo::Rules;
use crate::undo::contents::Source;
use crate::undo::disk::{Disk, entry_at, save_by_copy, save_by_link};
use crate::undo::error::{Error, cannot};
use crate::undo::git_files::{GitFile, Part, part_at};
use crate::undo::journal::{self, Carried, Header, Record, Writer};
use crate::undo::node::{FileState, Node, SMALL, Version, nanoseconds};
use crate::undo::plan::{Edit, Plan};
use crate::undo::room::stores;
use crate::undo::saved::undo_prefix;

/// How many small files are copied before the rest is saved by links.
const EAGER_FILES: usize = 256;

/// How an edit is carried out.
enum Route {
    Remove,
    SetMode(u32),
    Protected,
    /// It is written at this path first: a temporary name beside its own if it `is_top`, and else
    /// its place in a folder that is staged.
    Stage {
        at: PathBuf,
        is_top: bool,
    },
}

struct Preparation<'a> {
    plan: &'a Plan,
    routes: Vec<(&'a Path, &'a Edit, Route)>,
    /// The versions that go back to their old name without being copied.
    moved: HashSet<Version>,
}

/// Gives the intent, ready to be committed, and the journal of its store, which is locked.
pub fn prepare(
    plan: &Plan,
    places: &Places,
    rules: &dyn Rules,
    sequel: Sequel,
) -> Result<(Intent, Writer), Error> {
    let preparation = Preparation::new(plan, rules);
    let name = format!("{}{}", undo_prefix(places), uuid::Uuid::now_v7().simple());
    let temporary = |(.., route): &(_, _, Route)| match route {
        Route::Stage { at, is_top: true } => Some(at.clone().into()),
        _ => None,
    };
    let mut intent = Intent {
        store: stores(&places.vetto_home).join(name).into(),
        store_bytes: 0,
        temporaries: preparation.routes.iter().filter_map(temporary).collect(),
        locks: git_locks(plan).into_iter().map(TextPath).collect(),
        opened: read_only_folders(plan),
        sequel,
        actions: None,
    };
    intent.write(places)?;
    let prepared =
        preparation.run(&mut intent).and_then(|journal| intent.write(places).map(|()| journal));
    prepared.inspect_err(|_| intent.abort(places)).map(|journal| (intent, journal))
}

impl<'a> Preparation<'a> {
    fn new(plan: &'a Plan, rules: &dyn Rules) -> Self {
        let mut staged_folders = HashMap::<&Path, PathBuf>::default();
        let mut routes = Vec::new();
        for (path, edit) in &plan.edits {
            let is_link = |node: &Node| matches!(node, Node::Link(_));
            let is_protected = || rules.is_protected(path, is_link(&edit.to.node));
            let route = match (&edit.now, &edit.to.node) {
                (Node::Folder(_), Node::Folder(mode)) => Route::SetMode(*mode),
                (Node::Folder(_) | Node::Special, Node::Absent) => Route::Remove,
                (_, Node::File(_) | Node::Link(_) | Node::Absent) if is_protected() => {
                    Route::Protected
                }
                (_, Node::Ref { value, .. })
                    if !git::is_branch(key(path), value.as_bytes()) && is_protected() =>
                {
                    Route::Protected
                }
                (_, Node::Absent) => Route::Remove,
                (_, Node::File(file)) if edit.keeps_content => Route::SetMode(file.mode),
                (_, to) => {
                    let (parent, name) = parent_and_name(path).unwrap_or((path, "".as_ref()));
                    let within = staged_folders.get(parent).map(|parent| parent.join(name));
                    let is_top = within.is_none();
                    let at = within.unwrap_or_else(|| parent.join(temporary_name()));
                    staged_folders.extend(to.is_folder().then(|| (path.as_path(), at.clone())));
                    Route::Stage { at, is_top }
                }
            };
            routes.push((path.as_path(), edit, route));
        }
        let goes = |(_, edit, route): &(_, &Edit, Route)| {
            edit.now
                .file()
                .filter(|_| matches!(route, Route::Remove | Route::Stage { .. }))
                .map(|it| (it.version, it.mode))
        };
        let going: HashSet<_> = routes.iter().filter_map(goes).collect();
        let moves = |(_, edit, route): &(_, &Edit, Route)| {
            let (file, is_live) =
                (edit.to.node.file()?, matches!(edit.to.source, Some(Source::Live(_))));
            (is_live
                && matches!(route, Route::Stage { .. })
                && going.contains(&(file.version, file.mode)))
            .then_some(file.version)
        };
        Self { plan, moved: routes.iter().filter_map(moves).collect(), routes }
    }

    fn run(&self, intent: &mut Intent) -> Result<Writer, Error> {
        for (TextPath(folder), mode) in &intent.opened {
            set_mode(folder, mode | 0o700).map_err(cannot("write in", folder))?;
        }
        intent.locks.iter().try_for_each(|TextPath(lock)| take_lock(lock))?;
        // What lies in a staged folder is not there now.
        let disk = Disk::default();
        let is_inner = |route: &Route| matches!(route, Route::Stage { is_top: false, .. });
        let mut existing =
            self.routes.iter().filter(|(_, edit, route)| !edit.now.is_folder() && !is_inner(route));
        if let Some((path, ..)) =
            existing.find(|(path, edit, _)| !is_as_expected(&disk.look_at_any(path), &edit.now))
        {
            return Err(Error::Changed(path.to_path_buf()));
        }
        let store = intent.store.0.clone();
        let undid = if self.plan.is_redo() {
            Vec::new()
        } else {
            self.plan.steps.iter().copied().collect()
        };
        let header =
            Header { undid, began: nanoseconds(SystemTime::now()), ..self.plan.header.clone() };
        let (mut journal, blobs) =
            journal::create(&store, &header).map_err(cannot("write", &store))?;

        let to_stage = self.routes.iter().filter_map(|(path, edit, route)| match route {
            Route::Stage { at, .. } => {
                let is_moved =
                    edit.to.node.file().is_some_and(|it| self.moved.contains(&it.version));
                Some(Staged { path, edit, at, is_moved })
            }
            _ => None,
        });
        let mut staged = stage(&self.plan.contents, &Vec::from_iter(to_stage))?.into_iter();
        let (mut actions, mut last, mut modes) = (Vec::new(), Vec::new(), BTreeMap::new());
        modes.extend(intent.opened.iter().map(|(TextPath(folder), mode)| (folder.clone(), *mode)));
        for (number, (path, edit, route)) in self.routes.iter().enumerate() {
            let mut keeper = Keeper { blobs: &blobs, bytes: &mut intent.store_bytes };
            let is_kept_in_place = |file: &FileState| {
                matches!(route, Route::SetMode(_)) || self.moved.contains(&file.version)
            };
            let mut before = edit.now.clone();
            if let Node::File(file) = &mut before
                && !is_kept_in_place(file)
            {
                let may_link = !matches!(route, Route::Protected)
                    && (number >= EAGER_FILES || file.version.len > SMALL);
                keeper.save(path, file, may_link).map_err(cannot("save", path))?;
            }
            let after = match route {
                Route::Stage { at, .. } => keeper.result(path, edit, at, staged.next()),
                Route::Protected => keeper.pack(self.plan, edit),
                Route::SetMode(mode) => Ok(edit.now.file().map_or(Node::Folder(*mode), |it| {
                    Node::File(FileState { mode: *mode, ..*it })
                })),
                Route::Remove => Ok(Node::Absent),
            };
            let after = after.map_err(cannot("save", path))?;
            let action = |operation| Action {
                path: path.to_path_buf().into(),
                expected: before.clone(),
                operation,
            };
            let protected = || Operation::Protected { to: after.clone(), is_users: edit.is_users };
            match route {
                Route::Stage { at, is_top: true } => {
                    actions.push(action(Operation::Put(at.clone().into())))
                }
                Route::Remove => actions.push(action(Operation::Remove)),
                Route::Protected if after.is_absent() => actions.push(action(protected())),
                Route::Protected => {
                    actions.extend(edit.now.is_folder().then(|| action(Operation::Remove)));
                    let expected = if edit.now.is_folder() { Node::Absent } else { before.clone() };
                    last.push(Action { expected, ..action(protected()) });
                }
                Route::SetMode(mode) if !after.is_folder() => {
                    actions.push(action(Operation::SetMode(*mode)))
                }
                _ => {}
            }
            match after {
                Node::Folder(mode) if mode & 0o700 != 0o700 || edit.now.is_folder() => {
                    _ = modes.insert(path.to_path_buf(), mode)
                }
                _ if edit.now.is_folder() => _ = modes.remove(*path),
                _ => {}
            }
            journal.add(&Record::Before { step: 0, path: path.to_path_buf(), node: before });
            journal.add(&Record::After { step: 0, path: path.to_path_buf(), node: after });
        }
        actions.extend(self.renames(&mut journal));
        let replaces_files = self.routes.iter().any(|(_, edit, _)| edit.now.file().is_some());
        let written = if replaces_files {
            blobs.sync().and_then(|()| journal.sync())
        } else {
            journal.flush()
        };
        written.map_err(cannot("write", &store))?;
        intent.store_bytes += journal.size();
        // A folder's entries come before it.
        actions.reverse();
        let set_mode = |(path, mode): (PathBuf, u32)| Action {
            path: path.into(),
            expected: Node::Folder(mode),
            operation: Operation::SetMode(mode),
        };
        actions.extend(last.into_iter().chain(modes.into_iter().rev().map(set_mode)));
        intent.actions = Some(actions);
        Ok(journal)
    }

    /// These come first, so each leads into its folder under the name that this is staged with.
    fn renames(&self, journal: &mut Writer) -> Vec<Action> {
        let mut actions = Vec::new();
        for (path, rename) in &self.plan.renames {
            let (to, inode) = (rename.to.clone(), rename.inode);
            let (parent, name) = parent_and_name(&to).unwrap_or((&to, "".as_ref()));
            let found = self.routes.binary_search_by_key(&parent, |(path, ..)| *path);
            let at = match found.map(|index| &self.routes[index].2) {
                Ok(Route::Stage { at, .. }) => at.join(name),
                _ => to.clone(),
            };
            journal.add(&Record::Carried(Carried { step: 0, from: path.clone(), to, inode }));
            let operation = Operation::Rename { to: at.into(), inode };
            actions.push(Action { path: path.clone().into(), expected: Node::Unknown, operation });
        }
        actions
    }
}

/// Saves contents in the restore's own store. `undo-size` does not limit that.
struct Keeper<'a> {
    blobs: &'a Blobs,
    bytes: &'a mut u64,
}

impl Keeper<'_> {
    fn save(&mut self, path: &Path, file: &mut FileState, may_link: bool) -> io::Result<()> {
        let link = || save_by_link(self.blobs, path, file);
        let copy = || {
            save_by_copy(self.blobs, path, file, |_| Ok(())).or_else(|error| link().ok_or(error))
        };
        file.blob = Some(may_link.then(link).flatten().map_or_else(copy, Ok)?);
        *self.bytes += file.version.len;
        Ok(())
    }

    /// The node of what was staged `at`, with its content if a redo may have to merge or compare it.
    fn result(
        &mut self,
        path: &Path,
        edit: &Edit,
        at: &Path,
        staged: Option<Node>,
    ) -> io::Result<Node> {
        let mut node = staged.unwrap_or(Node::Unknown);
        if let Node::File(file) = &mut node
            && file.mode & 0o400 != 0
            && ((edit.now.file().is_some() && file.version.len <= SMALL)
                || part_at(path) == Some(Part::Index))
        {
            self.save(at, file, false)?;
        }
        Ok(node)
    }

    /// The target of `edit`, with its content in this store.
    fn pack(&mut self, plan: &Plan, edit: &Edit) -> io::Result<Node> {
        let Node::File(file) = edit.to.node else { return Ok(edit.to.node.clone()) };
        let blob = self.blobs.pack(&plan.contents.read(&edit.to, 16 * SMALL)?, |_| Ok(()))?;
        *self.bytes += file.version.len;
        Ok(Node::File(FileState { blob: Some(blob), ..file }))
    }
}

pub fn is_as_expected(now: &Node, expected: &Node) -> bool {
    now.is_still(expected)
        || (now.has_no_entry() && expected.has_no_entry())
        || (now.is_folder() && expected.is_folder())
}

/// The locks that git would take for the same changes, in the folders that stay.
fn git_locks(plan: &Plan) -> BTreeSet<PathBuf> {
    let mut locks = BTreeSet::new();
    for (path, edit) in &plan.edits {
        let is_locked = |file: &GitFile| {
            matches!(file.part, Part::Ref | Part::Index | Part::PackedRefs | Part::State)
        };
        let Some(file) = GitFile::at(path).filter(is_locked) else { continue };
        locks.extend(
            ["index.lock", "HEAD.lock", "packed-refs.lock"].map(|name| file.dir.join(name)),
        );
        if edit.now.ref_value().or(edit.to.node.ref_value()).is_some() {
            locks.insert(path.with_added_extension("lock"));
        }
    }
    locks.retain(|lock| {
        lock.parent().is_some_and(|it| !plan.edits.contains_key(it) && entry_at(it).is_folder())
    });
    locks
}

/// The lock appears with its mark in it, so that a kill leaves none that cannot be told from git's.
fn take_lock(path: &Path) -> Result<(), Error> {
    let create = || {
        let (parent, name) = parent_and_name(path)?;
        let folder = open_no_symlinks(parent, OFlags::PATH | OFlags::DIRECTORY)?;
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        match rustix::fs::openat(&folder, ".", flags, Mode::RUSR | Mode::WUSR)
            .map(std::fs::File::from)
        {
            Ok(mut file) => {
                file.write_all(LOCK_MARK).and_then(|()| hard_link(&file, &folder, name.as_ref()))
            }
            Err(_) => open_no_symlinks(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?
                .write_all(LOCK_MARK),
        }
    };
    create().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Error::GitLocked(path.to_owned()),
        _ => cannot("create", path)(error),
    })
}

/// The folders in which the plan changes an entry and which their owner may not write to.
fn read_only_folders(plan: &Plan) -> Vec<(TextPath, u32)> {
    let parents: HashSet<_> = plan.edits.keys().filter_map(|path| path.parent()).collect();
    let is_new = |folder: &Path| plan.edits.get(folder).is_some_and(|edit| !edit.now.is_folder());
    let read_only = |folder: &Path| match entry_at(folder) {
        Node::Folder(mode) if mode & 0o700 != 0o700 => Some((folder.to_owned(), mode)),
        _ => None,
    };
    let sorted =
        BTreeMap::from_iter(parents.into_iter().filter(|it| !is_new(it)).filter_map(read_only));
    sorted.into_iter().map(|(folder, mode)| (folder.into(), mode)).collect()
}
