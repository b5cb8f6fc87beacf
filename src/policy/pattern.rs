//! Path patterns, with the meaning that they have in `.gitignore`: one without a slash matches a
//! name at any depth, and one that matches a folder matches all beneath it.
//!
//! The common shapes are compared as bytes, because building an automaton would cost more than
//! the rest of a start. Only other shapes go to `globset`.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

pub use crate::formats::names::starts_like;
use crate::fs::{ancestors, fold_case, normalize, split_name};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A pattern for one component of a path.
#[derive(Clone, Debug)]
enum Part {
    Exact(Box<[u8]>),
    /// What stands before and after a single `*`.
    Around(Box<[u8]>, Box<[u8]>),
    /// With some text that every match holds, which is quicker to look for.
    Glob(Box<[u8]>, GlobMatcher),
    /// `**`: any number of components.
    Any,
}

impl Part {
    fn new(text: &str) -> Result<Self, String> {
        Ok(match text.split_once('*') {
            _ if text == "**" => Self::Any,
            _ if !text.contains(SPECIAL) => Self::Exact(text.as_bytes().into()),
            Some((start, end)) if !start.contains(SPECIAL) && !end.contains(SPECIAL) => {
                Self::Around(start.as_bytes().into(), end.as_bytes().into())
            }
            _ => {
                let glob = GlobBuilder::new(text).build();
                let fixed =
                    text.trim_start_matches(['*', '?']).split(SPECIAL).next().unwrap_or_default();
                Self::Glob(
                    fixed.as_bytes().into(),
                    glob.map_err(|error| error.to_string())?.compile_matcher(),
                )
            }
        })
    }

    #[inline]
    fn matches(&self, name: &[u8]) -> bool {
        match self {
            Self::Exact(exact) => **exact == *name,
            Self::Around(start, end) => {
                name.len() >= start.len() + end.len()
                    && name.iter().zip(start).all(|(a, b)| a == b)
                    && name.iter().rev().zip(end.iter().rev()).all(|(a, b)| a == b)
            }
            Self::Glob(fixed, glob) => {
                (fixed.is_empty()
                    || name
                        .windows(fixed.len())
                        .any(|part| part[0] == fixed[0] && *part == **fixed))
                    && glob.is_match(std::ffi::OsStr::from_bytes(name))
            }
            Self::Any => true,
        }
    }
}

/// A compiled pattern.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// Never empty. A pattern that is not absolute starts with [`Part::Any`].
    parts: Vec<Part>,
}

impl Pattern {
    /// `text` is absolute, or matches at any depth.
    pub fn new(text: &str) -> Result<Self, String> {
        let mut parts = if text.starts_with('/') { vec![] } else { vec![Part::Any] };
        for part in text.split('/').filter(|part| !part.is_empty()) {
            parts.push(Part::new(part)?);
        }
        parts.dedup_by(|a, b| matches!((a, b), (Part::Any, Part::Any)));
        if parts.len() > 1 && matches!(parts.last(), Some(Part::Any)) {
            parts.pop();
        }
        if parts.is_empty() || text.is_empty() || text.starts_with('!') {
            return Err(format!(
                "`{text}` is not a pattern of files; for an exception use `uncover`"
            ));
        }
        Ok(Self { parts })
    }

    /// A quick test on the last component alone, which every match passes.
    #[inline]
    pub fn may_match(&self, name: &[u8]) -> bool {
        self.parts.last().is_some_and(|last| last.matches(name))
    }

    /// Whether the pattern matches `path` itself, which is absolute.
    pub fn matches(&self, path: &[u8]) -> bool {
        let (mut parts, mut rest) = (&self.parts[..], path);
        // Where to try again, one component further, if what follows a `**` fails.
        let mut retry = None;
        loop {
            match (parts.split_last(), split_name(rest)) {
                (None, None) | (Some((Part::Any, [])), _) => return true,
                (Some((Part::Any, before)), _) => (parts, retry) = (before, Some((before, rest))),
                (Some((part, before)), Some((folder, name))) if part.matches(name) => {
                    (parts, rest) = (before, folder);
                }
                _ => match retry.and_then(|(parts, rest)| Some((parts, split_name(rest)?.0))) {
                    Some(next) => ((parts, rest), retry) = (next, Some(next)),
                    None => return false,
                },
            }
        }
    }

