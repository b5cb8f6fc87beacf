//! Works out what a session is doing: from facts first, and from what the agent says of itself second.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use super::{Handle, Request, State, Status};
use crate::agent::Preset;
use crate::fs::read_no_symlinks;
use crate::git::{self, Repository};
use crate::state::{SessionState, Step};
use crate::sys::lock;
use crate::term::SideEffect;

/// Work is over once nothing has been done for this long. An agent needs a moment between a
/// command's end and its next message to the model.
const LULL: Duration = Duration::from_secs(2);
/// The same after a prompt that has led to nothing yet. An agent may first read the project.
const PREPARATION: Duration = Duration::from_secs(10);

/// What the agent last said of itself, in its title or in a status report (OSC 7501), and when.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SelfReport {
    #[default]
    Nothing,
    Working(Timestamp),
    Waiting(Timestamp),
}

impl SelfReport {
    /// Takes note of what `effect` says. Returns whether that is news.
    pub fn hear(&mut self, effect: &SideEffect, preset: Option<&Preset>, now: Timestamp) -> bool {
        let heard = match effect {
            SideEffect::Status(status) => match status.as_str() {
                "working" => Self::Working(now),
                "clear" => Self::Nothing,
                _ => Self::Waiting(now),
            },
            SideEffect::Title(title) if let Some(preset) = preset => {
                let has = |marks: &[String]| marks.iter().any(|mark| title.starts_with(mark));
                if has(&preset.titles.waiting) {
                    Self::Waiting(now)
                } else if has(&preset.titles.working) {
                    Self::Working(now)
                } else {
                    return false;
                }
            }
            _ => return false,
        };
        let is_news = std::mem::discriminant(self) != std::mem::discriminant(&heard);
        if is_news {
            *self = heard;
        }
        is_news
    }
}

/// What shows whether a session works.
struct Signs<'a> {
    /// Oldest first.
    steps: Vec<&'a Step>,
    /// The number and the moment of the user's latest prompt.
    prompt: (u32, Option<Timestamp>),
    model_traffic_at: Option<Timestamp>,
    report: SelfReport,
    started: Timestamp,
}

impl<'a> Signs<'a> {
    /// The latest step that the agent waits for. A server is none, nor is a command that it left
    /// running when its turn ended.
    fn open_step(&self) -> Option<&'a Step> {
        let outlasts_turn = |step: &Step| {
            step.prompt < self.prompt.0
                || matches!(self.report, SelfReport::Waiting(at) if step.started < at + LULL)
        };
        let is_open = |step: &Step| step.running > 0 && step.ended.is_none() && step.port.is_none();
        self.steps.iter().copied().rfind(|step| is_open(step) && !outlasts_turn(step))
    }

    /// [`State::Working`] or [`State::Waiting`], and since when.
    fn state(&self, now: Timestamp) -> (State, Timestamp) {
        let turn_began = self.prompt.1.unwrap_or(self.started);
        let step_times = self.steps.iter().map(|step| step.ended.unwrap_or(step.started));
        let last_work = step_times.chain(self.model_traffic_at).fold(turn_began, Timestamp::max);
        let lull = if Some(last_work) == self.prompt.1 { PREPARATION } else { LULL };
        match (self.open_step(), self.report) {
            (_, SelfReport::Working(since)) => (State::Working, since),
            (Some(step), _) => (State::Working, self.prompt.1.unwrap_or(step.started)),
            (None, SelfReport::Waiting(since)) => (State::Waiting, since),
            (None, SelfReport::Nothing) if now < last_work + lull => (State::Working, turn_began),
            (None, SelfReport::Nothing) => (State::Waiting, last_work),
        }
    }
}

/// How many files the steps that are not undone have changed.
fn changed_files(state: &SessionState) -> u64 {
    let steps = state.steps.iter().filter(|step| !step.undone);
    let (mut listed, mut unlisted) = (HashSet::new(), 0);
    for changes in steps.filter_map(|step| step.changes.as_deref()) {
        listed.extend(changes.files.iter().map(|file| file.path.as_str()));
        unlisted += changes.file_count.saturating_sub(changes.files.len() as u64);
    }
    listed.len() as u64 + unlisted
}

