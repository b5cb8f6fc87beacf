//! What the agent's own sandbox promised, which must still hold once vetto has turned that off: a
//! read-only project, and the rules of a permission profile.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::keys::{Inputs, Setting, Settings};
use super::{add, path_inside};
use crate::fs::real_path;
use crate::git::Repository;
use crate::policy::pattern::{anchor, fixed_start};
use crate::policy::{Places, Policy, Source};

/// How many profiles may extend each other.
const MAX_PROFILES: usize = 16;

/// The table `[sandbox]` of a preset. A name is that of a setting or an option, as in
/// `keys/schema.rs`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SandboxRules {
    /// These choose its mode. The first one that is set counts.
    mode: Vec<String>,
    /// The mode in which the agent changes no file.
    read_only: String,
    /// The mode that turns it off. It replaces any other on the command line.
    off: String,
    /// Options with which the agent writes, whatever its settings say.
    writes_with: Vec<String>,
    /// Options that choose another working folder.
    folder_options: Vec<String>,
    /// The file of settings in each folder from the project's top down to the working folder. It can
    /// only take access away.
    project_settings: Option<String>,
    /// Subcommands that are read-only when no mode is set, unless one of `trusted_by` is set.
    read_only_commands: Vec<String>,
    /// Options that take a value, which is then no subcommand.
    with_value: Vec<String>,
    /// `{folder}` stands for the working folder, the project or its main checkout.
    trusted_by: Vec<String>,
    permissions: Option<Permissions>,
}

/// Named profiles, which give each path `read`, `write` or no access.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Permissions {
    /// The setting that names the profile in force.
    chosen_by: String,
    /// For the profile `{name}`, the setting that names its parent, and the table of its paths.
    extends: String,
    paths: String,
    /// In that table, the names of the working folder and of `/`.
    workspace: Vec<String>,
    root: String,
    /// The built-in profiles that let the agent write in the working folder.
    writing: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Allowed {
    Nothing,
    Read,
    Write,
}

/// A permission profile, with what it inherits.
#[derive(Default)]
struct Profile {
    /// Absolute patterns. Each is here once.
    rules: Vec<(String, Allowed)>,
    is_read_only: bool,
}

/// What to keep of the agent's own sandbox.
#[derive(Default)]
pub struct Promises {
    why_read_only: Option<String>,
    /// The profile by the user's settings, and by the project's on top of those.
    users: Profile,
    projects: Profile,
    /// The agent's working folder.
    folder: PathBuf,
    /// A message for each file of settings that cannot be read. Each stops the start.
    pub unreadable: Vec<String>,
}

impl Promises {
    /// `settings` are those that were read from `inputs`.
    pub fn of(inputs: Inputs, settings: &Settings) -> Self {
        let Inputs { preset, arguments, .. } = inputs;
        let rules = &preset.sandbox;
        let Some(file) = &rules.project_settings else { return Self::default() };
        if inputs.policy.deny.iter().any(|rule| rule.source == Source::Project) {
            // The project's `deny` rules must not hide settings that take access away.
            let mut policy = inputs.policy.clone();
            policy.deny.retain(|rule| rule.source != Source::Project);
            let inputs = Inputs { policy: &policy, ..inputs };
            return Self::of(inputs, &Settings::read(inputs));
        }

        let here = inputs.places;
        let chosen = settings.values(&rules.folder_options).last().map(Path::new);
        let cwd = chosen.map_or(here.cwd.clone(), |it| real_path(&here.expand(it, &here.cwd)));
        let places = &Places { cwd, ..here.clone() };
        let between = places.cwd.ancestors().filter(|it| it.starts_with(&places.project));
        let folders = BTreeSet::from_iter(between.chain([&*places.project]));
        let in_project =
            folders.iter().flat_map(|it| Settings::of_file(&it.join(file), inputs).all);
        // If the user's own file is a link into the project, it counts as the project's.
        let untrusted = settings.all.iter().filter(|it| !it.trusted).cloned();
        let in_project = Vec::from_iter(untrusted.chain(in_project));
        let own = settings.all.iter().filter(|it| it.trusted);
        let (typed, saved): (Vec<_>, Vec<_>) = own.partition(|it| it.file.is_none());
        let users = [&saved[..], &typed].concat();
        let all = [&saved[..], &Vec::from_iter(&in_project), &typed].concat();

        let profile = |settings| rules.permissions.as_ref().map(|it| it.profile(settings, places));
        let has_read_only_mode = |settings: &[&Setting]| {
            rules.mode(settings).is_some_and(|it| it.value == rules.read_only)
        };
        let is_read_only = |settings: &[&Setting], profile: &Profile| {
            has_read_only_mode(settings)
                || profile.is_read_only && rules.mode(settings).is_none_or(|it| it.file.is_some())
        };
        let [mut by_user, by_project] = [&users, &all].map(|it| profile(it).unwrap_or_default());
        let why = if settings.values(&rules.writes_with).next().is_some() {
            None
        } else if is_read_only(&users, &by_user) {
            Some("as you set it".to_owned())
        } else if is_read_only(&all, &by_project) {
            Some(format!("as {file} sets it"))
        } else if rules.mode(&users).is_none() && !rules.trusts_project(settings, places) {
            let command = rules.read_only_command(arguments);
            command
                .map(|it| format!("the default of `{it}` in a project that it does not trust yet"))
        } else {
            None
        };
        let writes_nothing = has_read_only_mode(&users) || has_read_only_mode(&all);
        by_user.rules.retain(|rule| {
            rule.1 != Allowed::Write || !writes_nothing && by_project.rules.contains(rule)
        });

        let name = file.rsplit('/').next().unwrap_or(file);
        let unread = settings.unread.iter().filter(|(unread, _)| unread.ends_with(name));
        let unreadable = unread.map(|(unread, why)| {
            format!(
                "{unread} may limit what {} can do, but {why}; correct it, or to start without \
                 it, add --deny {unread}",
                preset.name
            )
        });
        Self {
            why_read_only: why,
            users: by_user,
            projects: by_project,
            folder: places.cwd.clone(),
            unreadable: unreadable.collect(),
        }
    }

