//! Joins undo to the policy, the secrets and the protected files, for a live session or a recorded one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::record::Record;
use super::{Error, Session, Setup, view};
use crate::event::meta::{MAX_CHANGES, StepsUndone, UndoLevel, UndoStatus};
use crate::event::{Body, Bus, Digest};
use crate::fs::key;
use crate::policy::view::{Kind, Zone};
use crate::policy::{Places, Policy, Protection, Source, View, vetto_home};
use crate::protect::{self, Change, Content, Held};
use crate::redact::Redactor;
use crate::secrets::{Examiner, Secret};
use crate::state::SessionState;
use crate::store::{SessionFiles, cannot};
use crate::undo::{
    self, FileDiff, Outcome, Plan, Protected, Request, Rules, Saved, Saver, Selection,
};

/// The `undo-size` of a policy that sets none.
const DEFAULT_SIZE: u64 = 5 << 30;

/// How far the log of a running session may lag behind its journal.
const LOG_LAG: std::time::Duration = std::time::Duration::from_millis(200);

struct ViewRules {
    view: Arc<ArcSwap<View>>,
    redactor: Redactor,
}

impl ViewRules {
    /// The rules of a session with `policy`, for the project as it is now.
    fn of(policy: &Policy, places: &Places) -> Result<Self, Error> {
        let redactor = Redactor::default();
        let view = ArcSwap::from_pointee(view::build(policy, places, &redactor)?).into();
        Ok(Self { view, redactor })
    }
}

impl Rules for ViewRules {
    fn writable_root<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let view = self.view.load();
        let mut at = view.tree.locate(path);
        // A denied file that git tracks is covered with nothing. See `is_secret`.
        if at.zone == Zone::Covered
            && at.rule.source > Source::Default
            && view.tree.node(path).is_some_and(|it| it.kind == Kind::Covered(None))
        {
            at = view.tree.locate(path.parent()?);
        }
        let mut roots = path.ancestors().filter(|_| at.zone == Zone::Shared { write: true });
        roots.find(|root| key(root).len() <= at.start)
    }

    fn is_secret(&self, path: &Path) -> bool {
        // Git may replace a denied file that it holds anyway, so undo must be able to put it back.
        let is_gits = |it: &Secret| it.tracked && it.rule.source > Source::Default;
        let secret = Examiner::new(&self.redactor).secret_at(&self.view.load(), path);
        secret.is_some_and(|it| !is_gits(&it))
    }

    fn is_protected(&self, path: &Path, is_link: bool) -> bool {
        let protection = protect::protection(&self.view.load(), path);
        protection.is_some_and(|(protection, _)| is_link || protection != Protection::Ancestor)
    }

    fn write_protected(&self, path: &Path, content: Protected, is_users: bool) -> io::Result<bool> {
        let content = match content {
            Protected::Absent => Content::Absent,
            Protected::File { bytes, executable } => Content::File { bytes, executable },
            Protected::Link(target) => Content::Link(target.into()),
        };
        let held = Held::of(&self.view.load().places);
        let change = Change::new(path, &Content::at(path)?, content, "an undo would write it");
        let done = if is_users { held.apply(&change, false) } else { held.keep(&change) };
        done.map(|()| is_users).map_err(io::Error::other)
    }
}

impl Setup {
    /// Why nothing is saved, if nothing is.
    fn why_no_undo(&self) -> Option<&'static str> {
        if self.options.no_undo {
            return Some("--no-undo");
        }
        (!self.policy.capabilities().intercepts_calls).then_some("it needs `--observe full`")
    }

    pub(super) fn undo_status(&self) -> Body {
        let cause = self.why_no_undo();
        let level = if cause.is_some() { UndoLevel::Off } else { UndoLevel::On };
        Body::UndoStatus(UndoStatus { level, cause: cause.map(Into::into) })
    }

    pub(super) fn start_saver(
        &self,
        record: &Record,
        view: &Arc<ArcSwap<View>>,
    ) -> io::Result<Option<Saver>> {
        let setup = || undo::Setup {
            vetto_home: self.places.vetto_home.clone(),
            session: record.id().to_owned(),
            policy: view.load().policy.clone(),
            limit: self.policy.limits.undo_size.unwrap_or(DEFAULT_SIZE),
            rules: Arc::new(ViewRules { view: view.clone(), redactor: self.redactor.clone() }),
            steps: record.steps(),
            bus: record.bus(),
        };
        self.why_no_undo().is_none().then(|| Saver::start(setup())).transpose()
    }
}

