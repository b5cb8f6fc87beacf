//! An event's `type` and `meta`, and the decision, severity and evidence tier derived from them.

use std::sync::Arc;

use serde::Serialize;

use super::field::{Field, Forbidden, Json, Operational};
use super::meta::*;
use super::{Decision, Draft, Evidence, Outcome, Proc, Severity};
use crate::policy::Access;
use crate::redact::Redactor;

macro_rules! bodies {
    ($($name:literal => $variant:ident($meta:ty),)*) => {
        /// An event's `type` with its `meta`. Serializes as the `meta` alone.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Body {
            $($variant($meta),)*
            /// A type that this version does not know, kept as it came.
            #[serde(serialize_with = "meta_alone")]
            Unknown(Operational, Json),
        }

        impl Body {
            /// The event's `type`.
            pub fn kind(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $name,)*
                    Self::Unknown(kind, _) => kind.as_str(),
                }
            }

            /// Reads the JSON text `meta` as that of an event of type `kind`.
            pub fn parse(kind: &str, meta: &str) -> serde_json::Result<Self> {
                match kind {
                    $($name => serde_json::from_str(meta).map(Self::$variant),)*
                    _ => serde_json::from_str(meta).map(|meta| Self::Unknown(kind.into(), meta)),
                }
            }

            /// Each known type with the schema of its `meta`.
            pub fn schemas(generator: &mut schemars::SchemaGenerator) -> Vec<(&'static str, schemars::Schema)> {
                vec![$(($name, generator.subschema_for::<$meta>())),*]
            }
        }

        impl Field for Body {
            fn scrub(&mut self, redactor: &Redactor) -> Result<(), Forbidden> {
                match self {
                    $(Self::$variant(meta) => meta.scrub(redactor),)*
                    Self::Unknown(kind, meta) => kind.scrub(redactor).and(meta.scrub(redactor)),
                }
            }
        }
    };
}

// To add an event type: declare its fields in `meta`, list it here, and describe it in
// `state::describe`. `RowTags::of_type` puts it under a filter, and `SessionState::apply` counts it.
bodies! {
    "session_started" => SessionStarted(SessionStarted),
    "policy_snapshot" => PolicySnapshot(Arc<PolicySnapshot>),
    "backend_selected" => BackendSelected(BackendSelected),
    "prelaunch_check" => PrelaunchCheck(PrelaunchCheck),
    "enforcement_constructed" => EnforcementConstructed(EnforcementConstructed),
    "capability_downgrade" => CapabilityDowngrade(Downgrade),
    "backend_error" => BackendError(BackendError),
    "secret_masked" => SecretMasked(SecretMasked),
    "verification_result" => VerificationResult(VerificationResult),
    "notice" => Notice(Notice),
    "child_started" => ChildStarted(ChildStarted),
    "exec_observed" => ExecObserved(Exec),
    "child_exited" => ChildExited(ChildExited),
    "file_observed" => FileObserved(FileObserved),
    "files_observed" => FilesObserved(FilesObserved),
    "prompt_submitted" => PromptSubmitted(PromptSubmitted),
    "step_started" => StepStarted(StepStarted),
    "step_changed" => StepChanged(Arc<StepChanged>),
    "steps_undone" => StepsUndone(StepsUndone),
    "undo_status" => UndoStatus(UndoStatus),
    "fs_denial" => FsDenial(Denial),
    "secret_denial" => SecretDenial(Denial),
    "syscall_denial" => SyscallDenial(Denial),
    "net_denial" => NetDenial(Denial),
    "net_request" => NetRequest(NetRequest),
    "dns_resolved" => DnsResolved(DnsResolved),
    "net_egress" => NetEgress(NetEgress),
    "quota_exceeded" => QuotaExceeded(QuotaExceeded),
    "approval_requested" => ApprovalRequested(ApprovalRequested),
    "approval_resolved" => ApprovalResolved(ApprovalResolved),
    "change_held" => ChangeHeld(ChangeHeld),
    "screen_checkpoint" => ScreenCheckpoint(ScreenCheckpoint),
    "events_lost" => EventsLost(EventsLost),
    "events_counted" => EventsCounted(EventsCounted),
    "redaction_drop" => RedactionDrop(RedactionDrop),
    "session_timeout" => SessionTimeout(SessionTimeout),
    "cleanup_report" => CleanupReport(CleanupReport),
    "session_ended" => SessionEnded(SessionEnded),
}

