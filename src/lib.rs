//! vetto runs a coding agent in a kernel sandbox, shows what it touches, and keeps a record that
//! can be checked and replayed.
//!
//! The modules are layered, and each uses only those in the rows below it
//! (docs/architecture.md). What starts a session needs Linux; what reads a record does not.

pub mod cli;

pub mod ui;

#[cfg(target_os = "linux")]
pub mod session;

#[cfg(target_os = "linux")]
pub mod home;
#[cfg(target_os = "linux")]
pub mod protect;

#[cfg(target_os = "linux")]
pub mod undo;

#[cfg(target_os = "linux")]
pub mod secrets;

pub mod agent;

#[cfg(target_os = "linux")]
pub mod approval;
#[cfg(target_os = "linux")]
pub mod net;
#[cfg(target_os = "linux")]
pub mod observe;
pub mod report;
#[cfg(target_os = "linux")]
pub mod sandbox;
pub mod term;

pub mod store;

pub mod state;

pub mod event;

pub mod policy;

pub mod git;

pub mod formats;
pub mod fs;
pub mod redact;

#[allow(unsafe_code)]
pub mod sys;

/// The version that `--version`, the snapshot and every report name.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
