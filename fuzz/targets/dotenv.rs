//! Stand-ins for `.env` and other secret files.
#![no_main]

use vetto::secrets::stand_in::StandIn;
use vetto::redact::Redactor;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let redactor = Redactor::default();
    for name in [".env", ".npmrc", "credentials.json", "id_rsa"] {
        StandIn::of(name, bytes, &redactor);
    }
    StandIn::without_credentials(bytes, &redactor);
    // With the file's own values known, which may be anything.
    redactor.redact(&String::from_utf8_lossy(bytes));
});
