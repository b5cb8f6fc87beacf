//! `vetto review`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::failure::say;
use super::{Exit, Failure};
use crate::event::Digest;
use crate::fs::real_path;
use crate::home::CHANGED_SETTINGS;
use crate::policy::Places;
use crate::protect::{Change, Content, Held, describe};
use crate::redact::{Redactor, escape};
use crate::session::view;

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

/// What is reviewed as one: a change to one file, or all the files of a new clone.
#[derive(Clone)]
struct Item {
    id: String,
    path: PathBuf,
    changes: Vec<Change>,
}

impl Item {
    fn of_file(change: Change) -> Self {
        Self { id: change.id.clone(), path: change.path().to_owned(), changes: vec![change] }
    }

    fn all(changes: Vec<Change>) -> Vec<Self> {
        let mut items: Vec<Self> = Vec::new();
        for change in changes {
            let Some(top) = change.clone.clone().map(PathBuf::from) else {
                items.push(Self::of_file(change));
                continue;
            };
            match items.iter_mut().find(|item| item.path == top) {
                Some(item) => {
                    item.id =
                        hex::encode(&Digest::of((item.id.clone() + &change.id).as_bytes()).0[..8]);
                    item.changes.push(change);
                }
                None => items.push(Self { path: top, ..Self::of_file(change) }),
            }
        }
        items
    }
}

/// An item as it is shown, redacted.
#[derive(Serialize)]
struct Shown {
    id: String,
    path: String,
    /// The files that it changes: the one at `path`, or those of the clone there.
    files: Vec<String>,
    reason: String,
    time: jiff::Timestamp,
    /// The process that made the change, if that is known.
    process: Option<String>,
    /// The host's file was edited after the change was made.
    stale: bool,
    /// Applying it undoes an edit or a deletion that is in place.
    restores: bool,
    /// The user was asked, and said no.
    refused: bool,
    /// `delete` or `revert`: what `git commit -a` on the host would do to what git checked out.
    commit_would: Option<&'static str>,
    diff: String,
}

pub fn run(args: Args) -> Exit {
    let places = Places::find()?;
    view::recover(&places)?.iter().for_each(|note| say(note));
    let held = Held::of(&places);
    let (changes, damaged) = held.list();
    for error in damaged {
        say(&format!(
            "a held change cannot be read, and is left out: {error}; delete that file to discard it"
        ));
    }
    let items = Item::all(changes);
    let mut out = io::stdout().lock();
    let mut failed = false;
    match args.action.unwrap_or(ReviewCommand::Show { changes: Vec::new(), json: args.json }) {
        ReviewCommand::Show { changes, json } => {
            show(&mut out, &select(items, &places, &changes)?, &places, json)?
        }
        ReviewCommand::Apply { choice, force } => {
            for change in select(items, &places, &choice.changes)?.iter().flat_map(|it| &it.changes)
            {
                let path = change.path().to_string_lossy();
                if choice.all && change.restores {
                    writeln!(out, "left {}: to undo its edit, name it", escape(&path))?;
                } else if choice.all && change.refused {
                    writeln!(out, "left {}: you refused it; to apply it, name it", escape(&path))?;
                } else if let Err(error) = held.apply(change, force) {
                    say(&format!("not applied: {error}"));
                    failed = true;
                } else {
                    writeln!(out, "applied {}", escape(&path))?;
                }
            }
        }
        ReviewCommand::Discard(choice) => {
            for change in select(items, &places, &choice.changes)?.iter().flat_map(|it| &it.changes)
            {
                let (path, effect) = (change.path().to_string_lossy(), change.effect_of_commit());
                held.discard(change)?;
                let warning = if let Some(effect) = effect {
                    &format!("; git still has it, and `git commit -a` would {effect} it")
                } else if change.reason.ends_with(CHANGED_SETTINGS) {
                    "; the change is not applied on the host, but stays in this project's sandbox until `vetto reset`"
                } else {
                    ""
                };
                writeln!(out, "discarded {}{warning}", escape(&path))?;
            }
        }
    }
    Ok(u8::from(failed))
}

