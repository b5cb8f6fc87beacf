//! Decides whether one of the host's files is a secret, and what the sandbox gets of it, from its
//! name, its content and what git holds.

use std::cell::OnceCell;
use std::fs::Metadata;
use std::path::Path;

use foldhash::HashSet;

use super::classify::{Class, Hidden, Kind, Shown, StandIn, is_public};
use super::remembered::Remembered;
use super::tracked::{Listed, Repositories};
use super::{git_crypt, git_files};
use crate::formats::NotUnderstood;
use crate::formats::names::has_word;
use crate::fs::{key, read_no_symlinks};
use crate::git;
use crate::policy::view::{self, Zone, is_dependency};
use crate::policy::{Rule, View};
use crate::redact::{Redactor, is_provider_token};

/// A larger file than the classifier takes can still be found to be as git holds it.
const MAX_COMPARED_BYTES: u64 = 16 << 20;
const TEST_WORDS: &str = "test tests testing testdata fixture fixtures spec examples snakeoil";
const SAMPLE_ENDINGS: [&str; 4] = ["example", "sample", "template", "dist"];

/// A file that the sandbox must not see as it is.
///
/// | | With `stand_in` | Without |
/// |---|---|---|
/// | Untracked | The stand-in | Hidden |
/// | Tracked | What git holds, which lacks the user's edit | Only for version control |
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub rule: Rule,
    pub stand_in: Option<Vec<u8>>,
    pub tracked: bool,
}

/// A [`Secret`], and what was learnt on the way to it.
#[derive(Clone, Debug)]
pub struct Examined {
    pub secret: Secret,
    /// The kind of file, if it has a stand-in.
    pub kind: Option<Kind>,
    /// What the stand-in leaves out.
    pub hidden: Vec<Hidden>,
}

impl From<Secret> for Examined {
    fn from(secret: Secret) -> Self {
        Self { secret, kind: None, hidden: Vec::new() }
    }
}

impl Examined {
    fn without_stand_in(rule: &Rule, why: &str, tracked: bool) -> Self {
        Secret { rule: rule.map(|rule| format!("{rule}: {why}")), stand_in: None, tracked }.into()
    }
}

/// A file to examine.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub path: &'a Path,
    /// The path by which it is loaded: its own, or that of a link to it.
    pub name: &'a Path,
    /// Version control in this sandbox wrote it, and may not have updated its index yet.
    pub checked_out: bool,
}

impl<'a> Candidate<'a> {
    pub fn at(path: &'a Path) -> Self {
        Self { path, name: path, checked_out: false }
    }

    fn file_name(&self) -> String {
        self.name.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    (name.starts_with(b".env") && !name.starts_with(b".envrc"))
        || name.ends_with(b".env")
        || name.starts_with(b".dev.vars")
}

/// Examines files, and gives the real values that it finds to the redactor.
pub struct Examiner<'a> {
    redactor: &'a Redactor,
    repositories: Repositories,
    remembered: OnceCell<Remembered>,
    /// What the user should know of the files that git tracks.
    pub(super) notes: Vec<String>,
}

impl<'a> Examiner<'a> {
    pub fn new(redactor: &'a Redactor) -> Self {
        Self {
            redactor,
            repositories: Repositories::default(),
            remembered: OnceCell::new(),
            notes: Vec::new(),
        }
    }

    /// The secret that the host has at `path` now.
    pub fn secret_at(&mut self, view: &View, path: &Path) -> Option<Secret> {
        Some(self.examine(view, Candidate::at(path))?.secret)
    }

    pub(super) fn remembered(&self, view: &View) -> &Remembered {
        self.remembered.get_or_init(|| Remembered::load(&view.places))
    }

