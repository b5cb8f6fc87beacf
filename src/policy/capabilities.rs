//! What a sandbox can do. Code asks this, and not which tier or level of observation is in force.

use super::{Observation, Policy, Tier};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Capabilities {
    /// It has its own mount namespace, so vetto can hide, substitute and add paths at any time.
    pub mounts: bool,
    /// It has its own network namespace, with a loopback that is not the host's.
    pub own_network: bool,
    /// It has its own PID namespace.
    pub own_pids: bool,
    /// The kernel keeps it from the files that the policy leaves out.
    pub confines_files: bool,
    /// vetto stops its calls on files and sockets, and can answer them.
    pub intercepts_calls: bool,
}

impl Capabilities {
    pub fn of(tier: Tier, observe: Observation) -> Self {
        let namespaces = tier == Tier::Full;
        Self {
            mounts: namespaces,
            own_network: namespaces,
            own_pids: namespaces,
            confines_files: tier != Tier::Seccomp,
            intercepts_calls: observe == Observation::Full,
        }
    }
}

impl Policy {
    pub fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.tier, self.observe)
    }
}
