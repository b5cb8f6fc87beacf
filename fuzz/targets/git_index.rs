//! git's index.
#![no_main]

use vetto::git::{Index, Repository};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    vetto_fuzz::with_file(".git/index", bytes, |path| {
        let top = path.ancestors().nth(2).unwrap();
        Index::of(&Repository::at(top).unwrap()).tracks(&top.join(".env"));
    });
});
