//! The stand-in for a file of keys and values: the same text, with a mark for each value that is
//! not plain, and without its comments, since people keep old keys there.

use std::ops::Range;

use foldhash::HashMap;

use super::value::{Part, has_noise, has_token, hidden_parts, is_generated, is_number};
use super::{Class, Hidden, Kind, MARK, Shown, StandIn, url};
use crate::formats::{Document, Format, NotUnderstood, Value};

/// The first line of a stand-in, where the format has comments.
pub const NOTICE: &str = "# vetto: each vetto-stand-in here is made up on purpose. The real values \
    are intact outside the sandbox, and need no repair.";

/// The keys under which agents and editors list MCP servers and model providers.
const SERVER_KEYS: [&str; 7] = [
    "mcpServers",
    "mcp_servers",
    "mcp",
    "servers",
    "context_servers",
    "provider",
    "model_providers",
];

/// aider's lists of `NAME=VALUE`.
const ITEM_LISTS: [&str; 2] = ["api-key", "set-env"];

/// A value that the stand-in changes.
pub struct Replaced {
    /// Its place among the document's values.
    pub index: usize,
    pub parts: Vec<Part>,
    /// What the sandbox reads. No other replaced value with that key reads the same.
    pub shown: String,
}

/// A comment that the stand-in leaves out.
pub struct Cut {
    /// Where it would be in the stand-in.
    pub at: usize,
    /// With the blanks before it, and with its line's end if it has the line to itself.
    pub text: String,
}

pub struct Rewritten {
    pub format: Format,
    /// The real text, with a line end after its last line.
    pub real: String,
    pub document: Document,
    pub replaced: Vec<Replaced>,
    pub cuts: Vec<Cut>,
    /// The stand-in, without the notice.
    pub body: String,
}

impl Rewritten {
    pub fn of(name: &str, text: &str, shown: &Shown) -> Result<Self, NotUnderstood> {
        let kind = Kind::of(name, text);
        let (Kind::Values(format) | Kind::Mcp(format)) = kind else {
            return Err(NotUnderstood::UnknownKey);
        };
        let mut real = text.to_owned();
        if !real.is_empty() && !real.ends_with(['\r', '\n']) {
            real.push_str(line_end(text));
        }
        let document = format.read(&real)?;
        if kind == Kind::Values(format) && document.structure(&real).into_iter().any(is_generated) {
            return Err(NotUnderstood::TokenAsKey);
        }
        let replaced = replace(&document.values, kind, shown);
        let mut made =
            Self { format, real, document, replaced, cuts: Vec::new(), body: String::new() };
        made.write();
        made.verify()?;
        Ok(made)
    }

    fn write(&mut self) {
        let mut edits: Vec<_> = (self.replaced.iter())
            .map(|it| (&self.document.values[it.index], &it.shown))
            .map(|(value, shown)| {
                let written = &self.real[value.span.clone()];
                (value.span.clone(), Some(self.format.rewrite(written, value, shown)))
            })
            .collect();
        edits.extend(self.document.comments.iter().map(|at| (with_blanks(&self.real, at), None)));
        edits.sort_by_key(|(at, _)| at.start);
        let mut done = 0;
        for (at, new) in edits {
            self.body.push_str(&self.real[done..at.start]);
            match new {
                Some(new) => self.body.push_str(&new),
                None => {
                    self.cuts.push(Cut { at: self.body.len(), text: self.real[at.clone()].into() })
                }
            }
            done = at.end;
        }
        self.body.push_str(&self.real[done..]);
    }

    /// Reads the stand-in back. If it holds other values than it should, a span was wrong.
    fn verify(&self) -> Result<(), NotUnderstood> {
        let mut expected: Vec<_> =
            self.document.values.iter().map(|it| (&it.key, &it.text)).collect();
        self.replaced.iter().for_each(|it| expected[it.index].1 = &it.shown);
        let again = self.format.read(&self.body)?;
        if again.comments.is_empty()
            && again.values.iter().map(|it| (&it.key, &it.text)).eq(expected)
        {
            return Ok(());
        }
        Err(NotUnderstood::TooComplex)
    }

    pub fn into_stand_in(self) -> StandIn {
        let mut hidden = Vec::new();
        for Replaced { index, parts, .. } in &self.replaced {
            let Value { key, text, .. } = &self.document.values[*index];
            let port = url::local_port(text);
            hidden.extend(parts.iter().map(|Part { at, class }| Hidden {
                key: key.clone(),
                text: text[at.clone()].to_owned(),
                class: *class,
                port,
            }));
        }
        let comments = self.cuts.iter().flat_map(|cut| cut.text.lines());
        hidden.extend(comments.flat_map(hidden_in_comment));
        if self.format.has_comments() && !self.replaced.is_empty() {
            return StandIn {
                content: [NOTICE, line_end(&self.real), &self.body].concat(),
                hidden,
            };
        }
        StandIn { content: self.body, hidden }
    }
}

/// What in a line of a comment is a reason to cover a file whose values are all plain: a setting
/// that was commented out, or a word like a token.
fn hidden_in_comment(line: &str) -> Vec<Hidden> {
    let mut hidden = Vec::new();
    let mut judge = |key: &str, value: &str, least: Class| {
        let value = value.trim().trim_matches(['"', '\'']);
        let parts = hidden_parts(key, value).into_iter().filter(|part| part.class >= least);
        hidden
            .extend(parts.map(|Part { at, class }| Hidden { class, ..Hidden::secret(&value[at]) }));
    };
    // Prose has colons too, so after one only a secret counts.
    for (sign, least) in [('=', Class::Unknown), (':', Class::Secret)] {
        if let Some((before, value)) = line.split_once(sign) {
            judge(before.split_whitespace().next_back().unwrap_or_default(), value, least);
        }
    }
    for word in line.split_whitespace().filter(|word| word.len() >= 16) {
        judge("", word, if has_noise(word) { Class::Unknown } else { Class::Secret });
    }
    hidden
}

