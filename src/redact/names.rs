//! Which names of variables, keys and flags announce a secret.

/// What a name says of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// `key`, `auth`: a secret at times, and more often a map's key or a setting.
    Maybe,
    /// `api_key`, `token`: something generated.
    Token,
    /// `secret`: something that a person may have chosen, or the name of a stored secret.
    Secret,
    /// `password`: something that a person may have chosen.
    Password,
}

/// Whether a variable or key called `name` is meant to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.as_bytes();
    // `PWD` is the working directory, and `DB_PWD` a password.
    promise(name).is_some() && !name.eq_ignore_ascii_case(b"pwd")
}

/// What `name` promises, judged by its words: `dbPassword`, `API_KEY_2`, `x-auth-token`.
pub fn promise(name: &[u8]) -> Option<Promise> {
    let (mut promised, mut before) = (None, ([0; LONGEST], 0));
    for word in words(name) {
        let word = &word[word.len().saturating_sub(LONGEST)..];
        let mut lower = [0; LONGEST];
        lower[..word.len()].copy_from_slice(word);
        lower.make_ascii_lowercase();
        let word = &lower[..word.len()];
        promised = match of_word(&before.0[..before.1], word) {
            None if !is_qualifier(word) => promised.filter(|_| is_free_suffix(name, word)),
            own => own.max(promised),
        };
        before = (lower, word.len());
    }
    promised
}

/// Only the end of a longer word counts.
const LONGEST: usize = 16;

fn words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    name.chunk_by(same_word).filter(|word| word[0].is_ascii_alphabetic())
}

fn of_word(before: &[u8], word: &[u8]) -> Option<Promise> {
    let ends = |ends: &[&str]| ends.iter().any(|end| word.ends_with(end.as_bytes()));
    match (before, word) {
        (
            b"public" | b"pub" | b"publishable" | b"site" | b"host" | b"gpg" | b"cache"
            | b"primary" | b"foreign" | b"sort" | b"partition" | b"idempotency" | b"object"
            | b"routing",
            b"key",
        ) => None,
        (
            b"page" | b"next" | b"continuation" | b"sync" | b"change" | b"idempotency" | b"lock"
            | b"key",
            b"token",
        ) => None,
        (
            b"api" | b"access" | b"private" | b"account" | b"auth" | b"app" | b"master"
            | b"license" | b"signing" | b"encryption" | b"client" | b"service" | b"subscription",
            b"key" | b"keys",
        ) => Some(Promise::Token),
        (_, b"key" | b"auth" | b"salt" | b"sig" | b"cookie" | b"dsn" | b"pat") => {
            Some(Promise::Maybe)
        }
        (_, b"pass" | b"pwd") => Some(Promise::Password),
        _ if ends(&["secret", "secretkey"]) => Some(Promise::Secret),
        _ if ends(&["password", "passwd", "passphrase"]) => Some(Promise::Password),
        _ if ends(&[
            "token",
            "apikey",
            "accesskey",
            "privatekey",
            "authkey",
            "credential",
            "credentials",
            "authorization",
        ]) =>
        {
            Some(Promise::Token)
        }
        _ => None,
    }
}

/// Words that may follow the telling one without changing its sense: `SECRET_KEY_BASE`.
#[rustfmt::skip]
fn is_qualifier(word: &[u8]) -> bool {
    matches!(word,
        b"base" | b"value" | b"data" | b"string" | b"hex" | b"b" | b"v" | b"prod" | b"production"
        | b"dev" | b"test" | b"staging" | b"live" | b"old" | b"new")
}

/// A variable's name may go on with anything (`API_TOKEN_GITHUB`) but a word that makes its
/// value a fact about the secret (`API_TOKEN_FILE`).
#[rustfmt::skip]
fn is_free_suffix(name: &[u8], word: &[u8]) -> bool {
    super::look::is_constant_name(name) && !matches!(word,
        b"file" | b"path" | b"dir" | b"directory" | b"url" | b"uri" | b"endpoint" | b"host"
        | b"port" | b"sock" | b"socket" | b"id" | b"name" | b"user" | b"username" | b"email"
        | b"type" | b"mode" | b"method" | b"provider" | b"domain" | b"region" | b"header"
        | b"prefix" | b"length" | b"len" | b"size" | b"limit" | b"count" | b"ttl" | b"timeout"
        | b"expiry" | b"expiration" | b"expires" | b"lifetime" | b"enabled" | b"disabled"
        | b"required" | b"algorithm" | b"version" | b"arn" | b"issuer" | b"audience" | b"helper"
        | b"command" | b"store" | b"backend" | b"descriptor")
}
