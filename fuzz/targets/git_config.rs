//! git's configuration files.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    vetto::git::config::parse(text);
});
