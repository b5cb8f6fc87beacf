//! Fitting text, which is escaped already, to a number of columns.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::redact::escape;
use crate::state::SessionState;
pub use crate::state::number;

/// How many bytes of `chars` fit in `columns`.
fn fitting(chars: impl Iterator<Item = char>, columns: usize) -> usize {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    chars.take_while(fits).map(char::len_utf8).sum()
}

/// `text` in at most `columns`. A path loses its middle, since its end says most; other text its end.
pub fn fit(text: &str, columns: usize) -> Cow<'_, str> {
    // Keep the end of a host name too, since the domain tells who owns it.
    let is_name = text.starts_with(['/', '~']) || !text.contains(' ') && text.contains(['/', ':']);
    cut(text, columns, if is_name { 4 } else { 1 })
}

/// `text` in at most `columns`, without its end if need be.
pub fn cut_end(text: &str, columns: usize) -> Cow<'_, str> {
    cut(text, columns, 1)
}

/// `text` in at most `columns`. One in `parts` of what is kept comes from its start.
fn cut(text: &str, columns: usize, parts: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    let Some(room) = columns.checked_sub(1) else { return "".into() };
    let head = room / parts;
    let (start, end) = (fitting(text.chars(), head), fitting(text.chars().rev(), room - head));
    format!("{}…{}", &text[..start], &text[text.len() - end..]).into()
}

/// `text` in exactly `columns`.
pub fn pad(text: &str, columns: usize) -> String {
    let text = fit(text, columns);
    format!("{text}{:1$}", "", columns.saturating_sub(text.width()))
}

/// `text` in lines of at most `columns`, broken after a space or a slash where there is one.
pub fn wrap(mut text: &str, columns: usize) -> Vec<&str> {
    let mut lines = Vec::new();
    loop {
        let first = text.chars().next().map_or(0, char::len_utf8);
        let most = fitting(text.chars(), columns).max(first);
        if most == text.len() {
            lines.push(text);
            return lines;
        }
        let gap = |gap| text[..most].rfind(gap).map(|at| at + 1).filter(|&at| at > most / 3);
        let (line, rest) = match text[most..].strip_prefix(' ') {
            Some(rest) => (&text[..most], rest),
            None => text.split_at(gap(' ').or(gap('/')).unwrap_or(most)),
        };
        lines.push(line);
        text = rest;
    }
}

/// Writes paths as a person in the project would.
#[derive(Debug, Default)]
pub struct PathShortener {
    project: String,
    home: String,
}

impl PathShortener {
    fn new(project: &str, home: &str) -> Self {
        Self { project: escape(project).into_owned(), home: escape(home).into_owned() }
    }

    /// For paths that belong to no project.
    pub fn under_home(home: &std::path::Path) -> Self {
        Self::new("", &home.to_string_lossy())
    }

    pub fn of(state: &SessionState) -> Self {
        let home = state.snapshot.as_ref().and_then(|kept| kept.effective.0["home"].as_str());
        let project = state.started.as_ref().map(|started| started.project.as_str());
        Self::new(project.unwrap_or_default(), home.unwrap_or_default())
    }

    /// Undoes [`Self::short`].
    pub fn long(&self, text: &str) -> String {
        match text.split_once('/') {
            Some((".", rest)) => format!("{}/{rest}", self.project),
            Some(("~", rest)) => format!("{}/{rest}", self.home),
            _ => text.to_owned(),
        }
    }

    pub fn short(&self, path: &str) -> String {
        let below = |root: &str| {
            let rest = path.strip_prefix(root)?;
            (root.len() > 1 && (rest.is_empty() || rest.starts_with('/'))).then_some(rest)
        };
        match (below(&self.project), below(&self.home)) {
            (Some(rest), _) if self.project != self.home => format!(".{rest}"),
            (_, Some(rest)) => format!("~{rest}"),
            _ => path.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_says_most_survives_a_cut() {
        assert_eq!(fit("/usr/lib/python3/os.py", 13), "/us…on3/os.py");
        assert_eq!(fit("github.com.evil.example:443", 22), "githu…evil.example:443");
        assert_eq!(fit("time limit reached", 8), "time li…");
        assert_eq!(pad("日本語", 4), "日… ");
    }

    #[test]
    fn wrapping_loses_nothing_but_spaces() {
        let text = "allow /srv/日本語/a-rather-long-name for this session";
        for columns in 0..60 {
            let lines = wrap(text, columns);
            assert_eq!(lines.concat().replace(' ', ""), text.replace(' ', ""));
            assert!(lines.iter().all(|line| line.width() <= columns.max(2)));
        }
    }

    #[test]
    fn a_project_file_cannot_pose_as_one_in_the_home() {
        let paths = PathShortener::new("/home/u/app", "/home/u");
        assert_eq!(paths.short("/home/u/app/~/.ssh"), "./~/.ssh");
        assert_eq!(paths.short("/home/u/apple"), "~/apple");
        assert_eq!(paths.short("/home/user"), "/home/user");
    }
}
