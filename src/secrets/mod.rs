//! Which files and values are secret, and what the sandbox sees in their place.

mod examine;
mod git_logins;
mod guard;
mod ownership;
mod remembered;
mod scan;
pub mod stand_in;

pub use examine::{Examiner, Secret};
pub use git_logins::Logins;
pub use guard::Guard;
pub use scan::{cover_found, cover_home_files};
