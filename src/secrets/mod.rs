//! Which files and values are secret, and what the sandbox sees in their place.

mod classify;
mod examine;
mod formats;
mod git_logins;
mod guard;
mod ownership;
mod remembered;
mod restore;
mod scan;
pub mod stand_in;
#[cfg(test)]
mod tests;
mod tool_settings;

pub use classify::{Class, Hidden, Kind, MARK, Shown, StandIn, original_name};
pub use examine::{Examiner, Secret};
pub use formats::{MAX_BYTES, NotUnderstood};
pub use git_logins::Logins;
pub use guard::Guard;
pub use restore::{RestoreError, restore};
pub use scan::{cover_found, cover_home_files};
pub use tool_settings::without_credentials;