    /// Adds the promises to `policy`, and returns what to tell the user.
    pub fn keep(self, preset: &super::Preset, policy: &mut Policy, places: &Places) -> Vec<String> {
        let (name, mode) = (preset.name, &preset.sandbox.read_only);
        policy.read_only_project = self.why_read_only.is_some();
        let mut notes =
            Vec::from_iter(self.why_read_only.map(|why| {
                format!("the project is read-only, since {name} is in {mode} mode, {why}")
            }));
        let own = preset.own_paths().map(|it| places.home.join(path_inside(it, places)));
        let own = Vec::from_iter(own);
        let tighter = self.projects.rules.iter().filter(|it| !self.users.rules.contains(it));
        let tighter = tighter.filter(|(_, allowed)| *allowed != Allowed::Write);
        for (pattern, allowed) in self.users.rules.iter().chain(tighter) {
            let (start, wildcards) = fixed_start(pattern);
            let is_own = |path: &PathBuf| start.starts_with(path) || path.starts_with(&start);
            match allowed {
                // vetto itself decides what else is in sight around the project.
                _ if wildcards.is_empty() && self.folder.starts_with(&start) => {}
                Allowed::Nothing if wildcards.is_empty() && own.iter().any(is_own) => {
                    notes.push(format!(
                        "{name}'s permission profile denies {}, but {name} needs that inside, so \
                         its commands can read it too",
                        places.shorten(&start)
                    ));
                }
                Allowed::Nothing => add(&mut policy.deny, [pattern.clone()]),
                // What the host runs from `.git` is protected anyway.
                Allowed::Read if start.starts_with(&places.project) && !start.ends_with(".git") => {
                    add(&mut policy.protect, [pattern.clone()]);
                }
                Allowed::Write if wildcards.is_empty() && start.starts_with(&places.project) => {
                    add(&mut policy.write, policy.read_only_project.then_some(start));
                }
                Allowed::Read | Allowed::Write => {}
            }
        }
        notes
    }
}

/// The setting in force among `settings`, where a later one overrides.
fn last<'a>(settings: &[&'a Setting], name: &str) -> Option<&'a Setting> {
    settings.iter().copied().rfind(|it| it.name == name)
}

