//! Decides where steps begin, and numbers them.
//!
//! The agent is the session's command and any relaunch of it. Each process that it forks begins a
//! *job*, which takes in all its descendants. A job becomes a step when it runs a program that is
//! not housekeeping, changes a file or is refused something, so the numbers have no gaps.
//!
//! A live session records these decisions as `step_started` events. For a log that has none, the
//! fold runs a tracker of its own.

use std::path::Path;

use crate::event::meta::{Exec, Role, StepKind, StepStarted};
use crate::event::{Body, Operational, Proc};
use crate::state::RowTags;
use crate::state::collections::CowMap;

/// How far a step has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It is still open, but what it has done so far is worth showing.
    Paused,
    Ended,
}

/// What follows from one event or call.
#[derive(Debug, Default, PartialEq)]
pub struct Decided {
    /// The step that it belongs to.
    pub step: Option<u32>,
    /// Comes before it in the record.
    pub started: Option<StepStarted>,
    pub progress: Option<(u32, Progress)>,
    /// It is an exec whose arguments are the step's command line.
    pub gives_command: bool,
    /// It is a fork within `step`, other than by the step's shell, so it is not needed for the name.
    pub nested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Member {
    Agent,
    Job(u64),
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Job {
    root: u32,
    running: u32,
    step: Option<u32>,
    /// One of its processes has started a program.
    has_run: bool,
    /// Its root runs something other than a shell.
    root_runs_program: bool,
    /// The name of its first program, if that was housekeeping.
    housekeeping: Option<Operational>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracker {
    members: CowMap<u64, Member>,
    jobs: CowMap<u64, Job>,
    jobs_begun: u64,
    /// The pid of the session's command.
    command: Option<u32>,
    /// What the session's command is running, unless that is an agent or a shell.
    command_name: Option<Operational>,
    /// The session's command is a launcher that has not yet started the agent.
    launching: bool,
    latest: u32,
    /// The open run of the agent's own actions.
    own: Option<u32>,
}

impl Tracker {
    /// A tracker whose first step follows step `latest`.
    pub(super) fn after(latest: u32) -> Self {
        Self { latest, ..Self::default() }
    }

    /// Takes the next event other than an exec. Only forks, exits, prompts and denials matter.
    pub fn apply(&mut self, body: &Body, proc: Option<&Proc>) -> Decided {
        match (body, proc) {
            (Body::ChildStarted(_), Some(proc)) => self.forked(proc),
            (Body::ChildExited(_), Some(proc)) => self.exited(proc.pid),
            (Body::PromptSubmitted(_), _) => {
                Decided { progress: self.end_own(), ..Decided::default() }
            }
            _ if RowTags::is_first_alarm(body) => self.open(proc.map(|proc| proc.pid)),
            _ => Decided::default(),
        }
    }

    /// Process `pid` is about to change `path`, one of the user's files.
    pub fn changing(&mut self, pid: u32, path: &Path) -> Decided {
        let hidden = |job: &Job| job.step.is_none() && job.housekeeping.is_some();
        if self.job_of(pid).is_some_and(|(_, job)| hidden(job)) && is_git_index(path) {
            return Decided::default();
        }
        self.open(Some(pid))
    }

    fn job_of(&self, pid: u32) -> Option<(u64, &Job)> {
        match *self.members.get(&u64::from(pid))? {
            Member::Agent => None,
            Member::Job(id) => Some((id, self.jobs.get(&id)?)),
        }
    }

    fn forked(&mut self, proc: &Proc) -> Decided {
        // If its pid is still known, the exit of the former owner was not seen.
        let progress = self.exited(proc.pid).progress;
        if self.command.is_none() {
            self.command = Some(proc.pid);
            self.members.insert(u64::from(proc.pid), Member::Agent);
        } else if let Some((id, job)) = self.job_of(proc.ppid) {
            let (step, nested) = (job.step, job.root != proc.ppid || job.root_runs_program);
            self.members.insert(u64::from(proc.pid), Member::Job(id));
            self.jobs.get_mut(&id).into_iter().for_each(|job| job.running += 1);
            return Decided { step, nested, progress, ..Decided::default() };
        } else {
            self.begin_job(proc.pid);
        }
        Decided { progress, ..Decided::default() }
    }

    fn begin_job(&mut self, root: u32) {
        self.jobs_begun += 1;
        self.jobs.insert(self.jobs_begun, Job { root, running: 1, ..Job::default() });
        self.members.insert(u64::from(root), Member::Job(self.jobs_begun));
    }

    /// Takes an exec, and corrects its role: within a step, a program is just a program.
    /// `has_script` says that it is a shell with `-c`.
    pub fn executed(&mut self, proc: &Proc, exec: &mut Exec, has_script: bool) -> Decided {
        let decided = self.place(proc, exec, has_script);
        if decided.step.is_some() && exec.role != Role::Shell {
            exec.role = Role::Program;
        }
        decided
    }

    fn place(&mut self, proc: &Proc, exec: &Exec, has_script: bool) -> Decided {
        let pid = proc.pid;
        if self.members.get(&u64::from(pid)).is_none() {
            self.forked(proc);
        }
        if self.job_of(pid).is_none() {
            // The processes of one git command are one step, even if git is the session's command.
            let is_git = exec.name().split(' ').next() == Some("git");
            if self.command == Some(pid) && !is_git {
                return self.command_executed(exec);
            }
            if exec.role == Role::Agent {
                return Decided::default();
            }
            self.begin_job(pid);
        }
        let Some((id, job)) = self.job_of(pid) else { return Decided::default() };
        let is_new = !job.has_run;
        let (step, is_root) = (job.step, job.root == pid);
        if let Some(job) = self.jobs.get_mut(&id) {
            job.has_run = true;
            job.root_runs_program |= is_root && exec.role != Role::Shell;
        }
        if exec.role == Role::Agent && (self.launching || is_new && is_root && step.is_none()) {
            self.command_name.take_if(|_| self.launching);
            self.launching = false;
            let left = self.exited(pid);
            self.members.insert(u64::from(pid), Member::Agent);
            return Decided { step: None, ..left };
        }
        let is_housekeeping = self.launching || exec.role == Role::Housekeeping;
        if is_new && step.is_none() && is_housekeeping && !exec.force_push {
            let name = Operational::from(exec.name());
            self.jobs
                .get_mut(&id)
                .into_iter()
                .for_each(|job| job.housekeeping = Some(name.clone()));
            return Decided::default();
        }
        if is_new || exec.force_push {
            return Decided { gives_command: is_new, ..self.open(Some(pid)) };
        }
        // An agent's preamble may end by starting the shell again with the command alone.
        let gives_command = step.is_some() && is_root && has_script;
        Decided { step, gives_command, ..Decided::default() }
    }

    fn command_executed(&mut self, exec: &Exec) -> Decided {
        self.launching =
            exec.role != Role::Agent && (self.launching || exec.role == Role::Launcher);
        match exec.role {
            Role::Agent | Role::Shell => self.command_name = None,
            // A script keeps its name when it goes on to its interpreter.
            _ if self.command_name.is_some() => return Decided::default(),
            _ => self.command_name = Some(exec.name().into()),
        }
        Decided { progress: self.end_own(), ..Decided::default() }
    }

    fn exited(&mut self, pid: u32) -> Decided {
        let id = match self.members.remove(&u64::from(pid)) {
            Some(Member::Job(id)) => id,
            Some(Member::Agent) if self.command == Some(pid) => {
                return Decided { progress: self.end_own(), ..Decided::default() };
            }
            _ => return Decided::default(),
        };
        let Some(job) = self.jobs.get_mut(&id) else { return Decided::default() };
        job.running -= 1;
        let step = job.step;
        let progress = if job.running == 0 {
            self.jobs.remove(&id);
            Some(Progress::Ended)
        } else {
            (job.root == pid).then_some(Progress::Paused)
        };
        Decided { step, progress: step.zip(progress), ..Decided::default() }
    }

    fn end_own(&mut self) -> Option<(u32, Progress)> {
        Some((self.own.take()?, Progress::Ended))
    }

    /// The step of process `pid`, which is begun if need be. What no job did, the agent did.
    fn open(&mut self, pid: Option<u32>) -> Decided {
        let job = pid.and_then(|pid| self.job_of(pid));
        if let Some(step) = job.map_or(self.own, |(_, job)| job.step) {
            return Decided { step: Some(step), ..Decided::default() };
        }
        let step = self.latest + 1;
        let (started, progress) = match job {
            Some((id, job)) => {
                let name = job.housekeeping.clone();
                let kind = if name.is_some() { StepKind::Housekeeping } else { StepKind::Command };
                let started = StepStarted { step, kind, pids: self.pids(id, job), name };
                self.jobs.get_mut(&id).into_iter().for_each(|job| job.step = Some(step));
                (started, self.end_own())
            }
            None => {
                self.own = Some(step);
                let name = self.command_name.clone();
                (StepStarted { step, kind: StepKind::Own, pids: Vec::new(), name }, None)
            }
        };
        self.latest = step;
        Decided { step: Some(step), started: Some(started), progress, ..Decided::default() }
    }

    /// The running processes of a job, its root first.
    fn pids(&self, id: u64, job: &Job) -> Vec<u32> {
        if job.running == 1 && self.job_of(job.root).is_some_and(|(own, _)| own == id) {
            return vec![job.root];
        }
        let members = self.members.iter().filter(|(_, member)| *member == Member::Job(id));
        let mut pids: Vec<u32> = members.map(|&(pid, _)| pid as u32).collect();
        pids.sort_by_key(|&pid| pid != job.root);
        pids
    }
}

/// Whether `path` is git's index or its lock, which even `git status` rewrites.
fn is_git_index(path: &Path) -> bool {
    (path.ends_with("index") || path.ends_with("index.lock"))
        && path.iter().any(|part| part == ".git")
}
