//! The plan: plain data that says how to build one sandbox. The same value is printed by
//! `--dry-run`, summed up in the log, and executed.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::kernel::KernelFeatures;
use super::quotas::{self, EnforcedQuota};
use super::raw_path;

use crate::policy::{Capabilities, Entry, Exposure, Policy, Tier};
use crate::sys::trace::Filter;

/// Where this program is found inside, for the commands that call back to it.
pub const OWN_PROGRAM: &str = "/run/vetto/vetto";
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Only for display. What is done follows from `capabilities`.
    pub tier: Tier,
    pub capabilities: Capabilities,
    /// The mounts, parents first. None without namespaces.
    pub steps: Vec<Step>,
    pub rules: Vec<LandlockRule>,
    pub landlock_abi: u32,

    pub wait_killable: bool,
    pub quotas: Vec<EnforcedQuota>,
    pub launch: Launch,
}

/// The command, and what it starts with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    #[serde(with = "raw_path")]
    pub program: PathBuf,
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    #[serde(with = "raw_path")]
    pub cwd: PathBuf,
    /// Which standard streams are on the terminal that is opened inside.
    pub on_terminal: [bool; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    #[serde(with = "raw_path")]
    pub at: PathBuf,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Bind {
        #[serde(with = "raw_path")]
        from: PathBuf,
        mode: BindMode,
    },
    /// Reads come from `lower`, and writes go to `upper`.
    Overlay {
        #[serde(with = "raw_path")]
        lower: PathBuf,
        #[serde(with = "raw_path")]
        upper: PathBuf,
        #[serde(with = "raw_path")]
        work: PathBuf,
    },
    Tmpfs {
        size: Option<u64>,
    },
    Devpts,
    Link(#[serde(with = "raw_path")] PathBuf),
    /// A read-only file with this content, over what is there.
    Cover(#[serde(with = "super::raw_bytes")] Vec<u8>),
    /// A read-only file with this content, whether or not anything is there.
    File(#[serde(with = "super::raw_bytes")] Vec<u8>),
    /// An empty, unreadable file or folder over what is there.
    Hide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BindMode {
    ReadOnly,
    Writable,
    Device,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LandlockRule {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub right: Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Right {
    Read,
    Write,
    /// Write access without the right to list the folder.
    WriteUnlisted,
}

impl Plan {
    /// `home` has the mounts that make up the private home.
    pub fn new(
        policy: &Policy,
        entries: &[Entry],
        home: Vec<Step>,
        kernel: &KernelFeatures,
        cgroup: Option<&Cgroup>,
        launch: Launch,
    ) -> Self {
        let capabilities = policy.capabilities();
        let (steps, rules) = if capabilities.mounts {
            (mounts(policy, entries, home, kernel), rules_over_mounts(policy))
        } else if capabilities.confines_files {
            (Vec::new(), landlock_rules(entries))
        } else {
            (Vec::new(), Vec::new())
        };
        Self {
            tier: policy.tier,
            capabilities,
            steps,
            rules,
            landlock_abi: kernel.landlock_abi,

            wait_killable: kernel.wait_killable,
            quotas: quotas::assign(&policy.limits, kernel, |quota| {
                cgroup.is_some_and(|cgroup| cgroup.enforces(quota))
            }),
            launch,
        }
    }

    /// Lets the sandbox write to these files and folders, wherever they are moved.
    pub fn allow_writing(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.rules.extend(paths.into_iter().map(|path| LandlockRule::new(path, Right::Write)));
    }

    /// Whether a Landlock domain is made. Version 1 cannot allow a rename between folders, which
    /// ordinary work needs, so it is used only where there is no other file policy.
    pub fn uses_landlock(&self) -> bool {
        let least = if self.capabilities.mounts {
            2
        } else if self.capabilities.confines_files {
            1
        } else {
            KernelFeatures::SCOPES_ABI
        };
        self.landlock_abi >= least
    }

    pub fn filter(&self) -> Filter {
        Filter::new(self.capabilities.own_pids, self.capabilities.intercepts_calls)
            .signals_scoped(self.landlock_abi >= KernelFeatures::SCOPES_ABI)
            .wait_killable(self.wait_killable)
    }

    /// The mechanisms that enforce the sandbox and its quotas, in a few words each.
    pub fn mechanisms(&self) -> Vec<String> {
        let namespaces = self
            .capabilities
            .mounts
            .then(|| "user, mount, PID, IPC, UTS and network namespaces".to_owned());
        let only =
            if self.capabilities.confines_files { "" } else { " for signals and abstract sockets" };
        let landlock =
            self.uses_landlock().then(|| format!("Landlock ABI {}{only}", self.landlock_abi));
        let always = ["no capabilities", "no_new_privs", "seccomp"].map(str::to_owned);
        let quotas = self.quotas.iter().map(EnforcedQuota::to_string);
        namespaces.into_iter().chain(landlock).chain(always).chain(quotas).collect()
    }
}

fn mounts(
    policy: &Policy,
    entries: &[Entry],
    home: Vec<Step>,
    kernel: &KernelFeatures,
) -> Vec<Step> {
    let links = [
        ("/dev/ptmx", "pts/ptmx"),
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "/proc/self/fd/0"),
        ("/dev/stdout", "/proc/self/fd/1"),
        ("/dev/stderr", "/proc/self/fd/2"),
        ("/var/run", "../run"),
    ];
    let mut steps = vec![Step::new("/dev/pts", Action::Devpts)];
    steps.extend(DEVICES.map(|device| Step::bind(device, device, BindMode::Device)));
    steps.extend(links.map(|(at, target)| Step::new(at, Action::Link(target.into()))));
    steps.extend(TEMPORARY.map(|at| Step::new(at, Action::Tmpfs { size: policy.limits.disk })));
    steps.push(Step::bind(&kernel.own_program, OWN_PROGRAM, BindMode::ReadOnly));
    steps.extend(home);
    for entry in entries {
        // A mount point is never made in the project; a file in the session's own home needs one.
        let in_own_home =
            entry.path.starts_with(&policy.home) && !entry.path.starts_with(&policy.project);
        steps.push(match &entry.exposure {
            Exposure::StandIn(content) if in_own_home => {
                Step::new(&entry.path, Action::File(content.clone()))
            }
            _ => Step::for_entry(entry),
        });
    }
    steps.extend(super::names::steps(&kernel.hostname));
    // Stable, so that of two steps at one path the later lies on top.
    steps.sort_by(|a, b| a.at.cmp(&b.at));
    steps
}

/// Landlock's rules when the mounts are the file policy. They allow all of `/`, because a later
/// grant can only be mounted where a rule already spans its parent. The rules beneath `/` add no
/// right: they only end the kernel's search for a rule sooner.
fn rules_over_mounts(policy: &Policy) -> Vec<LandlockRule> {
    let writable = [Path::new("/"), Path::new("/tmp"), &policy.home, &policy.project];
    writable
        .map(|path| LandlockRule::new(path, Right::Write))
        .into_iter()
        .chain([LandlockRule::new("/usr", Right::Read)])
        .collect()
}

fn landlock_rules(entries: &[Entry]) -> Vec<LandlockRule> {
    let mut rules = vec![
        LandlockRule::new("/proc", Right::Read),
        LandlockRule::new("/dev/shm", Right::WriteUnlisted),
    ];
    rules.extend(DEVICES.map(|device| LandlockRule::new(device, Right::Write)));
    rules.extend(entries.iter().filter_map(|entry| match entry.exposure {
        Exposure::Read => Some(LandlockRule::new(&entry.path, Right::Read)),
        Exposure::Write | Exposure::Device => Some(LandlockRule::new(&entry.path, Right::Write)),
        Exposure::Link(_) | Exposure::StandIn(_) | Exposure::Hidden => None,
    }));
    rules
}

impl LandlockRule {
    fn new(path: impl Into<PathBuf>, right: Right) -> Self {
        Self { path: path.into(), right }
    }
}

impl Step {
    pub fn new(at: impl Into<PathBuf>, action: Action) -> Self {
        Self { at: at.into(), action }
    }

    pub fn bind(from: impl Into<PathBuf>, at: impl Into<PathBuf>, mode: BindMode) -> Self {
        Self::new(at, Action::Bind { from: from.into(), mode })
    }

    /// The step that makes a path appear as `entry` says.
    pub fn for_entry(entry: &Entry) -> Self {
        let path = &entry.path;
        match &entry.exposure {
            Exposure::Read => Self::bind(path, path, BindMode::ReadOnly),
            Exposure::Write => Self::bind(path, path, BindMode::Writable),
            Exposure::Device => Self::bind(path, path, BindMode::Device),
            Exposure::Link(target) => Self::new(path, Action::Link(target.clone())),
            Exposure::StandIn(content) => Self::new(path, Action::Cover(content.clone())),
            Exposure::Hidden => Self::new(path, Action::Hide),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.at.display();
        match &self.action {
            Action::Bind { from, mode } => {
                let mode = match mode {
                    BindMode::ReadOnly => "read-only",
                    BindMode::Writable => "writable",
                    BindMode::Device => "as a device",
                };
                write!(f, "mount {at} {mode}")?;
                if *from == self.at { Ok(()) } else { write!(f, " from {}", from.display()) }
            }
            Action::Overlay { upper, .. } => {
                write!(f, "mount {at} with its changes in {}", upper.display())
            }
            Action::Tmpfs { .. } => write!(f, "mount a private {at}"),
            Action::Devpts => write!(f, "mount private terminals at {at}"),
            Action::Link(target) => write!(f, "link {at} to {}", target.display()),
            Action::Cover(_) | Action::File(_) => write!(f, "cover {at} with a stand-in"),
            Action::Hide => write!(f, "hide {at}"),
        }
    }
}

/// A line for each thing done. It has the variables' names but not their values.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |f: &mut fmt::Formatter<'_>, text: String| {
            writeln!(f, "{}", crate::redact::escape(&text))
        };
        writeln!(f, "tier {}: {}", self.tier, self.mechanisms().join("; "))?;
        self.steps.iter().try_for_each(|step| line(f, step.to_string()))?;
        // With mounts, the rules only span them, and say nothing of the policy.
        if !self.capabilities.mounts {
            for rule in &self.rules {
                let right = if rule.right == Right::Read { "reading" } else { "writing" };
                line(f, format!("allow {right} {}", rule.path.display()))?;
            }
        }
        let names: Vec<_> =
            self.launch.env.iter().map(|(name, _)| name.to_string_lossy()).collect();
        line(f, format!("pass the variables {}", names.join(" ")))?;
        line(f, format!("run {} in {}", self.launch.program.display(), self.launch.cwd.display()))
    }
}
