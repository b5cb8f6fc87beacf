//! What a screen or another vetto can ask of a running session.
//!
//! Within the supervisor that is a [`Handle`]. From outside it is a [`Connection`] to the session's
//! socket, which carries [`Command`]s and [`Update`]s. The [`Registry`] has the names and sockets.

mod connection;
mod handle;
pub mod messages;
mod offers;
mod pause;
mod registry;
mod roster;
mod server;
mod status;

pub use connection::Connection;
pub use handle::Handle;
pub use messages::{Command, Departure, Ending, Request, State, Status, Terminal, Update};
pub use offers::Offer;
pub use pause::{Hold, PauseCause, Pauses};
pub use registry::{Claim, Found, Registry, RegistryError, parse_name};
pub use roster::{Roster, Watched};
pub use server::{Call, Server};
pub use status::SelfReport;
