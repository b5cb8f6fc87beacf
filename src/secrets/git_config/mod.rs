//! The stand-in for a file of git's configuration, and the way back from an edit of it.
//!
//! A URL loses its login and is otherwise as on the host, so git inside writes no stand-in anywhere.
//! Both ways go statement by statement, with the parser that agrees with git's.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::classify::{BOM, Hidden, MARK, StandIn};
use super::restore::RestoreError;
use super::url_logins::{login_urls, without_logins};
use crate::git::config::{self, Setting};
use crate::redact::{is_provider_token, is_secret_name, secret_parts};

/// The settings by which a file of any name is known to be git's.
const OWN_SETTINGS: [&str; 9] = [
    "core.repositoryformatversion",
    "remote.*.pushurl",
    "submodule.*.url",
    "lfs.url",
    "remote.*.url",
    "url.*.insteadof",
    "url.*.pushinsteadof",
    "http.extraheader",
    "http.*.extraheader",
];

/// The sections whose values are names, ids, paths and switches, however random they look.
const NAMING_SECTIONS: &str = "annex author blame branch color commit committer core diff \
    extensions fetch gitflow gpg gui include includeif init log maintenance merge pull push \
    rebase remote safe submodule tag user";

/// One line, or several that backslashes join.
#[derive(Clone, Default)]
struct Statement<'a> {
    text: &'a str,
    /// The end of `text`, from a `#` or `;` on.
    comment: &'a str,
    /// As in [`Setting::name`], without the key.
    section: String,
    subsection: String,
    has_header: bool,
    setting: Option<Setting>,
}

/// Whether `text` is valid, and has a setting that only git has.
pub fn is_git_config(text: &str) -> bool {
    let is_own = |setting: &Setting| OWN_SETTINGS.contains(&&*setting.name);
    config::parse(text).is_some_and(|settings| settings.iter().any(is_own))
}

pub fn stand_in(text: &str) -> StandIn {
    let mut made = StandIn::default();
    for statement in statements(text) {
        let shown = statement.shown(&mut made.hidden);
        made.content.push_str(shown.as_deref().unwrap_or(statement.text));
    }
    made
}

/// `draft`, an edit of the stand-in for `real`, with each credential back in the setting that had
/// it. One whose setting was changed or removed is kept in a comment.
pub fn restore(real: &str, draft: &str) -> Result<String, RestoreError> {
    let shown = stand_in(real).content;
    let (old, new) = (config::parse(&shown), config::parse(draft));
    let (old, new) = old.zip(new).ok_or(RestoreError::NoPlace)?;
    // Git sends a header that has no URL of its own to every server.
    if config::values(&old, "http.extraheader").any(|header| !header.is_empty())
        && !servers(&new).is_subset(&servers(&old))
    {
        return Err(RestoreError::Redirected("http.extraheader".into()));
    }

    let (real, shown, edited) = (statements(real), statements(&shown), statements(draft));
    let mut restored = Vec::from_iter(edited.iter().map(|statement| statement.text));
    let mut unplaced = Vec::from_iter(real.iter().zip(&shown));
    let mut free = Vec::from_iter(edited.iter().enumerate());
    // The second round finds the URL of a remote that was renamed.
    for by_subsection in [true, false] {
        let mut places = HashMap::<_, VecDeque<_>>::default();
        for (index, statement) in free {
            places.entry(statement.place(by_subsection)).or_default().push_back((index, statement));
        }
        unplaced.retain(|(real, shown)| {
            let found = places.get_mut(&shown.place(by_subsection)).and_then(VecDeque::pop_front);
            found.inspect(|(index, _)| restored[*index] = real.text).is_none()
        });
        free = places.into_values().flatten().collect();
        free.sort_by_key(|(index, _)| *index);
    }

    let mut text = String::new();
    for statement in restored {
        text.extend([statement, if statement.ends_with('\n') { "" } else { "\n" }]);
    }
    for (real, _) in unplaced.iter().filter(|(real, shown)| real.text != shown.text) {
        let line = String::from_iter(real.text.lines().map(|line| line.trim_end_matches('\\')));
        text.extend(["# before vetto: ", line.trim(), "\n"]);
    }
    // What was put back must not have become part of another setting.
    if config::parse(&stand_in(&text).content) != config::parse(&stand_in(draft).content) {
        return Err(RestoreError::NoPlace);
    }
    Ok(text)
}

/// The servers that `settings` name in URLs.
fn servers(settings: &[Setting]) -> HashSet<&str> {
    let texts = settings.iter().flat_map(|it| [&it.subsection].into_iter().chain(&it.value));
    texts.filter_map(|text| text.split_once("://")?.1.split('/').next()).collect()
}