/// Completes or takes back an undo that was killed in the project. Returns what to tell the user.
pub fn finish_interrupted(places: &Places) -> Result<Vec<String>, Error> {
    if !undo::is_interrupted(places) {
        return Ok(Vec::new());
    }
    // What is protected was decided when the restore was prepared.
    let policy =
        Policy { project: places.project.clone(), home: places.home.clone(), ..Policy::default() };
    undo::finish_interrupted(places, &ViewRules::of(&policy, places)?).map_err(Error::part)
}

/// Marks the steps that are undone now. The log knows only of what was undone during the session.
pub fn mark_undone(state: &mut SessionState, vetto_home: &Path) {
    let session = state.session_id.to_string();
    if state.saves_content() && Saved::policy_of(vetto_home, &session).is_some() {
        let undone = undo::undone(vetto_home, &session);
        state.steps.mark_undone(|step| undone.contains(&step.number));
    }
}

/// Shows and takes back what one session changed.
pub struct Undoer {
    places: Places,
    session: String,
    facts: Facts,
    live: Option<Live>,
}

struct Live {
    saver: Option<Saver>,
    rules: Arc<ViewRules>,
    bus: Bus,
}

/// What a session's record says about undo.
#[derive(Default)]
struct Facts {
    project: Option<PathBuf>,
    /// The latest digest of its journal.
    pin: Option<Digest>,
    steps: Option<u32>,
    /// Why nothing was saved.
    off: Option<String>,
}

impl Session {
    /// The agent should be paused from a plan until that is applied.
    pub fn undoer(&self) -> Undoer {
        let context = &self.context;
        let rules =
            ViewRules { view: context.view.clone(), redactor: context.redactor.clone() }.into();
        let off = context.saver.is_none().then(|| "undo is off".to_owned());
        Undoer {
            places: context.places.clone(),
            session: self.id().to_owned(),
            facts: Facts { off, ..Facts::default() },
            live: Some(Live { saver: context.saver.clone(), rules, bus: context.bus.clone() }),
        }
    }
}

impl Undoer {
    pub fn of_record(session: &SessionFiles) -> Result<Self, Error> {
        let facts = Facts::read(session).map_err(Error::part)?;
        let (vetto_home, id) = (vetto_home()?, session.id.to_string());
        // The record's path of the project may be redacted.
        let stored = Saved::policy_of(&vetto_home, &id).map(|policy| (policy.project, policy.home));
        let (project, home) =
            stored.unwrap_or((facts.project.clone().unwrap_or_default(), PathBuf::new()));
        let places = Places { home, vetto_home, cwd: project.clone(), project };
        Ok(Self { places, session: id, facts, live: None })
    }

    /// For a redo, which belongs to the project and to no session.
    pub fn of_project(places: Places) -> Self {
        Self { places, session: String::new(), facts: Facts::default(), live: None }
    }

    pub fn places(&self) -> &Places {
        &self.places
    }

    /// What is saved of the session, or `None` if it has changed no file.
    pub fn saved(&self, selection: Selection) -> Result<Option<Saved>, Error> {
        let (session, refuse) =
            (&self.session, |why: String| Err(Error::part(io::Error::other(why))));
        if let Selection::Step(step) | Selection::From(step) = selection
            && let Some(steps) = self.facts.steps.filter(|steps| step == 0 || step > *steps)
        {
            let known = if steps == 0 {
                "it has none".into()
            } else {
                format!("its steps are 1 to {steps}")
            };
            return refuse(format!("session {session} has no step {step}; {known}"));
        }
        self.live.iter().flat_map(|live| &live.saver).for_each(Saver::flush);
        match (
            Saved::open(&self.places.vetto_home, session, self.facts.pin.as_ref()),
            &self.facts.off,
        ) {
            (Err(undo::Error::NothingSaved(_)), Some(why)) => {
                refuse(format!("nothing is saved for session {session}: {why}"))
            }
            (Err(undo::Error::NothingSaved(_)), None) if self.facts.pin.is_some() => {
                refuse(format!(
                    "the saved content of session {session} is gone: it was pruned, or made room for newer content (`undo-size`)"
                ))
            }
            (Err(undo::Error::NothingSaved(_)), None) => Ok(None),
            (opened, _) => opened.map(Some).map_err(Error::part),
        }
    }

