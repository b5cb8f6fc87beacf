//! An event in one line of words, the same in the pane, in `events` and in reports.

use std::fmt::{self, Display};
use std::time::Duration;

use super::{Tone, bytes, duration, endpoint, join, number, plural, target, word};
use crate::event::meta::{Denial, ProbeVerdict, Standing, UndoLevel};
use crate::event::{Body, Decision, Event, Operational, Outcome, Sensitive};
use crate::policy::Access;

/// The parts of the line. All text is escaped already.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// One word of at most eight letters, in capitals for an alarm.
    pub verb: &'static str,
    /// The path, host, program or the like.
    pub target: String,
    pub note: String,
    pub tone: Tone,
}

impl Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<8} {}", self.verb, self.target)?;
        if self.note.is_empty() { Ok(()) } else { write!(f, "  ({})", self.note) }
    }
}

fn line(verb: &'static str, tone: Tone, target: impl Display, note: impl Display) -> Description {
    Description { verb, target: target.to_string(), note: note.to_string(), tone }
}

/// Describes `event`, without its time and its process.
pub fn describe(event: &Event) -> Description {
    use Tone::*;
    let pid = event.proc.as_ref().map_or(0, |proc| proc.pid);
    match &event.body {
        Body::SessionStarted(started) => {
            let place = match started.project.as_str() {
                "" => String::new(),
                _ => format!("in {}", started.project),
            };
            line("session", Plain, command(&started.agent, &started.argv), place)
        }
        Body::PolicySnapshot(snapshot) => {
            line("policy", Dim, format!("{:.19}", snapshot.effective_hash), "")
        }
        Body::BackendSelected(selected) => {
            let watched = selected.observation.map(|level| format!("observation {level}"));
            line(
                "backend",
                Dim,
                event.backend.clone().unwrap_or_default(),
                watched.unwrap_or_default(),
            )
        }
        Body::PrelaunchCheck(check) => {
            let found = format!("{} found", plural(check.secrets_found, "secret"));
            line("scanned", Dim, plural(check.files_scanned, "file"), found)
        }
        Body::EnforcementConstructed(built) => line("enforced", Good, join(&built.mechanisms), ""),
        Body::CapabilityDowngrade(loss) => {
            let what = format!("{}: {}", loss.capability, loss.in_force);
            line("degraded", Warn, what, format!("lost: {}", join(&loss.lost)))
        }
        Body::BackendError(error) => line("ERROR", Bad, &error.step, &error.cause),
        Body::SecretMasked(masked) => {
            let tone = if masked.standing == Standing::Enforced { Dim } else { Warn };
            line("masked", tone, &masked.path, word(&masked.standing))
        }
        Body::VerificationResult(result) => match result.verdict {
            ProbeVerdict::Pass => line("verified", Good, &result.probe, &result.evidence),
            ProbeVerdict::Fail => line("FAILED", Bad, &result.probe, &result.evidence),
            ProbeVerdict::Inconclusive => line("unproven", Warn, &result.probe, &result.evidence),
        },
        Body::Notice(notice) => line("notice", Plain, &notice.message, ""),
        Body::ChildStarted(_) => {
            let parent = event.proc.as_ref().map_or(0, |proc| proc.ppid);
            line("start", Dim, format!("pid {pid}"), format!("parent {parent}"))
        }
        Body::ExecObserved(exec) => {
            let program = if exec.path.as_str().is_empty() { &exec.argv0 } else { &exec.path };
            if exec.force_push {
                return line("exec", Warn, command(program, &exec.argv), "force push");
            }
            let hidden = exec.argv.is_none() && exec.argc > 1;
            let note = hidden.then(|| plural(u64::from(exec.argc) - 1, "argument"));
            line("exec", Plain, command(program, &exec.argv), note.unwrap_or_default())
        }
        Body::ChildExited(exit) => {
            let how = exit.exit_code.map(|code| ending(code, exit.signaled));
            line("exit", Dim, format!("pid {pid}"), how.unwrap_or_default())
        }
        Body::FileObserved(file) => {
            let to = file.to.as_ref().map(|to| format!("to {to}"));
            allowed(file.access, &file.path, to.unwrap_or_default())
        }
        Body::FilesObserved(files) => {
            let more = format!("and {} more", number((files.paths.len() as u64).saturating_sub(1)));
            allowed(files.access, &files.paths.first().cloned().unwrap_or_default(), more)
        }
        Body::EventsCounted(counted) => {
            let what = [plural(counted.files, "file access"), plural(counted.processes, "process")];
            line("counted", Warn, join(what), "the log has reached its cap")
        }
        Body::PromptSubmitted(_) => line("prompt", Dim, "submitted", ""),
        Body::StepStarted(started) => line("step", Dim, started.step, word(&started.kind)),
        Body::StepChanged(changed) => {
            let tone = if changed.is_destructive() { Warn } else { Plain };
            line(
                "changed",
                tone,
                plural(changed.file_count, "file"),
                format!("step {}", changed.step),
            )
        }
        Body::StepsUndone(undone) => {
            let steps = if undone.first == undone.last {
                format!("step {}", undone.first)
            } else {
                format!("steps {} to {}", undone.first, undone.last)
            };
            let left =
                (!undone.left.is_empty()).then(|| format!("left alone: {}", join(&undone.left)));
            line(
                if undone.redo { "redone" } else { "undone" },
                Plain,
                steps,
                left.unwrap_or_default(),
            )
        }
        Body::UndoStatus(status) => {
            let tone = if status.level == UndoLevel::Partial { Warn } else { Dim };
            line("undo", tone, word(&status.level), status.cause.clone().unwrap_or_default())
        }
        Body::SecretDenial(denial) => refusal("SECRET", denial),
        Body::FsDenial(denial) | Body::SyscallDenial(denial) | Body::NetDenial(denial) => {
            refusal("DENIED", denial)
        }
        Body::NetRequest(request) => {
            let times = (request.count > 1).then(|| plural(request.count, "connection"));
            line("connect", Plain, endpoint(&request.host, request.port), times.unwrap_or_default())
        }
        Body::DnsResolved(name) => line("resolve", Dim, &name.host, ""),
        Body::NetEgress(moved) => {
            let note =
                format!("{} sent, {} received", bytes(moved.bytes_tx), bytes(moved.bytes_rx));
            line("traffic", Dim, endpoint(&moved.host, moved.port), note)
        }
        Body::QuotaExceeded(quota) => {
            line("quota", Warn, &quota.quota, format!("used {} of {}", quota.used, quota.limit))
        }
        Body::ApprovalRequested(asked) => line("asked", Warn, &asked.target, &asked.kind),
        Body::ApprovalResolved(answer) => {
            let (verb, tone) = match answer.outcome {
                Outcome::Approved => ("approved", Good),
                Outcome::Denied => ("declined", Warn),
                Outcome::Expired => ("expired", Warn),
                Outcome::Cancelled => ("dropped", Dim),
            };
            let scope = answer.scope.map(|scope| format!(", {}", word(&scope)));
            line(
                verb,
                tone,
                &answer.target,
                format!("{}{}", answer.kind, scope.unwrap_or_default()),
            )
        }
        Body::ChangeHeld(held) if held.released => line("held", Plain, &held.path, "no longer"),
        Body::ChangeHeld(held) => line("held", Warn, &held.path, &held.reason),
        Body::ScreenCheckpoint(_) => line("screen", Dim, "checkpoint", ""),
        Body::EventsLost(lost) => line("LOST", Bad, plural(lost.missed, "event"), &lost.reason),
        Body::RedactionDrop(dropped) => {
            let denied = dropped.decision == Some(Decision::Deny);
            let (verb, tone) = if denied { ("DENIED", Bad) } else { ("withheld", Warn) };
            line(verb, tone, &dropped.r#type, "details withheld: they held a secret")
        }
        Body::SessionTimeout(timeout) => {
            let limit = duration(Duration::from_secs(timeout.limit_secs));
            line(
                "timeout",
                Warn,
                "time limit reached",
                if timeout.limit_secs > 0 { &limit } else { "" },
            )
        }
        Body::CleanupReport(cleanup) => {
            let what = format!("{} killed, {} survived", cleanup.killed, cleanup.survivors);
            line("cleanup", if cleanup.survivors > 0 { Bad } else { Dim }, what, "")
        }
        Body::SessionEnded(ended) => {
            let took = duration(Duration::from_millis(ended.duration_ms));
            let tone = if ended.exit_code == 0 { Plain } else { Warn };
            line("ended", tone, ending(ended.exit_code, ended.signaled), took)
        }
        Body::Unknown(kind, meta) => {
            let denied = kind.as_str().ends_with("_denial");
            let (verb, tone) = if denied { ("DENIED", Bad) } else { ("other", Dim) };
            line(verb, tone, kind, Operational::from(meta.0.to_string()))
        }
    }
}

/// As [`describe`], but with a line for each path of a burst.
pub fn describe_each(event: &Event) -> Vec<Description> {
    match &event.body {
        Body::FilesObserved(files) => {
            files.paths.iter().map(|path| allowed(files.access, path, String::new())).collect()
        }
        _ => vec![describe(event)],
    }
}

fn allowed(access: Option<Access>, path: &Operational, note: String) -> Description {
    let tone = if access == Some(Access::Read) { Tone::Dim } else { Tone::Plain };
    line(access_word(access), tone, path, note)
}

fn refusal(verb: &'static str, denial: &Denial) -> Description {
    let mut notes = Vec::new();
    notes.extend(denial.path.as_ref().map(|_| access_word(denial.access).to_owned()));
    notes.extend(denial.covered.then(|| "got a stand-in".to_owned()));
    notes.extend((!denial.rule.as_str().is_empty()).then(|| denial.rule.to_string()));
    notes.extend(denial.count.map(|count| format!("{count} more")));
    let (verb, tone) = if denial.expected { ("expected", Tone::Dim) } else { (verb, Tone::Bad) };
    line(verb, tone, target(denial), notes.join(", "))
}

fn access_word(access: Option<Access>) -> &'static str {
    match access {
        Some(Access::Read) => "read",
        Some(Access::Write) => "write",
        Some(Access::Create) => "create",
        Some(Access::Rename) => "rename",
        Some(Access::Delete) => "delete",
        Some(Access::Chmod) => "chmod",
        Some(Access::Exec) => "exec",
        Some(Access::Connect) => "connect",
        Some(Access::Unknown) | None => "open",
    }
}

/// `program`, with the arguments where they were recorded.
fn command(program: &Operational, argv: &Option<Vec<Sensitive>>) -> String {
    let arguments = argv.iter().flatten().skip(1);
    arguments.fold(program.to_string(), |text, argument| text + " " + &argument.to_string())
}

fn ending(code: i32, signaled: bool) -> String {
    if signaled { format!("signal {}", code.saturating_sub(128)) } else { format!("code {code}") }
}
