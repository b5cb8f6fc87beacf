//! What a session may do: layers of settings merged into one [`Policy`], and the [`View`] of the
//! file system that follows from it.

mod capabilities;
mod error;
mod grant;
mod hint;
pub mod hosts;
mod layer;
mod model;
pub mod pattern;
mod places;
mod port_mapping;
mod resolve;
mod saved;
pub mod toml_file;
pub mod units;
mod verdict;
#[cfg(target_os = "linux")]
pub mod view;

pub use capabilities::Capabilities;
pub use error::Error;
pub use grant::{Grant, Scope};
pub use hint::{Hint, HintValue};
pub use layer::{Layer, Options};
pub use model::{
    Limits, NetMode, Observation, OnHangup, Policy, Probe, Rule, Source, Sourced, Tier,
};
pub use places::{Places, expand_home, vetto_home};
pub use port_mapping::PortMapping;
pub use resolve::{Resolved, built_in, resolve};
pub use saved::{ProjectFile, TrustedRules, save_grant};
pub use verdict::{Access, Entry, Exposure, Refusal, Verdict};
#[cfg(target_os = "linux")]
pub use view::{Masked, Protection, Scan, View};