fn statements(text: &str) -> Vec<Statement<'_>> {
    let (mut rest, mut all) = (text.trim_start_matches(BOM), Vec::<Statement>::new());
    while !rest.is_empty() {
        let (text, comment) = first_statement(rest);
        rest = &rest[text.len()..];
        // The key that is added at the end tells which section the statement leaves open.
        let mut settings = config::parse(&format!("[-]\n{text}\n\nend")).unwrap_or_default();
        let end = settings.pop().filter(|end| end.name != "-.end");
        let mut statement = match (end, all.last()) {
            (Some(end), _) => Statement {
                section: end.name.strip_suffix(".end").unwrap_or_default().to_owned(),
                subsection: end.subsection,
                has_header: true,
                ..Statement::default()
            },
            (None, last) => Statement { has_header: false, ..last.cloned().unwrap_or_default() },
        };
        (statement.text, statement.comment, statement.setting) = (text, comment, settings.pop());
        all.push(statement);
    }
    all
}

/// The statement at the start of `text`, and the comment at its end.
fn first_statement(text: &str) -> (&str, &str) {
    let (mut bytes, mut quoted) = (text.bytes().enumerate(), false);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\n' => return (&text[..=at], ""),
            b'\\' => drop(bytes.nth(usize::from(text[at + 1..].starts_with("\r\n")))),
            b'"' => quoted = !quoted,
            b'#' | b';' if !quoted => {
                let comment = text[at..].split_inclusive('\n').next().unwrap_or_default();
                return (&text[..at + comment.len()], comment);
            }
            _ => {}
        }
    }
    (text, "")
}

impl Statement<'_> {
    /// What must be equal for a statement of an edit to be this one.
    fn place(&self, by_subsection: bool) -> (&str, &str, &str) {
        if self.setting.is_none() && !self.has_header {
            return ("", "", self.text.trim());
        }
        let is_bound = by_subsection || self.section != "remote.*";
        (&self.section, if is_bound { &self.subsection } else { "" }, self.text.trim())
    }

    /// The one line to show in its place, if it has a credential. `hidden` collects those.
    fn shown(&self, hidden: &mut Vec<Hidden>) -> Option<String> {
        let known = hidden.len();
        let mut strip = |text: &str| {
            hidden.extend(login_urls(text).map(|url| Hidden::secret(url.secret())));
            without_logins(text)
        };
        strip(self.text);
        let mut line = String::new();
        if self.has_header {
            line = match self.section.strip_suffix(".*") {
                Some(name) => format!("[{name} \"{}\"]", escape(&strip(&self.subsection))),
                None => format!("[{}]", self.section),
            };
        }
        if let Some(Setting { name, value, .. }) = &self.setting {
            let key = name.rsplit('.').next().unwrap_or_default();
            line += &format!("\t{key}");
            if let Some(value) = value.as_deref().map(strip) {
                line += &format!(" = {}", shown_value(&self.section, key, &value, hidden));
            }
        }
        // A comment, or a line that git would refuse, often holds an old credential.
        let unparsed = if line.is_empty() { self.text } else { self.comment };
        let unparsed = without_logins(unparsed);
        let (left, value) = unparsed.split_once('=').unwrap_or(("", &unparsed));
        let key = left.trim_end().rsplit([' ', '\t', '#', ';', ']']).next().unwrap_or_default();
        shown_value("", &key.to_lowercase(), value.trim(), hidden);
        if hidden.len() == known {
            return None;
        }
        Some(if line.is_empty() { format!("# {MARK}\n") } else { line + "\n" })
    }
}

/// `value` as it is written in a file, or its stand-in if it has a credential.
fn shown_value(section: &str, key: &str, value: &str, hidden: &mut Vec<Hidden>) -> String {
    if key == "extraheader" && !value.is_empty() {
        hidden.push(Hidden::secret(value.rsplit([' ', ':']).next().unwrap_or(value)));
        // A header that no server minds, since git also sends it where the broker adds nothing.
        return format!("X-Vetto: {MARK}");
    }
    let section = section.trim_end_matches(".*");
    // A web URL or a command may have a credential in it. A key for signing is public.
    let is_name = key == "signingkey"
        || value.starts_with("ssh://")
        || NAMING_SECTIONS.split_whitespace().any(|it| it == section)
            && !value.contains("://")
            && !value.contains('=')
            && !["token", "password", "secret"].iter().any(|word| key.ends_with(word))
            && !is_provider_token(value);
    let named = section != "alias" && (key == "smtppass" || is_secret_name(key));
    let parts = secret_parts(if named { "SECRET" } else { "" }, value);
    if !parts.is_empty() && !is_name {
        hidden.extend(parts.into_iter().map(|part| Hidden::secret(&value[part])));
        return MARK.to_owned();
    }
    let escaped = escape(value).replace('\n', "\\n");
    if value.contains(['#', ';']) || value.trim() != value {
        format!("\"{escaped}\"")
    } else {
        escaped
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"")
}

#[cfg(test)]
mod tests;
