//! `vetto undo` and `vetto redo`, and the choice of changes that `vetto diff` shares with them.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use super::audit::{locate, print};
use super::failure::{FAILED, say};
use super::{Exit, Failure};
use crate::fs::real_path;
use crate::policy::Places;
use crate::redact::{Redactor, escape};
use crate::session::api::Registry;
use crate::session::undo::{PlannedUndo, Undoer, finish_interrupted};
use crate::state::join;
use crate::store::history;
use crate::undo::{Request, Saved, Selection};

// Which changes of which session are meant.
#[derive(clap::Args)]
pub struct Choice {
    /// A name, an id, its start or its last eight digits [default: this project's latest]
    session: Option<String>,
    /// Only this step
    #[arg(long, value_name = "N", conflicts_with = "from")]
    step: Option<u32>,
    /// This step and all later ones
    #[arg(long, value_name = "N")]
    from: Option<u32>,
    /// Only these files and folders
    #[arg(value_name = "PATH", last = true)]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// List what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also replace what was changed since, and move pushed branches; `vetto redo` brings it back
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct RedoArgs {
    /// A session, for the latest undo in its project [default: in this project]
    session: Option<String>,
    /// List what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also replace what was changed since the undo; another `vetto redo` brings it back
    #[arg(long)]
    force: bool,
}

impl Choice {
    pub fn resolve(&self) -> Result<(Undoer, Request), Failure> {
        let here = Places::find()?;
        let former_name = || Saved::former_name(&here.vetto_home, &here.project);
        let renamed = |former: PathBuf| {
            let former = here.shorten(&former);
            let why = format!(
                "this folder was {former} when the session ran, and undo goes by path\n\
                 give the folder that name again, and rename it afterwards"
            );
            Failure::new(FAILED, why)
        };
        let session = match &self.session {
            Some(name)
                if here.cwd.join(name).exists() && !history::has_name(&here.vetto_home, name) =>
            {
                return Err(Failure::usage(format!(
                    "{name} is a path, not a session; write `-- {name}`"
                )));
            }
            Some(name) => locate(Some(name))?,
            None => {
                let none = || format!("no session has run in {} yet", here.project.display());
                let none = || former_name().map_or_else(|| Failure::new(FAILED, none()), renamed);
                let latest = history::latest_in(&here.vetto_home, &here.project);
                locate(Some(latest.ok_or_else(none)?.as_str()))?
            }
        };
        let undoer = Undoer::of_record(&session)?;
        let project = &undoer.places().project;
        if *project != here.project && former_name().as_ref() == Some(project) {
            return Err(renamed(project.clone()));
        }
        finish_interrupted(undoer.places())?.iter().for_each(|note| say(note));
        // In another worktree's session, a path that does not lead there means that worktree's.
        let same_folder = here.cwd.strip_prefix(&here.project).map(|rest| project.join(rest));
        let absolute = |path: &PathBuf| {
            let path = match (here.expand(path, &here.cwd), &same_folder) {
                (typed, Ok(base))
                    if !typed.starts_with(project) && typed.starts_with(&here.project) =>
                {
                    here.expand(path, base)
                }
                (typed, _) => typed,
            };
            // A link itself is meant, not its target.
            path.parent()
                .zip(path.file_name())
                .map_or(path.clone(), |(parent, name)| real_path(parent).join(name))
        };
        let selection =
            self.step.map(Selection::Step).or(self.from.map(Selection::From)).unwrap_or_default();
        let paths = self.paths.iter().map(absolute).collect();
        Ok((undoer, Request { selection, paths, ..Request::default() }))
    }
}

pub fn undo(args: Args) -> Exit {
    let (undoer, request) = args.choice.resolve()?;
    let request = Request { force: args.force, ..request };
    let Some(mut planned) = undoer.plan(&request)? else {
        return print("nothing to undo: the session changed no file\n", 0);
    };
    if !args.force
        && !args.dry_run
        && !planned.plan.shared.is_empty()
        && agrees(&planned.plan.shared)?
    {
        planned = undoer.plan(&Request { move_shared: true, ..request })?.unwrap_or(planned);
    }
    carry_out(&undoer, planned, args.dry_run)
}

pub fn redo(args: RedoArgs) -> Exit {
    let undoer = Undoer::of_project(match &args.session {
        Some(name) => Undoer::of_record(&locate(Some(name))?)?.places().clone(),
        None => Places::find()?,
    });
    let notes = finish_interrupted(undoer.places())?;
    notes.iter().for_each(|note| say(note));
    carry_out(&undoer, undoer.plan_redo(args.force)?, args.dry_run)
}

fn carry_out(undoer: &Undoer, planned: PlannedUndo, dry_run: bool) -> Exit {
    let (lines, is_complete) = if dry_run {
        let nothing = planned.plan.is_empty().then(|| "nothing would change".to_owned());
        (nothing.into_iter().chain(planned.plan.lines()).collect(), planned.plan.is_complete())
    } else {
        let (session, places) = (planned.plan.session().to_owned(), undoer.places());
        let _paused = Registry::new(&places.vetto_home).hold(&session);
        let outcome = undoer.apply(planned)?;
        let mut lines = outcome.lines();
        // A plain `vetto redo` would mean the project that the user is in.
        if Places::find()?.project != places.project {
            let redo = format!("`vetto redo {session}`");
            lines.iter_mut().for_each(|line| *line = line.replace("`vetto redo`", &redo));
        }
        (lines, outcome.is_complete())
    };
    let redactor = Redactor::default();
    let text: String =
        lines.iter().map(|line| format!("{}\n", escape(&redactor.redact(line)))).collect();
    print(&text, u8::from(!is_complete))
}

/// Asks whether to move branches that others may rely on. With no terminal the answer is no.
fn agrees(moves: &[(String, String)]) -> io::Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    moves.iter().for_each(|(why, _)| say(why));
    let moves = join(moves.iter().map(|(_, what)| what));
    write!(io::stderr(), "Move {} anyway? [y/N]: ", escape(&Redactor::default().redact(&moves)))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
