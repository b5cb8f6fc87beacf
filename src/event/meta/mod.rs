//! The `meta` object of each event type.

mod access;
mod network;
mod record;
mod session;
mod steps;

pub use access::*;
pub use network::*;
pub use record::*;
pub use session::*;
pub use steps::*;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
