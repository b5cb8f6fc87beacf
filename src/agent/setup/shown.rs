//! Decides whether one of the user's files may come in, and whether as a copy or read-only.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::UsersSetup;
use super::changed::{self, ChangedVariable};
use crate::agent::host_files::{is_writable, may_show, trusted_route};
use crate::agent::keys::{Settings, format_of, parse};
use crate::agent::{Preset, path_inside};
use crate::formats::{self, Format};
use crate::fs::{key, read_no_symlinks};
use crate::policy::pattern::Pattern;
use crate::policy::{Places, Policy, Rule, Source, Sourced};
use crate::redact::{is_noise, is_placeholder, is_provider_token, is_secret_name};

/// A shorter value under a secret's name is a switch or a count.
const MIN_SECRET: usize = 8;
/// A shorter word is a secret only by its name.
const MIN_TOKEN: usize = 20;

/// Why a file stays outside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Withheld {
    /// By a rule of this layer.
    Denied(Source),
    Secret,
    Untrusted,
    /// A hook keeps its state in it.
    Written,
    /// A hook goes through this folder, which may be more than its rules.
    Folder,
}

impl Withheld {
    /// The reason, and the option that shows `path` all the same.
    pub fn explain(self, path: &str) -> String {
        let (why, option) = match self {
            Self::Denied(_) => ("a rule denies it", "--uncover"),
            Self::Secret => ("it may hold a secret", "--allow-read"),
            Self::Untrusted => ("a session could have chosen it", "--allow-read"),
            Self::Written => ("the hook also changes it", "--allow-write"),
            Self::Folder => ("it is a whole folder", "--allow-read"),
        };
        format!("{path} stays outside, since {why}; to show it, add {option} {path}")
    }
}

/// Collects what comes in.
pub struct Shown<'a> {
    pub preset: &'a Preset,
    pub policy: &'a Policy,
    pub places: &'a Places,
    pub setup: UsersSetup,
    /// Shown read-only.
    pub files: BTreeSet<PathBuf>,
    pub folders: BTreeSet<PathBuf>,
    /// The entries of the agent's folder that are its own or private.
    pub private: Vec<PathBuf>,
    /// See [`Policy::guard_hooks`].
    pub guard_hooks: BTreeSet<String>,
    pub changed_variables: Vec<ChangedVariable>,
    deny: OnceCell<Vec<(Pattern, &'a Rule)>>,
}

impl<'a> Shown<'a> {
    pub fn new(
        preset: &'a Preset,
        policy: &'a Policy,
        places: &'a Places,
        settings: &Settings,
    ) -> Self {
        let (setup, files, folders, private, guard_hooks, deny) = Default::default();
        let changed_variables = changed::all(preset, policy, places, settings);
        Self {
            preset,
            policy,
            places,
            setup,
            files,
            folders,
            private,
            guard_hooks,
            changed_variables,
            deny,
        }
    }

    /// Makes the host's file or folder at `path` appear there. A missing one is left missing.
    pub fn show(&mut self, path: &Path) -> Result<(), Withheld> {
        let Self { policy, places, .. } = *self;
        if !path.exists() {
            return Ok(());
        }
        let real = trusted_route(path, policy, places).map(|route| route.end);
        self.require_not_denied(path, real.as_deref().unwrap_or(path))?;
        if self.is_granted(path) {
            return Ok(());
        }
        let real = real.ok_or(Withheld::Untrusted)?;
        if self.is_listed(path) {
            // Only the copy of a file with API keys has stand-ins.
            if real.is_file() && !self.preset.may_hold_keys(&places.shorten(path)) {
                self.setup.originals.insert(path.to_owned());
            }
            return Ok(());
        }
        if real.is_dir() {
            if !may_show(path, policy, places) || self.holds_own_paths(path) {
                return Err(Withheld::Secret);
            }
            self.folders.insert(path.to_owned());
            return Ok(());
        }
        self.require_no_secret(path, &real)?;
        if let Some(spelled) = self.spelled_in_own_folder(path) {
            self.setup.copies.insert(spelled);
            self.setup.originals.insert(path.to_owned());
        } else if policy.private.iter().any(|own| own.value == path) {
            // A shell's start-up file.
            return Err(Withheld::Secret);
        } else {
            self.files.insert(path.to_owned());
        }
        Ok(())
    }

    /// As [`Self::show`], but a file that stays outside is named at the start.
    pub fn show_or_note(&mut self, path: &Path) {
        if let Err(why) = self.show(path) {
            self.note(path, why);
        }
    }

    pub fn note(&mut self, path: &Path, why: Withheld) {
        if !matches!(why, Withheld::Denied(source) if source > Source::Default) {
            self.setup.notes.insert(why.explain(&self.places.shorten(path)));
        }
    }

