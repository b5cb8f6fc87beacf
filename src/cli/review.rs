//! `vetto review`.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::failure::say;
use super::{Exit, Failure};
use crate::fs::real_path;
use crate::policy::Places;
use crate::protect::{Change, Content, Held};
use crate::redact::{Redactor, escape};
use crate::session::view::sweep_abandoned;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<ReviewCommand>,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum ReviewCommand {
    /// Show held changes with their diffs (the default)
    Show {
        /// A change's id or path; all if none is given
        #[arg(value_name = "CHANGE")]
        changes: Vec<String>,
        /// Print the changes as JSON
        #[arg(long)]
        json: bool,
    },
    /// Write held changes to the host
    Apply {
        #[command(flatten)]
        choice: Choice,
        /// Also replace a file that you edited since; your version is then held
        #[arg(long)]
        force: bool,
    },
    /// Delete held changes
    Discard(Choice),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// A change's id or path
    #[arg(value_name = "CHANGE")]
    changes: Vec<String>,
    /// Every held change of this project
    #[arg(long)]
    all: bool,
}

/// A change as it is shown, redacted.
#[derive(Serialize)]
struct ShownChange {
    id: String,
    path: String,
    reason: String,
    time: jiff::Timestamp,
    /// The host's file was edited after the change was made.
    stale: bool,
    /// Applying it undoes an edit that is in place.
    restores: bool,
    diff: String,
}

pub fn run(args: Args) -> Exit {
    let places = Places::find()?;
    sweep_abandoned(&places)?.iter().for_each(|note| say(note));
    let held = Held::of(&places);
    let mut out = io::stdout().lock();
    match args.action.unwrap_or(ReviewCommand::Show { changes: Vec::new(), json: args.json }) {
        ReviewCommand::Show { changes, json } => {
            show(&mut out, &select(&held, &places, &changes)?, json)?
        }
        ReviewCommand::Apply { choice, force } => {
            for change in select(&held, &places, &choice.changes)? {
                let path = change.path().to_string_lossy();
                if choice.all && change.restores {
                    writeln!(out, "left {}: to undo its edit, name it", escape(&path))?;
                    continue;
                }
                held.apply(&change, force)?;
                writeln!(out, "applied {}", escape(&path))?;
            }
        }
        ReviewCommand::Discard(choice) => {
            for change in select(&held, &places, &choice.changes)? {
                held.discard(&change)?;
                writeln!(out, "discarded {}", escape(&change.path().to_string_lossy()))?;
            }
        }
    }
    Ok(0)
}

/// The changes that `names` stand for, or all.
fn select(held: &Held, places: &Places, names: &[String]) -> Result<Vec<Change>, Failure> {
    let all = held.list()?;
    if names.is_empty() {
        return Ok(all);
    }
    let one = |name: &String| {
        let path = places.expand(Path::new(name), &places.cwd);
        let named =
            |it: &&Change| it.id == *name || it.path() == path || it.path() == real_path(&path);
        match Vec::from_iter(all.iter().filter(named))[..] {
            [change] => Ok(change.clone()),
            [] => {
                Err(Failure::usage(format!("no held change is called {name}; see `vetto review`")))
            }
            _ => Err(Failure::usage(format!(
                "several changes to {name} are held; name one by its id"
            ))),
        }
    };
    names.iter().map(one).collect()
}

fn show(out: &mut impl Write, changes: &[Change], json: bool) -> io::Result<()> {
    let redactor = Redactor::default();
    let shown = changes.iter().map(|change| {
        let now = Content::at(change.path()).unwrap_or_default();
        ShownChange {
            id: change.id.clone(),
            path: redactor.redact(&change.path().to_string_lossy()).into_owned(),
            reason: change.reason.clone(),
            time: change.time,
            stale: change.is_stale(&now),
            restores: change.restores,
            diff: now.diff(&change.content, &redactor),
        }
    });
    if json {
        return writeln!(out, "{}", serde_json::to_string_pretty(&Vec::from_iter(shown))?);
    }
    for ShownChange { id, path, reason, stale, restores, diff, .. } in shown {
        writeln!(out, "{id}  {}  ({})", escape(&path), escape(&reason))?;
        if restores {
            writeln!(
                out,
                "The lines with - are in place now. Apply this to undo them, or discard it to keep them."
            )?;
        }
        if stale {
            writeln!(
                out,
                "The file was edited after this change was held; applying it needs --force."
            )?;
        }
        for line in diff.split_terminator('\n') {
            writeln!(out, "    {}", escape(&line.replace('\t', "    ")))?;
        }
        writeln!(out)?;
    }
    match changes.len() {
        0 => writeln!(out, "No change is held for this project."),
        _ => writeln!(out, "Next: vetto review apply ID, or vetto review discard ID (or --all)"),
    }
}
