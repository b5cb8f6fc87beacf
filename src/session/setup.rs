//! What is resolved before anything starts: the places, the host and the policy.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::{Downgrade, Error, Options};
use crate::agent::{self, Applied, Preset};
use crate::event::meta::VerificationResult;
use crate::policy::{self, Capabilities, Observation, Places, Policy, Resolved, Tier};
use crate::redact::Redactor;
use crate::sandbox::{KernelFeatures, Sandbox, StepError, guarantees};
use crate::store::history;

#[derive(Clone)]
pub struct Setup {
    pub options: Options,
    pub places: Places,
    pub kernel: KernelFeatures,
    pub policy: Policy,
    /// What the user should know before the session starts.
    pub notes: Vec<String>,
    pub(super) requested: Policy,
    pub(super) preset: Option<Preset>,
    pub redactor: Redactor,
    /// What `--verify` found, for this session's record.
    pub verified: Vec<VerificationResult>,
    pub(super) command: Vec<OsString>,
    pub(super) program: PathBuf,
    /// The host's environment.
    pub(super) variables: Vec<(OsString, OsString)>,
    /// Whether someone can be asked.
    pub(super) attended: bool,
    /// Why the host gives less than was asked for, once the user has agreed to that.
    pub(super) lowered_by: Option<String>,
    head_start: Arc<Mutex<Option<HeadStart>>>,
}

/// A helper for the likely tier, started while the policy is still being read.
type HeadStart = (Tier, JoinHandle<Result<Sandbox, StepError>>);

impl Setup {
    pub fn new(options: Options, command: Vec<OsString>, attended: bool) -> Result<Self, Error> {
        let likely = options.policy.flags.tier.unwrap_or_default();
        let capabilities = Capabilities::of(likely, Observation::Full);
        let spawn = || std::thread::Builder::new().spawn(move || Sandbox::spawn(capabilities)).ok();
        let head_start = (!options.dry_run).then(spawn).flatten();
        let places = Places::find()?;
        let redactor = Redactor::default();
        let variables = Vec::from_iter(std::env::vars_os());
        for (name, value) in &variables {
            redactor.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        // First, since a killed session may have left a policy file of its own making.
        let mut swept = Vec::new();
        if !options.dry_run {
            swept.extend(super::view::recover(&places)?);
            swept.extend(super::undo::finish_interrupted(&places)?);
        }
        let mut resolved = policy::resolve(&options.policy, &places, attended)?;
        let Applied { preset, program } = agent::apply(&mut resolved, &places, &command)?;
        let Resolved { requested, effective: mut policy, notes, .. } = resolved;
        if policy.limits.auto_timeout {
            let past = history::durations(&places.vetto_home, &places.project);
            policy.limits.timeout = Some(automatic_timeout(past));
        }
        let name =
            || command.first().map(|name| name.to_string_lossy().into_owned()).unwrap_or_default();
        let program = program.ok_or_else(|| Error::NotFound(name()))?;
        let kernel = KernelFeatures::probe()?;
        Ok(Self {
            options,
            places,
            kernel,
            policy,
            notes: [swept, notes].concat(),
            requested,
            preset,
            redactor,
            verified: Vec::new(),
            command,
            program,
            variables,
            attended,
            lowered_by: None,
            head_start: Arc::new(Mutex::new(head_start.map(|helper| (likely, helper)))),
        })
    }

    /// For the commands that try the sandbox with vetto's own program in it.
    pub fn for_own_program(options: Options) -> Result<Self, Error> {
        Self::new(options, vec![std::env::current_exe()?.into()], false)
    }

    /// What `downgrade` loses against the policy, a line each, and the secret files that the kernel would not hide.
    pub fn cost_of(&self, downgrade: &Downgrade) -> Result<(Vec<String>, Vec<PathBuf>), Error> {
        let asked = &self.policy;
        let losses =
            guarantees::losses((asked.tier, asked.observe), (downgrade.tier, downgrade.observe));
        let policy = Policy { tier: downgrade.tier.max(Tier::FsOnly), ..asked.clone() };
        let view = super::view::build(&policy, &self.places, &self.redactor)?;
        let exposed = view.findings.masked.iter().filter(|masked| {
            !masked.enforced || !Capabilities::of(downgrade.tier, downgrade.observe).confines_files
        });
        Ok((losses, exposed.map(|masked| masked.path.clone()).collect()))
    }

    /// Goes on with less than was asked for. Only for a loss that the user has agreed to.
    pub fn accept(&mut self, downgrade: &Downgrade) {
        self.policy.tier = downgrade.tier;
        self.policy.observe = downgrade.observe;
        self.lowered_by = Some(downgrade.cause.cause.clone());
    }

    /// Starts the helper, unless the host is already known to lack something.
    pub(super) fn spawn(&self) -> Result<Sandbox, Error> {
        let (tier, can) = (self.policy.tier, self.policy.capabilities());
        if can.confines_files {
            self.kernel.require_landlock().map_err(|cause| self.downgrade(cause, Tier::Seccomp))?;
        }
        if !can.own_network {
            self.kernel.require_listener()?;
        }
        if can.intercepts_calls {
            self.kernel
                .require_full_observation(can.own_pids)
                .map_err(|cause| self.downgrade(cause, tier))?;
        }
        let head_start = self.head_start.lock().ok().and_then(|mut unused| unused.take());
        let helper = head_start
            .filter(|(likely, _)| *likely == tier)
            .and_then(|(_, helper)| helper.join().ok());
        Ok(helper.unwrap_or_else(|| Sandbox::spawn(self.policy.capabilities()))?)
    }

    /// Waits for the helper's namespaces.
    pub(super) fn await_namespaces(&self, sandbox: &Sandbox) -> Result<(), Error> {
        sandbox.available().map_err(|cause| match self.policy.tier {
            Tier::Full => self.downgrade(self.kernel.explain(cause), Tier::FsOnly),
            _ => cause.into(),
        })
    }

    fn downgrade(&self, cause: StepError, tier: Tier) -> Error {
        let can = Capabilities::of(tier, Observation::Full);
        if !can.own_network && self.kernel.require_listener().is_err() {
            // That tier cannot start either.
            return cause.into();
        }
        let most = if self.kernel.require_full_observation(can.own_pids).is_ok() {
            Observation::Full
        } else {
            Observation::Partial
        };
        Error::Unavailable(Box::new(Downgrade {
            cause,
            tier,
            observe: self.policy.observe.min(most),
        }))
    }
}

/// Twice the 95th percentile of the project's past sessions, and at least five minutes.
fn automatic_timeout(mut seconds: Vec<u64>) -> u64 {
    seconds.sort_unstable();
    let rank = (seconds.len() * 95).div_ceil(100);
    seconds[..rank].last().map_or(0, |percentile| percentile.saturating_mul(2)).max(300)
}

#[cfg(test)]
mod tests {
    use super::automatic_timeout;

    #[test]
    fn the_automatic_timeout_ignores_outliers_and_has_a_floor() {
        assert_eq!(automatic_timeout(vec![]), 300);
        assert_eq!(automatic_timeout(vec![10, 20]), 300);
        assert_eq!(automatic_timeout((1..=100).rev().map(|n| n * 10).collect()), 1900);
    }
}
