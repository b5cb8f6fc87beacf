//! Decides what an undo or a redo does to each path. Nothing here changes a file.
//!
//! [`rewind`] takes one path back through its changes, [`git`] holds a repository together and
//! [`sqlite`] a database, and [`structure`] makes the edits fit the folders that are there.

mod carried;
mod git;
mod rewind;
mod sqlite;
mod structure;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Rules;
use super::contents::{Contents, State};
use super::disk::Disk;
use super::git_files::{GitFile, Part};
use super::journal::Header;
use super::node::{FileState, Node};
use super::saved::{Change, Saved, Selection};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub selection: Selection,
    /// Only these paths and what lies beneath them, if there are any. They are absolute.
    pub paths: Vec<PathBuf>,
    /// Replace later changes too.
    pub force: bool,
    /// Also move a branch that is pushed, or that another worktree has checked out.
    pub move_shared: bool,
}

/// What one path holds now, and what it is to hold.
pub(super) struct Edit {
    pub now: Node,
    pub to: State,
    /// The file has that content already, and only its mode changes.
    pub keeps_content: bool,
    /// See [`Rules::write_protected`].
    pub is_users: bool,
}

pub struct Plan {
    pub(super) edits: BTreeMap<PathBuf, Edit>,
    /// What is not saved, and goes back to its old name as it is.
    pub(super) renames: BTreeMap<PathBuf, carried::Rename>,
    /// The paths that are left alone, each with the reason.
    pub(super) left: BTreeMap<PathBuf, String>,
    /// The changed folders whose content is not saved.
    pub(super) skipped: Vec<PathBuf>,
    /// See [`Saved::gap`].
    pub(super) gap: Option<String>,
    /// The moves of branches that need the user's consent: why, and such as `main from A to B`.
    pub shared: Vec<(String, String)>,
    /// The steps that it takes back or, for a redo, puts in force again.
    pub steps: BTreeSet<u32>,
    /// Those of `steps` that an undo cannot take back whole.
    pub(super) incomplete: BTreeSet<u32>,
    /// For a redo, the store of the undo that it takes back.
    pub(super) redoes: Option<PathBuf>,
    pub(super) is_forced: bool,
    pub(super) header: Header,
    pub(super) contents: Arc<Contents>,
}

/// The selected changes of each of the user's paths.
type Selected<'a> = HashMap<&'a Path, Vec<&'a Change>>;

struct Planner<'a> {
    saved: &'a Saved,
    request: &'a Request,
    rules: &'a dyn Rules,
    disk: Disk,
    plan: Plan,
}

impl Saved {
    /// What it takes to undo the changes that `request` selects. For the store of an undo, that is
    /// a redo.
    pub fn plan(&self, request: &Request, rules: &dyn Rules) -> Plan {
        let request = &Request { paths: self.with_whole_databases(&request.paths), ..*request };
        let selected = Vec::from_iter(self.selected(request.selection, &request.paths));
        let steps = match (self.is_undo(), request.paths.is_empty()) {
            (true, _) => self.header.undid.iter().copied().collect(),
            (false, true) => selected.iter().flat_map(|it| &it.1).map(|it| it.step).collect(),
            (false, false) => BTreeSet::new(),
        };
        let plan = Plan {
            edits: BTreeMap::new(),
            renames: BTreeMap::new(),
            left: BTreeMap::new(),
            skipped: self.skipped(request.selection, &request.paths),
            gap: self.gap(request.selection),
            shared: Vec::new(),
            steps,
            incomplete: BTreeSet::new(),
            redoes: self.is_undo().then(|| self.folder.clone()),
            is_forced: request.force,
            header: self.header.clone(),
            contents: self.contents.clone(),
        };
        let mut planner = Planner { saved: self, request, rules, disk: Disk::default(), plan };
        let whole = planner.whole_repositories(&selected);
        let is_gits = |path: &Path| {
            whole.iter().any(|dir| path.starts_with(dir))
                || GitFile::at(path).is_some_and(|file| file.part != Part::Other)
        };
        planner.plan_renames();
        let renames = planner.plan.renames.iter();
        let renamed: HashSet<_> =
            renames.flat_map(|(path, it)| [path.clone(), it.to.clone()]).collect();
        let others = selected.iter().filter(|it| !renamed.contains(it.0)).cloned();
        let (gits, users): (Vec<_>, Vec<_>) = others.partition(|it| is_gits(it.0));
        for (path, changes) in &users {
            let now = planner.disk.look(path, rules);
            if let Err(cause) = planner.plan_path(path, changes, now, rewind::Manner::Merge) {
                planner.plan.left.insert(path.to_path_buf(), cause);
            }
        }
        planner.spread_conflicts(&users.into_iter().collect());
        planner.plan_git(&gits, &whole);
        let mut plan = planner.plan;
        if !plan.is_complete() && !plan.is_redo() {
            // A repository is left as a whole, under the name of its folder.
            let is_left = |path: &Path| {
                plan.left.contains_key(path)
                    || is_gits(path) && path.ancestors().any(|it| plan.left.contains_key(it))
            };
            let left = selected.iter().filter(|it| is_left(it.0)).flat_map(|it| &it.1);
            let unsaved = self.stopped.iter().flat_map(|&step| plan.steps.range(step..)).copied();
            plan.incomplete = left.map(|change| change.step).chain(unsaved).collect();
        }
        plan
    }
}

