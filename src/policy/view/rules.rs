//! The rules that go by a path's name and not by its place in the tree: which files may be secret,
//! which are denied or protected, and which refusals are expected. Nothing here does I/O.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::formats::names::has_word;
use crate::fs::{ancestors, fold_case, key, split_name};
use crate::git::{self, Role};
use crate::policy::pattern::{Pattern, Patterns, anchor, literal, starts_like};
use crate::policy::{Error, Places, Policy, Probe, Rule, Source, Sourced};

/// Why a change to a path needs a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Git(Role),
    /// It matches a `protect` rule, or a setting names it.
    File,
    /// A folder that is moved or linked here could bring protected files with it.
    Ancestor,
}

/// A path that a `deny` rule names with no wildcard, such as `~/.ssh`.
#[derive(Clone, Debug)]
pub struct DeniedPath {
    pub path: PathBuf,
    pub rule: Rule,
    /// The device and inode of each file in it that has other names too.
    pub hard_linked: Vec<(u64, u64)>,
}

/// A [`Probe`], compiled when one of its programs is first refused something.
struct Expected {
    probe: Probe,
    patterns: OnceLock<Vec<Pattern>>,
}

#[derive(Clone, Default)]
pub struct Rules {
    pub denied_paths: Vec<DeniedPath>,
    /// The built-in names of secret files. A match is a secret only if its content is.
    pub(super) secret_names: Patterns<Rule>,
    pub(super) denied: Patterns<Rule>,
    pub(super) uncovered: Vec<Sourced<PathBuf>>,
    /// The single values that are uncovered, each by its file and key.
    pub(super) uncovered_keys: Vec<(PathBuf, String)>,
    protected: Patterns<Rule>,
    /// The folders that lead to protected files.
    protected_ancestors: Patterns<Rule>,
    expected: Arc<[Expected]>,
    pub(super) ignores_case: bool,
}

impl Rules {
    pub(super) fn new(policy: &Policy) -> Self {
        let expected = |probe: &Probe| Expected { probe: probe.clone(), patterns: OnceLock::new() };
        Self {
            uncovered: policy.uncover.clone(),
            expected: policy.expected.iter().map(expected).collect(),
            ..Self::default()
        }
    }

    /// From now on, matches names in any letter case.
    pub(super) fn ignore_case(&mut self) -> Result<(), Error> {
        self.ignores_case = true;
        self.secret_names.ignore_case()?;
        self.denied.ignore_case()?;
        self.protected.ignore_case()?;
        self.protected_ancestors.ignore_case()
    }

    /// Whether a rule may match a path with this last component.
    pub fn may_match(&self, name: &[u8]) -> bool {
        self.secret_names.may_match(name)
            || self.denied.may_match(name)
            || self.may_protect(name)
            || original_names(name).any(|original| self.secret_names.may_match(original))
    }

    /// The built-in rule by whose name `path` may be a secret, or a backup of one.
    pub fn secret_name(&self, path: &Path) -> Option<&Rule> {
        let (folder, name) = split_name(key(path))?;
        let find = |name: &[u8]| self.secret_names.find(&[folder, b"/", name].concat());
        let rule =
            self.secret_names.find(key(path)).or_else(|| original_names(name).find_map(find))?;
        (!has_word(name, "example sample template tmpl tpl dist schema")).then_some(rule)
    }

    /// The `deny` pattern in force for `path`, or for a folder above it that lies beyond the first
    /// `start` bytes.
    pub fn denied_by(&self, path: &Path, start: usize) -> Option<&Rule> {
        self.denied.find_above(key(path), start).filter(|rule| !self.is_uncovered(path, rule))
    }

    /// The rule that keeps a grant from `source` from showing `path`. A preset may show a file in
    /// a built-in secret store, since it knows which of them are harmless.
    pub fn denied_path_around(&self, path: &Path, source: Source) -> Option<&Rule> {
        let applies = |denied: &&DeniedPath| {
            let preset_may_show = source == Source::Preset
                && denied.rule.source == Source::Default
                && denied.path != path;
            // Comparing bytes first is quicker than comparing components.
            key(path).starts_with(key(&denied.path))
                && path.starts_with(&denied.path)
                && !preset_may_show
                && !self.is_uncovered(path, &denied.rule)
        };
        self.denied_paths.iter().find(applies).map(|denied| &denied.rule)
    }

    /// Whether an `uncover` lifts `rule` for `path`.
    pub fn is_uncovered(&self, path: &Path, rule: &Rule) -> bool {
        // Uncovering a secret file does not uncover a folder that is moved to its place.
        let reaches =
            |top: &Path| path == top || (path.starts_with(top) && self.secret_name(top).is_none());
        self.uncovered.iter().any(|it| it.source >= rule.source && reaches(&it.value))
    }

