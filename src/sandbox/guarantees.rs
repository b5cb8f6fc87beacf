//! What each tier and observation level guarantees. The snapshot, the downgrades, the question
//! before a lower tier and the table in docs/security.md all come from this one list.

use std::path::Path;

use super::kernel::KernelFeatures;
use crate::event::meta::{Capability, Downgrade, Standing};
use crate::policy::{Observation, Tier};

/// What provides a guarantee on one tier.
#[derive(Clone, Copy)]
enum By {
    Kernel(&'static str),
    /// Only with full observation.
    Observer,
    Reaper,
    Nothing,
}
use By::{Kernel, Nothing, Observer, Reaper};

pub struct Guarantee {
    pub name: &'static str,
    pub promise: &'static str,
    /// On `full`, `fs-only` and `seccomp`.
    by: [By; 3],
}

const MOUNTS: By = Kernel("the mount namespace");
const LANDLOCK: By = Kernel("Landlock");
const SECCOMP: By = Kernel("seccomp");
const NETWORK: By = Kernel("the network namespace");

const fn guarantee(name: &'static str, promise: &'static str, by: [By; 3]) -> Guarantee {
    Guarantee { name, promise, by }
}

pub const GUARANTEES: &[Guarantee] = &[
    guarantee(
        "files",
        "Files outside the policy cannot be read or written",
        [MOUNTS, LANDLOCK, Nothing],
    ),
    guarantee(
        "file-names",
        "Files outside the policy cannot be found with stat",
        [MOUNTS, Nothing, Nothing],
    ),
    guarantee(
        "file-modes",
        "Files outside the policy keep their modes and times",
        [MOUNTS, Observer, Nothing],
    ),
    guarantee("secrets", "Secret files in the project cannot be read", [MOUNTS, Observer, Nothing]),
    guarantee(
        "new-secrets",
        "Secrets that the host makes or replaces later cannot be read",
        [Observer, Observer, Nothing],
    ),
    guarantee(
        "hooks",
        "Git hooks and other files that the host runs cannot be changed",
        [MOUNTS, Observer, Nothing],
    ),
    guarantee(
        "new-hooks",
        "New or replaced files that the host would run cannot be written",
        [Observer, Observer, Nothing],
    ),
    guarantee(
        "environment",
        "The host's other variables cannot be read",
        [Kernel("the PID namespace"), LANDLOCK, Nothing],
    ),
    guarantee(
        "network",
        "Connections reach only allowed hosts and ports",
        [NETWORK, SECCOMP, SECCOMP],
    ),
    guarantee(
        "host-sockets",
        "The host's Unix sockets outside the policy are out of reach",
        [MOUNTS, SECCOMP, Nothing],
    ),
    guarantee(
        "listeners",
        "Servers inside are reachable only when published",
        [NETWORK, Nothing, Nothing],
    ),
    guarantee(
        "processes",
        "Other processes cannot be signalled or traced",
        [Kernel("the PID namespace"), Kernel("Landlock and seccomp"), Nothing],
    ),
    guarantee(
        "system-calls",
        "Namespaces, mounts, bpf and keyrings are refused",
        [SECCOMP, SECCOMP, SECCOMP],
    ),
    guarantee(
        "cleanup",
        "No process outlives the session",
        [Kernel("the PID namespace"), Reaper, Reaper],
    ),
    guarantee(
        "file-record",
        "File activity and file denials are recorded",
        [Observer, Observer, Nothing],
    ),
    guarantee(
        "process-record",
        "Every process and refused system call is recorded",
        [Observer, Observer, Observer],
    ),
];

impl Guarantee {
    /// Whether the guarantee is enforced, observed or absent, and by which mechanism.
    pub fn standing(&self, tier: Tier, observe: Observation) -> (Standing, &'static str) {
        let [full, fs_only, seccomp] = self.by;
        let by = match tier {
            Tier::Full => full,
            Tier::FsOnly => fs_only,
            Tier::Seccomp => seccomp,
        };
        match by {
            Kernel(mechanism) => (Standing::Enforced, mechanism),
            Observer if observe == Observation::Full => {
                (Standing::Observed, "seccomp notifications and ptrace")
            }
            Observer => (Standing::NoSignal, "needs full observation"),
            Reaper => (Standing::Observed, "a reaper process"),
            Nothing => (Standing::NoSignal, "not on this tier"),
        }
    }
}

pub fn capabilities(tier: Tier, observe: Observation) -> Vec<Capability> {
    let capability = |guarantee: &Guarantee| {
        let (standing, evidence) = guarantee.standing(tier, observe);
        Capability { name: guarantee.name.into(), standing, evidence: evidence.into() }
    };
    GUARANTEES.iter().map(capability).collect()
}

/// The guarantees that are weaker at `to` than at `from`, a line each.
pub fn losses(from: (Tier, Observation), to: (Tier, Observation)) -> Vec<String> {
    let loss = |guarantee: &Guarantee| {
        let now = guarantee.standing(to.0, to.1).0;
        let state = if now == Standing::Observed { " (now only watched)" } else { "" };
        (now != guarantee.standing(from.0, from.1).0)
            .then(|| format!("{}{state}", guarantee.promise))
    };
    GUARANTEES.iter().filter_map(loss).collect()
}

/// Each respect in which a session has less than full protection. `cause` is why the host forced
/// that, if it did.
pub fn downgrades(
    tier: Tier,
    observe: Observation,
    kernel: &KernelFeatures,
    cause: Option<&str>,
) -> Vec<Downgrade> {
    let cause = cause.unwrap_or("the user chose it");
    let abi = kernel.landlock_abi;
    let landlock = [
        (
            Tier::Full,
            2,
            "Landlock as a second layer behind the mounts, since this version breaks renames",
        ),
        (Tier::FsOnly, 2, "Files can be renamed and linked between folders"),
        (Tier::FsOnly, 3, "Files outside the policy cannot be truncated"),
    ];
    let landlock = landlock
        .iter()
        .filter(|&&(on, since, _)| on == tier && abi < since)
        .map(|loss| loss.2.to_owned());
    let best = (Tier::Full, Observation::Full);
    let all = [
        ("tier", "full", tier.to_string(), losses(best, (tier, best.1)), cause),
        (
            "observation",
            "full",
            observe.to_string(),
            losses((tier, best.1), (tier, observe)),
            cause,
        ),
        (
            "landlock",
            "ABI 3 or later",
            format!("ABI {abi}"),
            landlock.collect(),
            "this kernel's Landlock is older",
        ),
    ];
    let downgraded = all.into_iter().filter(|(_, _, _, lost, _)| !lost.is_empty());
    downgraded
        .map(|(capability, requested, in_force, lost, cause)| Downgrade {
            capability: capability.into(),
            requested: requested.into(),
            in_force: in_force.into(),
            lost: lost.into_iter().map(Into::into).collect(),
            cause: cause.into(),
        })
        .collect()
}

/// What the mounts lose in `folder`, where they cover only one spelling of a name.
pub fn letter_case(folder: &Path, observe: Observation) -> Downgrade {
    let state = if observe == Observation::Full { " (now only watched)" } else { "" };
    let in_folder = GUARANTEES.iter().filter(|it| matches!(it.name, "secrets" | "hooks"));
    Downgrade {
        capability: "letter case".into(),
        requested: "covered by mounts".into(),
        in_force: "not covered by mounts".into(),
        lost: in_folder.map(|it| format!("{}{state}", it.promise).into()).collect(),
        cause: format!("the file system of {} ignores letter case", folder.display()).into(),
    }
}
