//! The interface through which any part of a session asks the user for a permission.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Proc;
use crate::policy::{Grant, Scope};

/// How a request ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Approved,
    #[default]
    Denied,
    Expired,
    Cancelled,
}

/// Gets the approval's scope, or `None` for a refusal. Called at most once, on any thread,
/// perhaps before [`Ask::ask`] returns; it must not block.
pub type Reply = Box<dyn FnOnce(Option<Scope>) + Send>;

/// Keeps a request alive. Dropping it before the reply cancels the request.
pub type Ticket = Box<dyn Send>;

pub trait Ask: Send + Sync {
    /// Asks the user for `grant`, without blocking. A grant for longer than [`Scope::Once`] is in
    /// force by the time of the reply. With nobody to ask, the reply is an immediate refusal.
    /// The approval events are recorded here; the denial after a refusal is the caller's to record.
    fn ask(&self, grant: Grant, proc: Option<Proc>, reply: Reply) -> Ticket;

    /// As [`Self::ask`], for a call that [`Scope::Once`] cannot serve, so that it is not offered.
    fn ask_lasting(&self, grant: Grant, proc: Option<Proc>, reply: Reply) -> Ticket;
}

pub type Asker = Arc<dyn Ask>;
