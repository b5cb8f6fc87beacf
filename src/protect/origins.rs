//! Whose content git checks out: the user's, a remote's, or what a session may have made.

use std::cell::{LazyCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::lists::{List, Lists};
use super::{Content, judge};
use crate::agent;
use crate::fs::key;
use crate::git::remote::{self, HostGit, Remote};
use crate::git::{self, FileHistory, Objects, Oid, Repository, ShortId, TreeEntry, commits};
use crate::policy::{Error, NetMode, Places, View};

/// When the sessions of vetto 0.0.1 ran, which kept no list of objects: `[start, end]` on each line.
const SPANS: &str = "spans-1.jsonl";

pub struct Origins {
    places: Places,
    pub lists: Lists,
    began: SystemTime,
    journal: PathBuf,
    /// By git's folder, the objects that it had before any running session began. Sorted.
    earlier: RefCell<HashMap<PathBuf, Vec<ShortId>>>,
    remotes: RefCell<remote::Answers>,
}

impl Origins {
    /// For a session that `began` then, by the clock that stamps files, and has this `journal`.
    pub fn new(places: &Places, began: SystemTime, journal: &Path) -> Self {
        let (earlier, remotes) = Default::default();
        Self {
            places: places.clone(),
            lists: Lists::of(places),
            began,
            journal: journal.into(),
            earlier,
            remotes,
        }
    }

    /// See [`judge::is_harmless`].
    pub fn is_harmless(&self, view: &View, path: &Path, old: &Content, new: &Content) -> bool {
        judge::is_harmless(view, path, old, new, &|url| self.lists.is_sessions_remote(url))
    }

    /// Whether the user has had, approved or committed `content` at `path`.
    pub fn is_users(&self, path: &Path, content: &Content) -> bool {
        !git::is_internal(key(path))
            && (self.lists.is_accepted(path, content) || self.is_committed(path, content))
    }

    /// Whether a commit that came while no session ran has `content` at `path`.
    pub fn is_committed(&self, path: &Path, content: &Content) -> bool {
        let Some(history) = FileHistory::of(path) else { return false };
        let Some(id) = history.blob_of(content.bytes()) else { return false };
        let (wanted, is_users) =
            (TreeEntry { mode: content.git_mode(), id }, self.users_objects(path));
        is_users(&id) && self.in_users_commit(&history, is_users, |it| it == wanted)
    }

    /// Whether a commit that came while no session ran has any file at `path`.
    pub fn user_has_committed(&self, path: &Path) -> bool {
        FileHistory::of(path)
            .is_some_and(|it| self.in_users_commit(&it, self.users_objects(path), |_| true))
    }

    fn in_users_commit(
        &self,
        history: &FileHistory,
        is_users: impl Fn(&Oid) -> bool,
        wanted: impl Fn(TreeEntry) -> bool,
    ) -> bool {
        let mut all = commits(history.tips(), |id| history.objects.commit(id).ok());
        all.any(|(id, commit)| is_users(&id) && history.entry(&commit).is_some_and(&wanted))
    }

    /// Tells whether a repository around `path` gained an object while no session ran.
    fn users_objects(&self, path: &Path) -> impl Fn(&Oid) -> bool + use<'_> {
        let around = path.ancestors().skip(1).filter_map(Repository::at);
        let git_dirs = Vec::from_iter(around.map(|it| it.common_dir));
        let gained = self.lists.read(List::Gained);
        move |id| {
            !gained.contains(&id.short()) && git_dirs.iter().any(|it| self.had(it, &id.short()))
        }
    }

    /// The user's remote that has `content` at `path` on a branch, in a commit that no session
    /// pushed. It asks the remote, so it can take seconds. An error says why a remote gave no answer.
    pub fn confirm(
        &self,
        view: &View,
        path: &Path,
        content: &Content,
    ) -> Result<Option<Remote>, String> {
        let Some(history) = FileHistory::of(path) else { return Ok(None) };
        let remotes = self.users_remotes(view, &history.repository);
        if remotes.is_empty() {
            return Ok(None);
        }
        let Some(id) = history.blob_of(content.bytes()) else { return Ok(None) };
        let wanted = Some(TreeEntry { mode: content.git_mode(), id });
        let (is_users, pushed) = (self.users_objects(path), self.lists.read(List::Pushed));
        let read_new = |id: &Oid| if is_users(id) { None } else { history.objects.commit(id).ok() };
        let has_it =
            |id: &Oid| history.objects.commit(id).is_ok_and(|it| history.entry(&it) == wanted);
        // A teammate's commit on top of a session's carries the file along, but did not bring it.
        let brought_by: Vec<Oid> = commits(history.fetched_tips(), read_new)
            .filter(|(id, commit)| {
                history.entry(commit) == wanted
                    && !pushed.contains(&id.short())
                    && !commit.parents.iter().any(has_it)
            })
            .map(|(id, _)| id)
            .collect();
        let mut outcome = Ok(None);
        if brought_by.is_empty() {
            return outcome;
        }
        let is_fixed = |path: &Path| {
            agent::unwritable_path(path, &view.policy, &view.places)
                .is_some_and(|it| !view.is_writable(&it))
        };
        let is_offline = view.policy.net == NetMode::Off;
        let host = HostGit { is_offline, scratch: view.places.store(), is_fixed: &is_fixed };
        for remote in remotes {
            // A remote that sessions can write proves only what it had before them.
            let writable = remote.folder().filter(|folder| view.is_writable(folder));
            let counts = |id: &&Oid| writable.as_ref().is_none_or(|it| self.had(it, &id.short()));
            let wanted = Vec::from_iter(brought_by.iter().filter(counts).copied());
            match self.remotes.borrow_mut().has_any(&host, &remote, &wanted, &read_new) {
                Ok(true) => return Ok(Some(remote)),
                Ok(false) => {}
                Err(cause) => outcome = Err(format!("{} gave no answer: {cause}", remote.name)),
            }
        }
        outcome
    }

    /// The remotes of `repository` that the user configured, or the team did in `.gitmodules`.
    pub fn users_remotes(&self, view: &View, repository: &Repository) -> Vec<Remote> {
        let modules = LazyCell::new(|| {
            let outer = Repository::around(&repository.top)?;
            let path = outer.top.join(".gitmodules");
            let content = Content::at(&path).ok()?;
            let is_teams = self.is_users(&path, &content)
                || matches!(self.confirm(view, &path, &content), Ok(Some(_)));
            is_teams.then(|| {
                remote::submodule_addresses(content.bytes(), &self.users_remotes(view, &outer))
            })
        });
        let mut remotes = remote::configured(repository, &self.places.home);
        remotes.retain(|it| {
            !self.lists.is_sessions_remote(&it.address)
                || modules.iter().flatten().any(|url| *url == it.address)
        });
        remotes
    }

    /// Notes the remotes that a session adds as it changes git's configuration from `old` to `new`.
    pub fn note_remotes(&self, view: &View, old: &Content, new: &Content) -> Result<(), Error> {
        let own = Repository::at(&self.places.project);
        let users = own.iter().flat_map(|it| self.users_remotes(view, it)).map(|it| it.address);
        self.lists.note_remotes(old, new, &Vec::from_iter(users))
    }

    /// Notes that a session pushes the commits that `tips` lead to, so that they do not come back
    /// as a remote's.
    pub fn note_push(&self, objects: &Objects, tips: Vec<Oid>) -> Result<(), Error> {
        let is_users = self.users_objects(&self.places.project.join(".git"));
        let new = commits(tips, |id| if is_users(id) { None } else { objects.commit(id).ok() });
        self.lists.add(List::Pushed, new.map(|(id, _)| id.short()).collect())
    }

    /// Looks at which objects `git_dir` has, before a repacking makes them all seem new.
    pub fn look_at(&self, git_dir: &Path) {
        self.had(git_dir, &ShortId::default());
    }

    fn had(&self, git_dir: &Path, id: &ShortId) -> bool {
        let mut earlier = self.earlier.borrow_mut();
        let ids = earlier.entry(git_dir.to_owned()).or_insert_with(|| self.find_earlier(git_dir));
        ids.binary_search(id).is_ok()
    }

    fn find_earlier(&self, git_dir: &Path) -> Vec<ShortId> {
        let sharing = self.places.sharing();
        let others = sharing.iter().flat_map(super::journal::all).filter(|it| *it != self.journal);
        let starts = others.filter_map(|journal| journal.metadata().ok()?.created().ok());
        let first = starts.fold(self.began, SystemTime::min);
        let spans =
            std::fs::read_to_string(self.places.shared_store().join(SPANS)).unwrap_or_default();
        let spans: Vec<[SystemTime; 2]> = spans.lines().flat_map(serde_json::from_str).collect();
        let mut ids = git::objects_born(git_dir, SystemTime::UNIX_EPOCH, |born| {
            born < first && !spans.iter().any(|[start, end]| (start..=end).contains(&&born))
        });
        ids.sort_unstable();
        ids
    }

    /// Lists the objects that repositories gained in this session, given the `protected` files, among
    /// which are their configurations. What a repacking or a clone of the project only stored anew
    /// is left out.
    pub fn list_gains(&self, protected: &[PathBuf]) -> Result<(), Error> {
        let own = LazyCell::new(|| Repository::at(&self.places.project));
        let (mut gained, mut pushed) = (HashSet::new(), HashSet::new());
        for git_dir in
            protected.iter().filter(|it| it.ends_with("config")).filter_map(|it| it.parent())
        {
            let is_new = |id: &ShortId| {
                !self.had(git_dir, id)
                    && !own.as_ref().is_some_and(|it| self.had(&it.common_dir, id))
            };
            let new = Vec::from_iter(
                git::objects_born(git_dir, self.began, |_| true).into_iter().filter(is_new),
            );
            // A bare repository is somebody's remote, and a session may have written to it in any way.
            if !git::is_internal(key(git_dir)) {
                pushed.extend(&new);
            }
            gained.extend(new);
        }
        self.lists.add(List::Pushed, pushed)?;
        self.lists.add(List::Gained, gained)
    }
}