    /// A redactor that knows the values of the project's secrets and of the environment.
    pub fn redactor(&self, saved: &Saved) -> Redactor {
        let redactor =
            ViewRules::of(saved.policy(), &self.places).map(|it| it.redactor).unwrap_or_default();
        for (name, value) in std::env::vars_os() {
            redactor.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        redactor
    }

    /// The changes of one step, as far as `limit` files. They are not redacted.
    pub fn diff(&self, step: u32, limit: usize) -> Result<Vec<FileDiff>, Error> {
        let selection = Selection::Step(step);
        let saved = self.saved(selection)?;
        Ok(saved.iter().flat_map(|saved| saved.diff(selection, &[])).take(limit).collect())
    }

    /// `None` if the session has changed no file.
    pub fn plan(&self, request: &Request) -> Result<Option<PlannedUndo>, Error> {
        let Some(saved) = self.saved(request.selection)? else { return Ok(None) };
        if let Some(path) = request.paths.iter().find(|path| !saved.touches(path)) {
            let (session, path) = (&self.session, self.places.shorten(path));
            let why = format!("session {session} has no saved change of {path}");
            return Err(Error::part(io::Error::other(why)));
        }
        self.plan_for(&saved, request).map(Some)
    }

    pub fn plan_redo(&self, force: bool) -> Result<PlannedUndo, Error> {
        let saved = Saved::latest_undo(&self.places).map_err(Error::part)?;
        self.plan_for(&saved, &Request { force, move_shared: true, ..Request::default() })
    }

    fn plan_for(&self, saved: &Saved, request: &Request) -> Result<PlannedUndo, Error> {
        let rules = match &self.live {
            Some(live) => live.rules.clone(),
            None => ViewRules::of(saved.policy(), &self.places)?.into(),
        };
        Ok(PlannedUndo { plan: saved.plan(request, &*rules), rules })
    }

    /// In a live session, this is also recorded.
    pub fn apply(&self, PlannedUndo { plan, rules }: PlannedUndo) -> Result<Outcome, Error> {
        let is_own = plan.session() == self.session;
        let outcome = plan.apply(&self.places, &*rules).map_err(Error::part)?;
        if let Some((live, (&first, &last))) =
            self.live.as_ref().zip(outcome.steps.first().zip(outcome.steps.last()))
            && is_own
        {
            let left =
                outcome.left.iter().take(MAX_CHANGES).map(|path| path.as_path().into()).collect();
            let undone = StepsUndone {
                first,
                last,
                redo: outcome.is_redo,
                restored: outcome.restored,
                left,
                incomplete: outcome.incomplete.iter().copied().collect(),
            };
            live.bus.emit(Body::StepsUndone(undone).into());
        }
        Ok(outcome)
    }
}

/// A plan with the rules that it was made under.
pub struct PlannedUndo {
    pub plan: Plan,
    rules: Arc<ViewRules>,
}

impl Facts {
    fn read(session: &SessionFiles) -> Result<Self, crate::store::Error> {
        let off = Some("it was recorded without undo".to_owned());
        if session.running() {
            std::thread::sleep(LOG_LAG);
        }
        let (mut facts, mut rows) =
            (Self { steps: Some(0), off, ..Self::default() }, session.rows()?);
        while let Some(raw) = rows.read().map_err(cannot("read", &session.log))? {
            if !matches!(
                raw.kind(),
                Some("session_started" | "step_started" | "step_changed" | "undo_status")
            ) {
                continue;
            }
            match raw.parse().event().map(|event| &event.body) {
                Some(Body::SessionStarted(started)) => {
                    facts.project = Some(started.project.as_str().into())
                }
                Some(Body::StepStarted(started)) => {
                    facts.steps = facts.steps.max(Some(started.step))
                }
                Some(Body::StepChanged(changed)) => facts.pin = changed.journal.or(facts.pin),
                Some(Body::UndoStatus(UndoStatus { level, cause })) => {
                    let cause = cause.as_ref().map_or("", |cause| cause.as_str());
                    facts.off =
                        (*level == UndoLevel::Off).then(|| format!("undo was off ({cause})"));
                }
                _ => {}
            }
        }
        Ok(facts)
    }
}
