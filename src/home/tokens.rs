//! The rule by which tokens that were saved inside may replace the host's. It touches no file.
//!
//! A login file holds one or more *sets* of tokens, each a JSON object: the agent's own, and perhaps
//! one for each MCP server or provider.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use super::json::Json;
use crate::agent::{Keys, Login};
use crate::policy::hosts::{BaseUrl, Target};
use crate::redact::is_secret_name;

/// Shorter values, such as a token's type, are no secrets.
const SHORTEST_SECRET: usize = 16;

/// The values in `json` that have a secret's name, or that `login` lists as tokens.
pub fn secrets(json: &Json, login: Option<&Login>) -> Vec<String> {
    let mut found = Vec::new();
    json.for_each_leaf(&mut |key, value| {
        let is_listed = |it: &Login| it.refreshed.contains(key) && !it.not_secret.contains(key);
        if login.is_some_and(is_listed) || is_secret_name(key) {
            found.extend(value.string().filter(|secret| secret.len() >= SHORTEST_SECRET));
        }
    });
    found
}

/// The values of `keys` in `set`, as one text that can be compared or hashed.
pub fn values(keys: &Keys, set: &Json) -> String {
    Value::from_iter(keys.iter().map(|key| set.get(key).and_then(Json::value))).to_string()
}

/// The servers that may refresh `set` or a set within it: the preset's, and any whose URL it holds.
pub fn servers(login: &Login, set: &Json) -> Vec<Target> {
    let mut servers = Vec::from_iter(login.token_servers());
    set.for_each_leaf(&mut |_, value| {
        if let Some(text) = value.string()
            && text.contains("://")
            && let Ok(url) = text.parse::<BaseUrl>()
        {
            servers.push(url.target);
        }
    });
    servers
}

/// The sets in `base` that `server` may refresh and whose tokens are still the same in `inside`.
pub fn refreshable_at<'a>(
    server: &Target,
    login: &Login,
    base: &'a Json,
    inside: &Json,
) -> Vec<&'a Json> {
    let nested = base.members().iter().filter_map(|(key, base)| Some((base, inside.get(key)?)));
    let mut sets = Vec::from_iter(
        nested.flat_map(|(base, inside)| refreshable_at(server, login, base, inside)),
    );
    if login.refreshed.iter().any(|key| base.get(key).is_some())
        && servers(login, base).contains(server)
        && values(&login.refreshed, base) == values(&login.refreshed, inside)
    {
        sets.push(base);
    }
    sets
}

/// `host` with the tokens that were refreshed inside. It gains and loses no key. A set takes the new
/// tokens only if the host has not refreshed it too, if it names the same account, and if `was_sent`
/// says that its old tokens may have gone to their server.
pub fn with_refreshed(
    login: &Login,
    [base, inside, host]: [&Json; 3],
    was_sent: &dyn Fn(&Json) -> bool,
) -> Json {
    let is_refresh = values(&login.refreshed, host) == values(&login.refreshed, base)
        && !names_other_account(login, base, inside)
        && was_sent(base);
    let replacement = |key: &str, old: &Json| {
        let (base, new) = (base.get(key)?, inside.get(key)?);
        let is_plausible = match (old.value()?, new.value()?) {
            (Value::Object(_), _) => {
                return Some(with_refreshed(login, [base, new, old], was_sent));
            }
            (Value::String(_), Value::String(text)) => is_token(&text),
            (Value::Number(_), Value::Number(number)) => number.as_f64() > Some(0.0),
            _ => false,
        };
        (is_refresh && is_plausible && login.refreshed.contains(key)).then(|| new.clone())
    };
    host.filter_map(|key, old| Some(replacement(key, old).unwrap_or_else(|| old.clone())))
}

/// Whether any set in `new` belongs to someone else than it does in `old`.
pub fn names_other_account(login: &Login, old: &Json, new: &Json) -> bool {
    old.members().iter().any(|(key, old)| {
        let Some(new) = new.get(key) else { return false };
        login.account.contains(key) && old.value() != new.value()
            || subject(old).is_some_and(|old| Some(old) != subject(new))
            || names_other_account(login, old, new)
    })
}

/// Whom a token is for, if it is a JSON Web Token. Only the provider can check its signature.
fn subject(token: &Json) -> Option<Value> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.string()?.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?.get("sub").cloned()
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=:".contains(&byte))
}
