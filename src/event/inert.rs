//! JSON that is safe to print.

use std::borrow::Cow;
use std::fmt::Write as _;

use crate::redact::escape;

/// Whether `json` is printable ASCII throughout.
pub fn is_plain(json: &[u8]) -> bool {
    json.iter().fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte))
}

/// `json` with the same meaning, and with `\u` escapes for the control and bidirectional
/// characters that JSON would let stand.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    if json.bytes().fold(true, |ascii, byte| ascii & (byte <= b'~')) {
        return json.into();
    }
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        let mut bytes = [0; 4];
        let text = &*c.encode_utf8(&mut bytes);
        if c <= '~' || escape(text) == text {
            inert.push(c);
        } else {
            for unit in c.encode_utf16(&mut [0; 2]) {
                // Writing to a string cannot fail.
                let _ = write!(inert, "\\u{unit:04x}");
            }
        }
    }
    inert.into()
}
