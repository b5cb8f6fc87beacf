//! What follows the name of a package such as `jsonwebtoken` or `next-auth`: its version, or the
//! rest of its coordinates. Neither is a secret, whatever the name suggests.

use super::look::{self, Class};

static RANGE_SIGN: Class = Class::of(b"^~<>=v");
static DIGIT: Class = Class::of(b"0123456789");
static VERSION: Class = Class::alphanumeric_and(b".-+_=~|()@/");

/// Whether `value` is a version or a range: `^5.0.0-beta.25`, `1.4-alpine3`, `npm:other@2.0.1`.
pub fn is_version(value: &[u8]) -> bool {
    if [&b"npm:"[..], b"workspace:", b"catalog:"].iter().any(|source| value.starts_with(source)) {
        return has_only_short_parts(value);
    }
    let number = &value[RANGE_SIGN.leading(value)..];
    let major = DIGIT.leading(number);
    let [b'.', minor @ ..] = &number[major..] else { return false };
    let digits = DIGIT.leading(minor);
    (1..=4).contains(&major)
        && digits > 0
        && matches!(minor[digits..], [] | [b'.' | b'-' | b'=' | b'+', ..])
        && VERSION.leading(number) == number.len()
        && has_only_short_parts(number)
}

/// Whether `GROUP:rest` names a Maven artifact: `io.jsonwebtoken:jjwt-jackson:0.12.6`.
pub fn is_coordinate(group: &[u8], rest: &[u8]) -> bool {
    let mut parts = rest.split(|&byte| byte == b':');
    let artifact = parts.next().unwrap_or_default();
    let is_name = artifact.first().is_some_and(u8::is_ascii_lowercase)
        && artifact
            .iter()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.'))
        && has_only_short_parts(artifact);
    // Without a version, `db.password:hunter2` looks alike.
    let is_domain =
        ["com.", "org.", "io.", "net.", "dev."].iter().any(|top| group.starts_with(top.as_bytes()));
    is_name
        && (parts.any(|part| is_version(part) || part.starts_with(b"$"))
            || (is_domain && artifact.contains(&b'-')))
}

/// The longest part of a real version is the time stamp in one of Go's.
fn has_only_short_parts(text: &[u8]) -> bool {
    look::longest_run(text) <= 14
}
