//! What an event is about, in the session's own words and none of vetto's.

use super::target;
use crate::event::meta::Role;
use crate::event::{Body, Sensitive};

/// The commands, paths and hosts that `body` names. Not escaped.
pub fn subjects(body: &Body) -> Vec<String> {
    let line = |argv: &Option<Vec<Sensitive>>| {
        argv.iter().flatten().map(Sensitive::as_str).collect::<Vec<_>>().join(" ")
    };
    let mut names = Vec::new();
    let mut lines = Vec::new();
    match body {
        Body::SessionStarted(started) => {
            names.extend([&started.agent, &started.project]);
            lines.push(line(&started.argv));
        }
        Body::ExecObserved(exec) if exec.role == Role::Housekeeping => {}
        Body::ExecObserved(exec) => {
            // The arguments of a shell that has a `command` are mostly the agent's preamble.
            let command = exec.command.as_ref().map(|command| command.as_str().to_owned());
            lines.extend([command.unwrap_or_else(|| line(&exec.argv)), exec.name().to_owned()]);
            names.push(&exec.path);
        }
        Body::StepStarted(started) => names.extend(&started.name),
        Body::StepChanged(changed) => {
            names
                .extend(changed.files.iter().flat_map(|file| file.from.iter().chain([&file.path])));
            names.extend(changed.folders.iter().map(|folder| &folder.path));
            names.extend(changed.refs.iter().map(|change| &change.name));
            names.extend(&changed.destroyed);
        }
        Body::ChangeHeld(held) => names.push(&held.path),
        Body::NetRequest(request) => {
            lines.push(super::endpoint(&request.host, request.port).as_str().into())
        }
        Body::DnsResolved(resolved) => names.push(&resolved.host),
        Body::ApprovalRequested(asked) => names.push(&asked.target),
        _ => {
            names.extend(body.observed_files().into_iter().flat_map(|(_, paths)| paths));
            lines.extend(body.denial().map(|denial| target(denial).as_str().into()));
        }
    }
    lines.extend(names.into_iter().map(|name| name.as_str().to_owned()));
    lines
}