/// The values that are not plain, each with what stands in for it.
fn replace(values: &[Value], kind: Kind, shown: &Shown) -> Vec<Replaced> {
    let (mut replaced, mut counts) = (Vec::new(), HashMap::<_, usize>::default());
    for (index, value) in values.iter().enumerate() {
        // An item's own name tells it from the others, and the broker knows only the plain mark.
        let item = item_of(value).map(|(name, _)| name);
        let earlier =
            *counts.entry((&value.key, item)).and_modify(|count| *count += 1).or_default();
        if shown.has(value) {
            continue;
        }
        let parts = match kind {
            Kind::Mcp(_) => hidden_of_server(value, index.checked_sub(1).map(|it| &values[it])),
            _ => hidden_parts(&value.key, &value.text),
        };
        if parts.is_empty() {
            continue;
        }
        let mark = match earlier {
            _ if is_number(&value.text) => earlier.to_string(),
            0 => MARK.to_owned(),
            _ => format!("{MARK}-{}", earlier + 1),
        };
        let shown = splice(&value.text, parts.iter().map(|it| (it.at.clone(), mark.clone())));
        replaced.push(Replaced { index, parts, shown });
    }
    replaced
}

/// Whether an agent's settings have the part that may hold a secret, even if they are damaged.
pub fn may_list_servers(text: &str) -> bool {
    let mut keys = SERVER_KEYS.iter().chain(&ITEM_LISTS).chain(&["\"env\"", "[env]"]);
    keys.any(|key| text.contains(key)) || has_token(text)
}

/// The name and the value, if `value` is an item of one of the [`ITEM_LISTS`].
fn item_of(value: &Value) -> Option<(&str, &str)> {
    value.text.split_once('=').filter(|_| ITEM_LISTS.contains(&&*value.key))
}

/// What is known to be a secret in `setting`, a slice of `text` that is set under `name`.
fn secrets_in(text: &str, name: &str, setting: &str) -> Vec<Part> {
    let start = setting.as_ptr().addr() - text.as_ptr().addr();
    let parts = hidden_parts(name, setting).into_iter().filter(|it| it.class == Class::Secret);
    parts.map(|Part { at, class }| Part { at: start + at.start..start + at.end, class }).collect()
}

/// What is hidden of a value in an agent's settings. A server's variables and headers are judged
/// like a secret file. Its command is no secret, so only what is known to be one goes from that.
fn hidden_of_server(value: &Value, before: Option<&Value>) -> Vec<Part> {
    let keys: Vec<_> = value.key.split('.').collect();
    let text = &*value.text;
    let [top, rest @ .., own] = &keys[..] else {
        return match item_of(value) {
            Some((name, setting)) if value.key == "set-env" => secrets_in(text, name, setting),
            Some((_, key)) => secrets_in(text, &value.key, key),
            None if value.key.ends_with("api-key") => secrets_in(text, &value.key, text),
            None => Vec::new(),
        };
    };
    // A build or an agent needs every value of its own `env` that is not known to be a secret.
    if *top == "env" && own.ends_with("_CUSTOM_HEADERS") {
        let headers = text.lines().filter_map(|line| line.split_once(':'));
        return headers.flat_map(|(name, it)| secrets_in(text, name, it.trim())).collect();
    } else if *top == "env" {
        return secrets_in(text, rest.first().unwrap_or(own), text);
    }
    // A plugin's file lists its servers at the top.
    let is_of_server = SERVER_KEYS.contains(top) || matches!(rest, ["env" | "headers"]);
    let names_holder = own.ends_with("env_var")
        || *own == "env_key"
        || rest.contains(&"env_http_headers")
        || value.text.starts_with("{file:") && value.text.ends_with('}');
    let is_limit_of_model =
        *top == "provider" && rest.get(1) == Some(&"models") && is_number(&value.text);
    if !is_of_server || rest.is_empty() || names_holder || is_limit_of_model {
        return Vec::new();
    }
    let flag = before.filter(|it| it.key == value.key && it.text.starts_with("--"));
    let mut parts = hidden_parts(flag.map_or(own, |flag| &flag.text), &value.text);
    let is_variable =
        |key: &&str| matches!(*key, "env" | "environment") || key.ends_with("headers");
    // A provider's `env` lists the names of variables.
    if !keys[1..keys.len() - 1].iter().any(is_variable) && (*top == "provider" || !is_variable(own))
    {
        parts.retain(|part| part.class == Class::Secret || part.at.len() < value.text.len());
    }
    parts
}

/// `text` with each range replaced. The ranges are sorted and disjoint.
pub fn splice(text: &str, edits: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
    let (mut spliced, mut done) = (String::with_capacity(text.len()), 0);
    for (at, new) in edits {
        spliced.extend([&text[done..at.start], &new]);
        done = at.end;
    }
    spliced + &text[done..]
}

pub fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// `comment` with the blanks before it, and with its line's end if nothing else is on the line.
fn with_blanks(text: &str, comment: &Range<usize>) -> Range<usize> {
    let before = text[..comment.start].trim_end_matches([' ', '\t']);
    let after = &text[comment.end..];
    let line_end = ["\r\n", "\n", "\r"].into_iter().find(|end| after.starts_with(end));
    let is_alone = before.is_empty() || before.ends_with(['\r', '\n']);
    before.len()..comment.end + line_end.filter(|_| is_alone).map_or(0, str::len)
}
