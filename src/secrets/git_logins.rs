//! The credentials in a file of git's configuration, and the way from the file to its stand-in and
//! back, so that a program which saves what it was shown loses none of them.

use crate::redact::{is_secret_name, secret_parts};
use crate::secrets::MARK;
use crate::secrets::tool_settings::url_login;

/// Each line is held against each, so there is a limit. No real file comes near it.
const MAX_LOGINS: usize = 1000;

/// A piece of the real file, and what is shown for it. A piece holds the place where its
/// credential is used, so that a stand-in which is put anywhere else stays a stand-in.
struct Login {
    real: String,
    shown: String,
    /// The piece is a line. Otherwise it is an address from its `://` to the end of its host.
    whole_line: bool,
}

pub struct Logins(Vec<Login>);

impl Logins {
    pub fn of(config: &[u8]) -> Self {
        let lines = lines(config).filter_map(|line| str::from_utf8(line).ok());
        let mut logins = Vec::new();
        for line in lines {
            let mark = format!("{MARK}-{}", logins.len() + 1);
            logins.extend(in_value(line, &mark).or_else(|| in_address(line, &mark)));
            if logins.len() == MAX_LOGINS {
                break;
            }
        }
        Self(logins)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `config` with a stand-in for each credential.
    pub fn hide(&self, config: &[u8]) -> Vec<u8> {
        self.swap(config, |login| (&login.real, &login.shown))
    }

    /// `config` with the credential for each stand-in that is where it was shown.
    pub fn restore(&self, config: &[u8]) -> Vec<u8> {
        self.swap(config, |login| (&login.shown, &login.real))
    }

    /// Whether saving `config` would put a stand-in where a credential was.
    pub fn would_be_lost_in(&self, config: &[u8]) -> bool {
        let has = |text: &str| memchr::memmem::find(config, text.as_bytes()).is_some();
        has(MARK) && !self.0.iter().all(|login| has(&login.real))
    }

    fn swap(&self, config: &[u8], way: impl Fn(&Login) -> (&String, &String)) -> Vec<u8> {
        let swapped = |line: &str| {
            self.0.iter().find_map(|login| {
                let (from, to) = way(login);
                let fits = if login.whole_line { line == from } else { line.contains(from) };
                fits.then(|| line.replacen(from, to, 1).into_bytes())
            })
        };
        let line = |line: &[u8]| str::from_utf8(line).ok().and_then(swapped).unwrap_or(line.into());
        lines(config).flat_map(line).collect()
    }
}

fn lines(config: &[u8]) -> impl Iterator<Item = &[u8]> {
    config.split_inclusive(|&byte| byte == b'\n')
}

/// `extraheader = Authorization: ...`, or `token = ...`.
fn in_value(line: &str, mark: &str) -> Option<Login> {
    let (left, right) = line.split_once('=')?;
    let (key, value) = (left.rsplit(']').next()?.trim().to_lowercase(), right.trim());
    let named = is_secret_name(&key) && key != "signingkey";
    let secret = key == "extraheader" || (named && !secret_parts(&key, value).is_empty());
    (secret && !value.is_empty()).then(|| Login {
        real: line.to_owned(),
        // A backslash at the end continues the value, and the next line would not parse without it.
        shown: format!("{left}={}", right.replacen(value.trim_end_matches('\\'), mark, 1)),
        whole_line: true,
    })
}

/// `https://user:password@host/`.
fn in_address(line: &str, mark: &str) -> Option<Login> {
    let rest = line.split_once("://")?.1;
    let login = url_login(rest).filter(|login| !login.contains(MARK))?;
    let host = rest[login.len()..].split_inclusive('/').next()?;
    let [real, shown] = [login, mark].map(|login| format!("://{login}{host}"));
    Some(Login { real, shown, whole_line: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    const REAL: &str = "[remote \"a\"]\r\n\turl = https://me:hunter22@a.example/x\r\n\
        [remote \"b\"]\n\turl = ssh://git@b.example/x\n\
        [http]\n\textraHeader = AUTHORIZATION: basic hunter23\n[user]\n\tsigningkey = ABCD1234\n";

    #[test]
    fn only_credentials_are_hidden_and_all_come_back() {
        let logins = Logins::of(REAL.as_bytes());
        let shown = logins.hide(REAL.as_bytes());
        let expected = REAL
            .replace("me:hunter22", "vetto-stand-in-1")
            .replace("AUTHORIZATION: basic hunter23", "vetto-stand-in-2");
        assert_eq!(shown, expected.as_bytes());
        assert_eq!(logins.restore(&shown), REAL.as_bytes());
    }

    #[test]
    fn a_stand_in_that_was_moved_stays_one() {
        let logins = Logins::of(REAL.as_bytes());
        for moved in [
            "url = https://vetto-stand-in-1@a.example.net/x\n",
            "name = \textraHeader = vetto-stand-in-2\n",
        ] {
            assert_eq!(logins.restore(moved.as_bytes()), moved.as_bytes());
            assert!(logins.would_be_lost_in(moved.as_bytes()));
        }
    }
}
