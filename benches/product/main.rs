//! The product's benchmark: the real binary with default settings, beside whichever peers are on
//! `PATH`, in turns and in one run. It prints Markdown.
//!
//! `cargo bench --bench product -- [PART...]`. `VETTO` names another binary to measure, and
//! `PEER_VETTO` the binary of the crate of the same name.

mod agent;
mod growth;
mod guards;
mod harness;
mod launch;
mod logs;
mod network;
mod observation;
mod pty;
mod record;
mod sessions;
#[path = "../../tests/it/support/spawn.rs"]
mod spawn;
mod terminal;
mod undo;

use std::process::ExitCode;

const PARTS: &[(&str, fn())] = &[
    ("launch", launch::run),
    ("observation", observation::run),
    ("undo", undo::run),
    ("steps", undo::many_steps),
    ("agent", agent::run),
    ("guards", guards::run),
    ("network", network::run),
    ("flood", record::flood),
    ("record", record::run),
    ("terminal", terminal::throughput),
    ("latency", terminal::latency),
    ("sessions", sessions::run),
    ("output", terminal::growth),
    ("growth", growth::run),
    ("own", observation::own),
];

fn main() -> ExitCode {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names: Vec<&str> = PARTS.iter().map(|part| part.0).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no part is called {unknown}; there are: {}", names.join(", "));
        return ExitCode::from(2);
    }
    for (name, run) in PARTS {
        if wanted.is_empty() && *name != "own" || wanted.iter().any(|wanted| wanted == name) {
            harness::heading(name);
            run();
        }
    }
    ExitCode::SUCCESS
}
