//! Stand-ins for secret files: the same keys, so that programs which load them still start, and
//! none of the values that matter. Nothing is copied that was not understood.

#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::redact::{Redactor, is_secret_name, secret_parts};

/// What stands in for a value.
pub const MARK: &str = "vetto-stand-in";

/// How sure it is that a file holds a credential, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Credential {
    #[default]
    None,
    /// A key's name says so, but its value could be a sample.
    Named,
    Certain,
}

#[derive(Debug, Default)]
pub struct StandIn {
    pub content: String,
    pub credential: Credential,
}

impl StandIn {
    /// The stand-in for a file called `name` that holds `real`. The real values go to `redactor`.
    pub fn of(name: &str, real: &[u8], redactor: &Redactor) -> Self {
        let text = &decode(real);
        let mut made = Maker { out: Self::default(), redactor };
        if name.ends_with(".p12") || name.ends_with(".pfx") {
            made.out.credential = Credential::Certain;
        } else if let Ok(mut json @ Value::Object(_)) = serde_json::from_str(text) {
            made.json("", &mut json);
            made.out.content = format!("{json:#}\n");
        } else if matches!(name, ".npmrc" | ".yarnrc.yml") {
            return Self::without_credentials(real, redactor);
        } else if matches!(name, ".netrc" | ".pgpass" | ".git-credentials") {
            made.logins(text);
        } else if name.ends_with(".pem") || name.ends_with(".key") || name.starts_with("id_") {
            made.key(text);
        } else {
            made.settings(text);
        }
        made.out
    }

    /// A tool's settings with all kept but its logins. A registry would refuse a made-up token,
    /// where none at all is fine.
    pub fn without_credentials(real: &[u8], redactor: &Redactor) -> Self {
        let mut made = Maker { out: Self::default(), redactor };
        let mut in_key = false;
        for line in decode(real).lines() {
            in_key |= line.contains("PRIVATE KEY-----");
            if !in_key {
                made.tool_setting(line);
            }
            in_key &= !line.contains("-----END");
        }
        made.elements();
        made.out
    }
}

fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

struct Maker<'a> {
    out: StandIn,
    redactor: &'a Redactor,
}

impl Maker<'_> {
    fn line(&mut self, line: &str) {
        self.out.content.extend([line, "\n"]);
    }

    /// Notes a value that is a credential, or might be one.
    fn found(&mut self, value: &str, credential: Credential) {
        self.out.credential = self.out.credential.max(credential);
        self.redactor.add_known(value);
    }

    /// Notes what `value` gives away, and returns what stands in for it.
    fn replace(&mut self, key: &str, value: &str) -> String {
        let parts = secret_parts(key, value);
        if value.is_empty() || (parts.is_empty() && is_generic(value)) {
            return value.to_owned();
        }
        for part in parts.into_iter().map(|at| &value[at]).filter(|part| !is_placeholder(part)) {
            let certain = is_random(part) || part.contains("PRIVATE KEY");
            self.found(part, if certain { Credential::Certain } else { Credential::Named });
        }
        match value.split_once("://") {
            Some((scheme, _)) if is_scheme(scheme) => format!("{scheme}://localhost/{MARK}"),
            _ if is_number(value) => "0".into(),
            _ => MARK.into(),
        }
    }

    fn json(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, item)| self.json(key, item)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(key, item)),
            Value::String(text) => *text = self.replace(key, text),
            Value::Number(number)
                if self.replace(key, &number.to_string()) != number.to_string() =>
            {
                *value = 0.into();
            }
            _ => {}
        }
    }

    /// `KEY=value`, `key = "value"` and `key: value`, under `[sections]`. Comments are left out,
    /// since old keys are often kept in them.
    fn settings(&mut self, mut text: &str) {
        while !text.is_empty() {
            let (line, mut rest) = text.split_once('\n').unwrap_or((text, ""));
            let section = line.trim().strip_prefix('[').and_then(|line| line.strip_suffix(']'));
            if line.trim_start().starts_with("-----BEGIN") {
                let (body, after) = rest.split_once("-----END").unwrap_or((rest, ""));
                self.found(body, Credential::Certain);
                rest = after;
            } else if line.trim().is_empty() || section.is_some_and(is_key) {
                self.line(line);
            } else if let Some((key, start)) = self.assignment(line) {
                let (quote, value, after) = split_value(&text[start..]);
                let value = self.replace(key, value);
                self.line(&format!("{}{quote}{value}{quote}", &line[..start]));
                rest = after;
            }
            text = rest;
        }
    }

    /// The key of a line that sets one, and where its value starts.
    fn assignment<'a>(&self, line: &'a str) -> Option<(&'a str, usize)> {
        let (left, right) = line.split_once(['=', ':'])?;
        let key = left.trim().strip_prefix("export ").unwrap_or(left).trim();
        // The last line of a key in base64, or a lone token, can look like a setting.
        let stray = matches!(right.trim(), "" | "=") && is_random(key) && !key.contains('_');
        let fits = is_key(key) && !stray && secret_parts("", key).is_empty();
        fits.then(|| (key, line.len() - right.trim_start().len()))
    }

    fn tool_setting(&mut self, line: &str) {
        let mut line = line.to_owned();
        if let Some((start, rest)) = line.split_once("://")
            && let Some(login) = url_login(rest)
        {
            self.found(login.rsplit(':').next().unwrap_or(login), Credential::Certain);
            line = format!("{start}://{}", &rest[login.len() + 1..]);
        }
        if line.trim_start().starts_with('<') {
            return self.line(&line);
        }
        // Yarn writes `"//host/:_authToken" "value"`.
        if let Some((left, right)) = line.trim().split_once([' ', '\t'])
            && let Some(key) =
                left.trim_matches('"').rsplit(':').next().filter(|it| it.starts_with('_'))
            && !right.trim_start().starts_with('=')
            && self.is_login(key, split_value(right.trim()).1)
        {
            return;
        }
        let (left, right) = line.split_once('=').or(line.split_once(": ")).unwrap_or(("", &line));
        let key = left.rsplit(':').next().unwrap_or(left).trim_matches(['#', ';', ' ', '\t']);
        if !self.is_login(key, split_value(right.trim()).1) {
            self.line(&line);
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
            parts.into_iter().for_each(|at| self.found(&value[at], Credential::Certain));
        }
        login
    }

    /// Files of nothing but logins, whose stand-in is empty.
    fn logins(&mut self, text: &str) {
        let words: Vec<_> = text.split_whitespace().collect();
        let named = words.windows(2).filter(|pair| pair[0] == "password").map(|pair| pair[1]);
        let last_fields = words.iter().filter_map(|word| {
            Some(word.rsplit_once('@').map_or(*word, |(login, _)| login).rsplit_once(':')?.1)
        });
        named.chain(last_fields).for_each(|password| self.found(password, Credential::Certain));
    }

    /// A private key in PEM, or a bare one. Certificates and public keys are no credential.
    fn key(&mut self, text: &str) {
        let frame = |line: &&str| {
            let words = line.trim_matches('-').bytes().all(|b| b.is_ascii_uppercase() || b == b' ');
            words && line.starts_with("-----") && line.contains("PRIVATE KEY")
        };
        let mut frames = text.lines().map(str::trim).filter(frame);
        if let (Some(begin), Some(end)) = (frames.next(), frames.next()) {
            self.line(&format!("{begin}\n{MARK}\n{end}"));
        }
        let bare =
            is_random(text.trim()) && text.trim().bytes().all(|byte| byte.is_ascii_graphic());
        if bare || text.contains("PRIVATE KEY") {
            self.found(text, Credential::Certain);
        }
    }
}