    pub(super) fn examine<'v>(
        &mut self,
        view: &'v View,
        mut file: Candidate<'v>,
    ) -> Option<Examined> {
        let node = view.tree.node(file.path);
        // A file of the home has no other content inside than the one that it was brought in with.
        if let Some(node) = node
            && let view::Kind::Covered(Some(content)) | view::Kind::Substitute(content) = &node.kind
            && !view.is_exposed(file.path.parent()?)
        {
            let stand_in = Some(content.clone());
            return Some(Secret { rule: node.rule.clone(), stand_in, tracked: false }.into());
        }
        let covered = node.filter(|_| view.tree.zone_at(file.path) == Some(Zone::Covered));
        let masked =
            covered.and_then(|_| view.findings.masked.iter().find(|it| it.path == file.path));
        file.name = masked.and_then(|it| it.link.as_deref()).unwrap_or(file.name);
        // The name gives the format, so a link that a sandbox planted must not change it.
        if view.rules.secret_name(file.path).is_some()
            && view.rules.denied_by(file.name, 0).is_none()
        {
            file.name = file.path;
        }
        let start = view.tree.locate(file.name.parent()?).start;
        let found = file.path.symlink_metadata().ok()?;
        if let Some(rule) = view.rules.denied_by(file.name, start) {
            let mut tracked = file.checked_out || self.is_tracked(view, file.path, &found);
            if tracked && !file.checked_out && self.repositories.is_edited(file.path, &found) {
                let path = view.places.shorten(file.path);
                self.notes.push(format!(
                    "{path} is denied and has uncommitted changes, so git can neither read nor replace it"
                ));
                tracked = false;
            }
            return Some(Secret { rule: rule.clone(), stand_in: None, tracked }.into());
        }
        if git_files::is_config(file.path) || covered.is_some_and(|it| it.rule == git_files::rule())
        {
            return git_files::examine(view, file.path, self.redactor);
        }
        let rule = view.rules.secret_name(file.name).or(covered.map(|node| &node.rule))?;
        if found.is_dir() || found.is_symlink() || view.rules.is_uncovered(file.path, rule) {
            return None;
        }
        let (relative, is_covered) = (&key(file.name)[start..], covered.is_some());
        let for_tests = has_word(relative, TEST_WORDS);
        let is_test_key = for_tests && Kind::of(&file.file_name(), "") == Kind::Keys;
        if !is_covered && (is_test_key || is_dependency(relative) && !is_dotenv(file.name)) {
            return None;
        }
        let content = read_no_symlinks(file.path, MAX_COMPARED_BYTES);
        if let (Ok(content), false) = (&content, is_covered)
            && (content.is_empty()
                || git::is_branch(key(file.path), content)
                || self.remembered(view).is_own(file.path, &found))
        {
            return None;
        }
        let made = match &content {
            Ok(content) => StandIn::of(&file.file_name(), content, &self.shown(view, file)),
            Err(_) if found.len() > MAX_COMPARED_BYTES => Err(NotUnderstood::TooLarge),
            Err(_) => Err(NotUnderstood::Unreadable),
        };
        made.iter().for_each(|made| made.teach(self.redactor));
        let content = content.unwrap_or_default();
        // `git add --intent-to-add` stages nothing.
        let staged = self.repositories.staged(file.path).filter(|blob| !blob.is_empty());
        match staged {
            Some(blob) if blob.starts_with(git_crypt::HEADER) => {
                Some(Secret { rule: git_crypt::rule(), stand_in: None, tracked: true }.into())
            }
            Some(blob) if !file.checked_out && !holds_all(&blob, &content, &made, file) => {
                let why = "an uncommitted edit may hold a secret, so the committed file is shown";
                let rule = rule.map(|rule| format!("{rule}: {why}"));
                Some(Secret { rule, stand_in: Some(blob), tracked: true }.into())
            }
            None if !file.checked_out => {
                let is_wanted = is_covered || is_dotenv(file.name) && !is_dependency(relative);
                untracked(rule, file, &content, made, is_wanted)
            }
            _ if for_tests => None,
            _ => self.committed(view, rule, file, &content, made.ok()),
        }
    }

    /// A file that git holds anyway is shown, unless a stranger could use what is in it.
    fn committed(
        &mut self,
        view: &View,
        rule: &Rule,
        file: Candidate,
        content: &[u8],
        made: Option<StandIn>,
    ) -> Option<Examined> {
        let hidden = made.map_or_else(
            || vec![Hidden::secret(&String::from_utf8_lossy(content))],
            |it| it.hidden,
        );
        let secrets = hidden.iter().filter(|it| it.class == Class::Secret && !is_public(&it.key));
        if secrets.clone().any(|it| is_provider_token(&it.text)) {
            return Some(Examined::without_stand_in(
                rule,
                "a provider's token is committed in it",
                true,
            ));
        }
        let is_key =
            |it: &&Hidden| !it.key.is_empty() || Kind::of(&file.file_name(), "") == Kind::Keys;
        let mut keys: Vec<_> = secrets.filter(is_key).map(|it| &*it.key).take(3).collect();
        keys.dedup();
        if !keys.is_empty() {
            let what = if keys == [""] { "a key".into() } else { keys.join(", ") };
            let path = view.places.shorten(file.path);
            self.notes.push(format!(
                "{path} is committed with {what} in it, so the sandbox can read that"
            ));
        }
        None
    }

    /// The values of `file` that the user uncovered, and those of the tracked samples beside it.
    fn shown(&mut self, view: &View, file: Candidate) -> Shown {
        let mut shown = Shown::default();
        shown.keys.extend(view.rules.uncovered_keys(file.path).map(String::from));
        let name = file.file_name();
        let stems = [Some(&*name), is_dotenv(file.name).then_some(".env").filter(|it| *it != name)];
        for stem in stems.into_iter().flatten() {
            for ending in SAMPLE_ENDINGS {
                let sample = file.name.with_file_name(format!("{stem}.{ending}"));
                if sample.exists()
                    && let Some(content) = self.repositories.staged(&sample)
                {
                    shown.add_sample(stem, &content);
                }
            }
        }
        shown
    }

    /// Whether git may read `path` as it is. A sandbox can write the index, so for a file that was
    /// once covered its name there is not enough.
    pub(super) fn is_tracked(&mut self, view: &View, path: &Path, found: &Metadata) -> bool {
        match self.repositories.listed(path, found) {
            Listed::No => false,
            Listed::ByName => !self.remembered(view).was_covered(path, found),
            Listed::WithMtime => true,
        }
    }

    pub(super) fn is_encrypted(&mut self, path: &Path) -> bool {
        self.repositories.staged(path).is_some_and(|blob| blob.starts_with(git_crypt::HEADER))
    }
}

