//! URLs, which are judged part by part so that a program can still find its server.
//!
//! A URL parser would not do: people leave `/` and `#` unescaped in passwords, and it would take
//! the rest of such a password for a path.

use std::ops::Range;

use super::Class;
use super::names::Name;
use super::value::{Part, classify, has_noise, has_token, is_number, is_reference, is_wordlike};
use crate::redact::secret_parts;

const LONGEST: usize = 4096;

/// The parts that are not plain, if `value` is a URL or a list of URLs.
pub fn hidden_parts(key: &str, name: Name, value: &str) -> Option<Vec<Part>> {
    if value.len() > LONGEST || value.contains(char::is_whitespace) {
        return None;
    }
    // Whoever knows the address of a webhook can use it.
    let name = if key.to_ascii_lowercase().contains("hook") { Name::Secret } else { name };
    let mut judge = Judge { value, name, parts: Vec::new() };
    if value.split(',').all(|url| after_scheme(url).is_some()) {
        value.split(',').flat_map(after_scheme).for_each(|rest| judge.url(rest));
    } else {
        judge.url(after_scheme(value)?);
    }
    let tokens = secret_parts("", value).into_iter().filter(|at| !is_reference(&value[at.clone()]));
    let mut parts = judge.parts;
    parts.extend(tokens.map(|at| Part { at, class: Class::Secret }));
    parts.sort_by_key(|part| part.at.start);
    parts.dedup_by(|next, last| {
        let touches = next.at.start <= last.at.end;
        if touches {
            last.at.end = last.at.end.max(next.at.end);
            last.class = last.class.max(next.class);
        }
        touches
    });
    Some(parts)
}

/// The port that `value` names on this machine, if it is such a URL.
pub fn local_port(value: &str) -> Option<u16> {
    let host = split(after_scheme(value)?).1;
    let (name, port) = match host.rsplit_once(':').filter(|(_, port)| is_number(port)) {
        Some((name, port)) => (name, port.parse().ok()?),
        None => (host, default_port(value.split([':', '+']).next()?)?),
    };
    matches!(name, "localhost" | "127.0.0.1" | "[::1]" | "0.0.0.0").then_some(port)
}

fn default_port(scheme: &str) -> Option<u16> {
    match scheme {
        "postgres" | "postgresql" => Some(5432),
        "mysql" | "mariadb" => Some(3306),
        "redis" => Some(6379),
        "mongodb" => Some(27017),
        "amqp" => Some(5672),
        _ => None,
    }
}

/// What follows `postgres://` or `jdbc:mysql://`.
fn after_scheme(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once("://")?;
    let fits = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c));
    (fits && (1..=30).contains(&scheme.len()) && scheme.split(':').all(is_wordlike)).then_some(rest)
}

/// The login, the host with its port, and all that follows them.
fn split(rest: &str) -> (&str, &str, &str) {
    // The `@` of `example.com/@scope` ends no login.
    let is_address = |text: &str| {
        let host = text.split_once(['/', '?']).map_or("", |(host, _)| host);
        !text.contains(':') && (host.contains('.') || host == "localhost")
    };
    let login = rest.rsplit_once('@').filter(|(login, _)| !is_address(login));
    let (login, rest) = login.unwrap_or((&rest[..0], rest));
    let (host, tail) = rest.split_at(rest.find(['/', '?', ';', '#', '&']).unwrap_or(rest.len()));
    (login, host, tail)
}

struct Judge<'a> {
    value: &'a str,
    name: Name,
    parts: Vec<Part>,
}

impl Judge<'_> {
    fn url(&mut self, rest: &str) {
        let (login, host, tail) = split(rest);
        match login.split_once(':') {
            Some((user, password)) => {
                self.word(user);
                self.login(password);
            }
            None => self.login(login),
        }
        self.host(host);
        let (path, query) = tail.split_at(tail.find(['?', ';', '#', '&']).unwrap_or(tail.len()));
        self.path(path);
        for parameter in query.get(1..).unwrap_or_default().split(['&', ';']) {
            match parameter.split_once('=') {
                Some((name, value)) if is_wordlike(name) => {
                    self.note(value, classify(Name::of(name), value));
                }
                _ => self.note(parameter, classify(Name::Other, parameter)),
            }
        }
    }

    fn login(&mut self, secret: &str) {
        if !is_reference(secret) {
            self.note(secret, classify(Name::Secret, secret).max(Class::Unknown));
        }
    }

    fn host(&mut self, hosts: &str) {
        for host in hosts.split(',') {
            let (name, port) = host.split_at(host.rfind(']').map_or(0, |at| at + 1));
            let (name, port) = if name.is_empty() {
                host.split_once(':').unwrap_or((host, ""))
            } else {
                (name, port.trim_start_matches(':'))
            };
            name.split('.').for_each(|label| self.word(label));
            // With its `@host` cut off, a password stands where the port would.
            self.note(port, classify(Name::Other, port));
        }
    }

    /// A token may hold slashes, so the rest of the path goes with the first segment that goes.
    fn path(&mut self, path: &str) {
        let is_plain = |segment: &str| match self.name {
            Name::Secret => is_number(segment) && segment.len() < 3 || segment.is_empty(),
            _ => self.is_plain(segment),
        };
        // Slashes can cut a token in base64 into pieces that each pass for a word.
        let is_noisy = has_noise(path);
        let is_cut = |segment: &str| is_noisy && segment.contains(char::is_uppercase);
        if let Some(first) = path.split('/').find(|it| !is_plain(it) || is_cut(it)) {
            let rest = &path[first.as_ptr().addr() - path.as_ptr().addr()..];
            self.note(rest, if has_token(rest) { Class::Secret } else { Class::Unknown });
        }
    }

    fn is_plain(&self, word: &str) -> bool {
        let name = if self.name == Name::Public { Name::Public } else { Name::Harmless };
        !word.contains(['+', '=']) && classify(name, word) == Class::Plain
    }

    fn word(&mut self, word: &str) {
        if !self.is_plain(word) {
            self.note(word, Class::Unknown);
        }
    }

    /// `part` is a slice of the value.
    fn note(&mut self, part: &str, class: Class) {
        if class != Class::Plain && !part.is_empty() {
            self.parts.push(Part { at: self.range_of(part), class });
        }
    }

    fn range_of(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.value.as_ptr().addr();
        start..start + part.len()
    }
}
