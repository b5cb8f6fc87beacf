//! Hints for refusals that one grant would not lift.

use std::path::{Path, PathBuf};

use super::pattern::starts_like;

/// The options that let `program` use the paths beneath `folder`.
#[derive(Clone, Debug)]
pub struct Hint {
    /// A final `*` matches any rest.
    pub program: &'static str,
    pub folder: PathBuf,
    /// If set, the hint is only for files with this extension.
    pub extension: Option<&'static str>,
    pub options: Vec<(&'static str, HintValue)>,
}

/// The value of an option in a [`Hint`].
#[derive(Clone, Debug)]
pub enum HintValue {
    Fixed(PathBuf),
    RefusedPath,
    RefusedPathWithoutExtension,
}

impl Hint {
    /// The options with their values, if this hint is for `program` and `path`.
    pub fn options(&self, path: &Path, program: &str) -> Option<Vec<(&'static str, PathBuf)>> {
        let applies = starts_like(self.program, program)
            && path.starts_with(&self.folder)
            && self.extension.is_none_or(|wanted| path.extension().is_some_and(|it| it == wanted));
        let value = |value: &HintValue| match value {
            HintValue::Fixed(value) => value.clone(),
            HintValue::RefusedPath => path.to_owned(),
            HintValue::RefusedPathWithoutExtension => path.with_extension(""),
        };
        applies.then(|| self.options.iter().map(|(option, it)| (*option, value(it))).collect())
    }
}