    /// Whether the pattern matches `path` or a folder above it.
    pub fn covers(&self, path: &[u8]) -> bool {
        ancestors(path).any(|(path, name)| self.may_match(name) && self.matches(path))
    }
}

/// Patterns, each with a value. Most names are ruled out by two bytes at one end, so that a walk
/// costs the same for many patterns as for one.
#[derive(Clone, Debug)]
pub struct Patterns<T> {
    all: Vec<(Pattern, T)>,
    /// For each tail, the number of its group, counted from 1; 0 if no pattern has it.
    tails: Box<[u16; TAILS]>,
    /// The patterns that share a tail.
    groups: Vec<Vec<usize>>,
    /// The patterns that have a fixed start instead, and the hashes of their first two bytes.
    started: Vec<usize>,
    starts: Box<[bool; TAILS]>,
    /// The patterns that have neither.
    open_ended: Vec<usize>,
    /// The patterns as they were added.
    texts: Vec<Box<str>>,
    ignores_case: bool,
}

const TAILS: usize = 1 << 12;

fn tail(name: &[u8]) -> Option<usize> {
    name.last_chunk().map(|&[a, b]| (usize::from(a) * 61 + usize::from(b)) % TAILS)
}

impl<T> Default for Patterns<T> {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            tails: Box::new([0; TAILS]),
            groups: Vec::new(),
            started: Vec::new(),
            starts: Box::new([false; TAILS]),
            open_ended: Vec::new(),
            texts: Vec::new(),
            ignores_case: false,
        }
    }
}

impl<T> Patterns<T> {
    pub fn add(&mut self, text: &str, value: T) -> Result<(), super::Error> {
        let spelled = self.spelled(text.as_bytes());
        let text = &*String::from_utf8_lossy(&spelled);
        let pattern = Pattern::new(text).map_err(super::Error::Invalid)?;
        let tail_of = |end: &str| tail(end.as_bytes()).filter(|_| !end.contains(SPECIAL));
        let fixed = match pattern.parts.last() {
            Some(Part::Exact(end) | Part::Around(_, end)) => tail(end).map(|tail| vec![tail]),
            // `*.{crt,der}` has a tail for each choice.
            _ => text
                .strip_suffix('}')
                .and_then(|text| text.rsplit_once('{'))
                .filter(|_| !text.contains(['\\', '[']))
                .and_then(|(_, choices)| choices.split(',').map(tail_of).collect())
                .filter(|_| text.matches('{').count() == 1),
        };
        match fixed {
            Some(tails) => tails.into_iter().for_each(|tail| {
                if self.tails[tail] == 0 {
                    self.groups.push(Vec::new());
                    self.tails[tail] = self.groups.len() as u16;
                }
                self.groups[usize::from(self.tails[tail]) - 1].push(self.all.len());
            }),
            None if let Some(Part::Around(start, _)) = pattern.parts.last()
                && let Some(start) = start.get(..2).and_then(tail) =>
            {
                self.starts[start] = true;
                self.started.push(self.all.len());
            }
            None => self.open_ended.push(self.all.len()),
        }
        self.all.push((pattern, value));
        self.texts.push(text.into());
        Ok(())
    }

    /// From now on, matches names in any letter case.
    pub fn ignore_case(&mut self) -> Result<(), super::Error> {
        let old = std::mem::replace(self, Self { ignores_case: true, ..Self::default() });
        old.texts.iter().zip(old.all).try_for_each(|(text, (_, value))| self.add(text, value))
    }

