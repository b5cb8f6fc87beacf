//! Lists the presets in `src/agent/presets`, so that adding an agent takes no change to the code.

use std::path::Path;
use std::{env, fs, io};

const PRESETS: &str = "src/agent/presets";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PRESETS}");
    let mut names = Vec::new();
    for entry in fs::read_dir(PRESETS)? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        names.extend(file.strip_suffix(".toml").map(str::to_owned));
    }
    names.sort();
    println!("cargo::rustc-env=PRESET_NAMES={}", names.join(", "));

    let row = |name: &String| {
        let path = format!("/{PRESETS}/{name}.toml");
        format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),\n")
    };
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let table = format!("&[\n{}]\n", String::from_iter(names.iter().map(row)));
    fs::write(Path::new(&out).join("presets.rs"), table)
}
