//! The paths that the host runs because a setting names them: git's at any level, an agent's, an
//! editor's or a hook manager's.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Content;
use crate::agent::hooks::{self, GIT_HOOKS, Shell, USERS_FILES};
use crate::agent::path_from_variable;
use crate::fs::{changed_at, read_no_symlinks, real_path};
use crate::git::config::{self, Setting};
use crate::git::{self, Repository, repository_marked_by};
use crate::policy::{Rule, Scan, View};
use crate::redact::Redactor;

/// The inode, size and time of change of the file that a path leads to, if there is one.
pub type Stamp = Option<(u64, u64, SystemTime)>;

pub fn stamp(file: &Path) -> Stamp {
    file.metadata().ok().map(|found| (found.ino(), found.len(), changed_at(&found)))
}

/// What the settings that were read so far name.
pub struct Named<'a> {
    view: &'a View,
    /// They need not exist, and may lead through links.
    pub paths: BTreeMap<PathBuf, Rule>,
    /// Every file that was read or looked for, as it was just before.
    pub stamps: BTreeMap<PathBuf, Stamp>,
}

impl<'a> Named<'a> {
    pub fn new(view: &'a View) -> Self {
        Self { view, paths: BTreeMap::new(), stamps: BTreeMap::new() }
    }

    /// Reads git's configuration for the project, the repositories at `tops`, and their worktrees.
    pub fn read_git(&mut self, mut tops: Vec<PathBuf>, redactor: &Redactor) {
        let mut shared = self.read_config(users_git_files(self.view));
        let given = config::of_environment();
        let home = &self.view.places.home;
        shared.extend(self.read_config(given.iter().flat_map(|it| it.included_file(home, home))));
        shared.extend(given);
        tops.push(self.view.places.project.clone());
        let mut done = BTreeSet::new();
        while let Some(top) = tops.pop() {
            if !done.insert(top.clone()) {
                continue;
            }
            let Repository { git_dir, common_dir, .. } = Repository::at_or_new(&top);
            let own =
                self.read_config([common_dir.join("config"), git_dir.join("config.worktree")]);
            for setting in shared.iter().chain(&own) {
                // Git needs the token in an address or header, but no screen or record does.
                redactor.add_variable("", setting.text());
                self.add_git_setting(setting, &top);
            }
            let worktrees = common_dir.join("worktrees");
            if !self.stamps.contains_key(&worktrees) && self.stamp(&worktrees) {
                for entry in worktrees.read_dir().into_iter().flatten().flatten() {
                    let pointer = entry.path().join("gitdir");
                    let dot_git = self.stamp(&pointer).then(|| git::follow(&pointer)).flatten();
                    let dot_git = dot_git.filter(|it| self.view.is_writable(it));
                    if let Some(dot_git) = dot_git.filter(|it| self.stamp(it)) {
                        tops.extend(dot_git.parent().map(Path::to_owned));
                    }
                }
            }
        }
    }

    /// Reads the user's settings of every agent, and those at the top of the project.
    pub fn read_usual_files(&mut self) {
        let places = &self.view.places;
        for file in USERS_FILES.split(' ').filter_map(|text| users_path(self.view, text)) {
            self.add(file.clone(), "an agent reads its settings from it");
            self.read_tool_file(&file, &places.project);
        }
        hooks::names().for_each(|name| self.read(&places.project.join(name)));
    }

    /// Reads `file`, if it is one whose commands a tool runs.
    pub fn read(&mut self, file: &Path) {
        if let Some(top) = hooks::top_of(file) {
            self.read_tool_file(file, top);
        }
    }

    fn read_tool_file(&mut self, file: &Path, top: &Path) {
        if !self.stamps.contains_key(file) && self.stamp(file) {
            let bytes = read_no_symlinks(&real_path(file), git::MAX_BYTES).unwrap_or_default();
            self.add_commands(file, &bytes, top);
        }
    }

    fn add_commands(&mut self, file: &Path, bytes: &[u8], top: &Path) {
        let places = &self.view.places;
        let why = format!("{} names it", places.shorten(file));
        for path in hooks::files_run_by(file, bytes, Shell { top, home: &places.home }) {
            self.add(path, &why);
        }
    }

    fn read_config(&mut self, files: impl IntoIterator<Item = PathBuf>) -> Vec<Setting> {
        let home = &self.view.places.home;
        let settings = config::read_with_includes(files, home, |file| {
            self.add(file.to_owned(), "git reads its configuration from it");
            self.stamp(file).then(|| real_path(file))
        });
        settings.into_iter().map(|(_, setting)| setting).collect()
    }