    #[inline]
    fn spelled<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if self.ignores_case { fold_case(text).into() } else { text.into() }
    }

    /// The indices of the patterns that the ends of `name` do not rule out.
    #[inline]
    fn candidates(&self, name: &[u8]) -> impl Iterator<Item = usize> {
        let group = tail(name).and_then(|tail| usize::from(self.tails[tail]).checked_sub(1));
        let may_start = name.get(..2).and_then(tail).is_some_and(|start| self.starts[start]);
        let started = if may_start { &self.started[..] } else { &[] };
        let group = group.map_or(&[][..], |at| &self.groups[at]);
        group.iter().chain(started).chain(&self.open_ended).copied()
    }

    /// Whether a path with this last component can match.
    #[inline]
    pub fn may_match(&self, name: &[u8]) -> bool {
        let name = &*self.spelled(name);
        self.candidates(name).any(|at| self.all[at].0.may_match(name))
    }

    /// The value of the latest pattern that matches `path` itself.
    #[inline]
    pub fn find(&self, path: &[u8]) -> Option<&T> {
        let path = &*self.spelled(path);
        let (_, name) = split_name(path)?;
        let matches = |&at: &usize| self.all[at].0.may_match(name) && self.all[at].0.matches(path);
        self.candidates(name).filter(matches).max().map(|at| &self.all[at].1)
    }

    /// As [`Self::find`], for `path` or a folder above it that is longer than `floor` bytes.
    pub fn find_above(&self, path: &[u8], floor: usize) -> Option<&T> {
        let below = |(path, _): &(&[u8], _)| !self.all.is_empty() && path.len() > floor;
        ancestors(path).take_while(below).find_map(|(path, _)| self.find(path))
    }
}

/// The pattern that matches just `path`.
pub fn literal(path: &Path) -> String {
    let escaped = |c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c]);
    let text: String = path.to_string_lossy().chars().flat_map(escaped).collect();
    text.replace('}', "\\}")
}

/// The path at the start of an absolute pattern, and what follows it from the first wildcard on.
pub fn fixed_start(pattern: &str) -> (std::path::PathBuf, &str) {
    let (mut path, mut whole) = (String::new(), (0, 0));
    let mut chars = pattern.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => path.extend(chars.next().map(|(_, escaped)| escaped)),
            _ if SPECIAL.contains(&c) => return (path[..whole.0].into(), &pattern[whole.1..]),
            _ => path.push(c),
        }
        if c == '/' {
            whole = (path.len(), at + 1);
        }
    }
    (path.into(), "")
}

/// Whether `pattern` is absolute, but the host has nothing at `/` with its first name.
pub fn is_absent_from_root(pattern: &str) -> bool {
    let first = pattern.strip_prefix('/').and_then(|rest| rest.split('/').next());
    first.is_some_and(|name| Path::new("/").join(name).symlink_metadata().is_err())
}

/// `text` as a user wrote it, made absolute unless it matches at any depth.
pub fn anchor(text: &str, home: &Path, base: &Path) -> String {
    let text = if text.len() > 1 { text.trim_end_matches('/') } else { text };
    let (start, rest) = match text.strip_prefix("~/").or(text.strip_prefix("$HOME/")) {
        Some(rest) => (home, rest),
        None if text.starts_with('/') || text.starts_with("**/") || !text.contains('/') => {
            return text.to_owned();
        }
        None => (base, text),
    };
    let joined = Path::new(&literal(start)).join(rest);
    normalize(&joined).to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::key;

    #[test]
    fn patterns_mean_what_they_do_in_gitignore() {
        let base = Path::new("/w/a[1]{x}");
        for (pattern, path, expected) in [
            ("*.pem", "x/y.pem", true),
            ("*.pem", "x/y.pem.txt", false),
            ("secrets/", "x/secrets/deep/file", true),
            ("./top", "top", true),
            ("./top", "x/top", false),
            ("conf/*.{yml,yaml}", "conf/a.yaml", true),
            ("conf/*.yml", "conf/x/a.yml", false),
            ("conf/**/k?y", "conf/key", true),
            ("conf/**/a/b", "conf/a/b/a/a/b", true),
            ("**/.vscode/tasks.json", "x/.vscode/tasks.json", true),
            ("data/**", "data/x", true),
            ("a*a", "a", false),
            ("*secret*", "x/my-secret.txt", true),
            ("*.{c,der}", "a.c", true),
        ] {
            let mut set = Patterns::default();
            set.add(&anchor(pattern, Path::new("/h"), base), ()).unwrap();
            let path = base.join(path);
            assert_eq!(set.find_above(key(&path), 0).is_some(), expected, "{pattern} {path:?}");
        }
        assert_eq!(fixed_start(&anchor("x/*.y", base, base)), (base.join("x"), "*.y"));
    }
}
