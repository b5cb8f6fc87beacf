//! The network broker, through the real binary.

mod approvals;
mod credentials;
mod hosts;
mod internet;
mod keys;
mod ports;