impl Planner<'_> {
    /// Adds the edit of one path, if it needs one. Says why it cannot go back all the way.
    fn plan_path(
        &mut self,
        path: &Path,
        changes: &[&Change],
        now: Node,
        manner: rewind::Manner,
    ) -> Result<(), String> {
        let contents = &*self.saved.contents;
        let now = State::live(path, now);
        let first = || manner.state(contents, &changes[0].before);
        let (to, conflict) =
            rewind::rewind(contents, path, changes, &now, manner, self.request.force);
        // What the user wrote before a later step deleted or moved it still comes back.
        let outcome = conflict.map_or(Ok(()), |cause| Err(cause.to_owned()));
        if manner != rewind::Manner::Merge {
            outcome.clone()?;
        }
        let to = if to.node == Node::Special && now.node != Node::Special {
            State::plain(Node::Absent)
        } else {
            to
        };
        let is_first =
            || self.saved.changes.get(path).is_some_and(|all| all[0].line == changes[0].line);
        let is_users =
            !to.is_merged() && (self.saved.is_undo() || (is_first() && to.node == first().node));
        self.add_edit(path, now, to, is_users)?;
        if let (Some(Edit { now: Node::File(now), .. }), Some(Node::File(last))) =
            (self.plan.edits.get_mut(path), changes.last().map(|it| &it.after))
        {
            now.known_by_time = last.blob.is_none();
        }
        outcome
    }

    /// Makes `path` go from `now` to `to`, if they differ. Says why it cannot.
    fn add_edit(
        &mut self,
        path: &Path,
        now: State,
        to: State,
        is_users: bool,
    ) -> Result<(), String> {
        let contents = &*self.saved.contents;
        if contents.are_same(path, &now, &to) {
            return Ok(());
        }
        match (&now.node, &to.node) {
            (Node::Secret, _) | (_, Node::Secret) => {
                return Err("it is a secret, which undo never saves".into());
            }
            (Node::Unknown, _) => return Err("it cannot be read".into()),
            (_, Node::Unknown) => return Err("its earlier content was not saved".into()),
            _ => {}
        }
        // A change of mode would reach the file's other names.
        let keeps_content = now
            .node
            .file()
            .zip(to.node.file())
            .is_some_and(|(now, to)| !now.linked || now.version.inode == to.version.inode)
            && contents.have_same_content(&now, &to);
        if to.node.file().is_some() && !keeps_content {
            contents.check(&to).map_err(|error| error.to_string())?;
        }
        self.plan.edits.insert(path.into(), Edit { now: now.node, to, keeps_content, is_users });
        Ok(())
    }

    /// Leaves alone what depends on a path that is left alone: the other files of its database, and
    /// a file that was renamed from it. `selected` holds each path's changes.
    fn spread_conflicts(&mut self, selected: &Selected) {
        let databases = self.databases(selected);
        let tie =
            |this: &mut Self| Vec::from_iter(databases.iter().flat_map(|it| this.tie_database(it)));
        tie(self);
        let mut names = HashMap::<_, Vec<_>>::default();
        for (path, edit) in self.plan.edits.iter().filter(|_| !self.plan.left.is_empty()) {
            if let Some(file) = edit.now.file() {
                names.entry(file.identity()).or_default().push(path.clone());
            }
        }
        let mut unfollowed = Vec::from_iter(self.plan.left.keys().cloned());
        while let Some(path) = unfollowed.pop() {
            let Plan { edits, left, .. } = &mut self.plan;
            let restored =
                edits.get(&path).and_then(|it| it.to.node.file()).map(FileState::identity);
            let changes = selected.get(&*path).into_iter().flatten();
            let earlier = changes.filter_map(|it| it.before.file()).map(FileState::identity);
            let stranded = earlier.filter(|file| Some(*file) != restored);
            for name in stranded.filter_map(|file| names.remove(&file)).flatten() {
                if edits.remove(&name).is_some() {
                    left.insert(name.clone(), "it cannot get its old name back".into());
                    unfollowed.push(name);
                }
            }
            if unfollowed.is_empty() {
                unfollowed = tie(self);
            }
        }
    }
}

impl Plan {
    /// Whether applying it would change nothing.
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty() && self.renames.is_empty()
    }

    /// Whether it takes back all of the selected changes that undo covers.
    pub fn is_complete(&self) -> bool {
        self.left.is_empty() && self.gap.is_none()
    }

    /// The session whose changes it takes back or puts in force again.
    pub fn session(&self) -> &str {
        &self.header.session
    }

    pub fn is_redo(&self) -> bool {
        self.redoes.is_some()
    }
}