impl Handle {
    pub fn status(&self) -> Status {
        let (fold, now) = (self.state(), Timestamp::now());
        let started = fold.first_ts.unwrap_or(now);
        let signs = Signs {
            steps: fold.steps.iter().collect(),
            prompt: fold.steps.latest_prompt(),
            model_traffic_at: self.grants.network.get().and_then(|it| it.model_traffic_at()),
            report: *lock(&self.report),
            started,
        };
        let pending = self.approvals.pending();
        let paused_since =
            self.pauses.paused().map(|(_, since)| since).or(self.pauses.held_since());
        let (state, since) = match (paused_since, pending.first()) {
            _ if self.exited().is_some() => (State::Ended, fold.last_ts.unwrap_or(now)),
            (Some(since), _) => (State::Paused, since),
            (None, Some(first)) => (State::Asks, first.asked_at),
            // What a plain command does between its steps is unknown, and nobody can give it a turn.
            (None, None) if self.is_foreground() && self.preset().is_none() => {
                (State::Working, started)
            }
            (None, None) => signs.state(now),
        };
        let step = signs.open_step().or(signs.steps.last().copied());
        let places = &self.context.places;
        let request = |pending| {
            let mut request = Request::of(pending, self.redactor());
            let targets = request.wider.iter_mut().chain([&mut request.target]);
            targets.for_each(|target| *target = places.shorten(target.as_ref()));
            request
        };
        Status {
            name: self.name.clone(),
            id: fold.session_id.to_string(),
            pid: std::process::id(),
            agent: fold.started.as_ref().map(|it| it.agent.to_string()).unwrap_or_default(),
            project: self.safe(&places.shorten(&places.project)),
            branch: self.branch(),
            started,
            state,
            since,
            step: step
                .map(|step| format!("{} {} {}", step.number, step.mark(false).0, step.title())),
            changed_files: fold.saves_content().then(|| changed_files(&fold)),
            denials: fold.denial_counts(),
            attached: self.is_foreground() || self.approvals.is_watched(),
            foreground: self.is_foreground(),
            requests: pending.iter().map(request).collect(),
            servers: self.servers(&fold.listening),
            ending: None,
        }
    }

    fn branch(&self) -> Option<String> {
        let project = &self.context.places.project;
        let repository = Repository::at(project)?;
        // The agent can point `.git` anywhere.
        if !repository.git_dir.starts_with(project) && !repository.points_back() {
            return None;
        }
        let head = read_no_symlinks(&repository.git_dir.join("HEAD"), git::MAX_BYTES).ok()?;
        let name = head.strip_prefix(b"ref: refs/heads/")?.trim_ascii();
        Some(self.safe(&String::from_utf8_lossy(&name[..name.len().min(256)])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn facts_come_first_and_the_agents_word_second() {
        use SelfReport::{Nothing, Waiting, Working};
        let open = Step { prompt: 1, started: at(20), running: 1, ..Step::default() };
        let server = Step { port: Some(3000), ..open.clone() };
        let earlier = Step { prompt: 0, ..open.clone() };
        let done = Step { ended: Some(at(30)), running: 0, ..open.clone() };
        for (step, traffic, report, expected) in [
            (&open, None, Nothing, (State::Working, 10)),
            // The agent's last word is from before the command, so the command is work.
            (&open, None, Waiting(at(5)), (State::Working, 10)),
            (&open, None, Waiting(at(40)), (State::Waiting, 40)),
            (&server, None, Nothing, (State::Waiting, 20)),
            (&earlier, None, Nothing, (State::Waiting, 20)),
            (&done, None, Nothing, (State::Waiting, 30)),
            (&done, Some(99), Nothing, (State::Working, 10)),
            (&done, Some(50), Nothing, (State::Waiting, 50)),
            (&done, Some(50), Working(at(11)), (State::Working, 11)),
        ] {
            let signs = Signs {
                steps: vec![step],
                prompt: (1, Some(at(10))),
                model_traffic_at: traffic.map(at),
                report,
                started: at(0),
            };
            assert_eq!(signs.state(at(100)), (expected.0, at(expected.1)), "{step:?} {report:?}");
        }
    }
}
