//! Everything that the plan needs: the view of the files, the private home and the environment.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::network::{Network, Prepared};
use super::{Error, Setup};
use crate::agent;
use crate::home::{Home, Mount};
use crate::policy::{Grant, Observation, Places, Scan, Source, Sourced, Tier, View};
use crate::redact::escape;
use crate::sandbox::Cgroup;
use crate::sandbox::plan::{Action, BindMode, Launch, Plan, Step};
use crate::secrets::Servers;

pub struct Staged {
    pub view: View,
    pub plan: Plan,
    pub home: Home,
    pub network: Prepared,
    pub cgroup: Option<Cgroup>,
}

impl Setup {
    /// The plan that [`Setup::start`] would execute, as text, and what the user should know of it.
    /// Its private home is made in a temporary folder, so that `$VETTO_HOME` stays as it is.
    pub fn plan(&self) -> Result<(String, Vec<String>), Error> {
        let scratch =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let places = Places { vetto_home: scratch.path().canonicalize()?, ..self.places.clone() };
        let Staged { plan, view, .. } = self.stage_in(&places, [false; 3])?;
        let [made, meant] = [&places, &self.places].map(|it| it.vetto_home.to_string_lossy());
        Ok((plan.to_string().replace(&*made, &escape(&meant)), view.findings.notes))
    }

    /// Builds a sandbox of `tier` up to the command's exec, and drops it. Returns the mechanisms that would enforce it.
    pub fn rehearse(&self, tier: Tier) -> Result<Vec<String>, Error> {
        let mut setup = self.clone();
        (setup.policy.tier, setup.policy.observe) = (tier, Observation::Off);
        let sandbox = setup.spawn()?;
        setup.await_namespaces(&sandbox)?;
        let staged = setup.stage([true; 3])?;
        let launched = sandbox.begin(&staged.plan, &[]).and_then(|()| sandbox.launched()).map(drop);
        drop(sandbox);
        // Otherwise the private home would look like that of a killed session.
        staged.home.release()?;
        launched?;
        Ok(staged.plan.mechanisms())
    }

    pub(super) fn stage(&self, on_terminal: [bool; 3]) -> Result<Staged, Error> {
        self.stage_in(&self.places, on_terminal)
    }

    /// The private home is kept in the `$VETTO_HOME` of `stored`.
    fn stage_in(&self, stored: &Places, on_terminal: [bool; 3]) -> Result<Staged, Error> {
        let (policy, preset) = (&self.policy, self.preset.as_ref());
        let caches = agent::Caches::find(preset, policy, &self.places);
        let mut seen = policy.clone();
        if !policy.capabilities().mounts {
            // Without mounts, commands that call back to vetto run it where it is installed.
            seen.read
                .push(Sourced { value: self.kernel.own_program.clone(), source: Source::Default });
            caches.make_readable(&mut seen);
        }
        let mut view = super::view::build(&seen, &self.places, &self.redactor)?;
        let servers = Servers::find(&view, &self.variables, &self.redactor);
        for file in servers.settings.authorities.iter().filter(|file| file.is_file()) {
            // Tools read the authorities that their settings name. A denied file stays denied.
            if !view.is_exposed(file) {
                let grant = Grant::Read(file.clone());
                view = super::view::widen(&view, &grant, &self.redactor).unwrap_or(view);
            }
        }
        let home = Home::prepare(policy, preset, stored, view.entries(), caches, &self.redactor)
            .map_err(Error::part)?;

        let mut network = Network::prepare(policy, preset, &self.places, servers, &self.redactor)?;
        let mut steps = home_steps(&home, &policy.home);
        steps.extend(network.place_trust_files(home.temporary())?);
        if let Some(temporary) = home.temporary() {
            let mut scan = Scan::resume(&view);
            scan.redirect(home.folder(), temporary);
            view = scan.finish()?;
        }
        let mut env = policy.environment(self.variables.iter().cloned());
        network.environment(&mut env);
        home.environment(&mut env);

        let argv = agent::command_line(preset, &self.command);
        let launch = Launch {
            program: self.program.clone(),
            argv,
            env,
            cwd: self.places.cwd.clone(),
            on_terminal,
        };
        let cgroup = Cgroup::create(&policy.limits);
        let plan = Plan::new(policy, view.entries(), steps, &self.kernel, cgroup.as_ref(), launch);
        Ok(Staged { view, plan, home, network, cgroup })
    }
}

/// The mounts that put the private home at `at`.
fn home_steps(home: &Home, at: &Path) -> Vec<Step> {
    let beneath = home.mounts().iter().cloned().map(|mount| match mount {
        Mount::Bind { from, to } => Step::bind(from, to, BindMode::Writable),
        Mount::Overlay { lower, upper, work, to } => {
            Step::new(to, Action::Overlay { lower, upper, work })
        }
    });
    [Step::bind(home.folder(), at, BindMode::Writable)].into_iter().chain(beneath).collect()
}
