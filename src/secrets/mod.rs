//! Which files and values are secret, and what the sandbox sees in their place.
//!
//! `classify` and `restore` are pure. `examine` applies them to the host's files: `scan`
//! does so at the start, and `guard` at each watched call.

mod classify;
mod examine;
mod git_config;
mod git_crypt;
mod git_files;
mod guard;
mod keys;
mod leftovers;
mod ownership;
mod readers;
mod remembered;
mod restore;
mod scan;
mod servers;
#[cfg(test)]
mod tests;
mod tool_settings;
mod tracked;
mod url_logins;

pub use crate::formats::{Format, NotUnderstood};
pub use classify::{Class, Hidden, Kind, MARK, Shown, StandIn};
pub use examine::{Examiner, Secret};
pub use guard::{Guard, with_exclusions};
pub use keys::{keys_for_port, keys_to_uncover};
pub use restore::{RestoreError, restore};
pub use scan::{cover_found, cover_home_files};
pub use servers::Servers;
pub use tool_settings::without_credentials;