    /// Whether the sandbox sees `path` by the policy as it is, or in a folder that was collected.
    pub fn is_granted(&self, path: &Path) -> bool {
        let Self { policy, places, .. } = *self;
        let is_dot_entry =
            path.strip_prefix(&places.home).is_ok_and(|it| key(it).starts_with(b"."));
        let holds = |rule: &Sourced<PathBuf>| {
            path.starts_with(&rule.value) && !(is_dot_entry && places.home.starts_with(&rule.value))
        };
        is_writable(path, policy, places)
            || policy.read.iter().chain(&policy.uncover).any(holds)
            || self.folders.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether the preset itself brings `path` into the private home.
    pub fn is_listed(&self, path: &Path) -> bool {
        let listed = self.preset.settings.iter().chain(&self.preset.caches);
        listed.map(|it| self.at_home(it)).any(|top| path.starts_with(top))
    }

    /// Whether the sandbox has its own `path` on purpose, as with a transcript or a start-up file.
    pub fn is_private(&self, path: &Path) -> bool {
        let in_agents_folder = self.private.iter().any(|top| path.starts_with(top));
        self.policy.private.iter().any(|own| own.value == path)
            || in_agents_folder && !self.is_listed(path)
    }

    fn holds_own_paths(&self, folder: &Path) -> bool {
        self.preset.own_paths().any(|own| self.at_home(own).starts_with(folder))
    }

    pub fn at_home(&self, spelled: &str) -> PathBuf {
        self.places.home.join(path_inside(spelled, self.places))
    }

    /// `path` as a preset spells it, if it lies in a folder of which the agent has its own.
    pub fn spelled_in_own_folder(&self, path: &Path) -> Option<String> {
        let is_own = self.preset.private.iter().any(|top| path.starts_with(self.at_home(top)));
        (is_own && path.to_str().is_some()).then(|| self.places.shorten(path))
    }

    /// `real` is where `path` leads.
    pub fn require_not_denied(&self, path: &Path, real: &Path) -> Result<(), Withheld> {
        let compile = |rule: &'a Rule| Some((Pattern::new(&rule.value).ok()?, rule));
        let deny = self.deny.get_or_init(|| self.policy.deny.iter().filter_map(compile).collect());
        let is_uncovered = |rule: &Rule| {
            let mut uncover = self.policy.uncover.iter().filter(|it| it.source >= rule.source);
            uncover.any(|it| path.starts_with(&it.value))
        };
        // In the project, a file with a secret's name has a stand-in.
        let is_shared = is_writable(path, self.policy, self.places);
        let denying = deny.iter().filter(|(pattern, rule)| {
            (pattern.covers(key(path)) || pattern.covers(key(real)))
                && !is_uncovered(rule)
                && !(is_shared && rule.source == Source::Default)
        });
        // The user's own rule wins over other layers', since it is consent to go without the file.
        let is_users = |source| matches!(source, Source::User | Source::Flag);
        match denying.max_by_key(|(_, rule)| (is_users(rule.source), rule.source)) {
            Some((_, rule)) => Err(Withheld::Denied(rule.source)),
            None if real.starts_with(&self.places.vetto_home) => {
                Err(Withheld::Denied(Source::Default))
            }
            None => Ok(()),
        }
    }

    /// `real` is where `path` leads.
    pub fn require_no_secret(&self, path: &Path, real: &Path) -> Result<(), Withheld> {
        let content = read_no_symlinks(real, formats::MAX_BYTES + 1).unwrap_or_default();
        let is_program = content.starts_with(b"\x7fELF");
        let has_secret = match format_of(path) {
            _ if is_program => false,
            _ if is_provider_token(&String::from_utf8_lossy(&content)) => true,
            Format::Lines if path.extension().is_some_and(|it| it == "md") => false,
            Format::Lines if is_bare_secret(path, &content) => true,
            Format::Lines => String::from_utf8_lossy(&content).lines().any(assigns_secret),
            format => parse(&content, format).map_or(true, |(_, values)| {
                let name = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
                values.iter().any(|value| is_secret(&name(&value.key), &value.text))
            }),
        };
        if has_secret { Err(Withheld::Secret) } else { Ok(()) }
    }
}

/// Whether the file holds one word alone, which its look or the file's name shows to be a secret.
fn is_bare_secret(path: &Path, content: &[u8]) -> bool {
    let (name, word) = (path.file_stem().unwrap_or_default(), content.trim_ascii());
    let is_token = word.len() >= MIN_TOKEN && is_noise(word);
    word.iter().all(u8::is_ascii_graphic)
        && (is_token || is_secret(&name.to_string_lossy(), &String::from_utf8_lossy(word)))
}

/// Whether a line of a script gives a literal value to a secret's name, or starts a private key.
fn assigns_secret(line: &str) -> bool {
    if line.starts_with("-----BEGIN") && line.contains("PRIVATE KEY") {
        return true;
    }
    let Some((before, value)) = line.split_once('=') else { return false };
    let name = before.split_whitespace().last().unwrap_or_default();
    let value = value.split(" #").next().unwrap_or_default().trim().trim_end_matches([';', ',']);
    // Anything with these is code or a pattern, of which a guard has many.
    let is_literal = !value.contains(['$', '(', '[', '{', '|', '\\', '*', '`', ' ']);
    let is_quoted_or_shell = value.starts_with(['"', '\'']) || !before.ends_with(' ');
    is_literal && is_quoted_or_shell && is_secret(name, value.trim_matches(['"', '\'']))
}

pub fn is_secret(name: &str, value: &str) -> bool {
    let is_reference = value.starts_with(['$', '{', '/', '~']);
    is_secret_name(name)
        && value.len() >= MIN_SECRET
        && !is_reference
        && !is_placeholder(value.as_bytes())
}

/// The text of the file that `path` leads to, if it is text.
pub fn read_text(path: &Path) -> Option<String> {
    let content = read_no_symlinks(&path.canonicalize().ok()?, formats::MAX_BYTES + 1).ok()?;
    Some(formats::text(&content).ok()?.trim_start_matches('\u{feff}').to_owned())
}
