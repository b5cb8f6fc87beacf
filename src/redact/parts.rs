//! Which parts of a variable's value are secret.

use std::ops::Range;

use super::context::url_password;
use super::look::{self, BASE64_URL, Class, TOKEN};
use super::names::is_secret_name;

static SCHEME: Class = Class::alphanumeric_and(b"+-.:");

/// The byte ranges of `value` that are secret: sorted, disjoint, on character boundaries.
///
/// Under a secret's name that is the whole value, unless it is a switch, a small number or a
/// path. Of a URL it is the password and any generated part after the host, and of JSON or several
/// lines what looks secret. Under any other name, only what looks like a secret is one.
pub fn secret_parts(name: &str, value: &str) -> Vec<Range<usize>> {
    let text = value.as_bytes();
    let core = value.trim_start_matches('\u{feff}').trim();
    let start = core.as_ptr().addr() - value.as_ptr().addr();
    let whole = start..start + core.len();
    let named = is_secret_name(name);
    let mut found = super::by_shape(text);
    let scheme = SCHEME.leading(core.as_bytes());
    if core[..scheme].ends_with(':') && core[scheme..].starts_with("//") {
        let authority = start + scheme + 2;
        found.extend(url_password(text, authority));
        let path = value[authority..].find(['/', '?']).map_or(text.len(), |at| authority + at);
        let is_keyed = named || ["HOOK", "RPC"].iter().any(|word| name.contains(word));
        found.extend(generated(text, path, &BASE64_URL, is_keyed));
    } else if core.contains('\n') || core.starts_with("{\"") || core.starts_with("-----BEGIN") {
        if named && !core.starts_with("-----BEGIN") {
            found.extend(generated(text, start, &TOKEN, true));
        }
    } else if !look::is_path(core.as_bytes())
        && !is_setting(core)
        && (named || generated(text, start, &TOKEN, false).next() == Some(whole.clone()))
    {
        found.push(whole);
    }
    super::normalize(text, found)
}

fn is_setting(value: &str) -> bool {
    let switches = ["true", "false", "yes", "no", "on", "off", "none", "null"];
    (value.len() < 4 && look::is_number(value.as_bytes()))
        || switches.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// The long runs of noise in `text[from..]`. Hashes and UUIDs count only `with_hex`.
fn generated<'a>(
    text: &'a [u8],
    mut from: usize,
    class: &'a Class,
    with_hex: bool,
) -> impl Iterator<Item = Range<usize>> + 'a {
    let runs = text[from..].split(|&byte| !class.has(byte)).map(move |run| {
        from += run.len() + 1;
        from - 1 - run.len()..from - 1
    });
    runs.filter(move |at| {
        let run = &text[at.clone()];
        let long = look::longest_run(run) >= 16 || (run.len() >= 32 && look::is_hex(run));
        long && run.len() >= 20
            && look::is_noise(run)
            && !look::is_path(run)
            && (with_hex || look::has_both_cases(run))
    })
}
