//! A tool's settings, such as `.npmrc` or Maven's, with all kept but its logins. npm and Yarn keep
//! a made-up token, without which they would not ask, and the broker replaces or removes that.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::classify::{BOM, Class, Hidden, MARK, StandIn, splice};
use super::git_config;
use super::url_logins::{login_urls, path_tokens, without_logins};
use crate::formats::names::is_in;
use crate::formats::{Format, Value, xml};
use crate::redact::{is_secret_name, secret_parts};

/// Composer's tables in which a host's name is the key of its token.
const TOKENS_BY_HOST: &str =
    "bearer bitbucket-oauth forgejo-token github-oauth gitlab-oauth gitlab-token http-basic";

/// The commands of tmux that give a variable its value, or type into a shell.
const TMUX_SETTERS: &str = "setenv set-environment send send-keys";

pub fn without_credentials(real: &[u8]) -> StandIn {
    let text = String::from_utf8_lossy(real).replace("\r\n", "\n").replace('\r', "\n");
    let (text, mut made) = (text.trim_start_matches(BOM), StandIn::default());
    // No login can be found in UTF-16, so nothing is kept.
    if text.contains('\0') {
        made.hidden.push(Hidden { class: Class::Unknown, ..Hidden::secret(text) });
        return made;
    }
    if git_config::is_git_config(text) {
        return git_config::stand_in(text);
    }
    let (text, mut in_key) = (&made.mark_path_tokens(text), false);
    let is_xml = text.trim_start().starts_with('<');
    let marked = if is_xml { made.mark_attributes(text) } else { made.mark_logins(text) };
    for line in marked.lines() {
        in_key |= line.contains("PRIVATE KEY-----");
        if in_key {
            made.hidden.push(Hidden { class: Class::Unknown, ..Hidden::secret(line) });
        } else {
            made.add_setting(line);
        }
        in_key &= !line.contains("-----END");
    }
    made.empty_login_elements();
    made
}

impl StandIn {
    fn add_line(&mut self, line: &str) {
        self.content.extend([line, "\n"]);
    }

    fn found(&mut self, value: &str) {
        if value != MARK {
            self.hidden.push(Hidden::secret(value));
        }
    }

    fn mark_path_tokens(&mut self, text: &str) -> String {
        let tokens = path_tokens(text);
        tokens.iter().for_each(|at| self.found(&text[at.clone()]));
        splice(text, tokens.into_iter().map(|at| (at, MARK.to_owned())))
    }

    /// `text` with a mark for each login, if it is TOML or YAML. There a value may share its line
    /// with others, or have lines of its own.
    fn mark_logins(&mut self, text: &str) -> String {
        let read = |format: Format| Some((format, format.read(text).ok()?));
        let Some((format, document)) = read(Format::Toml).or_else(|| read(Format::Yaml)) else {
            return text.to_owned();
        };
        let is_login = |value: &&Value| {
            let is_by_host = value.key.split('.').any(|table| is_in(TOKENS_BY_HOST, table));
            let key =
                if is_by_host { "token" } else { value.key.rsplit('.').next().unwrap_or_default() };
            names_login(key) && self.is_login(key, &value.text)
        };
        let mark = |value: &Value| {
            (value.span.clone(), format.rewrite(&text[value.span.clone()], value, MARK))
        };
        splice(text, document.values.iter().filter(is_login).map(mark))
    }

    /// `text` with a mark for each login in an XML attribute. NuGet writes a setting as
    /// `<add key="NAME" value="VALUE"/>`, and under `<apikeys>` the name is a server's URL.
    fn mark_attributes(&mut self, text: &str) -> String {
        let (mut marks, mut in_keys) = (Vec::new(), false);
        for xml::Tag { name, attributes } in xml::tags(text) {
            if name.trim_start_matches('/').eq_ignore_ascii_case("apikeys") {
                in_keys = !name.starts_with('/');
            }
            let is_label =
                |name: &str| ["key", "name"].iter().any(|it| it.eq_ignore_ascii_case(name));
            let label = attributes.iter().find(|(name, _)| is_label(name));
            let label =
                if in_keys { "apikey" } else { label.map_or("", |(_, at)| &text[at.clone()]) };
            for (name, at) in attributes.into_iter().filter(|(name, _)| !is_label(name)) {
                let key = if name.eq_ignore_ascii_case("value") { label } else { name };
                if self.is_login(key, &text[at.clone()]) {
                    marks.push((at, MARK.to_owned()));
                }
            }
        }
        splice(text, marks)
    }

