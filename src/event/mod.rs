//! The typed events of a session, and the two ways in which parts of a session reach the rest:
//! the [`Bus`] for what happened and [`Ask`] for what needs the user.
//!
//! Only the host makes events. Every field's type carries its class ([`field`]), so a raw
//! `String` cannot be put into one.

mod ask;
mod body;
mod bus;
mod digest;
mod fast_path;
pub mod field;
mod inert;
mod json;
mod line;
pub mod meta;
mod path_list;

pub use ask::{Ask, Asker, Outcome, Reply, Ticket};
pub use body::Body;
#[cfg(test)]
pub use bus::Collector;
pub use bus::{Bus, Draft, Sink};
pub use digest::Digest;
pub use fast_path::LinePrefix;
pub use field::{Json, Operational, Sensitive};
pub use inert::{inert_json, is_plain};
pub use json::ParseError;
pub use line::{Decision, Event, Evidence, FORMAT, Proc, Severity};
pub use path_list::PathList;
