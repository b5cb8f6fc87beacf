//! Git over ssh, with the key and the agent outside.
//!
//! Inside, git runs `vetto __ssh` in place of ssh. That sends a [`Call`] to the proxy port, and
//! once it is allowed the broker runs the user's own ssh for that one command. Its input follows as
//! it is; its output, errors and exit code come back in frames.

mod call;
mod client;
mod frame;
mod server;

pub use call::Call;
pub use client::inside;
pub(super) use server::serve;
