//! What every part of a running session is started with.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::event::{Asker, Bus};
use crate::home::LinkedCaches;
use crate::observe::HostTmp;
use crate::policy::{Places, Policy, View};
use crate::redact::Redactor;
use crate::sandbox::Control;

#[derive(Clone)]
pub struct SessionContext {
    pub policy: Arc<Policy>,
    pub places: Places,
    /// Replaced whenever a path is granted, or a setting names one to protect.
    pub view: Arc<ArcSwap<View>>,
    pub protected: Arc<crate::protect::Refresher>,
    pub bus: Bus,
    /// Numbers the steps. Everything on `bus` passes through it.
    pub steps: Arc<crate::store::LiveSteps>,
    /// Saves what the session changes, unless undo is off.
    pub saver: Option<crate::undo::Saver>,
    pub asker: Asker,
    pub redactor: Redactor,
    pub control: Control,
    /// The host's caches, on a tier without mounts.
    pub caches: Option<Arc<LinkedCaches>>,
    /// Present if the observer serves the session's entries in the host's `/tmp`.
    pub host_tmp: Option<Arc<HostTmp>>,
    /// Ends the session at once with exit code 125, for a part that it cannot go on without.
    pub fail: crate::store::Waker,
}