    fn add_git_setting(&mut self, setting: &Setting, top: &Path) {
        let (places, name, value) = (&self.view.places, &*setting.name, setting.text());
        let path = || places.expand(Path::new(value), top);
        let paths = match name {
            _ if value.is_empty() || name.starts_with("include") => return,
            // A folder of ordinary work is not protected whole.
            "core.hookspath"
                if top.starts_with(path()) || self.view.tree.zone_at(&path()).is_some() =>
            {
                GIT_HOOKS.split(' ').map(|hook| path().join(hook)).collect()
            }
            "core.hookspath" | "commit.template" => vec![path()],
            "init.templatedir" => vec![path().join("hooks"), path().join("config")],
            _ if git::settings::is_command(name) => {
                Shell { top, home: &places.home }.files_run_by(value.trim_start_matches('!'))
            }
            _ => return,
        };
        paths.into_iter().for_each(|path| self.add(path, &format!("git's {name} names it")));
    }

    fn add(&mut self, path: PathBuf, why: &str) {
        self.paths.entry(path).or_insert_with(|| Rule::built_in(why));
    }

    /// Notes how `file` is now, and returns whether it exists.
    fn stamp(&mut self, file: &Path) -> bool {
        self.stamps.entry(file.to_owned()).or_insert_with(|| stamp(file)).is_some()
    }
}

/// The existing files that the host would newly run if `path` held `new`.
pub fn would_run(view: &View, path: &Path, new: &Content) -> Vec<PathBuf> {
    let named_by = |content: &Content| {
        let mut named = Named::new(view);
        if let (Content::Link(target), Some(folder)) = (content, path.parent()) {
            named.add(folder.join(target), "it links to it");
        } else if let Some(top) = hooks::top_of(path) {
            named.add_commands(path, content.bytes(), top);
        } else if let Some(mut settings) = config::parse(&String::from_utf8_lossy(content.bytes()))
            && settings.iter().any(|it| !it.name.starts_with('.'))
        {
            let included = settings.iter().flat_map(|it| it.included_file(path, &view.places.home));
            settings.extend(named.read_config(Vec::from_iter(included)));
            let uses_it = |top: &PathBuf| {
                let Repository { git_dir, common_dir, .. } = Repository::at_or_new(top);
                [git_dir, common_dir].iter().any(|it| path.parent() == Some(it))
            };
            let around = Repository::around(path).map_or(view.places.project.clone(), |it| it.top);
            let files = view.findings.protected_files.iter();
            let tops =
                Vec::from_iter(files.filter_map(|it| repository_marked_by(it)).filter(uses_it));
            for top in if tops.is_empty() { vec![around] } else { tops } {
                settings.iter().for_each(|setting| named.add_git_setting(setting, &top));
            }
        }
        BTreeSet::from_iter(named.paths.keys().map(|path| real_path(path)))
    };
    let before = named_by(&Content::at(path).unwrap_or_default());
    let added = named_by(new).into_iter().filter(|it| !before.contains(it) && view.is_writable(it));
    let (folders, mut files): (Vec<_>, Vec<_>) = added.partition(|it| it.is_dir());
    let beneath = Scan::walk(view, &folders, |name, _| !git::is_sample(name)).hits;
    files.extend(beneath.into_iter().map(|hit| hit.path));
    files.retain(|path| path.is_file());
    files
}

/// The settings that git reads together with the configuration file at `path`, which holds `own`.
pub fn settings_beside(view: &View, path: &Path, own: &[Setting]) -> Vec<Setting> {
    let mut files = users_git_files(view);
    let common_dir = git::follow(&path.with_file_name("commondir"));
    files.push(common_dir.map_or(path.with_file_name("config"), |it| it.join("config")));
    files.push(path.with_file_name("config.worktree"));
    files.extend(own.iter().flat_map(|it| it.included_file(path, &view.places.home)));
    files.retain(|file| file != path);
    Named::new(view).read_config(files)
}

/// Git's system and global files. Another shell of the user's may lack the variables, so the
/// usual places count as well.
fn users_git_files(view: &View) -> Vec<PathBuf> {
    let all = "/etc/gitconfig $GIT_CONFIG_SYSTEM ~/.config/git/config $XDG_CONFIG_HOME/git/config \
        ~/.gitconfig $GIT_CONFIG_GLOBAL";
    all.split(' ').filter_map(|text| users_path(view, text)).collect()
}

fn users_path(view: &View, text: &str) -> Option<PathBuf> {
    if text.starts_with('$') {
        return path_from_variable(text);
    }
    Some(view.places.expand(Path::new(text), Path::new("/")))
}