fn meta_alone<S: serde::Serializer>(
    _: &Operational,
    meta: &Json,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    meta.serialize(serializer)
}

impl Body {
    /// The `meta` of any `*_denial`.
    pub fn denial(&self) -> Option<&Denial> {
        match self {
            Self::FsDenial(denial)
            | Self::SecretDenial(denial)
            | Self::SyscallDenial(denial)
            | Self::NetDenial(denial) => Some(denial),
            _ => None,
        }
    }

    /// The access and the paths of a `file_observed` or a `files_observed`.
    pub fn observed_files(&self) -> Option<(Access, impl Iterator<Item = &Operational>)> {
        let (access, paths, new_name) = match self {
            Self::FileObserved(file) => {
                (file.access, std::slice::from_ref(&file.path), file.to.as_ref())
            }
            Self::FilesObserved(files) => (files.access, &files.paths[..], None),
            _ => return None,
        };
        Some((access.unwrap_or(Access::Unknown), paths.iter().chain(new_name)))
    }

    /// A draft of this event, attributed to `proc`.
    pub fn by(self, proc: impl Into<Option<Proc>>) -> Draft {
        Draft { body: self, proc: proc.into(), corr: None }
    }

    /// A `notice` of the given kind.
    pub fn notice(kind: &str, message: impl Into<String>) -> Self {
        Self::Notice(Notice {
            kind: kind.into(),
            message: message.into().into(),
            ..Notice::default()
        })
    }

    /// A `backend_error` in the given step.
    pub fn error(step: &str, cause: impl std::fmt::Display) -> Self {
        Self::BackendError(BackendError {
            step: step.into(),
            cause: cause.to_string().into(),
            fix: None,
        })
    }

    pub fn decision(&self) -> Option<Decision> {
        match self {
            _ if self.denial().is_some() => Some(Decision::Deny),
            Self::FileObserved(_) | Self::FilesObserved(_) | Self::NetRequest(_) => {
                Some(Decision::Allow)
            }
            Self::ApprovalResolved(answer) if answer.outcome == Outcome::Approved => {
                Some(Decision::Allow)
            }
            Self::RedactionDrop(dropped) => dropped.decision,
            _ => None,
        }
    }

    pub fn severity(&self) -> Severity {
        match self {
            _ if self.decision() == Some(Decision::Deny) => Severity::High,
            Self::BackendError(_) => Severity::High,
            Self::CleanupReport(cleanup) if cleanup.survivors > 0 => Severity::High,
            Self::VerificationResult(result) if result.verdict == ProbeVerdict::Fail => {
                Severity::High
            }
            Self::StepChanged(changed) if changed.is_destructive() => Severity::Medium,
            Self::ExecObserved(exec) if exec.force_push => Severity::Medium,
            Self::ChangeHeld(held) if !held.released => Severity::Medium,
            Self::CapabilityDowngrade(_)
            | Self::QuotaExceeded(_)
            | Self::EventsLost(_)
            | Self::RedactionDrop(_)
            | Self::SessionTimeout(_) => Severity::Medium,
            _ => Severity::Info,
        }
    }

    /// How far the event can be trusted. Anything read from a sandboxed process's memory is only
    /// `constrained`, since the process may have changed it afterwards.
    pub fn evidence(&self) -> Evidence {
        match self {
            Self::ExecObserved(_)
            | Self::FileObserved(_)
            | Self::FilesObserved(_)
            | Self::StepStarted(_)
            | Self::FsDenial(_)
            | Self::SecretDenial(_)
            | Self::ApprovalRequested(_)
            | Self::RedactionDrop(_) => Evidence::Constrained,
            Self::Unknown(..) => Evidence::SelfReport,
            _ => Evidence::HostFact,
        }
    }
}
