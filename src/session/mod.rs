//! Wires one live session together.
//!
//! [`Setup`] resolves the policy, [`Setup::start`] gives a running [`Session`], and
//! [`Session::finish`] closes its record. Screens and other processes use it through [`api`]. Each other file joins one part to the rest.

pub mod api;
mod context;
mod error;
mod finish;
mod grants;
mod lifecycle;
mod live;
pub mod logout;
pub mod network;
mod opening;
mod options;
pub mod record;
mod remount;
mod setup;
mod stage;
mod start;
pub mod supervisor;
pub mod terminal;
pub mod undo;
pub mod verify;
pub mod view;
pub mod watch;
pub mod worktrees;

pub use context::SessionContext;
pub use error::{Downgrade, Error};
pub use live::Session;
pub use options::Options;
pub use setup::Setup;
pub use start::Stdio;