/// `is_wanted` asks for a stand-in even if no value in the file is hidden today.
fn untracked(
    rule: &Rule,
    file: Candidate,
    content: &[u8],
    made: Result<StandIn, NotUnderstood>,
    is_wanted: bool,
) -> Option<Examined> {
    let made = match made {
        Ok(made) if made.class() == Class::Plain && !is_wanted => return None,
        Ok(made) => made,
        Err(why) => {
            return Some(Examined::without_stand_in(rule, &format!("hidden, since {why}"), false));
        }
    };
    let kind = Kind::of(&file.file_name(), &String::from_utf8_lossy(content));
    let secret = Secret { rule: rule.clone(), stand_in: Some(made.content.into()), tracked: false };
    Some(Examined { secret, kind: Some(kind), hidden: made.hidden })
}

/// Whether git's `blob` holds everything of the file's `content` that is not plain.
fn holds_all(
    blob: &[u8],
    content: &[u8],
    made: &Result<StandIn, NotUnderstood>,
    file: Candidate,
) -> bool {
    let Ok(made) = made else {
        // A checkout may have changed the line ends.
        let [blob, content] = [blob, content].map(|it| it.iter().filter(|&&byte| byte != b'\r'));
        return blob.eq(content);
    };
    let committed = StandIn::of(&file.file_name(), blob, &Shown::default()).unwrap_or_default();
    let texts =
        |it: &StandIn| HashSet::from_iter(it.hidden.iter().map(|it| it.text.replace('\r', "")));
    texts(made).is_subset(&texts(&committed))
}