    /// Whether the user has uncovered any file or value.
    pub fn uncovers_any(&self) -> bool {
        self.uncovered.iter().any(|it| it.source > Source::Preset)
            || !self.uncovered_keys.is_empty()
    }

    /// The keys of the file at `path` whose values are uncovered.
    pub fn uncovered_keys(&self, path: &Path) -> impl Iterator<Item = &str> {
        self.uncovered_keys.iter().filter(move |(file, _)| file == path).map(|(_, key)| &**key)
    }

    pub(super) fn protect(
        &mut self,
        pattern: &str,
        rule: Rule,
        project: &Path,
    ) -> Result<(), Error> {
        let project = literal(project);
        let folders = pattern.match_indices('/').map(|(at, _)| &pattern[..at]);
        for folder in folders.filter(|it| !it.ends_with('*') && !project.starts_with(it)) {
            self.protected_ancestors.add(folder, rule.clone())?;
        }
        self.protected.add(pattern, rule)
    }

    /// Whether a path with this last component may be protected, or lead to one that is.
    pub fn may_protect(&self, name: &[u8]) -> bool {
        git::is_notable(name)
            || (self.ignores_case && git::is_notable(&fold_case(name)))
            || self.protected.may_match(name)
            || self.protected_ancestors.may_match(name)
    }

    /// The `protect` pattern that matches `path`, or a folder above it that lies beyond the first
    /// `start` bytes.
    #[inline]
    pub fn protected_by(&self, path: &Path, start: usize) -> Option<&Rule> {
        self.protected.find_above(key(path), start)
    }

    /// The `protect` pattern to whose files the folder `path` leads.
    pub fn leads_to_protected(&self, path: &Path) -> Option<&Rule> {
        self.protected_ancestors.find(key(path))
    }

    /// Why `path` is protected, by the rules that `apply`. `is_bare` says whether a folder is a
    /// bare repository.
    pub fn protection(
        &self,
        path: &Path,
        start: usize,
        is_bare: impl Fn(&[u8]) -> bool,
        apply: impl Fn(&&Rule) -> bool,
    ) -> Option<(Protection, Rule)> {
        let respelled = self.ignores_case.then(|| git::respell(key(path), &is_bare));
        let for_git = respelled.as_deref().unwrap_or(key(path));
        if let Some(rule) = self.protected_by(path, start).filter(&apply) {
            Some((Protection::File, rule.clone()))
        } else if let Some(role) = git::role(for_git, is_bare) {
            Some((Protection::Git(role), Rule::built_in("git runs hooks and obeys configuration")))
        } else if let Some(rule) = self.leads_to_protected(path).filter(&apply) {
            Some((Protection::Ancestor, rule.clone()))
        } else if git::is_git_dir_place(for_git) {
            Some((Protection::Ancestor, Rule::built_in("a repository's folder")))
        } else {
            None
        }
    }

    /// Whether `program` is known to look at `path` unasked.
    pub fn is_expected(&self, path: &Path, program: &str, places: &Places) -> bool {
        let of_program =
            |it: &&Expected| it.probe.programs.iter().any(|name| starts_like(name, program));
        self.expected.iter().filter(of_program).any(|expected| {
            let patterns = expected.patterns.get_or_init(|| compile(&expected.probe, places));
            patterns.iter().any(|pattern| pattern.covers(key(path)))
        })
    }
}

fn compile(probe: &Probe, Places { home, project, .. }: &Places) -> Vec<Pattern> {
    let texts = probe.paths.iter().flat_map(|text| match text.strip_prefix("../") {
        Some(name) => {
            let above = project.ancestors().skip(1);
            above.map(|base| anchor(&format!("./{name}"), home, base)).collect()
        }
        None => vec![anchor(text, home, project)],
    });
    texts.flat_map(|text| Pattern::new(&text)).collect()
}

/// What editors and people add to the name of a copy.
const BACKUP_ENDINGS: [&str; 9] =
    ["~", ".bak", ".backup", ".old", ".orig", ".save", ".tmp", ".swp", ".swo"];

/// The name of the file that `name` is a backup, auto-save or swap file of.
pub fn original_name(name: &[u8]) -> Option<&[u8]> {
    if let [b'#', inner @ .., b'#'] = name {
        return Some(inner);
    }
    BACKUP_ENDINGS.iter().find_map(|ending| {
        let (stem, end) = name.split_at(name.len().checked_sub(ending.len())?);
        (end.eq_ignore_ascii_case(ending.as_bytes()) && !stem.is_empty()).then_some(stem)
    })
}

/// [`original_name`], and that without the dot that Vim puts before the name of a swap file.
#[inline]
fn original_names(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(original_name(name), |name| name.strip_prefix(b".")).take(2)
}

/// Whether `relative` lies where a package manager puts other people's files.
pub fn is_dependency(relative: &[u8]) -> bool {
    ancestors(relative)
        .any(|(_, name)| matches!(name, b"node_modules" | b"site-packages" | b"vendor"))
}