/// The items that `names` stand for, or all. One file of a clone can be named by its path.
fn select(items: Vec<Item>, places: &Places, names: &[String]) -> Result<Vec<Item>, Failure> {
    if names.is_empty() {
        return Ok(items);
    }
    let of_clones = items.iter().flat_map(|it| &it.changes).filter(|it| it.clone.is_some());
    let files = Vec::from_iter(of_clones.cloned().map(Item::of_file));
    let one = |name: &String| {
        let path = places.expand(Path::new(name), &places.cwd);
        let is_named =
            |it: &&Item| it.id == *name || it.path == path || it.path == real_path(&path);
        let mut named = Vec::from_iter(items.iter().chain(&files).filter(is_named));
        named.dedup_by_key(|item| &item.id);
        match named[..] {
            [item] => Ok(item.clone()),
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

fn show(out: &mut impl Write, items: &[Item], places: &Places, json: bool) -> Result<(), Failure> {
    let redactor = Redactor::default();
    let view = (!items.is_empty()).then(|| view::by_default(places, &redactor)).transpose()?;
    let redacted = |path: &Path| redactor.redact(&path.to_string_lossy()).into_owned();
    let shown = view.iter().flat_map(|view| items.iter().map(move |item| (view, item))).map(
        |(view, Item { id, path, changes })| {
            let (first, is_stale) = (&changes[0], |it: &Change| {
                it.is_stale(&Content::at(it.path()).unwrap_or_default())
            });
            Shown {
                id: id.clone(),
                path: redacted(path),
                files: changes.iter().map(|change| redacted(change.path())).collect(),
                reason: if first.path() == path {
                    first.reason.clone()
                } else {
                    "a new clone's protected files".into()
                },
                time: first.time,
                process: first.process.clone(),
                stale: changes.iter().any(is_stale),
                restores: first.restores,
                refused: changes.iter().any(|it| it.refused),
                commit_would: changes.iter().find_map(Change::effect_of_commit),
                diff: describe(changes, path, view, &redactor),
            }
        },
    );
    if json {
        let text = serde_json::to_string_pretty(&Vec::from_iter(shown)).map_err(io::Error::from)?;
        return Ok(writeln!(out, "{text}")?);
    }
    shown.into_iter().try_for_each(|shown| write_item(out, &shown))?;
    Ok(match items.len() {
        0 => writeln!(out, "No change is held for this project."),
        _ => writeln!(out, "Next: vetto review apply ID, or vetto review discard ID (or --all)"),
    }?)
}

fn write_item(out: &mut impl Write, shown: &Shown) -> io::Result<()> {
    writeln!(out, "{}  {}  ({})", shown.id, escape(&shown.path), escape(&shown.reason))?;
    let time = jiff::tz::TimeZone::system().to_datetime(shown.time);
    let by = shown.process.as_ref().map(|it| format!(" by {}", escape(it))).unwrap_or_default();
    writeln!(out, "Changed{by} on {}.", time.strftime("%Y-%m-%d at %H:%M:%S"))?;
    if shown.restores {
        writeln!(
            out,
            "This undoes a change that is in place now. Apply it to go back, or discard it to keep that change."
        )?;
    }
    if shown.refused {
        writeln!(out, "You refused this change, so `apply --all` leaves it.")?;
    }
    if shown.stale {
        writeln!(
            out,
            "The file was edited after this change was held; applying it needs --force."
        )?;
    }
    if let Some(effect) = shown.commit_would {
        writeln!(
            out,
            "Git has checked this out, but your working tree does not have this version. Until you apply it, `git commit -a` would {effect} it."
        )?;
    }
    for line in shown.diff.split_terminator('\n') {
        writeln!(out, "    {}", escape(&line.replace('\t', "    ")))?;
    }
    writeln!(out)
}
