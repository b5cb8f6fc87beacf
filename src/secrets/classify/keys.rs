//! Files that are all secret or not at all: keys, certificates, and lists of logins.

use super::value::is_generated;
use super::{Class, Hidden, MARK, StandIn};
use crate::formats::NotUnderstood;

/// The labels of PEM blocks that anyone may see.
const PUBLIC: [&str; 10] = [
    "CERTIFICATE",
    "CERTIFICATE REQUEST",
    "DH PARAMETERS",
    "EC PARAMETERS",
    "PGP PUBLIC KEY BLOCK",
    "PKCS7",
    "PUBLIC KEY",
    "RSA PUBLIC KEY",
    "TRUSTED CERTIFICATE",
    "X509 CRL",
];

/// `.netrc`, `.pgpass` and their like. Their stand-in is empty, since a server would refuse a
/// made-up login where none at all may be fine.
pub fn logins(text: &str) -> StandIn {
    let words: Vec<_> = text.split_whitespace().collect();
    let named = words.windows(2).filter(|pair| pair[0] == "password").map(|pair| pair[1]);
    let last_fields = words.iter().filter_map(|word| {
        Some(word.rsplit_once('@').map_or(*word, |(login, _)| login).rsplit_once(':')?.1)
    });
    let mut hidden: Vec<_> = named.chain(last_fields).map(Hidden::secret).collect();
    if !words.is_empty() {
        hidden.push(Hidden { class: Class::Unknown, ..Hidden::secret(text) });
    }
    StandIn { content: String::new(), hidden }
}

/// A file of PEM blocks, or one bare key. The stand-in keeps the public blocks, and the frames of
/// the others.
pub fn keys(text: &str) -> Result<StandIn, NotUnderstood> {
    let mut made = StandIn::default();
    let Some((mut around, mut rest)) = text.split_once("-----BEGIN ") else {
        if text.split_whitespace().count() > 1 {
            return Err(NotUnderstood::UnknownKey);
        }
        made.hidden.extend(text.split_whitespace().map(Hidden::secret));
        return Ok(made);
    };
    loop {
        // Tools describe a certificate before its block, and `openssl -text` spells out a key there.
        if is_generated(around) || around.to_ascii_lowercase().contains("private") {
            made.hidden.push(Hidden { class: Class::Unknown, ..Hidden::secret(around) });
        }
        if rest.is_empty() {
            return Ok(made);
        }
        let (label, body, after) = block(rest).ok_or(NotUnderstood::UnknownKey)?;
        let body = if PUBLIC.contains(&label) {
            body.trim()
        } else {
            made.hidden.push(Hidden::secret(body.trim()));
            MARK
        };
        made.content += &format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
        (around, rest) = after.split_once("-----BEGIN ").unwrap_or((after, ""));
    }
}

/// The label and body of the block whose `-----BEGIN ` came before `text`, and what follows it.
fn block(text: &str) -> Option<(&str, &str, &str)> {
    let (label, rest) = text.split_once("-----")?;
    let (body, rest) = rest.split_once("-----")?;
    let after = rest.strip_prefix("END ")?.strip_prefix(label)?.strip_prefix("-----")?;
    let is_label = PUBLIC.contains(&label) || label.contains("PRIVATE KEY") && label.len() < 30;
    is_label.then_some((label, body, after))
}