impl SandboxRules {
    fn mode<'a>(&self, settings: &[&'a Setting]) -> Option<&'a Setting> {
        self.mode.iter().find_map(|name| last(settings, name))
    }

    /// The subcommand in `arguments`, if it is read-only by default.
    fn read_only_command<'a>(&self, arguments: &'a [String]) -> Option<&'a String> {
        let (mut words, mut may_be_value) = (arguments.iter().take_while(|it| *it != "--"), false);
        while let Some(word) = words.next() {
            if self.read_only_commands.contains(word) {
                return Some(word);
            } else if self.with_value.contains(word) {
                words.next();
            } else if !word.starts_with('-') && !may_be_value {
                break;
            }
            // A newer agent may have an option that the preset does not know.
            may_be_value =
                word.starts_with('-') && !word.contains('=') && !self.with_value.contains(word);
        }
        None
    }

    fn trusts_project(&self, settings: &Settings, places: &Places) -> bool {
        let repository = Repository::at(&places.project);
        let main = repository.as_ref().and_then(|it| it.common_dir.parent());
        let folders = [&*places.cwd, &places.project].into_iter().chain(main);
        let named = |folder: &Path| {
            let folder = folder.to_string_lossy();
            Vec::from_iter(self.trusted_by.iter().map(|it| it.replace("{folder}", &folder)))
        };
        folders.map(named).any(|names| settings.values(&names).next().is_some())
    }

    /// Turns the sandbox off in the agent's `arguments`, since it could not start in a session.
    pub fn turn_off(&self, arguments: &mut [OsString]) {
        let is_mode = |name: &str| self.mode.iter().any(|it| it == name);
        let mut is_value = false;
        for word in arguments.iter_mut().take_while(|word| *word != "--") {
            let text = word.to_string_lossy().into_owned();
            let name = text.rsplit_once('=').map(|(name, _)| name);
            if std::mem::replace(&mut is_value, text.starts_with('-') && is_mode(&text)) {
                *word = (&self.off).into();
            } else if let Some(name) = name.filter(|it| it.rsplit('=').next().is_some_and(is_mode))
            {
                *word = format!("{name}={}", self.off).into();
            }
        }
    }
}

impl Permissions {
    /// The profile that `settings` choose. One that is not understood allows no write.
    fn profile(&self, settings: &[&Setting], places: &Places) -> Profile {
        let Some(chosen) = last(settings, &self.chosen_by) else { return Profile::default() };
        let parent =
            |child: &&Setting| last(settings, &self.extends.replace("{name}", &child.value));
        let (mut rules, mut writes) = (Vec::<(String, Allowed)>::new(), false);
        for name in std::iter::successors(Some(chosen), parent).take(MAX_PROFILES) {
            writes |= self.writing.contains(&name.value);
            let table = self.paths.replace("{name}", &name.value) + ".";
            for setting in settings.iter().rev() {
                let allowed = match &*setting.value {
                    "write" => Allowed::Write,
                    "read" => Allowed::Read,
                    number if number.parse::<u64>().is_ok() => continue,
                    _ => Allowed::Nothing,
                };
                let key = setting.name.strip_prefix(&table);
                if let Some(pattern) = key.and_then(|key| self.pattern(key, places))
                    && rules.iter().all(|(known, _)| *known != pattern)
                {
                    rules.push((pattern, allowed));
                }
            }
        }
        // A built-in profile's rule for the working folder is narrower than any for a folder above.
        let around = rules.iter().map(|(pattern, allowed)| (fixed_start(pattern), *allowed));
        let around = around.filter(|((start, wildcards), _)| {
            wildcards.is_empty()
                && places.cwd.starts_with(start)
                && (!writes || *start == places.cwd)
        });
        let narrowest = around.max_by_key(|((start, _), _)| start.as_os_str().len());
        let is_read_only = narrowest.map_or(!writes, |(_, allowed)| allowed != Allowed::Write);
        Profile { rules, is_read_only }
    }

    /// The pattern for a `key` of a profile's table, unless that names the system's folders.
    fn pattern(&self, key: &str, places: &Places) -> Option<String> {
        let in_workspace = self.workspace.iter().find_map(|name| key.strip_prefix(name));
        let path = match in_workspace {
            Some(rest) => format!("./{}", rest.strip_prefix('.').unwrap_or(rest)),
            None if key == self.root => "/".to_owned(),
            None if key.starts_with(':') => return None,
            None if key.starts_with(['/', '~']) => with_subpath(key, places),
            None => format!("./{key}"),
        };
        Some(anchor(&path, &places.home, &places.cwd))
    }
}

/// A folder's entry may be a table of paths beneath it, whose keys are joined to it with a dot.
fn with_subpath(key: &str, places: &Places) -> String {
    let on_host = |text: &str| places.expand(Path::new(text), &places.cwd);
    let mut splits = key.match_indices('.').map(|(at, _)| (&key[..at], &key[at + 1..]));
    let split = splits.find(|(folder, _)| !folder.ends_with('/') && on_host(folder).is_dir());
    match split.filter(|_| !on_host(key).exists()) {
        Some((folder, rest)) => format!("{}/{rest}", on_host(folder).display()),
        None => on_host(key).display().to_string(),
    }
}
