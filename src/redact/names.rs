//! Which names of variables, keys and flags announce a secret.

/// What kind of value a name suggests, from the weakest hint to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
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
    hint(name).is_some() && !name.eq_ignore_ascii_case(b"pwd")
}

/// What `name` says of its value, judged by its words: `dbPassword`, `API_KEY_2`, `x-auth-token`.
pub fn hint(name: &[u8]) -> Option<Hint> {
    let (mut strongest, mut before) = (None, ([0; LONGEST_WORD], 0));
    for word in words(name) {
        let word = &word[word.len().saturating_sub(LONGEST_WORD)..];
        let mut lower = [0; LONGEST_WORD];
        lower[..word.len()].copy_from_slice(word);
        lower.make_ascii_lowercase();
        let word = &lower[..word.len()];
        strongest = match of_word(&before.0[..before.1], word) {
            None if !is_qualifier(word) => strongest.filter(|_| is_free_suffix(name, word)),
            own => own.max(strongest),
        };
        before = (lower, word.len());
    }
    strongest
}

/// How many of a word's last bytes are compared.
const LONGEST_WORD: usize = 16;

fn words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    name.chunk_by(same_word).filter(|word| word[0].is_ascii_alphabetic())
}

fn of_word(before: &[u8], word: &[u8]) -> Option<Hint> {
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
        ) => Some(Hint::Token),
        (_, b"key" | b"auth" | b"salt" | b"sig" | b"cookie" | b"dsn" | b"pat") => Some(Hint::Maybe),
        (_, b"pass" | b"pwd") => Some(Hint::Password),
        _ if ends(&["secret", "secretkey"]) => Some(Hint::Secret),
        _ if ends(&["password", "passwd", "passphrase"]) => Some(Hint::Password),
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
            Some(Hint::Token)
        }
        _ => None,
    }
}

/// Words that may follow a secret's word without changing its sense: `SECRET_KEY_BASE`.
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