/// The credential before the `@` of an address, in what follows its `://`. A user's name is none.
pub(super) fn url_login(rest: &str) -> Option<&str> {
    let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
    ((login.contains(':') || is_random(login)) && !login.contains("${")).then_some(login)
}

/// The quote around the value at the start of `text`, the value, and the lines after it.
fn split_value(text: &str) -> (&str, &str, &str) {
    let next_lines = |text| str::split_once(text, '\n').unwrap_or((text, ""));
    let quotes = ["\"\"\"", "'''", "\"", "'", "`"];
    if let Some(quote) = quotes.into_iter().find(|quote| text.starts_with(quote)) {
        let inner = &text[quote.len()..];
        let escaped = |at: usize| {
            quote == "\"" && inner[..at].bytes().rev().take_while(|&b| b == b'\\').count() % 2 == 1
        };
        if let Some((end, _)) = inner.match_indices(quote).find(|&(at, _)| !escaped(at)) {
            return (quote, &inner[..end], next_lines(&inner[end..]).1);
        }
    }
    let (line, rest) = next_lines(text);
    match line.starts_with("-----BEGIN").then(|| text.find("-----END")).flatten() {
        Some(end) => ("", &text[..end], next_lines(&text[end..]).1),
        None => ("", line.split(" #").next().unwrap_or(line).trim(), rest),
    }
}

fn is_key(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    (1..=100).contains(&text.len()) && text.chars().all(allowed)
}

fn is_scheme(text: &str) -> bool {
    is_key(&text.replace(['+', ':'], "")) && !is_random(text)
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A value that says nothing about its owner, and that programs need in order to start.
fn is_generic(value: &str) -> bool {
    const WORDS: &str = "true false yes no on off null development dev production prod staging \
        local test debug info warn warning error trace localhost 127.0.0.1 0.0.0.0 utc";
    let address = value.strip_prefix("http://").unwrap_or(value).trim_end_matches('/');
    let port = address.strip_prefix("localhost:").or(address.strip_prefix("127.0.0.1:"));
    let number = port.unwrap_or(value);
    (number.len() <= 5 && is_number(number))
        || WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(address))
}

fn is_placeholder(value: &str) -> bool {
    let lower = value.to_lowercase();
    let words =
        ["changeme", "change-me", "change_me", "your_", "your-", "xxxx", "placeholder", MARK];
    ["${", "$(", "<", "{{", "ENC["].iter().any(|start| value.starts_with(start))
        || words.iter().any(|word| lower.contains(word))
}

fn is_random(value: &str) -> bool {
    value.len() >= 16
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(char::is_alphabetic)
}
