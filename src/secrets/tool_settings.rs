//! A tool's settings, such as `.npmrc` or Maven's, with all kept but its logins. npm and Yarn keep
//! a made-up token, without which they would not ask, and the broker replaces or removes that.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::classify::{BOM, Hidden, MARK, StandIn};
use super::git_config;
use super::url_logins::{login_urls, without_logins};
use crate::redact::{is_secret_name, secret_parts};

pub fn without_credentials(real: &[u8]) -> StandIn {
    let text = String::from_utf8_lossy(real).replace("\r\n", "\n").replace('\r', "\n");
    if git_config::is_git_config(&text) {
        return git_config::stand_in(&text);
    }
    let (mut made, mut in_key) = (Maker::default(), false);
    for line in text.trim_start_matches(BOM).lines() {
        in_key |= line.contains("PRIVATE KEY-----");
        if !in_key {
            made.tool_setting(line);
        }
        in_key &= !line.contains("-----END");
    }
    made.elements();
    made.out
}

#[derive(Default)]
struct Maker {
    out: StandIn,
}

impl Maker {
    fn line(&mut self, line: &str) {
        self.out.content.extend([line, "\n"]);
    }

    fn found(&mut self, value: &str) {
        self.out.hidden.push(Hidden::secret(value));
    }

    fn tool_setting(&mut self, line: &str) {
        login_urls(line).for_each(|url| self.found(url.secret()));
        let line = without_logins(line);
        if line.trim_start().starts_with('<') {
            return self.line(&line);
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
        let (left, right) = line.split_once('=').or(line.split_once(": ")).unwrap_or(("", &line));
        let key = left.rsplit(':').next().unwrap_or(left).trim_matches(['#', ';', ' ', '\t']);
        if !self.is_login(key, unquoted(right)) {
            self.line(&line);
        } else if let Some(value) = made_up(left, key) {
            self.line(&format!("{}{value}", &line[..line.len() - right.len()]));
        }
    }

    /// Takes the logins out of the XML elements in what has been made, over any number of lines.
    fn elements(&mut self) {
        let made = std::mem::take(&mut self.out.content);
        let (mut rest, has_elements) = (made.as_str(), made.contains("</"));
        while let Some((before, after)) = rest.split_once('>').filter(|_| has_elements) {
            let (text, next) = match after.trim_start().strip_prefix("<![CDATA[") {
                Some(data) => data.split_once("]]>").unwrap_or((data, "")),
                None => after.split_at(after.find('<').unwrap_or(after.len())),
            };
            let login =
                before.rsplit_once('<').is_some_and(|(_, name)| self.is_login(name, text.trim()));
            let kept = if login { "" } else { &after[..after.len() - next.len()] };
            self.out.content.extend([before, ">", kept]);
            rest = next;
        }
        self.out.content.push_str(rest);
    }

    fn is_login(&mut self, key: &str, value: &str) -> bool {
        let key = key.to_lowercase();
        let named = key.ends_with("_auth") || key == "npmauthident" || is_secret_name(&key);
        let parts = secret_parts(if named { "SECRET" } else { "" }, value);
        // Git's `signingkey` names a public key.
        let login = !parts.is_empty() && !value.starts_with("${") && key != "signingkey";
        if login {
            parts.into_iter().for_each(|at| self.found(&value[at]));
        }
        login
    }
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
