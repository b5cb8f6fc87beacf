//! Turns a policy into a plan, and executes the plan.
//!
//! The files are named for the processes. The supervisor ([`Sandbox`]) re-executes this program
//! as the `helper`, which makes the namespaces and later serves grants. Its child is the `reaper`,
//! PID 1 inside, which builds the root and forks the `command`.

mod cgroup;
mod command;
mod error;
pub mod guarantees;
mod helper;
mod kernel;
mod landlock;
mod launch;
mod mounts;
mod names;
pub mod plan;
mod processes;
mod quotas;
mod raw_bytes;
mod raw_path;
mod reaper;
mod wire;

pub use cgroup::Cgroup;
pub use error::{During, StepError};
pub use helper::{SUBCOMMAND, main};
pub use kernel::KernelFeatures;
pub use launch::{Control, Launched, Sandbox};
pub use names::local_names;
pub use quotas::Quota;
pub use wire::{Channel, Cleanup, Report};
