//! What agents and toolchains need from the user's home, and the layer of the policy that follows
//! from it.
//!
//! All that is particular to one agent is in its preset, `presets/NAME.toml`. `preset.rs` describes
//! the keys. `toolchains.toml` has the same format and applies to every session.

mod additions;
mod builtin;
mod caches;
mod command;
mod desktop;
#[cfg(target_os = "linux")]
mod git;
pub mod hooks;
mod host_files;
mod identity;
mod keys;
mod own_sandbox;
mod paths;
mod preset;
mod programs;
mod rules;
mod setup;
mod told;

pub use builtin::{TOOLCHAINS, find_preset};
pub use caches::{Cache, Caches};
pub use command::command_line;
pub use desktop::{X11_SOCKETS, gnupg_home, hints};
pub use host_files::{may_copy, source, unwritable_path};
pub use identity::{is_itself, is_own_server, is_tools_background_host, may_be_own_port};
pub use keys::{ApiKey, ApiKeys, is_passed};
pub use paths::{is_read_twice, path_from_variable, path_inside, path_on_host};
pub use preset::{Keys, Login, Preset, State, Transcripts};
pub use rules::{Applied, apply};

use crate::policy::{Source, Sourced};

/// Adds `values` to one of a policy's lists, as rules of the preset's layer.
fn add<T>(rules: &mut Vec<Sourced<T>>, values: impl IntoIterator<Item = T>) {
    rules.extend(values.into_iter().map(|value| Sourced { value, source: Source::Preset }));
}
