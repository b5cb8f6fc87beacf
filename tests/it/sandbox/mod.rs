//! The sandbox itself: its boundary on each tier, how it starts and ends, and its quotas.

mod boundary;
mod cleanup;
mod hosts;
mod letter_case;
mod quotas;
mod same_as_outside;
mod start;
mod verify;

const TIERS: [&str; 3] = ["full", "fs-only", "seccomp"];
