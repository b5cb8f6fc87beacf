//! Works out the steps of a log that does not record them, from what it has.

use std::path::Path;

use super::{CommandLine, Tracker};
use crate::agent::find_preset;
use crate::event::meta::{Exec, Role, SessionStarted, StepStarted};
use crate::event::{Body, Event, Operational, Proc};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct EarlierLog {
    tracker: Tracker,
    agent: Operational,
    /// The pid of the session's command, and the file that it runs.
    command: Option<(u32, Operational)>,
}

impl EarlierLog {
    /// `latest` is the last step of the sessions before this one in the same file.
    pub fn new(started: &SessionStarted, latest: u32) -> Self {
        Self { tracker: Tracker::after(latest), agent: started.agent.clone(), command: None }
    }

    /// The step that begins with `event`, and its exec as a live session would have recorded it.
    pub fn infer(
        &mut self,
        event: &Event,
        project: &Operational,
    ) -> (Option<StepStarted>, Option<Exec>) {
        match (&event.body, &event.proc) {
            (Body::ExecObserved(exec), Some(proc)) => {
                let (mut exec, script) = self.described(exec, proc);
                let decided = self.tracker.executed(proc, &mut exec, script);
                exec.command.take_if(|_| !decided.gives_command);
                (decided.started, Some(exec))
            }
            (Body::FileObserved(file), Some(proc)) if !project.as_str().is_empty() => {
                let path = file.changes_in(Path::new(project.as_str()));
                (path.and_then(|path| self.tracker.changing(proc.pid, path).started), None)
            }
            (body, proc) => (self.tracker.apply(body, proc.as_ref()).started, None),
        }
    }

    /// `exec` with a name and a role, and whether it is a shell with a script.
    fn described(&mut self, exec: &Exec, proc: &Proc) -> (Exec, bool) {
        let argv: Vec<String> = match &exec.argv {
            Some(argv) => argv.iter().map(|word| word.as_str().into()).collect(),
            // For a script, `argv0` is the interpreter and the process's name is the script's.
            None if proc.comm.as_str() == "exe" || exec.name().starts_with(proc.comm.as_str()) => {
                vec![exec.name().into()]
            }
            None => vec![proc.comm.as_str().into()],
        };
        let preset = find_preset(self.agent.as_str());
        let line = CommandLine::new(exec.path.as_str(), proc.comm.as_str(), &argv, preset);
        let mut described = Exec { argv: None, ..exec.clone() };
        line.describe(&mut described);
        let script = line.script();
        let has_script = script.is_some();
        if exec.argv.is_some() {
            described.command = Some(script.unwrap_or_else(|| line.words().join(" ")).into());
        }
        let (pid, file) = self.command.get_or_insert_with(|| (proc.pid, exec.path.clone()));
        if *pid == proc.pid {
            *file = exec.path.clone();
        } else if preset.is_some() && *file == exec.path && described.role == Role::Program {
            // Without its arguments, an agent that starts itself again is known only by its file.
            described.role = Role::Agent;
        }
        (described, has_script)
    }
}
