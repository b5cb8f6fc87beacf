//! Puts stand-ins in the places of keys in an agent's settings, and the keys back.

use std::path::Path;

use super::found::Found;
use super::settings::{Holder, format_of, parse};
use crate::policy::hosts::stand_in;

/// A text that the sandbox must not see.
#[derive(Clone)]
struct Replacement {
    holder: Holder,
    written: String,
    /// The key that `written` is or refers to.
    value: String,
    stand_in: String,
}

#[derive(Clone, Default)]
pub struct Replacements(Vec<Replacement>);

impl Replacements {
    pub(super) fn add(&mut self, key: &Found) {
        self.0.push(Replacement {
            holder: key.setting.holder.clone(),
            written: key.written.clone(),
            value: key.setting.value.clone(),
            stand_in: stand_in(&key.setting.name),
        });
    }

    /// Every key that the sandbox does not get, also those that go nowhere.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|it| &*it.value)
    }

    /// The `content` of the user's file at `path` in the private home, with stand-ins for its keys.
    /// `None` if the file is not understood.
    pub fn with_stand_ins(&self, path: &Path, content: &[u8]) -> Option<Vec<u8>> {
        rewrite(path, content, |holder, text| self.hide(holder, text))
    }

    /// The reverse, for a copy that the agent may have edited. A key returns only to its own setting.
    pub fn with_keys(&self, path: &Path, content: &[u8]) -> Vec<u8> {
        let is_in_file =
            |it: &Replacement| matches!(&it.holder, Holder::Copy(own, _) if own == path);
        if !self.0.iter().any(is_in_file) {
            return content.to_vec();
        }
        let restore = |holder: &Holder, text: &str| {
            replace_all(text, self.of(holder).map(|it| (&*it.stand_in, &*it.written)).collect())
        };
        rewrite(path, content, restore).unwrap_or_else(|| content.to_vec())
    }

    /// `text`, as `holder` has it inside.
    pub(super) fn hide(&self, holder: &Holder, text: &str) -> String {
        replace_all(text, self.of(holder).map(|it| (&*it.written, &*it.stand_in)).collect())
    }

    fn of(&self, holder: &Holder) -> impl Iterator<Item = &Replacement> {
        self.0.iter().filter(move |it| it.holder == *holder)
    }
}

/// `content` with each value as `change` gives it, or `None` if it is not understood.
fn rewrite(
    path: &Path,
    content: &[u8],
    change: impl Fn(&Holder, &str) -> String,
) -> Option<Vec<u8>> {
    let format = format_of(path);
    let (text, values) = parse(content, format).ok()?;
    let mut changed = text.to_owned();
    for value in values.iter().rev() {
        let new = change(&Holder::Copy(path.to_owned(), value.key.clone()), &value.text);
        if new != value.text {
            let new = format.rewrite(&text[value.span.clone()], value, &new);
            changed.replace_range(value.span.clone(), &new);
        }
    }
    let byte_order_mark = &content[..content.len() - text.len()];
    Some([byte_order_mark, changed.as_bytes()].concat())
}

/// Replaces the first of each pair with the second, in one pass. No first is empty.
fn replace_all(text: &str, mut pairs: Vec<(&str, &str)>) -> String {
    // One text may begin another.
    pairs.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
    let (mut done, mut rest) = (String::new(), text);
    loop {
        let found = pairs.iter().filter_map(|(old, new)| Some((rest.find(old)?, old, new)));
        let Some((at, old, new)) = found.min_by_key(|(at, ..)| *at) else { return done + rest };
        done.extend([&rest[..at], new]);
        rest = &rest[at + old.len()..];
    }
}