    fn add_setting(&mut self, line: &str) {
        login_urls(line).for_each(|url| self.found(url.secret()));
        let line = without_logins(line);
        if line.trim_start().starts_with('<') || line.trim_end().ends_with("/>") {
            return self.add_line(&line);
        }
        if line.split_whitespace().next().is_some_and(|command| is_in(TMUX_SETTERS, command)) {
            return;
        }
        // Yarn writes `"//host/:_authToken" "value"`.
        if let Some((left, right)) = line.trim().split_once([' ', '\t'])
            && let Some(key) =
                left.trim_matches('"').rsplit(':').next().filter(|it| it.starts_with('_'))
            && !right.trim_start().starts_with('=')
            && self.is_login(key, unquoted(right))
        {
            return;
        }
        // A value in base64 may end in `=`, so the first separator counts.
        let pairs = [line.split_once('='), line.split_once(": ")].into_iter().flatten();
        let (left, right) = pairs.min_by_key(|(left, _)| left.len()).unwrap_or(("", &line));
        let key = left.rsplit(':').next().unwrap_or(left).trim_matches(['#', ';', ' ', '\t']);
        // YAML's `>` and `|` only announce a value, which `mark_logins` has replaced.
        let is_block = matches!(unquoted(right), ">" | ">-" | "|" | "|-");
        // Without its line, the JSON around a marked value might not parse.
        let is_marked_json = left.trim_start().starts_with('"') && unquoted(right) == MARK;
        if is_block || is_marked_json || !self.is_login(key, unquoted(right)) {
            self.add_line(&line);
        } else if let Some(value) = made_up(left, key) {
            self.add_line(&format!("{}{value}", &line[..line.len() - right.len()]));
        }
    }

    /// Takes the logins out of the XML elements in what has been made, over any number of lines.
    fn empty_login_elements(&mut self) {
        let made = std::mem::take(&mut self.content);
        let (mut rest, has_elements) = (made.as_str(), made.contains("</"));
        while let Some((before, after)) = rest.split_once('>').filter(|_| has_elements) {
            let (text, next) = match after.trim_start().strip_prefix("<![CDATA[") {
                Some(data) => data.split_once("]]>").unwrap_or((data, "")),
                None => after.split_at(after.find('<').unwrap_or(after.len())),
            };
            let login =
                before.rsplit_once('<').is_some_and(|(_, name)| self.is_login(name, text.trim()));
            let kept = if login { "" } else { &after[..after.len() - next.len()] };
            self.content.extend([before, ">", kept]);
            rest = next;
        }
        self.content.push_str(rest);
    }

    fn is_login(&mut self, key: &str, value: &str) -> bool {
        let parts = secret_parts(if names_login(key) { "SECRET" } else { "" }, value);
        // Git's `signingkey` names a public key.
        let login =
            !parts.is_empty() && !is_variable(value) && !key.eq_ignore_ascii_case("signingkey");
        if login {
            parts.into_iter().for_each(|at| self.found(&value[at]));
        }
        login
    }
}

fn names_login(key: &str) -> bool {
    let key = key.to_lowercase();
    key.ends_with("_auth") || key == "npmauthident" || is_secret_name(&key)
}

/// Whether `value` is made of `${NAME}`s alone, or is NuGet's `%NAME%`.
/// Yarn's `${NAME:-default}` holds a value.
fn is_variable(value: &str) -> bool {
    let is_reference = |piece: &str| {
        piece.strip_prefix("${").is_some_and(|name| {
            name.trim_end_matches(['}', ':', '-', '?'])
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
        })
    };
    let of_nuget = value.strip_prefix('%').and_then(|it| it.strip_suffix('%'));
    of_nuget.is_some_and(|name| name.chars().all(|c| c.is_ascii_uppercase() || c == '_'))
        || value.split_inclusive('}').all(|piece| is_reference(piece.trim_start_matches(':')))
}

/// What stands in for the login that `left`, which ends in `key`, sets for a registry of npm's.
fn made_up(left: &str, key: &str) -> Option<String> {
    let has_url = left.trim_start().starts_with("//");
    match key {
        "_authToken" | "_auth" if has_url => Some(MARK.to_owned()),
        "_password" if has_url => Some(BASE64_STANDARD.encode(MARK)),
        "npmAuthToken" | "npmAuthIdent" => Some(MARK.to_owned()),
        _ => None,
    }
}

/// A setting's value without its quotes, or the comment after it.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inner = ['"', '\''].into_iter().find_map(|it| text.strip_prefix(it)?.split_once(it));
    inner.or(text.split_once(" #")).map_or(text, |(value, _)| value).trim()
}
