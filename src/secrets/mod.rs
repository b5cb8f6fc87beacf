//! Which files and values are secret, and what the sandbox sees in their place.

mod git_logins;
pub mod stand_in;

pub use git_logins::Logins;
