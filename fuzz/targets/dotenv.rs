//! Stand-ins for `.env` and other secret files, and the way back from an edited one.
#![no_main]

use vetto::redact::Redactor;
use vetto::secrets::{Shown, StandIn, restore};

const NAMES: [&str; 9] = [
    ".env",
    ".envrc",
    ".npmrc",
    ".netrc",
    ".mcp.json",
    "credentials.json",
    "secrets.yaml",
    "secrets.toml",
    "id_rsa",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // What follows the first NUL is the sandbox's edit.
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    let (real, edit) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let redactor = Redactor::default();
    for name in NAMES {
        let Ok(made) = StandIn::of(name, real, &Shown::default()) else { continue };
        made.teach(&redactor);
        let shown = made.content.as_bytes();
        assert_eq!(restore(name, real, shown).as_deref(), Ok(real));
        for draft in [edit, &[shown, edit].concat(), &[edit, shown].concat()] {
            let _ = restore(name, real, draft);
        }
    }
    // With the file's own values known, which may be anything.
    redactor.redact(&String::from_utf8_lossy(bytes));
});
