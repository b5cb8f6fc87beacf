//! The events with which a session's record opens.

use std::sync::Arc;

use super::lifecycle::Lifecycle;
use super::record::{Begin, Record};
use super::{Error, Setup};
use crate::event::Body;
use crate::event::meta::{
    BackendSelected, EnforcementConstructed, PrelaunchCheck, SecretMasked, SessionStarted, Standing,
};
use crate::policy::View;
use crate::sandbox::guarantees;
use crate::sandbox::plan::Plan;

impl Setup {
    pub(super) fn begin_record(&self, lifecycle: &Arc<Lifecycle>) -> Result<Record, Error> {
        let (policy, kernel) = (&self.policy, &self.kernel);
        let argv: Vec<String> =
            self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let name = self.program.file_name().unwrap_or_default().to_string_lossy();
        let started = SessionStarted {
            version: crate::VERSION.into(),
            name: self.options.name.as_deref().map(Into::into),
            project: policy.project.as_path().into(),
            agent: policy.agent.as_deref().unwrap_or(&name).into(),
            argv0: argv.first().map_or("", String::as_str).into(),
            argc: argv.len() as u32,
            argv: policy
                .include_argv
                .then(|| self.redactor.redact_args(&argv).into_iter().map(Into::into).collect()),
            no_redact: self.options.no_redact,
            steps: true,
        };
        let backend = BackendSelected {
            tier: policy.tier,
            observation: Some(policy.observe),
            kernel: kernel.release.as_str().into(),
            arch: kernel.arch.as_str().into(),
            landlock_abi: kernel.landlock_abi,
        };
        let begin = Begin {
            vetto_home: &self.places.vetto_home,
            redactor: self.redactor.clone(),
            requested: &self.requested,
            effective: policy,
            preset: self.preset.as_ref(),
            started,
            capabilities: guarantees::capabilities(policy.tier, policy.observe),
            backend,
            outputs: self.options.outputs.clone(),
            on_change: lifecycle.on(Lifecycle::wake),
            on_failure: lifecycle.on(Lifecycle::fail),
        };
        Record::begin(begin).map_err(Error::part)
    }

    pub(super) fn prelaunch_check(&self, view: &View) -> Body {
        let found = &view.findings;
        Body::PrelaunchCheck(PrelaunchCheck {
            program: self.program.as_path().into(),
            files_scanned: found.files_scanned,
            secrets_found: found.masked.len() as u64,
            protected_paths: found.protected_files.len() as u64,
        })
    }

    /// The events that say what protects this session, and what does not.
    pub(super) fn in_force(&self, plan: &Plan, view: &View) -> Vec<Body> {
        let policy = &self.policy;
        let constructed = EnforcementConstructed {
            steps: (plan.steps.len() + plan.rules.len()) as u32,
            mechanisms: plan.mechanisms().into_iter().map(Into::into).collect(),
        };
        let mut downgrades = guarantees::downgrades(
            policy.tier,
            policy.observe,
            &self.kernel,
            self.lowered_by.as_deref(),
        );
        let caseless = view.findings.uncovered_spellings.iter().filter(|_| view.has_mounts());
        downgrades.extend(caseless.map(|folder| guarantees::letter_case(folder, policy.observe)));
        let watched = if policy.capabilities().intercepts_calls {
            Standing::Observed
        } else {
            Standing::NoSignal
        };
        let masked = view.findings.masked.iter().map(move |masked| SecretMasked {
            path: masked.path.as_path().into(),
            rule: masked.rule.value.as_str().into(),
            source: masked.rule.source,
            standing: if masked.enforced { Standing::Enforced } else { watched },
        });
        let notes = self.notes.iter().chain(&view.findings.notes);
        std::iter::once(Body::EnforcementConstructed(constructed))
            .chain(downgrades.into_iter().map(Body::CapabilityDowngrade))
            .chain(masked.map(Body::SecretMasked))
            .chain(notes.map(|note| Body::notice("policy", note)))
            .chain(self.verified.iter().cloned().map(Body::VerificationResult))
            .collect()
    }
}
