//! The rule by which tokens that were saved inside may replace the host's.
//!
//! A login file holds one or more *sets* of tokens, each a JSON object: the agent's own, and perhaps
//! one for each MCP server or provider.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use super::json::Json;
use crate::agent::{Keys, Login};
use crate::policy::hosts::{BaseUrl, Target};

/// The values of `keys` in `set`, as text that is equal only if they are.
pub fn values(keys: &Keys, set: &Json) -> String {
    Value::from_iter(keys.iter().map(|key| set.get(key).and_then(Json::value))).to_string()
}

/// The sets that `server` refreshes and that are the same in `inside` as in `base`.
pub fn refreshed_by<'a>(
    server: &Target,
    login: &Login,
    base: &'a Json,
    inside: &Json,
) -> Vec<&'a Json> {
    let mut servers = Vec::from_iter(login.token_servers());
    base.leaves(&mut |_, value| {
        let url = value.string().filter(|text| text.contains("://"));
        servers.extend(url.and_then(|url| url.parse::<BaseUrl>().ok()).map(|url| url.target));
    });
    let is_due = login.refreshed.iter().any(|key| base.get(key).is_some())
        && servers.contains(server)
        && values(&login.refreshed, base) == values(&login.refreshed, inside);
    let within = base.members().iter().filter_map(|(key, base)| Some((base, inside.get(key)?)));
    let within = within.flat_map(|(base, inside)| refreshed_by(server, login, base, inside));
    within.chain(is_due.then_some(base)).collect()
}

/// `host` with the tokens that were refreshed inside. It gains and loses no key. A set stays as it
/// is if the host has refreshed it too, if it now names another account, or unless `was_sent` says
/// that its old tokens may have gone to their server.
pub fn refreshed(
    login: &Login,
    [base, inside, host]: [&Json; 3],
    was_sent: &dyn Fn(&Json) -> bool,
) -> Json {
    let passes = values(&login.refreshed, host) == values(&login.refreshed, base)
        && !names_other_account(login, base, inside)
        && was_sent(base);
    host.filter(|key, old| {
        let new = base.get(key).zip(inside.get(key)).and_then(|(base, new)| {
            let is_alike = match (old.value()?, new.value()?) {
                (Value::Object(_), _) => return Some(refreshed(login, [base, new, old], was_sent)),
                (Value::String(_), Value::String(text)) => is_token(&text),
                (Value::Number(_), Value::Number(number)) => number.as_f64() > Some(0.0),
                _ => false,
            };
            (passes && is_alike && login.refreshed.contains(key)).then(|| new.clone())
        });
        Some(new.unwrap_or_else(|| old.clone()))
    })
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

/// Whom a token is for, if it is a JSON Web Token. Its signature is the provider's to check.
fn subject(token: &Json) -> Option<Value> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.string()?.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?.get("sub").cloned()
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=:".contains(&byte))
}
