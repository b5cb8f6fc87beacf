//! The steps of a session, folded from its events.

use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::earlier::EarlierLog;
use super::step::{SHORT, Step, StepDenial};
use super::table::{SHELLS, has};
use crate::event::meta::{ChangeHeld, Exec, Role, StepChanged, StepKind, StepStarted, StepsUndone};
use crate::event::{Body, Event, Operational, Proc};
use crate::policy::Access;
use crate::state::collections::CowMap;
use crate::state::{Capped, DenialKind, target};

/// How many of the latest steps are kept.
pub const MAX_STEPS: usize = 5000;
/// How many older ones are kept besides, if they are open or raised an alarm.
const MAX_NOTABLE: usize = 1000;
/// How many changed paths are kept over all steps. Past that, a step keeps only its first few.
const MAX_PATHS: usize = 20_000;
const FIRST_FEW: usize = 3;
/// The exit codes after SIGHUP, SIGINT and SIGTERM.
const STOPPED: [i32; 3] = [129, 130, 143];
/// How long before its own exit an agent may stop its servers.
const SHUTDOWN: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Member {
    step: u32,
    /// It or an ancestor runs a program that names the step, so what it starts does not.
    named: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steps {
    all: CowMap<u64, Arc<Step>>,
    /// By pid, the running processes of each command.
    members: CowMap<u64, Member>,
    /// The open run of the agent's own actions.
    own: Option<u32>,
    prompt: (u32, Option<Timestamp>),
    /// False if the session's command is a shell, where each step would have its own prompt.
    counts_prompts: bool,
    project: Operational,
    /// The pid of the session's command, and whether it has exited.
    command: Option<(u32, bool)>,
    /// Present while the log is one that does not record where its steps begin.
    earlier: Option<EarlierLog>,
    /// What is added to the numbers in events, since each session in one file counts from 1.
    offset: u32,
    paths_kept: usize,
    /// The number of the latest step.
    pub latest: u32,
    /// How many are no longer kept.
    pub omitted: u64,
    /// How many were destructive and are not undone, kept or not.
    pub destructive: u64,
}

impl Steps {
    pub fn get(&self, number: u32) -> Option<&Step> {
        self.all.get(&u64::from(number)).map(Arc::as_ref)
    }

    /// In order, without housekeeping that did nothing of note.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.all.iter().map(|(_, step)| step.as_ref()).filter(|step| !step.is_folded())
    }

    /// How many prompts the user has submitted, and when the latest.
    pub fn latest_prompt(&self) -> (u32, Option<Timestamp>) {
        self.prompt
    }

    pub fn list(&self) -> Capped<Step> {
        Capped::new(self.iter().cloned().collect(), self.omitted)
    }

    /// `alarms` counts the event's unexpected denials, and `saving` says whether undo reports what
    /// really changes.
    pub(in crate::state) fn apply(&mut self, event: &Event, row: u64, alarms: u64, saving: bool) {
        if let Body::SessionStarted(started) = &event.body {
            self.project = started.project.clone();
            self.earlier = (!started.steps).then(|| EarlierLog::new(started, self.latest));
            self.offset = if started.steps { self.latest } else { 0 };
            self.counts_prompts = !has(SHELLS, started.agent.as_str());
            (self.members, self.own, self.command) = Default::default();
        }
        let inferred = self.earlier.as_mut().map(|earlier| earlier.infer(event, &self.project));
        let (started, exec) = inferred.unwrap_or_default();
        if let Some(started) = &started {
            self.start(started, event, row);
        }
        match (&event.body, &event.proc) {
            (Body::StepStarted(started), _) => self.start(started, event, row),
            (Body::PromptSubmitted(_), _) => {
                self.own = None;
                if self.counts_prompts {
                    self.prompt = (self.prompt.0.saturating_add(1), Some(event.ts));
                }
            }
            (Body::StepChanged(changed), _) => self.changed(changed),
            (Body::ChangeHeld(held), _) => self.held(held),
            (Body::StepsUndone(undone), _) => self.undone(undone),
            (Body::ChildStarted(_), Some(proc)) => self.forked(proc, row),
            (Body::ExecObserved(recorded), Some(proc)) => {
                self.executed(proc, exec.as_ref().unwrap_or(recorded), row);
            }
            (Body::ChildExited(exit), Some(proc)) => {
                self.exited(proc, exit.exit_code, event.ts, row)
            }
            (Body::FileObserved(_) | Body::FilesObserved(_), Some(proc)) if !saving => {
                self.attempted(event, proc, row)
            }
            (Body::NetRequest(request), Some(proc)) => {
                self.update_of(proc, row, |step| step.reached(&request.host));
            }
            (Body::Notice(notice), Some(proc)) if notice.kind.as_str() == "listening" => {
                self.update_of(proc, row, |step| step.port = step.port.or(notice.port));
            }
            _ if alarms > 0 => self.refused(event, row, alarms),
            _ => {}
        }
    }

    fn number(&self, in_session: u32) -> u32 {
        self.offset.saturating_add(in_session)
    }

    fn update(&mut self, number: u32, change: impl FnOnce(&mut Step)) {
        if let Some(step) = self.all.get_mut(&u64::from(number)).map(Arc::make_mut) {
            let before = step.is_alarming();
            change(step);
            self.destructive += u64::from(step.is_alarming());
            self.destructive -= u64::from(before);
        }
    }

    fn member(&self, pid: u32) -> Option<Member> {
        self.members.get(&u64::from(pid)).copied()
    }

    /// Changes the command that `proc` belongs to, for the event in `row`.
    fn update_of(&mut self, proc: &Proc, row: u64, change: impl FnOnce(&mut Step)) {
        if let Some(member) = self.member(proc.pid) {
            self.update(member.step, |step| {
                step.last_row = row;
                change(step);
            });
        }
    }

    fn start(&mut self, started: &StepStarted, event: &Event, row: u64) {
        let number = self.number(started.step);
        if number <= self.latest {
            for &pid in &started.pids {
                self.members.insert(u64::from(pid), Member { step: number, named: true });
                self.update(number, |step| step.running += 1);
            }
            return;
        }
        let by = event.proc.as_ref().map(|proc| proc.pid);
        let step = Step {
            number,
            kind: started.kind,
            prompt: self.prompt.0,
            prompted_at: self.prompt.1,
            programs: Capped::new(Vec::from_iter(started.name.clone()), 0),
            shell: event
                .proc
                .as_ref()
                .map(|proc| proc.comm.clone())
                .filter(|_| started.pids.is_empty()),
            pid: started.pids.first().copied().or(by).unwrap_or_default(),
            row,
            last_row: row,
            started: event.ts,
            running: started.pids.len() as u32,
            ..Step::default()
        };
        for &pid in &started.pids {
            let named = started.name.is_some();
            self.members.insert(u64::from(pid), Member { step: number, named });
        }
        self.own = (started.kind == StepKind::Own).then_some(number);
        self.latest = number;
        self.all.insert(u64::from(number), Arc::new(step));
        self.drop_oldest(number);
    }

    /// Drops the step that has just ceased to be among the latest, unless it is notable.
    fn drop_oldest(&mut self, newest: u32) {
        if self.all.len() <= MAX_STEPS {
            return;
        }
        let aged = u64::from(newest).saturating_sub(MAX_STEPS as u64);
        let is_notable =
            |step: &Step| step.running > 0 || step.denials > 0 || step.is_destructive();
        let dropped = if self.get(aged as u32).is_some_and(|step| !is_notable(step)) {
            Some(aged)
        } else if self.all.len() > MAX_STEPS + MAX_NOTABLE {
            // Denials have a list of their own, so destructive steps are the last to go.
            let older = self.all.iter().take(MAX_NOTABLE + 1);
            older.min_by_key(|(_, step)| step.is_destructive()).map(|(number, _)| *number)
        } else {
            None
        };
        if let Some(step) = dropped.and_then(|number| self.all.remove(&number)) {
            self.paths_kept -= step.changes.as_deref().map_or(0, paths);
            self.omitted += 1;
        }
    }

    fn forked(&mut self, proc: &Proc, row: u64) {
        self.command.get_or_insert((proc.pid, false));
        // A `step_started` may have listed it already, or the pid's former owner went unseen.
        if let Some(former) = self.members.remove(&u64::from(proc.pid)) {
            self.update(former.step, |step| step.running = step.running.saturating_sub(1));
        }
        if let Some(parent) = self.member(proc.ppid) {
            self.members.insert(u64::from(proc.pid), parent);
            self.update_of(proc, row, |step| step.running += 1);
        }
    }

    fn executed(&mut self, proc: &Proc, exec: &Exec, row: u64) {
        // The oldest logs have no forks.
        if self.member(proc.pid).is_none() {
            self.forked(proc, row);
        }
        let Some(member) = self.member(proc.pid) else { return };
        self.update_of(proc, row, |step| {
            step.force_push |= exec.force_push;
            if exec.command.is_some() {
                step.command = exec.command.clone();
            }
            if !member.named {
                step.ran(exec);
            }
        });
        let named = member.named || exec.role != Role::Shell;
        self.members.insert(u64::from(proc.pid), Member { named, ..member });
    }

    fn exited(&mut self, proc: &Proc, code: Option<i32>, at: Timestamp, row: u64) {
        let session_over = self.command.is_some_and(|(_, exited)| exited);
        self.update_of(proc, row, |step| {
            step.running = step.running.saturating_sub(1);
            if step.pid == proc.pid && step.ended.is_none() {
                (step.ended, step.exit_code) = (Some(at), code);
                step.ended_with_session = session_over;
            }
        });
        self.members.remove(&u64::from(proc.pid));
        if self.command == Some((proc.pid, false)) {
            self.command = Some((proc.pid, true));
            let was_stopped = |step: &Step| {
                code == Some(0)
                    && step.exit_code.is_some_and(|code| STOPPED.contains(&code))
                    && step.ended.is_some_and(|ended| at.duration_since(ended) < SHUTDOWN)
            };
            for number in self.numbers(was_stopped) {
                self.update(number, |step| step.stopped_at_exit = true);
            }
            // A plain command's last step ends as the command does. An agent's edits do not.
            if let Some(own) = self.own.take() {
                self.update(own, |step| {
                    step.exit_code = code.filter(|_| !step.programs.is_empty())
                });
            }
        }
    }

    /// The step of `proc`: its command, or else the agent's own.
    fn acting(&self, proc: Option<&Proc>) -> Option<u32> {
        proc.and_then(|proc| self.member(proc.pid)).map(|member| member.step).or(self.own)
    }

    fn attempted(&mut self, event: &Event, proc: &Proc, row: u64) {
        let Some((access, paths)) = event.body.observed_files() else { return };
        let Some(number) = self.acting(Some(proc)).filter(|_| access.changes()) else { return };
        let old_name = match &event.body {
            Body::FileObserved(file) if file.to.is_some() => Some(&file.path),
            _ => None,
        };
        let project = self.project.clone();
        self.update(number, |step| {
            for path in paths {
                if let Ok(relative) = Path::new(path.as_str()).strip_prefix(project.as_str()) {
                    let gone = old_name == Some(path);
                    step.attempt(relative, if gone { Access::Delete } else { access });
                    step.last_row = row;
                }
            }
        });
    }

    fn refused(&mut self, event: &Event, row: u64, alarms: u64) {
        let Some(number) = self.acting(event.proc.as_ref()) else { return };
        let denial = event.body.denial();
        let is_repeat = denial.is_some_and(|denial| denial.count.is_some());
        let pid = event.proc.as_ref().map(|proc| proc.pid);
        self.update(number, |step| {
            // A merged repeat can follow the exit of its command, which is not the agent's doing.
            if is_repeat && step.kind == StepKind::Own && pid != Some(step.pid) {
                return;
            }
            (step.denials, step.last_row) = (step.denials.saturating_add(alarms), row);
            let kind = DenialKind::of(event.body.kind());
            // A secret says more than whatever was refused before it.
            if step
                .first_denial
                .as_ref()
                .is_none_or(|first| kind == DenialKind::Secret && first.kind != DenialKind::Secret)
            {
                let target = denial.map(target).unwrap_or_default();
                step.first_denial = Some(StepDenial { kind, target, row });
            }
        });
    }

    fn changed(&mut self, changed: &Arc<StepChanged>) {
        let number = self.number(changed.step);
        let Some(step) = self.get(number) else { return };
        self.paths_kept -= step.changes.as_deref().map_or(0, paths);
        let mut changed = Arc::clone(changed);
        if self.paths_kept + paths(&changed) > MAX_PATHS {
            let cut = Arc::make_mut(&mut changed);
            keep_first_few(&mut cut.files);
            keep_first_few(&mut cut.folders);
            keep_first_few(&mut cut.destroyed);
            keep_first_few(&mut cut.unsaved);
            cut.refs.sort_by_key(|change| !change.dropped);
            keep_first_few(&mut cut.refs);
        }
        self.paths_kept += paths(&changed);
        let is_empty = paths(&changed) == 0 && changed.file_count == 0 && !changed.staged;
        self.update(number, |step| step.changes = (!is_empty).then_some(changed));
    }

    fn held(&mut self, held: &ChangeHeld) {
        if held.released {
            // Beyond the first few, a step only counts its held files.
            let latest = held.step.map(|step| self.number(step));
            let has_it =
                |step: &Step| step.held.contains(&held.path) || Some(step.number) == latest;
            for number in self.numbers(has_it) {
                self.update(number, |step| step.held.withdraw(|path| *path == held.path));
            }
        } else if let Some(step) = held.step {
            self.update(self.number(step), |step| step.held.push_new(&held.path, SHORT));
        }
    }

    fn numbers(&self, is_wanted: impl Fn(&Step) -> bool) -> Vec<u32> {
        self.iter().filter(|step| is_wanted(step)).map(|step| step.number).collect()
    }

    fn undone(&mut self, undone: &StepsUndone) {
        let range = self.number(undone.first)..=self.number(undone.last);
        let incomplete = Vec::from_iter(undone.incomplete.iter().map(|&step| self.number(step)));
        self.mark_undone(|step| {
            let is_meant = range.contains(&step.number) && !incomplete.contains(&step.number);
            if is_meant { !undone.redo } else { step.undone }
        });
    }

    /// Sets which of the steps that changed something are undone.
    pub fn mark_undone(&mut self, is_undone: impl Fn(&Step) -> bool) {
        for number in self.numbers(|step| step.changes.is_some() && is_undone(step) != step.undone)
        {
            self.update(number, |step| step.undone = !step.undone);
        }
    }
}

fn paths(changed: &StepChanged) -> usize {
    let StepChanged { files, folders, refs, destroyed, unsaved, .. } = changed;
    files.len() + folders.len() + refs.len() + destroyed.len() + unsaved.len()
}

fn keep_first_few<T>(list: &mut Vec<T>) {
    list.truncate(FIRST_FEW);
    list.shrink_to_fit();
}
